//! Finds the separator, the header and the first rows of a CSV table.

use super::{HEAD_BYTES, HEAD_ROWS, SampleColumn, SampleShape};
use crate::init::Draft;
use crate::init::cells::{is_date, is_number};
use crate::init::words::Words;
use crate::table::{ALIGNED, TableFormat, split_lines};
use std::collections::BTreeMap;

/// Where several fit equally well, the first counts: commas can be decimal ones, and spaces are
/// in many cells.
const SEPARATORS: [u8; 5] = [b'\t', b';', b'|', b',', ALIGNED];
/// The most lines from the header to the first row.
const HEADER_REACH: usize = 10;

struct SampleLine {
    cells: Vec<String>,
    is_comment: bool,
}

/// The sample as it is when split at one separator.
struct SplitSample {
    separator: u8,
    width: usize,
    /// It is empty where there is no header.
    names: Vec<String>,
    rows: Vec<Vec<String>>,
    /// The lines above the first row, but for the header.
    titles: Vec<SampleLine>,
    /// Some of its cells are numbers or dates.
    has_values: bool,
}

pub(super) fn shape(text: &[u8], given: &TableFormat, draft: &mut Draft) -> SampleShape {
    let is_cut = text.len() as u64 >= HEAD_BYTES;
    let text = &text[..memchr::memrchr(b'\n', text).filter(|_| is_cut).unwrap_or(text.len())];
    let stated = given.separator.or_else(|| crate::table::stated_separator(text));
    let separators = stated.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
    let mut tables: Vec<_> =
        separators.iter().map(|separator| SplitSample::new(text, *separator)).collect();
    if tables.iter().any(|table| table.has_values && !table.names.is_empty()) {
        tables.retain(|table| table.has_values);
    }
    let most = tables.iter().filter(|it| it.width > 1).map(|it| it.rows.len()).max().unwrap_or(0);
    // A single column splits nowhere, or only in its titles.
    let is_single = 2 * most < tables.iter().map(|it| it.rows.len()).max().unwrap_or(0);
    let score = |table: &SplitSample| {
        let is_likely = (table.width > 1) != is_single && 4 * table.rows.len() >= 3 * most;
        (is_likely, !table.names.is_empty(), table.separator != ALIGNED, table.rows.len())
    };
    let Some(table) = tables.into_iter().rev().max_by_key(score) else {
        return SampleShape::default();
    };
    table.into_shape(draft)
}

impl SplitSample {
    fn new(text: &[u8], separator: u8) -> Self {
        let split = |joins_times| {
            let lines = split_lines(text, separator, joins_times, 3 * HEAD_ROWS).into_iter();
            let lines = lines.filter(|(_, cells)| cells.iter().any(|cell| !cell.is_empty()));
            let lines = lines.map(|(is_comment, cells)| SampleLine { cells, is_comment });
            Self::of_lines(lines.collect(), separator)
        };
        let table = split(false);
        if separator == ALIGNED && table.names.is_empty() {
            return Some(split(true)).filter(|it| !it.names.is_empty()).unwrap_or(table);
        }
        table
    }

    fn of_lines(mut lines: Vec<SampleLine>, separator: u8) -> Self {
        let is_value = |cell: &String| is_number(cell) || is_date(cell);
        let has_value = |line: &SampleLine| line.cells.iter().any(is_value);
        // Rows may all start with `#`, as where that numbers the sensors.
        if !lines.iter().any(|line| !line.is_comment && has_value(line))
            && lines.iter().any(|it| !it.is_comment)
        {
            for line in lines.iter_mut().filter(|line| has_value(line)) {
                line.is_comment = false;
            }
        }
        let has_values = lines.iter().any(has_value);
        let mut cells_by_width = BTreeMap::<usize, usize>::new();
        for line in lines.iter().filter(|it| !it.is_comment && (!has_values || has_value(it))) {
            *cells_by_width.entry(line.cells.len()).or_default() += line.cells.len();
        }
        let width = cells_by_width.into_iter().max_by_key(|(_, cells)| *cells).map_or(0, |it| it.0);
        let fits = |line: &&SampleLine| !line.is_comment && line.cells.len() == width;
        let last: Vec<_> =
            lines.iter().filter(fits).filter(|it| has_value(it)).rev().take(50).collect();
        let mostly = |test: fn(&str) -> bool| -> Vec<usize> {
            let count = |at: usize| last.iter().filter(|line| test(&line.cells[at])).count();
            (0..width).filter(|at| 2 * count(*at) >= last.len().max(1)).collect()
        };
        let (dates, numbers) = (mostly(is_date), mostly(is_number));
        let is_row = |line: &SampleLine| match dates.first() {
            _ if !fits(&line) => false,
            Some(at) => is_date(&line.cells[*at]),
            None => {
                let is_word =
                    |at: &&usize| !is_number(&line.cells[**at]) && !line.cells[**at].is_empty();
                !has_values
                    || (has_value(line)
                        && 2 * numbers.iter().filter(is_word).count() <= numbers.len())
            }
        };
        let mut first = lines.iter().position(is_row).unwrap_or(lines.len());
        if !has_values {
            first = after_header_of_words(&lines, first, width);
        }
        let names = header(&lines[..first], width, dates.first().copied(), lines.get(first));
        let rows = lines[first..].iter().filter(fits).take(HEAD_ROWS);
        let rows = rows.map(|it| it.cells.clone()).collect();
        lines.truncate(first);
        lines.retain(|line| line.cells != names);
        Self { separator, width, names, titles: lines, has_values, rows }
    }

