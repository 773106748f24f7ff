//! Reads the cells of one column as its declared type, and says why one cannot be read.

use super::TimeFormat;
use super::format::Field;
use super::number::NumberReader;
use super::time::Recent;
use crate::text::excerpt;
use eywa_model::{Diagnostic, Type, Value};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::BuildHasher;
use std::sync::Arc;

/// A column remembers this many strings of up to this length, so that repeats share their text.
const KNOWN_STRINGS: usize = 3500;
const KNOWN_LENGTH: usize = 96;

/// Why a cell cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    WrongType,
    NotUtf8,
    TooLarge,
    DecimalMark,
    DayOrMonth,
    TimeTwice,
    TimeSkipped,
    /// Ten digits that are a day and an hour as well as seconds since the epoch.
    HourOrEpoch,
    ZoneName,
}

#[derive(Clone, Debug)]
pub(crate) struct CellReader {
    kind: Type,
    strings: HashTable<Arc<str>>,
    hasher: RandomState,
    /// Dates are slow to build, and come in runs.
    last_date: (Vec<u8>, Value),
    recent: Recent,
}

impl CellReader {
    pub fn new(kind: Type) -> Self {
        let (strings, hasher, last_date, recent) = Default::default();
        Self { kind, strings, hasher, last_date, recent }
    }

    /// Appends the value of a cell that is not empty.
    #[inline]
    pub fn read(
        &mut self,
        text: &[u8],
        numbers: &mut NumberReader,
        times: &TimeFormat,
        row: &mut Vec<Value>,
    ) -> Result<(), Fault> {
        row.push(match self.kind {
            Type::Integer => Value::Int(numbers.integer(text)?),
            Type::Double => Value::Double(numbers.double(text)?),
            Type::Decimal => numbers.decimal(text)?.into(),
            Type::Boolean => Value::Bool(boolean(text)?),
            Type::DateTime => Value::DateTime(times.next_time(text, &mut self.recent)?),
            Type::Date => self.date(text, times)?.clone(),
            Type::String => Value::Str(self.string(text)?),
            Type::Any => super::json::typed_value(utf8(text)?),
        });
        Ok(())
    }

    #[inline]
    fn string(&mut self, text: &[u8]) -> Result<Arc<str>, Fault> {
        if text.len() > KNOWN_LENGTH {
            return Ok(utf8(text)?.into());
        }
        let hash = self.hasher.hash_one(text);
        if let Some(known) = self.strings.find(hash, |known| known.as_bytes() == text) {
            return Ok(Arc::clone(known));
        }
        if self.strings.len() == KNOWN_STRINGS {
            self.strings.clear();
        }
        let string: Arc<str> = utf8(text)?.into();
        let rehash = |known: &Arc<str>| self.hasher.hash_one(known.as_bytes());
        self.strings.insert_unique(hash, Arc::clone(&string), rehash);
        Ok(string)
    }

    fn date(&mut self, text: &[u8], times: &TimeFormat) -> Result<&Value, Fault> {
        if self.last_date.0 != text {
            self.last_date = (text.to_vec(), times.date(text)?);
        }
        Ok(&self.last_date.1)
    }
}

/// Reads a cell of the column `name` that stands alone, in the usual spellings.
pub fn read_cell(name: &str, kind: Type, text: &[u8]) -> Result<Value, Diagnostic> {
    let (mut numbers, mut row) = (NumberReader::new(None), Vec::new());
    let read = CellReader::new(kind).read(text, &mut numbers, &TimeFormat::default(), &mut row);
    let field = || Field::new(name, kind);
    read.map(|()| row.pop().unwrap_or_default()).map_err(|fault| fault.explain(&field(), text))
}

pub(super) fn utf8(text: &[u8]) -> Result<&str, Fault> {
    std::str::from_utf8(text).map_err(|_| Fault::NotUtf8)
}

