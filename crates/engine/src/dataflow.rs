//! The graph of operators that a set of queries shares. Equal plans are one node.
//!
//! Nodes stand in an order in which inputs come first. An instant marks the leaves that changed,
//! and only the nodes downstream of a change are run.

use crate::operator::{Operator, Step};
use crate::window::{CountWindow, TimeWindow};
use eywa_model::{Changes, Op, Plan, Time, Window};
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

pub(crate) type NodeId = usize;
/// Most nodes have one or two. In a large graph, a list on the heap costs a cache miss at each step.
type Neighbours = SmallVec<[NodeId; 2]>;

#[derive(Default)]
pub(crate) struct Dataflow {
    nodes: Vec<Node>,
    /// Each node's changes at this instant.
    outs: Vec<Changes>,
    ids: HashMap<Plan, NodeId>,
    /// One bit for each node that has to run.
    dirty: Vec<u64>,
    /// The nodes that have changes at this instant.
    changed: Vec<NodeId>,
    volatile: Vec<NodeId>,
    /// The operators that ran at this instant and keep their own time.
    pub timed: Vec<NodeId>,
}

pub(crate) struct Node {
    pub plan: Plan,
    pub state: State,
    inputs: Neighbours,
    consumers: Neighbours,
    /// Some consumer looks at the rows that go.
    removals: bool,
    has_run: bool,
}

pub(crate) enum State {
    Operator(Operator),
    Time(Box<TimeWindow>),
    Count(Box<CountWindow>),
    /// Changes to static rows, each for the first instant that is not before its time.
    Static(Vec<(Time, Changes)>),
}

/// The nodes of graphs that are being rebuilt, with their state.
pub(crate) type Pool = HashMap<Plan, Node>;

impl Dataflow {
    /// Adds a plan, taking from `pool` the nodes that exist already.
    pub fn add(&mut self, plan: &Plan, removals: bool, pool: &mut Pool) -> NodeId {
        let id = self.intern(plan, pool);
        if removals {
            self.need_removals(id);
        }
        id
    }

    fn intern(&mut self, plan: &Plan, pool: &mut Pool) -> NodeId {
        if let Some(id) = self.ids.get(plan) {
            return *id;
        }
        let mut node = pool.remove(plan).unwrap_or_else(|| Node::new(plan));
        (node.inputs, node.consumers, node.removals) = Default::default();
        if let State::Operator(operator) = &node.state {
            let (inputs, removals) = (plan.op().inputs(), !operator.is_stateless());
            node.inputs = inputs.map(|input| self.add(input, removals, pool)).collect();
        }
        let id = self.nodes.len();
        node.inputs.iter().for_each(|input| self.nodes[*input].consumers.push(id));
        self.dirty.resize(id / 64 + 1, 0);
        if !node.has_run && matches!(node.state, State::Operator(_)) {
            self.mark(id);
        }
        if matches!(node.state, State::Operator(Operator::Volatile(_))) {
            self.volatile.push(id);
        }
        self.ids.insert(node.plan.clone(), id);
        self.outs.push(Changes::new(plan.width()));
        self.nodes.push(node);
        id
    }

    fn need_removals(&mut self, id: NodeId) {
        if !std::mem::replace(&mut self.nodes[id].removals, true) {
            self.nodes[id].inputs.clone().into_iter().for_each(|input| self.need_removals(input));
        }
    }

