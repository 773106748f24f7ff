//! Derived columns: expressions over the cells to their left.

use eywa_model::{Columns, Evaluator, Expr, Time};

#[derive(Clone, Debug, Default)]
pub struct Derived {
    /// Each column's index and expression, from left to right.
    pub(crate) columns: Vec<(usize, Expr)>,
}

/// Computes derived columns, batch after batch.
pub struct Deriver(Vec<(usize, Evaluator)>);

impl Deriver {
    /// Fills in the derived cells of rows that have the table's full width.
    #[must_use]
    pub fn apply(&mut self, mut rows: Columns, times: &[Time]) -> Columns {
        for (column, evaluator) in &mut self.0 {
            let (len, derived) = (rows.len(), evaluator.eval(&rows, times));
            let mut vectors = rows.into_vectors();
            if let Some(vector) = vectors.get_mut(*column) {
                *vector = derived;
            }
            rows = Columns::from_vectors(len, vectors);
        }
        rows
    }
}

impl Derived {
    pub fn deriver(&self) -> Deriver {
        Deriver(self.columns.iter().map(|(column, expr)| (*column, Evaluator::new(expr))).collect())
    }

    /// The declared columns that a derived one reads, itself or through others.
    pub fn inputs(&self, column: usize) -> Vec<usize> {
        let Some(&(first, _)) = self.columns.first().filter(|(first, _)| *first <= column) else {
            return Vec::new();
        };
        let mut needed = vec![false; column + 1];
        needed[column] = true;
        self.only(&mut needed);
        (0..first).filter(|&input| needed[input]).collect()
    }

    /// Whether a row that gets another time must be derived again.
    pub fn uses_time(&self) -> bool {
        self.columns.iter().any(|(_, expr)| expr.is_volatile())
    }

    /// The derived columns that are needed. Marks all that they read as needed too.
    pub(crate) fn only(&self, needed: &mut [bool]) -> Self {
        let mut columns = Vec::new();
        for (column, expr) in self.columns.iter().rev() {
            if needed.get(*column) == Some(&true) {
                expr.columns().into_iter().for_each(|input| needed[input] = true);
                columns.push((*column, expr.clone()));
            }
        }
        columns.reverse();
        Self { columns }
    }
}
