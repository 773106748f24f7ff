//! Evaluates past instants again, in a scratch circuit that is fed from the journals.
//!
//! The circuit gets all its rows before it evaluates, so each counts at its own time, as it would in
//! a sorted file. Graphs change in it when they did change. Where anything that it needs is gone, it
//! gives no answer at all.

use super::Intervals;
use super::missed::{closes_every, steps_of};
use crate::checkpoint::CheckpointView;
use crate::run::{Intake, ReplayStart, StreamPast, fits, leaf_namer, restore};
use eywa_engine::{Circuit, Interrupt, Outcome, QueryId, QueryTerms, Resume, triples_of};
use eywa_journal::{Fetched, JournalView, Keepers, Passed};
use eywa_model::{Changes, Correction, Duration, Form, Marks, Plan, Program, Report, Results};
use eywa_model::{ResultRows, RowTimes, Rows, Shows, Time, TimedRows, Value, Withheld};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// All that a run has read up to some moment.
pub(crate) struct Replay {
    pub feeds: Vec<JournaledFeed>,
    /// The static answers as they are now.
    pub answers: Vec<(Plan, Changes)>,
    pub graph_changes: Vec<GraphChange>,
    pub checkpoints: Option<CheckpointView>,
    pub earliest_row: Option<Time>,
    /// See [`Circuit::jump`].
    pub jump: Option<(Time, Time)>,
    pub keepers: Option<Arc<dyn Keepers>>,
}

pub(crate) struct JournaledFeed {
    pub intake: Intake,
    pub journal: JournalView,
    /// What had passed before the journal's first batch, and the first batch that the run has not read.
    pub first: Passed,
    pub end: u64,
    pub replaced: BTreeMap<Time, u64>,
    pub past: StreamPast,
}

#[derive(Clone)]
pub(crate) struct GraphChange {
    pub leaf: Plan,
    pub time: Time,
    pub changes: Changes,
}

/// The ways in which a replay is told to stop.
pub(crate) type Brakes<'a> = (&'a Interrupt<'a>, &'a AtomicBool);

/// What to evaluate, and on which rows.
struct Scratch<'a> {
    program: &'a Program,
    terms: QueryTerms,
    instants: Range<Time>,
    /// The times of the rows that can matter.
    times: &'a Intervals,
    /// Of the late rows, those that entered before this stretch count at their own times, those
    /// within it when they entered, and later ones not at all.
    as_they_came: Range<Time>,
    /// It is evaluated at its start, even if that is none of its instants.
    is_forced: bool,
}

const ALL_IN_ORDER: Range<Time> = Time::END..Time::END;

impl Replay {
    /// All results of each of these instants.
    pub fn corrections(
        &self,
        (program, terms): &(Program, QueryTerms),
        instants: &Intervals,
        brakes: Brakes<'_>,
    ) -> Option<Vec<Correction>> {
        let times = &widened(instants, program.span(), Duration::ZERO);
        let terms = QueryTerms { reports_empty: true, ..*terms };
        let scratch = Scratch {
            program,
            terms,
            instants: instants.hull()?,
            times,
            as_they_came: ALL_IN_ORDER,
            is_forced: false,
        };
        let mut corrections = BTreeMap::new();
        let entries =
            self.evaluate(&scratch, brakes, &mut |Report { time, results, .. }| {
                corrections.extend(instants.contains(*time).then(|| (*time, results.clone())));
            })?;
        let nothing = match program.form {
            Form::Select { columns } => Results::Solutions(ResultRows::new(columns)),
            Form::Construct { .. } => Results::Triples(ResultRows::new(3)),
            Form::Ask => Results::NONE,
        };
        for time in
            entries.into_iter().filter(|time| instants.contains(*time) && nothing != Results::NONE)
        {
            corrections.entry(time).or_insert_with(|| nothing.clone());
        }
        Some(corrections.into_iter().map(|(time, results)| Correction { time, results }).collect())
    }

