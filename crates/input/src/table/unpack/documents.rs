//! JSON documents with any number of rows in them, which the keys `rows` and `lists` describe.

use super::{Damage, Flat, Locator, Unpack};
use crate::table::json::{Flaw, Json, JsonPath, Tape};
use crate::table::{DecimalMark, Field, TableFormat};
use crate::text::excerpt;
use eywa_model::{Diagnostic, Result, Type};
use serde::Deserialize;
use std::sync::Arc;

/// Each row repeats what it reads from around it. The rows of a document may be this many times its
/// size, within these bounds.
const MAX_GROWTH: usize = 64;
const ROOM: [usize; 2] = [4 << 20, 1 << 30];

/// What becomes of fields that have several values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Lists {
    /// They are equally long, and each position in them is a row. An array counts as its items.
    Parallel,
    /// Each combination of their values is a row.
    Product,
}

pub(in crate::table) struct Documents {
    tape: Tape,
    items: Items,
    /// The path within each item of an outermost array, if those can be read one at a time.
    item_rows: Option<Option<JsonPath>>,
    matches: Vec<usize>,
    cells: RowCells,
    is_live: bool,
}

/// Steps through outermost arrays, so that only one of their items is in memory at a time.
#[derive(Default)]
pub(super) struct Items {
    pub is_inside: bool,
}

/// Where the cells of the current match are.
struct RowCells {
    format: Arc<TableFormat>,
    columns: Vec<DocumentColumn>,
    /// The match for which the values were found.
    located: Option<usize>,
    is_steady: bool,
}

struct DocumentColumn {
    field: Field,
    locator: Locator,
    has_comma: bool,
    /// Its cells are its values as they are written.
    is_plain: bool,
    values: Vec<usize>,
    is_list: bool,
    /// Its values were found in the match, and not from around it.
    is_own: bool,
}

impl Documents {
    pub fn new(format: &Arc<TableFormat>, is_live: bool) -> Self {
        let column = |field: &Field| DocumentColumn {
            locator: field.locator(),
            has_comma: format.decimal == Some(DecimalMark::Comma) && field.is_number(),
            is_plain: format.decimal != Some(DecimalMark::Comma)
                && field.kind != Type::Any
                && !matches!(field.locator(), Locator::Key { .. }),
            field: field.clone(),
            values: Vec::new(),
            is_list: false,
            is_own: false,
        };
        let columns: Vec<_> = format.fields().map(column).collect();
        let needs_root = columns.iter().any(|column| matches!(column.locator, Locator::Root(_)));
        let item_rows = match &format.rows {
            None => Some(None),
            Some(rows) => rows.within_items().filter(|_| !needs_root).map(Some),
        };
        let has_lists = format.lists == Some(Lists::Parallel)
            || columns.iter().any(|it| it.locator.is_plural() && format.lists.is_some());
        let is_steady = !has_lists && columns.iter().all(|it| it.locator.is_steady());
        let cells = RowCells { format: Arc::clone(format), columns, located: None, is_steady };
        let (tape, items, matches) = Default::default();
        Self { tape, items, item_rows, matches, cells, is_live }
    }
}

impl Unpack for Documents {
    fn unpack(&mut self, text: &[u8], has_ended: bool, rows: &mut Flat) -> Result<usize, Damage> {
        if let gap @ 1.. = self.items.gap(text, self.item_rows.is_some()) {
            return Ok(gap);
        }
        let Some(root) = read(&mut self.tape, text, has_ended)? else { return Ok(0) };
        let len = root.span().end;
        let path = match &self.item_rows {
            Some(path) if self.items.is_inside => path.as_ref(),
            _ => self.cells.format.rows.as_ref(),
        };
        self.matches.clear();
        match path {
            Some(path) => path.select(root, &mut self.matches),
            None => self.matches.push(root.index),
        }
        if let Some(path) = path.filter(|_| self.is_live && self.matches.is_empty())
            && !path.has_list_in(root)
        {
            let message = format!("`{}` has nothing at {}", excerpt(root.text()), path.as_str());
            let error = Diagnostic::new(message).help("check `rows`, or leave such messages out");
            return Err(Damage { len, offset: 0, error });
        }
        self.cells.located = None;
        let room = rows.text().len() + len.saturating_mul(MAX_GROWTH).clamp(ROOM[0], ROOM[1]);
        for row in self.matches.iter().map(|index| root.at(*index)) {
            let written = self.cells.write(row, room, rows);
            written.map_err(|error| Damage { len, offset: row.span().start, error })?;
        }
        Ok(len)
    }

