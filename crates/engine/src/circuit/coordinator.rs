//! A circuit's end of its workers: it feeds them, tells them how far to go, and takes their changes.

use crate::dataflow::Dataflow;
use crate::shard::{
    Crew, JournalPlace, News, Parcel, Release, ShardOrder, ShardedPlan, Stamp, WorkerProgress,
};
use eywa_model::{Changes, Diagnostic, Op, Plan, Time, TimedRows};
use foldhash::HashMap;
use std::sync::Arc;

/// A worker holds all of a parcel while it deals that out, so a huge batch is worth cutting up.
const HUGE_ROWS: usize = 1 << 18;
const PIECE_ROWS: usize = 1 << 14;

pub(super) struct Coordinator {
    pub crew: Box<dyn Crew>,
    /// The leaves that the workers still read, each with its number and the worker that gets its rows.
    pub leaves: HashMap<Plan, (usize, usize)>,
    pub failure: Option<Diagnostic>,
    /// The first [`News::Lost`].
    pub lost: Option<JournalPlace>,
    /// No row or change is taken any more for a time before this.
    pub open: Time,
    plan: Arc<ShardedPlan>,
    workers: Vec<WorkerProgress>,
    /// The last [`ShardOrder::Advance`].
    told: (Stamp, Time),
    /// Something has been sent since.
    has_sent: bool,
    /// The circuit's first instant, once that is known.
    first: Option<Time>,
    /// The workers have given all their changes before this time.
    reached: Time,
    /// The exchanges that have passed the memory limit.
    overflowed: Vec<usize>,
}

impl Coordinator {
    pub fn new(plan: Arc<ShardedPlan>, crew: Box<dyn Crew>, workers: usize) -> Self {
        Self {
            crew,
            leaves: HashMap::default(),
            failure: None,
            lost: None,
            open: Time::START,
            plan,
            workers: vec![WorkerProgress::START; workers],
            told: (Stamp::START, Time::START),
            has_sent: false,
            first: None,
            reached: Time::START,
            overflowed: Vec::new(),
        }
    }

    /// Has the workers free what the client's dataflow no longer reads.
    pub fn keep(&mut self, flow: &Dataflow) {
        let read: Vec<_> = flow.exchanges().collect();
        let is_kept = self.plan.upstream(read.iter().map(|(exchange, _)| *exchange));
        let kept: foldhash::HashSet<_> = self.plan.leaves_behind(&is_kept).into_iter().collect();
        if self.leaves.is_empty() {
            let reader = |leaf: &Plan| match leaf.op() {
                Op::Window { stream, .. } => self.plan.reader_of(stream, self.workers.len()),
                _ => 0,
            };
            let numbered = self.plan.leaves.iter().enumerate();
            self.leaves = numbered.map(|(at, leaf)| (leaf.clone(), (at, reader(leaf)))).collect();
        }
        self.leaves.retain(|leaf, _| kept.contains(leaf));
        self.order_all(|| ShardOrder::Keep(read.clone()));
    }

    /// The leaves that the workers still read, in the plan's order.
    pub fn leaves(&self) -> impl Iterator<Item = &Plan> {
        self.plan.leaves.iter().filter(|leaf| self.leaves.contains_key(*leaf))
    }

    pub fn push_rows(&mut self, leaf: &Plan, rows: &TimedRows, due: Time) {
        if let Some(&(port, reader)) = self.leaves.get(leaf) {
            // Rows have to keep their order, but partials merge in any. So all workers deal those out.
            let is_pane = matches!(leaf.op(), Op::Window { output, .. } if output.panes.is_some());
            let size = if rows.len() > HUGE_ROWS { PIECE_ROWS } else { HUGE_ROWS };
            for (piece, start) in (0..rows.len()).step_by(size).enumerate() {
                let reader = (reader + if is_pane { piece } else { 0 }) % self.workers.len();
                let part = start..rows.len().min(start + size);
                let rows = if part.len() < rows.len() { rows.slice(part) } else { rows.clone() };
                self.crew.order(reader, ShardOrder::Rows(Parcel { port, rows, due }));
            }
            self.has_sent = true;
        }
    }

    pub fn release<'a>(
        &mut self,
        keeper: &str,
        release: Release,
        leaves: impl Iterator<Item = (usize, &'a Plan)>,
    ) {
        let known = leaves.filter_map(|(output, leaf)| Some((output, self.leaves.get(leaf)?.0)));
        if let Some(keeper) = self.crew.place_of(keeper) {
            self.crew.order(keeper, ShardOrder::Release(release, known.collect()));
            self.has_sent = true;
        }
    }

