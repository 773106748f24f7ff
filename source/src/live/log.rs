//! A live stream's log. Nothing is shown to a reader before it is in the spool.

use super::tail::{Commit, Tail};
use super::timeline::{LEASE, Timeline, Timing};
use crate::figures::Counters;
use crate::mailbox::Mailbox;
use crate::spool::{Head, Reach, Segments, Spool, SpoolSettings};
use crate::stream::{Order, incarnation};
use eywa_link::Throttle;
use eywa_model::{Diagnostic, Duration, Iri, Result, Table, Time, TimedRows, origin};
use parking_lot::{Condvar, Mutex};
use std::sync::Arc;

/// The bytes of rows that stay in memory, with a spool behind them and without.
const TAIL_BEFORE_SPOOL: usize = 256 << 10;
const TAIL_ALONE: usize = 4 << 20;

/// Where a live stream keeps its rows.
#[derive(Clone, Copy)]
pub(crate) enum Keeping<'a> {
    Spool(&'a SpoolSettings),
    /// The newest stay in memory, and a reader that falls behind loses rows.
    Newest,
    /// The newest stay in memory, and the input waits for the slowest reader.
    UntilRead,
}

pub(crate) struct LiveLog {
    pub iri: Iri,
    pub width: usize,
    pub timing: Timing,
    pub counters: Arc<Counters>,
    pub mailbox: Arc<Mailbox<Order>>,
    pub(super) incarnation: u64,
    pub(super) origin: u64,
    pub(super) segments: Option<Arc<Segments>>,
    pub(super) until_read: bool,
    /// Locked before `tail`, and held while the disk is waited for.
    end: Mutex<End>,
    pub(super) tail: Mutex<Tail>,
    /// Signalled when a reader moves on.
    pub(super) room: Condvar,
    /// Starts an input that waits for its first reader.
    pub(super) starter: Mutex<Option<Box<dyn FnOnce() + Send>>>,
    spool_warnings: Throttle,
}

/// The writing end.
struct End {
    /// The last commit's, with the timeline as it is now.
    head: Head,
    spool: Option<Spool>,
}

impl LiveLog {
    pub fn open(iri: Iri, table: &Table, timing: Timing, keeping: Keeping<'_>) -> Result<Self> {
        let (spool, last) = match keeping {
            Keeping::Spool(settings) => Spool::open(settings, &iri).map(|(s, l)| (Some(s), l))?,
            Keeping::Newest | Keeping::UntilRead => (None, None),
        };
        let head = first_head(&iri, table, timing, last);
        let capacity = if spool.is_some() { TAIL_BEFORE_SPOOL } else { TAIL_ALONE };
        Ok(Self {
            iri,
            width: table.columns.len(),
            timing,
            counters: Arc::default(),
            mailbox: Arc::new(Mailbox::new()),
            incarnation: head.incarnation,
            origin: head.origin,
            segments: spool.as_ref().map(|spool| spool.segments.clone()),
            until_read: matches!(keeping, Keeping::UntilRead),
            tail: Mutex::new(Tail::new(&head, capacity)),
            end: Mutex::new(End { head, spool }),
            room: Condvar::new(),
            starter: Mutex::new(None),
            spool_warnings: Throttle::default(),
        })
    }

    pub fn checkpoint(&self) -> Option<Vec<u8>> {
        self.end.lock().head.checkpoint.clone()
    }

    /// Logs the rows that `stamp` gives their times and positions, and shows them to readers.
    /// Rows that cannot be stored leave a gap in the positions, by which readers count them.
    pub(super) fn commit(
        &self,
        checkpoint: Option<&[u8]>,
        stamp: impl FnOnce(&mut Timeline, &mut u64) -> TimedRows,
    ) -> Result<()> {
        let mut end = self.end.lock();
        self.check_open()?;
        let mut head = end.head.clone();
        (head.first, head.earlier) = (head.next, head.reach);
        let rows = stamp(&mut head.timeline, &mut head.next);
        head.timeline.clock = head.timeline.clock.max(Time::now());
        head.timeline.lease(self.timing);
        head.arrived = head.timeline.clock;
        if let Some(greatest) = rows.times.iter().max() {
            head.reach.extend(head.arrived, *greatest);
        }
        head.checkpoint = checkpoint.map(<[u8]>::to_vec).or(head.checkpoint);
        let stored = self.store(&mut end.spool, &head, &rows);

        let mut tail = self.tail.lock();
        // Even with no rows, the commit after a gap tells when that was.
        let is_kept = !rows.is_empty() || head.first > tail.next;
        (tail.next, tail.progress, tail.arrived) =
            (head.next, head.timeline.progress, head.arrived);
        (tail.clock, tail.reach) = (head.timeline.clock, head.reach);
        match stored {
            Ok(()) if !is_kept => {}
            Ok(()) => tail.push(Commit::new(&head, rows)),
            Err(_) => {
                self.counters.dropped.add(head.next - head.first);
                head.checkpoint = end.head.checkpoint.take();
            }
        }
        end.head = head;
        drop(end);
        self.mailbox.nudge();
        while !tail.shrink(self.until_read) && tail.closed.is_none() {
            self.room.wait(&mut tail);
        }
        stored
    }

