//! Finds cells in a JSON object. Values stay text until their column's type reads them, so a
//! number keeps all its digits.

use super::csv::Cells;
use super::header::same_name;
use crate::text::excerpt;
use eywa_model::{Diagnostic, Result};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::fmt;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The keys and values of an object, in the order written.
pub(super) struct Members<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Members<'a> {
    pub fn parse(record: &'a [u8]) -> Result<Self> {
        let text = std::str::from_utf8(record).map_err(|_| super::cell::not_utf8(record))?;
        serde_json::from_str(text).map_err(|error| {
            let error = error.to_string();
            let cause = error.split(" at line ").next().unwrap_or_default();
            let (cause, row) = (excerpt(cause.as_bytes()), excerpt(record));
            Diagnostic::new(format!("`{row}` is not a JSON object: {cause}")).help(
                "write one object for each row, as in {\"time\": 0, \"value\": 1.5}; JSON has no \
                 comments, trailing commas or NaN",
            )
        })
    }

    /// The value at a path of keys and array indexes, joined by dots. A key may hold dots itself.
    pub fn find(&self, path: &str) -> Option<&'a RawValue> {
        let search = |same: fn(&str, &str) -> bool| {
            self.0.iter().rev().find_map(|(key, value)| {
                if same(key, path) {
                    return Some(*value);
                }
                let (dot, _) = path.match_indices('.').find(|(dot, _)| same(key, &path[..*dot]))?;
                inside(value, &path[dot + 1..])
            })
        };
        search(|key, name| key == name).or_else(|| search(same_name))
    }
}

fn inside<'a>(value: &'a RawValue, path: &str) -> Option<&'a RawValue> {
    if !value.get().starts_with('[') {
        return serde_json::from_str::<Members<'a>>(value.get()).ok()?.find(path);
    }
    let (index, rest) =
        path.split_once('.').map_or((path, None), |(index, rest)| (index, Some(rest)));
    let items: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
    let item = *items.get(index.parse::<usize>().ok()?)?;
    rest.map_or(Some(item), |rest| inside(item, rest))
}

/// Adds a value as a cell. `point` replaces a number's decimal point, for a table whose strings
/// spell numbers with another mark.
pub(super) fn push(cells: &mut Cells, value: Option<&RawValue>, point: u8) -> Result<()> {
    let text = value.map_or("null", RawValue::get);
    match text.as_bytes().first() {
        Some(b'n') => cells.push([]),
        Some(b'"') => {
            let Text(text) = serde_json::from_str(text).map_err(|error| {
                Diagnostic::new(format!(
                    "{} is not a valid string: {error}",
                    excerpt(text.as_bytes())
                ))
            })?;
            cells.push(text.bytes());
        }
        Some(b'{' | b'[') => cells.push(text.bytes()),
        _ => cells.push(text.bytes().map(|byte| if byte == b'.' { point } else { byte })),
    }
    Ok(())
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::with_capacity(8)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Text(key), value)) = map.next_entry()? {
            self.0.push((key, value));
        }
        Ok(self)
    }
}
