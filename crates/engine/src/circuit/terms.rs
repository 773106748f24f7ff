//! The terms on which a query runs, apart from what it asks.

use crate::physical::{Lowered, lower};
use crate::updates::Instant;
use eywa_model::{Changes, Duration, Program, Time, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueryTerms {
    /// `None` where only rows move time on.
    pub live: Option<LiveTerms>,
    pub resume: Option<Resume>,
    /// It has no instant after this.
    pub until: Time,
    /// The most bytes that its windows and operators may hold.
    pub memory_limit: usize,
    /// A later run may not get the same rows, so it has to be told what this one has reported.
    pub keeps_results: bool,
    /// A snapshot of it may be taken. Otherwise a later run reads all rows again, and so this one
    /// keeps nothing for a snapshot's sake, and its workers may hold any of its state.
    pub is_saved: bool,
    /// Rows may come in another order than that of their times.
    pub has_late_rows: bool,
    /// A report may have to say that rows came late, are lost or are missing.
    pub may_mark: bool,
    /// Every instant makes a report, even one with nothing in it.
    pub reports_empty: bool,
}

/// For a query with a stream that follows a clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LiveTerms {
    /// When it was registered.
    pub since: Time,
    /// Report before the windows are full.
    pub partial: bool,
    /// It also gets rows from before its registration, which make no instants.
    pub has_earlier_rows: bool,
    /// It begins with earlier rows, as a run over a file would, and so waits for no window to fill.
    pub has_history: bool,
}

/// For a query that takes over from an earlier run of itself, and is fed old rows again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resume {
    /// The earlier run has reported all instants before this time, and so many `turns` of it.
    pub at: Time,
    pub turns: u32,
    /// It had evaluated one, and the replay may start too late to show that.
    pub had_started: bool,
}

/// What a query that leaves a circuit has reported, so that another can go on from there.
#[derive(Clone, Debug)]
pub struct Parting {
    /// As in [`Resume`].
    pub at: Time,
    pub turns: u32,
    /// What its reports add up to, if they tell what goes and its terms say to keep that.
    pub results: Option<Changes>,
}

impl Default for QueryTerms {
    fn default() -> Self {
        Self {
            live: None,
            resume: None,
            until: Time::END,
            memory_limit: usize::MAX,
            keeps_results: false,
            is_saved: true,
            has_late_rows: false,
            may_mark: true,
            reports_empty: false,
        }
    }
}

impl QueryTerms {
    /// When a live query that needs full windows has them.
    pub fn full_at(&self, program: &Program) -> Option<Time> {
        let since = self.live.filter(|live| program.needs_full_windows && !live.has_history)?.since;
        let retention = program.plan.event_retention();
        let full = program.windows.iter().filter_map(|(_, window)| match window {
            // A window over its results has steps of its own, which may come sooner.
            Window::Stepped { range, .. } if retention > Duration::ZERO => Some(since + *range),
            _ => window.full_at(since),
        });
        Some(full.max()? + retention)
    }

    pub(crate) fn lower(&self, program: &Program) -> Lowered {
        let full = self.full_at(program).unwrap_or(Time::START);
        lower(program, self, self.not_before(full))
    }

    /// It is not evaluated before this time, if its windows are full at `full`.
    #[inline]
    pub(super) fn not_before(&self, full: Time) -> Time {
        self.live.map_or(Time::START, |live| {
            let is_gated = live.has_earlier_rows && !live.has_history;
            let since = if is_gated { live.since } else { Time::START };
            since.max(if live.partial { Time::START } else { full })
        })
    }

    /// The instants before this were an earlier run's to report.
    pub(super) fn silent_until(&self) -> Instant {
        self.resume.map_or(Instant::START, |resume| Instant { time: resume.at, turn: resume.turns })
    }
}
