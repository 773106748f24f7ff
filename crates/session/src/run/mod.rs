//! A circuit with the feeds that fill it: queries that started together, and keep pace.

mod evaluate;
mod feed;
mod intake;
mod past;
mod revise;
mod saving;
mod streams;
mod workers;

pub(crate) use evaluate::{RunContext, RunEnd};
pub(crate) use feed::{ClockRewind, Feed, Halt};
pub(crate) use intake::{Inlet, Intake, ReplayStart, fits, leaf_namer, restore};
pub(crate) use past::StreamPast;
pub(crate) use saving::{Saver, SharedCheckpoints, fingerprint};

use crate::background::Background;
use crate::corrections::{Corrector, GraphChange};
use crate::options::{Event, Status};
use crate::subscription::Subscriptions;
use evaluate::Evaluation;
use eywa_engine::{Circuit, CrewTrouble, Parting, QueryId, Setback};
use eywa_model::{Diagnostic, Duration, Iri, Plan, Report, Revision, SourceId, Time, Window};
use foldhash::HashSet;
use std::time::Instant;

pub(crate) type EventSink<'a> = dyn FnMut(QueryId, Event<'_>) + 'a;

/// What queries must have in common to be in one run.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct SharingClass {
    /// Each stream with its source, how long to wait for that, and whether labels selected it.
    pub streams: Vec<(Iri, SourceId, Option<Duration>, bool)>,
    /// Members of an earlier run that nobody offers.
    pub absent: Vec<Iri>,
    pub count_windows: Vec<(Iri, Window)>,
    /// For a query whose `--for` counts from a change of `NOW()`, which another query's instants
    /// would make: its plan, that `--for`, and whether it has `--partial`.
    pub own_instants: Option<(Plan, Duration, bool)>,
    pub heartbeat: Option<Duration>,
    pub until: Time,
    /// What it does for late rows, and how far back.
    pub revision: Option<(Revision, Duration)>,
    /// See [`Intake::keeps_void_rows`].
    pub keeps_void_rows: bool,
    /// An operator of theirs has taken too long, so they are evaluated on a thread of their own.
    pub is_heavy: bool,
}

pub(crate) struct Run {
    pub class: SharingClass,
    pub queries: Vec<QueryId>,
    pub feeds: Vec<Feed>,
    /// The queries that the circuit has given up, until the session has dealt with them.
    pub stopped: Vec<(QueryId, Setback, Parting)>,
    /// Its last evaluation stopped before it was through, or something has changed since.
    has_work: bool,
    /// When it has something to do even if nothing comes in.
    alarm: Option<Instant>,
    /// Runs take their turns in this order, so one that has just taken long waits as long.
    pub turn_at: Instant,
    /// The processor time that each of its queries has taken.
    pub cpu: std::time::Duration,
    pub corrector: Option<Corrector>,
    pub saver: Saver,
    /// The changes of its static answers, as far back as it corrects.
    pub graph_changes: Vec<GraphChange>,
    /// Its queries that have been asked for their present results.
    asked: Vec<QueryId>,
    /// An empty one stands here during an `evaluation`.
    circuit: Circuit,
    evaluation: Option<Background<Evaluation>>,
    presenting: Option<(QueryId, Background<Option<Report>>)>,
    /// The changes that the circuit has yet to get.
    new_graph_changes: Vec<GraphChange>,
    /// How far before an instant the rows in its time windows can lie.
    span: Duration,
    /// The circuit's frontier, the limit that it last got through to, and where its reports begin.
    frontier: Time,
    through: Time,
    resumed: Time,
    /// The limit of its last evaluation on the session's thread.
    limit: Time,
    earliest_row: Option<Time>,
    /// The bytes that it held when its evaluation began.
    memory: usize,
    /// What its users have been told of its workers.
    worker_trouble: Option<CrewTrouble>,
}

impl Run {
    pub fn new(
        class: SharingClass,
        circuit: Circuit,
        mut feeds: Vec<Feed>,
        (resumed, span): (Time, Duration),
        saver: Saver,
    ) -> Self {
        let mut led = HashSet::default();
        feeds.iter_mut().for_each(|feed| feed.leads = led.insert(feed.stream().clone()));
        Self {
            class,
            queries: circuit.queries().collect(),
            feeds,
            stopped: Vec::new(),
            has_work: true,
            alarm: None,
            turn_at: eywa_clock::instant(),
            cpu: std::time::Duration::ZERO,
            corrector: None,
            saver,
            graph_changes: Vec::new(),
            asked: Vec::new(),
            evaluation: None,
            presenting: None,
            new_graph_changes: Vec::new(),
            span,
            frontier: Time::START,
            through: Time::START,
            limit: Time::START,
            resumed,
            earliest_row: circuit.earliest_row(),
            memory: 0,
            worker_trouble: None,
            circuit,
        }
    }

    /// No later report has an earlier time.
    pub fn reported(&self) -> Option<Time> {
        Some(self.frontier.max(self.resumed)).filter(|time| *time > Time::START)
    }

    /// See [`Status::corrected_until`].
    pub fn corrected_until(&self) -> Option<Time> {
        let missing =
            self.feeds.iter().filter(|feed| feed.missing || feed.progress < self.frontier);
        let lacking = missing.map(|feed| feed.progress).min().unwrap_or(Time::END);
        let owed = self.corrector.as_ref().map(|own| own.corrected_until(self.frontier, lacking));
        owed.filter(|time| *time > Time::START).or(self.reported().filter(|_| owed.is_none()))
    }

