//! The terms on which a query runs, apart from what it asks.

use eywa_model::{Duration, Program, Time, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// `None` where only rows move time on.
    pub live: Option<Live>,
    pub resume: Option<Resume>,
    /// The most bytes that its windows and operators may hold.
    pub memory_limit: usize,
    /// A later run may not get the same rows, so it has to be told what this one has reported.
    pub keeps_results: bool,
}

/// For a query with a stream that follows a clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Live {
    /// When it was registered.
    pub since: Time,
    /// Report before the windows are full.
    pub partial: bool,
    /// It also has streams that follow no clock, whose earlier rows make no instants.
    pub beside_recorded: bool,
}

/// For a query that takes over from an earlier run of itself, and is fed old rows again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resume {
    /// The earlier run has reported all instants before this.
    pub at: Time,
    /// It had evaluated one, and the replay may start too late to show that.
    pub had_started: bool,
}

impl Terms {
    /// When a live query that needs full windows has them.
    pub fn full_at(&self, program: &Program) -> Option<Time> {
        let since = self.live.filter(|_| program.needs_full_windows)?.since;
        let afterlife = program.plan.event_retention();
        let full = program.windows.iter().filter_map(|(_, window)| match window {
            Window::Sliding { range } => Some(since + *range),
            // A window over its results has steps of its own, which may come sooner.
            Window::Stepped { range, .. } if afterlife > Duration::ZERO => Some(since + *range),
            Window::Stepped { range, step } => Some(step.ceil(since + *range)),
            Window::Count { .. } => None,
        });
        Some(full.max()? + afterlife)
    }
}