    /// Gives up its nodes, except those of which `pool` has an equal.
    pub fn dissolve(self, pool: &mut Pool) {
        for node in self.nodes {
            pool.entry(node.plan.clone()).or_insert(node);
        }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn id(&self, plan: &Plan) -> Option<NodeId> {
        self.ids.get(plan).copied()
    }

    /// A node's state, and the place for its changes. Follow with [`publish`](Self::publish).
    #[inline]
    pub fn leaf(&mut self, id: NodeId) -> (&mut State, &mut Changes) {
        (&mut self.nodes[id].state, &mut self.outs[id])
    }

    /// Hands a node's changes, if it has any, to its consumers.
    #[inline]
    pub fn publish(&mut self, id: NodeId) {
        if !self.outs[id].is_empty() {
            self.changed.push(id);
            for &consumer in &self.nodes[id].consumers {
                self.dirty[consumer / 64] |= 1 << (consumer % 64);
            }
        }
    }

    /// Has an operator run at this instant, input or no input.
    pub fn mark(&mut self, id: NodeId) {
        self.dirty[id / 64] |= 1 << (id % 64);
    }

    /// Runs the operators that have input. Those whose output passes `limit` go into `overflown`.
    #[inline]
    pub fn run(&mut self, now: Time, limit: usize, overflown: &mut Vec<NodeId>) {
        for index in 0..self.volatile.len() {
            self.mark(self.volatile[index]);
        }
        for word in 0..self.dirty.len() {
            while self.dirty[word] != 0 {
                let id = word * 64 + self.dirty[word].trailing_zeros() as usize;
                self.dirty[word] &= self.dirty[word] - 1;
                let (node, (earlier, own)) = (&mut self.nodes[id], self.outs.split_at_mut(id));
                let State::Operator(operator) = &mut node.state else { continue };
                let inputs = node.inputs.iter().map(|input| &earlier[*input]);
                let step = Step { now, removals: node.removals, limit };
                node.has_run = true;
                if let Operator::Events(_) = operator {
                    self.timed.push(id);
                }
                if operator.step(inputs, step, &mut own[0]).is_err() {
                    own[0] = Changes::new(node.plan.width());
                    overflown.push(id);
                }
                self.publish(id);
            }
        }
    }

    #[inline]
    pub fn changed(&self) -> impl Iterator<Item = (NodeId, &Changes)> {
        self.changed.iter().map(|id| (*id, &self.outs[*id]))
    }

    /// Ends the instant. Returns how many changes it had.
    #[inline]
    pub fn finish_instant(&mut self) -> usize {
        /// A buffer that one large instant grew is not kept.
        const KEPT_CELLS: usize = 1 << 14;
        let mut total = 0;
        for id in self.changed.drain(..) {
            let out = &mut self.outs[id];
            total += out.counts.len();
            if out.rows.cells().len() > KEPT_CELLS {
                *out = Changes::new(out.rows.width());
            }
            out.clear();
        }
        total
    }

    /// Whether some node can change at an instant at which no window does.
    pub fn is_restless(&self) -> bool {
        let restless = |id: &NodeId| matches!(&self.nodes[*id].state, State::Operator(operator) if operator.is_restless());
        self.volatile.iter().any(restless)
    }

    /// `root` and all nodes that feed it.
    pub fn upstream(&self, root: NodeId) -> HashSet<NodeId> {
        let (mut found, mut pending) = (HashSet::default(), vec![root]);
        while let Some(id) = pending.pop() {
            if found.insert(id) {
                pending.extend(&self.nodes[id].inputs);
            }
        }
        found
    }

    /// Whether every leaf that both have holds the same rows. All above them then agree too.
    pub fn agrees_with(&self, other: &Self) -> bool {
        other.nodes.iter().all(|node| {
            let Some(own) = self.id(&node.plan).map(|id| &self.nodes[id]) else { return true };
            match (&own.state, &node.state) {
                (State::Time(a), State::Time(b)) => a.agrees_with(b, false),
                (State::Count(a), State::Count(b)) => a.agrees_with(b),
                (State::Static(a), State::Static(b)) => a.is_empty() && b.is_empty(),
                (State::Operator(a), State::Operator(b)) => {
                    own.has_run && node.has_run && a.agrees_with(b)
                }
                _ => false,
            }
        })
    }
}

impl Node {
    fn new(plan: &Plan) -> Self {
        let width = plan.width();
        let state = match plan.op() {
            Op::Values(rows) => State::Static(vec![(Time::START, rows.clone().into())]),
            Op::Window { window, .. } => match *window {
                Window::Sliding { range } => {
                    State::Time(TimeWindow::new(width, range, None).into())
                }
                Window::Stepped { range, step } => {
                    State::Time(TimeWindow::new(width, range, Some(step)).into())
                }
                Window::Count { rows, step, ref per } => State::Count(
                    CountWindow::new(width, rows, step.unwrap_or(1), per.is_some()).into(),
                ),
            },
            op => Operator::new(op).map_or(State::Static(Vec::new()), State::Operator),
        };
        let (inputs, consumers) = Default::default();
        Self { plan: plan.clone(), state, inputs, consumers, removals: false, has_run: false }
    }

    /// The next instant at which it changes by itself, or `Time::END`.
    #[inline]
    pub fn next_change(&self) -> Time {
        match &self.state {
            State::Time(window) => window.next_change(),
            State::Count(window) => window.next_change(),
            State::Operator(Operator::Events(timed)) => timed.next_change(),
            _ => Time::END,
        }
    }

    pub fn memory(&self) -> usize {
        match &self.state {
            State::Operator(operator) => operator.memory(),
            State::Time(window) => window.memory(),
            State::Count(window) => window.memory(),
            State::Static(_) => 0,
        }
    }
}
