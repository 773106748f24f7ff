//! Where journals and checkpoints lie: in the session's store, or else in a temporary folder.

use crate::subscription::SubscriptionId;
use std::io;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const JOURNAL: &str = "journal-";
const CHECKPOINTS: &str = "query-";

#[derive(Default)]
pub(crate) struct Folders {
    store: Option<PathBuf>,
    /// Made when it is first needed, and deleted with the session.
    temporary: Option<TempDir>,
    issued: u64,
}

impl Folders {
    pub fn with_store(store: &Path) -> Self {
        Self { store: Some(store.to_owned()), ..Self::default() }
    }

    pub fn has_store(&self) -> bool {
        self.store.is_some()
    }

    pub fn journal(&mut self, id: SubscriptionId, is_stored: bool) -> io::Result<PathBuf> {
        let name = format!("{JOURNAL}{}", id.0);
        match self.store.as_ref().filter(|_| is_stored) {
            Some(store) => Ok(store.join(name)),
            None => Ok(self.temporary()?.join(name)),
        }
    }

    /// The folder for the checkpoints of the query with this key, or else a new temporary one.
    pub fn checkpoints(&mut self, key: Option<u64>) -> io::Result<PathBuf> {
        if let Some((store, key)) = self.store.as_ref().zip(key) {
            return Ok(store.join(format!("{CHECKPOINTS}{key}")));
        }
        self.issued += 1;
        let name = format!("{CHECKPOINTS}{}", self.issued);
        Ok(self.temporary()?.join(name))
    }

    pub fn journals(&self) -> io::Result<Vec<(SubscriptionId, PathBuf)>> {
        let found = self.stored(JOURNAL)?.into_iter();
        Ok(found.map(|(id, path)| (SubscriptionId(id), path)).collect())
    }

    /// The keys that have checkpoints, with their folders.
    pub fn keys(&self) -> io::Result<Vec<(u64, PathBuf)>> {
        self.stored(CHECKPOINTS)
    }

    fn stored(&self, prefix: &str) -> io::Result<Vec<(u64, PathBuf)>> {
        let Some(store) = self.store.as_ref().filter(|store| store.is_dir()) else {
            return Ok(Vec::new());
        };
        let numbered = |entry: std::fs::DirEntry| {
            Some((entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?, entry.path()))
        };
        store.read_dir()?.filter_map(|entry| entry.map(numbered).transpose()).collect()
    }

    fn temporary(&mut self) -> io::Result<&Path> {
        let folder = match self.temporary.take() {
            Some(folder) => folder,
            None => TempDir::with_prefix("eywa-")?,
        };
        Ok(self.temporary.insert(folder).path())
    }
}

/// Deletes a folder that nobody needs. One that is left behind is found again at the next start.
pub(crate) fn remove(folder: &Path) {
    std::fs::remove_dir_all(folder).ok();
}
