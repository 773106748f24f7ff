//! Aggregates. Each is an [`Accumulator`], the state of one group, which [`lift`] makes into the
//! [`Accumulators`] of all groups.
//!
//! To add one, write its accumulator in a file here, and give it a line in [`native`]. It needs a
//! variant of [`AggregateFunction`] only if the planner is to have rules for it.

mod concat;
mod count;
mod distinct;
mod extreme;
mod lift;
mod ordered;
mod partial;
mod percentile;
mod ranks;
mod skip;
mod spread;
mod sum;
#[cfg(test)]
mod tests;

pub use partial::{halves, of_one_row};
pub use skip::skipped;
pub(crate) use spread::product;
pub use spread::{Moment, Spread};

use crate::registry::known_by_name;
use crate::{Expr, Registered};
use eywa_data::{Columns, ExactSum, Value, Vector};
use lift::lift;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;

/// The aggregates that a query calls by name. A new one's line is
/// `AggregateFunction::named("NAME", file::State::default(), true)`.
pub(crate) fn native() -> Vec<AggregateFunction> {
    use AggregateFunction as F;
    let mut all = vec![F::Count, F::Sum, F::Avg, F::Min, F::Max, F::Sample];
    all.extend([F::GroupConcat(" ".into()), F::Median, F::Percentile(0)]);
    all.extend([F::ArgMin, F::ArgMax, F::First, F::Last]);
    all.extend(Spread::ALL.map(F::Spread));
    all
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Aggregate {
    pub function: AggregateFunction,
    /// As many as [`AggregateFunction::arity`] says.
    pub arguments: Vec<Expr>,
    pub distinct: bool,
}

/// An argument with no value leaves SPARQL's aggregates unbound, except for `Count` and `Sample`.
/// Those, and the ones for time series, skip it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AggregateFunction {
    /// `COUNT(*)`. With `distinct`, the different tuples of its arguments.
    CountRows,
    Count,
    Sum,
    Avg,
    Min,
    Max,
    /// The least value.
    Sample,
    /// Joins the values in term order, with this separator.
    GroupConcat(String),
    /// The first argument, of the row in which the second is greatest.
    Latest,
    /// A [`Value::Sum`], for a later `Sum` or `Avg` to merge.
    PartialSum,
    /// One that the planner knows nothing about, and so leaves whole on the client.
    Named(NamedAggregate),
    /// Of one value, or of its three [`Moment`]s.
    Spread(Spread),
    /// A [`Value::Sum`], for a later `Spread` to merge.
    Moment(Moment),
    Median,
    /// With the bits of a double from 0 to 1.
    Percentile(u64),
    /// The first argument where the second is least. Of several, the least.
    ArgMin,
    ArgMax,
    /// As `ArgMin` and `ArgMax`, where the second argument is the [order](crate::ROW_ORDER) of rows.
    First,
    Last,
    /// Another aggregate, which leaves out the rows whose argument is [`skipped`].
    Skipping(#[serde(deserialize_with = "crate::nesting::nested")] Box<Self>),
}

/// Whether values are taken back from a group, and in which order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Goes {
    Never,
    /// Always the oldest of a group first, with the count that it came with.
    InOrder,
    AnyOrder,
}

/// The state of an aggregate in one group.
///
/// Its result must depend only on the values that it holds, and not on the order in which they came
/// or on those that have gone. An argument with no value comes as [`Value::Null`].
pub trait Accumulator: Clone + Send + 'static {
    /// Whether it is worth a loop of its own for each pair of types of two arguments.
    #[doc(hidden)]
    const TAKES_PAIRS: bool = false;

    /// Takes the arguments of one solution `count` times, which is at least once.
    fn update(&mut self, arguments: &[&Value], count: i64);

    /// Takes back what `update` was given earlier, as when a row leaves its window.
    fn retract(&mut self, arguments: &[&Value], count: i64);

    /// The aggregate of what it holds, which may be nothing. [`Value::Null`] is an error.
    fn finish(&self) -> Value;

    /// The bytes that it holds besides its own size. This is asked at each change.
    fn memory(&self) -> usize {
        0
    }

    /// Takes a partial sum of several rows, or with a negative `count` takes it back. Only sums get
    /// these, and they can save making a value of each.
    #[doc(hidden)]
    fn merge(&mut self, partial: &ExactSum, count: i64) {
        lift::change(self, &[&Value::Sum(partial.clone().into())], count);
    }

    /// The results of several groups.
    #[doc(hidden)]
    fn finish_all<'a>(groups: impl Iterator<Item = &'a Self>) -> Vector {
        groups.map(Self::finish).collect()
    }
}

