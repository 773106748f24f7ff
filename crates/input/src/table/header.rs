//! Finds the header of a CSV table: the first line that names all the declared columns. That
//! also settles the separator, and passes over any title above it.

use super::csv::{ALIGNED, CellBounds};
use super::format::{Field, TableFormat};
use super::notes::SplitLine;
use super::records::{Framing, Parsed, Records};
use crate::schema::toml_key;
use crate::text::excerpt;
use eywa_model::{Diagnostic, Result, Type, nearest};

const SEPARATORS: [u8; 5] = [b',', b';', b'\t', b'|', ALIGNED];
/// The header must be among this many lines that are neither empty nor comments. In text that never
/// ends it must come sooner, since rows may be passing by.
const MAX_TITLE_LINES: usize = 1000;
const MAX_ENDLESS_TITLE_LINES: usize = 50;

/// Where the records of one file or message have each field.
#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    /// `None` for all but CSV.
    pub separator: Option<u8>,
    pub is_unpacked: bool,
    pub width: usize,
    /// The index of a cell for each of [`TableFormat::fields`].
    pub cells: Vec<usize>,
    pub header: Vec<u8>,
}

impl Layout {
    pub fn json(format: &TableFormat) -> Self {
        Self { cells: (0..format.fields().count()).collect(), ..Self::default() }
    }

    /// The layout under a header with these names.
    pub fn csv(format: &TableFormat, names: &[String], separator: u8) -> Result<Self> {
        let cell = |field: &Field| if field.level.is_some() { Ok(0) } else { locate(field, names) };
        let cells: Vec<_> = format.fields().map(cell).collect::<Result<_>>()?;
        // Cells with no name at the header's end are no columns, unless a field is in one.
        let is_column = |at: &usize| !names[*at].is_empty() || cells.contains(at);
        let width = (0..names.len()).rfind(is_column).map_or(0, |last| last + 1);
        Ok(Self { separator: Some(separator), width, cells, ..Self::default() })
    }

    /// Finds the cells of a record of CSV.
    #[inline]
    pub fn split(&self, record: &[u8], cells: &mut CellBounds) -> Result<()> {
        cells.split(record, self.separator.unwrap_or(b','))?;
        if self.separator == Some(ALIGNED) && cells.len() > self.width {
            cells.split_aligned(record, true)?;
        }
        Ok(())
    }

    /// Makes room for a cell before those that the header names.
    pub fn add_row_names(&mut self) {
        self.width += 1;
        self.cells.iter_mut().for_each(|cell| *cell += 1);
    }
}

#[derive(Debug, Default)]
pub(super) struct HeaderSearch {
    /// From a `sep=` line.
    pub separator: Option<u8>,
    lines: usize,
    /// A comment or a title can name all the columns too. So a line that starts with `#`, or has
    /// only spaces between its names, is the header only once a row follows it.
    pub tentative: Option<Layout>,
    /// The line that looks most like the header: its score, its number, and what is wrong with it.
    pub best: Option<((usize, usize), u64, Diagnostic)>,
}

pub(super) enum Found {
    /// The line is the header.
    Header(Layout),
    /// The line is the first row under an earlier one.
    Row(Layout),
}

impl HeaderSearch {
    pub fn offer(&mut self, format: &TableFormat, record: &[u8], line: u64) -> Option<Found> {
        let uncommented = record.strip_prefix(b"#");
        self.lines += usize::from(uncommented.is_none());
        if let Some(separator) = separator_line(record) {
            self.separator = Some(separator);
            return None;
        }
        let stated = format.separator.or(self.separator);
        let separators = stated.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
        // Without its `#`, a comment has no cell that is just that mark.
        let texts = uncommented.into_iter().chain([record]);
        for (text, &separator) in texts.flat_map(|it| std::iter::repeat(it).zip(separators)) {
            let names = names(text, separator);
            match Layout::csv(format, &names, separator) {
                Ok(layout) => {
                    let layout = Layout { header: record.to_vec(), ..layout };
                    if uncommented.is_none() && (separator != ALIGNED || stated.is_some()) {
                        return Some(Found::Header(layout));
                    }
                    self.tentative = Some(layout);
                    return None;
                }
                Err(error) => self.note(format, &names, separator, (line, error)),
            }
        }
        let has_row = |layout: &mut Layout| {
            let is_other = |byte| Some(byte) != layout.separator && SEPARATORS.contains(&byte);
            let row = SplitLine::new(record, layout, format);
            let is_split = row.width() > 1 || !record.iter().copied().any(is_other);
            is_split && uncommented.is_none() && row.is_first_row()
        };
        self.tentative.take_if(has_row).map(Found::Row)
    }

