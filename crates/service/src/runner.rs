//! The thread that runs all queries, and stores their reports after each turn.
//!
//! A query starts in one way, whether it is new, has failed, or comes back after a crash: from its
//! stored position. The session makes the reports at that position's time again, and the runner
//! leaves out as many of them as the store has.

use crate::entry::Entry;
use crate::registration::{State, StreamProblem};
use crate::store::{Append, NewReport, Position, Store};
use eywa_clock::{Receiver, Sender, instant, since};
use eywa_format::{Heading, Terms};
use eywa_model::{Diagnostic, Marks, Report, Result, Sources, Time};
use eywa_session::{Event, Options, QueryId, Session};
use eywa_syntax::StandingQuery;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tokio::sync::{oneshot, watch};

/// How often health is brought up to date, and a store that fails is tried again.
const TICK: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LAST_RETRY: Duration = Duration::from_secs(3600);
/// How often progress is stored while a query reports nothing.
const CHECKPOINT: Duration = Duration::from_secs(10);
/// How often a silent query learns its progress, which those who read its stream wait for.
const HEARTBEAT: eywa_model::Duration = eywa_model::Duration::from_millis(500);
/// A stored query waits for its sources for as long as that takes.
const FOR_EVER: eywa_model::Duration = eywa_model::Duration::from_secs(50 * 365 * 86_400);

pub(crate) enum Command {
    Start(Arc<Entry>, Box<(StandingQuery, Options)>),
    Drop(i64),
}

/// The way to the runner's thread.
#[derive(Clone)]
pub(crate) struct Commands {
    sender: Sender<Command>,
    wake: Arc<dyn Fn() + Send + Sync>,
    stopped: Arc<AtomicBool>,
    trouble: watch::Receiver<Option<Diagnostic>>,
}

struct Runner {
    session: Session,
    store: Arc<Store>,
    stopped: Arc<AtomicBool>,
    trouble: watch::Sender<Option<Diagnostic>>,
    running: BTreeMap<QueryId, Job>,
    /// Failed queries, and when each is tried again.
    resting: Vec<(Instant, Job)>,
}

struct Job {
    entry: Arc<Entry>,
    query: StandingQuery,
    options: Options,
    /// Includes the `reports`, which are not stored yet.
    position: Position,
    reports: Vec<NewReport>,
    /// Those in `options` are not stored yet.
    has_new_members: bool,
    /// No report comes before this time, since the windows are filling.
    first_report: Option<Time>,
    stored: Position,
    stored_at: Instant,
    /// How many of the coming reports at the position's time are stored already.
    repeats: u64,
    failed: bool,
    retry: Duration,
}

impl Commands {
    pub fn send(&self, command: Command) {
        // The runner has ended only when the service is stopping.
        let _ = self.sender.send(command);
        (self.wake)();
    }

    /// Why no query goes on, while that is so.
    pub fn trouble(&self) -> Option<String> {
        match self.trouble.has_changed() {
            Ok(_) => self.trouble.borrow().as_ref().map(|trouble| trouble.message.clone()),
            Err(_) => Some("the thread that runs the queries has ended".to_owned()),
        }
    }

    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
        (self.wake)();
    }

    /// Waits until the runner has ended.
    pub async fn ended(&self) {
        self.trouble.clone().wait_for(|_| false).await.ok();
    }
}

pub(crate) async fn start(sources: Arc<dyn Sources>, store: Arc<Store>) -> Result<Commands> {
    let (ready, commands) = oneshot::channel();
    crate::tasks::thread("runner", move || {
        let (session, stopped) = (Session::new(sources), Arc::new(AtomicBool::new(false)));
        let ((sender, receiver), (trouble, troubles)) =
            (eywa_clock::channel(), watch::channel(None));
        let waker = session.waker();
        let wake = Arc::new(move || waker.wake());
        let commands = Commands { sender, wake, stopped: stopped.clone(), trouble: troubles };
        if ready.send(commands).is_ok() {
            let (running, resting) = Default::default();
            Runner { session, store, stopped, trouble, running, resting }.run(&receiver);
        }
    })?;
    commands.await.map_err(|_| Diagnostic::new("the runner did not start"))
}

