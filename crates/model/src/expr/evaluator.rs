//! Evaluates expressions over whole columns.

use super::Expr;
use crate::{Columns, Time, Value, Vector};
use std::sync::Arc;

/// An expression, prepared for many batches.
pub struct Evaluator(Expr);

impl Evaluator {
    pub fn new(expr: &Expr) -> Self {
        Self(expr.clone())
    }

    /// The value on each row. `now` has `NOW()` for each row, or is empty where it does not matter.
    pub fn eval(&mut self, rows: &Columns, now: &[Time]) -> Arc<Vector> {
        if let Expr::Column(index) = self.0
            && let Some(vector) = rows.vectors().get(index)
        {
            return vector.clone();
        }
        let value = |row| self.0.eval(&rows.row(row), now.get(row).copied().unwrap_or_default());
        Arc::new((0..rows.len()).map(value).collect())
    }
}

/// Conditions that a row must all pass.
pub struct Filter(Vec<Evaluator>);

impl Filter {
    pub fn new(conditions: &[Expr]) -> Self {
        Self(conditions.iter().map(Evaluator::new).collect())
    }

    /// The rows that pass, in ascending order. `None` means all of them.
    pub fn passing(&mut self, rows: &Columns, now: &[Time]) -> Option<Vec<u32>> {
        let truths: Vec<_> = self.0.iter_mut().map(|condition| condition.eval(rows, now)).collect();
        let passes = |row: &u32| {
            truths.iter().all(|truth| Value::truth(&truth.peek(*row as usize)) == Some(true))
        };
        let passing: Vec<_> = (0..rows.len() as u32).filter(passes).collect();
        (passing.len() < rows.len()).then_some(passing)
    }
}
