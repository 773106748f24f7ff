//! One query's end of a circuit: which instants are its own, and what it reports at them.

use super::marks::Marker;
use super::results::GatheredResults;
use super::{Parting, QueryId, QueryTerms};
use crate::dataflow::{Builder, Dataflow, NodeId};
use crate::operator::{Overflow, Skipped};
use crate::physical::Lowered;
use crate::updates::{Instant, Updates};
use eywa_model::{
    Cadence, Changes, Duration, Iri, Marks, Program, Report, Results, Shows, Time, Window,
};
use std::collections::BTreeSet;
use std::ops::Range;

type EmitReport<'a> = dyn FnMut(QueryId, &Report) + 'a;

pub(super) struct QuerySink {
    /// The copies of one query that it reports for.
    pub queries: Vec<QueryId>,
    pub program: Program,
    pub terms: QueryTerms,
    pub root: NodeId,
    pub gathered: GatheredResults,
    pub marker: Marker,
    /// Instants that it has whether or not anything changes at them.
    pub agenda: BTreeSet<Time>,
    /// It has no instant after this.
    pub horizon: Time,
    /// See [`Plan::event_retention`](eywa_model::Plan::event_retention).
    pub retention: Duration,
    /// A report has outgrown the memory limit.
    pub has_failed: bool,
    /// The instant of that report, from which on it has reported nothing.
    failed_at: Instant,
    /// See [`Lowered`].
    ticks: Option<NodeId>,
    beats: Option<NodeId>,
    steps: Vec<Cadence>,
    /// The next step at which it has something to say even if no window changes, or `Time::END`.
    next_step: Time,
    /// Its steps come after this: its registration, or else its earliest row.
    begin: Time,
    /// When its time windows have been open for their whole range, if it has to wait for that.
    full: Time,
    /// Each report is made in this one, which is quicker than to move its parts about.
    report: Report,
    /// The time of its last evaluation.
    evaluated: Option<Time>,
    /// When it reports how it differs from an earlier run, or `Time::END`. That is no instant for
    /// its operators, so `NOW()` stays as it is.
    catch_up: Time,
    /// It does so only if it has had an instant before then.
    unless_first: bool,
    /// These entries are instants only if there has been none before them.
    if_first: Vec<Time>,
}

/// A place among the instants of some changes.
struct InstantCursor<'a>(&'a [Instant]);

impl<'a> InstantCursor<'a> {
    fn new(changes: Option<&'a Updates>, from: Instant) -> Self {
        Self(changes.map_or(&[], |changes| &changes.at[changes.before(from)..]))
    }

    #[inline]
    fn next(&self) -> Instant {
        self.0.first().copied().unwrap_or(Instant::END)
    }

    /// Moves past `at`, and says whether that is one of its instants.
    #[inline]
    fn pass(&mut self, at: Instant) -> bool {
        /// Most moves are shorter than this, and then a search would cost more than it saves.
        const NEAR: usize = 8;
        let mut passed = self.0.iter().take(NEAR).take_while(|own| **own <= at).count();
        if passed == NEAR {
            passed = self.0.partition_point(|own| *own <= at);
        }
        let (passed, rest) = self.0.split_at(passed);
        self.0 = rest;
        passed.last() == Some(&at)
    }
}

fn is_all(window: &Window) -> bool {
    matches!(window, Window::All { .. })
}

fn is_session(window: &Window) -> bool {
    matches!(window, Window::Session { .. })
}

impl QuerySink {
    pub fn new(
        queries: Vec<QueryId>,
        program: Program,
        terms: QueryTerms,
        lowered: Lowered,
        flow: &mut Builder,
    ) -> Self {
        let full = terms.full_at(&program).unwrap_or(Time::START);
        let gathered = GatheredResults::new(&program, &terms, &lowered);
        let Lowered { root, ticks, beats, steps, .. } = lowered;
        // These come first in the flow, so that the last reader of a window can take its rows.
        let [ticks, beats] = [ticks, beats].map(|plan| plan.map(|plan| flow.add(&plan)));
        let mut sink = Self {
            queries,
            root: flow.add(&root),
            gathered,
            marker: Marker::default(),
            agenda: BTreeSet::new(),
            horizon: terms.until,
            retention: program.plan.event_retention(),
            has_failed: false,
            failed_at: Instant::END,
            ticks,
            beats,
            steps,
            next_step: Time::END,
            begin: terms.live.map_or(Time::END, |live| live.since),
            full,
            report: Report::of_marks(Time::START, Marks::default()),
            evaluated: None,
            catch_up: Time::END,
            unless_first: false,
            if_first: Vec::new(),
            program,
            terms,
        };
        // A replay without an instant would leave the next one to be taken for the query's first.
        let resumed = terms.resume.filter(|resume| resume.had_started);
        sink.if_first.extend(resumed.map(|resume| resume.at - Duration(1)));
        sink.agenda.extend(&sink.if_first);
        sink.agenda.extend(Some(sink.full).filter(|full| *full > Time::START));
        // What the spool has told a window is reported at once.
        let is_spooled = |(_, window): &(Iri, Window)| window.wants_history() && !window.has_step();
        if sink.program.windows.iter().any(is_spooled) {
            sink.agenda.extend(Some(sink.not_before()).filter(|first| *first > Time::START));
        }
        sink.wake(Time::START);
        if terms.reports_empty {
            sink.wake(terms.silent_until().time);
        }
        sink
    }

