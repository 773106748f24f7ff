//! Reads a series of times quickly, by what each has in common with the one before.

use super::likeness::Likeness;
use super::{DAY, SECOND, Spelling, TimeFormat, WallTime};
use super::{epoch_unit, is_compact, offset, scaled, two_digits, wall};
use crate::table::cell::Fault;
use crate::table::digits;
use crate::table::grid::Cell;
use eywa_model::Time;
use jiff::civil::Date;
use jiff::tz::{AmbiguousOffset, TimeZone};

const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

/// What is remembered of the earlier times of a series.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recent {
    /// An ISO time's text up to its minute, and that minute's start.
    minute: Option<([u8; 16], i64)>,
    /// An ISO date's text, and its midnight.
    day: Option<([u8; 10], i64)>,
    /// A time in any other spelling, and how it reads.
    other: Vec<u8>,
    reading: Option<WallTime>,
    /// Its midnight, if the time of day at its end can be read alone. `None` until that is tried.
    midnight: Option<Option<WallTime>>,
    /// An hour on the wall clock in which the zone has one offset, and that offset.
    hour: Option<(i64, i32)>,
    likeness: Likeness,
    /// Whether its numbers count from the epoch, or are dates such as `20240501`. Some numbers can be
    /// both, so the first one settles that.
    counts_from_epoch: Option<bool>,
}

impl TimeFormat {
    /// The time in a cell, which need not be trimmed.
    #[inline(always)]
    pub(crate) fn cell_time(&self, cell: Cell<'_>, recent: &mut Recent) -> Result<Time, Fault> {
        match recent.likeness.micros(cell) {
            Some(micros) => Ok(Time(recent.likeness.start + micros)),
            None => self.unlike_time(cell.trimmed(), recent),
        }
    }

    #[inline(never)]
    fn unlike_time(&self, cell: Cell<'_>, recent: &mut Recent) -> Result<Time, Fault> {
        let minute = recent.minute;
        let time = self.next_time(cell.bytes(), recent)?;
        // A pattern is of use only where a minute has several times.
        if minute == recent.minute
            && matches!(self.spelling, Spelling::Usual)
            && let Some((wall, offset)) = recent.iso(cell.bytes())
            && (offset.is_some() || self.zone.is_none() || recent.offset_at(wall).is_some())
        {
            recent.likeness = Likeness::of(cell, time).unwrap_or_default();
        }
        Ok(time)
    }

    /// Gives what [`time`](Self::time) does, but reads all numbers of a series alike.
    #[inline(always)]
    pub(crate) fn next_time(&self, text: &[u8], recent: &mut Recent) -> Result<Time, Fault> {
        let quick = match self.spelling {
            Spelling::Usual => recent.iso(text).or_else(|| {
                let reading = epoch(text, epoch_unit(text, text.len())?)?;
                recent.counts_from_epoch = Some(true);
                Some(reading)
            }),
            Spelling::Epoch(unit) => epoch(text, unit).or_else(|| recent.iso(text)),
            _ => None,
        };
        let (wall, offset) = match quick {
            Some(reading) => reading,
            None => self.read_other(text, recent)?,
        };
        let offset = match (offset, &self.zone) {
            (Some(offset), _) => offset,
            (None, None) => 0,
            (None, _) if let Some(offset) = recent.offset_at(wall) => offset,
            (None, Some(zone)) => {
                recent.hour = steady_hour(zone, wall);
                self.offset_in(zone, wall)?
            }
        };
        Ok(Time(wall - i64::from(offset) * SECOND))
    }

    #[inline(never)]
    fn read_other(&self, text: &[u8], recent: &mut Recent) -> Result<WallTime, Fault> {
        let text = super::without_zero_decimals(text);
        let is_short_number = (1..=10).contains(&text.len()) && text.iter().all(u8::is_ascii_digit);
        if is_short_number && matches!(self.spelling, Spelling::Usual) {
            let is_date = is_compact(text);
            if *recent.counts_from_epoch.get_or_insert(!is_date) {
                return scaled(text, 1000 * SECOND).map(|it| (it, Some(0))).ok_or(Fault::WrongType);
            } else if !is_date {
                return Err(Fault::WrongType);
            }
        }
        if let Some(reading) = recent.reading.filter(|_| recent.other == text) {
            return Ok(reading);
        }
        let known = split_clock(&recent.other).map(|(date, _)| (date, recent.other.len()));
        let same_day = split_clock(text).filter(|(date, _)| known == Some((date, text.len())));
        if let Some((date, clock)) = same_day
            && let Some((midnight, offset)) =
                *recent.midnight.get_or_insert_with(|| self.midnight(date, text.len() - date.len()))
        {
            return Ok((midnight + clock, offset));
        }
        let reading = self.read(text)?;
        recent.midnight = recent.midnight.filter(|_| same_day.is_some());
        recent.reading = Some(reading);
        text.clone_into(&mut recent.other);
        Ok(reading)
    }

    /// The start of a date, if some trials show that the `len` bytes after it count from there.
    fn midnight(&self, date: &[u8], len: usize) -> Option<WallTime> {
        let mut trials =
            [b"00:00:00", b"01:02:03", b"12:34:56", b"23:59:59"].into_iter().map(|clock| {
                let text = [date, &clock[..len]].concat();
                let (wall, offset) = self.read(&text).ok()?;
                Some((wall - split_clock(&text)?.1, offset))
            });
        let first = trials.next()??;
        trials
            .all(|other| other == Some(first))
            .then_some(first)
            .filter(|(wall, _)| wall % DAY == 0)
    }
}

