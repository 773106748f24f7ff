//! One timed run of some queries, checked against an embedded run over the same rows.

use super::listener::Listener;
use super::outcome::{Memory, Outcome, compare};
use super::{Play, now};
use crate::answers::{self, Bag, Key};
use crate::city::{City, Node, Query};
use crate::lab::{Anonymous, Fog, Lab};
use anyhow::{Result, bail, ensure};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// How long a client may take to start, or to give its next report, before it has failed.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long to wait for a first report before looking whether any was due.
const FIRST_REPORT: Duration = Duration::from_secs(3);
/// How long to wait at the end for a client that may be overloaded.
const GRACE: Duration = Duration::from_secs(1);
const MEMORY_SAMPLES: u32 = 40;

#[derive(Clone)]
pub enum Venue {
    /// A broker and sources that the trial starts.
    Fog,
    /// No network: the client plays the streams.
    SingleNode,
    /// Sources that run already: how a client reaches them, and when each started.
    Elsewhere { arguments: Vec<String>, starts: Vec<i64> },
}

#[derive(Clone)]
pub struct Trial {
    pub queries: Vec<Query>,
    pub play: Play,
    pub duration: Duration,
    pub venue: Venue,
    /// More arguments for the client.
    pub options: Vec<&'static str>,
    /// Reports that have not come by the end are then no failure, but count as that late.
    pub may_fall_behind: bool,
}

impl Venue {
    pub fn elsewhere(lab: &Lab, play: Play, arguments: Vec<String>) -> Result<Self> {
        Ok(Self::Elsewhere { starts: starts(lab, play, &arguments)?, arguments })
    }
}

impl Trial {
    pub fn new(queries: Vec<Query>, play: Play, duration: Duration) -> Self {
        let (venue, options) = (Venue::Fog, Vec::new());
        Self { queries, play, duration, venue, options, may_fall_behind: false }
    }

    pub fn run(&self, lab: &Lab, city: &City) -> Result<Outcome> {
        let node = city.node.for_queries(&self.queries);
        let scaled: Vec<_> = self.queries.iter().map(|q| q.scaled(self.play.period)).collect();
        let queries = write(lab, &scaled)?;
        let (fog, mut listener, starts) = self.start(lab, &node, &queries)?;
        let embedded = |times: Range<i64>| -> Result<BTreeMap<Key, Bag>> {
            let rows = times.start - self.filling()..=times.end;
            let recorded = self.play.record(lab, &node, &starts, rows)?;
            let run = lab.run(&mut lab.embedded(&queries, &recorded, "json")?)?;
            let mut reports = answers::reports(run.output()?)?;
            reports.retain(|(time, _), _| times.contains(time));
            Ok(reports)
        };

        let from = (self.first_report(&mut listener, embedded)? + self.filling()).max(now());
        let times = from..from + i64::try_from(self.duration.as_micros())?;
        listener.wait(until(from), |_| false)?;
        let sent = || fog.as_ref().map(Fog::sent).transpose();
        let (setup_bytes, counted_from) = (sent()?, now());
        let memory = self.watch(&mut listener, fog.as_ref(), from)?;
        let bytes = sent()?.zip(setup_bytes).map(|(all, setup)| all - setup);
        let bytes_a_second = bytes.map(|bytes| bytes / seconds(now() - counted_from));

        // The embedded run would slow down the reports that are still on their way.
        listener.wait(GRACE, |heard| heard.spans.values().all(|span| span.1 >= times.end))?;
        let stopped = now();
        if self.may_fall_behind {
            listener.client.stop();
        }
        let expected = embedded(times.clone())?;
        if let Some(((last, _), _)) = expected.last_key_value().filter(|_| !self.may_fall_behind) {
            self.catch_up(&mut listener, &expected, *last)?;
        }

        let heard = listener.reports.into_iter().filter(|((time, _), _)| times.contains(time));
        let heard = heard.map(|((time, query), report)| ((time, self.name(&query)), report));
        let read = compare(&heard.collect(), &expected)?;
        let latency = |((due, _), read): (&Key, &Option<i64>)| {
            (seconds(due - from), seconds(read.unwrap_or(stopped) - due))
        };
        Ok(Outcome {
            latencies: expected.keys().zip(&read).map(latency).collect(),
            results: expected.values().map(|bag| bag.results).sum(),
            unanswered: read.iter().filter(|read| read.is_none()).count(),
            memory,
            setup_bytes,
            bytes_a_second,
        })
    }

    /// The microseconds after which a query's answers no longer show when it was registered.
    fn filling(&self) -> i64 {
        self.play.length_of(self.queries.iter().map(Query::widest).max().unwrap_or(0) + 1)
    }

