//! What a spool knows of its stream after a commit.

use crate::live::{Timeline, Waiting};
use eywa_model::{Gap, Time, TimedRows};
use serde::{Deserialize, Serialize};

/// All that is needed to go on after one commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SpoolHead {
    /// Tells this log from an earlier one of the same stream.
    pub id: u32,
    /// The log's first position ever.
    pub origin: u64,
    /// When this run of the node opened the log. It is later for each run.
    pub opened: Time,
    /// The log has had all rows from this event time on.
    pub begun: Time,
    pub rewind: Option<Rewind>,
    /// The input's own state.
    pub checkpoint: Option<Vec<u8>>,
    pub commit: CommitHead,
}

/// What each commit says besides its rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CommitHead {
    /// The commit's rows have the positions `first..next`.
    pub first: u64,
    pub next: u64,
    /// Its clock is when the rows arrived.
    pub timeline: Timeline,
    /// Of all rows before `next`, whether or not they are still kept.
    pub reach: Reach,
    pub notes: Notes,
}

/// What few commits have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Notes {
    /// The break in the input that this commit stands for. It takes one position.
    pub gap: Option<Gap>,
    /// The rows that this commit sets aside, because they are far ahead of the clock.
    pub aside: TimedRows,
    /// All rows that have been set aside and still wait.
    pub waiting: Option<Waiting>,
    /// The time of a row that jumped ahead, and has not been confirmed.
    pub jump: Option<Time>,
}

/// Where a stream's time last started anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rewind {
    pub time: Time,
    pub position: u64,
}

/// The last arrival and the latest due time of some rows. It tells whom they concern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reach {
    pub arrived: Time,
    pub due: Time,
}

impl SpoolHead {
    /// That of a log which begins now.
    pub fn new(now: Time) -> Self {
        // Counting from the clock keeps positions rising, even if a spool is lost.
        let origin = now.0.max(1).cast_unsigned();
        let (timeline, notes) = (Timeline::new(), Notes::default());
        let commit =
            CommitHead { first: origin, next: origin, timeline, reach: Reach::NONE, notes };
        let (rewind, checkpoint) = (None, None);
        Self { id: origin as u32, origin, opened: now, begun: now, rewind, checkpoint, commit }
    }

    /// The first position that readers may get.
    pub fn floor(&self) -> u64 {
        self.rewind.map_or(self.origin, |rewind| rewind.position.max(self.origin))
    }

    /// Lets `begun` go back to the rows that were not late, as it does for a stream of old data.
    pub fn note_rows(&mut self, rows: &TimedRows) {
        let is_earlier = |row: &usize| rows.times[*row] < self.begun;
        let earliest = (0..rows.len()).filter(is_earlier).map(|row| rows.due(row)).min();
        self.begun = earliest.map_or(self.begun, |earliest| earliest.min(self.begun));
    }
}

impl Reach {
    pub const NONE: Self = Self { arrived: Time::START, due: Time::START };

    pub fn extend(&mut self, arrived: Time, due: Time) {
        (self.arrived, self.due) = (self.arrived.max(arrived), self.due.max(due));
    }

    /// Whether one of the rows may have arrived at `since` or later, and be due at `from` or later.
    pub fn concerns(self, since: Time, from: Time) -> bool {
        self != Self::NONE && self.arrived >= since && self.due >= from
    }
}
