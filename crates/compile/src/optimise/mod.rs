//! Passes from plan to plan. None changes an answer.

mod early_aggregation;
mod estimate;
mod graph_keys;
mod join_order;
mod narrow;
mod term_kinds;

pub(crate) use estimate::names_readings;
pub(crate) use graph_keys::join_graphs_by_cells;

use crate::catalog::QueryCatalog;
use eywa_model::{Op, Plan};

/// The passes that need no rows of a graph.
pub(crate) fn optimise(plan: &Plan, catalog: &QueryCatalog) -> Plan {
    let narrowed = narrow::narrow_all(&term_kinds::prune_by_kind(plan, catalog));
    let plan = join_order::order_joins(&narrowed, catalog);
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
