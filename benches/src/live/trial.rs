//! One timed run of some queries, checked against an embedded run over the same rows.

use super::listener::Listener;
use super::{Play, now};
use crate::answers::{self, Bag, Key};
use crate::city::{City, Query};
use crate::lab::{Fog, Lab};
use crate::statistics::quantile;
use anyhow::{Result, ensure};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

/// How long a client may take to start, or to deliver what was due, before it has failed.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long to wait for the first report of a query that may have nothing to say.
const FIRST_REPORT: Duration = Duration::from_secs(10);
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

#[derive(Serialize)]
pub struct Outcome {
    /// For each report, the seconds into the trial at which it was due, and how late it was.
    pub latencies: Vec<(f64, f64)>,
    pub memory: Vec<Memory>,
    /// What the sources sent before the measuring began, and then in each second.
    pub setup_bytes: Option<f64>,
    pub bytes_a_second: Option<f64>,
    pub results: u64,
    /// The reports that had not come by the end.
    pub unanswered: usize,
}

/// Resident bytes, so many seconds into the trial.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Memory {
    pub at: f64,
    pub client: f64,
    pub broker: Option<f64>,
    /// Of the largest source.
    pub source: Option<f64>,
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

        // Once its windows are full, a query no longer shows when it was registered.
        let widest = self.queries.iter().map(Query::widest).max().unwrap_or(0);
        let filling = (widest + 1) * self.play.period;
        let began = listener.wait(FIRST_REPORT, |heard| heard.spans.len() >= queries.len())?;
        let first = listener.spans.values().map(|span| span.0).max().filter(|_| began);
        let from = (first.unwrap_or(0) + filling).max(now());
        listener.wait(until(from), |_| false)?;

        let sent = || fog.as_ref().map(Fog::sent).transpose();
        let (setup_bytes, counted_from) = (sent()?, now());
        let memory = self.watch(&mut listener, fog.as_ref(), from)?;
        let bytes = sent()?.zip(setup_bytes).map(|(all, setup)| all - setup);
        let bytes_a_second = bytes.map(|bytes| bytes / seconds(now() - counted_from));

        let to = from + i64::try_from(self.duration.as_micros())?;
        let recorded = self.play.record(lab, &node, &starts, from - filling..=to)?;
        // The embedded run would slow down the reports that are still on their way.
        let behind = |heard: &Listener| heard.spans.values().any(|span| span.1 < to);
        listener.wait(GRACE, |heard| !behind(heard))?;
        let stopped = now();
        if self.may_fall_behind {
            listener.client.stop();
        }
        let embedded = lab.run(&mut lab.embedded(&queries, &recorded, "json")?)?;
        let mut expected = answers::reports(embedded.output())?;
        expected.retain(|(time, _), _| (from..to).contains(time));
        if !self.may_fall_behind {
            let all = |heard: &Listener| expected.keys().all(|key| self.find(heard, key).is_some());
            ensure!(listener.wait(PATIENCE, all)?, "wrong answers: reports are missing");
        }

        let heard = listener.reports.iter().filter(|((time, _), _)| (from..to).contains(time));
        let heard = heard.map(|((time, query), report)| ((*time, self.name(query)), *report));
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

    fn start(
        &self,
        lab: &Lab,
        node: &crate::city::Node,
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
            })
        };
        (0..=MEMORY_SAMPLES).map(sample).collect()
    }

    /// A query's name as the embedded run prints it: it names none if there is only one.
    fn name(&self, heard: &str) -> String {
        if self.queries.len() == 1 { String::new() } else { heard.to_owned() }
    }

    fn find<'a>(&self, heard: &'a Listener, (time, query): &Key) -> Option<&'a (Bag, i64)> {
        let of_time = heard.reports.range((*time, query.clone())..(time + 1, String::new()));
        of_time.take(1).find(|((_, name), _)| self.name(name) == *query).map(|(_, report)| report)
    }
}

impl Outcome {
    /// A quantile of the latencies, in seconds.
    pub fn latency(&self, share: f64) -> Option<f64> {
        quantile(&self.latencies.iter().map(|(_, latency)| *latency).collect::<Vec<_>>(), share)
    }

    /// The most that each node held.
    pub fn peak(&self) -> Memory {
        let most = |a: Option<f64>, b| a.into_iter().chain(b).reduce(f64::max);
        self.memory.iter().fold(Memory::default(), |peak, sample| Memory {
            at: sample.at,
            client: peak.client.max(sample.client),
            broker: most(peak.broker, sample.broker),
            source: most(peak.source, sample.source),
        })
    }
}

/// When each expected report was read. Only the last ones may be missing.
fn compare(
    heard: &BTreeMap<Key, (Bag, i64)>,
    expected: &BTreeMap<Key, Bag>,
) -> Result<Vec<Option<i64>>> {
    let mut latest = BTreeMap::new();
    for (key @ (time, query), (bag, _)) in heard {
        let (due, at) = (expected.get(key), eywa_model::Time(*time));
        ensure!(due == Some(bag), "wrong answers: {query} at {at} gave {bag:?}, not {due:?}");
        latest.insert(query, *time);
    }
    let read = |key @ (time, query): &Key| {
        let read = heard.get(key).map(|(_, read)| *read);
        let skipped = read.is_none() && latest.get(query).is_some_and(|latest| latest > time);
        ensure!(!skipped, "wrong answers: {query} has no report at {}", eywa_model::Time(*time));
        Ok(read)
    };
    expected.keys().map(read).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    fn reports(values: &[(u8, u8)]) -> BTreeMap<Key, Bag> {
        let line = |(second, n): &(u8, u8)| {
            format!("{{\"time\":\"1970-01-01T00:00:0{second}Z\",\"bindings\":[{{\"n\":{n}}}]}}\n")
        };
        answers::reports(values.iter().map(line).collect::<String>().as_bytes()).unwrap()
    }

    fn against_three(values: &[(u8, u8)]) -> Result<Vec<Option<i64>>> {
        let heard = reports(values).into_iter().map(|(key, bag)| (key, (bag, 7))).collect();
        compare(&heard, &reports(&[(1, 1), (2, 2), (3, 3)]))
    }

    #[test]
    fn a_client_that_is_behind_lacks_only_the_last_reports() {
        assert_eq!(against_three(&[(1, 1), (2, 2)]).unwrap(), [Some(7), Some(7), None]);
    }

    #[test]
    fn a_changed_added_or_skipped_report_is_wrong() {
        assert!(against_three(&[(1, 1), (2, 9)]).is_err());
        assert!(against_three(&[(1, 1), (2, 2), (3, 3), (4, 4)]).is_err());
        assert!(against_three(&[(1, 1), (3, 3)]).is_err());
    }
}
