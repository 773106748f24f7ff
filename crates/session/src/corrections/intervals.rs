//! Sets of instants.

use eywa_model::Time;
use std::collections::BTreeMap;
use std::ops::Range;

/// Stretches of time, of which none touches another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Intervals(BTreeMap<Time, Time>);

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
