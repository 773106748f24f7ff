//! A live stream whose rows come from code.

use super::log::LiveLog;
use super::watermark::Timing;
use super::writer::RowWriter;
use crate::catalog::Catalog;
use eywa_input::Envelope;
use eywa_model::{Diagnostic, Iri, Labels, Mapping, Result, Rows, Table, Time};
use std::sync::Arc;

/// What [`Node::publish`](crate::Node::publish) offers.
#[derive(Clone, Debug)]
pub struct NewStream {
    pub iri: Iri,
    pub labels: Labels,
    /// The columns whose every value can be selected as a label.
    pub split_by: Vec<String>,
    pub table: Table,
    pub mapping: Mapping,
    pub timing: Timing,
}

/// Adds rows to a stream. Dropping it withdraws the stream, and leaves its spool for the next time.
pub struct Publisher {
    writer: RowWriter,
    catalog: Catalog,
}

impl Publisher {
    pub(crate) fn new(log: Arc<LiveLog>, catalog: Catalog) -> Self {
        Self { writer: RowWriter::new(log), catalog }
    }

    /// Adds rows that share one position, such as the triples of one element. They are as wide as
    /// the table, and their first cell is overwritten with the position. Without a `time` they
    /// are stamped with the clock. Where rows move progress, one that is over a day ahead of a clock
    /// that other rows agree with is an error.
    pub fn push(&mut self, time: Option<Time>, rows: Rows) -> Result<()> {
        if rows.width() != self.writer.log.width {
            return Err(self.writer.wrong_width());
        }
        self.writer.push(time, &mut rows.into_cells(), Envelope::default())
    }

    /// Logs, counts and keeps a message that is no row.
    pub fn reject(&mut self, raw: &[u8], why: &Diagnostic) {
        self.writer.reject(raw, why, Envelope::default());
    }

    /// Counts rows that will never come. The next commit shows them to readers as dropped.
    pub fn lose(&mut self, rows: u64) {
        self.writer.log.lose(rows);
    }

    /// Promises that no row after the next commit is before `time`. [`Time::END`] ends the stream.
    pub fn progress(&mut self, time: Time) {
        self.writer.progress(time);
    }

    /// Tells readers why progress stands still for now, or with `None` that it moves again. To
    /// them the stream is then unreachable, as it is when the whole source is.
    pub fn set_outage(&mut self, why: Option<Diagnostic>) {
        let log = &self.writer.log;
        log.tail.lock().outage = why;
        log.mailbox.nudge();
    }

    /// Spools what was pushed, together with the `checkpoint` if there is one, and then shows it
    /// to readers. After an error the rows count as dropped, and the old checkpoint stands.
    pub fn commit(&mut self, checkpoint: Option<&[u8]>) -> Result<()> {
        self.writer.commit(checkpoint)
    }

    /// The last checkpoint that was committed, also before a restart.
    pub fn checkpoint(&self) -> Option<Vec<u8>> {
        self.writer.log.checkpoint()
    }

    /// Whether any work function reads the stream.
    pub fn is_read(&self) -> bool {
        self.writer.log.mailbox.requests() > 0
    }

    /// Withdraws the stream and deletes its spool.
    pub fn discard(self) {
        let spool = self.writer.log.spool.get().cloned();
        drop(self);
        if let Some(directory) = spool.as_ref().map(|spool| spool.directory())
            && let Err(error) = std::fs::remove_dir_all(directory)
        {
            tracing::warn!("cannot delete the spool {}: {error}", directory.display());
        }
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        let log = &self.writer.log;
        log.close(Diagnostic::new(format!("the stream <{}> has been withdrawn", log.iri)));
        self.catalog.remove(&log.iri);
    }
}