    /// The results that the rows which entered in `entered` would have given if they had been on time,
    /// and did not give as it was. Those of instants before `first` are left out.
    pub fn missed_results(
        &self,
        (program, terms): &(Program, QueryTerms),
        instants: &Intervals,
        (entered, first): (Range<Time>, Time),
        brakes: Brakes<'_>,
    ) -> Option<Results> {
        let (span, width) = (program.span(), program.plan.width());
        let times = &widened(instants, span, span);
        let solutions = &Program { form: Form::Select { columns: width }, ..program.clone() };
        let terms = QueryTerms { live: None, ..*terms };
        let evaluate = |as_they_came| {
            let scratch = Scratch {
                program: solutions,
                terms,
                instants: times.hull()?,
                times,
                as_they_came,
                is_forced: false,
            };
            let mut all = Vec::new();
            self.evaluate(&scratch, brakes, &mut |report| {
                let Results::Solutions(rows) = &report.results else { return };
                all.extend(rows.iter().map(|row| (report.time, row.to_vec())));
            })?;
            Some(all)
        };
        let (in_order, reported) = (evaluate(entered.end..entered.end)?, evaluate(entered)?);
        let shown = if let Form::Select { columns } = program.form { columns } else { width };
        let mut rows = Rows::new(shown);
        let missed = unreported(in_order, reported).into_iter().filter(|(time, _)| *time >= first);
        missed.for_each(|(_, row)| rows.push_slice(&row[..shown]));
        let Form::Construct { template, .. } = &program.form else {
            return Some(Results::Solutions(rows.into()));
        };
        let series = eywa_model::origin(&[&format!("{instants:?}")]);
        Some(Results::Triples(triples_of(template, &rows.into(), series)))
    }

    /// All results that a query has at `time`.
    pub fn present(
        mut self,
        query: (Program, QueryTerms),
        time: Time,
        brakes: Brakes<'_>,
    ) -> Option<Report> {
        let (mut program, terms) = query;
        (program.shows != Shows::Events).then_some(())?;
        program.shows = Shows::All;
        self.feeds.iter_mut().for_each(|feed| feed.intake.keeps_void_rows = false);
        if let Form::Construct { by_triples, .. } = &mut program.form {
            *by_triples = false;
        }
        let instants = time..time.next();
        let times =
            &widened(&Intervals::from_iter([instants.clone()]), program.span(), Duration::ZERO);
        let terms = QueryTerms { reports_empty: true, ..terms };
        let scratch = Scratch {
            program: &program,
            terms,
            instants,
            times,
            as_they_came: ALL_IN_ORDER,
            is_forced: true,
        };
        let mut last = None;
        self.evaluate(&scratch, brakes, &mut |report| last = Some(report.clone()))?;
        last.map(|report| Report {
            marks: Marks { partial: report.marks.partial, ..Marks::default() },
            ..report
        })
    }

