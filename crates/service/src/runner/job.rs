//! One query in the runner: what has happened to it since its last commit.

use super::Present;
use crate::entry::RegistryEntry;
use crate::status::{State, StreamProblem};
use crate::store::{Position, ReportCommit, Standing, Tally, has_content};
use eywa_model::{Diagnostic, Duration, Iri, Report, Result, Results, Time};
use eywa_session::{Event, Options, Status};
use eywa_syntax::StandingQuery;
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::oneshot;

const FIRST_RETRY: Duration = Duration::from_secs(5);
const LAST_RETRY: Duration = Duration::from_secs(3600);
/// How often a silent query learns its progress, which those who read its stream wait for.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// A stored query waits for its sources for as long as that takes.
const FOR_EVER: Duration = Duration::from_secs(50 * 365 * 86_400);

pub(super) struct Job {
    entry: Arc<RegistryEntry>,
    columns: Arc<[String]>,
    position: Position,
    /// These three are not stored yet.
    reports: Vec<Report>,
    members: Option<Vec<Iri>>,
    standing: Option<Standing>,
    /// Those who wait for the present results, and those who get them after the next commit.
    pub askers: Vec<oneshot::Sender<Present>>,
    answers: Vec<(oneshot::Sender<Present>, Present)>,
    /// No report comes before this time, since the windows are filling.
    first_report: Option<Time>,
    has_failed: bool,
    /// The pause after the next failure.
    retry: Duration,
}

impl Job {
    pub fn new(entry: Arc<RegistryEntry>) -> Self {
        let position = entry.account.ledger.borrow().position;
        Self {
            columns: entry.heading.columns.as_slice().into(),
            entry,
            position,
            reports: Vec::new(),
            members: None,
            standing: None,
            askers: Vec::new(),
            answers: Vec::new(),
            first_report: None,
            has_failed: false,
            retry: FIRST_RETRY,
        }
    }

    pub fn account(&self) -> i64 {
        self.entry.account.id
    }

    /// The query, and the options that make it go on where its ledger ends.
    pub fn prepare(&mut self) -> Result<(StandingQuery, Options)> {
        self.has_failed = false;
        let (query, options) =
            (self.entry.registration.parse()?, self.entry.registration.options()?);
        let ledger = self.entry.account.ledger.borrow();
        let options = Options {
            key: Some(self.account().cast_unsigned()),
            since: Some(ledger.position.registered),
            resume_from: ledger.position.progress,
            corrected_until: ledger.position.corrected_until,
            members: ledger.members.clone(),
            results: ledger.standing.as_ref().map(Standing::rows),
            wait: FOR_EVER,
            heartbeat: Some(HEARTBEAT),
            ..options
        };
        Ok((query, options))
    }

    /// Says whether the event calls for a commit.
    pub fn note(&mut self, event: Event<'_>) -> bool {
        let (name, health) = (&self.entry.heading.name, &self.entry.health);
        match event {
            Event::Started { first_report, may_correct, .. } => health.send_modify(|health| {
                (health.state, health.error, health.may_correct) =
                    (State::Running, None, may_correct);
                self.first_report = first_report;
                health.filling = first_report > self.position.progress;
                health.first_report = first_report.map(|time| time.to_string());
            }),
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
            Event::Members(members) => {
                let is_news = self.entry.account.ledger.borrow().members != members;
                self.members = is_news.then(|| members.to_vec());
                return is_news;
            }
            Event::Report(report) => return self.keep(report),
            Event::Present(present) => return self.answer(present),
            Event::Rewound { at, since } => {
                self.position.registered = self.position.registered.min(since);
                self.position.progress = self.position.progress.min(Some(at));
                let stored = self.entry.account.ledger.borrow().tally;
                self.position.rewound =
                    Some((at, self.reports.iter().fold(stored, Tally::with).elements));
                return true;
            }
            Event::Finished => {
                self.position.finished = true;
                return true;
            }
            Event::Failed(error) => {
                tracing::error!("{name} is tried again in {}, because {error}", self.retry);
                self.show_failure(error);
                return true;
            }
        }
        false
    }

    pub fn show_failure(&mut self, error: Diagnostic) {
        self.has_failed = true;
        self.askers.clear();
        self.entry.health.send_modify(|health| {
            (health.state, health.error) = (State::Failed, Some(error.into()));
            (health.waiting_for, health.problems, health.filling) = Default::default();
        });
    }

