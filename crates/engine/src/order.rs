//! ORDER BY: by the sort keys, and then by the term order of the rows.

use crate::selector::Projector;
use eywa_model::{Cells, Columns, SortBy, SortKey, Value, Vector, sort_rows};
use std::sync::Arc;

pub(crate) struct RowOrder {
    keys: Projector,
    descending: Vec<bool>,
}

impl RowOrder {
    pub fn new(order: &[SortKey]) -> Self {
        let keys = Projector::new(order.iter().map(|key| &key.expr));
        Self { keys, descending: order.iter().map(|key| key.descending).collect() }
    }

    pub fn is_term_order(&self) -> bool {
        self.descending.is_empty()
    }

    /// The sort keys of these rows.
    pub fn keys(&mut self, rows: &Columns) -> Columns {
        Columns::from_vectors(
            rows.len(),
            self.keys.apply(rows).into_vectors().into_iter().map(level),
        )
    }

    /// Sorts the numbers of some `rows` that have these `keys`, as far as the first `wanted`.
    pub fn sort(&self, keys: &Columns, rows: &Columns, numbers: &mut [u32], wanted: usize) {
        if numbers.len() < 2 {
            return;
        }
        let keys = keys.vectors().iter().zip(self.descending.iter().copied());
        let all = keys.chain(rows.vectors().iter().map(|vector| (vector, false)));
        let all: Vec<_> = all.map(|(vector, descending)| SortBy { vector, descending }).collect();
        sort_rows(&all, numbers, wanted);
    }
}

/// Makes one term of those that ORDER BY takes as equal, so that the next key decides between them.
fn level(vector: Arc<Vector>) -> Arc<Vector> {
    let is_text = |value: &Value| matches!(value, Value::Str(_) | Value::Iri(_) | Value::Null);
    match vector.cells() {
        Cells::Double(list) => {
            let without_negative_zero = list.iter().map(|double| double + 0.0).collect();
            Vector::new(Cells::Double(without_negative_zero), vector.nulls().to_vec()).into()
        }
        Cells::Coded(dictionary, _) if dictionary.has_only_text() => vector,
        Cells::Coded(..) | Cells::Any(_) if !vector.iter().all(|value| is_text(&value)) => {
            vector.iter().map(|value| value.into_owned().sort_key()).collect::<Vector>().into()
        }
        _ => vector,
    }
}
