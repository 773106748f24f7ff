//! Grouped aggregates over files: their speed, and how it goes with the window and the file.

use super::traffic::{HOURLY, grouped, sum, sums_of};
use super::{Bench, Cost};
use crate::answers::{Tally, check};
use crate::baseline::DUCKDB_SUM;
use crate::figure::{Figure, Target};
use crate::lab::{helper, under};
use crate::roads::{Roads, Window};
use crate::statistics::Unit::{Bytes, Seconds};
use anyhow::Result;
use std::process::Command;

/// The bytes of private memory that the unsorted file is allowed.
const MEMORY_CAP: u64 = 200_000_000;

fn summed(bench: &Bench, roads: &Roads, window: Window) -> Result<Cost> {
    let query = bench.query(&format!("sum-{}s", window.range), &sum(window))?;
    bench.timed(&[query], &bench.traffic(roads)?, sums_of(roads, window))
}

pub fn tumbling(bench: &Bench) -> Result<Vec<Figure>> {
    let roads = Roads::city(bench.rows());
    let (file, expected) = (roads.file(&bench.lab)?, sums_of(&roads, HOURLY));
    let eywa = summed(bench, &roads, HOURLY)?;
    let figure = || Figure::new("Hourly sum by road, CPU", eywa.cpu, Seconds);

    let mut by_hand = helper("sum")?;
    by_hand.arg(&file);
    let by_hand =
        bench.cost(by_hand, |run| check(serde_json::from_str(&run.text()?)?, expected))?;
    let mut figures = vec![figure().beside("hand-written loop", by_hand.cpu)];
    if let Some(python) = &bench.python {
        let mut least = f64::INFINITY;
        for _ in 0..bench.runs() {
            let run = bench.lab.run(Command::new(python).args(["-c", DUCKDB_SUM]).arg(&file))?;
            let (tally, cpu): (Tally, f64) = serde_json::from_str(&run.text()?)?;
            check(tally, expected)?;
            least = least.min(cpu);
        }
        figures.push(figure().beside("DuckDB", least).target(Target::AtMostTimes(1.0)));
    }
    Ok(figures)
}

pub fn width(bench: &Bench) -> Result<Vec<Figure>> {
    let roads = Roads::city(bench.rows());
    let node = bench.traffic(&roads)?;
    let cpu = |range, step| -> Result<f64> {
        let window = Window { range, step };
        let all = "(SUM(?vehicles) AS ?sum) (MIN(?vehicles) AS ?least) (MAX(?vehicles) AS ?most)";
        let query = bench.query(&format!("extremes-{range}s"), &grouped(all, window))?;
        let expected = roads.tally(window, |group| Some(group.sum + group.least + group.most));
        Ok(bench.timed(&[query], &node, expected)?.cpu)
    };
    let compare = |(range, step, how)| {
        let what = format!("SUM, MIN and MAX over {range},000 s {how}, CPU");
        let figure = Figure::new(what, cpu(range * 1000, step)?, Seconds);
        let figure = figure.beside(format!("over {range} s"), cpu(range, step)?);
        Ok(figure.target(Target::AtMostTimes(1.5)))
    };
    [(30, Some(30), "in steps of 30 s"), (10, None, "with no step")]
        .map(compare)
        .into_iter()
        .collect()
}

pub fn rows(bench: &Bench) -> Result<Vec<Figure>> {
    let (few, many) = (Roads::city(bench.rows() / 4), Roads::city(bench.rows() / 4 * 10));
    let (short, long) = (summed(bench, &few, HOURLY)?, summed(bench, &many, HOURLY)?);
    let (what, tenth) = (format!("Hourly sum over {} rows", many.rows()), "a tenth of the rows");
    let (time, memory) = (format!("{what}, CPU"), format!("{what}, peak memory"));
    Ok(vec![
        Figure::new(time, long.cpu, Seconds)
            .beside(tenth, short.cpu)
            .target(Target::AtMostTimes(12.0)),
        Figure::new(memory, long.peak, Bytes)
            .beside(tenth, short.peak)
            .target(Target::AtMost(20e6)),
    ])
}

pub fn unsorted(bench: &Bench) -> Result<Vec<Figure>> {
    let roads = Roads { sorted: false, ..Roads::city(bench.rows() / 4 * 10) };
    let (query, node) = (bench.query("sum", &sum(HOURLY))?, bench.traffic(&roads)?);
    let eywa = bench.lab.embedded(&[query], &node, "json")?;
    let mut capped = under("prlimit", &[format!("--data={MEMORY_CAP}")], &eywa);
    let run = bench.lab.run(capped.env("TMPDIR", bench.lab.path("")))?;
    check(Tally::of(&run)?, sums_of(&roads, HOURLY))?;
    let size = roads.file(&bench.lab)?.metadata()?.len() as f64;
    let memory = Figure::new("Hourly sum over a shuffled file, peak memory", run.peak, Bytes);
    Ok(vec![
        memory.beside("the file", size).target(Target::AtMost(MEMORY_CAP as f64)),
        Figure::new("Hourly sum over a shuffled file, CPU", run.cpu, Seconds),
    ])
}

pub fn silence(bench: &Bench) -> Result<Vec<Figure>> {
    let query = [bench.query("sum-1s", &sum(Window::tumbling(1)))?];
    let cpu = |every| -> Result<f64> {
        let roads = Roads { every, ..Roads::city(100) };
        let mut expected = Tally::default();
        roads.readings().for_each(|reading| expected.add(reading.vehicles));
        Ok(bench.timed(&query, &bench.traffic(&roads)?, expected)?.cpu)
    };
    let figure =
        Figure::new("A year between rows, in steps of 1 s, CPU", cpu(365 * 86_400)?, Seconds);
    Ok(vec![figure.beside("a second between them", cpu(1)?).target(Target::AddsAtMost(0.005))])
}
