//! `eywa-bench citybench`: the experiments of the Eywa paper, on real processes.

mod chart;
mod experiment;
mod record;
mod report;

use crate::city::{City, CityOptions};
use crate::lab::{Lab, LabOptions};
use crate::live::{Play, Venue};
use anyhow::Result;
use clap::{ValueEnum, value_parser};
use experiment::{Experiment, Plan};
use eywa_net::ClientOptions;
use record::Results;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Arguments {
    /// Which experiments to run [default: all that can be]
    #[arg(value_name = "EXPERIMENT")]
    experiments: Vec<Experiment>,
    /// The queries, by number [default: 1 to 12]
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    #[arg(value_parser = value_parser!(u8).range(1..=12))]
    queries: Vec<u8>,
    /// How long each trial is measured. The paper took 15m
    #[arg(long, default_value = "3s", value_parser = duration)]
    duration: Duration,
    /// How often each trial is repeated. The paper took 3
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    runs: u16,
    /// How many copies of Q5 are held against one
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u16).range(2..=1000))]
    copies: u16,
    /// The folder for report.html, results.json and results.csv
    #[arg(long, value_name = "FOLDER", default_value = "citybench-results")]
    out: PathBuf,
    #[command(flatten)]
    streams: Streams,
    #[command(flatten)]
    lab: LabOptions,
    /// Start no broker and no source, but use those of `eywa-bench sources` behind this broker
    #[arg(long = "broker", value_name = "ADDRESS", help_heading = "Sources on other machines")]
    brokers: Vec<String>,
    #[command(flatten, next_help_heading = "Sources on other machines")]
    network: ClientOptions,
}

/// What is played, and how.
#[derive(clap::Args)]
struct Streams {
    #[command(flatten)]
    city: CityOptions,
    /// The rows that each stream gives in a second. Windows hold as many rows as they do at 1
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(1..=1_000_000))]
    rate: u32,
    /// Among how many sources the streams are dealt out
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..=32))]
    sources: u8,
}

#[derive(clap::Args)]
pub struct Export {
    /// Where to write source-1, source-2 and so on
    folder: PathBuf,
    #[command(flatten)]
    streams: Streams,
}

impl Streams {
    fn open(self, lab: &Lab) -> Result<(City, Play)> {
        let play = Play { sources: self.sources.into(), ..Play::at(self.rate.into()) };
        Ok((City::new(lab, self.city)?, play))
    }
}

impl Export {
    pub fn run(self) -> Result<()> {
        let lab = Lab::new(LabOptions::default())?;
        let (city, play) = self.streams.open(&lab)?;
        for node in play.export(&lab, &city.node, &self.folder)? {
            writeln!(std::io::stdout(), "{}", node.display())?;
        }
        Ok(())
    }
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let (client, lab) = (self.client_arguments(), Lab::new(self.lab)?);
        let (city, play) = self.streams.open(&lab)?;
        let venue = match self.brokers.is_empty() {
            true => Venue::Fog,
            false => Venue::elsewhere(&lab, play, client)?,
        };
        let queries = if self.queries.is_empty() { (1..=12).collect() } else { self.queries };
        let (duration, copies) = (self.duration, self.copies.into());
        let mut experiments = self.experiments;
        if experiments.is_empty() {
            experiments.extend(Experiment::value_variants().iter().filter(|e| e.runs_in(&venue)));
        }
        let plan = Plan { lab: &lab, city: &city, play, venue, queries, duration, copies };
        let mut results = Results::new(&plan, self.runs);
        // A folder that cannot be written should not cost the user a run of hours.
        results.write(&self.out)?;
        let ran = plan.run(&experiments, self.runs, &mut results.trials);
        results.failure = ran.as_ref().err().map(|error| format!("{error:#}"));
        results.write(&self.out)?;
        write!(std::io::stdout(), "{}", results.text())?;
        eprintln!("The report is {}", self.out.join("report.html").display());
        ran
    }

    fn client_arguments(&self) -> Vec<String> {
        let ClientOptions { key, trust, listen, advertise } = self.network.clone();
        let [key, trust] = [key, trust].map(|path| path.map(|path| path.display().to_string()));
        let named = [("key", key), ("trust", trust), ("listen", listen), ("advertise", advertise)];
        let named =
            named.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        self.brokers.iter().map(|broker| format!("--broker={broker}")).chain(named).collect()
    }
}

fn duration(text: &str) -> Result<Duration> {
    let duration = eywa_syntax::parse_duration(text)?.to_std();
    let allowed = Duration::from_millis(100)..=Duration::from_hours(24);
    anyhow::ensure!(allowed.contains(&duration), "take from 100ms to 24h");
    Ok(duration)
}
