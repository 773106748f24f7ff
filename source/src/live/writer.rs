//! Gathers a live stream's rows for one commit.

use super::arrivals::Arrivals;
use super::clock::ClockReading;
use super::log::LiveLog;
use eywa_input::Envelope;
use eywa_model::{Diagnostic, Result, Time, Value};
use std::sync::Arc;

/// A stream has a problem once this many messages in a row were rejected.
const ALL_REJECTED: u32 = 10;

pub(super) struct RowWriter {
    pub log: Arc<LiveLog>,
    arrivals: Arrivals,
    told: Option<Time>,
    /// The clock when the first row of this commit came.
    clock: Option<ClockReading>,
    /// How many more rejections in a row make a problem. At first one does, since all have been.
    patience: u32,
    /// The next row has lost a cell, and so does not end a run of rejections.
    has_lost_cell: bool,
}

impl RowWriter {
    pub fn new(log: Arc<LiveLog>) -> Self {
        Self {
            arrivals: Arrivals::new(log.width),
            log,
            told: None,
            clock: None,
            patience: 1,
            has_lost_cell: false,
        }
    }

    /// Takes the cells of one or more whole rows, which share a position, or says why it does not.
    pub fn push(
        &mut self,
        time: Option<Time>,
        cells: &mut [Value],
        from: Envelope<'_>,
    ) -> Result<()> {
        let is_whole = !std::mem::take(&mut self.has_lost_cell);
        if !cells.len().is_multiple_of(self.log.width) {
            return Err(self.wrong_width());
        }
        // History has the retained messages up to its own end.
        let is_known = || {
            self.log
                .tail
                .lock()
                .history_reach
                .is_some_and(|reach| time.is_some_and(|time| time <= reach.due))
        };
        if cells.is_empty() || (from.retained && is_known()) {
            return Ok(());
        }
        if let Some(time) = time.filter(|_| self.log.timing.follows_rows()) {
            let clock = self.clock.get_or_insert_with(|| self.log.read_clock());
            if !from.retained && clock.is_informed_by(time) {
                *clock = self.log.clock.lock().witness(time);
            }
            clock.refusal(time).map_or(Ok(()), Err)?;
        }
        self.arrivals.push(time, from.retained, cells);
        if is_whole && std::mem::replace(&mut self.patience, ALL_REJECTED) == 0 {
            self.log.set_rejection(None);
        }
        Ok(())
    }

    /// Logs, counts and keeps a message that is no row.
    pub fn reject(&mut self, raw: &[u8], why: &Diagnostic, from: Envelope<'_>) {
        self.count_rejection(raw, why, from, "were rejected");
    }

    /// Does the same for the text of the next row, which has lost a cell.
    pub fn reject_cell(&mut self, raw: &[u8], why: &Diagnostic, from: Envelope<'_>) {
        let message = format!("{}, so its row is taken without it", why.message);
        let why = Diagnostic { message, ..why.clone() };
        self.count_rejection(raw, &why, from, "were rejected, in whole or in part");
        self.has_lost_cell = true;
    }

    fn count_rejection(&mut self, raw: &[u8], why: &Diagnostic, from: Envelope<'_>, fate: &str) {
        self.log.rejects.keep(raw, why, from.topic);
        if self.patience == 1 {
            let message = format!("all its latest messages {fate}: {}", why.message);
            self.log.set_rejection(Some(Diagnostic { message, ..why.clone() }));
        }
        self.patience = self.patience.saturating_sub(1);
    }

    pub fn wrong_width(&self) -> Diagnostic {
        Diagnostic::new(format!("a row of <{}> has {} cells", self.log.iri, self.log.width))
            .help("give a cell for each column of the table, the position included")
    }

    /// Promises, with the next commit, that no later row is before `time`.
    pub fn progress(&mut self, time: Time) {
        self.told = self.told.max(Some(time));
    }

    pub fn commit(&mut self, checkpoint: Option<&[u8]>) -> Result<()> {
        let ends = self.told.take_if(|told| *told == Time::END).is_some();
        self.clock = None;
        let is_news = !self.arrivals.elements.is_empty()
            || self.told.is_some()
            || checkpoint.is_some_and(|new| self.log.checkpoint().as_deref() != Some(new));
        let mut committed = Ok(());
        if is_news {
            let arrivals = std::mem::replace(&mut self.arrivals, Arrivals::new(self.log.width));
            committed = self.log.commit(arrivals, self.told.take(), checkpoint);
        }
        if ends {
            self.log.finish();
        }
        committed
    }
}
