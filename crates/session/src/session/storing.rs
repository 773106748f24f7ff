//! Keeps the session's journals and checkpoints in order, a little at a time.

use super::Session;
use crate::checkpoint::Checkpoints;
use crate::folder::{Folders, remove};
use crate::launch::{Handover, RegisteredQuery};
use crate::run::{Feed, SharedCheckpoints};
use crate::subscription::{Claim, SubscriptionId, Subscriptions};
use eywa_engine::QueryId;
use eywa_journal::{JournalNeeds, Keepers, Retention};
use eywa_model::{Diagnostic, Pace, Result, Sources, Time};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// Checkpoints are looked at this often, for at most so long. If that was too short, the next look
/// comes sooner, so that they take at most a third of the time. With less, a busy session of many
/// queries would fall behind with them, and have much to replay after a crash.
const INTERVAL: Duration = Duration::from_secs(1);
const AT_A_TIME: Duration = Duration::from_millis(10);

/// What a stored query that is not registered just now has on disk.
pub(super) struct Resting {
    checkpoints: SharedCheckpoints,
    subscriptions: Vec<SubscriptionId>,
}

impl Session {
    /// A session whose queries outlast it, if they have a [key](crate::Options::key). Their journals
    /// and checkpoints lie in `directory`, which no other session may use. Those of keys that are no
    /// longer registered are deleted.
    pub fn with_store(
        sources: Arc<dyn Sources>,
        directory: &Path,
        is_registered: impl Fn(u64) -> bool,
    ) -> Result<Self> {
        let mut session = Self::new(sources);
        session.folders = Folders::with_store(directory);
        session.load(is_registered).map_err(|error| {
            Diagnostic::new(format!("cannot read the checkpoints in {}: {error}", directory.display()))
                .help("run the Eywa that wrote them, or delete the folder to fill the windows from the spools")
        })?;
        Ok(session)
    }

    /// Lets remote workers read live streams straight from the sources, and keep their rows in place
    /// of the session's journals. A session with a store gives an `identity`, which is the same after
    /// each restart and no other session's.
    #[must_use]
    pub fn with_keepers(mut self, keepers: Arc<dyn Keepers>, identity: Option<u64>) -> Self {
        self.keepers = Some((keepers, identity.unwrap_or_else(|| fastrand::u64(..))));
        self
    }

    fn load(&mut self, is_registered: impl Fn(u64) -> bool) -> io::Result<()> {
        self.works = Subscriptions::stored(&self.folders)?;
        for (key, folder) in self.folders.keys()? {
            if !is_registered(key) {
                remove(&folder);
                continue;
            }
            let checkpoints = Checkpoints::open(folder, false)?;
            let subscriptions = checkpoints.view().bookmark()?.unwrap_or_default().subscriptions;
            subscriptions.iter().for_each(|id| self.works.reserve(*id));
            let checkpoints = Arc::new(Mutex::new(checkpoints));
            self.resting.insert(key, Resting { checkpoints, subscriptions });
        }
        Ok(())
    }

    /// Gives a query that is being registered the checkpoints of its key.
    pub(super) fn wake_up(&mut self, key: u64, handover: &mut Handover) {
        let resting = self.resting.remove(&key);
        let mut new = || Checkpoints::open(self.folders.checkpoints(Some(key)).ok()?, false).ok();
        let checkpoints = resting.as_ref().map(|resting| resting.checkpoints.clone());
        if let Some(checkpoints) = checkpoints.or_else(|| Some(Arc::new(Mutex::new(new()?)))) {
            let bookmark = checkpoints.lock().view().bookmark().ok().flatten();
            handover.take_up(checkpoints, bookmark);
        }
        handover
            .subscriptions
            .extend(resting.into_iter().flat_map(|resting| resting.subscriptions));
    }

    /// Keeps what a stored query has on disk, after it has left its run for good.
    pub(super) fn put_to_rest(&mut self, query: RegisteredQuery) {
        let Handover { checkpoints, subscriptions, .. } = query.handover;
        if let Some((key, checkpoints)) = query.options.key.zip(checkpoints) {
            self.resting.insert(key, Resting { checkpoints, subscriptions });
        }
    }

