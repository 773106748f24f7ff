//! Which instants the rows of each window have missed.

use super::Intervals;
use eywa_model::{Cadence, Duration, Op, Plan, RowTimes, Time, TimedRows, Window};
use foldhash::HashMap;
use std::ops::Range;

pub(crate) struct Missed {
    /// Rows that entered so recently that some of the instants they miss are still to come.
    fresh: Vec<Miss>,
    ready: HashMap<Plan, Intervals>,
    stale: HashMap<Plan, StaleWindow>,
    /// The earliest due time among the ready ones.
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

/// A window that has not closed since a late row entered. Until it does, it shows other rows than it
/// would have with all in order, at each instant that other windows make.
struct StaleWindow {
    /// Those of its instants that have not been taken up. They end when it is known to have closed.
    instants: Range<Time>,
    due: Time,
    /// When the last row entered, and after how many later ones a count window has closed for certain.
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
pub(crate) fn steps_of(leaf: &Plan) -> Option<Cadence> {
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
        let (fresh, ready, stale) = Default::default();
        Self { fresh, ready, stale, earliest: Time::END, noted_from, reported, has_odd_instants }
    }

    /// Takes note of a window's new rows. The instants before `open` are over, and those before
    /// `joined` were not for its stream.
    pub fn see_rows(&mut self, leaf: &Plan, rows: &TimedRows, open: Time, joined: Time) {
        let is_any_behind = rows.times.iter().any(|time| *time < open.max(self.reported));
        let mut see = |first: Time, due: Time| {
            self.see_times(leaf, &RowTimes { output: 0, first, last: first, due }, open, joined);
        };
        if is_any_behind {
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

    /// The same for rows of which only the first and the last time are known.
    pub fn see_times(&mut self, leaf: &Plan, times: &RowTimes, open: Time, joined: Time) {
        let (RowTimes { first, last, due, .. }, doubt) = (*times, self.noted_from..self.reported);
        let Range { start, end } = concerned(leaf, first);
        let end = if last > first { concerned(leaf, last).end } else { end };
        let (start, entered) = (start.max(joined), due.max(open));
        // An earlier run may have reported the instants in doubt without these rows.
        self.add(leaf, start.max(doubt.start)..end.min(doubt.end), due, doubt.end);
        if entered < doubt.start {
            return;
        }
        self.add(leaf, start..end.min(entered), due, entered);
        match steps_of(leaf) {
            _ if !self.has_odd_instants || entered <= start => {}
            // A window with steps shows a row only from its next step on.
            Some(steps) => self.stay_stale(leaf, entered..end.min(steps.ceil(entered)), due, 0),
            // A row's entry has made an instant that the rows in order may not have.
            None => self.add(leaf, entered..entered.next(), due, entered.next()),
        }
    }

    /// Takes note of a row in a window that closes at every `step` rows.
    fn count(&mut self, leaf: &Plan, step: u64, time: Time, due: Time, entered: Time) {
        if time < entered && entered >= self.noted_from {
            self.stay_stale(leaf, entered..Time::END, due, step);
        } else if let Some(own) = self.stale.get_mut(leaf).filter(|own| own.entered < entered) {
            own.entered = entered;
            own.rows_left = own.rows_left.saturating_sub(1);
            if own.rows_left == 0 {
                own.instants.end = own.instants.end.min(entered.next());
            }
        }
    }

    fn stay_stale(&mut self, leaf: &Plan, instants: Range<Time>, due: Time, rows_left: u64) {
        if instants.is_empty() {
            return;
        }
        let mut new = StaleWindow { entered: instants.start, instants, due, rows_left };
        if let Some(old) = self.stale.get(leaf) {
            let Range { start, end } = new.instants;
            new.instants = start.min(old.instants.start)..end.max(old.instants.end);
            new.due = due.min(old.due);
        }
        self.stale.insert(leaf.clone(), new);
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
    pub fn gather(&mut self, cut: Time) -> bool {
        for miss in self.fresh.extract_if(.., |miss| miss.entered < cut) {
            self.earliest = self.earliest.min(miss.due);
            self.ready.entry(miss.leaf).or_default().add(miss.instants);
        }
        self.stale.retain(|leaf, StaleWindow { instants, due, .. }| {
            // The instant just before `cut` is still to be evaluated.
            let open = if cut == Time::END { cut } else { cut - Duration(1) };
            if instants.start < open {
                self.earliest = self.earliest.min(*due);
                let past = instants.start..open.min(instants.end);
                self.ready.entry(leaf.clone()).or_default().add(past);
                instants.start = open;
            }
            instants.start < instants.end
        });
        !self.ready.is_empty()
    }

    /// The instants that the ready rows have missed, and when the first of those was due.
    pub fn take(&mut self) -> (HashMap<Plan, Intervals>, Time) {
        (std::mem::take(&mut self.ready), std::mem::replace(&mut self.earliest, Time::END))
    }

    /// The time that the circuit has to pass for more rows to be ready.
    pub fn next_due(&self) -> Option<Time> {
        let closings = self.stale.values().map(|own| own.instants.end);
        let entries = self.fresh.iter().map(|miss| miss.entered);
        entries.chain(closings.filter(|end| *end < Time::END)).min()
    }

    /// When the first row was due that it holds, or `Time::END`.
    pub fn earliest(&self) -> Time {
        let stale = self.stale.values().map(|own| own.due);
        self.fresh.iter().map(|miss| miss.due).chain(stale).fold(self.earliest, Time::min)
    }
}
