//! Rows whose cells have been copied out of their records.

use super::{Damage, Unpack};
use crate::table::grid::Grid;
use eywa_model::{Diagnostic, Time};

/// A row is `ROW`, and then each cell with an `END` after it. Neither byte occurs in UTF-8, so a
/// row's text can be stored and cut up again with no escapes.
const ROW: u8 = 0xfe;
const END: u8 = 0xff;
/// A row's marks are these: before `ROW`, at `ROW`, at each `END`, after the last, and its place.
const EXTRA_MARKS: usize = 4;

#[derive(Debug)]
pub(crate) struct Flat {
    text: Vec<u8>,
    marks: Vec<u32>,
    stride: usize,
    first_line: u64,
    /// Set while its reader takes the rows' times as numbers, from a format that works them out. The
    /// cells that would spell them are then empty.
    pub times: Option<Vec<Time>>,
}

impl Flat {
    pub fn new(fields: usize) -> Self {
        let (text, marks, times) = Default::default();
        Self { text, marks, stride: fields + EXTRA_MARKS, first_line: 0, times }
    }

    /// Starts a row. It then gets one [`cell`](Self::cell) for each of the format's fields.
    #[inline]
    pub fn begin_row(&mut self) {
        let at = self.text.len() as u32;
        self.marks.extend([at.wrapping_sub(1), at]);
        self.text.push(ROW);
    }

    /// Adds a cell of UTF-8 text.
    #[inline]
    pub fn cell(&mut self, text: &[u8]) {
        self.cell_with(|cell| cell.extend_from_slice(text));
    }

    #[inline]
    pub fn cell_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.text);
        self.marks.push(self.text.len() as u32);
        self.text.push(END);
    }

    /// Ends a row that stands at `offset` in the text that is being unpacked.
    #[inline]
    pub fn end_row(&mut self, offset: usize) {
        self.marks.extend([self.text.len() as u32, offset as u32]);
    }

    /// The number of whole rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.marks.len() / self.stride
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn truncate(&mut self, len: usize) {
        self.times.iter_mut().for_each(|times| times.truncate(len));
        if let Some(before) = self.marks.get(len * self.stride) {
            self.text.truncate(before.wrapping_add(1) as usize);
            self.marks.truncate(len * self.stride);
        }
    }

    /// Turns the offsets of the rows from `first` on into lines. Their `record` starts on `line`.
    #[inline]
    pub(in crate::table) fn number_lines(&mut self, first: usize, record: &[u8], line: u64) {
        if first == 0 {
            self.first_line = line;
        }
        let (mut at, mut breaks) = (0, (line - self.first_line) as u32);
        let has_breaks = self.len() > first && memchr::memchr(b'\n', record).is_some();
        let record = if has_breaks { record } else { &[] };
        for row in self.marks[first * self.stride..].chunks_exact_mut(self.stride) {
            let place = &mut row[self.stride - 1];
            if let Some(between) = record.get(at..*place as usize).filter(|it| !it.is_empty()) {
                breaks += memchr::memchr_iter(b'\n', between).count() as u32;
                at += between.len();
            }
            *place = breaks;
        }
    }

    pub(in crate::table) fn line(&self, row: usize) -> u64 {
        self.first_line + u64::from(self.marks[(row + 1) * self.stride - 1])
    }

    pub(in crate::table) fn cells(&self, row: usize) -> impl Iterator<Item = &[u8]> {
        let marks = &self.marks[row * self.stride + 1..(row + 1) * self.stride - 2];
        marks.windows(2).map(|ends| &self.text[ends[0] as usize + 1..ends[1] as usize])
    }

    /// Makes the rows those of a grid over `text`, and is empty after that.
    pub(in crate::table) fn hand_over(&mut self, grid: &mut Grid, text: &mut Vec<u8>) {
        (grid.len, grid.stride, grid.first_line) = (self.len(), self.stride, self.first_line);
        grid.slots.clear();
        grid.slots.extend(1..=self.stride - EXTRA_MARKS);
        (grid.record_end, grid.breaks) = (self.stride - 2, Some(self.stride - 1));
        (grid.has_quotes, grid.is_utf8) = (false, true);
        std::mem::swap(&mut self.marks, &mut grid.marks);
        std::mem::swap(&mut self.text, text);
        self.marks.clear();
        self.text.clear();
    }
}

/// Reads the text of flat rows, such as a sorted copy has.
pub(in crate::table) struct Unflatten;

impl Unpack for Unflatten {
    fn unpack(&mut self, text: &[u8], has_ended: bool, rows: &mut Flat) -> Result<usize, Damage> {
        let (before, mut at) = (rows.len(), 1);
        rows.begin_row();
        for _ in EXTRA_MARKS..rows.stride {
            let Some(len) = memchr::memchr(END, &text[at..]) else {
                rows.truncate(before);
                let error = || Diagnostic::new("a temporary copy of the rows is cut short");
                let damage = || Damage { len: text.len(), offset: 0, error: error() };
                return if has_ended { Err(damage()) } else { Ok(0) };
            };
            rows.cell(&text[at..at + len]);
            at += len + 1;
        }
        rows.end_row(0);
        Ok(at)
    }
}
