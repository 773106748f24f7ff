//! `eywa-bench targets`: one measurement for each of Eywa's targets, beside its baseline.
//!
//! A measurement fails if its answers are wrong. A target that is missed is only shown, since
//! times depend on the machine.

mod cliffs;
mod counts;
mod footprint;
mod late;
mod latency;
mod meaning;
mod omq;
mod q1;
mod series;
mod service;
mod sharing;
mod state;
mod sums;
mod traffic;
mod wire;

pub use footprint::churn_client;

use crate::city::{City, CityOptions};
use crate::figure::{self, Figure};
use crate::lab::{self, Finished, Lab, LabOptions};
use anyhow::{Result, ensure};
use clap::ValueEnum;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Arguments {
    /// The measurements to make [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<Name>,
    /// Make everything small and short, to check the answers only
    #[arg(long)]
    quick: bool,
    /// A Python that has the package duckdb [default: leave DuckDB out]
    #[arg(long, value_name = "PROGRAM")]
    python: Option<PathBuf>,
    /// A Python that has the package morph-kgc, for `rml` [default: leave Morph-KGC out]
    #[arg(long, value_name = "PROGRAM")]
    morph_kgc: Option<PathBuf>,
    /// The OMQ paper's trafficCombined.csv, for `omq` [default: a generated day]
    #[arg(long, value_name = "FILE")]
    roads: Option<PathBuf>,
    /// Print the table as Markdown
    #[arg(long)]
    markdown: bool,
    /// Also write the figures to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    city: CityOptions,
    #[command(flatten)]
    lab: LabOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    /// Q1 from CSV bytes to solutions, beside a hand-written loop and the reference evaluator
    Q1,
    /// A tumbling grouped sum, beside DuckDB and a hand-written loop
    Sum,
    /// Windows that are 1,000 times wider
    Width,
    /// NOW(), a sliding mean, OFFSET and GROUP_CONCAT in windows that are 100 times wider
    Cliffs,
    /// A sliding percentile in a window that is 1,000 times wider
    Percentile,
    /// Memory of a sum over 100 million rows, with no bound on its window
    RunningSum,
    /// Memory with a million groups
    Groups,
    /// The share of many groups that each of four worker processes holds
    Shares,
    /// Memory with a graph of a million triples, for one query and for 20
    Graph,
    /// Ten times the rows
    Rows,
    /// An unsorted file that is larger than the memory allowed
    Unsorted,
    /// A year of silence
    Silence,
    /// Corrections for late rows, beside none
    Late,
    /// A query through an ontology of 10,000 classes, beside one that is expanded by hand
    Ontology,
    /// A CSV file through an RML mapping to N-Triples, beside Morph-KGC
    Rml,
    /// Positions in 10,000 polygons, beside 10
    Places,
    /// Two cores against one
    Cores,
    /// Q1's latency over loopback, beside a bare ZeroMQ hop
    Latency,
    /// Each node's memory on Q1
    Memory,
    /// Each node's CPU while no row comes
    Idle,
    /// The time to register each CityBench query
    Register,
    /// Memory after registering and dropping 10,000 queries
    Churn,
    /// Bytes on the wire, beside the file's size
    Wire,
    /// 100 queries that differ in a threshold, beside one
    Having,
    /// Memory and traffic with 20 copies of Q5
    Copies,
    /// Traffic as copies join a running query
    LateCopies,
    /// Memory with 1,000 different queries
    Different,
    /// 1 to 1,000 of the OMQ paper's q11 to q13
    Omq,
    /// Traffic with five copies each of the OMQ paper's q21 to q25
    OmqCopies,
    /// The service beside `eywa run`, for the same reports
    Serve,
    /// What a service writes while it has no rows and no reports
    IdleWrites,
    /// The descriptors and the restart of a service with 1,000 queries
    Restart,
    /// An alert beside a query that would take hours
    Neighbour,
    /// The spool of MQTT messages that come one at a time. It needs Mosquitto
    Spool,
}

/// What every measurement works with.
struct Bench {
    lab: Lab,
    city: City,
    quick: bool,
    python: Option<PathBuf>,
    morph_kgc: Option<PathBuf>,
    roads: Option<PathBuf>,
}

