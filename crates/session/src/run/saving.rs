//! When a run writes a checkpoint, and how much of its journals it needs until the next.

use super::{Run, StreamPast, leaf_namer};
use crate::answers::StaticAnswers;
use crate::checkpoint::{Bookmark, CheckpointView, Checkpoints, Snapshot};
use crate::subscription::Subscriptions;
use eywa_journal::Retention;
use eywa_model::{Diagnostic, Duration, Iri, Plan, Time};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

/// A run reads this much between two checkpoints, or twice a checkpoint's size if that is more.
/// So what it writes is in proportion to what it receives, and so is the replay at a restart.
const LEAST_BYTES: u64 = 256 << 10;
/// More checkpoints than this are not left lying, even if each was due for another reason than size.
const MOST_UNSYNCED: u32 = 4;

/// Queries take their run's checkpoints with them when they are handed over.
pub(crate) type SharedCheckpoints = Arc<Mutex<Checkpoints>>;

pub(crate) struct Saver {
    pub checkpoints: Option<SharedCheckpoints>,
    /// Its query outlasts the process.
    pub is_stored: bool,
    /// Its circuit has windows or operators that go into a snapshot.
    pub remembers: bool,
    /// The run is new, or its graphs have changed.
    pub is_due: bool,
    /// A restart would go on from here, or from later.
    pub settled: Time,
    pub memory_limit: usize,
    /// A hash of its query's plan, and the static answers in that, in order.
    pub plan: (u64, Vec<Plan>),
    pub trouble: Option<Diagnostic>,
    /// What its last bookmark says of its streams.
    pasts: BTreeMap<Iri, StreamPast>,
    /// The bytes that the run had read at its last checkpoint, and how many more call for the next.
    read: u64,
    interval: u64,
    unsynced: u32,
}

impl Saver {
    pub fn new(checkpoints: Option<SharedCheckpoints>, is_stored: bool, remembers: bool) -> Self {
        let left = checkpoints.as_ref().map_or(0, |own| own.lock().view().len());
        Self {
            checkpoints,
            is_stored,
            remembers,
            is_due: is_stored,
            settled: Time::START,
            memory_limit: 0,
            plan: Default::default(),
            trouble: None,
            pasts: BTreeMap::new(),
            read: 0,
            interval: LEAST_BYTES,
            unsynced: left.try_into().unwrap_or(u32::MAX),
        }
    }

    pub fn view(&self) -> Option<CheckpointView> {
        self.checkpoints.as_ref().map(|own| own.lock().view())
    }
}

/// See [`Bookmark::fingerprint`], and [`Saver::plan`].
pub(crate) fn fingerprint((hash, leaves): &(u64, Vec<Plan>), answers: &StaticAnswers) -> u64 {
    let digests = leaves.iter().map(|leaf| answers.digest(leaf).unwrap_or(0));
    digests.fold(*hash, |hash, digest| hash.rotate_left(17) ^ digest)
}

impl Run {
    pub(super) fn bytes_read(&self) -> u64 {
        self.feeds.iter().map(|feed| feed.bytes).sum()
    }

    /// Whether something has happened that the next checkpoint must not wait for.
    fn has_news_to_keep(&self) -> bool {
        self.saver.is_due || (self.saver.is_stored && self.saver.pasts != self.stream_pasts())
    }

    /// How pressing a checkpoint is, if one is due at all. At a `stop`, any news calls for one.
    pub fn checkpoint_urgency(&self, stop: bool) -> Option<u64> {
        let Saver { checkpoints, read, interval, is_stored, .. } = &self.saver;
        let news = self.bytes_read().saturating_sub(*read);
        let is_due = self.has_news_to_keep() || news >= if stop { 1 } else { *interval };
        let can = checkpoints.is_some() && self.evaluation.is_none() && (*is_stored || !stop);
        (can && is_due && self.new_graph_changes.is_empty()).then_some(news / interval)
    }

    /// Writes a checkpoint. The reports so far must have been stored.
    pub fn checkpoint(&mut self, works: &mut Subscriptions, answers: &StaticAnswers, stop: bool) {
        let written = self.write_checkpoint(works, answers, stop);
        self.saver.trouble = written.err().map(|error| {
            Diagnostic::new(format!("the query's checkpoint cannot be written: {error}"))
                .help("make room on the disk; until then a restart has more to read again")
        });
    }

