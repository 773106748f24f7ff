//! Moves a circuit through its instants.

use super::sink::QuerySink;
use super::{Circuit, Outcome, QueryId, Setback};
use crate::interrupt::Interrupt;
use crate::operator::Slice;
use crate::updates::Instant;
use eywa_model::Time;

/// How many changes and reports one call of `advance` works through before it lets others have a turn.
const BUDGET: usize = 50_000;
/// How many reports all queries together make before the budget is looked at again.
const REPORTS: usize = 16_384;

type Emit<'a> = dyn FnMut(QueryId, Outcome<'_>) + 'a;

impl Circuit {
    /// The time of the next instant that it knows of.
    pub fn next_instant(&self) -> Option<Time> {
        if self.frontier < self.sealed {
            return Some(self.frontier.time);
        }
        let next =
            self.sinks.iter().map(QuerySink::next_own).fold(self.flow.next_change(), Time::min);
        let next = self
            .workers
            .iter()
            .map(|own| own.next_instant(self.sealed.untouched()))
            .fold(next, Time::min);
        (next < Time::END).then_some(next)
    }

    /// Evaluates instants before `progress`. Returns whether it got through them all, and
    /// otherwise has to be called again. At `Time::END` the queries are then finished. While it
    /// [awaits workers](Self::awaits_workers), it is only through those that they have passed.
    pub fn advance(&mut self, progress: Time, emit: &mut Emit<'_>) -> bool {
        self.advance_under(None, progress, emit)
    }

    /// As [`advance`](Self::advance), for a caller that has other work to do.
    pub fn advance_under(
        &mut self,
        interrupt: Option<&Interrupt<'_>>,
        progress: Time,
        emit: &mut Emit<'_>,
    ) -> bool {
        let end = if progress == Time::END { self.set_horizons().next() } else { progress };
        let last = self.sinks.iter().map(|sink| sink.terms.until).max().unwrap_or(Time::END);
        let wanted = end.min(last.next());
        let end = Instant::first(self.hear_workers(wanted, emit));
        let mut work = 0;
        let is_through = loop {
            if self.frontier >= self.sealed {
                let next = self.next_instant().map(|next| Instant::first(next).max(self.sealed));
                let Some(from) = next.filter(|from| *from < end) else {
                    [self.frontier, self.reached, self.sealed] = [self.sealed.max(end); 3];
                    break true;
                };
                self.begin_slice(from, end);
            }
            // A query that is handed over goes on from a time, so none is left half done.
            let is_wanted = || work > 0 && interrupt.is_some_and(Interrupt::wants_yield);
            if self.frontier.turn == 0 && (work >= BUDGET || is_wanted()) {
                break false;
            }
            if self.frontier >= self.reached {
                work += self.run_operators(interrupt, emit);
            }
            work += self.run_sinks(emit);
            self.flow.trim(self.frontier, self.frontier >= self.sealed);
        };
        let shared = self.total_memory();
        self.stop(emit, |circuit, sink| {
            let limit = sink.terms.memory_limit;
            let is_over =
                shared + sink.gathered.memory() > limit && circuit.memory_of(sink) > limit;
            is_over.then_some(Setback::OutOfMemory(circuit.open()))
        });
        self.workers.iter_mut().for_each(|workers| workers.have_taken(self.frontier.time));
        is_through
    }

    /// Has its workers go on to `progress`. Gives the time before which it has all their changes.
    fn hear_workers(&mut self, progress: Time, emit: &mut Emit<'_>) -> Time {
        let own_next = self.workers.as_ref().and_then(|_| self.next_instant());
        let Some(workers) = &mut self.workers else { return progress };
        let times = [own_next.unwrap_or(Time::END), self.frontier.time];
        let reached = workers.advance(progress, times, &mut self.flow);
        self.stop(emit, |circuit, sink| {
            let has_overflowed =
                circuit.workers.as_ref()?.has_overflowed(sink.exchanges(&circuit.flow));
            has_overflowed.then_some(Setback::OutOfMemory(circuit.open()))
        });
        reached.min(progress)
    }

