//! UNION.

use super::{Operator, Slice, Stepped};
use crate::updates::Updates;

pub(crate) struct Union;

impl Operator for Union {
    /// Within an instant, the rows with which each input begins by taking them back stay first. A
    /// join above relies on that, so as not to pair a row that goes with one that comes.
    fn step(&mut self, inputs: &[&Updates], _: &mut Slice<'_>) -> Stepped {
        let (mut all, mut places) = (Updates::default(), Vec::new());
        for input in inputs {
            for (at, rows) in input.instants() {
                let mut has_come = false;
                for row in rows {
                    has_come |= input.counts[row] > 0;
                    places.push((at, has_come));
                }
            }
            all.append((*input).clone());
        }
        if places.is_sorted() {
            return Ok(all);
        }
        let mut order: Vec<_> = (0..all.len() as u32).collect();
        order.sort_by_key(|row| places[*row as usize]);
        Ok(all.take(&order))
    }

    fn needs_removals(&self) -> bool {
        false
    }
}
