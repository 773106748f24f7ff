//! One worker's part of a plan: its fragments, and what they send.

use super::fragment::Fragment;
use super::route::Dealer;
use super::{
    ExchangeOrigin, News, Parcel, Release, Route, ShardIndex, ShardOrder, ShardedPlan, Stamp,
    WorkerProgress,
};
use crate::interrupt::Interrupt;
use eywa_model::{Changes, Columns, Time, TimedRows, WithheldId};
use foldhash::HashMap;
use std::collections::VecDeque;
use std::sync::Arc;

/// A shard waits while it has sent this many changes of instants that the client has not taken.
const MOST_AHEAD: usize = 1 << 18;

/// Carries what a shard sends, and holds what it may be told to send.
pub trait ShardSender {
    /// Sends a parcel to another worker. It must be there before that worker's fragment of the depth
    /// after `depth` is told to pass the stamp that this fragment now has. Depth 0 is the client's orders.
    fn send(&mut self, depth: usize, worker: usize, parcel: Parcel);

    fn tell(&mut self, news: News);

    /// Takes the outputs of a batch that the worker has withheld, unless they are gone.
    fn withheld(&mut self, batch: WithheldId) -> Option<Vec<(usize, TimedRows)>>;
}

pub struct Shard {
    plan: Arc<ShardedPlan>,
    shard: ShardIndex,
    fragments: Vec<Fragment>,
    /// How far the client's orders have come, and then each fragment.
    stamps: Vec<Stamp>,
    /// For each exchange by key.
    dealers: Vec<Option<Dealer>>,
    /// For each leaf, the exchanges that still take its rows.
    takers: Vec<Vec<usize>>,
    /// The client has taken the changes before this time. `ahead` has the last time and the size of
    /// each parcel that it has not.
    taken: Time,
    ahead: VecDeque<(Time, usize)>,
    is_held_up: bool,
    told: WorkerProgress,
}

impl Shard {
    /// The shard of the worker with this `index`, among so many `workers`.
    pub fn new(plan: Arc<ShardedPlan>, index: usize, workers: usize) -> Self {
        let dealer = |exchange: &super::Exchange| match &exchange.route {
            Route::ByKey(keys) => Some(Dealer::new(keys)),
            _ => None,
        };
        Self {
            shard: ShardIndex { index, count: workers },
            fragments: (1..=plan.depth()).map(|depth| Fragment::new(&plan, depth)).collect(),
            stamps: vec![Stamp::START; plan.depth() + 1],
            dealers: plan.exchanges.iter().map(dealer).collect(),
            takers: Vec::new(),
            taken: Time::START,
            ahead: VecDeque::new(),
            is_held_up: false,
            told: WorkerProgress::START,
            plan,
        }
    }

    /// How far its fragment of this depth has come, or at depth 0 its orders.
    pub fn stamp(&self, depth: usize) -> Stamp {
        self.stamps[depth]
    }

    pub fn obey(&mut self, order: ShardOrder, sender: &mut dyn ShardSender) {
        match order {
            ShardOrder::Keep(read) => self.keep(&read),
            ShardOrder::Rows(Parcel { port, rows, due }) => {
                self.deal_rows(port, &rows, due, sender)
            }
            ShardOrder::Release(release, leaves) => self.release(release, &leaves, sender),
            ShardOrder::Answer(Parcel { port, rows, due }) => {
                let (leaf, changes) = (&self.plan.leaves[port], Changes::times_as_counts(rows));
                self.fragments
                    .iter_mut()
                    .for_each(|own| _ = own.flow.push_answer(leaf, &changes, due));
            }
            ShardOrder::Begin(time) => {
                self.fragments.iter_mut().for_each(|own| own.first = Some(time))
            }
            ShardOrder::Advance { to, taken } => {
                (self.stamps[0], self.taken) = (to, taken);
                self.ahead.retain(|(last, _)| *last >= taken);
            }
        }
    }

    /// Takes a parcel that a worker has sent.
    pub fn receive(&mut self, sender: usize, parcel: Parcel) {
        let depth = self.plan.exchanges[parcel.port].depth;
        self.fragments[depth - 1].flow.push_parcel(sender, parcel);
    }

    /// Moves each fragment some way towards the stamp up to which it has all its parcels, which
    /// `complete` gives for its depth. Returns whether one has moved.
    pub fn advance(
        &mut self,
        complete: impl Fn(usize) -> Stamp,
        interrupt: &Interrupt<'_>,
        sender: &mut dyn ShardSender,
    ) -> bool {
        let is_far_ahead = self.ahead.iter().map(|(_, rows)| rows).sum::<usize>() > MOST_AHEAD;
        let mut has_moved = false;
        self.is_held_up = false;
        for depth in 1..self.stamps.len() {
            let (goal, fragment) = (complete(depth), &mut self.fragments[depth - 1]);
            if goal <= self.stamps[depth] {
                continue;
            }
            // A fragment that the client waits for always goes on.
            if is_far_ahead && (self.taken.next()..goal.time).contains(&fragment.reached()) {
                self.is_held_up = true;
                continue;
            }
            fragment.advance(goal.time, self.shard, interrupt);
            let partway = Stamp { time: fragment.reached(), round: 0 }.max(self.stamps[depth]);
            self.stamps[depth] = if partway.time >= goal.time { goal } else { partway };
            self.send_changes(depth, sender);
            has_moved = true;
        }
        self.tell_standing(sender);
        has_moved
    }

