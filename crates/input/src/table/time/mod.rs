//! Times and dates as people spell them.

mod likeness;
mod recent;
mod spelt;
mod zone;

pub(crate) use recent::Recent;
pub(super) use spelt::both_patterns;

use super::cell::{Fault, utf8};
use crate::spec::{Common, value};
use crate::toml_file::TomlFile;
use eywa_model::{Result, Time, Type, Value};
use jiff::civil::{self, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use serde::Deserialize;
use spelt::{date_by_pattern, patterned, usual};

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
/// The years 0 to 9999.
pub(in crate::table) const RANGE: std::ops::Range<i64> = -719_528 * DAY..2_932_896 * DAY;

/// Which instant a local time means when a change of the clocks repeats or skips it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Fold {
    Earlier,
    Later,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TimeFormat {
    spelling: Spelling,
    /// `None` is UTC.
    zone: Option<TimeZone>,
    fold: Option<Fold>,
}

#[derive(Clone, Debug, Default)]
enum Spelling {
    #[default]
    Usual,
    /// A number of units since the epoch, with the nanoseconds in one.
    Epoch(i64),
    /// A spreadsheet's number of days.
    Serial,
    Pattern(String),
}

/// Microseconds on a wall clock, with that clock's offset in seconds if the text gives it.
type WallTime = (i64, Option<i32>);

impl TimeFormat {
    pub fn new(keys: &Common<'_>, file: &TomlFile) -> Result<Self> {
        let mut format = Self { fold: value(keys.ambiguous_time), ..Self::default() };
        if let Some(name) = keys.timezone {
            let fixed = offset(name.get_ref().as_bytes()).flatten();
            let fixed = fixed.and_then(|seconds| Offset::from_seconds(seconds).ok());
            let zone = fixed.map(TimeZone::fixed).or_else(|| TimeZone::get(name.get_ref()).ok());
            format.zone = Some(zone.ok_or_else(|| {
                file.error(name, format!("unknown time zone `{}`", name.get_ref())).help(
                    "write a name such as \"Europe/Copenhagen\", which needs the system's \
                     tzdata package, or an offset such as \"+01:00\"",
                )
            })?);
        }
        let Some(pattern) = keys.time_format else { return Ok(format) };
        format.spelling = match pattern.get_ref().as_str() {
            "epoch_s" => Spelling::Epoch(1_000_000_000),
            "epoch_ms" => Spelling::Epoch(1_000_000),
            "epoch_us" => Spelling::Epoch(1_000),
            "epoch_ns" => Spelling::Epoch(1),
            "excel" => Spelling::Serial,
            // A zone's abbreviation is taken out of a time before its pattern is tried.
            text if text.contains('%') => Spelling::Pattern(text.replace(" %Z", "")),
            text => {
                return Err(file.error(pattern, format!("unknown time format `{text}`")).help(
                    "write a pattern such as \"%d/%m/%Y %H:%M:%S\", or one of epoch_s, \
                     epoch_ms, epoch_us, epoch_ns and excel",
                ));
            }
        };
        Ok(format)
    }

    pub fn with_pattern(pattern: &str) -> Self {
        Self { spelling: Spelling::Pattern(pattern.into()), ..Self::default() }
    }

    /// Each kind of spelling, with and without a zone.
    #[cfg(test)]
    pub fn specimens() -> Vec<Self> {
        let patterns = ["%d.%m.%Y %H:%M:%S", "%d/%m/%Y", "%d.%m.%Y %S:%M:%H", "%d/%m/%Y %I:%M"];
        let spellings =
            [Spelling::Usual, Spelling::Usual, Spelling::Epoch(1), Spelling::Epoch(1_000_000)];
        let spellings =
            spellings.into_iter().chain(patterns.map(|text| Spelling::Pattern(text.into())));
        let zones = [None, TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").ok()];
        let with_zones = |spelling: Spelling| {
            zones.clone().map(|zone| Self { spelling: spelling.clone(), zone, fold: None })
        };
        spellings.flat_map(with_zones).collect()
    }

    pub fn time(&self, text: &[u8]) -> Result<Time, Fault> {
        let (wall, offset) = self.read(text)?;
        let offset = match (offset, &self.zone) {
            (Some(offset), _) => offset,
            (None, None) => 0,
            (None, Some(zone)) => self.offset_in(zone, wall)?,
        };
        Ok(Time(wall - i64::from(offset) * SECOND))
    }

    /// Whether a text is a time, or would be one with the key that settles it.
    pub fn may_read(&self, text: &[u8]) -> bool {
        self.time(text) != Err(Fault::WrongType)
    }

    pub fn has_offset(&self, text: &[u8]) -> bool {
        self.read(text).is_ok_and(|(_, offset)| offset.is_some())
    }

    pub fn has_zone(&self) -> bool {
        self.zone.is_some()
    }

    /// The two instants that a local time can mean, the earlier first.
    pub fn both(&self, text: &[u8]) -> Option<[Time; 2]> {
        let time = |fold| Self { fold: Some(fold), ..self.clone() }.time(text).ok();
        Some([time(Fold::Earlier)?, time(Fold::Later)?])
    }

    /// Writes the text of a time that is in several cells. It is empty if one of them is.
    pub fn join<'a>(&self, parts: impl Iterator<Item = &'a [u8]> + Clone, text: &mut Vec<u8>) {
        text.clear();
        let parts = parts.map(without_zero_decimals);
        if parts.clone().any(<[u8]>::is_empty)
            || (matches!(self.spelling, Spelling::Usual) && spelt::write_iso(parts.clone(), text))
        {
            return;
        }
        text.clear();
        for part in parts {
            text.extend_from_slice(if text.is_empty() { b"" } else { b" " });
            text.extend_from_slice(part);
        }
    }

    /// What else a number may be, that was read as a count from 1970 for want of a `time_format`.
    pub fn doubt(&self, text: &[u8]) -> Option<&'static str> {
        const WITH_MILLIS: &str = "%Y%m%d%H%M%S%3f";
        let number: f64 = utf8(text).ok()?.replace(',', ".").parse().ok()?;
        let is_date = |pattern| patterned(pattern, text).is_some();
        Some(match text.len() {
            _ if !matches!(self.spelling, Spelling::Usual) => return None,
            _ if (36_526.0..54_789.0).contains(&number) => "excel",
            17 if (1.9e16..2.1e16).contains(&number) && is_date(WITH_MILLIS) => WITH_MILLIS,
            8 if is_date("%d%m%Y") && matches!(text[4..6], [b'1', b'9'] | [b'2', b'0']) => "%d%m%Y",
            4 if (1900.0..2100.0).contains(&number) => "%Y",
            6 if (190_000.0..210_000.0).contains(&number) && is_date("%Y%m") => "%Y%m",
            6 if number > 200_000.0 && is_date("%y%m%d") => "%y%m%d",
            7 if (1_900_000.0..2_100_000.0).contains(&number) && is_date("%Y%j") => "%Y%j",
            10 if number > 2.1e9 && is_date("%y%m%d%H%M") => "%y%m%d%H%M",
            12 if number < 4e11 && is_date("%y%m%d%H%M%S") => "%y%m%d%H%M%S",
            _ => return None,
        })
    }

    /// The time of a number that is read as a count from 1970 for want of a `time_format`, if that is
    /// far from these years. It may be a year with decimals, a Julian day or a device's uptime. Small
    /// numbers are left alone, since made-up rows count from 0.
    pub fn unlikely_count(&self, text: &[u8]) -> Option<Time> {
        const LIKELY: std::ops::Range<i64> = 7_305 * DAY..47_482 * DAY; // 1990 to 2099
        let micros = epoch(without_zero_decimals(text))?;
        let is_year = (1900 * SECOND..2100 * SECOND).contains(&micros) && micros % SECOND != 0;
        let is_far = micros >= 1_000_000 * SECOND && !LIKELY.contains(&micros);
        (matches!(self.spelling, Spelling::Usual) && (is_year || is_far)).then_some(Time(micros))
    }

    pub fn date(&self, text: &[u8]) -> Result<Value, Fault> {
        let spelt = utf8(text)?;
        let has_pattern = matches!(self.spelling, Spelling::Pattern(_));
        if let Some(date) = Value::parse(spelt, Type::Date).filter(|_| !has_pattern) {
            return Ok(date);
        }
        let (wall, _) = match self.spelling {
            Spelling::Usual => usual(spelt)?,
            _ => self.read(text)?,
        };
        let midnight = Time(wall).civil().filter(|_| wall % DAY == 0).ok_or(Fault::WrongType)?;
        Value::parse(&midnight.date().to_string(), Type::Date).ok_or(Fault::WrongType)
    }

    fn read(&self, text: &[u8]) -> Result<WallTime, Fault> {
        let text = without_zero_decimals(text);
        let reading = self.read_bare(text);
        if reading != Err(Fault::WrongType) {
            return reading;
        }
        let Ok(spelt) = str::from_utf8(text) else { return reading };
        let unnamed = zone::without_name(spelt).map(|bare| self.read_bare(bare.as_bytes()));
        if let Some(Ok(with_offset @ (_, Some(_)))) = unnamed {
            return Ok(with_offset);
        }
        let Some((bare, name)) = zone::split_abbreviation(spelt) else { return reading };
        match self.read_bare(bare.as_bytes())? {
            (wall, None) => Ok((wall, Some(zone::offset_of(name, self.zone.as_ref(), wall)?))),
            with_offset => Ok(with_offset),
        }
    }

    /// Reads a time that names no zone but UTC. A table may spell some columns as `time_format`
    /// says, and others in a usual way.
    fn read_bare(&self, text: &[u8]) -> Result<WallTime, Fault> {
        let stated = match &self.spelling {
            Spelling::Usual => None,
            Spelling::Epoch(unit) => scaled(text, *unit)
                .or_else(|| scaled(without_exponent(text)?.as_bytes(), *unit))
                .map(|micros| (micros, Some(0))),
            Spelling::Serial => serial(text),
            Spelling::Pattern(pattern) => patterned(pattern, text),
        };
        if let Some(reading) = stated.or_else(|| Recent::default().iso(text)) {
            return Ok(reading);
        }
        match (&self.spelling, epoch(text)) {
            (Spelling::Usual, _) if text.len() == 10 && is_compact(text) => Err(Fault::HourOrEpoch),
            (Spelling::Usual, Some(micros)) => Ok((micros, Some(0))),
            (Spelling::Pattern(pattern), _) => {
                date_by_pattern(pattern, text).ok_or(Fault::WrongType)
            }
            _ => usual(utf8(text)?),
        }
    }

    fn offset_in(&self, zone: &TimeZone, wall: i64) -> Result<i32, Fault> {
        let civil = Time(wall).civil().ok_or(Fault::WrongType)?;
        let (before, after, fault) = match zone.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset } => return Ok(offset.seconds()),
            AmbiguousOffset::Fold { before, after } => (before, after, Fault::TimeTwice),
            AmbiguousOffset::Gap { before, after } => (before, after, Fault::TimeSkipped),
        };
        Ok(match self.fold.ok_or(fault)? {
            Fold::Earlier => before.max(after).seconds(),
            Fold::Later => before.min(after).seconds(),
        })
    }
}

