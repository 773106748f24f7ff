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
use std::ops::Range;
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
/// The narrow window's range in seconds.
const NARROW: usize = 20;
const ROWS: &str = "WINDOW :w { ?r :at ?at ; :value ?value }";

/// A row a second. Most values are from 10 to 19, and one in 100 is a spike.
struct Series(Vec<u64>);

/// A result, and the second at which it is reported.
type Expected = Vec<(usize, Value)>;

struct Cliff {
    what: &'static str,
    query: fn(usize) -> String,
    expected: fn(&Series, usize) -> Result<Expected>,
}

const CLIFFS: [Cliff; 4] = [
    Cliff {
        what: "The sum of the rows since NOW() - 10 s",
        query: |range| {
            format!(
                "PREFIX xsd: <http://www.w3.org/2001/XMLSchema#>
SELECT (SUM(?value) AS ?sum) FROM NAMED WINDOW :w ON :series [RANGE {range}s]
WHERE {{ {ROWS} FILTER(?at > NOW() - \"PT10S\"^^xsd:dayTimeDuration) }}"
            )
        },
        expected: |series, _| {
            series.changes(10, |held| Ok(Some(json!({ "sum": sum(&series.0[held]) }))))
        },
    },
    Cliff {
        what: "The rows above three times the sliding mean",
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
        query: |range| {
            format!(
                "SELECT ?at ?value FROM NAMED WINDOW :w ON :series [RANGE {range}s]
WHERE {{ {ROWS} }} ORDER BY DESC(?value) ?at LIMIT 1 OFFSET {}",
                range / 2
            )
        },
        expected: Series::medians,
    },
    Cliff {
        what: "A sliding GROUP_CONCAT that HAVING passes once an hour",
        query: |range| {
            format!(
                "SELECT (GROUP_CONCAT(STR(?at)) AS ?all)
FROM NAMED WINDOW :w ON :series [RANGE {range}s] WHERE {{ {ROWS} }}
HAVING (MINUTES(MAX(?at)) = 1 && SECONDS(MAX(?at)) = 0)"
            )
        },
        expected: Series::concatenated,
    },
];

pub fn measure(bench: &Bench) -> Result<Vec<Figure>> {
    let series = Series::new(bench.size(50_000, 500));
    let node = series.write(bench)?;
    let wide = NARROW * bench.size(100, 2);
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
    let compare = |numbered @ (_, Cliff { what, .. }): (usize, &Cliff)| {
        Ok(Figure::new(format!("{what}, over {wide} s, CPU"), cpu(numbered, wide)?, Seconds)
            .beside(format!("over {NARROW} s"), cpu(numbered, NARROW)?)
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
    fn windows(&self, range: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
        let rows = self.0.len();
        (0..rows + range).map(move |now| (now, (now + 1).saturating_sub(range)..rows.min(now + 1)))
    }

    /// What a query reports that has at most one result at each instant.
    fn changes(
        &self,
        range: usize,
        result: impl Fn(Range<usize>) -> Result<Option<Value>>,
    ) -> Result<Expected> {
        let results = self.windows(range).map(|(now, held)| Ok((now, result(held)?)));
        let mut results = results.collect::<Result<Vec<_>>>()?;
        results.dedup_by(|(_, next), (_, previous)| next == previous);
        Ok(results.into_iter().filter_map(|(now, result)| Some((now, result?))).collect())
    }

    fn medians(&self, range: usize) -> Result<Expected> {
        self.changes(range, |held| {
            let mut ranked: Vec<_> = held.map(|row| (Reverse(self.0[row]), row)).collect();
            if ranked.len() <= range / 2 {
                return Ok(None);
            }
            let (_, (Reverse(value), row), _) = ranked.select_nth_unstable(range / 2);
            Ok(Some(json!({ "at": time(*row)?, "value": value })))
        })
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
        self.changes(range, |held| {
            if held.clone().next_back().is_none_or(|newest| newest % 3600 != 60) {
                return Ok(None);
            }
            let times = held.map(time).collect::<Result<Vec<_>>>()?;
            Ok(Some(json!({ "all": times.join(" ") })))
        })
    }
}

fn sum(values: &[u64]) -> u64 {
    values.iter().sum()
}

fn time(second: usize) -> Result<String> {
    Ok(format!("{}Z", civil(START + second as u64)?))
}
