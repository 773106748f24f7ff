//! The results of a report.

use crate::{CellView, Columns, Rows, Value};
use serde::{Deserialize, Serialize, Serializer};
use std::sync::{Arc, OnceLock};

/// Up to this many rows are kept side by side, since columns take two allocations each.
const FEW: usize = 64;

/// Some rows of a table, by their numbers. A report thus copies no cell out of the engine's columns,
/// and a printer reads them with [`cell`](Self::cell).
///
/// It can also be read as [`Rows`] of values, which are made when they are first asked for. A clone
/// has only its own rows, and so keeps none of the engine's tables alive.
#[derive(Default, Deserialize)]
#[serde(from = "Rows")]
pub struct ResultRows {
    /// So many leading columns of the table count.
    width: usize,
    len: usize,
    /// Without it, there are only the `values`.
    table: Option<Arc<Columns>>,
    numbers: Vec<u32>,
    values: OnceLock<Box<Rows>>,
}

impl ResultRows {
    /// No rows.
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// The first `width` cells of the rows with these numbers.
    #[inline]
    pub fn picked(table: Arc<Columns>, numbers: Vec<u32>, width: usize) -> Self {
        Self { width, len: numbers.len(), table: Some(table), numbers, values: OnceLock::new() }
    }

    /// Exchanges its table and its numbers for others. That makes a report without an allocation.
    #[inline]
    pub fn swap(&mut self, table: &mut Option<Arc<Columns>>, numbers: &mut Vec<u32>) {
        std::mem::swap(&mut self.table, table);
        std::mem::swap(&mut self.numbers, numbers);
        self.len = self.table.as_ref().map_or(0, |_| self.numbers.len());
        self.values.take();
    }

    #[inline]
    pub fn width(&self) -> usize {
        self.width
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A cell that lies outside has no value.
    #[inline(always)]
    pub fn cell(&self, row: usize, column: usize) -> CellView<'_> {
        match &self.table {
            _ if row >= self.len || column >= self.width => CellView::of(&Value::Null),
            Some(table) => table.vectors()[column].view(self.numbers[row] as usize),
            None => CellView::of(&self.row(row)[column]),
        }
    }

    /// One of its cells, as a value that shares its text where it can.
    #[inline]
    pub fn value(&self, row: usize, column: usize) -> Value {
        match &self.table {
            Some(table) => table.vectors()[column].get(self.numbers[row] as usize),
            None => self.row(row)[column].clone(),
        }
    }

    pub fn to_columns(&self) -> Columns {
        match &self.table {
            Some(table) => table.project(0..self.width).pick(&self.numbers),
            None => Columns::from(&**self),
        }
    }

    /// The bytes that its cells take as values, with their text.
    pub fn memory(&self) -> usize {
        let bytes = |cell| match cell {
            CellView::Text(_, text) => size_of::<Value>() + text.len(),
            CellView::Other(value) => value.memory(),
        };
        self.views().map(bytes).sum()
    }

    /// All cells, row after row.
    fn views(&self) -> impl ExactSizeIterator<Item = CellView<'_>> {
        (0..self.len * self.width).map(|at| self.cell(at / self.width, at % self.width))
    }

    fn to_rows(&self) -> Rows {
        let mut rows = Rows::new(self.width);
        self.table.iter().for_each(|table| rows.extend_from(table, &self.numbers));
        rows
    }
}

impl std::ops::Deref for ResultRows {
    type Target = Rows;

    fn deref(&self) -> &Rows {
        self.values.get_or_init(|| self.to_rows().into())
    }
}

impl From<Rows> for ResultRows {
    fn from(rows: Rows) -> Self {
        let (width, len) = (rows.width(), rows.len());
        Self { width, len, values: Box::new(rows).into(), ..Self::default() }
    }
}

impl From<ResultRows> for Rows {
    fn from(mut rows: ResultRows) -> Self {
        rows.values.take().map_or_else(|| rows.to_rows(), |values| *values)
    }
}

impl From<Columns> for ResultRows {
    fn from(table: Columns) -> Self {
        let (numbers, width) = (Vec::from_iter(0..table.len() as u32), table.width());
        Self::picked(table.into(), numbers, width)
    }
}

impl Clone for ResultRows {
    fn clone(&self) -> Self {
        match self.values.get() {
            _ if self.is_empty() => Self::new(self.width),
            Some(values) => Rows::clone(values).into(),
            None if self.len <= FEW => self.to_rows().into(),
            None => self.to_columns().into(),
        }
    }
}

impl PartialEq for ResultRows {
    fn eq(&self, other: &Self) -> bool {
        (self.width, self.len) == (other.width, other.len) && self.views().eq(other.views())
    }
}

impl Eq for ResultRows {}

impl std::fmt::Debug for ResultRows {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Rows::fmt(self, f)
    }
}

/// It is stored as [`Rows`] are.
impl Serialize for ResultRows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct AllCells<'a>(&'a ResultRows);

        impl Serialize for AllCells<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match self.0.values.get() {
                    Some(values) => values.cells().serialize(serializer),
                    None => serializer.collect_seq(self.0.views().map(CellView::into_value)),
                }
            }
        }
        (self.width, self.len, AllCells(self)).serialize(serializer)
    }
}
