//! Rows by column, each in a slot until it is freed.

use eywa_model::Columns;
use std::collections::VecDeque;

pub(crate) struct RowStore {
    rows: Columns,
    /// They are used again in the order in which they were freed, which keeps rows side by side.
    free: VecDeque<u32>,
}

impl RowStore {
    pub fn new(width: usize) -> Self {
        Self { rows: Columns::new(width), free: VecDeque::new() }
    }

    /// Copies these rows in, and gives their slots.
    pub fn insert(
        &mut self,
        from: &Columns,
        rows: impl ExactSizeIterator<Item = u32> + Clone,
    ) -> Vec<u32> {
        let reused = rows.len().min(self.free.len());
        let slots: Vec<_> =
            self.free.drain(..reused).chain(self.rows.len() as u32..).take(rows.len()).collect();
        self.rows.put(&slots, from, rows);
        slots
    }

    /// Overwrites the rows in these slots.
    pub fn put(&mut self, slots: &[u32], from: &Columns, rows: &[u32]) {
        self.rows.put(slots, from, rows.iter().copied());
    }

    /// Each row in its slot.
    pub fn rows(&self) -> &Columns {
        &self.rows
    }

    pub fn free(&mut self, slots: impl IntoIterator<Item = u32>) {
        self.free.extend(slots);
        if self.len() == 0 {
            *self = Self::new(self.rows.width());
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len() - self.free.len()
    }

    pub fn memory(&self) -> usize {
        self.rows.memory() / self.rows.len().max(1) * self.len()
    }
}
