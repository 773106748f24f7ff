//! OMQ's operators, and the plans that run them. Client and source build the same plans of them, so
//! where a stage runs cannot change an answer.

use crate::{Events, Op, Plan, Step, Window};
use eywa_data::Duration;
use eywa_functions::{Aggregate, AggregateFunction, Expr};
use serde::{Deserialize, Serialize};

/// Makes events of events.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stage {
    Aggregate(Aggregation),
    /// The new columns.
    Transform(Vec<Expr>),
    Filter(Expr),
}

/// An event at each step at which a stepped window has rows, with the aggregate of each column.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Aggregation {
    pub function: AggregateFunction,
    pub range: Duration,
    pub step: Duration,
}

impl Stage {
    /// The most stages in a row.
    pub const MAX: usize = 32;
    /// The most values of one aggregation at a source that a single row may count in. A row costs
    /// the source that many steps, and the stream's other readers wait for it meanwhile.
    pub const MAX_SPREAD: u64 = 10_000;

    pub fn aggregation(&self) -> Option<&Aggregation> {
        match self {
            Self::Aggregate(aggregation) => Some(aggregation),
            Self::Transform(_) | Self::Filter(_) => None,
        }
    }

    pub fn expressions(&self) -> &[Expr] {
        match self {
            Self::Aggregate(_) => &[],
            Self::Transform(columns) => columns,
            Self::Filter(test) => std::slice::from_ref(test),
        }
    }

    /// How long after a row `stages` can give a value that it counts in.
    pub fn reach(stages: &[Self]) -> Duration {
        let ranges = stages.iter().filter_map(Self::aggregation).map(|own| own.range.0);
        Duration(ranges.fold(0, i64::saturating_add))
    }

    /// How many of `stages`, from the first on, keep within [`MAX_SPREAD`](Self::MAX_SPREAD).
    pub fn within_spread(stages: &[Self]) -> usize {
        let mut spread = 1u64;
        let fits = |(index, stage): &(usize, &Self)| {
            let Some(Aggregation { range, step, .. }) = stage.aggregation() else { return true };
            let steps_in = |time: Duration| time.0.unsigned_abs().div_ceil(step.0.max(1) as u64);
            let in_all = steps_in(Self::reach(&stages[..=*index]));
            spread = spread.saturating_mul(steps_in(*range)).min(in_all);
            spread <= Self::MAX_SPREAD
        };
        stages.iter().enumerate().take_while(fits).count()
    }
}

impl Aggregation {
    pub fn steps(&self) -> Step {
        Step { size: self.step, offset: Duration::ZERO }
    }

    pub fn window(&self) -> Window {
        Window::Stepped { range: self.range, step: self.steps() }
    }

    /// Of a column of rows that the column `order` puts in order.
    pub fn of_column(&self, column: usize, order: usize) -> Aggregate {
        let order = Some(order).filter(|_| self.function == AggregateFunction::Latest);
        let arguments: Vec<_> = std::iter::once(column).chain(order).map(Expr::Column).collect();
        Aggregate::new(self.function.clone(), arguments)
    }
}

impl Plan {
    /// The events that `stage` makes of this plan's.
    #[must_use]
    pub fn then(self, stage: &Stage) -> Self {
        let values = self.width();
        match stage {
            Stage::Aggregate(aggregation) => {
                let window = Events::Window { range: aggregation.range, step: aggregation.steps() };
                Self::new(Op::Events(window, vec![self])).stage(stage, values)
            }
            _ => self.stage(stage, values),
        }
    }

    /// `stage` over the first `values` columns. The next one, if any, puts the rows in order, and
    /// stays until an aggregation. For that, this plan must be its window.
    #[must_use]
    pub fn stage(&self, stage: &Stage, values: usize) -> Self {
        match stage {
            Stage::Filter(test) => self.filter(vec![test.clone()]),
            Stage::Transform(columns) => self
                .project([columns, &self.columns()[values..]].concat())
                .with_values(columns.len()),
            Stage::Aggregate(aggregation) => {
                let aggregates = (0..values).map(|at| aggregation.of_column(at, values)).collect();
                let groups =
                    Op::Aggregate { input: self.clone(), keys: vec![Expr::TRUE], aggregates };
                let results = Self::new(groups).project((1..=values).map(Expr::Column).collect());
                let pulse = Events::Pulse(aggregation.steps());
                Self::new(Op::Events(pulse, vec![results.with_values(values)]))
            }
        }
    }

    /// The rows that have a value in each of their first `values` columns.
    fn with_values(&self, values: usize) -> Self {
        self.filter((0..values).map(|column| Expr::Column(column).bound()).collect())
    }
}
