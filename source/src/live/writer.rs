//! Gathers a live stream's rows for one commit, then stamps, numbers and counts them.

use super::log::LiveLog;
use super::timeline::{FAR_AHEAD, Timeline, Timing};
use eywa_input::Derived;
use eywa_link::Throttle;
use eywa_model::{Diagnostic, POSITION, Result, Rows, Time, TimedRows, Value};
use std::sync::Arc;

pub(super) struct Writer {
    pub log: Arc<LiveLog>,
    derived: Option<Derived>,
    rows: Rows,
    elements: Vec<Element>,
    told: Option<Time>,
    late_warnings: Throttle,
    ahead_warnings: Throttle,
}

/// The rows of one position.
struct Element {
    time: Option<Time>,
    arrived: Time,
    /// The index after its last row.
    end: usize,
}

impl Writer {
    pub fn new(log: Arc<LiveLog>, derived: Option<Derived>) -> Self {
        let (rows, elements) = (Rows::new(log.width), Vec::new());
        let (late_warnings, ahead_warnings) = Default::default();
        Self { log, derived, rows, elements, told: None, late_warnings, ahead_warnings }
    }

    /// Takes the cells of one or more whole rows, which share a position.
    pub fn push(&mut self, time: Option<Time>, cells: &mut [Value]) -> Result<()> {
        let width = self.log.width;
        if !cells.len().is_multiple_of(width) {
            return Err(self.wrong_width());
        }
        if cells.is_empty() {
            return Ok(());
        }
        for row in cells.chunks_mut(width) {
            self.rows.push(row.iter_mut().map(std::mem::take));
        }
        self.elements.push(Element { time, arrived: Time::now(), end: self.rows.len() });
        Ok(())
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
        let log = self.log.clone();
        let news = !self.elements.is_empty() || self.told.is_some();
        let committed =
            if news || checkpoint.is_some_and(|new| log.checkpoint().as_deref() != Some(new)) {
                log.commit(checkpoint, |timeline, next| self.stamp(timeline, next))
            } else {
                Ok(())
            };
        if ends {
            log.finish();
        }
        committed
    }

    fn stamp(&mut self, timeline: &mut Timeline, next: &mut u64) -> TimedRows {
        let rows = std::mem::replace(&mut self.rows, Rows::new(self.log.width));
        let mut stamped = TimedRows { rows, ..TimedRows::default() };
        for Element { time, arrived, end } in std::mem::take(&mut self.elements) {
            let (time, due) = timeline.admit(self.log.timing, time, arrived);
            self.count(time, due, timeline.clock);
            for index in stamped.len()..end {
                let row = stamped.rows.row_mut(index);
                row[POSITION] = Value::Int(next.cast_signed());
                if let Some(derived) = &self.derived {
                    derived.apply(row, time);
                }
                stamped.times.push(time);
                stamped.late.extend((due > time).then_some((index, due)));
            }
            *next += 1;
        }
        timeline.progress = timeline.progress.max(self.told.take().unwrap_or(Time::START));
        stamped
    }

    fn count(&self, time: Time, due: Time, clock: Time) {
        let LiveLog { iri, counters, .. } = &*self.log;
        counters.rows.add(1);
        counters.lag.set((clock - time).0.max(0).cast_unsigned());
        if due > time {
            let count = counters.late.add(1);
            let hint = match self.log.timing {
                Timing::Clocked { .. } => ", or set clock = \"data\" to feed in history",
                _ => "",
            };
            self.late_warnings.warn(format_args!(
                "a row of <{iri}> for {time} is late: progress was at {due} ({count} so far). \
                 Raise `lateness`{hint}"
            ));
        }
        if time - clock > FAR_AHEAD && self.log.timing != Timing::Told {
            let count = counters.ahead.add(1);
            self.ahead_warnings.warn(format_args!(
                "a row of <{iri}> for {time} is ahead of the clock, {clock}, and waits \
                 ({count} so far). If its time is local time, set `timezone`"
            ));
        }
    }
}
