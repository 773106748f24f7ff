//! Which instants the rows of each window have missed.

use super::Intervals;
use eywa_model::{Cadence, Duration, Op, Plan, Time, TimedRows, Window};
use foldhash::HashMap;
use std::ops::Range;

pub(crate) struct Missed {
    /// Rows that entered so recently that some of the instants they miss are still to come.
    fresh: Vec<Miss>,
    ripe: HashMap<Plan, Intervals>,
    stale: HashMap<Plan, StaleWindow>,
    /// The earliest due time among the ripe ones.
    earliest: Time,
    /// An earlier run has dealt with the late rows that were due before this.
    pub noted_from: Time,
    /// That run has reported the instants before this, and perhaps without any later row.
    reported: Time,
    /// Some window makes instants between the steps of the others.
    has_odd_instants: bool,
}

struct Miss {
    leaf: Plan,
    instants: Range<Time>,
    /// When its rows were due, and when they entered.
    due: Time,
    entered: Time,
}

/// A window that closes at every so many rows, and has not closed since a late one entered. Until it
/// does, it shows other rows than it would have with all in order.
struct StaleWindow {
    /// Its instants from this time on have not been taken up.
    from: Time,
    due: Time,
    /// When the last row entered, and after how many later ones it has closed for certain.
    entered: Time,
    rows_left: u64,
}

/// The instants whose results a row of this time can change.
fn concerned(leaf: &Plan, time: Time) -> Range<Time> {
    let Op::Window { window, .. } = leaf.op() else { return time..Time::END };
    match window.stay(time) {
        // PREVIOUS and its like carry the row on to later rows, however much later those are.
        (comes, _) if leaf.op().has_sequences() => comes..Time::END,
        (comes, goes) if window.has_step() || goes == Time::END => comes..goes,
        // Without steps, the time at which the row leaves is one of the query's instants.
        (comes, goes) => comes..goes.next(),
    }
}

/// The steps at which a window closes, if it has any.
pub(super) fn steps_of(leaf: &Plan) -> Option<Cadence> {
    match leaf.op() {
        Op::Window { window, .. } => window.cadence(),
        _ => None,
    }
}

/// After how many rows a window closes, if that is more than one.
pub(super) fn closes_every(leaf: &Plan) -> Option<u64> {
    match leaf.op() {
        Op::Window { window: Window::Count { step, .. }, .. } => step.filter(|step| *step > 1),
        _ => None,
    }
}

impl Missed {
    pub fn new(noted_from: Time, reported: Time, has_odd_instants: bool) -> Self {
        let (fresh, ripe, stale) = Default::default();
        Self { fresh, ripe, stale, earliest: Time::END, noted_from, reported, has_odd_instants }
    }

    /// Takes note of a window's new rows. The instants before `open` are over, and those before
    /// `joined` were not for its stream.
    pub fn see_rows(&mut self, leaf: &Plan, rows: &TimedRows, open: Time, joined: Time) {
        let (steps, doubt) = (steps_of(leaf), self.noted_from..self.reported);
        let mut see = |time: Time, due: Time| {
            let Range { start, end } = concerned(leaf, time);
            let (start, entered) = (start.max(joined), due.max(open));
            // An earlier run may have reported the instants in doubt without this row.
            self.add(leaf, start.max(doubt.start)..end.min(doubt.end), due, doubt.end);
            if entered < doubt.start {
                return;
            }
            self.add(leaf, start..end.min(entered), due, entered);
            let after = match steps {
                _ if !self.has_odd_instants || entered <= start => return,
                // A window with steps shows the row only from its next step on.
                Some(steps) => entered..end.min(steps.ceil(entered)),
                // The row's entry has made an instant that the rows in order may not have.
                None => entered..entered.next(),
            };
            self.add(leaf, after.clone(), due, after.end);
        };
        if rows.times.iter().any(|time| *time < open.max(doubt.end)) {
            (0..rows.len()).for_each(|row| see(rows.times[row], rows.due(row)));
        } else {
            rows.late.iter().for_each(|(row, due)| see(rows.times[*row], *due));
        }
        if let Some(step) = closes_every(leaf) {
            for (row, time) in rows.times.iter().enumerate() {
                self.count(leaf, step, *time, rows.due(row), rows.due(row).max(open));
            }
        }
    }

    /// Takes note of a row in a window that closes at every `step` rows.
    fn count(&mut self, leaf: &Plan, step: u64, time: Time, due: Time, entered: Time) {
        if time < entered && entered >= self.noted_from {
            let earlier = self.stale.get(leaf).map(|own| (own.from, own.due));
            let (from, due) = earlier.unwrap_or((entered, due));
            self.stale.insert(leaf.clone(), StaleWindow { from, due, entered, rows_left: step });
        } else if let Some(own) = self.stale.get_mut(leaf).filter(|own| own.entered < entered) {
            (own.entered, own.rows_left) = (entered, own.rows_left - 1);
            if let StaleWindow { from, due, rows_left: 0, .. } = *own {
                self.stale.remove(leaf);
                self.add(leaf, from..entered.next(), due, entered.next());
            }
        }
    }

    /// Takes note that the elements of these times were replaced at `due`.
    pub fn see_replaced(&mut self, leaf: &Plan, times: &[Time], due: Time) {
        let is_owed = due >= self.noted_from;
        for instants in times.iter().filter(|_| is_owed).map(|time| concerned(leaf, *time)) {
            self.add(leaf, instants.start..instants.end.min(due), due, due);
        }
    }

    fn add(&mut self, leaf: &Plan, instants: Range<Time>, due: Time, entered: Time) {
        if instants.is_empty() {
            return;
        }
        match self.fresh.last_mut() {
            Some(last)
                if (last.entered, &last.instants, &last.leaf) == (entered, &instants, leaf) =>
            {
                last.due = last.due.min(due);
            }
            _ => self.fresh.push(Miss { leaf: leaf.clone(), instants, due, entered }),
        }
    }

    /// Takes up the rows that entered before `cut`. Returns whether any are waiting for a correction.
    pub fn ripen(&mut self, cut: Time) -> bool {
        for miss in self.fresh.extract_if(.., |miss| miss.entered < cut) {
            self.earliest = self.earliest.min(miss.due);
            self.ripe.entry(miss.leaf).or_default().add(miss.instants);
        }
        for (leaf, own) in self.stale.iter_mut().filter(|(_, own)| own.from.next() < cut) {
            self.earliest = self.earliest.min(own.due);
            self.ripe.entry(leaf.clone()).or_default().add(own.from..cut);
            // The instant just before `cut` is still to be evaluated.
            own.from = cut - Duration(1);
        }
        if cut == Time::END {
            self.stale.clear();
        }
        !self.ripe.is_empty()
    }

    /// The instants that the ripe rows have missed, and when the first of those was due.
    pub fn take(&mut self) -> (HashMap<Plan, Intervals>, Time) {
        (std::mem::take(&mut self.ripe), std::mem::replace(&mut self.earliest, Time::END))
    }

    /// The time that the circuit has to pass for more rows to ripen.
    pub fn next_due(&self) -> Option<Time> {
        self.fresh.iter().map(|miss| miss.entered).min()
    }

    /// When the first row was due that it holds, or `Time::END`.
    pub fn earliest(&self) -> Time {
        let stale = self.stale.values().map(|own| own.due);
        self.fresh.iter().map(|miss| miss.due).chain(stale).fold(self.earliest, Time::min)
    }
}
