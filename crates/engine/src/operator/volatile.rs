//! A select with `NOW()`, `RAND()` or the like. It keeps its input, and runs over all of it again
//! at each instant, so that it can take back exactly the rows that it gave.

use super::{Overflow, Step};
use crate::row_map::Bag;
use eywa_model::{Changes, Select};

pub(crate) struct Volatile {
    select: Select,
    input: Bag,
    given: Changes,
}

impl Volatile {
    pub fn new(width: usize, select: &Select) -> Self {
        let given = Changes::new(select.columns.len());
        Self { select: select.clone(), input: Bag::new(width), given }
    }

    pub fn step(&mut self, input: &Changes, step: Step, out: &mut Changes) -> Result<(), Overflow> {
        self.input.add_all(input, 1);
        self.given.iter().for_each(|(row, count)| out.push_slice(row, -count));
        self.given.clear();
        for (row, count) in self.input.iter() {
            // Each copy of a row draws its own random number.
            for _ in 0..*count {
                if self.select.keeps(row, step.now) {
                    self.given.push(self.select.project(row, step.now), 1);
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
