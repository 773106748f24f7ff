//! Durations: ISO 8601 (`PT3S`), a number with a unit (`500ms`), or bare milliseconds.

use eywa_model::{Diagnostic, Duration, Period, Result};
use nom::character::complete::{alpha0, char, digit1};
use nom::combinator::{all_consuming, opt};
use nom::multi::many1;
use nom::sequence::preceded;
use nom::{IResult, Parser};

const MILLISECOND: i128 = 1_000;
const SECOND: i128 = 1_000 * MILLISECOND;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;

/// About 10,000 years, so that sums of times and durations stay far from overflow.
const LONGEST: i128 = 3_650_000 * DAY;

/// The digits before and after the point, and the letters that follow them.
type DurationPart<'a> = (&'a str, Option<&'a str>, &'a str);

enum DurationFault {
    Spelling,
    Calendar,
    Ambiguous,
    TooLong,
    TooFine,
}

/// Reads a duration in any letter case. Zero is one; a negative length is not.
///
/// ```
/// use eywa_syntax::parse_duration;
/// assert_eq!(parse_duration("PT1M30S"), parse_duration("90s"));
/// ```
pub fn parse_duration(text: &str) -> Result<Duration> {
    let is_number = |text: &str| text.parse::<f64>().is_ok();
    let micros = match text.trim() {
        text if text.strip_suffix('M').is_some_and(is_number) => Err(DurationFault::Ambiguous),
        text => micros(&text.to_ascii_lowercase()),
    };
    micros.map(Duration).map_err(|fault| {
        let (problem, help) = match fault {
            DurationFault::Spelling => {
                ("is not a duration", "write PT3S, P1D, 500ms, 3s, 5m, 1h or 1d")
            }
            DurationFault::Calendar => (
                "counts months or years, which have no fixed length",
                "write days, as in P30D, or for minutes PT1M",
            ),
            DurationFault::Ambiguous => {
                let number = crate::excerpt(text.trim().trim_end_matches('M'));
                return Diagnostic::new(format!("`{number}M` may mean minutes or months"))
                    .help(format!("write {number}m for minutes, or P{number}M for months"));
            }
            DurationFault::TooLong => ("is too long a duration", "the longest is 3650000d"),
            DurationFault::TooFine => {
                ("is finer than a microsecond", "round it to whole microseconds")
            }
        };
        Diagnostic::new(format!("`{}` {problem}", crate::excerpt(text))).help(help)
    })
}

/// Reads a whole number of days, weeks, months or years, which is more than zero.
pub(crate) fn parse_period(text: &str) -> Option<Period> {
    let lower = text.to_ascii_lowercase();
    let (iso, mut months) = (lower.strip_prefix('p'), 0u32);
    let listed = parts(iso.unwrap_or(&lower)).map_or(Vec::new(), |(_, listed)| listed);
    if let Ok(Duration(micros)) = parse_duration(text) {
        let days = u32::try_from(i128::from(micros) / DAY).ok().filter(|days| *days > 0)?;
        let is_weeks = matches!(*listed, [(_, None, "w" | "week" | "weeks")]);
        let period = if is_weeks { Period::Weeks(days / 7) } else { Period::Days(days) };
        return (i128::from(micros) % DAY == 0).then_some(period);
    }
    for (whole, fraction, unit) in listed {
        let size = match (unit, iso) {
            ("y", _) | ("year" | "years", None) if months == 0 => 12,
            ("m", Some(_)) | ("mo" | "month" | "months", None) => 1,
            _ => return None,
        };
        let count: u32 = whole.parse().ok().filter(|_| fraction.is_none())?;
        months = months.checked_add(count.checked_mul(size)?)?;
    }
    (1..=12_000).contains(&months).then_some(Period::Months(months))
}

fn micros(text: &str) -> Result<i64, DurationFault> {
    let total =
        match text.strip_prefix('p') {
            Some(iso) => match iso.split_once('t') {
                Some(("", time)) => sum(time, time_unit)?,
                Some((date, time)) => sum(date, date_unit)? + sum(time, time_unit)?,
                None => sum(iso, date_unit)?,
            },
            None if text.ends_with(|c: char| c.is_ascii_digit()) => sum(text, |unit| {
                if unit.is_empty() { Ok(MILLISECOND) } else { Err(DurationFault::Spelling) }
            })?,
            None => sum(text, short_unit)?,
        };
    i64::try_from(total).ok().filter(|_| total <= LONGEST).ok_or(DurationFault::TooLong)
}

fn date_unit(unit: &str) -> Result<i128, DurationFault> {
    match unit {
        "y" | "m" => Err(DurationFault::Calendar),
        "w" => Ok(7 * DAY),
        "d" => Ok(DAY),
        _ => Err(DurationFault::Spelling),
    }
}

fn time_unit(unit: &str) -> Result<i128, DurationFault> {
    match unit {
        "h" | "m" | "s" => short_unit(unit),
        _ => Err(DurationFault::Spelling),
    }
}

fn short_unit(unit: &str) -> Result<i128, DurationFault> {
    match unit {
        "ms" | "msec" | "millisecond" | "milliseconds" => Ok(MILLISECOND),
        "s" | "sec" | "secs" | "second" | "seconds" => Ok(SECOND),
        "m" | "min" | "mins" | "minute" | "minutes" => Ok(MINUTE),
        "h" | "hr" | "hrs" | "hour" | "hours" => Ok(HOUR),
        "d" | "day" | "days" => Ok(DAY),
        "w" | "week" | "weeks" => Ok(7 * DAY),
        "mo" | "month" | "months" | "y" | "year" | "years" => Err(DurationFault::Calendar),
        _ => Err(DurationFault::Spelling),
    }
}

fn parts(text: &str) -> IResult<&str, Vec<DurationPart<'_>>> {
    all_consuming(many1((digit1, opt(preceded(char('.'), digit1)), alpha0))).parse(text)
}

/// Adds up numbers whose units descend.
fn sum(
    text: &str,
    size_of: fn(&str) -> Result<i128, DurationFault>,
) -> Result<i128, DurationFault> {
    let (mut total, mut previous) = (0, i128::MAX);
    for (whole, fraction, unit) in parts(text).map_err(|_| DurationFault::Spelling)?.1 {
        let size = size_of(unit)?;
        if size >= previous {
            return Err(DurationFault::Spelling);
        }
        previous = size;
        let whole: u64 = whole.parse().map_err(|_| DurationFault::TooLong)?;
        total += i128::from(whole) * size + share(fraction.unwrap_or_default(), size)?;
    }
    Ok(total)
}

/// `0.digits × size`, which must be whole.
fn share(digits: &str, size: i128) -> Result<i128, DurationFault> {
    digits.bytes().rev().try_fold(0, |carried, digit| {
        let tenfold = i128::from(digit - b'0') * size + carried;
        if tenfold % 10 == 0 { Ok(tenfold / 10) } else { Err(DurationFault::TooFine) }
    })
}
