//! What one more query costs.

use super::Bench;
use super::traffic::{HOURLY, sum};
use crate::answers::Tally;
use crate::city::Query;
use crate::figure::{Figure, Target};
use crate::lab::{Fog, pause};
use crate::live::{Outcome, Play, Trial};
use crate::roads::Roads;
use crate::statistics::Unit::{Bytes, Seconds};
use anyhow::{Context, Result, ensure};
use eywa_model::{Results, Time};
use eywa_session::{Event, Options, QueryId, Session};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const COPIES: usize = 20;
/// Traffic counts as flat within this factor.
const FLAT: Target = Target::AtMostTimes(1.1);

pub fn having(bench: &Bench) -> Result<Vec<Figure>> {
    let roads = Roads::city(bench.rows());
    let node = bench.traffic(&roads)?;
    let groups: Vec<_> = (0..roads.roads).flat_map(|road| roads.summaries(road, HOURLY)).collect();
    // The thresholds lie around the mean sum, so that each query has answers of its own.
    let mean = groups.iter().map(|group| group.sum).sum::<u64>() / groups.len() as u64;
    let cpu = |queries: u64| -> Result<f64> {
        let (mut files, mut expected) = (Vec::new(), Tally::default());
        for threshold in (0..queries).map(|query| mean - 200 + 5 * query) {
            let text = format!("{}HAVING (SUM(?vehicles) > {threshold})\n", sum(HOURLY));
            files.push(bench.query(&format!("having-{threshold}"), &text)?);
            groups.iter().filter(|group| group.sum > threshold).for_each(|g| expected.add(g.sum));
        }
        Ok(bench.timed(&files, &node, expected)?.cpu)
    };
    let figure = Figure::new("100 queries that differ in HAVING, CPU", cpu(100)?, Seconds);
    Ok(vec![figure.beside("one", cpu(1)?).target(Target::AtMostTimes(2.0))])
}

fn live(bench: &Bench, queries: Vec<Query>, rate: f64) -> Result<Outcome> {
    Trial::new(queries, Play::at(rate), bench.seconds(3)).run(&bench.lab, &bench.city)
}

/// The resident bytes of the client and the source together.
fn held(outcome: &Outcome) -> f64 {
    outcome.peak().client + outcome.peak().source.unwrap_or(0.0)
}

pub fn copies(bench: &Bench) -> Result<Vec<Figure>> {
    let q5 = bench.city.query(5)?;
    let (one, many) = (live(bench, q5.copies(1), 20.0)?, live(bench, q5.copies(COPIES), 20.0)?);
    let sent = |outcome: &Outcome| outcome.bytes_a_second.context("no bytes were counted");
    Ok(vec![
        Figure::new("20 copies of Q5, memory of client and source", held(&many), Bytes)
            .beside("one", held(&one))
            .target(Target::AddsAtMost(1e6)),
        Figure::new("20 copies of Q5, sent in each second", sent(&many)?, Bytes)
            .beside("one", sent(&one)?)
            .target(FLAT),
    ])
}

pub fn different(bench: &Bench) -> Result<Vec<Figure>> {
    let count = bench.size(1000, 30);
    let memory = |count| live(bench, (0..count).map(Query::numbered).collect(), 5.0);
    let added = (held(&memory(count + 1)?) - held(&memory(1)?)) / count as f64;
    let what = format!("Each of {count} different queries, memory of client and source");
    Ok(vec![Figure::new(what, added, Bytes).target(Target::AtMost(50e3))])
}

/// Copies of Q1 join a running one, one after the other.
pub fn late_copies(bench: &Bench) -> Result<Vec<Figure>> {
    let play = Play::at(50.0);
    let query = bench.city.query(1)?.scaled(play.period);
    let fog = bench.playing(&query, play)?;
    let mut session = Session::new(Fog::connect(&fog.address)?);
    let mut sent_with = |added, copies| -> Result<f64> {
        for _ in 0..added {
            session.register(query.parse()?, Options::default());
            listen(&mut session, Duration::from_millis(70))?;
        }
        listen(&mut session, Duration::from_secs(2))?;
        let before = fog.sent()?;
        let reports = listen(&mut session, bench.seconds(3))?;
        let sent = fog.sent()? - before;
        // The first and the last instant may have been cut by the listening.
        let whole: Vec<_> = reports.values().skip(1).rev().skip(1).collect();
        let agree =
            |all: &&BTreeMap<_, _>| all.len() == copies && all.values().min() == all.values().max();
        ensure!(!whole.is_empty() && whole.iter().all(agree), "wrong answers: the copies differ");
        Ok(sent / reports.len() as f64)
    };
    let one = sent_with(1, 1)?;
    let what = "20 copies of Q1, registered one by one, sent for each instant";
    Ok(vec![
        Figure::new(what, sent_with(COPIES - 1, COPIES)?, Bytes).beside("one", one).target(FLAT),
    ])
}

/// The sorted solutions of each query at each time.
pub type Heard = BTreeMap<Time, BTreeMap<QueryId, Vec<String>>>;

pub fn listen(session: &mut Session, duration: Duration) -> Result<Heard> {
    let (began, mut reports, mut failure) = (Instant::now(), Heard::new(), Ok(()));
    let mut repeats = false;
    while let Some(left) = duration.checked_sub(began.elapsed()).filter(|left| !left.is_zero()) {
        session.turn(left, &mut |id, event| match event {
            Event::Report(report) => {
                if let Results::Solutions(rows) = &report.results {
                    let mut rows: Vec<_> = rows.iter().map(|row| format!("{row:?}")).collect();
                    rows.sort();
                    repeats |= reports.entry(report.time).or_default().insert(id, rows).is_some();
                }
            }
            Event::Failed(problem) => failure = Err(problem),
            _ => {}
        });
        pause(Duration::ZERO)?;
    }
    ensure!(!repeats, "wrong answers: a query reported one instant twice");
    Ok(failure.map(|()| reports)?)
}
