//! Takes one output's reports from the store to its receiver, and notes what became of each.

use super::{Failure, Output, OutputHandle};
use crate::entry::Entry;
use crate::registration::Encoding;
use crate::store::{OutputId, Readership, Store};
use eywa_model::Diagnostic;
use std::time::Duration;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// A receiver that asks for a longer pause is tried again after this long all the same.
const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);

pub(super) struct Courier<'a> {
    store: &'a Store,
    entry: &'a Entry,
    handle: &'a OutputHandle,
    id: OutputId,
    /// The pause after the next failure.
    pause: Duration,
    /// The count of lost reports when it was last read.
    lost: Option<u64>,
}

/// A failure that may pass with time, of the receiver or of the store.
struct Setback {
    why: String,
    after: Option<Duration>,
}

impl<'a> Courier<'a> {
    pub fn new(store: &'a Store, entry: &'a Entry, position: usize) -> Self {
        let (handle, id) = (&entry.outputs[position], OutputId { query: entry.id, position });
        Self { store, entry, handle, id, pause: FIRST_RETRY, lost: None }
    }

    /// Never ends, since even a query that has finished may have reports to send again.
    pub async fn run(mut self, mut output: impl Output) {
        let mut stored = self.entry.stored.subscribe();
        loop {
            let seen = self.entry.last_number();
            match self.send_some(&mut output).await {
                Ok(true) => {}
                Ok(false) => tokio::select! {
                    biased;
                    () = self.handle.queued.notified() => {}
                    _ = stored.wait_for(|at| at.is_some_and(|at| at.last_number > seen)) => {}
                },
                Err(setback) => self.rest(setback).await,
            }
        }
    }

    /// Sends a report that is queued again, or else a page of pending ones. Says if there were any.
    async fn send_some(&mut self, output: &mut impl Output) -> Result<bool, Setback> {
        let deliveries = self.store.deliveries(self.id.query).await?;
        let delivery = deliveries.into_iter().nth(self.id.position).unwrap_or_default();
        self.log_losses(delivery.lost);
        if delivery.queued > 0 {
            return self.send_queued(output).await;
        }
        if delivery.pending == 0 {
            self.recover();
            return Ok(false);
        }
        let encoding = self.entry.registration.format.unwrap_or(Encoding::Json);
        let page = self.store.reports(self.id.query, delivery.handled, Readership::Outputs).await?;
        let (numbers, messages): (Vec<_>, Vec<_>) =
            self.entry.encode(page, encoding)?.into_iter().unzip();
        let messages: Vec<_> = messages.iter().map(String::as_str).collect();
        let mut next = 0;
        while next < messages.len() {
            next += match output.send(&messages[next..]).await {
                Ok(taken) => {
                    self.store.deliver(self.id, &numbers[next..][..taken]).await?;
                    taken
                }
                Err(Failure::Refused(cause)) => {
                    self.store.set_aside(self.id, numbers[next], messages[next], &cause).await?;
                    self.log_refusal(numbers[next], &cause);
                    1
                }
                Err(Failure::Retry { why, after }) => return Err(Setback { why, after }),
            };
            self.recover();
        }
        Ok(next > 0)
    }

    async fn send_queued(&mut self, output: &mut impl Output) -> Result<bool, Setback> {
        let Some((number, message)) = self.store.next_queued(self.id).await? else {
            return Ok(true);
        };
        match output.send(&[&message]).await {
            Ok(_) => self.store.deliver_again(self.id, number).await?,
            Err(Failure::Refused(cause)) => {
                self.store.set_aside_again(self.id, number, &cause).await?;
                self.log_refusal(number, &cause);
            }
            Err(Failure::Retry { why, after }) => return Err(Setback { why, after }),
        }
        self.recover();
        Ok(true)
    }

    /// Shows the failure, and waits until the next attempt is due.
    async fn rest(&mut self, Setback { mut why, after }: Setback) {
        if let Some(after) = after {
            why += &format!(", and asked for a pause of {}s", after.as_secs());
        }
        if self.handle.failure.send_replace(Some(why.clone())).is_none() {
            let (name, target) = (&self.entry.heading.name, &self.handle.target);
            tracing::warn!("{name}: will try {target} again: {why}");
        }
        tokio::time::sleep(after.unwrap_or_default().clamp(self.pause, LONGEST_PAUSE)).await;
        self.pause = (self.pause * 2).min(LAST_RETRY);
    }

    fn recover(&mut self) {
        self.pause = FIRST_RETRY;
        self.handle.failure.send_replace(None);
    }

    fn log_refusal(&self, number: u64, cause: &str) {
        let (name, target) = (&self.entry.heading.name, &self.handle.target);
        tracing::error!(
            "{name}: report {number} for {target} is set aside, see `eywa resend`: {cause}"
        );
    }

    fn log_losses(&mut self, lost: u64) {
        let new = self.lost.replace(lost).map_or(0, |before| lost.saturating_sub(before));
        if new > 0 {
            let (name, target) = (&self.entry.heading.name, &self.handle.target);
            tracing::error!("{name}: {new} reports were too old to keep for {target}");
        }
    }
}

impl From<Diagnostic> for Setback {
    fn from(error: Diagnostic) -> Self {
        Self { why: error.message, after: None }
    }
}