    fn restart(&mut self) {
        self.items = Items::default();
    }
}

/// The value at the start of a text, or none while it is not whole.
pub(super) fn read<'a>(
    tape: &'a mut Tape,
    text: &'a [u8],
    has_ended: bool,
) -> Result<Option<Json<'a>>, Damage> {
    let flaw = match tape.read(text) {
        Ok(json) => return Ok(Some(json)),
        Err(Flaw::Incomplete) if !has_ended => return Ok(None),
        Err(flaw) => flaw,
    };
    let offset = if let Flaw::At(offset, _) = flaw { offset } else { 0 };
    let error = if flaw == Flaw::NotUtf8 {
        crate::table::cell::not_utf8(text)
    } else {
        let near = excerpt(&text[offset.saturating_sub(30)..]);
        Diagnostic::new(format!("`{near}` is not JSON: {}", flaw.cause()))
            .help("JSON has no comments or trailing commas, and its text stands in double quotes")
    };
    Err(Damage { len: text.len(), offset, error })
}

impl Items {
    /// How many bytes to pass over before the next value. `enters` allows that of an array's bracket.
    #[inline]
    pub fn gap(&mut self, text: &[u8], enters: bool) -> usize {
        match (text.first(), self.is_inside) {
            (Some(b'['), false) if enters => self.is_inside = true,
            (Some(b']'), true) => self.is_inside = false,
            _ => return text.iter().take_while(|byte| b" \t,".contains(byte)).count(),
        }
        1
    }
}

impl RowCells {
    fn write(&mut self, row: Json<'_>, room: usize, rows: &mut Flat) -> Result<()> {
        self.locate(row)?;
        let lists = || self.columns.iter().filter(|column| column.is_list);
        let is_product = self.format.lists == Some(Lists::Product);
        let count = match self.format.lists {
            None => 1,
            Some(Lists::Parallel) => common_length(lists())?,
            Some(Lists::Product) => {
                lists().fold(1_usize, |count, column| count.saturating_mul(column.values.len()))
            }
        };
        for mut position in 0..count {
            rows.begin_row();
            let mut offset = row.span().start;
            for column in &self.columns {
                let mut value = column.values.first().map(|index| row.at(*index));
                if column.is_list && is_product {
                    value = Some(row.at(column.values[position % column.values.len()]));
                    position /= column.values.len();
                } else if column.is_list {
                    let item = row.at(column.values[position]);
                    // Lists are far apart, and the last of them is as good a place as any.
                    (value, offset) = (Some(item), item.span().start);
                }
                match column.field.items {
                    Some(kind) => column.write_items(row, kind, rows)?,
                    None => column.write(value, is_product, rows)?,
                }
            }
            rows.end_row(offset);
            if rows.text().len() > room {
                return Err(Diagnostic::new(format!(
                    "the rows of this document are more than {MAX_GROWTH} times as large as it is"
                ))
                .help("read less from around each row, and combine fewer lists"));
            }
        }
        Ok(())
    }

    #[inline]
    fn locate(&mut self, row: Json<'_>) -> Result<()> {
        let last = self.located.replace(row.index).map(|index| row.at(index));
        if let Some(last) = last.filter(|last| self.is_steady && last.is_twin(row)) {
            let own = self.columns.iter_mut().filter(|column| column.is_own);
            own.flat_map(|it| &mut it.values).for_each(|it| *it = *it - last.index + row.index);
            return Ok(());
        }
        for column in self.columns.iter_mut().filter(|column| column.field.level.is_none()) {
            if last.is_none() || !matches!(column.locator, Locator::Root(_)) {
                column.locate(row, self.format.lists)?;
            }
        }
        Ok(())
    }
}

