//! Asks the reference evaluator what a query should have reported.
//!
//! A query sees the rows that arrived from its registration on, and that moment is known only
//! within the delays of the network and the errors of the clocks. So there may be several ways in
//! which it can have begun, and its reports must be right for one of them.

use super::late::{Revising, corrected};
use super::{Trial, Verdict};
use crate::record::{Logged, Report};
use crate::rows::{self, Replay};
use crate::story::{Reporting, SKEW, START, Story, seconds};
use eywa_model::{Description, Duration, Iri, Pace, Time, Value};
use eywa_source::Node;
use eywa_syntax::{StandingQuery, parse_query};
use std::fs;
use std::ops::ControlFlow;

/// How long an offer may take to reach a client, when all is calm and when it is not.
const DELAY: Duration = Duration::from_millis(200);
const LONG_DELAY: Duration = seconds(7);

pub struct Oracle<'a> {
    run: Trial<'a>,
    query: usize,
    logs: Vec<OracleLog>,
}

struct OracleLog {
    iri: Iri,
    rows: Vec<Logged>,
    /// For each row, the earliest and the latest true time at which it may have arrived.
    arrivals: Vec<(Time, Time)>,
}

/// One way in which a query can have begun.
#[derive(Clone, Debug)]
pub struct Beginning {
    pub registered: Time,
    /// For each stream, how many of its rows came too early.
    pub unseen: Vec<usize>,
}

/// The streams and the graph as they were at one time.
pub struct Epoch {
    node: Node,
    catalog: Vec<Description>,
}

impl<'a> Oracle<'a> {
    pub fn new(run: Trial<'a>, query: usize) -> Verdict<Self> {
        let mut logs = Vec::new();
        for stream in run.streams_of(query) {
            let entries = run.entries(stream)?;
            logs.push(OracleLog {
                iri: rows::iri(&run.story.streams[stream].name),
                rows: entries.iter().map(|entry| entry.logged.clone()).collect(),
                arrivals: entries.iter().map(|entry| entry.arrived).collect(),
            });
        }
        logs.extend(run.upstream_of(query).map(|upstream| published(run, upstream)));
        Ok(Self { run, query, logs })
    }

