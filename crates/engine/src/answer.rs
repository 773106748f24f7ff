//! Works out a plan over static tables once.
//!
//! The left side of a join is answered first, and its keys become a filter on the right side. So a
//! chain of patterns that starts from a constant reads only the rows that it needs.

use crate::operator::{Operator, Overflow, Step};
use crate::row_map::Bag;
use eywa_model::{Changes, Diagnostic, Expr, Iri, Join, Op, Plan, Result, Rows, Select, Time};

/// The tables of a source's graphs.
pub trait Tables {
    /// What `select` makes of all rows of a table.
    fn scan(&self, graph: &Iri, table: usize, select: &Select) -> Result<Rows>;

    /// The rows of an `Answer` leaf, where they are known.
    fn answered(&self, _leaf: &Plan) -> Option<Changes> {
        None
    }
}

/// The rows of `plan`, each once with its count. No step's result may pass `memory_limit` bytes.
pub fn answer(plan: &Plan, tables: &dyn Tables, memory_limit: usize) -> Result<Changes> {
    let step = Step { now: Time::default(), removals: true, limit: memory_limit };
    Ok(sum(plan.width(), [(&evaluate(plan, tables, step)?, 1)]))
}

/// The changes that turn `old` into `new`.
pub fn difference(old: &Changes, new: &Changes) -> Changes {
    sum(new.rows.width(), [(new, 1), (old, -1)])
}

/// All `terms`, each times its factor, with every row once.
pub fn sum<'a>(width: usize, terms: impl IntoIterator<Item = (&'a Changes, i64)>) -> Changes {
    let mut bag = Bag::new(width);
    terms.into_iter().for_each(|(changes, factor)| bag.add_all(changes, factor));
    bag.to_changes()
}

fn evaluate(plan: &Plan, tables: &dyn Tables, step: Step) -> Result<Changes> {
    let inputs = match plan.op() {
        Op::Values(rows) => return Ok(rows.clone().into()),
        Op::Table { graph, table, select } => {
            return Ok(tables.scan(graph, *table, select)?.into());
        }
        Op::Answer { .. } if let Some(known) = tables.answered(plan) => return Ok(known),
        Op::Join(join) => {
            let left = evaluate(&join.left, tables, step)?;
            let right = evaluate(&restricted_right(join, &left), tables, step)?;
            vec![left, right]
        }
        op => op.inputs().map(|input| evaluate(input, tables, step)).collect::<Result<_>>()?,
    };
    let mut operator = Operator::new(plan.op())
        .ok_or_else(|| Diagnostic::new("a plan over graphs may only read tables"))?;
    let mut out = Changes::new(plan.width());
    operator.step(inputs.iter(), step, &mut out).map_err(|Overflow| {
        Diagnostic::new(format!("the static patterns need more than {} bytes", step.limit))
            .help("narrow them, or raise the memory limit")
    })?;
    Ok(out)
}

fn restricted_right(join: &Join, left: &Changes) -> Plan {
    if left.is_empty() {
        return Plan::empty(join.right.width());
    }
    let tests = join.keys.iter().filter_map(|(own, other)| Expr::among(other, own, &left.rows));
    join.right.filter(tests.collect())
}
