//! InfluxDB's line protocol. Each line is a row, whose columns are its tags and its fields.
//!
//! ```text
//! air,room=lab temp=21.5,co2=612i,note="door open" 1716282000000000000
//! ```

use super::{Damage, Flat, Unpack};
use crate::table::{DecimalMark, TableFormat, same_name};
use crate::text::excerpt;
use eywa_model::{Diagnostic, Type};
use std::ops::Range;
use std::sync::Arc;
use wide::u8x16;

/// The paths of the two parts of a line that have no key.
const MEASUREMENT: [&str; 2] = ["measurement", "_measurement"];
const TIMESTAMP: [&str; 3] = ["time", "_time", "timestamp"];

struct LineProtocol {
    format: Arc<TableFormat>,
    point: Point,
    /// The keys of the last line, and where that had each of the format's fields.
    keys: Vec<Vec<u8>>,
    sources: Vec<LinePart>,
}

#[derive(Clone, Copy)]
enum LinePart {
    Pair(usize),
    Measurement,
    Timestamp,
    Absent,
}

/// The parts of one line.
#[derive(Default)]
pub(crate) struct Point {
    measurement: Range<usize>,
    pairs: Vec<Pair>,
    timestamp: Range<usize>,
    has_escapes: bool,
}

struct Pair {
    key: Range<usize>,
    value: Range<usize>,
    kind: ValueKind,
}

#[derive(Clone, Copy, PartialEq)]
enum ValueKind {
    Tag,
    String,
    Bare,
}

pub(super) fn unpacker(format: &Arc<TableFormat>, _: bool) -> Box<dyn Unpack> {
    let (point, keys, sources) = Default::default();
    Box::new(LineProtocol { format: Arc::clone(format), point, keys, sources })
}

impl Unpack for LineProtocol {
    fn unpack(&mut self, text: &[u8], has_ended: bool, rows: &mut Flat) -> Result<usize, Damage> {
        let end = memchr::memchr2(b'\n', b'\r', text).or(has_ended.then_some(text.len()));
        let Some(len) = end else { return Ok(0) };
        let line = text[..len].trim_ascii();
        if matches!(line, [] | [b'#', ..]) {
            return Ok(len);
        }
        let damage = |error| Damage { len, offset: 0, error };
        simdutf8::basic::from_utf8(line).map_err(|_| damage(crate::table::cell::not_utf8(line)))?;
        self.point.read(line).map_err(|cause| {
            let message = format!("`{}` is not line protocol: {cause}", excerpt(line));
            let help = "write a line as in air,room=lab temp=21.5 1716282000, with \\ before a \
                        space in a name";
            damage(Diagnostic::new(message).help(help))
        })?;
        self.locate(line);
        let has_comma = self.format.decimal == Some(DecimalMark::Comma);
        rows.begin_row();
        for (source, field) in self.sources.iter().zip(self.format.fields()) {
            let (part, kind) = match *source {
                LinePart::Pair(pair) => {
                    (&self.point.pairs[pair].value, self.point.pairs[pair].kind)
                }
                LinePart::Measurement => (&self.point.measurement, ValueKind::Tag),
                LinePart::Timestamp => (&self.point.timestamp, ValueKind::Bare),
                LinePart::Absent => (&(0..0), ValueKind::Bare),
            };
            let value = &line[part.clone()];
            match kind {
                ValueKind::Bare if has_comma && field.is_number() => rows.cell_with(|cell| {
                    cell.extend(value.iter().map(|&byte| if byte == b'.' { b',' } else { byte }));
                }),
                ValueKind::Bare => rows.cell(value),
                _ if field.kind == Type::Any => {
                    rows.cell(&[&b"\""[..], &unescaped(value, kind), b"\""].concat());
                }
                _ if self.point.has_escapes => rows.cell(&unescaped(value, kind)),
                _ => rows.cell(value),
            }
        }
        rows.end_row(0);
        Ok(len)
    }
}

impl LineProtocol {
    /// Finds the format's fields, unless the line has the keys of the one before.
    fn locate(&mut self, line: &[u8]) {
        let written = self.point.pairs.iter().map(|pair| &line[pair.key.clone()]);
        if written.clone().eq(self.keys.iter().map(Vec::as_slice)) {
            return;
        }
        self.keys = written.map(Vec::from).collect();
        let keys = self.point.keys(line);
        let source = |field: &crate::table::Field| {
            let is_among = |names: &[&str]| names.iter().any(|name| same_name(name, &field.path));
            let loosely = || keys.iter().rposition(|key| same_name(key, &field.path));
            let exactly = keys.iter().rposition(|key| *key == field.path);
            match exactly.or_else(|| loosely().filter(|_| !field.is_exact)) {
                Some(pair) => LinePart::Pair(pair),
                None if is_among(&MEASUREMENT) => LinePart::Measurement,
                None if is_among(&TIMESTAMP) => LinePart::Timestamp,
                None => LinePart::Absent,
            }
        };
        self.sources = self.format.fields().map(source).collect();
    }
}

