//! Makes up for what late rows have missed.
//!
//! A run notes the instants that each late row would have counted at. Now and then a thread evaluates
//! those again from the journals, and the run reports the outcome between two of its own instants.

mod intervals;
mod missed;
mod replay;

pub(crate) use intervals::Intervals;
pub(crate) use missed::{Missed, steps_of};
pub(crate) use replay::{GraphChange, JournaledFeed, Replay};

use crate::background::Background;
use crate::options::Event;
use crate::run::{EventSink, RunContext};
use eywa_engine::{Circuit, QueryId, QueryTerms};
use eywa_model::{Correction, Duration, Marks, Op, Program, Report, Results, Revision, Time};
use foldhash::HashSet;
use std::sync::Arc;
use std::time::Instant;

/// Late rows are gathered for this long between two corrections, or for this many times as long as
/// the last one took, so that all corrections together take a tenth of a core.
const LEAST_PAUSE: std::time::Duration = std::time::Duration::from_secs(1);
const PAUSE_FACTOR: u32 = 9;
/// How many runs of a session work on corrections at once, and how soon one more tries again.
const MOST_AT_ONCE: usize = 4;
const RETRY: std::time::Duration = std::time::Duration::from_millis(20);
/// Corrections go into several reports if they have more results than this.
const REPORT_RESULTS: usize = 10_000;

pub(crate) struct Corrector {
    pub missed: Missed,
    /// Earlier instants had another plan or other graphs, and cannot be evaluated again.
    pub exact_from: Time,
    revision: Revision,
    horizon: Duration,
    /// The late rows that entered before this have been dealt with.
    settled: Time,
    job: Option<CorrectionJob>,
    not_before: Option<Instant>,
    /// Its users have been told of a correction that could not be made.
    has_failed: bool,
}

struct CorrectionJob {
    /// `None` if no thread could be started, and then all these queries lose their corrections.
    work: Option<Background<Vec<Option<Revised>>>>,
    tasks: Vec<Vec<QueryId>>,
    /// The queries for which a late row came too late to be corrected.
    beyond_reach: HashSet<QueryId>,
    /// It deals with the rows that entered before `cut`, of which the first was due at `earliest`.
    cut: Time,
    earliest: Time,
    _slot: Arc<()>,
}

enum Revised {
    Instants(Vec<Correction>),
    NewResults(Results),
}

impl Corrector {
    /// An earlier run has dealt with late rows up to `settled`, and has `reported` up to there.
    pub fn new(
        (revision, horizon): (Revision, Duration),
        exact_from: Time,
        settled: Time,
        reported: Time,
        circuit: &Circuit,
    ) -> Self {
        // Giving an instant's results again does no harm, but reporting them as new does.
        let doubtful = if revision == Revision::Corrects { reported } else { Time::START };
        let mut windows = circuit.leaves().filter(|leaf| matches!(leaf.op(), Op::Window { .. }));
        let steps = windows.next().and_then(steps_of);
        let has_odd_instants = revision == Revision::Corrects
            && (steps.is_none() || windows.any(|leaf| steps_of(leaf) != steps));
        let missed = Missed::new(settled, doubtful, has_odd_instants);
        Self {
            missed,
            exact_from,
            revision,
            horizon,
            settled,
            job: None,
            not_before: None,
            has_failed: false,
        }
    }

    /// See [`Status::corrected_until`](crate::Status::corrected_until). The run has reached
    /// `frontier` without the rows of some stream from `lacking` on.
    pub fn corrected_until(&self, frontier: Time, lacking: Time) -> Time {
        let owed =
            self.job.as_ref().map_or(Time::END, |job| job.earliest).min(self.missed.earliest());
        match self.revision {
            Revision::Corrects => owed.min(lacking).min(frontier).max(self.missed.noted_from),
            Revision::Completes => owed.min(frontier).max(self.settled),
        }
    }

