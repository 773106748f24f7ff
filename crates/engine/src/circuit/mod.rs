//! Runs queries that read the same streams, on one graph of operators and one line of instants.
//!
//! Time jumps to the next instant that anything has: a window's next change, an operator's timer, or
//! a step at which a query has something to say. So silence costs nothing.

mod advance;
mod coordinator;
mod marks;
mod net_changes;
mod next_report;
mod results;
mod sink;
mod terms;

pub use terms::{LiveTerms, Parting, QueryTerms, Resume};

use crate::dataflow::{Builder, Dataflow, LeafNamer};
use crate::operator::Skipped;
use crate::physical::Partition;
use crate::shard::{Crew, JournalPlace, Release, ShardedPlan, Wake, Workers};
use crate::updates::Instant;
use crate::window::Saved;
use coordinator::Coordinator;
use eywa_model::{Changes, Diagnostic, Gap, Iri, Op, Plan, Program, Report, Time, TimedRows};
use foldhash::HashMap;
use sink::QuerySink;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueryId(pub u64);

pub enum Outcome<'a> {
    Report(&'a Report),
    /// The query has been taken out of the circuit.
    Stopped(Setback, Parting),
}

/// Why a query cannot go on in its circuit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setback {
    /// It has passed its memory limit, on rows from before this time.
    OutOfMemory(Time),
    /// The caller's [`Interrupt`](crate::Interrupt) has aborted one of its operators.
    Aborted,
}

/// All its queries must have the same streams, and the same count windows in the same order.
pub struct Circuit {
    flow: Dataflow,
    sinks: Vec<QuerySink>,
    /// The instants before this have been reported, those before `reached` have been through the
    /// operators, and those before `sealed` through the windows.
    frontier: Instant,
    reached: Instant,
    sealed: Instant,
    /// The times of each stream's earliest and latest rows.
    spans: HashMap<Iri, (Time, Time)>,
    missing: Vec<Iri>,
    skipped: Skipped,
    /// Set where workers run a part of it.
    workers: Option<Box<Coordinator>>,
}

impl Circuit {
    pub fn new(queries: impl IntoIterator<Item = (QueryId, Program, QueryTerms)>) -> Self {
        let mut circuit = Self::parted(queries, false).0;
        circuit.remove(|_| false);
        circuit
    }

    /// A circuit whose keyed operators run on workers. If it has none, it hires nobody.
    pub fn on_workers(
        queries: impl IntoIterator<Item = (QueryId, Program, QueryTerms)>,
        workers: &dyn Workers,
        wake: Wake,
    ) -> Self {
        let (mut circuit, plan) = Self::parted(queries, true);
        if let Some(plan) = plan.map(Arc::new) {
            let crew = workers.hire(plan.clone(), wake);
            circuit.workers = Some(Coordinator::new(plan, crew, workers.count()).into());
        }
        circuit.remove(|_| false);
        circuit
    }

    fn parted(
        queries: impl IntoIterator<Item = (QueryId, Program, QueryTerms)>,
        has_workers: bool,
    ) -> (Self, Option<ShardedPlan>) {
        let mut distinct = Vec::<(Vec<QueryId>, Program, QueryTerms)>::new();
        let mut by_plan = HashMap::<Plan, Vec<usize>>::default();
        for (id, program, terms) in queries {
            let alike = by_plan.entry(program.plan.clone()).or_default();
            match alike.iter().find(|at| distinct[**at].1 == program && distinct[**at].2 == terms) {
                Some(copy) => distinct[*copy].0.push(id),
                None => {
                    alike.push(distinct.len());
                    distinct.push((vec![id], program, terms));
                }
            }
        }
        let mut lowered: Vec<_> =
            distinct.iter().map(|(_, program, terms)| (program, terms.lower(program))).collect();
        let partition = Partition::new(distinct.iter().any(|(.., terms)| terms.is_saved));
        let exchanges =
            has_workers.then(|| partition.apply(&mut lowered)).filter(|own| !own.is_empty());
        let limit = distinct.iter().map(|(.., terms)| terms.memory_limit).max().unwrap_or(0);
        let (lowered, mut flow) =
            (Vec::from_iter(lowered.into_iter().map(|own| own.1)), Builder::default());
        let sinks = (distinct.into_iter().zip(lowered))
            .map(|((ids, program, terms), lowered)| {
                QuerySink::new(ids, program, terms, lowered, &mut flow)
            })
            .collect();
        let (flow, (spans, missing, workers)) = (flow.finish(), Default::default());
        let [frontier, reached, sealed] = [Instant::START; 3];
        let skipped = Skipped::NONE;
        let mut circuit =
            Self { flow, sinks, frontier, reached, sealed, spans, missing, skipped, workers };
        circuit.skip_until(Time::START);
        (circuit, exchanges.map(|exchanges| ShardedPlan::new(exchanges, limit)))
    }

