//! Finds the format and the fields of a sample about which nothing is declared.

mod csv;
mod json;
mod lists;

use super::Draft;
use super::words::Words;
use crate::table::{Field, Point, RecordDecoder, Syntax, TableFile, TableFormat, is_json};
use crate::text;
use eywa_model::{Diagnostic, Result, Type};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

/// The shape is found from the start of the sample: so many bytes, and so many rows.
const HEAD_BYTES: u64 = 4 << 20;
const HEAD_ROWS: usize = 1000;
const MAX_FIELDS: usize = 512;

#[derive(Default)]
pub(super) struct SampleShape {
    pub columns: Vec<SampleColumn>,
    /// The cells of the first rows.
    pub head: Vec<Vec<String>>,
    /// The cells of the titles and comments above a table.
    pub titles: Vec<String>,
    /// The format tells strings from numbers, as all but CSV do.
    pub is_typed: bool,
}

/// A column of the sample.
#[derive(Clone)]
pub(super) struct SampleColumn {
    /// What `fields` calls it.
    pub path: String,
    /// What a person would call it.
    pub label: String,
    pub words: Words,
    /// It stands around the rows, and so is the same in many of them.
    pub is_inherited: bool,
}

impl SampleColumn {
    pub fn new(path: &str, label: &str, is_path: bool) -> Self {
        Self {
            path: path.into(),
            label: label.into(),
            words: Words::of(label, is_path),
            is_inherited: false,
        }
    }
}

impl SampleShape {
    fn typed(columns: Vec<SampleColumn>) -> Self {
        Self { columns, is_typed: true, ..Self::default() }
    }

    /// Adds to the draft the keys that it takes to read the sample.
    pub fn of(path: &Path, draft: &mut Draft) -> Result<Self> {
        let given = draft.format()?;
        let syntax = given.syntax.or(Syntax::of_file(path)).map(|syntax| syntax.name);
        let head = || read_start(path, &given, HEAD_BYTES);
        let mut shape = match syntax {
            Some("json" | "senml") => json::shape(path, &given, draft)?,
            Some("parquet") => {
                let names = crate::parquet::names(path)?;
                let columns =
                    names.iter().map(|name| SampleColumn::new(name, name, true)).collect();
                Self::typed(columns)
            }
            Some("line-protocol") => of_points(&head()?).unwrap_or_default(),
            Some(_) => csv::shape(&head()?, &given, draft),
            None => {
                let head = head()?;
                if is_json(&head) || given.rows.is_some() {
                    json::shape(path, &given, draft)?
                } else if let Some(shape) = of_points(&head) {
                    draft.set("format", "line-protocol");
                    shape
                } else {
                    csv::shape(&head, &given, draft)
                }
            }
        };
        if shape.columns.iter().any(|it| it.path.contains(['\0', char::REPLACEMENT_CHARACTER])) {
            return Err(not_utf8(path));
        }
        if shape.columns.is_empty() {
            return Err(Diagnostic::new(format!("found no table in {}", path.display()))
                .help("give CSV, JSON, SenML, line protocol or Parquet with at least one row"));
        }
        if shape.columns.len() > MAX_FIELDS {
            draft.doubt(format!("only the first {MAX_FIELDS} columns are declared"));
            shape.columns.truncate(MAX_FIELDS);
        }
        if shape.is_typed {
            shape.read_head(path, draft)?;
        }
        Ok(shape)
    }

    /// A format that gives the text of every column. Where the sample has types, strings are in quotes.
    pub fn format(&self, draft: &Draft) -> Result<TableFormat> {
        let kind = if self.is_typed { Type::Any } else { Type::String };
        let columns = self.columns.iter().map(|column| Field::new(&column.path, kind)).collect();
        let mut format = TableFormat { columns, ..draft.format()? };
        format.prepare()?;
        Ok(format)
    }

    fn read_head(&mut self, path: &Path, draft: &Draft) -> Result<()> {
        let mut file = TableFile::open(path, RecordDecoder::new(&Arc::new(self.format(draft)?)))?;
        while self.head.len() < HEAD_ROWS
            && let rows @ 1.. = file.advance_many()?
        {
            let cell = |row, field| {
                String::from_utf8_lossy(file.cell(row, field)).trim_matches('"').to_owned()
            };
            let row = |row| (0..self.columns.len()).map(|field| cell(row, field)).collect();
            self.head.extend((0..rows.min(HEAD_ROWS)).map(row));
        }
        Ok(())
    }

    /// The cells of one column in the first rows.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.head.iter().map(move |row| row.get(column).map_or("", String::as_str))
    }

    /// The column that a hint names.
    pub fn find(&self, option: &str, name: &str) -> Result<usize> {
        let is_named = |it: &SampleColumn| crate::table::same_name(&it.label, name);
        let ends =
            |it: &SampleColumn| it.label.strip_suffix(name).is_some_and(|rest| rest.ends_with('.'));
        let position = |test: &dyn Fn(&SampleColumn) -> bool| self.columns.iter().position(test);
        let found = position(&|it| it.path == name)
            .or_else(|| position(&is_named))
            .or_else(|| position(&ends));
        found.ok_or_else(|| {
            let near = eywa_model::nearest(name, self.columns.iter().map(|it| &*it.path), 8);
            let near: Vec<_> = near.iter().map(|name| text::excerpt(name.as_bytes())).collect();
            Diagnostic::new(format!("{option} names `{name}`, which the sample does not have"))
                .help(format!("its nearest columns are `{}`", near.join("`, `")))
        })
    }
}

pub(super) fn not_utf8(path: &Path) -> Diagnostic {
    Diagnostic::new(format!("{} is not UTF-8 text", path.display()))
        .help("name its `encoding`, as with --encoding windows-1252")
}

fn read_start(path: &Path, format: &TableFormat, most: u64) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    let read = text::open(path, format.encoding)?.take(most).read_to_end(&mut start);
    read.map_err(|error| text::unreadable(path, &error))?;
    Ok(start)
}

/// The shape of line protocol, if the text begins with that.
fn of_points(text: &[u8]) -> Option<SampleShape> {
    let lines = text.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    let (mut point, mut names) = (Point::default(), Vec::new());
    for line in lines.filter(|line| !matches!(line, [] | [b'#', ..])) {
        if point.read(line).is_err() || names.len() > MAX_FIELDS {
            break;
        }
        let keys = point.keys(line).into_iter();
        names.extend(keys.filter(|key| !names.contains(key)).collect::<Vec<_>>());
    }
    let unused = |name: &str| {
        if names.iter().any(|it| it == name) { format!("_{name}") } else { name.into() }
    };
    let all = [unused("time"), unused("measurement")].into_iter().chain(names.clone());
    let columns = all.map(|name| SampleColumn::new(&name, &name, false)).collect();
    (!names.is_empty()).then_some(SampleShape::typed(columns))
}
