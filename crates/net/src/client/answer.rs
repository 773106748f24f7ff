//! Lets a graph's answer go on across a break.
//!
//! A source that is asked again sends its whole answer. The caller has some or all of the old one,
//! so it gets only the difference.

use eywa_model::{Changes, Value};
use foldhash::HashMap;
use std::collections::hash_map::Entry;

#[derive(Default)]
pub struct Answer {
    delivered: Bag,
    /// Whether the last part that was delivered was complete. `None` before the first.
    complete: Option<bool>,
    /// The new answer so far, while one is being gathered.
    fresh: Option<Bag>,
}

#[derive(Default)]
struct Bag {
    counts: HashMap<Vec<Value>, i64>,
}

impl Answer {
    pub fn restart(&mut self) {
        self.fresh = self.complete.map(|_| Bag::default());
    }

    /// Takes a part from the source, and gives what the caller should get of it.
    pub fn take(&mut self, changes: Changes, complete: bool) -> Option<Changes> {
        let Some(fresh) = &mut self.fresh else {
            self.delivered.add(changes.iter());
            self.complete = Some(complete);
            return Some(changes);
        };
        fresh.add(changes.iter());
        let fresh = self.fresh.take_if(|_| complete)?;
        let mut surplus = std::mem::replace(&mut self.delivered, fresh);
        surplus.add(
            self.delivered.counts.iter().map(|(row, count)| (row.clone(), count.wrapping_neg())),
        );
        let mut surplus: Vec<_> = surplus.counts.into_iter().collect();
        surplus.sort_unstable();
        let mut difference = Changes::new(changes.rows.width());
        surplus.into_iter().for_each(|(row, count)| difference.push(row, count.wrapping_neg()));
        let was_complete = self.complete.replace(true) == Some(true);
        (!was_complete || !difference.is_empty()).then_some(difference)
    }
}

impl Bag {
    fn add(&mut self, changes: impl Iterator<Item = (Vec<Value>, i64)>) {
        for (row, count) in changes {
            match self.counts.entry(row) {
                Entry::Occupied(old) if old.get().wrapping_add(count) == 0 => drop(old.remove()),
                Entry::Occupied(mut old) => drop(old.insert(old.get().wrapping_add(count))),
                Entry::Vacant(new) if count != 0 => drop(new.insert(count)),
                Entry::Vacant(_) => {}
            }
        }
    }
}