    /// The ways in which the query can have begun, the likelier ones first.
    pub fn beginnings(&self) -> Vec<Beginning> {
        let (story, record) = (self.run.story, &self.run.record.queries[self.query]);
        let (asked, started) = (record.asked.unwrap(), record.started.unwrap());
        let (delay, started) = match story.is_calm(asked, started) {
            true => (DELAY, started),
            false => (LONG_DELAY, started + seconds(2)),
        };
        let (earliest, latest) = (asked - delay - SKEW - SKEW, started + DELAY + SKEW + SKEW);
        let distance = |time: Time| (time - started).0.abs();
        let moments = self.moments(earliest, latest).into_iter().enumerate();
        let mut ranked: Vec<_> = moments
            .map(|(rank, registered)| (rank, Beginning { registered, unseen: Vec::new() }))
            .collect();
        for OracleLog { arrivals, .. } in &self.logs {
            let before = |count: usize| count.checked_sub(1).map_or(START, |last| arrivals[last].0);
            let after = |count: usize| arrivals.get(count).map_or(story.end, |next| next.1);
            let is_possible = |count: &usize| {
                let splits_a_commit = *count > 0 && arrivals.get(*count) == arrivals.get(count - 1);
                before(*count) <= latest && after(*count) >= earliest && !splits_a_commit
            };
            let mut counts: Vec<_> = (0..=arrivals.len()).filter(is_possible).collect();
            counts.sort_by_key(|count| distance(started.min(after(*count)).max(before(*count))));
            let extend = |(rank, beginning): &(usize, Beginning)| {
                let choices = counts.iter().enumerate().map(|(worse, count)| {
                    let unseen = beginning.unseen.iter().chain([count]).copied().collect();
                    (rank + 2 * worse, Beginning { unseen, ..*beginning })
                });
                choices.collect::<Vec<_>>()
            };
            ranked = ranked.iter().flat_map(extend).collect();
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, beginning)| beginning).collect()
    }

    /// Times of registration that differ in their effect: by the steps that follow, and by the rows
    /// that the windows hold when they are full.
    fn moments(&self, earliest: Time, latest: Time) -> Vec<Time> {
        let (query, record) =
            (&self.run.story.queries[self.query], &self.run.record.queries[self.query]);
        let started = record.started.unwrap();
        // Some reports are made at the registration, or when a sliding window is full, or `--for` later.
        let ranges = query.windows.iter().filter_map(|(_, window)| window.range());
        let told = ranges.chain([Duration::ZERO]);
        let told = told.flat_map(|range| [Duration(range.0 + query.lasting.0), range]);
        let told = told.flat_map(|range| record.reports.iter().map(move |own| own.time - range));
        let steps = (earliest.0 / 1_000_000..=latest.0 / 1_000_000).map(|at| Time(at * 1_000_000));
        let rows = self.logs.iter().flat_map(|log| &log.rows).flat_map(|row| [row.due, row.time]);
        let edges =
            rows.flat_map(|time| [time, time - query.range(), time + query.range()]).chain(steps);
        let mut edges: Vec<_> = edges.map(Time::next).chain([earliest]).collect();
        edges.sort_by_key(|time| (*time - started).0.abs());
        // What DSTREAM takes back first can have the registration as its `NOW()`.
        let results = record.reports.iter().flat_map(|own| &own.results).take(1);
        let shown = results.filter_map(|own| own.split_once("now=")?.1.strip_suffix(":dateTime"));
        let told = told.chain(shown.filter_map(|text| match Value::parse_xsd(text, "dateTime") {
            Some(Value::DateTime(time)) => Some(time),
            _ => None,
        }));
        let mut moments = Vec::new();
        for time in [started].into_iter().chain(told).chain(edges) {
            if (earliest..=latest).contains(&time) && !moments.contains(&time) {
                moments.push(time);
            }
        }
        moments
    }

    /// The streams and the graph as their files had them at a true time.
    pub fn epoch(&self, time: Time) -> Epoch {
        let (story, folder) = (self.run.story, self.run.folder.join("oracle"));
        let graph = format!("floors{}.ttl", story.graph_version(time));
        let mut text = Story::graph_entry(&graph);
        text.extend((0..story.streams.len()).map(|stream| story.stream_entry(stream, time, 0)));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(graph), story.graph_file(story.graph_version(time))).unwrap();
        fs::write(folder.join("node.toml"), text).unwrap();
        let node = Node::open(&folder.join("node.toml")).unwrap();
        let mut catalog = rows::offers(&node);
        if let Some(upstream) = self.run.upstream_of(self.query) {
            catalog.push(rows::published(&story.queries[upstream].name, &catalog[0]));
        }
        catalog.retain(|offer| offer.pace().is_some() || story.queries[self.query].reads_graph());
        Epoch { node, catalog }
    }

    /// The reports before `horizon`. Those of `--changes` come as what came, and then what went.
    pub fn reports(&self, epoch: &Epoch, beginning: &Beginning, horizon: Time) -> Vec<Report> {
        let query = &self.run.story.queries[self.query];
        let under = |text: String| self.evaluate(&text, epoch, beginning, horizon);
        match query.reporting {
            Reporting::Default => under(query.body.clone()),
            Reporting::Operator(operator) => under(query.under(operator)),
            Reporting::Changes => {
                let gone = under(query.under("DSTREAM")).into_iter().map(|report| {
                    let (results, removed) = (Vec::new(), report.results);
                    Report { results, removed, json: Default::default(), ..report }
                });
                under(query.under("ISTREAM")).into_iter().chain(gone).collect()
            }
        }
    }

    /// The rows that the query gets of a log which had `earlier` rows at its registration.
    fn seen(&self, log: &OracleLog, earlier: usize, epoch: &Epoch) -> Vec<Logged> {
        let (spooled, later) = log.rows.split_at(earlier);
        let is_clocked =
            |offer: &Description| offer.iri == log.iri && offer.pace() == Some(Pace::Clocked);
        let reads_spool = self.run.story.queries[self.query].starts_from_spool()
            && epoch.catalog.iter().any(is_clocked);
        // No row of history is late. But the reference evaluator would take every step from the first.
        let early = |row: &Logged| row.time.max(START - seconds(60));
        let history = spooled.iter().map(|row| Logged { due: early(row), ..row.clone() });
        history.filter(|_| reads_spool).chain(later.iter().cloned()).collect()
    }

    fn evaluate(
        &self,
        text: &str,
        epoch: &Epoch,
        beginning: &Beginning,
        horizon: Time,
    ) -> Vec<Report> {
        let query = &self.run.story.queries[self.query];
        let registered = beginning.registered;
        let catalog =
            epoch.catalog.iter().map(|offer| rows::registered_at(offer.clone(), registered));
        let logs = self.logs.iter().zip(&beginning.unseen);
        let mut streams: Vec<_> =
            logs.map(|(log, unseen)| (log.iri.clone(), self.seen(log, *unseen, epoch))).collect();
        if self.run.revising(self.query) != Revising::Never {
            // No row is late, as in a file. But none moves the query's first instant.
            let rows = streams.iter().flat_map(|(_, rows)| rows);
            let first = rows.map(|row| row.due).min().unwrap_or(registered);
            let follows_clock = |offer: &Description| {
                offer.pace() == Some(Pace::Clocked)
                    && self.logs.iter().any(|log| log.iri == offer.iri)
            };
            let first =
                if epoch.catalog.iter().any(follows_clock) { first.min(registered) } else { first };
            streams
                .iter_mut()
                .flat_map(|(_, rows)| rows)
                .for_each(|row| row.due = row.time.max(first));
        }
        let sources = Replay { streams, progress: horizon, graphs: &epoch.node };
        let (parsed, mut reports) = (parse_query(text, &query.name).unwrap(), Vec::new());
        let standing = StandingQuery::from(parsed.clone());
        let outcome = eywa_reference::run(
            &parsed,
            &catalog.collect::<Vec<_>>(),
            &sources,
            eywa_reference::ReferenceOptions {
                partial: query.partial,
                lasting: query.lasting,
                until: Some(horizon),
            },
            &mut |report| {
                if report.time >= horizon {
                    return ControlFlow::Break(());
                }
                reports.push(Report::parse(&rows::line(&standing, report), report.time));
                ControlFlow::Continue(())
            },
        );
        outcome.map(|()| reports).unwrap()
    }
}