    fn into_shape(mut self, draft: &mut Draft) -> SampleShape {
        if self.names.is_empty() {
            self.names = (1..=self.width).map(|number| format!("column{number}")).collect();
            let aligned = (self.separator == ALIGNED).then_some("whitespace".into());
            draft.set("separator", aligned.unwrap_or(char::from(self.separator).to_string()));
            draft.set("header", self.names.clone());
            let has_title = self.titles.iter().any(|line| !line.is_comment);
            let above = if has_title { " that fits its rows" } else { "" };
            draft.doubt(format!(
                "the sample has no header{above}, so its columns have numbers for names"
            ));
        } else if self.names.len() < self.width
            && self.rows.iter().any(|row| !row[filled(&self.names)].is_empty())
        {
            self.rows.iter_mut().for_each(|row| drop(row.remove(0)));
        }
        let (mut columns, mut kept) = (Vec::new(), Vec::new());
        for (index, name) in self.names.iter().enumerate() {
            let count = |names: &[String]| names.iter().filter(|other| *other == name).count();
            let path = match count(&self.names) {
                _ if name.is_empty() => format!("#{}", index + 1),
                1 => name.clone(),
                _ => format!("{name}#{}", count(&self.names[..=index])),
            };
            if !name.is_empty() && count(&self.names[..index]) == 1 {
                draft.doubt(format!(
                    "the header has `{name}` more than once; each is a column of its own"
                ));
            }
            if !name.is_empty()
                || self.rows.iter().any(|row| row.get(index).is_some_and(|it| !it.is_empty()))
            {
                columns.push(SampleColumn::new(&path, name, false));
                kept.push(index);
            }
        }
        let keep = |row: &Vec<String>| {
            kept.iter().map(|at| row.get(*at).cloned().unwrap_or_default()).collect()
        };
        let titles = self.titles.into_iter().flat_map(|line| line.cells).collect();
        SampleShape { columns, head: self.rows.iter().map(keep).collect(), titles, is_typed: false }
    }
}

/// The number of cells up to the last that is not empty.
fn filled(cells: &[String]) -> usize {
    cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

fn is_full(cells: &[String], width: usize) -> bool {
    3 * cells.iter().filter(|cell| !cell.is_empty()).count() >= 2 * width.saturating_sub(1).max(1)
}

/// In a table of words alone, the first full line is the header, unless its cells recur under it.
fn after_header_of_words(lines: &[SampleLine], first: usize, width: usize) -> usize {
    let Some(at) = (first..lines.len()).find(|at| is_full(&lines[*at].cells, width)) else {
        return first;
    };
    let names = &lines[at].cells;
    let recurs = |line: &SampleLine| {
        line.cells != *names
            && line.cells.iter().zip(names).any(|(cell, name)| cell == name && !name.is_empty())
    };
    if lines[at + 1..].iter().any(recurs) { at } else { at + 1 }
}

/// Of the lines `above` the first row, those that are as wide as it is may be the header. Titles
/// stand above that, and units below it.
fn header(
    above: &[SampleLine],
    width: usize,
    date: Option<usize>,
    row: Option<&SampleLine>,
) -> Vec<String> {
    let used = row.map_or(width, |row| filled(&row.cells));
    // R writes no cell above its rows' names.
    let has_names = row.is_some_and(|row| width > 2 && !is_date(&row.cells[0]));
    let fits = |line: &&SampleLine| {
        let is_shifted = has_names && line.cells.len() + 1 == width;
        // One column may lack a name.
        let least = if line.cells.len() == width { used.saturating_sub(1).max(1) } else { used };
        let is_as_wide = (least..=width).contains(&filled(&line.cells)) || is_shifted;
        let values = row.map_or(width, |row| row.cells.iter().filter(|it| !it.is_empty()).count());
        is_as_wide && is_full(&line.cells, values) && line.cells[0] != "TOA5"
    };
    let near = above
        .iter()
        .rev()
        .filter(|it| !it.is_comment || it.cells.len() == width)
        .take(HEADER_REACH);
    let mut candidates: Vec<_> = near.skip_while(|it| !fits(it)).take_while(fits).collect();
    candidates.reverse();
    let names_time = |name: &String| name.is_empty() || Words::of(name, false).names_time();
    let rank = |line: &&SampleLine| {
        let has_time = match date.filter(|_| line.cells.len() == width) {
            Some(at) => names_time(&line.cells[at]),
            None => line.cells.iter().any(|name| !name.is_empty() && names_time(name)),
        };
        let has_values = line.cells.iter().any(|cell| is_number(cell) || is_date(cell));
        let is_title = line.cells[0].ends_with(':') || line.cells.len() + 1 == width;
        (line.is_comment, !has_time, has_values, is_title)
    };
    candidates.into_iter().min_by_key(rank).map(|line| line.cells.clone()).unwrap_or_default()
}
