//! Which instants the rows of each window have missed.

use eywa_model::{Cadence, Op, Plan, Time, TimedRows};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// Stretches of time, of which none touches another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Intervals(BTreeMap<Time, Time>);

pub(crate) struct Missed {
    /// Rows that entered so recently that some of the instants they miss are still to come.
    fresh: Vec<Miss>,
    ripe: HashMap<Plan, Intervals>,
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

impl Intervals {
    pub fn add(&mut self, Range { mut start, mut end }: Range<Time>) {
        if start >= end {
            return;
        }
        while let Some((&from, &to)) =
            self.0.range(..=end).next_back().filter(|(_, to)| **to >= start)
        {
            self.0.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.0.insert(start, end);
    }

    pub fn contains(&self, time: Time) -> bool {
        self.0.range(..=time).next_back().is_some_and(|(_, end)| time < *end)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Range<Time>> {
        self.0.iter().map(|(start, end)| *start..*end)
    }

    /// From the first's start to the last's end.
    pub fn hull(&self) -> Option<Range<Time>> {
        Some(self.iter().next()?.start..self.iter().next_back()?.end)
    }

    #[must_use]
    pub fn within(&self, bounds: Range<Time>) -> Self {
        self.iter().map(|own| own.start.max(bounds.start)..own.end.min(bounds.end)).collect()
    }
}

impl FromIterator<Range<Time>> for Intervals {
    fn from_iter<I: IntoIterator<Item = Range<Time>>>(ranges: I) -> Self {
        let mut all = Self::default();
        ranges.into_iter().for_each(|range| all.add(range));
        all
    }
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

impl Missed {
    pub fn new(noted_from: Time, reported: Time, has_odd_instants: bool) -> Self {
        let (fresh, ripe) = Default::default();
        Self { fresh, ripe, earliest: Time::END, noted_from, reported, has_odd_instants }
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
        self.fresh.iter().map(|miss| miss.due).fold(self.earliest, Time::min)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_hold_just_the_times_that_were_added() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let ranges = (0..6).map(|_| Time(random.i64(0..40))..Time(random.i64(0..40)));
            let ranges: Vec<_> = ranges.filter(|range| range.end.0 - range.start.0 < 9).collect();
            let all: Intervals = ranges.iter().cloned().collect();
            for time in (0..40).map(Time) {
                assert_eq!(all.contains(time), ranges.iter().any(|range| range.contains(&time)));
            }
            assert!(all.iter().zip(all.iter().skip(1)).all(|(a, b)| a.end < b.start));
        }
    }
}
