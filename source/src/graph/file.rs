//! A graph in a file: loaded when it is first asked, and again when the file has changed.

use super::table::IndexedTable;
use eywa_input::GraphFile;
use eywa_model::{Diagnostic, Result};
use std::sync::Arc;
use std::time::Duration;

/// A file counts as written once it has stayed the same for this long.
const SETTLE: Duration = Duration::from_millis(200);
/// How many times to wait for that, before the version at hand has to do for now.
const SETTLE_TRIES: usize = 5;

pub(super) struct FileGraph {
    file: GraphFile,
    table: Option<Arc<IndexedTable>>,
    /// The fingerprint of the version that was last loaded, or failed to load. A file that is gone has none.
    fingerprint: Option<u64>,
    /// Why that version could not be loaded. `table` is then the last good one.
    pub fault: Option<Diagnostic>,
}

impl FileGraph {
    pub fn new(file: GraphFile) -> Self {
        Self { file, table: None, fingerprint: None, fault: None }
    }

    pub fn table(&mut self) -> Result<Arc<IndexedTable>> {
        if let Some(table) = &self.table {
            return Ok(table.clone());
        }
        self.fingerprint = Some(self.file.fingerprint()?);
        Ok(self.table.insert(Arc::new(IndexedTable::new(self.file.load()?))).clone())
    }

    /// Loads a changed file, or with `always` any. Says whether it did.
    pub fn reload(&mut self, always: bool) -> bool {
        let fingerprint = || self.file.fingerprint().ok();
        let mut seen = fingerprint();
        if self.table.is_none() || (seen == self.fingerprint && !always) {
            return false;
        }
        let settled = seen == self.fingerprint
            || (0..SETTLE_TRIES).any(|_| {
                eywa_clock::sleep(SETTLE);
                std::mem::replace(&mut seen, fingerprint()) == seen
            });
        if !settled {
            return false;
        }
        let loaded = self.file.load();
        if fingerprint() != seen {
            return false;
        }
        self.fingerprint = seen;
        match loaded {
            Ok(rows) => {
                (self.table, self.fault) = (Some(Arc::new(IndexedTable::new(rows))), None);
                true
            }
            Err(error) => {
                let path = self.file.path().display();
                tracing::warn!("running queries keep the last good version of {path}: {error}");
                self.fault = Some(error);
                false
            }
        }
    }
}
