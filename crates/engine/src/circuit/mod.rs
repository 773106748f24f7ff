//! Runs queries that read the same streams, on one graph of operators and one line of instants.
//!
//! Time jumps to the next instant that anything has: a window's next change, an operator's timer, or
//! a step at which a query has something to say. So silence costs nothing.

mod advance;
mod marks;
mod results;
mod sink;
mod terms;

pub use terms::{LiveTerms, Parting, QueryTerms, Resume};

use crate::dataflow::{Builder, Dataflow, LeafNamer};
use crate::operator::Skipped;
use crate::updates::Instant;
use crate::window::Saved;
use eywa_model::{Changes, Gap, Iri, Plan, Program, Report, Time, TimedRows};
use foldhash::HashMap;
use sink::QuerySink;
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueryId(pub u64);

pub enum Outcome<'a> {
    Report(Cow<'a, Report>),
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
}

impl Circuit {
    pub fn new(queries: impl IntoIterator<Item = (QueryId, Program, QueryTerms)>) -> Self {
        let (mut sinks, mut by_plan) =
            (Vec::<QuerySink>::new(), HashMap::<Plan, Vec<usize>>::default());
        let mut flow = Builder::default();
        for (id, program, terms) in queries {
            let alike = by_plan.entry(program.plan.clone()).or_default();
            match alike
                .iter()
                .find(|index| sinks[**index].program == program && sinks[**index].terms == terms)
            {
                Some(copy) => sinks[*copy].queries.push(id),
                None => {
                    alike.push(sinks.len());
                    sinks.push(QuerySink::new(id, program, terms, &mut flow));
                }
            }
        }
        let (spans, missing, skipped) = Default::default();
        let [frontier, reached, sealed] = [Instant::START; 3];
        let mut circuit =
            Self { flow: flow.finish(), sinks, frontier, reached, sealed, spans, missing, skipped };
        circuit.remove(|_| false);
        circuit
    }

    /// Takes queries out, and frees what they alone used.
    pub fn remove(&mut self, is_removed: impl Fn(QueryId) -> bool) {
        self.sinks.iter_mut().for_each(|sink| sink.queries.retain(|id| !is_removed(*id)));
        self.sinks.retain(|sink| !sink.queries.is_empty());
        let windows =
            self.sinks.first().map(|sink| sink.program.windows.clone()).unwrap_or_default();
        self.flow.keep(self.sinks.iter_mut().flat_map(QuerySink::inputs).collect(), &windows);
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
        self.flow.leaves()
    }

    /// All instants before this are over.
    pub fn frontier(&self) -> Time {
        self.frontier.time
    }

    /// The first time at which something can still be made to happen.
    pub fn open(&self) -> Time {
        self.sealed.untouched()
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
        self.flow.saves(leaf)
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
        let time = frontier - eywa_model::Duration(1);
        self.flow.restore(saved, time, name);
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
        self.flow.push_rows(leaf, rows, due.max(self.open()));
    }

    /// Changes an `Answer` leaf at the first instant that is not before `time`.
    pub fn push_answer(&mut self, leaf: &Plan, changes: &Changes, time: Time) {
        if self.flow.push_answer(leaf, changes, time) && time > Time::START {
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

    /// Has a query report at its next step, or at once, with the mark `dropped`.
    pub fn mark_dropped(&mut self, query: QueryId) {
        let open = self.open();
        if let Some(sink) = self.sinks.iter_mut().find(|sink| sink.queries.contains(&query)) {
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
            if leaves.is_none_or(|leaves| self.flow.reads_any(sink.root, leaves)) {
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
        let earlier = self.skipped.0.filter(|(_, end)| *end > self.frontier());
        self.skipped = Skipped(Some((earlier.map_or(from, |(start, _)| start), to)));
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

    /// The bytes that a query holds, with all that it shares.
    pub fn memory(&self, query: QueryId) -> usize {
        self.sink(query).map_or(0, |sink| self.memory_of(sink))
    }

    fn memory_of(&self, sink: &QuerySink) -> usize {
        self.flow.memory_of(sink.root) + sink.gathered.memory()
    }
}
