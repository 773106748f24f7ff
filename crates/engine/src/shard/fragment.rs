//! The operators of one shard that lie between two exchanges. They move through time by themselves,
//! as far as the exchanges before them have come.

use super::{ExchangeOrigin, ShardIndex, ShardedPlan};
use crate::dataflow::{Builder, Dataflow, NodeId};
use crate::interrupt::Interrupt;
use crate::operator::Slice;
use crate::updates::{Instant, Updates};
use eywa_model::Time;

/// How many changes it makes before it sends them, and lets the other fragments have a turn.
const BUDGET: usize = 32_000;

pub(super) struct Fragment {
    pub flow: Dataflow,
    pub outlets: Vec<Outlet>,
    /// The circuit's first instant, until that has been evaluated.
    pub first: Option<Time>,
    /// As in a [`Circuit`](crate::Circuit).
    frontier: Instant,
    sealed: Instant,
    limit: usize,
}

/// An operator whose changes leave through an exchange.
pub(super) struct Outlet {
    pub exchange: usize,
    node: NodeId,
    /// Those that have not been sent.
    pub changes: Updates,
    pub has_overflowed: bool,
}

impl Fragment {
    pub fn new(plan: &ShardedPlan, depth: usize) -> Self {
        let (mut flow, mut outlets) = (Builder::default(), Vec::new());
        for (exchange, own) in plan.exchanges.iter().enumerate() {
            if let ExchangeOrigin::Operator(root, at) = &own.origin
                && *at == depth
            {
                let (node, changes) = (flow.add(root), Updates::default());
                outlets.push(Outlet { exchange, node, changes, has_overflowed: false });
            }
        }
        let (frontier, sealed) = (Instant::START, Instant::START);
        let limit = plan.memory_limit.try_into().unwrap_or(usize::MAX);
        Self { flow: flow.finish(), outlets, first: None, frontier, sealed, limit }
    }

    /// Frees what the exchanges that are `read` do not need. Each of those comes with whether its
    /// reader looks at rows that go.
    pub fn keep(&mut self, read: &[Option<bool>]) {
        self.outlets.retain(|outlet| read[outlet.exchange].is_some());
        let roots =
            self.outlets.iter_mut().map(|own| (&mut own.node, read[own.exchange] == Some(true)));
        self.flow.keep(roots.collect(), &[]);
    }

    /// It has given all its changes before this time.
    pub fn reached(&self) -> Time {
        self.frontier.time
    }

    /// The next time at which it changes with no new row, or `Time::END`.
    pub fn next_change(&self) -> Time {
        let own = self.first.unwrap_or(Time::END).min(self.flow.next_change());
        // The first static rows wait for the first instant.
        self.flow.static_changes().filter(|time| *time > Time::START).fold(own, Time::min)
    }

    /// Evaluates instants before `progress`, as many as its budget allows.
    pub fn advance(&mut self, progress: Time, shard: ShardIndex, interrupt: &Interrupt<'_>) {
        let (end, mut work) = (Instant::first(progress), 0);
        while work < BUDGET {
            if self.frontier >= self.sealed {
                let from = Instant::first(self.next_change()).max(self.sealed);
                if from >= end {
                    [self.frontier, self.sealed] = [self.sealed.max(end); 2];
                    break;
                }
                let until = Instant::first(self.flow.end_of_slice(from).untouched()).min(end);
                self.flow.begin_slice(from, until);
                (self.frontier, self.sealed, self.first) = (from, until, None);
            }
            let round = self.flow.round(Slice {
                until: self.sealed,
                begins_odd: false,
                shard,
                interrupt: Some(interrupt),
                ..Slice::of_one(self.frontier, self.limit)
            });
            for outlet in &mut self.outlets {
                let changes = self.flow.changes(outlet.node).between(self.frontier, round.reached);
                work += changes.len();
                outlet.changes.append(changes.into_owned());
                outlet.has_overflowed |=
                    round.has_failure && self.flow.setback(outlet.node).is_some();
            }
            (self.frontier, work) = (round.reached, work + round.work + 16);
            self.flow.trim(self.frontier, self.frontier >= self.sealed);
        }
        if self.flow.memory() > self.limit {
            for outlet in &mut self.outlets {
                outlet.has_overflowed |= self.flow.memory_of(outlet.node) > self.limit;
            }
        }
    }
}