    fn keep(&mut self, by_client: &[(usize, bool)]) {
        let mut read = vec![None; self.plan.exchanges.len()];
        by_client.iter().for_each(|(exchange, removals)| read[*exchange] = Some(*removals));
        for fragment in self.fragments.iter_mut().rev() {
            fragment.keep(&read);
            for (exchange, removals) in fragment.flow.exchanges() {
                read[exchange] = read[exchange].max(Some(removals));
            }
        }
        let mut by_leaf = HashMap::<_, Vec<_>>::default();
        for (number, exchange) in self.plan.exchanges.iter().enumerate() {
            if let (ExchangeOrigin::Stream(leaf), Some(_)) = (&exchange.origin, read[number]) {
                by_leaf.entry(leaf).or_default().push(number);
            }
        }
        self.takers =
            self.plan.leaves.iter().map(|leaf| by_leaf.remove(leaf).unwrap_or_default()).collect();
    }

    fn release(
        &mut self,
        release: Release,
        leaves: &[(usize, usize)],
        sender: &mut dyn ShardSender,
    ) {
        let Some(outputs) = sender.withheld(release.batch) else {
            return sender.tell(News::Lost(release.place));
        };
        for (output, mut rows) in outputs {
            if rows.times.iter().any(|time| *time < release.from) {
                rows = rows.filter(|_, time| time >= release.from);
            }
            for (_, leaf) in leaves.iter().filter(|(own, _)| *own == output) {
                self.deal_rows(*leaf, &rows, release.due, sender);
            }
        }
    }

    fn deal_rows(
        &mut self,
        leaf: usize,
        rows: &TimedRows,
        due: Time,
        sender: &mut dyn ShardSender,
    ) {
        for port in self.takers[leaf].clone() {
            for (worker, share) in self.shares(port, &rows.rows) {
                let rows = share.map_or_else(|| rows.clone(), |share| rows.take(&share));
                self.send(0, worker, Parcel { port, rows, due }, sender);
            }
        }
    }

    fn send_changes(&mut self, depth: usize, sender: &mut dyn ShardSender) {
        for index in 0..self.fragments[depth - 1].outlets.len() {
            let outlet = &mut self.fragments[depth - 1].outlets[index];
            let (port, changes) = (outlet.exchange, std::mem::take(&mut outlet.changes));
            if std::mem::take(&mut outlet.has_overflowed) {
                sender.tell(News::Overflow(port));
            }
            let Some(last) = changes.at.last() else { continue };
            self.ahead.push_back((last.time, changes.len()));
            if self.plan.exchanges[port].route == Route::Client {
                sender.tell(News::Changes(Parcel::of_changes(port, changes)));
                continue;
            }
            for (worker, share) in self.shares(port, &changes.rows) {
                let changes = share.map_or_else(|| changes.clone(), |share| changes.take(&share));
                self.send(depth, worker, Parcel::of_changes(port, changes), sender);
            }
        }
    }

    /// The workers that get some of these rows, each with the numbers of its rows unless it gets all.
    fn shares(&mut self, exchange: usize, rows: &Columns) -> Vec<(usize, Option<Vec<u32>>)> {
        let (ShardIndex { index, count }, len) = (self.shard, rows.len());
        let shares = match (&mut self.dealers[exchange], &self.plan.exchanges[exchange].route) {
            (_, Route::All) => return (0..count).map(|worker| (worker, None)).collect(),
            (Some(dealer), _) if count > 1 => dealer.deal(rows, count),
            (_, Route::Evenly) => {
                // Rows that come one by one must not all go to the same worker.
                let first = self.stamps[0].round as usize;
                let share =
                    |worker| ((worker + first) % count..len).step_by(count).map(|row| row as u32);
                (0..count).map(|worker| share(worker).collect()).collect()
            }
            _ => return vec![(index, None)],
        };
        let shares = shares.into_iter().enumerate().filter(|(_, share)| !share.is_empty());
        shares.map(|(worker, share)| (worker, Some(share).filter(|own| own.len() < len))).collect()
    }

    fn send(&mut self, depth: usize, worker: usize, parcel: Parcel, sender: &mut dyn ShardSender) {
        if worker == self.shard.index {
            self.receive(worker, parcel)
        } else {
            sender.send(depth, worker, parcel)
        }
    }

    fn tell_standing(&mut self, sender: &mut dyn ShardSender) {
        let reached = self.stamps[self.stamps.len() - 1];
        if (reached, self.is_held_up) != (self.told.reached, self.told.is_held_up) {
            self.told = WorkerProgress {
                reached,
                next: self.fragments.iter().map(Fragment::next_change).fold(Time::END, Time::min),
                memory: self.fragments.iter().map(|own| own.flow.memory() as u64).sum(),
                is_held_up: self.is_held_up,
            };
            sender.tell(News::Standing(self.told));
        }
    }
}
