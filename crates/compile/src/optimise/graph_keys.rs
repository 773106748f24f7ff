//! Where a stream's IRI template meets the IRIs of a graph, takes those apart into cells.
//!
//! That is done once for each row of the graph, and no IRI is built for a row of the stream.

use super::has_window;
use eywa_model::{Expr, Function, JoinKind, Op, Plan};

pub(crate) fn join_graphs_by_cells(plan: &Plan) -> Plan {
    if !has_window(plan) {
        return plan.clone();
    }
    let plan = plan.map_inputs(join_graphs_by_cells);
    let Op::Join(join) = plan.op() else { return plan };
    let mut join = join.clone();
    if !has_window(&join.left) {
        let keys = std::mem::take(&mut join.keys).into_iter();
        let pairs = keys.flat_map(|(iri, built)| cells(&built, &iri).unwrap_or(vec![(built, iri)]));
        join.keys = pairs.map(|(stream, graph)| (graph, stream)).collect();
    } else if !has_window(&join.right) {
        for (built, iri) in std::mem::take(&mut join.keys) {
            let Some(pairs) = cells(&built, &iri) else {
                join.keys.push((built, iri));
                continue;
            };
            // An IRI of another form has no cells, and must not meet a row that has none either.
            // Where the stream is on the right, the join has made sure of that already.
            for (cell, part) in &pairs {
                match join.kind {
                    JoinKind::Inner => join.left = join.left.filter(vec![cell.clone().bound()]),
                    _ => join.right = join.right.filter(vec![part.clone().bound()]),
                }
            }
            join.keys.extend(pairs);
        }
    }
    Plan::new(Op::Join(join))
}

/// Each cell of a template that is `built`, with the part of `iri` that has to equal it.
fn cells(built: &Expr, iri: &Expr) -> Option<Vec<(Expr, Expr)>> {
    let Expr::Call(Function::Template(template), cells) = built else { return None };
    let part = |hole| Expr::call(Function::TemplateCell(template.clone(), hole), [iri.clone()]);
    template.is_injective().then(|| cells.iter().cloned().zip((0..).map(part)).collect())
}
