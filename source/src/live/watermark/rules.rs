//! The settings that say how time goes on a live stream.

use eywa_input::Supply;
use eywa_model::{Duration, Pace};

/// What moves a live stream's progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Rows are stamped on arrival, and progress is the clock.
    Arrival,
    /// The newest row's time, moved on by the clock since it arrived, less `lateness`.
    Clocked { lateness: Duration },
    /// The newest row's time, less `lateness`.
    Data { lateness: Duration },
    /// Only [`Publisher::progress`](crate::Publisher::progress).
    Told,
    /// As `Told`, but close behind the clock. Rows may be fetched long after their time, so a query
    /// sees those whose time is after its registration. They come in order, and so do their losses.
    Confirmed,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub timing: Timing,
    /// A row that arrives this much and `lateness` behind the clock sets no pace.
    pub max_lag: Duration,
    /// `None` for rows that come from code.
    pub supply: Option<Supply>,
}

impl Timing {
    pub(crate) fn pace(self) -> Pace {
        match self {
            Self::Arrival | Self::Clocked { .. } | Self::Confirmed => Pace::Clocked,
            Self::Data { .. } | Self::Told => Pace::Data,
        }
    }

    /// Whether the times of rows move progress, and so are judged by the clock.
    pub(crate) fn follows_rows(self) -> bool {
        matches!(self, Self::Clocked { .. } | Self::Data { .. })
    }
}
