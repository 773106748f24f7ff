//! Replaces the join of each row of a window with itself by one scan.
//!
//! `?r :fare ?fare OPTIONAL { ?r :tip ?tip }` joins two scans on the row's position, and so does an
//! EXISTS about the same row. A row can only match itself, so its own cells tell whether it does. A
//! source can then aggregate the scan as it does any other.

use crate::catalog::QueryCatalog;
use eywa_model::{Expr, Function, Join, JoinKind, Mapping, Op, POSITION, Plan, Select};

/// Each column of the right side repeats the tests for a match, so those have to be small.
const MAX_SIZE: usize = 100;

pub(super) fn scan_rows_once(plan: &Plan, catalog: &QueryCatalog) -> Plan {
    let rewritten = plan.map_inputs(|input| scan_rows_once(input, catalog));
    match rewritten.op() {
        Op::Join(join) => as_one_scan(join, catalog).unwrap_or(rewritten),
        Op::Select(input, select) if rewritten != *plan => input.select(select.clone()),
        _ => rewritten,
    }
}

/// A window in which no two rows have one position, and what the plan selects from it.
fn scan<'p>(plan: &'p Plan, catalog: &QueryCatalog) -> Option<(&'p Plan, &'p Select)> {
    let Op::Select(rows, select) = plan.op() else { return None };
    let Op::Window { stream, output, .. } = rows.op() else { return None };
    // The triples of one element of an RDF stream share their position.
    let is_table = catalog.description(stream)?.mapping.triples != Mapping::identity().triples;
    (is_table && output.then.is_none() && !select.is_volatile()).then_some((rows, select))
}

fn as_one_scan(join: &Join, catalog: &QueryCatalog) -> Option<Plan> {
    let ((rows, left), (other_rows, right)) =
        (scan(&join.left, catalog)?, scan(&join.right, catalog)?);
    let is_position = |key: &Expr, side: &Select| matches!(key, Expr::Column(at) if side.columns.get(*at) == Some(&Expr::Column(POSITION)));
    let is_by_position =
        join.keys.iter().any(|(a, b)| is_position(a, left) && is_position(b, right));
    (is_by_position && rows == other_rows).then_some(())?;

    let both = Select { filter: Vec::new(), columns: [&left.columns[..], &right.columns].concat() };
    let same_keys = join.keys.iter().map(|(own, other)| {
        own.clone().same_term(other.renumber(|column| column + left.columns.len()))
    });
    let mut tests = right.filter.clone();
    for test in same_keys.chain(join.filter.iter().cloned()) {
        tests.push(both.can_absorb(&test).then(|| test.through(&both.columns))?);
    }
    let mut tests = Expr::conjuncts(tests);
    tests.retain(|test| !left.filter.contains(test) && *test != Expr::Column(POSITION).bound());
    let is_small = tests.iter().map(Expr::size).sum::<usize>() <= MAX_SIZE
        && right.columns.iter().all(|column| column.depth() < Expr::MAX_DEPTH - 1);
    is_small.then_some(())?;

    let added = match join.kind {
        JoinKind::Inner => {
            return Some(rows.filter(tests).select(Select { filter: left.filter.clone(), ..both }));
        }
        JoinKind::Left => right.columns.iter().map(|column| guarded(column, &tests)).collect(),
        JoinKind::Mark => {
            vec![Expr::call(Function::Coalesce, [guarded(&Expr::TRUE, &tests), Expr::FALSE])]
        }
    };
    let columns = [left.columns.clone(), added].concat();
    Some(rows.select(Select { filter: left.filter.clone(), columns }))
}

/// `value` where a row passes all the tests, and otherwise none.
fn guarded(value: &Expr, tests: &[Expr]) -> Expr {
    let has_value = value.clone().bound();
    let mut tests: Vec<_> = tests.iter().filter(|test| **test != has_value).cloned().collect();
    let all = match tests.len() {
        0 => return value.clone(),
        1 => tests.remove(0),
        _ => Expr::call(Function::And, tests),
    };
    Expr::call(Function::If, [all, value.clone(), Expr::NULL])
}
