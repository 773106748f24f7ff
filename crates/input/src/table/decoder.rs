//! Turns one record into a time and a row of values.

use super::cell::{CellReader, Fault};
use super::csv::{ALIGNED, CellBounds};
use super::fold::Course;
use super::header::Layout;
use super::json::Tape;
use super::number::NumberReader;
use super::time::Recent;
use super::{DecimalMark, TableFormat};
use crate::text::excerpt;
use eywa_model::{Diagnostic, Result, Time, Value};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(crate) struct RecordDecoder {
    format: Arc<TableFormat>,
    layout: Layout,
    cells: CellBounds,
    /// `cells` are those of the record that `load` gets next.
    is_split: bool,
    tape: Tape,
    timer: Timer,
    /// The time of the record that was loaded last, and its text if that is in several cells.
    time: Option<Time>,
    joined: Vec<u8>,
    /// There is none for a column that is the time itself.
    readers: Vec<Option<CellReader>>,
    numbers: NumberReader,
}

/// Reads the times of a series of rows.
#[derive(Clone, Debug, Default)]
struct Timer {
    recent: Recent,
    /// Only a live input has one.
    course: Option<Course>,
}

impl RecordDecoder {
    pub fn new(format: &Arc<TableFormat>) -> Self {
        let reader = |field| (!format.is_time(field)).then(|| CellReader::new(field.kind));
        Self {
            format: Arc::clone(format),
            layout: Layout::default(),
            cells: CellBounds::default(),
            is_split: false,
            tape: Tape::default(),
            timer: Timer::default(),
            time: None,
            joined: Vec::new(),
            readers: format.columns.iter().map(reader).collect(),
            numbers: NumberReader::new(format.decimal),
        }
    }

    /// For rows that arrive now.
    pub fn live(format: &Arc<TableFormat>) -> Self {
        Self {
            timer: Timer { course: Some(Course::default()), ..Timer::default() },
            ..Self::new(format)
        }
    }

    pub(super) fn is_live(&self) -> bool {
        self.timer.course.is_some()
    }

    pub fn format(&self) -> &Arc<TableFormat> {
        &self.format
    }

    #[inline]
    pub(super) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(super) fn set_layout(&mut self, layout: Layout) {
        self.layout = layout;
    }

    /// Lets no earlier row bear on how the next one's numbers are read.
    pub fn forget_spellings(&mut self) {
        self.numbers = NumberReader::new(self.format.decimal);
    }

    /// Whether the record that was split last may have a column. CSV always has.
    pub(super) fn has_column(&mut self, record: &[u8], column: usize) -> bool {
        let field = &self.format.columns[column];
        match self.layout.separator {
            Some(_) => true,
            None if self.layout.is_unpacked => !self.cell(record, column).is_empty(),
            None => (self.tape.object(record).ok())
                .is_none_or(|object| object.find(&field.path, field.is_exact).is_some()),
        }
    }

