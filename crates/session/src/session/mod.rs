//! A set of standing queries, and the loop that serves them.

mod change;
mod members;
mod storing;
mod turns;
mod waiting;

use crate::answers::{AnswerUpdate, StaticAnswers};
use crate::directory::Directory;
use crate::folder::Folders;
use crate::launch::{Launchpad, Phase, RegisteredQuery, RegistrationTime, start_runs};
use crate::options::{Event, Options, Status};
use crate::requests::{ArrivedReply, ReplyQueue, Requester, Waker};
use crate::run::{EventSink, Run};
use crate::subscription::{Claim, Subscriptions};
use eywa_engine::QueryId;
use eywa_journal::Keepers;
use eywa_model::{Diagnostic, Plan, Selector, Sources};
use eywa_syntax::StandingQuery;
use foldhash::HashSet;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};
use storing::Resting;

/// How long a query that is ready waits for those that were registered with it. Starting together,
/// they share one read of each stream. It loses no row by waiting.
const START_TOGETHER: Duration = Duration::from_millis(500);

/// Runs queries against one set of sources. Equal sub-plans, windows and static answers are shared.
pub struct Session {
    queries: BTreeMap<QueryId, RegisteredQuery>,
    /// The queries that are in no run yet.
    pending: BTreeSet<QueryId>,
    runs: Vec<Run>,
    works: Subscriptions,
    /// By their keys.
    resting: BTreeMap<u64, Resting>,
    /// The queries that have been asked for their present results since the last turn.
    asked: Vec<QueryId>,
    /// The last status of each query that finished in the latest turn.
    finished: Vec<(QueryId, Status)>,
    directory: Directory,
    answers: StaticAnswers,
    /// When to look whether running queries have new streams or graphs to read.
    review: Option<Instant>,
    /// When to look again at the queries that wait for a stream.
    wait_check: Option<Instant>,
    /// There is work to do before anything more comes in.
    busy: bool,
    /// A query has left a run, so some work may be unused.
    needs_sweep: bool,
    next_checkpoint: Option<Instant>,
    /// See [`RunContext::correcting`](crate::run::RunContext::correcting).
    correcting: Arc<()>,
    waker: Waker,
    folders: Folders,
    /// With the [name](eywa_model::JournalName::owner) by which they know the session.
    keepers: Option<(Arc<dyn Keepers>, u64)>,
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

/// Likewise for starting runs.
macro_rules! launchpad {
    ($session:expr) => {
        &mut Launchpad {
            has_neighbours: $session.queries.len() > 1,
            answers: &$session.answers,
            works: &mut $session.works,
            folders: &mut $session.folders,
            waker: &$session.waker,
            owner: $session.keepers.as_ref().map(|(_, owner)| *owner),
        }
    };
}
use launchpad;

impl Session {
    pub fn new(sources: Arc<dyn Sources>) -> Self {
        let queue = ReplyQueue::new();
        Self {
            queries: BTreeMap::new(),
            pending: BTreeSet::new(),
            runs: Vec::new(),
            works: Subscriptions::default(),
            resting: BTreeMap::new(),
            asked: Vec::new(),
            finished: Vec::new(),
            directory: Directory::default(),
            answers: StaticAnswers::default(),
            review: None,
            wait_check: None,
            busy: false,
            needs_sweep: false,
            next_checkpoint: None,
            correcting: Arc::default(),
            waker: queue.waker(),
            folders: Folders::default(),
            keepers: None,
            registered: 0,
            turns: 0,
            queue,
            sources,
        }
    }

    /// Adds a query. It starts in a later turn, which also tells of any error.
    pub fn register(&mut self, query: impl Into<StandingQuery>, mut options: Options) -> QueryId {
        let id = QueryId(self.registered);
        self.registered += 1;
        options.key = options.key.filter(|_| self.folders.has_store());
        let mut query = RegisteredQuery::new(query.into(), options, self.turns);
        if let Some(key) = query.options.key {
            self.wake_up(key, &mut query.handover);
        }
        self.queries.insert(id, query);
        self.pending.insert(id);
        self.busy = true;
        id
    }

    /// Stops a query, and frees what it alone used. It has no more events. Its checkpoints stay
    /// until it is [forgotten](Self::forget).
    pub fn drop_query(&mut self, id: QueryId) {
        if let Some((index, query)) = self.run_of(id).zip(self.queries.get_mut(&id)) {
            query.leave(None, &self.runs[index]);
            self.leave_run(index, id);
        }
        self.retire(id);
        self.sweep();
    }

    /// Asks for the results that a query has now. A later turn answers with [`Event::Present`].
    pub fn ask_present(&mut self, id: QueryId) {
        self.asked.push(id);
        self.busy = true;
    }

    /// Whether no query is left.
    pub fn is_empty(&self) -> bool {
        self.queries.is_empty()
    }

    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    pub fn status(&self, id: QueryId) -> Option<Status> {
        let query = self.queries.get(&id)?;
        let pending = || Status {
            waiting_for: self.unoffered(query),
            time: query.handover.reported,
            corrected_until: query.handover.corrected_until,
            ..Status::default()
        };
        let status =
            self.run_of(id).map_or_else(pending, |run| self.runs[run].status(id, &self.works));
        Some(Status { cpu: status.cpu + query.handover.cpu, ..status })
    }

    /// The queries that finished in the latest turn, each with its last status.
    pub fn finished(&self) -> &[(QueryId, Status)] {
        &self.finished
    }

    fn run_of(&self, id: QueryId) -> Option<usize> {
        self.runs.iter().position(|run| run.queries.contains(&id))
    }

