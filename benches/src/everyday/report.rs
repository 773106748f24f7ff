//! The outcomes on one input, as a table with the worst ratio first, and against the targets.

use crate::contest::{Outcome, Usage};
use crate::figure::{Figure, Target};
use crate::statistics::Unit::{Bytes, Seconds, Times};
use crate::statistics::geometric_mean;

/// The targets hold from this many rows on. Below it, much of a run is the program's start.
const LARGE: u64 = 1_000_000;
/// The case that is held against Polars.
const GROUPED_SUM: &str = "sum-csv";

impl Outcome {
    pub fn to_duckdb(&self) -> f64 {
        self.embedded.cpu / self.duckdb.cpu
    }

    fn to_polars(&self) -> Option<f64> {
        Some(self.embedded.cpu / self.polars?.cpu)
    }

    fn network_to_embedded(&self) -> Option<f64> {
        Some(self.network?.cpu / self.embedded.cpu)
    }

    fn cells(&self) -> Vec<String> {
        let Self { name, embedded, network, duckdb, polars } = self;
        let bound = |usage: &Usage, text| if usage.stopped { format!("> {text}") } else { text };
        let mut cells = vec![
            name.clone(),
            bound(embedded, Times.show(self.to_duckdb())),
            self.to_polars().map_or(String::new(), |ratio| bound(embedded, Times.show(ratio))),
        ];
        let sides = [Some(embedded), Some(duckdb), polars.as_ref()];
        let cpu = sides.map(|side| side.map(|usage| bound(usage, Seconds.show(usage.cpu))));
        let peaks = sides.map(|side| side.map(|usage| bound(usage, Bytes.show(usage.peak))));
        cells.extend(cpu.into_iter().chain(peaks).map(Option::unwrap_or_default));
        if let Some((network, ratio)) = network.zip(self.network_to_embedded()) {
            let cpu = format!("{} ({})", Seconds.show(network.cpu), Times.show(ratio));
            cells.extend([cpu, Bytes.show(network.peak)].map(|text| bound(&network, text)));
        }
        cells
    }
}

pub fn rows(outcomes: &[Outcome]) -> Vec<Vec<String>> {
    let mut header = vec!["Case", "To DuckDB", "To Polars", "Eywa CPU", "DuckDB CPU", "Polars CPU"];
    header.extend(["Eywa peak", "DuckDB peak", "Polars peak"]);
    if outcomes.iter().any(|outcome| outcome.network.is_some()) {
        header.extend(["Network CPU", "Network peak"]);
    }
    let header = header.into_iter().map(String::from).collect();
    [header].into_iter().chain(outcomes.iter().map(Outcome::cells)).collect()
}

pub fn figures(outcomes: &[Outcome], rows: u64) -> Vec<Figure> {
    let mut figures = Vec::new();
    let mut add = |what: &str, ratio: Option<f64>, most: Option<f64>| {
        let Some(ratio) = ratio else { return };
        let figure = Figure::new(what, ratio, Times).named(&format!("{rows} rows"));
        figures.push(match most {
            Some(most) if rows >= LARGE => figure.target(Target::AtMost(most)),
            _ => figure,
        });
    };
    let worst = |ratios: &[f64]| ratios.iter().copied().reduce(f64::max);
    let duckdb: Vec<_> = outcomes.iter().map(Outcome::to_duckdb).collect();
    let polars: Vec<_> = outcomes.iter().filter_map(Outcome::to_polars).collect();
    let network: Vec<_> = outcomes.iter().filter_map(Outcome::network_to_embedded).collect();
    let sum = outcomes.iter().find(|outcome| outcome.name == GROUPED_SUM);
    add("CPU to DuckDB's, geometric mean", geometric_mean(&duckdb), Some(0.6));
    add("CPU to DuckDB's, worst case", worst(&duckdb), Some(1.2));
    add("CPU to Polars's, geometric mean", geometric_mean(&polars), None);
    add("CPU to Polars's, grouped sum from CSV", sum.and_then(Outcome::to_polars), Some(1.0));
    add("CPU over the network to embedded, geometric mean", geometric_mean(&network), None);
    add("CPU over the network to embedded, worst case", worst(&network), Some(1.5));
    figures
}
