//! Takes one output's reports from the log to its receiver, and notes what became of each.

use super::{DeliveryFailure, OutputHandle, OutputLink, OutputMessage};
use crate::entry::RegistryEntry;
use crate::store::{Delivery, NumberedReport, OutputId, ReportCursor, Store, Tally};
use crate::store::{has_content, is_sendable};
use eywa_model::{Diagnostic, Time};
use futures_util::FutureExt;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// A receiver that asks for a longer pause is tried again after this long all the same.
const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);

const WINDOW: usize = 4096;

struct Courier {
    store: Arc<Store>,
    entry: Arc<RegistryEntry>,
    id: OutputId,
    output: Box<dyn OutputLink>,
    cursor: ReportCursor,
    /// The ledger has this too, unless the store has just failed.
    delivery: Delivery,
    /// The reports in hand, each with how many of its messages are left, and those messages.
    reports: VecDeque<(Tally, usize)>,
    messages: VecDeque<OutputMessage>,
    /// The most messages that are sent together. It narrows to find one that is refused.
    window: usize,
    /// Some message may be queued to be sent again.
    has_queued: bool,
    /// The pause after the next failure.
    pause: Duration,
}

/// A failure that may pass with time, of the receiver or of the store.
struct PassingFailure {
    why: String,
    after: Option<Duration>,
}

/// Runs the query's output at `position`. It never ends, since even a query that has finished may
/// have messages to send again.
pub(crate) async fn deliver(
    store: Arc<Store>,
    entry: Arc<RegistryEntry>,
    position: usize,
    output: Box<dyn OutputLink>,
) {
    let mut ledger = entry.account.ledger.subscribe();
    let begun =
        ledger.wait_for(|at| at.deliveries.get(position).is_some_and(|own| !own.skips_history));
    let Ok(delivery) = begun.await.map(|ledger| ledger.deliveries[position].clone()) else {
        return;
    };
    let (account, handled) = (entry.account.clone(), delivery.handled.sendable);
    let mut courier = Courier {
        id: OutputId { query: account.id, position },
        cursor: ReportCursor::new(store.clone(), account, |at| at.sendable, handled),
        store,
        entry: entry.clone(),
        output,
        delivery,
        reports: VecDeque::new(),
        messages: VecDeque::new(),
        window: WINDOW,
        has_queued: true,
        pause: FIRST_RETRY,
    };
    courier.output.begin(courier.delivery.identity);
    if let Some((columns, report)) = courier.delivery.opening.clone() {
        let (tally, stored_at) = (courier.delivery.handled, report.time);
        courier.take_up(&NumberedReport { tally, stored_at, columns, report });
    }
    let queued = &entry.outputs[position].queued;
    loop {
        courier.has_queued |= queued.notified().now_or_never().is_some();
        if let Err(setback) = courier.send_some().await {
            courier.rest(setback).await;
            continue;
        }
        courier.recover();
        let passed = courier.cursor.passed;
        if !courier.has_queued && courier.reports.is_empty() {
            tokio::select! {
                biased;
                () = queued.notified() => courier.has_queued = true,
                _ = ledger.wait_for(|ledger| ledger.tally.sendable > passed) => {}
            }
        }
    }
}

impl Courier {
    fn handle(&self) -> &OutputHandle {
        &self.entry.outputs[self.id.position]
    }

    /// Sends a message that is queued again, or else some that are pending.
    async fn send_some(&mut self) -> Result<(), PassingFailure> {
        if self.has_queued
            && let Some(message) = self.store.next_queued(self.id).await?
        {
            return self.offer(&[message]).await.map(drop);
        }
        self.has_queued = false;
        if self.reports.is_empty() {
            self.read().await?;
        }
        let mut settled = 0;
        if !self.messages.is_empty() {
            let mut messages = std::mem::take(&mut self.messages);
            let outcome = self.offer(messages.make_contiguous()).await;
            self.messages = messages;
            settled = outcome?;
            self.messages.drain(..settled);
        }
        self.settle(settled);
        self.note().await
    }

