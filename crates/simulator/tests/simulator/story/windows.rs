//! The windows of a story's queries.

use super::{pick, seconds};
use eywa_model::Duration;
use fastrand::Rng;
use std::fmt;

/// Lengths are in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    Stepped {
        range: i64,
        step: i64,
        offset: i64,
    },
    Sliding {
        range: i64,
    },
    Rows {
        rows: u8,
        step: u8,
    },
    RowsPerRoom {
        rows: u8,
        step: Option<i64>,
    },
    Past {
        from: i64,
        to: i64,
        step: Option<i64>,
    },
    All {
        step: Option<i64>,
    },
    Latest {
        range: Option<i64>,
        step: Option<i64>,
    },
    Session {
        gap: i64,
        per_room: bool,
    },
    /// A day in the zone whose midnight falls within the story.
    LocalDay,
}

impl Window {
    pub(super) fn draw(rng: &mut Rng) -> Self {
        match rng.u8(..10) {
            0..5 => Self::draw_stepped(rng),
            5..8 => Self::Sliding { range: pick(rng, &[2, 3, 5, 8]) },
            8 => Self::Rows { rows: rng.u8(1..5), step: pick(rng, &[1, 1, 2, 3]) },
            _ => Self::RowsPerRoom { rows: rng.u8(1..3), step: None },
        }
    }

    pub(super) fn draw_stepped(rng: &mut Rng) -> Self {
        let (range, step) = pick(rng, &[(2, 2), (3, 3), (5, 5), (6, 2), (9, 3), (5, 2), (2, 4)]);
        Self::Stepped { range, step, offset: pick(rng, &[0, 0, 0, 1]) }
    }

    /// One of the windows for time series.
    pub(super) fn draw_series(rng: &mut Rng) -> Self {
        let (step, (from, to)) =
            (pick(rng, &[None, None, Some(2), Some(5)]), pick(rng, &[(4, 2), (9, 3), (6, 1)]));
        match rng.u8(..12) {
            0..4 => Self::Latest { range: pick(rng, &[None, None, Some(3), Some(8)]), step },
            4..6 => Self::Past { from, to, step },
            6..8 => Self::All { step },
            8..10 => Self::Session { gap: pick(rng, &[1, 2, 4]), per_room: rng.u8(..3) > 0 },
            10 => Self::RowsPerRoom { rows: rng.u8(1..3), step: step.or(Some(3)) },
            _ => Self::LocalDay,
        }
    }

    /// How old a row can be when the window closes on it, if there is such a bound.
    pub fn range(self) -> Option<Duration> {
        match self {
            Self::Stepped { range, .. } | Self::Sliding { range } => Some(range),
            Self::Past { from, .. } => Some(from),
            Self::Latest { range, .. } => range,
            Self::LocalDay => Some(86_400),
            _ => None,
        }
        .map(seconds)
    }

    /// Its step in time.
    pub fn step(self) -> Option<Duration> {
        match self {
            Self::Stepped { step, .. } => Some(step),
            Self::RowsPerRoom { step, .. }
            | Self::Past { step, .. }
            | Self::All { step }
            | Self::Latest { step, .. } => step,
            Self::LocalDay => Some(86_400),
            _ => None,
        }
        .map(seconds)
    }

    /// Whether a row's own time says when it comes and goes, whatever other rows there are.
    pub fn is_by_time(self) -> bool {
        use Window::{Latest, Rows, RowsPerRoom, Session};
        !matches!(self, Rows { .. } | RowsPerRoom { .. } | Latest { .. } | Session { .. })
    }

    /// Whether rows enter one by one, so that those of one time make an instant each.
    pub fn takes_turns(self) -> bool {
        use Window::{Latest, Rows, RowsPerRoom};
        matches!(
            self,
            Rows { .. } | RowsPerRoom { step: None, .. } | Latest { range: None, step: None }
        )
    }

    pub fn starts_from_spool(self) -> bool {
        matches!(self, Self::Latest { .. })
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stepped { range, .. } | Self::Sliding { range } => write!(f, "[RANGE {range}s"),
            Self::Rows { rows, step: 1 } => write!(f, "[ROWS {rows}"),
            Self::Rows { rows, step } => write!(f, "[ROWS {rows} STEP {step}"),
            Self::RowsPerRoom { rows, .. } => write!(f, "[ROWS {rows} PER room"),
            Self::Past { from, to, .. } => write!(f, "[FROM NOW-{from}s TO NOW-{to}s"),
            Self::All { .. } => write!(f, "[ALL"),
            Self::Latest { range: None, .. } => write!(f, "[LATEST PER room"),
            Self::Latest { range: Some(range), .. } => write!(f, "[LATEST PER room RANGE {range}s"),
            Self::Session { gap, per_room: false } => write!(f, "[SESSION {gap}s"),
            Self::Session { gap, .. } => write!(f, "[SESSION {gap}s PER room"),
            Self::LocalDay => write!(f, "[RANGE 1d"),
        }?;
        self.step().map_or(Ok(()), |step| write!(f, " STEP {step}"))?;
        match self {
            Self::Stepped { offset, .. } => write!(f, " OFFSET {offset}s]"),
            Self::LocalDay => write!(f, " ZONE 'Pacific/Kiritimati']"),
            _ => write!(f, "]"),
        }
    }
}
