//! The `jsonl` and `json` formats: one object for each report. They differ only in their terms.

use crate::Heading;
use crate::printer::{Spill, Writer, has_any, put, table_of};
use eywa_model::{CellView, Correction, Marks, Report, Results, TextKind, Value};
use serde::Serialize;

/// How RDF terms are written in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Terms {
    /// As in SPARQL 1.1 JSON results, which loses nothing.
    Sparql,
    /// As JSON's own numbers, booleans and strings.
    Plain,
}

pub(crate) struct JsonWriter {
    terms: Terms,
    number: Option<u64>,
    /// For each query.
    keys: Vec<Vec<MemberKey>>,
}

/// A column's name in quotes, and a colon.
type MemberKey = Vec<u8>;

fn keys_of(columns: &[String]) -> Vec<MemberKey> {
    let key = |column: &String| {
        let mut key = Vec::new();
        string(&mut key, column);
        key.push(b':');
        key
    };
    columns.iter().map(key).collect()
}

impl JsonWriter {
    pub fn new(terms: Terms) -> Self {
        Self { terms, number: None, keys: Vec::new() }
    }
}

impl Writer for JsonWriter {
    fn number(&mut self, number: Option<u64>) {
        self.number = number;
    }

    fn report(
        &mut self,
        out: &mut Vec<u8>,
        headings: &[Heading],
        query: usize,
        report: &Report,
        spill: &mut Spill<'_>,
    ) {
        let heading = &headings[query];
        let name = (headings.len() > 1).then_some(&*heading.name);
        if self.keys.is_empty() {
            self.keys = headings.iter().map(|heading| keys_of(&heading.columns)).collect();
        }
        self.terms.write(out, &self.keys[query], name, self.number, report, spill);
        out.push(b'\n');
    }
}

impl Terms {
    /// A report as one line of JSON, with the name of its query and its number among the query's.
    pub fn numbered(self, columns: &[String], query: &str, number: u64, report: &Report) -> String {
        let mut out = Vec::new();
        self.write(&mut out, &keys_of(columns), Some(query), Some(number), report, &mut |_| {});
        String::from_utf8(out).unwrap_or_default()
    }

    /// One result as a JSON object.
    pub fn result(self, columns: &[String], row: &[Value]) -> String {
        let mut out = Vec::new();
        self.row(&mut out, &keys_of(columns), |at| {
            CellView::of(row.get(at).unwrap_or(&Value::Null))
        });
        String::from_utf8(out).unwrap_or_default()
    }

    fn write(
        self,
        out: &mut Vec<u8>,
        columns: &[MemberKey],
        query: Option<&str>,
        number: Option<u64>,
        report: &Report,
        spill: &mut Spill<'_>,
    ) {
        out.extend_from_slice(b"{\"time\":");
        text(out, &Value::DateTime(report.time));
        if let Some(query) = query {
            out.extend_from_slice(b",\"query\":");
            string(out, query);
        }
        number.inspect(|number| member(out, "number", number));
        // An empty list would say that there are no results.
        if report.marks.waiting.is_empty() {
            self.evaluation(out, columns, &report.results, spill);
        }
        if let Some(removed) = report.removed.as_ref().filter(|removed| !removed.is_empty()) {
            self.results(out, "removed", columns, removed, spill);
        }
        marks(out, &report.marks);
        for (index, Correction { time, results }) in report.corrections.iter().enumerate() {
            let opening = if index == 0 { ",\"corrections\":[{" } else { ",{" };
            put!(out, "{opening}\"time\":");
            text(out, &Value::DateTime(*time));
            self.evaluation(out, columns, results, spill);
            out.extend_from_slice(if index + 1 < report.corrections.len() { b"}" } else { b"}]" });
        }
        out.push(b'}');
    }

    /// Writes results under the key of their form.
    fn evaluation(
        self,
        out: &mut Vec<u8>,
        columns: &[MemberKey],
        results: &Results,
        spill: &mut Spill<'_>,
    ) {
        let key = match results {
            Results::Solutions(_) => "bindings",
            Results::Triples(_) => "triples",
            Results::Boolean(Some(_)) => "boolean",
            Results::Boolean(None) => return,
        };
        self.results(out, key, columns, results, spill);
    }

