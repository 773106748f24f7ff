//! One work function at one place in a log, worked out once for all who asked for it.

use super::member::{Member, hull};
use super::slices::{SliceSize, Slices};
use super::visible::{count_late, visible, within_panes};
use super::{LogStretch, Start, position_of};
use crate::limits::{Allowance, CpuCap, out_of_memory};
use crate::mailbox::Ticket;
use eywa_engine::WorkFunction;
use eywa_model::{Batch, Chunk, Cursor, Output, Result, Step, Time, TimedRows};
use foldhash::HashMap;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) type MemberTable = HashMap<Ticket, Member>;

pub(super) struct Execution {
    pub members: Vec<Ticket>,
    pub start: Start,
    /// The position after the stretches that it has been given.
    pub unread: u64,
    /// The processor time that it has used since its pass last had nothing to read.
    pub spent: Duration,
    work: WorkFunction,
    cursor: Cursor,
    /// A hash of the outputs.
    function: u64,
    /// Those that it no longer works out.
    given_up: BTreeSet<usize>,
    /// See [`Assignment::grain`](super::Assignment::grain).
    grain: Option<Step>,
    /// The stretch in hand, and what the next batch has to say of it besides its rows.
    slices: Option<Slices>,
    news: Batch,
    size: SliceSize,
    /// The position after the last rows that it has missed.
    gap: Option<u64>,
    /// Where a replay would begin from the last cursor that clients were told to keep.
    kept: u64,
    memory: usize,
    cap: CpuCap,
}

/// Executions of equal outputs with equal likenesses give the same batches from now on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct ExecutionKey {
    function: u64,
    given_up: BTreeSet<usize>,
    cursor: Cursor,
    /// A gap in the rows that it still holds.
    gap: Option<u64>,
    since: Time,
    from: (Time, bool),
    predecessor: Option<Cursor>,
    grain: Option<(Step, Time)>,
}

impl Execution {
    pub fn new(
        member: Ticket,
        outputs: &[Output],
        start: Start,
        grain: Option<Step>,
        allowance: Allowance,
    ) -> Self {
        let work = WorkFunction::new(outputs, start.cursor);
        Self {
            members: vec![member],
            start,
            unread: start.cursor.replay,
            spent: Duration::ZERO,
            size: SliceSize::new(work.cost(), outputs.len(), allowance.memory),
            work,
            cursor: start.cursor,
            function: foldhash::fast::FixedState::default().hash_one(outputs),
            given_up: BTreeSet::new(),
            grain,
            slices: None,
            news: Batch::default(),
            gap: None,
            kept: start.cursor.replay,
            memory: allowance.memory,
            cap: CpuCap::new(allowance.cpu),
        }
    }

    pub fn columns(&self, width: usize) -> Vec<bool> {
        self.work.columns(width)
    }

    /// It is not through with the last stretch.
    pub fn is_busy(&self) -> bool {
        self.slices.is_some()
    }

    /// Until when it has to rest, if it is busy and has used up its share of a core.
    pub fn rests_until(&self) -> Option<Instant> {
        self.cap.rests_until().filter(|_| self.is_busy())
    }

    /// It is busy, need not rest, and its members have room for another batch.
    pub fn can_work(&self, members: &MemberTable) -> bool {
        self.is_busy()
            && self.rests_until().is_none()
            && !self.members.iter().filter_map(|id| members.get(id)).any(Member::is_full)
    }

    pub fn is_over(&self) -> bool {
        self.cursor.progress == Time::END
    }

    /// See [`WorkFunction::next_instant`].
    pub fn next_instant(&self) -> Option<Time> {
        self.work.next_instant()
    }

    /// `in_order` says that the stream has no late rows, so `from` stops mattering once passed.
    pub fn likeness(&self, in_order: bool) -> ExecutionKey {
        let Start { since, from, history, predecessor, whole_from, .. } = self.start;
        let passed = in_order && self.cursor.progress >= from && self.unread >= self.cursor.next;
        ExecutionKey {
            function: self.function,
            given_up: self.given_up.clone(),
            cursor: self.cursor,
            gap: self.gap.filter(|gap| *gap > self.cursor.replay),
            since,
            from: if passed { (Time::START, false) } else { (from, history) },
            predecessor: predecessor.filter(|old| {
                old.progress > self.cursor.progress || self.cursor.replay < self.cursor.next
            }),
            grain: self.grain.map(|grain| (grain, whole_from)),
        }
    }

