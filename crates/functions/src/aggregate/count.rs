//! COUNT.

use super::Accumulator;
use eywa_data::Value;

/// Counts the rows whose argument has a value. With no argument it counts all.
#[derive(Clone, Default)]
pub(super) struct RowCount(i64);

impl Accumulator for RowCount {
    #[inline(always)]
    fn update(&mut self, arguments: &[&Value], count: i64) {
        if arguments.iter().all(|argument| argument.is_bound()) {
            self.0 = self.0.saturating_add(count);
        }
    }

    #[inline(always)]
    fn retract(&mut self, arguments: &[&Value], count: i64) {
        self.update(arguments, count.wrapping_neg());
    }

    #[inline]
    fn finish(&self) -> Value {
        Value::Int(self.0)
    }
}
