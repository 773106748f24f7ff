//! Numbers the rows of a join's side without hashing them, as long as they go in the order in which
//! they came. That holds for a window with no late rows, and for what a filter leaves of one.

use crate::updates::Updates;
use crate::window::RowStore;
use eywa_model::{Columns, RowSet};
use std::hash::BuildHasher;

/// Up to this many rows, it does not matter whether some are equal.
const FEW: usize = 64;

pub(super) struct RowQueue {
    store: RowStore,
    /// The numbers and the counts of the rows as they came. Those before `oldest` have gone.
    numbers: Vec<u32>,
    counts: Vec<i64>,
    oldest: usize,
    /// How many rows have come since it last looked for equal ones.
    untested: usize,
}

impl RowQueue {
    pub fn new(width: usize) -> Self {
        let (numbers, counts) = Default::default();
        Self { store: RowStore::new(width), numbers, counts, oldest: 0, untested: 0 }
    }

    /// Each row under its number.
    pub fn rows(&self) -> &Columns {
        self.store.rows()
    }

    /// The number of each change's row, of which `coming` are those that come. `None` if the rows
    /// have to be numbered by value, because they go out of order or because many are equal. The
    /// other side has `others` changes.
    pub fn number(&mut self, input: &Updates, coming: &[u32], others: usize) -> Option<Vec<u32>> {
        let (mut next, mut oldest) = (self.numbers.len(), self.oldest);
        self.numbers.extend(self.store.insert(&input.rows, coming.iter().copied()));
        self.counts.extend(coming.iter().map(|row| input.counts[*row as usize]));
        let mut numbers = Vec::with_capacity(input.len());
        let (mut going, mut most) = (Vec::with_capacity(input.len() - coming.len()), 0);
        for (row, count) in (0..).zip(&input.counts) {
            if *count >= 0 {
                numbers.push(self.numbers[next]);
                next += 1;
                most = most.max(next - oldest);
            } else if oldest < next && self.counts[oldest].wrapping_neg() == *count {
                numbers.push(self.numbers[oldest]);
                going.push(row);
                oldest += 1;
            } else {
                return None;
            }
        }
        let expected = &self.numbers[self.oldest..oldest];
        let is_in_order = input.rows.are_same(going.iter().copied(), self.store.rows(), expected);
        self.untested += coming.len();
        // In a chain of joins even a few equal rows multiply, and each side then meets many more.
        let held = &self.numbers[self.oldest..];
        let multiplies = others > FEW.max(2 * held.len()) && self.repeats(held) > held.len() / 8;
        (is_in_order && !multiplies && (most <= FEW || !self.has_many_equal_rows()))
            .then_some(numbers)
    }

    /// How many of these rows equal an earlier one.
    fn repeats(&self, rows: &[u32]) -> usize {
        match rows.len() {
            0 | 1 => 0,
            len => len - RowSet::default().firsts(&self.rows().take(rows)).len(),
        }
    }

    /// Whether each row is there about three times or more, in which case a join would pair far
    /// more rows than it has to. Among 4√n of n rows, one then expects 16 that repeat another.
    fn has_many_equal_rows(&mut self) -> bool {
        let held = &self.numbers[self.oldest..];
        if self.untested < held.len() {
            return false;
        }
        self.untested = 0;
        let random = foldhash::quality::FixedState::default();
        let draw = |index: usize| held[random.hash_one(index) as usize % held.len()];
        let mut sample: Vec<_> = (0..4 * held.len().isqrt()).map(draw).collect();
        sample.sort_unstable();
        sample.dedup();
        self.repeats(&sample) >= 16
    }

    /// Ends a step, in which only the `taken` changes were applied. The `rest` will come again.
    pub fn release(&mut self, taken: &[i64], rest: &[i64]) {
        let gone = taken.iter().filter(|count| **count < 0).count();
        let kept = self.numbers.len() - rest.iter().filter(|count| **count >= 0).count();
        let freed = self.numbers[self.oldest..][..gone].iter().chain(&self.numbers[kept..]);
        self.store.free(freed.copied());
        self.numbers.truncate(kept);
        self.counts.truncate(kept);
        self.oldest += gone;
        if self.oldest > kept / 2 {
            self.numbers.drain(..self.oldest);
            self.counts.drain(..self.oldest);
            self.oldest = 0;
        }
    }

    pub fn len(&self) -> usize {
        self.store.len()
    }

    pub fn memory(&self) -> usize {
        self.store.memory() + self.len() * (size_of::<u32>() + size_of::<i64>())
    }
}