    /// Takes over the members of an execution with the same likeness.
    pub fn absorb(&mut self, mut equal: Self) {
        self.members.append(&mut equal.members);
        self.kept = self.kept.min(equal.kept);
    }

    /// Stops the outputs that all its members have given up.
    pub fn narrow(&mut self, members: &MemberTable) {
        let mut sets =
            self.members.iter().filter_map(|id| members.get(id)).map(|member| &member.given_up);
        let Some(first) = sets.next() else { return };
        let common = sets.fold(first.clone(), |common, set| &common & set);
        if common != self.given_up {
            self.work.retain(|output| !common.contains(&output));
            self.given_up = common;
        }
    }

    /// Takes the next stretch in hand. It must not be busy.
    pub fn accept(&mut self, stretch: &Arc<LogStretch>) {
        let (start, all) = (&mut self.start, &stretch.chunk.rows);
        let mut rows = visible(stretch, start, &self.cursor, self.unread);
        let mut replaced = &stretch.replaced[..];
        if self.grain.is_some() && !replaced.is_empty() {
            // A pane keeps the element that it had first.
            let own = rows.as_ref().unwrap_or(all);
            let kept = (0..).zip(&own.times).filter(|(_, time)| !replaced.contains(time));
            rows = Some(own.take(&kept.map(|(row, _)| row).collect::<Vec<u32>>()));
            replaced = &[];
        }
        let since = if start.history { Time::START } else { start.since };
        let is_seen = stretch.is_history || stretch.arrived >= start.since;
        if !stretch.lost.is_empty() && stretch.lost_reach.concerns(since, start.from) {
            self.news.dropped =
                stretch.lost.end.saturating_sub(stretch.lost.start.max(self.unread));
        }
        if self.news.dropped > 0 {
            self.gap = Some(stretch.lost.end);
            start.whole_from = start.whole_from.max(stretch.lost_reach.due.next());
        }
        self.news.gaps.extend(stretch.gap.filter(|gap| is_seen && gap.to > start.from));
        self.news.replaced.extend(replaced.iter().filter(|_| is_seen));
        // The rows of a played file arrive at their times.
        let arrival =
            |time: &Time| if stretch.arrived == Time::END { *time } else { stretch.arrived };
        self.news.first_arrival = rows.as_ref().unwrap_or(all).times.first().map(arrival);
        if stretch.arrived >= start.since {
            start.since = Time::START;
        }
        if let Some(last) = all.len().checked_sub(1) {
            self.unread = self.unread.max(position_of(all, last) + 1);
        }
        let visible = rows.map(|rows| Chunk { rows, progress: stretch.chunk.progress });
        self.slices = Some(Slices::new(stretch.clone(), visible));
    }

