//! A subscription's batches on disk, as they were received.
//!
//! A restart replays them, a slow run catches up on them, and corrections are worked out from them.
//!
//! Where a worker reads a stream for its client, each has a [`Journal`]. The worker's has the rows.
//! The client's has the cursors and marks, and says where each batch's rows are
//! [withheld](eywa_model::Withheld). [`Keepers`] is the client's way to those rows.

mod journal;
mod keepers;

pub use journal::{Journal, JournalView, NumberedBatch, Passed, Retention, StoredJournal};
pub use keepers::{Fetched, JournalNeeds, Keepers};
