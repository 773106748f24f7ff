//! The graph of operators that a set of queries shares.
//!
//! Time passes in *slices* of many instants. The leaves give their changes for a whole slice, and
//! then each *round* runs the operators in an order in which inputs come first. An operator that has
//! made much output yields, and goes on in a later round, once its consumers have taken that.

mod leaves;
mod round;
mod saving;

pub use saving::LeafNamer;

use crate::circuit::Setback;
use crate::operator::{Operator, SharedIndex};
use crate::physical::{OperatorKind, Physical};
use crate::shard::ExchangeInlet;
use crate::updates::{Instant, Updates};
use crate::window::Leaf;
use eywa_model::{Changes, Iri, Op, Plan, Time, Window};
use foldhash::HashMap;

pub(crate) type NodeId = usize;

#[derive(Default)]
pub(crate) struct Dataflow {
    nodes: Vec<FlowNode>,
    /// The nodes of each `Window` and `Answer` plan. A window may be in a batch plan and in another.
    leaves: HashMap<Plan, Vec<NodeId>>,
    /// The nodes that each exchange feeds.
    exchanges: HashMap<usize, Vec<NodeId>>,
    /// The count windows of each stream that has some, in the order in which rows enter.
    counters: Vec<Vec<NodeId>>,
    /// The instant at which a count window closes next, if it does so at that time.
    turn: Instant,
}

struct FlowNode {
    physical: Physical,
    state: NodeState,
    inputs: Vec<NodeId>,
    /// Its changes in the slice in hand, as far as `reached`, that some consumer may yet need.
    out: Updates,
    /// No changes, of its width.
    nothing: Updates,
    reached: Instant,
    /// The next time at which it changes by itself, or `Time::END`.
    timer: Time,
    memory: usize,
    /// Some consumer looks at the rows that go.
    removals: bool,
    /// A query reads it.
    is_root: bool,
    has_run: bool,
    /// Why it no longer runs.
    setback: Option<Setback>,
}

enum NodeState {
    Operator(Box<dyn Operator>),
    Window(Box<dyn Leaf>),
    /// Changes to static rows, each for the first instant that is not before its time.
    Static(Vec<(Time, Changes)>),
    Inlet(ExchangeInlet),
    Closings,
    Index(Box<SharedIndex>),
}

impl NodeState {
    fn window(&self) -> Option<&dyn Leaf> {
        match self {
            Self::Window(window) => Some(&**window),
            _ => None,
        }
    }

    fn window_mut(&mut self) -> Option<&mut dyn Leaf> {
        match self {
            Self::Window(window) => Some(&mut **window),
            _ => None,
        }
    }
}

/// Adds plans to a dataflow, each operator once.
#[derive(Default)]
pub(crate) struct Builder {
    nodes: Vec<FlowNode>,
    ids: HashMap<Physical, NodeId>,
}

impl Builder {
    pub fn add(&mut self, physical: &Physical) -> NodeId {
        if let Some(id) = self.ids.get(physical) {
            return *id;
        }
        let inputs = physical.inputs.iter().map(|input| self.add(input)).collect();
        self.ids.insert(physical.clone(), self.nodes.len());
        self.nodes.push(FlowNode::new(physical, inputs));
        self.nodes.len() - 1
    }

    /// Follow with [`Dataflow::keep`].
    pub fn finish(self) -> Dataflow {
        Dataflow { nodes: self.nodes, turn: Instant::START, ..Dataflow::default() }
    }
}

impl Dataflow {
    /// Frees all that the `roots` do not read, and gives those their new numbers. Each comes with
    /// whether its reader looks at rows that go. `windows` are those of the FROM clauses.
    pub fn keep(&mut self, mut roots: Vec<(&mut NodeId, bool)>, windows: &[(Iri, Window)]) {
        // `Some` for a node that is read, with whether its removals are.
        let mut reads = vec![None; self.nodes.len()];
        roots.iter().for_each(|(id, removals)| reads[**id] = reads[**id].max(Some(*removals)));
        for (id, node) in self.nodes.iter_mut().enumerate().rev() {
            let Some(removals) = reads[id] else { continue };
            node.removals = removals;
            let needs = removals
                || !matches!(&node.state, NodeState::Operator(own) if !own.needs_removals());
            node.inputs.iter().for_each(|input| reads[*input] = reads[*input].max(Some(needs)));
        }
        let mut numbers = Vec::new();
        for (node, read) in std::mem::take(&mut self.nodes).into_iter().zip(reads) {
            numbers.push(self.nodes.len());
            if read.is_some() {
                self.nodes.push(FlowNode {
                    is_root: false,
                    inputs: node.inputs.iter().map(|input| numbers[*input]).collect(),
                    ..node
                });
            }
        }
        roots.iter_mut().for_each(|(id, _)| **id = numbers[**id]);
        roots.iter().for_each(|(id, _)| self.nodes[**id].is_root = true);
        self.find_leaves(windows);
    }

