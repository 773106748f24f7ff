//! The queries of the OMQ paper (Widya, Yustiawan and Kwon, 2018).

use super::Bench;
use super::figure::{Figure, Target};
use super::sharing::FLAT;
use super::traffic::HOURLY;
use crate::answers::{Tally, check};
use crate::lab::Fog;
use crate::live::Listener;
use crate::roads::Roads;
use crate::statistics::Unit::{Bytes, RowsPerSecond};
use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

const MACHINES: [u8; 4] = [1, 2, 3, 4];
const GAUGES: [&str; 3] = ["temperature", "cpu", "memory"];

/// q11, q12 and q13 take turns, each on ten random roads of a city like Aarhus.
pub fn throughput(bench: &Bench) -> Result<Vec<Figure>> {
    let roads = Roads { roads: 449, rounds: bench.rows() / 449, every: 300, ..Roads::city(0) };
    let node = bench.traffic(&roads)?;
    let hours: Vec<_> = (0..roads.roads).map(|road| roads.summaries(road, HOURLY)).collect();
    let (mut random, mut files, mut expected) = (Rng::with_seed(11), Vec::new(), Tally::default());
    let mut figures = Vec::new();
    for count in [1, 10, 100, 1000].into_iter().take(bench.size(4, 3)) {
        for number in files.len()..count {
            let (kind, chosen) = (11 + number % 3, random.choose_multiple(0..hours.len(), 10));
            let ids = chosen.iter().map(|road| roads.first_id + *road as u64);
            let query = hourly_sums(kind, ids).to_string();
            files.push(bench.lab.write(&format!("omq/q{kind}-{number}.json"), &query)?);
            for hour in 0..roads.rounds.div_ceil(HOURLY.range / roads.every) as usize {
                let sums = || chosen.iter().filter_map(|road| Some(hours[*road].get(hour)?.sum));
                if kind != 13 || sums().all(|sum| sum > 0) {
                    expected.add(sums().sum());
                }
            }
        }
        let rate = roads.rows() as f64 / bench.timed(&files, &node, expected)?.cpu;
        let what = format!("{count} of q11 to q13, rows for each CPU second");
        figures.push(Figure::new(what, rate, RowsPerSecond).target(Target::AtLeast(500e3)));
    }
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

/// Two networks run side by side: one with each query once, and one with five copies of each.
pub fn copies(bench: &Bench) -> Result<Vec<Figure>> {
    let (lab, node) = (&bench.lab, [gauges(bench)?]);
    let start = |copies| -> Result<(Fog, Listener)> {
        let mut files = Vec::new();
        for (name, query) in machine_queries() {
            for copy in 1..=copies {
                files.push(lab.write(&format!("omq/{name}-{copy}.json"), &query.to_string())?);
            }
        }
        let (fog, mut client) = (Fog::start(lab, &node)?, lab.client(&files, "json")?);
        // The means are over a minute, which would be long to wait for.
        let mut listener =
            Listener::start(lab, client.arg("--partial").args(fog.arguments()), false)?;
        let all =
            listener.wait(Duration::from_secs(60), |heard| heard.spans.len() == files.len())?;
        ensure!(all, "wrong answers: only {:?} have reported", listener.spans.keys());
        Ok((fog, listener))
    };
    let ((one, _client), (five, mut listener)) = (start(1)?, start(5)?);
    let before = [one.sent()?, five.sent()?];
    // Ten seconds hold a whole number of every step.
    listener.wait(bench.seconds(10), |_| false)?;
    let (once, copied) = (one.sent()? - before[0], five.sent()? - before[1]);

    // Copies may start one instant apart, and then their windows differ for a minute.
    let mut answers = BTreeMap::<_, Vec<_>>::new();
    for ((time, query), (bag, _)) in &listener.reports {
        let kind = query.split('-').next().unwrap_or_default();
        answers
            .entry((kind, time, listener.spans.get(query).map(|span| span.0)))
            .or_default()
            .push(bag);
    }
    answers.values().flat_map(|bags| bags.windows(2)).try_for_each(|two| check(two[0], two[1]))?;
    let figure = Figure::new("Sent for five copies each of q21 to q25", copied, Bytes);
    Ok(vec![figure.beside("one of each", once).target(FLAT)])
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

fn machine_queries() -> [(&'static str, Value); 5] {
    let query = |machines: &[u8], gauges: &[&str], before: Value, after: Value| {
        let mut query = after;
        for (machine, gauge) in machines.iter().flat_map(|n| gauges.iter().map(move |g| (n, g))) {
            let mut entry = before.clone();
            entry["source"] = json!({ "gauge": gauge, "machine": machine.to_string() });
            query["select"][format!("{gauge}{machine}")] = entry;
        }
        query
    };
    let mean = |step| json!({ "1-aggregation": { "function": "mean", "window_size": 60, "output_rate": step } });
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
