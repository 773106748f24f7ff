//! The symmetric hash join, in its inner, left and marking forms.
//!
//! Each change meets the other side as it is at that moment, and is then applied to its own side.
//! Rows that go are taken before rows that come, so an inner join never pairs the two.

use super::{MAX_COPIES, Overflow, Step};
use crate::row_map::{RowMap, Slot};
use eywa_model::{Changes, Expr, JoinKind, Value};

const NONE: Slot = Slot::MAX;

pub(crate) struct Join {
    kind: JoinKind,
    filter: Vec<Expr>,
    /// Left and right.
    key_exprs: [Vec<Expr>; 2],
    sides: [RowMap<Entry>; 2],
    groups: RowMap<Group>,
    right_width: usize,
    key: Vec<Value>,
    pair: Vec<Value>,
}

/// A distinct row of one side, in a list of those with its key.
#[derive(Clone, Copy, Default)]
struct Entry {
    count: i64,
    /// For a left row of a join with a filter: how many right rows pass with it.
    matches: i64,
    previous: Slot,
    next: Slot,
}

/// The rows of both sides that have one key.
struct Group {
    heads: [Slot; 2],
    right_count: i64,
}

impl Default for Group {
    fn default() -> Self {
        Self { heads: [NONE; 2], right_count: 0 }
    }
}

const LEFT: usize = 0;
const RIGHT: usize = 1;

impl Join {
    pub fn new(join: &eywa_model::Join) -> Self {
        let (left, right) = join.keys.iter().cloned().unzip();
        Self {
            kind: join.kind,
            filter: join.filter.clone(),
            key_exprs: [left, right],
            sides: [RowMap::new(join.left.width()), RowMap::new(join.right.width())],
            groups: RowMap::new(join.keys.len()),
            right_width: join.right.width(),
            key: Vec::new(),
            pair: Vec::new(),
        }
    }

    pub fn step(
        &mut self,
        left: &Changes,
        right: &Changes,
        step: Step,
        out: &mut Changes,
    ) -> Result<(), Overflow> {
        // An outer join takes the right side's new rows early, so that a left row whose match is
        // replaced, or comes with it, is not given as unmatched and taken back at once.
        let order = match self.kind {
            JoinKind::Inner => [(LEFT, false), (RIGHT, false), (LEFT, true), (RIGHT, true)],
            _ => [(LEFT, false), (RIGHT, true), (RIGHT, false), (LEFT, true)],
        };
        for (side, coming) in order {
            for (row, count) in [left, right][side].iter() {
                if (count > 0) == coming {
                    self.take(side, row, count, step, out);
                    step.check(out)?;
                }
            }
        }
        if out.counts.iter().any(|count| count.unsigned_abs() > MAX_COPIES) {
            Err(Overflow)
        } else {
            Ok(())
        }
    }

    #[inline]
    fn take(&mut self, side: usize, row: &[Value], count: i64, step: Step, out: &mut Changes) {
        let group = if self.key_exprs[side].is_empty() && !self.groups.is_empty() {
            0
        } else {
            self.key.clear();
            self.key.extend(self.key_exprs[side].iter().map(|expr| expr.eval(row, step.now)));
            self.groups.entry(&self.key).0
        };
        let mut matches = 0;
        match self.kind {
            JoinKind::Inner if count < 0 && !step.removals => {}
            JoinKind::Inner => self.pair_up(side, group, row, count, step, out),
            _ if side == LEFT => matches = self.take_left(group, row, count, step, out),
            _ => self.take_right(group, row, count, step, out),
        }
        self.store(side, group, row, count, matches);
    }

    #[inline]
    fn pair_up(
        &self,
        side: usize,
        group: Slot,
        row: &[Value],
        count: i64,
        step: Step,
        out: &mut Changes,
    ) {
        let others = &self.sides[1 - side];
        let mut slot = self.groups.get(group).heads[1 - side];
        while slot != NONE {
            let (other, entry) = (others.key(slot), others.get(slot));
            let (left, right) = if side == LEFT { (row, other) } else { (other, row) };
            out.rows.push_pair(left, right);
            let pair = out.rows.row(out.counts.len());
            if self.filter.iter().all(|filter| filter.holds(pair, step.now)) {
                out.counts.push(count.saturating_mul(entry.count));
            } else {
                out.rows.truncate(out.counts.len());
            }
            slot = entry.next;
        }
    }

