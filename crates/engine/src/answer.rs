//! Works out a plan over static tables once.
//!
//! The left side of a join is answered first, and its keys become a filter on the right side. So a
//! chain of patterns that starts from a constant reads only the rows that it needs.

use crate::operator::{Overflow, Slice};
use crate::physical::Kind;
use crate::updates::{Instant, Updates};
use eywa_model::{Changes, Columns, Diagnostic, Iri, Join, Op, Plan, Result, Select};

/// The tables of a source's graphs.
pub trait Tables {
    /// What `select` makes of all rows of a table.
    fn scan(&self, graph: &Iri, table: usize, select: &Select) -> Result<Columns>;

    /// The rows of an `Answer` leaf, where they are known.
    fn answered(&self, _leaf: &Plan) -> Option<Changes> {
        None
    }
}

/// The rows of `plan`, each once with its count. No step's result may pass `memory_limit` bytes.
pub fn answer(plan: &Plan, tables: &dyn Tables, memory_limit: usize) -> Result<Changes> {
    Ok(evaluate(plan, tables, memory_limit)?.consolidated())
}

fn evaluate(plan: &Plan, tables: &dyn Tables, limit: usize) -> Result<Changes> {
    let inputs = match plan.op() {
        Op::Values(rows) => return Ok(rows.clone().into()),
        Op::Table { graph, table, select } => {
            return Ok(tables.scan(graph, *table, select)?.into());
        }
        Op::Answer { .. } if let Some(known) = tables.answered(plan) => return Ok(known),
        Op::Join(join) => {
            let left = evaluate(&join.left, tables, limit)?;
            let right = evaluate(&restricted_right(join, &left), tables, limit)?;
            vec![left, right]
        }
        op => op.inputs().map(|input| evaluate(input, tables, limit)).collect::<Result<_>>()?,
    };
    let mut operator = Kind::of_batch(plan.op())
        .and_then(|kind| kind.operator())
        .ok_or_else(|| Diagnostic::new("a plan over graphs may only read tables"))?;
    let at = Instant::default();
    let mut inputs: Vec<_> = inputs.into_iter().map(|input| Updates::of(input, at)).collect();
    if matches!(plan.op(), Op::Aggregate { keys, .. } if keys.is_empty()) {
        inputs.push(Updates::marking(vec![at]));
    }
    let out = operator.step(&inputs.iter().collect::<Vec<_>>(), &mut Slice::of_one(at, limit));
    let out = out.and_then(|out| if out.rows.memory() > limit { Err(Overflow) } else { Ok(out) });
    let out = out.map_err(|Overflow| {
        Diagnostic::new(format!("the static patterns need more than {limit} bytes"))
            .help("narrow them, or raise the memory limit")
    })?;
    Ok(if out.is_empty() {
        Changes::new(plan.width())
    } else {
        Changes { rows: out.rows, counts: out.counts }
    })
}

fn restricted_right(join: &Join, left: &Changes) -> Plan {
    if left.is_empty() {
        return Plan::empty(join.right.width());
    }
    join.right.restricted_to(&left.rows, join.keys.iter().map(|(left, right)| (right, left)))
}