    /// Its workers, if it has any.
    pub fn crew(&self) -> Option<&dyn Crew> {
        self.workers.as_ref().map(|workers| &*workers.crew)
    }

    /// Whether it can go on only when its crew has news.
    pub fn awaits_workers(&self) -> bool {
        self.workers.as_ref().is_some_and(|workers| workers.is_waiting())
    }

    /// The error with which one of its workers has ended.
    pub fn failure(&self) -> Option<&Diagnostic> {
        self.workers.as_ref()?.failure.as_ref()
    }

    /// A batch whose rows a worker no longer has. It then cannot go on.
    pub fn lost_batch(&self) -> Option<JournalPlace> {
        self.workers.as_ref()?.lost
    }

    /// Whether only its workers read this leaf.
    pub fn is_on_workers(&self, leaf: &Plan) -> bool {
        self.workers.is_some() && !self.flow.has_leaf(leaf)
    }

    /// Takes queries out, and frees what they alone used.
    pub fn remove(&mut self, is_removed: impl Fn(QueryId) -> bool) {
        self.sinks.iter_mut().for_each(|sink| sink.queries.retain(|id| !is_removed(*id)));
        self.sinks.retain(|sink| !sink.queries.is_empty());
        let windows =
            self.sinks.first().map(|sink| sink.program.windows.clone()).unwrap_or_default();
        self.flow.keep(self.sinks.iter_mut().flat_map(QuerySink::inputs).collect(), &windows);
        self.workers.iter_mut().for_each(|workers| workers.keep(&self.flow));
    }

    pub fn queries(&self) -> impl Iterator<Item = QueryId> {
        self.sinks.iter().flat_map(|sink| sink.queries.iter().copied())
    }

    pub fn query(&self, query: QueryId) -> Option<(&Program, &QueryTerms)> {
        self.sink(query).map(|sink| (&sink.program, &sink.terms))
    }

    /// Its programs, each with the queries that are copies of it.
    pub fn distinct_queries(&self) -> impl Iterator<Item = (&[QueryId], &Program, &QueryTerms)> {
        self.sinks.iter().map(|sink| (&sink.queries[..], &sink.program, &sink.terms))
    }

    /// The `Window` and `Answer` plans that it has to be fed.
    pub fn leaves(&self) -> impl Iterator<Item = &Plan> {
        let remote = self.workers.iter().flat_map(|workers| workers.leaves());
        self.flow.leaves().chain(remote.filter(|leaf| self.is_on_workers(leaf)))
    }

    /// All instants before this are over.
    pub fn frontier(&self) -> Time {
        self.frontier.time
    }

    /// The first time at which something can still be made to happen.
    pub fn open(&self) -> Time {
        self.sealed.untouched().max(self.workers.as_ref().map_or(Time::START, |own| own.open))
    }

    fn sink(&self, query: QueryId) -> Option<&QuerySink> {
        self.sinks.iter().find(|sink| sink.queries.contains(&query))
    }

    /// What a query has reported so far.
    pub fn parting(&self, query: QueryId) -> Option<Parting> {
        self.sink(query).map(|sink| sink.parting(self.frontier))
    }

    /// Whether this leaf is filled from a checkpoint, and not by a replay of its last rows alone.
    /// Ask before it has rows.
    pub fn saves(&self, leaf: &Plan) -> bool {
        let remembers = |op: &Op| matches!(op, Op::Window { window, .. } if window.remembers());
        self.flow.saves(leaf) || (self.is_on_workers(leaf) && remembers(leaf.op()))
    }

