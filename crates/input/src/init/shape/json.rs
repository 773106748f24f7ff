//! Finds the rows of a JSON sample, and their fields.

use super::lists::{ListSurvey, RowsChoice, jsonpath_step};
use super::{HEAD_BYTES, MAX_FIELDS, SampleColumn, SampleShape, read_start};
use crate::init::Draft;
use crate::table::{Flaw, Json, JsonPath, Lists, MAX_DOCUMENT, TableFormat, Tape};
use crate::text::excerpt;
use eywa_model::{Diagnostic, Place, Result};
use std::collections::HashSet;
use std::path::Path;

const MAX_DEPTH: usize = 8;
/// The most items of an array that become columns: of objects, and of plain values.
pub(super) const MAX_ITEMS: [usize; 2] = [4, 32];
const SENML_KEYS: [&str; 15] =
    ["bn", "bt", "bu", "bv", "bs", "bver", "n", "u", "v", "vs", "vb", "vd", "s", "t", "ut"];

/// Gathers the columns of rows.
#[derive(Default)]
struct ColumnGatherer {
    found: Vec<SampleColumn>,
    /// The paths so far, each with how far above the row it starts.
    known: HashSet<(usize, String)>,
    is_parallel: bool,
    long_arrays: Vec<String>,
}

pub(super) fn shape(path: &Path, given: &TableFormat, draft: &mut Draft) -> Result<SampleShape> {
    let texts = documents(path, given)?;
    let mut tape = Tape::default();
    let mut each = |visit: &mut dyn FnMut(Json<'_>)| {
        texts.iter().for_each(|text| tape.read(text).into_iter().for_each(&mut *visit));
    };
    let (mut survey, mut senml) = (ListSurvey::default(), SenmlSigns::default());
    each(&mut |root| {
        survey.add(root);
        senml.add(root);
    });
    let is_told = given.syntax.is_some_and(|it| it.name == "senml");
    if is_told || (given.rows.is_none() && given.syntax.is_none() && senml.is_so()) {
        draft.set("format", "senml");
        return Ok(SampleShape::typed(senml.columns()));
    }
    let RowsChoice { rows, is_parallel, keys, left_out } = match &given.rows {
        Some(rows) => survey.given(rows.as_str(), given.lists == Some(Lists::Parallel)),
        None => survey.choose(),
    };
    if rows != "$" && (rows != "$[*]" || is_parallel || survey.has_bare_items()) {
        draft.set("rows", &*rows);
    }
    if is_parallel {
        draft.set("lists", "parallel");
    }
    for other in left_out {
        draft.doubt(format!(
            "the sample also has rows at {other}, which are not read: --rows chooses"
        ));
    }
    let (rows, mut columns) =
        (JsonPath::new(&rows)?, ColumnGatherer { is_parallel, ..ColumnGatherer::default() });
    for (path, label) in keys {
        columns.found.push(SampleColumn::new(path, label, false));
    }
    for is_around in [false, true] {
        each(&mut |root| {
            let (mut matches, mut last_parent) = (Vec::new(), None);
            rows.select(root, &mut matches);
            for row in matches.into_iter().map(|index| root.at(index)) {
                let parent = row.parent().map(|parent| parent.index);
                match is_around {
                    false => columns.add_own(row),
                    true if std::mem::replace(&mut last_parent, parent) != parent => {
                        columns.add_around(row)
                    }
                    true => {}
                }
            }
        });
    }
    for array in &columns.long_arrays {
        draft.doubt(format!(
            "the array `{array}` is too long to be columns, and is not read: --rows can lead to it"
        ));
    }
    Ok(SampleShape::typed(columns.found))
}

