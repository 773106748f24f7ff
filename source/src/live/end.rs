//! The writing end of a live stream's log: it gives rows their times and positions, and logs them.

use super::arrivals::{Arrivals, Waiting, elements_of};
use super::clock::{ClockReading, TOLERANCE};
use super::health::StreamHealth;
use super::log::LiveLog;
use super::tail::Commit;
use super::watermark::{Rules, Wait, Watermark};
use crate::figures::Counters;
use crate::spool::{CommitHead, Reach, Rewind, Spool, SpoolHead, SpoolReader, SpoolSettings};
use eywa_input::Deriver;
use eywa_link::Throttle;
use eywa_model::{Diagnostic, Duration, Iri, POSITION, Result, Time, TimedRows, Value};
use std::sync::Arc;
use tempfile::TempDir;

/// Rows that were set aside enter the log in commits of about this many.
const RELEASED_AT_ONCE: usize = 4096;
/// Progress alone is stored once it has moved by as long as the stream has had no row, within
/// these bounds. So an idle stream writes a few times a day.
const IDLE_COMMITS: (Duration, Duration) =
    (Duration::from_secs(600), Duration::from_secs(6 * 3600));

pub(super) struct WritingEnd {
    /// The last commit's.
    pub head: SpoolHead,
    pub watermark: Watermark,
    pub health: StreamHealth,
    clock: ClockReading,
    /// The next commit is stored even if it has only progress, as it is after the clock was set.
    must_store: bool,
    spool: Option<Spool>,
    /// For a stream without a spool, where rows are set aside.
    scratch: Option<(Spool, TempDir)>,
    review: Option<Review>,
    deriver: Option<Deriver>,
    spool_warnings: Throttle,
}

/// A pass over the rows that have been set aside.
struct Review {
    reader: SpoolReader,
    /// The commits from here on hold the rows that it has set aside again.
    until: u64,
    /// How many rows it has yet to find, and the earliest that waits after it.
    unseen: u64,
    earliest: Time,
}

impl WritingEnd {
    pub fn new(
        iri: &Iri,
        head: SpoolHead,
        rules: Rules,
        spool: Option<Spool>,
        counters: &Arc<Counters>,
    ) -> Self {
        let stamp = head.commit.timeline.clock;
        Self {
            watermark: Watermark::new(rules, head.commit.timeline, head.commit.notes.jump),
            health: StreamHealth::new(iri.clone(), rules, counters.clone()),
            clock: ClockReading { now: stamp, stamp, is_proven: false, step: None },
            must_store: false,
            head,
            spool,
            scratch: None,
            review: None,
            deriver: None,
            spool_warnings: Throttle::default(),
        }
    }

    /// Reads the clock, and draws the consequences of a pause or a step.
    pub fn look(&mut self, log: &LiveLog) {
        let before = std::mem::replace(&mut self.clock, log.read_clock());
        self.must_store |= before.step.is_some() && self.clock.step.is_none();
        if log.clock.lock().take_set_back() && self.watermark.is_stranded(self.clock) {
            self.rewind(log, self.clock.now, self.clock.now);
        }
        self.watermark.look(self.clock);
        self.log_gaps(log);
    }

    /// Starts time anew at `time`. The rows so far may lie in the future, so no query gets them again.
    fn rewind(&mut self, log: &LiveLog, time: Time, now: Time) {
        tracing::warn!(
            "the clock has been set back, so the time of <{}> starts anew at {time}",
            log.iri
        );
        self.clock = log.clock.lock().rewind(now);
        self.watermark.rewind(time, now);
        let rewind = Rewind { time: self.watermark.line.progress, position: self.head.commit.next };
        (self.head.rewind, self.head.commit.reach) = (Some(rewind), Reach::NONE);
        self.head.begun = rewind.time;
        log.tail.lock().rewind(rewind);
    }

    pub fn log_gaps(&mut self, log: &LiveLog) {
        for gap in std::mem::take(&mut self.watermark.gaps) {
            self.head.commit.notes.gap = Some(gap);
            // A gap that cannot be stored shows as a lost position.
            self.append(log, TimedRows::new(log.width), 1, None).ok();
        }
    }