pub(super) fn boolean(text: &[u8]) -> Result<bool, Fault> {
    let among =
        |words: [&str; 6]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    if among(["true", "1", "yes", "on", "t", "y"]) {
        Ok(true)
    } else if among(["false", "0", "no", "off", "f", "n"]) {
        Ok(false)
    } else {
        Err(Fault::WrongType)
    }
}

pub(super) fn not_utf8(text: &[u8]) -> Diagnostic {
    Diagnostic::new(format!("`{}` is not UTF-8 text", excerpt(text)))
        .help("name the encoding, as in encoding = \"windows-1252\"")
}

impl Fault {
    #[cold]
    pub(super) fn explain(self, field: &Field, text: &[u8]) -> Diagnostic {
        let (cell, kind) = (excerpt(text), field.kind);
        let (fault, help) = match self {
            _ if text.is_empty() => {
                return Diagnostic::new(format!("this row has no time in `{}`", field.path))
                    .help("give every row a time, or remove the row");
            }
            Self::NotUtf8 => return not_utf8(text),
            Self::WrongType => {
                let article = if kind == Type::Integer { "an" } else { "a" };
                (format!("is not {article} {kind}"), wrong_type_help(kind, &cell))
            }
            Self::TooLarge => (
                format!("has more digits than the type {kind} holds"),
                "declare the column as \"double\" or \"string\"".into(),
            ),
            Self::DecimalMark => (
                "is ambiguous: a mark in it may start the decimals, or group thousands".into(),
                "say which mark starts the decimals: decimal = \".\" or decimal = \",\"".into(),
            ),
            Self::DayOrMonth => {
                let [day, month] = super::time::both_patterns(&cell);
                (
                    "is ambiguous: the day or the month may come first".into(),
                    format!("add time_format = \"{day}\" or time_format = \"{month}\""),
                )
            }
            Self::HourOrEpoch => (
                "is ambiguous: it may be a date and an hour, or seconds since the epoch".into(),
                "add time_format = \"%Y%m%d%H\" or time_format = \"epoch_s\"".into(),
            ),
            Self::ZoneName => (
                "has a zone's abbreviation that is unknown, or that several zones use".into(),
                "name its zone, as in timezone = \"America/Chicago\"".into(),
            ),
            Self::TimeTwice | Self::TimeSkipped => (
                match self {
                    Self::TimeTwice => {
                        "occurs twice in this `timezone`, as the clocks go back, \
                        and the order of the rows does not tell which it is"
                    }
                    _ => "does not occur in this `timezone`, as the clocks go forward",
                }
                .into(),
                "add ambiguous_time = \"earlier\" or \"later\", or write times with offsets".into(),
            ),
        };
        Diagnostic::new(format!("`{cell}` in the column `{}` {fault}", field.name)).help(help)
    }
}

fn wrong_type_help(kind: Type, cell: &str) -> String {
    let has_digit = cell.contains(char::is_numeric);
    match kind {
        Type::DateTime | Type::Date if cell.parse::<f64>().is_ok() && has_digit => {
            "say what the number counts: time_format = \"epoch_s\", \"epoch_ms\" or \"excel\""
                .into()
        }
        Type::DateTime | Type::Date if has_digit => {
            "write it as in 2024-03-01T10:00:00Z, or give its spelling, as in \
             time_format = \"%d/%m/%Y %H:%M\""
                .into()
        }
        Type::Integer if has_digit && cell.replace(',', ".").parse::<f64>().is_ok() => {
            "declare the column as \"double\" or \"decimal\"".into()
        }
        Type::Integer | Type::Decimal | Type::Double if has_digit => {
            "write the number alone, in the digits 0 to 9, and check `decimal`; or declare the \
             column as \"string\" and derive the number from it"
                .into()
        }
        _ => format!(
            "correct the cell or the type in `columns`; if it means no value, add nulls = [{cell:?}]"
        ),
    }
}
