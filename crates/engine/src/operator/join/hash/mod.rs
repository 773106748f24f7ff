//! The symmetric hash join, for two sides that both change.
//!
//! Each change meets the other side as it is at that moment, and is then applied to its own side.
//! Rows that go are taken before rows that come, so an inner join never pairs the two.

mod inner;
mod outer;

use super::side::Side;
use super::threshold::Threshold;
use super::{JoinSpec, PairFilter, Pairs};
use crate::operator::{ENOUGH, Operator, Slice, Stepped};
use crate::selector::Projector;
use crate::updates::{Instant, Updates};
use eywa_model::{JoinKind, NO_ROW, RowSet, Value};

const LEFT: usize = 0;
const RIGHT: usize = 1;

pub(crate) struct HashJoin {
    spec: JoinSpec,
    sides: [Side; 2],
    key_columns: [Projector; 2],
    keys: RowSet,
    /// Keys that may have no rows by the end of the step.
    idle_keys: Vec<u32>,
    found: Vec<u32>,

    filter: Option<PairFilter>,
    threshold: Option<Threshold>,
    /// Pairs of an inner join that the filter has yet to see.
    candidates: Pairs,

    /// For an outer join: the sum of the right rows' counts for each key, and where it has a filter,
    /// the sum of those that pass with each left row.
    right_counts: Vec<i64>,
    matches: Vec<i64>,
    pair: Vec<Value>,
}

/// One side's changes, with the numbers of their rows.
struct NumberedChanges<'a> {
    counts: &'a [i64],
    rows: Vec<u32>,
}

#[derive(Clone, Copy)]
struct RowChange {
    row: u32,
    count: i64,
    at: Instant,
}

impl NumberedChanges<'_> {
    #[inline]
    fn change(&self, index: usize, at: Instant) -> RowChange {
        RowChange { row: self.rows[index], count: self.counts[index], at }
    }
}

impl HashJoin {
    pub fn new(spec: &JoinSpec) -> Self {
        let (idle_keys, found, candidates, right_counts, matches, pair) = Default::default();
        let is_inner = spec.kind == JoinKind::Inner;
        Self {
            spec: spec.clone(),
            sides: spec.widths.map(Side::in_order),
            key_columns: [LEFT, RIGHT].map(|side| Projector::new(&spec.keys[side])),
            keys: RowSet::new(spec.keys[LEFT].len()),
            idle_keys,
            found,
            filter: PairFilter::new(spec).filter(|_| is_inner),
            threshold: Threshold::of(spec).filter(|_| is_inner),
            candidates,
            right_counts,
            matches,
            pair,
        }
    }

    /// Gives each row a number, and notes the key of each that comes. One that goes has it already.
    fn number<'a>(
        &mut self,
        side: usize,
        input: &'a Updates,
        others: usize,
    ) -> NumberedChanges<'a> {
        let coming = input.coming();
        let Some(rows) = self.sides[side].number(input, &coming, others) else {
            self.number_by_value(side);
            return self.number(side, input, others);
        };
        let kept = Some(&coming[..]).filter(|coming| coming.len() < input.len());
        let keys = self.keys.intern(&self.key_columns[side].apply_to(&input.rows, kept, &[]));
        let numbers = coming.iter().map(|change| rows[*change as usize]);
        for (row, key) in numbers.clone().zip(keys) {
            self.sides[side].entries[row as usize].key = key;
        }
        if let Some(threshold) = &mut self.threshold {
            threshold.place(side, &input.rows, kept, numbers);
        }
        self.sides.iter_mut().for_each(|side| side.heads.resize(self.keys.rows().len(), NO_ROW));
        if self.spec.kind != JoinKind::Inner {
            self.right_counts.resize(self.keys.rows().len(), 0);
            self.matches.resize(self.sides[LEFT].entries.len(), 0);
        }
        NumberedChanges { counts: &input.counts, rows }
    }

    /// Has a side know its rows by their values from now on.
    #[cold]
    fn number_by_value(&mut self, side: usize) {
        let old = std::mem::replace(&mut self.sides[side], Side::by_value(self.spec.widths[side]));
        let (contents, old_numbers) = old.contents();
        let old_matches = if side == LEFT { std::mem::take(&mut self.matches) } else { Vec::new() };
        self.threshold.iter_mut().filter(|_| side == LEFT).for_each(Threshold::clear);
        let contents = Updates::of(contents, Instant::START);
        let numbered = self.number(side, &contents, 0);
        for (index, old) in old_numbers.into_iter().enumerate() {
            let change = numbered.change(index, Instant::START);
            self.store(side, change);
            if let Some(matches) = old_matches.get(old as usize) {
                self.matches[change.row as usize] = *matches;
            }
        }
    }

    #[inline(always)]
    fn key(&self, side: usize, row: u32) -> u32 {
        self.sides[side].entries[row as usize].key
    }

    #[inline(always)]
    fn store(&mut self, side: usize, RowChange { row, count, .. }: RowChange) {
        let (key, own) = (self.key(side, row), &mut self.sides[side]);
        let (before, after) = own.add(row, count);
        if own.heads[key as usize] == NO_ROW {
            self.idle_keys.push(key);
        }
        match &mut self.threshold {
            Some(index) if side == LEFT && before == 0 => index.insert(key, row),
            Some(index) if side == LEFT && after == 0 => index.remove(key, row),
            _ => {}
        }
    }

    /// Frees the rows and keys that are not there, after the first `taken` changes were applied.
    fn release(&mut self, inputs: [NumberedChanges<'_>; 2], taken: [usize; 2]) {
        for ((side, input), taken) in self.sides.iter_mut().zip(inputs).zip(taken) {
            let rest = input.rows[taken..].iter();
            self.idle_keys.extend(rest.map(|row| side.entries[*row as usize].key));
            side.release(&input.rows, input.counts, taken);
        }
        let is_idle = |key: &u32| self.sides.iter().all(|side| side.heads[*key as usize] == NO_ROW);
        self.idle_keys.drain(..).filter(is_idle).for_each(|key| self.keys.remove(key));
    }
}

impl Operator for HashJoin {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let (left, right) = (inputs[LEFT], inputs[RIGHT]);
        let numbered =
            [self.number(LEFT, left, right.len()), self.number(RIGHT, right, left.len())];
        let (mut out, mut next) = (Pairs::default(), [0, 0]);
        loop {
            let at = match (left.at.get(next[LEFT]), right.at.get(next[RIGHT])) {
                (Some(left), Some(right)) => *left.min(right),
                (Some(at), None) | (None, Some(at)) => *at,
                (None, None) => break,
            };
            if out.len() >= ENOUGH {
                slice.until = at;
                break;
            }
            let ends = [left.end_of(next[LEFT], at), right.end_of(next[RIGHT], at)];
            let rows = [next[LEFT]..ends[LEFT], next[RIGHT]..ends[RIGHT]];
            match self.spec.kind {
                JoinKind::Inner => self.take_inner(&numbered, rows, at, slice, &mut out)?,
                _ => self.take_outer(&numbered, rows, at, slice, &mut out)?,
            }
            next = ends;
        }
        self.sift(slice, &mut out);
        let out = out.into_updates(&self.spec, self.sides[LEFT].rows(), self.sides[RIGHT].rows());
        self.release(numbered, next);
        Ok(out)
    }

    fn memory(&self) -> usize {
        self.sides.iter().map(Side::memory).sum::<usize>()
            + self.keys.memory()
            + self.keys.len() * size_of::<[u32; 2]>()
            + self.threshold.as_ref().map_or(0, Threshold::memory)
    }
}
