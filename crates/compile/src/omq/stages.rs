//! The plans of OMQ's operators. They are the same at a source and on the client, so where an
//! operator runs cannot change an answer.

use eywa_model::{Aggregate, AggregateFunction, Expr, Plan};
use eywa_syntax::{Aggregation, Stage};

/// The events that `stage` makes of `events`.
pub(crate) fn then(events: Plan, stage: &Stage) -> Plan {
    let values = events.width();
    match stage {
        Stage::Aggregate(own) => apply(events.windowed(own.range, own.steps()), stage, values),
        _ => apply(events, stage, values),
    }
}

/// `stage` over the first `values` columns of `rows`. The next column, if any, puts the rows in order,
/// and stays until an aggregation. For an aggregation, `rows` must be its window.
pub(crate) fn apply(rows: Plan, stage: &Stage, values: usize) -> Plan {
    match stage {
        Stage::Filter(test) => rows.filter(vec![test.clone()]),
        Stage::Transform(columns) => {
            rows.project([columns, &rows.columns()[values..]].concat()).with_values(columns.len())
        }
        Stage::Aggregate(own) => {
            let aggregates = (0..values).map(|column| aggregate(own, column, values)).collect();
            rows.aggregated_at(own.steps(), aggregates)
        }
    }
}

/// The aggregate of one column, in rows that the column `order` puts in order.
pub(crate) fn aggregate(aggregation: &Aggregation, column: usize, order: usize) -> Aggregate {
    let order = Some(order).filter(|_| aggregation.function == AggregateFunction::Latest);
    let arguments: Vec<_> = std::iter::once(column).chain(order).map(Expr::Column).collect();
    Aggregate::new(aggregation.function.clone(), arguments)
}
