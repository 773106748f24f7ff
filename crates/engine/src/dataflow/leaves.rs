//! Feeds the leaves of a dataflow, and has them begin a slice.

use super::{Dataflow, NodeId, NodeState};
use crate::shard::Parcel;
use crate::updates::{Instant, Updates};
use eywa_model::{Changes, Iri, Op, Plan, Time, TimedRows, Window};
use foldhash::HashMap;

/// A slice has about this many rows of each window, unless one instant has more.
const SLICE_ROWS: usize = 512;

impl Dataflow {
    pub(super) fn find_leaves(&mut self, windows: &[(Iri, Window)]) {
        let mut counters = HashMap::<&Iri, Vec<NodeId>>::default();
        self.leaves.clear();
        self.exchanges.clear();
        for (id, node) in self.nodes.iter().enumerate() {
            if let Some(exchange) = node.physical.kind.exchange() {
                self.exchanges.entry(exchange).or_default().push(id);
            }
        }
        for (id, leaf) in
            self.nodes.iter().enumerate().filter_map(|(id, node)| Some((id, node.leaf()?)))
        {
            self.leaves.entry(leaf.clone()).or_default().push(id);
            if let Op::Window { stream, window, .. } = leaf.op()
                && window.counts_rows()
            {
                counters.entry(stream).or_default().push(id);
            }
        }
        let counted = windows.iter().filter(|(_, window)| window.counts_rows());
        self.counters = counted.filter_map(|(stream, _)| counters.remove(stream)).collect();
    }

    /// The `Window` and `Answer` plans that it has to be fed.
    pub fn leaves(&self) -> impl Iterator<Item = &Plan> {
        let leaves =
            self.nodes.iter().enumerate().filter_map(|(id, node)| Some((id, node.leaf()?)));
        leaves.filter(|(id, leaf)| self.leaves[*leaf][0] == *id).map(|(_, leaf)| leaf)
    }

    pub fn has_leaf(&self, leaf: &Plan) -> bool {
        self.leaves.contains_key(leaf)
    }

    /// Queues the rows of a window. None counts before `due`.
    pub fn push_rows(&mut self, leaf: &Plan, rows: &TimedRows, due: Time) {
        for id in self.leaves.get(leaf).into_iter().flatten() {
            let node = &mut self.nodes[*id];
            node.state.window_mut().into_iter().for_each(|window| window.push(rows, due));
            node.refresh();
        }
    }

    /// See [`Leaf::see_overdue`](crate::window::Leaf::see_overdue).
    pub fn see_overdue(&mut self, stream: &Iri, entered: Time) {
        let own = self.nodes.iter_mut().filter(|node| node.stream() == Some(stream));
        own.filter_map(|node| node.state.window_mut()).for_each(|own| own.see_overdue(entered));
    }

    /// Each stream's [last doubtful instant](crate::window::Leaf::last_doubtful), if that is not
    /// before `from`.
    pub fn doubtful_instants(&self, from: Time) -> impl Iterator<Item = (&Iri, Time)> {
        self.nodes.iter().filter_map(move |node| {
            let last = node.state.window()?.last_doubtful().filter(|last| *last >= from)?;
            Some((node.stream()?, last))
        })
    }

    /// Queues what a worker has sent through an exchange.
    pub fn push_parcel(&mut self, sender: usize, parcel: Parcel) {
        for id in self.exchanges.get(&parcel.port).into_iter().flatten() {
            let node = &mut self.nodes[*id];
            match &mut node.state {
                NodeState::Inlet(inlet) => inlet.push(sender, &parcel),
                state => state
                    .window_mut()
                    .into_iter()
                    .for_each(|own| own.push(&parcel.rows, parcel.due)),
            }
            node.refresh();
        }
    }

    /// The times of the changes of static rows that are queued.
    pub fn static_changes(&self) -> impl Iterator<Item = Time> {
        let queued = self.nodes.iter().filter_map(|node| match &node.state {
            NodeState::Static(waiting) => Some(waiting),
            _ => None,
        });
        queued.flatten().map(|(time, _)| *time)
    }

