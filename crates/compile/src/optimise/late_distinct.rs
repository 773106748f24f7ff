//! Makes rows distinct after a join that rejects most of them, and not before it.
//!
//! The join of two sets is a set, so a DISTINCT above it can stand in for one of theirs. That pays
//! where the side seldom repeats a row, as with readings that an IRI template names.

use super::estimate::{Size, is_nearly_key};
use super::has_window;
use crate::catalog::QueryCatalog;
use eywa_model::{Expr, Join, JoinKind, Op, Plan};

pub(super) fn distinct_late(plan: &Plan, catalog: &QueryCatalog) -> Plan {
    let plan = plan.map_inputs(|input| distinct_late(input, catalog));
    match plan.op() {
        Op::Join(join) if join.kind == JoinKind::Inner && join.filter.is_empty() => {
            after_join(join, catalog).unwrap_or(plan)
        }
        _ => plan,
    }
}

/// The order of joins has put the larger side on the left.
fn after_join(join: &Join, catalog: &QueryCatalog) -> Option<Plan> {
    let ((left, left_columns), (right, right_columns)) =
        (as_set(&join.left)?, as_set(&join.right)?);
    let keys = join.keys.iter().map(|(a, b)| (a.through(&left_columns), b.through(&right_columns)));
    let keys: Vec<_> = keys.collect();
    let pays = has_window(left)
        && is_nearly_key(keys.iter().map(|(own, _)| own), left, catalog)
        && is_nearly_key(keys.iter().map(|(_, own)| own), right, catalog)
        && Size::of(right, catalog).rows * 2.0 < Size::of(left, catalog).rows;
    let shifted = right_columns.iter().map(|column| column.renumber(|at| at + left.width()));
    let columns = left_columns.into_iter().chain(shifted).collect();
    let join = Join {
        kind: JoinKind::Inner,
        left: left.clone(),
        right: right.distinct(),
        keys,
        filter: Vec::new(),
    };
    pays.then(|| Plan::new(Op::Join(join)).distinct().project(columns))
}

/// For some columns of a DISTINCT: its input, and those columns.
fn as_set(plan: &Plan) -> Option<(&Plan, Vec<Expr>)> {
    let is_column = |expr: &Expr| matches!(expr, Expr::Column(_));
    match plan.op() {
        Op::Distinct(input) => Some((input, input.columns())),
        Op::Select(set, select)
            if let Op::Distinct(input) = set.op()
                && select.filter.is_empty()
                && select.columns.iter().all(is_column) =>
        {
            Some((input, select.columns.clone()))
        }
        _ => None,
    }
}