    pub fn commit(
        &mut self,
        log: &LiveLog,
        mut arrivals: Arrivals,
        told: Option<Time>,
        checkpoint: Option<&[u8]>,
    ) -> Result<()> {
        // Whoever tells the progress has a clock too, and starts anew when that comes back.
        if let Some(told) = told.filter(|told| self.watermark.line.progress - *told > TOLERANCE) {
            let (first, now) =
                (arrivals.elements.first().and_then(|first| first.time), Time::now());
            if self.watermark.is_beyond(now) && told - now <= TOLERANCE {
                self.rewind(log, first.unwrap_or(told).min(told), now);
            }
        }
        if !arrivals.elements.is_empty() && self.watermark.notice_rows() {
            // Readers must not get these rows together with the outage that they end.
            self.show(log);
            self.log_gaps(log);
        }
        let aside = match log.timing.follows_rows() {
            true => arrivals.set_aside(self.clock),
            false => TimedRows::default(),
        };
        aside.times.iter().for_each(|time| self.health.count_wrong_time(*time, self.clock.now));
        self.log_rows(log, arrivals, aside, told, checkpoint)
    }

    fn log_rows(
        &mut self,
        log: &LiveLog,
        Arrivals { mut rows, elements }: Arrivals,
        aside: TimedRows,
        told: Option<Time>,
        checkpoint: Option<&[u8]>,
    ) -> Result<()> {
        let mut stamped = TimedRows::default();
        for (position, element) in (self.head.commit.next.cast_signed()..).zip(&elements) {
            let admitted = self.watermark.admit(element.time, element.is_retained);
            self.health.count(admitted, self.clock.now);
            for index in element.rows.clone() {
                rows.row_mut(index)[POSITION] = Value::Int(position);
                stamped.times.push(admitted.time);
                stamped
                    .late
                    .extend((admitted.due > admitted.time).then_some((index, admitted.due)));
            }
        }
        stamped.rows = rows.into();
        if let Some(derived) = &log.derived {
            let deriver = self.deriver.get_or_insert_with(|| derived.deriver());
            stamped.rows = deriver.apply(stamped.rows, &stamped.times);
        }
        told.into_iter().for_each(|told| self.watermark.reach(told));
        // A commit is found by its positions, so one that only sets rows aside takes one too.
        let positions = elements.len().max((!aside.is_empty()).into());
        self.head.commit.notes.aside = aside;
        self.append(log, stamped, positions as u64, checkpoint)
    }

    /// Logs a commit that takes so many `positions`. If it cannot be stored they stay empty, and
    /// readers count them as lost.
    fn append(
        &mut self,
        log: &LiveLog,
        rows: TimedRows,
        positions: u64,
        checkpoint: Option<&[u8]>,
    ) -> Result<()> {
        self.head.note_rows(&rows);
        let old_checkpoint = checkpoint.map(|new| self.head.checkpoint.replace(new.into()));
        let head = &mut self.head.commit;
        let (earlier, old_waiting) = (head.reach, head.notes.waiting);
        (head.first, head.next) = (head.next, head.next + positions);
        (head.timeline, head.notes.jump) = (self.watermark.line, self.watermark.jump);
        let dues = rows.times.iter().chain(rows.late.iter().map(|(_, due)| due));
        if let Some(latest) = dues.copied().chain(head.notes.gap.map(|gap| gap.to)).max() {
            head.reach.extend(head.timeline.clock, latest);
        }
        if let Some(&earliest) = head.notes.aside.times.iter().min() {
            let waiting =
                head.notes.waiting.get_or_insert(Waiting { from: head.first, rows: 0, earliest });
            waiting.rows += head.notes.aside.len() as u64;
            waiting.earliest = waiting.earliest.min(earliest);
            self.review
                .iter_mut()
                .for_each(|review| review.earliest = review.earliest.min(earliest));
        }
        let stored = if self.is_worth_storing() { self.store(log, &rows) } else { Ok(()) };

        let recent = self.spool.as_ref().filter(|_| positions > 0).map(Spool::recent);
        let (head, mut tail) = (&mut self.head.commit, log.tail.lock());
        // Even with no rows, the commit after a loss tells when that was.
        let is_news = positions > 0 || head.first > tail.next;
        (tail.next, tail.reach, tail.begun) = (head.next, head.reach, self.head.begun);
        tail.progress = tail.progress.max(head.timeline.progress);
        tail.recent = recent.unwrap_or(tail.recent);
        match stored {
            Ok(()) if is_news => tail.push(Commit::new(head, earlier, rows)),
            Ok(()) => {}
            Err(_) => {
                log.counters.dropped.add(positions);
                head.notes.waiting = old_waiting;
                old_checkpoint.into_iter().for_each(|old| self.head.checkpoint = old);
            }
        }
        (head.notes.gap, head.notes.aside) = Default::default();
        drop(tail);
        log.mailbox.nudge();
        stored
    }

