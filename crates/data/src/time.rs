//! Points and lengths of time, in microseconds. Arithmetic saturates, so `Time::END` stays the end.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::{Add, Sub};

/// Microseconds since 1970-01-01T00:00:00Z.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Time(pub i64);

/// A length of time in microseconds.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Duration(pub i64);

impl Time {
    /// Before every row: the progress of a stream that has promised nothing.
    pub const START: Self = Self(i64::MIN);
    /// After every row: the progress of a stream that has ended.
    pub const END: Self = Self(i64::MAX);

    /// The wall clock: the system's, unless a simulator stands in.
    pub fn now() -> Self {
        match eywa_clock::wall().duration_since(std::time::UNIX_EPOCH) {
            Ok(after) => Self(0) + Duration::from_std(after),
            Err(before) => Self(0) - Duration::from_std(before.duration()),
        }
    }

    /// The next microsecond.
    #[must_use]
    pub fn next(self) -> Self {
        self + Duration(1)
    }

    /// The calendar date and time in UTC, within the years 0 to 9999.
    pub fn civil(self) -> Option<jiff::civil::DateTime> {
        let timestamp = jiff::Timestamp::from_microsecond(self.0).ok()?;
        Some(jiff::tz::Offset::UTC.to_datetime(timestamp)).filter(|civil| civil.year() >= 0)
    }
}

impl Duration {
    pub const ZERO: Self = Self(0);

    pub const fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(1_000))
    }

    pub const fn from_secs(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1_000_000))
    }

    /// For time that has passed.
    pub fn from_std(length: std::time::Duration) -> Self {
        Self(length.as_micros().try_into().unwrap_or(i64::MAX))
    }

    /// For sleeping and time-outs. A negative length gives zero.
    pub fn to_std(self) -> std::time::Duration {
        std::time::Duration::from_micros(self.0.max(0).unsigned_abs())
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.0))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.0))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration(self.0.saturating_sub(earlier.0))
    }
}

/// The canonical form of an `xsd:dateTime` in UTC.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use oxsdatatypes::{DateTime, DayTimeDuration, Decimal};
        if let Some(civil) = self.civil() {
            return write!(f, "{civil}Z");
        }
        let far = || {
            let epoch: DateTime = "1970-01-01T00:00:00Z".parse().ok()?;
            let seconds = Decimal::new(self.0.into(), 6).ok()?;
            epoch.checked_add_day_time_duration(DayTimeDuration::new(seconds))
        };
        far().ok_or(fmt::Error)?.fmt(f)
    }
}

/// In the largest unit that divides it, as a query would spell it: `90s`, `2h`.
impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(i64, &str); 5] = [
            (86_400_000_000, "d"),
            (3_600_000_000, "h"),
            (60_000_000, "m"),
            (1_000_000, "s"),
            (1_000, "ms"),
        ];
        match UNITS.iter().find(|(size, _)| self.0 % size == 0) {
            _ if self.0 == 0 => f.write_str("0s"),
            Some((size, unit)) => write!(f, "{}{unit}", self.0 / size),
            None => write!(f, "PT{}.{:06}S", self.0 / 1_000_000, (self.0 % 1_000_000).abs()),
        }
    }
}