    pub fn earliest_row(&self) -> Option<Time> {
        self.earliest_row
    }

    pub fn latest_row(&self) -> Option<Time> {
        self.circuit.latest_row()
    }

    /// What one of its queries has reported. Its evaluation must have been [recalled](Self::recall).
    pub fn parting(&mut self, query: QueryId) -> Option<Parting> {
        let stopped = self.stopped.iter().position(|(id, ..)| *id == query);
        stopped.map(|index| self.stopped.remove(index).2).or_else(|| self.circuit.parting(query))
    }

    /// Has a static answer change at the first instant that is not before the change's time.
    pub fn change_answer(&mut self, change: GraphChange) {
        self.new_graph_changes.push(change);
        self.has_work = true;
    }

    pub fn has_new_graph_changes(&self) -> bool {
        !self.new_graph_changes.is_empty()
    }

    pub fn ask_present(&mut self, query: QueryId) {
        self.asked.push(query);
        self.has_work = true;
    }

    /// Whether a query has been asked for its present results, which this run then does not give.
    pub fn take_question(&mut self, query: QueryId) -> bool {
        let is_under_way = self.presenting.take_if(|(id, _)| *id == query).is_some();
        self.asked.extract_if(.., |id| *id == query).count() > 0 || is_under_way
    }

    /// When it has something to do even if nothing comes in, unless a thread is going to wake it.
    pub fn alarm(&self) -> Option<Instant> {
        self.alarm.filter(|_| {
            self.evaluation.is_none() && self.presenting.is_none() && !self.is_held_by_workers()
        })
    }

    /// Whether it has something to do now.
    pub fn is_due(&self, works: &Subscriptions, now: Instant) -> bool {
        let has_news = |feed: &Feed| {
            works.get(feed.intake.subscription).is_some_and(|work| feed.has_news(work))
        };
        match (&self.evaluation, &self.presenting) {
            (Some(evaluation), _) => evaluation.is_done(),
            (None, Some((_, presenting))) => presenting.is_done(),
            (None, None) if self.has_worker_news() => true,
            (None, None) if self.is_held_by_workers() => self.has_work,
            (None, None) => {
                self.has_work
                    // Until its streams have any progress, nothing else would have it answer.
                    || (!self.asked.is_empty() && self.reported().is_none())
                    || self.alarm.is_some_and(|alarm| alarm <= now)
                    || self.corrector.as_ref().is_some_and(Corrector::has_news)
                    || self.feeds.iter().any(|feed| feed.failure.is_none() && has_news(feed))
            }
        }
    }

    /// Takes queries out, and frees the work that they alone used.
    pub fn remove(&mut self, is_removed: impl Fn(QueryId) -> bool) {
        self.queries.retain(|id| !is_removed(*id));
        self.asked.retain(|id| !is_removed(*id));
        self.stopped.retain(|(id, ..)| !is_removed(*id));
        self.presenting.take_if(|(id, _)| is_removed(*id));
        match &self.evaluation {
            // The operator that it is busy with may be theirs. The others are then handed over.
            Some(evaluation) => evaluation.abort(),
            None => self.tidy(),
        }
    }

    fn tidy(&mut self) {
        let queries: HashSet<_> = self.queries.iter().collect();
        self.circuit.remove(|id| !queries.contains(&id));
        let read: HashSet<&Plan> = self.circuit.leaves().collect();
        // A leading feed that fills no window any more hands that role to one that does.
        let is_read = |leaf: &Plan| read.contains(leaf);
        for lead in 0..self.feeds.len() {
            let own = &self.feeds[lead];
            let is_heir = |feed: &Feed| feed.stream() == own.stream() && feed.fills(is_read);
            if own.leads
                && !own.fills(is_read)
                && let Some(heir) = self.feeds.iter().position(is_heir)
            {
                (self.feeds[lead].leads, self.feeds[heir].leads) = (false, true);
            }
        }
        self.feeds.retain_mut(|feed| feed.retain(is_read));
        self.has_work = true;
    }

    pub fn status(&self, query: QueryId, works: &Subscriptions) -> Status {
        let problem = |feed: &Feed| {
            let trouble = || works.get(feed.intake.subscription)?.batches.trouble.clone();
            let problem =
                feed.problem.clone().or_else(trouble).or_else(|| self.saver.trouble.clone());
            Some((feed.stream().clone(), problem?))
        };
        let leads = self.feeds.iter().filter(|feed| feed.leads);
        let keeper = self.feeds.iter().find_map(Feed::awaited_keeper);
        let of_keeper =
            keeper.map(|own| (own.clone(), Diagnostic::new("rows that it kept are being fetched")));
        let of_worker = self.worker_trouble.clone().map(|trouble| (trouble.worker, trouble.why));
        Status {
            rows: self.feeds.iter().map(|feed| feed.rows).sum(),
            late: self.feeds.iter().fold(0, |sum, feed| feed.late.saturating_add(sum)),
            memory: if self.evaluation.is_some() {
                self.memory
            } else {
                self.circuit.memory(query)
            },
            time: self.reported(),
            corrected_until: self.corrected_until(),
            cpu: self.cpu,
            waiting_for: self
                .out_of_reach()
                .chain(keeper)
                .chain(&self.class.absent)
                .cloned()
                .collect(),
            problems: leads.filter_map(problem).chain(of_worker).chain(of_keeper).collect(),
        }
    }
}
