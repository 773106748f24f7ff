//! The newest commits of a live stream, in memory, for the readers that keep up.

use crate::spool::{CommitHead, Reach, Rewind, SpoolHead};
use crate::stream::LogStretch;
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
    pub stretch: Arc<LogStretch>,
}

pub(super) struct Tail {
    commits: VecDeque<(Commit, usize)>,
    bytes: usize,
    capacity: usize,
    pub next: u64,
    /// Of the rows before `next`.
    pub reach: Reach,
    pub progress: Time,
    /// The log's first position, and the first since its time last started anew.
    pub origin: u64,
    pub floor: u64,
    /// See [`SpoolHead::begun`].
    pub begun: Time,
    /// See [`StreamLog::recent`](crate::stream::StreamLog::recent).
    pub recent: u64,
    /// With a borrowed spool: where the rows of this process begin, and where those of the spool
    /// end. If its history was asked for, how far that reaches.
    pub own_from: u64,
    pub spooled_until: u64,
    pub history_reach: Option<Reach>,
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
    /// Another log is about to take its place, so its readers only wait.
    pub is_replaced: bool,
    /// The position of each reader.
    pub readers: BTreeMap<u64, u64>,
}

impl Commit {
    pub fn new(head: &CommitHead, earlier: Reach, rows: TimedRows) -> Self {
        let chunk = Chunk { rows, progress: head.timeline.progress };
        let stretch = Arc::new(LogStretch {
            gap: head.notes.gap,
            ..LogStretch::new(chunk, head.timeline.clock)
        });
        Self { first: head.first, next: head.next, earlier, stretch }
    }
}

impl Tail {
    pub fn new(head: &SpoolHead, capacity: usize) -> Self {
        Self {
            commits: VecDeque::new(),
            bytes: 0,
            capacity,
            next: head.commit.next,
            reach: head.commit.reach,
            progress: head.commit.timeline.progress,
            origin: head.origin,
            floor: head.floor(),
            begun: head.begun,
            recent: 0,
            own_from: 0,
            spooled_until: u64::MAX,
            history_reach: None,
            is_replaced: false,
            rewind: head.rewind,
            cut: None,
            problem: None,
            has_failed: false,
            has_waiting: head.commit.notes.waiting.is_some(),
            is_full: false,
            outage: None,
            closed: None,
            readers: BTreeMap::new(),
        }
    }

    pub fn push(&mut self, commit: Commit) {
        let bytes = commit.stretch.chunk.rows.memory() + 2 * size_of::<LogStretch>();
        self.bytes += bytes;
        self.commits.push_back((commit, bytes));
    }

    /// Forgets all commits, since the arrivals of those that follow begin at an earlier time.
    pub fn rewind(&mut self, rewind: Rewind) {
        (self.commits, self.bytes, self.reach) = (VecDeque::new(), 0, Reach::NONE);
        (self.floor, self.begun) = (rewind.position, rewind.time);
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

    /// The places at which reading can begin, oldest first, each with the reach of the rows before it.
    pub fn starts(&self) -> impl DoubleEndedIterator<Item = (u64, Reach)> {
        let commits = self.commits.iter().map(|(commit, _)| (commit.first, commit.earlier));
        commits.chain([(self.next, self.reach)])
    }

    /// The first commit that ends after `position`.
    pub fn after(&self, position: u64) -> Option<Commit> {
        let index = self.commits.partition_point(|(commit, _)| commit.next <= position);
        self.commits.get(index).map(|(commit, _)| commit.clone())
    }
}