    /// The nodes that it reads, each with whether it looks at rows that go.
    pub fn inputs(&mut self) -> impl Iterator<Item = (&mut NodeId, bool)> {
        let marking = self.ticks.iter_mut().chain(&mut self.beats).map(|id| (id, true));
        marking.chain([(&mut self.root, !self.program.shows.ignores_removals())])
    }

    /// The exchanges that feed it.
    pub fn exchanges(&self, flow: &Dataflow) -> impl Iterator<Item = usize> {
        let inputs = self.ticks.into_iter().chain(self.beats).chain([self.root]);
        inputs.flat_map(|input| flow.exchanges_of(input))
    }

    /// Where its evaluation ends, if its streams end with rows at these times.
    pub fn end(&self, flow: &Dataflow, last_row: impl Fn(&Iri) -> Option<Time>) -> Time {
        let ends = self
            .program
            .windows
            .iter()
            .filter_map(|(stream, window)| Some(window.end_after(last_row(stream)?)));
        let of_sessions = self.beats.map_or(Time::START, |beats| flow.end_of(beats));
        ends.max()
            .map_or(Time::START, |end| end.max(of_sessions) + self.retention)
            .min(self.terms.until)
    }

    /// What it has reported, once all instants before `frontier` are over.
    pub fn parting(&self, frontier: Instant) -> Parting {
        let silent_until = self.terms.silent_until();
        let Instant { time: at, turn: turns } = frontier.min(self.failed_at).max(silent_until);
        Parting { at, turns, results: self.gathered.results(frontier >= silent_until) }
    }

    /// The rows that have entered its windows before `time` are earlier than this.
    pub fn entered_before(&self, time: Time) -> Time {
        let closed = self.steps.iter().map(|step| step.floor(time - Duration(1))).max();
        closed.filter(|_| self.beats.is_none()).unwrap_or(time)
    }

    /// Has it report how it differs from the `results` of an earlier run, at `at` or at its next step.
    ///
    /// That extra instant must not change the reports of a query that is as it was. So there is none
    /// for sessions, whose rows show only at their own instants, and none before a first evaluation.
    pub fn follow_on(&mut self, results: Changes, at: Time) {
        let has_begun = !results.is_empty();
        self.gathered.follow_on(results);
        if let Some(step) = self.step_from(at) {
            self.agenda.insert(step);
            return;
        }
        // Until it knows its first row, it cannot tell where its steps begin.
        let steps = self.steps.iter().filter(|_| at > Time::START);
        let at = steps.map(|step| step.ceil(at)).min().unwrap_or(at);
        if !self.has_window(is_session) {
            (self.catch_up, self.unless_first) = (at, !has_begun);
        }
    }

    /// Has it evaluate its first step at `time` or later.
    pub fn wake(&mut self, time: Time) {
        self.agenda.extend(self.step_from(time));
    }

    /// Notes the time of a stream's earliest row, and the first instants from `open` on that follow.
    pub fn see_first_row(&mut self, stream: &Iri, time: Time, open: Time) {
        if self.terms.live.is_none_or(|live| live.has_history) {
            self.begin = self.begin.min(time);
        }
        // The replay of an `[ALL]` window makes no instant, however many it has had.
        let has_had_instant = self.has_window(is_all) && time < self.catch_up;
        if has_had_instant || self.step_from(self.catch_up) == Some(self.catch_up) {
            self.unless_first = false;
        }
        let row = self.comes(stream, time).map(|comes| comes.max(self.not_before()));
        let is_ahead = |time: &Time| *time >= open && self.evaluated.is_none();
        let (row, step) = (row.filter(is_ahead), self.step_from(Time::START).filter(is_ahead));
        self.agenda.extend(step);
        // The row may be a late one, which comes sooner.
        self.if_first.extend(row.filter(|row| self.agenda.insert(*row)));
    }

    /// Notes that a snapshot gives its rows at `time`. Those of `[ALL]` and of a window with steps
    /// make no instant as they come, and would otherwise count as new at the next.
    pub fn see_snapshot(&mut self, time: Time) {
        if (self.has_window(is_all) || !self.steps.is_empty()) && !self.has_window(is_session) {
            self.agenda.insert(time);
        }
    }

