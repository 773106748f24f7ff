//! The symmetric hash join, for two sides that both change.
//!
//! Each change meets the other side as it is at that moment, and is then applied to its own side.
//! Rows that go are taken before rows that come, so an inner join never pairs the two.

use super::threshold::{Place, Threshold};
use super::{JoinSpec, PairFilter, Pairs};
use crate::bag::Bag;
use crate::operator::{ENOUGH, Operator, Overflow, Slice, Stepped, copies};
use crate::selector::Projection;
use crate::updates::{Instant, Updates};
use eywa_model::{JoinKind, NO_ROW, RowSet, Time, Value};
use std::ops::Range;

const LEFT: usize = 0;
const RIGHT: usize = 1;

pub(crate) struct HashJoin {
    spec: JoinSpec,
    sides: [Side; 2],
    keys: RowSet,
    groups: Vec<Group>,
    filter: Option<PairFilter>,
    threshold: Option<Threshold>,
    /// Pairs of an inner join that the filter has yet to see.
    candidates: Pairs,
    found: Vec<u32>,
    pair: Vec<Value>,
}

struct Side {
    keys: Projection,
    rows: Bag,
    links: Vec<Link>,
}

/// A row's place in the list of those with its key.
#[derive(Clone, Copy, Default)]
struct Link {
    previous: u32,
    next: u32,
    /// For a left row of an outer join with a filter: how many right rows pass with it.
    matches: i64,
}

/// The rows of both sides that have one key.
#[derive(Clone, Copy)]
struct Group {
    heads: [u32; 2],
    right_count: i64,
}

const NO_GROUP: Group = Group { heads: [NO_ROW; 2], right_count: 0 };

/// One side's changes, with the numbers of their rows and keys.
struct Numbered<'a> {
    counts: &'a [i64],
    rows: Vec<u32>,
    keys: Vec<u32>,
    places: Vec<Place>,
}

#[derive(Clone, Copy)]
struct Change {
    side: usize,
    row: u32,
    key: u32,
    place: Place,
    count: i64,
    at: Instant,
}

impl Numbered<'_> {
    #[inline]
    fn change(&self, side: usize, index: usize, at: Instant) -> Change {
        let place = self.places.get(index).copied().unwrap_or_default();
        Change {
            side,
            row: self.rows[index],
            key: self.keys[index],
            place,
            count: self.counts[index],
            at,
        }
    }

    /// Where the changes end with which these begin by taking rows back.
    #[inline]
    fn end_of_removals(&self, rows: &Range<usize>) -> usize {
        rows.start + self.counts[rows.clone()].iter().take_while(|count| **count < 0).count()
    }
}

impl HashJoin {
    pub fn new(spec: &JoinSpec) -> Self {
        let side = |side: usize| Side {
            keys: Projection::new(&spec.keys[side]),
            rows: Bag::new(spec.widths[side]),
            links: Vec::new(),
        };
        let (groups, candidates, found, pair) = Default::default();
        let is_inner = spec.kind == JoinKind::Inner;
        let (filter, threshold) =
            (PairFilter::new(spec).filter(|_| is_inner), Threshold::of(spec).filter(|_| is_inner));
        let (sides, keys) = ([side(LEFT), side(RIGHT)], RowSet::new(spec.keys[LEFT].len()));
        Self { spec: spec.clone(), sides, keys, groups, filter, threshold, candidates, found, pair }
    }

