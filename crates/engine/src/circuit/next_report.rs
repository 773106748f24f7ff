//! The rows of a query's next report, which are only numbers in a table that the engine has anyway.

use crate::operator::Overflow;
use eywa_model::{Columns, ResultRows, Value};
use std::sync::Arc;

pub(super) struct NextReport {
    /// So many leading columns are shown.
    pub width: usize,
    table: Option<Arc<Columns>>,
    numbers: Vec<u32>,
    /// Where the rows that are being added begin in `table`, once they are in it.
    offset: Option<u32>,
    /// The most rows that a report may have.
    most: usize,
}

impl NextReport {
    /// A reader may make values of a report's cells, so those have to fit the `memory_limit`.
    pub fn new(width: usize, memory_limit: usize) -> Self {
        let most = memory_limit / (width * size_of::<Value>() + 1);
        Self { width, table: None, numbers: Vec::new(), offset: None, most }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.numbers.clear();
    }

    /// Adds some rows, each as often as its count says. The `table` must be the same one, and stay
    /// as it is, until [`let_go`](Self::let_go).
    #[inline]
    pub fn add(
        &mut self,
        table: &Columns,
        rows: &[u32],
        count: impl Fn(u32) -> i64,
    ) -> Result<(), Overflow> {
        let offset = self.offset.unwrap_or_else(|| self.take_in_hand(table));
        let copies = |row: &u32| usize::try_from(count(*row)).unwrap_or(0);
        let are_single = rows.iter().all(|row| count(*row) == 1);
        let added = if are_single {
            rows.len()
        } else {
            rows.iter().map(copies).fold(0, usize::saturating_add)
        };
        if added.saturating_add(self.numbers.len()) > self.most {
            return Err(Overflow);
        } else if are_single {
            self.numbers.extend(rows.iter().map(|row| offset + row));
        } else {
            let each = rows.iter().flat_map(|row| std::iter::repeat_n(offset + row, copies(row)));
            self.numbers.extend(each);
        }
        Ok(())
    }

    fn take_in_hand(&mut self, table: &Columns) -> u32 {
        let shown = table.project(0..self.width);
        let offset = match self.table.as_mut().filter(|_| !self.numbers.is_empty()) {
            Some(own) => {
                Arc::make_mut(own).append(&shown);
                own.len() - shown.len()
            }
            None => {
                self.table = Some(shown.into());
                0
            }
        };
        *self.offset.insert(offset as u32)
    }

    /// Keeps no more of the table in hand than its rows need.
    pub fn let_go(&mut self) {
        /// A list that one large report grew is not kept.
        const KEPT_ROWS: usize = 1 << 16;
        self.offset = None;
        if self.numbers.is_empty() {
            self.table = None;
            self.numbers.shrink_to(KEPT_ROWS);
        } else if let Some(table) =
            self.table.as_mut().filter(|own| own.len() > 2 * self.numbers.len())
        {
            *table = table.take(&self.numbers).into();
            self.numbers = Vec::from_iter(0..table.len() as u32);
        }
    }

    /// Has empty `rows` hold its own, until it [takes them back](Self::take_back).
    #[inline]
    pub fn lend_to(&mut self, rows: &mut ResultRows) {
        rows.swap(&mut self.table, &mut self.numbers);
    }

    #[inline]
    pub fn take_back(&mut self, rows: &mut ResultRows) {
        self.table = None;
        rows.swap(&mut self.table, &mut self.numbers);
    }

    /// Its rows, which it then no longer has.
    pub fn give(&mut self) -> ResultRows {
        let mut rows = ResultRows::new(self.width);
        rows.swap(&mut self.table.clone(), &mut self.numbers);
        rows
    }

    pub fn read<T>(&mut self, read: impl FnOnce(&ResultRows) -> T) -> T {
        let mut rows = ResultRows::new(self.width);
        self.lend_to(&mut rows);
        let outcome = read(&rows);
        self.take_back(&mut rows);
        outcome
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.numbers[..]) + self.table.as_ref().map_or(0, |table| table.memory())
    }
}
