//! PERCENTILE and MEDIAN.
//!
//! A group's values are in two ordered trees, which meet at the rank that is asked for. A change
//! moves about one value across, so it costs the logarithm of the group's size. Values that come in
//! bulk, as from a tumbling window, never enter a tree: the first result is found by selection.

use super::Accumulators;
use eywa_data::{Columns, Value, Vector};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

/// A group's waiting changes are ranked once there are this many, so that repeats take no memory.
const MOST_WAITING: usize = 1 << 20;

pub(super) struct Percentiles {
    /// From 0 to 1.
    share: f64,
    groups: Vec<Ranked>,
    memory: usize,
}

/// Values go by their [`ordinal`].
#[derive(Clone, Default)]
struct Ranked {
    /// Changes that are in neither tree yet.
    waiting: Vec<(i64, i64)>,
    /// Each value with its count. All in `lower` are less than all in `upper`.
    lower: BTreeMap<i64, i64>,
    upper: BTreeMap<i64, i64>,
    in_lower: i64,
    numbers: i64,
    /// How many values are no numbers.
    others: i64,
    /// It has given a result before, and so is likely to be asked after each change.
    was_asked: bool,
}

/// An integer that is ordered as the double is. NaN comes last, as in term order.
#[inline]
fn ordinal(number: f64) -> i64 {
    flip(if number.is_nan() { f64::NAN.abs() } else { number + 0.0 }.to_bits().cast_signed())
}

#[inline]
fn flip(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn number(ordinal: i64) -> f64 {
    f64::from_bits(flip(ordinal).cast_unsigned())
}

impl Percentiles {
    pub fn new(share: f64) -> Self {
        Self { share: if share >= 0.0 { share.min(1.0) } else { 0.0 }, groups: vec![], memory: 0 }
    }
}

impl Ranked {
    #[inline]
    fn memory(&self) -> usize {
        (self.waiting.len() + 2 * (self.lower.len() + self.upper.len())) * size_of::<(i64, i64)>()
    }

    /// Moves the waiting changes into the trees, and has `lower` end with the value of this rank.
    fn settle(&mut self, rank: i64) {
        if self.lower.is_empty() && self.upper.is_empty() {
            return self.build(rank);
        }
        for (value, count) in self.waiting.drain(..) {
            let is_lower = self.lower.last_key_value().is_some_and(|(last, _)| value <= *last);
            self.in_lower = self.in_lower.wrapping_add(if is_lower { count } else { 0 });
            match if is_lower { &mut self.lower } else { &mut self.upper }.entry(value) {
                Entry::Vacant(entry) => _ = entry.insert(count),
                Entry::Occupied(entry) if entry.get().wrapping_add(count) == 0 => {
                    _ = entry.remove()
                }
                Entry::Occupied(mut entry) => *entry.get_mut() = entry.get().wrapping_add(count),
            }
        }
        while let Some(last) = self.lower.last_entry()
            && self.in_lower.wrapping_sub(*last.get()) > rank
        {
            let (value, count) = last.remove_entry();
            self.in_lower = self.in_lower.wrapping_sub(count);
            self.upper.insert(value, count);
        }
        while self.in_lower <= rank
            && let Some((value, count)) = self.upper.pop_first()
        {
            self.in_lower = self.in_lower.wrapping_add(count);
            self.lower.insert(value, count);
        }
    }

    fn build(&mut self, rank: i64) {
        let mut all = std::mem::take(&mut self.waiting);
        all.sort_unstable_by_key(|(value, _)| *value);
        all.dedup_by(|later, kept| {
            kept.1 = kept.1.wrapping_add(if later.0 == kept.0 { later.1 } else { 0 });
            later.0 == kept.0
        });
        all.retain(|(_, count)| *count != 0);
        let mut taken = 0;
        while let Some((_, count)) = all.get(taken).filter(|_| self.in_lower <= rank) {
            (self.in_lower, taken) = (self.in_lower.wrapping_add(*count), taken + 1);
        }
        self.upper = all.drain(taken..).collect();
        self.lower = all.into_iter().collect();
    }

    /// The value of this rank, and that of the next rank if it differs.
    fn at_rank(&mut self, rank: i64) -> Option<(i64, Option<i64>)> {
        let is_first = !std::mem::replace(&mut self.was_asked, true);
        if is_first && !self.waiting.is_empty() && self.waiting.iter().all(|(_, count)| *count == 1)
        {
            let rank = (rank as usize).min(self.waiting.len() - 1);
            let (_, (low, _), above) =
                self.waiting.select_nth_unstable_by_key(rank, |(value, _)| *value);
            let next = above.iter().map(|(value, _)| *value).min();
            return Some((*low, next.filter(|next| next != low)));
        }
        self.settle(rank);
        let next = self.upper.keys().next().filter(|_| self.in_lower == rank.wrapping_add(1));
        Some((*self.lower.last_key_value()?.0, next.copied()))
    }

    /// Interpolates between the two nearest values, as SQL's `percentile_cont` does.
    fn percentile(&mut self, share: f64) -> Option<f64> {
        let place = share * self.numbers.saturating_sub(1).max(0) as f64;
        let (rank, fraction) = (place as i64, place.fract());
        let (low, high) = self.at_rank(rank).filter(|_| self.others == 0)?;
        let low = number(low);
        Some(match high.map(number) {
            Some(high) if fraction > 0.0 => {
                let between = low + (high - low) * fraction;
                if between.is_finite() { between } else { low * (1.0 - fraction) + high * fraction }
            }
            _ => low,
        })
    }
}

impl Accumulators for Percentiles {
    fn update(&mut self, groups: &[u32], arguments: &Columns, counts: &[i64], rows: Range<usize>) {
        let Some(values) = arguments.vectors().first() else { return };
        for row in rows.filter(|row| counts[*row] != 0) {
            let (number, count, value) = (groups[row] as usize, counts[row], values.peek(row));
            if number >= self.groups.len() {
                self.groups.resize(number + 1, Ranked::default());
            }
            let group = &mut self.groups[number];
            match value.as_double() {
                Some(value) => {
                    group.waiting.push((ordinal(value), count));
                    group.numbers = group.numbers.wrapping_add(count);
                    self.memory += size_of::<(i64, i64)>();
                }
                None if value.is_bound() => group.others = group.others.wrapping_add(count),
                None => {}
            }
            if group.waiting.len() >= MOST_WAITING {
                self.finish(groups[row]);
            }
        }
    }

    fn finish(&mut self, group: u32) -> Value {
        let Some(group) = self.groups.get_mut(group as usize) else { return Value::Null };
        self.memory -= group.memory();
        let result = group.percentile(self.share);
        self.memory += group.memory();
        result.map(Value::Double).into()
    }

    fn finish_all(&mut self, groups: &[u32]) -> Vector {
        groups.iter().map(|group| self.finish(*group)).collect()
    }

    fn reset(&mut self, group: u32) {
        if let Some(group) = self.groups.get_mut(group as usize) {
            self.memory -= std::mem::take(group).memory();
        }
    }

    fn memory(&self) -> usize {
        size_of_val(&self.groups[..]) + self.memory
    }
}
