//! The table of operators: each one's parameters, and how it is made from them.

use crate::operator::{
    JoinSpec, Operator, aggregate, batch, closure, construct, distinct, events, instants, join,
    keep, lasting, ranking, select, timers, top, totals, union, unnest, volatile,
};
use eywa_model::{
    Aggregate, Cadence, Duration, Expr, Goes, Plan, Select, Step, TemplateTerm, Time, Top, Value,
};

/// Makes of each line a variant of [`OperatorKind`], and an arm of [`OperatorKind::operator`].
macro_rules! operators {
    ($(
        $(#[$doc:meta])*
        $kind:ident $(($($item:ident: $item_type:ty),+))? $({ $($field:ident: $field_type:ty),+ })?
            => $operator:expr,
    )+) => {
        /// An operator, with its parameters. A `width` is that of its input.
        #[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub(crate) enum OperatorKind {
            /// An [`Op::Window`](eywa_model::Op::Window). In a batch plan it does not retract its
            /// rows, and gives them all at each step. On a worker, its rows come through an exchange.
            Window { plan: Plan, retracts: bool, exchange: Option<usize> },
            /// The changes that come through the exchange with this number.
            Inlet(usize),
            /// An `Op::Values` or an `Op::Answer`.
            Static(Plan),
            /// Marks the instants at which a count window closes. Its inputs are those windows.
            Closings,
            /// Rows of this width, by these keys.
            Index(usize, Vec<Expr>),
            $($(#[$doc])* $kind $(($($item_type),+))? $({ $($field: $field_type),+ })?,)+
        }

        impl OperatorKind {
            /// `None` for leaves and for indexes, which the dataflow runs itself.
            pub fn operator(&self) -> Option<Box<dyn Operator>> {
                match self {
                    Self::Window { .. } | Self::Inlet(_) | Self::Static(_) | Self::Closings | Self::Index(..) => None,
                    $(Self::$kind $(($($item),+))? $({ $($field),+ })? => Some(Box::new($operator)),)+
                }
            }
        }
    };
}

operators! {
    // These keep nothing, and serve both families.
    Select(own: Select) => select::SelectOperator::new(own),
    Union => union::Union,
    Unnest(column: usize) => unnest::Unnest(*column),
    Share(keys: Vec<Expr>) => crate::shard::Share::new(keys),

    Lookup(spec: JoinSpec) => join::LookupJoin::new(spec),
    Join(spec: JoinSpec) => join::HashJoin::new(spec),
    Distinct(width: usize) => distinct::Distinct::new(*width),
    Aggregate { keys: Vec<Expr>, aggregates: Vec<Aggregate>, having: Vec<Expr>, goes: Goes }
        => aggregate::IncrementalAggregation::new(keys, aggregates, having, *goes),
    Top(width: usize, top: Top, goes: Goes) => ranking::Ranking::new(*width, top, *goes),
    Closure(start: Option<Value>) => closure::Closure::new(start.clone()),
    WithNow(spec: JoinSpec, steps: Vec<Cadence>) => volatile::WithNow::new(spec, steps),
    Redraw(width: usize, own: Select, steps: Vec<Cadence>)
        => volatile::Redraw::new(*width, own, steps),
    Construct { template: Vec<[TemplateTerm; 3]>, identity: usize }
        => construct::Construct { template: template.clone(), identity: *identity },
    Keep(width: usize) => keep::Keep::new(*width),
    Beats => instants::Beats,
    Arrivals => instants::ArrivalInstants,
    Timers(times: Vec<Expr>) => timers::Timers::new(times),
    /// With the number of its keys and the aggregates that merge the other columns, if there are such.
    Totals(width: usize, merged: Option<(usize, Vec<Aggregate>)>)
        => totals::Totals::new(*width, merged.as_ref()),
    /// How long a row has to last, and from when on that counts.
    Lasting(width: usize, length: Duration, from: Time)
        => lasting::Lasting::new(*width, *length, *from),

    BatchLookup(spec: JoinSpec) => join::LookupJoin::new(spec),
    BatchJoin(spec: JoinSpec) => join::BatchJoin::new(spec),
    BatchDistinct => distinct::BatchDistinct::new(),
    BatchAggregate { keys: Vec<Expr>, aggregates: Vec<Aggregate> }
        => aggregate::BatchAggregation::new(keys, aggregates),
    BatchTop(top: Top) => top::BatchTop::new(top),
    Ticks { step: Cadence, windows: usize } => batch::Ticks::new(*step, *windows),
    Repeat(width: usize) => batch::Repeat::new(*width),
    Retract(width: usize) => batch::Retract::new(*width),

    Pulse(width: usize, step: Step) => events::EventPulse::new(*width, *step),
    EventWindow(width: usize, range: Duration, step: Step)
        => events::EventWindow::new(*width, *range, *step),
    Latest { inputs: usize, max_age: Option<Duration> } => events::Latest::new(*inputs, *max_age),
    Simultaneous => events::Simultaneous,
}
