//! `eywa-bench everyday`: many ordinary queries, from text in to text out, beside DuckDB and
//! Polars. There are enough of them that the engine cannot be tuned to each.
//!
//! A wrong answer fails the run. A target that is missed is only shown.

mod report;

use crate::contest::{Case, Contest, ContestOptions, Data, FailedCases};
use crate::lab::{self, Lab, LabOptions};
use crate::{figure, table};
use anyhow::Result;
use std::io::Write;
use std::path::PathBuf;

const QUICK_ROWS: u64 = 5000;

#[derive(clap::Args)]
pub struct Arguments {
    /// The sizes of the inputs
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "10000,1000000")]
    rows: Vec<u64>,
    /// Print the tables as Markdown
    #[arg(long)]
    markdown: bool,
    /// Also write the figures to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    options: ContestOptions,
    #[command(flatten)]
    lab: LabOptions,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let (lab, options) = (Lab::new(self.lab)?, self.options);
        let cases = options.cases("everyday")?;
        let sizes = if options.quick { vec![QUICK_ROWS] } else { self.rows };
        let (mut inputs, mut failed) = (Vec::new(), FailedCases::default());
        for rows in sizes {
            let data = Data { rows, seed: options.seed };
            let run = |case: &Case| Contest::new(&lab, &options, case, data)?.run();
            let mut outcomes = failed.measure(&cases, data, run)?;
            outcomes.sort_by(|a, b| b.to_duckdb().total_cmp(&a.to_duckdb()));
            let figures = report::figures(&outcomes, rows);
            let each = table::show(&report::rows(&outcomes), self.markdown);
            writeln!(std::io::stdout(), "{each}\n{}", figure::table(&figures, self.markdown))?;
            inputs.push(serde_json::json!({ "rows": rows, "cases": outcomes, "figures": figures }));
        }
        if let Some(path) = self.json {
            let json = serde_json::json!({
                "version": 1, "hardware": lab::hardware(), "seed": options.seed, "inputs": inputs,
            });
            lab::write(&path, &format!("{json:#}\n"))?;
        }
        failed.check()
    }
}
