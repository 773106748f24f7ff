//! Leaves solutions out of an aggregate that an argument with no value would leave unbound.

use super::Accumulators;
use eywa_data::{Columns, ExactSum, Value, Vector};
use std::ops::Range;

/// The argument of a solution that is to be left out. It is a partial sum with no terms, so SUM and
/// AVG need no help to skip it.
pub fn skipped() -> Value {
    Value::Sum(ExactSum::default().into())
}

/// Passes on the rows whose argument is not [`skipped`].
pub(super) struct Skipping {
    pub inner: Box<dyn Accumulators>,
    /// For each row of the batch at hand, its count or zero.
    pub passed: Vec<i64>,
}

impl Accumulators for Skipping {
    fn update(&mut self, groups: &[u32], arguments: &Columns, counts: &[i64], rows: Range<usize>) {
        let Some(values) = arguments.vectors().first() else { return };
        self.passed.resize(self.passed.len().max(rows.end), 0);
        for row in rows.clone() {
            let is_skipped = matches!(*values.peek(row), Value::Sum(_));
            self.passed[row] = if is_skipped { 0 } else { counts[row] };
        }
        self.inner.update(groups, arguments, &self.passed, rows);
    }

    fn finish(&mut self, group: u32) -> Value {
        self.inner.finish(group)
    }

    fn finish_all(&mut self, groups: &[u32]) -> Vector {
        self.inner.finish_all(groups)
    }

    fn reset(&mut self, group: u32) {
        self.inner.reset(group);
    }

    fn memory(&self) -> usize {
        self.inner.memory()
    }
}
