//! Under RML and R2RML, cells that give no valid term are an error of the graph.

use eywa_engine::{Tables, answer};
use eywa_model::{Description, Diagnostic, Expr, Function, Op, Plan, Result, Select};

/// Looks through the rows for each term that its cells may fail to give.
pub(super) fn check(graph: &Description, tables: &dyn Tables, memory: usize) -> Result<()> {
    let (mapping, mut seen) = (&graph.mapping, foldhash::HashSet::default());
    let scan = |table: usize| {
        let width = graph.tables.get(table).map_or(0, |own| own.columns.len());
        Plan::new(Op::Table {
            graph: graph.iri.clone(),
            table,
            select: Select::of_columns(0..width),
        })
    };
    for triple in mapping.triples.iter().filter(|_| mapping.is_strict) {
        for term in triple.terms.iter().filter(|term| can_fail(term)) {
            if !seen.insert((triple.table, &triple.parent, term)) {
                continue;
            }
            let rows = mapping.rows_of(triple, scan).unwrap_or_else(|| scan(triple.table));
            let cells: Vec<_> = term.columns().into_iter().map(Expr::Column).collect();
            let tests =
                cells.iter().cloned().map(Expr::bound).chain([term.clone().bound().negated()]);
            let faulty = answer(&rows.filter(tests.collect()).project(cells), tables, memory)?;
            if let Some(row) = faulty.rows.iter().next() {
                let cell =
                    row.last().map(|cell| format!("{:.80}", cell.to_string())).unwrap_or_default();
                let message = format!(
                    "the mapping of <{}> makes no valid IRI or language tag of {cell}",
                    graph.iri
                );
                return Err(Diagnostic::new(message)
                    .help("correct the cell, or put it in a template, which encodes it"));
            }
        }
    }
    Ok(())
}

fn can_fail(term: &Expr) -> bool {
    let Expr::Call(function, arguments) = term else { return false };
    arguments.iter().any(can_fail)
        || match function {
            Function::Iri(_) => true,
            Function::Template(template) => !template.is_always_valid(),
            Function::Named(named) => {
                named.name() == "STRLANG" && !matches!(arguments.last(), Some(Expr::Const(_)))
            }
            _ => false,
        }
}
