//! A value as the database holds it, and the RDF term that it stands for.

use eywa_model::{Type, Value};
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SqlCell {
    Null,
    Int(i64),
    Real(f64),
    Text(String),
    Bytes(Vec<u8>),
}

/// SQLite's own functions take a number up to this one for a Julian day, and not for seconds.
const LAST_JULIAN_DAY: f64 = 5_373_484.5;
const DECIMAL_PLACES: usize = 18;

impl SqlCell {
    /// A database may not have checked that its text is UTF-8.
    pub fn of_text(bytes: &[u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::Bytes(bytes.into()), |text| Self::Text(text.into()))
    }

    /// The cell as a value of its column's type, unless it is none.
    pub fn value(&self, kind: Type) -> Option<Value> {
        match (self, kind) {
            (Self::Null, _) => Some(Value::Null),
            (Self::Text(text), Type::String | Type::Any) => Some(Value::string(text)),
            // SQLite's own import of a CSV file leaves this for an empty cell of any type.
            (Self::Text(text), _) if text.is_empty() => Some(Value::Null),
            (Self::Text(text), Type::DateTime) => date_time(text),
            (Self::Text(text), Type::Boolean | Type::Date) => Value::parse(text, kind),
            (Self::Text(text), Type::Decimal) => decimal(text),
            (Self::Int(int), Type::Integer | Type::Any) => Some(Value::Int(*int)),
            (Self::Int(int), Type::Double) => Some(Value::Double(*int as f64)),
            (Self::Int(int), Type::Boolean | Type::Decimal) => Value::parse(&int.to_string(), kind),
            (Self::Int(int), Type::DateTime) => since_epoch(&int.to_string()),
            (Self::Real(real), Type::DateTime) if *real > LAST_JULIAN_DAY => {
                since_epoch(&real.to_string())
            }
            (Self::Real(real), Type::Double | Type::Any) => Some(Value::Double(*real)),
            (Self::Real(real), Type::Decimal) => decimal(&real.to_string()),
            (Self::Bytes(bytes), Type::Any) => {
                let hex: String = bytes.iter().map(|byte| format!("{byte:02X}")).collect();
                Some(Value::typed(&hex, "http://www.w3.org/2001/XMLSchema#hexBinary"))
            }
            _ => None,
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            _ => "",
        }
    }

    /// Adds the cell to a hash that is the same on every machine.
    pub fn hash(&self, seed: u64) -> u64 {
        let hash =
            |tag, bytes: &[u8]| xxhash_rust::xxh3::xxh3_64_with_seed(bytes, seed.wrapping_add(tag));
        match self {
            Self::Null => hash(0, &[]),
            Self::Int(int) => hash(1, &int.to_le_bytes()),
            Self::Real(real) => hash(2, &real.to_le_bytes()),
            Self::Text(text) => hash(3, text.as_bytes()),
            Self::Bytes(bytes) => hash(4, bytes),
        }
    }
}

/// For the log: short, and with control characters escaped.
impl fmt::Display for SqlCell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Int(int) => write!(f, "{int}"),
            Self::Real(real) => write!(f, "{real:?}"),
            Self::Text(text) => write!(f, "{:?}", format!("{text:.60}")),
            Self::Bytes(bytes) => write!(f, "{} bytes", bytes.len()),
        }
    }
}

/// The forms of ISO 8601 that SQLite's own functions read. Without a zone it is UTC.
fn date_time(text: &str) -> Option<Value> {
    let text = text.replacen(' ', "T", 1);
    let completed = ["", "Z", ":00Z", "T00:00:00Z"].into_iter().map(|rest| text.clone() + rest);
    let mut times = completed.filter_map(|text| Value::parse(&text, Type::DateTime)?.as_time());
    times.next().map(Value::DateTime)
}

/// The number's digits tell its unit, as in a file.
fn since_epoch(number: &str) -> Option<Value> {
    eywa_input::read_cell("", Type::DateTime, number.as_bytes()).ok()
}

/// Places beyond those that a decimal keeps are cut off, as they are in a quotient.
fn decimal(text: &str) -> Option<Value> {
    let end = text.find('.').map_or(text.len(), |point| point + 1 + DECIMAL_PLACES);
    let (kept, cut) = text.split_at_checked(end).unwrap_or((text, ""));
    Value::parse(kept, Type::Decimal).filter(|_| cut.bytes().all(|byte| byte.is_ascii_digit()))
}
