//! Printed results as rows of plain values, so that those of two programs can be compared value
//! by value, whatever the format and however each spells numbers and times.

use anyhow::{Context, Result, bail, ensure};
use oxrdf::{GraphName, Term};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;
use std::io::{self, BufRead};

/// How far two sums of doubles may differ, as a share of their size.
const TOLERANCE: f64 = 1e-9;
const NUMBERS: [&str; 3] = ["#integer", "#decimal", "#double"];

/// The formats of `eywa run`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Eywa's reports, or one flat object for each result, as the peers write them.
    #[default]
    Json,
    Jsonl,
    Csv,
    Table,
    Trig,
    Count,
}

/// How strictly results are compared.
#[derive(Clone, Copy, Default)]
pub struct Rules<'a> {
    /// The columns that come from sums of doubles, which depend on the order of adding.
    pub approximate: &'a [String],
    /// Whether the order of the results counts.
    pub ordered: bool,
    /// Whether the times of the reports are left out.
    pub untimed: bool,
}

pub struct Results<'a> {
    rules: Rules<'a>,
    rows: Vec<Row>,
}

/// One result: its exact columns as text, in the order of their names, and its approximate ones.
#[derive(Debug, Default)]
struct Row {
    exact: String,
    approximate: Vec<f64>,
}

#[derive(Clone)]
enum Cell<'a> {
    Number(f64),
    Text(Cow<'a, str>),
    Boolean(bool),
}

type Object<'a> = BTreeMap<&'a str, &'a RawValue>;

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Jsonl => "jsonl",
            Self::Csv => "csv",
            Self::Table => "table",
            Self::Trig => "trig",
            Self::Count => "count",
        }
    }
}

impl<'a> Results<'a> {
    pub fn read(text: impl BufRead, format: Format, rules: Rules<'a>) -> Result<Self> {
        let mut results = Self { rules, rows: Vec::new() };
        match format {
            Format::Json | Format::Jsonl => results.read_json(text),
            Format::Csv => results.read_csv(text),
            Format::Table => results.read_table(text),
            Format::Trig => results.read_trig(text),
            Format::Count => results.read_count(text),
        }?;
        if !rules.ordered {
            results.rows.sort_by(|a, b| {
                let bits = |number: &f64| number.to_bits();
                let (left, right) = (a.approximate.iter(), b.approximate.iter());
                a.exact.cmp(&b.exact).then_with(|| left.map(bits).cmp(right.map(bits)))
            });
        }
        Ok(results)
    }

    /// Fails at the first difference. It also fails if nothing is expected, since a program that
    /// does nothing would pass.
    pub fn check(&self, expected: &Self) -> Result<()> {
        let (count, due) = (self.rows.len(), expected.rows.len());
        ensure!(due > 0, "no results are expected, so nothing is checked: use more rows");
        let mut pairs = self.rows.iter().zip(&expected.rows);
        if let Some((got, wanted)) = pairs.find(|(got, wanted)| !got.matches(wanted)) {
            bail!("wrong answers: got {got}, expected {wanted} ({count} results, {due} expected)");
        }
        ensure!(count == due, "wrong answers: got {count} results, expected {due}");
        Ok(())
    }

    /// Fails unless there are results, and each is one of the `expected`.
    pub fn check_among(&self, expected: &Self) -> Result<()> {
        ensure!(!self.rows.is_empty(), "wrong answers: got no results");
        let known: HashSet<_> = expected.rows.iter().map(|row| &row.exact).collect();
        match self.rows.iter().find(|row| !known.contains(&row.exact)) {
            Some(row) => bail!("wrong answers: {row} is not among those expected"),
            None => Ok(()),
        }
    }

    fn add(&mut self, mut cells: Vec<(&str, Cell)>) -> Result<()> {
        cells.retain(|(name, _)| !self.rules.untimed || *name != "time");
        cells.sort_by_key(|(name, _)| *name);
        let mut row = Row::default();
        for (name, cell) in cells {
            row.exact.push_str(name);
            match cell {
                Cell::Number(number) if self.rules.approximate.iter().any(|own| own == name) => {
                    row.approximate.push(number);
                }
                Cell::Number(number) => write!(row.exact, "={number}")?,
                Cell::Boolean(boolean) => write!(row.exact, "={boolean}")?,
                Cell::Text(text) => row.exact.extend(["=\"", &with_plain_time(&text), "\""]),
            }
            row.exact.push(' ');
        }
        self.rows.push(row);
        Ok(())
    }

