//! An ordered index of rows that come in the order of their keys, and go in any order.

use eywa_model::NO_ROW;
use std::collections::VecDeque;
use std::ops::RangeInclusive;

/// A row that goes leaves a hole. The holes are closed once they are half of all entries.
#[derive(Default)]
pub(super) struct SortedQueue<K> {
    entries: VecDeque<(K, u32)>,
    /// For each row, its index in `entries` plus `popped`.
    serials: Vec<usize>,
    /// How many entries have left the front.
    popped: usize,
    holes: usize,
}

impl<K: Ord> SortedQueue<K> {
    /// Adds a row, unless that would break the order. Returns whether it did.
    #[inline]
    pub fn push(&mut self, key: K, row: u32) -> bool {
        let is_in_order = self.entries.back().is_none_or(|(last, _)| *last <= key);
        if is_in_order {
            self.serials.resize(self.serials.len().max(row as usize + 1), 0);
            self.serials[row as usize] = self.popped + self.entries.len();
            self.entries.push_back((key, row));
        }
        is_in_order
    }

    /// Returns whether it had the row.
    #[inline]
    pub fn remove(&mut self, row: u32) -> bool {
        let index = self.serials.get(row as usize).map(|serial| serial.wrapping_sub(self.popped));
        let entry = index.and_then(|index| self.entries.get_mut(index));
        let Some((_, own)) = entry.filter(|(_, own)| *own == row) else { return false };
        *own = NO_ROW;
        self.holes += 1;
        while self.entries.pop_front_if(|(_, first)| *first == NO_ROW).is_some() {
            (self.popped, self.holes) = (self.popped + 1, self.holes - 1);
        }
        if self.holes * 2 > self.entries.len() {
            self.entries.retain(|(_, row)| *row != NO_ROW);
            (self.popped, self.holes) = (0, 0);
            for (index, (_, row)) in self.entries.iter().enumerate() {
                self.serials[*row as usize] = index;
            }
        }
        true
    }

    /// Adds the rows with these keys to `found`.
    #[inline]
    pub fn scan(&self, keys: RangeInclusive<K>, found: &mut Vec<u32>) {
        let Some((front, back)) = self.entries.front().zip(self.entries.back()) else { return };
        if front.0 <= *keys.end() && back.0 >= *keys.start() {
            let before = self.entries.partition_point(|(key, _)| key < keys.start());
            let within = self.entries.range(before..).take_while(|(key, _)| key <= keys.end());
            found.extend(within.map(|(_, row)| *row).filter(|row| *row != NO_ROW));
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }
}

#[cfg(test)]
mod tests {
    use super::SortedQueue;

    #[test]
    fn it_finds_what_a_list_would_though_numbers_are_used_again() {
        let (mut rng, mut queue) = (fastrand::Rng::with_seed(1), SortedQueue::default());
        let mut list = Vec::<(u32, u32)>::new();
        for step in 0..20_000 {
            let (row, key) = (rng.u32(..50), step / 3 + rng.u32(..2));
            let held = list.iter().position(|(_, own)| *own == row);
            assert_eq!(queue.remove(row), held.map(|index| list.remove(index)).is_some());
            if rng.bool() && queue.push(key, row) {
                list.push((key, row));
            }
            let (keys, mut found) = (key.saturating_sub(rng.u32(..40))..=key, Vec::new());
            queue.scan(keys.clone(), &mut found);
            let within = list.iter().filter(|(key, _)| keys.contains(key));
            assert_eq!(found, Vec::from_iter(within.map(|(_, row)| *row)));
            assert!(queue.len() <= 2 * list.len());
        }
    }
}