/// The state of an aggregate in all groups, which have small, dense numbers. A group that has not
/// been seen is empty.
pub trait Accumulators: Send {
    /// Takes these `rows` of three parallel lists. `arguments` has a vector for each argument of
    /// the aggregate. A negative count takes values back, but never more than the group has.
    fn update(&mut self, groups: &[u32], arguments: &Columns, counts: &[i64], rows: Range<usize>);

    fn finish(&mut self, group: u32) -> Value;

    fn finish_all(&mut self, groups: &[u32]) -> Vector;

    /// Empties a group, so that its number can be used again.
    fn reset(&mut self, group: u32);

    /// The bytes that it holds. This takes constant time.
    fn memory(&self) -> usize;
}

/// An aggregate of the registry that has no variant of its own.
#[derive(Clone)]
pub struct NamedAggregate {
    name: Arc<str>,
    start: Arc<dyn Fn() -> Box<dyn Accumulators> + Send + Sync>,
    is_native: bool,
}

known_by_name!(NamedAggregate, Registered::Aggregate(AggregateFunction::Named(named)) => named);

impl NamedAggregate {
    fn name(&self) -> &str {
        &self.name
    }
}

impl AggregateFunction {
    /// An aggregate of one argument, each of whose groups starts as `empty`.
    pub(crate) fn named(name: &str, empty: impl Accumulator + Sync, is_native: bool) -> Self {
        let start = Arc::new(move || lift(empty.clone(), 1));
        Self::Named(NamedAggregate { name: name.into(), start, is_native })
    }

    /// Its keyword or IRI.
    pub fn name(&self) -> &str {
        match self {
            Self::CountRows | Self::Count => "COUNT",
            Self::Sum => "SUM",
            Self::Avg => "AVG",
            Self::Min => "MIN",
            Self::Max => "MAX",
            Self::Sample => "SAMPLE",
            Self::GroupConcat(_) => "GROUP_CONCAT",
            Self::Latest => "LATEST",
            Self::PartialSum => "partial",
            Self::Named(named) => named.name(),
            Self::Spread(spread) => spread.name(),
            Self::Moment(moment) => moment.name(),
            Self::Median => "MEDIAN",
            Self::Percentile(_) => "PERCENTILE",
            Self::ArgMin => "ARG_MIN",
            Self::ArgMax => "ARG_MAX",
            Self::First => "FIRST",
            Self::Last => "LAST",
            Self::Skipping(inner) => inner.name(),
        }
    }

    /// How many arguments a query gives it.
    pub fn written_arity(&self) -> usize {
        if matches!(self, Self::Percentile(_) | Self::ArgMin | Self::ArgMax) { 2 } else { 1 }
    }

    /// How many arguments it takes in a plan. `None` is any number.
    pub fn arity(&self) -> Option<usize> {
        match self {
            Self::CountRows | Self::Spread(_) => None,
            Self::Latest | Self::ArgMin | Self::ArgMax | Self::First | Self::Last => Some(2),
            _ => Some(1),
        }
    }

    /// Whether every source has it. One that a program has added is known only there.
    pub fn is_native(&self) -> bool {
        !matches!(self, Self::Named(NamedAggregate { is_native: false, .. }) | Self::Skipping(_))
    }

