//! DISTINCT.

use super::{Operator, Slice, Stepped};
use crate::bag::Bag;
use crate::updates::{Picks, Updates};
use eywa_model::{Changes, RowSet};

pub(crate) struct Distinct(Bag);

pub(crate) struct BatchDistinct(RowSet);

impl Distinct {
    pub fn new(width: usize) -> Self {
        Self(Bag::new(width))
    }
}

impl Operator for Distinct {
    /// A row that replaces an equal one changes nothing. Rows that go are given first.
    fn step(&mut self, inputs: &[&Updates], _: &mut Slice<'_>) -> Stepped {
        let (input, seen) = (inputs[0], &mut self.0);
        let (numbers, mut out, mut new) = (seen.number(&input.rows), Picks::default(), Vec::new());
        for (at, rows) in input.instants() {
            for row in rows.clone().filter(|row| input.counts[*row] > 0) {
                if seen.add(numbers[row], input.counts[row]) == 0 {
                    new.push(numbers[row]);
                }
            }
            let first = out.len();
            for row in rows.filter(|row| input.counts[*row] < 0) {
                if seen.add(numbers[row], input.counts[row]) == -input.counts[row] {
                    out.push(numbers[row], -1, at);
                }
            }
            if new.iter().any(|number| seen.count(*number) == 0) {
                // These came and went within the instant.
                new.sort_unstable();
                let gone = out.rows.split_off(first).into_iter();
                out.rows.extend(gone.filter(|number| new.binary_search(number).is_err()));
                out.counts.truncate(out.rows.len());
                out.at.truncate(out.rows.len());
            }
            new.drain(..)
                .filter(|number| seen.count(*number) > 0)
                .for_each(|number| out.push(number, 1, at));
        }
        let out = out.from(seen.rows());
        seen.release(&numbers);
        Ok(out)
    }

    fn contents(&self) -> Option<Changes> {
        Some(self.0.contents().rows.into())
    }

    fn memory(&self) -> usize {
        self.0.memory()
    }
}

impl BatchDistinct {
    pub fn new() -> Self {
        Self(RowSet::default())
    }
}

impl Operator for BatchDistinct {
    fn step(&mut self, inputs: &[&Updates], _: &mut Slice<'_>) -> Stepped {
        let input = inputs[0];
        if super::ascending::has_rising_column(&input.rows) {
            let (rows, at) = (input.rows.clone(), input.at.clone());
            return Ok(Updates { rows, counts: vec![1; input.len()], at });
        }
        let keys =
            super::batch::keys_by_instant(input, input.rows.clone(), input.has_several_instants());
        let firsts = self.0.firsts(&keys);
        let out = if firsts.len() == input.len() { input.clone() } else { input.take(&firsts) };
        Ok(Updates { counts: vec![1; firsts.len()], ..out })
    }
}