/// The texts of the first documents. An outermost array that is too long ends early.
fn documents(path: &Path, format: &TableFormat) -> Result<Vec<Vec<u8>>> {
    let (mut text, mut tape) = (read_start(path, format, HEAD_BYTES)?, Tape::default());
    if text.len() as u64 == HEAD_BYTES && tape.read(&text).err() == Some(Flaw::Incomplete) {
        let items = text.trim_ascii_start().strip_prefix(b"[").unwrap_or_default();
        let (items, _) = values(items, &mut tape);
        if !items.is_empty() {
            return Ok(vec![[&b"["[..], &items.join(&b','), b"]"].concat()]);
        }
        text = read_start(path, format, MAX_DOCUMENT as u64 + 1)?;
    }
    match values(&text, &mut tape) {
        (found, Some(Flaw::NotUtf8)) if found.is_empty() => Err(super::not_utf8(path)),
        (found, Some(flaw)) if found.is_empty() => {
            let at = if let Flaw::At(offset, _) = flaw { offset } else { 0 };
            let line = memchr::memchr_iter(b'\n', &text[..at]).count() as u64 + 1;
            let cause =
                if text.len() > MAX_DOCUMENT { "it is larger than 64 MiB" } else { flaw.cause() };
            let near = excerpt(text[at.saturating_sub(30)..].trim_ascii_start());
            Err(Diagnostic::new(format!("`{near}` cannot be read as JSON: {cause}"))
                .at(Place::new(path.display(), line, 0))
                .help(
                    "give JSON Lines, or one whole document, with no comments or trailing commas",
                ))
        }
        // The reader will name any later fault.
        (found, _) => Ok(found),
    }
}

/// The values that follow each other in a text, and what ends them early.
fn values(mut text: &[u8], tape: &mut Tape) -> (Vec<Vec<u8>>, Option<Flaw>) {
    let mut found = Vec::new();
    while !text.trim_ascii().is_empty() {
        match tape.read(text) {
            Ok(json) => {
                found.push(json.text().to_vec());
                text = text[json.span().end..].trim_ascii_start();
                text = text.strip_prefix(b",").unwrap_or(text);
            }
            Err(flaw) => return (found, Some(flaw)),
        }
    }
    (found, None)
}

pub(super) fn key_of(json: Json<'_>) -> String {
    String::from_utf8_lossy(&json.key()).into_owned()
}

impl ColumnGatherer {
    fn add_own(&mut self, row: Json<'_>) {
        if row.is_scalar() {
            return self.add(0, "@", "@", Some("value"));
        }
        // Rows that are arrays often have their names beside them.
        let around = row.parent().and_then(Json::parent).filter(|_| row.is_array());
        let names = around
            .and_then(|it| ["columns", "columnNames", "fields"].iter().find_map(|key| it.get(key)));
        if !row.is_array() {
            return self.add_leaves(row, 0, None, ("", ""), 0);
        }
        let mut names = names.into_iter().flat_map(Json::children);
        for index in 0..row.children().count() {
            let name = names.next().filter(|it| it.is_string()).and_then(|it| it.cell(false).ok());
            let usual = match (index, row.children().count()) {
                (0, _) => "time".into(),
                (_, 2) => "value".into(),
                _ => format!("column{}", index + 1),
            };
            let name = name.map_or(usual, |name| String::from_utf8_lossy(&name).into_owned());
            self.add(0, &index.to_string(), &format!("[{index}]"), Some(&name));
        }
    }

    fn add_around(&mut self, row: Json<'_>) {
        let mut inner = row;
        for (up, outer) in (1..).zip(std::iter::successors(row.parent(), |it| it.parent())) {
            // An object whose members are all like the row's is a list with keys.
            let is_list =
                |other: Json<'_>| other.kind() == inner.kind() && other.index != inner.index;
            let is_keyed =
                self.found.iter().any(|it| it.path == format!("{}~", "^".repeat(up - 1)));
            if !(outer.is_array() || (is_keyed && outer.children().any(is_list))) {
                self.add_leaves(outer, up, Some(inner.index), ("", ""), 0);
            }
            inner = outer;
        }
    }