    fn keep(&mut self, report: &Report) -> bool {
        if !has_content(report) && report.marks.is_empty() {
            return false;
        }
        if report.results != Results::NONE {
            self.retry = FIRST_RETRY;
        }
        self.standing.iter_mut().for_each(|standing| standing.add(report));
        self.reports.push(report.clone());
        true
    }

    /// Whether it reports changes whose sum is not known, as in a store of an earlier version.
    pub fn seeks_standing(&self) -> bool {
        self.entry.registration.reports_changes()
            && self.standing.is_none()
            && self.entry.account.ledger.borrow().standing.is_none()
    }

    fn answer(&mut self, present: Option<&Report>) -> bool {
        let askers = std::mem::take(&mut self.askers);
        let Some(present) = present else { return false };
        if self.seeks_standing() {
            self.standing.insert(Standing::new(&self.entry.heading)).add(present);
        }
        let number = self.entry.account.last_number() + self.reports.len() as u64;
        self.answers.extend(askers.into_iter().map(|asker| (asker, (number, present.clone()))));
        if self.reports.is_empty() {
            self.send_answers();
        }
        self.standing.is_some()
    }

    fn send_answers(&mut self) {
        self.answers.drain(..).for_each(|(asker, answer)| drop(asker.send(answer)));
    }

    pub fn measure(&mut self, status: Status) {
        let progress = status.time.filter(|time| ![Time::START, Time::END].contains(time));
        self.position.progress = self.position.progress.max(progress);
        self.position.corrected_until = status.corrected_until.or(self.position.corrected_until);
        self.show_counts(&status);
        self.entry.health.send_modify(|health| {
            health.waiting_for = status.waiting_for.iter().map(ToString::to_string).collect();
            health.problems = status.problems.into_iter().map(StreamProblem::from).collect();
            health.filling = self.first_report > self.position.progress;
        });
    }

    pub fn show_counts(&self, status: &Status) {
        self.entry.health.send_modify(|health| {
            (health.rows, health.late) = (status.rows, status.late);
            (health.memory, health.cpu_seconds) = (status.memory as u64, status.cpu.as_secs_f64());
        });
    }

    /// Shows the progress of a query that has nothing to store. It fails if that takes a commit
    /// after all, since an output begins there.
    pub fn announce_progress(&self) -> bool {
        let ledger = self.entry.account.ledger.borrow();
        let has_moved = ledger.position != self.position;
        if ledger.ends_history_at(&self.position) {
            return false;
        }
        drop(ledger);
        if has_moved {
            self.entry.account.advance(self.position);
            self.entry.nudge_readers();
        }
        true
    }

    pub fn take_commit(&mut self) -> ReportCommit {
        // A query that has ended has no status, but its last instant is known.
        if self.has_failed || self.position.finished {
            let last = self.reports.iter().rfind(|report| report.results != Results::NONE);
            self.position.progress = self.position.progress.max(last.map(|last| last.time.next()));
        }
        let reports = std::mem::take(&mut self.reports);
        let commit = ReportCommit::new(self.position, self.columns.clone(), reports);
        let stored_at = self.entry.offer.as_ref().map_or(commit.stored_at, |offer| offer.clock());
        ReportCommit {
            stored_at,
            members: self.members.take(),
            standing: self.standing.take(),
            ..commit
        }
    }

    /// Takes back a commit that could not be stored.
    pub fn put_back(&mut self, commit: ReportCommit) {
        (self.reports, self.members, self.standing) =
            (commit.reports, commit.members, commit.standing);
    }

    /// Tells those who waited for the commit, and says whether the query has ended.
    pub fn committed(&mut self) -> bool {
        self.send_answers();
        self.entry.nudge_readers();
        if self.position.finished {
            self.entry.health.send_modify(|health| {
                health.state = State::Finished;
                (health.waiting_for, health.problems, health.filling) = Default::default();
            });
        }
        self.position.finished || self.has_failed
    }

    /// When a query that has ended is started again, if at all.
    pub fn next_attempt(&mut self) -> Option<Instant> {
        let pause = self.retry;
        self.retry = Duration(pause.0 * 2).min(LAST_RETRY);
        self.has_failed.then(|| eywa_clock::instant() + pause.to_std())
    }
}
