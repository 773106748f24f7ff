//! UNION.

use super::{Operator, Slice, Stepped};
use crate::updates::Updates;

pub(crate) struct Union;

impl Operator for Union {
    fn step(&mut self, inputs: &[&Updates], _: &mut Slice<'_>) -> Stepped {
        Ok(united(inputs.iter().map(|input| (*input).clone())))
    }

    fn needs_removals(&self) -> bool {
        false
    }
}

/// All these changes, by their instants. Within an instant, the rows with which each input begins by
/// taking them back stay first. A join above relies on that, so as not to pair a row that goes with
/// one that comes.
pub(crate) fn united(inputs: impl Iterator<Item = Updates>) -> Updates {
    let mut inputs: Vec<_> = inputs.filter(|input| !input.is_empty()).collect();
    if inputs.len() < 2 {
        return inputs.pop().unwrap_or_default();
    }
    // Neighbours with one place move together, as a run.
    let (mut all, mut runs) = (Updates::default(), Vec::new());
    for input in inputs {
        let first = all.len();
        for (at, rows) in input.instants() {
            let going = input.counts[rows.clone()].iter().take_while(|count| **count <= 0).count();
            let [start, middle, end] =
                [rows.start, rows.start + going, rows.end].map(|row| (first + row) as u32);
            let both = [((at, false), start..middle), ((at, true), middle..end)];
            runs.extend(both.into_iter().filter(|(_, rows)| !rows.is_empty()));
        }
        all.append(input);
    }
    if runs.is_sorted_by_key(|(place, _)| *place) {
        return all;
    }
    runs.sort_by_key(|(place, _)| *place);
    let mut order = Vec::with_capacity(all.len());
    runs.into_iter().for_each(|(_, rows)| order.extend(rows));
    all.take(&order)
}
