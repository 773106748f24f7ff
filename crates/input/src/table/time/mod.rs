//! Times and dates as people spell them.

mod likeness;
mod recent;

pub(crate) use recent::Recent;

use super::cell::{Fault, utf8};
use crate::spec::{Common, value};
use crate::toml_file::TomlFile;
use eywa_model::{Result, Time, Type, Value};
use jiff::civil::{self, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use serde::Deserialize;

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
/// The years 0 to 9999.
const RANGE: std::ops::Range<i64> = -719_528 * DAY..2_932_896 * DAY;

/// Spellings that can be read in one way only.
const DATES: [&str; 15] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d/%b/%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%B %d %Y",
    "%b %d %Y",
    "%a, %d %b %Y",
    "%a %b %d %Y",
    "%Y%m%d",
];
pub(crate) const DAY_OR_MONTH_FIRST: [[&str; 2]; 2] =
    [["%d/%m/%Y", "%m/%d/%Y"], ["%d-%m-%Y", "%m-%d-%Y"]];
const CLOCKS: [&str; 5] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M", "%H%M%S%.f"];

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
type Reading = (i64, Option<i32>);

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
            text if text.contains('%') => Spelling::Pattern(text.into()),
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

    /// Whether a time that was read as seconds would, as a spreadsheet's days, be in 2000 to 2049.
    pub fn may_be_serial(&self, time: Option<Time>) -> bool {
        let is_likely = |time: Time| (36_526..54_789).contains(&(time.0 / SECOND));
        matches!(self.spelling, Spelling::Usual) && time.is_some_and(is_likely)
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

    /// A table may spell some columns as `time_format` says, and others in a usual way.
    fn read(&self, text: &[u8]) -> Result<Reading, Fault> {
        let stated = match &self.spelling {
            Spelling::Usual => None,
            Spelling::Epoch(unit) => scaled(text, *unit).map(|micros| (micros, Some(0))),
            Spelling::Serial => serial(text),
            Spelling::Pattern(pattern) => patterned(pattern, text),
        };
        if let Some(reading) = stated.or_else(|| Recent::default().iso(text)) {
            return Ok(reading);
        }
        match (&self.spelling, epoch(text)) {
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
        0..=11 => 1_000_000_000,
        // As milliseconds these would be in 1976, or after 2500: they are digits of a date.
        12 | 14 if matches!(text, [b'1', b'9', ..] | [b'2', b'0', ..]) => return None,
        12..=14 => 1_000_000,
        15..=17 => 1_000,
        _ => 1,
    })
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
fn serial(text: &[u8]) -> Option<Reading> {
    let micros = scaled(text, DAY * 1000)? - 25_569 * DAY;
    Some(((micros + 500).div_euclid(1000) * 1000, None))
}

fn wall(civil: DateTime) -> Option<i64> {
    const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
    civil.duration_since(EPOCH).as_micros().try_into().ok()
}

fn patterned(pattern: &str, text: &[u8]) -> Option<Reading> {
    let parts = BrokenDownTime::parse(pattern, text).ok()?;
    match parts.timestamp() {
        Some(timestamp) => Some((timestamp.as_microsecond(), Some(0))),
        None => {
            let civil = parts.to_datetime().ok().filter(|civil| civil.year() >= 1000)?;
            Some((wall(civil)?, parts.offset().map(Offset::seconds)))
        }
    }
}

/// The pattern's date, followed by a time of day in any usual spelling, or by none.
fn date_by_pattern(pattern: &str, text: &[u8]) -> Option<Reading> {
    let clock = ["%H", "%I", "%T", "%R"].iter().filter_map(|part| pattern.find(part)).min();
    let date = pattern[..clock.unwrap_or(pattern.len())].trim_end_matches([' ', 'T', ',']);
    dated(date, std::str::from_utf8(text).ok()?)
}

fn dated(pattern: &str, text: &str) -> Option<Reading> {
    let (parts, length) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
    // `%Y` also reads the `24` of 01.03.24, which is not the year 24.
    let date = parts.to_date().ok().filter(|date| date.year() >= 1000)?;
    let rest = text.get(length..)?.trim_start_matches([' ', 'T', 't', ',', '_']);
    if rest.is_empty() {
        return Some((wall(date.to_datetime(civil::Time::midnight()))?, None));
    }
    let rest = if rest.len() == 4 && pattern == "%Y%m%d" { &format!("{rest}00") } else { rest };
    CLOCKS.iter().find_map(|clock| {
        let (parts, length) = BrokenDownTime::parse_prefix(clock, rest).ok()?;
        let offset = offset(rest.as_bytes().get(length..)?)?;
        Some((wall(date.to_datetime(parts.to_time().ok()?))?, offset))
    })
}

fn usual(text: &str) -> Result<Reading, Fault> {
    let text = text.replace(['\u{a0}', '\u{202f}'], " ");
    for patterns in DAY_OR_MONTH_FIRST {
        match patterns.map(|pattern| dated(pattern, text.trim())) {
            [Some(one), Some(other)] if one != other => return Err(Fault::DayOrMonth),
            [Some(reading), _] | [_, Some(reading)] => return Ok(reading),
            [None, None] => {}
        }
    }
    DATES.iter().find_map(|pattern| dated(pattern, text.trim())).ok_or(Fault::WrongType)
}

/// The two values of `time_format` that an ambiguous date may need.
pub(super) fn both_patterns(text: &str) -> [&'static str; 2] {
    DAY_OR_MONTH_FIRST[usize::from(!text.contains('/'))]
}
