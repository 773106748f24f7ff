//! What a live input tells its stream: rows, rejected text, and the state of its link.

use eywa_model::{Diagnostic, Result, Time, Value};

/// What is known of a message besides its text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Envelope<'a> {
    pub topic: Option<&'a str>,
    /// The MQTT broker had stored it, so its time says nothing of how far the stream has come.
    pub retained: bool,
}

/// News of the link to a server that keeps rows for the input, such as an MQTT broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contact {
    /// The link is down, or brings no rows, for this reason. Progress holds until `Made`.
    Lost(Diagnostic),
    /// The link is up and subscribed. `forgotten` says that the server did not keep the rows that
    /// came while it was down. That is not so on the very first connection, which misses nothing.
    Made { forgotten: bool },
    /// A packet has just come from the server, and every row before it has been committed.
    Heard,
}

/// Where a live input puts its rows.
pub trait RowSink: Send {
    /// Takes a row of the table's full width, whose position and derived cells are null. It may
    /// take the cells out, and it may block. The triples of one element of RDF come as several
    /// such rows in one call. An error says why the row is to be rejected.
    fn push(&mut self, time: Option<Time>, row: &mut [Value], from: Envelope<'_>) -> Result<()>;

    /// Publishes the rows pushed so far. A checkpoint replaces the stored one together with them,
    /// and is for the next [`Live::open`](super::Live::open). With `durable` the input is about to
    /// acknowledge the rows to their sender, so they must be on disk first.
    fn commit(&mut self, checkpoint: Option<&[u8]>, durable: bool) -> Result<()>;

    /// Takes text that is not a row.
    fn reject(&mut self, raw: &[u8], why: Diagnostic, from: Envelope<'_>);

    /// Takes the text of the next row, which has lost a cell that could not be read.
    fn reject_cell(&mut self, raw: &[u8], why: Diagnostic, from: Envelope<'_>) {
        self.reject(raw, why, from);
    }

    /// Takes news of the link. An input that has one begins as if it had told [`Contact::Lost`].
    fn contact(&mut self, news: Contact);

    /// A link can die in silence, so the clock moves progress only up to the last
    /// [`Contact::Heard`]. The stream calls `ping`, from any thread, when it needs another.
    fn ping_with(&mut self, ping: Box<dyn Fn() + Send + Sync>);

    /// Asked twice a second or more, except while standard input is silent.
    fn is_closed(&self) -> bool;

    /// Whether checkpoints end with the process, so that no sender should keep rows for later.
    fn is_temporary(&self) -> bool {
        false
    }
}
