//! The thread that runs all queries, and commits their reports.
//!
//! A query starts in one way, whether it is new, replaces another, has failed, or comes back after
//! a crash: from its ledger. The session writes checkpoints only while every report is stored, so
//! no checkpoint is ever ahead of a ledger.

mod job;

use crate::entry::RegistryEntry;
use crate::store::Store;
use eywa_clock::{Receiver, Sender, instant, since};
use eywa_model::{Diagnostic, Report, Result, Sources};
use eywa_session::{Options, QueryId, Session, Workers};
use job::Job;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{oneshot, watch};

/// How often health is brought up to date, and a store that fails is tried again.
const TICK: Duration = Duration::from_millis(250);
/// Reports that follow a commit within this time wait for its end, and share a sync.
const GATHER: Duration = Duration::from_millis(20);
/// So many results are committed without that wait.
const FULL: usize = 8192;

/// Each but `Start` and `End` names a query by its account's id.
pub(crate) enum RunnerCommand {
    Start(Arc<RegistryEntry>),
    /// Stops a query and keeps its checkpoint. The sender is dropped when that is done.
    Stop(i64, oneshot::Sender<()>),
    /// Stops a query, and deletes its checkpoint.
    Drop(i64),
    /// Asks for a query's present results. The sender is dropped if the session cannot tell.
    Present(i64, oneshot::Sender<Present>),
    End,
}

/// A query's present results, and the number of the report that they follow.
pub(crate) type Present = (u64, Report);

/// The way to the runner's thread.
#[derive(Clone)]
pub(crate) struct RunnerHandle {
    sender: Sender<RunnerCommand>,
    wake: Arc<dyn Fn() + Send + Sync>,
    trouble: watch::Receiver<Option<Diagnostic>>,
}

struct Runner {
    session: Session,
    workers: Option<Arc<dyn Workers>>,
    store: Arc<Store>,
    trouble: watch::Sender<Option<Diagnostic>>,
    running: BTreeMap<QueryId, Job>,
    /// Failed queries, and when each is tried again.
    resting: Vec<(Instant, Job)>,
    /// The queries that wait for a commit, and how many results they have.
    uncommitted: BTreeSet<QueryId>,
    results: usize,
    next_commit: Instant,
}

impl RunnerHandle {
    pub fn send(&self, command: RunnerCommand) {
        // The runner has ended only when the service is stopping.
        let _ = self.sender.send(command);
        (self.wake)();
    }

    /// Sends a command, and waits for its answer if it has one.
    pub async fn ask<T>(
        &self,
        command: impl FnOnce(oneshot::Sender<T>) -> RunnerCommand,
    ) -> Option<T> {
        let (sender, answer) = oneshot::channel();
        self.send(command(sender));
        answer.await.ok()
    }

    /// Why no query goes on, while that is so.
    pub fn trouble(&self) -> Option<String> {
        match self.trouble.has_changed() {
            Ok(_) => self.trouble.borrow().as_ref().map(|trouble| trouble.message.clone()),
            Err(_) => Some("the thread that runs the queries has ended".to_owned()),
        }
    }

    /// Waits until the runner has ended.
    pub async fn ended(&self) {
        self.trouble.clone().wait_for(|_| false).await.ok();
    }
}

/// `registered` has the ids of the stored queries.
pub(crate) async fn start(
    sources: Arc<dyn Sources>,
    store: Arc<Store>,
    registered: BTreeSet<i64>,
    workers: Option<Arc<dyn Workers>>,
    keepers: Option<Arc<dyn eywa_session::Keepers>>,
) -> Result<RunnerHandle> {
    let (ready, commands) = oneshot::channel();
    crate::tasks::thread("runner", move || {
        let is_registered = |key: u64| registered.contains(&key.cast_signed());
        let session = match Session::with_store(sources, &store.checkpoints(), is_registered) {
            Ok(session) => match keepers {
                Some(keepers) => session.with_keepers(keepers, Some(store.instance())),
                None => session,
            },
            Err(error) => return drop(ready.send(Err(error))),
        };
        let ((sender, receiver), (trouble, troubles)) =
            (eywa_clock::channel(), watch::channel(None));
        let waker = session.waker();
        let wake = Arc::new(move || waker.wake());
        if ready.send(Ok(RunnerHandle { sender, wake, trouble: troubles })).is_ok() {
            let (running, resting, uncommitted, results) = Default::default();
            let next_commit = instant();
            Runner {
                session,
                workers,
                store,
                trouble,
                running,
                resting,
                uncommitted,
                results,
                next_commit,
            }
            .run(&receiver);
        }
    })?;
    commands.await.map_err(|_| Diagnostic::new("the runner did not start"))?
}

