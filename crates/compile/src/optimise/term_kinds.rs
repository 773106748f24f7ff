//! Cuts away scans whose filter asks for a kind of term that their mapping never gives.
//!
//! A pattern with a variable predicate has a scan for each mapped triple, and a test such as
//! `isNumeric` rules out most of them.

use crate::catalog::QueryCatalog;
use eywa_model::{Expr, Function, Op, Plan, Table, Type};

pub(super) fn prune_by_kind(plan: &Plan, catalog: &QueryCatalog) -> Plan {
    if let Op::Select(rows, select) = plan.op()
        && let Op::Window { stream, output, .. } = rows.op()
        && let Some(table) = catalog.description(stream).and_then(|stream| stream.tables.first())
        && output.then.is_none()
        && select.filter.iter().any(|test| never_holds(test, table))
    {
        return Plan::empty(plan.width());
    }
    plan.map_inputs(|input| prune_by_kind(input, catalog))
}

fn never_holds(test: &Expr, table: &Table) -> bool {
    let Expr::Call(Function::Named(function), arguments) = test else { return false };
    let possible: &[&str] = match arguments.as_slice() {
        [Expr::Call(Function::Template(_), _)] => &["isIRI"],
        [Expr::Call(Function::RowNode(_), _)] => &["isBLANK"],
        [Expr::Column(column)] => match table.columns.get(*column).map(|column| column.kind) {
            None | Some(Type::Any) => return false,
            Some(Type::Integer | Type::Decimal | Type::Double) => &["isLITERAL", "isNUMERIC"],
            Some(_) => &["isLITERAL"],
        },
        _ => return false,
    };
    let name = function.name();
    ["isIRI", "isBLANK", "isLITERAL", "isNUMERIC"].contains(&name) && !possible.contains(&name)
}
