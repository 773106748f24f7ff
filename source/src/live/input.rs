//! Runs a live input on a thread of its own, and gives its rows to the stream's log.

use super::log::LiveLog;
use super::rejects::Rejects;
use super::writer::Writer;
use crate::mailbox::spawn;
use eywa_input::{Contact, Derived, Envelope, Live, LiveInput, RowSink};
use eywa_model::{Diagnostic, Result, Time, Value};
use std::sync::Arc;
use std::time::Duration;

/// How long an input rests after the spool could not take its rows.
const RETRY: Duration = Duration::from_secs(1);

struct Sink {
    writer: Writer,
    rejects: Rejects,
    /// The input was told that the spool failed.
    refused: bool,
}

/// Opens the input and starts reading it.
pub(crate) fn start_input(log: &Arc<LiveLog>, live: Live, derived: Derived) -> Result<()> {
    let input = live.open(log.checkpoint().as_deref())?;
    let rejects = Rejects::new(log.segments.as_ref().map(|files| files.directory().to_owned()));
    let sink = Sink { writer: Writer::new(log.clone(), Some(derived)), rejects, refused: false };
    spawn("eywa-input", move || sink.run(&live, input))
}

/// Leaves the input alone until a work function reads the stream.
pub(crate) fn start_input_when_read(log: &Arc<LiveLog>, live: Live, derived: Derived) {
    let weak = Arc::downgrade(log);
    *log.starter.lock() = Some(Box::new(move || {
        if let Some(log) = weak.upgrade()
            && let Err(error) = start_input(&log, live, derived)
        {
            log.close(error);
        }
    }));
}

impl Sink {
    fn run(mut self, live: &Live, input: Box<dyn LiveInput>) {
        let log = self.writer.log.clone();
        let mut outcome = input.run(&mut self);
        while outcome.is_err() && std::mem::take(&mut self.refused) && !log.is_closed() {
            std::thread::sleep(RETRY);
            outcome = live.open(log.checkpoint().as_deref()).and_then(|input| input.run(&mut self));
        }
        if log.is_closed() {
            return;
        }
        if outcome.is_ok() {
            self.writer.progress(Time::END);
        }
        // A failure of the spool has been logged, and shows in the reports.
        self.writer.commit(None).ok();
        if let Err(error) = outcome {
            tracing::error!("the input of <{}> has stopped: {error}", log.iri);
            log.close(error);
        }
    }
}

impl RowSink for Sink {
    fn push(&mut self, time: Option<Time>, row: &mut [Value], _: Envelope<'_>) -> Result<()> {
        self.writer.push(time, row)
    }

    /// Only a sender that waits for an acknowledgement can do anything about a failure.
    fn commit(&mut self, checkpoint: Option<&[u8]>, durable: bool) -> Result<()> {
        let committed = self.writer.commit(checkpoint);
        self.refused = durable && committed.is_err();
        if durable { committed } else { Ok(()) }
    }

    fn reject(&mut self, raw: &[u8], why: Diagnostic, _: Envelope<'_>) {
        let LiveLog { iri, counters, .. } = &*self.writer.log;
        self.rejects.keep(iri, raw, &why, counters.rejected.add(1));
    }

    fn is_temporary(&self) -> bool {
        self.writer.log.segments.is_none()
    }

    fn contact(&mut self, _: Contact) {}

    fn ping_with(&mut self, _: Box<dyn Fn() + Send + Sync>) {}

    fn is_closed(&self) -> bool {
        self.writer.log.is_closed()
    }
}