    /// Gives the [`doubtful_instants`] of all the rows.
    fn evaluate(
        &self,
        scratch: &Scratch<'_>,
        (interrupt, is_aborted): Brakes<'_>,
        on_report: &mut dyn FnMut(&Report),
    ) -> Option<Vec<Time>> {
        let Range { start, end } = scratch.instants;
        let resume = Some(Resume { at: start, turns: 0, had_started: false });
        let terms = QueryTerms { resume, keeps_results: false, ..scratch.terms };
        let mut circuit = Circuit::new([(QueryId(0), scratch.program.clone(), terms)]);
        circuit.skip_until(start);
        self.jump.into_iter().for_each(|(from, to)| circuit.skip(from, to));
        if scratch.is_forced {
            circuit.evaluate_at(start);
        }
        let mut entries = Vec::new();
        let (starts, remembers) = self.begin(&mut circuit, scratch, &mut entries)?;
        for (feed, replay_start) in self.feeds.iter().zip(starts) {
            let is_wanted =
                |time| if remembers { time < end } else { scratch.times.contains(time) };
            let matters = |times: Range<Time>| {
                times.end > replay_start.from
                    && (remembers || scratch.times.within(times).hull().is_some())
            };
            let fetch = |withheld: &_| Some(self.keepers.as_ref()?.fetch(withheld, is_aborted));
            feed.replay(replay_start, (matters, fetch), |leaf, rows, entered| {
                entries.extend(doubtful_instants(leaf, rows, entered));
                let rows = as_scratch_sees(rows, entered, &scratch.as_they_came, is_wanted);
                circuit.push_rows(leaf, &rows, feed.intake.joined);
                !is_aborted.load(Ordering::Relaxed) && circuit.total_memory() <= terms.memory_limit
            })?;
        }
        let (mut is_stopped, mut bytes) = (false, 0usize);
        let mut take = |_, outcome: Outcome<'_>| match outcome {
            Outcome::Report(report) if bytes <= terms.memory_limit => {
                bytes += size_of::<Correction>() + report.results.memory();
                on_report(report);
            }
            _ => is_stopped = true,
        };
        while !circuit.advance_under(Some(interrupt), end, &mut take) {
            (!is_aborted.load(Ordering::Relaxed)).then_some(())?;
        }
        (!is_stopped).then_some(entries)
    }

    /// Gives a new circuit its graphs and its snapshot. Says where each feed's replay begins, and
    /// whether the circuit remembers rows of any age. The snapshot's doubtful instants go to `entries`.
    fn begin(
        &self,
        circuit: &mut Circuit,
        scratch: &Scratch<'_>,
        entries: &mut Vec<Time>,
    ) -> Option<(Vec<ReplayStart>, bool)> {
        for (leaf, present) in &self.answers {
            let changes = || self.graph_changes.iter().filter(|change| change.leaf == *leaf);
            let mut first = present.clone();
            changes().for_each(|change| first.append(&change.changes, -1));
            let first = if changes().next().is_some() { first.consolidated() } else { first };
            circuit.push_answer(leaf, &first, Time::START);
            changes().for_each(|change| circuit.push_answer(leaf, &change.changes, change.time));
        }
        if let Some((row, feed)) = self.earliest_row.zip(self.feeds.first()) {
            circuit.see_span(&feed.intake.description.iri, (row, row));
        }
        let name = leaf_namer(self.feeds.iter().map(|feed| &feed.intake.description));
        let (span, first) = (scratch.program.span(), scratch.times.hull()?.start);
        if circuit.save(&name).is_empty() {
            // The journal of a stream that joined later has only the rows that were in range then.
            let from = |feed: &JournaledFeed| first.max(feed.intake.joined - span - Duration(1));
            let starts = self.feeds.iter().map(|feed| ReplayStart { from: from(feed), cut: None });
            return Some((starts.collect(), false));
        }
        // Late rows that a snapshot lacks enter at its time, which must be none of the instants.
        let before = scratch.instants.start - span - Duration(1);
        let snapshot = self.checkpoints.as_ref().and_then(|own| own.snapshot(before));
        let Some(mut snapshot) = snapshot.filter(|snapshot| fits(snapshot, circuit, &name)) else {
            return Some((vec![ReplayStart::WHOLE; self.feeds.len()], true));
        };
        let intakes: Vec<_> = self.feeds.iter().map(|feed| &feed.intake).collect();
        for (leaf, rows) in intakes.iter().flat_map(|intake| intake.waiting(&snapshot)) {
            entries.extend(doubtful_instants(leaf, rows, Time::START));
        }
        snapshot.nodes.iter_mut().for_each(|(_, saved)| saved.waiting.late.clear());
        Some((restore(circuit, snapshot, &intakes, span), true))
    }
}

