//! Joins that keep nothing of their left side: each of its rows is looked up in an index.

use super::index::KeysByCode;
use super::{Index, JoinSpec, PairFilter, Pairs};
use crate::operator::ascending::partners;
use crate::operator::batch::keys_by_instant;
use crate::operator::{ENOUGH, Operator, Slice, Stepped, copies};
use crate::selector::Projector;
use crate::updates::Updates;
use eywa_model::{Columns, JoinKind, NO_ROW};
use std::borrow::Cow;

/// From this many pairs for each row on, it pays to join equal rows only once, by their counts.
const FAN_OUT: usize = 4;

/// A join with static rows, whose index the slice brings.
pub(crate) struct LookupJoin {
    spec: JoinSpec,
    keys: Projector,
    filter: Option<PairFilter>,
    by_code: KeysByCode,
    #[cfg(feature = "places")]
    spatial: Option<super::spatial::SpatialLookup>,
}

/// A join in a batch plan. It indexes the right side's rows of the instants in hand.
pub(crate) struct BatchJoin {
    lookup: LookupJoin,
    right_keys: Projector,
}

impl LookupJoin {
    pub fn new(spec: &JoinSpec) -> Self {
        Self {
            spec: spec.clone(),
            keys: Projector::new(&spec.keys[0]),
            filter: PairFilter::new(spec),
            by_code: KeysByCode::default(),
            #[cfg(feature = "places")]
            spatial: super::spatial::SpatialLookup::of(spec),
        }
    }

    /// `matches` gives the rows of `right`, with their `counts`, that have the key of a left row.
    fn join<M: std::ops::Deref<Target = [u32]>>(
        &mut self,
        left: &Updates,
        (right, counts): (&Columns, &[i64]),
        matches: impl Fn(usize) -> M,
        slice: &mut Slice<'_>,
    ) -> Stepped {
        let kind = self.spec.kind;
        let most = if kind == JoinKind::Mark && self.filter.is_none() { 1 } else { usize::MAX };
        let (mut out, mut candidates) = (Pairs::default(), [Vec::new(), Vec::new()]);
        let (mut row, mut end, mut earlier) = (0, left.len(), 0);
        while row < end {
            let first = row;
            candidates.iter_mut().for_each(Vec::clear);
            while row < end && candidates[0].len() < ENOUGH {
                for other in matches(row).iter().take(most) {
                    candidates[0].push(row as u32);
                    candidates[1].push(*other);
                }
                row += 1;
            }
            let tables = [&left.rows, right];
            if let Some(kept) = self
                .filter
                .as_mut()
                .and_then(|filter| filter.passing(tables, [&candidates[0], &candidates[1]], slice))
            {
                candidates =
                    candidates.map(|rows| kept.iter().map(|pair| rows[*pair as usize]).collect());
            }
            let mut pairs = candidates[0].iter().zip(&candidates[1]).peekable();
            for own in first..row {
                let (number, count, at) = (own as u32, left.counts[own], left.at[own]);
                if own > 0 && left.at[own - 1] != at {
                    earlier = out.len();
                }
                let mut found = NO_ROW;
                while let Some((_, other)) = pairs.next_if(|(left, _)| **left == number) {
                    found = *other;
                    if kind != JoinKind::Mark {
                        out.push(number, found, copies(count, counts[found as usize])?, at);
                    }
                }
                if kind == JoinKind::Mark || (kind == JoinKind::Left && found == NO_ROW) {
                    out.push(number, found, count, at);
                }
                slice.check(out.len() - earlier, self.spec.width())?;
            }
            if out.len() >= ENOUGH && end == left.len() {
                end = left.before(left.at[row - 1].next());
            }
        }
        slice.until = left.at.get(end).copied().unwrap_or(slice.until);
        Ok(out.into_updates(&self.spec, &left.rows, right))
    }
}

impl Operator for LookupJoin {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let Some(index) = slice.index else { return Ok(Updates::default()) };
        let left = if slice.removals { Cow::Borrowed(inputs[0]) } else { inputs[0].arrivals() };
        let keys = self.by_code.find(index, &self.keys.apply(&left.rows));
        #[cfg(feature = "places")]
        if let Some(mut spatial) = self.spatial.take() {
            let matches = spatial.matches(&left.rows, index, &keys);
            let joined = self.join(&left, (&index.rows.rows, &index.rows.counts), matches, slice);
            self.spatial = Some(spatial);
            return joined;
        }
        self.join(
            &left,
            (&index.rows.rows, &index.rows.counts),
            |row| index.matches(keys[row]),
            slice,
        )
    }

    fn needs_removals(&self) -> bool {
        false
    }
}

impl BatchJoin {
    pub fn new(spec: &JoinSpec) -> Self {
        Self { lookup: LookupJoin::new(spec), right_keys: Projector::new(&spec.keys[1]) }
    }

    /// Whether each left row joins just the right row in the same place, once.
    fn is_side_by_side(&self, left: &Updates, right: &Updates, partners: &[u32]) -> bool {
        self.lookup.spec.kind != JoinKind::Mark
            && self.lookup.filter.is_none()
            && partners.iter().copied().eq(0..right.len() as u32)
            && right.counts.iter().all(|count| *count == 1)
            && left.at == right.at
    }
}

impl Operator for BatchJoin {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let (left, right) = (inputs[0], inputs[1]);
        if left.is_empty() {
            return Ok(Updates::default());
        }
        let (keys, right_keys) =
            (self.lookup.keys.apply(&left.rows), self.right_keys.apply(&right.rows));
        let table = (&right.rows, &right.counts[..]);
        if let Some(partners) = partners(&keys, &right_keys) {
            if self.is_side_by_side(left, right, &partners) {
                let rows = left.rows.clone().beside(right.rows.clone());
                return Ok(left.with_rows(rows, None));
            }
            let partner = |row: usize| match right.at.get(partners[row] as usize) {
                Some(at) if *at == left.at[row] => &partners[row..=row],
                _ => &[],
            };
            return self.lookup.join(left, table, partner, slice);
        }
        let (index, keys) = index_by_instant((left, keys), (right, right_keys));
        let pairs: usize = keys.iter().map(|key| index.matches(*key).len()).sum();
        if pairs > FAN_OUT * (left.len() + right.len()) {
            let (left, right) = (left.consolidated(), right.consolidated());
            let (index, keys) = index_by_instant(
                (&left, self.lookup.keys.apply(&left.rows)),
                (&right, self.right_keys.apply(&right.rows)),
            );
            let table = (&right.rows, &right.counts[..]);
            return self.lookup.join(&left, table, |row| index.matches(keys[row]), slice);
        }
        self.lookup.join(left, table, |row| index.matches(keys[row]), slice)
    }
}

/// An index of the right rows by their keys and instants, and what it has for each left row.
fn index_by_instant(
    (left, keys): (&Updates, Columns),
    (right, right_keys): (&Updates, Columns),
) -> (Index, Vec<u32>) {
    let by_instant = left.has_several_instants()
        || right.has_several_instants()
        || left.at.first() != right.at.first();
    let index = Index::new(right.changes(), &keys_by_instant(right, right_keys, by_instant));
    let keys = index.find(&keys_by_instant(left, keys, by_instant));
    (index, keys)
}
