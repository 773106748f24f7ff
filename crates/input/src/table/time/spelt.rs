//! Times that are neither ISO 8601 nor numbers: by a pattern, or in one of the usual spellings.

use super::{DAY, SECOND, WallTime, offset, two_digits, wall};
use crate::table::cell::Fault;
use jiff::civil;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

/// Spellings that can be read in one way only.
const DATES: [&str; 16] = [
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
    "%Y %b %d",
    "%Y%m%d",
];
/// Such spellings that do not end in the time of day: a month, and what C's `ctime` writes.
const WHOLES: [&str; 2] = ["%Y-%m", "%a %b %d %H:%M:%S %Y"];
const DAY_OR_MONTH_FIRST: [[&str; 2]; 2] = [["%d/%m/%Y", "%m/%d/%Y"], ["%d-%m-%Y", "%m-%d-%Y"]];
const CLOCKS: [&str; 7] =
    ["%I:%M:%S%.f %p", "%I:%M %p", "%I %p", "%H:%M:%S%.f", "%H:%M", "%H.%M.%S%.f", "%Hh%M"];

/// A pattern with no day means the first of the month, or of the year.
pub(super) fn patterned(pattern: &str, text: &[u8]) -> Option<WallTime> {
    let padded = padded_clock(pattern, text);
    let mut parts = BrokenDownTime::parse(pattern, padded.as_deref().unwrap_or(text)).ok()?;
    if let Some(timestamp) = parts.timestamp() {
        return Some((timestamp.as_microsecond(), Some(0)));
    }
    if parts.day().is_none() && parts.to_date().is_err() {
        parts.set_month(parts.month().or(Some(1))).and_then(|()| parts.set_day(Some(1))).ok()?;
    }
    let civil = parts.to_datetime().ok().filter(|civil| civil.year() >= 1000)?;
    Some((wall(civil)?, parts.offset().map(Offset::seconds)))
}

/// Loggers write the time of day as a number, which loses its first zeros: `130` is 01:30, and
/// `%H%M` would read 13:00.
fn padded_clock(pattern: &str, text: &[u8]) -> Option<Vec<u8>> {
    let width: usize = match pattern.rsplit_once(' ')?.1 {
        "%H%M" => 4,
        "%H%M%S" => 6,
        _ => return None,
    };
    let (date, clock) = text.split_at(text.iter().rposition(|byte| *byte == b' ')? + 1);
    let zeros = b"000000".get(..width.checked_sub(clock.len())?)?;
    (!clock.is_empty() && clock.iter().all(u8::is_ascii_digit))
        .then(|| [date, zeros, clock].concat())
}

/// The pattern's date, followed by a time of day in any usual spelling, or by none.
pub(super) fn date_by_pattern(pattern: &str, text: &[u8]) -> Option<WallTime> {
    let clock = ["%H", "%I", "%T", "%R"].iter().filter_map(|part| pattern.find(part)).min();
    let date = pattern[..clock.unwrap_or(pattern.len())].trim_end_matches([' ', 'T', ',']);
    dated(date, &plain_spaces(std::str::from_utf8(text).ok()?))
}

fn dated(pattern: &str, text: &str) -> Option<WallTime> {
    let (parts, length) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
    // `%Y` also reads the `24` of 01.03.24, which is not the year 24.
    let date = parts.to_date().ok().filter(|date| date.year() >= 1000)?;
    let is_compact = pattern.ends_with("%m%d");
    let (day, rest) = text.split_at_checked(length)?;
    let clock = rest.trim_start_matches([' ', 'T', 't', ',', '_', ':', '-']);
    // Only a date of fixed width can have digits straight after it.
    let is_apart = clock.len() < rest.len() || rest.is_empty();
    if (is_compact && day.len() % 2 == 1) || !(is_compact || is_apart) {
        return None;
    }
    // The `-07:00` after a date is more likely an offset than a time of day.
    if rest.starts_with('-') && clock.len() == 5 && !is_compact {
        return None;
    }
    let (micros, offset) = time_of_day(clock, is_apart)?;
    Some((wall(date.to_datetime(civil::Time::midnight()))? + micros, offset))
}

