//! Reads the cells of many rows column by column, straight into typed vectors.
//!
//! Columns that are not needed are checked all the same, so that what a query asks for never
//! decides whether it fails.

use super::cell::{CellReader, Fault, boolean, utf8};
use super::grid::{Cell, Grid};
use super::number::{NumberMarks, NumberReader, Plain};
use super::texts::{SharedTexts, Texts};
use super::time::Recent;
use super::{Nulls, TableFile, TableFormat};
use eywa_model::{Cells, Diagnostic, Time, Type, Vector};
use std::ops::Range;
use std::sync::Arc;

/// The declared columns of the rows that have been read since the last [`take`](Self::take).
pub(crate) struct Vectors {
    format: Arc<TableFormat>,
    columns: Vec<ColumnBuilder>,
    numbers: NumberReader,
    len: usize,
}

struct ColumnBuilder {
    is_needed: bool,
    list: CellList,
    /// The rows that have no value in a list of a native type.
    nulls: Vec<usize>,
}

enum CellList {
    Integer(Vec<i64>),
    Double(Vec<f64>),
    Decimal(Vec<i128>),
    Boolean(Vec<bool>),
    DateTime(Vec<Time>, Box<Recent>),
    String(Box<Texts>),
    Date(Box<Texts>),
    Any(Box<Texts>),
}

/// One column's cells in some rows, on their way into its list.
struct ColumnReading<'a> {
    grid: &'a Grid,
    text: &'a [u8],
    field: usize,
    rows: Range<usize>,
    format: &'a TableFormat,
    nulls: &'a Nulls,
    numbers: &'a mut NumberReader,
}

impl Vectors {
    /// `needed` says for each declared column whether to keep its cells.
    pub fn new(format: &Arc<TableFormat>, needed: impl IntoIterator<Item = bool>) -> Self {
        let columns = format.columns.iter().zip(needed);
        let columns =
            columns.map(|(field, is_needed)| ColumnBuilder::new(field.kind, is_needed)).collect();
        Self {
            format: Arc::clone(format),
            columns,
            numbers: NumberReader::new(format.decimal),
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Has each column of text fill a dictionary that other readers fill too.
    pub fn share<'a>(&mut self, dictionaries: impl Iterator<Item = &'a SharedTexts>) {
        for (column, shared) in self.columns.iter_mut().zip(dictionaries) {
            column.texts().into_iter().for_each(|texts| *texts = Texts::sharing(shared));
        }
    }

    pub fn number_marks(&self) -> NumberMarks {
        self.numbers.seen
    }

    /// Adds some of the file's current rows. After an error it has those before the faulty one.
    pub fn read(&mut self, file: &TableFile, rows: Range<usize>) -> Result<(), Diagnostic> {
        let numbers = self.numbers.clone();
        if self.read_columns(file, rows.clone()).is_ok() {
            return Ok(());
        }
        // The first fault of the first column need not be the first in the file.
        self.columns.iter_mut().for_each(|column| column.truncate(self.len));
        let (row, error) = self.first_fault(file, rows.clone(), numbers.clone());
        self.numbers = numbers;
        if self.read_columns(file, rows.start..row).is_err() {
            self.columns.iter_mut().for_each(|column| column.truncate(self.len));
        }
        Err(error.at(file.place_of(row)))
    }

    /// A vector for each declared column. Those that are not needed have no values.
    pub fn take(&mut self) -> Vec<Vector> {
        let len = std::mem::take(&mut self.len);
        let vectors = self.columns.iter_mut().map(|column| column.take(len)).collect();
        Texts::bound(self.columns.iter_mut().filter_map(ColumnBuilder::texts).collect());
        vectors
    }

    fn read_columns(&mut self, file: &TableFile, rows: Range<usize>) -> Result<(), Fault> {
        let ((grid, text), format) = (file.grid(), &*self.format);
        for (field, column) in self.columns.iter_mut().enumerate() {
            // A column that is the time itself has been read already.
            if let CellList::DateTime(list, _) = &mut column.list
                && format.is_time(&format.columns[field])
            {
                list.extend(if column.is_needed { &file.times()[rows.clone()] } else { &[] });
                continue;
            }
            let numbers = &mut self.numbers;
            let (rows, nulls) = (rows.clone(), &format.columns[field].nulls);
            column.read(ColumnReading { grid, text, field, rows, format, nulls, numbers })?;
        }
        self.len += rows.len();
        Ok(())
    }

    /// Reads cell after cell in the order of the file, as a live input does.
    #[cold]
    fn first_fault(
        &self,
        file: &TableFile,
        rows: Range<usize>,
        mut numbers: NumberReader,
    ) -> (usize, Diagnostic) {
        let ((grid, text), format) = (file.grid(), &*self.format);
        let mut readers: Vec<_> =
            format.columns.iter().map(|field| CellReader::new(field.kind)).collect();
        for row in rows.clone() {
            for (index, (field, reader)) in format.columns.iter().zip(&mut readers).enumerate() {
                let cells =
                    grid.cells(text, index, row..row + 1).map(|cell| cell.trimmed().bytes());
                for cell in
                    cells.filter(|cell| !field.nulls.has_text(cell) && !format.is_time(field))
                {
                    if let Err(fault) =
                        reader.read(cell, &mut numbers, &format.times, &mut Vec::new())
                    {
                        return (row, fault.explain(field, cell));
                    }
                }
            }
        }
        (rows.start, Diagnostic::new("a cell in this row or a later one cannot be read"))
    }
}

impl ColumnBuilder {
    fn new(kind: Type, is_needed: bool) -> Self {
        let list = match kind {
            Type::Integer => CellList::Integer(Vec::new()),
            Type::Double => CellList::Double(Vec::new()),
            Type::Decimal => CellList::Decimal(Vec::new()),
            Type::Boolean => CellList::Boolean(Vec::new()),
            Type::DateTime => CellList::DateTime(Vec::new(), Box::default()),
            Type::Date => CellList::Date(Box::default()),
            Type::String => CellList::String(Box::default()),
            Type::Any => CellList::Any(Box::default()),
        };
        Self { is_needed, list, nulls: Vec::new() }
    }

