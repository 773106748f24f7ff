//! All that the service remembers of one query, apart from its registration and its reports.
//!
//! A ledger changes only by taking in the log's frames in their order, both as they are written
//! and when they are read after a restart. So it is always what the log says.

use super::record::{ReportCommit, Tally, has_content};
use super::standing::Standing;
use eywa_log::Offset;
use eywa_model::{Iri, Report, Time};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::sync::Arc;

/// Reports that an output has not delivered may take this many times the usual room.
pub(super) const BACKLOG: u64 = 16;
/// Old reports are deleted in about this many steps.
const STEPS: u64 = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub position: Position,
    /// The streams that its labels have matched.
    pub members: Vec<Iri>,
    pub tally: Tally,
    /// The time of its first report.
    pub first_report: Option<Time>,
    /// The sum of its reports, if it reports changes and the sum is known.
    pub standing: Option<Standing>,
    /// One for each output, in their order.
    pub deliveries: Vec<Delivery>,
    /// Where the reports lie that are kept, oldest first.
    pub(super) extents: VecDeque<Extent>,
    /// The end of the reports that are no longer kept.
    pub evicted: ReportsEnd,
    pub(super) bytes: u64,
    #[serde(skip)]
    pub is_dropped: bool,
}

/// How far a query has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Position {
    /// When the query was registered. It goes back if that time was read from a wrong clock.
    pub registered: Time,
    /// Every report before this time has been made.
    pub progress: Option<Time>,
    pub corrected_until: Option<Time>,
    /// The time to which it last went back, because a wrong clock had come right, and how many
    /// elements its stream had by then.
    pub rewound: Option<(Time, u64)>,
    pub finished: bool,
}

/// How far one output has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Delivery {
    /// Tells it from an earlier output to the same receiver, whose numbers mean something else.
    pub identity: u64,
    /// The latest report that the receiver took.
    pub delivered: u64,
    /// Each report up to here was delivered, set aside or lost, or is not for the output.
    pub handled: Tally,
    pub lost: u64,
    /// The output gets nothing yet, because the query still reports on the time before its
    /// registration.
    pub skips_history: bool,
    /// The results that stood when the output began, and their columns. They go before all
    /// reports, so that the changes which it gets add up.
    pub opening: Option<(Arc<[String]>, Report)>,
}

/// Successive commits of one query in one segment. Other queries' frames lie between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Extent {
    pub segment: u64,
    /// Where its first and its last frame begin, and the tally before each.
    pub first: (u64, Tally),
    pub last: (u64, Tally),
    pub end: ReportsEnd,
    pub bytes: u64,
}

/// The end of some reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ReportsEnd {
    pub tally: Tally,
    /// When the last of them was stored, and its own time.
    pub stored_at: Time,
    pub time: Time,
}

impl Ledger {
    /// That of a new query, whose first report follows the one with the number `reports`.
    pub fn new(registered: Time, reports: u64) -> Self {
        let tally = Tally { reports, ..Tally::default() };
        Self {
            position: Position { registered, ..Position::default() },
            tally,
            evicted: ReportsEnd { tally, ..ReportsEnd::default() },
            ..Self::default()
        }
    }

    /// Has a query that has finished run again from its beginning. Readers of its stream are told
    /// to give up its earlier reports.
    pub fn start_over(&mut self) {
        let registered = self.position.registered;
        let rewound = self.first_report.take().map(|first| (first, self.tally.elements));
        let rewound = rewound.or(self.position.rewound);
        self.position = Position { registered, rewound, ..Position::default() };
    }

    /// When the query was registered, or last stored a report.
    pub(super) fn last_noted(&self) -> Time {
        let end = self.extents.back().map_or(self.evicted, |last| last.end);
        self.position.registered.max(end.stored_at)
    }

    /// The state of an output that begins now.
    pub fn new_delivery(&self, skips_history: bool) -> Delivery {
        let Position { registered, progress, .. } = self.position;
        let time = progress.unwrap_or(registered);
        let skips_history = skips_history && progress <= Some(registered);
        let standing = self.standing.as_ref().filter(|_| !skips_history);
        Delivery {
            identity: fastrand::u64(..),
            delivered: self.tally.reports,
            handled: self.tally,
            lost: 0,
            skips_history,
            opening: standing.map(|standing| (standing.columns.clone(), standing.report(time))),
        }
    }

    /// The reports that an output has yet to deliver.
    pub fn pending(&self, delivery: &Delivery) -> u64 {
        let settled = delivery.handled.sendable.max(self.evicted.tally.sendable);
        let waiting = self.tally.sendable.saturating_sub(settled);
        let opens = delivery.opening.as_ref().is_some_and(|(_, report)| has_content(report));
        if delivery.skips_history { 0 } else { waiting + u64::from(opens) }
    }

