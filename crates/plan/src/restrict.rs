//! Hands the keys of one side of a join to the other side, as a filter.

use crate::Plan;
use eywa_data::{Columns, RowSet};
use eywa_functions::{Evaluator, Expr, Function, KeySet};

/// More keys than this are not worth sending, or looking up one by one.
const MAX_KEYS: usize = 5_000;

impl Plan {
    /// Leaves out rows that cannot join any of `others`. Each of the `keys` is an expression over
    /// this plan, and its counterpart over those rows.
    #[must_use]
    pub fn restricted_to<'a>(
        &self,
        others: &Columns,
        keys: impl IntoIterator<Item = (&'a Expr, &'a Expr)>,
    ) -> Self {
        let test = |(own, other): (&Expr, &Expr)| {
            Some(Expr::call(Function::InSet(values_of(other, others)?.into()), [own.clone()]))
        };
        self.filter(keys.into_iter().filter_map(test).collect())
    }
}

/// The values that `key` has in `rows`, unless they are too many.
fn values_of(key: &Expr, rows: &Columns) -> Option<KeySet> {
    let (mut key, mut values) = (Evaluator::new(key), RowSet::new(1));
    for start in (0..rows.len()).step_by(MAX_KEYS) {
        let part = rows.slice(start..rows.len().min(start + MAX_KEYS));
        values.intern(&Columns::from_vectors(part.len(), [key.eval(&part, &[])]));
        if values.len() > MAX_KEYS {
            return None;
        }
    }
    Some(values.rows().iter().collect())
}
