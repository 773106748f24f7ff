//! Runs one case on one input in Eywa and in its peers, and holds all answers to DuckDB's.

use super::ContestOptions;
use super::case::{Case, Staged};
use super::data::Data;
use crate::lab::{self, Finished, Fog, Lab, Process};
use crate::results::{Format, Results, Rules};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

const PEER: &str = include_str!("peer.py");

/// The least CPU seconds of several runs, and their greatest peak in bytes.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Usage {
    pub cpu: f64,
    pub peak: f64,
    /// The run was stopped at the time limit, so it would have taken more than this.
    pub stopped: bool,
}

#[derive(Serialize)]
pub struct Outcome {
    pub name: String,
    pub embedded: Usage,
    pub network: Option<Usage>,
    pub duckdb: Usage,
    pub polars: Option<Usage>,
}

/// What is kept of the peers' runs, beside DuckDB's results.
#[derive(Deserialize, Serialize)]
struct Record {
    /// A digest of all that the record depends on, so that an edited case is measured again.
    digest: u64,
    duckdb: Usage,
    polars: Option<Usage>,
    /// Digests of outputs of Eywa that were found right. The same bytes need no second check.
    right: Vec<u64>,
}

pub struct Contest<'a> {
    lab: &'a Lab,
    options: &'a ContestOptions,
    pub case: &'a Case,
    pub data: Data,
    pub staged: Staged,
}

/// The error that ends a run at the time limit, with what it had taken by then.
#[derive(Debug)]
struct Overtime {
    cpu: f64,
    peak: f64,
}

impl std::fmt::Display for Overtime {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "it reached the time limit")
    }
}

impl std::error::Error for Overtime {}

impl Usage {
    fn of(run: &Finished) -> Self {
        Self { cpu: run.cpu, peak: run.peak, stopped: false }
    }
}

impl Outcome {
    pub fn stopped(&self) -> bool {
        self.embedded.stopped || self.network.is_some_and(|network| network.stopped)
    }
}

impl AsRef<Self> for Outcome {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl<'a> Contest<'a> {
    pub fn new(
        lab: &'a Lab,
        options: &'a ContestOptions,
        case: &'a Case,
        data: Data,
    ) -> Result<Self> {
        Ok(Self { lab, options, case, data, staged: case.stage(lab, data)? })
    }

    pub fn run(&self) -> Result<Outcome> {
        let mut record = self.peers()?;
        let embedded = self.least(|| {
            let run = self.embedded(self.case.format)?;
            self.check(&run, &mut record).map(|()| Usage::of(&run))
        });
        let embedded = embedded.context("embedded")?;
        let mut network = None;
        if !self.options.embedded && !embedded.stopped {
            network = Some(self.least(|| self.network(&mut record)).context("over the network")?);
        }
        let Record { duckdb, polars, .. } = record;
        Ok(Outcome { name: self.case.name.clone(), embedded, network, duckdb, polars })
    }

    /// An embedded run that only counts its results. A case that is about writing CSV still does.
    pub fn unprinted(&self) -> Result<Usage> {
        let format = if self.case.format == Format::Csv { Format::Csv } else { Format::Count };
        self.least(|| self.embedded(format).map(|run| Usage::of(&run)))
    }

    /// The quickest of several embedded runs with a worker for each of these cores, and on no others.
    pub fn on_cores(&self, cores: &[u32]) -> Result<Finished> {
        let (mut record, mut command) = (self.peers()?, self.command(self.case.format)?);
        let mut command = lab::pinned(command.arg(format!("--workers={}", cores.len())), cores);
        let mut checked = || {
            let run = self.limited(&mut command, &[])?;
            self.check(&run, &mut record).map(|()| run)
        };
        let first = checked()?;
        (1..self.options.runs()).try_fold(first, |best, _| {
            checked().map(|run| if run.wall < best.wall { run } else { best })
        })
    }

