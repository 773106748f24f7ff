//! Lowers what reads an `[ALL]` window.
//!
//! Such a window keeps no row, so a checkpoint could not fill its readers again. A
//! [`Totals`](crate::operator::Totals) above it keeps what they need: under an aggregate that merges,
//! one row for each group.

use super::{OperatorKind, Physical};
use eywa_model::{
    Aggregate, AggregateFunction, Expr, Goes, Op, Plan, Select, Window, halves, of_one_row,
};

/// The window, if the plan is just selects over an `[ALL]`.
fn window_under(plan: &Plan) -> Option<&Plan> {
    match plan.op() {
        Op::Select(input, select) if !select.is_volatile() => window_under(input),
        op => matches!(op, Op::Window { window: Window::All { .. }, .. }).then_some(plan),
    }
}

/// The rows of such a plan as they come, with nothing kept.
pub(super) fn passing(plan: &Plan) -> Option<Physical> {
    window_under(plan)?;
    Some(match plan.op() {
        Op::Select(input, own) => super::lower::select(passing(input)?, own.clone()),
        _ => super::lower::window(plan, false),
    })
}

/// The same rows, each different one of which is kept if the query `is_saved`.
pub(super) fn kept(plan: &Plan, is_saved: bool) -> Option<Physical> {
    let (rows, width) = (passing(plan)?, plan.width());
    Some(if is_saved {
        Physical::new(OperatorKind::Totals(width, None), width, [rows])
    } else {
        rows
    })
}

/// An aggregate over such a plan, if all its functions merge.
pub(super) fn aggregate(plan: &Plan, has_late_rows: bool) -> Option<Physical> {
    use AggregateFunction::{Avg, Count, CountRows, Moment, PartialSum, Spread, Sum};
    let Op::Aggregate { input, keys, aggregates } = plan.op() else { return None };
    // A late row takes back what PREVIOUS gave a later one, which only sums can do without their rows.
    let is_amended = has_late_rows && window_under(input)?.op().has_sequences();
    let (mut columns, mut merges, mut folds) = (keys.clone(), Vec::new(), Vec::new());
    for aggregate in aggregates {
        let is_sum = matches!(
            aggregate.function,
            Count | CountRows | Sum | Avg | PartialSum | Spread(_) | Moment(_)
        );
        let (partials, function) =
            halves(aggregate).filter(|_| !aggregate.distinct && (is_sum || !is_amended))?;
        let merge = Aggregate::new(
            function,
            Vec::from_iter((columns.len()..).take(partials.len()).map(Expr::Column)),
        );
        columns.extend(partials.iter().map(of_one_row));
        folds.extend(halves(&merge)?.0);
        merges.push(merge);
    }
    let rows = super::lower::select(passing(input)?, Select { filter: Vec::new(), columns });
    let totals = Physical::new(
        OperatorKind::Totals(rows.width, Some((keys.len(), folds))),
        rows.width,
        [rows],
    );
    let keys = (0..keys.len()).map(Expr::Column).collect();
    let kind =
        OperatorKind::Aggregate { keys, aggregates: merges, having: Vec::new(), goes: Goes::Never };
    Some(Physical::new(kind, plan.width(), [totals]))
}
