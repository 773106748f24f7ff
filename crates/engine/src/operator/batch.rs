//! Where batch plans meet the rest: when they are evaluated, static rows in them, and their results
//! as changes.
//!
//! A batch plan is evaluated at its *ticks*. Its result at a step that is no tick is that of the
//! last one, since its windows were empty at both.

use super::instants::instants_of;
use super::{ENOUGH, Operator, Slice, Stepped};
use crate::bag::Bag;
use crate::updates::{Instant, Picks, Updates};
use eywa_model::{Cadence, Changes, Columns, Time};

/// Marks the first instant of all, each step at which a window has rows and the step after it, and
/// the first step after a change of static rows. Its inputs are the windows, and then the static ones.
pub(crate) struct Ticks {
    step: Cadence,
    windows: usize,
    next: Time,
    has_begun: bool,
}

/// Gives all rows of its static input at each tick.
pub(crate) struct Repeat(Bag);

/// At each tick, takes back the rows of the last one and gives the new ones.
pub(crate) struct Retract(Changes);

/// Keys that keep the rows of different instants apart, so that one pass serves many small batches.
pub(super) fn keys_by_instant(input: &Updates, keys: Columns, by_instant: bool) -> Columns {
    if by_instant { keys.beside(input.time_column()) } else { keys }
}

impl Ticks {
    pub fn new(step: Cadence, windows: usize) -> Self {
        Self { step, windows, next: Time::END, has_begun: false }
    }
}

impl Operator for Ticks {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let (windows, statics) = inputs.split_at(self.windows);
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let mut times = Vec::from_iter(is_first.then_some(slice.from.time));
        times.push(self.next);
        times.extend(instants_of(statics).into_iter().map(|at| self.step.ceil(at.untouched())));
        times.extend(
            instants_of(windows).into_iter().flat_map(|at| [at.time, self.step.after(at.time)]),
        );
        times.sort();
        times.dedup();
        let due = times.partition_point(|time| Instant::first(*time) < slice.until);
        self.next = times.get(due).copied().unwrap_or(Time::END);
        Ok(Updates::marking(times[..due].iter().map(|time| Instant::first(*time)).collect()))
    }

    fn timer(&self) -> Time {
        self.next
    }
}

impl Repeat {
    pub fn new(width: usize) -> Self {
        Self(Bag::new(width))
    }
}

impl Operator for Repeat {
    /// Static rows change only at the first instant of a slice.
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        self.0.add_all(&inputs[0].rows, &inputs[0].counts);
        let (present, mut out) = (self.0.present(), Picks::default());
        for at in &inputs[1].at {
            if out.len() >= ENOUGH {
                slice.until = *at;
                break;
            }
            present.iter().for_each(|row| out.push(*row, self.0.count(*row), *at));
        }
        Ok(out.from(self.0.rows()))
    }

    fn memory(&self) -> usize {
        self.0.memory()
    }
}

impl Retract {
    pub fn new(width: usize) -> Self {
        Self(Changes::new(width))
    }
}

impl Operator for Retract {
    fn step(&mut self, inputs: &[&Updates], _: &mut Slice<'_>) -> Stepped {
        let (input, kept) = (inputs[0], self.0.len());
        let mut all = std::mem::take(&mut self.0);
        all.append(&input.changes(), 1);
        let (mut out, mut last) = (Picks::default(), 0..kept);
        for at in &inputs[1].at {
            let rows = last.end..kept + input.end_of(last.end - kept, *at);
            last.for_each(|row| out.push(row as u32, -all.counts[row], *at));
            rows.clone().for_each(|row| out.push(row as u32, all.counts[row], *at));
            last = rows;
        }
        self.0 = Changes { rows: all.rows.slice(last.clone()), counts: all.counts[last].to_vec() };
        Ok(out.from(&all.rows))
    }

    fn contents(&self) -> Option<Changes> {
        Some(self.0.clone())
    }

    fn memory(&self) -> usize {
        self.0.memory()
    }
}
