//! SenML in JSON, as in RFC 8428. Each record of a pack is a row, with its base values applied.

use super::documents::{Items, read};
use super::{Damage, Flat, Unpack};
use crate::table::TableFormat;
use crate::table::json::tokens::{number_end, string_end};
use crate::table::json::{Json, JsonKind, Tape};
use crate::table::time::RANGE;
use crate::text::excerpt;
use eywa_model::{Diagnostic, Result, Time};
use oxsdatatypes::Decimal;
use std::borrow::Cow;
use std::sync::Arc;

/// An earlier time counts from the moment at which the pack arrives.
const FIRST_ABSOLUTE: i64 = (1 << 28) * 1_000_000;
/// About the most bytes that are taken at once.
const STRETCH: usize = 8 << 10;
/// Each row repeats the base name and the base unit, so their length is bounded.
const MAX_BASE: usize = 1024;
/// The newest version of SenML that the RFC defines.
const VERSION: f64 = 10.0;

struct Senml {
    tape: Tape,
    items: Items,
    base: Base,
    /// What each field stands for. Any other is the record's member of that name.
    parts: Vec<(RecordPart, String)>,
    has_comma: bool,
    /// A [usual](Record::usual) record has all its fields as they are written.
    takes_usual: bool,
    is_live: bool,
}

/// These hold until a later record of the pack gives others.
#[derive(Default)]
struct Base {
    name: Vec<u8>,
    unit: Vec<u8>,
    /// Times are in microseconds.
    time: i64,
    value: Vec<u8>,
    sum: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum RecordPart {
    BaseName,
    OwnName,
    Name,
    Time,
    /// The time, where that is the row's own.
    RowTime,
    Unit,
    Value,
    Sum,
    Other,
}

/// The members of a record that its row is made of.
#[derive(Default)]
struct Record<'a> {
    name: Option<RecordMember<'a>>,
    unit: Option<RecordMember<'a>>,
    value: Option<RecordMember<'a>>,
    sum: Option<RecordMember<'a>>,
    time: i64,
    is_reading: bool,
}

