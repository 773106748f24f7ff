//! A regular expression of REGEX or REPLACE, compiled when it is first used.

use crate::scalar::{NewString, StringLiteral};
use eywa_data::Value;
use regex::{Captures, Match, Regex, RegexBuilder};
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

    pub(crate) fn matches(&self, string: StringLiteral<'_>) -> Option<bool> {
        Some(self.regex()?.is_match(string.text))
    }

    pub(crate) fn replace<'a>(
        &self,
        string: StringLiteral<'a>,
        replacement: &Value,
    ) -> Option<NewString<'a>> {
        let Value::Str(replacement) = replacement else { return None };
        let text = string.text;
        let regex = self.regex().filter(|regex| !regex.is_match(""))?;
        let pieces = match self.flags.contains('q') {
            true => vec![Piece::Text(replacement)],
            false => pieces(replacement, regex.captures_len() - 1)?,
        };
        let (mut replaced, mut done) = (String::with_capacity(text.len()), 0);
        let mut put = |whole: Match<'_>, groups: Option<&Captures<'_>>| {
            replaced.push_str(&text[done..whole.start()]);
            done = whole.end();
            pieces.iter().try_for_each(|piece| {
                replaced.push_str(match *piece {
                    Piece::Text(text) => text,
                    Piece::Group(number) => groups?.get(number).map_or("", |group| group.as_str()),
                });
                (replaced.len() <= Value::MAX_TEXT).then_some(())
            })
        };
        // Finding the groups of a match takes several times as long as finding the match.
        if pieces.iter().any(|piece| matches!(piece, Piece::Group(_))) {
            regex.captures_iter(text).try_for_each(|found| put(found.get(0)?, Some(&found)))?;
        } else {
            regex.find_iter(text).try_for_each(|found| put(found, None))?;
        }
        replaced.push_str(&text[done..]);
        Some(string.with(replaced))
    }
}

enum Piece<'a> {
    Text(&'a str),
    Group(usize),
}

/// Reads a replacement by XPath's rules, for a pattern with this many `groups`.
fn pieces(mut rest: &str, groups: usize) -> Option<Vec<Piece<'_>>> {
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        let (piece, length) = if let Some(escaped) = rest.strip_prefix('\\') {
            (Piece::Text(escaped.get(..1).filter(|mark| matches!(*mark, "\\" | "$"))?), 2)
        } else if let Some(after) = rest.strip_prefix('$') {
            // A digit that would name a group past both the last and the ninth is text.
            let (mut number, mut digits) = (0, 0);
            for digit in after.bytes().take_while(u8::is_ascii_digit) {
                let longer = number * 10 + usize::from(digit - b'0');
                if longer > groups.max(9) {
                    break;
                }
                (number, digits) = (longer, digits + 1);
            }
            (digits > 0).then_some((Piece::Group(number), 1 + digits))?
        } else {
            let length = rest.find(['\\', '$']).unwrap_or(rest.len());
            (Piece::Text(&rest[..length]), length)
        };
        pieces.push(piece);
        rest = &rest[length..];
    }
    Some(pieces)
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
