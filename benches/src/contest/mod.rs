//! A query in Eywa beside the same query in other programs, on the same generated files.

mod auctions;
mod case;
mod data;
mod formats;
mod run;

pub use case::{Case, Entry};
pub use data::Data;
pub use run::{Contest, Outcome, Usage};

use crate::lab;
use anyhow::{Result, ensure};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Which cases are run, and how.
#[derive(clap::Args)]
pub struct ContestOptions {
    /// The cases to run [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// What the data is generated from
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// Run each case once on a tiny input, to check the answers only
    #[arg(long, conflicts_with_all = ["rows", "runs"])]
    pub quick: bool,
    /// How often each side runs. The least CPU time counts
    #[arg(long, value_name = "N", default_value = "3")]
    runs: NonZero<usize>,
    /// Leave out the runs over the network
    #[arg(long)]
    embedded: bool,
    /// Take the peers' results and times from --dir, and run them only where it has none
    #[arg(long, requires = "dir")]
    cached: bool,
    /// Stop a run of Eywa after this many seconds, and count its case as failed
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    limit: u64,
    /// A Python that has the packages duckdb and polars
    #[arg(long, value_name = "PROGRAM", default_value = "python3")]
    python: PathBuf,
    /// The folder with `cases` and `inputs` [default: the one in Eywa's sources]
    #[arg(long, value_name = "FOLDER")]
    cases: Option<PathBuf>,
}

/// The cases that gave a wrong answer or an error. They do not keep the others from running.
#[derive(Default)]
pub struct FailedCases(Vec<String>);

impl ContestOptions {
    pub fn runs(&self) -> usize {
        if self.quick { 1 } else { self.runs.get() }
    }

    /// The chosen cases, by default from the folder of this name in the sources.
    pub fn cases(&self, suite: &str) -> Result<Vec<Case>> {
        let in_sources = Path::new(env!("CARGO_MANIFEST_DIR")).join(suite);
        Case::select(self.cases.as_ref().unwrap_or(&in_sources), &self.names)
    }
}

impl FailedCases {
    /// Measures each case on one input, and gives the outcomes of those that did not fail.
    pub fn measure<T: AsRef<Outcome>>(
        &mut self,
        cases: &[Case],
        data: Data,
        mut measure: impl FnMut(&Case) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (mut outcomes, progress) = (Vec::new(), crate::progress(cases.len()));
        for case in cases {
            let label = format!("{} on {} rows", case.name, data.rows);
            progress.set_message(label.clone());
            match measure(case) {
                Ok(outcome) => {
                    let is_stopped = outcome.as_ref().stopped();
                    self.0.extend(is_stopped.then(|| format!("{label} (stopped by --limit)")));
                    outcomes.push(outcome);
                }
                Err(error) => {
                    lab::pause(Duration::ZERO)?;
                    progress.suspend(|| eprintln!("error: {label}: {error:#}"));
                    self.0.push(label);
                }
            }
            progress.inc(1);
        }
        progress.finish_and_clear();
        Ok(outcomes)
    }

    pub fn check(self) -> Result<()> {
        ensure!(self.0.is_empty(), "these failed: {}", self.0.join(", "));
        Ok(())
    }
}
