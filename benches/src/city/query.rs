//! The texts of queries over CityBench's streams. They are written for one row a second.

use crate::lab::Lab;
use anyhow::Result;
use regex::{Captures, Regex};
use std::path::PathBuf;
use std::sync::LazyLock;

pub(super) const PREFIXES: &str = "\
PREFIX ssn: <http://purl.oclc.org/NET/ssnx/ssn#>
PREFIX sao: <http://purl.oclc.org/NET/sao/>
PREFIX ct: <http://www.insight-centre.org/citytraffic#>
PREFIX ns: <http://www.insight-centre.org/dataset/SampleEventService#>
";

static RANGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"RANGE PT([0-9]{1,6})S").expect("the pattern is well formed"));

#[derive(Clone)]
pub struct Query {
    pub name: String,
    pub text: String,
}

impl Query {
    /// One of a family of queries on one road, in which no two have the same filter.
    pub fn numbered(number: usize) -> Self {
        let (function, range) = (["SUM", "AVG", "MIN", "MAX"][number % 4], 3 + number % 7);
        let text = format!(
            "{PREFIXES}
SELECT RSTREAM ({function}(?speed) AS ?result)
FROM NAMED WINDOW :road ON ns:AarhusTrafficData158505 [RANGE PT{range}S]
WHERE {{
  WINDOW :road {{ [] ssn:observedProperty [ a ct:AvgSpeed ] ; sao:hasValue ?speed }}
  FILTER (?speed < 200.{number:06})
}}"
        );
        Self { name: format!("speed-{number}"), text }
    }

    pub(super) fn pollution<'a>(streams: impl Iterator<Item = &'a str>) -> Self {
        let [mut variables, mut windows, mut patterns] = [const { String::new() }; 3];
        let mut n = 0;
        for stream in streams {
            n += 1;
            variables += &format!(" ?lat{n} ?lon{n} ?index{n}");
            windows += &format!("FROM NAMED WINDOW :air{n} ON ns:{stream} [RANGE PT3S]\n");
            patterns += &format!(
                "  GRAPH ns:SensorRepository {{
    ?kind{n} ssn:isPropertyOf [ ct:hasStartLatitude ?lat{n} ; ct:hasStartLongitude ?lon{n} ] }}
  WINDOW :air{n} {{ [] ssn:observedProperty ?kind{n} ; sao:hasValue ?index{n} . ?kind{n} a ct:API }}
"
            );
        }
        let from = format!("{windows}FROM NAMED ns:SensorRepository");
        let text = format!("{PREFIXES}\nSELECT{variables}\n{from}\nWHERE {{\n{patterns}}}\n");
        Self { name: format!("Q10-{n}"), text }
    }

    pub(super) fn reporting_all(self) -> Self {
        let header = format!("\nREGISTER RSTREAM <{}> AS", self.name);
        self.replace("\nSELECT", &format!("{header} SELECT"))
            .replace("\nASK", &format!("{header} ASK"))
    }

    pub(super) fn replace(self, old: &str, new: &str) -> Self {
        Self { text: self.text.replace(old, new), ..self }
    }

    pub fn copies(&self, copies: usize) -> Vec<Self> {
        let copy = |copy| Self { name: format!("{}-copy-{copy}", self.name), ..self.clone() };
        (1..=copies).map(copy).collect()
    }

    pub(super) fn reads(&self, name: &str) -> bool {
        self.text.split_whitespace().any(|word| word.strip_prefix("ns:") == Some(name))
    }

    /// The rows in its widest window.
    pub fn widest(&self) -> i64 {
        RANGE.captures_iter(&self.text).map(|range| seconds(&range)).max().unwrap_or(0)
    }

    /// The same for one row in each `period` microseconds: its windows hold as many rows as before.
    pub fn scaled(&self, period: f64) -> Self {
        let scale = |range: &Captures| {
            let micros = (seconds(range) as f64 * period).round() as i64;
            format!("RANGE PT{}.{:06}S", micros / 1_000_000, micros % 1_000_000)
        };
        Self { name: self.name.clone(), text: RANGE.replace_all(&self.text, scale).into_owned() }
    }

    pub fn write(&self, lab: &Lab, folder: &str) -> Result<PathBuf> {
        lab.write(&format!("{folder}/{}.rq", self.name), &self.text)
    }

    pub fn parse(&self) -> Result<eywa_syntax::Query> {
        Ok(eywa_syntax::parse_query(&self.text, &self.name)?)
    }
}

fn seconds(range: &Captures) -> i64 {
    range[1].parse().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scaled_windows_hold_as_many_rows() {
        let query = Query { name: "q".into(), text: "[RANGE PT20S] [RANGE PT3S]".into() };
        assert_eq!(query.widest(), 20);
        assert_eq!(query.scaled(100_000.0).text, "[RANGE PT2.000000S] [RANGE PT0.300000S]");
    }
}