    /// Works through one slice, and queues the outcome for each member. Clients are to keep no
    /// cursor before the position `recent`. It fails only for memory.
    pub fn work(&mut self, recent: u64, members: &mut MemberTable) -> Result<()> {
        let Some(slices) = &mut self.slices else { return Ok(()) };
        let began = eywa_clock::cpu_time();
        let mut slice = match self.work.is_behind() {
            true => Cow::Owned(Chunk { rows: TimedRows::default(), progress: Time::START }),
            false => slices.next(&self.size),
        };
        let (rows, late) = (&slice.rows, count_late(&slice.rows, self.cursor.next));
        // Steps can begin at the earliest row, and a late one from 1970 must not make them begin there.
        let span = (0..rows.len()).map(|row| (rows.due(row), rows.times[row])).reduce(hull);
        let (len, allowed) = (rows.len(), self.memory.saturating_add(rows.memory()));
        if let Some(least) = self.grain.filter(|_| !rows.late.is_empty()) {
            slice = Cow::Owned(Chunk { rows: within_panes(rows, least), progress: slice.progress });
        }
        // Two partials of one pane would tell more than the pane does.
        let recent = if self.grain.is_some() { 0 } else { recent };
        let made = self.work.feed(&slice, recent);
        let held = self.work.memory();
        if held > self.memory || held.saturating_add(made.memory()) > allowed {
            return Err(out_of_memory(self.memory));
        }
        if slices.is_through() && !self.work.is_behind() {
            self.slices = None;
        }
        let Batch { dropped, gaps, replaced, .. } = &mut self.news;
        let (dropped, gaps, replaced) =
            (std::mem::take(dropped), std::mem::take(gaps), std::mem::take(replaced));
        let span = span.map(|(first, last)| (first, last.max(first)));
        let first_arrival = self.news.first_arrival.filter(|_| len > 0);
        let mut batch = Batch { span, late, first_arrival, dropped, gaps, replaced, ..made };
        self.cursor = batch.cursor;
        batch.is_checkpoint |= self.kept < recent && self.cursor.replay >= recent;
        if batch.is_checkpoint {
            self.kept = self.cursor.replay;
        }
        if self.grain.is_some() {
            keep_from(self.start.whole_from, &mut batch);
        }
        let bytes = batch.memory();
        for (id, batch) in self.members.iter().zip(std::iter::repeat_n(batch, self.members.len())) {
            if let Some(member) = members.get_mut(id) {
                member.push(batch, bytes);
            }
        }
        let took = eywa_clock::cpu_time().saturating_sub(began);
        self.size.adapt(len, took);
        self.cap.charge(took);
        self.spent += took;
        Ok(())
    }
}

/// Withholds the panes that begin before `time`. They lack rows that an earlier answer may have
/// had, and the difference would give those away.
fn keep_from(time: Time, batch: &mut Batch) {
    for (_, panes) in &mut batch.outputs {
        let whole = (0..).zip(&panes.times).filter(|(_, begin)| **begin >= time);
        *panes = panes.take(&whole.map(|(row, _)| row).collect::<Vec<u32>>());
    }
    batch.outputs.retain(|(_, panes)| !panes.is_empty());
}

#[cfg(test)]
mod tests {
    use super::*;
    use eywa_model::{Aggregate, AggregateFunction, Duration, Panes, Select, Value};

    #[test]
    fn one_that_missed_rows_equals_one_that_had_them_only_once_their_pane_has_closed() {
        let step = Step { size: Duration(10), offset: Duration::ZERO };
        let aggregates = vec![Aggregate::new(AggregateFunction::CountRows, [])];
        let outputs =
            [Output { panes: Some(Panes { step, aggregates }), ..Select::default().into() }];
        let cursor = Cursor { progress: Time::START, ..Cursor::default() };
        let [since, from, whole_from] = [Time::START; 3];
        let start = Start {
            cursor,
            since,
            from,
            history: false,
            predecessor: None,
            dropped: 0,
            whole_from,
            gap: None,
            is_at_hand: true,
        };
        let allowance = Allowance { memory: 1 << 20, cpu: None };
        let [mut whole, mut gapped] =
            [(); 2].map(|()| Execution::new(Ticket::default(), &outputs, start, None, allowance));
        // The row n has the time n.
        let feed = |execution: &mut Execution, n: i64, lost| {
            let mut rows = TimedRows::new(1);
            rows.push(Time(n), Time(n), [Value::Int(n)]);
            let chunk = Chunk { rows, progress: Time(n) };
            execution.accept(&Arc::new(LogStretch { lost, ..LogStretch::new(chunk, Time::END) }));
            execution.work(0, &mut MemberTable::default()).unwrap();
        };
        (0..9).for_each(|n| feed(&mut whole, n, 0..0));
        feed(&mut gapped, 0, 0..0);
        feed(&mut gapped, 8, 1..8);
        assert_eq!(whole.cursor, gapped.cursor);
        assert!(whole.likeness(true) != gapped.likeness(true));
        for execution in [&mut whole, &mut gapped] {
            (9..12).for_each(|n| feed(execution, n, 0..0));
        }
        assert!(whole.likeness(true) == gapped.likeness(true));
    }
}
