//! Turns one record into a time and a row of values.

use super::cell::{CellReader, Fault};
use super::csv::Cells;
use super::header::Layout;
use super::json::{self, Members};
use super::number::Numbers;
use super::time::Recent;
use super::{DecimalMark, Format};
use crate::text::excerpt;
use eywa_model::{Diagnostic, Result, Time, Value};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(crate) struct Decoder {
    format: Arc<Format>,
    layout: Layout,
    cells: Cells,
    /// `cells` are those of the record that `load` gets next.
    is_split: bool,
    recent: Recent,
    readers: Vec<CellReader>,
    numbers: Numbers,
}

impl Decoder {
    pub fn new(format: &Arc<Format>) -> Self {
        Self {
            format: Arc::clone(format),
            layout: Layout::default(),
            cells: Cells::default(),
            is_split: false,
            recent: Recent::default(),
            readers: format.columns.iter().map(|field| CellReader::new(field.kind)).collect(),
            numbers: Numbers::new(format.decimal),
        }
    }

    pub fn format(&self) -> &Arc<Format> {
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
        self.numbers = Numbers::new(self.format.decimal);
    }

    /// Whether the record may have a field. Only JSON can tell that it has not.
    pub(super) fn has_path(&self, record: &[u8], path: &str) -> bool {
        self.layout.separator.is_some()
            || Members::parse(record).map_or(true, |members| members.find(path).is_some())
    }

    /// Splits the first line of a text for the next `load`, and gives its length, if it is a row
    /// of CSV with no quotes.
    #[inline]
    pub(super) fn split_ahead(&mut self, text: &[u8]) -> Option<usize> {
        let length = self.cells.split_line(text, self.layout.separator?)?;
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
        let (Some(field), Some(&cell)) = (&self.format.time, self.time_cell()) else {
            return Ok(None);
        };
        let text = self.cells.get(record, cell);
        let time = self.format.times.next_time(text, &mut self.recent);
        time.map(Some).map_err(|fault| fault.explain(field, text))
    }

    /// Only finds the record's cells.
    #[inline(always)]
    pub(super) fn split(&mut self, record: &[u8]) -> Result<()> {
        let Some(separator) = self.layout.separator else { return self.load_json(record) };
        if !std::mem::take(&mut self.is_split) {
            self.cells.split(record, separator)?;
        }
        if self.cells.len() == self.layout.width { Ok(()) } else { self.check_width(record) }
    }

    /// The text of one of [`Format::fields`] in the record that was split last.
    #[inline]
    pub(super) fn cell<'a>(&'a self, record: &'a [u8], field: usize) -> &'a [u8] {
        self.cells.get(record, self.layout.cells[field])
    }

    /// Appends the declared columns of the record that was loaded last. `levels` are those of
    /// its message's topic.
    #[inline]
    pub fn row(&mut self, record: &[u8], levels: &[&str], row: &mut Vec<Value>) -> Result<()> {
        let format = &*self.format;
        let columns = format.columns.iter().zip(&self.layout.cells).zip(&mut self.readers);
        for ((field, &cell), reader) in columns {
            let text = match field.level {
                None => self.cells.get(record, cell),
                Some(level) => levels.get(level).map_or(&[][..], |text| text.as_bytes()),
            };
            if format.is_null(text) {
                row.push(Value::Null);
            } else {
                let read = reader.read(text, &mut self.numbers, &format.times, row);
                read.map_err(|fault: Fault| fault.explain(field, text))?;
            }
        }
        Ok(())
    }

    #[inline]
    fn time_cell(&self) -> Option<&usize> {
        self.layout.cells.get(self.readers.len())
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
        let members = Members::parse(record)?;
        let (mut sought, mut found) = (None, false);
        self.cells.clear();
        for field in self.format.fields() {
            let mut value = None;
            if field.level.is_none() {
                value = members.find(&field.path);
                (sought, found) = (sought.or(Some(&field.path)), found || value.is_some());
            }
            let comma = self.format.decimal == Some(DecimalMark::Comma) && field.is_number();
            json::push(&mut self.cells, value, if comma { b',' } else { b'.' })?;
        }
        match sought {
            Some(path) if !found => Err(Diagnostic::new(format!(
                "`{}` has none of the declared columns",
                excerpt(record)
            ))
            .help(format!(
                "if `{path}` is nested, give its path in `fields`, as \"outer.{path}\""
            ))),
            _ => Ok(()),
        }
    }
}
