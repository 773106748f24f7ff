//! The `csv` format: one line for each result, under one header for all queries.

use crate::Heading;
use crate::printer::{Spill, Writer, changes, has_any, put, rows};
use eywa_model::{Report, Value};
use std::borrow::Cow;

pub(crate) struct Csv {
    changes: bool,
    /// The fields with which each line of the report in hand begins.
    lead: Vec<u8>,
    /// Once the header is written: for each query, which of its cells goes in each column.
    layouts: Option<Vec<Vec<Option<usize>>>>,
}

impl Csv {
    pub fn new(changes: bool) -> Self {
        Self { changes, lead: Vec::new(), layouts: None }
    }

    fn layouts(&mut self, out: &mut Vec<u8>, headings: &[Heading]) -> &[Vec<Option<usize>>] {
        self.layouts.get_or_insert_with(|| {
            let mut columns: Vec<&str> = Vec::new();
            for column in headings.iter().flat_map(|heading| &heading.columns) {
                if !columns.contains(&&**column) {
                    columns.push(column);
                }
            }
            let own = [("time", true), ("query", headings.len() > 1), ("change", self.changes)];
            // No variable's name has a hyphen, so the header has no name twice.
            let own = own.into_iter().filter(|(_, shown)| *shown).map(|(name, _)| {
                if columns.contains(&name) { format!("report-{name}") } else { name.to_owned() }
            });
            let header = own.chain(columns.iter().map(|column| inert((*column).into()).into()));
            let _ = csv::Writer::from_writer(out).write_record(header);
            let cell = |heading: &Heading, name| heading.columns.iter().position(|own| own == name);
            let layout = |heading| columns.iter().map(|name| cell(heading, name)).collect();
            headings.iter().map(layout).collect()
        })
    }
}

impl Writer for Csv {
    fn report(
        &mut self,
        out: &mut Vec<u8>,
        headings: &[Heading],
        query: usize,
        report: &Report,
        spill: &mut Spill<'_>,
    ) {
        let signed = self.changes;
        let mut lead = std::mem::take(&mut self.lead);
        lead.clear();
        Value::DateTime(report.time).write_text(&mut lead);
        if headings.len() > 1 {
            text(&mut lead, &headings[query].name);
        }
        let layout = &self.layouts(out, headings)[query];
        for (sign, results) in changes(report) {
            let change: &[u8] = if !signed {
                b""
            } else if sign == "+" {
                b",added"
            } else {
                b",removed"
            };
            for row in rows(results) {
                out.extend_from_slice(&lead);
                out.extend_from_slice(change);
                layout.iter().for_each(|index| {
                    field(out, index.and_then(|index| row.get(index)).unwrap_or(&Value::Null))
                });
                out.push(b'\n');
                spill(out);
            }
        }
        self.lead = lead;
    }

    fn finish(&mut self, out: &mut Vec<u8>, headings: &[Heading]) {
        self.layouts(out, headings);
    }
}

/// Writes a comma and a cell.
fn field(out: &mut Vec<u8>, cell: &Value) {
    match cell {
        Value::Blank(_) | Value::Node { .. } => {
            text(out, &format!("_:{}", cell.blank_label().unwrap_or_default()))
        }
        Value::Float(_) | Value::Double(_) if !cell.as_double().is_some_and(f64::is_finite) => {
            text(out, &cell.text().unwrap_or_default())
        }
        Value::DateTime(time) if time.civil().is_none() => text(out, &time.to_string()),
        Value::Str(_) | Value::Iri(_) | Value::Literal(_) => {
            text(out, &cell.text().unwrap_or_default())
        }
        // Numbers and times need no quotes, and are no formulas.
        _ => {
            out.push(b',');
            cell.write_text(out);
        }
    }
}

/// Writes a comma and some text, in quotes where RFC 4180 asks for them.
fn text(out: &mut Vec<u8>, text: &str) {
    let text = inert(text.into());
    out.push(b',');
    if has_any(&text, |byte| matches!(byte, b',' | b'"' | b'\r' | b'\n')) {
        put!(out, "\"{}\"", text.replace('"', "\"\""));
    } else {
        out.extend_from_slice(text.as_bytes());
    }
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula. A number is none.
fn inert(text: Cow<'_, str>) -> Cow<'_, str> {
    let formula = text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@'])
            && !text.parse().is_ok_and(f64::is_finite);
    if formula { format!("'{text}").into() } else { text }
}