impl Runner {
    fn run(mut self, commands: &Receiver<RunnerCommand>) {
        let mut measured = instant();
        while commands.try_iter().all(|command| self.obey(command)) {
            // No query goes on until its reports are stored. The sources hold their rows meanwhile.
            if self.trouble.borrow().is_some() {
                eywa_clock::sleep(TICK);
            } else {
                self.turn();
            }
            if since(measured) >= TICK {
                measured = instant();
                self.tick();
            }
            if instant() >= self.next_commit || self.results >= FULL {
                self.commit();
            }
            if self.uncommitted.is_empty() {
                self.session.checkpoint();
            }
        }
        self.tick();
        self.commit();
        if self.uncommitted.is_empty() {
            self.session.stop();
        }
    }

    /// Says whether the runner goes on.
    fn obey(&mut self, command: RunnerCommand) -> bool {
        match command {
            RunnerCommand::Start(entry) => self.launch(Job::new(entry)),
            RunnerCommand::Stop(account, _done) => self.stop(account),
            RunnerCommand::Drop(account) => {
                self.stop(account);
                self.session.forget(account.cast_unsigned());
            }
            RunnerCommand::Present(account, asker) => {
                let mut jobs = self.running.iter_mut();
                if let Some((id, job)) = jobs.find(|(_, job)| job.account() == account) {
                    job.askers.push(asker);
                    self.session.ask_present(*id);
                }
            }
            RunnerCommand::End => return false,
        }
        true
    }

    fn launch(&mut self, mut job: Job) {
        match job.prepare() {
            Ok((query, options)) => {
                let options = Options { workers: self.workers.clone(), ..options };
                drop(self.running.insert(self.session.register(query, options), job))
            }
            Err(error) => job.show_failure(error),
        }
    }

    fn stop(&mut self, account: i64) {
        self.commit();
        self.resting.retain(|(_, job)| job.account() != account);
        for (id, _) in self.running.extract_if(.., |_, job| job.account() == account) {
            self.session.drop_query(id);
            self.uncommitted.remove(&id);
        }
    }

    fn turn(&mut self) {
        let timeout = match self.uncommitted.is_empty() {
            true => TICK,
            false => self.next_commit.saturating_duration_since(instant()),
        };
        self.session.turn(timeout, &mut |id, event| {
            if let eywa_session::Event::Report(report) = &event {
                self.results += 1 + report.results.len();
            }
            if self.running.get_mut(&id).is_some_and(|job| job.note(event)) {
                self.uncommitted.insert(id);
            }
        });
        for (id, status) in self.session.finished() {
            self.running.get(id).into_iter().for_each(|job| job.show_counts(status));
        }
    }

    /// Tries failed queries again, and updates the progress and the health of the others.
    fn tick(&mut self) {
        let now = instant();
        let due: Vec<_> = self.resting.extract_if(.., |(at, _)| *at <= now).collect();
        for (id, job) in &mut self.running {
            let Some(status) = self.session.status(*id) else { continue };
            job.measure(status);
            if !self.uncommitted.contains(id) && !job.announce_progress() {
                self.uncommitted.insert(*id);
            }
            if job.seeks_standing() {
                self.session.ask_present(*id);
            }
        }
        due.into_iter().for_each(|(_, job)| self.launch(job));
    }

    fn commit(&mut self) {
        if self.uncommitted.is_empty() {
            return;
        }
        let (mut ids, mut commits) = (Vec::new(), Vec::new());
        for id in &self.uncommitted {
            let Some(job) = self.running.get_mut(id) else { continue };
            self.session.status(*id).into_iter().for_each(|status| job.measure(status));
            self.session.write_progress(*id);
            ids.push(*id);
            commits.push((job.account(), job.take_commit()));
        }
        let stored = eywa_clock::block_on(self.store.commit(&commits));
        self.next_commit = instant() + GATHER;
        if let (None, Err(error)) = (self.trouble.send_replace(stored.clone().err()), &stored) {
            tracing::error!("all queries wait, because {error}");
        }
        for (id, (_, commit)) in ids.into_iter().zip(commits) {
            let Some(job) = self.running.get_mut(&id) else { continue };
            if stored.is_err() {
                job.put_back(commit);
                continue;
            }
            self.uncommitted.remove(&id);
            self.results = 0;
            if job.committed()
                && let Some(mut job) = self.running.remove(&id)
            {
                match job.next_attempt() {
                    Some(due) => self.resting.push((due, job)),
                    None => self.session.forget(job.account().cast_unsigned()),
                }
            }
        }
    }
}