    /// Leaves a gap in the positions before the next commit.
    pub(super) fn lose(&self, rows: u64) {
        let head = &mut self.end.lock().head;
        head.next += rows;
        if rows > 0 {
            let now = Time::now().max(head.timeline.clock);
            head.reach.extend(now, now);
        }
        self.counters.dropped.add(rows);
    }

    fn store(&self, spool: &mut Option<Spool>, head: &Head, rows: &TimedRows) -> Result<()> {
        let Some(spool) = spool else { return Ok(()) };
        spool.append(head, rows).map_err(|error| {
            let (iri, directory) = (&self.iri, spool.directory().display());
            let error = Diagnostic::new(format!("cannot spool <{iri}> in {directory}: {error}"))
                .help("make room on the disk; until then, new rows are dropped");
            self.spool_warnings.warn(&error);
            error
        })
    }

    /// Moves progress on by the clock if that makes it pass `time`. Otherwise gives the wait until
    /// it would, unless only a commit can bring that about.
    pub(super) fn advance(&self, time: Time) -> Option<Duration> {
        // A commit that is under way may hold earlier rows. Readers are not kept waiting for it.
        let Some(mut end) = self.end.try_lock() else { return Some(Duration::from_millis(10)) };
        let end = &mut *end;
        let now = Time::now().max(end.head.timeline.clock);
        let wait = end.head.timeline.passes_at(self.timing, time)? - now;
        if wait > Duration::ZERO {
            return Some(wait);
        }
        end.head.timeline.tick(self.timing, now);
        if now > end.head.timeline.leased {
            end.head.timeline.lease(self.timing);
            (end.head.first, end.head.arrived) = (end.head.next, now);
            end.head.earlier = end.head.reach;
            // Time goes on though the disk is full, or no report could say that it is.
            self.store(&mut end.spool, &end.head, &TimedRows::new(self.width)).ok();
        }
        let mut tail = self.tail.lock();
        (tail.progress, tail.clock) = (tail.progress.max(end.head.timeline.progress), now);
        Some(Duration::ZERO)
    }

    fn check_open(&self) -> Result<()> {
        match &*self.tail.lock() {
            Tail { closed: Some(why), .. } => Err(why.clone()),
            Tail { progress: Time::END, .. } => {
                Err(Diagnostic::new(format!("the stream <{}> has ended", self.iri)))
            }
            _ => Ok(()),
        }
    }

    pub fn is_closed(&self) -> bool {
        self.tail.lock().closed.is_some()
    }

    /// Ends the stream for this run of the node. After a restart, its input may have more.
    pub(super) fn finish(&self) {
        self.tail.lock().progress = Time::END;
        self.mailbox.nudge();
    }

    /// Takes no more rows, and frees the spool for another node. Readers fail with `why` once they
    /// have read what there is.
    pub fn close(&self, why: Diagnostic) {
        let mut end = self.end.lock();
        end.spool = None;
        self.tail.lock().closed.get_or_insert(why);
        drop(end);
        self.starter.lock().take();
        self.room.notify_all();
        self.mailbox.nudge();
    }
}

/// Goes on from the `last` commit, or begins a log.
fn first_head(iri: &str, table: &Table, timing: Timing, last: Option<Head>) -> Head {
    let names = table.columns.iter().flat_map(|column| [&*column.name, column.kind.name()]);
    let now = Time::now();
    let incarnation = incarnation(origin(&names.collect::<Vec<_>>()), now);
    let Some(mut head) = last else {
        // Counting from the clock keeps positions rising, even if a spool is lost.
        let origin = now.0.max(1).cast_unsigned();
        let (timeline, arrived, checkpoint) = (Timeline::new(), Time::START, None);
        return Head {
            incarnation,
            origin,
            first: origin,
            next: origin,
            arrived,
            timeline,
            checkpoint,
            earlier: Reach::default(),
            reach: Reach::default(),
        };
    };
    if head.incarnation >> 32 != incarnation >> 32 {
        tracing::warn!("the columns of <{iri}> have changed, so its spooled rows are not replayed");
        (head.incarnation, head.origin) = (incarnation, head.next);
    }
    let leased = head.timeline.leased;
    if leased - now > LEASE {
        tracing::warn!(
            "the clock is behind the spool of <{iri}>: time stands still until {leased}"
        );
    } else {
        std::thread::sleep((leased - now).to_std());
    }
    head.timeline.resume(timing);
    head
}
