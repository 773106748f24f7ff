//! A set of standing queries, and the loop that serves them.

mod change;
mod members;
mod waiting;

use crate::answers::{AnswerUpdate, StaticAnswers};
use crate::directory::Directory;
use crate::feed::FeedFailure;
use crate::launch::{Phase, Registered, RegistrationTime, start_runs};
use crate::options::{Event, Options, Status};
use crate::requests::{Delivery, ReplyQueue, Requester, Waker};
use crate::run::{EventSink, Run, RunEnd};
use eywa_engine::QueryId;
use eywa_model::{Diagnostic, Plan, Selector, Sources};
use eywa_syntax::StandingQuery;
use foldhash::HashSet;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a query that is ready waits for those that were registered with it. Starting together,
/// they share one read of each stream. It loses no row by waiting.
const START_TOGETHER: Duration = Duration::from_millis(500);

/// Runs queries against one set of sources. Equal sub-plans, windows and static answers are shared.
pub struct Session {
    queries: BTreeMap<QueryId, Registered>,
    /// The queries that are in no run yet.
    pending: BTreeSet<QueryId>,
    runs: Vec<Run>,
    /// The run that got the last reply.
    recent: usize,
    directory: Directory,
    answers: StaticAnswers,
    /// When to look whether running queries have new streams or graphs to read.
    review: Option<Instant>,
    /// When to look again at the queries that wait for a stream.
    wait_check: Option<Instant>,
    /// There is work to do before anything more comes in.
    busy: bool,
    registered: u64,
    turns: u64,
    queue: ReplyQueue,
    // Last, so that every subscription ends before its sources do.
    sources: Arc<dyn Sources>,
}

/// The session's way to make requests, borrowing only what that needs.
macro_rules! requester {
    ($session:expr) => {
        &mut Requester { sources: &*$session.sources, queue: &mut $session.queue }
    };
}
use requester;

impl Session {
    pub fn new(sources: Arc<dyn Sources>) -> Self {
        Self {
            queries: BTreeMap::new(),
            pending: BTreeSet::new(),
            runs: Vec::new(),
            recent: 0,
            directory: Directory::default(),
            answers: StaticAnswers::default(),
            review: None,
            wait_check: None,
            busy: false,
            registered: 0,
            turns: 0,
            queue: ReplyQueue::new(),
            sources,
        }
    }

    /// Adds a query. It starts in a later turn, which also tells of any error.
    pub fn register(&mut self, query: impl Into<StandingQuery>, options: Options) -> QueryId {
        let id = QueryId(self.registered);
        self.registered += 1;
        self.queries.insert(id, Registered::new(query.into(), options, self.turns));
        self.pending.insert(id);
        self.busy = true;
        id
    }

    /// Stops a query, and frees what it alone used. It has no more events.
    pub fn drop_query(&mut self, id: QueryId) {
        self.queries.remove(&id);
        self.sweep();
        requester!(self).flush();
    }

    /// Whether no query is left.
    pub fn is_empty(&self) -> bool {
        self.queries.is_empty()
    }

    pub fn waker(&self) -> Waker {
        self.queue.waker()
    }

    pub fn status(&self, id: QueryId) -> Option<Status> {
        let query = self.queries.get(&id)?;
        let pending = || Status { waiting_for: self.unoffered(query), ..Status::default() };
        Some(self.run_of(id).map_or_else(pending, |run| self.runs[run].status(id)))
    }

    fn run_of(&self, id: QueryId) -> Option<usize> {
        self.runs.iter().position(|run| run.circuit.queries().any(|own| own == id))
    }

    /// Waits up to `timeout` for something to do, does a bounded amount of it, and returns.
    pub fn turn(&mut self, timeout: Duration, on_event: &mut dyn FnMut(QueryId, Event<'_>)) {
        let mut ended = Vec::new();
        let emit = &mut |id, event: Event<'_>| {
            if matches!(event, Event::Finished | Event::Failed(_)) {
                ended.push(id);
            }
            on_event(id, event);
        };
        let alarm = self.next_alarm(timeout);
        for delivery in requester!(self).take(alarm) {
            self.deliver(delivery, emit);
        }
        (self.busy, self.turns) = (false, self.turns + 1);
        if self.review.take_if(|review| *review <= eywa_clock::instant()).is_some() {
            self.review_offers(emit);
        }
        self.launch(emit);
        self.advance(emit);
        self.report_long_waits(emit);
        if !ended.is_empty() {
            ended.iter().for_each(|id| _ = self.queries.remove(id));
            self.sweep();
        }
        requester!(self).flush();
    }

    fn next_alarm(&self, timeout: Duration) -> Option<Instant> {
        let now = eywa_clock::instant();
        if self.busy || self.runs.iter().any(|run| run.has_work) {
            return Some(now);
        }
        let pending = self.pending.iter().filter_map(|id| self.queries.get(id)).filter_map(
            |query| match query.phase {
                Phase::Finding => Some(query.lookup.deadline).filter(|_| !query.lookup.has_expired),
                Phase::Ready(_, since) => Some(since + START_TOGETHER),
                _ => None,
            },
        );
        let runs = self.runs.iter().filter_map(|run| run.alarm);
        pending
            .chain(runs)
            .chain(self.review)
            .chain(self.wait_check)
            .chain(now.checked_add(timeout))
            .min()
    }

