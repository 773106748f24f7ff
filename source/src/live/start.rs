//! Where in a live stream's log a work function begins, and what it has missed.

use super::log::LiveLog;
use super::reader::LiveReader;
use super::watermark::Timing;
use crate::spool::{Reach, SpoolView};
use crate::stream::{ReadPlan, Start, StreamCondition, StreamLog, StreamReader};
use eywa_model::{Cursor, Pace, Result, StreamWork, Time};
use std::sync::Arc;

impl LiveLog {
    /// The last known position before all rows that `work` wants. If some of those may be gone, the
    /// first position that is kept, and how far the rows before it reach.
    fn locate(&self, work: &StreamWork, from: Time) -> (u64, Option<Reach>) {
        let since = if work.history { Time::START } else { work.since };
        let tail = self.tail.lock();
        // Only history goes back to the rows of another process.
        let floor = if work.history { tail.floor } else { tail.floor.max(tail.own_from) };
        let spooled = self.spool.get().into_iter().flat_map(SpoolView::starts);
        let spooled =
            spooled.filter(|(position, _)| *position < tail.first().min(tail.spooled_until));
        let mut oldest = (tail.next, None);
        for (position, earlier) in spooled.chain(tail.starts()).rev() {
            if position <= floor {
                let is_gone = position == tail.origin && earlier.concerns(since, from);
                return (floor, (is_gone && tail.rewind.is_none()).then_some(earlier));
            } else if !earlier.concerns(since, from) {
                return (position, None);
            }
            oldest = (position, Some(earlier));
        }
        oldest
    }

    /// Takes back what a cursor has seen and the log has since lost, so that it skips none of the
    /// new rows that got those positions.
    fn mend(&self, start: &mut Start) {
        let end = self.spool.get().and_then(|spool| spool.end_of_run(start.cursor.opened));
        let tail = self.tail.lock();
        let (end, Cursor { replay, flushed, next, .. }) = (end.unwrap_or(tail.next), start.cursor);
        if next > end {
            start.cursor = Cursor {
                replay: replay.min(end),
                flushed: flushed.min(end),
                next: end,
                ..start.cursor
            };
            start.dropped = next - end;
        }
    }
}

impl StreamLog for LiveLog {
    fn pace(&self) -> Pace {
        self.timing.pace()
    }

    fn clock(&self) -> Time {
        self.read_clock().stamp
    }

    fn can_be_late(&self) -> bool {
        self.timing != Timing::Arrival
    }

    fn start(&self, work: &StreamWork) -> Result<Start> {
        self.borrow_spool(work.history);
        let is_confirmed = self.timing == Timing::Confirmed && !work.history;
        let from = if is_confirmed { work.from.max(work.since) } else { work.from };
        let (position, gone) = self.locate(work, from);
        let mut start = Start { from, ..Start::new(work, self.id.into(), position) };
        if work.resume.is_some_and(|old| old.next > 0 && old.incarnation as u32 == self.id) {
            // With a cursor, the reader counts the rows that are gone.
            self.mend(&mut start);
        } else if let Some(gone) = gone {
            start.whole_from = gone.due.next();
            start.dropped = start.dropped.max((!work.history || work.resume.is_some()).into());
        }
        let tail = self.tail.lock();
        start.lacks_rows_before(start.whole_from.max(tail.begun), work);
        start.is_at_hand = start.cursor.replay >= tail.first();
        start.cursor.opened = self.opened;
        Ok(start)
    }

    fn read(self: Arc<Self>, plan: &ReadPlan) -> Result<Box<dyn StreamReader>> {
        let reader = LiveReader::new(self.clone(), plan);
        let starter = self.starter.lock().take();
        starter.into_iter().for_each(|start_input| start_input());
        Ok(Box::new(reader))
    }

    fn condition(&self) -> StreamCondition {
        let tail = self.tail.lock();
        StreamCondition {
            outage: tail.outage.clone().or_else(|| tail.cut.clone()),
            problem: tail.problem.clone(),
            failure: tail.closed.clone().filter(|_| tail.has_failed),
            rewound: tail.rewind.map(|rewind| rewind.time),
        }
    }

    fn recent(&self) -> u64 {
        self.tail.lock().recent
    }

    fn pin_progress(&self) {
        self.pin();
    }

    fn waits_for_readers(&self) -> bool {
        self.until_read
    }
}
