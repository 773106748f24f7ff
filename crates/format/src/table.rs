//! The `table` format. A stream has no end to measure, so columns only ever widen, and the header
//! is written again when they do, or when another query speaks.

use crate::Heading;
use crate::names::{cell, printable};
use crate::printer::{Spill, Writer, changes, describe_marks, put, result_rows};
use eywa_model::{Correction, Report, Value};
use unicode_width::UnicodeWidthStr;

/// A longer cell juts out of its own line, and widens no other.
const WIDEST: usize = 72;

pub(crate) struct TableWriter {
    styled: bool,
    /// For each query: the time's column, then its own.
    layouts: Vec<Vec<TableColumn>>,
    /// The query whose header was written last.
    current: Option<usize>,
}

#[derive(Clone, Copy)]
struct TableColumn {
    width: usize,
    /// Set by the first cell with a value. Numbers stand to the right.
    numeric: Option<bool>,
}

impl TableWriter {
    pub fn new(styled: bool) -> Self {
        Self { styled, layouts: Vec::new(), current: None }
    }

    fn style(&self, code: &'static str) -> (&'static str, &'static str) {
        if self.styled { (code, "\x1b[0m") } else { ("", "") }
    }

    fn header(&mut self, out: &mut Vec<u8>, headings: &[Heading], query: usize, names: &[String]) {
        let (bold, plain) = self.style("\x1b[1m");
        if self.current.replace(query).is_some() {
            out.push(b'\n');
        }
        if headings.len() > 1 {
            put!(out, "{bold}{}{plain}\n", printable(&headings[query].name));
        }
        let layout = &self.layouts[query];
        let rules: Vec<_> = layout.iter().map(|column| "─".repeat(column.width)).collect();
        put!(out, "{bold}{}{plain}\n{}\n", line(layout, names), line(layout, &rules));
    }
}

impl Writer for TableWriter {
    fn report(
        &mut self,
        out: &mut Vec<u8>,
        headings: &[Heading],
        query: usize,
        report: &Report,
        _: &mut Spill<'_>,
    ) {
        let heading = &headings[query];
        let names = heading.columns.iter().map(|name| printable(name).into_owned());
        let names: Vec<_> = std::iter::once("time".to_owned()).chain(names).collect();
        self.layouts.resize(headings.len(), Vec::new());
        let layout = &mut self.layouts[query];
        if layout.is_empty() {
            layout.extend(
                names.iter().map(|name| TableColumn { width: name.width(), numeric: None }),
            );
        }

        let (mut lines, mut widened) = (Vec::new(), false);
        let mut add = |time: &str, is_first: bool, sign: &str, row: &[Value]| {
            let time = if is_first { time.to_owned() } else { " ".repeat(time.len()) };
            let cells = row.iter().map(|value| cell(value, &heading.prefixes));
            let cells: Vec<_> = std::iter::once(time + sign).chain(cells).collect();
            let values = std::iter::once(&Value::Null).chain(row);
            for ((column, text), value) in layout.iter_mut().zip(&cells).zip(values) {
                widened |= column.fit(text, value);
            }
            lines.push(cells);
        };
        for Correction { time, results } in &report.corrections {
            let time = time.to_string();
            let rows = result_rows(results).chain(results.is_empty().then_some(&[][..]));
            rows.enumerate().for_each(|(index, row)| add(&time, index == 0, " corrected", row));
        }
        let (time, mut is_first) = (report.time.to_string(), true);
        for (sign, results) in changes(report) {
            let sign = if report.removed.is_some() { format!(" {sign}") } else { String::new() };
            result_rows(results)
                .for_each(|row| add(&time, std::mem::take(&mut is_first), &sign, row));
        }

        if !lines.is_empty() && (widened || self.current != Some(query)) {
            self.header(out, headings, query, &names);
        }
        for cells in &lines {
            put!(out, "{}\n", line(&self.layouts[query], cells));
        }
        if !report.marks.is_empty() {
            let (yellow, plain) = self.style("\x1b[33m");
            let whose = (headings.len() > 1).then(|| format!("{}: ", printable(&heading.name)));
            let whose = whose.unwrap_or_default();
            put!(out, "{yellow}{time}  ({whose}{}){plain}\n", describe_marks(&report.marks));
        }
    }
}

impl TableColumn {
    /// Makes room for a cell, and says whether that took more.
    fn fit(&mut self, text: &str, value: &Value) -> bool {
        if value.is_bound() {
            self.numeric.get_or_insert(value.is_numeric());
        }
        let needed = text.width().min(WIDEST);
        let widened = needed > self.width;
        if widened {
            // With some room to spare, the header is seldom repeated.
            self.width = if value.is_bound() { needed + 2 } else { needed };
        }
        widened
    }
}

fn line(layout: &[TableColumn], cells: &[String]) -> String {
    let mut line = String::new();
    for (column, text) in layout.iter().zip(cells) {
        let padding = " ".repeat(column.width.saturating_sub(text.width()));
        let right = column.numeric == Some(true);
        line.extend(if right { [&*padding, text, "  "] } else { [text, &*padding, "  "] });
    }
    line.truncate(line.trim_end().len());
    line
}
