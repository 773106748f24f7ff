//! Reading a live stream's log: from the spool until the tail is reached, then from the tail, and
//! at its end progress alone.

use super::history::History;
use super::log::LiveLog;
use super::tail::Commit;
use super::watermark::Timing;
use crate::spool::{SpoolReader, SpoolView};
use crate::stream::{LogStretch, ReadOutcome, ReadPlan, StreamReader};
use eywa_model::{Duration, Result, Time};
use std::sync::Arc;

/// A wait for the clock is cut into pieces, since the clock may be set meanwhile.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// How many commits a survey of history takes, before other work gets its turn.
const SURVEYED_AT_ONCE: usize = 2048;
/// Small commits of history are joined to stretches of about this many bytes.
const JOINED_BYTES: usize = 128 << 10;

pub(super) struct LiveReader {
    log: Arc<LiveLog>,
    id: u64,
    position: u64,
    told: Time,
    spool: Option<SpoolReader>,
    /// The commit after `position`, if it has been fetched and not given.
    ahead: Option<Commit>,
    history: Option<History>,
}

impl LiveReader {
    pub fn new(log: Arc<LiveLog>, plan: &ReadPlan) -> Self {
        let mut tail = log.tail.lock();
        let position = plan.position.max(tail.origin);
        let id = tail.readers.last_key_value().map_or(0, |(last, _)| last + 1);
        tail.readers.insert(id, position);
        drop(tail);
        let history = plan.history.map(|since| History::new(position, since, plan.from));
        let spool = log.spool.get().map(SpoolView::reader);
        Self { log, id, position, told: Time::START, spool, ahead: None, history }
    }

    /// The first commit that ends after `position`. With `skims`, it may lack its punctual rows.
    fn fetch(&mut self, position: u64, skims: bool) -> Result<Option<Commit>> {
        let tail = self.log.tail.lock();
        let (limit, held) = (tail.first().min(tail.spooled_until), tail.after(position));
        drop(tail);
        let Some(spool) = &mut self.spool else { return Ok(held) };
        if position >= limit {
            spool.rest();
            return Ok(held);
        }
        let found = if skims { spool.skim(position) } else { spool.read(position) }?;
        let found = found.filter(|(head, _)| head.first < limit);
        // What lies before a spooled commit reaches no further than the commit itself.
        Ok(found.map(|(head, rows)| Commit::new(&head, head.reach, rows)).or(held))
    }

    /// Moves past a commit, and gives its stretch with what was lost before it.
    fn take(&mut self, Commit { first, next, earlier, mut stretch }: Commit) -> Arc<LogStretch> {
        if first > self.position {
            let own = Arc::make_mut(&mut stretch);
            (own.lost, own.lost_reach) = (self.position..first, earlier);
            if self.log.timing == Timing::Confirmed {
                let after = own.chunk.rows.times.first().unwrap_or(&own.chunk.progress);
                own.lost_reach.due = *after - Duration(1);
            }
        }
        self.position = self.position.max(next);
        stretch
    }

    fn give(&mut self, stretch: Arc<LogStretch>) -> ReadOutcome {
        // After a gap, time may have started anew.
        let told = if stretch.gap.is_some() { Time::START } else { self.told };
        self.told = told.max(stretch.chunk.progress);
        self.log.tail.lock().readers.insert(self.id, self.position);
        self.log.room.notify();
        ReadOutcome::Read(stretch)
    }

    /// Takes the survey of history a little further. Returns whether there is more of it to do.
    fn survey(&mut self) -> Result<bool> {
        for _ in 0..SURVEYED_AT_ONCE {
            let Some(at) = self.history.as_ref().and_then(|history| history.surveyed) else {
                return Ok(false);
            };
            let commit = self.fetch(at, true)?;
            if let Some(history) = &mut self.history {
                match commit.filter(|commit| commit.stretch.arrived < history.since) {
                    Some(commit) => history.survey(&commit),
                    None => history.surveyed = None,
                }
            }
        }
        Ok(true)
    }

    /// A stretch of history that begins with `commit`.
    fn history_from(&mut self, commit: Commit, since: Time) -> Result<LogStretch> {
        let mut stretch = Arc::unwrap_or_clone(self.take(commit));
        let mut bytes = stretch.chunk.rows.memory();
        while bytes < JOINED_BYTES && stretch.gap.is_none() {
            self.ahead = self.fetch(self.position, false)?;
            let follows = |next: &mut Commit| {
                next.first == self.position
                    && next.stretch.gap.is_none()
                    && next.stretch.arrived < since
            };
            let Some(commit) = self.ahead.take_if(follows) else { break };
            let more = self.take(commit);
            stretch.chunk.rows.append(&more.chunk.rows);
            stretch.chunk.progress = more.chunk.progress;
            bytes += more.chunk.rows.memory() + size_of::<Time>();
        }
        self.history.iter_mut().for_each(|history| history.admit(&mut stretch, self.position));
        Ok(stretch)
    }
}

impl StreamReader for LiveReader {
    fn next(&mut self, wake: Option<Time>) -> Result<ReadOutcome> {
        if self.survey()? {
            return Ok(ReadOutcome::Wait(Some(eywa_clock::instant())));
        }
        let tail = self.log.tail.lock();
        let (next, earlier, progress) = (tail.next, tail.reach, tail.progress);
        let closed = tail.closed.clone().map(|why| (why, tail.is_replaced));
        drop(tail);
        let commit = match self.ahead.take() {
            None => self.fetch(self.position, false)?,
            ahead => ahead,
        };
        if let Some(commit) = commit {
            self.history.take_if(|history| commit.stretch.arrived >= history.since);
            let stretch = match self.history.as_ref().map(|history| history.since) {
                Some(since) => Arc::new(self.history_from(commit, since)?),
                None => self.take(commit),
            };
            return Ok(self.give(stretch));
        }
        if self.position < next || progress > self.told || wake.is_some_and(|at| progress > at) {
            let stretch = LogStretch::of_progress(self.log.width, progress);
            let stretch = self.take(Commit { first: next, next, earlier, stretch });
            return Ok(self.give(stretch));
        }
        self.history.take_if(|history| self.log.read_clock().stamp >= history.since);
        match closed {
            Some((_, true)) => return Ok(ReadOutcome::Wait(None)),
            Some((why, false)) => return Err(why),
            None => {}
        }
        let wait = wake.and_then(|time| self.log.advance(time));
        Ok(ReadOutcome::Wait(
            wait.map(|wait| eywa_clock::instant() + wait.min(LONGEST_WAIT).to_std()),
        ))
    }

    fn position(&self) -> u64 {
        self.position
    }

    fn is_in_history(&self) -> bool {
        self.history.is_some()
    }
}

impl Drop for LiveReader {
    fn drop(&mut self) {
        self.log.tail.lock().readers.remove(&self.id);
        self.log.room.notify();
    }
}