/// The least that a command took in several runs, in seconds, and its greatest peak in bytes.
#[derive(Clone, Copy)]
struct Cost {
    cpu: f64,
    wall: f64,
    peak: f64,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let lab = Lab::new(self.lab)?;
        let city = City::new(&lab, self.city)?;
        let bench = Bench {
            lab,
            city,
            quick: self.quick,
            python: self.python,
            morph_kgc: self.morph_kgc,
            roads: self.roads,
        };
        let names = if self.names.is_empty() { Name::value_variants() } else { &self.names };
        let (mut figures, mut failed) = (Vec::new(), Vec::new());
        let progress = crate::progress(names.len());
        for name in names {
            let word =
                name.to_possible_value().map(|v| v.get_name().to_owned()).unwrap_or_default();
            progress.set_message(word.clone());
            match bench.measure(*name) {
                Ok(measured) => figures.extend(measured.into_iter().map(|f| f.named(&word))),
                Err(error) => {
                    lab::pause(Duration::ZERO)?;
                    progress.suspend(|| eprintln!("error: {word}: {error:#}"));
                    failed.push(word);
                }
            }
            progress.inc(1);
        }
        progress.finish_and_clear();
        write!(std::io::stdout(), "{}", figure::table(&figures, self.markdown))?;
        if let Some(path) = self.json {
            let json = serde_json::json!({
                "version": 1, "hardware": lab::hardware(), "quick": self.quick, "figures": figures,
            });
            lab::write(&path, &format!("{json:#}\n"))?;
        }
        ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
        Ok(())
    }
}

impl Bench {
    fn measure(&self, name: Name) -> Result<Vec<Figure>> {
        match name {
            Name::Q1 => q1::throughput(self),
            Name::Sum => sums::tumbling(self),
            Name::Width => sums::width(self),
            Name::Cliffs => cliffs::measure(self),
            Name::Percentile => series::percentile(self),
            Name::RunningSum => series::running_sum(self),
            Name::Groups => state::groups(self),
            Name::Shares => state::shares(self),
            Name::Graph => state::graph(self),
            Name::Rows => sums::rows(self),
            Name::Unsorted => sums::unsorted(self),
            Name::Silence => sums::silence(self),
            Name::Late => late::corrections(self),
            Name::Ontology => meaning::ontology(self),
            Name::Rml => meaning::rml(self),
            Name::Places => meaning::places(self),
            Name::Cores => q1::cores(self),
            Name::Latency => latency::q1(self),
            Name::Memory => q1::memory(self),
            Name::Idle => footprint::idle(self),
            Name::Register => latency::register(self),
            Name::Churn => footprint::churn(self),
            Name::Wire => wire::bytes(self),
            Name::Having => sharing::having(self),
            Name::Copies => sharing::copies(self),
            Name::LateCopies => sharing::late_copies(self),
            Name::Different => sharing::different(self),
            Name::Omq => omq::throughput(self),
            Name::OmqCopies => omq::copies(self),
            Name::Serve => service::against_run(self),
            Name::IdleWrites => service::idle_writes(self),
            Name::Restart => service::restart(self),
            Name::Neighbour => service::neighbour(self),
            Name::Spool => service::spool(self),
        }
    }

    fn size<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }

    /// The rows of a large file.
    fn rows(&self) -> u64 {
        self.size(2_000_000, 20_000)
    }

    fn runs(&self) -> usize {
        self.size(3, 1)
    }

    /// A stretch of time to watch for.
    fn seconds(&self, full: u64) -> Duration {
        Duration::from_secs(self.size(full, 1))
    }

    /// Runs a command several times, and checks each run.
    fn cost(&self, mut command: Command, check: impl Fn(&Finished) -> Result<()>) -> Result<Cost> {
        let mut cost = Cost { cpu: f64::INFINITY, wall: f64::INFINITY, peak: 0.0 };
        for _ in 0..self.runs() {
            let run = self.lab.run(&mut command)?;
            check(&run)?;
            cost.cpu = cost.cpu.min(run.cpu);
            cost.wall = cost.wall.min(run.wall);
            cost.peak = cost.peak.max(run.peak);
        }
        Ok(cost)
    }
}
