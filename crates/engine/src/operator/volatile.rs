//! A select with `NOW()`, `RAND()` or the like. It keeps its input, and runs over all of it again
//! at each instant, so that it can take back exactly the rows that it gave.

use super::{Overflow, Step};
use crate::row_map::Bag;
use eywa_model::{Changes, Expr, Function, Select, Value};

pub(crate) struct Volatile {
    select: Select,
    /// Each copy of a row then has to draw for itself, and counts against the memory limit.
    is_random: bool,
    input: Bag,
    given: Changes,
}

impl Volatile {
    pub fn new(width: usize, select: &Select) -> Self {
        let given = Changes::new(select.columns.len());
        let mut is_random = false;
        for expr in select.expressions() {
            expr.walk(&mut |part| {
                is_random |= matches!(part, Expr::Call(function, _) if function.is_volatile() && *function != Function::Now);
            });
        }
        Self { is_random, select: select.clone(), input: Bag::new(width), given }
    }

    pub fn step(&mut self, input: &Changes, step: Step, out: &mut Changes) -> Result<(), Overflow> {
        self.input.add_all(input, 1);
        self.given.iter().for_each(|(row, count)| out.push_slice(row, -count));
        self.given.clear();
        let mut draws = step.limit / size_of::<Value>();
        for (row, count) in self.input.iter() {
            let (times, copies) = if self.is_random { (*count, 1) } else { (1, *count) };
            draws = usize::try_from(times)
                .ok()
                .and_then(|times| draws.checked_sub(times))
                .ok_or(Overflow)?;
            for _ in 0..times {
                if self.select.keeps(row, step.now) {
                    self.given.push(self.select.project(row, step.now), copies);
                    step.check(&self.given)?;
                }
            }
        }
        self.given.iter().for_each(|(row, count)| out.push_slice(row, count));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.input.is_empty()
    }

    pub fn memory(&self) -> usize {
        self.input.memory() + size_of_val(self.given.rows.cells())
    }
}