impl Point {
    /// Finds the parts of a trimmed line, or says why it has none.
    pub fn read(&mut self, line: &[u8]) -> Result<(), &'static str> {
        self.pairs.clear();
        self.has_escapes = false;
        let mut at = self.name_end(line, 0, false);
        self.measurement = 0..at;
        while line.get(at) == Some(&b',') {
            let key = self.key(line, at + 1).ok_or("a tag has no `=`")?;
            at = self.name_end(line, key.end + 1, false);
            self.pairs.push(Pair { value: key.end + 1..at, key, kind: ValueKind::Tag });
        }
        at = line.len() - line[at..].trim_ascii_start().len();
        loop {
            let key = self.key(line, at).ok_or("a field is missing, or has no `=`")?;
            let start = key.end + 1;
            let (value, kind) = if line.get(start) == Some(&b'"') {
                at = self.string_end(line, start + 1).ok_or("a quote is never closed")? + 1;
                (start + 1..at - 1, ValueKind::String)
            } else {
                at = self.name_end(line, start, false);
                // A whole number ends in `i`, or in `u` if it has no sign.
                let is_whole = matches!(line[start..at], [.., b'0'..=b'9', b'i' | b'u']);
                (start..at - usize::from(is_whole), ValueKind::Bare)
            };
            if value.is_empty() && kind == ValueKind::Bare {
                return Err("a field has no value");
            }
            self.pairs.push(Pair { key, value, kind });
            match line.get(at) {
                Some(b',') => at += 1,
                Some(b' ') | None => break,
                Some(_) => return Err("a quote is closed before its field ends"),
            }
        }
        let timestamp = line[at..].trim_ascii_start();
        self.timestamp = line.len() - timestamp.len()..line.len();
        let digits = timestamp.strip_prefix(b"-").unwrap_or(timestamp);
        match digits.iter().fold(true, |all, byte| all & byte.is_ascii_digit()) {
            _ if self.measurement.is_empty() => Err("it has no measurement"),
            true => Ok(()),
            false => Err("its timestamp is not a whole number"),
        }
    }

    /// The keys of its tags, and then those of its fields.
    pub fn keys(&self, line: &[u8]) -> Vec<String> {
        let key = |pair: &Pair| unescaped(&line[pair.key.clone()], ValueKind::Tag);
        self.pairs.iter().map(|pair| String::from_utf8_lossy(&key(pair)).into_owned()).collect()
    }

    #[inline(always)]
    fn key(&mut self, line: &[u8], start: usize) -> Option<Range<usize>> {
        let end = self.name_end(line, start, true);
        (end > start && line.get(end) == Some(&b'=')).then_some(start..end)
    }

    /// The first comma or space from `at` on that is not escaped, or for a key the first `=`.
    #[inline(always)]
    fn name_end(&mut self, line: &[u8], mut at: usize, is_key: bool) -> usize {
        loop {
            at = next_mark(line, at);
            match line.get(at..).unwrap_or_default() {
                [b'\\', b',' | b' ' | b'=' | b'\\', ..] => (at, self.has_escapes) = (at + 2, true),
                [b'\\', ..] => at += 1,
                [b'=', ..] if !is_key => at += 1,
                _ => return at,
            }
        }
    }

    fn string_end(&mut self, line: &[u8], mut at: usize) -> Option<usize> {
        loop {
            at += memchr::memchr2(b'"', b'\\', line.get(at..)?)?;
            if line[at] == b'"' {
                return Some(at);
            }
            (at, self.has_escapes) = (at + 2, true);
        }
    }
}

/// The next comma, space, `=` or backslash, or else the line's end.
#[inline(always)]
fn next_mark(line: &[u8], mut at: usize) -> usize {
    while let Some(bytes) = line[at..].first_chunk() {
        let equal = |byte| u8x16::from_array(*bytes).simd_eq(u8x16::splat(byte));
        match (equal(b',') | equal(b' ') | equal(b'=') | equal(b'\\')).to_bitmask() {
            0 => at += 16,
            marks => return at + marks.trailing_zeros() as usize,
        }
    }
    at + line[at..].iter().take_while(|byte| !matches!(byte, b',' | b' ' | b'=' | b'\\')).count()
}

/// A backslash before any character that needs none is text.
fn unescaped(mut text: &[u8], kind: ValueKind) -> Vec<u8> {
    let specials: &[u8] = if kind == ValueKind::String { b"\"\\" } else { b", =\\" };
    let mut plain = Vec::with_capacity(text.len());
    loop {
        let (byte, rest) = match text {
            [b'\\', byte, rest @ ..] if specials.contains(byte) => (byte, rest),
            [byte, rest @ ..] => (byte, rest),
            [] => return plain,
        };
        plain.push(*byte);
        text = rest;
    }
}