    /// Whether finishing a group takes, or may take, time in proportion to its size.
    pub fn is_costly(&self) -> bool {
        match self {
            Self::Skipping(inner) => inner.is_costly(),
            _ => matches!(self, Self::GroupConcat(_) | Self::Named(_)),
        }
    }

    /// Whether it makes no difference how often a value comes.
    pub fn ignores_repeats(&self) -> bool {
        match self {
            Self::Skipping(inner) => inner.ignores_repeats(),
            Self::ArgMin | Self::ArgMax | Self::First | Self::Last => true,
            _ => matches!(self, Self::Min | Self::Max | Self::Sample | Self::Latest),
        }
    }

    fn accumulators(&self, goes: Goes) -> Box<dyn Accumulators> {
        match self {
            Self::CountRows => lift(count::RowCount::default(), 0),
            Self::Count => lift(count::RowCount::default(), 1),
            Self::Sum => lift(sum::Sum::<{ sum::TOTAL }>::default(), 1),
            Self::Avg => lift(sum::Sum::<{ sum::MEAN }>::default(), 1),
            Self::PartialSum => lift(sum::Sum::<{ sum::PARTIAL }>::default(), 1),
            Self::Min => extreme::accumulators::<ranks::Least>(goes),
            Self::Max => extreme::accumulators::<ranks::Greatest>(goes),
            Self::Sample => extreme::accumulators::<ranks::LeastBound>(goes),
            Self::Latest => extreme::accumulators::<ranks::Newest>(goes),
            Self::GroupConcat(separator) => lift(concat::Concat::new(separator), 1),
            Self::Named(named) => (named.start)(),
            Self::Spread(spread) => lift(spread::Moments(*spread, Default::default()), 3),
            Self::Moment(moment) => lift(spread::MomentSum(*moment, ExactSum::default()), 1),
            Self::Median => Box::new(percentile::Percentiles::new(0.5)),
            Self::Percentile(bits) => Box::new(percentile::Percentiles::new(f64::from_bits(*bits))),
            Self::ArgMin | Self::First => extreme::accumulators::<ranks::Where<false>>(goes),
            Self::ArgMax | Self::Last => extreme::accumulators::<ranks::Where<true>>(goes),
            Self::Skipping(inner) => {
                Box::new(skip::Skipping { inner: inner.accumulators(goes), passed: Vec::new() })
            }
        }
    }
}

impl Aggregate {
    pub fn new(function: AggregateFunction, arguments: impl Into<Vec<Expr>>) -> Self {
        Self { function, arguments: arguments.into(), distinct: false }
    }

    /// The same aggregate of other arguments.
    #[must_use]
    pub fn map_arguments(&self, replace: impl FnMut(&Expr) -> Expr) -> Self {
        Self { arguments: self.arguments.iter().map(replace).collect(), ..self.clone() }
    }

    /// Whether a source has the aggregate, and all the functions in its arguments.
    pub fn is_native(&self) -> bool {
        self.function.is_native() && self.arguments.iter().all(Expr::is_native)
    }

    /// The state for groups that have no rows yet.
    pub fn accumulators(&self, goes: Goes) -> Box<dyn Accumulators> {
        if !self.distinct || self.function.ignores_repeats() {
            return self.function.accumulators(goes);
        }
        // A value goes with its last copy, so values that came in order need not go in order.
        let inner = self.function.accumulators(Goes::AnyOrder);
        let skips_nulls = self.function == AggregateFunction::Count;
        Box::new(distinct::DistinctValues::new(inner, self.arguments.len(), skips_nulls))
    }
}

/// The first argument, which a malformed plan may lack.
#[inline(always)]
fn first<'a>(arguments: &[&'a Value]) -> &'a Value {
    arguments.first().unwrap_or(&&Value::Null)
}

/// The bytes of a value's text.
#[inline(always)]
fn heap_memory(value: &Value) -> usize {
    value.memory() - size_of::<Value>()
}