impl DocumentColumn {
    #[inline]
    fn locate(&mut self, row: Json<'_>, lists: Option<Lists>) -> Result<()> {
        self.values.clear();
        self.is_own = self.locator.locate(row, &mut self.values);
        if self.field.items.is_some() {
            self.is_list = false;
            return Ok(());
        }
        self.is_list = lists.is_some() && self.locator.is_plural() && !self.values.is_empty();
        match (lists, self.values.as_slice()) {
            (None, [_, _, ..]) => {
                let message = format!("`{}` has several values in one row", self.field.path);
                return Err(Diagnostic::new(message).help(
                    "choose one by its index, lead `rows` to them, or set lists = \"parallel\"",
                ));
            }
            (Some(Lists::Parallel), &[only])
                if row.at(only).is_array() && !matches!(self.locator, Locator::Key { .. }) =>
            {
                self.values.clear();
                let inside = only + 1..row.at(only).extent().end;
                if inside.clone().all(|index| row.at(index).is_scalar()) {
                    self.values.extend(inside);
                } else {
                    self.values.extend(row.at(only).children().map(|item| item.index));
                }
                self.is_list = true;
            }
            _ => {}
        }
        Ok(())
    }

    /// Writes all its values as one JSON array. Items that are to be strings get quotes.
    fn write_items(&self, row: Json<'_>, kind: Type, rows: &mut Flat) -> Result<()> {
        let mut items = Vec::new();
        for item in self.values.iter().map(|index| row.at(*index)).filter(|it| it.text() != b"null")
        {
            if !item.is_scalar() {
                return Err(self.not_scalar());
            }
            let quote: &[u8] = if kind == Type::String && !item.is_string() { b"\"" } else { b"" };
            items.push([quote, item.text(), quote].concat());
        }
        rows.cell(&[b"[", &*items.join(&b','), b"]"].concat());
        Ok(())
    }

    fn not_scalar(&self) -> Diagnostic {
        let message = format!("`{}` is a whole array or object", self.field.path);
        Diagnostic::new(message).help("lead on to its values, as with [*]")
    }

    #[inline(always)]
    fn write(&self, value: Option<Json<'_>>, needs_scalar: bool, rows: &mut Flat) -> Result<()> {
        match value.filter(|_| self.is_plain).and_then(Json::plain_cell) {
            Some(text) => rows.cell(text),
            None => self.write_any(value, needs_scalar, rows)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn write_any(
        &self,
        value: Option<Json<'_>>,
        needs_scalar: bool,
        rows: &mut Flat,
    ) -> Result<()> {
        let (text, is_string) = match value {
            None => (Default::default(), false),
            Some(value) if matches!(self.locator, Locator::Key { .. }) => (value.key(), true),
            Some(value) if needs_scalar && !value.is_scalar() => return Err(self.not_scalar()),
            Some(value) => (value.cell(self.has_comma)?, value.is_string()),
        };
        if is_string && self.field.kind == Type::Any {
            rows.cell(&[b"\"", &*text, b"\""].concat());
        } else {
            rows.cell(&text);
        }
        Ok(())
    }
}

fn common_length<'a>(mut lists: impl Iterator<Item = &'a DocumentColumn>) -> Result<usize> {
    let Some(first) = lists.next() else { return Ok(1) };
    match lists.find(|other| other.values.len() != first.values.len()) {
        None => Ok(first.values.len()),
        Some(other) => {
            let [a, b] = [first, other].map(|it| (&it.field.path, it.values.len()));
            Err(Diagnostic::new(format!("`{}` has {} values, but `{}` has {}", a.0, a.1, b.0, b.1))
                .help("parallel lists are equally long; give lists of another length their own stream"))
        }
    }
}
