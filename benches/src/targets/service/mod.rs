//! What the service costs beside the queries that it runs, and how promptly it answers.

mod site;

use super::Bench;
use crate::figure::{Figure, Target};
use crate::lab::{self, pause};
use crate::statistics::Unit::{Bytes, Count, Seconds};
use crate::statistics::quantile;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use site::{Served, Site, free_port, query, size_of, stream, wait_until};
use std::io::{BufRead, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// It hashes every pair of a window's rows.
const HEAVY: &str = r#"SELECT (COUNT(*) AS ?n) FROM NAMED WINDOW :w ON :bulk [RANGE 2s STEP 2s]
    WHERE { WINDOW :w { ?a :v ?x . ?b :v ?y }
        FILTER(STRSTARTS(SHA512(CONCAT(STR(?x), "/", STR(?y))), "000000")) }"#;

fn http(port: u16) -> String {
    format!("http = {{ listen = {port} }}")
}

/// Registers alerts, of which the one named `qN` stands while a latest reading is N.
fn register_alerts(served: &Served, count: usize) -> Result<()> {
    for number in 0..count {
        let text = query("?k", "ROWS 1 PER k", &format!("FILTER(?v = {number})"));
        served.register(&format!("q{number}"), &text, json!({"changes": true}))?;
    }
    served.await_state(&format!("q{}", count - 1), "running")
}

fn expect_alert(report: &Value, key: &str) -> Result<()> {
    ensure!(report["bindings"] == json!([{"k": key}]), "expected an alert for {key}: {report}");
    Ok(())
}

/// A report for each row of a file.
pub fn against_run(bench: &Bench) -> Result<Vec<Figure>> {
    let (lab, rows) = (&bench.lab, bench.rows());
    let site = Site::new(lab, &stream("s", "file = \"rows.csv\"\ntime = \"t\""))?;
    let lines = (0..rows).map(|n| format!("{},room-{},{}\n", 1_700_000_000 + n, n % 100, n % 997));
    lab::write(&site.path("rows.csv"), &format!("t,k,v\n{}", lines.collect::<String>()))?;
    let (text, file) = (query("?k ?v", "ROWS 1", ""), site.path("each.rq"));
    lab::write(&file, &text)?;
    let (mut run_cpu, mut printed, mut cpu, mut written) = (f64::MAX, 0.0, f64::MAX, 0.0_f64);
    for _ in 0..bench.runs() {
        let mut command =
            lab.embedded(std::slice::from_ref(&file), &site.path("node.toml"), "json")?;
        let run = lab.run(&mut command)?;
        let lengths: Vec<_> =
            run.output()?.lines().map(|line| Ok(line?.len() + 1)).collect::<Result<_>>()?;
        ensure!(lengths.len() as u64 == rows, "`run` made {} reports", lengths.len());
        (run_cpu, printed) = (run_cpu.min(run.cpu), lengths.iter().sum::<usize>() as f64);

        let served = site.serve()?;
        served.register("each", &text, json!({}))?;
        served.await_state("each", "finished")?;
        let last = served.watch("each", rows - 1)?()?;
        ensure!(last["bindings"][0]["v"] == (rows - 1) % 997, "the last report is {last}");
        // A file system in memory counts no writes.
        written = written.max(served.process.written()?).max(size_of(&site.path("eywa.state"))?);
        cpu = cpu.min(served.process.end()?);
        std::fs::remove_dir_all(site.path("eywa.state"))?;
        ["eywa.db", "eywa.db-wal"]
            .iter()
            .for_each(|name| drop(std::fs::remove_file(site.path(name))));
    }
    Ok(vec![
        Figure::new(format!("`serve`, CPU for {rows} reports"), cpu, Seconds)
            .beside("`run --format json`", run_cpu)
            .target(Target::AtMostTimes(1.5)),
        Figure::new("`serve`, bytes written for them", written, Bytes)
            .beside("what `run` prints", printed)
            .target(Target::AtMostTimes(2.0)),
    ])
}

pub fn idle_writes(bench: &Bench) -> Result<Vec<Figure>> {
    let (site, queries) =
        (Site::new(&bench.lab, &stream("s", &http(free_port()?)))?, bench.size(200, 5));
    let served = site.serve()?;
    register_alerts(&served, queries)?;
    pause(bench.seconds(5))?;
    let (before, began) = (served.process.written()?, Instant::now());
    pause(bench.seconds(60))?;
    let daily = (served.process.written()? - before) * 86_400.0 / began.elapsed().as_secs_f64();
    ensure!(served.state("q0")?["last_report"] == 0, "an idle alert has made a report");
    let what = format!("A node with {queries} idle queries, written in a day");
    Ok(vec![Figure::new(what, daily, Bytes).target(Target::AtMost(10e6))])
}

/// The service is killed once its spool has wrapped, and the first report is that of a new row.
pub fn restart(bench: &Bench) -> Result<Vec<Figure>> {
    let (port, queries, batches) = (free_port()?, bench.size(1000, 20), bench.size(20, 5));
    let node = stream("s", &http(port)) + &format!("[spool]\nsize = \"{}kB\"\n", batches * 20);
    let site = Site::new(&bench.lab, &node)?;
    let served = site.serve()?;
    register_alerts(&served, queries)?;
    for _ in 0..batches {
        let row = |n| format!("room-{},-{}\n", n % 100, fastrand::u32(1..));
        site.send(port, &(0..10_000).map(row).collect::<String>())?;
    }
    let last = format!("q{}", queries - 1);
    site.send(port, &format!("attic,{}", queries - 1))?;
    expect_alert(&served.watch(&last, 0)?()?, "attic")?;
    let (running, descriptors) = (served.process.peak()?, served.process.descriptors()?);
    drop(served);

    let began = Instant::now();
    let served = site.serve()?;
    site.send(port, &format!("attic,-1\ncellar,{}", queries - 1))?;
    let mut next_report = served.watch(&last, 1)?;
    let report = next_report()?;
    let seconds = began.elapsed().as_secs_f64();
    expect_alert(&next_report()?, "cellar")?;
    ensure!(report["removed"] == json!([{"k": "attic"}]), "the alert was not cleared: {report}");
    Ok(vec![
        Figure::new(format!("Descriptors of a service with {queries} queries"), descriptors, Count)
            .target(Target::AtMost(1024.0)),
        Figure::new("Its restart with a full spool, to the first report", seconds, Seconds)
            .target(Target::AtMost(2.0)),
        Figure::new("Its memory at the restart", served.process.peak()?, Bytes)
            .beside("running", running)
            .target(Target::AtMostTimes(1.5)),
    ])
}

/// From sending a reading to reading its alert as an event, so with a sync of the spool and one of
/// the reports.
pub fn neighbour(bench: &Bench) -> Result<Vec<Figure>> {
    let (port, bulk, alerts) = (free_port()?, free_port()?, bench.size(200, 5));
    let site = Site::new(&bench.lab, &(stream("s", &http(port)) + &stream("bulk", &http(bulk))))?;
    let served = site.serve()?;
    register_alerts(&served, 1)?;
    let mut next_report = served.watch("q0", 0)?;
    let mut p99 = |prefix: &str| -> Result<f64> {
        let mut delays = Vec::new();
        for number in 0..alerts {
            pause(Duration::from_millis(fastrand::u64(30..70)))?;
            let (key, began) = (format!("{prefix}-{number}"), Instant::now());
            site.send(port, &format!("{key},0"))?;
            expect_alert(&next_report()?, &key)?;
            delays.push(began.elapsed().as_secs_f64());
        }
        quantile(&delays, 0.99).context("there was no alert")
    };
    let alone = p99("alone")?;
    served.register("heavy", HEAVY, json!({"partial": true}))?;
    served.await_state("heavy", "running")?;
    site.send(bulk, &(0..100_000).map(|n| format!("a,{n}\n")).collect::<String>())?;
    pause(Duration::from_secs(3))?;
    let beside = p99("beside")?;
    Ok(vec![
        Figure::new("An alert beside a query that would take hours, p99", beside, Seconds)
            .beside("alone", alone)
            .target(Target::AtMost(0.05)),
    ])
}

pub fn spool(bench: &Bench) -> Result<Vec<Figure>> {
    let (lab, port, count) = (&bench.lab, free_port()?.to_string(), bench.size(1000, 20));
    let mut mosquitto = lab.start(Command::new("mosquitto").args(["-v", "-p", &port]))?;
    mosquitto.logged(" running")?;
    let site = Site::new(
        lab,
        &stream("s", &format!("mqtt = {{ url = \"mqtt://127.0.0.1:{port}\", topic = \"rows\" }}")),
    )?;
    let served = site.serve()?;
    mosquitto.logged("Sending SUBACK")?;
    served.register("each", &query("?k ?v", "ROWS 1", ""), json!({}))?;
    served.await_state("each", "running")?;
    let mut publisher = Command::new("mosquitto_pub");
    publisher.args(["-h", "127.0.0.1", "-p", &port, "-t", "rows", "-q", "1", "-l"]);
    let mut publisher =
        publisher.stdin(Stdio::piped()).spawn().context("cannot start mosquitto_pub")?;
    let mut input = publisher.stdin.take().context("mosquitto_pub has no input")?;
    // Each message waits for the report of the one before, and so is a commit of its own.
    let mut send = |numbers: std::ops::Range<u64>| -> Result<f64> {
        for number in numbers {
            writeln!(input, r#"{{"k":"room-{:02}","v":5}}"#, number % 100)?;
            wait_until("a report", || Ok(served.state("each")?["last_report"] == number + 1))?;
        }
        size_of(&site.path("node.spool"))
    };
    let sizes = send(0..5).and_then(|before| Ok(send(5..5 + count)? - before));
    drop(input);
    publisher.wait()?;
    let cells = "room-00".len() as f64 + 1.0;
    Ok(vec![
        Figure::new("Spool for each MQTT message that comes alone", sizes? / count as f64, Bytes)
            .beside("its cells", cells)
            .target(Target::AddsAtMost(64.0)),
    ])
}
