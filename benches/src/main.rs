//! `eywa-bench`: measures Eywa's programs from outside, and checks their answers as it goes.

mod answers;
mod baseline;
mod city;
mod citybench;
mod contest;
mod everyday;
mod figure;
mod lab;
mod live;
mod nexmark;
mod results;
mod roads;
mod scaling;
mod statistics;
mod table;
mod targets;

use anyhow::Result;
use clap::{Parser, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use std::path::PathBuf;
use std::process::ExitCode;

/// Measures Eywa, and checks its answers as it goes. It needs Linux.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Repeat the Eywa paper's CityBench experiments, and write a report with charts
    Citybench(citybench::Arguments),
    /// Time everyday queries beside DuckDB and Polars, and compare their answers
    Everyday(everyday::Arguments),
    /// Time the queries of Nexmark beside Flink, and compare their answers with DuckDB's
    Nexmark(nexmark::Arguments),
    /// Time everyday queries with a worker on each core, beside one worker on one core
    Scaling(scaling::Arguments),
    /// Write folders for sources on other machines, for `citybench --broker`
    Sources(citybench::Export),
    /// Measure each of Eywa's targets beside its baseline
    Targets(targets::Arguments),
    #[command(hide = true, subcommand)]
    Helper(Helper),
}

/// What the measurements run as processes of their own.
#[derive(Subcommand)]
enum Helper {
    Q1 { first: PathBuf, second: PathBuf },
    Sum { file: PathBuf },
    Send { address: String, period: i64 },
    Receive,
    Churn { broker: String, cycles: usize },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Citybench(arguments) => arguments.run(),
        Command::Everyday(arguments) => arguments.run(),
        Command::Nexmark(arguments) => arguments.run(),
        Command::Scaling(arguments) => arguments.run(),
        Command::Sources(export) => export.run(),
        Command::Targets(arguments) => arguments.run(),
        Command::Helper(helper) => helper.run(),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

impl Helper {
    fn run(self) -> Result<()> {
        use baseline::{hop, loops};
        match self {
            Self::Q1 { first, second } => println!("{}", loops::q1([&first, &second])?),
            Self::Sum { file } => println!("{}", serde_json::json!(loops::hourly_sums(&file)?)),
            Self::Send { address, period } => hop::send(&address, period)?,
            Self::Receive => hop::receive()?,
            Self::Churn { broker, cycles } => targets::churn_client(&broker, cycles)?,
        }
        Ok(())
    }
}

/// Shown on a terminal only.
fn progress(steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed_precise} {bar:30} {pos}/{len} {msg}");
    ProgressBar::new(steps as u64).with_style(style.unwrap_or(ProgressStyle::default_bar()))
}
