//! Where the cells of many records are in one text, so that they can be read column by column.

use std::ops::Range;

/// Each row has the same number of marks, in its *slots*. A cell is the text after the mark in its
/// slot, up to the mark in the next. In CSV the marks are simply the separators and line breaks.
#[derive(Debug, Default)]
pub(super) struct Grid {
    pub len: usize,
    /// There may be more than the rows need.
    pub marks: Vec<u32>,
    /// The marks from the start of one row to that of the next.
    pub stride: usize,
    /// The slot of each of [`TableFormat::fields`](super::Format::fields).
    pub slots: Vec<usize>,
    /// A record is the text after the mark in slot 0, up to the mark in this slot.
    pub record_end: usize,
    /// The slot that counts the line breaks before each row, unless each row is one line.
    pub breaks: Option<usize>,
    pub first_line: u64,
    /// A cell that starts with a quote ends with one, and has none in between.
    pub has_quotes: bool,
    /// No cell needs a check of its encoding.
    pub is_utf8: bool,
}

/// A cell with the text that follows it, so that it can be read a word at a time.
#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    text: &'a [u8],
    start: usize,
    pub len: usize,
}

impl Grid {
    /// In a grid of [pairs](Self::begin_pairs), the slot that counts line breaks, and that of the
    /// first field.
    pub const BREAKS: usize = 2;
    pub const FIRST_FIELD: usize = 3;

    /// Empties the grid for rows in which the record and each field have two marks of their own.
    pub fn begin_pairs(&mut self, fields: usize, first_line: u64) {
        self.slots.clear();
        self.slots.extend((0..fields).map(|field| Self::FIRST_FIELD + 2 * field));
        (self.len, self.stride, self.record_end) = (0, Self::FIRST_FIELD + 2 * fields, 1);
        (self.breaks, self.first_line) = (Some(Self::BREAKS), first_line);
        (self.has_quotes, self.is_utf8) = (false, false);
    }

    /// The marks of the row after the last.
    #[inline]
    pub fn next_row(&mut self) -> &mut [u32] {
        let end = (self.len + 1) * self.stride;
        if self.marks.len() < end {
            self.marks.resize(2 * end, 0);
        }
        &mut self.marks[end - self.stride..end]
    }

    /// The two marks for a part of the text.
    #[inline(always)]
    pub fn pair(part: Range<usize>) -> [u32; 2] {
        [(part.start as u32).wrapping_sub(1), part.end as u32]
    }

    /// The line on which a row starts.
    #[inline]
    pub fn line(&self, row: usize) -> u64 {
        let counted = |slot: usize| u64::from(self.marks[row * self.stride + slot]);
        self.first_line + self.breaks.map_or(row as u64, counted)
    }

    #[inline]
    pub fn record(&self, row: usize) -> Range<usize> {
        let marks = &self.marks[row * self.stride..];
        marks[0].wrapping_add(1) as usize..marks[self.record_end] as usize
    }

    /// The cells of one field in some rows. They are not trimmed.
    #[inline(always)]
    pub fn cells<'a>(
        &'a self,
        text: &'a [u8],
        field: usize,
        rows: Range<usize>,
    ) -> impl Iterator<Item = Cell<'a>> {
        let (stride, has_quotes) = (self.stride, self.has_quotes);
        // With the slot as their start, each row's first two marks are the cell's.
        let marks = self.marks.get(rows.start * stride + self.slots[field]..).unwrap_or_default();
        (0..rows.len()).map(move |row| {
            let marks = &marks[row * stride..row * stride + 2];
            let (start, end) = (marks[0].wrapping_add(1) as usize, marks[1] as usize);
            if has_quotes && text.get(start) == Some(&b'"') {
                return Cell { text, start: start + 1, len: end - start - 2 };
            }
            Cell { text, start, len: end - start }
        })
    }
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub fn new(text: &'a [u8], part: Range<usize>) -> Self {
        Self { text, start: part.start, len: part.end - part.start }
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.text[self.start..self.start + self.len]
    }

    /// The `N` bytes from the cell's start on, unless the whole text ends before them.
    #[inline(always)]
    pub fn head<const N: usize>(self) -> Option<[u8; N]> {
        self.text.get(self.start..self.start + N)?.try_into().ok()
    }

    #[inline(always)]
    pub fn trimmed(self) -> Self {
        match self.bytes() {
            [b'!'..=0xff, .., b'!'..=0xff] | [b'!'..=0xff] => self,
            bytes => {
                let start = self.start + self.len - bytes.trim_ascii_start().len();
                Self { start, len: bytes.trim_ascii().len(), ..self }
            }
        }
    }
}
