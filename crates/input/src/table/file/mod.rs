//! The rows of a file in the order written, one by one or many at a time.
//!
//! Many rows are a [`Grid`]. Where the text is regular, [`lines`] or [`Templates`] fills it. Any
//! other record goes through the parser and the decoder, which alone decide what is an error.

mod check;
mod section;
mod stamps;

use super::grid::{Cell, Grid};
use super::notes;
use super::objects::{self, Templates};
use super::records::{Framing, Parsed};
use super::unpack::Unflatten;
use super::{Parser, RecordDecoder, Syntax, TableFormat, lines, skim};
use crate::text::{self, Text};
use eywa_model::{Diagnostic, Place, Result, Time};
use section::SectionPlace;
pub(crate) use stamps::SortedTimes;
use stamps::Stamps;
use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The most text in one grid, unless a single record is longer.
const GRID_BYTES: usize = 128 << 10;
/// The most records that go through the parser before the fast way is tried again.
const MAX_DETOUR: usize = 256;
/// How many grids are split in full after lines that could not be skimmed.
const SKIM_PAUSE: usize = 32;

pub(crate) struct TableFile {
    path: PathBuf,
    text: Text,
    file: Option<Arc<File>>,
    parser: Parser,
    templates: Templates,
    grid: Grid,
    /// Where the grid's text starts in the parser's buffer, or `None` if it is `copy`.
    in_buffer: Option<usize>,
    copy: Vec<u8>,
    times: Vec<Time>,
    stamps: Stamps,
    /// How many records the parser takes when the fast way next fails. It grows while that does.
    detour: usize,
    skim_pause: usize,
    /// What is wrong with the row after those in the grid.
    fault: Option<Diagnostic>,
    /// A footer has begun.
    has_ended: bool,
    /// It reads only a section of the file, which has an end unless it is the last.
    section: Option<SectionPlace>,
}

impl TableFile {
    pub fn open(path: &Path, decoder: RecordDecoder) -> Result<Self> {
        let (format, mut parser) = (Arc::clone(decoder.format()), Parser::new(decoder, false));
        parser.syntax = parser.syntax.or(Syntax::of_file(path));
        if parser.syntax.is_some_and(Syntax::is_parquet) {
            return Ok(Self::new(path, crate::parquet::as_text(path, &format)?, parser));
        }
        let (text, file) = text::open_shared(path, format.encoding)?;
        Ok(Self { file: Some(file), ..Self::new(path, text, parser) })
    }

    /// Reads a text that is the file's records alone, by the header that `decoder` has found.
    pub fn of_records(
        path: &Path,
        records: Text,
        times: SortedTimes,
        decoder: RecordDecoder,
    ) -> Self {
        let layout = decoder.layout().clone();
        let mut parser = Parser::new(decoder, false);
        if layout.is_unpacked {
            parser.begin_unpacking(|_| Box::new(Unflatten));
        } else {
            parser.begin_rows(layout);
        }
        Self { stamps: Stamps::given(times), ..Self::new(path, records, parser) }
    }

    /// For a pass that looks only at the times. It spares unpacking the other cells.
    pub fn open_for_times(path: &Path, format: &Arc<TableFormat>) -> Result<Self> {
        let mut file = Self::open(path, RecordDecoder::new(format))?;
        file.find_layout()?;
        // A zone's repeated hour is settled with the help of the other cells.
        let needs_cells = format.time.is_empty() || format.times.has_zone();
        if needs_cells || !file.parser.is_unpacked() {
            return Ok(file);
        }
        let lean = TableFormat { columns: Vec::new(), ..TableFormat::clone(format) };
        Self::open(path, RecordDecoder::new(&Arc::new(lean)))
    }

    fn new(path: &Path, text: Text, parser: Parser) -> Self {
        Self {
            path: path.to_owned(),
            text,
            file: None,
            parser,
            templates: Templates::default(),
            grid: Grid::default(),
            in_buffer: None,
            copy: Vec::new(),
            times: Vec::new(),
            stamps: Stamps::default(),
            has_ended: false,
            section: None,
            detour: 1,
            skim_pause: 0,
            fault: None,
        }
    }

