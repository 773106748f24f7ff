//! One-time queries: all results at one instant, from the graphs and the streams' history.
//!
//! Such a query shares nothing, and has no later instant to be handed over to. So it needs no run:
//! it fetches the rows that its windows can hold, and evaluates them on the caller's thread.

use crate::answers::StaticAnswers;
use crate::inquire::until_done;
use crate::launch::{Phase, RegisteredQuery};
use crate::lookup::after;
use crate::options::Options;
use eywa_compile::Compiled;
use eywa_engine::{Circuit, Interrupt, Outcome, QueryId, QueryTerms, Resume, Setback, Urgency};
use eywa_model::{Batch, Changes, Diagnostic, Duration, Iri, Offering, Op, Output, Plan, Program};
use eywa_model::{Pace, Reply, Report, Request, Result, Shows, Sources, StreamWork, Time};
use eywa_syntax::{StandingQuery, StreamOperator};

/// How often a query that waits asks whether to go on.
pub(crate) const GLANCE: std::time::Duration = std::time::Duration::from_millis(100);

/// How long it waits for a source that cannot be reached, unless `max_wait` says otherwise.
const PATIENCE: Duration = Duration::from_secs(10);

/// What a one-time query gives.
pub struct OneTimeAnswer {
    /// It has all results, and may have none.
    pub report: Report,
    pub warnings: Vec<Diagnostic>,
}

/// Answers a query once: for [`Options::until`], or else for the present moment. A query with
/// windows waits until its streams' progress has passed that.
///
/// `go_on` is called several times a second, and its error ends the work.
///
/// # Errors
/// Also if the query needs more than [`Options::memory_limit`].
pub fn once(
    sources: &dyn Sources,
    query: impl Into<StandingQuery>,
    options: &Options,
    go_on: &dyn Fn() -> Result<()>,
) -> Result<OneTimeAnswer> {
    let StandingQuery::RspQl(mut query) = query.into() else {
        return Err(Diagnostic::new("an OMQ query gives events, and has no results at one moment")
            .help("run it with --since and --until"));
    };
    query.operator = Some(StreamOperator::RStream);
    let (time, limit) = (options.until.unwrap_or_else(Time::now), options.memory_limit);
    let is_now = options.until.is_none();
    let patience = options.max_wait.unwrap_or(PATIENCE);
    let options = Options { changes: false, ..options.clone() };
    let mut registered = RegisteredQuery::new(StandingQuery::RspQl(query), options, 0);
    let (compiled, program, graphs, mut warnings) =
        until_done(sources, registered.lookup.deadline, |directory, answers, requester| {
            if let Err(why) =
                go_on().and_then(|()| registered.prepare(directory, answers, requester))
            {
                return Some(Err(why));
            }
            match std::mem::replace(&mut registered.phase, Phase::Running) {
                Phase::Ready(compiled, _) => {
                    let program = compiled.split(&|plan| answers.rows(plan, None));
                    let (graphs, warnings) =
                        (contents(&program, answers), registered.warnings(&compiled, answers));
                    Some(Ok((compiled, program, graphs, warnings)))
                }
                phase => {
                    registered.phase = phase;
                    None
                }
            }
        })?;
    let mut fetcher =
        HistoryFetcher { sources, compiled: &compiled, time, limit, patience, bytes: 0, go_on };
    fetcher.spend(graphs.iter().map(|(_, rows)| rows.memory()).sum())?;
    let from = program.reach().map_or(Time::START, |reach| time - reach - Duration(1));
    let mut streams: Vec<_> = program.windows.iter().map(|(stream, _)| stream.clone()).collect();
    streams.sort_unstable();
    streams.dedup();

    let mut circuit = circuit_for(program, time, limit);
    for (leaf, rows) in graphs {
        circuit.push_answer(&leaf, &rows, Time::START);
    }
    for stream in &streams {
        let last = fetcher.fill(&mut circuit, stream, from)?;
        let offering = compiled.description(stream).map(|own| &own.offering);
        if is_now
            && last.is_none_or(|last| last <= from)
            && matches!(offering, Some(Offering::Stream { pace: Pace::Recorded, .. }))
        {
            let message =
                format!("<{stream}> is a recording, and has no row in the windows that end now");
            warnings
                .push(Diagnostic::new(message).help("give the time to answer for with --until"));
        }
    }
    Ok(OneTimeAnswer { report: evaluate(circuit, time, limit, go_on)?, warnings })
}

fn contents(program: &Program, answers: &StaticAnswers) -> Vec<(Plan, Changes)> {
    let leaves = crate::answers::leaves_of(&program.plan).into_iter();
    leaves.filter_map(|leaf| Some((leaf.clone(), answers.contents(&leaf)?.clone()))).collect()
}

/// A circuit that is silent before `time`, and reports then even if it has nothing to say.
fn circuit_for(mut program: Program, time: Time, memory_limit: usize) -> Circuit {
    // Rows that come straight from graphs are never taken back, and so need not be gathered in a set.
    if program.order.is_empty() && only_passes_answers(&program.plan) {
        program.shows = Shows::Arrivals;
    }
    let resume = Some(Resume { at: time, turns: 0, had_started: false });
    let terms = QueryTerms {
        resume,
        until: time,
        memory_limit,
        reports_empty: true,
        has_late_rows: true,
        ..QueryTerms::default()
    };
    let mut circuit = Circuit::new([(QueryId(0), program, terms)]);
    circuit.evaluate_at(time);
    circuit
}