    pub fn has_news(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.work.as_ref().is_none_or(Background::is_done))
    }

    /// Whether it has made corrections lately.
    pub fn is_active(&self, now: Instant) -> bool {
        self.job.is_some() || self.not_before.is_some_and(|next| next > now)
    }

    pub fn is_idle(&self) -> bool {
        self.job.is_none() && self.missed.earliest() == Time::END
    }

    /// When it can begin on the rows that entered before `cut`, if there are any and it is not busy.
    pub fn wait(&mut self, cut: Time, now: Instant, correcting: &Arc<()>) -> Option<Instant> {
        // A row that enters at the frontier has missed all that it is going to. But what it gives as
        // it enters has to be known before that can be told from what it has missed.
        let is_waiting =
            self.missed.gather(if self.revision == Revision::Corrects { cut.next() } else { cut });
        let pause = self.not_before.filter(|_| cut < Time::END).unwrap_or(now);
        let slot = if Arc::strong_count(correcting) > MOST_AT_ONCE { now + RETRY } else { now };
        (is_waiting && self.job.is_none()).then(|| pause.max(slot))
    }

    /// Begins on the rows that [`wait`](Self::wait) has found.
    pub fn begin(
        &mut self,
        cut: Time,
        circuit: &Circuit,
        replay: Option<Replay>,
        context: &RunContext<'_>,
    ) {
        let (missed, earliest) = self.missed.take();
        let (frontier, revision, entered) = (circuit.frontier(), self.revision, self.settled..cut);
        let reach = self.exact_from.max(frontier - self.horizon);
        let (mut tasks, mut work, mut beyond_reach) = (Vec::new(), Vec::new(), HashSet::default());
        for (queries, program, terms) in circuit.distinct_queries() {
            let mut instants = Intervals::default();
            let add = &mut |part| {
                missed
                    .get(part)
                    .into_iter()
                    .flat_map(Intervals::iter)
                    .for_each(|own| instants.add(own))
            };
            program.roots().for_each(|root| root.walk(add));
            let first = first_instant(program, terms, circuit.earliest_row());
            if instants.within(first..reach).hull().is_some() {
                beyond_reach.extend(queries);
            }
            let (first, last) = (first.max(reach), frontier.min(terms.until.next()));
            let instants = instants.within(first..last);
            if instants.hull().is_some() {
                tasks.push(queries.to_vec());
                work.push(((program.clone(), *terms), instants, first));
            }
        }
        let work = replay.filter(|_| !work.is_empty()).and_then(|replay| {
            let revise_all = move |interrupt: &eywa_engine::Interrupt<'_>, is_aborted: &_| {
                let revise = |(query, instants, first): &(_, _, Time)| match revision {
                    Revision::Corrects => replay
                        .corrections(query, instants, (interrupt, is_aborted))
                        .map(Revised::Instants),
                    Revision::Completes => replay
                        .missed_results(
                            query,
                            instants,
                            (entered.clone(), *first),
                            (interrupt, is_aborted),
                        )
                        .map(Revised::NewResults),
                };
                work.iter().map(revise).collect()
            };
            Background::start(context.waker, revise_all).ok()
        });
        let (cut, _slot) = (cut.min(frontier), context.correcting.clone());
        self.job = Some(CorrectionJob { work, tasks, beyond_reach, cut, earliest, _slot });
    }

    /// Reports what has been worked out, if that is ready, and gives the processor time that it took.
    /// So many `correctors` share the time for that.
    pub fn finish(
        &mut self,
        circuit: &mut Circuit,
        correctors: usize,
        emit: &mut EventSink<'_>,
    ) -> Option<std::time::Duration> {
        let is_ready = self.has_news();
        let job = self.job.take_if(|_| is_ready)?;
        let (outcomes, cpu) = job.work.and_then(|work| work.wait().ok()).unwrap_or_default();
        self.settled = job.cut.max(self.settled);
        let pause = LEAST_PAUSE.max(cpu * PAUSE_FACTOR * correctors.max(1) as u32);
        self.not_before = eywa_clock::instant().checked_add(pause);
        let (time, mut outcomes) = (circuit.frontier() - Duration(1), outcomes.into_iter());
        for queries in job.tasks {
            let queries: Vec<_> =
                queries.into_iter().filter(|id| circuit.query(*id).is_some()).collect();
            let Some(first) = queries.first() else {
                outcomes.next();
                continue;
            };
            let Some(mut reports) = outcomes.next().flatten().map(|revised| reports(time, revised))
            else {
                circuit.mark_dropped(|id| id == first);
                if !std::mem::replace(&mut self.has_failed, true) {
                    let notice = "a correction cannot be made, since its rows are no longer kept or are too many";
                    queries.iter().for_each(|id| emit(*id, Event::Notice(notice.to_owned())));
                }
                continue;
            };
            reports
                .iter_mut()
                .take(1)
                .for_each(|report| report.marks.late = circuit.take_late(*first));
            for report in &reports {
                queries.iter().for_each(|id| emit(*id, Event::Report(report)));
            }
        }
        circuit.mark_dropped(|id| job.beyond_reach.contains(id));
        Some(cpu)
    }
}

/// No instant before this was a query's own.
fn first_instant(program: &Program, terms: &QueryTerms, earliest_row: Option<Time>) -> Time {
    match terms.live {
        Some(live) if live.has_history => {
            earliest_row.map_or(live.since, |row| row.min(live.since))
        }
        Some(live) => terms.full_at(program).filter(|_| !live.partial).unwrap_or(live.since),
        None => earliest_row.unwrap_or(Time::END),
    }
}

fn reports(time: Time, revised: Revised) -> Vec<Report> {
    let blank = || Report::of_marks(time, Marks::default());
    match revised {
        Revised::NewResults(results) if results.is_empty() => Vec::new(),
        Revised::NewResults(results) => vec![Report { results, ..blank() }],
        Revised::Instants(corrections) => {
            let (mut reports, mut results) = (Vec::new(), REPORT_RESULTS);
            for correction in corrections {
                if results >= REPORT_RESULTS {
                    reports.push(blank());
                    results = 0;
                }
                results += correction.results.len().max(1);
                reports
                    .last_mut()
                    .into_iter()
                    .zip([correction])
                    .for_each(|(last, own)| last.corrections.push(own));
            }
            reports
        }
    }
}