impl JournaledFeed {
    /// Gives each window's rows, with the time before which none of them entered, while `take` says
    /// to go on. It fetches the rows that a worker has withheld, if the stretch of their times matters.
    fn replay(
        &self,
        start: ReplayStart,
        (matters, fetch): (impl Fn(Range<Time>) -> bool, impl Fn(&Withheld) -> Option<Fetched>),
        mut take: impl FnMut(&Plan, &TimedRows, Time) -> bool,
    ) -> Option<()> {
        let is_before = |passed: Passed| {
            let is_needless = passed.precedes(start.from.max(self.intake.from), self.intake.since);
            match start.cut {
                Some(cut) => passed.batches <= cut && (is_needless || !self.intake.has_unsaved()),
                None => is_needless,
            }
        };
        let first =
            self.journal.seek(is_before).or(is_before(self.first).then_some(self.first.batches))?;
        let mut fetched = Fetched::default();
        let replayed = self.journal.replay(first..self.end, |number, batch| {
            let entered = self.past.entered(number).unwrap_or(Time::START);
            let is_needed =
                |own: &RowTimes| matters(own.first..own.last.max(own.due).max(entered).next());
            let mut whole = None;
            if let Some(withheld) =
                batch.withheld.as_ref().filter(|own| own.times.iter().any(is_needed))
            {
                whole = fetched.complete(batch).or_else(|| {
                    fetched = fetch(withheld)?;
                    fetched.complete(batch)
                });
                if whole.is_none() {
                    return false;
                }
            }
            let batch = whole.as_ref().unwrap_or(batch);
            let mut rows = self.intake.rows((number, batch), start, &self.replaced);
            !self.intake.is_own(batch) || rows.all(|(leaf, rows)| take(leaf, &rows, entered))
        });
        replayed.ok()
    }
}

/// The instants that rows may have made, and that the rows in order may not have. Those are the
/// times at which late rows entered their window, none before `open`. If it closes at every so many
/// rows, one late row moves each later closing, so the time of any row is in doubt.
fn doubtful_instants(leaf: &Plan, rows: &TimedRows, open: Time) -> impl Iterator<Item = Time> {
    let making = if steps_of(leaf).is_none() { 0..rows.len() } else { 0..0 };
    let entries = making.map(move |row| (rows.times[row], rows.due(row).max(open)));
    let late = entries.filter(|(time, entered)| time < entered).map(|(_, entered)| entered);
    late.chain(closes_every(leaf).into_iter().flat_map(|_| rows.times.iter().copied()))
}

/// The wanted rows, each due as [`Scratch::as_they_came`] says. None entered before `open`.
fn as_scratch_sees(
    rows: &TimedRows,
    open: Time,
    as_they_came: &Range<Time>,
    is_wanted: impl Fn(Time) -> bool,
) -> TimedRows {
    let entered = |rows: &TimedRows, row| rows.due(row).max(open);
    let mut rows = rows.filter(|row, time| {
        is_wanted(time) && (entered(rows, row) == time || entered(rows, row) < as_they_came.end)
    });
    let dues = (0..rows.len()).map(|row| (row, entered(&rows, row)));
    let late = dues.filter(|(row, due)| *due > rows.times[*row] && as_they_came.contains(due));
    rows.late = late.collect();
    rows
}

fn widened(instants: &Intervals, before: Duration, after: Duration) -> Intervals {
    instants.iter().map(|own| own.start - before - Duration(1)..own.end + after).collect()
}

/// The results `in_order` that were not `reported`, at their own instant or at a later one.
fn unreported(
    mut in_order: Vec<(Time, Vec<Value>)>,
    reported: Vec<(Time, Vec<Value>)>,
) -> Vec<(Time, Vec<Value>)> {
    let (mut on_time, mut later) = (HashMap::<_, usize>::default(), HashMap::<_, usize>::default());
    let take_one = |left: Option<&mut usize>| left.filter(|left| **left > 0).map(|left| *left -= 1);
    reported.into_iter().for_each(|result| *on_time.entry(result).or_default() += 1);
    in_order.retain(|result| take_one(on_time.get_mut(result)).is_none());
    on_time.into_iter().for_each(|((_, row), left)| *later.entry(row).or_default() += left);
    in_order.retain(|(_, row)| take_one(later.get_mut(row)).is_none());
    in_order
}
