//! The queries of the OMQ paper (Widya, Yustiawan and Kwon, 2018).

use super::Bench;
use super::counts::Counts;
use super::sharing::{Heard, listen};
use super::traffic::HOURLY;
use crate::answers::Tally;
use crate::figure::{Figure, Target};
use crate::lab::Fog;
use crate::roads::Roads;
use crate::statistics::Unit::{Bytes, RowsPerSecond, Seconds};
use anyhow::{Context, Result, ensure};
use eywa_session::{Options, Session};
use eywa_syntax::StandingQuery;
use fastrand::Rng;
use serde_json::{Map, Value, json};
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::thread::ScopedJoinHandle;
use std::time::Duration;

const MACHINES: [u8; 4] = [1, 2, 3, 4];
const GAUGES: [&str; 3] = ["temperature", "cpu", "memory"];

/// q11, q12 and q13 take turns, each on ten random roads.
pub fn throughput(bench: &Bench) -> Result<Vec<Figure>> {
    let generated = Roads { roads: 449, rounds: 223, every: 300, ..Roads::city(0) };
    let day = bench.roads.clone().map_or_else(|| generated.file(&bench.lab), Ok)?;
    let day = Counts::read(&day).with_context(|| format!("cannot read {}", day.display()))?;
    let laps = bench.rows().div_ceil(day.rows());
    let (once, long) = (day.node(bench, 1)?, day.node(bench, laps)?);
    let hours = day.hourly_sums();
    let roads: Vec<_> = hours.keys().copied().collect();
    let (mut random, mut files, mut a_lap) = (Rng::with_seed(11), Vec::new(), Tally::default());
    let mut figures = Vec::new();
    for count in [1, 10, 100, 1000].into_iter().take(bench.size(4, 3)) {
        for number in files.len()..count {
            let (kind, chosen) = (11 + number % 3, random.choose_multiple(roads.clone(), 10));
            let query = hourly_sums(kind, chosen.iter().copied()).to_string();
            files.push(bench.lab.write(&format!("omq/q{kind}-{number}.json"), &query)?);
            for hour in hours[&chosen[0]].keys() {
                let sum = |road| hours[road].get(hour).filter(|sum| kind != 13 || **sum > 0);
                if let Some(sum) = chosen.iter().map(sum).sum() {
                    a_lap.add(sum);
                }
            }
        }
        let expected = Tally { results: laps * a_lap.results, sum: laps * a_lap.sum };
        let rate = (laps * day.rows()) as f64 / bench.timed(&files, &long, expected)?.cpu;
        let what = format!("{count} of q11 to q13, rows for each CPU second");
        figures.push(Figure::new(what, rate, RowsPerSecond).target(Target::AtLeast(500e3)));
    }
    let what = format!("{} of them, registered and run on {} rows, CPU", files.len(), day.rows());
    figures.push(Figure::new(what, bench.timed(&files, &once, a_lap)?.cpu, Seconds));
    Ok(figures)
}

/// q11 joins the roads' hourly sums. q12 also takes each as a percentage, and q13 filters that.
fn hourly_sums(kind: usize, roads: impl Iterator<Item = u64>) -> Value {
    let entry = |road: u64| {
        let mut entry = json!({
            "source": { "stream": "traffic", "REPORT_ID": road.to_string() },
            "column": "vehicleCount",
            "1-aggregation": { "function": "sum", "window_size": HOURLY.range },
        });
        if kind >= 12 {
            entry["2-transform"] = json!({ "func": "percentage", "args": [100] });
        }
        if kind >= 13 {
            entry["3-filter"] = json!({ "predicates": "x > 0" });
        }
        (format!("road{road}"), entry)
    };
    json!({ "select": roads.map(entry).collect::<Map<_, _>>(), "join": { "join_column": "timestamp" } })
}

/// Four networks run side by side: with one copy of each query or five, registered at once or not.
pub fn copies(bench: &Bench) -> Result<Vec<Figure>> {
    let node = &gauges(bench)?;
    let apart = Duration::from_millis(130);
    let ways = [
        ("at once", Duration::ZERO, true),
        ("one by one", apart, false),
        ("one by one, with --partial", apart, true),
    ];
    std::thread::scope(|scope| {
        let trials = ways.map(|(way, apart, partial)| {
            (
                way,
                [1, 5].map(|copies| scope.spawn(move || sent(bench, node, copies, apart, partial))),
            )
        });
        let join =
            |trial: ScopedJoinHandle<'_, _>| trial.join().unwrap_or_else(|why| resume_unwind(why));
        let figures = trials.into_iter().map(|(way, trials)| {
            let [one, five]: [Result<f64>; 2] = trials.map(join);
            let what = format!("Sent for five copies each of q21 to q25, registered {way}");
            // A pane's exact sum takes a byte more or less, by the readings that fall into it.
            Ok(Figure::new(what, five?, Bytes)
                .beside("one of each", one?)
                .target(Target::AtMostTimes(1.01)))
        });
        figures.collect()
    })
}

