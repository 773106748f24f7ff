//! A left or marking join has to know at once whether a row is matched, so its filter sees one pair
//! at a time.

use super::{HashJoin, LEFT, NumberedChanges, RIGHT, RowChange};
use crate::operator::join::Pairs;
use crate::operator::{Overflow, Slice, copies};
use crate::updates::Instant;
use eywa_model::{JoinKind, NO_ROW, Time};
use std::ops::Range;

impl HashJoin {
    /// Takes the changes of one instant. New matches are taken early, so that a left row whose
    /// match is replaced is not given as unmatched and taken back at once.
    pub(super) fn take_outer(
        &mut self,
        inputs: &[NumberedChanges<'_>; 2],
        [left, right]: [Range<usize>; 2],
        at: Instant,
        slice: &Slice<'_>,
        out: &mut Pairs,
    ) -> Result<(), Overflow> {
        let earlier = out.len();
        let mut take = |side: usize, index: usize| {
            let change = inputs[side].change(index, at);
            if side == LEFT {
                self.take_left(change, out)?
            } else {
                self.take_right(change, out)?
            }
            self.store(side, change);
            slice.check(out.len() - earlier, self.spec.width())
        };
        let going = inputs[LEFT].counts[left.clone()].iter().take_while(|count| **count < 0);
        let split = left.start + going.count();
        (left.start..split).try_for_each(|index| take(LEFT, index))?;
        for comes in [true, false] {
            let mut some =
                right.clone().filter(|index| (inputs[RIGHT].counts[*index] > 0) == comes);
            some.try_for_each(|index| take(RIGHT, index))?;
        }
        (split..left.end).try_for_each(|index| take(LEFT, index))
    }

    /// Finds the rows of a side that have this key.
    #[inline]
    fn find(&mut self, side: usize, key: u32) {
        self.found.clear();
        self.found.extend(self.sides[side].with_key(key).map(|(row, _)| row));
    }

    fn passes(&mut self, left: u32, right: u32) -> bool {
        if self.spec.filter.is_empty() {
            return true;
        }
        self.pair.clear();
        for (side, row) in self.sides.iter().zip([left, right]) {
            self.pair.extend(side.rows().cells(row as usize));
        }
        self.spec.filter.iter().all(|test| test.holds(&self.pair, Time::default()))
    }

    fn take_left(
        &mut self,
        RowChange { row, count, at }: RowChange,
        out: &mut Pairs,
    ) -> Result<(), Overflow> {
        let key = self.key(LEFT, row);
        let mut matches = self.right_counts[key as usize];
        if self.spec.kind == JoinKind::Left || !self.spec.filter.is_empty() {
            self.find(RIGHT, key);
            matches = 0;
            for index in 0..self.found.len() {
                let other = self.found[index];
                if self.passes(row, other) {
                    let others = self.sides[RIGHT].entries[other as usize].count;
                    matches = matches.saturating_add(others);
                    if self.spec.kind == JoinKind::Left {
                        out.push(row, other, copies(count, others)?, at);
                    }
                }
            }
        }
        self.matches[row as usize] = matches;
        self.give_status(row, matches != 0, count, at, out);
        Ok(())
    }

    fn take_right(
        &mut self,
        RowChange { row, count, at }: RowChange,
        out: &mut Pairs,
    ) -> Result<(), Overflow> {
        let (key, has_filter) = (self.key(RIGHT, row), !self.spec.filter.is_empty());
        let total = self.right_counts[key as usize];
        self.right_counts[key as usize] = total.saturating_add(count);
        let flips = |matches: i64| (matches == 0) != (matches.saturating_add(count) == 0);
        if self.spec.kind == JoinKind::Mark && !has_filter && !flips(total) {
            return Ok(());
        }
        self.find(LEFT, key);
        for index in 0..self.found.len() {
            let left = self.found[index];
            if !self.passes(left, row) {
                continue;
            }
            let lefts = self.sides[LEFT].entries[left as usize].count;
            if self.spec.kind == JoinKind::Left {
                out.push(left, row, copies(count, lefts)?, at);
            }
            let matches = &mut self.matches[left as usize];
            let before = if has_filter { *matches } else { total };
            *matches = before.saturating_add(count);
            if flips(before) {
                self.give_status(left, before != 0, -lefts, at, out);
                self.give_status(left, before == 0, lefts, at, out);
            }
        }
        Ok(())
    }

    /// What a left row gives for being matched or not, apart from its pairs.
    fn give_status(&self, left: u32, is_matched: bool, count: i64, at: Instant, out: &mut Pairs) {
        if self.spec.kind == JoinKind::Mark || !is_matched {
            out.push(left, if is_matched { 0 } else { NO_ROW }, count, at);
        }
    }
}
