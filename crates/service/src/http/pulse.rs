//! The rate and health of one stream.
//!
//! The source counts the rows of each second in an ordinary work function. So this works on any
//! source, obeys its access rules, and moves no rows.

use crate::status::in_one_line;
use eywa_clock::{Receiver, instant, since};
use eywa_model::{Aggregate, AggregateFunction, Batch, Description, Duration, Offering, Output};
use eywa_model::{
    Pace, Panes, Reply, Request, Sources, Step, StreamWork, Subscription, Time, Value,
};
use eywa_source::StreamFigures;
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;
use utoipa::ToSchema;

const SECOND: Step = Step { size: Duration::from_secs(1), offset: Duration::ZERO };
/// A rate is the mean over this long.
const SPAN: Duration = Duration::from_secs(10);
/// How long a withdrawn stream stays in the list.
const REMEMBERED: Duration = Duration::from_secs(86_400);
/// The batches that a source may send between two readings.
const CREDIT: u32 = 16;

/// How a stream or a graph is doing.
#[derive(Clone, Serialize, ToSchema)]
#[schema(as = Reading)]
pub(super) struct OfferHealth {
    /// The IRI of the stream or the graph.
    iri: String,
    /// The source's name.
    source: String,
    /// Tells sources of one name apart.
    source_id: String,
    state: OfferCondition,
    /// Why it is unreachable or has failed, or what is wrong with the rows that arrive.
    problem: Option<String>,
    /// Rows a second, over the last 10 seconds of the stream's time. Null if that is not known.
    rate: Option<f64>,
    /// The late rows since the counting began.
    late: u64,
    /// The rows since the service started. Null for a stream of another process.
    rows: Option<u64>,
    /// The rejected messages since then. Null for a stream of another process.
    rejected: Option<u64>,
    /// How long ago a row was last counted.
    idle_seconds: Option<u64>,
}

/// `graph`, `recorded`, `played` and `live` say what is offered. The others say why no rows come.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[schema(as = Condition)]
#[serde(rename_all = "lowercase")]
enum OfferCondition {
    Graph,
    Recorded,
    Played,
    Live,
    Ended,
    Unreachable,
    Failed,
    Withdrawn,
}

pub(super) struct Pulse {
    offer: Arc<Description>,
    work: Option<(Box<dyn Subscription>, Receiver<Reply>)>,
    /// What is wrong, and why.
    trouble: Option<(OfferCondition, Option<String>)>,
    /// What is wrong with the rows, while they flow.
    problem: Option<String>,
    withdrawn: Option<Instant>,
    counts: Counts,
    late: u64,
    /// The rows and the rejected messages of a stream of this process.
    totals: Option<(u64, u64)>,
    last_row: Option<Instant>,
}

/// The rows of each recent second.
#[derive(Default)]
struct Counts {
    seconds: BTreeMap<Time, f64>,
    /// The whole seconds that the counts cover.
    covered: Option<(Time, Time)>,
}

impl Pulse {
    /// Starts counting at `sources`, if they are given and the stream's source would do it.
    pub fn new(offer: Arc<Description>, sources: Option<&dyn Sources>) -> Self {
        let work = sources.zip(counting(&offer)).map(|(sources, work)| {
            let (sender, replies) = eywa_clock::channel();
            let sink = Box::new(move |reply| drop(sender.send(reply)));
            let subscription = sources.open(Request::Stream(work), sink);
            subscription.credit(CREDIT);
            (subscription, replies)
        });
        let counts = Counts::default();
        Self {
            offer,
            work,
            trouble: None,
            problem: None,
            withdrawn: None,
            counts,
            late: 0,
            totals: None,
            last_row: None,
        }
    }

    pub fn is_counting(&self) -> bool {
        self.work.is_some()
    }

    /// Frees the source's work, and forgets the counts, which would go out of date.
    pub fn rest(&mut self) {
        (self.work, self.counts, self.last_row) = (None, Counts::default(), None);
    }

    pub fn withdraw(&mut self) {
        self.rest();
        self.trouble = Some((OfferCondition::Withdrawn, None));
        self.withdrawn.get_or_insert_with(instant);
    }

    /// When its source was found to have gone.
    pub fn withdrawn(&self) -> Option<Instant> {
        self.withdrawn
    }

    /// A sensor that has gone is news for a while. The reports of a dropped query are not.
    pub fn is_forgotten(&self) -> bool {
        let is_query = self.offer.labels.contains_key("reports");
        self.withdrawn.is_some_and(|at| is_query || since(at) > REMEMBERED.to_std())
    }

    /// Takes a stream's totals from the figures of a node in this process, and its health too if it
    /// is not counted.
    pub fn consult(&mut self, figures: StreamFigures) {
        self.totals = Some((figures.rows, figures.rejected));
        if self.is_counting()
            || matches!(
                self.trouble,
                Some((
                    OfferCondition::Ended | OfferCondition::Failed | OfferCondition::Withdrawn,
                    _
                ))
            )
        {
            return;
        }
        self.problem = figures.problem.map(in_one_line);
        let state =
            if figures.has_failed { OfferCondition::Failed } else { OfferCondition::Unreachable };
        self.trouble = figures.is_cut_off.then(|| (state, self.problem.clone()));
    }

