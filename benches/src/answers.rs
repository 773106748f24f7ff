//! Reads what `eywa run` prints, in a form that is small and can be compared.

use crate::lab::Finished;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io::BufRead;
use xxhash_rust::xxh3::xxh3_64;

/// One line of `--format json`.
#[derive(Deserialize)]
pub struct Line<'a> {
    time: jiff::Timestamp,
    /// Empty if only one query runs.
    #[serde(default)]
    pub query: &'a str,
    #[serde(default, borrow)]
    bindings: Vec<&'a RawValue>,
    boolean: Option<&'a RawValue>,
}

/// A bag of results, whatever their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bag {
    pub results: u64,
    digest: u64,
}

/// A report's time in microseconds, and its query.
pub type Key = (i64, String);

/// How many results there were, and the sum of all the numbers in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize)]
pub struct Tally {
    pub results: u64,
    pub sum: u64,
}

impl<'a> Line<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        serde_json::from_str(text).with_context(|| format!("this is no report: {text:.200}"))
    }

    pub fn key(&self) -> Key {
        (self.time.as_microsecond(), self.query.to_owned())
    }

    pub fn bag(&self) -> Bag {
        let mut bag = Bag::default();
        for result in self.bindings.iter().chain(&self.boolean) {
            bag.add(Bag { results: 1, digest: xxh3_64(result.get().as_bytes()) });
        }
        bag
    }

    pub fn numbers(&self) -> Result<Vec<f64>> {
        let mut numbers = Vec::new();
        for result in &self.bindings {
            let cells: BTreeMap<&str, &RawValue> = serde_json::from_str(result.get())?;
            numbers.extend(cells.values().filter_map(|cell| cell.get().parse::<f64>().ok()));
        }
        Ok(numbers)
    }
}

/// The time and the results of a line of one query that has only numbers in its results. It takes
/// a fraction of the time of a JSON parser, which would compete with the programs that are measured.
pub fn report_of_numbers(text: &str) -> Option<(i64, Bag)> {
    let text = text.strip_prefix(r#"{"time":""#)?.strip_suffix("]}\n")?;
    let (time, rest) = text.split_at(memchr::memchr(b'"', text.as_bytes())?);
    let (mut rest, mut bag) = (rest.strip_prefix(r#"","bindings":["#)?.as_bytes(), Bag::default());
    if rest
        .iter()
        .zip(rest.get(1..)?)
        .fold(false, |found, (a, b)| found | ((*a == b':') & (*b == b'"')))
    {
        return None;
    }
    while !rest.is_empty() {
        let (result, later) = rest.split_at(memchr::memchr(b'}', rest)? + 1);
        bag.add(Bag { results: 1, digest: xxh3_64(result) });
        rest = if later.is_empty() { later } else { later.strip_prefix(b",")? };
    }
    Some((time.parse::<jiff::Timestamp>().ok()?.as_microsecond(), bag))
}

impl Bag {
    pub fn add(&mut self, other: Self) {
        self.results += other.results;
        self.digest = self.digest.wrapping_add(other.digest);
    }
}

impl Tally {
    pub fn add(&mut self, sum: u64) {
        self.results += 1;
        self.sum += sum;
    }

    /// Of a run with `--format json`. Each report's sum is rounded.
    pub fn of(run: &Finished) -> Result<Self> {
        let mut tally = Self::default();
        for text in run.output()?.lines() {
            let text = text?;
            let line = Line::parse(&text)?;
            tally.results += line.bindings.len() as u64;
            tally.sum += line.numbers()?.iter().sum::<f64>().round() as u64;
        }
        Ok(tally)
    }
}

/// The reports of a run with `--format json`.
pub fn reports(output: impl BufRead) -> Result<BTreeMap<Key, Bag>> {
    let mut reports = BTreeMap::<Key, Bag>::new();
    for text in output.lines() {
        let text = text?;
        let line = Line::parse(&text)?;
        reports.entry(line.key()).or_default().add(line.bag());
    }
    Ok(reports)
}

/// The number of results of each query in a run with `--format count`.
pub fn counts(run: &Finished) -> Result<Vec<u64>> {
    run.text()?.lines().map(count).collect()
}

/// The number of results in one line of `--format count`.
pub fn count(line: &str) -> Result<u64> {
    let count = line.split_once(" result").and_then(|(start, _)| start.rsplit(' ').next());
    count.and_then(|count| count.parse().ok()).context(format!("this is no total: {line}"))
}

pub fn check<T: PartialEq + Debug>(got: T, expected: T) -> Result<()> {
    ensure!(got == expected, "wrong answers: got {got:?}, expected {expected:?}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(lines: &[&str]) -> BTreeMap<Key, Bag> {
        let line = |results| format!(r#"{{"time":"1970-01-01T00:00:01Z","bindings":[{results}]}}"#);
        reports(lines.iter().map(line).collect::<Vec<_>>().join("\n").as_bytes()).unwrap()
    }

    #[test]
    fn a_report_of_numbers_is_read_as_the_parser_reads_it_and_no_other_is() {
        let line = |rest: &str| format!("{{\"time\":\"1970-01-01T00:00:01.5Z\"{rest}}}\n");
        let numbers = line(r#","bindings":[{"a":1,"b":-0.5},{},{"a":true}]"#);
        let parsed = Line::parse(&numbers).unwrap();
        assert_eq!(report_of_numbers(&numbers), Some((1_500_000, parsed.bag())));
        for rest in [
            r#","bindings":[{"a":"},{"}]"#,
            r#","query":"q","bindings":[{"a":1}]"#,
            r#","bindings":[{"a":1}],"removed":[{"a":2}]"#,
        ] {
            assert_eq!(report_of_numbers(&line(rest)), None);
        }
    }

    #[test]
    fn reports_are_equal_as_bags() {
        let (one, two) = (r#"{"n":1}"#, r#"{"n":2}"#);
        assert_eq!(read(&[one, two]), read(&[&format!("{two},{one}")]));
        assert_ne!(read(&[one, one]), read(&[two, two]));
        assert_ne!(read(&[one, one]), read(&[one]));
    }
}