impl Runner {
    fn run(mut self, commands: &Receiver<Command>) {
        let mut measured = instant();
        while !self.stopped.load(Ordering::Relaxed) {
            commands.try_iter().for_each(|command| self.obey(command));
            let now = instant();
            let due: Vec<_> = self.resting.extract_if(.., |(at, _)| *at <= now).collect();
            due.into_iter().for_each(|(_, job)| self.launch(job));

            self.session.turn(TICK, &mut |id, event| {
                if let Some(job) = self.running.get_mut(&id) {
                    job.note(event);
                }
            });
            let tick = since(measured) >= TICK;
            measured = if tick { instant() } else { measured };
            self.measure(tick);
            self.commit();
            self.retire();
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Start(entry, prepared) => {
                let (query, options) = *prepared;
                let position = entry.stored.borrow().unwrap_or_default();
                self.launch(Job {
                    entry,
                    query,
                    options,
                    position,
                    reports: Vec::new(),
                    has_new_members: false,
                    first_report: None,
                    stored: position,
                    stored_at: instant(),
                    repeats: 0,
                    failed: false,
                    retry: FIRST_RETRY,
                });
            }
            Command::Drop(dropped) => {
                self.resting.retain(|(_, job)| job.entry.id != dropped);
                for (id, _) in self.running.extract_if(.., |_, job| job.entry.id == dropped) {
                    self.session.drop_query(id);
                }
            }
        }
    }

    fn launch(&mut self, mut job: Job) {
        (job.repeats, job.failed) = (job.position.at_progress, false);
        let (since, resume_from) = (Some(job.position.since), job.position.progress);
        let heartbeat = Some(HEARTBEAT);
        let options =
            Options { since, resume_from, wait: FOR_EVER, heartbeat, ..job.options.clone() };
        self.running.insert(self.session.register(job.query.clone(), options), job);
    }

    /// Updates the progress and health of the queries that have reported, or of `all`.
    fn measure(&mut self, all: bool) {
        for (id, job) in self.running.iter_mut().filter(|(_, job)| all || !job.reports.is_empty()) {
            let Some(status) = self.session.status(*id) else { continue };
            let progress = status.time.filter(|time| ![Time::START, Time::END].contains(time));
            progress.inspect(|time| job.advance(*time));
            job.entry.health.send_modify(|health| {
                (health.rows, health.late) = (status.rows, status.late);
                health.memory = status.memory as u64;
                health.waiting_for = status.waiting_for.iter().map(ToString::to_string).collect();
                health.problems = status.problems.into_iter().map(StreamProblem::from).collect();
                health.filling = job.first_report > job.position.progress;
            });
            if !job.has_news() {
                job.announce();
            }
        }
    }

    /// No query goes on until its reports are stored. The sources hold their rows meanwhile.
    fn commit(&mut self) {
        let mut jobs: Vec<_> = self.running.values_mut().filter(|job| job.has_news()).collect();
        if jobs.is_empty() {
            return;
        }
        let appends: Vec<_> = (jobs.iter())
            .map(|job| Append {
                id: job.entry.id,
                reports: &job.reports,
                position: job.position,
                members: job.has_new_members.then_some(&job.options.members),
            })
            .collect();
        while let Err(error) = eywa_clock::block_on(self.store.append(&appends)) {
            if self.trouble.send_replace(Some(error.clone())).is_none() {
                tracing::error!("all queries wait, because {error}");
            }
            if self.stopped.load(Ordering::Relaxed) {
                return;
            }
            eywa_clock::sleep(TICK);
        }
        self.trouble.send_replace(None);
        for job in &mut jobs {
            (job.reports, job.stored, job.stored_at) = (Vec::new(), job.position, instant());
            job.has_new_members = false;
            if job.position.finished {
                job.entry.health.send_modify(|health| {
                    health.state = State::Finished;
                    (health.waiting_for, health.problems, health.filling) = Default::default();
                });
            }
            job.announce();
        }
    }

