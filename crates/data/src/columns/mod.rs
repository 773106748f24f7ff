//! Rows by column. An operation on a column decides once what type it has, and then runs a tight
//! loop, which is where the engine's speed comes from.

mod dictionary;
mod order;
mod packing;
mod row_set;
#[cfg(test)]
mod tests;
mod text;
mod vector;

pub use dictionary::{Dictionary, Interner};
pub use order::{SortBy, sort_rows};
pub use packing::PackingInterner;
pub use row_set::RowSet;
pub use text::{CellView, TextBuilder, TextKind, TextList};
pub use vector::{Cells, Vector};

use crate::{Rows, Value};
use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

/// In a list of row numbers, a row that has no values.
pub const NO_ROW: u32 = u32::MAX;

/// Rows of equal width, as one vector for each column. The width may be zero: such rows still
/// count. A clone shares the vectors, until one of the two is changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Columns {
    len: usize,
    vectors: Vec<Arc<Vector>>,
}

/// Equal values get equal hashes within a process, whatever kind of vector holds them.
#[inline]
fn hash_of(value: impl Hash) -> u64 {
    static SEED: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
    widen(SEED.hash_one(value) as u32)
}

/// A hash is one half twice, so that a dictionary has to keep only that half.
#[inline]
fn widen(half: u32) -> u64 {
    u64::from(half) << 32 | u64::from(half)
}

impl Columns {
    /// No rows.
    pub fn new(width: usize) -> Self {
        thread_local! {
            /// Operators hold many tables that are empty. Threads do not share this, so as not to
            /// contend for its count.
            static EMPTY: Arc<Vector> = Arc::default();
        }
        let empty = || EMPTY.try_with(Arc::clone).unwrap_or_default();
        Self { len: 0, vectors: std::iter::repeat_with(empty).take(width).collect() }
    }

    /// Each of the vectors has `len` cells.
    pub fn from_vectors<V: Into<Arc<Vector>>>(
        len: usize,
        vectors: impl IntoIterator<Item = V>,
    ) -> Self {
        let vectors: Vec<Arc<Vector>> = vectors.into_iter().map(Into::into).collect();
        debug_assert!(vectors.iter().all(|vector| vector.len() == len));
        Self { len, vectors }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.vectors.len()
    }

    #[inline]
    pub fn vectors(&self) -> &[Arc<Vector>] {
        &self.vectors
    }

    pub fn into_vectors(self) -> Vec<Arc<Vector>> {
        self.vectors
    }

    /// The cells of one row.
    #[inline]
    pub fn cells(&self, row: usize) -> impl Iterator<Item = Value> {
        self.vectors.iter().map(move |vector| vector.get(row))
    }

    pub fn row(&self, row: usize) -> Vec<Value> {
        self.cells(row).collect()
    }

