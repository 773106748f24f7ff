//! Filters a stream by the keys or the shapes of the static rows that it is joined with.

use crate::catalog::QueryCatalog;
use crate::optimise::has_window;
use eywa_model::{Columns, JoinKind, Op, Pace, Plan, SpatialTest};

/// Gives at least the rows of a plan whose leaves are `Answer`s and `Values`, if they are known.
pub type KnownRows<'a> = dyn Fn(&Plan) -> Option<Columns> + 'a;

pub(super) fn restrict(plan: &Plan, catalog: &QueryCatalog, known: &KnownRows<'_>) -> Plan {
    // When a graph gains a key, the windows need rows that were filtered out. Only a file is sure
    // to give those again.
    let can_replay = !catalog.any_pace(|pace| matches!(pace, Pace::Clocked | Pace::Data));
    let is_fixed = |side: &Plan| {
        !has_window(side) && !super::is_volatile(side) && (can_replay || !catalog.may_change(side))
    };
    descend(plan, &|side| is_fixed(side).then(|| known(side))?)
}

fn descend(plan: &Plan, fixed_rows: &KnownRows<'_>) -> Plan {
    let plan = plan.map_inputs(|input| descend(input, fixed_rows));
    let mut join = match plan.op() {
        Op::Join(join) if has_window(&plan) => join.clone(),
        _ => return plan,
    };
    let spatial = SpatialTest::find(&join.filter, join.left.width());
    if join.keys.is_empty() && spatial.is_none() {
        return plan;
    }
    let fence = |side: usize, rows: &Columns| {
        Vec::from_iter(spatial.as_ref().and_then(|test| test.fence(side, rows)))
    };
    let keys = join.keys.iter();
    if let Some(rows) = fixed_rows(&join.left) {
        join.right = join
            .right
            .restricted_to(&rows, keys.map(|(left, right)| (right, left)))
            .filter(fence(0, &rows));
    } else if join.kind == JoinKind::Inner
        && let Some(rows) = fixed_rows(&join.right)
    {
        join.left = join
            .left
            .restricted_to(&rows, keys.map(|(left, right)| (left, right)))
            .filter(fence(1, &rows));
    }
    Plan::new(Op::Join(join))
}
