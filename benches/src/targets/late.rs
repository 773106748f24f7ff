//! What corrections cost.

use super::Bench;
use super::traffic::{MAPPING, sum};
use crate::answers::check;
use crate::figure::{Figure, Target};
use crate::lab::Finished;
use crate::roads::Window;
use crate::statistics::Unit::Seconds;
use anyhow::{Result, ensure};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{BufRead, Write as _};
use std::time::{Duration, Instant};

const STEP_MS: u64 = 900_000;
const HOUR_MS: u64 = 3_600_000;
/// 2024-05-01T00:00:00Z.
const START_MS: u64 = 1_714_521_600_000;
const ROADS: u64 = 1000;
/// A step's rows are sent this long after those of the last, which is time enough for a correction.
const PAUSE: Duration = Duration::from_millis(1200);

const NODE: &str = r#"[[stream]]
iri = "traffic"
follow = "late.csv"
mapping = "traffic.ttl"
time = "TIMESTAMP"
clock = "data"
lateness = "0s"
columns = { REPORT_ID = "integer", vehicleCount = "integer", avgMeasuredTime = "integer" }
"#;

/// The rows of each step as CSV, and what each step's vehicles add up to.
struct Steps {
    texts: Vec<String>,
    sums: Vec<u64>,
}

fn generate(steps: u64, every_ms: u64, has_late_rows: bool) -> Result<Steps> {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut texts, mut sums) = (Vec::new(), vec![0; steps as usize]);
    for step in 0..steps {
        let mut text = String::new();
        for now in (step * STEP_MS..(step + 1) * STEP_MS).step_by(every_ms as usize) {
            let (road, vehicles) = (random.u64(..ROADS), random.u64(..30));
            let (is_late, delay) = (random.u8(..100) == 0, random.u64(..=HOUR_MS.min(now)));
            let time = if has_late_rows && is_late { now - delay } else { now };
            writeln!(text, "{},{road},{vehicles},60", START_MS + time)?;
            sums[(time / STEP_MS) as usize] += vehicles;
        }
        texts.push(text);
    }
    // One more row closes the last step.
    texts.push(format!("{},0,0,60\n", START_MS + steps * STEP_MS + 1));
    Ok(Steps { texts, sums })
}

fn play(bench: &Bench, steps: &Steps, format: &str) -> Result<Finished> {
    bench.lab.write("traffic.ttl", MAPPING)?;
    let file = bench.lab.write("late.csv", "TIMESTAMP,REPORT_ID,vehicleCount,avgMeasuredTime\n")?;
    let query = bench.query("sum-15m", &sum(Window::tumbling(STEP_MS / 1000)))?;
    let mut command = bench.lab.embedded(&[query], &bench.lab.write("late.toml", NODE)?, format)?;
    let end = START_MS + steps.sums.len() as u64 * STEP_MS;
    command.args(["--until", &jiff::Timestamp::from_millisecond(end.try_into()?)?.to_string()]);
    let mut file = std::fs::OpenOptions::new().append(true).open(file)?;
    let (mut texts, mut next) = (steps.texts.iter(), Instant::now());
    bench.lab.watch(&mut command, |_| {
        if let Some(text) = (Instant::now() >= next).then(|| texts.next()).flatten() {
            file.write_all(text.as_bytes())?;
            next = Instant::now() + PAUSE;
        }
        Ok(())
    })
}

/// Checks the sums with every correction applied. Gives the number of reports that had corrections.
fn check_corrected(run: &Finished, steps: &Steps) -> Result<usize> {
    let (mut sums, mut correcting) = (BTreeMap::new(), 0);
    for line in run.output()?.lines() {
        let report: Value = serde_json::from_str(&line?)?;
        let corrections = report["corrections"].as_array();
        correcting += usize::from(corrections.is_some());
        for instant in corrections.into_iter().flatten().chain([&report]) {
            if let Some(results) = instant["bindings"].as_array() {
                let sum: u64 = results.iter().filter_map(|result| result["sum"].as_u64()).sum();
                sums.insert(instant["time"].to_string(), sum);
            }
        }
    }
    check(Vec::from_iter(sums.into_values()), steps.sums.clone())?;
    Ok(correcting)
}

pub fn corrections(bench: &Bench) -> Result<Vec<Figure>> {
    let (count, every_ms) = bench.size((10, 2), (3, 200));
    let (late, punctual) = (generate(count, every_ms, true)?, generate(count, every_ms, false)?);
    let correcting = check_corrected(&play(bench, &late, "json")?, &late)?;
    ensure!(
        bench.quick || correcting as u64 + 1 >= count,
        "only {correcting} steps had a correction"
    );
    let what = "15-minute sums with one row in 100 late by up to an hour, CPU";
    let figure = Figure::new(what, play(bench, &late, "count")?.cpu, Seconds);
    let figure = figure.beside("none late", play(bench, &punctual, "count")?.cpu);
    Ok(vec![figure.target(Target::AtMostTimes(1.5))])
}
