//! A JSON document as a list of its values in the order written, each with its place in the text.
//!
//! `serde_json` would copy each string, round each number, and refuse the bare `NaN` that Python
//! and much firmware write. Here that is a null, and a bare `Infinity` is a number.

use super::tokens::{is_repeated, number_end, string_end};
use std::borrow::Cow;
use std::ops::Range;

const MAX_DEPTH: usize = 128;
const MAX_VALUES: usize = 1 << 23;
const NO_PARENT: u32 = u32::MAX;

#[derive(Clone, Debug, Default)]
pub(crate) struct Tape(Vec<TapeNode>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JsonKind {
    Null,
    Boolean,
    Number,
    String,
    EscapedString,
    Array,
    Object,
}

#[derive(Clone, Copy, Debug)]
struct TapeNode {
    kind: JsonKind,
    key: KeySpan,
    start: u32,
    end: u32,
    parent: u32,
    /// The first node that is not inside this one.
    after: u32,
}

/// Where a member's key is, within its quotes. An array's item has none.
#[derive(Clone, Copy, Debug, Default)]
struct KeySpan {
    start: u32,
    len: u16,
    has_escapes: bool,
}

/// Why a text does not start with a JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    Incomplete,
    NotUtf8,
    At(usize, &'static str),
}

/// One value of a document.
#[derive(Clone, Copy)]
pub(crate) struct Json<'a> {
    text: &'a [u8],
    nodes: &'a [TapeNode],
    pub index: usize,
}

impl Tape {
    /// Reads the value with which a text starts.
    pub fn read<'a>(&'a mut self, text: &'a [u8]) -> Result<Json<'a>, Flaw> {
        self.0.clear();
        let end = self.fill(text).map_err(|(at, cause)| {
            if at >= text.len() { Flaw::Incomplete } else { Flaw::At(at, cause) }
        })?;
        if !text[..end].is_ascii() {
            simdutf8::basic::from_utf8(&text[..end]).map_err(|_| Flaw::NotUtf8)?;
        }
        Ok(Json { text, nodes: &self.0, index: 0 })
    }

    fn fill(&mut self, text: &[u8]) -> Result<usize, (usize, &'static str)> {
        let (mut at, mut parent, mut depth, mut in_object) = (0, NO_PARENT, 0, false);
        loop {
            let key = if in_object { key(text, &mut at)? } else { KeySpan::default() };
            let start = skip_space(text, at);
            let kind;
            (kind, at) = token(text, start)?;
            let index = self.0.len() as u32;
            let (first, end) = (start as u32, at as u32);
            self.0.push(TapeNode { kind, key, start: first, end, parent, after: index + 1 });
            if self.0.len() > MAX_VALUES || depth > MAX_DEPTH {
                return Err((start, "it has too many values, or is nested too deeply"));
            }
            if matches!(kind, JsonKind::Array | JsonKind::Object) {
                (parent, depth, in_object) = (index, depth + 1, kind == JsonKind::Object);
                at = skip_space(text, at);
                if !matches!(text.get(at), Some(b']' | b'}')) {
                    continue;
                }
            }
            // Closes arrays and objects, until a comma announces another value.
            loop {
                if parent == NO_PARENT {
                    return Ok(at);
                }
                at = skip_space(text, at) + 1;
                match (text.get(at - 1), in_object) {
                    (Some(b','), _) => break,
                    (Some(b'}'), true) | (Some(b']'), false) => {}
                    _ => return Err((at - 1, "a comma or a closing bracket is missing")),
                }
                let after = self.0.len() as u32;
                let closed = &mut self.0[parent as usize];
                (closed.end, closed.after, parent, depth) =
                    (at as u32, after, closed.parent, depth - 1);
                in_object =
                    self.0.get(parent as usize).is_some_and(|it| it.kind == JsonKind::Object);
            }
        }
    }
}

#[inline(always)]
fn skip_space(text: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\n' | b'\r' | b'\t') = text.get(at) {
        at += 1;
    }
    at
}

