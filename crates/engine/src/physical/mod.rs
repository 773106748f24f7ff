//! Physical plans: which operator runs each part of a plan. Equal physical plans are one operator.

mod alarms;
mod all;
mod lower;
mod properties;

pub(crate) use lower::{Lowered, lower};

use crate::operator::{
    Aggregation, Arrivals, BatchAggregation, BatchDistinct, BatchJoin, BatchTop, Beats, Closure,
    Construct, Distinct, EventWindow, HashJoin, JoinSpec, Keep, Lasting, Latest, Lookup, Operator,
    Pulse, Ranking, Redraw, Repeat, Retract, Selection, Simultaneous, Ticks, Timers, Totals, Union,
    Unnest, WithNow,
};
use eywa_model::{
    Aggregate, Cadence, Duration, Expr, Goes, Op, Plan, Select, Step, TemplateTerm, Time, Top,
    Value,
};
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

/// An operator with its inputs. Cloning and hashing take constant time.
#[derive(Clone, Debug)]
pub(crate) struct Physical(Arc<Parts>);

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Parts {
    hash: u64,
    pub width: usize,
    pub kind: Kind,
    pub inputs: Vec<Physical>,
}

/// An operator, with its parameters. Where one begins with a number, that is its input's width.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// An [`Op::Window`]. In a batch plan it does not retract its rows.
    Window {
        plan: Plan,
        retracts: bool,
    },
    /// An [`Op::Values`] or an [`Op::Answer`].
    Static(Plan),
    Index(usize, Vec<Expr>),
    Select(Select),
    Union,

    Lookup(JoinSpec),
    Distinct(usize),
    Aggregate {
        keys: Vec<Expr>,
        aggregates: Vec<Aggregate>,
        having: Vec<Expr>,
        goes: Goes,
    },
    Join(JoinSpec),
    Top(usize, Top),
    Closure(Option<Value>),
    Unnest(usize),
    WithNow(JoinSpec, Vec<Cadence>),
    Redraw(usize, Select, Vec<Cadence>),
    Construct {
        template: Vec<[TemplateTerm; 3]>,
        identity: usize,
    },
    Keep(usize),
    Beats,
    Arrivals,
    Timers(Vec<Expr>),
    /// With the number of its keys and the aggregates that merge the other columns, if there are such.
    Totals(usize, Option<(usize, Vec<Aggregate>)>),
    /// How long a row has to last, and from when on that counts.
    Lasting(usize, Duration, Time),

    BatchDistinct,
    BatchAggregate {
        keys: Vec<Expr>,
        aggregates: Vec<Aggregate>,
    },
    BatchJoin(JoinSpec),
    BatchLookup(JoinSpec),
    BatchTop(Top),
    Ticks {
        step: Cadence,
        windows: usize,
    },
    Repeat(usize),
    Retract(usize),

    Pulse(usize, Step),
    EventWindow(usize, Duration, Step),
    Latest {
        inputs: usize,
        max_age: Option<Duration>,
    },
    Simultaneous,
}

impl Physical {
    fn new(kind: Kind, width: usize, inputs: impl Into<Vec<Self>>) -> Self {
        let inputs = inputs.into();
        let hash = foldhash::fast::FixedState::default().hash_one((&kind, &inputs));
        Self(Arc::new(Parts { hash, width, kind, inputs }))
    }
}

impl std::ops::Deref for Physical {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl PartialEq for Physical {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Eq for Physical {}

impl Hash for Physical {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl Kind {
    /// What works out `op` from the whole of its inputs. `None` for leaves and for events.
    pub fn of_batch(op: &Op) -> Option<Self> {
        Some(match op {
            Op::Values(_)
            | Op::Table { .. }
            | Op::Answer { .. }
            | Op::Window { .. }
            | Op::Events(..) => return None,
            Op::Select(_, select) => Self::Select(select.clone()),
            Op::Join(join) => Self::BatchJoin(JoinSpec::new(join)),
            Op::Union(_) => Self::Union,
            Op::Distinct(_) => Self::BatchDistinct,
            Op::Aggregate { keys, aggregates, .. } => {
                Self::BatchAggregate { keys: keys.clone(), aggregates: aggregates.clone() }
            }
            Op::Top(_, top) => Self::BatchTop(top.clone()),
            Op::Closure { start, .. } => Self::Closure(start.clone()),
            Op::Unnest(_, column) => Self::Unnest(*column),
        })
    }

    /// `None` for leaves and for indexes, which the dataflow runs itself.
    pub fn operator(&self) -> Option<Box<dyn Operator>> {
        Some(match self {
            Self::Window { .. } | Self::Static(_) | Self::Index(..) => return None,
            Self::Select(select) => Box::new(Selection::new(select)),
            Self::Union => Box::new(Union),
            Self::Lookup(join) | Self::BatchLookup(join) => Box::new(Lookup::new(join)),
            Self::Distinct(width) => Box::new(Distinct::new(*width)),
            Self::Aggregate { keys, aggregates, having, goes } => {
                Box::new(Aggregation::new(keys, aggregates, having, *goes))
            }
            Self::Join(join) => Box::new(HashJoin::new(join)),
            Self::Top(width, top) => Box::new(Ranking::new(*width, top)),
            Self::Closure(start) => Box::new(Closure::new(start.clone())),
            Self::Unnest(column) => Box::new(Unnest(*column)),
            Self::WithNow(join, steps) => Box::new(WithNow::new(join, steps)),
            Self::Redraw(width, select, steps) => Box::new(Redraw::new(*width, select, steps)),
            Self::Construct { template, identity } => {
                Box::new(Construct { template: template.clone(), identity: *identity })
            }
            Self::Keep(width) => Box::new(Keep::new(*width)),
            Self::Beats => Box::new(Beats),
            Self::Arrivals => Box::new(Arrivals),
            Self::Timers(times) => Box::new(Timers::new(times)),
            Self::Totals(width, merged) => Box::new(Totals::new(*width, merged.as_ref())),
            Self::Lasting(width, length, from) => Box::new(Lasting::new(*width, *length, *from)),
            Self::BatchDistinct => Box::new(BatchDistinct::new()),
            Self::BatchAggregate { keys, aggregates } => {
                Box::new(BatchAggregation::new(keys, aggregates))
            }
            Self::BatchJoin(join) => Box::new(BatchJoin::new(join)),
            Self::BatchTop(top) => Box::new(BatchTop::new(top)),
            Self::Ticks { step, windows } => Box::new(Ticks::new(*step, *windows)),
            Self::Repeat(width) => Box::new(Repeat::new(*width)),
            Self::Retract(width) => Box::new(Retract::new(*width)),
            Self::Pulse(width, step) => Box::new(Pulse::new(*width, *step)),
            Self::EventWindow(width, range, step) => {
                Box::new(EventWindow::new(*width, *range, *step))
            }
            Self::Latest { inputs, max_age } => Box::new(Latest::new(*inputs, *max_age)),
            Self::Simultaneous => Box::new(Simultaneous),
        })
    }

    /// Whether its output can change at an instant at which its inputs do not.
    pub fn is_volatile(&self) -> bool {
        matches!(self, Self::WithNow(..) | Self::Redraw(..))
    }
}