#[derive(Clone, Copy)]
enum RecordMember<'a> {
    /// Its text is its cell.
    Plain(&'a [u8]),
    Any(Json<'a>),
}

pub(super) fn unpacker(format: &Arc<TableFormat>, is_live: bool) -> Box<dyn Unpack> {
    let part = |path: &str| match path.to_ascii_lowercase().as_str() {
        "bn" => RecordPart::BaseName,
        "n" => RecordPart::OwnName,
        "name" => RecordPart::Name,
        "t" | "time" => RecordPart::Time,
        "u" | "unit" => RecordPart::Unit,
        "v" | "value" => RecordPart::Value,
        "s" | "sum" => RecordPart::Sum,
        _ => RecordPart::Other,
    };
    let is_timed = matches!(&format.time[..], [time] if part(&time.path) == RecordPart::Time);
    let is_row_time = format.columns.iter().map(|column| format.is_time(column)).chain([true]);
    let parts = format.fields().zip(is_row_time.chain(std::iter::repeat(false)));
    let parts = Vec::from_iter(parts.map(|(field, is_row_time)| {
        (
            if is_timed && is_row_time { RecordPart::RowTime } else { part(&field.path) },
            field.path.clone(),
        )
    }));
    let has_comma = format.decimal == Some(crate::table::DecimalMark::Comma);
    let (tape, items, base) = Default::default();
    let takes_usual = !has_comma && parts.iter().all(|(part, _)| *part != RecordPart::Other);
    Box::new(Senml { tape, items, base, parts, has_comma, takes_usual, is_live })
}

impl Unpack for Senml {
    /// Records are short, so it takes several at once, up to the end of their pack.
    fn unpack(&mut self, text: &[u8], has_ended: bool, rows: &mut Flat) -> Result<usize, Damage> {
        if !self.items.is_inside && text.starts_with(b"[") {
            self.base = Base::default();
        }
        let mut at = self.items.gap(text, true);
        while at < STRETCH && (at == 0 || self.items.is_inside) {
            let start = text.len() - text[at..].trim_ascii_start().len();
            let before = rows.len();
            match self.take_record(text, start, has_ended, rows) {
                Ok(Some(end)) => at = end + self.items.gap(&text[end..], false),
                Err(damage) if at == 0 => return Err(damage),
                // The next call begins with what has stopped this one.
                Ok(None) | Err(_) => {
                    rows.truncate(before);
                    break;
                }
            }
        }
        Ok(at)
    }

    fn restart(&mut self) {
        (self.items, self.base) = Default::default();
    }
}

impl Senml {
    /// Adds the row of the record at `start`, and gives the record's end if it is whole.
    #[inline]
    fn take_record(
        &mut self,
        text: &[u8],
        start: usize,
        has_ended: bool,
        rows: &mut Flat,
    ) -> Result<Option<usize>, Damage> {
        let whole =
            |damage: Damage| Damage { len: text.len(), offset: start + damage.offset, ..damage };
        // The rest of the pack may depend on base values that were not taken.
        let refuse = |error| Damage { len: text.len(), offset: start, error };
        let (record, json, end) =
            match self.takes_usual.then(|| Record::usual(text, start)).flatten() {
                Some((record, end)) => (record, None, end),
                None => match read(&mut self.tape, &text[start..], has_ended).map_err(whole)? {
                    Some(json) => {
                        let record = Record::new(json, &mut self.base).map_err(refuse)?;
                        (record, Some(json), start + json.span().end)
                    }
                    None => return Ok(None),
                },
            };
        if record.is_reading {
            rows.begin_row();
            for (part, path) in &self.parts {
                match part {
                    RecordPart::Time | RecordPart::RowTime => record
                        .time(&self.base, self.is_live)
                        .map(|time| write_time(time, *part, rows)),
                    RecordPart::Other => {
                        let member =
                            json.and_then(|json| json.find(path, false)).map(RecordMember::Any);
                        cell(member, self.has_comma).map(|text| rows.cell(&text))
                    }
                    _ => record.write(*part, &self.base, self.has_comma, rows),
                }
                .map_err(refuse)?;
            }
            rows.end_row(start);
        }
        Ok(Some(end))
    }
}

impl<'a> Record<'a> {
    /// The short way to the usual record at `start`, and its end. That has a number in `v`, and at
    /// most a time, a name and a unit besides, all in ASCII and with no escapes.
    #[inline(always)]
    fn usual(text: &'a [u8], start: usize) -> Option<(Self, usize)> {
        let after_space = |at: usize| at + usize::from(text.get(at) == Some(&b' '));
        let (mut record, mut at, mut before) = (Self::default(), start, b'{');
        while *text.get(at)? == before {
            let quote = after_space(at + 1);
            let &[b'"', key, b'"', b':'] = text.get(quote..quote + 4)? else { return None };
            let first = after_space(quote + 4);
            let written = if matches!(key, b'n' | b'u') && text.get(first) == Some(&b'"') {
                let (end, has_escapes) = string_end(text, first + 1).ok()?;
                at = end + 1;
                Some(&text[first + 1..end]).filter(|string| !has_escapes && string.is_ascii())?
            } else {
                at = number_end(text, first).ok()?;
                &text[first..at]
            };
            match key {
                b'n' => record.name = Some(RecordMember::Plain(written)),
                b'u' => record.unit = Some(RecordMember::Plain(written)),
                b'v' => {
                    (record.value, record.is_reading) = (Some(RecordMember::Plain(written)), true)
                }
                b't' => record.time = plain_micros(written)?,
                _ => return None,
            }
            before = b',';
        }
        (record.is_reading && text[at] == b'}').then_some((record, at + 1))
    }

    /// Also takes its base values.
    fn new(json: Json<'a>, base: &mut Base) -> Result<Self> {
        let refuse = |fault: &str| {
            Diagnostic::new(format!("`{}` {fault}", excerpt(json.text())))
                .help("SenML is an array of records such as {\"n\": \"temp\", \"v\": 21.5}")
        };
        let number = |member: Json<'_>| {
            let number = parsed::<f64>(&member.cell(false)?).filter(|number| number.is_finite());
            number.ok_or_else(|| refuse("has a time or a base value that is no number"))
        };
        let time = |member: Json<'_>| match plain_micros(member.text()) {
            Some(micros) => Ok(micros),
            None => number(member).map(|seconds| (seconds * 1e6).round() as i64),
        };
        let (mut record, mut has_base) = (Self::default(), false);
        for member in json.children().filter(|_| json.kind() == JsonKind::Object) {
            match &*member.key() {
                b"n" => record.name = Some(RecordMember::Any(member)),
                b"u" => record.unit = Some(RecordMember::Any(member)),
                b"t" => record.time = time(member)?,
                b"v" => (record.value, record.is_reading) = (Some(RecordMember::Any(member)), true),
                b"s" => (record.sum, record.is_reading) = (Some(RecordMember::Any(member)), true),
                b"vs" | b"vb" | b"vd" => record.is_reading = true,
                [.., b'_'] => return Err(refuse("has an extension that a reader must understand")),
                [b'b', ..] if member.text().len() > MAX_BASE => {
                    return Err(refuse("has a base value that is longer than 1 KiB"));
                }
                [b'b', rest @ ..] => {
                    match rest {
                        b"n" => base.name = member.cell(false)?.into(),
                        b"u" => base.unit = member.cell(false)?.into(),
                        b"t" => base.time = time(member)?,
                        b"v" => base.value = number(member).and(member.cell(false))?.into(),
                        b"s" => base.sum = number(member).and(member.cell(false))?.into(),
                        b"ver" if number(member)? > VERSION => {
                            return Err(refuse("is of a newer version of SenML than 10"));
                        }
                        b"ver" => {}
                        _ => continue,
                    }
                    has_base = true;
                }
                _ => {}
            }
        }
        if record.is_reading || has_base { Ok(record) } else { Err(refuse("has no value")) }
    }

    #[inline]
    fn write(&self, part: RecordPart, base: &Base, has_comma: bool, rows: &mut Flat) -> Result<()> {
        let (own, base_number) = match part {
            RecordPart::Value => (self.value, &base.value),
            RecordPart::Sum => (self.sum, &base.sum),
            _ => {
                let name = cell(self.name, false)?;
                match (part, self.unit) {
                    (RecordPart::BaseName, _) => rows.cell(&base.name),
                    (RecordPart::OwnName, _) => rows.cell(&name),
                    (RecordPart::Unit, None) => rows.cell(&base.unit),
                    (RecordPart::Unit, unit) => rows.cell(&cell(unit, false)?),
                    _ => rows.cell_with(|cell| {
                        cell.extend_from_slice(&base.name);
                        cell.extend_from_slice(&name);
                    }),
                }
                return Ok(());
            }
        };
        let total =
            if base_number.is_empty() { None } else { added(base_number, &cell(own, false)?) };
        match total {
            Some(total) if has_comma => rows.cell(total.replace('.', ",").as_bytes()),
            Some(total) => rows.cell(total.as_bytes()),
            None => rows.cell(&cell(own, has_comma)?),
        }
        Ok(())
    }

    #[inline]
    fn time(&self, base: &Base, is_live: bool) -> Result<Time> {
        let mut time = base.time.saturating_add(self.time);
        if time < FIRST_ABSOLUTE {
            if !is_live {
                return Err(Diagnostic::new(
                    "the time of this record counts from its arrival, which a file does not tell",
                )
                .help(
                    "give the pack a base time `bt`, or put every = \"1s\" in the place of `time`",
                ));
            }
            time = time.saturating_add(Time::now().0);
        }
        if !RANGE.contains(&time) {
            return Err(Diagnostic::new("the time of this record lies after the year 9999")
                .help("SenML counts seconds since 1970, and not milliseconds"));
        }
        Ok(Time(time))
    }
}

