//! A regular expression of REGEX or REPLACE, compiled when it is first used.

use crate::Value;
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;

/// The most memory that one compiled pattern may take, in bytes.
const MAX_COMPILED: usize = 1_000_000;

#[derive(Debug, Serialize, Deserialize)]
pub struct Pattern {
    pub source: String,
    pub flags: String,
    #[serde(skip)]
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    /// `None` unless both are strings.
    pub fn of_values(pattern: &Value, flags: Option<&Value>) -> Option<Self> {
        let string = |value: &Value| match value {
            Value::Str(text) => Some(text.to_string()),
            _ => None,
        };
        let flags = flags.map_or(Some(String::new()), string)?;
        Some(Self { source: string(pattern)?, flags, compiled: OnceLock::new() })
    }

    fn regex(&self) -> Option<&Regex> {
        let compile = || {
            let has = |flag| self.flags.contains(flag);
            let source = if has('q') { regex::escape(&self.source) } else { self.source.clone() };
            let known = self.flags.chars().all(|flag| "smixq".contains(flag));
            RegexBuilder::new(known.then_some(&source)?)
                .size_limit(MAX_COMPILED)
                .dot_matches_new_line(has('s'))
                .multi_line(has('m'))
                .case_insensitive(has('i'))
                .ignore_whitespace(has('x'))
                .build()
                .ok()
        };
        self.compiled.get_or_init(compile).as_ref()
    }

    pub(super) fn matches(&self, text: &Value) -> Option<bool> {
        Some(self.regex()?.is_match(&string_of(text)?))
    }

    pub(super) fn replace(&self, value: &Value, replacement: &Value) -> Option<Value> {
        let (text, Value::Str(replacement)) = (string_of(value)?, replacement) else { return None };
        let (mut replaced, mut done) = (String::new(), 0);
        let groups = replacement.matches('$').count();
        for found in self.regex()?.captures_iter(&text) {
            let whole = found.get(0)?;
            if replaced.len().saturating_add(whole.len().saturating_mul(groups)) > Value::MAX_TEXT {
                return None;
            }
            replaced.push_str(&text[done..whole.start()]);
            found.expand(replacement, &mut replaced);
            done = whole.end();
        }
        replaced.push_str(&text[done..]);
        Some(match value.language() {
            Some(language) => Value::tagged(&replaced, language),
            None => Value::string(&replaced),
        })
    }
}

/// The text of a string, with or without a language.
fn string_of(value: &Value) -> Option<std::borrow::Cow<'_, str>> {
    (matches!(value, Value::Str(_)) || value.language().is_some()).then(|| value.text())?
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        (&self.source, &self.flags) == (&other.source, &other.flags)
    }
}

impl Eq for Pattern {}

impl Hash for Pattern {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.source, &self.flags).hash(state);
    }
}
