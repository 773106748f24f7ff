//! The kinds of window, and the arithmetic of steps.

use eywa_data::{Duration, Time};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Window {
    /// `[RANGE r]`: the rows in (t − r, t], evaluated whenever one comes or goes.
    Sliding { range: Duration },
    /// `[RANGE r STEP s OFFSET d]`: the rows in [t − r, t), evaluated at each step.
    Stepped { range: Duration, step: Step },
    /// `[ROWS n STEP m]`, or with `per` the last n rows for each value of that column.
    /// `step` is `None` where the query has no STEP, and then counts as 1.
    Count { rows: u64, step: Option<u64>, per: Option<String> },
}

/// The times `offset + k × size`, for every integer k.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    pub size: Duration,
    pub offset: Duration,
}

impl Window {
    /// The shortest window. It passes each row on as an event, and holds it no longer.
    pub const MOMENT: Self = Self::Sliding { range: Duration(1) };

    /// The range of a time window.
    pub fn range(&self) -> Option<Duration> {
        match self {
            Self::Sliding { range } | Self::Stepped { range, .. } => Some(*range),
            Self::Count { .. } => None,
        }
    }

    /// Whether the query wrote a STEP, which makes RSTREAM its default.
    pub fn has_step(&self) -> bool {
        matches!(self, Self::Stepped { .. } | Self::Count { step: Some(_), .. })
    }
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
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sliding { range } => write!(f, "[RANGE {range}")?,
            Self::Stepped { range, step } => {
                write!(f, "[RANGE {range} STEP {}", step.size)?;
                if step.offset != Duration::ZERO {
                    write!(f, " OFFSET {}", step.offset)?;
                }
            }
            Self::Count { rows, step, per } => {
                write!(f, "[ROWS {rows}")?;
                if let Some(step) = step {
                    write!(f, " STEP {step}")?;
                }
                if let Some(column) = per {
                    write!(f, " PER {column}")?;
                }
            }
        }
        f.write_str("]")
    }
}