    fn texts(&mut self) -> Option<&mut Texts> {
        match &mut self.list {
            CellList::String(texts) | CellList::Date(texts) | CellList::Any(texts) => Some(texts),
            _ => None,
        }
    }

    fn read(&mut self, mut cells: ColumnReading<'_>) -> Result<(), Fault> {
        let (nulls, times) = (self.is_needed.then_some(&mut self.nulls), &cells.format.times);
        let marks = cells.nulls;
        match &mut self.list {
            CellList::Integer(list) => cells.natives(
                list,
                nulls,
                &marks.integers,
                |_, plain| plain.integer(),
                NumberReader::integer,
            ),
            CellList::Double(list) => cells.natives(
                list,
                nulls,
                &marks.doubles,
                NumberReader::plain_double,
                NumberReader::double,
            ),
            CellList::Decimal(list) => cells.natives(
                list,
                nulls,
                &marks.units,
                NumberReader::plain_units,
                |numbers, text| {
                    numbers.decimal(text).map(|decimal| i128::from_be_bytes(decimal.to_be_bytes()))
                },
            ),
            CellList::Boolean(list) => {
                cells.natives(list, nulls, &[], |_, _| None, |_, text| boolean(text))
            }
            CellList::DateTime(list, recent) => cells.natives(
                list,
                nulls,
                &[],
                |_, _| None,
                |_, text| times.next_time(text, recent),
            ),
            CellList::Date(texts) => {
                cells.texts(texts, |own, cell| own.push(cell, |text| times.date(text)))
            }
            CellList::Any(texts) => cells.texts(texts, |own, cell| {
                own.push(cell, |text| utf8(text).map(super::json::typed_value))
            }),
            CellList::String(texts) if self.is_needed => cells.texts(texts, Texts::push_string),
            CellList::String(_) if cells.grid.is_utf8 => Ok(()),
            CellList::String(_) => cells.cells().try_for_each(|cell| utf8(cell.bytes()).map(drop)),
        }
    }

