//! ORDER BY with OFFSET and LIMIT, in a batch plan: a selection of each instant's first rows.

use super::{Operator, Slice, Stepped};
use crate::order::RowOrder;
use crate::updates::{Picks, Updates};
use eywa_model::{RowSet, Top};

pub(crate) struct BatchTop {
    top: Top,
    order: RowOrder,
}

impl BatchTop {
    pub fn new(top: &Top) -> Self {
        Self { top: top.clone(), order: RowOrder::new(&top.order) }
    }
}

impl Operator for BatchTop {
    fn step(&mut self, inputs: &[&Updates], _: &mut Slice<'_>) -> Stepped {
        let (input, Top { offset, limit, distinct, per, .. }) = (inputs[0], &self.top);
        let (keys, mut out) = (self.order.keys(&input.rows), Picks::default());
        let kinds =
            distinct.map(|columns| RowSet::new(columns).intern(&input.rows.project(0..columns)));
        // For each kind of row, the last instant at which one was taken.
        let mut taken_at = vec![None; kinds.as_ref().map_or(0, Vec::len)];
        let limit = limit.unwrap_or(u64::MAX);
        let needed = usize::try_from(offset.saturating_add(limit)).ok().filter(|_| kinds.is_none());
        let mut numbers = Vec::new();
        let parts = (*per > 0).then(|| RowSet::new(*per).intern(&input.rows.project(0..*per)));
        let part_of = |row: &u32| parts.as_ref().map(|parts| parts[*row as usize]);
        for (at, rows) in input.instants() {
            numbers.clear();
            numbers.extend(rows.start as u32..rows.end as u32);
            if parts.is_some() {
                numbers.sort_unstable_by_key(part_of);
            }
            for numbers in numbers.chunk_by_mut(|a, b| part_of(a) == part_of(b)) {
                self.order.sort(&keys, &input.rows, numbers, needed.unwrap_or(usize::MAX));
                let (mut skip, mut wanted) = (*offset, limit);
                for row in numbers.iter().map(|row| *row as usize) {
                    if wanted == 0 {
                        break;
                    }
                    let count = match &kinds {
                        Some(kinds) => {
                            (taken_at[kinds[row] as usize].replace(at) != Some(at)).into()
                        }
                        None => input.counts[row].unsigned_abs(),
                    };
                    let taken = count.saturating_sub(skip).min(wanted);
                    (skip, wanted) = (skip.saturating_sub(count), wanted - taken);
                    if taken > 0 {
                        out.push(row as u32, taken.cast_signed(), at);
                    }
                }
            }
        }
        Ok(out.from(&input.rows))
    }
}
