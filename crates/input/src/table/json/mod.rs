//! JSON: reading a document, and finding values in it. Values stay text until their column's type
//! reads them, so a number keeps all its digits.

mod path;
mod tape;
pub(super) mod tokens;

pub(crate) use path::JsonPath;
pub(crate) use tape::{Flaw, Json, JsonKind, Tape};

use super::header::same_name;
use crate::text::excerpt;
use eywa_model::{Diagnostic, Result, Value};
use std::borrow::Cow;

impl Tape {
    /// Reads a record that is one object.
    pub fn object<'a>(&'a mut self, record: &'a [u8]) -> Result<Json<'a>> {
        let record = record.trim_ascii();
        let cause = match self.read(record) {
            Ok(json) if json.text().len() < record.len() => "text follows it",
            Ok(json) if json.kind() == JsonKind::Object => return Ok(json),
            Err(Flaw::NotUtf8) => return Err(super::cell::not_utf8(record)),
            Err(flaw) if record.starts_with(b"{") => flaw.cause(),
            _ => "it does not start with `{`",
        };
        Err(Diagnostic::new(format!("`{}` is not a JSON object: {cause}", excerpt(record))).help(
            "write one object for each row, as in {\"time\": 0, \"value\": 1.5}; JSON has no \
             comments or trailing commas. For rows inside a document, set `rows`",
        ))
    }
}

impl<'a> Json<'a> {
    /// The value at a path of keys and array indexes, joined by dots. A key may hold dots itself.
    /// Unless `is_exact`, a key in another letter case does where there is no better one.
    pub fn find(self, path: &str, is_exact: bool) -> Option<Self> {
        match self.kind() {
            JsonKind::Array => {
                let (index, rest) = path.split_once('.').unwrap_or((path, ""));
                let item = self.children().nth(index.parse().ok()?)?;
                if rest.is_empty() { Some(item) } else { item.find(rest, is_exact) }
            }
            JsonKind::Object => {
                let exact =
                    self.last_of(|member| match path.as_bytes().strip_prefix(&*member.key())? {
                        [] => Some(member),
                        [b'.', rest @ ..] => {
                            member.find(&path[path.len() - rest.len()..], is_exact)
                        }
                        _ => None,
                    });
                exact.or_else(|| (!is_exact).then(|| self.find_in_any_case(path))?)
            }
            _ => None,
        }
    }

    fn find_in_any_case(self, path: &str) -> Option<Self> {
        self.last_of(|member| {
            let key = member.key();
            // Most keys differ from the path in their first letter already.
            let (a, b) = (key.first()?, path.as_bytes().first()?);
            if a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric() && !a.eq_ignore_ascii_case(b)
            {
                return None;
            }
            let key = str::from_utf8(&key).ok()?;
            if same_name(key, path) {
                return Some(member);
            }
            let (dot, _) =
                path.match_indices('.').find(|(dot, _)| same_name(key, &path[..*dot]))?;
            member.find(&path[dot + 1..], false)
        })
    }

    /// Of two members with one key, the later counts.
    #[inline]
    fn last_of(self, pick: impl Fn(Self) -> Option<Self>) -> Option<Self> {
        self.children().filter_map(pick).last()
    }

    /// The member with just this key.
    pub fn get(self, key: &str) -> Option<Self> {
        let is_named = |member: &Self| *member.key() == *key.as_bytes();
        (self.kind() == JsonKind::Object).then(|| self.children().filter(is_named).last())?
    }

    /// The cell of a value that needs no more than its quotes taken off.
    #[inline(always)]
    pub fn plain_cell(self) -> Option<&'a [u8]> {
        let text = self.text();
        match self.kind() {
            JsonKind::Null => Some(&[]),
            JsonKind::String => text.get(1..text.len() - 1),
            JsonKind::Number | JsonKind::Boolean => Some(text),
            JsonKind::EscapedString | JsonKind::Array | JsonKind::Object => None,
        }
    }

    /// The value as a cell. With `has_comma`, a number gets a decimal comma, as the table's strings
    /// have.
    #[inline(always)]
    pub fn cell(self, has_comma: bool) -> Result<Cow<'a, [u8]>> {
        let text = self.text();
        Ok(match self.kind() {
            JsonKind::EscapedString => unescaped(text)?.into_bytes().into(),
            JsonKind::Number if has_comma => {
                text.iter().map(|&byte| if byte == b'.' { b',' } else { byte }).collect()
            }
            _ => self.plain_cell().unwrap_or(text).into(),
        })
    }
}

pub(super) fn unescaped(string: &[u8]) -> Result<String> {
    serde_json::from_slice(string).map_err(|error| {
        Diagnostic::new(format!("{} is not a valid string: {error}", excerpt(string)))
    })
}

/// The value of a cell that keeps JSON's own type. A string stands in quotes, without escapes.
pub(super) fn typed_value(text: &str) -> Value {
    match text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(string) => Value::string(string),
        None => (text.parse().map(Value::Bool).ok())
            .or_else(|| text.parse().map(Value::Int).ok())
            .or_else(|| text.parse().map(Value::Double).ok())
            .unwrap_or_else(|| Value::string(text)),
    }
}