    fn begin_slice(&mut self, from: Instant, end: Instant) {
        let mut until = self.flow.end_of_slice(from).min(end);
        if self.flow.has_volatile() {
            // A volatile operator knows of a query's odd instants only as the first of a slice.
            let odd =
                self.sinks.iter().filter_map(|sink| sink.agenda.range(from.time.next()..).next());
            until = odd.fold(until, |until, time| until.min(Instant::first(*time)));
        }
        for sink in &self.sinks {
            if let Some(first) = sink.first_own() {
                self.flow.begin_by(sink.root, first);
            }
        }
        self.flow.begin_slice(from, until);
        for (stream, last) in self.flow.doubtful_instants(from.time) {
            self.sinks.iter_mut().for_each(|sink| sink.marker.see_short(stream, last.next()));
        }
        (self.frontier, self.reached, self.sealed) = (from, from, until);
    }

    fn run_operators(&mut self, interrupt: Option<&Interrupt<'_>>, emit: &mut Emit<'_>) -> usize {
        let limit = self.sinks.iter().map(|sink| sink.terms.memory_limit).max().unwrap_or(0);
        let is_due =
            |sink: &QuerySink| sink.agenda.first().is_some_and(|at| *at <= self.reached.time);
        let slice = Slice {
            until: self.sealed,
            begins_odd: self.sinks.iter().any(is_due),
            skipped: self.skipped,
            interrupt,
            ..Slice::of_one(self.reached, limit)
        };
        let round = self.flow.round(slice);
        self.reached = round.reached;
        if round.has_failure {
            self.stop(emit, |circuit, sink| circuit.flow.setback(sink.root));
        }
        round.work
    }

    /// Has all queries report, up to the same instant.
    fn run_sinks(&mut self, emit: &mut Emit<'_>) -> usize {
        let (from, each) = (self.frontier, (REPORTS / self.queries().count().max(1)).max(1));
        let enough = self.sinks.iter().map(|sink| sink.instant_after(&self.flow, from, each));
        let (until, mut work) = (enough.fold(self.reached, Instant::min), 1);
        for sink in &mut self.sinks {
            let mut report = |id, report: &_| emit(id, Outcome::Report(report));
            work += sink.run(&self.flow, from..until, &self.missing, self.skipped, &mut report);
        }
        self.frontier = until;
        self.stop(emit, |circuit, sink| {
            sink.has_failed.then_some(Setback::OutOfMemory(circuit.open()))
        });
        work
    }

    /// Ends each query at the latest (last row + range) among its windows. Returns the latest end.
    fn set_horizons(&mut self) -> Time {
        for sink in &mut self.sinks {
            sink.horizon = sink.end(&self.flow, |stream| Some(self.spans.get(stream)?.1));
        }
        self.sinks.iter().map(|sink| sink.horizon).max().unwrap_or(Time::START)
    }

    /// Takes out the queries that cannot go on.
    fn stop(
        &mut self,
        emit: &mut Emit<'_>,
        setback: impl Fn(&Self, &QuerySink) -> Option<Setback>,
    ) {
        let mut stopped = Vec::new();
        for sink in &self.sinks {
            let setback = match setback(self, sink) {
                Some(Setback::OutOfMemory(before)) => {
                    Setback::OutOfMemory(sink.entered_before(before))
                }
                Some(setback) => setback,
                None => continue,
            };
            let parting = sink.parting(self.frontier);
            sink.queries
                .iter()
                .for_each(|id| emit(*id, Outcome::Stopped(setback, parting.clone())));
            stopped.extend(&sink.queries);
        }
        if !stopped.is_empty() {
            self.remove(|id| stopped.contains(&id));
        }
    }
}