    /// Queues a change of static rows. Returns whether it has that leaf.
    pub fn push_answer(&mut self, leaf: &Plan, changes: &Changes, time: Time) -> bool {
        for id in self.leaves.get(leaf).into_iter().flatten() {
            if let NodeState::Static(waiting) = &mut self.nodes[*id].state {
                waiting.push((time, changes.clone()));
            }
        }
        self.leaves.contains_key(leaf)
    }

    /// Where a slice that begins at `from` should end. Static rows change only in a slice of one
    /// instant, so that an index has one state in all others.
    pub fn end_of_slice(&self, from: Instant) -> Instant {
        let end = |state: &NodeState| match state {
            NodeState::Static(waiting) => {
                waiting.first().map_or(Instant::END, |(time, _)| Instant::first(*time))
            }
            NodeState::Inlet(inlet) => Instant::first(inlet.time_after(SLICE_ROWS).next()),
            _ => state.window().map_or(Instant::END, |window| {
                Instant::first(window.time_after(SLICE_ROWS).next())
            }),
        };
        self.nodes
            .iter()
            .map(|node| end(&node.state))
            .min()
            .unwrap_or(Instant::END)
            .max(from.next())
    }

    /// Has the leaves give their changes at the instants `from..until`.
    pub fn begin_slice(&mut self, from: Instant, until: Instant) {
        let windows = self.nodes.iter_mut().filter_map(|node| node.state.window_mut());
        windows.for_each(|window| window.prepare(until));
        let closings = self.count_rows(until);
        for node in &mut self.nodes {
            let is_due = Instant::first(node.timer) < until;
            node.reached = until;
            match &mut node.state {
                NodeState::Window(window) if is_due => node.out = window.advance(until),
                NodeState::Static(waiting)
                    if waiting.first().is_some_and(|(time, _)| *time <= from.time) =>
                {
                    let ready = waiting.iter().take_while(|(time, _)| *time <= from.time).count();
                    let mut ready = waiting.drain(..ready).map(|(_, changes)| changes);
                    let mut all = ready.next().unwrap_or_default();
                    ready.for_each(|changes| all.append(&changes, 1));
                    node.out = Updates::of(removals_first(all), from);
                }
                NodeState::Inlet(inlet) if is_due => node.out = inlet.advance(until),
                NodeState::Closings => node.out = Updates::marking(closings.clone()),
                NodeState::Operator(_) | NodeState::Index(_) => {
                    node.reached = from;
                    continue;
                }
                _ => continue,
            }
            node.refresh();
        }
    }

    /// Lets rows into the count windows. Each row at which one closes is an instant of its own, and
    /// the rows of one time enter stream by stream. Gives those instants.
    fn count_rows(&mut self, until: Instant) -> Vec<Instant> {
        let mut closings = Vec::new();
        let next = |nodes: &[super::FlowNode], windows: &[NodeId]| match &nodes[windows[0]].state {
            NodeState::Window(window) => window.next_change(),
            _ => Time::END,
        };
        while let Some((time, stream)) =
            self.counters.iter().map(|windows| next(&self.nodes, windows)).zip(0..).min()
        {
            self.turn = self.turn.max(Instant::first(time).min(until));
            if self.turn >= until {
                break;
            }
            let mut closes = false;
            for id in &self.counters[stream as usize] {
                if let NodeState::Window(window) = &mut self.nodes[*id].state {
                    closes |= window.enter(self.turn);
                }
            }
            if closes {
                closings.push(self.turn);
                self.turn = self.turn.next();
            }
        }
        closings
    }
}

/// Changes that add up to the same, in which no row both comes and goes, and those that go are first.
pub(super) fn removals_first(changes: Changes) -> Changes {
    if changes.counts.iter().all(|count| *count > 0) {
        return changes;
    }
    let changes = changes.consolidated();
    let mut order: Vec<_> = (0..changes.len() as u32).collect();
    order.sort_by_key(|row| changes.counts[*row as usize] > 0);
    changes.take(&order)
}
