//! The `ntriples` format: the triples of each report, with no times.

use crate::Heading;
use crate::printer::{Spill, Writer, has_any, put, table_of};
use eywa_model::{CellView, Report, TextKind, Value};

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
        let rows = table_of(&report.results);
        for row in 0..rows.len() {
            (0..rows.width()).for_each(|column| term(out, rows.cell(row, column)));
            out.extend_from_slice(b".\n");
            spill(out);
        }
    }

    fn shows_corrections(&self) -> bool {
        false
    }
}

/// Writes a term and a space.
fn term(out: &mut Vec<u8>, term: CellView<'_>) {
    use Value::{Bool, DateTime, Decimal, Double, Int};
    let needs_escapes =
        |text: &str| has_any(text, |byte| byte < b' ' || matches!(byte, b'"' | b'\\' | 0x7f));
    let parts = match &term {
        CellView::Text(TextKind::Iri, iri) => ["<", iri, "> "],
        CellView::Text(TextKind::Str, text) if !needs_escapes(text) => ["\"", text, "\" "],
        CellView::Other(native)
            if matches!(**native, Bool(_) | Int(_) | Decimal(_) | Double(_) | DateTime(_)) =>
        {
            out.push(b'"');
            native.write_text(out);
            ["\"^^<", native.datatype().unwrap_or_default(), "> "]
        }
        _ => return term.into_value().to_term().into_iter().for_each(|term| put!(out, "{term} ")),
    };
    parts.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
}
