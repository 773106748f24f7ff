//! SenML in JSON, as in RFC 8428. Each record of a pack is a row, with its base values applied.

use super::documents::{Items, read};
use super::{Damage, Flat, Unpack};
use crate::table::Format;
use crate::table::json::{Json, Kind, Tape};
use crate::text::excerpt;
use eywa_model::{Diagnostic, Result, Time};
use oxsdatatypes::Decimal;
use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

/// An earlier time counts from the moment at which the pack arrives.
const FIRST_ABSOLUTE: f64 = (1 << 28) as f64;
/// The newest version of SenML that the RFC defines.
const VERSION: f64 = 10.0;

struct Senml {
    tape: Tape,
    items: Items,
    base: Base,
    /// What each field stands for. Any other is the record's member of that name.
    parts: Vec<(Part, String)>,
    has_comma: bool,
    is_live: bool,
}

/// These hold until a later record of the pack gives others.
#[derive(Default)]
struct Base {
    name: Vec<u8>,
    unit: Vec<u8>,
    time: f64,
    value: Vec<u8>,
    sum: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    BaseName,
    OwnName,
    Name,
    Time,
    Unit,
    Value,
    Sum,
    Other,
}

/// The members of a record that its row is made of.
#[derive(Default)]
struct Record<'a> {
    name: Option<Json<'a>>,
    unit: Option<Json<'a>>,
    value: Option<Json<'a>>,
    sum: Option<Json<'a>>,
    time: f64,
    is_reading: bool,
}

pub(super) fn unpacker(format: &Arc<Format>, is_live: bool) -> Box<dyn Unpack> {
    let part = |path: &str| match path.to_ascii_lowercase().as_str() {
        "bn" => Part::BaseName,
        "n" => Part::OwnName,
        "name" => Part::Name,
        "t" | "time" => Part::Time,
        "u" | "unit" => Part::Unit,
        "v" | "value" => Part::Value,
        "s" | "sum" => Part::Sum,
        _ => Part::Other,
    };
    let parts = format.fields().map(|field| (part(&field.path), field.path.clone())).collect();
    let has_comma = format.decimal == Some(crate::table::DecimalMark::Comma);
    let (tape, items, base) = Default::default();
    Box::new(Senml { tape, items, base, parts, has_comma, is_live })
}

impl Unpack for Senml {
    fn unpack(&mut self, text: &[u8], has_ended: bool, rows: &mut Flat) -> Result<usize, Damage> {
        if !self.items.is_inside && text.starts_with(b"[") {
            self.base = Base::default();
        }
        if let gap @ 1.. = self.items.gap(text, true) {
            return Ok(gap);
        }
        let Some(json) = read(&mut self.tape, text, has_ended)? else { return Ok(0) };
        let mut write = || {
            let record = Record::new(json, &mut self.base)?;
            if record.is_reading {
                rows.begin_row();
                for (part, path) in &self.parts {
                    match part {
                        Part::Time => record.write_time(&self.base, self.is_live, rows)?,
                        Part::Other => rows.cell(&cell(json.find(path, false), self.has_comma)?),
                        _ => record.write(*part, &self.base, self.has_comma, rows)?,
                    }
                }
                rows.end_row(0);
            }
            Ok(json.span().end)
        };
        // The rest of the pack may depend on base values that were not taken.
        write().map_err(|error| Damage { len: text.len(), offset: 0, error })
    }

    fn restart(&mut self) {
        (self.items, self.base) = Default::default();
    }
}

impl<'a> Record<'a> {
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
        let (mut record, mut has_base) = (Self::default(), false);
        for member in json.children().filter(|_| json.kind() == Kind::Object) {
            let key = member.key();
            match &*key {
                b"n" => record.name = Some(member),
                b"u" => record.unit = Some(member),
                b"v" => record.value = Some(member),
                b"s" => record.sum = Some(member),
                b"t" => record.time = number(member)?,
                b"bn" => base.name = member.cell(false)?.into(),
                b"bu" => base.unit = member.cell(false)?.into(),
                b"bt" => base.time = number(member)?,
                b"bv" => base.value = number(member).and(member.cell(false))?.into(),
                b"bs" => base.sum = number(member).and(member.cell(false))?.into(),
                b"bver" if number(member)? > VERSION => {
                    return Err(refuse("is of a newer version of SenML than 10"));
                }
                [.., b'_'] => return Err(refuse("has an extension that a reader must understand")),
                _ => {}
            }
            record.is_reading |= matches!(&*key, b"v" | b"vs" | b"vb" | b"vd" | b"s");
            has_base |= matches!(&*key, b"bn" | b"bu" | b"bt" | b"bv" | b"bs" | b"bver");
        }
        if record.is_reading || has_base { Ok(record) } else { Err(refuse("has no value")) }
    }

    fn write(&self, part: Part, base: &Base, has_comma: bool, rows: &mut Flat) -> Result<()> {
        let (own, base_number) = match part {
            Part::Value => (self.value, &base.value),
            Part::Sum => (self.sum, &base.sum),
            _ => {
                let name = cell(self.name, false)?;
                match (part, self.unit) {
                    (Part::BaseName, _) => rows.cell(&base.name),
                    (Part::OwnName, _) => rows.cell(&name),
                    (Part::Unit, None) => rows.cell(&base.unit),
                    (Part::Unit, unit) => rows.cell(&cell(unit, false)?),
                    _ => rows.cell_with(|cell| cell.extend(base.name.iter().chain(&*name))),
                }
                return Ok(());
            }
        };
        let own_cell = cell(own, false)?;
        match added(base_number, &own_cell) {
            Some(total) if has_comma => rows.cell(total.replace('.', ",").as_bytes()),
            Some(total) => rows.cell(total.as_bytes()),
            None => rows.cell(&cell(own, has_comma)?),
        }
        Ok(())
    }

    /// Writes microseconds since the epoch.
    fn write_time(&self, base: &Base, is_live: bool, rows: &mut Flat) -> Result<()> {
        let micros = |seconds: f64| (seconds * 1e6).round() as i64;
        let mut time = micros(base.time).saturating_add(micros(self.time));
        if base.time + self.time < FIRST_ABSOLUTE {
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
        rows.cell_with(|cell| drop(write!(cell, "{time}")));
        Ok(())
    }
}

fn cell(value: Option<Json<'_>>, has_comma: bool) -> Result<Cow<'_, [u8]>> {
    value.map_or(Ok(Cow::default()), |value| value.cell(has_comma))
}

fn parsed<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// The sum of two numbers, which is exact unless one has an exponent.
fn added(base: &[u8], own: &[u8]) -> Option<String> {
    if base.is_empty() {
        return None;
    }
    let exact = || parsed::<Decimal>(base)?.checked_add(parsed::<Decimal>(own)?);
    let rounded = || Some((parsed::<f64>(base)? + parsed::<f64>(own)?).to_string());
    exact().map(|sum| sum.to_string()).or_else(rounded)
}
