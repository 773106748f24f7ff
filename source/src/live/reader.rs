//! Reading a live stream's log: from the spool until the tail is reached, then from the tail, and
//! at its end progress alone.

use super::log::LiveLog;
use super::tail::Commit;
use super::watermark::Timing;
use crate::spool::{Reach, SpoolReader};
use crate::stream::{Condition, Log, Reader, Start, Step, Stretch};
use eywa_model::{Cursor, Duration, Pace, Result, StreamWork, Time};
use std::sync::Arc;

/// A wait for the clock is cut into pieces, since the clock may be set meanwhile.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

struct LiveReader {
    log: Arc<LiveLog>,
    id: u64,
    position: u64,
    told: Time,
    spool: Option<SpoolReader>,
}

impl LiveLog {
    /// A position before all kept rows that arrived at `since` or later. If others may be gone,
    /// also how far those reach.
    fn position_since(&self, since: Time) -> Result<(u64, Reach)> {
        let tail = self.tail.lock();
        let floor = tail.rewind.map_or(self.origin, |rewind| rewind.position.max(self.origin));
        let spooled = || Some(self.segments.as_ref()?.before(since)?).filter(|at| *at >= floor);
        if let Some(position) = tail.arrived_since(since).or_else(spooled) {
            return Ok((position, Reach::default()));
        }
        let (first, earlier) = (tail.first(), tail.earlier());
        drop(tail);
        let spool = self.spool_reader().filter(|_| first > floor);
        let oldest = spool.map(|mut spool| spool.read(floor)).transpose()?.flatten();
        let oldest = oldest.filter(|(head, _)| head.first < first);
        Ok(oldest.map_or((first, earlier), |(head, _)| (head.first, head.earlier)))
    }

    fn spool_reader(&self) -> Option<SpoolReader> {
        Some(SpoolReader::new(self.segments.clone()?, self.incarnation, self.width))
    }
}

impl Log for LiveLog {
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
        let (position, gone) = self.position_since(work.since)?;
        let mut start = Start::new(work, self.incarnation, position)?;
        if self.timing == Timing::Confirmed {
            start.from = start.from.max(work.since);
        }
        // One row stands for those that are gone. With a cursor, the reader counts them itself.
        if work.resume.is_none_or(|old| old.next == 0) && gone.concerns(start.since, start.from) {
            start.dropped = start.dropped.max(1);
        }
        let next = self.tail.lock().next;
        if start.cursor.next <= next {
            return Ok(start);
        }
        // The client has seen rows that the spool has since lost.
        let cursor = Cursor { replay: start.cursor.replay.min(next), next, ..start.cursor };
        Ok(Start { cursor, dropped: start.cursor.next - next, ..start })
    }

    fn read(self: Arc<Self>, position: u64, _: Time, _: &[bool]) -> Result<Box<dyn Reader>> {
        let position = position.max(self.origin);
        let mut tail = self.tail.lock();
        let id = tail.readers.last_key_value().map_or(0, |(last, _)| last + 1);
        tail.readers.insert(id, position);
        drop(tail);
        let starter = self.starter.lock().take();
        if let Some(start_input) = starter {
            start_input();
        }
        let spool = self.spool_reader();
        Ok(Box::new(LiveReader { log: self, id, position, told: Time::START, spool }))
    }

    fn condition(&self) -> Condition {
        let tail = self.tail.lock();
        Condition {
            outage: tail.outage.clone().or_else(|| tail.cut.clone()),
            problem: tail.problem.clone(),
            failure: tail.closed.clone().filter(|_| tail.has_failed),
            rewound: tail.rewind.map(|rewind| rewind.time),
        }
    }

    fn waits_for_readers(&self) -> bool {
        self.until_read
    }
}

impl LiveReader {
    /// The next commit from the spool that lies before the tail, which begins at `limit`.
    fn spooled(&mut self, limit: u64) -> Result<Option<Commit>> {
        let Some(spool) = &mut self.spool else { return Ok(None) };
        if self.position >= limit {
            spool.rest();
            return Ok(None);
        }
        let found = spool.read(self.position)?.filter(|(head, _)| head.first < limit);
        Ok(found.map(|(head, rows)| Commit::new(&head, rows)))
    }

    fn take(&mut self, Commit { first, next, mut stretch, .. }: Commit) -> Step {
        if first > self.position {
            let (chunk, lost) = (stretch.chunk.clone(), self.position..first);
            let lost_before = match self.log.timing {
                Timing::Confirmed => chunk.rows.times.first().copied().unwrap_or(chunk.progress),
                _ => Time::END,
            };
            stretch = Arc::new(Stretch { chunk, lost, lost_before, ..*stretch });
        }
        self.position = self.position.max(next);
        // After a gap, time may have started anew.
        let told = if stretch.gap.is_some() { Time::START } else { self.told };
        self.told = told.max(stretch.chunk.progress);
        self.log.tail.lock().readers.insert(self.id, self.position);
        self.log.room.notify();
        Step::Read(stretch)
    }
}

impl Reader for LiveReader {
    fn next(&mut self, wake: Option<Time>) -> Result<Step> {
        let tail = self.log.tail.lock();
        let (first, next, progress) = (tail.first(), tail.next, tail.progress);
        let (held, closed) = (tail.after(self.position), tail.closed.clone());
        drop(tail);
        if let Some(commit) = self.spooled(first)?.or(held) {
            return Ok(self.take(commit));
        }
        if self.position < next || progress > self.told || wake.is_some_and(|at| progress > at) {
            let stretch = Stretch::of_progress(self.log.width, progress);
            return Ok(self.take(Commit { first: next, next, earlier: Reach::default(), stretch }));
        }
        if let Some(why) = closed {
            return Err(why);
        }
        let wait = wake.and_then(|time| self.log.advance(time));
        Ok(Step::Wait(wait.map(|wait| eywa_clock::instant() + wait.min(LONGEST_WAIT).to_std())))
    }

    fn position(&self) -> u64 {
        self.position
    }
}

impl Drop for LiveReader {
    fn drop(&mut self) {
        self.log.tail.lock().readers.remove(&self.id);
        self.log.room.notify();
    }
}
