//! Works out a plan over static tables once.
//!
//! The left side of a join is answered first, and its keys become a filter on the right side. So a
//! chain of patterns that starts from a constant reads only the rows that it needs.

use crate::operator::{ENOUGH, Index, JoinSpec, LookupJoin, Operator, Overflow, Slice};
use crate::physical::OperatorKind;
use crate::selector::{Projector, RowSelector};
use crate::updates::{Instant, Updates};
use crate::{Interrupt, RowCost, Urgency};
use eywa_model::{Changes, Columns, Diagnostic, Iri, Join, Op, Plan, Result, Select};

/// The tables of a source's graphs.
pub trait Tables {
    /// What `select` makes of all rows of a table.
    fn scan(&self, graph: &Iri, table: usize, select: &Select) -> Result<Columns>;

    /// The rows of an `Answer` leaf, where they are known.
    fn answered(&self, _leaf: &Plan) -> Option<Changes> {
        None
    }

    /// It is asked often. With [`Urgency::Abort`] the evaluation is given up.
    fn urgency(&self) -> Urgency {
        Urgency::None
    }

    fn go_on(&self) -> Result<()> {
        match self.urgency() {
            Urgency::Abort => Err(Diagnostic::new("the static patterns were given up")),
            Urgency::None | Urgency::Yield => Ok(()),
        }
    }
}

/// The rows of `plan`, each once with its count. No step's result may pass `memory_limit` bytes.
pub fn answer(plan: &Plan, tables: &dyn Tables, memory_limit: usize) -> Result<Changes> {
    let rows = evaluate(plan, tables, memory_limit)?;
    Ok(if rows.rows.has_repeats() { rows.consolidated() } else { rows })
}

fn evaluate(plan: &Plan, tables: &dyn Tables, limit: usize) -> Result<Changes> {
    let inputs: Vec<_> = match plan.op() {
        Op::Values(rows) => return Ok(rows.clone().into()),
        Op::Table { graph, table, select } => {
            return Ok(tables.scan(graph, *table, select)?.into());
        }
        Op::Answer { .. } if let Some(known) = tables.answered(plan) => return Ok(known),
        Op::Join(join) => return joined(join, &Select::of_columns(0..plan.width()), tables, limit),
        Op::Select(input, select) if let Op::Join(join) = input.op() => {
            return joined(join, select, tables, limit);
        }
        op => op.inputs().map(|input| evaluate(input, tables, limit)).collect::<Result<_>>()?,
    };
    let mut operator = OperatorKind::of_batch(plan.op())
        .and_then(|kind| kind.operator())
        .ok_or_else(|| Diagnostic::new("a plan over graphs may only read tables"))?;
    let at = Instant::default();
    let mut inputs: Vec<_> = inputs.into_iter().map(|input| Updates::of(input, at)).collect();
    if matches!(plan.op(), Op::Aggregate { keys, .. } if keys.is_empty()) {
        inputs.push(Updates::marking(vec![at]));
    }
    let ask = || tables.urgency();
    let interrupt = Interrupt::new(&ask);
    let mut slice = Slice { interrupt: Some(&interrupt), ..Slice::of_one(at, limit) };
    let out = operator.step(&inputs.iter().collect::<Vec<_>>(), &mut slice);
    tables.go_on()?;
    let out = out.and_then(|out| if out.rows.memory() > limit { Err(Overflow) } else { Ok(out) });
    let out = out.map_err(|Overflow| too_large(limit))?;
    Ok(if out.is_empty() {
        Changes::new(plan.width())
    } else {
        Changes { rows: out.rows, counts: out.counts }
    })
}

/// What `select` makes of a join. The left side is looked up part by part, so that only the
/// selected columns of all rows exist together.
fn joined(join: &Join, select: &Select, tables: &dyn Tables, limit: usize) -> Result<Changes> {
    let left = evaluate(&join.left, tables, limit)?;
    let right = evaluate(&restricted_right(join, &left), tables, limit)?;
    let (spec, at) = (JoinSpec::new(join), Instant::default());
    let keys = Projector::new(&spec.keys[1]).apply(&right.rows);
    let (index, mut lookup) = (Index::new(right, &keys), LookupJoin::new(&spec));
    let (mut selector, mut out) = (RowSelector::new(select), Changes::new(select.columns.len()));
    let (mut bytes, at_once) = (0usize, RowCost::of_select(select).rows_at_once());
    let ask = || tables.urgency();
    let interrupt = Interrupt::new(&ask);
    for rows in (0..left.len()).step_by(ENOUGH).map(|start| start..left.len().min(start + ENOUGH)) {
        let part =
            Changes { rows: left.rows.slice(rows.clone()), counts: left.counts[rows].to_vec() };
        let mut slice =
            Slice { index: Some(&index), interrupt: Some(&interrupt), ..Slice::of_one(at, limit) };
        let pairs = lookup.step(&[&Updates::of(part, at)], &mut slice);
        tables.go_on()?;
        let pairs = pairs.map_err(|Overflow| too_large(limit))?;
        let len = pairs.counts.len();
        for rows in (0..len).step_by(at_once).map(|start| start..len.min(start + at_once)) {
            tables.go_on()?;
            let (cells, kept) = selector.select(&pairs.rows.slice(rows.clone()), &[]);
            let counts = &pairs.counts[rows];
            let of_kept = |kept: Vec<u32>| kept.iter().map(|row| counts[*row as usize]).collect();
            let part =
                Changes { rows: cells, counts: kept.map_or_else(|| counts.to_vec(), of_kept) };
            bytes = bytes.saturating_add(part.memory());
            if bytes > limit {
                return Err(too_large(limit));
            }
            out.append(&part, 1);
        }
    }
    Ok(out)
}

fn too_large(limit: usize) -> Diagnostic {
    Diagnostic::new(format!("the static patterns need more than {limit} bytes"))
        .help("narrow them, or raise the memory limit")
}

fn restricted_right(join: &Join, left: &Changes) -> Plan {
    if left.is_empty() {
        return Plan::empty(join.right.width());
    }
    join.right.restricted_to(&left.rows, join.keys.iter().map(|(left, right)| (right, left)))
}