    fn has_window(&self, test: fn(&Window) -> bool) -> bool {
        self.program.windows.iter().any(|(_, window)| test(window))
    }

    /// Notes late rows, and the instant at which to report them.
    pub fn see_late(&mut self, stream: &Iri, due: Time, count: u64) {
        self.marker.see_late(due, count);
        let is_sliding = |(own, window): &(Iri, Window)| {
            own == stream && window.range().is_some() && !window.has_step()
        };
        let slides =
            self.comes(stream, due).is_some() || self.program.windows.iter().any(is_sliding);
        self.agenda.extend(if slides { Some(due) } else { self.step_from(due) });
    }

    /// See [`Circuit::see_overdue`](super::Circuit::see_overdue).
    pub fn see_overdue(&mut self, stream: &Iri, entered: Time) {
        let shown = self.steps.iter().map(|step| step.ceil(entered)).fold(entered, Time::max);
        if shown + self.program.lasting > entered {
            self.marker.see_short(stream, shown + self.program.lasting);
        }
    }

    /// Notes that the missing streams are no longer those of `before`.
    pub fn see_missing_change(&mut self, before: &[Iri]) {
        self.marker.see_missing_change(if self.steps.is_empty() { before } else { &[] });
    }

    /// The first instant that a row of this time makes by coming into a time window with no step.
    fn comes(&self, stream: &Iri, time: Time) -> Option<Time> {
        let windows = self.program.windows.iter().filter(|(own, _)| own == stream);
        let sliding = windows.filter(|(_, window)| window.is_by_time() && !window.has_step());
        sliding.map(|(_, window)| window.stay(time).0).min()
    }

    #[inline]
    fn not_before(&self) -> Time {
        self.terms.not_before(self.full)
    }

    /// Its results from `time` on are the same without the steps before this.
    pub fn first_step_for(&self, time: Time) -> Time {
        let step = self.steps.iter().map(|step| step.longest()).max().unwrap_or_default();
        time.max(self.not_before()) - self.program.lasting - step
    }

    /// Its first step at `time` or later.
    pub fn step_from(&self, time: Time) -> Option<Time> {
        let time = time.max(self.begin.next()).max(self.not_before());
        self.steps.iter().map(|step| step.ceil(time)).min().filter(|_| time < Time::END)
    }

    /// The next instant that it has whatever its inputs do, or `Time::END`.
    #[inline]
    pub fn next_own(&self) -> Time {
        self.next_step.min(self.catch_up).min(self.agenda.first().copied().unwrap_or(Time::END))
    }

    /// While it has not been evaluated, the first instant that it has whatever its inputs do.
    pub fn first_own(&self) -> Option<Time> {
        if self.evaluated.is_some() {
            return None;
        }
        let catches_up = !self.unless_first && self.catch_up < Time::END;
        let catch_up = Some(self.catch_up).filter(|at| catches_up && *at >= self.not_before());
        self.agenda.range(self.not_before()..).next().copied().into_iter().chain(catch_up).min()
    }

    /// An instant after `from` before which it makes at most about `count` reports at its steps and changes.
    pub fn instant_after(&self, flow: &Dataflow, from: Instant, count: usize) -> Instant {
        let changes = InstantCursor::new(Some(flow.changes(self.root)), from);
        let by_changes =
            changes.0.get(count).map_or(Instant::END, |at| Instant::first(at.time.next()));
        let Some(shortest) = self.steps.iter().map(|step| step.longest().0).min() else {
            return by_changes;
        };
        let first = changes.next().time.min(self.next_own()).max(from.time);
        by_changes.min(Instant::first(first + Duration(shortest.saturating_mul(count as i64))))
    }

    /// Takes the changes of these instants, and reports at its own. Returns a measure of the work.
    pub fn run(
        &mut self,
        flow: &Dataflow,
        instants: Range<Instant>,
        missing: &[Iri],
        skipped: Skipped,
        emit: &mut EmitReport<'_>,
    ) -> usize {
        let cursor =
            |id: Option<NodeId>| InstantCursor::new(id.map(|id| flow.changes(id)), instants.start);
        let (mut ticks, mut beats) = (cursor(self.ticks), cursor(self.beats));
        let changes = flow.changes(self.root).between(instants.start, instants.end);
        self.gathered.begin(&changes);
        let (mut row, mut work) = (0, 0);
        while !self.has_failed {
            let own = Instant::first(self.next_own()).max(instants.start);
            let beat = if self.has_nothing_to_say() { Instant::END } else { beats.next() };
            let at = changes.at.get(row).map_or(own, |at| own.min(*at)).min(ticks.next()).min(beat);
            if at >= instants.end {
                break;
            }
            let is_own = own == at && self.pass_own(at.time);
            let (rows, is_due) = (row..changes.end_of(row, at), beats.pass(at) || is_own);
            row = rows.end;
            let mut outcome = self.gathered.add(&changes, rows, ticks.pass(at));
            if outcome.is_ok() && self.owns(at.time, is_due) {
                outcome = self
                    .evaluate(at, missing, emit)
                    .map(|rows| work += (1 + rows) * self.queries.len());
            }
            if outcome.is_err() {
                (self.has_failed, self.failed_at) = (true, at);
            }
            self.end_instant(at.time, !missing.is_empty(), skipped);
        }
        self.gathered.end();
        work
    }