#[inline]
fn two_digits(tens: u8, ones: u8) -> Option<i64> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| i64::from(tens) * 10 + i64::from(ones))
}

/// What follows a time: nothing, or its offset in seconds. `None` if it is anything else.
fn offset(text: &[u8]) -> Option<Option<i32>> {
    let text = text.trim_ascii();
    let named = [&b"UTC"[..], b"GMT", b"Z", b"z"].iter().find_map(|name| text.strip_prefix(*name));
    let (sign, hours, minutes) = match *named.unwrap_or(text) {
        [] => return Some(named.map(|_| 0)),
        [sign, a, b] => (sign, two_digits(a, b)?, 0),
        [sign, a, b, b':', c, d] | [sign, a, b, c, d] => {
            (sign, two_digits(a, b)?, two_digits(c, d)?)
        }
        _ => return None,
    };
    let seconds = (hours * 3600 + minutes * 60) as i32;
    let is_valid = hours < 24 && minutes < 60 && matches!(sign, b'+' | b'-');
    is_valid.then_some(Some(if sign == b'-' { -seconds } else { seconds }))
}

/// A number since the epoch.
fn epoch(text: &[u8]) -> Option<i64> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let digits = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    scaled(text, epoch_unit(text, digits)?)
}

/// The size of a number tells its unit: as seconds, 12 digits are past the year 5000.
#[inline(always)]
fn epoch_unit(text: &[u8], digits: usize) -> Option<i64> {
    Some(match digits {
        8 | 10 if is_compact(text) => return None,
        0..=11 => 1_000_000_000,
        // As milliseconds these would be in 1976, or after 2500: they are digits of a date.
        12 | 14 if matches!(text, [b'1', b'9', ..] | [b'2', b'0', ..]) => return None,
        12..=14 => 1_000_000,
        15..=17 => 1_000,
        _ => 1,
    })
}

