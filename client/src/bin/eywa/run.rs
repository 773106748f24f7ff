//! `eywa run`: runs queries until their streams end, and prints their reports.

use crate::args::{Appearance, Origin, Tuning};
use crate::screen::{self, BARS, Out, Outcome, Stop};
use clap::{Args, ValueEnum};
use eywa::{Diagnostic, Event, Format, Heading, Options, Printer, Query, QueryId, Report};
use eywa::{Session, Sources};
use eywa_format::describe_marks;
use indicatif::{HumanCount, ProgressBar, ProgressFinish};
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

#[derive(Args)]
pub struct Arguments {
    /// The files of the queries
    #[arg(value_name = "QUERY", required = true)]
    queries: Vec<PathBuf>,
    #[command(flatten)]
    appearance: Appearance,
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    tuning: Tuning,
    /// What evaluates the queries
    #[arg(long, default_value = "compiled")]
    engine: Engine,
}

#[derive(Clone, Copy, ValueEnum)]
enum Engine {
    /// Keeps the answers up to date from rows, and builds no triple
    Compiled,
    /// Writes each window out as triples and asks plain SPARQL: slow, for checking
    Reference,
}

/// Shows what happens to some queries: their reports on standard output, the rest on standard error.
pub struct Audience {
    printer: Printer<Out>,
    format: Format,
    /// What each query's messages begin with.
    labels: Vec<String>,
    failed: bool,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let format = self.appearance.format(self.tuning.changes);
        let loaded = self.queries.iter().map(|path| {
            let query = eywa::read_query(path)?;
            let triples = matches!(query.sparql, spargebra::Query::Construct { .. });
            check_format(format, &query.file, triples).map(|()| query)
        });
        let queries: Vec<_> =
            loaded.filter_map(|query| query.map_err(screen::error).ok()).collect();
        if queries.is_empty() {
            return Err(Stop::Reported);
        }
        let mut headings = headings(&queries);
        let unread = self.queries.len() - queries.len();
        if unread > 0 {
            // The output keeps the shape that it has for several queries.
            headings.extend(self.placeholders(&queries));
        }
        let mut audience = Audience::new(format, headings);
        audience.failed = unread > 0;
        let (sources, options) = (self.origin.open()?, self.tuning.options(&self.origin));
        let ran = match self.engine {
            Engine::Compiled => compiled(sources, queries, &options, &mut audience, u64::MAX),
            Engine::Reference => reference(&*sources, &queries, &options, &mut audience),
        };
        audience.finish(ran)
    }

    /// A heading for each file that gave no query.
    fn placeholders(&self, queries: &[Query]) -> impl Iterator<Item = Heading> {
        let files = self.queries.iter().map(|path| path.to_string_lossy());
        let unread = files.filter(|file| queries.iter().all(|query| query.file != *file));
        unread.map(|file| Heading { name: file.into(), ..Heading::default() })
    }
}

pub fn check_format(format: Format, query: &str, triples: bool) -> eywa::Result<()> {
    if format == Format::Trig && !triples {
        let problem = Diagnostic::new(format!("TriG holds triples, and {query} gives none"));
        return Err(problem.help("use a CONSTRUCT query, or another --format"));
    }
    Ok(())
}

/// Queries that would share a name are numbered.
fn headings(queries: &[Query]) -> Vec<Heading> {
    let mut taken = HashSet::new();
    let unique = |query| {
        let mut heading = Heading::new(query);
        let (stem, mut number) = (heading.iri.clone(), 1);
        while !taken.insert(heading.iri.clone()) {
            number += 1;
            heading = heading.named(&format!("{stem}-{number}"));
        }
        heading
    };
    queries.iter().map(unique).collect()
}

/// Runs until the streams end, a signal comes, or there have been `most` reports.
pub fn compiled(
    sources: Arc<dyn Sources>,
    queries: Vec<Query>,
    options: &Options,
    audience: &mut Audience,
    mut most: u64,
) -> Outcome {
    let mut session = Session::new(sources);
    let stopped = Arc::new(AtomicBool::new(false));
    let (stop, waker) = (stopped.clone(), session.waker());
    eywa_net::on_signal(move || {
        stop.store(true, Ordering::Relaxed);
        waker.wake();
    })?;
    let register = |(index, query)| (session.register(query, options.clone()), index);
    let indices: HashMap<_, _> = queries.into_iter().enumerate().map(register).collect();
    let mut meter = Meter::new();
    while !session.is_empty() && !stopped.load(Ordering::Relaxed) && most > 0 {
        let mut outcome = Ok(());
        session.turn(Duration::from_secs(1), &mut |id, event| {
            if let (Ok(()), Some(index), 1..) = (&outcome, indices.get(&id), most) {
                most -= u64::from(matches!(event, Event::Report(_)));
                outcome = audience.note(*index, event);
            }
        });
        outcome.and_then(|()| audience.flush())?;
        meter.show(&session, indices.keys());
    }
    Ok(())
}