/// Reads a key and its colon.
#[inline(always)]
fn key(text: &[u8], at: &mut usize) -> Result<KeySpan, (usize, &'static str)> {
    let quote = skip_space(text, *at);
    if text.get(quote) != Some(&b'"') {
        return Err((quote, "a key in double quotes is missing"));
    }
    let (end, has_escapes) = string_end(text, quote + 1).map_err(|at| (at, "a key is damaged"))?;
    let colon = skip_space(text, end + 1);
    if text.get(colon) != Some(&b':') {
        return Err((colon, "a colon is missing"));
    }
    *at = colon + 1;
    let len = (end - quote - 1).try_into().map_err(|_| (quote, "a key is longer than 64 KiB"))?;
    Ok(KeySpan { start: quote as u32 + 1, len, has_escapes })
}

/// The kind of the value at `start`, and its end or that of its opening bracket.
#[inline(always)]
fn token(text: &[u8], start: usize) -> Result<(JsonKind, usize), (usize, &'static str)> {
    match text.get(start) {
        Some(b'"') => match string_end(text, start + 1) {
            Ok((end, false)) => Ok((JsonKind::String, end + 1)),
            Ok((end, true)) => Ok((JsonKind::EscapedString, end + 1)),
            Err(at) => Err((at, "a string is not closed, or has a wrong escape")),
        },
        Some(b'{') => Ok((JsonKind::Object, start + 1)),
        Some(b'[') => Ok((JsonKind::Array, start + 1)),
        Some(b'-') if text.get(start + 1).is_some_and(u8::is_ascii_alphabetic) => word(text, start),
        Some(b'-' | b'0'..=b'9') => match number_end(text, start) {
            Ok(end) => Ok((JsonKind::Number, end)),
            Err(at) => Err((at, "a number is damaged")),
        },
        _ => word(text, start),
    }
}

fn word(text: &[u8], start: usize) -> Result<(JsonKind, usize), (usize, &'static str)> {
    let is_letter = |byte: &&u8| byte.is_ascii_alphabetic() || **byte == b'-';
    let end = start + text.iter().skip(start).take_while(is_letter).count();
    match text.get(start..end).filter(|_| end < text.len()) {
        Some(b"true" | b"false") => Ok((JsonKind::Boolean, end)),
        Some(b"null" | b"NaN" | b"nan" | b"NAN" | b"-nan") => Ok((JsonKind::Null, end)),
        Some(b"Infinity" | b"-Infinity" | b"inf" | b"-inf") => Ok((JsonKind::Number, end)),
        Some(_) => Err((start, "a value is missing")),
        None => Err((text.len(), "")),
    }
}

impl Flaw {
    pub fn cause(self) -> &'static str {
        match self {
            Self::Incomplete => "it ends too soon",
            Self::NotUtf8 => "it is not UTF-8 text",
            Self::At(_, cause) => cause,
        }
    }
}

