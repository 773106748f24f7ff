//! Node files and queries for a file of many roads.

use super::{Bench, Cost};
use crate::answers::{Tally, check, counts};
use crate::roads::{Roads, Window};
use anyhow::Result;
use std::path::{Path, PathBuf};

pub const HOURLY: Window = Window::tumbling(3600);

pub const MAPPING: &str = r#"@prefix : <eywa://local/> .
@prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .

[] :road <http://example.org/road/{traffic.REPORT_ID}> ;
    :vehicles "traffic.vehicleCount"^^s2sml:literalMap ;
    :duration "traffic.avgMeasuredTime"^^s2sml:literalMap .
"#;

impl Bench {
    /// A node with the streams `:traffic` and `:twin`, which each read the roads' file.
    pub(super) fn traffic(&self, roads: &Roads) -> Result<PathBuf> {
        roads.file(&self.lab)?;
        self.traffic_in(&roads.name())
    }

    /// The same for the file `name.csv`.
    pub(super) fn traffic_in(&self, name: &str) -> Result<PathBuf> {
        self.lab.write("traffic.ttl", MAPPING)?;
        let stream = |iri| {
            format!(
                r#"[[stream]]
iri = "{iri}"
file = "{name}.csv"
mapping = "traffic.ttl"
time = "TIMESTAMP"
labels = {{ stream = "{iri}" }}
split_by = "REPORT_ID"
columns = {{ REPORT_ID = "integer", vehicleCount = "integer", avgMeasuredTime = "integer" }}
"#
            )
        };
        self.lab.write(&format!("{name}.toml"), &["traffic", "twin"].map(stream).concat())
    }

    pub(super) fn query(&self, name: &str, text: &str) -> Result<PathBuf> {
        self.lab.write(&format!("queries/{name}.rq"), text)
    }

    /// Checks the queries' values once, and then times them with their results only counted.
    pub(super) fn timed(&self, queries: &[PathBuf], node: &Path, expected: Tally) -> Result<Cost> {
        let printed = self.lab.run(&mut self.lab.embedded(queries, node, "json")?)?;
        check(Tally::of(&printed)?, expected)?;
        let counted = self.lab.embedded(queries, node, "count")?;
        self.cost(counted, |run| check(counts(run)?.iter().sum(), expected.results))
    }
}

/// A query that groups `?vehicles` by road.
pub fn grouped(aggregates: &str, Window { range, step }: Window) -> String {
    let step = step.map(|step| format!(" STEP {step}s")).unwrap_or_default();
    format!(
        "SELECT ?road {aggregates}
FROM NAMED WINDOW :w ON :traffic [RANGE {range}s{step}]
WHERE {{ WINDOW :w {{ [] :road ?road ; :vehicles ?vehicles }} }}
GROUP BY ?road
"
    )
}

pub fn sum(window: Window) -> String {
    grouped("(SUM(?vehicles) AS ?sum)", window)
}

pub fn sums_of(roads: &Roads, window: Window) -> Tally {
    roads.tally(window, |group| Some(group.sum))
}
