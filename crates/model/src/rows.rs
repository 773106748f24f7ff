//! Rows of cells in one flat allocation, alone or with a count or a time for each.

use crate::{Diagnostic, Time, Value};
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

    /// Adds the row that is `left` followed by `right`.
    #[inline]
    pub fn push_pair(&mut self, left: &[Value], right: &[Value]) {
        self.cells.extend_from_slice(left);
        self.push_slice(right);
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

/// Rows that come (a positive count) and go (a negative one).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes {
    pub rows: Rows,
    pub counts: Vec<i64>,
}

impl Changes {
    pub const fn new(width: usize) -> Self {
        Self { rows: Rows::new(width), counts: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    #[inline]
    pub fn push(&mut self, cells: impl IntoIterator<Item = Value>, count: i64) {
        self.rows.push(cells);
        self.counts.push(count);
    }

    #[inline]
    pub fn push_slice(&mut self, row: &[Value], count: i64) {
        self.push(row.iter().cloned(), count);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[Value], i64)> + Clone {
        self.rows.iter().zip(self.counts.iter().copied())
    }

    #[inline]
    pub fn clear(&mut self) {
        self.rows.clear();
        self.counts.clear();
    }
}

/// Every row comes once.
impl From<Rows> for Changes {
    fn from(rows: Rows) -> Self {
        Self { counts: vec![1; rows.len()], rows }
    }
}

/// Rows of a stream, each with its event time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimedRows {
    pub rows: Rows,
    pub times: Vec<Time>,
    /// For each late row, in ascending order: its index, and its *due* time, which is the
    /// stream's progress when it arrived. It counts from then on, whatever the network does.
    pub late: Vec<(usize, Time)>,
}

impl TimedRows {
    /// The bytes of its cells and times.
    pub fn memory(&self) -> usize {
        self.rows.memory() + size_of::<Time>() * self.len()
    }

    pub const fn new(width: usize) -> Self {
        Self { rows: Rows::new(width), times: Vec::new(), late: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// Adds a row. `due` is later than `time` only for a late row.
    #[inline]
    pub fn push(&mut self, time: Time, due: Time, cells: impl IntoIterator<Item = Value>) {
        if due > time {
            self.late.push((self.times.len(), due));
        }
        self.times.push(time);
        self.rows.push(cells);
    }

    /// Moves all rows of `other` to the end.
    pub fn append(&mut self, other: &mut Self) {
        let before = self.len();
        self.late.extend(other.late.drain(..).map(|(index, due)| (before + index, due)));
        self.times.append(&mut other.times);
        self.rows.append(&mut other.rows);
    }

    /// Each row with its time and its due time.
    pub fn iter(&self) -> impl Iterator<Item = (Time, Time, &[Value])> {
        let mut late = self.late.iter().peekable();
        self.rows.iter().zip(&self.times).enumerate().map(move |(index, (row, &time))| {
            (time, late.next_if(|(at, _)| *at == index).map_or(time, |(_, due)| *due), row)
        })
    }
}
