//! Rows of cells in one flat allocation.

use crate::{Columns, Diagnostic, Value};
use serde::{Deserialize, Serialize};

/// Rows of equal width. The width may be zero: such rows still count.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "(usize, usize, Vec<Value>)")]
pub struct Rows {
    width: usize,
    len: usize,
    cells: Vec<Value>,
}

impl Rows {
    pub const fn new(width: usize) -> Self {
        Self { width, len: 0, cells: Vec::new() }
    }

    pub fn with_capacity(width: usize, rows: usize) -> Self {
        Self { width, len: 0, cells: Vec::with_capacity(width * rows) }
    }

    /// `len` rows from their cells, row after row. `None` if the numbers do not agree.
    pub fn from_cells(width: usize, len: usize, cells: Vec<Value>) -> Option<Self> {
        (width.checked_mul(len) == Some(cells.len())).then_some(Self { width, len, cells })
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// All cells, row after row.
    pub fn cells(&self) -> &[Value] {
        &self.cells
    }

    pub fn into_cells(self) -> Vec<Value> {
        self.cells
    }

    #[inline]
    pub fn row(&self, index: usize) -> &[Value] {
        &self.cells[index * self.width..][..self.width]
    }

    #[inline]
    pub fn row_mut(&mut self, index: usize) -> &mut [Value] {
        &mut self.cells[index * self.width..][..self.width]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[Value]> + Clone {
        (0..self.len).map(|index| self.row(index))
    }

    /// Adds a row, which must have `width` cells.
    #[inline]
    pub fn push(&mut self, cells: impl IntoIterator<Item = Value>) {
        self.cells.extend(cells);
        self.len += 1;
        debug_assert_eq!(self.cells.len(), self.len * self.width);
    }

    #[inline]
    pub fn push_slice(&mut self, row: &[Value]) {
        self.push(row.iter().cloned());
    }

    /// Adds the leading cells of some rows of a table that is at least as wide.
    #[inline]
    pub fn extend_from(&mut self, table: &Columns, rows: &[u32]) {
        /// So many rows stay in the cache while one column after the other is filled in.
        const BLOCK: usize = 256;
        self.cells.reserve(rows.len() * self.width);
        for rows in rows.chunks(BLOCK) {
            let start = self.cells.len();
            self.cells.extend((0..rows.len() * self.width).map(|_| Value::Null));
            for (column, vector) in table.vectors()[..self.width].iter().enumerate() {
                let block = self.cells[start..].chunks_exact_mut(self.width);
                vector.copy_to(rows, block.map(|row| &mut row[column]));
            }
        }
        self.len += rows.len();
    }

    /// Moves all rows of `other`, which has the same width, to the end.
    pub fn append(&mut self, other: &mut Self) {
        self.cells.append(&mut other.cells);
        self.len += std::mem::take(&mut other.len);
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        self.cells.truncate(self.len * self.width);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.cells.clear();
        self.len = 0;
    }

    /// The bytes that the cells take, with their text.
    pub fn memory(&self) -> usize {
        self.cells.iter().map(Value::memory).sum()
    }
}

impl TryFrom<(usize, usize, Vec<Value>)> for Rows {
    type Error = Diagnostic;

    fn try_from((width, len, cells): (usize, usize, Vec<Value>)) -> Result<Self, Diagnostic> {
        // Rows with no cells take no bytes to announce, so their number needs a limit of its own.
        const MAX_EMPTY_ROWS: usize = 1 << 20;
        Self::from_cells(width, len, cells)
            .filter(|_| width > 0 || len <= MAX_EMPTY_ROWS)
            .ok_or_else(|| Diagnostic::new("the number of rows does not fit their cells"))
    }
}