    fn note(
        &mut self,
        format: &TableFormat,
        names: &[String],
        separator: u8,
        fault: (u64, Diagnostic),
    ) {
        let is_named = |field: &&Field| names.iter().any(|name| same_name(name, &field.path));
        let score = (format.fields().filter(is_named).count(), names.len().min(2));
        let is_best = self.best.as_ref().is_none_or(|(best, ..)| score > *best);
        if is_best && (separator != ALIGNED || score.0 > 0 || self.best.is_none()) {
            self.best = Some((score, fault.0, fault.1));
        }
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

    pub fn is_exhausted(&self, is_endless: bool) -> bool {
        self.lines >= if is_endless { MAX_ENDLESS_TITLE_LINES } else { MAX_TITLE_LINES }
    }
}

/// The layout under a line, if that is beyond doubt a header.
pub(super) fn layout_under(format: &TableFormat, record: &[u8]) -> Option<Layout> {
    let has_names = format.fields().any(|it| it.level.is_none() && !it.path.starts_with('#'));
    match (has_names && format.header.is_none())
        .then(|| HeaderSearch::default().offer(format, record, 0))?
    {
        Some(Found::Header(layout)) => Some(layout),
        _ => None,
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

/// The separator that the first line of a text states.
pub(crate) fn stated_separator(text: &[u8]) -> Option<u8> {
    separator_line(text.split(|byte| b"\r\n".contains(byte)).find(|line| !line.is_empty())?)
}

/// The cells of the first records of a text, up to `most` that do not start with `#`. Those that do
/// are flagged, and are split without it. `joins_times` is as for [`CellBounds::split_aligned`].
pub(crate) fn split_lines(
    text: &[u8],
    separator: u8,
    joins_times: bool,
    mut most: usize,
) -> Vec<(bool, Vec<String>)> {
    let (mut records, mut cells, mut lines) =
        (Records::default(), CellBounds::default(), Vec::new());
    records.load(text);
    while most > 0 {
        let is_comment = records.next_byte(Framing::Lines) == Some(b'#');
        if records.advance(if is_comment { Framing::Lines } else { Framing::Csv(separator) })
            != Ok(Parsed::Record)
        {
            break;
        }
        let record = &records.current()[usize::from(is_comment)..];
        let split = match separator {
            ALIGNED => cells.split_aligned(record, joins_times),
            _ => cells.split(record, separator),
        };
        if split.is_ok() && separator_line(record).is_none() {
            lines.push((is_comment, texts(&cells, record)));
        }
        most -= usize::from(!is_comment);
    }
    lines
}

/// The cells of a record as text, or none if it is not CSV.
fn names(record: &[u8], separator: u8) -> Vec<String> {
    let mut cells = CellBounds::default();
    cells.split(record, separator).map_or(Vec::new(), |()| texts(&cells, record))
}

fn texts(cells: &CellBounds, record: &[u8]) -> Vec<String> {
    let text = |index| String::from_utf8_lossy(cells.get(record, index)).trim().to_owned();
    (0..cells.len()).map(text).collect()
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
    match if exact.is_empty() && !field.is_exact { all(same_name) } else { exact }.as_slice() {
        [index] => Ok(*index),
        [] => numbered(path, names).ok_or_else(|| missing(field, names)),
        _ => Err(Diagnostic::new(format!("the header has more than one column `{path}`")).help(
            format!("say which it is, as in fields.{} = \"{path}#2\"", toml_key(&field.name)),
        )),
    }
}

/// `temp#2` is the second column of that name, and `#2` the second of all.
fn numbered(path: &str, names: &[String]) -> Option<usize> {
    let (name, number) = path.rsplit_once('#')?;
    let mut columns = (0..names.len()).filter(|index| name.is_empty() || names[*index] == name);
    columns.nth(number.parse::<usize>().ok()?.checked_sub(1)?)
}

fn missing(field: &Field, names: &[String]) -> Diagnostic {
    let error = Diagnostic::new(format!("the header has no column `{}`", field.path));
    if names.iter().any(|name| name.contains(['\0', char::REPLACEMENT_CHARACTER])) {
        return error.help(
            "the text is not UTF-8: add a key such as encoding = \"windows-1252\" or \
             \"utf-16le\", or save it as CSV in UTF-8",
        );
    }
    if names.first().is_some_and(String::is_empty) && field.kind == Type::DateTime {
        let key = toml_key(&field.name);
        return error
            .help(format!("if it is the first, which has no name, add fields.{key} = \"#1\""));
    }
    let near = nearest(&field.path, names.iter().take(1000).map(String::as_str), 8);
    let near: Vec<_> = near.iter().map(|name| format!("`{}`", excerpt(name.as_bytes()))).collect();
    error.help(format!(
        "its nearest are {}. Correct the name, or add fields.{} = \"its name in the header\"; \
         if there is no header row, name the columns with header = [...]",
        near.join(", "),
        toml_key(&field.name),
    ))
}
