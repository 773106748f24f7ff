//! Makes rows distinct after a join that rejects most of them, and not before it.
//!
//! The join of two sets is a set, so a DISTINCT above it can stand in for one of theirs. That pays
//! where the side seldom repeats a row, as with readings that an IRI template names.

use super::estimate::{Size, is_nearly_key};
use super::has_window;
use crate::catalog::QueryCatalog;
use eywa_model::{Join, JoinKind, Op, Plan};

pub(super) fn distinct_late(plan: &Plan, catalog: &QueryCatalog) -> Plan {
    let plan = plan.map_inputs(|input| distinct_late(input, catalog));
    // The order of joins has put the larger side on the left.
    if let Op::Join(join @ Join { kind: JoinKind::Inner, .. }) = plan.op()
        && let (Op::Distinct(left), Op::Distinct(right)) = (join.left.op(), join.right.op())
        && has_window(left)
        && is_nearly_key(join.keys.iter().map(|(own, _)| own), left, catalog)
        && is_nearly_key(join.keys.iter().map(|(_, own)| own), right, catalog)
        && Size::of(right, catalog).rows * 2.0 < Size::of(left, catalog).rows
    {
        return Plan::new(Op::Join(Join { left: left.clone(), ..join.clone() })).distinct();
    }
    plan
}
