//! Aggregates each branch of a union by itself, where no source can do that in panes.
//!
//! Branches often differ in the types of their columns, and in constants. One at a time they keep
//! their types, and a constant is added to each group and not to each row.

use super::estimate::is_nearly_key;
use super::{has_panes, has_window};
use crate::catalog::QueryCatalog;
use crate::partial::{below, halves, place_of};
use eywa_model::{Aggregate, Expr, Op, Plan};

pub(super) fn through_union(
    input: &Plan,
    keys: &[Expr],
    aggregates: &[Aggregate],
    catalog: &QueryCatalog,
) -> Option<Plan> {
    let Op::Union(branches) = input.op() else { return None };
    // In other windows each row would change two aggregates in place of one.
    let slides = |op: &Op| matches!(op, Op::Window { window, .. } if window.cadence().is_none());
    if branches.iter().any(|branch| has_panes(branch) || !has_window(branch))
        || input.any(&slides)
        || aggregates.iter().any(|aggregate| aggregate.distinct)
        || is_nearly_key(keys, input, catalog)
    {
        return None;
    }
    let (mut partials, mut merges) = (Vec::new(), Vec::new());
    for aggregate in aggregates {
        let (parts, function) = halves(aggregate)?;
        let column = |part| Expr::Column(keys.len() + place_of(part, &mut partials));
        merges.push(Aggregate::new(function, parts.into_iter().map(column).collect::<Vec<_>>()));
    }
    let branches = branches.iter().map(|branch| match branch.op() {
        Op::Select(rows, select)
            if select.filter.is_empty()
                && let Some((keys, partials)) = below(select, keys, &partials) =>
        {
            grouped(rows, &keys, partials)
        }
        _ => grouped(branch, keys, partials.clone()),
    });
    Some(Plan::new(Op::Aggregate {
        input: Plan::union(keys.len() + partials.len(), branches),
        keys: (0..keys.len()).map(Expr::Column).collect(),
        aggregates: merges,
    }))
}

/// The keys and the aggregates of each group. No rows give no group.
fn grouped(rows: &Plan, keys: &[Expr], aggregates: Vec<Aggregate>) -> Plan {
    let mut varying = Vec::new();
    let column = |key: &Expr| match key {
        Expr::Const(_) => key.clone(),
        _ => Expr::Column(place_of(key.clone(), &mut varying)),
    };
    let mut columns: Vec<_> = keys.iter().map(column).collect();
    if varying.is_empty() {
        varying.push(Expr::TRUE);
    }
    columns.extend((varying.len()..).take(aggregates.len()).map(Expr::Column));
    Plan::new(Op::Aggregate { input: rows.clone(), keys: varying, aggregates }).project(columns)
}
