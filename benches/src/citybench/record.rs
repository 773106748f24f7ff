//! The results of the experiments, and the files that they are written to.

use super::experiment::{Experiment, Plan, SUSTAINED};
use super::report;
use crate::lab::{self, write};
use crate::live::{Outcome, Venue};
use crate::statistics::Unit::{self, Bytes, Seconds};
use crate::table;
use anyhow::Result;
use serde::Serialize;
use std::path::Path;

#[derive(Serialize)]
pub struct Results {
    version: u32,
    pub hardware: String,
    pub data: String,
    pub sources: usize,
    pub sources_elsewhere: bool,
    pub rate: f64,
    pub seconds: f64,
    pub runs: u16,
    /// Why the run stopped early.
    pub failure: Option<String>,
    pub trials: Vec<Record>,
}

#[derive(Serialize)]
pub struct Record {
    pub experiment: Experiment,
    pub case: String,
    pub run: u16,
    pub rate: f64,
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// A figure that sums up a trial.
pub struct Column {
    key: &'static str,
    pub title: &'static str,
    pub unit: Unit,
    pub of: fn(&Outcome) -> Option<f64>,
}

const fn column(
    key: &'static str,
    title: &'static str,
    unit: Unit,
    of: fn(&Outcome) -> Option<f64>,
) -> Column {
    Column { key, title, unit, of }
}

pub const LATENCY: [Column; 3] = [
    column("p50_seconds", "p50", Seconds, |outcome| outcome.latency(0.5)),
    column("p99_seconds", "p99", Seconds, |outcome| outcome.latency(0.99)),
    column("max_seconds", "Maximum", Seconds, |outcome| outcome.latency(1.0)),
];

pub const MEMORY: [Column; 3] = [
    column("client_bytes", "Client", Bytes, |outcome| Some(outcome.peak().client)),
    column("source_bytes", "Source", Bytes, |outcome| outcome.peak().source),
    column("broker_bytes", "Broker", Bytes, |outcome| outcome.peak().broker),
];

pub const TRAFFIC: [Column; 2] = [
    column("sent_bytes_a_second", "Sent each second", Bytes, |outcome| outcome.bytes_a_second),
    column("setup_bytes", "Sent at the start", Bytes, |outcome| outcome.setup_bytes),
];

fn columns() -> impl Iterator<Item = Column> {
    LATENCY.into_iter().chain(MEMORY).chain(TRAFFIC)
}

impl Record {
    pub fn is_sustained(&self) -> bool {
        self.outcome.unanswered == 0
            && self.outcome.latency(0.99).is_some_and(|p99| p99 < SUSTAINED)
    }
}

impl Results {
    pub fn new(plan: &Plan, runs: u16) -> Self {
        Self {
            version: 1,
            hardware: lab::hardware(),
            data: plan.city.origin.clone(),
            sources: plan.play.sources,
            sources_elsewhere: matches!(plan.venue, Venue::Elsewhere { .. }),
            rate: plan.play.rate(),
            seconds: plan.duration.as_secs_f64(),
            runs,
            failure: None,
            trials: Vec::new(),
        }
    }

    /// The experiments in the order of their first trials, each with its trials.
    pub fn experiments(&self) -> Vec<(Experiment, Vec<&Record>)> {
        let mut experiments: Vec<(Experiment, Vec<&Record>)> = Vec::new();
        for record in &self.trials {
            match experiments.iter_mut().find(|(known, _)| *known == record.experiment) {
                Some((_, records)) => records.push(record),
                None => experiments.push((record.experiment, vec![record])),
            }
        }
        for (_, records) in &mut experiments {
            records.sort_by(|a, b| a.rate.total_cmp(&b.rate));
        }
        experiments
    }

    pub fn label(&self, record: &Record) -> String {
        if self.runs > 1 {
            format!("{}, run {}", record.case, record.run)
        } else {
            record.case.clone()
        }
    }

    /// A header, and a row for each trial.
    pub fn rows(&self, records: &[&Record]) -> Vec<Vec<String>> {
        let titles = columns().map(|column| column.title);
        let header = ["Trial", "Reports", "Unanswered", "Results"].into_iter().chain(titles);
        let row = |record: &&Record| {
            let outcome = &record.outcome;
            let shown = |column: Column| (column.of)(outcome).map(|value| column.unit.show(value));
            let figures = columns().map(|column| shown(column).unwrap_or_else(|| "–".into()));
            [self.label(record)].into_iter().chain(counts(outcome)).chain(figures).collect()
        };
        [header.map(String::from).collect()].into_iter().chain(records.iter().map(row)).collect()
    }

    /// The sentence that sums up the search for the highest rate.
    pub fn highest_rate(&self) -> String {
        let searched = |record: &&Record| record.experiment == Experiment::Rate;
        let of_run = |run| {
            let sustained =
                self.trials.iter().filter(searched).filter(|r| r.run == run && r.is_sustained());
            let highest = sustained.map(|record| record.rate).reduce(f64::max);
            highest.map_or("none of those tried".into(), |rate| Unit::RowsPerSecond.show(rate))
        };
        let (rates, bound): (Vec<_>, _) =
            ((1..=self.runs).map(of_run).collect(), Seconds.show(SUSTAINED));
        format!("The highest rate of each stream with p99 under {bound}: {}.", rates.join(", "))
    }

    pub fn text(&self) -> String {
        let section = |(experiment, records): (Experiment, Vec<_>)| {
            let text = format!("{}\n{}", experiment.title(), table::aligned(&self.rows(&records)));
            if experiment == Experiment::Rate { text + &self.highest_rate() + "\n" } else { text }
        };
        self.experiments().into_iter().map(section).collect::<Vec<_>>().join("\n")
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        write(&folder.join("results.json"), &serde_json::to_string(self)?)?;
        write(&folder.join("report.html"), &report::page(self).into_string())?;
        let mut csv = csv::Writer::from_path(folder.join("results.csv"))?;
        let keys = ["experiment", "case", "run", "rate", "reports", "unanswered", "results"];
        csv.write_record(keys.into_iter().chain(columns().map(|column| column.key)))?;
        for Record { experiment, case, run, rate, outcome } in &self.trials {
            let figures: Vec<_> = columns().map(|column| (column.of)(outcome)).collect();
            csv.serialize((experiment, case, run, rate, counts(outcome), figures))?;
        }
        Ok(csv.flush()?)
    }
}

fn counts(outcome: &Outcome) -> [String; 3] {
    let Outcome { latencies, unanswered, results, .. } = outcome;
    [latencies.len().to_string(), unanswered.to_string(), results.to_string()]
}
