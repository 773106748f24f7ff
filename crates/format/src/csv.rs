//! The `csv` format: one line for each result, under one header for all queries.

use crate::Heading;
use crate::printer::{Writer, changes, rows};
use eywa_model::{Report, Value};
use std::borrow::Cow;

pub(crate) struct Csv {
    changes: bool,
    /// Once the header is written: for each query, which of its cells goes in each column.
    layouts: Option<Vec<Vec<Option<usize>>>>,
}

impl Csv {
    pub fn new(changes: bool) -> Self {
        Self { changes, layouts: None }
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
    fn report(&mut self, out: &mut Vec<u8>, headings: &[Heading], query: usize, report: &Report) {
        let signed = self.changes;
        let layout = &self.layouts(out, headings)[query];
        let time = report.time.to_string();
        let name = (headings.len() > 1).then(|| inert(headings[query].name.as_str().into()));
        // Records of equal length cannot fail to be written to memory.
        let mut writer = csv::Writer::from_writer(out);
        for (sign, results) in changes(report) {
            let change = signed.then_some(if sign == "+" { "added" } else { "removed" });
            for row in rows(results) {
                for field in [Some(&*time), name.as_deref(), change].into_iter().flatten() {
                    let _ = writer.write_field(field);
                }
                for cell in layout.iter().map(|index| row.get((*index)?)) {
                    let _ = writer.write_field(&*cell.map(field).unwrap_or_default());
                }
                let _ = writer.write_record(None::<&[u8]>);
            }
        }
    }

    fn finish(&mut self, out: &mut Vec<u8>, headings: &[Heading]) {
        self.layouts(out, headings);
    }
}

fn field(cell: &Value) -> Cow<'_, str> {
    match cell.blank_label() {
        Some(label) => format!("_:{label}").into(),
        None => inert(cell.text().unwrap_or_default()),
    }
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula. A number is none.
fn inert(text: Cow<'_, str>) -> Cow<'_, str> {
    let formula = text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@'])
            && !text.parse().is_ok_and(f64::is_finite);
    if formula { format!("'{text}").into() } else { text }
}