    /// Deletes the checkpoints of a query that has ended or been dropped, and the journals that only
    /// it had.
    pub fn forget(&mut self, key: u64) {
        if let Some(resting) = self.resting.remove(&key) {
            resting.checkpoints.lock().delete();
            self.sweep();
        }
    }

    /// Call this before a query's reports are stored. After a crash, a source or a query whose reports
    /// are a stream has forgotten how far progress had come since its last row. Only the journals can
    /// then tell it which rows are late for those reports.
    pub fn write_progress(&mut self, id: QueryId) {
        let feeds = self.run_of(id).into_iter().flat_map(|run| &self.runs[run].feeds);
        for Feed { intake, pace, .. } in feeds {
            if matches!(pace, Pace::Clocked | Pace::Data)
                && let Some(work) = self.works.get_mut(intake.subscription)
            {
                work.write_cursor();
            }
        }
    }

    /// Writes the checkpoints that are due, and trims the journals. In a session with a store, call
    /// this whenever all reports so far have been stored: a checkpoint says that they have.
    pub fn checkpoint(&mut self) {
        let began = eywa_clock::instant();
        if self.next_checkpoint.is_some_and(|next| next > began) {
            return;
        }
        let urgency = |index: usize| Some((self.runs[index].checkpoint_urgency(false)?, index));
        let mut due: Vec<_> = (0..self.runs.len()).filter_map(urgency).collect();
        due.sort_unstable();
        while let Some((_, index)) = due.pop_if(|_| eywa_clock::since(began) < AT_A_TIME) {
            self.runs[index].checkpoint(&mut self.works, &self.answers, false);
        }
        let pause = if due.is_empty() { INTERVAL } else { 2 * eywa_clock::since(began) };
        self.works.tend(&self.retentions());
        self.tell_keepers();
        self.next_checkpoint = Some(eywa_clock::instant() + pause);
    }

    /// Ends the session cleanly, so that a restart has next to nothing to read again. All reports
    /// must have been stored.
    pub fn stop(&mut self) {
        for run in self.runs.iter_mut().filter(|run| run.checkpoint_urgency(true).is_some()) {
            run.checkpoint(&mut self.works, &self.answers, true);
        }
        self.works.close();
        (self.runs, self.queries, self.pending) = Default::default();
    }

    fn retentions(&self) -> BTreeMap<SubscriptionId, Retention> {
        let mut all = BTreeMap::new();
        let mut add = |id, new| {
            _ = all.entry(id).and_modify(|own: &mut Retention| *own = own.and(new)).or_insert(new)
        };
        for run in &self.runs {
            let retention = run.retention(&self.works);
            run.feeds.iter().for_each(|feed| add(feed.intake.subscription, retention));
        }
        self.claims().into_keys().for_each(|id| add(id, whole()));
        all
    }

    /// Tells the workers which rows they still have to keep.
    pub(super) fn tell_keepers(&self) {
        let Some((keepers, owner)) = &self.keepers else { return };
        keepers.retain(&|| {
            let retentions = self.retentions();
            let need = |id: SubscriptionId| (id.0, retentions.get(&id).copied().unwrap_or(whole()));
            JournalNeeds { owner: *owner, subscriptions: self.works.ids().map(need).collect() }
        });
    }

    /// The subscriptions of the queries that are in no run just now.
    pub(super) fn claims(&self) -> BTreeMap<SubscriptionId, Claim> {
        let resting = self.resting.values().flat_map(|resting| &resting.subscriptions);
        let pending = self.pending.iter().filter_map(|id| self.queries.get(id));
        let pending = pending.flat_map(|query| &query.handover.subscriptions);
        let resting = resting.map(|id| (*id, Claim::Resting));
        resting.chain(pending.map(|id| (*id, Claim::Pending))).collect()
    }
}

/// For a journal of which it is not known what will be needed.
fn whole() -> Retention {
    let bytes = crate::Options::default().memory_limit as u64;
    Retention { needed: Time::START, bytes, for_corrections: Time::START }
}
