//! One work function at one place in a log, worked out once for all who asked for it.

use super::member::{Member, hull};
use super::slices::{rows_at_once, slices};
use super::{Start, Stretch, position_of};
use crate::limits::out_of_memory;
use crate::mailbox::RequestId;
use eywa_engine::Worker;
use eywa_model::{Batch, Chunk, Cursor, Output, Result, Time};
use foldhash::HashMap;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::BuildHasher;

pub(super) type Members = HashMap<RequestId, Member>;

pub(super) struct Run {
    pub members: Vec<RequestId>,
    pub start: Start,
    worker: Worker,
    cursor: Cursor,
    /// A hash of the outputs.
    function: u64,
    /// Those that it no longer works out.
    given_up: BTreeSet<usize>,
    /// The position after the last rows that it has missed.
    gap: Option<u64>,
    /// The bytes that it may hold.
    memory: usize,
    rows_at_once: usize,
}

/// Runs of equal outputs with equal states give the same batches from now on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct State {
    function: u64,
    given_up: BTreeSet<usize>,
    cursor: Cursor,
    /// A gap in the rows that it still holds.
    gap: Option<u64>,
    since: Time,
    from: Time,
}

impl Run {
    pub fn new(member: RequestId, outputs: &[Output], start: Start, memory: usize) -> Self {
        Self {
            members: vec![member],
            start,
            worker: Worker::new(outputs, start.cursor),
            cursor: start.cursor,
            function: foldhash::fast::FixedState::default().hash_one(outputs),
            given_up: BTreeSet::new(),
            gap: None,
            memory,
            rows_at_once: rows_at_once(outputs, memory),
        }
    }

    pub fn columns(&self, width: usize) -> Vec<bool> {
        self.worker.columns(width)
    }

    /// See [`Worker::is_behind`].
    pub fn is_behind(&self) -> bool {
        self.worker.is_behind()
    }

    /// It is behind, and its members have room for another batch.
    pub fn can_catch_up(&self, members: &Members) -> bool {
        self.is_behind()
            && !self.members.iter().filter_map(|id| members.get(id)).any(Member::is_full)
    }

    pub fn is_over(&self) -> bool {
        self.cursor.progress == Time::END
    }

    /// See [`Worker::next_instant`].
    pub fn next_instant(&self) -> Option<Time> {
        self.worker.next_instant()
    }

    /// `in_order` says that the stream has no late rows, so `from` stops mattering once passed.
    pub fn state(&self, in_order: bool) -> State {
        let passed = in_order && self.cursor.progress >= self.start.from;
        let from = if passed { Time::START } else { self.start.from };
        State {
            function: self.function,
            given_up: self.given_up.clone(),
            cursor: self.cursor,
            gap: self.gap.filter(|gap| *gap > self.cursor.replay),
            since: self.start.since,
            from,
        }
    }

    /// Stops the outputs that all its members have given up.
    pub fn narrow(&mut self, members: &Members) {
        let mut sets =
            self.members.iter().filter_map(|id| members.get(id)).map(|member| &member.given_up);
        let Some(first) = sets.next() else { return };
        let common = sets.fold(first.clone(), |common, set| &common & set);
        if common != self.given_up {
            self.worker.retain(|output| !common.contains(&output));
            self.given_up = common;
        }
    }