    fn read_json(&mut self, text: impl BufRead) -> Result<()> {
        for line in text.lines() {
            let line = line?;
            let mut report: Object =
                serde_json::from_str(&line).with_context(|| format!("in {line:.200}"))?;
            let results: Vec<Object> = match report.remove("bindings").or(report.remove("triples"))
            {
                Some(list) => serde_json::from_str(list.get())?,
                None => vec![Object::new()],
            };
            for result in results {
                let bound = report.iter().chain(&result).filter(|(_, cell)| cell.get() != "null");
                let cells = bound.map(|(name, cell)| Ok((*name, Cell::from_json(cell)?)));
                self.add(cells.collect::<Result<_>>()?)?;
            }
        }
        Ok(())
    }

    fn read_csv(&mut self, text: impl BufRead) -> Result<()> {
        let mut reader = csv::Reader::from_reader(text);
        let header = reader.headers()?.clone();
        for record in reader.records() {
            let record = record?;
            let bound = header.iter().zip(&record).filter(|(_, cell)| !cell.is_empty());
            self.add(bound.map(|(name, cell)| (name, Cell::guess(cell))).collect())?;
        }
        Ok(())
    }

    /// Cells must be bound and have no spaces. Only the first result of a report shows its time.
    fn read_table(&mut self, text: impl BufRead) -> Result<()> {
        let text = io::read_to_string(text)?;
        let (mut header, mut time) = (Vec::new(), "");
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('─')) {
            let mut cells: Vec<_> = line.split_whitespace().collect();
            if line.starts_with("time ") {
                header = cells;
                continue;
            }
            if line.starts_with(' ') {
                cells.insert(0, time);
            }
            ensure!(cells.len() == header.len(), "this line does not fit the header: {line}");
            time = cells.first().copied().unwrap_or_default();
            self.add(header.iter().copied().zip(cells.into_iter().map(Cell::guess)).collect())?;
        }
        Ok(())
    }

    fn read_trig(&mut self, text: impl BufRead) -> Result<()> {
        let mut times = HashMap::new();
        for quad in oxttl::TriGParser::new().for_reader(text) {
            let quad = quad?;
            if quad.graph_name.is_default_graph() {
                times.insert(GraphName::from(quad.subject), Cell::from_term(quad.object)?);
                continue;
            }
            let time = times.get(&quad.graph_name).context("a graph has no time before it")?;
            self.add(vec![
                ("time", time.clone()),
                ("subject", Cell::from_term(quad.subject.into())?),
                ("predicate", Cell::from_term(quad.predicate.into())?),
                ("object", Cell::from_term(quad.object)?),
            ])?;
        }
        Ok(())
    }

    fn read_count(&mut self, text: impl BufRead) -> Result<()> {
        for line in text.lines() {
            self.add(vec![("results", Cell::Number(crate::answers::count(&line?)? as f64))])?;
        }
        Ok(())
    }
}

impl Row {
    fn matches(&self, other: &Self) -> bool {
        let near = |(a, b): (&f64, &f64)| (a - b).abs() <= TOLERANCE * b.abs().max(1.0);
        self.exact == other.exact && self.approximate.iter().zip(&other.approximate).all(near)
    }
}

impl std::fmt::Display for Row {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{{ {}", self.exact)?;
        self.approximate.iter().try_for_each(|number| write!(out, "≈{number} "))?;
        write!(out, "}}")
    }
}

impl<'a> Cell<'a> {
    /// Reads a cell of a format that has no types.
    fn guess(text: &'a str) -> Self {
        text.parse().map_or(Self::Text(text.into()), Self::Number)
    }

    /// Reads a plain value, or an RDF term as in SPARQL's JSON results.
    fn from_json(json: &'a RawValue) -> Result<Self> {
        #[derive(Deserialize)]
        struct JsonTerm {
            value: String,
            #[serde(default)]
            datatype: String,
        }
        let json = json.get();
        Ok(match json.as_bytes() {
            [b'"', ..] if !json.contains('\\') => Self::Text(json.trim_matches('"').into()),
            [b'"', ..] => Self::Text(serde_json::from_str::<String>(json)?.into()),
            [b'{', ..] => {
                let JsonTerm { value, datatype } = serde_json::from_str(json)?;
                Self::typed(value, &datatype)?
            }
            [b't' | b'f', ..] => Self::Boolean(json.parse()?),
            _ => Self::Number(json.parse().with_context(|| format!("{json:.200} is no value"))?),
        })
    }