    /// The time by which every query has reported, or else is seen to have nothing to report.
    fn first_report(
        &self,
        listener: &mut Listener,
        embedded: impl Fn(Range<i64>) -> Result<BTreeMap<Key, Bag>>,
    ) -> Result<i64> {
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            let since = now();
            if listener.wait(FIRST_REPORT, |heard| heard.spans.len() >= self.queries.len())? {
                return Ok(listener.spans.values().map(|span| span.0).max().unwrap_or(since));
            }
            if embedded(since..now())?.is_empty() {
                return Ok(since);
            }
        }
        bail!("the client gave no first report in {PATIENCE:?}: try a lower --rate")
    }

    /// Waits for all the expected reports. A slow client is no wrong one, as long as it moves on.
    fn catch_up(
        &self,
        listener: &mut Listener,
        expected: &BTreeMap<Key, Bag>,
        last: i64,
    ) -> Result<()> {
        let due = |heard: &Listener| heard.reports.range(..(last + 1, String::new())).count();
        let past = |heard: &Listener| heard.spans.values().map(|span| span.1).min() > Some(last);
        while !expected.keys().all(|key| self.has(listener, key)) {
            let before = due(listener);
            listener.wait(PATIENCE, |heard| due(heard) > before || past(heard))?;
            ensure!(due(listener) > before, "wrong answers: reports are missing");
        }
        Ok(())
    }

    fn start(
        &self,
        lab: &Lab,
        node: &Node,
        queries: &[PathBuf],
    ) -> Result<(Option<Fog>, Listener, Vec<i64>)> {
        let export = || self.play.export(lab, node, &lab.path("played"));
        let (fog, arguments, starts) = match &self.venue {
            Venue::Elsewhere { arguments, starts } => (None, arguments.clone(), starts.clone()),
            Venue::Fog => {
                let fog = Fog::start(lab, &export()?)?;
                let (arguments, starts) =
                    (fog.arguments(), starts(lab, self.play, &fog.arguments())?);
                (Some(fog), arguments, starts)
            }
            Venue::SingleNode => {
                let queries = [queries, &write(lab, &self.play.metronomes())?].concat();
                let mut client = lab.client(&queries, "json")?;
                client.arg("--node").args(export()?).args(&self.options);
                let mut listener = Listener::start(lab, &mut client, false)?;
                let starts = listener.starts(1)?;
                return Ok((None, listener, starts));
            }
        };
        let mut client = lab.client(queries, "json")?;
        Ok((fog, Listener::start(lab, client.args(arguments).args(&self.options), false)?, starts))
    }

    /// Listens for the length of the trial, and samples the nodes' memory.
    fn watch(&self, listener: &mut Listener, fog: Option<&Fog>, from: i64) -> Result<Vec<Memory>> {
        let sample = |sample| {
            let at = self.duration * sample / MEMORY_SAMPLES;
            listener.wait(until(from + i64::try_from(at.as_micros())?), |_| false)?;
            Ok(Memory {
                at: at.as_secs_f64(),
                client: listener.client.resident()?,
                broker: fog.map(|fog| fog.broker.resident()).transpose()?,
                source: fog.map(Fog::source_resident).transpose()?,
                anonymous: Anonymous::of(&listener.client, fog)?,
            })
        };
        (0..=MEMORY_SAMPLES).map(sample).collect()
    }

    /// A query's name as the embedded run prints it: it names none if there is only one.
    fn name(&self, heard: &str) -> String {
        if self.queries.len() == 1 { String::new() } else { heard.to_owned() }
    }

    fn has(&self, heard: &Listener, (time, query): &Key) -> bool {
        let mut of_time = heard.reports.range((*time, query.clone())..(time + 1, String::new()));
        of_time.next().is_some_and(|((_, name), _)| self.name(name) == *query)
    }
}

/// Asks the sources' metronomes when they started.
fn starts(lab: &Lab, play: Play, arguments: &[String]) -> Result<Vec<i64>> {
    let mut client = lab.client(&write(lab, &play.metronomes())?, "json")?;
    Listener::start(lab, client.args(arguments), true)?.starts(play.sources)
}

fn write(lab: &Lab, queries: &[Query]) -> Result<Vec<PathBuf>> {
    queries.iter().map(|query| query.write(lab, "played")).collect()
}

fn until(time: i64) -> Duration {
    eywa_model::Duration(time - now()).to_std()
}

fn seconds(micros: i64) -> f64 {
    micros as f64 / 1e6
}