impl Recent {
    /// An `xsd:dateTime` in UTC with at most six decimals, unless it is at an end of the calendar.
    pub fn utc(&mut self, text: &[u8]) -> Option<Time> {
        let is_plain = match text.get(19..)? {
            [b'.', digits @ .., b'Z'] => digits.len() <= 6 && digits.iter().all(u8::is_ascii_digit),
            rest => rest == b"Z",
        };
        let is_usual = matches!(text[0], b'1' | b'2') && text[10] == b'T' && text[11..13] != *b"24";
        (is_plain && is_usual).then(|| self.iso(text))?.map(|(wall, _)| Time(wall))
    }

    #[inline(always)]
    fn offset_at(&self, wall: i64) -> Option<i32> {
        self.hour.filter(|(hour, _)| (*hour..hour + HOUR).contains(&wall)).map(|(_, offset)| offset)
    }

    /// `2024-03-01T10:00:00`, with any fraction and offset.
    #[inline(always)]
    pub(super) fn iso(&mut self, text: &[u8]) -> Option<WallTime> {
        let (head, &[b':', tens, ones, ref rest @ ..]) = text.split_first_chunk()? else {
            return None;
        };
        let start = match &self.minute {
            Some((known, start)) if known == head => *start,
            _ => self.begin_minute(head)?,
        };
        let mut wall = start + two_digits(tens, ones).filter(|second| *second < 60)? * SECOND;
        let mut rest = rest;
        if let [b'.', a @ b'0'..=b'9', b, c, ref end @ ..] = *rest
            && matches!(end, [] | [b'Z'])
            && let Some(millis) = two_digits(b, c)
        {
            (wall, rest) = (wall + (i64::from(a - b'0') * 100 + millis) * 1000, end);
        }
        match rest {
            [] => Some((wall, None)),
            b"Z" => Some((wall, Some(0))),
            _ => with_fraction_and_offset(wall, rest),
        }
    }

    fn begin_minute(&mut self, head: &[u8; 16]) -> Option<i64> {
        if [head[4], head[7], head[13]] != *b"--:" || !matches!(head[10], b'T' | b' ') {
            return None;
        }
        let at = |index: usize| two_digits(head[index], head[index + 1]);
        let midnight = match self.day {
            Some((known, midnight)) if head.starts_with(&known) => midnight,
            _ => {
                let date = Date::new((at(0)? * 100 + at(2)?) as i16, at(5)? as i8, at(8)? as i8);
                self.day.insert((*head.first_chunk()?, wall(date.ok()?.into())?)).1
            }
        };
        let minutes = at(11)? * 60 + at(14).filter(|minute| *minute < 60)?;
        // 24:00 is the end of the day.
        (minutes <= 24 * 60).then(|| self.minute.insert((*head, midnight + minutes * MINUTE)).1)
    }
}

fn with_fraction_and_offset(mut wall: i64, mut rest: &[u8]) -> Option<WallTime> {
    if let [b'.' | b',', b'0'..=b'9', ..] = rest {
        rest = &rest[1..];
        let mut worth = SECOND;
        while let [digit @ b'0'..=b'9', more @ ..] = rest {
            worth /= 10;
            wall += i64::from(digit - b'0') * worth;
            rest = more;
        }
    }
    Some((wall, if rest.is_empty() { None } else { offset(rest)? }))
}

/// A whole number of 9 to 16 digits since the epoch, in units of `unit` nanoseconds, or one of 19
/// digits that counts nanoseconds.
#[inline(always)]
fn epoch(text: &[u8], unit: i64) -> Option<WallTime> {
    let (text, unit) = match text {
        [micros @ .., b'0'..=b'9', b'0'..=b'9', b'0'..=b'9']
            if unit == 1 && micros.len() == 16 && micros[0] < b'9' =>
        {
            (micros, 1000)
        }
        _ => (text, unit),
    };
    let micros = digits::long_number(text)?.checked_mul(unit / 1000)?;
    (unit >= 1000 && super::RANGE.contains(&micros)).then_some((micros, Some(0)))
}

/// A text that ends in ` 14:05:09` or ` 14:05`: what stands before the digits, and their microseconds.
fn split_clock(text: &[u8]) -> Option<(&[u8], i64)> {
    let (len, [hour, minute, second]) = match *text {
        [.., b' ', a, b, b':', c, d, b':', e, f] => (8, [(a, b), (c, d), (e, f)]),
        [.., b' ', a, b, b':', c, d] => (5, [(a, b), (c, d), (b'0', b'0')]),
        _ => return None,
    };
    let below = |limit: i64, (tens, ones)| two_digits(tens, ones).filter(|value| *value < limit);
    let clock = below(24, hour)? * HOUR + below(60, minute)? * MINUTE + below(60, second)? * SECOND;
    Some((&text[..text.len() - len], clock))
}

/// The start of the hour of `wall`, and the zone's offset, unless the clocks change in that hour.
fn steady_hour(zone: &TimeZone, wall: i64) -> Option<(i64, i32)> {
    let offset_at = |wall| match zone.to_ambiguous_timestamp(Time(wall).civil()?).offset() {
        AmbiguousOffset::Unambiguous { offset } => Some(offset.seconds()),
        _ => None,
    };
    let start = wall - wall.rem_euclid(HOUR);
    let offset = offset_at(start)?;
    (offset_at(start + HOUR - 1)? == offset).then_some((start, offset))
}