    pub fn read(&mut self) -> OfferHealth {
        self.listen();
        let well = match self.offer.pace() {
            None => OfferCondition::Graph,
            Some(Pace::Recorded) => OfferCondition::Recorded,
            Some(Pace::Played) => OfferCondition::Played,
            Some(Pace::Clocked | Pace::Data) => OfferCondition::Live,
        };
        let (state, problem) = self.trouble.clone().unwrap_or((well, self.problem.clone()));
        let idle = self.last_row.map(since);
        // The time of a stream that only its rows move stands still when they stop.
        let has_stopped = idle.is_some_and(|idle| idle > SPAN.to_std());
        let rate = if has_stopped { Some(0.0) } else { self.counts.rate() };
        OfferHealth {
            iri: self.offer.iri.to_string(),
            source: self.offer.source_name.clone(),
            source_id: format!("{:016x}", self.offer.source.0),
            state,
            problem,
            rate: rate.filter(|_| state == well),
            late: self.late,
            rows: self.totals.map(|(rows, _)| rows),
            rejected: self.totals.map(|(_, rejected)| rejected),
            idle_seconds: idle.map(|idle| idle.as_secs()),
        }
    }

    fn listen(&mut self) {
        let Some((subscription, replies)) = self.work.take() else { return };
        for reply in replies.try_iter().collect::<Vec<_>>() {
            match reply {
                Reply::Batch(batch) if batch.cursor.progress == Time::END => {
                    return self.trouble = Some((OfferCondition::Ended, None));
                }
                Reply::Batch(batch) => {
                    self.trouble = None;
                    self.count(&batch);
                    subscription.credit(1);
                }
                Reply::Unreachable(why) => {
                    self.trouble = Some((OfferCondition::Unreachable, Some(in_one_line(why))));
                    self.problem = None;
                }
                Reply::Problem(problem) => self.problem = problem.map(in_one_line),
                Reply::Reachable => self.trouble = None,
                Reply::Refused(why) | Reply::Failed(why) => {
                    return self.trouble = Some((OfferCondition::Failed, Some(in_one_line(why))));
                }
                _ => {}
            }
        }
        if let Some((_, end)) = self.counts.covered {
            subscription.wake_at(end + SECOND.size);
        }
        self.work = Some((subscription, replies));
    }

    fn count(&mut self, batch: &Batch) {
        self.late = batch.late.iter().fold(self.late, |sum, (_, late)| sum.saturating_add(*late));
        for (second, _, row) in batch.outputs.iter().flat_map(|(_, rows)| rows.iter()) {
            self.counts.add(second, row.first().and_then(Value::as_double).unwrap_or(0.0));
            self.last_row = Some(instant());
        }
        if batch.cursor.progress > Time::START {
            self.counts.advance(batch.cursor.progress);
        }
    }
}

impl Counts {
    fn add(&mut self, second: Time, rows: f64) {
        *self.seconds.entry(second).or_default() += rows;
    }

    fn advance(&mut self, progress: Time) {
        let end = SECOND.floor(progress);
        let begin = self.covered.map_or(SECOND.after(progress), |(begin, _)| begin.max(end - SPAN));
        self.covered = Some((begin, end));
        self.seconds.retain(|second, _| (begin..end).contains(second));
    }

    fn rate(&self) -> Option<f64> {
        let (begin, end) = self.covered.filter(|(begin, end)| begin < end)?;
        let rows = self.seconds.values().fold(0.0, |sum, rows| sum + rows);
        Some(rows / (end - begin).to_std().as_secs_f64())
    }
}

/// The work that counts a stream's rows from now on. A recording has no rate.
fn counting(offer: &Description) -> Option<StreamWork> {
    let Offering::Stream { pace, clock, .. } = offer.offering else { return None };
    let count = Aggregate::new(AggregateFunction::CountRows, []);
    let panes = Some(Panes { step: SECOND, aggregates: vec![count] });
    let allowed = offer.accepts.aggregates && offer.accepts.only.is_none();
    (allowed && pace != Pace::Recorded).then(|| StreamWork {
        stream: offer.iri.clone(),
        source: offer.source,
        outputs: vec![Output { panes, ..Output::default() }],
        shape: None,
        since: clock,
        from: if pace == Pace::Played { clock } else { Time::START },
        history: false,
        resume: None,
        predecessor: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: i64) -> Time {
        Time(0) + Duration::from_millis(millis)
    }

    #[test]
    fn a_rate_leaves_out_the_first_partial_second_and_forgets_old_ones() {
        let mut counts = Counts::default();
        counts.advance(at(500));
        assert_eq!(counts.rate(), None);
        for (second, rows) in [(0, 3.0), (1000, 6.0), (2000, 8.0)] {
            counts.add(at(second), rows);
        }
        counts.advance(at(3200));
        assert_eq!(counts.rate(), Some(7.0));
        counts.advance(at(12_000));
        assert_eq!(counts.rate(), Some(0.8));
        counts.advance(at(13_000));
        assert_eq!(counts.rate(), Some(0.0));
    }
}