    /// Works through a stretch, and queues the outcome for each member. It fails only for memory.
    pub fn feed(&mut self, stretch: &Stretch, members: &mut Members) -> Result<()> {
        let chunk = self.visible(stretch);
        let (mut batch, mut bytes) = (Batch::default(), 0);
        // The size of a chunk is the reader's choice, so results of that size are not held against it.
        let allowed = self.memory.saturating_add(chunk.rows.memory());
        for slice in slices(&chunk, self.rows_at_once) {
            let part = self.worker.feed(&slice);
            bytes = part.memory().saturating_add(bytes);
            let held = self.worker.memory();
            if held > self.memory || held.saturating_add(bytes) > allowed {
                return Err(out_of_memory(self.memory));
            }
            batch.append(part);
        }
        // Steps can begin at the earliest row, and a late one from 1970 must not make them begin there.
        let rows = &chunk.rows;
        let span = (0..rows.len()).map(|row| (rows.due(row), rows.times[row])).reduce(hull);
        batch.span = span.map(|(first, last)| (first, last.max(first)));
        if stretch.lost_before > self.start.from {
            let first = stretch.lost.start.max(self.start.cursor.replay);
            batch.dropped = stretch.lost.end.saturating_sub(first);
        }
        batch.gaps.extend(
            stretch
                .gap
                .filter(|gap| gap.to > self.start.from && stretch.arrived >= self.start.since),
        );
        self.cursor = batch.cursor;
        if batch.dropped > 0 {
            self.gap = Some(stretch.lost.end);
        }
        if stretch.arrived >= self.start.since {
            self.start.since = Time::START;
        }
        for (id, batch) in self.members.iter().zip(std::iter::repeat_n(batch, self.members.len())) {
            if let Some(member) = members.get_mut(id) {
                member.push(batch, bytes);
            }
        }
        Ok(())
    }

    /// The stretch without the rows that lie before this run's start.
    fn visible<'a>(&self, stretch: &'a Stretch) -> Cow<'a, Chunk> {
        let (Chunk { rows, progress }, start) = (&stretch.chunk, &self.start);
        let admits = |time: Time, row| {
            stretch.arrived >= start.since
                && time >= start.from
                && position_of(rows, row) >= start.cursor.replay
        };
        let earliest = rows.times.iter().min();
        if earliest.is_none_or(|earliest| admits(*earliest, 0)) {
            return Cow::Borrowed(&stretch.chunk);
        }
        let visible = (0..rows.len()).filter(|row| admits(rows.times[*row], *row));
        let visible: Vec<_> = visible.map(|row| row as u32).collect();
        Cow::Owned(Chunk { rows: rows.take(&visible), progress: *progress })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use eywa_model::{
        Aggregate, AggregateFunction, Duration, Panes, Select, Step, TimedRows, Value,
    };

    #[test]
    fn a_run_that_missed_rows_equals_one_that_had_them_only_once_their_pane_has_closed() {
        let step = Step { size: Duration(10), offset: Duration::ZERO };
        let aggregates = vec![Aggregate::new(AggregateFunction::CountRows, [])];
        let outputs =
            [Output { panes: Some(Panes { step, aggregates }), ..Select::default().into() }];
        let cursor = Cursor {
            incarnation: 1,
            replay: 0,
            opened: Time(0),
            flushed: 0,
            next: 0,
            progress: Time::START,
        };
        let start = Start { cursor, since: Time::START, from: Time::START, dropped: 0 };
        let [mut whole, mut gapped] =
            [(); 2].map(|()| Run::new(RequestId::default(), &outputs, start, 1 << 20));
        // The row n has the time n.
        let feed = |run: &mut Run, n: i64, lost| {
            let mut rows = TimedRows::new(1);
            rows.push(Time(n), Time(n), [Value::Int(n)]);
            let chunk = Chunk { rows, progress: Time(n) };
            run.feed(&Stretch { lost, ..Stretch::new(chunk, Time::END) }, &mut Members::default())
                .unwrap();
        };
        (0..9).for_each(|n| feed(&mut whole, n, 0..0));
        feed(&mut gapped, 0, 0..0);
        feed(&mut gapped, 8, 1..8);
        assert_eq!(whole.cursor, gapped.cursor);
        assert!(whole.state(true) != gapped.state(true));
        for run in [&mut whole, &mut gapped] {
            (9..12).for_each(|n| feed(run, n, 0..0));
        }
        assert!(whole.state(true) == gapped.state(true));
    }
}
