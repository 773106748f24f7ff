//! The rows that workers keep for a client's journals.

use crate::Retention;
use eywa_model::{Batch, TimedRows, Withheld, WithheldId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

/// The workers that have withheld rows from a client, now or before its restart.
pub trait Keepers: Send + Sync {
    /// Waits for the rows of a batch, and gives those of some later ones too. It gives none if they
    /// are gone, or once it `is_aborted`.
    fn fetch(&self, batch: &Withheld, is_aborted: &AtomicBool) -> Fetched;

    /// Says what a session still needs, so that the workers delete the rest. It does not wait,
    /// and works out the `needs` only if there is a worker to tell.
    fn retain(&self, needs: &dyn Fn() -> JournalNeeds);
}

#[derive(Clone, Serialize, Deserialize)]
pub struct JournalNeeds {
    /// See [`JournalName`](eywa_model::JournalName).
    pub owner: u64,
    /// All subscriptions that it has, by their numbers.
    pub subscriptions: BTreeMap<u64, Retention>,
}

/// The outputs of some withheld batches.
#[derive(Default, Serialize, Deserialize)]
pub struct Fetched(pub BTreeMap<WithheldId, Vec<(usize, TimedRows)>>);

impl Fetched {
    /// A withheld batch as its source has sent it, if its rows are among these.
    pub fn complete(&mut self, batch: &Batch) -> Option<Batch> {
        let outputs = self.0.remove(&batch.withheld.as_ref()?.id)?;
        Some(Batch { outputs, withheld: None, ..batch.clone() })
    }
}
