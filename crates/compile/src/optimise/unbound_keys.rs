//! Gives a key to a join on a variable that may have no value, as one from a BIND or an OPTIONAL.
//!
//! A row in which the variable has no value matches every row of the other side. So such a join has
//! no key, and would try each pair. Here it becomes a union: the rows with a value are joined by
//! key, and only the others, which are mostly none, with everything.

use eywa_model::{Expr, Function, Join, JoinKind, Op, Plan};

/// Each split copies the join's inputs, so joins within joins could double without end.
const LARGEST: usize = 2000;

pub(super) fn split_off_unbound(plan: &Plan) -> Plan {
    let plan = plan.map_inputs(split_off_unbound);
    let is_volatile = |op: &Op| op.expressions().iter().any(|expr| expr.is_volatile());
    match plan.op() {
        Op::Join(join) if join.keys.is_empty() && plan.size() <= LARGEST => {
            let split = (0..join.filter.len()).find_map(|test| split(join, test));
            // Two copies of a volatile input could differ.
            split.filter(|_| !plan.any(&is_volatile)).unwrap_or(plan)
        }
        _ => plan,
    }
}

/// The join as a union, if the test at this place in its filter is one of compatibility.
fn split(join: &Join, place: usize) -> Option<Plan> {
    let Expr::Call(Function::Or, ways) = &join.filter[place] else { return None };
    let [same @ Expr::Call(Function::SameTerm, pair), lacks @ ..] = &ways[..] else { return None };
    let width = join.left.width();
    let reads = |expr: &Expr, is_left: bool| {
        let columns = expr.columns();
        !columns.is_empty() && columns.iter().all(|column| (*column < width) == is_left)
    };
    let [left, right] = [true, false].map(|is_left| pair.iter().find(|own| reads(own, is_left)));
    let [left_lacks, right_lacks] = [left?, right?].map(|value| value.clone().bound().negated());
    let (on_left, on_right) = (lacks.contains(&left_lacks), lacks.contains(&right_lacks));
    // A left row of an outer join has to see all its matches at once.
    if lacks.len() != usize::from(on_left) + usize::from(on_right)
        || (on_right && join.kind != JoinKind::Inner)
    {
        return None;
    }

    let mut rest = join.filter.clone();
    rest.remove(place);
    let branch = |left: &Plan, right: &Plan, key: &[Expr]| {
        Plan::join(join.kind, left.clone(), right.clone(), [key, &rest].concat())
    };
    let (mut with_value, mut branches) = (join.left.clone(), Vec::new());
    if on_left {
        branches.push(branch(&join.left.filter(vec![left_lacks]), &join.right, &[]));
        with_value = join.left.filter(vec![left?.clone().bound()]);
    }
    if on_right {
        let lacking = join.right.filter(vec![right_lacks.renumber(|column| column - width)]);
        branches.push(branch(&with_value, &lacking, &[]));
    }
    let by_key = branch(&with_value, &join.right, std::slice::from_ref(same));
    Some(Plan::union(by_key.width(), [by_key].into_iter().chain(branches)))
}
