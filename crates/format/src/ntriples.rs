//! The `ntriples` format: the triples of each report, with no times.

use crate::Heading;
use crate::printer::{Spill, Writer, has_any, put, result_rows};
use eywa_model::{Report, Value};

pub(crate) struct NTriples;

impl Writer for NTriples {
    fn report(
        &mut self,
        out: &mut Vec<u8>,
        _: &[Heading],
        _: usize,
        report: &Report,
        spill: &mut Spill<'_>,
    ) {
        for row in result_rows(&report.results) {
            row.iter().for_each(|cell| term(out, cell));
            out.extend_from_slice(b".\n");
            spill(out);
        }
    }

    fn shows_corrections(&self) -> bool {
        false
    }
}

/// Writes a term and a space.
fn term(out: &mut Vec<u8>, term: &Value) {
    let needs_escapes =
        |text: &str| has_any(text, |byte| byte < b' ' || matches!(byte, b'"' | b'\\' | 0x7f));
    let [before, datatype, after] = match term {
        Value::Iri(_) => ["<", "", "> "],
        Value::Str(text) if !needs_escapes(text) => ["\"", "", "\" "],
        Value::Bool(_)
        | Value::Int(_)
        | Value::Decimal(_)
        | Value::Double(_)
        | Value::DateTime(_) => ["\"", term.datatype().unwrap_or_default(), "> "],
        _ => return term.to_term().into_iter().for_each(|term| put!(out, "{term} ")),
    };
    out.extend_from_slice(before.as_bytes());
    term.write_text(out);
    if !datatype.is_empty() {
        out.extend_from_slice(b"\"^^<");
        out.extend_from_slice(datatype.as_bytes());
    }
    out.extend_from_slice(after.as_bytes());
}
