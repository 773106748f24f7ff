//! SUM and AVG, and the partial sums that a source sends for them.

use super::{Accumulator, first};
use crate::Arithmetic;
use eywa_data::{Cells, ExactSum, Value, Vector};

pub(super) const TOTAL: u8 = 0;
pub(super) const MEAN: u8 = 1;
pub(super) const PARTIAL: u8 = 2;

/// `RESULT` is one of the constants above.
#[derive(Clone, Default)]
pub(super) struct Sum<const RESULT: u8>(ExactSum);

impl<const RESULT: u8> Accumulator for Sum<RESULT> {
    #[inline(always)]
    fn update(&mut self, arguments: &[&Value], count: i64) {
        self.0.add(first(arguments), count);
    }

    #[inline(always)]
    fn retract(&mut self, arguments: &[&Value], count: i64) {
        self.0.add(first(arguments), count.wrapping_neg());
    }

    #[inline]
    fn merge(&mut self, partial: &ExactSum, count: i64) {
        self.0.merge(partial, count);
    }

    #[inline]
    fn finish(&self) -> Value {
        match RESULT {
            TOTAL => self.0.total(),
            MEAN => Arithmetic::mean(&self.0),
            _ => Value::Sum(self.0.clone().into()),
        }
    }

    fn finish_all<'a>(groups: impl Iterator<Item = &'a Self>) -> Vector {
        match RESULT {
            PARTIAL => Cells::Sum(groups.map(|sum| sum.0.clone()).collect()).into(),
            _ => groups.map(Self::finish).collect(),
        }
    }

    #[inline(always)]
    fn memory(&self) -> usize {
        self.0.heap_memory()
    }
}