    fn retire(&mut self) {
        for (_, mut job) in
            self.running.extract_if(.., |_, job| job.failed || job.position.finished)
        {
            if job.failed {
                let due = instant() + job.retry;
                job.retry = (job.retry * 2).min(LAST_RETRY);
                self.resting.push((due, job));
            }
        }
    }
}

impl Job {
    fn note(&mut self, event: Event<'_>) {
        let (name, health) = (&self.entry.heading.name, &self.entry.health);
        match event {
            Event::Started { first_report, .. } => health.send_modify(|health| {
                (health.state, health.error) = (State::Running, None);
                self.first_report = first_report;
                health.filling = first_report > self.position.progress;
                health.first_report = first_report.map(|time| time.to_string());
            }),
            Event::Members(members) => {
                self.has_new_members |= self.options.members != members;
                self.options.members = members.to_vec();
            }
            Event::Warning(warning) => {
                tracing::warn!("{name}: {warning}");
                health.send_modify(|health| {
                    let known = health.warnings.iter().any(|old| old.message == warning.message);
                    if !known && health.warnings.len() < 100 {
                        health.warnings.push(warning.into());
                    }
                });
            }
            Event::Notice(notice) => tracing::info!("{name}: {notice}"),
            Event::Report(report) => self.number(report),
            Event::Rewound { at, since } => {
                self.position.since = self.position.since.min(since);
                if Some(at) < self.position.progress {
                    (self.position.progress, self.position.at_progress, self.repeats) =
                        (Some(at), 0, 0);
                }
            }
            Event::Present(_) => {}
            Event::Finished => self.position.finished = true,
            Event::Failed(error) => {
                tracing::error!("{name} is tried again in {:?}, because {error}", self.retry);
                self.failed = true;
                health.send_modify(|health| {
                    (health.state, health.error) = (State::Failed, Some(error.into()));
                    (health.waiting_for, health.problems, health.filling) = Default::default();
                });
            }
        }
    }

    fn number(&mut self, report: &Report) {
        let has_results = !report.results.is_empty()
            || report.removed.as_ref().is_some_and(|removed| !removed.is_empty());
        if !has_results && report.marks.is_empty() {
            return;
        }
        // A report that only says whom the query waits for is not made again after a restart.
        if report.marks.waiting.is_empty() {
            self.advance(report.time);
            if self.repeats > 0 {
                self.repeats -= 1;
                return;
            }
            self.retry = FIRST_RETRY;
            self.position.at_progress += 1;
        }
        self.position.last_number += 1;
        let Heading { name, columns, .. } = &self.entry.heading;
        let line = Terms::Sparql.numbered(columns, name, self.position.last_number, report);
        let only_partial = Marks { partial: false, ..report.marks.clone() }.is_empty();
        self.reports.push(NewReport { line, is_for_outputs: has_results || !only_partial });
    }

    /// Notes that no later report has an earlier time.
    fn advance(&mut self, time: Time) {
        if Some(time) > self.position.progress {
            (self.position.progress, self.position.at_progress, self.repeats) = (Some(time), 0, 0);
        }
    }

    fn has_news(&self) -> bool {
        !self.reports.is_empty()
            || self.has_new_members
            || self.position.finished
            || self.has_gone_back()
            || since(self.stored_at) >= CHECKPOINT && self.stored != self.position
    }

    /// After a restart, the stored times would then make the query skip what is to come.
    fn has_gone_back(&self) -> bool {
        self.position.since < self.stored.since || self.position.progress < self.stored.progress
    }

    fn announce(&self) {
        self.entry.stored.send_if_modified(|stored| {
            stored.as_mut().is_some_and(|at| std::mem::replace(at, self.position) != self.position)
        });
    }
}