    /// A node's changes in the slice in hand.
    #[inline]
    pub fn changes(&self, id: NodeId) -> &Updates {
        self.nodes[id].changes()
    }

    /// `root` and all nodes that feed it.
    fn upstream(&self, root: NodeId) -> impl Iterator<Item = &FlowNode> {
        let (mut seen, mut pending) = (foldhash::HashSet::default(), vec![root]);
        std::iter::from_fn(move || {
            let node = &self.nodes[pending.pop()?];
            pending.extend(node.inputs.iter().filter(|input| seen.insert(**input)));
            Some(node)
        })
    }

    /// The exchanges that feed `root`.
    pub fn exchanges_of(&self, root: NodeId) -> impl Iterator<Item = usize> {
        self.upstream(root).filter_map(|node| node.physical.kind.exchange())
    }

    /// The exchanges that it reads, each with whether it looks at rows that go.
    pub fn exchanges(&self) -> impl Iterator<Item = (usize, bool)> {
        self.nodes.iter().filter_map(|node| Some((node.physical.kind.exchange()?, node.removals)))
    }

    /// Why `root` gets no more changes, if a node that feeds it has stopped.
    pub fn setback(&self, root: NodeId) -> Option<Setback> {
        self.upstream(root).find_map(|node| node.setback)
    }

    /// The next time at which some node changes by itself, or `Time::END`.
    pub fn next_change(&self) -> Time {
        self.nodes.iter().map(|node| node.timer).min().unwrap_or(Time::END)
    }

    /// Up to when the windows that feed a node have it evaluated, as far as only they can tell.
    pub fn end_of(&self, id: NodeId) -> Time {
        let ends = self.upstream(id).filter_map(|node| Some(node.state.window()?.end()));
        ends.max().unwrap_or(Time::START)
    }

    /// See [`Operator::begin_by`].
    pub fn begin_by(&mut self, root: NodeId, time: Time) {
        let node = &mut self.nodes[root];
        if let NodeState::Operator(operator) = &mut node.state {
            operator.begin_by(time);
            node.refresh();
        }
    }

    pub fn has_volatile(&self) -> bool {
        self.nodes.iter().any(|node| node.physical.kind.is_volatile())
    }

    pub fn memory(&self) -> usize {
        self.nodes.iter().map(|node| node.memory).sum()
    }

    /// The bytes of `root` and all nodes that feed it.
    pub fn memory_of(&self, root: NodeId) -> usize {
        self.upstream(root).map(|node| node.memory).sum()
    }
}

impl FlowNode {
    fn new(physical: &Physical, inputs: Vec<NodeId>) -> Self {
        let width = physical.width;
        let state = match &physical.kind {
            OperatorKind::Window { plan, retracts, .. }
                if let Op::Window { window, output, sequences, .. } = plan.op() =>
            {
                NodeState::Window(crate::window::leaf(window, output, sequences, width, *retracts))
            }
            OperatorKind::Static(plan) if let Op::Values(rows) = plan.op() => {
                NodeState::Static(vec![(Time::START, rows.clone().into())])
            }
            OperatorKind::Inlet(_) => NodeState::Inlet(ExchangeInlet::default()),
            OperatorKind::Closings => NodeState::Closings,
            OperatorKind::Index(width, keys) => {
                NodeState::Index(SharedIndex::new(*width, keys).into())
            }
            kind => kind.operator().map_or(NodeState::Static(Vec::new()), NodeState::Operator),
        };
        Self {
            physical: physical.clone(),
            state,
            inputs,
            out: Updates::default(),
            nothing: Updates::new(width),
            reached: Instant::START,
            timer: Time::END,
            memory: 0,
            removals: true,
            is_root: false,
            has_run: false,
            setback: None,
        }
    }

    #[inline]
    fn changes(&self) -> &Updates {
        if self.out.is_empty() { &self.nothing } else { &self.out }
    }

    /// Its plan, if it has to be fed.
    fn leaf(&self) -> Option<&Plan> {
        match &self.physical.kind {
            OperatorKind::Window { plan, .. } => Some(plan),
            OperatorKind::Static(plan) => matches!(plan.op(), Op::Answer { .. }).then_some(plan),
            _ => None,
        }
    }

    /// The stream that it is a window over.
    fn stream(&self) -> Option<&Iri> {
        if let Op::Window { stream, .. } = self.leaf()?.op() { Some(stream) } else { None }
    }

    /// Takes note of its timer and its size, after its state has changed.
    fn refresh(&mut self) {
        (self.timer, self.memory) = match &self.state {
            NodeState::Operator(operator) => (operator.timer(), operator.memory()),
            NodeState::Window(window) => (window.next_change(), window.memory()),
            // Changes on their way are no state, and workers bound how far they run ahead.
            NodeState::Inlet(inlet) => (inlet.time_after(0), 0),
            NodeState::Index(index) => (Time::END, index.memory()),
            NodeState::Static(_) | NodeState::Closings => (Time::END, 0),
        };
    }
}
