//! The `csv` format: one line for each result, under one header for all queries.

use crate::Heading;
use crate::printer::{Spill, Writer, changes, has_any, put, table_of};
use crate::revisions::Revisions;
use eywa_model::{CellView, Correction, Report, ResultRows, Time, Value};
use std::borrow::Cow;

pub(crate) struct Csv {
    changes: bool,
    /// With these, each line ends in a revision.
    revisions: Option<Revisions>,
    /// The fields with which each line of the report in hand begins.
    lead: Vec<u8>,
    /// Once the header is written: for each query, which of its cells goes in each column.
    layouts: Option<Vec<Vec<Option<usize>>>>,
}

impl Csv {
    pub fn new(changes: bool) -> Self {
        Self { changes, revisions: None, lead: Vec::new(), layouts: None }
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
            let unique = |(name, is_shown): (&str, bool)| {
                let prefix = if columns.contains(&name) { "report-" } else { "" };
                is_shown.then(|| format!("{prefix}{name}"))
            };
            let header = (own.into_iter().filter_map(unique))
                .chain(columns.iter().map(|column| inert((*column).into()).into()))
                .chain(unique(("revision", self.revisions.is_some())));
            let _ = csv::Writer::from_writer(out).write_record(header);
            let cell = |heading: &Heading, name| heading.columns.iter().position(|own| own == name);
            let layout = |heading| columns.iter().map(|name| cell(heading, name)).collect();
            headings.iter().map(layout).collect()
        })
    }

    /// Writes the lines of one instant.
    fn lines<'a>(
        &mut self,
        out: &mut Vec<u8>,
        (headings, query): (&[Heading], usize),
        (time, revision): (Time, u64),
        rows: impl Iterator<Item = (&'static str, &'a ResultRows, usize)>,
        spill: &mut Spill<'_>,
    ) {
        let (is_signed, has_revisions) = (self.changes, self.revisions.is_some());
        let mut lead = std::mem::take(&mut self.lead);
        lead.clear();
        Value::DateTime(time).write_text(&mut lead);
        if headings.len() > 1 {
            text(&mut lead, &headings[query].name);
        }
        let layout = &self.layouts(out, headings)[query];
        rows.for_each(|(sign, rows, row)| {
            out.extend_from_slice(&lead);
            if is_signed {
                out.extend_from_slice(if sign == "+" { b",added" } else { b",removed" });
            }
            for index in layout {
                match rows.cell(row, index.unwrap_or(usize::MAX)) {
                    CellView::Text(_, own) => text(out, own),
                    CellView::Other(cell) => field(out, &cell),
                }
            }
            if has_revisions {
                field(out, &Value::Int(revision.cast_signed()));
            }
            out.push(b'\n');
            spill(out);
        });
        self.lead = lead;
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
        if !report.corrections.is_empty() {
            self.expect_corrections();
        }
        for Correction { time, results } in &report.corrections {
            let Some(revisions) = &mut self.revisions else { break };
            let revision = revisions.next(query, *time);
            // A line with no values says that the instant has no results after all.
            let rows = (0..results.len().max(1)).map(|row| ("+", table_of(results), row));
            self.lines(out, (headings, query), (*time, revision), rows, spill);
        }
        let rows = changes(report).flat_map(|(sign, results)| {
            (0..results.len()).map(move |row| (sign, table_of(results), row))
        });
        self.lines(out, (headings, query), (report.time, 0), rows, spill);
    }

    fn number(&mut self, number: Option<u64>) {
        self.revisions.iter_mut().for_each(|revisions| revisions.number = number);
    }

    fn expect_corrections(&mut self) {
        if self.layouts.is_none() {
            self.revisions.get_or_insert_default();
        }
    }

    fn shows_corrections(&self) -> bool {
        self.revisions.is_some() || self.layouts.is_none()
    }

    fn finish(&mut self, out: &mut Vec<u8>, headings: &[Heading]) {
        self.layouts(out, headings);
    }
}

/// Writes a comma, and a cell that is neither a string nor an IRI.
fn field(out: &mut Vec<u8>, cell: &Value) {
    match cell {
        Value::Blank(_) | Value::Node { .. } => {
            text(out, &format!("_:{}", cell.blank_label().unwrap_or_default()))
        }
        Value::Float(_) | Value::Double(_) if !cell.as_double().is_some_and(f64::is_finite) => {
            text(out, &cell.text().unwrap_or_default())
        }
        Value::DateTime(time) if time.civil().is_none() => text(out, &time.to_string()),
        Value::Literal(_) => text(out, &cell.text().unwrap_or_default()),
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