    /// Each row as values. This is the slow way to read many.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Vec<Value>> + Clone {
        (0..self.len).map(|row| self.row(row))
    }

    /// Adds a row, which must have `width` cells. This is the slow way to add many.
    pub fn push(&mut self, cells: impl IntoIterator<Item = Value>) {
        self.vectors
            .iter_mut()
            .zip(cells)
            .for_each(|(vector, cell)| Arc::make_mut(vector).push(cell));
        self.len += 1;
        debug_assert!(self.vectors.iter().all(|vector| vector.len() == self.len));
    }

    /// The rows with these numbers, in that order. A number may be [`NO_ROW`].
    #[must_use]
    pub fn take(&self, rows: &[u32]) -> Self {
        Self::from_vectors(rows.len(), self.vectors.iter().map(|vector| vector.take(rows)))
    }

    /// As [`take`](Self::take), but quicker where the rows are neighbours, and free where they are all.
    #[must_use]
    pub fn pick(&self, rows: &[u32]) -> Self {
        let first = rows.first().map_or(0, |first| *first as usize);
        let span = first..first.saturating_add(rows.len());
        let is_span =
            span.end <= self.len && rows.iter().copied().eq(first as u32..span.end as u32);
        if is_span { self.slice(span) } else { self.take(rows) }
    }

    #[must_use]
    pub fn slice(&self, rows: Range<usize>) -> Self {
        if rows.len() == self.len {
            return self.clone();
        }
        Self::from_vectors(rows.len(), self.vectors.iter().map(|vector| vector.slice(rows.clone())))
    }

    /// Adds the rows of `other`, which has the same width unless one of the two is empty.
    pub fn append(&mut self, other: &Self) {
        if self.is_empty() && (!other.is_empty() || self.width() == 0) {
            return self.clone_from(other);
        }
        if !other.is_empty() {
            self.vectors
                .iter_mut()
                .zip(&other.vectors)
                .for_each(|(own, more)| Arc::make_mut(own).append(more));
            self.len += other.len;
        }
    }

    /// Copies each of the `rows` of `from` to its place in `slots`. Rows are added to make room.
    pub fn put(&mut self, slots: &[u32], from: &Self, rows: impl Iterator<Item = u32> + Clone) {
        let Some(last) = slots.iter().max() else { return };
        self.len = self.len.max(*last as usize + 1);
        for (own, from) in self.vectors.iter_mut().zip(&from.vectors) {
            Arc::make_mut(own).put(self.len, slots, from, rows.clone());
        }
    }

    /// These columns, followed by those of `right`, which has as many rows.
    #[must_use]
    pub fn beside(mut self, right: Self) -> Self {
        debug_assert_eq!(self.len, right.len);
        self.vectors.extend(right.vectors);
        self
    }

    /// The columns with these numbers.
    #[must_use]
    pub fn project(&self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self::from_vectors(self.len, columns.into_iter().map(|column| self.vectors[column].clone()))
    }

    /// A hash of each row, which is equal for equal rows.
    pub fn hashes(&self) -> Vec<u64> {
        let mut hashes = vec![0; self.len];
        self.vectors.iter().for_each(|vector| vector.mix_into(&mut hashes));
        hashes
    }

    /// Whether two rows are equal. To see that takes much less memory than a set of all rows.
    pub fn has_repeats(&self) -> bool {
        let mut hashes = self.hashes();
        hashes.sort_unstable();
        let shared = Vec::from_iter(hashes.chunk_by(u64::eq).filter_map(|run| run.get(1).copied()));
        drop(hashes);
        if shared.is_empty() {
            return false;
        }
        // A cell's hash has 32 bits, so among many different rows a few share one.
        let suspects =
            (0..).zip(self.hashes()).filter(|(_, hash)| shared.binary_search(hash).is_ok());
        let suspects = self.take(&Vec::from_iter(suspects.map(|(row, _)| row)));
        RowSet::new(self.width()).firsts(&suspects).len() < suspects.len()
    }

    /// Whether a row has the same terms as a row of `other`.
    #[inline]
    pub fn same(&self, row: usize, other: &Self, other_row: usize) -> bool {
        self.vectors.iter().zip(&other.vectors).all(|(own, other)| own.same(row, other, other_row))
    }

    /// Whether each of these `rows` has the same terms as its partner in `other_rows`.
    pub fn are_same(
        &self,
        rows: impl Iterator<Item = u32> + Clone,
        other: &Self,
        other_rows: &[u32],
    ) -> bool {
        let mut pairs = self.vectors.iter().zip(&other.vectors);
        pairs.all(|(own, other)| own.are_same(rows.clone(), other, other_rows))
    }

    /// The bytes that the cells take, as if they shared their text with no others.
    pub fn memory(&self) -> usize {
        self.vectors.iter().map(|vector| vector.memory()).sum()
    }
}

impl From<&Rows> for Columns {
    fn from(rows: &Rows) -> Self {
        let vector = |column: usize| rows.iter().map(|row| row[column].clone()).collect::<Vector>();
        Self::from_vectors(rows.len(), (0..rows.width()).map(vector))
    }
}

impl From<Rows> for Columns {
    fn from(rows: Rows) -> Self {
        Self::from(&rows)
    }
}

impl From<&Columns> for Rows {
    fn from(columns: &Columns) -> Self {
        let mut rows = Self::with_capacity(columns.width(), columns.len());
        (0..columns.len()).for_each(|row| rows.push(columns.cells(row)));
        rows
    }
}

impl From<Columns> for Rows {
    fn from(columns: Columns) -> Self {
        Self::from(&columns)
    }
}