    /// Whether it can be [saved](Self::save) now: it is between two slices, and has told of every loss.
    pub fn is_at_rest(&self) -> bool {
        self.frontier == Instant::first(self.open())
            && !self.sinks.iter().any(|sink| sink.marker.has_untold_rows())
    }

    /// The windows and operators that have a memory of their own, each under a lasting name.
    pub fn save(&self, name: &LeafNamer<'_>) -> Vec<(u64, Saved)> {
        self.flow.save(name)
    }

    /// Has a new circuit take over what another had saved when this was its frontier.
    pub fn restore(&mut self, saved: &[(u64, Saved)], frontier: Time, name: &LeafNamer<'_>) {
        let time = self.flow.restore(saved, frontier - eywa_model::Duration(1), name);
        if saved.iter().any(|(_, own)| own.held.iter().any(|rows| !rows.is_empty())) {
            self.sinks.iter_mut().for_each(|sink| sink.see_snapshot(time));
        }
    }

    /// Has resumed queries report first how they differ from the results of their earlier runs.
    pub fn follow_on(&mut self, mut earlier: HashMap<QueryId, Changes>) {
        for sink in &mut self.sinks {
            if let Some((results, resume)) = earlier.remove(&sink.queries[0]).zip(sink.terms.resume)
            {
                sink.follow_on(results, resume.at);
            }
        }
    }

    /// The time of the earliest row of all its streams.
    pub fn earliest_row(&self) -> Option<Time> {
        self.spans.values().map(|(first, _)| *first).min()
    }

    pub fn latest_row(&self) -> Option<Time> {
        self.spans.values().map(|(_, last)| *last).max()
    }

    /// Queues the rows of a `Window` leaf's output. Those from before `due` count as late until then.
    pub fn push_rows(&mut self, leaf: &Plan, rows: &TimedRows, due: Time) {
        let due = due.max(self.open());
        self.flow.push_rows(leaf, rows, due);
        self.workers.iter_mut().for_each(|workers| workers.push_rows(leaf, rows, due));
    }

    /// The same for a batch that one of its workers has withheld, with the leaf that each of its
    /// outputs fills.
    pub fn push_withheld<'a>(
        &mut self,
        worker: &str,
        release: Release,
        leaves: impl Iterator<Item = (usize, &'a Plan)>,
    ) {
        let due = release.due.max(self.open());
        if let Some(workers) = &mut self.workers {
            workers.release(worker, Release { due, ..release }, leaves);
        }
    }

    /// Changes an `Answer` leaf at the first instant that is not before `time`.
    pub fn push_answer(&mut self, leaf: &Plan, changes: &Changes, time: Time) {
        let is_remote =
            self.workers.as_mut().is_some_and(|own| own.push_answer(leaf, changes, time));
        if (self.flow.push_answer(leaf, changes, time) || is_remote) && time > Time::START {
            self.wake_all(time);
        }
    }

    /// Takes note of the times of a stream's earliest and latest rows, before any filter.
    pub fn see_span(&mut self, stream: &Iri, (first, last): (Time, Time)) {
        let open = self.open();
        let span = self.spans.entry(stream.clone()).or_insert((Time::END, Time::START));
        if first < span.0 {
            self.sinks.iter_mut().for_each(|sink| sink.see_first_row(stream, first, open));
        }
        *span = (span.0.min(first), span.1.max(last));
    }

    /// Marks the next reports for late rows: so many were due at each of these times.
    pub fn see_late(&mut self, stream: &Iri, late: &[(Time, u64)]) {
        let open = self.open();
        for (due, count) in late {
            self.sinks.iter_mut().for_each(|sink| sink.see_late(stream, open.max(*due), *count));
        }
    }

    /// Notes that rows which the circuit went on without enter at this time. A result cannot have
    /// lasted by them, and a session may have been cut in two, so those reports are marked.
    pub fn see_overdue(&mut self, stream: &Iri, entered: Time) {
        self.flow.see_overdue(stream, entered);
        self.sinks.iter_mut().for_each(|sink| sink.see_overdue(stream, entered));
    }

