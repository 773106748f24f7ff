//! The rows of a file in the order written, one by one or many at a time.
//!
//! Many rows are a [`Grid`]. Where the text is regular, [`lines`] or [`Templates`] fills it. Any
//! other record goes through the parser and the decoder, which alone decide what is an error.

use super::grid::Grid;
use super::objects::Templates;
use super::records::{Framing, Step};
use super::time::Recent;
use super::{Decoder, Format, Parser, lines, skim};
use crate::text::{self, Text};
use eywa_model::{Diagnostic, Place, Result, Time};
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
    recent: Recent,
    /// How many records the parser takes when the fast way next fails. It grows while that does.
    detour: usize,
    skim_pause: usize,
    /// What is wrong with the row after those in the grid.
    fault: Option<Diagnostic>,
}

impl TableFile {
    pub fn open(path: &Path, decoder: Decoder) -> Result<Self> {
        let (text, file) = text::open_shared(path, decoder.format().encoding)?;
        let mut parser = Parser::new(decoder, false);
        parser.is_named_json = text::extension(path).contains("json");
        Ok(Self { file: Some(file), ..Self::new(path, text, parser) })
    }

    /// Reads a text that is the file's records alone, by the header that `decoder` has found.
    pub fn of_records(path: &Path, records: Text, decoder: Decoder) -> Self {
        let layout = decoder.layout().clone();
        let mut parser = Parser::new(decoder, false);
        parser.begin_rows(layout);
        Self::new(path, records, parser)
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
            recent: Recent::default(),
            detour: 1,
            skim_pause: 0,
            fault: None,
        }
    }

    /// Checks that the file has the declared columns.
    pub fn check(path: &Path, format: &Arc<Format>) -> Result<()> {
        const SAMPLE: usize = 200;
        let mut file = Self::open(path, Decoder::new(format))?;
        let mut unseen: Vec<_> = format.columns.iter().map(|field| &field.path).collect();
        let mut rows = 0;
        while (rows == 0 || (rows < SAMPLE && !unseen.is_empty())) && file.advance()? {
            let (record, decoder) = file.current();
            if rows == 0 && decoder.load(record).is_ok_and(|time| format.times.may_be_serial(time))
            {
                let path = path.display();
                tracing::warn!(
                    "{path} starts in 1970; if its times count days, add time_format = \"excel\""
                );
            }
            unseen.retain(|path| !decoder.has_path(record, path));
            rows += 1;
        }
        for missing in unseen.iter().filter(|_| rows > 0) {
            tracing::warn!("the first {rows} rows of {} have no `{missing}`", path.display());
        }
        if format.header.is_none() && format.fields().next().is_some() && !file.parser.has_layout()
        {
            return Err(Diagnostic::new(format!("{} is empty", path.display()))
                .help("a table starts with a row that names its columns, or with a JSON object"));
        }
        Ok(())
    }

    /// Moves to the next row, if there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            match self.parser.advance().map_err(|error| error.at(self.place()))? {
                Step::Record => return Ok(true),
                Step::End => return Ok(false),
                Step::Hungry => match self.parser.fill(&mut self.text) {
                    Ok(0) => self.parser.end(),
                    Ok(_) => {}
                    Err(error) => return Err(text::unreadable(&self.path, &error)),
                },
            }
        }
    }

    #[inline]
    pub fn current(&mut self) -> (&[u8], &mut Decoder) {
        self.parser.current()
    }

    /// Moves to the next rows, finds their cells and reads their times. Tells how many there are,
    /// which is none only at the end. All rows before a faulty one come before its error.
    pub fn advance_many(&mut self) -> Result<usize> {
        self.grid.len = 0;
        if self.fault.is_none() {
            self.split_regular();
            if self.grid.len > 1 {
                self.detour = 1;
            } else if self.grid.len == 0 {
                self.fault = self.split_any().err();
                self.detour = (2 * self.detour).min(MAX_DETOUR);
            }
        }
        self.read_times();
        match self.grid.len {
            0 => self.fault.take().map_or(Ok(0), Err),
            len => Ok(len),
        }
    }

    /// As `advance_many`, but only the rows' [`times`](Self::times) can be had.
    pub fn skim(&mut self) -> Result<usize> {
        if let Some(pause) = self.skim_pause.checked_sub(1) {
            self.skim_pause = pause;
        } else if self.fault.is_none() && self.skim_lines().is_some() {
            self.detour = 1;
            return Ok(self.times.len());
        }
        self.advance_many()
    }

    fn skim_lines(&mut self) -> Option<()> {
        let framing = self.parser.framing()?;
        let Parser { records, decoder, .. } = &mut self.parser;
        let (format, layout) = (decoder.format(), decoder.layout());
        records.next_start(framing)?;
        let text = &records.unread()[..records.unread().len().min(GRID_BYTES)];
        memchr::memchr(b'\n', text)?;
        self.times.clear();
        let end = skim::skim(text, layout, *layout.cells.get(format.columns.len())?, |cell| {
            format.times.cell_time(cell, &mut self.recent).ok().map(|time| self.times.push(time))
        });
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
        if let Some(fault) = not_utf8.filter(|_| framing == Framing::Objects) {
            // JSON must be UTF-8 throughout, so the parser is to see that object.
            grid.len = (0..grid.len).take_while(|row| grid.record(*row).end <= fault).count();
            (end, breaks) = (grid.record(grid.len).start, grid.line(grid.len));
        }
        (grid.first_line, self.in_buffer) = (line, Some(start));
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

    fn read_times(&mut self) {
        self.times.clear();
        let format = self.parser.decoder.format();
        let Some(field) = format.time.as_ref().filter(|_| self.grid.len > 0) else { return };
        let text = self.in_buffer.map_or(&self.copy[..], |at| self.parser.records.buffer_from(at));
        self.times.resize(self.grid.len, Time::START);
        let cells = self.grid.cells(text, format.columns.len(), 0..self.grid.len);
        let mut fault = None;
        for (row, (time, cell)) in self.times.iter_mut().zip(cells).enumerate() {
            match format.times.cell_time(cell, &mut self.recent) {
                Ok(read) => *time = read,
                Err(why) => {
                    fault = Some((row, why, cell.trimmed().bytes()));
                    break;
                }
            }
        }
        if let Some((row, fault, text)) = fault {
            self.fault = Some(fault.explain(field, text).at(self.place_of(row)));
            self.grid.len = row;
            self.times.truncate(row);
        }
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
