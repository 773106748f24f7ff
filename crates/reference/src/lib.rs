//! Eywa's reference evaluator: each window as triples, asked with Oxigraph's SPARQL evaluator.
//!
//! It says what a query's answers are, and makes no attempt at speed. It shares no window,
//! translation or operator with the compiled engine, so the two can be held against each other.

mod aggregate;
mod alarms;
mod algebra;
mod calendar;
mod closure;
mod cut;
mod dataset;
mod inputs;
mod instants;
mod lasting;
mod lateral;
mod paths;
mod reporter;
mod rewrite;
mod row_functions;
mod sequences;
mod shared;
mod solve;
mod statistics;

use eywa_model::{Description, Diagnostic, Duration, Marks, Report, Result, Results, Sources};
use eywa_syntax::Query;
use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};

pub use reporter::variables;

/// Oxigraph recurses once for each triple pattern and operator, with large frames.
const STACK_BYTES: usize = 128 << 20;

/// How a query is run.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReferenceOptions {
    /// A live query reports before its windows are full.
    pub partial: bool,
    /// A solution of a SELECT counts only once it has lasted this long without a break.
    pub lasting: Duration,
    /// No instant from this time on is evaluated.
    pub until: Option<eywa_model::Time>,
}

/// Runs a query until its streams end or `on_report` breaks. Empty reports are left out.
///
/// `catalog` describes the query's streams and graphs, and the graphs that are `default`.
pub fn run(
    query: &Query,
    catalog: &[Arc<Description>],
    sources: &dyn Sources,
    options: ReferenceOptions,
    on_report: &mut dyn FnMut(&Report) -> ControlFlow<()>,
) -> Result<()> {
    std::thread::scope(|scope| {
        let (reports, received) = mpsc::channel();
        let (replies, verdicts) = mpsc::channel();
        let work = move || {
            evaluate(query, catalog, sources, options, |report| {
                let verdict = reports.send(report).ok().and_then(|()| verdicts.recv().ok());
                verdict.unwrap_or(ControlFlow::Break(()))
            })
        };
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|e| Diagnostic::new(format!("cannot start a thread: {e}")))?;
        received.iter().try_for_each(|report| replies.send(on_report(&report))).ok();
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn evaluate(
    query: &Query,
    catalog: &[Arc<Description>],
    sources: &dyn Sources,
    ReferenceOptions { partial, lasting, until: end }: ReferenceOptions,
    mut on_report: impl FnMut(Report) -> ControlFlow<()>,
) -> Result<()> {
    let mut instants = instants::Instants::new(query, catalog, partial)?;
    let mut inputs = inputs::Inputs::open(instants.streams(), catalog, sources)?;
    let (resolved, mut sequences) = sequences::Sequences::new(query, instants.streams())?;
    let query = resolved.as_ref().unwrap_or(query);
    let mut reporter = reporter::Reporter::new(query, lasting);
    if query.windows.is_empty() {
        let time = eywa_model::Time::now();
        let results =
            reporter.results(&dataset::Dataset::new(query, &[], inputs.graphs()), time)?;
        _ = on_report(Report { results, ..Report::of_marks(time, Marks::default()) });
        return Ok(());
    }
    let mut goes_on = |time, results: Results, marks: Marks| {
        (results.is_empty() && marks.is_empty())
            || on_report(Report { results, ..Report::of_marks(time, marks) }).is_continue()
    };
    loop {
        let next = instants.next(inputs.progress());
        let until = next.unwrap_or_else(|| instants.reach(inputs.progress()));
        while let Some((time, results)) = reporter.lasted_before(until) {
            if !goes_on(time, results, Marks::default()) {
                return Ok(());
            }
        }
        if next.zip(end).is_some_and(|(time, end)| time >= end) {
            return Ok(());
        } else if let Some(time) = next {
            let windows = instants.windows();
            sequences.extend(query, instants.take_arrived(), inputs.graphs())?;
            sequences.show(query, instants.cuts(), inputs.graphs());
            let dataset_of = |windows| {
                let mut dataset = dataset::Dataset::new(query, windows, inputs.graphs());
                dataset.rows = sequences.known();
                dataset
            };
            let (dataset, afterwards) = (dataset_of(&windows), instants.windows_afterwards());
            let afterwards = afterwards.as_deref().map(dataset_of);
            instants.set_alarm(alarms::next_alarm(afterwards.as_ref().unwrap_or(&dataset), time)?);
            let results = reporter.results(&dataset, time)?;
            let marks = Marks { late: instants.take_late(), ..Marks::default() };
            if !goes_on(time, results, marks) {
                return Ok(());
            }
        } else if let Some((stream, rows)) = inputs.rows(instants.next_time())? {
            instants.add(stream, &rows);
        } else {
            return Ok(());
        }
    }
}
