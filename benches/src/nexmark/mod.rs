//! `eywa-bench nexmark`: Nexmark's queries, checked against DuckDB and timed beside Flink.

mod flink;

use crate::contest::{Case, Contest, ContestOptions, Data, FailedCases, Outcome};
use crate::figure::{self, Figure, Target};
use crate::lab::{Lab, LabOptions};
use crate::statistics::Unit::{Bytes, RowsPerSecond, Times};
use crate::statistics::geometric_mean;
use crate::table;
use anyhow::{Context, Result};
use flink::{Flink, FlinkUsage};
use std::io::Write;
use std::path::PathBuf;

/// The input of `--quick`, and the one on which Flink is checked and warmed up.
const FEW_EVENTS: u64 = 30_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// How many people, auctions and bids there are in all
    #[arg(long = "events", value_name = "N", default_value_t = 1_000_000)]
    rows: u64,
    /// Also run Flink, whose jars are in this folder
    #[arg(long, value_name = "FOLDER", conflicts_with = "quick")]
    flink: Option<PathBuf>,
    /// Print the tables as Markdown
    #[arg(long)]
    markdown: bool,
    #[command(flatten)]
    options: ContestOptions,
    #[command(flatten)]
    lab: LabOptions,
}

/// One query's figures. Rates are in events for each CPU second.
struct Standing {
    printed: Outcome,
    printed_rate: f64,
    /// With the results made and thrown away, as is usual for Nexmark.
    rate: f64,
    is_bounded: bool,
    flink: Option<FlinkUsage>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let (lab, options) = (Lab::new(self.lab)?, self.options);
        let flink = self.flink.map(|jars| Flink::new(&lab, &jars)).transpose()?;
        let few = Data { rows: FEW_EVENTS, seed: options.seed };
        let data = if options.quick { few } else { Data { rows: self.rows, ..few } };
        let measure = |case: &Case| {
            let contest = Contest::new(&lab, &options, case, data)?;
            let (printed, events) = (contest.run()?, data.rows as f64);
            let cpu =
                if printed.stopped() { printed.embedded.cpu } else { contest.unprinted()?.cpu };
            let beside = |(flink, query): (&Flink, &String)| {
                let small = Contest::new(&lab, &options, case, few)?;
                flink.run(query, &small, &contest).context("Flink")
            };
            Ok(Standing {
                printed_rate: events / printed.embedded.cpu,
                printed,
                rate: events / cpu,
                is_bounded: case.bounded,
                flink: flink.as_ref().zip(case.flink.as_ref()).map(beside).transpose()?,
            })
        };
        let mut failed = FailedCases::default();
        let standings = failed.measure(&options.cases("nexmark")?, data, measure)?;
        let header = ["Query", "Eywa", "Printed", "Flink", "Ratio", "Eywa's peak", "Flink's peak"];
        let rows = [header.map(String::from).to_vec()].into_iter();
        let rows: Vec<_> = rows.chain(standings.iter().map(Standing::cells)).collect();
        write!(std::io::stdout(), "{}", table::show(&rows, self.markdown))?;
        if flink.is_some() {
            write!(std::io::stdout(), "\n{}", figure::table(&figures(&standings), self.markdown))?;
        }
        failed.check()
    }
}

impl Standing {
    fn to_flink(&self) -> Option<f64> {
        Some(self.rate / self.flink.as_ref()?.events_per_cpu_second)
    }

    fn cells(&self) -> Vec<String> {
        let flink = self.flink.as_ref();
        let figures = [
            (RowsPerSecond, Some(self.rate)),
            (RowsPerSecond, Some(self.printed_rate)),
            (RowsPerSecond, flink.map(|flink| flink.events_per_cpu_second)),
            (Times, self.to_flink()),
            (Bytes, Some(self.printed.embedded.peak)),
            (Bytes, flink.map(|flink| flink.peak)),
        ];
        let cells = figures.map(|(unit, value)| value.map(|value| unit.show(value)));
        [self.printed.name.clone()]
            .into_iter()
            .chain(cells.map(Option::unwrap_or_default))
            .collect()
    }
}

impl AsRef<Outcome> for Standing {
    fn as_ref(&self) -> &Outcome {
        &self.printed
    }
}

fn figures(standings: &[Standing]) -> Vec<Figure> {
    let rates: Vec<_> = standings.iter().filter_map(Standing::to_flink).collect();
    let bounded = standings.iter().filter(|standing| standing.is_bounded);
    let peaks =
        bounded.filter_map(|own| Some(own.printed.embedded.peak / own.flink.as_ref()?.peak));
    let (mean, worst) = (geometric_mean(&rates), rates.into_iter().reduce(f64::min));
    let figures = [
        ("Events for each CPU second to Flink's, geometric mean", mean, Target::AtLeast(10.0)),
        ("Events for each CPU second to Flink's, worst query", worst, Target::AtLeast(3.0)),
        ("Peak to Flink's, worst with bounded state", peaks.reduce(f64::max), Target::AtMost(0.1)),
    ];
    let figure = |(what, ratio, target): (_, Option<f64>, _)| {
        Some(Figure::new(what, ratio?, Times).named("nexmark").target(target))
    };
    figures.into_iter().filter_map(figure).collect()
}