    /// Returns whether the workers have that leaf.
    pub fn push_answer(&mut self, leaf: &Plan, changes: &Changes, due: Time) -> bool {
        let Some(&(port, _)) = self.leaves.get(leaf) else { return false };
        self.order_all(|| {
            ShardOrder::Answer(Parcel { port, rows: changes.counts_as_times(), due })
        });
        self.has_sent = true;
        true
    }

    /// Has the workers go on to `progress`, and hands `flow` the changes that have come. The client's
    /// own next instant is `own_next`, and it has `taken` the changes before that time. Gives the time
    /// before which `flow` now has all changes.
    pub fn advance(
        &mut self,
        progress: Time,
        [own_next, taken]: [Time; 2],
        flow: &mut Dataflow,
    ) -> Time {
        while let Some((worker, news)) = self.crew.news() {
            match news {
                News::Changes(parcel) => flow.push_parcel(worker, parcel),
                News::Standing(standing) => self.workers[worker] = standing,
                News::Overflow(exchange) => self.overflowed.push(exchange),
                News::Lost(place) => self.lost = self.lost.or(Some(place)),
                News::Failed(why) => self.failure = Some(why),
            }
        }
        if self.failure.is_some() || self.lost.is_some() {
            return self.reached;
        }
        self.open = self.open.max(progress);
        // Operators give their first rows at the first instant, so all must agree on which that is.
        let first = own_next.min(self.next_change());
        if self.first.is_none() && self.is_settled() && first < self.open {
            self.order_all(|| ShardOrder::Begin(first));
            (self.first, self.has_sent) = (Some(first), true);
        }
        let time = if self.first.is_some() { self.open } else { Time::START };
        let has_nothing_to_do = self.is_settled() && self.next_change() >= time;
        if self.has_sent || (time > self.told.0.time && !has_nothing_to_do) {
            self.tell(Stamp { time, round: self.told.0.round + 1 }, taken);
        }
        let least = self.workers.iter().map(|own| own.reached.time).fold(Time::END, Time::min);
        self.reached = self.reached.max(if self.is_settled() { self.open } else { least });
        self.reached
    }

    /// Lets the workers go on that wait for the client to take their changes.
    pub fn have_taken(&mut self, taken: Time) {
        if taken > self.told.1 && self.workers.iter().any(|own| own.is_held_up) {
            self.tell(self.told.0, taken);
        }
    }

    fn tell(&mut self, to: Stamp, taken: Time) {
        (self.told, self.has_sent) = ((to, taken), false);
        self.order_all(|| ShardOrder::Advance { to, taken });
    }

    fn order_all(&mut self, order: impl Fn() -> ShardOrder) {
        (0..self.workers.len()).for_each(|worker| self.crew.order(worker, order()));
    }

    /// Whether the workers have done all that they have been given.
    pub fn is_settled(&self) -> bool {
        !self.has_sent && self.workers.iter().all(|own| own.reached == self.told.0)
    }

    /// Whether it waits for workers that have been told what to do.
    pub fn is_waiting(&self) -> bool {
        !self.has_sent && !self.is_settled()
    }

    /// The next time at which a worker changes by itself, as far as is known.
    fn next_change(&self) -> Time {
        let known = self.workers.iter().filter(|_| self.is_settled());
        known.map(|own| own.next).fold(Time::END, Time::min)
    }

    /// The same, or the first instant while that is not before `sealed`.
    pub fn next_instant(&self, sealed: Time) -> Time {
        self.first.filter(|first| *first >= sealed).unwrap_or(Time::END).min(self.next_change())
    }

    /// Whether one of these exchanges lacks changes, because a worker has passed the memory limit.
    pub fn has_overflowed(&self, exchanges: impl IntoIterator<Item = usize>) -> bool {
        !self.overflowed.is_empty() && {
            let is_upstream = self.plan.upstream(exchanges);
            self.overflowed.iter().any(|exchange| is_upstream.get(*exchange) == Some(&true))
        }
    }

    /// The bytes that all workers hold.
    pub fn memory(&self) -> usize {
        self.workers.iter().map(|own| own.memory).sum::<u64>().try_into().unwrap_or(usize::MAX)
    }
}
