//! Which trials each experiment consists of.

use super::record::Record;
use crate::city::{City, Query};
use crate::lab::Lab;
use crate::live::{Play, Trial, Venue};
use crate::statistics::Unit;
use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use serde::Serialize;
use std::time::Duration;

/// A rate is sustained if the p99 latency stays below this many seconds.
pub const SUSTAINED: f64 = 0.1;
/// The bounds of the search for the highest rate, and how often it halves them on a log scale.
const SEARCH: (f64, f64, usize) = (100.0, 1e6, 6);
const LONGEST_SEARCH_TRIAL: Duration = Duration::from_secs(10);
/// A projection, a join with graphs, and an aggregate.
const COMPARED: [u8; 3] = [1, 5, 12];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Experiment {
    /// Each query's latency and memory over time
    Queries,
    /// One against many copies of Q5
    Copies,
    /// Q10 with 2, 5 and 8 streams
    Streams,
    /// A single node against the fog at each push-down level
    Placement,
    /// Each query on the reference evaluator
    Reference,
    /// The highest rate that is sustained
    Rate,
}

pub struct Plan<'a> {
    pub lab: &'a Lab,
    pub city: &'a City,
    pub play: Play,
    pub venue: Venue,
    pub queries: Vec<u8>,
    pub duration: Duration,
    pub copies: usize,
}

impl Experiment {
    /// Sources that run elsewhere keep their rate.
    pub fn runs_in(self, venue: &Venue) -> bool {
        self != Self::Rate || matches!(venue, Venue::Fog)
    }
}

impl Plan<'_> {
    /// Adds each trial as it ends, and stops at the first that fails.
    pub fn run(&self, experiments: &[Experiment], runs: u16, to: &mut Vec<Record>) -> Result<()> {
        let mut trials = Vec::new();
        for &experiment in experiments {
            ensure!(experiment.runs_in(&self.venue), "`rate` needs its own sources: drop --broker");
            trials.extend(self.trials(experiment)?.into_iter().map(|trial| (experiment, trial)));
        }
        let search = if experiments.contains(&Experiment::Rate) { SEARCH.2 } else { 0 };
        let progress = crate::progress((trials.len() + search) * usize::from(runs));
        for run in 1..=runs {
            for (experiment, (case, trial)) in &trials {
                to.push(self.measure(*experiment, case, run, trial, &progress)?);
            }
            let (mut low, mut high, _) = SEARCH;
            for _ in 0..search {
                let rate = (low * high).sqrt();
                let (case, trial) = self.at_rate(rate)?;
                let record = self.measure(Experiment::Rate, &case, run, &trial, &progress)?;
                *(if record.is_sustained() { &mut low } else { &mut high }) = rate;
                to.push(record);
            }
        }
        progress.finish_and_clear();
        Ok(())
    }

    fn measure(
        &self,
        experiment: Experiment,
        case: &str,
        run: u16,
        trial: &Trial,
        progress: &ProgressBar,
    ) -> Result<Record> {
        let name = format!("{}: {case}", experiment.title());
        progress.set_message(name.clone());
        let outcome = trial.run(self.lab, self.city).context(match self.venue {
            Venue::Elsewhere { .. } => {
                format!("{name} (--data, --rate and --sources must be as for `eywa-bench sources`)")
            }
            _ => name,
        })?;
        progress.inc(1);
        Ok(Record { experiment, case: case.into(), run, rate: trial.play.rate(), outcome })
    }

    fn trial(&self, queries: Vec<Query>) -> Trial {
        Trial { venue: self.venue.clone(), ..Trial::new(queries, self.play, self.duration) }
    }

    fn alone(&self, query: Query) -> (String, Trial) {
        (query.name.clone(), self.trial(vec![query]))
    }

    fn each(&self, numbers: &[u8]) -> Result<Vec<(String, Trial)>> {
        numbers.iter().map(|number| Ok(self.alone(self.city.query(*number)?))).collect()
    }

    /// The trials that are known beforehand, each with the name of its case.
    fn trials(&self, experiment: Experiment) -> Result<Vec<(String, Trial)>> {
        Ok(match experiment {
            Experiment::Queries => self.each(&self.queries)?,
            Experiment::Copies => {
                let q5 = self.city.query(5)?;
                [1, self.copies].map(|n| (format!("{n} × Q5"), self.trial(q5.copies(n)))).into()
            }
            Experiment::Streams => {
                let over = |n| self.trial(vec![self.city.pollution_query(n)]);
                [2, 5, 8].map(|n| (format!("{n} streams"), over(n))).into()
            }
            Experiment::Placement => {
                let usual: Vec<_> =
                    COMPARED.into_iter().filter(|n| self.queries.contains(n)).collect();
                let chosen = if self.queries.len() > COMPARED.len() && !usual.is_empty() {
                    &usual
                } else {
                    &self.queries
                };
                self.each(chosen)?.into_iter().flat_map(placements).collect()
            }
            Experiment::Reference => {
                let mut trials = self.each(&self.queries)?;
                for (_, trial) in &mut trials {
                    (trial.options, trial.may_fall_behind) = (vec!["--engine", "reference"], true);
                }
                trials
            }
            Experiment::Rate => Vec::new(),
        })
    }

    /// The first of the queries, at another rate.
    fn at_rate(&self, rate: f64) -> Result<(String, Trial)> {
        let first = self.queries.first().context("no query is chosen")?;
        let (name, trial) = self.alone(self.city.query(*first)?);
        let play = Play { sources: self.play.sources, ..Play::at(rate) };
        let duration = self.duration.min(LONGEST_SEARCH_TRIAL);
        let case = format!("{name} at {}", Unit::RowsPerSecond.show(play.rate()));
        Ok((case, Trial { play, duration, may_fall_behind: true, ..trial }))
    }
}

fn placements((name, trial): (String, Trial)) -> Vec<(String, Trial)> {
    let play = Play { sources: 1, ..trial.play };
    let single = Trial { venue: Venue::SingleNode, play, ..trial.clone() };
    let fog = |level| {
        let options = vec!["--pushdown", level];
        (format!("{name}, push-down {level}"), Trial { options, ..trial.clone() })
    };
    let fog = ["none", "projection", "all"].map(fog);
    [(format!("{name}, single node"), single)].into_iter().chain(fog).collect()
}

impl Experiment {
    pub fn title(self) -> &'static str {
        match self {
            Self::Queries => "Queries",
            Self::Copies => "Copies of a query",
            Self::Streams => "Q10 over more streams",
            Self::Placement => "Single node and fog",
            Self::Reference => "Reference evaluator",
            Self::Rate => "Highest sustained rate",
        }
    }
}
