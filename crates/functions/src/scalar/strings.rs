//! Functions of strings, with or without a language. Positions count characters, from 1.

use super::Definition;
use crate::Pattern;
use crate::evaluator::{measure, rewrite};
use eywa_data::Value;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::borrow::Cow;
use std::ops::RangeInclusive;

pub(super) fn functions() -> Vec<Definition> {
    vec![
        measuring("STRLEN", 1, |string, _| Some(Value::Int(string.text.chars().count() as i64))),
        rewriting("UCASE", 1..=1, |string, _| Some(string.with(string.text.to_uppercase()))),
        rewriting("LCASE", 1..=1, |string, _| Some(string.with(string.text.to_lowercase()))),
        rewriting("ENCODE_FOR_URI", 1..=1, |string, _| Some(encode_for_uri(string))),
        testing("CONTAINS", |text, part| text.contains(part)),
        testing("STRSTARTS", |text, part| text.starts_with(part)),
        testing("STRENDS", |text, part| text.ends_with(part)),
        rewriting("STRBEFORE", 2..=2, |string, rest| beside(string, rest[0], |before, _| before)),
        rewriting("STRAFTER", 2..=2, |string, rest| beside(string, rest[0], |_, after| after)),
        Definition::binary("LANGMATCHES", language_matches),
        rewriting("SUBSTR", 2..=3, substring),
        Definition::new("CONCAT", 0..=usize::MAX, concatenate),
        Definition::new("REGEX", 2..=3, matches).with_pattern(),
        Definition::new("REPLACE", 3..=4, replace).with_pattern(),
    ]
}

/// A string, with or without a language.
#[derive(Clone, Copy)]
pub(crate) struct StringLiteral<'a> {
    pub text: &'a str,
    language: Option<&'a str>,
}

/// A string that a function has made. It is borrowed where it is a part of the argument.
pub(crate) struct NewString<'a> {
    pub text: Cow<'a, str>,
    language: Option<&'a str>,
}

impl From<NewString<'_>> for Value {
    fn from(NewString { text, language }: NewString<'_>) -> Self {
        language.map_or_else(|| Self::string(&text), |language| Self::tagged(&text, language))
    }
}

/// A function of a string and further arguments that gives no text.
fn measuring(
    name: &str,
    arity: usize,
    function: impl Fn(StringLiteral<'_>, &[&Value]) -> Option<Value> + Copy + Send + Sync + 'static,
) -> Definition {
    Definition::new(name, arity..=arity, move |all| function(StringLiteral::of(all[0])?, &all[1..]))
        .with_loop_over_strings(move |strings, rest| measure(strings, |own| function(own, rest)))
}

fn testing(
    name: &str,
    holds: impl Fn(&str, &str) -> bool + Copy + Send + Sync + 'static,
) -> Definition {
    measuring(name, 2, move |string, rest| Some(holds(string.text, string.part(rest[0])?).into()))
}

/// A function of a string and further arguments that gives a string.
fn rewriting(
    name: &str,
    arity: RangeInclusive<usize>,
    function: impl for<'a> Fn(StringLiteral<'a>, &[&Value]) -> Option<NewString<'a>>
    + Copy
    + Send
    + Sync
    + 'static,
) -> Definition {
    Definition::new(name, arity, move |all| {
        Some(function(StringLiteral::of(all[0])?, &all[1..])?.into())
    })
    .with_loop_over_strings(move |strings, rest| rewrite(strings, |own| function(own, rest)))
}

impl<'a> StringLiteral<'a> {
    #[inline]
    pub fn simple(text: &'a str) -> Self {
        Self { text, language: None }
    }

    #[inline]
    pub fn of(value: &'a Value) -> Option<Self> {
        if let Value::Str(text) = value {
            return Some(Self::simple(text));
        }
        let language = value.language()?;
        let Cow::Borrowed(text) = value.text()? else { return None };
        Some(Self { text, language: Some(language) })
    }

    /// Another string in the same language.
    #[inline]
    pub fn with(self, text: impl Into<Cow<'a, str>>) -> NewString<'a> {
        NewString { text: text.into(), language: self.language }
    }

    /// The text to look for in this one. It must have the same language, or none.
    fn part(self, value: &Value) -> Option<&str> {
        let part = StringLiteral::of(value)?;
        (part.language.is_none() || part.language == self.language).then_some(part.text)
    }
}

fn encode_for_uri(string: StringLiteral<'_>) -> NewString<'_> {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    NewString { text: utf8_percent_encode(string.text, RESERVED).into(), language: None }
}

/// The text on one side of the first `part`.
fn beside<'a>(
    string: StringLiteral<'a>,
    part: &Value,
    side: fn(&'a str, &'a str) -> &'a str,
) -> Option<NewString<'a>> {
    Some(match string.text.split_once(string.part(part)?) {
        Some((before, after)) => string.with(side(before, after)),
        None => NewString { text: "".into(), language: None },
    })
}

/// The basic filtering of RFC 4647.
fn language_matches(tag: &Value, range: &Value) -> Option<Value> {
    let (Value::Str(tag), Value::Str(range)) = (tag, range) else { return None };
    let begins_so = |(head, rest): (&str, &str)| {
        head.eq_ignore_ascii_case(range) && (rest.is_empty() || rest.starts_with('-'))
    };
    Some(Value::Bool(match &**range {
        "*" => !tag.is_empty(),
        _ => tag.split_at_checked(range.len()).is_some_and(begins_so),
    }))
}

fn substring<'a>(string: StringLiteral<'a>, bounds: &[&Value]) -> Option<NewString<'a>> {
    let (start, end) = match *bounds {
        [Value::Int(first)] => (first.checked_sub(1)?, i64::MAX),
        [Value::Int(first), Value::Int(length)] => {
            (first.checked_sub(1)?, (first - 1).checked_add(*length)?)
        }
        _ => return None,
    };
    let offset = |text: &str, characters: i64| match usize::try_from(characters.max(0)) {
        Ok(skipped) if text.get(..skipped).is_some_and(str::is_ascii) => skipped,
        Ok(skipped) if skipped < text.len() => {
            text.char_indices().nth(skipped).map_or(text.len(), |(offset, _)| offset)
        }
        _ => text.len(),
    };
    let head = &string.text[..offset(string.text, end)];
    Some(string.with(&head[offset(head, start)..]))
}

/// The result has a language if all the parts have the same.
fn concatenate(parts: &[&Value]) -> Option<Value> {
    let mut joined = String::with_capacity(64);
    let mut language = parts.first().and_then(|first| first.language());
    for part in parts {
        let part = StringLiteral::of(part)?;
        joined.push_str(part.text);
        language = language.filter(|language| part.language == Some(language));
    }
    Some(NewString { text: joined.into(), language }.into())
}

fn matches(arguments: &[&Value]) -> Option<Value> {
    let pattern = Pattern::of_values(arguments[1], arguments.get(2).copied())?;
    pattern.matches(StringLiteral::of(arguments[0])?).map(Value::Bool)
}

fn replace(arguments: &[&Value]) -> Option<Value> {
    let pattern = Pattern::of_values(arguments[1], arguments.get(3).copied())?;
    Some(pattern.replace(StringLiteral::of(arguments[0])?, arguments[2])?.into())
}
