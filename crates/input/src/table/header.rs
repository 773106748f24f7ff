//! Finds the header of a CSV table: the first line that names all the declared columns. That
//! also settles the separator, and passes over any title above it.

use super::csv::Cells;
use super::format::{Field, Format};
use crate::text::excerpt;
use eywa_model::{Diagnostic, Result, nearest};

pub(super) const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header must be among this many lines that are not empty.
pub(super) const MAX_TITLE_LINES: usize = 50;

/// Where the records of one file or message have each field.
#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    /// `None` for JSON.
    pub separator: Option<u8>,
    pub width: usize,
    /// The index of a cell for each of [`Format::fields`].
    pub cells: Vec<usize>,
    pub header: Vec<u8>,
}

impl Layout {
    pub fn json(format: &Format) -> Self {
        Self { cells: (0..format.fields().count()).collect(), ..Self::default() }
    }

    /// The layout under a header with these names.
    pub fn csv(format: &Format, names: &[String], separator: u8) -> Result<Self> {
        let cell = |field: &Field| if field.level.is_some() { Ok(0) } else { locate(field, names) };
        Ok(Self {
            separator: Some(separator),
            width: names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
            cells: format.fields().map(cell).collect::<Result<_>>()?,
            header: Vec::new(),
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct HeaderSearch {
    /// From a `sep=` line.
    pub separator: Option<u8>,
    lines: usize,
    /// The line that looks most like the header: its score, its number, and what is wrong with it.
    pub best: Option<((usize, usize), u64, Diagnostic)>,
}

impl HeaderSearch {
    pub fn offer(&mut self, format: &Format, record: &[u8], line: u64) -> Option<Layout> {
        self.lines += 1;
        if let Some(separator) = separator_line(record) {
            self.separator = Some(separator);
            return None;
        }
        let stated = format.separator.or(self.separator);
        for &separator in stated.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref) {
            let names = names(record, separator);
            match Layout::csv(format, &names, separator) {
                Ok(layout) => return Some(Layout { header: record.to_vec(), ..layout }),
                Err(error) => {
                    let named =
                        |field: &&Field| names.iter().any(|name| same_name(name, &field.path));
                    let score = (format.fields().filter(named).count(), names.len().min(2));
                    if self.best.as_ref().is_none_or(|(best, ..)| score > *best) {
                        self.best = Some((score, line, error));
                    }
                }
            }
        }
        None
    }

    /// A text of one cell is more likely a value than a misspelt header.
    pub fn blame_bare_value(&mut self, record: &[u8]) {
        if let (1, Some(((0, 1), _, fault)), Ok(_)) =
            (self.lines, &mut self.best, str::from_utf8(record))
        {
            let text = excerpt(record);
            *fault = Diagnostic::new(format!("`{text}` is neither JSON nor CSV with a header"))
                .help(
                    "for bare values, name their column with the `header` key: header = [\"NAME\"]",
                );
        }
    }

    pub fn is_exhausted(&self) -> bool {
        self.lines >= MAX_TITLE_LINES
    }
}

/// The line by which spreadsheets state the separator: `sep=;`.
pub(super) fn separator_line(record: &[u8]) -> Option<u8> {
    let bare = record.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
    let (key, rest) = bare.unwrap_or(record).split_at_checked(4)?;
    let (&separator, rest) = rest.split_first()?;
    let is_alone = rest.iter().all(|&byte| byte == separator || byte == b' ');
    (key.eq_ignore_ascii_case(b"sep=") && is_alone).then_some(separator)
}

/// The cells of a record as text, or none if it is not CSV.
pub(super) fn names(record: &[u8], separator: u8) -> Vec<String> {
    let mut cells = Cells::default();
    let count = cells.split(record, separator).map_or(0, |()| cells.len());
    let name = |index| String::from_utf8_lossy(cells.get(record, index)).trim().to_owned();
    (0..count).map(name).collect()
}

/// Whether two names are the same but for letter case and spaces around them.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    let (a, b) = (a.trim(), b.trim());
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

fn locate(field: &Field, names: &[String]) -> Result<usize> {
    let path = &field.path;
    let all = |same: fn(&str, &str) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&index| same(&names[index], path)).collect()
    };
    let exact = all(|name, path| name == path);
    match if exact.is_empty() { all(same_name) } else { exact }.as_slice() {
        [index] => Ok(*index),
        [] => Err(missing(field, names)),
        _ => Err(Diagnostic::new(format!("the header has more than one column `{path}`"))
            .help("give each of them a name of its own")),
    }
}

fn missing(field: &Field, names: &[String]) -> Diagnostic {
    let error = Diagnostic::new(format!("the header has no column `{}`", field.path));
    if names.iter().any(|name| name.contains(['\0', char::REPLACEMENT_CHARACTER])) {
        return error.help(
            "the text is not UTF-8: add a key such as encoding = \"windows-1252\" or \
             \"utf-16le\", or save it as CSV in UTF-8",
        );
    }
    let near = nearest(&field.path, names.iter().take(1000).map(String::as_str), 8);
    let near: Vec<_> = near.iter().map(|name| format!("`{}`", excerpt(name.as_bytes()))).collect();
    error.help(format!(
        "its nearest are {}. Correct the name, or add fields.{} = \"its name in the header\"; \
         if there is no header row, name the columns with header = [...]",
        near.join(", "),
        crate::schema::toml_key(&field.name),
    ))
}
