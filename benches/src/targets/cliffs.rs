//! Queries whose cost can grow with the width of their window, though their results do not.

use super::Bench;
use crate::figure::{Figure, Target};
use crate::results::{Format, Results, Rules};
use crate::roads::{START, civil};
use crate::statistics::Unit::Seconds;
use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::fmt::Write;
use std::path::PathBuf;

const NODE: &str = r#"[[stream]]
iri = "series"
file = "series.csv"
mapping = "series.ttl"
time = "at"
columns = { at = "dateTime", value = "integer" }
"#;
const MAPPING: &str = r#"@prefix : <eywa://local/> .
@prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .

[] :at "series.at"^^s2sml:literalMap ; :value "series.value"^^s2sml:literalMap .
"#;
const ROWS: &str = "WINDOW :w { ?r :at ?at ; :value ?value }";

/// A row a second. Most values are from 10 to 19, and one in 100 is a spike.
struct Series(Vec<u64>);

/// A result, and the second at which it is reported.
type Expected = Vec<(usize, Value)>;

struct Cliff {
    what: &'static str,
    /// The narrow window's range in seconds.
    range: usize,
    query: fn(usize) -> String,
    expected: fn(&Series, usize) -> Result<Expected>,
}

const CLIFFS: [Cliff; 4] = [
    Cliff {
        what: "The sum of the rows since NOW() - 10 s",
        range: 20,
        query: |range| {
            format!(
                "PREFIX xsd: <http://www.w3.org/2001/XMLSchema#>
SELECT (SUM(?value) AS ?sum) FROM NAMED WINDOW :w ON :series [RANGE {range}s]
WHERE {{ {ROWS} FILTER(?at > NOW() - \"PT10S\"^^xsd:dayTimeDuration) }}"
            )
        },
        expected: |series, _| Ok(series.changes(10, |held| Some(json!({ "sum": sum(held) })))),
    },
    Cliff {
        what: "The rows above three times the sliding mean",
        range: 20,
        query: |range| {
            format!(
                "SELECT ISTREAM ?at ?value FROM NAMED WINDOW :w ON :series [RANGE {range}s]
WHERE {{
  {ROWS}
  {{ SELECT (AVG(?v + 0e0) AS ?mean) {{ WINDOW :w {{ ?other :value ?v }} }} }}
  FILTER(?value > 3 * ?mean)
}}"
            )
        },
        expected: Series::spikes,
    },
    Cliff {
        what: "The sliding median, by OFFSET",
        range: 20,
        query: |range| {
            format!(
                "SELECT ?value FROM NAMED WINDOW :w ON :series [RANGE {range}s]
WHERE {{ {ROWS} }} ORDER BY DESC(?value) LIMIT 1 OFFSET {}",
                range / 2
            )
        },
        expected: |series, range| {
            Ok(series.changes(range, |held| {
                let mut held = (held.len() > range / 2).then(|| held.to_vec())?;
                let (_, median, _) = held.select_nth_unstable_by_key(range / 2, |v| Reverse(*v));
                Some(json!({ "value": median }))
            }))
        },
    },
    Cliff {
        what: "GROUP_CONCAT in a tumbling window",
        range: 100,
        query: |range| {
            format!(
                "SELECT (GROUP_CONCAT(STR(?at)) AS ?all)
FROM NAMED WINDOW :w ON :series [RANGE {range}s STEP {range}s] WHERE {{ {ROWS} }}"
            )
        },
        expected: Series::concatenated,
    },
];

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let series = Series::new(bench.size(50_000, 500));
    let node = series.write(bench)?;
    let times = bench.size(100, 2);
    let cpu = |(number, cliff): (usize, &Cliff), range| -> Result<f64> {
        let mut lines = String::new();
        for (second, result) in (cliff.expected)(&series, range)? {
            writeln!(lines, "{}", json!({ "time": time(second)?, "bindings": [result] }))?;
        }
        let expected = Results::read(lines.as_bytes(), Format::Json, Rules::default())?;
        let query = bench.query(&format!("cliff-{number}-{range}s"), &(cliff.query)(range))?;
        let cost = bench.cost(bench.lab.embedded(&[query], &node, "json")?, |run| {
            Results::read(run.output()?, Format::Json, Rules::default())?.check(&expected)
        });
        Ok(cost?.cpu)
    };
    let compare = |numbered @ (_, Cliff { what, range, .. }): (usize, &Cliff)| {
        let what = format!("{what}, over {} s, CPU", range * times);
        Ok(Figure::new(what, cpu(numbered, range * times)?, Seconds)
            .beside(format!("over {range} s"), cpu(numbered, *range)?)
            .target(Target::AtMostTimes(3.0)))
    };
    CLIFFS.iter().enumerate().map(compare).collect()
}

impl Series {
    fn new(rows: usize) -> Self {
        let mut random = Rng::with_seed(0);
        let value =
            |_| if random.u8(..100) == 0 { random.u64(40..200) } else { random.u64(10..20) };
        Self((0..rows).map(value).collect())
    }

    fn write(&self, bench: &Bench) -> Result<PathBuf> {
        let mut text = String::from("at,value\n");
        for (second, value) in self.0.iter().enumerate() {
            writeln!(text, "{},{value}", time(second)?)?;
        }
        bench.lab.write("series.csv", &text)?;
        bench.lab.write("series.ttl", MAPPING)?;
        bench.lab.write("series.toml", NODE)
    }

    /// Each instant of a window with no step, with the numbers of the rows that it holds then.
    fn windows(&self, range: usize) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> {
        let rows = self.0.len();
        (0..rows + range).map(move |now| (now, (now + 1).saturating_sub(range)..rows.min(now + 1)))
    }

    /// What a query reports that has at most one result at each instant.
    fn changes(&self, range: usize, result: impl Fn(&[u64]) -> Option<Value>) -> Expected {
        let results = self.windows(range).map(|(now, held)| (now, result(&self.0[held])));
        let mut results: Vec<_> = results.collect();
        results.dedup_by(|(_, next), (_, previous)| next == previous);
        results.into_iter().filter_map(|(now, result)| Some((now, result?))).collect()
    }

    fn spikes(&self, range: usize) -> Result<Expected> {
        let (mut expected, mut before) = (Vec::new(), Vec::new());
        for (now, held) in self.windows(range) {
            let mean = sum(&self.0[held.clone()]) as f64 / held.len() as f64;
            let above: Vec<_> = held.filter(|row| self.0[*row] as f64 > 3.0 * mean).collect();
            for row in above.iter().filter(|row| !before.contains(*row)) {
                expected.push((now, json!({ "at": time(*row)?, "value": self.0[*row] })));
            }
            before = above;
        }
        Ok(expected)
    }

    fn concatenated(&self, range: usize) -> Result<Expected> {
        let seconds: Vec<_> = (0..self.0.len()).collect();
        let closing =
            |second: usize| (START as usize + second + 1).next_multiple_of(range) - START as usize;
        let window = |held: &[usize]| {
            let times = held.iter().copied().map(time).collect::<Result<Vec<_>>>()?;
            Ok((closing(held[0]), json!({ "all": times.join(" ") })))
        };
        seconds.chunk_by(|a, b| closing(*a) == closing(*b)).map(window).collect()
    }
}

fn sum(values: &[u64]) -> u64 {
    values.iter().sum()
}

fn time(second: usize) -> Result<String> {
    Ok(format!("{}Z", civil(START + second as u64)?))
}