    /// `way` leads from where the search began to `json`: with dots, and as a JSONPath.
    fn add_leaves(
        &mut self,
        json: Json<'_>,
        up: usize,
        skipped: Option<usize>,
        way: (&str, &str),
        depth: usize,
    ) {
        let is_list = self.is_parallel && json.is_array() && json.children().all(Json::is_scalar);
        if json.is_scalar() || (is_list && up == 0) {
            return self.add(up, way.0, way.1, None);
        } else if depth > MAX_DEPTH || is_list {
            return;
        }
        let is_plain = json.children().all(Json::is_scalar);
        let most = if json.is_array() { MAX_ITEMS[usize::from(is_plain)] } else { usize::MAX };
        if json.children().nth(most).is_some() && (up > 0 || is_plain) {
            if up == 0 && self.known.insert((0, way.0.into())) {
                self.long_arrays.push(way.0.into());
            }
            return;
        }
        for (index, child) in
            json.children().take(most).enumerate().filter(|(_, it)| Some(it.index) != skipped)
        {
            let key = if json.is_array() { index.to_string() } else { key_of(child) };
            let step = if json.is_array() { format!("[{key}]") } else { jsonpath_step(&key) };
            let dotted = if depth == 0 { key } else { format!("{}.{key}", way.0) };
            self.add_leaves(child, up, None, (&dotted, &format!("{}{step}", way.1)), depth + 1);
        }
    }

    fn add(&mut self, up: usize, dotted: &str, steps: &str, label: Option<&str>) {
        if self.found.len() > MAX_FIELDS || !self.known.insert((up, dotted.into())) {
            return;
        }
        let mut source = SampleColumn {
            is_inherited: up > 0,
            ..SampleColumn::new(dotted, label.unwrap_or(dotted), true)
        };
        // Where the row and a value around it have the same key, each must say which it means.
        if let Some(nearer) = self.found.iter_mut().find(|it| it.path == dotted) {
            if !nearer.is_inherited {
                nearer.path = format!("@{steps}");
            }
            source.path = format!("{}{steps}", "^".repeat(up));
        }
        self.found.push(source);
    }
}

/// What shows that a sample is SenML.
#[derive(Default)]
struct SenmlSigns {
    keys: HashSet<String>,
    has_other: bool,
    has_nameless: bool,
    has_text_time: bool,
}

impl SenmlSigns {
    fn add(&mut self, root: Json<'_>) {
        self.has_other |= !root.is_array();
        for record in root.children().filter(|_| root.is_array()) {
            self.has_nameless |= record.get("n").is_none() && record.get("v").is_some();
            self.has_other |= record.is_scalar();
            self.has_text_time |= record.get("t").is_some_and(Json::is_string);
            self.keys.extend(record.children().take(MAX_FIELDS).map(key_of));
        }
    }

    fn is_so(&self) -> bool {
        let has = |keys: &[&str]| keys.iter().any(|key| self.keys.contains(*key));
        let is_plain = self.keys.iter().all(|key| SENML_KEYS.contains(&&**key));
        !self.has_other
            && has(&["v", "vs", "vb", "vd", "s"])
            && (has(&["bn", "bt"]) || (has(&["n"]) && is_plain && !self.has_text_time))
    }

    fn columns(&self) -> Vec<SampleColumn> {
        let name = if self.has_nameless { "name" } else { "n" };
        let all = [
            ("time", &["t", "bt"][..]),
            ("bn", &["bn"]),
            (name, &["n", "bn"]),
            ("unit", &["u", "bu"]),
        ];
        let values = [("value", &["v"][..]), ("vs", &["vs"]), ("vb", &["vb"]), ("sum", &["s"])];
        let is_there =
            |(_, keys): &(&str, &[&str])| keys.iter().any(|key| self.keys.contains(*key));
        all.into_iter()
            .chain(values)
            .filter(is_there)
            .map(|(name, _)| SampleColumn::new(name, name, false))
            .collect()
    }
}