    fn deliver(&mut self, delivery: Delivery, emit: &mut EventSink<'_>) {
        // A trunk's replies come in the order of the runs, so the search starts where it last ended.
        let mut indexes = (self.recent..self.runs.len()).chain(0..self.recent.min(self.runs.len()));
        if let Some(index) = indexes.find(|index| self.runs[*index].takes(delivery.key)) {
            self.recent = index;
            if self.runs[index].deliver(delivery, emit) {
                self.schedule_review();
            }
            return;
        }
        if self.answers.takes(delivery.key) {
            return match self.answers.deliver(delivery) {
                AnswerUpdate::None => {}
                AnswerUpdate::Changed(leaf, changes) => self.change_answer(&leaf, &changes, emit),
                AnswerUpdate::Unreachable(leaf, why) => {
                    let notice = format!(
                        "static data cannot be read, or read again, for now: {}",
                        why.message
                    );
                    self.users(&leaf)
                        .into_iter()
                        .for_each(|id| emit(id, Event::Notice(notice.clone())));
                }
                AnswerUpdate::Failed(leaf, why) => {
                    self.users(&leaf).into_iter().for_each(|id| self.fail(id, why.clone(), emit))
                }
            };
        }
        if self.directory.deliver(delivery).is_none() {
            self.schedule_review();
        }
    }

    /// The queries that use a static answer.
    fn users(&self, leaf: &Plan) -> Vec<QueryId> {
        self.queries
            .iter()
            .filter(|(_, query)| query.answers.contains(leaf))
            .map(|(id, _)| *id)
            .collect()
    }

    fn fail(&mut self, id: QueryId, why: Diagnostic, emit: &mut EventSink<'_>) {
        self.take_out(id);
        self.pending.remove(&id);
        if self.queries.remove(&id).is_some() {
            emit(id, Event::Failed(why));
        }
    }

    /// Takes a query out of its run, and notes how far that has come.
    fn take_out(&mut self, id: QueryId) {
        let (Some(index), Some(query)) = (self.run_of(id), self.queries.get_mut(&id)) else {
            return;
        };
        let run = &mut self.runs[index];
        query.leave(id, run);
        if run.circuit.queries().count() == 1 {
            self.runs.remove(index);
        } else {
            run.circuit.remove(|own| own == id);
            run.tidy();
        }
    }

    /// Moves the pending queries on, and starts those that are ready.
    fn launch(&mut self, emit: &mut EventSink<'_>) {
        let (mut ready, mut first_ready) = (Vec::new(), None::<Instant>);
        for id in self.pending.clone() {
            let Some(query) = self.queries.get_mut(&id) else { continue };
            match (
                query.prepare(&mut self.directory, &mut self.answers, requester!(self)),
                &query.phase,
            ) {
                (Err(why), _) => self.fail(id, why, emit),
                (_, Phase::Ready(_, since)) => {
                    ready.push((id, query.lookup.began));
                    first_ready = Some(first_ready.map_or(*since, |first| first.min(*since)));
                }
                _ => {}
            }
        }
        if first_ready.is_none_or(|first| {
            ready.len() < self.pending.len() && eywa_clock::since(first) < START_TOGETHER
        }) {
            return;
        }
        let registered =
            ready.iter().map(|(_, began)| *began).min().unwrap_or_else(eywa_clock::instant);
        let (mut registered, mut starting) = (RegistrationTime::new(registered), Vec::new());
        for (id, _) in ready {
            self.pending.remove(&id);
            if let Some(query) = self.queries.get_mut(&id)
                && let Phase::Ready(compiled, _) =
                    std::mem::replace(&mut query.phase, Phase::Running)
            {
                starting.push(query.enter(
                    id,
                    &compiled,
                    &mut registered,
                    &self.answers,
                    None,
                    emit,
                ));
            }
        }
        self.runs.extend(start_runs(starting, &self.answers, requester!(self)));
        self.schedule_review();
        self.sweep();
    }

    fn advance(&mut self, emit: &mut EventSink<'_>) {
        let mut index = 0;
        while let Some(run) = self.runs.get_mut(index) {
            let now = eywa_clock::instant();
            let is_due = run.has_work || run.alarm.is_some_and(|alarm| alarm <= now);
            let Some(ending) = is_due.then(|| run.advance(now, emit)).flatten() else {
                index += 1;
                continue;
            };
            let run = self.runs.remove(index);
            for id in run.circuit.queries() {
                match &ending {
                    RunEnd::Rewound(rewind) => self.rewind(id, &run, rewind, emit),
                    RunEnd::Finished => emit(id, Event::Finished),
                    RunEnd::Failed(FeedFailure { why, is_refusal: true }) => {
                        self.retry_with_less(id, &run, why, emit)
                    }
                    RunEnd::Failed(FeedFailure { why, .. }) => emit(id, Event::Failed(why.clone())),
                }
            }
        }
    }

    /// Frees all that no query uses.
    fn sweep(&mut self) {
        self.pending.retain(|id| self.queries.contains_key(id));
        let is_gone = |id| !self.queries.contains_key(&id);
        self.runs.retain(|run| !run.circuit.queries().all(is_gone));
        for run in &mut self.runs {
            if run.circuit.queries().any(is_gone) {
                run.circuit.remove(is_gone);
            }
            if run.size != run.circuit.queries().count() {
                run.tidy();
            }
        }
        let answers: HashSet<_> = self.queries.values().flat_map(|query| &query.answers).collect();
        self.answers.retain(|leaf| answers.contains(leaf));
        let needs: HashSet<_> =
            self.queries.values().flat_map(|query| &query.lookup.needs).collect();
        let absent: HashSet<_> = self.runs.iter().flat_map(|run| &run.class.absent).collect();
        self.directory.retain(|need| {
            needs.contains(need)
                || matches!(need, Selector::Iri(iri) if absent.contains(iri))
                || (*need == Selector::All && !self.pending.is_empty())
        });
    }
}