/// Runs one query after the other.
fn reference(
    sources: &dyn Sources,
    queries: &[Query],
    options: &Options,
    audience: &mut Audience,
) -> Outcome {
    if options.changes || options.partial || options.max_wait.is_some() {
        let problem = "the reference engine takes none of --changes, --partial and --max-wait";
        return Err(Diagnostic::new(problem).help("leave out --engine").into());
    }
    for (index, query) in queries.iter().enumerate() {
        let mut outcome = Ok(());
        let ran = eywa_session::describe(sources, query, options.wait).and_then(|catalog| {
            eywa_reference::run(query, &catalog, sources, &mut |report: &Report| {
                outcome = audience.report(index, None, report).and_then(|()| audience.flush());
                if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })
        });
        outcome?;
        ran.or_else(|error| audience.note(index, Event::Failed(error)))?;
    }
    Ok(())
}

impl Audience {
    pub fn new(format: Format, headings: Vec<Heading>) -> Self {
        let several = headings.len() > 1;
        let label = |of: &Heading| if several { format!("{}: ", of.name) } else { String::new() };
        let labels = headings.iter().map(label).collect();
        Self { printer: Printer::new(format, headings, Out), format, labels, failed: false }
    }

    fn note(&mut self, query: usize, event: Event<'_>) -> Outcome {
        let label = &self.labels[query];
        match event {
            Event::Report(report) => return self.report(query, None, report),
            Event::Started { first_report: Some(time), .. } => {
                screen::note(format!(
                    "{label}the windows are filling; the first report is at {time}"
                ));
            }
            Event::Started { .. } | Event::Finished => {}
            Event::Notice(notice) => screen::note(format!("{label}{notice}")),
            Event::Warning(problem) => screen::warning(format!("{label}{problem}")),
            Event::Failed(problem) => {
                self.printer.flush()?;
                screen::error(format!("{label}{problem}"));
                self.failed = true;
            }
        }
        Ok(())
    }

    pub fn report(&mut self, query: usize, number: Option<u64>, report: &Report) -> Outcome {
        if !report.marks.is_empty() && !self.format.shows_marks() {
            let (label, marks) = (&self.labels[query], describe_marks(&report.marks));
            screen::warning(format!("{label}the report at {} is marked: {marks}", report.time));
        }
        Ok(self.printer.numbered(query, number, report)?)
    }

    pub fn flush(&mut self) -> Outcome {
        Ok(self.printer.flush()?)
    }

    /// Ends the output. A query that failed makes the command fail, even if the pipe has closed.
    pub fn finish(self, outcome: Outcome) -> Outcome {
        match outcome.and_then(|()| Ok(self.printer.finish().map(drop)?)) {
            Ok(()) | Err(Stop::Closed) if self.failed => Err(Stop::Reported),
            outcome => outcome,
        }
    }
}

/// Shows on a terminal how far a run through long files has come.
struct Meter {
    started: Instant,
    shown: Instant,
    bar: Option<ProgressBar>,
}

impl Meter {
    /// A live stream is rarely this fast, and a file rarely this slow.
    const ROWS_A_SECOND: f64 = 1000.0;

    fn new() -> Self {
        let started = Instant::now();
        Self { started, shown: started + Duration::from_secs(1), bar: None }
    }

    fn show<'a>(&mut self, session: &Session, queries: impl Iterator<Item = &'a QueryId>) {
        if self.shown.elapsed() < Duration::from_millis(100) || BARS.is_hidden() {
            return;
        }
        self.shown = Instant::now();
        let slowest = queries.filter_map(|id| session.status(*id)).min_by_key(|status| status.time);
        let Some(status) = slowest else { return };
        let rate = status.rows as f64 / self.started.elapsed().as_secs_f64();
        if self.bar.is_none() && rate >= Self::ROWS_A_SECOND {
            self.bar =
                Some(BARS.add(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear)));
        }
        if let Some(bar) = &self.bar {
            let at = status.time.and_then(|time| time.civil()).map(|at| format!(", at {at:.0}Z"));
            let (rows, rate) = (HumanCount(status.rows), HumanCount(rate as u64));
            bar.set_message(format!("{rows} rows, {rate} a second{}", at.unwrap_or_default()));
            bar.tick();
        }
    }
}
