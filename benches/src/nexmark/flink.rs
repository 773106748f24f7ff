//! Runs a case in Flink SQL, in one JVM, on the files that Eywa reads.

use crate::contest::{Contest, Entry};
use crate::lab::Lab;
use crate::results::{Format, Results, Rules};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const PROGRAM: &str = include_str!("Statements.java");
/// State is on the heap and there are no checkpoints, by Flink's defaults.
const SETTINGS: [&str; 5] = [
    "parallelism.default=1",
    "pipeline.object-reuse=true",
    "rest.bind-address=127.0.0.1",
    "jobmanager.bind-host=127.0.0.1",
    "taskmanager.bind-host=127.0.0.1",
];

pub struct Flink<'a> {
    lab: &'a Lab,
    class_path: String,
}

pub struct FlinkUsage {
    pub events_per_cpu_second: f64,
    pub peak: f64,
}

/// A line of Flink's changelog, in Debezium's format.
#[derive(Deserialize)]
struct ChangedRow<'a> {
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    after: Option<&'a RawValue>,
}

impl<'a> Flink<'a> {
    /// `jars` is the folder `lib` of Flink.
    pub fn new(lab: &'a Lab, jars: &Path) -> Result<Self> {
        let source = lab.write("flink/Statements.java", PROGRAM)?;
        let class_path = format!("{}/*:{}", jars.display(), lab.path("flink").display());
        let mut javac = Command::new("javac");
        javac.args(["-Xlint:all,-path", "-Werror", "-cp", &class_path]).arg(source);
        lab.run(&mut javac)
            .context("Flink needs a JDK, and --flink must name its folder of jars")?;
        Ok(Self { lab, class_path })
    }

    /// Runs the query three times. The first run, on the small input, is checked and warms the JVM
    /// up. The second, on that input again, tells what it costs to plan and start a job, and is
    /// taken off the third.
    pub fn run(&self, query: &str, small: &Contest, large: &Contest) -> Result<FlinkUsage> {
        let out = tempfile::tempdir_in(self.lab.path("flink"))?;
        let files = |name: &str, format: &str| {
            let path = quoted(&out.path().join(name));
            format!("'connector' = 'filesystem', 'path' = {path}, 'format' = '{format}'")
        };
        let timed = |name| match large.case.format {
            Format::Csv => files(name, "csv"),
            _ => "'connector' = 'blackhole'".into(),
        };
        let jobs = [
            job("checked", small, query, &files("checked", "debezium-json"))?,
            job("small", small, query, &timed("small"))?,
            job("large", large, query, &timed("large"))?,
        ];
        let script = self.lab.write("flink/statements.sql", &jobs.concat().join(";\n"))?;
        let mut java = Command::new("java");
        let run = self
            .lab
            .run(java.args(["-cp", &self.class_path, "Statements"]).arg(script).args(SETTINGS))?;
        check(&out.path().join("checked"), small)?;

        let times = run.text()?.lines().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let of_job = |job: usize| times.get((job + 1) * jobs[0].len() - 1).context("no time");
        let cpu = of_job(2)? - of_job(1)?;
        ensure!(cpu > 0.0, "Flink's start hides its work: use more events");
        let events = large.data.rows.saturating_sub(small.data.rows) as f64;
        Ok(FlinkUsage { events_per_cpu_second: events / cpu, peak: run.peak })
    }
}

/// The statements that declare a contest's streams in a database of this name, and then run the query.
fn job(name: &str, contest: &Contest, query: &str, sink: &str) -> Result<Vec<String>> {
    let mut statements = vec![format!("CREATE DATABASE `{name}`"), format!("USE `{name}`")];
    for entry in &contest.staged.entries {
        statements.extend(table(entry, &contest.staged.node.with_file_name(&entry.file))?);
    }
    statements.push(format!("CREATE TABLE results WITH ({sink}) AS {query}"));
    Ok(statements)
}

/// Flink cannot skip a header. So that line is read as a row with no time, which a view leaves out.
fn table(Entry { iri, columns, .. }: &Entry, path: &Path) -> Result<[String; 2]> {
    let declare = |name| match (name, columns.get(name).map_or("", String::as_str)) {
        ("ts", _) => "written TIMESTAMP(3)".into(),
        (_, "dateTime") => format!("`{name}` TIMESTAMP(3)"),
        (_, "integer") => format!("`{name}` BIGINT"),
        _ => format!("`{name}` STRING"),
    };
    let header = csv::Reader::from_path(path)?.headers()?.clone();
    let columns = header.iter().map(declare).collect::<Vec<_>>().join(", ");
    let file = format!(
        "CREATE TABLE {iri}_file ({columns},
            ts AS COALESCE(written, TIMESTAMP '1970-01-01 00:00:00.000'), WATERMARK FOR ts AS ts)
        WITH ('connector' = 'filesystem', 'path' = {}, 'format' = 'csv',
            'csv.ignore-parse-errors' = 'true')",
        quoted(path)
    );
    Ok([file, format!("CREATE VIEW {iri} AS SELECT * FROM {iri}_file WHERE written IS NOT NULL")])
}

fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', "''"))
}

/// Flink reads each file at its own pace, so only the rows that stand at the end are certain. Each
/// must be one of DuckDB's results, and where Flink took none back they must be all of them.
fn check(folder: &Path, contest: &Contest) -> Result<()> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let texts = paths.map(|path: Result<PathBuf>| crate::lab::read(&path?));
    let changelog = texts.collect::<Result<String>>()?;
    let (mut counts, mut only_adds) = (HashMap::<&str, isize>::new(), true);
    for line in changelog.lines() {
        let ChangedRow { before, after } = serde_json::from_str(line)?;
        only_adds &= before.is_none();
        for (row, change) in [(before, -1), (after, 1)] {
            row.into_iter().for_each(|row| *counts.entry(row.get()).or_default() += change);
        }
    }
    let standing =
        counts.iter().map(|(row, count)| format!("{row}\n").repeat(count.unsigned_abs()));
    let rules = Rules { untimed: true, ..contest.case.rules() };
    let rows = Results::read(standing.collect::<String>().as_bytes(), Format::Json, rules)?;
    let expected = contest.expected(rules)?;
    if only_adds { rows.check(&expected) } else { rows.check_among(&expected) }
}