    /// Waits up to `timeout` for something to do, does a bounded amount of it, and returns.
    pub fn turn(&mut self, timeout: Duration, emit: &mut dyn FnMut(QueryId, Event<'_>)) {
        self.finished.clear();
        for delivery in self.queue.take(self.next_alarm(timeout)) {
            self.deliver(delivery, emit);
        }
        (self.busy, self.turns) = (false, self.turns + 1);
        if self.review.take_if(|review| *review <= eywa_clock::instant()).is_some() {
            self.review_offers(emit);
        }
        self.launch(emit);
        for id in std::mem::take(&mut self.asked) {
            match self.run_of(id) {
                Some(index) => self.runs[index].ask_present(id),
                None if self.queries.contains_key(&id) => emit(id, Event::Present(None)),
                None => {}
            }
        }
        self.advance(emit);
        self.report_long_waits(emit);
        if self.needs_sweep {
            self.sweep();
        }
        let feeds = self.runs.iter().flat_map(|run| &run.feeds);
        let demands = feeds.map(|feed| (feed.intake.subscription, feed.demand()));
        self.works.settle(demands, !self.pending.is_empty(), requester!(self));
        if !self.folders.has_store() {
            self.checkpoint();
        }
    }

    fn next_alarm(&self, timeout: Duration) -> Option<Instant> {
        let now = eywa_clock::instant();
        if self.busy || self.runs.iter().any(|run| run.is_due(&self.works, now)) {
            return Some(now);
        }
        let pending = self.pending.iter().filter_map(|id| self.queries.get(id)).filter_map(
            |query| match query.phase {
                Phase::Finding => Some(query.lookup.deadline).filter(|_| !query.lookup.has_expired),
                Phase::Ready(_, since) => Some(since + START_TOGETHER),
                _ => None,
            },
        );
        let runs = self.runs.iter().filter_map(Run::alarm);
        pending
            .chain(runs)
            .chain(self.review)
            .chain(self.wait_check)
            .chain(now.checked_add(timeout))
            .min()
    }

    fn deliver(&mut self, delivery: ArrivedReply, emit: &mut EventSink<'_>) {
        let Some(delivery) = self.works.deliver(delivery) else { return };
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
        self.take_out(id, emit);
        if self.retire(id) {
            emit(id, Event::Failed(why));
        }
    }

    /// Unregisters a query that is in no run. Returns whether it was registered.
    fn retire(&mut self, id: QueryId) -> bool {
        self.pending.remove(&id);
        self.needs_sweep = true;
        self.queries.remove(&id).map(|query| self.put_to_rest(query)).is_some()
    }

    /// Takes a query out of its run, and notes how far that has come.
    fn take_out(&mut self, id: QueryId, emit: &mut EventSink<'_>) {
        let (Some(index), Some(query)) = (self.run_of(id), self.queries.get_mut(&id)) else {
            return;
        };
        let run = &mut self.runs[index];
        // If the run's thread has died, the query goes on from where it entered the run.
        run.recall(true, emit).ok();
        if run.take_question(id) {
            self.asked.push(id);
        }
        query.leave(run.parting(id), run);
        self.leave_run(index, id);
    }

    fn leave_run(&mut self, index: usize, id: QueryId) {
        if self.runs[index].queries.len() == 1 {
            self.runs.remove(index);
        } else {
            self.runs[index].remove(|own| own == id);
        }
        self.needs_sweep = true;
    }

    /// Moves the pending queries on, and starts those that are ready.
    fn launch(&mut self, emit: &mut EventSink<'_>) {
        let (mut ready, mut first_ready) = (Vec::new(), None::<Instant>);
        for id in self.pending.clone() {
            let Some(query) = self.queries.get_mut(&id) else { continue };
            match (
                query.query.check_windows().and_then(|()| {
                    query.prepare(&mut self.directory, &mut self.answers, requester!(self))
                }),
                &query.phase,
            ) {
                (Err(why), phase) => {
                    let may_be_edited = matches!(phase, Phase::Failing(..));
                    if !(may_be_edited && self.take_new_offers(id, emit)) {
                        self.fail(id, why, emit);
                    }
                }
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
        self.runs.extend(start_runs(starting, launchpad!(self)));
        self.schedule_review();
        self.needs_sweep = true;
    }

    /// Frees all that no query uses.
    fn sweep(&mut self) {
        self.needs_sweep = false;
        let mut read = BTreeMap::<_, Vec<_>>::new();
        for feed in self.runs.iter().flat_map(|run| &run.feeds) {
            read.entry(feed.intake.subscription).or_default().extend(feed.outputs());
        }
        read.values_mut().for_each(|outputs| outputs.sort_unstable());
        // A query whose bookmark was lost may still find its journal by what that holds.
        let (claims, is_starting) = (self.claims(), !self.pending.is_empty());
        self.works.sweep(&read, |id, work| {
            let unclaimed = (is_starting && work.is_unclaimed()).then_some(Claim::Resting);
            claims.get(&id).copied().or(unclaimed)
        });
        self.tell_keepers();
        let answers: HashSet<_> = self.queries.values().flat_map(|query| &query.answers).collect();
        self.answers.retain(|leaf| answers.contains(leaf));
        let needs: HashSet<_> =
            self.queries.values().flat_map(|query| &query.lookup.needs).collect();
        let absent: HashSet<_> = self.runs.iter().flat_map(|run| run.lost_members()).collect();
        self.directory.retain(|need| {
            needs.contains(need)
                || matches!(need, Selector::Iri(iri) if absent.contains(iri))
                || (*need == Selector::All && !self.pending.is_empty())
        });
    }
}
