//! A time that is a derived column.

use crate::recording::table_rows;
use crate::schema::Schema;
use crate::{Derived, Deriver};
use eywa_model::{Diagnostic, Result, Time, Vector};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(crate) struct ComputedTime {
    pub name: String,
    /// The time's column, and the derived ones that it reads.
    derived: Derived,
    column: usize,
    /// For each column of the table, whether the time depends on it.
    pub(super) needed: Vec<bool>,
}

pub(crate) struct TimeComputer {
    deriver: Deriver,
    column: usize,
}

impl ComputedTime {
    pub fn new(name: &str, schema: &Schema) -> Result<Self> {
        let column = schema.table.column(name).unwrap_or_default();
        let mut needed: Vec<_> = (0..=column).map(|other| other == column).collect();
        let derived = schema.derived.only(&mut needed);
        if derived.uses_time() {
            return Err(Diagnostic::new(format!("the time `{name}` is computed from NOW()"))
                .help("NOW() is the row's time; compute that from the row's cells alone"));
        }
        Ok(Self { name: name.into(), derived, column, needed })
    }

    pub fn computer(&self) -> TimeComputer {
        TimeComputer { deriver: self.derived.deriver(), column: self.column }
    }
}

impl TimeComputer {
    /// The time's values in `len` rows, from their declared columns. Those that are not instants
    /// are still to be read as a cell with their text would be.
    pub fn values(&mut self, len: usize, declared: Vec<Vector>) -> Arc<Vector> {
        let rows = table_rows(vec![0; len], declared, self.column + 1);
        let rows = self.deriver.apply(rows, &vec![Time::START; len]);
        Arc::clone(&rows.vectors()[self.column])
    }
}
