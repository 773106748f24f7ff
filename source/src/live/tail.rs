//! The newest commits of a live stream, in memory, for the readers that keep up.

use crate::spool::{Head, Reach, Rewind};
use crate::stream::Stretch;
use eywa_model::{Chunk, Diagnostic, Time, TimedRows};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

/// The rows of one commit, which have the positions `first..next`.
#[derive(Clone)]
pub(super) struct Commit {
    pub first: u64,
    pub next: u64,
    /// Of the rows before `first`.
    pub earlier: Reach,
    pub stretch: Arc<Stretch>,
}

pub(super) struct Tail {
    commits: VecDeque<(Commit, usize)>,
    bytes: usize,
    capacity: usize,
    pub next: u64,
    /// Of the rows before `next`.
    pub reach: Reach,
    pub progress: Time,
    /// When the last row arrived.
    pub arrived: Time,
    pub rewind: Option<Rewind>,
    /// Why nothing comes for now, as the stream's publisher has said and as its input's link shows.
    pub outage: Option<Diagnostic>,
    pub cut: Option<Diagnostic>,
    /// What is wrong with the rows that come.
    pub problem: Option<Diagnostic>,
    /// Its input has stopped for good, for the reason in `closed`.
    pub has_failed: bool,
    /// Some rows have been set aside.
    pub has_waiting: bool,
    /// The input waits for a reader to move on.
    pub is_full: bool,
    /// Why nothing more will come.
    pub closed: Option<Diagnostic>,
    /// The position of each reader.
    pub readers: BTreeMap<u64, u64>,
}

impl Commit {
    pub fn new(head: &Head, rows: TimedRows) -> Self {
        let chunk = Chunk { rows, progress: head.timeline.progress };
        let stretch =
            Arc::new(Stretch { gap: head.notes.gap, ..Stretch::new(chunk, head.arrived) });
        Self { first: head.first, next: head.next, earlier: head.earlier, stretch }
    }
}

impl Tail {
    pub fn new(head: &Head, progress: Time, capacity: usize) -> Self {
        Self {
            commits: VecDeque::new(),
            bytes: 0,
            capacity,
            next: head.next,
            reach: head.reach,
            progress,
            rewind: head.notes.rewind,
            cut: None,
            problem: None,
            has_failed: false,
            has_waiting: head.notes.waiting.is_some(),
            is_full: false,
            arrived: head.arrived,
            outage: None,
            closed: None,
            readers: BTreeMap::new(),
        }
    }

    pub fn push(&mut self, commit: Commit) {
        let bytes = commit.stretch.chunk.rows.memory() + 2 * size_of::<Stretch>();
        self.bytes += bytes;
        self.commits.push_back((commit, bytes));
    }

    /// Forgets all commits, since the arrivals of those that follow begin at an earlier time.
    pub fn rewind(&mut self, rewind: Rewind) {
        (self.commits, self.bytes, self.reach) = Default::default();
        (self.rewind, self.progress) = (Some(rewind), rewind.time);
    }

    /// Forgets the oldest commits until the rest fit. With `spare_unread`, it stops at one that a
    /// reader still needs. Says whether they fit.
    pub fn shrink(&mut self, spare_unread: bool) -> bool {
        let slowest = self.readers.values().min().copied().filter(|_| spare_unread);
        while self.bytes > self.capacity && self.commits.len() > 1 {
            let read = |(oldest, _): &mut (Commit, _)| slowest.is_none_or(|at| at >= oldest.next);
            let Some((_, bytes)) = self.commits.pop_front_if(read) else { return false };
            self.bytes -= bytes;
        }
        true
    }

    /// The first position that it holds, or would hold next.
    pub fn first(&self) -> u64 {
        self.commits.front().map_or(self.next, |(oldest, _)| oldest.first)
    }

    /// Of the rows before [`Self::first`].
    pub fn earlier(&self) -> Reach {
        self.commits.front().map_or(self.reach, |(oldest, _)| oldest.earlier)
    }

    /// The first commit that ends after `position`.
    pub fn after(&self, position: u64) -> Option<Commit> {
        let index = self.commits.partition_point(|(commit, _)| commit.next <= position);
        self.commits.get(index).map(|(commit, _)| commit.clone())
    }

    /// The first position that arrived at `since` or later, unless that may be before the tail.
    pub fn arrived_since(&self, since: Time) -> Option<u64> {
        if since > self.arrived {
            return Some(self.next);
        }
        let earlier = self.commits.partition_point(|(commit, _)| commit.stretch.arrived < since);
        self.commits.get(earlier.checked_sub(1)?).map(|(commit, _)| commit.next)
    }
}
