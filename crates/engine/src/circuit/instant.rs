//! Moves a circuit through its instants.

use super::{Circuit, Entry, Outcome, QueryId};
use crate::dataflow::{NodeId, State};
use crate::operator::MAX_COPIES;
use eywa_model::{Diagnostic, Duration, Time};
use std::cmp::Reverse;

/// How many changes one call of `advance` works through before it lets others have a turn.
const BUDGET: usize = 50_000;

type Emit<'a> = dyn FnMut(QueryId, Outcome<'_>) + 'a;

impl Circuit {
    /// The time of the next instant that it knows of.
    #[inline]
    pub fn next_instant(&self) -> Option<Time> {
        let counted = self.counters.iter().map(|windows| self.next_change(windows[0]));
        let listed = self.agenda.peek().map(|Reverse((time, _))| *time);
        counted.chain(listed).min().filter(|time| *time < Time::END)
    }

    /// Evaluates instants before `progress`. Returns whether it got through them all, and
    /// otherwise has to be called again. At `Time::END` the queries are then finished.
    pub fn advance(&mut self, progress: Time, emit: &mut Emit<'_>) -> bool {
        let end = if progress == Time::END { self.set_horizons().next() } else { progress };
        let (mut work, mut failed) = (0, Vec::new());
        let mut next = self.next_instant().filter(|time| *time < end);
        while let Some(now) = next.filter(|_| work < BUDGET && failed.is_empty()) {
            work += self.evaluate_time(now, emit, &mut failed);
            self.frontier = now.next();
            next = self.next_instant().filter(|time| *time < end);
        }
        if next.is_none() {
            self.frontier = self.frontier.max(end);
        }
        failed.extend(self.past_memory_limit());
        self.fail(failed, emit);
        next.is_none()
    }

    /// Evaluates all instants of one time. Returns a measure of the work.
    #[inline]
    fn evaluate_time(&mut self, now: Time, emit: &mut Emit<'_>, failed: &mut Vec<usize>) -> usize {
        while let Some(&Reverse((time, entry))) = self.agenda.peek().filter(|top| top.0.0 <= now) {
            self.agenda.pop();
            match entry {
                Entry::Window(id) if self.wiring[id].scheduled == Some(time) => {
                    self.move_window(id, now)
                }
                Entry::Window(_) => {}
                Entry::Sink(index) => self.list(index, true),
            }
        }
        if !self.changing.is_empty() {
            self.change_statics(now);
        }
        let mut work = 0;
        for stream in 0..self.counters.len() {
            while self.next_change(self.counters[stream][0]) <= now {
                if self.count_row(stream) {
                    (0..self.sinks.len()).for_each(|index| self.list(index, true));
                    work += self.evaluate_instant(now, emit, failed);
                }
            }
        }
        if work == 0 { self.evaluate_instant(now, emit, failed) } else { work }
    }

    #[inline]
    fn next_change(&self, id: NodeId) -> Time {
        self.flow.nodes()[id].next_change()
    }

    #[inline]
    pub(super) fn schedule_window(&mut self, id: NodeId) {
        if let State::Count(_) = self.flow.nodes()[id].state {
            return;
        }
        let next = Some(self.next_change(id)).filter(|time| *time < Time::END);
        if std::mem::replace(&mut self.wiring[id].scheduled, next) != next {
            self.agenda.extend(next.map(|time| Reverse((time, Entry::Window(id)))));
        }
    }

    #[inline]
    fn move_window(&mut self, id: NodeId, now: Time) {
        let (State::Time(window), out) = self.flow.leaf(id) else { return self.flow.mark(id) };
        window.advance(now, out);
        self.flow.publish(id);
        self.schedule_window(id);
        for watcher in 0..self.wiring[id].watchers.len() {
            self.list(self.wiring[id].watchers[watcher], true);
        }
    }

    fn change_statics(&mut self, now: Time) {
        self.changing.retain(|&id| {
            let (State::Static(waiting), out) = self.flow.leaf(id) else { return false };
            let ready = waiting.iter().take_while(|(time, _)| *time <= now).count();
            let ready: Vec<_> = waiting.drain(..ready).collect();
            *out = crate::sum(out.rows.width(), ready.iter().map(|(_, changes)| (changes, 1)));
            let more = !waiting.is_empty();
            self.flow.publish(id);
            more
        });
    }