    fn number<'a>(&mut self, side: usize, input: &'a Updates) -> Numbered<'a> {
        let own = &mut self.sides[side];
        let (rows, keys) =
            (own.rows.number(&input.rows), self.keys.intern(&own.keys.apply(&input.rows)));
        own.links.resize(own.rows.rows().len(), Link::default());
        self.groups.resize(self.keys.rows().len(), NO_GROUP);
        let places = self.threshold.as_mut().map(|threshold| threshold.places(side, &input.rows));
        Numbered { counts: &input.counts, rows, keys, places: places.unwrap_or_default() }
    }

    /// Takes the changes of one instant.
    fn take_instant(
        &mut self,
        inputs: &[Numbered<'_>; 2],
        [left, right]: [Range<usize>; 2],
        at: Instant,
        slice: &Slice<'_>,
        out: &mut Pairs,
    ) -> Result<(), Overflow> {
        let earlier = out.len() + self.candidates.len();
        let mut take = |join: &mut Self, change: Change, replacement: Option<Change>| {
            match (join.spec.kind, replacement) {
                (JoinKind::Inner, Some(new)) => join.replace(change, new)?,
                (JoinKind::Inner, None) if change.count < 0 && !slice.removals => {}
                (JoinKind::Inner, None) => join.pair_up(change)?,
                _ if change.side == LEFT => join.take_left(change, out)?,
                _ => join.take_right(change, out)?,
            }
            [change].into_iter().chain(replacement).for_each(|change| join.store(change));
            if join.candidates.len() >= ENOUGH {
                join.sift(out);
            }
            slice.check(out.len().saturating_sub(earlier), join.spec.width())
        };
        let change = |side: usize, index| inputs[side].change(side, index, at);
        let split = inputs[LEFT].end_of_removals(&left);
        (left.start..split).try_for_each(|index| take(self, change(LEFT, index), None))?;
        if self.spec.kind != JoinKind::Inner {
            // New matches are taken early, so that a left row whose match is replaced is not given
            // as unmatched and taken back at once.
            for comes in [true, false] {
                let changes = right.clone().map(|index| change(RIGHT, index));
                changes
                    .filter(|own| (own.count > 0) == comes)
                    .try_for_each(|own| take(self, own, None))?;
            }
        } else {
            let cancels =
                self.spec.hides_right && self.threshold.as_ref().is_some_and(|own| own.is_alone);
            let mut changes = right.map(|index| change(RIGHT, index)).peekable();
            while let Some(old) = changes.next() {
                let replaces = |new: &Change| {
                    cancels && old.count < 0 && (new.key, new.count) == (old.key, -old.count)
                };
                take(self, old, changes.next_if(replaces))?;
            }
        }
        (split..left.end).try_for_each(|index| take(self, change(LEFT, index), None))
    }

    /// The rows of a side that have this key.
    #[inline]
    fn list(&mut self, side: usize, key: u32) {
        self.found.clear();
        let mut row = self.groups[key as usize].heads[side];
        while row != NO_ROW {
            self.found.push(row);
            row = self.sides[side].links[row as usize].next;
        }
    }

    #[inline]
    fn pair_up(&mut self, change: Change) -> Result<(), Overflow> {
        match &self.threshold {
            Some(threshold) if change.side == RIGHT => {
                self.found.clear();
                threshold.passing(change.key, change.place, &mut self.found);
            }
            _ => self.list(1 - change.side, change.key),
        }
        self.pair_with_found(change)
    }

    #[inline]
    fn pair_with_found(
        &mut self,
        Change { side, row, count, at, .. }: Change,
    ) -> Result<(), Overflow> {
        for &other in &self.found {
            let count = copies(count, self.sides[1 - side].rows.count(other))?;
            let (left, right) = if side == LEFT { (row, other) } else { (other, row) };
            self.candidates.push(left, right, count, at);
        }
        Ok(())
    }

    /// A bound has moved. With its columns hidden, only the rows that it has moved across change.
    fn replace(&mut self, old: Change, new: Change) -> Result<(), Overflow> {
        self.found.clear();
        if self
            .threshold
            .as_ref()
            .is_some_and(|own| own.between(old.key, old.place, new.place, &mut self.found))
        {
            return self.pair_with_found(old).and_then(|()| self.pair_with_found(new));
        }
        self.pair_up(old).and_then(|()| self.pair_up(new))
    }

    /// Moves the candidates that pass the filter to the output.
    fn sift(&mut self, out: &mut Pairs) {
        let Pairs { left, right } = std::mem::take(&mut self.candidates);
        let tables = [self.sides[LEFT].rows.rows(), self.sides[RIGHT].rows.rows()];
        let mut keep =
            |pair: usize| out.push(left.rows[pair], right[pair], left.counts[pair], left.at[pair]);
        match self.filter.as_mut().and_then(|filter| filter.passing(tables, [&left.rows, &right])) {
            Some(kept) => kept.into_iter().for_each(|pair| keep(pair as usize)),
            None => (0..right.len()).for_each(keep),
        }
    }

    /// An outer join has to know at once, so it tests one pair at a time.
    fn passes(&mut self, left: u32, right: u32) -> bool {
        if self.spec.filter.is_empty() {
            return true;
        }
        self.pair.clear();
        for (side, row) in self.sides.iter().zip([left, right]) {
            self.pair.extend(side.rows.rows().cells(row as usize));
        }
        self.spec.filter.iter().all(|test| test.holds(&self.pair, Time::default()))
    }

    fn take_left(
        &mut self,
        Change { row, key, count, at, .. }: Change,
        out: &mut Pairs,
    ) -> Result<(), Overflow> {
        let mut matches = self.groups[key as usize].right_count;
        if self.spec.kind == JoinKind::Left || !self.spec.filter.is_empty() {
            self.list(RIGHT, key);
            matches = 0;
            for index in 0..self.found.len() {
                let other = self.found[index];
                if self.passes(row, other) {
                    let others = self.sides[RIGHT].rows.count(other);
                    matches = matches.saturating_add(others);
                    if self.spec.kind == JoinKind::Left {
                        out.push(row, other, copies(count, others)?, at);
                    }
                }
            }
        }
        self.sides[LEFT].links[row as usize].matches = matches;
        self.give_status(row, matches != 0, count, at, out);
        Ok(())
    }

    fn take_right(
        &mut self,
        Change { row, key, count, at, .. }: Change,
        out: &mut Pairs,
    ) -> Result<(), Overflow> {
        let (total, has_filter) =
            (self.groups[key as usize].right_count, !self.spec.filter.is_empty());
        let flips = |matches: i64| (matches == 0) != (matches.saturating_add(count) == 0);
        if self.spec.kind == JoinKind::Mark && !has_filter && !flips(total) {
            return Ok(());
        }
        self.list(LEFT, key);
        for index in 0..self.found.len() {
            let left = self.found[index];
            if !self.passes(left, row) {
                continue;
            }
            let lefts = self.sides[LEFT].rows.count(left);
            if self.spec.kind == JoinKind::Left {
                out.push(left, row, copies(count, lefts)?, at);
            }
            let matches = &mut self.sides[LEFT].links[left as usize].matches;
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

    #[inline]
    fn store(&mut self, Change { side, row, key, place, count, .. }: Change) {
        let (Side { rows, links, .. }, group) =
            (&mut self.sides[side], &mut self.groups[key as usize]);
        if side == RIGHT {
            group.right_count = group.right_count.saturating_add(count);
        }
        let threshold = self.threshold.as_mut().filter(|_| side == LEFT);
        if rows.add(row, count) == 0 {
            let next = std::mem::replace(&mut group.heads[side], row);
            (links[row as usize].previous, links[row as usize].next) = (NO_ROW, next);
            links.get_mut(next as usize).into_iter().for_each(|next| next.previous = row);
            threshold.into_iter().for_each(|threshold| threshold.insert(key, place, row));
        } else if rows.count(row) == 0 {
            let Link { previous, next, .. } = links[row as usize];
            *links
                .get_mut(previous as usize)
                .map_or(&mut group.heads[side], |link| &mut link.next) = next;
            links.get_mut(next as usize).into_iter().for_each(|next| next.previous = previous);
            threshold.into_iter().for_each(|threshold| threshold.remove(key, place, row));
        }
    }
}

impl Operator for HashJoin {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let numbered = [LEFT, RIGHT].map(|side| self.number(side, inputs[side]));
        let (mut out, mut next) = (Pairs::default(), [0, 0]);
        while let Some(&at) =
            [LEFT, RIGHT].iter().filter_map(|side| inputs[*side].at.get(next[*side])).min()
        {
            if out.len() >= ENOUGH {
                slice.until = at;
                break;
            }
            let rows = [LEFT, RIGHT].map(|side| next[side]..inputs[side].end_of(next[side], at));
            next = [rows[LEFT].end, rows[RIGHT].end];
            self.take_instant(&numbered, rows, at, slice, &mut out)?;
        }
        self.sift(&mut out);
        let out = out.into_updates(
            &self.spec,
            self.sides[LEFT].rows.rows(),
            self.sides[RIGHT].rows.rows(),
        );
        for (side, Numbered { rows, keys, .. }) in self.sides.iter_mut().zip(numbered) {
            side.rows.release(&rows);
            let unused =
                keys.into_iter().filter(|key| self.groups[*key as usize].heads == [NO_ROW; 2]);
            unused.for_each(|key| self.keys.remove(key));
        }
        Ok(out)
    }

    fn memory(&self) -> usize {
        let side = |side: &Side| side.rows.memory() + side.rows.len() * size_of::<Link>();
        let keys = self.keys.memory() + self.keys.len() * size_of::<Group>();
        self.sides.iter().map(side).sum::<usize>()
            + keys
            + self.threshold.as_ref().map_or(0, Threshold::memory)
    }
}
