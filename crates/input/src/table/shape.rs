//! Finds the fields of a table about which nothing is declared.

use super::header::{self, MAX_TITLE_LINES, SEPARATORS};
use super::json::{Json, Tape};
use super::parser::is_json;
use super::records::{Framing, MAX_RECORD, Records, Step};
use super::{TimeFormat, same_name};
use crate::text;
use eywa_model::{Diagnostic, Place, Result};
use std::io::Read;
use std::path::Path;

const SAMPLE_ROWS: usize = 1000;
const MAX_FIELDS: usize = 256;
/// How deep into objects and how far into arrays fields are sought.
const MAX_DEPTH: usize = 8;
const MAX_ITEMS: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Shape {
    /// Names in the header, or paths into JSON objects.
    pub paths: Vec<String>,
    /// The separator of a CSV table that has no header row. `paths` are then made up.
    pub headless: Option<u8>,
}

impl Shape {
    pub const ENCODING_HELP: &str = "give `init` a copy in UTF-8; the node file can then name the \
        original, with the `encoding` key, as in encoding = \"windows-1252\"";

    /// Whether a cell is a date, with or without a time of day, even an ambiguous one.
    pub fn is_date(cell: &str) -> bool {
        (cell.contains(':') || (cell.len() >= 8 && cell.matches(['-', '/', '.']).count() == 2))
            && TimeFormat::default().time(cell.as_bytes()) != Err(super::cell::Fault::WrongType)
    }

    pub fn is_time_of_day(cell: &str) -> bool {
        cell.contains(':')
            && TimeFormat::default().time(format!("2000-01-01 {cell}").as_bytes()).is_ok()
    }

    pub fn of(path: &Path) -> Result<Self> {
        let mut start = Vec::new();
        let read = text::open(path, None)?.take(MAX_RECORD as u64).read_to_end(&mut start);
        read.map_err(|error| text::unreadable(path, &error))?;
        let mut shape =
            if is_json(&start) { Self::of_json(&start, path)? } else { Self::of_csv(&start) };
        if shape.paths.iter().any(|name| name.contains(['\0', char::REPLACEMENT_CHARACTER])) {
            return Err(Diagnostic::new(format!("{} is not UTF-8 text", path.display()))
                .help(Self::ENCODING_HELP));
        }
        if shape.headless.is_none() {
            shape.paths.truncate(MAX_FIELDS);
            let all = shape.paths.clone();
            let is_unique = |name: &String| all.iter().filter(|other| *other == name).count() == 1;
            shape.paths.retain(|name| !name.is_empty() && is_unique(name));
        }
        if shape.paths.is_empty() || shape.paths.len() > MAX_FIELDS {
            return Err(Diagnostic::new(format!("found no table in {}", path.display()))
                .help("give a CSV file with a header row, or JSON with one object for each row"));
        }
        Ok(shape)
    }

    fn of_json(text: &[u8], path: &Path) -> Result<Self> {
        let mut paths = Vec::new();
        for (line, record) in records(text, Framing::Objects, SAMPLE_ROWS) {
            match Tape::default().object(&record) {
                Ok(object) => leaves("", object, 0, &mut paths),
                // The sample may have cut the last object short.
                Err(_) if !paths.is_empty() => break,
                Err(error) => return Err(error.at(Place::new(path.display(), line, 0))),
            }
        }
        Ok(Self { paths, headless: None })
    }

    /// The separator is the one that gives most lines the same number of cells. The header is the
    /// first line that has that many, and fills most of them, unless its cells look like data.
    fn of_csv(text: &[u8]) -> Self {
        let first = records(text, Framing::Lines, 1).pop();
        let stated = first.and_then(|(_, line)| header::separator_line(&line));
        let tables = stated.as_ref().map_or(&SEPARATORS[..4], std::slice::from_ref).iter().map(
            |&separator| {
                let lines = records(text, Framing::Csv(separator), MAX_TITLE_LINES / 10);
                let lines = lines.iter().skip(usize::from(stated.is_some()));
                let rows: Vec<_> = lines.map(|(_, line)| header::names(line, separator)).collect();
                let as_wide = |width| rows.iter().filter(|row| row.len() == width).count();
                let usual = rows
                    .iter()
                    .map(|row| (as_wide(row.len()), row.len()))
                    .max()
                    .unwrap_or_default();
                ((usual.1 > 1, usual), separator, rows)
            },
        );
        let Some(((_, (_, width)), separator, rows)) = tables.max_by_key(|(score, ..)| *score)
        else {
            return Self::default();
        };
        let filled = |row: &[String]| row.iter().filter(|cell| !cell.is_empty()).count();
        let most = rows.iter().map(|row| filled(row)).max().unwrap_or_default().min(width);
        let is_full =
            |row: &Vec<String>| row.len().abs_diff(width) <= 1 && 3 * filled(row) > 2 * most;
        let names = rows.iter().find(|row| is_full(row)).cloned().unwrap_or_default();
        let recurs = rows.iter().filter(|row| **row != names).any(|row| {
            row.len() == names.len()
                && row.iter().zip(&names).any(|(cell, name)| cell == name && !name.is_empty())
        });
        let times = TimeFormat::default();
        let is_data =
            |cell: &String| times.time(cell.as_bytes()) != Err(super::cell::Fault::WrongType);
        if !(recurs || names.iter().any(is_data))
            || names.iter().any(|name| same_name(name, "time"))
        {
            return Self { paths: names, headless: None };
        }
        Self {
            paths: (1..=width).map(|number| format!("column{number}")).collect(),
            headless: Some(separator),
        }
    }
}

/// The first records of a text, each with its line.
fn records(text: &[u8], framing: Framing, most: usize) -> Vec<(u64, Vec<u8>)> {
    let (mut records, mut found) = (Records::default(), Vec::new());
    records.load(text);
    while found.len() < most && records.advance(framing) == Ok(Step::Record) {
        found.push((records.line(), records.current().to_vec()));
    }
    found
}

fn leaves(path: &str, value: Json<'_>, depth: usize, paths: &mut Vec<String>) {
    if depth > MAX_DEPTH || paths.len() == MAX_FIELDS {
        return;
    }
    if !value.is_scalar() {
        let most = if value.is_array() { MAX_ITEMS } else { usize::MAX };
        for (index, child) in value.children().take(most).enumerate() {
            let key = if value.is_array() {
                index.to_string()
            } else {
                String::from_utf8_lossy(&child.key()).into()
            };
            leaves(
                &if depth == 0 { key } else { format!("{path}.{key}") },
                child,
                depth + 1,
                paths,
            );
        }
    } else if !paths.iter().any(|known| same_name(known, path)) {
        paths.push(path.to_owned());
    }
}