/// The stream of a CONSTRUCT query's reports, each of which is one element.
fn published(run: Trial<'_>, query: usize) -> OracleLog {
    let iri = rows::iri(&run.story.queries[query].name);
    let mut log = OracleLog { iri, rows: Vec::new(), arrivals: Vec::new() };
    for (position, report) in corrected(&run.record.queries[query].reports).iter().enumerate() {
        let term =
            |term: &serde_json::Value| match (term["value"].as_str(), term["datatype"].as_str()) {
                (Some(text), Some(datatype)) => Value::typed(text, datatype),
                (text, _) => text.map_or(Value::Null, Value::iri),
            };
        let no_triple = [serde_json::Value::Null];
        let triples = report.json["triples"].as_array().filter(|triples| !triples.is_empty());
        let (from, until) = run.story.unrest(report.seen);
        for triple in triples.map_or(&no_triple[..], Vec::as_slice) {
            let mut cells = vec![Value::Int(position as i64)];
            cells.extend(["subject", "predicate", "object"].map(|part| term(&triple[part])));
            log.rows.push(Logged { time: report.time, due: report.time, cells });
            // Reports that are seen together may be published apart.
            let apart = Duration(position as i64);
            log.arrivals.push((from - DELAY, until + DELAY + apart));
        }
    }
    log
}
