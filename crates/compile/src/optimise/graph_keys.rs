//! Where a stream's IRI template meets the IRIs of a graph, takes those apart into cells.
//!
//! That is done once for each row of the graph, and no IRI is built for a row of the stream.

use super::has_window;
use super::narrow::narrow_all;
use eywa_model::{Expr, Function, Join, Op, Plan};

pub(crate) fn join_graphs_by_cells(plan: &Plan) -> Plan {
    let rewritten = rewrite(plan);
    if rewritten == *plan { rewritten } else { narrow_all(&rewritten) }
}

fn rewrite(plan: &Plan) -> Plan {
    if !has_window(plan) {
        return plan.clone();
    }
    let plan = plan.map_inputs(rewrite);
    match plan.op() {
        Op::Join(join) => by_cells(join, plan.width()).unwrap_or(plan),
        _ => plan,
    }
}

fn by_cells(join: &Join, width: usize) -> Option<Plan> {
    let is_left = !has_window(&join.left);
    let graph = [&join.left, &join.right].into_iter().find(|side| !has_window(side))?;
    let (mut columns, mut keys) = (graph.columns(), Vec::new());
    for (left, right) in &join.keys {
        let (iri, built) = if is_left { (left, right) } else { (right, left) };
        match built {
            Expr::Call(Function::Template(template), cells) if template.is_injective() => {
                for (hole, cell) in cells.iter().enumerate() {
                    keys.push((cell.clone(), Expr::Column(columns.len())));
                    let function = Function::TemplateCell(template.clone(), hole);
                    columns.push(Expr::call(function, [iri.clone()]));
                }
            }
            _ => keys.push((built.clone(), iri.clone())),
        }
    }
    let (cells, added) = (graph.width()..columns.len(), columns.len() - graph.width());
    if cells.is_empty() {
        return None;
    }
    let mut join = Join { keys, ..join.clone() };
    if !is_left {
        // Keys with no value would match each other, so the right side of a join never has one.
        join.right =
            graph.project(columns).filter(cells.map(|at| Expr::Column(at).bound()).collect());
        return Some(Plan::new(Op::Join(join)).project((0..width).map(Expr::Column).collect()));
    }
    let moved = |column: usize| if column < cells.start { column } else { column + added };
    join.left = graph.project(columns);
    join.keys.iter_mut().for_each(|(stream, graph)| std::mem::swap(stream, graph));
    join.filter.iter_mut().for_each(|test| *test = test.renumber(moved));
    Some(Plan::new(Op::Join(join)).project((0..width).map(moved).map(Expr::Column).collect()))
}