    /// Returns the number of right rows that match.
    fn take_left(
        &mut self,
        group: Slot,
        row: &[Value],
        count: i64,
        step: Step,
        out: &mut Changes,
    ) -> i64 {
        let mut matches = self.groups.get(group).right_count;
        if self.kind == JoinKind::Left || !self.filter.is_empty() {
            let mut slot = self.groups.get(group).heads[RIGHT];
            matches = 0;
            while slot != NONE {
                let (right, entry) = (self.sides[RIGHT].key(slot), self.sides[RIGHT].get(slot));
                if passes(&self.filter, &mut self.pair, row, right, step) {
                    matches = matches.saturating_add(entry.count);
                    if self.kind == JoinKind::Left {
                        out.push(
                            row.iter().chain(right).cloned(),
                            count.saturating_mul(entry.count),
                        );
                    }
                }
                slot = entry.next;
            }
        }
        self.give_status(row, matches != 0, count, out);
        matches
    }

    fn take_right(
        &mut self,
        group: Slot,
        row: &[Value],
        count: i64,
        step: Step,
        out: &mut Changes,
    ) {
        let total = self.groups.get(group).right_count;
        let flips = |matches: i64| (matches == 0) != (matches.saturating_add(count) == 0);
        if self.kind == JoinKind::Mark && self.filter.is_empty() && !flips(total) {
            return;
        }
        let mut slot = self.groups.get(group).heads[LEFT];
        while slot != NONE {
            let (left, entry) = (self.sides[LEFT].key(slot), *self.sides[LEFT].get(slot));
            if passes(&self.filter, &mut self.pair, left, row, step) {
                if self.kind == JoinKind::Left {
                    out.push(left.iter().chain(row).cloned(), count.saturating_mul(entry.count));
                }
                let before = if self.filter.is_empty() { total } else { entry.matches };
                if flips(before) {
                    self.give_status(left, before != 0, -entry.count, out);
                    self.give_status(left, before == 0, entry.count, out);
                }
                self.sides[LEFT].get_mut(slot).matches = before.saturating_add(count);
            }
            slot = entry.next;
        }
    }

    /// What a left row gives for being matched or not, apart from its pairs.
    fn give_status(&self, left: &[Value], matched: bool, count: i64, out: &mut Changes) {
        let left = left.iter().cloned();
        if self.kind == JoinKind::Mark {
            out.push(left.chain([Value::Bool(matched)]), count);
        } else if !matched {
            out.push(left.chain(std::iter::repeat_n(Value::Null, self.right_width)), count);
        }
    }

    #[inline]
    fn store(&mut self, side: usize, group_slot: Slot, row: &[Value], count: i64, matches: i64) {
        let (rows, group) = (&mut self.sides[side], self.groups.get_mut(group_slot));
        if side == RIGHT {
            group.right_count = group.right_count.saturating_add(count);
        }
        let (slot, new) = rows.entry(row);
        if new {
            let next = std::mem::replace(&mut group.heads[side], slot);
            *rows.get_mut(slot) = Entry { count, matches, previous: NONE, next };
            if next != NONE {
                rows.get_mut(next).previous = slot;
            }
            return;
        }
        let entry = rows.get_mut(slot);
        entry.count = entry.count.saturating_add(count);
        if entry.count != 0 {
            return;
        }
        let Entry { previous, next, .. } = rows.remove(slot);
        match previous {
            NONE => group.heads[side] = next,
            _ => rows.get_mut(previous).next = next,
        }
        if next != NONE {
            rows.get_mut(next).previous = previous;
        }
        if group.heads == [NONE; 2] && !self.key_exprs[side].is_empty() {
            self.groups.remove(group_slot);
        }
    }

    pub fn memory(&self) -> usize {
        self.sides[LEFT].memory() + self.sides[RIGHT].memory() + self.groups.memory()
    }
}

fn passes(
    filter: &[Expr],
    pair: &mut Vec<Value>,
    left: &[Value],
    right: &[Value],
    step: Step,
) -> bool {
    if filter.is_empty() {
        return true;
    }
    pair.clear();
    pair.extend(left.iter().chain(right).cloned());
    filter.iter().all(|filter| filter.holds(pair, step.now))
}
