//! The times at which windows close.

use crate::CalendarStep;
use eywa_data::{Duration, Time};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The times `offset + k × size`, for every integer k.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    pub size: Duration,
    pub offset: Duration,
}

/// Steps of a fixed length, or by a calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cadence {
    Even(Step),
    Calendar(CalendarStep),
}

impl Step {
    /// The last step that is not after `time`.
    pub fn floor(self, time: Time) -> Time {
        let since = time.0.saturating_sub(self.offset.0).rem_euclid(self.size.0.max(1));
        time - Duration(since)
    }

    /// The first step that is not before `time`.
    pub fn ceil(self, time: Time) -> Time {
        self.after(time - Duration(1))
    }

    /// The first step after `time`.
    pub fn after(self, time: Time) -> Time {
        self.floor(time) + self.size
    }

    /// The longest steps that include these, and divide `length`.
    #[must_use]
    pub fn dividing(self, length: Duration) -> Self {
        let (mut size, mut rest) = (self.size.0, length.0);
        while rest != 0 {
            (size, rest) = (rest, size % rest);
        }
        let size = size.abs().max(1);
        Self { size: Duration(size), offset: Duration(self.offset.0.rem_euclid(size)) }
    }
}

impl From<Step> for Cadence {
    fn from(step: Step) -> Self {
        Self::Even(step)
    }
}

impl Cadence {
    /// The last step that is not after `time`.
    #[inline]
    pub fn floor(self, time: Time) -> Time {
        match self {
            Self::Even(step) => step.floor(time),
            Self::Calendar(step) => step.floor(time),
        }
    }

    /// The first step that is not before `time`.
    #[inline]
    pub fn ceil(self, time: Time) -> Time {
        self.after(time - Duration(1))
    }

    /// The first step after `time`.
    #[inline]
    pub fn after(self, time: Time) -> Time {
        match self {
            Self::Even(step) => step.after(time),
            Self::Calendar(step) => step.after(time),
        }
    }

    /// No step is longer than this.
    pub fn longest(self) -> Duration {
        match self {
            Self::Even(step) => step.size,
            Self::Calendar(step) => step.period.longest(),
        }
    }
}

/// What follows STEP in a query.
impl fmt::Display for Cadence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Even(Step { size, offset: Duration::ZERO }) => size.fmt(f),
            Self::Even(Step { size, offset }) => write!(f, "{size} OFFSET {offset}"),
            Self::Calendar(step) => write!(f, "{} ZONE {:?}", step.period, step.zone),
        }
    }
}
