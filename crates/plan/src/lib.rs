//! Plans: trees of relational operators over bags of rows. Columns are positions, so plans that
//! differ only in their variables' names are equal, and nodes share work by comparing them.

mod build;
mod calendar;
mod events;
mod parts;
mod restrict;
mod step;
mod window;

pub use calendar::{CalendarStep, Period, Zone};
pub use parts::{Events, Join, JoinKind, Lane, Output, Panes, Select, Sequence, SortKey, Top};
pub use step::{Cadence, Step};
pub use window::Window;

use eywa_data::{Duration, Iri, Rows, Value};
use eywa_functions::{Aggregate, Expr, MAX_NESTING, nested};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

/// Tells one source from another. It stays the same when a source restarts.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct SourceId(pub u64);

/// An operator with its inputs. Cloning and hashing take constant time.
#[derive(Clone, Debug)]
pub struct Plan(Arc<PlanNode>);

#[derive(Debug)]
struct PlanNode {
    op: Op,
    width: usize,
    size: usize,
    depth: usize,
    hash: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    Values(Rows),
    /// A table of a graph, at its source.
    Table {
        graph: Iri,
        table: usize,
        select: Select,
    },
    /// The answer of a plan over tables, which their source works out. `graph` is one that it reads.
    /// Answers that were taken at different times, and are not kept up to date, differ in `edition`.
    Answer {
        graph: Iri,
        source: SourceId,
        edition: u64,
        plan: Plan,
    },
    /// The rows of a work function's output that a window holds. An output with a `then`
    /// has been through its windows at the source, and has [`Window::MOMENT`] here.
    ///
    /// The `sequences` add their columns to each row before it enters. With any, or for a window that
    /// is not [by time](Window::is_by_time), the output has no filter, and starts with the position
    /// and then any PER columns.
    Window {
        stream: Iri,
        window: Window,
        output: Output,
        sequences: Vec<Sequence>,
    },
    Select(Plan, Select),
    Join(Join),
    /// All rows of all the inputs, which have equal widths.
    Union(Vec<Plan>),
    Distinct(Plan),
    /// One row for each group: its keys, then its aggregates. With no keys there is always one.
    Aggregate {
        input: Plan,
        keys: Vec<Expr>,
        aggregates: Vec<Aggregate>,
    },
    Top(Plan, Top),
    /// The distinct pairs (from, to) that one or more of the input's rows (from, to) connect.
    /// With a `start`, only those from there.
    Closure {
        edges: Plan,
        start: Option<Value>,
    },
    /// Each row once for each value of the list in this column, with that value in the list's place.
    Unnest(Plan, usize),
    /// An operator that makes or takes events.
    Events(Events, Vec<Plan>),
}

impl Plan {
    /// The most operators and expression nodes that a plan may have, written out as a tree.
    pub const MAX_SIZE: usize = 200_000;
    pub const MAX_DEPTH: usize = MAX_NESTING - Expr::MAX_DEPTH;

    /// A plan of just this operator. Unlike the other builders, this simplifies nothing.
    pub fn new(op: Op) -> Self {
        let own = op.expressions().into_iter().map(Expr::size).sum::<usize>() + 1;
        let at_source =
            if let Op::Window { output, .. } = &op { output.then.as_ref() } else { None };
        let below = || op.inputs().chain(at_source);
        let size = below().fold(own, |sum, input| sum.saturating_add(input.size()));
        let depth = 1 + below().map(Self::depth).max().unwrap_or(0);
        let hash = foldhash::fast::FixedState::default().hash_one(&op);
        Self(Arc::new(PlanNode { width: op.width(), op, size, depth, hash }))
    }

    /// A window that adds no columns to the rows of its output.
    pub fn window(stream: Iri, window: Window, output: Output) -> Self {
        Self::new(Op::Window { stream, window, output, sequences: Vec::new() })
    }

    pub fn op(&self) -> &Op {
        &self.0.op
    }

    pub fn width(&self) -> usize {
        self.0.width
    }

    /// The number of operators and expression nodes, if the plan were written out as a tree.
    pub fn size(&self) -> usize {
        self.0.size
    }

    pub fn depth(&self) -> usize {
        self.0.depth
    }

    /// The same operator over other inputs, with no rewriting. An unchanged plan is shared.
    #[must_use]
    pub fn map_inputs(&self, replace: impl FnMut(&Self) -> Self) -> Self {
        let inputs: Vec<_> = self.op().inputs().map(replace).collect();
        if inputs.iter().zip(self.op().inputs()).all(|(new, old)| Arc::ptr_eq(&new.0, &old.0)) {
            return self.clone();
        }
        let mut op = self.op().clone();
        op.inputs_mut().into_iter().zip(inputs).for_each(|(old, new)| *old = new);
        Self::new(op)
    }

