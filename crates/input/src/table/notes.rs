//! Tells the rows of a CSV table from the lines that people put among them: comments, units and
//! footers. A line is passed over only if it cannot be a row, not even a damaged one.

use super::cell::Fault;
use super::csv::CellBounds;
use super::header::{self, Layout};
use super::records::{Framing, Parsed, Records};
use super::{NumberReader, TableFormat};
use crate::text::{self, excerpt};
use eywa_model::Result;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

/// What a spreadsheet writes in a cell that it cannot compute.
const SPREADSHEET_ERRORS: [&str; 7] =
    ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"];
/// A number is more likely a row's name than its time if it has no more digits than this.
const NAME_DIGITS: usize = 7;

/// A line, split as the table's rows are.
pub(super) struct SplitLine<'a> {
    text: &'a [u8],
    cells: CellBounds,
    layout: &'a Layout,
    format: &'a TableFormat,
}

impl<'a> SplitLine<'a> {
    pub fn new(text: &'a [u8], layout: &'a Layout, format: &'a TableFormat) -> Self {
        let mut cells = CellBounds::default();
        if layout.split(text, &mut cells).is_err() {
            cells.clear();
        }
        Self { text, cells, layout, format }
    }

    fn cell(&self, index: usize) -> &[u8] {
        self.cells.get(self.text, index)
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// Whether the rows begin with it, under what may be their header.
    pub fn is_first_row(&self) -> bool {
        let has_number = (0..self.cells.len()).any(|at| starts_with_digit(self.cell(at)));
        let has_only_text = self.format.fields().all(|it| it.kind == eywa_model::Type::String);
        starts_with_digit(self.text)
            || (self.is_whole() && (has_number || has_only_text) && !self.is_units())
    }

    pub fn is_whole(&self) -> bool {
        let width = self.layout.width;
        self.cells.len() >= width && (width..self.cells.len()).all(|at| self.cell(at).is_empty())
    }

    /// The cells of the time, in a row whose cells are `shift` further to the right.
    fn time_cells(&self, shift: usize) -> impl Iterator<Item = &[u8]> + Clone {
        self.layout.cells[self.format.columns.len()..].iter().map(move |at| self.cell(at + shift))
    }

    fn has_time(&self, shift: usize) -> bool {
        let mut joined = Vec::new();
        self.format.times.join(self.time_cells(shift), &mut joined);
        !joined.is_empty() && self.format.times.may_read(&joined)
    }

    /// The cells of the columns of numbers that are not empty, and whether each is a number.
    fn numbers(&self) -> impl Iterator<Item = (&[u8], bool)> {
        let columns = self.format.columns.iter().zip(&self.layout.cells);
        let numeric = columns.filter(|(field, _)| field.is_number() && field.level.is_none());
        numeric.map(|(_, at)| self.cell(*at)).filter(|cell| !cell.is_empty()).map(|cell| {
            (cell, NumberReader::new(self.format.decimal).double(cell) != Err(Fault::WrongType))
        })
    }

    /// Whether a line that starts with `#` is a comment. `has_hashes` says that an earlier row
    /// started so, as with a sensor `#1`.
    pub fn is_comment(&self, has_hashes: bool) -> bool {
        let is_spaced = matches!(self.text, [_] | [_, b' ' | b'\t' | b'#', ..]);
        let is_row = self.is_whole()
            && match self.format.time.is_empty() {
                true => !is_spaced || self.numbers().all(|(_, is_number)| is_number),
                false => self.has_time(0),
            };
        let is_error = SPREADSHEET_ERRORS.iter().any(|it| self.text.starts_with(it.as_bytes()));
        !is_row && !is_error && (is_spaced || !has_hashes)
    }

    /// Whether a line under the header gives units or other words, and no time and no reading.
    pub fn is_units(&self) -> bool {
        let is_rule = self.text.iter().all(|byte| b"-=+|_: \t,;".contains(byte));
        // The unit of a ratio is 1, where the time has a unit too.
        let allows_one = self.time_cells(0).any(|cell| !cell.is_empty());
        let has_number =
            self.numbers().any(|(cell, is_number)| is_number && !(allows_one && cell == b"1"));
        let is_unit = |cell: &[u8]| {
            matches!(cell, [b'[', .., b']'] | [b'(', .., b')'] | b"%")
                || cell.starts_with("°".as_bytes())
        };
        match self.format.time.is_empty() {
            _ if is_rule && self.text.windows(3).any(|it| it == b"---" || it == b"===") => true,
            _ if has_number || self.cells.len() == 0 => false,
            true if self.format.has_time() => self.numbers().next().is_some(),
            true => self.numbers().any(|(cell, _)| is_unit(cell)),
            false => !self.has_time(0) && !self.time_cells(0).any(may_be_time),
        }
    }

    /// Whether a first row starts with a name for which the header has no cell, as R writes it.
    pub fn has_row_name(&self) -> bool {
        let is_count = |cell: &[u8]| {
            (1..=NAME_DIGITS).contains(&cell.len()) && cell.iter().all(u8::is_ascii_digit)
        };
        self.cells.len() > self.layout.width
            && (self.layout.width + 1..self.cells.len()).all(|at| self.cell(at).is_empty())
            && match self.format.time.is_empty() {
                true => self.text.starts_with(b"\"") && is_count(self.cell(0)) && !self.is_whole(),
                false => {
                    let is_doubtful = |shift| self.time_cells(shift).take(1).all(is_count);
                    let has_parts = self.format.time.len() > 1;
                    (self.has_time(1) && (has_parts || !is_doubtful(1)))
                        && (!self.has_time(0) || (is_doubtful(0) && !has_parts))
                }
            }
    }

    /// Whether it is a row, or what may be left of one.
    pub fn may_be_row(&self) -> bool {
        match self.format.time.is_empty() {
            true => self.cells.len() > 1 || self.layout.width == 1 || starts_with_digit(self.text),
            false => {
                let is_word =
                    |cell: &[u8]| !cell.is_empty() && !cell.iter().any(u8::is_ascii_digit);
                let is_labelled = self.time_cells(0).take(1).all(is_word) || self.is_total();
                let has_number = self.numbers().any(|(_, is_number)| is_number);
                let has_parts =
                    self.format.time.len() > 1 && self.time_cells(0).all(starts_with_digit);
                self.has_time(0)
                    || has_parts
                    || self.time_cells(0).chain([self.text]).any(starts_like_time)
                    || (self.is_whole() && has_number && !is_labelled)
            }
        }
    }

    fn is_total(&self) -> bool {
        let first = self.cell(0).to_ascii_lowercase();
        ["total", "sum"].iter().any(|word| first.starts_with(word.as_bytes()))
    }
}

fn starts_with_digit(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [b'0'..=b'9', ..] | [b'"' | b'-', b'0'..=b'9', ..])
}