    /// Whether the head says more than that a little time has passed since the one in the spool.
    fn is_worth_storing(&self) -> bool {
        let Some(last) = self.spool.as_ref().map(Spool::last) else { return true };
        let (new, old) = (&self.head.commit, &last.commit);
        self.has_idled()
            || (new.next, &new.notes, &self.head.checkpoint)
                != (old.next, &old.notes, &last.checkpoint)
    }

    /// Whether so much time has passed, or has been skipped, that the next run should know of it.
    fn has_idled(&self) -> bool {
        let Some(last) = self.spool.as_ref().map(Spool::last) else { return false };
        let (new, old) = (self.watermark.line, &last.commit);
        let idle = old.timeline.clock - old.reach.arrived.max(last.opened);
        let interval = idle.clamp(IDLE_COMMITS.0, IDLE_COMMITS.1);
        self.must_store || new.progress - old.timeline.progress >= interval
    }

    fn store(&mut self, log: &LiveLog, rows: &TimedRows) -> Result<()> {
        let has_aside = !self.head.commit.notes.aside.is_empty();
        if self.spool.is_none() && self.scratch.is_none() && has_aside {
            self.scratch = Some(scratch(log, self.head.commit.first)?);
        }
        let scratch = self.scratch.as_mut().filter(|_| has_aside);
        let Some(spool) = self.spool.as_mut().or(scratch.map(|(spool, _)| spool)) else {
            return Ok(());
        };
        self.must_store = false;
        spool.append(&self.head, rows).map_err(|error| {
            let (iri, directory) = (&log.iri, spool.view.directory().display());
            let error = Diagnostic::new(format!("cannot spool <{iri}> in {directory}: {error}"))
                .help("make room on the disk; until then, new rows are dropped");
            self.spool_warnings.warn(&error);
            error
        })
    }

    /// Stores the progress, if the spool has less.
    pub fn pin(&mut self, log: &LiveLog) {
        let stored = self.spool.as_ref().map(|spool| spool.last().commit.timeline.progress);
        if stored.is_some_and(|stored| stored < self.watermark.line.progress) {
            self.store_time(log);
        }
    }

    /// Time goes on though the disk is full, or no report could say that it is.
    fn store_time(&mut self, log: &LiveLog) {
        self.must_store = true;
        self.append(log, TimedRows::new(log.width), 0, None).ok();
    }

    /// Lets a log that has no commit yet go on where a borrowed spool ends.
    pub fn go_on_after(&mut self, log: &LiveLog, spooled: SpoolHead, for_history: bool) {
        let (next, reach, floor) = (spooled.commit.next, spooled.commit.reach, spooled.floor());
        let (own, mut tail) = (&mut self.head, log.tail.lock());
        (own.commit.next, own.commit.reach) = (next, reach);
        (own.begun, own.checkpoint) = (spooled.begun, spooled.checkpoint);
        (tail.next, tail.own_from, tail.spooled_until, tail.reach) = (next, next, next, reach);
        (tail.origin, tail.floor, tail.begun) = (floor, floor, spooled.begun);
        tail.history_reach = for_history.then_some(reach);
    }

    /// Logs a commit of a borrowed spool as it is.
    pub fn copy(&mut self, log: &LiveLog, head: CommitHead, rows: TimedRows) {
        self.lose(log, head.first.saturating_sub(self.head.commit.next));
        self.watermark.line.newest = head.timeline.newest;
        self.watermark.reach(head.timeline.progress);
        self.head.commit.notes.gap = head.notes.gap;
        log.counters.rows.add(rows.len() as u64);
        // Without a spool of its own, it cannot fail.
        self.append(log, rows, head.next - head.first, None).ok();
    }