/// The microseconds since midnight. 24:00 is the end of the day.
fn time_of_day(text: &str, is_apart: bool) -> Option<WallTime> {
    if let Some(rest) = text.strip_prefix("24:00") {
        return Some((DAY, offset(rest.strip_prefix(":00").unwrap_or(rest).as_bytes())?));
    }
    let bytes = text.as_bytes();
    let (digits, rest) = bytes.split_at(bytes.iter().take_while(|it| it.is_ascii_digit()).count());
    // Three or five digits have lost a zero, and `100` need not be 10:00. They are not read.
    let clocks: &[&str] = match (digits, offset(rest)) {
        ([], _) if rest.is_empty() => return Some((0, None)),
        (&[ones], Some(None)) if is_apart => return hours(b'0', ones, 0),
        (&[tens, ones], Some(None)) => return hours(tens, ones, 0),
        (&[tens, ones, a, b], Some(offset)) => {
            return hours(tens, ones, two_digits(a, b)?).map(|(micros, _)| (micros, offset));
        }
        ([_, _, _, _, _, _], _) => &["%H%M%S%.f"],
        _ => &CLOCKS,
    };
    clocks.iter().find_map(|clock| {
        let (parts, length) = BrokenDownTime::parse_prefix(clock, text).ok()?;
        let since_midnight = parts.to_time().ok()?.duration_since(civil::Time::midnight());
        Some((since_midnight.as_micros().try_into().ok()?, offset(bytes.get(length..)?)?))
    })
}

fn hours(tens: u8, ones: u8, minutes: i64) -> Option<WallTime> {
    let micros = (two_digits(tens, ones)? * 60 + minutes) * 60 * SECOND;
    (minutes < 60 && micros <= DAY).then_some((micros, None))
}

fn plain_spaces(text: &str) -> String {
    text.trim().replace(['\u{a0}', '\u{202f}'], " ")
}

pub(super) fn usual(text: &str) -> Result<WallTime, Fault> {
    let text = plain_spaces(text);
    for patterns in DAY_OR_MONTH_FIRST {
        match patterns.map(|pattern| dated(pattern, &text)) {
            [Some(one), Some(other)] if one != other => return Err(Fault::DayOrMonth),
            [Some(reading), _] | [_, Some(reading)] => return Ok(reading),
            [None, None] => {}
        }
    }
    let whole = || WHOLES.iter().find_map(|pattern| patterned(pattern, text.as_bytes()));
    DATES.iter().find_map(|pattern| dated(pattern, &text)).or_else(whole).ok_or(Fault::WrongType)
}

/// Writes a year, a month and any of the day, hour, minute and second as ISO 8601. Tells whether the
/// cells are such numbers.
pub(super) fn write_iso<'a>(mut parts: impl Iterator<Item = &'a [u8]>, text: &mut Vec<u8>) -> bool {
    let Some(year @ [b'1' | b'2', _, _, _]) = parts.next() else { return false };
    text.extend_from_slice(year);
    for (mark, least) in [(b'-', b"01"), (b'-', b"01"), (b'T', b"00"), (b':', b"00"), (b':', b"00")]
    {
        let part = parts.next().unwrap_or(least);
        let digits = part.iter().take_while(|byte| byte.is_ascii_digit()).count();
        // Seconds may have a fraction.
        if !(1..=2).contains(&digits) || (digits < part.len() && text.len() < 16) {
            return false;
        }
        text.extend_from_slice(&[mark, b'0'][..3 - digits]);
        text.extend_from_slice(part);
    }
    parts.next().is_none()
}

/// The two values of `time_format` that an ambiguous date may need.
pub(in crate::table) fn both_patterns(text: &str) -> [&'static str; 2] {
    DAY_OR_MONTH_FIRST[usize::from(!text.contains('/'))]
}