    /// Sends the first few of some messages. Gives how many are now delivered or set aside.
    async fn offer(&mut self, messages: &[OutputMessage]) -> Result<usize, PassingFailure> {
        let sound = messages.iter().take(self.window).take_while(|own| own.flaw.is_none()).count();
        let outcome = match &messages[0].flaw {
            Some(flaw) => Err(DeliveryFailure::Refused(flaw.clone())),
            None => self.output.send(&messages[..sound]).await,
        };
        match outcome {
            Ok(taken) => {
                let last = &messages[taken.max(1) - 1];
                self.delivery.delivered = self.delivery.delivered.max(last.number);
                self.window = (self.window * 2).min(WINDOW);
                if last.is_resent {
                    self.note().await?;
                    self.store.clear_set_aside(self.id, last).await?;
                }
                Ok(taken)
            }
            Err(DeliveryFailure::Refused(cause)) => {
                self.set_aside(&messages[0], &cause).await.map(|()| 1)
            }
            Err(DeliveryFailure::RefusedAmong(count)) => {
                self.window = (count / 2).max(1);
                Ok(0)
            }
            Err(DeliveryFailure::Retry { why, after }) => Err(PassingFailure { why, after }),
        }
    }

    async fn read(&mut self) -> Result<(), PassingFailure> {
        let registered = self.entry.account.ledger.borrow().position.registered;
        let skips_history = self.entry.registration.skips_history(&*self.output);
        let first = if skips_history { registered } else { Time::START };
        let page = self.cursor.next().await?;
        for mut next in page.into_iter().filter(|next| is_sendable(&next.report)) {
            let had_content = has_content(&next.report);
            next.report.corrections.retain(|correction| correction.time >= first);
            match had_content && !has_content(&next.report) {
                true => self.reports.push_back((next.tally, 0)),
                false => self.take_up(&next),
            }
        }
        if self.reports.is_empty() {
            self.skip_to(self.cursor.passed);
        }
        Ok(())
    }

    fn take_up(&mut self, report: &NumberedReport) {
        let messages = self.output.messages(report);
        self.reports.push_back((report.tally, messages.len()));
        self.messages.extend(messages);
    }

    /// Takes so many messages off their reports, and moves past the reports that have none left.
    fn settle(&mut self, mut messages: usize) {
        while let Some((tally, left)) = self.reports.pop_front() {
            if left > messages {
                return self.reports.push_front((tally, left - messages));
            }
            messages -= left;
            self.skip_to(tally.sendable.saturating_sub(1));
            (self.delivery.handled, self.delivery.opening) = (tally, None);
        }
    }

    /// Counts as lost the reports up to here that it has not come upon.
    fn skip_to(&mut self, sendable: u64) {
        let lost = sendable.saturating_sub(self.delivery.handled.sendable);
        if lost > 0 {
            self.delivery.handled.sendable = sendable;
            self.lose(lost);
        }
    }

    fn lose(&mut self, lost: u64) {
        self.delivery.lost += lost;
        let (name, target) = (&self.entry.heading.name, &self.handle().target);
        tracing::error!("{name}: {lost} reports for {target} are no longer kept");
    }

    /// Brings the ledger up to date.
    async fn note(&mut self) -> Result<(), PassingFailure> {
        let noted = self.entry.account.ledger.borrow().deliveries.get(self.id.position).cloned();
        if noted.is_some_and(|noted| noted != self.delivery) {
            self.store.deliver(self.id, self.delivery.clone()).await?;
        }
        Ok(())
    }

    async fn set_aside(
        &mut self,
        message: &OutputMessage,
        cause: &str,
    ) -> Result<(), PassingFailure> {
        let evicted = self.store.set_aside(self.id, message, cause).await?;
        if evicted > 0 {
            self.lose(evicted);
        }
        let (name, target, number) =
            (&self.entry.heading.name, &self.handle().target, message.number);
        tracing::error!("{name}: report {number} for {target} is set aside: {cause}");
        Ok(())
    }

    /// Shows the failure, and waits until the next attempt is due.
    async fn rest(&mut self, PassingFailure { mut why, after }: PassingFailure) {
        if let Some(after) = after {
            why += &format!(", and asked for a pause of {}s", after.as_secs());
        }
        if self.handle().failure.send_replace(Some(why.clone())).is_none() {
            let (name, target) = (&self.entry.heading.name, &self.handle().target);
            tracing::warn!("{name}: will try {target} again: {why}");
        }
        tokio::time::sleep(after.unwrap_or_default().clamp(self.pause, LONGEST_PAUSE)).await;
        self.pause = (self.pause * 2).min(LAST_RETRY);
    }

    fn recover(&mut self) {
        self.pause = FIRST_RETRY;
        self.handle().failure.send_replace(None);
    }
}

impl From<Diagnostic> for PassingFailure {
    fn from(error: Diagnostic) -> Self {
        Self { why: error.message, after: None }
    }
}
