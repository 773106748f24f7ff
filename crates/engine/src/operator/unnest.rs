//! Gives a row once for each value of a cell that has several.

use super::{Operator, Slice, Stepped};
use crate::updates::Updates;
use eywa_model::{Columns, Vector, list_items};

/// It has the index of that cell's column.
pub(crate) struct Unnest(pub usize);

impl Operator for Unnest {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let input = inputs[0];
        let Some(lists) = input.rows.vectors().get(self.0) else { return Ok(Updates::default()) };
        let (mut rows, mut items) = (Vec::new(), Vec::new());
        for (_, range) in input.instants() {
            let earlier = rows.len();
            for row in range {
                items.extend(list_items(&lists.peek(row)));
                rows.resize(items.len(), row as u32);
                slice.check(rows.len() - earlier, input.rows.width())?;
            }
        }
        let mut out = input.take(&rows);
        let mut vectors = std::mem::take(&mut out.rows).into_vectors();
        vectors[self.0] = Vector::from_iter(items).into();
        Ok(Updates { rows: Columns::from_vectors(rows.len(), vectors), ..out })
    }
}