    fn write_checkpoint(
        &mut self,
        works: &mut Subscriptions,
        answers: &StaticAnswers,
        stop: bool,
    ) -> io::Result<()> {
        let Some(checkpoints) = self.saver.checkpoints.clone() else { return Ok(()) };
        let has_caught_up = self.frontier >= self.resumed && self.frontier > Time::START;
        let is_whole = has_caught_up && (!self.saver.remembers || self.circuit.is_at_rest());
        if !is_whole && !self.has_news_to_keep() {
            return Ok(());
        }
        // A snapshot names batches by their numbers, which must still mean them after a power cut.
        let mut sync = |id| works.get_mut(id).is_some_and(|work| work.batches.sync());
        let snapshot = (is_whole && self.saver.remembers)
            .then(|| self.snapshot())
            .filter(|(snapshot, _)| snapshot.cuts.iter().all(|(id, _)| sync(*id)));
        let mut checkpoints = checkpoints.lock();
        let bytes = checkpoints.write(&self.bookmark(answers), snapshot)?;
        let is_large = self.bytes_read().saturating_sub(self.saver.read) >= self.saver.interval;
        (self.saver.is_due, self.saver.pasts) = (false, self.stream_pasts());
        self.saver.unsynced = self.saver.unsynced.saturating_add(1);
        if is_whole && !stop && (is_large || self.saver.unsynced > MOST_UNSYNCED) {
            let settled = self.corrected_until().unwrap_or(Time::START);
            checkpoints.keep_for(settled - self.horizon(works) - self.span)?;
            // Where old snapshots are kept for corrections, they lie further and further apart.
            let interval = LEAST_BYTES.max(2 * bytes) * checkpoints.view().len().max(1) as u64;
            let read = self.bytes_read();
            let saver = &mut self.saver;
            (saver.settled, saver.read, saver.interval, saver.unsynced) =
                (settled, read, interval, 0);
        }
        Ok(())
    }

    fn snapshot(&self) -> (Snapshot, Time) {
        let name = leaf_namer(self.feeds.iter().map(|feed| &feed.intake.description));
        let cuts = self.feeds.iter().map(|feed| (feed.intake.subscription, feed.next)).collect();
        let snapshot = Snapshot { time: self.frontier, cuts, nodes: self.circuit.save(&name) };
        let progress = self.feeds.iter().map(|feed| feed.progress);
        let reaches_back = progress.fold(snapshot.reaches_back(self.span), Time::min);
        (snapshot, reaches_back)
    }

    fn bookmark(&self, answers: &StaticAnswers) -> Bookmark {
        let joined =
            self.feeds.iter().filter(|feed| feed.leads && feed.intake.joined > Time::START);
        let graph_changes = self.graph_changes.iter().filter_map(|change| {
            let place = self.saver.plan.1.iter().position(|leaf| *leaf == change.leaf)?;
            Some((place, change.time, change.changes.clone()))
        });
        let impatient = self
            .feeds
            .iter()
            .filter(|feed| feed.leads && !feed.is_member && feed.patience.is_some());
        Bookmark {
            reported: self.reported(),
            corrected_until: self.corrected_until(),
            earliest_row: self.earliest_row,
            subscriptions: self.feeds.iter().map(|feed| feed.intake.subscription).collect(),
            joined: joined.map(|feed| (feed.stream().to_string(), feed.intake.joined)).collect(),
            pasts: self.stream_pasts(),
            descriptions: impatient
                .filter_map(|feed| postcard::to_stdvec(&feed.intake.description).ok())
                .collect(),
            fingerprint: fingerprint(&self.saver.plan, answers),
            exact_from: self.corrector.as_ref().map(|corrector| corrector.exact_from),
            graph_changes: graph_changes.collect(),
        }
    }

    /// How far back it may have to evaluate again, for late rows or for replaced elements.
    fn horizon(&self, works: &Subscriptions) -> Duration {
        const FOR_REPLACEMENTS: Duration = Duration::from_secs(86_400);
        let mut own = self.feeds.iter().filter_map(|feed| works.get(feed.intake.subscription));
        let is_replaced =
            self.saver.remembers && own.any(|work| !work.batches.replaced().is_empty());
        let horizon = self.class.revision.map_or(Duration::ZERO, |(_, horizon)| horizon);
        if is_replaced { horizon.max(FOR_REPLACEMENTS) } else { horizon }
    }

    /// How far back it may have to read its journals.
    pub fn retention(&self, works: &Subscriptions) -> Retention {
        let own = self.corrected_until().unwrap_or(Time::START).min(self.frontier);
        let settled = if self.saver.is_stored { own.min(self.saver.settled) } else { own };
        let view = self.saver.remembers.then(|| self.saver.view());
        let reach = |time: Time| match &view {
            Some(view) => view.as_ref().map_or(Time::START, |view| view.reach(time - self.span)),
            None => time - self.span - Duration(1),
        };
        let progress = self.feeds.iter().map(|feed| feed.progress);
        Retention {
            needed: progress.fold(reach(settled), Time::min),
            bytes: self.saver.memory_limit as u64,
            // A result of a late row can take other rows that are a whole span older.
            for_corrections: reach(settled - self.horizon(works) - self.span_for_revision()),
        }
    }

    fn span_for_revision(&self) -> Duration {
        self.class.revision.map_or(Duration::ZERO, |_| self.span)
    }
}