/// Whether a cell's first word is digits with marks between them, or many digits.
fn starts_like_time(cell: &[u8]) -> bool {
    let cell = cell.strip_prefix(b"\"").unwrap_or(cell).trim_ascii_start();
    let is_part = |byte: &&u8| byte.is_ascii_digit() || b"-/.:".contains(byte);
    starts_with_digit(cell) && cell.iter().take_while(is_part).count() > 4
}

/// Whether a cell could be a misspelt time. `UTC+1`, `ISO 8601` and a width such as `20d` could not.
fn may_be_time(cell: &[u8]) -> bool {
    let is_year =
        |four: &[u8]| matches!(four, [b'1' | b'2', b'9' | b'0', b'0'..=b'9', b'0'..=b'9']);
    let is_width = matches!(cell, [_, b'a'..=b'z'] | [_, _, b'a'..=b'z']);
    (starts_with_digit(cell) && !is_width) || cell.windows(4).any(is_year)
}

/// Whether the line `first` of a file, which is no row, begins a footer: no line from there on may
/// be a row. A warning names a footer that no empty line sets apart, or that has readings.
pub(super) fn is_footer(
    path: &Path,
    layout: &Layout,
    format: &TableFormat,
    first: u64,
) -> Result<bool> {
    let (mut text, mut records) = (text::open(path, format.encoding)?, Records::default());
    let (mut last_filled, mut doubtful) = (0, None);
    loop {
        match records.advance(Framing::Lines) {
            Ok(Parsed::Record) => {}
            Ok(Parsed::End) => break,
            Ok(Parsed::Hungry) => {
                if records.fill(&mut text).map_err(|error| text::unreadable(path, &error))? == 0 {
                    records.end();
                }
                continue;
            }
            Err(_) => return Ok(false),
        }
        let (record, number) = (records.current(), records.line());
        if layout.is_filler(record) {
            continue;
        } else if number < first {
            last_filled = number;
            continue;
        }
        let (line, is_close) = (SplitLine::new(record, layout, format), number == last_filled + 1);
        let is_cut = is_close && (starts_with_digit(record) || !format.has_time());
        let is_new_table = header::layout_under(format, record).is_some();
        if line.may_be_row() || is_cut || is_new_table {
            return Ok(false);
        }
        if is_close || (line.is_whole() && line.numbers().any(|(_, is_number)| is_number)) {
            doubtful.get_or_insert_with(|| excerpt(record));
        }
    }
    if let Some(line) = doubtful.filter(|_| !format.has_told_of_footer.swap(true, Relaxed)) {
        tracing::warn!(
            "{}:{first}: the lines from here on, such as `{line}`, have no time. They are taken \
             for a footer, and are not read",
            path.display()
        );
    }
    Ok(true)
}
