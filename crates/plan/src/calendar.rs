//! Days, weeks, months and years in a time zone.
//!
//! The arithmetic is on the numbers of local days, counted from 1970-01-01. Beyond the years that
//! the calendar has, a day begins at `Time::START` or at `Time::END`.

use crate::Step;
use eywa_data::{Duration, Time};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Mutex, PoisonError};

const DAY: Duration = Duration::from_secs(86_400);
const EPOCH: Date = Date::constant(1970, 1, 1);
/// The number of the first Monday of 1970.
const FIRST_MONDAY: i64 = 4;
/// The days that lie well within the years −9999 to 9999.
const DAYS: std::ops::RangeInclusive<i64> = -4_370_000..=2_932_000;

/// A length by the calendar. A year is twelve months.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Period {
    Days(u32),
    Weeks(u32),
    Months(u32),
}

/// The local midnights that are whole periods from 1970, or for weeks from its first Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CalendarStep {
    pub period: Period,
    pub zone: Zone,
}

/// A zone of the IANA database. It compares and travels as its name.
#[derive(Clone, Copy)]
pub struct Zone(&'static ZoneRules);

struct ZoneRules {
    name: String,
    rules: TimeZone,
    grain: Step,
}

fn date(day: i64) -> Date {
    EPOCH.saturating_add(Span::new().days(day.clamp(*DAYS.start(), *DAYS.end())))
}

fn number(date: Date) -> i64 {
    date.duration_since(EPOCH).as_hours() / 24
}

/// The day so many months later. A day that the month lacks is its last.
fn add_months(day: i64, months: i64) -> i64 {
    number(date(day).saturating_add(Span::new().months(months.clamp(-239_976, 239_976))))
}

impl Period {
    /// It is never longer than this, whatever the clocks do.
    pub fn longest(self) -> Duration {
        let days = match self {
            Self::Months(months) => 366 * i64::from(months / 12) + 31 * i64::from(months % 12),
            _ => self.move_day(0, 1),
        };
        Duration(DAY.0.saturating_mul(days + 1))
    }

    /// Whether it is never longer than `other`.
    pub(crate) fn fits_in(self, other: Self) -> bool {
        match (self, other) {
            (Self::Months(own), Self::Months(other)) => own <= other,
            (Self::Months(_), _) => false,
            (_, Self::Months(other)) => self.move_day(0, 1) <= 28 * i64::from(other),
            _ => self.move_day(0, 1) <= other.move_day(0, 1),
        }
    }

    /// The day that is this period later, or with a negative `sign` earlier.
    fn move_day(self, day: i64, sign: i64) -> i64 {
        match self {
            Self::Days(days) => day + sign * i64::from(days),
            Self::Weeks(weeks) => day + sign * 7 * i64::from(weeks),
            Self::Months(months) => add_months(day, sign * i64::from(months)),
        }
    }

    /// The last day, up to `day`, on which one of these periods begins.
    fn begin(self, day: i64) -> i64 {
        match self {
            Self::Days(days) => day - day.rem_euclid(days.max(1).into()),
            Self::Weeks(weeks) => {
                day - (day - FIRST_MONDAY).rem_euclid(7 * i64::from(weeks.max(1)))
            }
            Self::Months(months) => {
                let first = date(day).first_of_month();
                let month = (i64::from(first.year()) - 1970) * 12 + i64::from(first.month()) - 1;
                add_months(number(first), -month.rem_euclid(months.max(1).into()))
            }
        }
    }

    /// The first day after `day` on which one begins.
    fn next_begin(self, day: i64) -> i64 {
        self.move_day(self.begin(day), 1).max(day + 1)
    }
}

impl Zone {
    /// The zone with this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        // The database has some six hundred zones, so each can be kept for good.
        static KNOWN: Mutex<BTreeMap<String, Zone>> = Mutex::new(BTreeMap::new());
        let rules = eywa_functions::time_zone(name)?;
        let name = rules.iana_name().unwrap_or(name).to_owned();
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || {
            Self(Box::leak(Box::new(ZoneRules {
                grain: grain_of(&rules),
                name: name.clone(),
                rules,
            })))
        };
        Some(*known.entry(name.clone()).or_insert_with(new))
    }

    /// Every midnight is one of these steps.
    pub(crate) fn grain(self) -> Step {
        self.0.grain
    }

    /// The first moment of a day.
    fn midnight(self, day: i64) -> Time {
        let moment = self.0.rules.to_timestamp(date(day).into()).ok();
        match moment.filter(|_| DAYS.contains(&day)) {
            Some(moment) => self.0.grain.floor(Time(moment.as_microsecond())),
            None if day < 0 => Time::START,
            None => Time::END,
        }
    }

    fn day_of(self, time: Time) -> i64 {
        let in_utc = time.0.div_euclid(DAY.0).clamp(*DAYS.start(), *DAYS.end());
        let has_begun = |day: &i64| self.midnight(*day) <= time;
        [in_utc + 1, in_utc].into_iter().find(has_begun).unwrap_or(in_utc - 1)
    }

    /// The midnight that is `period` before this one.
    pub(crate) fn earlier(self, midnight: Time, period: Period) -> Time {
        self.midnight(period.move_day(self.day_of(midnight), -1))
    }

    /// The time of the day that is `period` later, as far into that day as `time` is into its own.
    pub(crate) fn later(self, time: Time, period: Period) -> Time {
        let day = self.day_of(time);
        let later = period.move_day(day, 1);
        let last_moment = self.midnight(later + 1) - Duration(1);
        (self.midnight(later) + (time - self.midnight(day))).min(last_moment)
    }
}

/// The longest steps, of at most a day, that divide all the zone's offsets since 1973. Some earlier
/// ones are local mean times, and the midnights of those years are rounded.
fn grain_of(rules: &TimeZone) -> Step {
    let [from, until] = [94_694_400, 4_102_444_800].map(|second| Timestamp::constant(second, 0));
    let changes = rules.following(from).take_while(|change| change.timestamp() < until);
    let offsets = changes.map(|change| change.offset()).chain([rules.to_offset(from)]);
    offsets.fold(Step { size: DAY, offset: Duration::ZERO }, |grain, offset| {
        grain.dividing(Duration::from_secs(offset.seconds().into()))
    })
}

impl CalendarStep {
    pub(crate) fn floor(self, time: Time) -> Time {
        self.zone.midnight(self.period.begin(self.zone.day_of(time)))
    }

    pub(crate) fn after(self, time: Time) -> Time {
        self.zone.midnight(self.period.next_begin(self.zone.day_of(time)))
    }

    /// The first step whose `range` begins after `time`.
    pub(crate) fn first_without(self, time: Time, range: Period) -> Time {
        let day = self.zone.day_of(time);
        let mut step = self.period.next_begin(range.move_day(day, 1));
        // Up to four days of a month reach back to the last day of a shorter one.
        while range.move_day(step, -1) <= day && DAYS.contains(&step) {
            step = self.period.next_begin(step);
        }
        self.zone.midnight(step)
    }
}

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Zone {}

impl Hash for Zone {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.name.hash(state);
    }
}

impl Zone {
    pub fn name(self) -> &'static str {
        &self.0.name
    }
}

impl fmt::Debug for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.name())
    }
}

impl Serialize for Zone {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Zone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::named(&String::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("the time zone is not known here"))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Days(days) => write!(f, "P{days}D"),
            Self::Weeks(weeks) => write!(f, "P{weeks}W"),
            Self::Months(months) if months % 12 == 0 => write!(f, "P{}Y", months / 12),
            Self::Months(months) => write!(f, "P{months}M"),
        }
    }
}
