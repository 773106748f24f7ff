//! `eywa run`: runs queries until their streams end, and prints their reports.

use crate::args::{Appearance, Origin, Tuning};
use crate::audience::{Audience, check_format};
use crate::meter::ProgressMeter;
use crate::screen::{self, CommandResult, Stop};
use crate::sending::OutputArguments;
use crate::workers::Scaling;
use clap::{Args, ValueEnum};
use eywa::{Diagnostic, Event, Heading, Node, Options, Query, Report, Session, Sources, Time};
use eywa_service::{DirectOutputs, Registration};
use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tempfile::TempDir;

/// The queries wait while an output has this many reports to deliver.
const BACKLOG: u64 = 10_000;

#[derive(Args)]
pub struct RunArguments {
    /// The files of the queries
    #[arg(value_name = "QUERY", required = true)]
    queries: Vec<PathBuf>,
    #[command(flatten)]
    appearance: Appearance,
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    scaling: Scaling,
    #[command(flatten)]
    sending: OutputArguments,
    /// Answer once, for the present moment or for --until, from the streams' history
    #[arg(long, conflicts_with_all = ["since", "changes", "partial", "engine"])]
    once: bool,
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

impl RunArguments {
    pub fn run(self) -> CommandResult {
        keep_freed_memory();
        let options = self.tuning.options(&self.origin)?;
        let format = self.appearance.format(options.changes);
        if format == eywa::Format::NTriples && options.changes {
            return Err(Diagnostic::new("N-Triples cannot show what goes")
                .help("use --format trig")
                .into());
        }
        let loaded = self.queries.iter().map(|path| {
            let query = eywa::read_query(path)?;
            check_format(format, &Heading::new(&query)).map(|()| query)
        });
        let queries: Vec<_> =
            loaded.filter_map(|query| query.map_err(screen::error).ok()).collect();
        if queries.is_empty() {
            return Err(Stop::Reported);
        }
        let mut headings = headings(&queries);
        let (_folder, outputs) = self.start_outputs(&headings)?.unzip();
        let unread = self.queries.len() - queries.len();
        if unread > 0 {
            // The output keeps the shape that it has for several queries.
            headings.extend(self.placeholders(&queries));
        }
        let mut audience = Audience::new(format, headings);
        (audience.failed, audience.outputs) = (unread > 0, outputs);
        audience.end_with(&options);
        let (sources, node) = self.origin.open_with_node()?;
        let ran = match self.engine {
            Engine::Compiled => {
                let workers = self.scaling.open(&self.origin, node.as_ref(), true)?;
                let options = Options { workers, ..options };
                let (single, standing): (Vec<_>, _) = queries
                    .into_iter()
                    .enumerate()
                    .partition(|(_, query)| self.once || query.is_one_time());
                once(&*sources, single, &options, &mut audience).and_then(|()| {
                    let session = Session::new(sources)
                        .with_keepers(self.scaling.keepers(&self.origin), None);
                    compiled(session, node, standing, &options, &mut audience, u64::MAX)
                })
            }
            Engine::Reference => reference(&*sources, &queries, &options, &mut audience),
        };
        audience.finish(ran)
    }

    /// Reports wait for their outputs in a temporary folder.
    fn start_outputs(
        &self,
        headings: &[Heading],
    ) -> CommandResult<Option<(TempDir, DirectOutputs)>> {
        let Some(outputs) = self.sending.outputs()? else { return Ok(None) };
        let registration = Registration { outputs: Some(outputs), ..self.tuning.registration() };
        let folder = tempfile::tempdir()
            .map_err(|error| Diagnostic::new(format!("cannot make a temporary folder: {error}")))?;
        let outputs = DirectOutputs::start(headings, &registration, folder.path())?;
        Ok(Some((folder, outputs)))
    }

