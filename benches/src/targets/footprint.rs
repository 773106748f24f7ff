//! What nodes take when nothing should cost anything: while idle, and after queries have gone.

use super::Bench;
use crate::city::Query;
use crate::figure::{Figure, Target};
use crate::lab::{Fog, Process, helper, pause};
use crate::live::Play;
use crate::statistics::Unit::{Bytes, Share};
use anyhow::{Result, bail};
use eywa_model::Results;
use eywa_session::{Event, Options, Session};
use std::io::BufRead;
use std::time::{Duration, Instant};

const NODES: [&str; 3] = ["broker", "source", "client"];
const CHURN_RATE: f64 = 500.0;
/// How many queries come and go side by side.
const AT_ONCE: usize = 20;
/// The client tells when it is through each of this many parts of its cycles.
const PARTS: usize = 5;

impl Bench {
    /// A broker, and a source that plays what the query reads.
    pub(super) fn playing(&self, query: &Query, play: Play) -> Result<Fog> {
        let node = self.city.node.for_queries(std::slice::from_ref(query));
        Fog::start(&self.lab, &play.export(&self.lab, &node, &self.lab.path("played"))?)
    }
}

fn each(fog: &Fog, client: &Process, read: fn(&Process) -> Result<f64>) -> Result<Vec<f64>> {
    [&fog.broker].into_iter().chain(&fog.sources).chain([client]).map(read).collect()
}

/// Q1 waits for streams that give a row an hour.
pub fn idle(bench: &Bench) -> Result<Vec<Figure>> {
    let (lab, query) = (&bench.lab, bench.city.query(1)?);
    let fog = bench.playing(&query, Play::at(1.0 / 3600.0))?;
    let mut client = lab.client(&[query.write(lab, "queries")?], "json")?;
    let mut client = lab.start(client.args(fog.arguments()))?;
    pause(Duration::from_secs(1))?;
    let (before, began) = (each(&fog, &client, Process::cpu)?, Instant::now());
    pause(bench.seconds(10))?;
    let (after, seconds) = (each(&fog, &client, Process::cpu)?, began.elapsed().as_secs_f64());
    client.check()?;
    let figure = |(node, (after, before)): (_, (f64, f64))| {
        Figure::new(format!("Idle {node}, share of a core"), (after - before) / seconds, Share)
            .target(Target::AtMost(0.005))
    };
    Ok(NODES.into_iter().zip(after.into_iter().zip(before)).map(figure).collect())
}

pub fn churn(bench: &Bench) -> Result<Vec<Figure>> {
    let cycles = bench.size(10_000, 200);
    let fog = bench.playing(&Query::numbered(0), Play::at(CHURN_RATE))?;
    let mut client = bench.lab.start(helper("churn")?.args([&fog.address, &cycles.to_string()]))?;
    let mut samples = Vec::new();
    for _ in client.output()?.lines().take(PARTS) {
        samples.push(each(&fog, &client, Process::resident)?);
    }
    let Ok([first, .., last]) = <[_; PARTS]>::try_from(samples) else {
        bail!("the client failed: {}", client.logged("error: ")?);
    };
    let figure = |(node, (last, first))| {
        Figure::new(format!("After {cycles} queries came and went, {node}"), last, Bytes)
            .beside(format!("after {}", cycles / PARTS), first)
            .target(Target::AddsAtMost(0.5e6))
    };
    Ok(NODES.into_iter().zip(last.into_iter().zip(first)).map(figure).collect())
}

/// Registers ever new queries, and drops each at its first report. It stays until it is ended.
pub fn churn_client(broker: &str, cycles: usize) -> Result<()> {
    let mut session = Session::new(Fog::connect(broker)?);
    let (mut registered, mut dropped) = (0, 0);
    loop {
        while registered < cycles.min(dropped + AT_ONCE) {
            let query = Query::numbered(registered).scaled(Play::at(CHURN_RATE).period);
            session.register(query.parse()?, Options::default());
            registered += 1;
        }
        let (mut answered, mut failure) = (std::collections::HashSet::new(), None);
        session.turn(Duration::from_secs(1), &mut |id, event| match event {
            Event::Report(report) if is_one_number(&report.results) => drop(answered.insert(id)),
            Event::Report(report) => failure = Some(format!("wrong answers: {report:?}")),
            Event::Failed(problem) => failure = Some(problem.to_string()),
            _ => {}
        });
        if let Some(failure) = failure {
            bail!(failure);
        }
        for id in answered {
            session.drop_query(id);
            dropped += 1;
            if dropped % (cycles / PARTS).max(1) == 0 {
                println!("{dropped}");
            }
        }
    }
}

fn is_one_number(results: &Results) -> bool {
    let Results::Solutions(rows) = results else { return false };
    rows.len() == 1 && rows.iter().flatten().all(|cell| cell.as_double().is_some())
}