    /// Moves past its [next own](Self::next_own) instant, and says whether it evaluates that.
    fn pass_own(&mut self, now: Time) -> bool {
        let is_catch_up = self.next_step > now && self.agenda.first().is_none_or(|at| *at > now);
        self.agenda = self.agenda.split_off(&now.next());
        for next in [&mut self.next_step, &mut self.catch_up] {
            *next = if *next > now { *next } else { Time::END };
        }
        !is_catch_up || self.evaluated.is_some() || !self.unless_first
    }

    /// Whether an instant at which its results do not change would give no report.
    #[inline]
    fn has_nothing_to_say(&self) -> bool {
        self.evaluated.is_some_and(|last| last >= self.full)
            && self.gathered.is_settled()
            && self.marker.is_clear()
            && !self.terms.reports_empty
    }

    #[inline]
    fn owns(&self, now: Time, is_due: bool) -> bool {
        let is_step = || now > self.begin && self.steps.iter().any(|step| step.floor(now) == now);
        let has_event = self.program.shows == Shows::Events && !self.gathered.is_empty();
        (is_due || has_event || is_step()) && now <= self.horizon && now >= self.not_before()
    }

    /// Looks for the next step at which it has to be evaluated even if no window changes.
    #[inline]
    fn end_instant(&mut self, now: Time, lacks_streams: bool, skipped: Skipped) {
        if self.program.shows == Shows::Events {
            self.gathered.forget_arrivals();
        }
        let is_marked =
            lacks_streams || self.marker.has_loss() || now < self.full || self.terms.reports_empty;
        if !self.steps.is_empty()
            && self.next_step == Time::END
            && (is_marked || !self.gathered.is_empty())
        {
            // A replay leaves out the steps that would only repeat results or marks.
            let repeats = self.program.shows == Shows::All || self.gathered.is_empty();
            let resume = self.terms.resume.filter(|_| repeats);
            let from = resume.map_or(now.next(), |resume| resume.at.max(now.next()));
            self.next_step =
                self.step_from(from).map_or(Time::END, |step| skipped.next_step(&self.steps, step));
        }
    }

    /// Evaluates one of its instants, and hands on the report if there is anything in it. Gives
    /// the number of its results.
    #[inline]
    fn evaluate(
        &mut self,
        at: Instant,
        missing: &[Iri],
        emit: &mut EmitReport<'_>,
    ) -> Result<usize, Overflow> {
        let (now, is_silent) = (at.time, at < self.terms.silent_until());
        if self.evaluated.replace(now).is_none() {
            self.if_first.drain(..).for_each(|time| _ = self.agenda.remove(&time));
        }
        let (Report { time, marks, .. }, partial) = (&mut self.report, now < self.full);
        if !marks.is_empty() || partial {
            *marks = Marks { partial, ..Marks::default() };
        }
        *time = now;
        let mut is_marked = partial || self.terms.reports_empty;
        if !self.marker.is_clear() || !missing.is_empty() {
            self.marker.mark_missing((now, is_silent), missing, &self.program.windows, marks);
            // An instant that only a replay has must leave the late rows to the next step.
            let told = if is_silent { self.entered_before(now.next()).min(now) } else { now };
            let marks = &mut self.report.marks;
            marks.late = self.marker.take_late(told);
            self.marker.mark_dropped_rows(now, is_silent, marks);
            self.marker.mark_gaps(now, &self.program.windows, self.retention, marks);
            // Every row can be an instant, so with no steps a loss alone makes only one report.
            let tells_loss = self.marker.has_untold_loss || !self.steps.is_empty();
            self.marker.has_untold_loss &= is_silent;
            is_marked |=
                marks.late > 0 || (tells_loss && (marks.dropped > 0 || !marks.missing.is_empty()));
        }
        if !is_silent {
            self.gathered.catch_up();
        }
        if self.gathered.is_empty() && !is_marked {
            return Ok(0);
        }
        let report = &mut self.report;
        self.gathered.fill(report, &self.program)?;
        let size = report.results.len() + report.removed.as_ref().map_or(0, Results::len);
        let readers = if (size > 0 || is_marked) && !is_silent { &self.queries[..] } else { &[] };
        readers.iter().for_each(|id| emit(*id, report));
        self.gathered.recycle(report);
        Ok(size)
    }
}
