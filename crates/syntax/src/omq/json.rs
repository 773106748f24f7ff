//! JSON values that know their path and their place, so that every error can give both.

use eywa_model::{Diagnostic, Place, Result, nearest};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Copy)]
pub(super) struct OmqJson<'a> {
    file: &'a str,
    whole: &'a str,
    /// A part of `whole`.
    raw: &'a str,
}

/// An object's members in the order written, with any that repeat a key.
struct Members<'a>(Vec<(ObjectKey<'a>, &'a RawValue)>);

#[derive(Deserialize)]
struct ObjectKey<'a>(#[serde(borrow)] Cow<'a, str>);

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

impl<'a> OmqJson<'a> {
    pub fn parse(whole: &'a str, file: &'a str) -> Result<Self> {
        let raw: &RawValue = serde_json::from_str(whole).map_err(|error| {
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            Diagnostic::new(format!("the query is not valid JSON: {cause}"))
                .at(Place::new(file, error.line() as u64, error.column() as u64))
                .help("it must be one object, with no comments, and no comma before `}` or `]`")
        })?;
        Ok(Self { file, whole, raw: raw.get() })
    }

    fn part(&self, raw: &'a RawValue) -> Self {
        Self { raw: raw.get(), ..*self }
    }

    pub fn place(&self) -> Place {
        Place::of_offset(
            self.file,
            self.whole,
            self.raw.as_ptr().addr() - self.whole.as_ptr().addr(),
        )
    }

    /// Found by going down from the root, since only an error needs it.
    fn path(&self) -> String {
        let (mut path, mut at) = ("$".to_owned(), Self { raw: self.whole, ..*self });
        let holds_it = |(_, part): &(String, Self)| {
            part.raw.as_bytes().as_ptr_range().contains(&self.raw.as_ptr())
        };
        loop {
            let members = at.get::<Members<'a>>().into_iter().flat_map(|members| members.0);
            let members = members.map(|(ObjectKey(key), raw)| (format!(".{key}"), self.part(raw)));
            let items = at.items().into_iter().flatten().enumerate();
            let items = items.map(|(index, item)| (format!("[{index}]"), item));
            let Some((step, part)) = members.chain(items).find(holds_it) else { return path };
            (path, at) = (path + &step, part);
        }
    }

    pub fn error(&self, message: impl fmt::Display) -> Diagnostic {
        Diagnostic::new(format!("{}: {message}", self.path())).at(self.place())
    }

    /// The value as a `T`, if it is one.
    pub fn get<T: Deserialize<'a>>(&self) -> Option<T> {
        serde_json::from_str(self.raw).ok()
    }

    pub fn is_null(&self) -> bool {
        self.raw == "null"
    }

    /// The value as it is spelt, for a number.
    pub fn spelling(&self) -> &'a str {
        self.raw
    }

    pub fn string(&self) -> Result<String> {
        self.get().ok_or_else(|| self.error("this must be a string"))
    }

    pub fn items(&self) -> Option<Vec<Self>> {
        Some(self.get::<Vec<&RawValue>>()?.into_iter().map(|raw| self.part(raw)).collect())
    }

    pub fn members(&self) -> Result<Vec<(Cow<'a, str>, Self)>> {
        let Members(members) = self.get().ok_or_else(|| self.error("this must be an object"))?;
        let mut seen = BTreeSet::new();
        if let Some((_, raw)) = members.iter().find(|(ObjectKey(key), _)| !seen.insert(&**key)) {
            return Err(self.part(raw).error("this key is given twice"));
        }
        Ok(members.into_iter().map(|(ObjectKey(key), raw)| (key, self.part(raw))).collect())
    }

    /// The object's value for each of `keys`, of which each lists its spellings. No other key may
    /// be there, and `null` counts as no value.
    pub fn fields<const N: usize>(&self, keys: [&[&str]; N]) -> Result<[Option<Self>; N]> {
        let mut found = [const { None }; N];
        for (key, value) in self.members()? {
            let index = keys.iter().position(|spellings| spellings.contains(&&*key));
            let index = index.ok_or_else(|| value.unknown("key", &key, &keys.concat()))?;
            if found[index].replace(value).is_some() {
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
