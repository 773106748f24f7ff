//! Runs a live input on a thread of its own, and gives its rows to the stream's log.

use super::log::LiveLog;
use super::writer::RowWriter;
use crate::mailbox::spawn;
use eywa_input::{Contact, Envelope, LiveInput, RowSink};
use eywa_model::{Diagnostic, Result, Time, Value};
use std::sync::Arc;
use std::time::Duration;

/// How long an input rests after the spool could not take its rows.
const RETRY: Duration = Duration::from_secs(1);
/// How often the stream's clock is read, so that a pause of the process shows.
const TICK: Duration = Duration::from_millis(500);
/// How long a node that closes waits for its inputs.
const FAREWELL: Duration = Duration::from_secs(3);

/// Opens an input, which goes on from the checkpoint that it is given.
pub type OpenInput = Box<dyn FnMut(Option<&[u8]>) -> Result<Box<dyn LiveInput>> + Send>;

struct InputSink {
    writer: RowWriter,
    /// The input was told that the spool failed.
    refused: bool,
}

/// Opens the input and starts reading it.
pub(crate) fn start_input(log: &Arc<LiveLog>, mut open: OpenInput) -> Result<()> {
    let input = open(log.checkpoint().as_deref())?;
    let sink = InputSink { writer: RowWriter::new(log.clone()), refused: false };
    let (running, input_end) = eywa_clock::channel();
    *log.input_end.lock() = Some(input_end);
    let log = log.clone();
    spawn("eywa-time", move || {
        while log.keep_time().is_ok() {
            eywa_clock::sleep(TICK);
        }
    })?;
    spawn("eywa-input", move || {
        sink.run(open, input);
        drop(running);
    })
}

/// Gives the inputs of closed logs a moment to end their sessions at their servers, which would
/// otherwise keep rows for nobody. A log with a spool will be back for them.
pub(crate) fn await_farewells(logs: &[Arc<LiveLog>]) {
    await_inputs(logs.iter().filter(|log| !log.has_own_spool && log.ping.lock().is_some()));
}

/// Closes logs that others may be about to replace, and waits until their inputs have let go of
/// their ports and sessions. Their readers wait.
pub(crate) fn stop_for_edit(logs: &[Arc<LiveLog>]) {
    for log in logs {
        log.tail.lock().is_replaced = true;
        log.close(Diagnostic::new(format!("the stream <{}> has been withdrawn", log.iri)));
    }
    await_inputs(logs.iter());
}

fn await_inputs<'a>(logs: impl Iterator<Item = &'a Arc<LiveLog>>) {
    let deadline = eywa_clock::instant() + FAREWELL;
    for log in logs {
        // The answer to the ping wakes the input.
        log.ping.lock().iter().for_each(|ping| ping());
        let input_end = log.input_end.lock().take();
        if let Some(input_end) = input_end {
            input_end.recv_until(Some(deadline)).ok();
        }
    }
}

/// Leaves the input alone until a work function reads the stream.
pub(crate) fn start_input_when_read(log: &Arc<LiveLog>, open: OpenInput) {
    let weak = Arc::downgrade(log);
    *log.starter.lock() = Some(Box::new(move || {
        if let Some(log) = weak.upgrade()
            && let Err(error) = start_input(&log, open).or_else(|error| log.follow_spool(error))
        {
            log.close(error);
        }
    }));
}

impl InputSink {
    fn run(mut self, mut open: OpenInput, input: Box<dyn LiveInput>) {
        let log = self.writer.log.clone();
        let mut outcome = input.run(&mut self);
        while outcome.is_err() && std::mem::take(&mut self.refused) && !log.is_closed() {
            eywa_clock::sleep(RETRY);
            outcome = open(log.checkpoint().as_deref()).and_then(|input| input.run(&mut self));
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
            log.fail(error);
        }
    }
}

impl RowSink for InputSink {
    fn push(&mut self, time: Option<Time>, row: &mut [Value], from: Envelope<'_>) -> Result<()> {
        self.writer.push(time, row, from)
    }

    /// Only a sender that waits for an acknowledgement can do anything about a failure.
    fn commit(&mut self, checkpoint: Option<&[u8]>, durable: bool) -> Result<()> {
        let committed = self.writer.commit(checkpoint);
        self.refused = durable && committed.is_err();
        if durable { committed } else { Ok(()) }
    }

    fn reject(&mut self, raw: &[u8], why: Diagnostic, from: Envelope<'_>) {
        self.writer.reject(raw, &why, from);
    }

    fn reject_cell(&mut self, raw: &[u8], why: Diagnostic, from: Envelope<'_>) {
        self.writer.reject_cell(raw, &why, from);
    }

    fn contact(&mut self, news: Contact) {
        self.writer.log.contact(news);
    }

    fn ping_with(&mut self, ping: Box<dyn Fn() + Send + Sync>) {
        *self.writer.log.ping.lock() = Some(ping);
    }

    fn is_temporary(&self) -> bool {
        !self.writer.log.has_own_spool
    }

    fn is_closed(&self) -> bool {
        self.writer.log.is_closed()
    }
}
