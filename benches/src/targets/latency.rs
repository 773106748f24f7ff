//! How long a user waits: for a report, and for a query to start.

use super::Bench;
use crate::answers::{check, counts};
use crate::baseline::hop;
use crate::city::Query;
use crate::figure::{Figure, Target};
use crate::lab::{Fog, pause};
use crate::live::{Play, Trial};
use crate::statistics::{Unit::Seconds, quantile};
use anyhow::{Context, Result};
use eywa_session::{Event, Options, Session};
use std::time::{Duration, Instant};

pub fn q1(bench: &Bench) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for (rate, pace, seconds) in [(1.0, "1 row", 20), (1000.0, "1,000 rows", 5)] {
        let (play, duration) = (Play::at(rate), bench.seconds(seconds));
        let trial = Trial::new(vec![bench.city.query(1)?], play, duration);
        let eywa = trial.run(&bench.lab, &bench.city)?;
        let hops = hop::measure(&bench.lab, play, eywa.latencies.len())?;
        let figure = |name, share| -> Result<Figure> {
            let latency = eywa.latency(share).context("there was no report")?;
            Ok(Figure::new(format!("Q1 at {pace} a second, {name}"), latency, Seconds))
        };
        let bare = |times, share| quantile(times, share).context("there was no message");
        let (whole, inner) = ("bare hop, due to read", "bare hop, send to receive");
        figures.extend([
            figure("p50", 0.5)?
                .beside(inner, bare(&hops.send_to_receive, 0.5)?)
                .target(Target::AtMost(0.001)),
            figure("p50", 0.5)?
                .beside(whole, bare(&hops.due_to_read, 0.5)?)
                .target(Target::AtMostTimes(3.0)),
            figure("p99", 0.99)?
                .beside(whole, bare(&hops.due_to_read, 0.99)?)
                .target(Target::AtMost(0.005)),
        ]);
    }
    Ok(figures)
}

/// From a query's text to its first report, over the network, for the slowest of the twelve.
pub fn register(bench: &Bench) -> Result<Vec<Figure>> {
    let (lab, mut node) = (&bench.lab, bench.city.node.clone());
    node.stream.iter_mut().for_each(|entry| (entry.time, entry.limit) = (None, Some(5)));
    let node = node.write(lab.path("five-rows.toml"))?;
    let fog = Fog::start(lab, std::slice::from_ref(&node))?;
    let network = Fog::connect(&fog.address)?;
    let mut slowest = (0.0, String::new());
    for number in 1..=12 {
        let query = bench.city.query(number)?;
        let embedded =
            lab.run(&mut lab.embedded(&[query.write(lab, "queries")?], &node, "count")?)?;
        let (expected, mut times) = (counts(&embedded)?, Vec::new());
        // The first run loads the graphs.
        for run in 0..=bench.size(5, 1) {
            let (time, results) = time_to_report(Session::new(network.clone()), &query)?;
            check(&*vec![results], &expected)?;
            times.extend(time.filter(|_| run > 0));
        }
        if let Some(median) = quantile(&times, 0.5).filter(|median| *median > slowest.0) {
            slowest = (median, query.name);
        }
    }
    let what = format!("From text to first report, slowest query ({})", slowest.1);
    Ok(vec![Figure::new(what, slowest.0, Seconds).target(Target::AtMost(0.05))])
}

/// The seconds until the query's first report or its end, and the number of all its results.
fn time_to_report(mut session: Session, query: &Query) -> Result<(Option<f64>, u64)> {
    let (began, mut first, mut results, mut failure) = (Instant::now(), None, 0, Ok(()));
    session.register(query.parse()?, Options::default());
    while !session.is_empty() {
        session.turn(Duration::from_secs(1), &mut |_, event| {
            if matches!(event, Event::Report(_) | Event::Finished) {
                first.get_or_insert_with(|| began.elapsed().as_secs_f64());
            }
            match event {
                Event::Report(report) => results += report.results.len() as u64,
                Event::Failed(problem) => failure = Err(problem),
                _ => {}
            }
        });
        pause(Duration::ZERO)?;
    }
    Ok(failure.map(|()| (first, results))?)
}