    /// Lets a stream's next row into its count windows. Returns whether one of them closes.
    fn count_row(&mut self, stream: usize) -> bool {
        let mut closes = false;
        for &id in &self.counters[stream] {
            if let (State::Count(window), out) = self.flow.leaf(id)
                && window.enter(out)
            {
                closes = true;
                self.flow.publish(id);
            }
        }
        closes
    }

    #[inline]
    fn list(&mut self, index: usize, due: bool) {
        let sink = &mut self.sinks[index];
        sink.due |= due;
        if !std::mem::replace(&mut sink.listed, true) {
            self.listed.push(index);
        }
    }

    #[inline]
    fn evaluate_instant(
        &mut self,
        now: Time,
        emit: &mut Emit<'_>,
        failed: &mut Vec<usize>,
    ) -> usize {
        let mut overflown = Vec::new();
        self.flow.run(now, self.memory_limit, &mut overflown);
        while let Some(id) = self.flow.timed.pop() {
            self.schedule_window(id);
        }
        if !overflown.is_empty() {
            let is_hit = |root| overflown.iter().any(|id| self.flow.upstream(root).contains(id));
            failed.extend((0..self.sinks.len()).filter(|index| is_hit(self.sinks[*index].root)));
        }
        for (id, changes) in self.flow.changed() {
            for &index in &self.wiring[id].readers {
                let sink = &mut self.sinks[index];
                if sink.gathered.add(&sink.program, changes).is_err() {
                    failed.push(index);
                }
                if !std::mem::replace(&mut sink.listed, true) {
                    self.listed.push(index);
                }
            }
        }
        let mut work = 1 + self.flow.finish_instant();
        let unsettled = !self.missing.is_empty() || self.flow.is_restless();
        self.listed.sort_unstable();
        for index in self.listed.drain(..) {
            let sink = &mut self.sinks[index];
            work += sink.queries.len();
            if sink.owns(now) && !failed.contains(&index) {
                let report = |id, report: &_| emit(id, Outcome::Report(report));
                if sink.evaluate(now, &self.missing, report).is_err() {
                    failed.push(index);
                }
            }
            sink.end_instant();
            let step = sink.wanted_step(now, unsettled).and_then(|step| match self.gap {
                Some((from, to)) if (from..to).contains(&step) => sink.step_from(to),
                _ => Some(step),
            });
            if let Some(step) = step.filter(|step| *step != sink.scheduled) {
                sink.scheduled = step;
                self.agenda.push(Reverse((step, Entry::Sink(index))));
            }
        }
        work
    }

    /// Ends each query at the latest (last row + range) among its windows. Returns the latest end.
    fn set_horizons(&mut self) -> Time {
        for sink in &mut self.sinks {
            let ends = sink.program.windows.iter().filter_map(|(stream, window)| {
                Some(self.spans.get(stream)?.1 + window.range().unwrap_or(Duration::ZERO))
            });
            sink.horizon = ends.max().map_or(Time::START, |end| end + sink.afterlife);
        }
        self.sinks.iter().map(|sink| sink.horizon).max().unwrap_or(Time::START)
    }

    fn past_memory_limit(&self) -> Vec<usize> {
        let shared = self.total_memory();
        let is_past = |index: &usize| {
            let sink = &self.sinks[*index];
            let limit = sink.terms.memory_limit;
            shared + sink.gathered.memory() > limit && self.memory_of(sink) > limit
        };
        (0..self.sinks.len()).filter(is_past).collect()
    }

    fn fail(&mut self, mut failed: Vec<usize>, emit: &mut Emit<'_>) {
        if failed.is_empty() {
            return;
        }
        failed.sort_unstable();
        failed.dedup();
        let ids: Vec<_> =
            failed.iter().flat_map(|index| self.sinks[*index].queries.clone()).collect();
        for index in failed {
            let limit = self.sinks[index].terms.memory_limit;
            let error = Diagnostic::new(format!("the query needs more than its memory limit of {limit} bytes, or more than {MAX_COPIES} copies of one solution"))
                .help("narrow its windows, tie its patterns together by a variable, or raise --memory-limit");
            self.sinks[index]
                .queries
                .iter()
                .for_each(|id| emit(*id, Outcome::Failed(error.clone())));
        }
        self.remove(|id| ids.contains(&id));
    }
}