    /// Visits this plan and all below it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.op().inputs().for_each(|input| input.walk(visit));
    }

    /// Whether every source has all its functions and aggregates.
    pub fn is_native(&self) -> bool {
        !self.any(&|op| match op {
            Op::Aggregate { aggregates, .. } if !aggregates.iter().all(Aggregate::is_native) => {
                true
            }
            _ => !op.expressions().into_iter().all(Expr::is_native),
        })
    }

    /// Whether this operator or one below it passes the test.
    pub fn any(&self, test: &impl Fn(&Op) -> bool) -> bool {
        test(self.op()) || self.op().inputs().any(|input| input.any(test))
    }
}

impl Op {
    pub fn inputs(&self) -> impl Iterator<Item = &Plan> {
        let (first, last) = match self {
            Self::Values(_) | Self::Table { .. } | Self::Window { .. } => (&[][..], None),
            Self::Answer { plan: input, .. }
            | Self::Select(input, _)
            | Self::Distinct(input)
            | Self::Aggregate { input, .. }
            | Self::Top(input, _)
            | Self::Unnest(input, _)
            | Self::Closure { edges: input, .. } => (&[][..], Some(input)),
            Self::Join(join) => (std::slice::from_ref(&join.left), Some(&join.right)),
            Self::Union(inputs) | Self::Events(_, inputs) => (&inputs[..], None),
        };
        first.iter().chain(last)
    }

    fn inputs_mut(&mut self) -> Vec<&mut Plan> {
        match self {
            Self::Values(_) | Self::Table { .. } | Self::Window { .. } => Vec::new(),
            Self::Answer { plan: input, .. }
            | Self::Select(input, _)
            | Self::Distinct(input)
            | Self::Aggregate { input, .. }
            | Self::Top(input, _)
            | Self::Unnest(input, _)
            | Self::Closure { edges: input, .. } => vec![input],
            Self::Join(join) => vec![&mut join.left, &mut join.right],
            Self::Union(inputs) | Self::Events(_, inputs) => inputs.iter_mut().collect(),
        }
    }

    /// Whether it is a window that adds columns to its rows.
    pub fn has_sequences(&self) -> bool {
        matches!(self, Self::Window { sequences, .. } if !sequences.is_empty())
    }

    /// The operator's own expressions.
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Table { select, .. } | Self::Select(_, select) => select.expressions().collect(),
            Self::Window { output, sequences, .. } => output
                .expressions()
                .chain(sequences.iter().flat_map(Sequence::expressions))
                .collect(),
            Self::Join(join) => {
                join.keys.iter().flat_map(|(a, b)| [a, b]).chain(&join.filter).collect()
            }
            Self::Aggregate { keys, aggregates, .. } => {
                keys.iter().chain(aggregates.iter().flat_map(|a| &a.arguments)).collect()
            }
            Self::Top(_, top) => top.order.iter().map(|key| &key.expr).collect(),
            _ => Vec::new(),
        }
    }

    fn width(&self) -> usize {
        match self {
            Self::Values(rows) => rows.width(),
            Self::Table { select, .. } | Self::Select(_, select) => select.columns.len(),
            Self::Window { output, sequences, .. } => {
                output.width() + sequences.iter().map(|own| own.lanes.len()).sum::<usize>()
            }
            Self::Answer { plan, .. } | Self::Distinct(plan) | Self::Top(plan, _) => plan.width(),
            Self::Join(join) if join.kind == JoinKind::Mark => join.left.width().saturating_add(1),
            Self::Join(join) => join.left.width().saturating_add(join.right.width()),
            Self::Union(inputs) => inputs.first().map_or(0, Plan::width),
            Self::Aggregate { keys, aggregates, .. } => keys.len() + aggregates.len(),
            Self::Closure { .. } => 2,
            Self::Unnest(plan, _) => plan.width(),
            Self::Events(kind, inputs) => {
                let time = usize::from(matches!(kind, Events::Window { .. }));
                inputs.iter().map(Plan::width).fold(time, usize::saturating_add)
            }
        }
    }

    /// Checks the invariants that the engine relies on, which a plan from a peer might break.
    fn is_well_formed(&self) -> bool {
        match self {
            Self::Union(inputs) => inputs.iter().all(|input| input.width() == self.width()),
            Self::Closure { edges, .. } => edges.width() == 2,
            Self::Unnest(input, column) => *column < input.width(),
            Self::Top(input, top) => top.distinct.unwrap_or(0).max(top.per) <= input.width(),
            _ => true,
        }
    }
}

impl PartialEq for Plan {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.0.hash == other.0.hash && self.op() == other.op())
    }
}

impl Eq for Plan {}

impl Hash for Plan {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.op().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Plan {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let plan = Self::new(nested(deserializer)?);
        if plan.size().max(plan.width()) > Self::MAX_SIZE || !plan.op().is_well_formed() {
            return Err(serde::de::Error::custom("the plan is malformed or too large"));
        }
        Ok(plan)
    }
}