/// Writes microseconds since the epoch, unless the reader takes the row's time as it is.
#[inline]
fn write_time(time: Time, part: RecordPart, rows: &mut Flat) {
    let row = rows.len();
    match rows.times.as_mut().filter(|_| part == RecordPart::RowTime) {
        Some(times) => {
            times.resize(row + 1, time);
            rows.cell(b"");
        }
        None => rows.cell(itoa::Buffer::new().format(time.0).as_bytes()),
    }
}

/// The microseconds in a number of seconds with no exponent and up to six decimals.
#[inline]
fn plain_micros(text: &[u8]) -> Option<i64> {
    let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let (mut number, mut decimals) = (0_i64, None);
    (digits.len() <= 18).then_some(())?;
    for (at, byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => number = number * 10 + i64::from(byte - b'0'),
            b'.' => decimals = Some(digits.len() - at - 1),
            _ => return None,
        }
    }
    let unit = [1_000_000, 100_000, 10_000, 1000, 100, 10, 1].get(decimals.unwrap_or(0))?;
    number.checked_mul(sign * unit)
}

#[inline(always)]
fn cell(member: Option<RecordMember<'_>>, has_comma: bool) -> Result<Cow<'_, [u8]>> {
    match member {
        None => Ok(Cow::default()),
        Some(RecordMember::Plain(text)) => Ok(text.into()),
        Some(RecordMember::Any(json)) => json.cell(has_comma),
    }
}

fn parsed<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// The sum of two numbers, which is exact unless one has an exponent.
fn added(base: &[u8], own: &[u8]) -> Option<String> {
    let exact = || parsed::<Decimal>(base)?.checked_add(parsed::<Decimal>(own)?);
    let rounded = || Some((parsed::<f64>(base)? + parsed::<f64>(own)?).to_string());
    exact().map(|sum| sum.to_string()).or_else(rounded)
}