/// The bytes of ten seconds, which hold a whole number of every step.
fn sent(
    bench: &Bench,
    node: &PathBuf,
    copies: usize,
    apart: Duration,
    partial: bool,
) -> Result<f64> {
    let fog = Fog::start(&bench.lab, std::slice::from_ref(node))?;
    let (mut session, mut ids) = (Session::new(Fog::connect(&fog.address)?), Vec::new());
    // Without `partial` a mean is silent until its window is full, so a quick run has short ones.
    let range = if partial { 60 } else { bench.size(60, 10) };
    for (name, query) in machine_queries(range) {
        for _ in 0..copies {
            let options = Options { partial, ..Options::default() };
            ids.push(session.register(StandingQuery::parse(&query.to_string(), name)?, options));
            listen(&mut session, apart)?;
        }
    }
    // By then each copy has had a whole pane of five seconds.
    listen(&mut session, bench.seconds(12) + Duration::from_secs(if partial { 0 } else { range }))?;
    // Counting begins and ends between two readings, each of which q21 reports.
    let has_q21 = |heard: Heard| heard.values().any(|reports| reports.contains_key(&ids[0]));
    let mut tries = (0..100).map(|_| listen(&mut session, Duration::from_millis(50)).map(has_q21));
    tries.find(|heard| !matches!(heard, Ok(false))).context("wrong answers: q21 is silent")??;
    listen(&mut session, Duration::from_millis(400))?;
    let before = fog.sent()?;
    let heard = listen(&mut session, Duration::from_secs(10))?;
    let sent = fog.sent()? - before;

    // The first and the last instant may have been cut by the listening.
    let whole: Vec<_> = heard.values().skip(1).rev().skip(1).collect();
    for ((name, _), ids) in machine_queries(range).iter().zip(ids.chunks(copies)) {
        let of = |id| whole.iter().filter_map(|reports| reports.get(id)).collect::<Vec<_>>();
        // A later copy's mean leaves out the readings from before its time.
        let may_differ = partial && !apart.is_zero() && ["q23", "q24"].contains(name);
        for id in ids {
            ensure!(!of(id).is_empty(), "wrong answers: a copy of {name} is silent");
            ensure!(may_differ || of(id) == of(&ids[0]), "wrong answers: copies of {name} differ");
        }
    }
    Ok(sent)
}

/// A node on which each gauge of each machine gives a reading a second.
fn gauges(bench: &Bench) -> Result<PathBuf> {
    let (mut random, mut node) = (Rng::with_seed(21), String::new());
    for (machine, gauge) in MACHINES.into_iter().flat_map(|n| GAUGES.map(|gauge| (n, gauge))) {
        // Every other reading is over 60, so that any ten seconds hold as many of those.
        let reading = |n: u32| format!("{:.1}\n", f64::from(30 + n % 2 * 35) + 25.0 * random.f64());
        let readings: String = (0..100).map(reading).collect();
        bench.lab.write(&format!("omq/{gauge}-{machine}.csv"), &format!("value\n{readings}"))?;
        node += &format!(
            r#"[[stream]]
iri = "{gauge}-{machine}"
file = "{gauge}-{machine}.csv"
every = "1s"
speed = 1
loop = true
columns = {{ value = "double" }}
labels = {{ gauge = "{gauge}", machine = "{machine}" }}
"#
        );
    }
    bench.lab.write("omq/node.toml", &node)
}

/// The means are over `range` seconds.
fn machine_queries(range: u64) -> [(&'static str, Value); 5] {
    let query = |machines: &[u8], gauges: &[&str], before: Value, after: Value| {
        let mut query = after;
        for (machine, gauge) in machines.iter().flat_map(|n| gauges.iter().map(move |g| (n, g))) {
            let mut entry = before.clone();
            entry["source"] = json!({ "gauge": gauge, "machine": machine.to_string() });
            query["select"][format!("{gauge}{machine}")] = entry;
        }
        query
    };
    let mean = |step| json!({ "1-aggregation": { "function": "mean", "window_size": range, "output_rate": step } });
    let joined = || json!({ "join": { "join_column": null } });
    let combined =
        |func| json!({ "join": { "join_column": null }, "2-transform": { "func": func } });
    let hot = json!({ "1-filter": { "predicates": "x > 60" } });
    [
        ("q21", query(&MACHINES[..2], &GAUGES, json!({}), joined())),
        ("q22", query(&MACHINES, &["memory"], json!({}), combined("sum"))),
        ("q23", query(&MACHINES, &["cpu"], mean(2), joined())),
        ("q24", query(&MACHINES, &["cpu"], mean(5), combined("mean"))),
        ("q25", query(&MACHINES[..1], &["temperature"], hot, json!({}))),
    ]
}
