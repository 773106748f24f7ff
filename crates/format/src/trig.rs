//! The `trig` format: each report is a named graph with its time, which is how Eywa reads a
//! stream that is RDF already.

use crate::Heading;
use crate::printer::{Spill, Writer, describe_marks, put, result_rows};
use crate::revisions::Revisions;
use eywa_model::{Correction, Report, Results, Time, Value};

const PREFIXES: &str = "\
@prefix prov: <http://www.w3.org/ns/prov#> .
@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
";

#[derive(Default)]
pub(crate) struct Trig {
    /// For each query: the time of its last graph, and how many graphs have had that time.
    last: Vec<(Time, u64)>,
    revisions: Revisions,
}

impl Writer for Trig {
    fn number(&mut self, number: Option<u64>) {
        self.revisions.number = number;
    }

    fn report(
        &mut self,
        out: &mut Vec<u8>,
        headings: &[Heading],
        query: usize,
        report: &Report,
        _: &mut Spill<'_>,
    ) {
        if self.last.is_empty() {
            out.extend_from_slice(PREFIXES.as_bytes());
            self.last.resize(headings.len(), (Time::START, 0));
        }
        let iri = &headings[query].iri;
        for Correction { time, results } in &report.corrections {
            let revision = self.revisions.next(query, *time);
            let graph = format!("<{iri}/{time}/revision-{revision}>");
            put!(out, "\n{graph} prov:wasRevisionOf <{iri}/{time}/1> .\n");
            open_graph(out, &graph, &time.to_string());
            close_graph(out, results);
        }
        out.push(b'\n');
        if !report.marks.is_empty() {
            put!(out, "# {}\n", describe_marks(&report.marks));
        }
        // An empty graph would say that there are no results.
        if report.results == Results::NONE {
            return;
        }
        let (time, (last, count)) = (report.time, self.last[query]);
        let count = if last == time { count + 1 } else { 1 };
        self.last[query] = (time, count);
        let time = Value::DateTime(time);
        let time = time.text().unwrap_or_default();
        open_graph(out, &format!("<{iri}/{time}/{count}>"), &time);
        // A triple that went is described and not stated, so that no reader takes it to hold.
        for row in report.removed.iter().flat_map(result_rows) {
            if let [s, p, o] = row {
                put!(out, "  [] rdf:subject {s} ; rdf:predicate {p} ; rdf:object {o} ;\n");
                put!(out, "    prov:invalidatedAtTime \"{time}\"^^xsd:dateTime .\n");
            }
        }
        close_graph(out, &report.results);
    }
}

fn open_graph(out: &mut Vec<u8>, graph: &str, time: &str) {
    for part in [graph, " prov:generatedAtTime \"", time, "\"^^xsd:dateTime .\n", graph, " {\n"] {
        out.extend_from_slice(part.as_bytes());
    }
}

fn close_graph(out: &mut Vec<u8>, triples: &Results) {
    for row in result_rows(triples) {
        out.push(b' ');
        row.iter().for_each(|cell| term(out, cell));
        out.extend_from_slice(b" .\n");
    }
    out.extend_from_slice(b"}\n");
}

/// Writes a space and a term.
fn term(out: &mut Vec<u8>, term: &Value) {
    let (before, after) = match term {
        Value::Iri(_) => (" <", ">"),
        Value::Int(_) | Value::Bool(_) => (" ", ""),
        Value::DateTime(_) => (" \"", "\"^^<http://www.w3.org/2001/XMLSchema#dateTime>"),
        _ => return put!(out, " {term}"),
    };
    out.extend_from_slice(before.as_bytes());
    term.write_text(out);
    out.extend_from_slice(after.as_bytes());
}
