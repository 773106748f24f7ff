//! Sorted elements as rows of subject, predicate and object.

use super::terms::{self, damaged};
use crate::recording::{Sorted, SortedReader};
use crate::table::{Cell, Texts};
use eywa_model::{Result, Time, Vector};

pub(crate) struct Elements {
    reader: SortedReader,
    time: Time,
    columns: [Texts; 3],
    rows: usize,
}

impl Elements {
    pub fn new(sorted: &Sorted) -> Self {
        Self { reader: sorted.reader(), time: Time::START, columns: Default::default(), rows: 0 }
    }

    /// Moves to the next element, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        let has_next = self.reader.advance()?;
        self.time = Time(self.reader.current().0.0);
        Ok(has_next)
    }

    pub fn time(&self) -> &Time {
        &self.time
    }

    /// Adds the current element's triples to the rows.
    pub fn read(&mut self) -> Result<()> {
        let record = self.reader.current().1;
        let mut rest = record;
        let mut above: [&[u8]; 3] = Default::default();
        while !rest.is_empty() {
            let pushed = self.columns.iter_mut().zip(&mut above).try_for_each(|(column, above)| {
                let term = terms::read(&mut rest).ok_or_else(damaged)?;
                if std::mem::replace(above, term) == term {
                    column.repeat();
                    return Ok(());
                }
                let end = record.len() - rest.len();
                column.push(Cell::new(record, end - term.len()..end), terms::decode)
            });
            pushed.inspect_err(|_| {
                self.columns.iter_mut().for_each(|column| column.truncate(self.rows))
            })?;
            self.rows += 1;
        }
        Ok(())
    }

    /// How many rows have been read and not taken.
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn take(&mut self) -> Vec<Vector> {
        let vectors = self.columns.iter_mut().map(Texts::take).collect();
        Texts::bound(self.columns.iter_mut().collect());
        self.rows = 0;
        vectors
    }

    /// The size of the current element.
    pub fn bytes(&self) -> usize {
        self.reader.current().1.len()
    }

    /// The bytes that have been read, and all bytes.
    pub fn extent(&self) -> (u64, u64) {
        self.reader.extent()
    }
}