    /// Moves to the next row, if there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            match self.parser.advance().map_err(|error| error.at(self.place()))? {
                Parsed::Record => return Ok(true),
                Parsed::End => return Ok(false),
                Parsed::Hungry => self.fill()?,
            }
        }
    }

    fn fill(&mut self) -> Result<()> {
        let count = self.parser.fill(&mut self.text);
        if count.map_err(|error| text::unreadable(&self.path, &error))? == 0 {
            self.check_end_of_section()?;
            self.parser.end();
        }
        Ok(())
    }

    /// Reads up to the first record that may be a row.
    fn find_layout(&mut self) -> Result<()> {
        while !self.parser.has_layout() {
            match self.parser.find_layout().map_err(|error| error.at(self.place()))? {
                Parsed::Record => {}
                Parsed::Hungry => self.fill()?,
                Parsed::End => break,
            }
        }
        Ok(())
    }

    #[inline]
    pub fn current(&mut self) -> (&[u8], &mut RecordDecoder) {
        self.parser.current()
    }

    /// Moves to the next rows, finds their cells and reads their times. Tells how many there are,
    /// which is none only at the end. All rows before a faulty one come before its error.
    pub fn advance_many(&mut self) -> Result<usize> {
        self.grid.len = 0;
        self.times.clear();
        if self.fault.is_none() && !self.has_ended {
            self.find_layout()?;
        }
        if self.fault.is_none() && self.parser.is_unpacked() {
            self.fault = self.unpack().err();
        } else if self.fault.is_none() && !self.has_ended {
            self.split_regular();
            if self.grid.len > 1 {
                self.detour = 1;
            } else if self.grid.len == 0 {
                self.fault = self.split_any().err();
                self.detour = (2 * self.detour).min(MAX_DETOUR);
            }
        }
        self.read_times();
        let Some(fault) = self.fault.take_if(|_| self.grid.len == 0) else {
            return Ok(self.grid.len);
        };
        let (layout, format) = (self.parser.decoder.layout(), self.parser.decoder.format());
        let line = fault.place.as_ref().map(|place| place.line);
        if let Some(line) = line.filter(|_| self.file.is_some() && layout.separator.is_some()) {
            self.has_ended = notes::is_footer(&self.path, layout, format, line)?;
        }
        if self.has_ended { Ok(0) } else { Err(fault) }
    }

    /// Makes the rows of the next records the grid. Those before a faulty record are kept.
    fn unpack(&mut self) -> Result<()> {
        if let Some(unpacking) = self.parser.unpacking.as_mut().filter(|it| it.rows.len() == 0) {
            unpacking.rows.times = Some(std::mem::take(&mut self.times));
        }
        let outcome = self.unpack_records();
        if let Some(unpacking) = &mut self.parser.unpacking {
            self.times = unpacking.rows.times.take().unwrap_or_default();
            unpacking.rows.hand_over(&mut self.grid, &mut self.copy);
        }
        // Cells are read a word at a time, also the last.
        self.copy.extend([0; 32]);
        self.in_buffer = None;
        outcome
    }

    fn unpack_records(&mut self) -> Result<()> {
        while self.parser.unpacking.as_ref().is_some_and(|it| it.rows.text().len() < GRID_BYTES / 2)
        {
            match self.parser.unpack().map_err(|error| error.at(self.place()))? {
                Parsed::Record => {}
                Parsed::Hungry => self.fill()?,
                Parsed::End => break,
            }
        }
        Ok(())
    }

    /// As `advance_many`, but only the rows' [`times`](Self::times) can be had.
    pub fn skim(&mut self) -> Result<usize> {
        if let Some(pause) = self.skim_pause.checked_sub(1) {
            self.skim_pause = pause;
        } else if self.fault.is_none() && !self.has_ended && self.skim_lines().is_some() {
            self.detour = 1;
            return Ok(self.times.len());
        }
        self.advance_many()
    }

    fn skim_lines(&mut self) -> Option<()> {
        let framing = self.parser.framing()?;
        let Parser { records, decoder, .. } = &mut self.parser;
        let (format, layout) = (decoder.format(), decoder.layout());
        let [time] = layout.cells[format.columns.len()..] else { return None };
        records.next_start(framing)?;
        let text = &records.unread()[..records.unread().len().min(GRID_BYTES)];
        memchr::memchr(b'\n', text).filter(|end| end + 1 < text.len())?;
        self.times.clear();
        let visit = |cell: Cell<'_>| {
            let time = format.times.cell_time(cell, &mut self.stamps.recent).ok();
            time.map(|time| self.times.push(time))
        };
        let end = match framing {
            Framing::Objects => skim::objects(text, &format.time.first()?.path, visit),
            _ => skim::lines(text, layout, time, visit),
        };
        self.skim_pause = if end.is_some() { 0 } else { SKIM_PAUSE };
        records.pass(end?, self.times.len() as u64 - 1);
        Some(())
    }

    fn split_regular(&mut self) {
        let Some(framing) = self.parser.framing() else { return };
        let (Parser { records, decoder, .. }, grid) = (&mut self.parser, &mut self.grid);
        let Some((start, line)) = records.next_start(framing) else { return };
        let text = &records.unread()[..records.unread().len().min(GRID_BYTES)];
        let mut breaks = match framing {
            Framing::Csv(separator) => {
                lines::split(text, decoder.layout(), separator, grid);
                grid.len.saturating_sub(1) as u64
            }
            _ => self.templates.split(text, decoder.format(), grid),
        };
        let Some(last) = grid.len.checked_sub(1) else { return };
        let mut end = grid.record(last).end;
        let not_utf8 =
            simdutf8::compat::from_utf8(&text[..end]).err().map(|error| error.valid_up_to());
        grid.is_utf8 = not_utf8.is_none();
        self.in_buffer = Some(start);
        if framing == Framing::Objects {
            // JSON must be UTF-8 throughout and have valid escapes. The parser is to see any other.
            let before =
                |fault| (0..grid.len).take_while(|row| grid.record(*row).end <= fault).count();
            let mut valid = not_utf8.map_or(grid.len, before);
            if memchr::memchr(b'\\', &text[..end]).is_some() {
                text[..end].clone_into(&mut self.copy);
                valid = objects::unescape(&mut self.copy, grid).map_or(valid, |row| valid.min(row));
                self.in_buffer = None;
            }
            if valid < grid.len {
                (grid.len, end, breaks) = (valid, grid.record(valid).start, grid.line(valid));
            }
        }
        grid.first_line = line;
        records.pass(end, breaks);
    }

    /// Copies records and their cells from the parser.
    fn split_any(&mut self) -> Result<()> {
        let format = Arc::clone(self.parser.decoder.format());
        self.grid.begin_pairs(format.fields().count(), self.parser.line());
        self.in_buffer = None;
        self.copy.clear();
        while self.grid.len < self.detour && self.copy.len() < GRID_BYTES && self.advance()? {
            let line = self.parser.line();
            let (record, decoder) = self.parser.current();
            if let Err(error) = decoder.split(record) {
                return Err(error.at(self.place()));
            }
            if self.grid.len == 0 {
                self.grid.first_line = line;
                if decoder.layout().separator.is_none() {
                    self.templates.learn(record, &format);
                }
            }
            let breaks = u32::try_from(line - self.grid.first_line).unwrap_or(u32::MAX);
            let mut copy = |text: &[u8]| {
                self.copy.extend_from_slice(text);
                Grid::pair(self.copy.len() - text.len()..self.copy.len())
            };
            let row = self.grid.next_row();
            row[..2].copy_from_slice(&copy(record));
            row[Grid::BREAKS] = breaks;
            for (field, pair) in row[Grid::FIRST_FIELD..].chunks_mut(2).enumerate() {
                pair.copy_from_slice(&copy(decoder.cell(record, field)));
            }
            self.grid.len += 1;
        }
        Ok(())
    }

    /// The times of the current rows, or none if the table has no time column.
    #[inline]
    pub fn times(&self) -> &[Time] {
        &self.times
    }

    /// The current rows, and the text that they are in.
    #[inline]
    pub(super) fn grid(&self) -> (&Grid, &[u8]) {
        let text = self.in_buffer.map_or(&self.copy[..], |at| self.parser.records.buffer_from(at));
        (&self.grid, text)
    }

    /// The line and the text of one of the current rows.
    #[inline]
    pub fn record(&self, row: usize) -> (u64, &[u8]) {
        let (grid, text) = self.grid();
        (grid.line(row), &text[grid.record(row)])
    }

    /// The trimmed text of one of [`TableFormat::fields`] in one of the current rows.
    pub fn cell(&self, row: usize, field: usize) -> &[u8] {
        let (grid, text) = self.grid();
        grid.cells(text, field, row..row + 1).next().map_or(&[], |cell| cell.trimmed().bytes())
    }

    /// About how many bytes one of the current rows has.
    pub fn row_bytes(&self) -> usize {
        let last = self.grid.len.checked_sub(1);
        last.map_or(0, |last| self.grid.record(last).end / self.grid.len)
    }

    /// The bytes of the file that have been read, and all its bytes.
    pub fn extent(&self) -> Option<(u64, u64)> {
        let mut file = &**self.file.as_ref()?;
        Some((file.stream_position().ok()?, file.metadata().ok()?.len()))
    }

    /// Of the row that was read last.
    pub fn place(&self) -> Place {
        Place::new(self.path.display(), self.parser.line(), 0)
    }

    /// Of one of the current rows.
    pub fn place_of(&self, row: usize) -> Place {
        Place::new(self.path.display(), self.grid.line(row), 0)
    }
}