    fn truncate(&mut self, len: usize) {
        self.nulls.retain(|row| *row < len);
        match &mut self.list {
            CellList::Integer(list) => list.truncate(len),
            CellList::Double(list) => list.truncate(len),
            CellList::Decimal(list) => list.truncate(len),
            CellList::Boolean(list) => list.truncate(len),
            CellList::DateTime(list, _) => list.truncate(len),
            CellList::String(texts) | CellList::Date(texts) | CellList::Any(texts) => {
                texts.truncate(len)
            }
        }
    }

    fn take(&mut self, len: usize) -> Vector {
        fn take<T>(list: &mut Vec<T>) -> Vec<T> {
            std::mem::replace(list, Vec::with_capacity(list.len()))
        }
        let mut nulls = vec![false; if self.nulls.is_empty() { 0 } else { len }];
        self.nulls.drain(..).for_each(|row| nulls[row] = true);
        let vector = match &mut self.list {
            CellList::Integer(list) => Vector::new(Cells::Int(take(list)), nulls),
            CellList::Double(list) => Vector::new(Cells::Double(take(list)), nulls),
            CellList::Decimal(list) => Vector::new(Cells::Decimal(take(list)), nulls),
            CellList::Boolean(list) => Vector::new(Cells::Bool(take(list)), nulls),
            CellList::DateTime(list, _) => Vector::new(Cells::DateTime(take(list)), nulls),
            CellList::String(texts) | CellList::Date(texts) | CellList::Any(texts) => texts.take(),
        };
        if self.is_needed { vector } else { Cells::Null(len).into() }
    }
}

impl<'a> ColumnReading<'a> {
    #[inline(always)]
    fn cells(&self) -> impl Iterator<Item = Cell<'a>> + use<'a> {
        self.grid.cells(self.text, self.field, self.rows.clone())
    }

    /// Adds the cells to `list`, or only checks them if there is no list of `nulls`. `short` reads
    /// the plain numbers of up to eight bytes that it can, and `any` reads all other cells. Values
    /// that are among `marks` are no values.
    #[inline(never)]
    fn natives<T: Copy + Default + PartialEq>(
        &mut self,
        list: &mut Vec<T>,
        nulls: Option<&mut Vec<usize>>,
        marks: &[T],
        short: impl Fn(&mut NumberReader, Plain) -> Option<T>,
        mut any: impl FnMut(&mut NumberReader, &[u8]) -> Result<T, Fault>,
    ) -> Result<(), Fault> {
        let (cells, texts, numbers) = (self.cells(), self.nulls, &mut *self.numbers);
        let Some(nulls) = nulls else {
            for cell in cells {
                if plain(cell).and_then(|plain| short(numbers, plain)).is_none() {
                    read_any(cell, texts, |text| any(numbers, text))?;
                }
            }
            return Ok(());
        };
        let first = list.len();
        list.resize(first + self.rows.len(), T::default());
        for (row, (value, cell)) in list[first..].iter_mut().zip(cells).enumerate() {
            match plain(cell).and_then(|plain| short(numbers, plain)) {
                Some(read) => *value = read,
                None => match read_any(cell, texts, |text| any(numbers, text))? {
                    Some(read) => *value = read,
                    None => nulls.push(first + row),
                },
            }
        }
        if !marks.is_empty() {
            nulls.extend((first..list.len()).filter(|row| marks.contains(&list[*row])));
        }
        Ok(())
    }

    #[inline(never)]
    fn texts(
        &self,
        texts: &mut Texts,
        push: impl Fn(&mut Texts, Cell<'a>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        for cell in self.cells() {
            let cell = cell.trimmed();
            if self.nulls.has_text(cell.bytes()) {
                texts.push_null();
            } else {
                push(texts, cell)?;
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn plain(cell: Cell<'_>) -> Option<Plain> {
    Plain::of_short(cell.head()?, cell.len)
}

/// It is kept apart, so that the loop over plain numbers stays small.
#[inline(never)]
fn read_any<T>(
    cell: Cell<'_>,
    nulls: &Nulls,
    read: impl FnOnce(&[u8]) -> Result<T, Fault>,
) -> Result<Option<T>, Fault> {
    let text = cell.trimmed().bytes();
    if nulls.has_text(text) { Ok(None) } else { read(text).map(Some) }
}