/// The digits of a number such as `1.7156808e9`.
fn without_exponent(text: &[u8]) -> Option<String> {
    Some(str::from_utf8(text).ok()?.parse::<f64>().ok()?.to_string())
}

/// Programs that have no integers write the date `20240501` as `20240501.0`, and May as `5.0`.
fn without_zero_decimals(text: &[u8]) -> &[u8] {
    match text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count()) {
        (digits @ [_, ..], b".0" | b",0" | b".00" | b",00") => digits,
        _ => text,
    }
}

/// Whether eight digits are a date, as in `20240501`, or ten are a date and an hour.
#[inline(always)]
fn is_compact(text: &[u8]) -> bool {
    let is_in = |at: usize, range: std::ops::RangeInclusive<i64>| {
        two_digits(text[at], text[at + 1]).is_some_and(|number| range.contains(&number))
    };
    matches!(text, [b'1', b'9', ..] | [b'2', b'0', ..])
        && (text.len() == 8 || (text.len() == 10 && is_in(8, 0..=24)))
        && is_in(2, 0..=99)
        && is_in(4, 1..=12)
        && is_in(6, 1..=31)
}

/// The microseconds in a number of units, each of `unit` nanoseconds.
#[inline]
fn scaled(text: &[u8], unit: i64) -> Option<i64> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let (whole, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let add = |sum: i64, digit: &u8| sum.checked_mul(10)?.checked_add(i64::from(digit - b'0'));
    let count = whole.iter().try_fold(0, add).filter(|_| !whole.is_empty())?;
    let mut micros = if unit < 1000 { count / 1000 } else { count.checked_mul(unit / 1000)? };
    match rest {
        [] => {}
        [b'.' | b',', decimals @ ..] if decimals.iter().all(u8::is_ascii_digit) => {
            let (mut worth, mut nanos) = (unit, 0);
            for digit in decimals {
                worth /= 10;
                nanos += i64::from(digit - b'0') * worth;
            }
            micros = micros.checked_add(nanos / 1000)?;
        }
        _ => return None,
    }
    Some(sign * micros).filter(|micros| RANGE.contains(micros))
}

/// Days since 1899-12-30, rounded to the millisecond as spreadsheets show them.
fn serial(text: &[u8]) -> Option<WallTime> {
    let micros = scaled(text, DAY * 1000)? - 25_569 * DAY;
    Some(((micros + 500).div_euclid(1000) * 1000, None))
}

fn wall(civil: DateTime) -> Option<i64> {
    const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
    civil.duration_since(EPOCH).as_micros().try_into().ok()
}