    /// Marks the reports whose windows overlap a break in a stream.
    pub fn see_gap(&mut self, stream: &Iri, gap: Gap) {
        self.sinks.iter_mut().for_each(|sink| sink.marker.see_gap(stream, gap));
        self.wake_all(gap.from);
    }

    /// The late rows that a query's next report would be marked for, which it then is not.
    pub fn take_late(&mut self, query: QueryId) -> u64 {
        let frontier = self.frontier();
        let sink = self.sinks.iter_mut().find(|sink| sink.queries.contains(&query));
        sink.map_or(0, |sink| sink.marker.take_late(frontier))
    }

    /// Has the queries that pass the test report at their next step, or at once, with the mark `dropped`.
    pub fn mark_dropped(&mut self, test: impl Fn(&QueryId) -> bool) {
        let open = self.open();
        for sink in self.sinks.iter_mut().filter(|sink| sink.queries.iter().any(&test)) {
            let time = open.max(sink.terms.silent_until().untouched());
            sink.marker.see_loss(1, Time::START, true);
            sink.agenda.insert(sink.step_from(time).unwrap_or(time));
        }
    }

    /// Has every query evaluate this time, whether or not it is one of its instants.
    pub fn evaluate_at(&mut self, time: Time) {
        self.sinks.iter_mut().for_each(|sink| _ = sink.agenda.insert(time));
    }

    /// Marks reports for rows that were dropped before the stream reached this `progress`. Of a
    /// stream's work functions one counts for all queries. Another gives its `leaves`, and its count
    /// may be of the same rows.
    pub fn lose(&mut self, rows: u64, progress: Time, leaves: Option<&[&Plan]>) {
        let open = self.open();
        for sink in &mut self.sinks {
            let is_lacking =
                |op: &Op| leaves.is_none_or(|all| all.iter().any(|own| own.op() == op));
            if sink.program.plan.any(&is_lacking) {
                let until = progress + sink.program.span();
                sink.marker.see_loss(rows, until, leaves.is_some());
                sink.wake(open);
            }
        }
    }

    /// Marks the reports from now on as made without these streams.
    pub fn set_missing(&mut self, streams: Vec<Iri>) {
        if self.missing != streams {
            let before = std::mem::replace(&mut self.missing, streams);
            self.sinks.iter_mut().for_each(|sink| sink.see_missing_change(&before));
            self.wake_all(Time::START);
        }
    }

    /// Makes no steps of its own between two times, which a source's clock jumped over.
    pub fn skip(&mut self, from: Time, to: Time) {
        let earlier = self.skipped.jump.filter(|(_, end)| *end > self.frontier());
        self.skipped.jump = Some(earlier.map_or((from, to), |(start, end)| (start, end.max(to))));
    }

    /// The last stretch that it was told to [skip](Self::skip).
    pub fn jump(&self) -> Option<(Time, Time)> {
        self.skipped.jump
    }

    /// Makes only the steps on which its results from this time on depend.
    pub fn skip_until(&mut self, time: Time) {
        let needed = self.sinks.iter().map(|sink| sink.first_step_for(time));
        self.skipped.before = needed.min().unwrap_or(time);
    }

    /// Has every query evaluate its first step at `time` or later.
    fn wake_all(&mut self, time: Time) {
        let time = time.max(self.open());
        self.sinks.iter_mut().for_each(|sink| sink.wake(time));
    }

    /// The bytes of all its windows and operators.
    pub fn total_memory(&self) -> usize {
        self.flow.memory()
    }

    /// The bytes that a query holds, here and on workers, with all that it shares.
    pub fn memory(&self, query: QueryId) -> usize {
        let remote = self.workers.as_ref().map_or(0, |workers| workers.memory());
        self.sink(query).map_or(0, |sink| self.memory_of(sink).saturating_add(remote))
    }

    fn memory_of(&self, sink: &QuerySink) -> usize {
        self.flow.memory_of(sink.root) + sink.gathered.memory()
    }
}
