//! `eywa-bench everyday`: many ordinary queries, from text in to text out, beside DuckDB and
//! Polars. There are enough of them that the engine cannot be tuned to each.
//!
//! A wrong answer fails the run. A target that is missed is only shown.

mod case;
mod contest;
mod data;
mod formats;
mod report;

use crate::lab::{self, Lab, LabOptions};
use crate::{figure, table};
use anyhow::{Result, ensure};
use case::Case;
use contest::{Contest, Outcome};
use data::Data;
use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

const QUICK_ROWS: u64 = 5000;

#[derive(clap::Args)]
pub struct Arguments {
    /// The cases to run [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The sizes of the inputs
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "10000,1000000")]
    rows: Vec<u64>,
    /// What the data is generated from
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Print the tables as Markdown
    #[arg(long)]
    markdown: bool,
    /// Also write the figures to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    lab: LabOptions,
}

/// How each case is run.
#[derive(clap::Args)]
struct Options {
    /// Run each case once on a tiny input, to check the answers only
    #[arg(long, conflicts_with_all = ["rows", "runs"])]
    quick: bool,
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
    /// The folder with `cases` and `inputs` [default: benches/everyday in the sources]
    #[arg(long, value_name = "FOLDER", hide_default_value = true)]
    #[arg(default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/everyday"))]
    cases: PathBuf,
}

impl Options {
    fn runs(&self) -> usize {
        if self.quick { 1 } else { self.runs.get() }
    }
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let (lab, options) = (Lab::new(self.lab)?, self.options);
        let cases = Case::select(&options.cases, &self.names)?;
        let sizes = if options.quick { vec![QUICK_ROWS] } else { self.rows };
        let (mut inputs, mut failed) = (Vec::new(), Vec::new());
        for rows in sizes {
            let data = Data { rows, seed: self.seed };
            let outcomes = measure(&lab, &options, &cases, data, &mut failed)?;
            let figures = report::figures(&outcomes, rows);
            let each = table::show(&report::rows(&outcomes), self.markdown);
            writeln!(std::io::stdout(), "{each}\n{}", figure::table(&figures, self.markdown))?;
            inputs.push(serde_json::json!({ "rows": rows, "cases": outcomes, "figures": figures }));
        }
        if let Some(path) = self.json {
            let json = serde_json::json!({
                "version": 1, "hardware": lab::hardware(), "seed": self.seed, "inputs": inputs,
            });
            lab::write(&path, &format!("{json:#}\n"))?;
        }
        ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
        Ok(())
    }
}

/// Runs every case on one input, and gives the outcomes with the worst first.
fn measure(
    lab: &Lab,
    options: &Options,
    cases: &[Case],
    data: Data,
    failed: &mut Vec<String>,
) -> Result<Vec<Outcome>> {
    let (mut outcomes, progress) = (Vec::new(), crate::progress(cases.len()));
    for case in cases {
        let label = format!("{} on {} rows", case.name, data.rows);
        progress.set_message(label.clone());
        match Contest::new(lab, options, case, data).and_then(|contest| contest.run()) {
            Ok(outcome) => {
                failed.extend(outcome.stopped().then(|| format!("{label} (stopped by --limit)")));
                outcomes.push(outcome);
            }
            Err(error) => {
                lab::pause(Duration::ZERO)?;
                progress.suspend(|| eprintln!("error: {label}: {error:#}"));
                failed.push(label);
            }
        }
        progress.inc(1);
    }
    progress.finish_and_clear();
    outcomes.sort_by(|a, b| b.to_duckdb().total_cmp(&a.to_duckdb()));
    Ok(outcomes)
}
