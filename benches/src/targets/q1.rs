//! Q1 on long files: its throughput, the nodes' memory, and the use of a second core.

use super::Bench;
use super::traffic::{HOURLY, sum, sums_of};
use crate::answers::{Tally, check, counts, reports};
use crate::figure::{Figure, Target};
use crate::lab::{self, Anonymous, Finished, Fog, helper};
use crate::live::{Memory, Play, Trial};
use crate::roads::Roads;
use crate::statistics::Unit::{Bytes, RowsPerSecond};
use anyhow::{Context, Result, bail, ensure};
use std::path::PathBuf;
use std::process::Command;

/// The most bytes that a node may take on Q1.
const ANONYMOUS: f64 = 4e6;
const SOURCE_RESIDENT: f64 = 16e6;
const CLIENT_RESIDENT: f64 = 20e6;

/// Q1 over two roads that each give a row a second.
struct Q1 {
    query: [PathBuf; 1],
    node: PathBuf,
    files: Vec<PathBuf>,
    rows: f64,
    solutions: u64,
}

impl Q1 {
    fn new(bench: &Bench, rows: u64) -> Result<Self> {
        Self::over(bench, rows, true)
    }

    fn over(bench: &Bench, rows: u64, sorted: bool) -> Result<Self> {
        let query = bench.city.query(1)?;
        let mut node = bench.city.node.for_queries(std::slice::from_ref(&query));
        for entry in &mut node.stream {
            let id = entry.name().trim_start_matches(char::is_alphabetic).parse()?;
            let roads = Roads { sorted, ..Roads::single(id, rows / 2) };
            (entry.file, entry.every) = (roads.file(&bench.lab)?, None);
        }
        Ok(Self {
            query: [query.write(&bench.lab, "queries")?],
            node: node.write(bench.lab.path(&format!("q1-{rows}-{sorted}.toml")))?,
            files: node.stream.into_iter().map(|entry| entry.file).collect(),
            rows: rows as f64,
            // Five of a full window's nine pairs are new. The first two instants have 1 and 3.
            solutions: 5 * (rows / 2) - 6,
        })
    }

    fn command(&self, bench: &Bench, engine: &str, format: &str) -> Result<Command> {
        let mut command = bench.lab.embedded(&self.query, &self.node, format)?;
        command.args(["--engine", engine]);
        Ok(command)
    }

    fn check(&self, run: &Finished) -> Result<()> {
        check(counts(run)?, vec![self.solutions])
    }

    /// The most that each node holds while the files go through a source at full speed.
    fn peaks(&self, bench: &Bench) -> Result<Memory> {
        let fog = Fog::start(&bench.lab, std::slice::from_ref(&self.node))?;
        let mut command = bench.lab.client(&self.query, "count")?;
        // Linux keeps no peak of anonymous memory, so it is sampled. A client that has just ended
        // gives no sample.
        let mut samples = Vec::new();
        let client = bench.lab.watch(command.args(fog.arguments()), |client| {
            samples.extend(Anonymous::of(client, Some(&fog)));
            Ok(())
        })?;
        self.check(&client)?;
        let anonymous = samples.into_iter().reduce(Anonymous::max);
        Ok(Memory {
            anonymous: anonymous.context("no sample of the nodes' memory could be read")?,
            client: client.peak,
            source: fog.sources.first().map(lab::Process::peak).transpose()?,
            ..Memory::default()
        })
    }

    fn rate(&self, bench: &Bench, engine: &str) -> Result<f64> {
        Ok(self.rows
            / bench.cost(self.command(bench, engine, "count")?, |run| self.check(run))?.cpu)
    }
}

