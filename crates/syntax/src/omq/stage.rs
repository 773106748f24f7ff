//! OMQ's numbered operators, as they are parsed.

use eywa_model::{AggregateFunction, Duration, Expr, Step};

/// Makes a series of values of another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    Aggregate(Aggregation),
    /// The new columns.
    Transform(Vec<Expr>),
    Filter(Expr),
}

/// A value at each step at which a stepped window has rows, with the aggregate of each column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aggregation {
    pub function: AggregateFunction,
    pub range: Duration,
    pub step: Duration,
}

impl Stage {
    /// The most stages in a row.
    pub const MAX: usize = 32;

    pub fn aggregation(&self) -> Option<&Aggregation> {
        match self {
            Self::Aggregate(aggregation) => Some(aggregation),
            Self::Transform(_) | Self::Filter(_) => None,
        }
    }
}

impl Aggregation {
    pub fn steps(&self) -> Step {
        Step { size: self.step, offset: Duration::ZERO }
    }
}
