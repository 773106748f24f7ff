//! The instants at which a comparison with `NOW()` changes.

use super::{Operator, Slice, Stepped};
use crate::selector::Projector;
use crate::updates::{Instant, Updates};
use eywa_model::{Expr, Time};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// Marks the times that some expressions give for each row, as far as the row is still there then.
pub(crate) struct Timers {
    times: Projector,
    /// How many rows wait for each time.
    pending: BTreeMap<Time, i64>,
}

impl Timers {
    pub fn new(times: &[Expr]) -> Self {
        Self { times: Projector::new(times), pending: BTreeMap::new() }
    }

    #[inline]
    fn fire(&mut self, until: Instant, marks: &mut Vec<Instant>) {
        while let Some(first) =
            self.pending.first_entry().filter(|first| Instant::first(*first.key()) < until)
        {
            marks.push(Instant::first(first.remove_entry().0));
        }
    }
}

impl Operator for Timers {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let (input, mut marks) = (inputs[0], Vec::new());
        let times = self.times.apply(&input.rows);
        for (at, rows) in input.instants() {
            self.fire(at.next(), &mut marks);
            for (row, column) in
                rows.flat_map(|row| times.vectors().iter().map(move |own| (row, own)))
            {
                let Some(time) = column.peek(row).as_time().filter(|time| *time > at.time) else {
                    continue;
                };
                match self.pending.entry(time) {
                    Entry::Vacant(entry) => _ = entry.insert(input.counts[row]),
                    Entry::Occupied(mut entry) => {
                        match entry.get().saturating_add(input.counts[row]) {
                            0 => _ = entry.remove(),
                            count => *entry.get_mut() = count,
                        }
                    }
                }
            }
        }
        self.fire(slice.until, &mut marks);
        Ok(Updates::marking(marks))
    }

    fn timer(&self) -> Time {
        self.pending.first_key_value().map_or(Time::END, |(time, _)| *time)
    }

    fn memory(&self) -> usize {
        self.pending.len() * 2 * size_of::<(Time, i64)>()
    }
}
