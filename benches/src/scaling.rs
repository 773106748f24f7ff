//! `eywa-bench scaling`: everyday queries on all cores beside one core, checked against DuckDB.

use crate::contest::{Contest, ContestOptions, Data};
use crate::lab::{self, Lab, LabOptions};
use crate::statistics::Unit::{Bytes, RowsPerSecond, Times};
use crate::table;
use anyhow::{Context, Result, ensure};
use std::io::Write;

/// The input of `--quick`.
const FEW_ROWS: u64 = 20_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// How many rows the large files have
    #[arg(long, value_name = "N", default_value_t = 4_000_000)]
    rows: u64,
    /// Print the table as Markdown
    #[arg(long)]
    markdown: bool,
    #[command(flatten)]
    options: ContestOptions,
    #[command(flatten)]
    lab: LabOptions,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let (lab, options, cores) = (Lab::new(self.lab)?, self.options, lab::cores()?);
        ensure!(cores.len() > 1, "this needs two cores or more");
        let data =
            Data { rows: if options.quick { FEW_ROWS } else { self.rows }, seed: options.seed };
        let all_cores = format!("{} cores", cores.len());
        let header = ["Query", "1 core", &all_cores, "Throughput", "CPU", "Peak on 1", "Peak"];
        let mut rows = vec![header.map(String::from).to_vec()];
        for case in options.cases("everyday")? {
            let contest = Contest::new(&lab, &options, &case, data)?;
            let on = |cores| contest.on_cores(cores).with_context(|| case.name.clone());
            let (one, all) = (on(&cores[..1])?, on(&cores)?);
            rows.push(vec![
                case.name.clone(),
                RowsPerSecond.show(data.rows as f64 / one.wall),
                RowsPerSecond.show(data.rows as f64 / all.wall),
                Times.show(one.wall / all.wall),
                Times.show(all.cpu / one.cpu),
                Bytes.show(one.peak),
                Bytes.show(all.peak),
            ]);
        }
        Ok(write!(std::io::stdout(), "{}", table::show(&rows, self.markdown))?)
    }
}
