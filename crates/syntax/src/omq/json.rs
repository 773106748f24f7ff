//! JSON values that know their path and their place, so that every error can give both.

use eywa_model::{Diagnostic, Place, Result, nearest};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use std::fmt;

#[derive(Clone)]
pub(super) struct Json<'a> {
    file: &'a str,
    whole: &'a str,
    /// A part of `whole`.
    raw: &'a RawValue,
    pub path: String,
}

/// An object's members in the order written, with any that repeat a key.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

impl<'a> Json<'a> {
    pub fn parse(whole: &'a str, file: &'a str) -> Result<Self> {
        let raw = serde_json::from_str(whole).map_err(|error| {
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            Diagnostic::new(format!("the query is not valid JSON: {cause}"))
                .at(Place::new(file, error.line() as u64, error.column() as u64))
                .help("it must be one object, with no comments, and no comma before `}` or `]`")
        })?;
        Ok(Self { file, whole, raw, path: "$".to_owned() })
    }

    pub fn place(&self) -> Place {
        Place::of_offset(
            self.file,
            self.whole,
            self.raw.get().as_ptr().addr() - self.whole.as_ptr().addr(),
        )
    }

    pub fn error(&self, message: impl fmt::Display) -> Diagnostic {
        Diagnostic::new(format!("{}: {message}", self.path)).at(self.place())
    }

    /// The value as a `T`, if it is one.
    pub fn get<T: Deserialize<'a>>(&self) -> Option<T> {
        serde_json::from_str(self.raw.get()).ok()
    }

    pub fn is_null(&self) -> bool {
        self.raw.get() == "null"
    }

    /// The value as it is spelt, for a number.
    pub fn spelling(&self) -> &'a str {
        self.raw.get()
    }

    pub fn string(&self) -> Result<String> {
        self.get().ok_or_else(|| self.error("this must be a string"))
    }

    pub fn items(&self) -> Option<Vec<Self>> {
        let items = self.get::<Vec<&RawValue>>()?.into_iter().enumerate();
        Some(
            items
                .map(|(index, raw)| Self { raw, path: format!("{}[{index}]", self.path), ..*self })
                .collect(),
        )
    }

    pub fn members(&self) -> Result<Vec<(String, Self)>> {
        let Members(members) = self.get().ok_or_else(|| self.error("this must be an object"))?;
        let mut seen = std::collections::HashSet::new();
        let member = |(key, raw): (String, &'a RawValue)| {
            let value = Self { raw, path: format!("{}.{key}", self.path), ..*self };
            if seen.insert(key.clone()) {
                Ok((key, value))
            } else {
                Err(value.error("this key is given twice"))
            }
        };
        members.into_iter().map(member).collect()
    }

    /// The object's value for each of `keys`, of which each lists its spellings. No other key may
    /// be there, and `null` counts as no value.
    pub fn fields<const N: usize>(&self, keys: [&[&str]; N]) -> Result<[Option<Self>; N]> {
        let mut found = [const { None }; N];
        for (key, value) in self.members()? {
            let index = keys.iter().position(|spellings| spellings.contains(&&*key));
            let index = index.ok_or_else(|| value.unknown("key", &key, &keys.concat()))?;
            if found[index].replace(value.clone()).is_some() {
                return Err(value.error("this key is given twice, in two spellings"));
            }
        }
        Ok(found.map(|value| value.filter(|value: &Self| !value.is_null())))
    }

    /// The error for a `name` that is none of `known`.
    pub fn unknown(&self, what: &str, name: &str, known: &[&str]) -> Diagnostic {
        let near = nearest(name, known.iter().copied(), 8).join("`, `");
        self.error(format_args!("unknown {what} `{name}`"))
            .help(format!("the nearest are `{near}`"))
    }

    pub fn required(&self, value: Option<Self>, key: &str) -> Result<Self> {
        value.ok_or_else(|| self.error(format_args!("the key `{key}` is missing")))
    }
}