    /// Takes the cells of an unpacked row.
    pub(super) fn set_cells<'a>(&mut self, cells: impl Iterator<Item = &'a [u8]>) {
        self.cells.clear();
        cells.for_each(|cell| self.cells.push(cell.iter().copied()));
    }

    /// Splits the first line of a text for the next `load`, and gives its length, if it is a row
    /// of CSV with no quotes.
    #[inline]
    pub(super) fn split_ahead(&mut self, text: &[u8]) -> Option<usize> {
        let separator =
            self.layout.separator.filter(|it| *it != ALIGNED && !text.starts_with(b"#"))?;
        let length = self.cells.split_line(text, separator)?;
        self.is_split = !self.layout.is_filler(&text[..length]);
        self.is_split.then_some(length)
    }

    pub(super) fn forget_split(&mut self) {
        self.is_split = false;
    }

    /// Finds the record's cells, and gives its time if the table has a time column.
    #[inline(always)]
    pub fn load(&mut self, record: &[u8]) -> Result<Option<Time>> {
        self.split(record)?;
        let text = match &self.layout.cells[self.readers.len()..] {
            [] => return Ok(None),
            [cell] => self.cells.get(record, *cell),
            cells => {
                let parts = cells.iter().map(|cell| self.cells.get(record, *cell));
                self.format.times.join(parts, &mut self.joined);
                &self.joined
            }
        };
        self.time = Some(self.timer.read(text, &self.format)?);
        Ok(self.time)
    }

    /// The time that the value of a computed time stands for.
    pub fn time_of(&mut self, value: &Value) -> Result<Time> {
        match value {
            Value::DateTime(time) => Ok(*time),
            _ => self.timer.read(value.text().unwrap_or_default().trim().as_bytes(), &self.format),
        }
    }

    /// Only finds the record's cells.
    #[inline(always)]
    pub(super) fn split(&mut self, record: &[u8]) -> Result<()> {
        if self.layout.separator.is_none() {
            return if self.layout.is_unpacked { Ok(()) } else { self.load_json(record) };
        }
        if !std::mem::take(&mut self.is_split) {
            self.layout.split(record, &mut self.cells)?;
        }
        if self.cells.len() == self.layout.width { Ok(()) } else { self.check_width(record) }
    }

    /// The text of one of [`TableFormat::fields`] in the record that was split last.
    #[inline]
    pub(super) fn cell<'a>(&'a self, record: &'a [u8], field: usize) -> &'a [u8] {
        self.cells.get(record, self.layout.cells[field])
    }

    /// Appends the declared columns of the record that was loaded last. `captures` are those in its
    /// message's topic. A cell that cannot be read has no value, and adds to `faults`.
    #[inline]
    pub fn row(
        &mut self,
        record: &[u8],
        captures: &[&str],
        row: &mut Vec<Value>,
        faults: &mut Vec<Diagnostic>,
    ) {
        let format = &*self.format;
        let columns = format.columns.iter().zip(&self.layout.cells).zip(&mut self.readers);
        for ((field, &cell), reader) in columns {
            let text = match field.level {
                None => self.cells.get(record, cell),
                Some(level) => captures.get(level).map_or(&[][..], |text| text.as_bytes()),
            };
            match reader {
                None => row.push(self.time.map_or(Value::Null, Value::DateTime)),
                Some(_) if field.nulls.has_text(text) => row.push(Value::Null),
                Some(reader) => match reader.read(text, &mut self.numbers, &format.times, row) {
                    Ok(()) => {
                        if let Some(last) = row.last_mut().filter(|it| field.nulls.has_number(it)) {
                            *last = Value::Null;
                        }
                    }
                    Err(fault) => {
                        faults.push(fault.explain(field, text));
                        row.push(Value::Null);
                    }
                },
            }
        }
    }

    /// Empty cells past the last column do no harm. Any other difference shifts or cuts the row.
    #[cold]
    fn check_width(&self, record: &[u8]) -> Result<()> {
        let (found, width) = (self.cells.len(), self.layout.width);
        if found > width && (width..found).all(|cell| self.cells.get(record, cell).is_empty()) {
            return Ok(());
        }
        let help = if found > width {
            "put a cell that holds the separator in quotes"
        } else {
            "complete or remove the row; if no row fits, set `separator`"
        };
        let (row, cells) = (excerpt(record), if found == 1 { "cell" } else { "cells" });
        let message = format!("the row `{row}` has {found} {cells}, but the header has {width}");
        Err(Diagnostic::new(message).help(help))
    }

    #[inline(never)]
    fn load_json(&mut self, record: &[u8]) -> Result<()> {
        let object = self.tape.object(record)?;
        let (mut sought, mut found) = (None, false);
        self.cells.clear();
        for field in self.format.fields() {
            let mut value = None;
            if field.level.is_none() {
                value = object.find(&field.path, field.is_exact);
                (sought, found) = (sought.or(Some(&field.path)), found || value.is_some());
            }
            let comma = self.format.decimal == Some(DecimalMark::Comma) && field.is_number();
            let cell = value.map(|value| value.cell(comma)).transpose()?;
            self.cells.push(cell.unwrap_or_default().iter().copied());
        }
        match sought {
            Some(path) if !found => Err(Diagnostic::new(format!(
                "`{}` has none of the declared columns",
                excerpt(record)
            ))
            .help(format!(
                "if `{path}` is nested, give its path in `fields`, as \"outer.{path}\"; if the \
                 rows are in a list, set `rows`"
            ))),
            _ => Ok(()),
        }
    }
}

impl Timer {
    #[inline(always)]
    fn read(&mut self, text: &[u8], format: &TableFormat) -> Result<Time> {
        let time = match (format.times.next_time(text, &mut self.recent), &self.course) {
            (Err(Fault::TimeTwice), Some(course)) => {
                let both = format.times.both(text);
                both.and_then(|both| course.settle(both, Time::now())).ok_or(Fault::TimeTwice)
            }
            (time, _) => time,
        };
        let time = time.map_err(|fault| fault.explain(&format.time_field(), text))?;
        if let Some(course) = &mut self.course {
            course.note(time);
        }
        Ok(time)
    }
}
