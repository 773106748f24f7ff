//! Evaluates expressions over whole columns, with the same results as [`Expr::eval`] gives by row.
//!
//! A call takes the first of three ways that fits its arguments: a typed loop over
//! [numbers](kernels) or [texts], the results that it [remembers](memo), or its function on the
//! values of each row. `IF`, `COALESCE` and the connectives evaluate each argument only on the
//! [rows that need it](choice).

mod choice;
mod kernels;
mod memo;
mod node;
#[cfg(test)]
pub(crate) mod tests;
mod texts;

pub(crate) use kernels::lift;
pub(crate) use texts::{measure, rewrite};

use crate::Expr;
use eywa_data::{Columns, Time, Value, Vector};
use node::{OverBudget, Prepared, RowsAtHand, SpareBytes};
use std::sync::Arc;

/// An expression, prepared for many batches.
pub struct Evaluator {
    root: Prepared,
    /// For a batch that is too large to be evaluated by column.
    expr: Expr,
}

impl Evaluator {
    pub fn new(expr: &Expr) -> Self {
        Self { root: Prepared::new(expr, &mut None), expr: expr.clone() }
    }

    /// The value on each row. `now` has `NOW()` for each row, or is empty where it does not matter.
    pub fn eval(&mut self, rows: &Columns, now: &[Time]) -> Arc<Vector> {
        let budget = SpareBytes::for_rows(rows.len());
        let input = RowsAtHand { rows, now, selection: None, budget: &budget };
        self.root.eval_all(&input).unwrap_or_else(|OverBudget| {
            Arc::new((0..rows.len()).map(|place| self.on_row(&input, place)).collect())
        })
    }

    /// The places in `input` of the rows that pass it as a FILTER.
    fn holding(&mut self, input: &RowsAtHand<'_>) -> Vec<u32> {
        match self.root.truths(input) {
            Ok(truths) => choice::places_where(&truths, true),
            Err(OverBudget) => {
                let holds = |place: &u32| self.on_row(input, *place as usize).truth() == Some(true);
                (0..input.len() as u32).filter(holds).collect()
            }
        }
    }

    fn on_row(&self, input: &RowsAtHand<'_>, place: usize) -> Value {
        self.expr.eval(&input.rows.row(input.row(place)), input.now(place))
    }
}

/// Conditions that a row must all pass. Each sees only the rows that those before it have passed.
pub struct Filter(Vec<Evaluator>);

impl Filter {
    pub fn new(conditions: &[Expr]) -> Self {
        Self(conditions.iter().map(Evaluator::new).collect())
    }

    /// The rows that pass, in ascending order. `None` means all of them.
    pub fn passing(&mut self, rows: &Columns, now: &[Time]) -> Option<Vec<u32>> {
        let mut passing: Option<Vec<u32>> = None;
        for condition in &mut self.0 {
            let budget = SpareBytes::for_rows(rows.len());
            let input = RowsAtHand { rows, now, selection: passing.as_deref(), budget: &budget };
            if input.len() == 0 || condition.root.surely_holds(rows) {
                continue;
            }
            let mut places = condition.holding(&input);
            if places.len() < input.len() {
                places.iter_mut().for_each(|place| *place = input.row(*place as usize) as u32);
                passing = Some(places);
            }
        }
        passing
    }
}
