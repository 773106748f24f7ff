//! An inner join first pairs rows by their keys, and then has its filter see many pairs at once.

use super::{HashJoin, LEFT, NumberedChanges, RIGHT, RowChange};
use crate::operator::join::Pairs;
use crate::operator::{ENOUGH, Overflow, Slice, copies};
use crate::updates::Instant;
use std::ops::Range;

impl HashJoin {
    /// Takes the changes of one instant.
    #[inline]
    pub(super) fn take_inner(
        &mut self,
        inputs: &[NumberedChanges<'_>; 2],
        [mut left, mut right]: [Range<usize>; 2],
        at: Instant,
        slice: &Slice<'_>,
        out: &mut Pairs,
    ) -> Result<(), Overflow> {
        let earlier = out.len() + self.candidates.len();
        while !left.is_empty() && inputs[LEFT].counts[left.start] < 0 {
            self.take(LEFT, inputs[LEFT].change(left.start, at), slice)?;
            self.sift_many(earlier, slice, out)?;
            left.start += 1;
        }
        while let Some(index) = right.next() {
            let change = inputs[RIGHT].change(index, at);
            let next = (!right.is_empty()).then(|| inputs[RIGHT].change(right.start, at));
            match next.filter(|new| self.moves_bound(change, *new)) {
                Some(new) => {
                    self.move_bound(change, new)?;
                    right.start += 1;
                }
                None => self.take(RIGHT, change, slice)?,
            }
            self.sift_many(earlier, slice, out)?;
        }
        for index in left {
            self.take(LEFT, inputs[LEFT].change(index, at), slice)?;
            self.sift_many(earlier, slice, out)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn take(&mut self, side: usize, change: RowChange, slice: &Slice<'_>) -> Result<(), Overflow> {
        if change.count > 0 || slice.removals {
            self.pair_up(side, change)?;
        }
        self.store(side, change);
        Ok(())
    }

    #[inline(always)]
    fn pair_up(&mut self, side: usize, change: RowChange) -> Result<(), Overflow> {
        let (RowChange { row, count, at }, key) = (change, self.key(side, change.row));
        if let Some(threshold) = self.threshold.as_mut().filter(|_| side == RIGHT) {
            threshold.passing(&self.sides[LEFT], key, row, &mut self.found);
            return self.pair_with_found(change);
        }
        for (other, others) in self.sides[1 - side].with_key(key) {
            let (left, right) = if side == LEFT { (row, other) } else { (other, row) };
            if self.threshold.as_ref().is_none_or(|threshold| threshold.may_pass(left, right)) {
                self.candidates.push(left, right, copies(count, others)?, at);
            }
        }
        Ok(())
    }

    /// Pairs a right row with the left rows that the threshold has found.
    fn pair_with_found(&mut self, RowChange { row, count, at }: RowChange) -> Result<(), Overflow> {
        for &left in &self.found {
            let lefts = self.sides[LEFT].entries[left as usize].count;
            self.candidates.push(left, row, copies(count, lefts)?, at);
        }
        Ok(())
    }

    /// Whether one right row takes the place of another, and only as a bound.
    #[inline]
    fn moves_bound(&self, old: RowChange, new: RowChange) -> bool {
        self.spec.hides_right
            && self.threshold.as_ref().is_some_and(|threshold| threshold.is_alone)
            && old.count < 0
            && (self.key(RIGHT, new.row), new.count) == (self.key(RIGHT, old.row), -old.count)
    }

    /// With the bound's columns hidden, only the rows that it has moved across change.
    fn move_bound(&mut self, old: RowChange, new: RowChange) -> Result<(), Overflow> {
        let (key, left) = (self.key(RIGHT, old.row), &self.sides[LEFT]);
        let can_tell = (self.threshold.as_mut()).is_some_and(|threshold| {
            threshold.between(left, key, [old.row, new.row], &mut self.found)
        });
        for change in [old, new] {
            if can_tell {
                self.pair_with_found(change)?
            } else {
                self.pair_up(RIGHT, change)?
            }
            self.store(RIGHT, change);
        }
        Ok(())
    }

    /// Sifts the candidates if they are many. The output had `earlier` pairs before this instant.
    #[inline(always)]
    fn sift_many(
        &mut self,
        earlier: usize,
        slice: &Slice<'_>,
        out: &mut Pairs,
    ) -> Result<(), Overflow> {
        if self.candidates.len() < ENOUGH {
            return Ok(());
        }
        self.sift(slice, out);
        slice.check(out.len().saturating_sub(earlier), self.spec.width())
    }

    /// Moves the candidates that pass the filter to the output.
    pub(super) fn sift(&mut self, slice: &Slice<'_>, out: &mut Pairs) {
        if self.candidates.len() == 0 {
            return;
        }
        let room = Pairs::with_capacity(self.candidates.len().min(ENOUGH));
        let all = std::mem::replace(&mut self.candidates, room);
        let (Pairs { left, right }, tables) = (&all, self.sides.each_ref().map(|side| side.rows()));
        match self
            .filter
            .as_mut()
            .and_then(|filter| filter.passing(tables, [&left.rows, right], slice))
        {
            Some(kept) => kept.into_iter().map(|pair| pair as usize).for_each(|pair| {
                out.push(left.rows[pair], right[pair], left.counts[pair], left.at[pair]);
            }),
            None => out.append(all),
        }
    }
}