    fn from_term(term: Term) -> Result<Self> {
        match term {
            Term::NamedNode(iri) => Ok(Self::Text(iri.into_string().into())),
            Term::Literal(value) => Self::typed(value.value().into(), value.datatype().as_str()),
            other => bail!("{other} has no value that another program could print"),
        }
    }

    fn typed(value: String, datatype: &str) -> Result<Self> {
        if NUMBERS.iter().any(|name| datatype.ends_with(name)) {
            return Ok(Self::Number(value.parse()?));
        }
        Ok(Self::Text(value.into()))
    }
}

/// Spells a time in UTC with a `T`, no zone and no zeros after its fraction. Other text stays.
fn with_plain_time(text: &str) -> Cow<'_, str> {
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', ..] = text.as_bytes() else {
        return text.into();
    };
    let mut time = text.trim_end_matches('Z');
    if time.contains('.') {
        time = time.trim_end_matches('0').trim_end_matches('.');
    }
    time.replacen(' ', "T", 1).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEER: &str = r#"{"time":"2024-03-01 00:00:00.500","key":"b","n":2.0,"gap":null}
{"time":"2024-03-01 00:00:00.500","key":"a","n":1.5}"#;

    fn check(text: &str, format: Format, rules: Rules) -> Result<()> {
        let expected = Results::read(PEER.as_bytes(), Format::Json, rules)?;
        Results::read(text.as_bytes(), format, rules)?.check(&expected)
    }

    fn report(results: &str) -> String {
        format!(r#"{{"time":"2024-03-01T00:00:00.5Z","bindings":[{results}]}}"#)
    }

    #[test]
    fn equal_values_match_in_any_spelling() {
        let time = "2024-03-01T00:00:00.5Z";
        let term = r#"{"type":"literal","value":"2","datatype":"XMLSchema#double"}"#;
        for (format, text) in [
            (Format::Json, report(r#"{"key":"a","n":1.5},{"n":2,"key":"b"}"#)),
            (Format::Jsonl, report(&format!(r#"{{"key":"a","n":1.5}},{{"n":{term},"key":"b"}}"#))),
            (Format::Csv, format!("time,key,n,gap\n{time},a,1.5,\n{time},b,2,\n")),
            (Format::Table, format!("time key n\n──── ─── ─\n{time} a 1.5\n     b 2\n")),
        ] {
            check(&text, format, Rules::default()).unwrap();
        }
    }

    #[test]
    fn a_changed_missing_or_repeated_result_is_wrong() {
        for results in [
            r#"{"key":"a","n":1.5}"#,
            r#"{"key":"a","n":2},{"key":"b","n":1.5}"#,
            r#"{"key":"a","n":1.5},{"key":"b","n":"2"}"#,
            r#"{"key":"a","n":1.5},{"key":"b","n":2.000000000001}"#,
            r#"{"key":"a","n":1.5},{"key":"b","n":2},{"key":"b","n":2}"#,
        ] {
            assert!(check(&report(results), Format::Json, Rules::default()).is_err(), "{results}");
        }
    }

    #[test]
    fn some_results_of_any_time_are_among_the_expected() {
        let rules = Rules { untimed: true, ..Rules::default() };
        let read = |text: &str| Results::read(text.as_bytes(), Format::Json, rules).unwrap();
        let is_among = |text| read(text).check_among(&read(PEER)).is_ok();
        let texts = [r#"{"key":"b","n":2}"#, r#"{"key":"b","n":1.5}"#, ""];
        assert_eq!(texts.map(is_among), [true, false, false]);
    }

    #[test]
    fn rules_allow_rounding_and_ask_for_order() {
        let with = |n: &str| report(&format!(r#"{{"key":"a","n":1.5}},{{"key":"b","n":{n}}}"#));
        let near = Rules { approximate: &["n".into()], ..Rules::default() };
        check(&with("2.000000000001"), Format::Json, near).unwrap();
        assert!(check(&with("2.0001"), Format::Json, near).is_err());
        assert!(check(&with("2"), Format::Json, Rules { ordered: true, ..near }).is_err());
    }
}