    /// A heading for each file that gave no query.
    fn placeholders(&self, queries: &[Query]) -> impl Iterator<Item = Heading> {
        let files = self.queries.iter().map(|path| path.to_string_lossy());
        let unread = files.filter(|file| queries.iter().all(|query| query.file() != *file));
        unread.map(|file| Heading { name: file.into(), ..Heading::default() })
    }
}

/// Has glibc's allocator keep some freed memory, where it would give that of each large window back
/// and fault it in again for the next. It keeps twice the largest mapping that it has freed. No page
/// of this one is touched, so it costs nothing, with other allocators too. A larger one would keep
/// the columns of a million groups, at each thread that has had them.
fn keep_freed_memory() {
    const BYTES: usize = 2 << 20;
    drop(std::hint::black_box(Vec::<u8>::with_capacity(BYTES)));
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

/// Answers queries one after the other. Each has its index in the audience.
fn once(
    sources: &dyn Sources,
    queries: Vec<(usize, Query)>,
    options: &Options,
    audience: &mut Audience,
) -> CommandResult {
    queries.into_iter().try_for_each(|(index, query)| {
        match eywa::once(sources, query, options, &|| Ok(())) {
            Ok(answer) => audience.answer(index, answer),
            Err(error) => audience.note(index, Event::Failed(error)),
        }
    })
}

/// Runs until the streams end, a signal comes, or there have been `most` reports.
pub fn compiled(
    mut session: Session,
    node: Option<Node>,
    queries: Vec<(usize, Query)>,
    options: &Options,
    audience: &mut Audience,
    mut most: u64,
) -> CommandResult {
    let stopped = Arc::new(AtomicBool::new(false));
    let (stop, waker) = (stopped.clone(), session.waker());
    crate::signals::on_stop(move || {
        stop.store(true, Ordering::Relaxed);
        waker.wake();
    })?;
    let register = |(index, query)| (session.register(query, options.clone()), index);
    let indices: BTreeMap<_, _> = queries.into_iter().map(register).collect();
    let await_outputs = |audience: &Audience, allowed: u64| {
        while audience.outputs.as_ref().is_some_and(|outputs| outputs.pending() > allowed)
            && !stopped.load(Ordering::Relaxed)
        {
            std::thread::sleep(Duration::from_millis(10));
        }
    };
    let mut meter = ProgressMeter::new(node);
    while !session.is_empty() && !stopped.load(Ordering::Relaxed) && most > 0 {
        let mut outcome = Ok(());
        session.turn(Duration::from_secs(1), &mut |id, event| {
            if let (Ok(()), Some(index), 1..) = (&outcome, indices.get(&id), most) {
                most -= u64::from(matches!(event, Event::Report(_)));
                if let Err(stop) = audience.note(*index, event) {
                    outcome = Err(stop);
                }
            }
        });
        if let Some(outputs) = &mut audience.outputs {
            for (id, index) in &indices {
                let progress = session.status(*id).map_or(Some(Time::END), |status| status.time);
                progress.into_iter().for_each(|progress| outputs.advance(*index, progress));
            }
        }
        outcome.and_then(|()| audience.flush())?;
        await_outputs(audience, BACKLOG);
        meter.show(&session, indices.keys());
    }
    await_outputs(audience, 0);
    Ok(())
}

/// Runs one query after the other.
fn reference(
    sources: &dyn Sources,
    queries: &[Query],
    options: &Options,
    audience: &mut Audience,
) -> CommandResult {
    let is_bounded = options.history.or(options.until).is_some();
    if options.changes || options.partial || options.max_wait.is_some() || is_bounded {
        let problem = "the reference engine takes none of --changes, --partial, --max-wait, --since and --until";
        return Err(Diagnostic::new(problem).help("leave out --engine").into());
    }
    if audience.outputs.is_some() {
        return Err(Diagnostic::new("the reference engine takes no --to")
            .help("leave out --engine")
            .into());
    }
    for (index, query) in queries.iter().enumerate() {
        let mut outcome = Ok(());
        let ran = eywa_session::describe(sources, query, options.wait).and_then(|catalog| {
            let query = query.rsp_ql().ok_or_else(|| {
                Diagnostic::new("the reference engine runs no OMQ").help("leave out --engine")
            })?;
            eywa_reference::run(
                query,
                &catalog,
                sources,
                Default::default(),
                &mut |report: &Report| {
                    outcome = audience.report(index, None, report).and_then(|()| audience.flush());
                    if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                },
            )
        });
        outcome?;
        ran.or_else(|error| audience.note(index, Event::Failed(error)))?;
    }
    Ok(())
}
