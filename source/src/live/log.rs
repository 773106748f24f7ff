//! A live stream's log, as its writer and its readers share it. Nothing is shown to a reader before
//! it is in the spool.

use super::arrivals::Arrivals;
use super::clock::{ClockReading, StreamClock};
use super::end::WritingEnd;
use super::rejects::Rejects;
use super::tail::Tail;
use super::watermark::{Rules, Timing, Wait};
use crate::figures::Counters;
use crate::mailbox::Mailbox;
use crate::spool::{Spool, SpoolHead, SpoolSettings, SpoolView};
use crate::stream::Assignment;
use eywa_clock::Signal;
use eywa_input::{Contact, Derived, Supply};
use eywa_model::{Diagnostic, Duration, Iri, Result, Table, Time};
use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// The bytes of rows that stay in memory, with a spool behind them and without.
const TAIL_BEFORE_SPOOL: usize = 256 << 10;
const TAIL_ALONE: usize = 4 << 20;
/// How soon a reader looks again at a log that is busy.
const BUSY: Duration = Duration::from_millis(10);

/// Where a live stream keeps its rows.
#[derive(Clone, Copy)]
pub(crate) enum Keeping<'a> {
    Spool(&'a SpoolSettings),
    /// The newest stay in memory, and a reader that falls behind loses rows.
    Newest,
    /// The newest stay in memory, and the input waits for the slowest reader. History is in the
    /// spool of a node that stays, if there is one.
    UntilRead(&'a SpoolSettings),
}

/// What a live stream is, apart from its input.
pub(crate) struct LiveSpec {
    pub iri: Iri,
    pub table: Table,
    pub derived: Option<Derived>,
    pub rules: Rules,
    pub counters: Arc<Counters>,
    pub mailbox: Arc<Mailbox<Assignment>>,
}

pub(crate) struct LiveLog {
    pub iri: Iri,
    pub width: usize,
    pub timing: Timing,
    pub counters: Arc<Counters>,
    pub mailbox: Arc<Mailbox<Assignment>>,
    pub(super) table: Arc<Table>,
    pub(super) supply: Option<Supply>,
    /// See [`SpoolHead`].
    pub(super) id: u32,
    pub(super) opened: Time,
    /// Its own, or one that it has borrowed.
    pub(super) spool: OnceLock<SpoolView>,
    pub(super) has_own_spool: bool,
    /// Where it has yet to look for a spool to borrow.
    pub(super) lender: Mutex<Option<PathBuf>>,
    pub(super) until_read: bool,
    pub(super) derived: Option<Derived>,
    pub(super) rejects: Rejects,
    pub(super) clock: Mutex<StreamClock>,
    /// Locked before `tail` and `clock`, and held while the disk is waited for.
    end: Mutex<WritingEnd>,
    pub(super) tail: Mutex<Tail>,
    /// Signalled when a reader moves on.
    pub(super) room: Signal,
    /// Starts an input that waits for its first reader.
    pub(super) starter: Mutex<Option<Box<dyn FnOnce() + Send>>>,
    /// Has the input ask its server for a sign of life.
    pub(super) ping: Mutex<Option<Box<dyn Fn() + Send + Sync>>>,
    /// Closes when the input's thread ends.
    pub(super) input_end: Mutex<Option<eywa_clock::Receiver<()>>>,
}

impl LiveLog {
    pub fn open(spec: LiveSpec, keeping: Keeping<'_>) -> Result<Self> {
        let LiveSpec { iri, table, derived, rules, counters, mailbox } = spec;
        let (table, fresh) = (Arc::new(table), SpoolHead::new(Time::now()));
        let (spool, lender) = match keeping {
            Keeping::Spool(own) => {
                (Some(Spool::open(own, &iri, table.clone(), fresh.clone())?), None)
            }
            Keeping::Newest => (None, None),
            Keeping::UntilRead(other) => (None, Some(other.directory_of(&iri))),
        };
        let head = spool.as_ref().map_or(fresh, |spool| spool.last().clone());
        let mut tail =
            Tail::new(&head, if spool.is_some() { TAIL_BEFORE_SPOOL } else { TAIL_ALONE });
        tail.recent = spool.as_ref().map_or(0, Spool::recent);
        let view = spool.as_ref().map(|spool| spool.view.clone());
        let clock =
            StreamClock::new(head.commit.timeline.clock, Time::now(), eywa_clock::instant());
        let end = WritingEnd::new(&iri, head, rules, spool, &counters);
        Ok(Self {
            rejects: Rejects::new(&iri, view.as_ref().map(SpoolView::directory), &counters),
            iri,
            width: table.columns.len(),
            timing: rules.timing,
            counters,
            mailbox,
            table,
            supply: rules.supply,
            id: end.head.id,
            opened: end.head.opened,
            has_own_spool: view.is_some(),
            spool: view.map(OnceLock::from).unwrap_or_default(),
            until_read: lender.is_some(),
            lender: Mutex::new(lender),
            derived,
            clock: Mutex::new(clock),
            tail: Mutex::new(tail),
            end: Mutex::new(end),
            room: Signal::default(),
            starter: Mutex::new(None),
            ping: Mutex::new(None),
            input_end: Mutex::new(None),
        })
    }

    pub fn checkpoint(&self) -> Option<Vec<u8>> {
        self.end.lock().head.checkpoint.clone()
    }

    pub(super) fn read_clock(&self) -> ClockReading {
        let mut clock = self.clock.lock();
        clock.read(Time::now(), eywa_clock::instant())
    }

    /// Does some work at the writing end, with its clock up to date, and shows readers the outcome.
    pub(super) fn write<T>(&self, work: impl FnOnce(&mut WritingEnd) -> T) -> Result<T> {
        let mut end = self.end.lock();
        self.check_open()?;
        end.look(self);
        let outcome = work(&mut end);
        // Readers must not get a gap together with the outage that it ends.
        end.show(self);
        end.log_gaps(self);
        Ok(outcome)
    }

    /// Logs rows, and shows them to readers. `told` is the progress that the writer promises.
    pub(super) fn commit(
        &self,
        arrivals: Arrivals,
        told: Option<Time>,
        checkpoint: Option<&[u8]>,
    ) -> Result<()> {
        self.release_waiting(false)?;
        let stored = self.write(|end| end.commit(self, arrivals, told, checkpoint))?;
        self.wait_for_room();
        stored
    }

    /// Lets in the rows that were set aside, if their time has come or the stream `ends`.
    fn release_waiting(&self, ends: bool) -> Result<()> {
        while self.tail.lock().has_waiting && self.write(|end| end.release(self, ends))? {
            self.wait_for_room();
        }
        Ok(())
    }

    /// An input that waits here reads nothing. So its clock is left alone, and a long wait counts
    /// as a pause.
    pub(super) fn wait_for_room(&self) {
        self.room.wait(None, || {
            let mut tail = self.tail.lock();
            tail.is_full = !tail.shrink(self.until_read) && tail.closed.is_none();
            (!tail.is_full).then_some(())
        });
    }

    pub(super) fn contact(&self, news: Contact) {
        let heard = self.write(|end| match news {
            Contact::Lost(why) => end.watermark.cut(why),
            Contact::Made { forgotten } => end.watermark.connect(forgotten),
            Contact::Heard if end.watermark.hear() => self.mailbox.nudge(),
            Contact::Heard => {}
        });
        // A stream that is closed has no progress to hold.
        heard.ok();
    }

    /// Notes why the last messages were all rejected, or that they were not.
    pub(super) fn set_rejection(&self, why: Option<Diagnostic>) {
        self.write(|end| end.health.rejection = why).ok();
    }

    /// Looks at the clock for an input that brings nothing. Fails once the stream is closed.
    pub(super) fn keep_time(&self) -> Result<()> {
        if self.tail.lock().is_full {
            return Ok(());
        }
        self.write(|_| ())?;
        self.release_waiting(false)
    }

    /// Leaves a gap in the positions before the next commit.
    pub(super) fn lose(&self, rows: u64) {
        self.write(|end| end.lose(self, rows)).ok();
    }

    /// Moves progress on by the clock if that makes it pass `time`. Otherwise gives the wait until
    /// it would, unless only the input can bring that about.
    pub(super) fn advance(&self, time: Time) -> Option<Duration> {
        // A commit that is under way may hold earlier rows. Readers are not kept waiting for it.
        let end = self.end.try_lock().filter(|_| !self.tail.lock().is_full);
        let Some(mut end) = end else { return Some(BUSY) };
        end.look(self);
        let wait = end.advance(self, time);
        end.show(self);
        drop(end);
        match wait {
            Wait::Over => Some(Duration::ZERO),
            Wait::Clock(wait) => Some(wait),
            Wait::Ping => {
                self.ping.lock().iter().for_each(|ping| ping());
                None
            }
            Wait::Input => None,
        }
    }

    /// Stores how far progress has come.
    pub(super) fn pin(&self) {
        self.write(|end| end.pin(self)).ok();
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
        self.release_waiting(true).ok();
        let end = self.end.lock();
        self.tail.lock().progress = Time::END;
        drop(end);
        self.mailbox.nudge();
    }

    /// Closes a stream whose input has failed for good.
    pub(super) fn fail(&self, why: Diagnostic) {
        tracing::error!("the input of <{}> has stopped: {why}", self.iri);
        self.tail.lock().has_failed = true;
        self.close(why);
    }

    /// Lets the readers of a log that was stopped for an edit fail, since none has replaced it.
    pub fn withdraw(&self) {
        self.tail.lock().is_replaced = false;
        self.mailbox.nudge();
    }

    /// Takes no more rows, and frees the spool for another node. Readers fail with `why` once they
    /// have read what there is.
    pub fn close(&self, why: Diagnostic) {
        let mut end = self.end.lock();
        end.close(self);
        self.tail.lock().closed.get_or_insert(why);
        drop(end);
        self.starter.lock().take();
        self.room.notify();
        self.mailbox.nudge();
    }
}
