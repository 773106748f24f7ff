//! What a connector needs of the node that it runs in.

use eywa_model::{Diagnostic, Iri, Labels, Mapping, Result, Rows, SourceId, Table, Time};
use std::path::Path;

pub trait Host: Send + 'static {
    fn id(&self) -> SourceId;

    /// Where a node that stays keeps its state. A node without one ends with its queries, so it
    /// leaves no claim on the CSE and heeds none.
    fn directory(&self) -> Option<&Path>;

    /// Adds a stream, which is withdrawn when the outlet is dropped.
    fn offer(&self, offer: Offer) -> Result<Box<dyn StreamOutlet>>;
}

/// A container as a stream.
#[derive(Clone, Debug)]
pub struct Offer {
    pub iri: Iri,
    pub labels: Labels,
    pub table: Table,
    pub mapping: Mapping,
}

/// The writing end of a stream.
pub trait StreamOutlet {
    /// Whether any work function reads the stream.
    fn is_read(&self) -> bool;

    fn push(&mut self, time: Time, rows: Rows) -> Result<()>;

    /// Takes content that is not a row.
    fn reject(&mut self, raw: &[u8], why: &Diagnostic);

    /// Tells readers that so many rows before the next commit are gone.
    fn lose(&mut self, rows: u64);

    /// Tells readers why no row comes for now, or with `None` that rows can come again.
    fn set_outage(&mut self, why: Option<Diagnostic>);

    /// Stores the rows pushed so far, the progress after them and the checkpoint: all or nothing.
    fn commit(&mut self, progress: Time, checkpoint: &[u8]) -> Result<()>;

    /// The last that was committed, also before a restart.
    fn checkpoint(&self) -> Option<Vec<u8>>;

    /// Withdraws the stream, and deletes what is stored of it.
    fn discard(self: Box<Self>);
}