pub fn throughput(bench: &Bench) -> Result<Vec<Figure>> {
    let (long, short) = (Q1::new(bench, bench.rows())?, Q1::new(bench, bench.rows() / 200)?);
    let answers =
        |engine| reports(bench.lab.run(&mut short.command(bench, engine, "json")?)?.output()?);
    ensure!(answers("compiled")? == answers("reference")?, "wrong answers: the engines differ");

    let mut by_hand = helper("q1")?;
    by_hand.args(&long.files);
    let by_hand = bench.cost(by_hand, |run| check(run.text()?.trim().parse()?, long.solutions))?;
    let (eywa, reference) = (long.rate(bench, "compiled")?, short.rate(bench, "reference")?);
    let printed = bench.cost(long.command(bench, "compiled", "json")?, |run| {
        check(reports(run.output()?)?.values().map(|bag| bag.results).sum(), long.solutions)
    })?;
    let figure = || Figure::new("Q1, rows for each CPU second", eywa, RowsPerSecond);
    Ok(vec![
        figure().target(Target::AtLeast(5e6)),
        Figure::new("Q1 printed, rows for each CPU second", long.rows / printed.cpu, RowsPerSecond)
            .target(Target::AtLeast(2e6)),
        figure()
            .beside("hand-written loop", long.rows / by_hand.cpu)
            .target(Target::AtLeastTimes(1.0 / 3.0)),
        figure().beside("reference evaluator", reference).target(Target::AtLeastTimes(50.0)),
    ])
}

pub fn memory(bench: &Bench) -> Result<Vec<Figure>> {
    let trial = Trial::new(vec![bench.city.query(1)?], Play::at(1000.0), bench.seconds(3));
    let live = trial.run(&bench.lab, &bench.city)?.peak();

    let (fast, sorting) = (Q1::new(bench, bench.rows())?, Q1::over(bench, 40_000, false)?);
    let (fast, sorting) = (fast.peaks(bench)?, sorting.peaks(bench)?);

    let mut figures = Vec::new();
    let mut add = |node: &str, anonymous: f64, resident: Option<(f64, f64)>| {
        let figure = |kind, bytes| Figure::new(format!("Q1, {node}, {kind}"), bytes, Bytes);
        figures.push(figure("anonymous", anonymous).target(Target::AtMost(ANONYMOUS)));
        let judged = |(bytes, most)| figure("resident", bytes).target(Target::AtMost(most));
        figures.extend(resident.map(judged));
    };
    for (pace, peak) in [("at 1,000 rows a second", live), ("at full speed", fast)] {
        let Anonymous { broker, source, client } = peak.anonymous;
        add(&format!("broker {pace}"), broker, None);
        add(&format!("source {pace}"), source, peak.source.zip(Some(SOURCE_RESIDENT)));
        add(&format!("client {pace}"), client, Some((peak.client, CLIENT_RESIDENT)));
    }
    let node = "source that sorts shuffled files";
    add(node, sorting.anonymous.source, sorting.source.zip(Some(SOURCE_RESIDENT)));
    Ok(figures)
}

pub fn cores(bench: &Bench) -> Result<Vec<Figure>> {
    let [first, second, ..] = *lab::cores()? else { bail!("this needs two cores") };
    let compare = |what, rows: f64, command: Command, check: &dyn Fn(&Finished) -> Result<()>| {
        let rate = |cores: &[u32]| -> Result<f64> {
            Ok(rows / bench.cost(lab::pinned(&command, cores), check)?.wall)
        };
        let two = Figure::new(what, rate(&[first, second])?, RowsPerSecond);
        anyhow::Ok(two.beside("one core", rate(&[first])?).target(Target::AtLeastTimes(1.5)))
    };

    let (q1, roads) = (Q1::new(bench, bench.rows())?, Roads::city(bench.rows()));
    let twin = bench.query("twin", &sum(HOURLY).replace(":traffic", ":twin"))?;
    let queries = [bench.query("sum", &sum(HOURLY))?, twin];
    let sums = bench.lab.embedded(&queries, &bench.traffic(&roads)?, "json")?;
    let one = sums_of(&roads, HOURLY);
    let both = Tally { results: 2 * one.results, sum: 2 * one.sum };
    let (rows, joined) = (2.0 * roads.rows() as f64, q1.command(bench, "compiled", "count")?);
    Ok(vec![
        compare("Q1 on two cores", q1.rows, joined, &|run| q1.check(run))?,
        compare("Sums of two streams on two cores", rows, sums, &|run| {
            check(Tally::of(run)?, both)
        })?,
    ])
}