    /// DuckDB's results.
    pub fn expected<'r>(&self, rules: Rules<'r>) -> Result<Results<'r>> {
        self.peers()?;
        self.results_of("duckdb", rules)
    }

    fn least(&self, mut run: impl FnMut() -> Result<Usage>) -> Result<Usage> {
        let mut least = Usage { cpu: f64::INFINITY, peak: 0.0, stopped: false };
        for _ in 0..self.options.runs() {
            match run().map_err(anyhow::Error::downcast) {
                Ok(Usage { cpu, peak, .. }) => {
                    (least.cpu, least.peak) = (least.cpu.min(cpu), least.peak.max(peak));
                }
                Err(Ok(Overtime { cpu, peak })) => return Ok(Usage { cpu, peak, stopped: true }),
                Err(Err(error)) => return Err(error),
            }
        }
        Ok(least)
    }

    fn embedded(&self, format: Format) -> Result<Finished> {
        self.limited(&mut self.command(format)?, &[])
    }

    fn command(&self, format: Format) -> Result<Command> {
        let Staged { query, node, .. } = &self.staged;
        let mut command = self.lab.embedded(query, node, format.name())?;
        command.args(&self.case.options);
        Ok(command)
    }

    /// Each run has a new source, so it pays for reading graphs and sorting as an embedded one does.
    fn network(&self, record: &mut Record) -> Result<Usage> {
        let fog = Fog::with_keys(self.lab, &self.staged.node)?;
        let mut command = self.lab.client(&self.staged.query, self.case.format.name())?;
        command.args(&self.case.options);
        let run = self.limited(command.args(fog.arguments()), &fog.sources)?;
        let peak = run.peak + fog.sources.iter().map(Process::peak).sum::<Result<f64>>()?;
        let cpu = run.cpu + fog.end()?;
        self.check(&run, record)?;
        Ok(Usage { cpu, peak, stopped: false })
    }

    fn limited(&self, command: &mut Command, sources: &[Process]) -> Result<Finished> {
        let began = Instant::now();
        self.lab.watch(command, |client| {
            if began.elapsed().as_secs() < self.options.limit {
                return Ok(());
            }
            let all = || sources.iter().chain([client]);
            let cpu = all().map(Process::cpu).sum::<Result<f64>>()?;
            Err(Overtime { cpu, peak: all().filter_map(|node| node.peak().ok()).sum() }.into())
        })
    }

    fn check(&self, run: &Finished, record: &mut Record) -> Result<()> {
        let digest = digest(run.output()?)?;
        if !record.right.contains(&digest) {
            let printed = Results::read(run.output()?, self.case.format, self.case.rules())?;
            printed.check(&self.results_of("duckdb", self.case.rules())?)?;
            record.right.push(digest);
            self.keep(record)?;
        }
        Ok(())
    }

    fn peers(&self) -> Result<Record> {
        let (case, node) = (self.case, lab::read(&self.staged.peer_node)?);
        let (format, rules) = (case.format.name(), case.rules());
        let parts = (PEER, &case.duckdb, &case.polars, node, format);
        let digest = xxh3_64(&serde_json::to_vec(&(parts, rules.approximate, rules.ordered))?);
        if self.options.cached
            && let Ok(text) = lab::read(&self.file("record.json"))
            && let Ok(record) = serde_json::from_str::<Record>(&text)
            && record.digest == digest
        {
            return Ok(record);
        }
        // The old record must not outlive the results that it describes, if a peer fails.
        fs::remove_file(self.file("record.json")).ok();
        let (duckdb, mut polars) = (self.peer("duckdb")?, None);
        if case.polars.is_some() {
            polars = Some(self.peer("polars")?);
            let expected = self.results_of("duckdb", rules)?;
            self.results_of("polars", rules)?.check(&expected).context("Polars")?;
            fs::remove_file(self.results_file("polars"))?;
        }
        let record = Record { digest, duckdb, polars, right: Vec::new() };
        self.keep(&record)?;
        Ok(record)
    }

    fn keep(&self, record: &Record) -> Result<()> {
        lab::write(&self.file("record.json"), &serde_json::to_string(record)?)
    }

    fn peer(&self, peer: &str) -> Result<Usage> {
        let mut command = Command::new(&self.options.python);
        command.arg(self.lab.write("peer.py", PEER)?).arg(peer);
        command.args([&self.case.path, &self.staged.peer_node, &self.results_file(peer)]);
        let usage = self.least(|| {
            let run = self.lab.run(&mut command)?;
            Ok(Usage { cpu: run.text()?.trim().parse()?, peak: run.peak, stopped: false })
        });
        usage.with_context(|| format!("cannot run {peer}, which --python must have"))
    }

    fn peer_format(&self) -> Format {
        if self.case.format == Format::Csv { Format::Csv } else { Format::Json }
    }

    fn results_of<'r>(&self, peer: &str, rules: Rules<'r>) -> Result<Results<'r>> {
        let text = BufReader::new(File::open(self.results_file(peer))?);
        Results::read(text, self.peer_format(), rules)
    }

    fn results_file(&self, peer: &str) -> PathBuf {
        self.file(&format!("{peer}.{}", self.peer_format().name()))
    }

    fn file(&self, suffix: &str) -> PathBuf {
        self.lab.path(&self.data.name(&format!("{}.{suffix}", self.case.name)))
    }
}

fn digest(mut text: impl BufRead) -> Result<u64> {
    let mut hasher = Xxh3::new();
    while let part @ [_, ..] = text.fill_buf()? {
        let length = part.len();
        hasher.update(part);
        text.consume(length);
    }
    Ok(hasher.digest())
}