    /// Takes some of the rows that were set aside: lets them in, rejects them, or sets them aside
    /// again. With `ends` all are let in. Returns whether there may be more to do.
    pub fn release(&mut self, log: &LiveLog, ends: bool) -> bool {
        let Some(mut waiting) = self.head.commit.notes.waiting else { return false };
        let spool = self.spool.as_ref().or(self.scratch.as_ref().map(|(spool, _)| spool));
        let is_due = ends || self.review.is_some() || waiting.is_due(self.clock);
        let Some(spool) = spool.filter(|_| is_due) else { return false };
        let review = self.review.get_or_insert_with(|| Review {
            reader: spool.view.reader(),
            until: self.head.commit.next,
            unseen: waiting.rows,
            earliest: Time::END,
        });
        let mut arrivals = Arrivals::new(log.width);
        while arrivals.rows.len() < RELEASED_AT_ONCE && waiting.from < review.until {
            let found = review.reader.read(waiting.from).ok().flatten();
            let Some((head, _)) = found.filter(|(head, _)| head.first < review.until) else {
                waiting.from = review.until;
                break;
            };
            let count = head.notes.aside.len() as u64;
            (waiting.from, waiting.rows) = (head.next, waiting.rows.saturating_sub(count));
            review.unseen = review.unseen.saturating_sub(count);
            for (time, mut cells) in elements_of(&head.notes.aside) {
                match self.clock.refusal(time) {
                    Some(why) => log.rejects.keep_row(time, &cells[POSITION + 1..], &why),
                    None => arrivals.push(Some(time), false, &mut cells),
                }
            }
        }
        let (is_through, unseen) = (waiting.from >= review.until, review.unseen);
        self.head.commit.notes.waiting = Some(waiting);
        let aside = if ends { TimedRows::default() } else { arrivals.set_aside(self.clock) };
        // Rows that cannot be stored count as dropped.
        self.log_rows(log, arrivals, aside, None, None).ok();
        if let Some(Review { earliest, .. }) = self.review.take_if(|_| is_through) {
            let rest = self.head.commit.notes.waiting.filter(|_| earliest < Time::END);
            let rest =
                rest.map(|old| Waiting { rows: old.rows.saturating_sub(unseen), earliest, ..old });
            self.head.commit.notes.waiting = rest;
            // A full spool has deleted these meanwhile.
            self.lose(log, unseen);
            self.append(log, TimedRows::new(log.width), 0, None).ok();
        }
        true
    }

    /// Leaves a gap in the positions before the next commit.
    pub fn lose(&mut self, log: &LiveLog, rows: u64) {
        self.head.commit.next += rows;
        if rows > 0 {
            self.head.commit.reach.extend(self.clock.stamp, self.clock.stamp);
        }
        log.counters.dropped.add(rows);
    }

    pub fn advance(&mut self, log: &LiveLog, time: Time) -> Wait {
        // Rows that are about to be let in must not find their time gone.
        if self
            .head
            .commit
            .notes
            .waiting
            .is_some_and(|waiting| waiting.earliest <= self.clock.stamp)
        {
            return Wait::Clock(Duration::from_millis(100));
        }
        let wait = self.watermark.advance(time);
        if wait == Wait::Over && self.has_idled() {
            self.store_time(log);
        }
        if wait == Wait::Over {
            let mut tail = log.tail.lock();
            tail.progress = tail.progress.max(self.watermark.line.progress);
        }
        wait
    }

    /// Tells readers of a change in the stream's state.
    pub fn show(&self, log: &LiveLog) {
        let state = (self.watermark.outage(), self.health.problem(self.clock));
        let mut tail = log.tail.lock();
        tail.has_waiting = self.head.commit.notes.waiting.is_some();
        if (&tail.cut, &tail.problem) != (&state.0, &state.1) {
            (tail.cut, tail.problem) = state;
            drop(tail);
            log.mailbox.nudge();
        }
    }

    /// Logs how far progress has come, and frees the spool.
    pub fn close(&mut self, log: &LiveLog) {
        if self.spool.is_some() && self.watermark.line.progress > Time::START {
            self.watermark.stop();
            self.pin(log);
        }
        (self.spool, self.scratch, self.review) = (None, None, None);
    }
}

/// A spool in a temporary folder, which goes on at `position`.
fn scratch(log: &LiveLog, position: u64) -> Result<(Spool, TempDir)> {
    let folder = TempDir::new().map_err(|error| {
        let iri = &log.iri;
        Diagnostic::new(format!(
            "cannot keep the rows of <{iri}> that are ahead of the clock: {error}"
        ))
    })?;
    let settings = SpoolSettings { sync: false, ..SpoolSettings::new(folder.path().to_owned()) };
    let mut head = SpoolHead::new(log.opened);
    head.commit.next = position;
    Ok((Spool::open(&settings, &log.iri, log.table.clone(), head)?, folder))
}