    /// The reports that were deleted before an output could deliver them.
    pub fn lost(&self, delivery: &Delivery) -> u64 {
        let passed = self.evicted.tally.sendable.saturating_sub(delivery.handled.sendable);
        delivery.lost + if delivery.skips_history { 0 } else { passed }
    }

    /// Whether an output begins at this position, which then has to be committed.
    pub fn ends_history_at(&self, position: &Position) -> bool {
        position.is_past_history() && self.deliveries.iter().any(|own| own.skips_history)
    }

    /// The end of the last reports that pass a test, which only older reports pass more easily.
    pub fn reach_where(&self, test: impl Fn(&ReportsEnd) -> bool) -> ReportsEnd {
        let ends = self.extents.iter().map(|extent| extent.end);
        ends.take_while(test).last().unwrap_or(self.evicted)
    }

    /// The tally before about so many bytes of the newest reports.
    pub fn before_last(&self, bytes: u64) -> Tally {
        let mut later = 0;
        let older = self.extents.iter().rev().find(|extent| {
            later += extent.bytes;
            later - extent.bytes >= bytes.max(1)
        });
        older.map_or(self.evicted.tally, |extent| extent.end.tally)
    }

    /// Takes in a commit whose frame lies `at` this place, and has so many `bytes`.
    pub(super) fn commit(
        &mut self,
        before: Tally,
        commit: &ReportCommit,
        (at, bytes): (Offset, u64),
        keep: u64,
    ) {
        if before.reports < self.tally.reports {
            // It is a copy, which was made to free a segment.
            return;
        }
        if before != self.tally {
            // Frames are missing, and so the sum is not known.
            (self.tally, self.standing) = (before, None);
        }
        let registered = commit.position.registered;
        for report in &commit.reports {
            if report.time >= registered {
                self.end_history(registered);
            }
            self.tally = self.tally.with(report);
            self.first_report.get_or_insert(report.time);
            self.standing.iter_mut().for_each(|standing| standing.add(report));
        }
        self.position = commit.position;
        if commit.standing.is_some() {
            self.standing.clone_from(&commit.standing);
        }
        if self.position.is_past_history() {
            self.end_history(registered);
        }
        if let Some(members) = &commit.members {
            self.members.clone_from(members);
        }
        let Some(last) = commit.reports.last() else { return };
        let end = ReportsEnd { tally: self.tally, stored_at: commit.stored_at, time: last.time };
        let frame = (at.byte, before);
        match self.extents.back_mut() {
            Some(open) if open.segment == at.segment && open.bytes < keep / STEPS => {
                (open.last, open.end, open.bytes) = (frame, end, open.bytes + bytes);
            }
            _ => {
                let extent = Extent { segment: at.segment, first: frame, last: frame, end, bytes };
                self.extents.push_back(extent);
            }
        }
        self.bytes += bytes;
        self.trim(keep);
    }

    pub(super) fn deliver(&mut self, output: usize, delivery: Delivery, keep: u64) {
        if let Some(own) = self.deliveries.get_mut(output) {
            *own = delivery;
        }
        self.trim(keep);
    }

    fn end_history(&mut self, registered: Time) {
        for output in 0..self.deliveries.len() {
            if self.deliveries[output].skips_history {
                let identity = self.deliveries[output].identity;
                let mut delivery = Delivery { identity, ..self.new_delivery(false) };
                delivery.opening.iter_mut().for_each(|(_, report)| report.time = registered);
                self.deliveries[output] = delivery;
            }
        }
    }

    /// Gives up the oldest reports while `keep` bytes remain. The newest always stay.
    fn trim(&mut self, keep: u64) {
        while let Some(oldest) = self.extents.front() {
            let is_needed = self.deliveries.iter().any(|delivery| {
                !delivery.skips_history && delivery.handled.sendable < oldest.end.tally.sendable
            });
            let room = if is_needed { keep.saturating_mul(BACKLOG) } else { keep };
            if self.bytes - oldest.bytes < room.max(1) {
                break;
            }
            self.evict(1);
        }
    }

    pub(super) fn evict(&mut self, extents: usize) {
        for extent in self.extents.drain(..extents) {
            (self.evicted, self.bytes) = (extent.end, self.bytes - extent.bytes);
        }
    }
}

impl Position {
    /// Whether no more reports will come about the time before the registration.
    fn is_past_history(&self) -> bool {
        self.finished || self.progress > Some(self.registered)
    }
}
