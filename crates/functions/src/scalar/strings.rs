//! Functions of strings, with or without a language. Positions count characters, from 1.

use super::Definition;
use crate::Pattern;
use eywa_data::Value;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::borrow::Cow;

pub(super) fn functions() -> Vec<Definition> {
    vec![
        Definition::quick("STRLEN", length),
        Definition::unary("UCASE", |value| recase(value, str::to_uppercase)),
        Definition::unary("LCASE", |value| recase(value, str::to_lowercase)),
        Definition::unary("ENCODE_FOR_URI", encode_for_uri),
        Definition::binary("CONTAINS", |a, b| test(a, b, |text, part| text.contains(part))),
        Definition::binary("STRSTARTS", |a, b| test(a, b, |text, part| text.starts_with(part))),
        Definition::binary("STRENDS", |a, b| test(a, b, |text, part| text.ends_with(part))),
        Definition::binary("STRBEFORE", |a, b| beside(a, b, |before, _| before)),
        Definition::binary("STRAFTER", |a, b| beside(a, b, |_, after| after)),
        Definition::binary("LANGMATCHES", language_matches),
        Definition::new("SUBSTR", 2..=3, substring),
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

impl<'a> StringLiteral<'a> {
    #[inline]
    pub fn of(value: &'a Value) -> Option<Self> {
        if let Value::Str(text) = value {
            return Some(Self { text, language: None });
        }
        let language = value.language()?;
        let Cow::Borrowed(text) = value.text()? else { return None };
        Some(Self { text, language: Some(language) })
    }

    /// Another string in the same language.
    pub fn with(self, text: &str) -> Value {
        self.language.map_or_else(|| Value::string(text), |language| Value::tagged(text, language))
    }

    /// The text to look for in this one. It must have the same language, or none.
    fn part(self, value: &Value) -> Option<&str> {
        let part = StringLiteral::of(value)?;
        (part.language.is_none() || part.language == self.language).then_some(part.text)
    }
}

fn length(value: &Value) -> Option<Value> {
    Some(Value::Int(StringLiteral::of(value)?.text.chars().count() as i64))
}

fn recase(value: &Value, change: fn(&str) -> String) -> Option<Value> {
    StringLiteral::of(value).map(|string| string.with(&change(string.text)))
}

fn encode_for_uri(value: &Value) -> Option<Value> {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    Some(Value::string(&Cow::from(utf8_percent_encode(StringLiteral::of(value)?.text, RESERVED))))
}

fn test(string: &Value, part: &Value, holds: impl Fn(&str, &str) -> bool) -> Option<Value> {
    let string = StringLiteral::of(string)?;
    Some(holds(string.text, string.part(part)?).into())
}

/// The text on one side of the first `part`.
fn beside(
    string: &Value,
    part: &Value,
    side: for<'a> fn(&'a str, &'a str) -> &'a str,
) -> Option<Value> {
    let string = StringLiteral::of(string)?;
    Some(match string.text.split_once(string.part(part)?) {
        Some((before, after)) => string.with(side(before, after)),
        None => Value::string(""),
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

fn substring(arguments: &[&Value]) -> Option<Value> {
    let string = StringLiteral::of(arguments[0])?;
    let (start, end) = match arguments[1..] {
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
    Some(StringLiteral { text: "", language }.with(&joined))
}

fn matches(arguments: &[&Value]) -> Option<Value> {
    let pattern = Pattern::of_values(arguments[1], arguments.get(2).copied())?;
    pattern.matches(arguments[0]).map(Value::Bool)
}

fn replace(arguments: &[&Value]) -> Option<Value> {
    Pattern::of_values(arguments[1], arguments.get(3).copied())?.replace(arguments[0], arguments[2])
}