impl<'a> Json<'a> {
    #[inline]
    fn node(self) -> &'a TapeNode {
        &self.nodes[self.index]
    }

    /// Another value of the same document.
    #[inline]
    pub fn at(self, index: usize) -> Self {
        Self { index, ..self }
    }

    #[inline]
    pub fn kind(self) -> JsonKind {
        self.node().kind
    }

    pub fn is_scalar(self) -> bool {
        !matches!(self.kind(), JsonKind::Array | JsonKind::Object)
    }

    pub fn is_array(self) -> bool {
        self.kind() == JsonKind::Array
    }

    pub fn is_string(self) -> bool {
        matches!(self.kind(), JsonKind::String | JsonKind::EscapedString)
    }

    #[inline]
    pub fn span(self) -> Range<usize> {
        self.node().start as usize..self.node().end as usize
    }

    /// As it is written.
    #[inline]
    pub fn text(self) -> &'a [u8] {
        &self.text[self.span()]
    }

    /// Its key in its object, and otherwise nothing.
    #[inline(always)]
    pub fn key(self) -> Cow<'a, [u8]> {
        let KeySpan { start, len, has_escapes } = self.node().key;
        let written = &self.text[start as usize..][..len.into()];
        #[cold]
        fn unescaped(written: &[u8]) -> Cow<'_, [u8]> {
            let quoted = [b"\"", written, b"\""].concat();
            super::unescaped(&quoted).map_or(written.into(), |key| key.into_bytes().into())
        }
        if has_escapes { unescaped(written) } else { written.into() }
    }

    #[inline]
    pub fn parent(self) -> Option<Self> {
        (self.node().parent != NO_PARENT).then(|| self.at(self.node().parent as usize))
    }

    /// The indexes of itself and all values inside it.
    #[inline]
    pub fn extent(self) -> Range<usize> {
        self.index..self.node().after as usize
    }

    /// An object's members, or an array's items.
    #[inline]
    pub fn children(self) -> impl Iterator<Item = Self> + Clone {
        let (mut next, end) = (self.index + 1, self.extent().end);
        std::iter::from_fn(move || {
            let child = (next < end).then(|| self.at(next))?;
            next = child.extent().end;
            Some(child)
        })
    }

    /// Whether two values have the same parent, and the same keys in the same places inside.
    #[inline]
    pub fn is_twin(self, other: Self) -> bool {
        let (own, others) = (&self.nodes[self.extent()], &self.nodes[other.extent()]);
        let is_object = |node: &TapeNode| node.kind == JsonKind::Object;
        let is_alike = |(a, b): (&TapeNode, &TapeNode)| {
            a.after as usize - self.index == b.after as usize - other.index
                && is_object(a) == is_object(b)
                && a.key.len == b.key.len
                && is_repeated(self.text, [a, b].map(|it| it.key.start as usize), a.key.len.into())
        };
        own.len() == others.len()
            && (own[0].parent, own[0].kind) == (others[0].parent, others[0].kind)
            && own.iter().zip(others).skip(1).all(is_alike)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::Value;

    fn value(json: Json<'_>) -> Option<Value> {
        let member = |it: Json<'_>| Some((String::from_utf8(it.key().into()).ok()?, value(it)?));
        match json.kind() {
            JsonKind::Array => json.children().map(value).collect(),
            JsonKind::Object => {
                json.children().map(member).collect::<Option<_>>().map(Value::Object)
            }
            _ => serde_json::from_slice(json.text()).ok(),
        }
    }

    #[test]
    fn objects_are_twins_only_if_their_keys_agree_in_every_byte() {
        let mut tape = Tape::default();
        let mut are_twins = |a: &str, b: &str| {
            let text = format!(r#"[{{"{a}":1}},{{"{b}":22}}]"#);
            let list = tape.read(text.as_bytes()).unwrap();
            list.at(1).is_twin(list.at(3))
        };
        for len in 1..40 {
            let key = "k".repeat(len);
            assert!(are_twins(&key, &key) && !are_twins(&key, &key[1..]));
            for at in 0..len {
                assert!(!are_twins(&key, &format!("{}x{}", &key[..at], &key[at + 1..])));
            }
        }
    }

    #[test]
    fn a_damaged_document_reads_as_serde_json_reads_it() {
        let whole = r#"{"a": [1, -2.5e3, true, null, [], {}], "b\n": {"c": "d\u00e9\"", "é": 0}}"#;
        let (mut tape, mut valid) = (Tape::default(), 0);
        for len in 0..whole.len() {
            assert_eq!(tape.read(&whole.as_bytes()[..len]).err(), Some(Flaw::Incomplete));
        }
        for mut random in crate::table::tests::rounds(20_000) {
            let mut text = whole.as_bytes().to_vec();
            (0..random.usize(..3))
                .for_each(|_| crate::table::tests::damage(&mut random, &mut text));
            let is_all = |json: &Json<'_>| text[json.span().end..].trim_ascii().is_empty();
            let read = tape.read(&text).ok().filter(is_all).and_then(value);
            assert_eq!(read, serde_json::from_slice(&text).ok(), "{}", text.escape_ascii());
            valid += u32::from(read.is_some());
        }
        assert!(valid > 0);
    }
}