fn only_passes_answers(plan: &Plan) -> bool {
    match plan.op() {
        Op::Answer { .. } => true,
        Op::Select(input, select) => !select.is_volatile() && only_passes_answers(input),
        Op::Union(inputs) => inputs.iter().all(only_passes_answers),
        _ => false,
    }
}

fn evaluate(
    mut circuit: Circuit,
    time: Time,
    limit: usize,
    go_on: &dyn Fn() -> Result<()>,
) -> Result<Report> {
    let ask = || if go_on().is_ok() { Urgency::None } else { Urgency::Abort };
    // Count windows can have several instants at one time, of which the last counts.
    let (interrupt, mut last) = (Interrupt::new(&ask), None);
    let mut take = |_, outcome: Outcome<'_>| {
        last = Some(match outcome {
            Outcome::Report(report) => Ok(report.clone()),
            Outcome::Stopped(setback, _) => Err(setback),
        });
    };
    while !circuit.advance_under(Some(&interrupt), time.next(), &mut take) {
        go_on()?;
    }
    match last {
        Some(Ok(report)) => Ok(report),
        Some(Err(Setback::OutOfMemory(_))) => Err(too_large(limit)),
        _ => go_on().and(Err(Diagnostic::new(format!("the query has no evaluation at {time}")))),
    }
}

fn too_large(limit: usize) -> Diagnostic {
    Diagnostic::new(format!("the query needs more than its memory limit of {limit} bytes"))
        .help("narrow its windows or its patterns, or tie its patterns together by a variable")
}

/// Fetches the streams' history up to an instant.
struct HistoryFetcher<'a> {
    sources: &'a dyn Sources,
    compiled: &'a Compiled,
    time: Time,
    limit: usize,
    /// How long to wait for a source that cannot be reached.
    patience: Duration,
    /// Those of all rows so far.
    bytes: usize,
    go_on: &'a dyn Fn() -> Result<()>,
}

impl HistoryFetcher<'_> {
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > self.limit { Err(too_large(self.limit)) } else { Ok(()) }
    }

    /// Gives the windows on a stream its rows from a time on, and returns the time of the last.
    fn fill(&mut self, circuit: &mut Circuit, stream: &Iri, from: Time) -> Result<Option<Time>> {
        let Some(description) = self.compiled.description(stream) else { return Ok(None) };
        let Offering::Stream { clock, .. } = description.offering else { return Ok(None) };
        let (mut leaves, mut outputs) = (Vec::new(), Vec::<Output>::new());
        for leaf in circuit.leaves() {
            if let Op::Window { stream: own, output, .. } = leaf.op()
                && own == stream
            {
                let index =
                    outputs.iter().position(|known| known == output).unwrap_or(outputs.len());
                outputs.extend((index == outputs.len()).then(|| output.clone()));
                leaves.push((index, leaf.clone()));
            }
        }
        let (stream, source) = (stream.clone(), description.source);
        let work = StreamWork {
            stream: stream.clone(),
            source,
            outputs,
            shape: description.shape(),
            since: clock,
            from,
            history: true,
            resume: None,
            predecessor: None,
        };
        let all = self.history(work)?;
        all.span.into_iter().for_each(|span| circuit.see_span(&stream, span));
        for (index, rows) in &all.outputs {
            let readers = leaves.iter().filter(|(own, _)| own == index);
            readers.for_each(|(_, leaf)| circuit.push_rows(leaf, rows, Time::START));
        }
        all.gaps.iter().for_each(|gap| circuit.see_gap(&stream, *gap));
        if all.dropped > 0 {
            circuit.lose(all.dropped, self.time, None);
        }
        Ok(all.span.map(|(_, last)| last))
    }

    /// The work's batches as one, since a later batch may replace rows of an earlier.
    fn history(&mut self, work: StreamWork) -> Result<Batch> {
        let (sender, replies) = eywa_clock::channel();
        let subscription = self
            .sources
            .open(Request::Stream(work), Box::new(move |reply| drop(sender.send(reply))));
        subscription.wake_at(self.time);
        subscription.credit(4);
        let (mut all, mut outage) = (Batch::default(), None);
        loop {
            (self.go_on)()?;
            match replies.recv_until(Some(eywa_clock::instant() + GLANCE)) {
                Ok(Reply::Batch(batch)) => {
                    self.spend(batch.memory())?;
                    all.append(batch);
                    if all.cursor.progress > self.time {
                        return Ok(all);
                    }
                    subscription.credit(1);
                }
                Ok(Reply::Refused(why) | Reply::Failed(why)) => return Err(why),
                Ok(Reply::Unreachable(why)) => {
                    outage = outage.or(Some((why, after(self.patience))))
                }
                Ok(Reply::Reachable) => outage = None,
                _ => {}
            }
            if let Some((why, _)) = outage.take_if(|(_, end)| *end <= eywa_clock::instant()) {
                return Err(why);
            }
        }
    }
}
