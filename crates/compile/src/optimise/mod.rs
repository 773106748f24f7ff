//! Passes from plan to plan. None changes an answer.

mod early_aggregation;
mod estimate;
mod graph_keys;
mod join_order;
mod late_distinct;
mod narrow;
mod same_row;
mod term_kinds;
mod unbound_keys;
mod union_aggregation;

pub(crate) use estimate::names_readings;
pub(crate) use graph_keys::join_graphs_by_cells;

use crate::catalog::QueryCatalog;
use eywa_model::{Op, Plan};

/// The passes that need no rows of a graph.
pub(crate) fn optimise(plan: &Plan, catalog: &QueryCatalog) -> Plan {
    let plan = same_row::scan_rows_once(&term_kinds::prune_by_kind(plan, catalog), catalog);
    let narrowed = narrow::narrow_all(&plan);
    let plan = join_order::order_joins(&unbound_keys::split_off_unbound(&narrowed), catalog);
    let plan = late_distinct::distinct_late(&plan, catalog);
    let plan = early_aggregation::aggregate_early(&plan, catalog);
    // A query that is close to the limits on a plan runs as it was written.
    if plan == narrowed || plan.depth() > Plan::MAX_DEPTH / 2 || plan.size() > Plan::MAX_SIZE {
        return narrowed;
    }
    narrow::narrow_all(&plan)
}

pub(crate) fn has_window(plan: &Plan) -> bool {
    plan.any(&|op| matches!(op, Op::Window { .. }))
}

/// Whether its rows come one by one from stepped windows, so that a source can sum them in panes.
fn has_panes(plan: &Plan) -> bool {
    let prevents = |op: &Op| match op {
        Op::Window { window, .. } => window.panes().is_none() || op.has_sequences(),
        Op::Distinct(input) | Op::Aggregate { input, .. } | Op::Top(input, _) => has_window(input),
        _ => false,
    };
    has_window(plan) && !plan.any(&prevents)
}