    fn results(
        self,
        out: &mut Vec<u8>,
        key: &str,
        columns: &[MemberKey],
        results: &Results,
        spill: &mut Spill<'_>,
    ) {
        if let Results::Boolean(answer) = results {
            return member(out, key, answer);
        }
        [",\"", key, "\":["].iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
        let rows = table_of(results);
        for row in 0..rows.len() {
            if row > 0 {
                out.push(b',');
            }
            self.row(out, columns, |column| rows.cell(row, column));
            spill(out);
        }
        out.push(b']');
    }

    #[inline]
    fn row<'a>(
        self,
        out: &mut Vec<u8>,
        columns: &[MemberKey],
        cell: impl Fn(usize) -> CellView<'a>,
    ) {
        let mut before = b'{';
        for (column, key) in columns.iter().enumerate() {
            let cell = cell(column);
            if !cell.is_bound() {
                continue;
            }
            out.push(std::mem::replace(&mut before, b','));
            out.extend_from_slice(key);
            match (self, cell) {
                (Self::Plain, CellView::Text(_, text)) => string(out, text),
                (Self::Plain, CellView::Other(term)) => plain_term(out, &term),
                (Self::Sparql, CellView::Text(kind, text)) => {
                    out.extend_from_slice(if kind == TextKind::Iri { IRI } else { LITERAL });
                    string(out, text);
                    out.push(b'}');
                }
                (Self::Sparql, CellView::Other(term)) => sparql_term(out, &term),
            }
        }
        out.extend_from_slice(if before == b'{' { b"{}" } else { b"}" });
    }
}

fn marks(out: &mut Vec<u8>, marks: &Marks) {
    if marks.partial {
        member(out, "partial", &true);
    }
    for (key, count) in [("late", marks.late), ("dropped", marks.dropped)] {
        if count > 0 {
            member(out, key, &count);
        }
    }
    for (key, streams) in [("missing", &marks.missing), ("waiting", &marks.waiting)] {
        if !streams.is_empty() {
            member(out, key, streams);
        }
    }
}

/// How SPARQL's JSON begins a term.
const IRI: &[u8] = br#"{"type":"uri","value":"#;
const LITERAL: &[u8] = br#"{"type":"literal","value":"#;

/// A term that is neither a string nor an IRI.
fn sparql_term(out: &mut Vec<u8>, term: &Value) {
    if let Some(label) = term.blank_label() {
        out.extend_from_slice(br#"{"type":"bnode","value":"#);
        string(out, &label);
    } else {
        out.extend_from_slice(LITERAL);
        text(out, term);
    }
    match (term, term.language(), term.datatype()) {
        (_, _, None) => {}
        (_, Some(language), _) => member(out, "xml:lang", &language),
        (Value::Literal(_), _, Some(datatype)) => member(out, "datatype", &datatype),
        // The datatype of a native value has nothing to escape.
        (_, _, Some(datatype)) => {
            for part in [",\"datatype\":\"", datatype, "\""] {
                out.extend_from_slice(part.as_bytes());
            }
        }
    }
    out.push(b'}');
}

#[inline]
fn plain_term(out: &mut Vec<u8>, term: &Value) {
    match term {
        Value::Bool(_) | Value::Int(_) | Value::Decimal(_) => term.write_text(out),
        // JSON has no number for INF or NaN, so those stay text.
        Value::Float(_) | Value::Double(_) if term.as_double().is_some_and(f64::is_finite) => {
            term.write_text(out)
        }
        Value::Blank(_) | Value::Node { .. } => {
            string(out, &format!("_:{}", term.blank_label().unwrap_or_default()))
        }
        _ => text(out, term),
    }
}

/// The text of such a term, as a string.
#[inline]
fn text(out: &mut Vec<u8>, term: &Value) {
    match term {
        Value::Literal(_) => string(out, &term.text().unwrap_or_default()),
        // Numbers and times have nothing to escape.
        _ => {
            out.push(b'"');
            term.write_text(out);
            out.push(b'"');
        }
    }
}

/// Most text has nothing to escape, and is copied as it is.
#[inline]
fn string(out: &mut Vec<u8>, text: &str) {
    if has_any(text, |byte| (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        return value(out, &text);
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

fn member(out: &mut Vec<u8>, key: &str, content: &impl Serialize) {
    put!(out, ",\"{key}\":");
    value(out, content);
}

fn value(out: &mut Vec<u8>, content: &impl Serialize) {
    // Strings, numbers and lists of them cannot fail to be written to memory.
    let _ = serde_json::to_writer(out, content);
}
