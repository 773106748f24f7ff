//! Reads a line of the `jsonl` format, so that a stored report can be shown in any other.

use crate::Heading;
use eywa_model::{Correction, Diagnostic, Iri, Marks, Report, Result, Results, Rows, Type, Value};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

/// A report as the `jsonl` format spells it.
#[derive(Deserialize)]
pub struct Line {
    /// The report's place among those of its query, if a service gave it one.
    pub number: Option<u64>,
    time: String,
    bindings: Option<Vec<Solution>>,
    triples: Option<Vec<Solution>>,
    boolean: Option<bool>,
    removed: Option<Removed>,
    #[serde(default)]
    partial: bool,
    #[serde(default)]
    late: u64,
    #[serde(default)]
    dropped: u64,
    #[serde(default)]
    missing: Vec<Iri>,
    #[serde(default)]
    waiting: Vec<Iri>,
    /// Each has only a time and results.
    #[serde(default)]
    corrections: Vec<Self>,
}

type Solution = BTreeMap<String, JsonTerm>;

#[derive(Deserialize)]
#[serde(untagged)]
enum Removed {
    Boolean(bool),
    Rows(Vec<Solution>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum JsonTerm {
    Uri {
        value: String,
    },
    Bnode {
        value: String,
    },
    Literal {
        value: String,
        datatype: Option<String>,
        #[serde(rename = "xml:lang")]
        language: Option<String>,
    },
}

impl Line {
    pub fn parse(line: &str) -> Result<Self> {
        serde_json::from_str(line)
            .map_err(|error| Diagnostic::new(format!("a report cannot be read: {error}")))
    }

    /// The variables that have a value somewhere in the report.
    pub fn variables(&self) -> Vec<String> {
        let removed = match &self.removed {
            Some(Removed::Rows(solutions)) => Some(solutions),
            _ => None,
        };
        let solutions = self.bindings.iter().chain(&self.triples).chain(removed).flatten();
        let own = solutions.flat_map(BTreeMap::keys).cloned();
        let all: BTreeSet<_> =
            own.chain(self.corrections.iter().flat_map(Self::variables)).collect();
        all.into_iter().collect()
    }

    /// The report, with one cell in each solution for each of the `columns`.
    pub fn into_report(self, columns: &[String]) -> Result<Report> {
        let time = Value::parse(&self.time, Type::DateTime).and_then(|time| time.as_time());
        let time = time.ok_or_else(|| Diagnostic::new("a report has no valid time"))?;
        let of_rows = |solutions: &[Solution]| match self.triples {
            Some(_) => Results::Triples(rows(solutions, &Heading::TRIPLE).into()),
            None => Results::Solutions(rows(solutions, columns).into()),
        };
        let solutions = self.bindings.as_deref().or(self.triples.as_deref());
        let results = solutions.map_or(Results::Boolean(self.boolean), of_rows);
        let removed = self.removed.as_ref().map(|removed| match removed {
            Removed::Boolean(answer) => Results::Boolean(Some(*answer)),
            Removed::Rows(solutions) => of_rows(solutions),
        });
        let correction = |line: Self| {
            line.into_report(columns)
                .map(|Report { time, results, .. }| Correction { time, results })
        };
        let corrections = self.corrections.into_iter().map(correction).collect::<Result<_>>()?;
        let Self { partial, late, dropped, missing, waiting, .. } = self;
        Ok(Report {
            corrections,
            time,
            results,
            removed,
            marks: Marks { partial, late, dropped, missing, waiting },
        })
    }
}

fn rows(solutions: &[Solution], columns: &[impl AsRef<str>]) -> Rows {
    let mut rows = Rows::with_capacity(columns.len(), solutions.len());
    for solution in solutions {
        rows.push(
            columns.iter().map(|name| solution.get(name.as_ref()).map(JsonTerm::value).into()),
        );
    }
    rows
}

impl JsonTerm {
    fn value(&self) -> Value {
        match self {
            Self::Uri { value } => Value::iri(value),
            Self::Bnode { value } => Value::Blank(value.as_str().into()),
            Self::Literal { value, language: Some(tag), .. } => Value::tagged(value, tag),
            Self::Literal { value, datatype: Some(datatype), .. } => Value::typed(value, datatype),
            Self::Literal { value, .. } => Value::string(value),
        }
    }
}
