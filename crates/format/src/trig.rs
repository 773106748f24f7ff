//! The `trig` format: each report is a named graph with its time, which is how Eywa reads a
//! stream that is RDF already.

use crate::Heading;
use crate::printer::{Spill, Writer, describe_marks, put, rows};
use eywa_model::{Report, Time, Value};

const PREFIXES: &str = "\
@prefix prov: <http://www.w3.org/ns/prov#> .
@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
";

/// For each query: the time of its last graph, and how many graphs have had that time.
#[derive(Default)]
pub(crate) struct Trig(Vec<(Time, u64)>);

impl Writer for Trig {
    fn report(
        &mut self,
        out: &mut Vec<u8>,
        headings: &[Heading],
        query: usize,
        report: &Report,
        _: &mut Spill<'_>,
    ) {
        if self.0.is_empty() {
            out.extend_from_slice(PREFIXES.as_bytes());
            self.0.resize(headings.len(), (Time::START, 0));
        }
        let (time, (last, count)) = (report.time, self.0[query]);
        let count = if last == time { count + 1 } else { 1 };
        self.0[query] = (time, count);

        out.push(b'\n');
        if !report.marks.is_empty() {
            put!(out, "# {}\n", describe_marks(&report.marks));
        }
        let time = Value::DateTime(time);
        let time = time.text().unwrap_or_default();
        let graph = format!("<{}/{time}/{count}>", headings[query].iri);
        for part in
            [&graph, " prov:generatedAtTime \"", &time, "\"^^xsd:dateTime .\n", &graph, " {\n"]
        {
            out.extend_from_slice(part.as_bytes());
        }
        // A triple that went is described and not stated, so that no reader takes it to hold.
        for row in report.removed.iter().flat_map(rows) {
            if let [s, p, o] = row {
                put!(out, "  [] rdf:subject {s} ; rdf:predicate {p} ; rdf:object {o} ;\n");
                put!(out, "    prov:invalidatedAtTime \"{time}\"^^xsd:dateTime .\n");
            }
        }
        for row in rows(&report.results) {
            out.push(b' ');
            row.iter().for_each(|cell| term(out, cell));
            out.extend_from_slice(b" .\n");
        }
        out.extend_from_slice(b"}\n");
    }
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
