//! Joins, in their inner, left and marking forms. Each works out pairs of row numbers, and copies
//! cells only at the end, column by column.

mod hash;
mod index;
mod lookup;
mod queue;
mod side;
mod sorted_queue;
#[cfg(feature = "places")]
mod spatial;
#[cfg(test)]
mod tests;
mod threshold;

pub(crate) use hash::HashJoin;
pub(crate) use index::{Index, SharedIndex};
pub(crate) use lookup::{BatchJoin, LookupJoin};

use crate::operator::Slice;
use crate::selector::take_columns;
use crate::updates::{Instant, Picks, Updates};
use eywa_model::{Cells, Columns, Expr, Filter, Join, JoinKind, Vector};

/// A join without its inputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct JoinSpec {
    pub kind: JoinKind,
    /// Of the left side and of the right one.
    pub widths: [usize; 2],
    pub keys: [Vec<Expr>; 2],
    pub filter: Vec<Expr>,
    /// Nothing above reads a column of the right side, so the join may leave those empty.
    pub hides_right: bool,
}

impl JoinSpec {
    pub fn new(join: &Join) -> Self {
        let (left, right) = join.keys.iter().cloned().unzip();
        let widths = [join.left.width(), join.right.width()];
        Self {
            kind: join.kind,
            widths,
            keys: [left, right],
            filter: join.filter.clone(),
            hides_right: false,
        }
    }

    /// Whether its filter compares a value of each side, so that an ordered index can serve it.
    pub fn has_threshold(&self) -> bool {
        threshold::Threshold::of(self).is_some()
    }

    fn width(&self) -> usize {
        self.widths[0] + self.widths[1]
    }
}

/// The output of a join, as row numbers.
#[derive(Default)]
struct Pairs {
    left: Picks,
    /// `NO_ROW` for a left row with no match. A marking join has any other number for one with.
    right: Vec<u32>,
}

/// A join's filter, over pairs of row numbers.
struct PairFilter {
    filter: Filter,
    /// The columns that it reads of each side.
    reads: [Vec<usize>; 2],
}

impl Pairs {
    fn with_capacity(pairs: usize) -> Self {
        Self { left: Picks::with_capacity(pairs), right: Vec::with_capacity(pairs) }
    }

    fn append(&mut self, mut later: Self) {
        if self.len() == 0 {
            *self = later;
        } else {
            self.left.rows.append(&mut later.left.rows);
            self.left.counts.append(&mut later.left.counts);
            self.left.at.append(&mut later.left.at);
            self.right.append(&mut later.right);
        }
    }

    #[inline(always)]
    fn push(&mut self, left: u32, right: u32, count: i64, at: Instant) {
        self.left.push(left, count, at);
        self.right.push(right);
    }

    #[inline]
    fn len(&self) -> usize {
        self.right.len()
    }

    fn into_updates(self, spec: &JoinSpec, left: &Columns, right: &Columns) -> Updates {
        let Self { left: Picks { rows, counts, at }, right: others } = self;
        let others = match spec.kind {
            JoinKind::Mark => {
                let marks = others.iter().map(|other| *other != eywa_model::NO_ROW).collect();
                Columns::from_vectors(rows.len(), [Vector::from(Cells::Bool(marks))])
            }
            _ if spec.hides_right => take_columns(right, &others, &[]),
            _ => right.take(&others),
        };
        let is_each_once = rows.iter().copied().eq(0..left.len() as u32);
        let own = if is_each_once { left.clone() } else { left.take(&rows) };
        Updates { rows: own.beside(others), counts, at }
    }
}

impl PairFilter {
    fn new(spec: &JoinSpec) -> Option<Self> {
        let mut columns: Vec<_> = spec.filter.iter().flat_map(Expr::columns).collect();
        columns.sort_unstable();
        let right = columns.split_off(columns.partition_point(|column| *column < spec.widths[0]));
        let reads = [columns, right.into_iter().map(|column| column - spec.widths[0]).collect()];
        (!spec.filter.is_empty()).then(|| Self { filter: Filter::new(&spec.filter), reads })
    }

    /// Which of the pairs pass, unless all do.
    fn passing(
        &mut self,
        tables: [&Columns; 2],
        rows: [&[u32]; 2],
        slice: &Slice<'_>,
    ) -> Option<Vec<u32>> {
        let Some(pieces) = slice.pieces(rows[0].len()) else { return self.test(tables, rows) };
        let mut kept = Vec::new();
        for piece in pieces {
            match self.test(tables, rows.map(|rows| &rows[piece.clone()])) {
                Some(own) => kept.extend(own.into_iter().map(|pair| pair + piece.start as u32)),
                None => kept.extend(piece.start as u32..piece.end as u32),
            }
        }
        Some(kept)
    }

    fn test(&mut self, tables: [&Columns; 2], rows: [&[u32]; 2]) -> Option<Vec<u32>> {
        let [left, right] =
            [0, 1].map(|side| take_columns(tables[side], rows[side], &self.reads[side]));
        self.filter.passing(&left.beside(right), &[])
    }
}
