//! Parquet files.
//!
//! Where the file's types are the declared ones, [`Batches`] hands its columns on as they are, and
//! reads only those that are needed. Otherwise, and to be sorted, its cells become the text of flat
//! rows, and are read as those of any table are.

mod column;
mod meaning;

use crate::table::{DecimalMark, Field, Flat, Syntax, TableFormat, same_name};
use crate::text::{Text, excerpt, unreadable};
use ::parquet::errors::ParquetError;
use ::parquet::file::reader::{FileReader, SerializedFileReader};
use column::ParquetColumn;
use eywa_model::{Cells, Columns, Diagnostic, Place, Result, Time, Type, Value, Vector, nearest};
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const BATCH_ROWS: usize = 4096;

/// Some columns of a file, from its first row on.
struct Scan {
    path: PathBuf,
    file: SerializedFileReader<File>,
    columns: Vec<ParquetColumn>,
    next_group: usize,
    left_in_group: usize,
    /// The rows up to the end of the current batch.
    rows_read: u64,
}

/// The declared columns, some rows at a time.
pub(crate) struct Batches {
    scan: Scan,
    /// For each declared column, and for the time, which of the scan's it is.
    sources: Vec<Option<usize>>,
    time: Option<usize>,
    current: Columns,
    gathered: Columns,
}

/// The text of the file's rows in the form of a [`Flat`], with one row on each line.
struct FlatText {
    scan: Scan,
    fields: Vec<Field>,
    has_comma: bool,
    text: io::Cursor<Vec<u8>>,
}

/// The library panics at some damage that it does not expect.
fn guarded<T>(path: &Path, work: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    let outcome =
        catch_unwind(AssertUnwindSafe(work)).map(|done| done.map_err(|error| error.to_string()));
    outcome.unwrap_or(Err("it is damaged".into())).map_err(|cause| {
        let cause = excerpt(cause.trim_start_matches("Parquet error: ").as_bytes());
        Diagnostic::new(format!("cannot read {} as Parquet: {cause}", path.display())).help(
            "check that the file is whole; its compression may be Snappy, Zstandard, gzip or LZ4",
        )
    })
}

/// The paths of the columns that have at most one value in each row.
pub(crate) fn names(path: &Path) -> Result<Vec<String>> {
    let scan = Scan::open(path, [])?;
    let columns = scan.file.metadata().file_metadata().schema_descr().columns().iter();
    Ok(columns.filter(|it| it.max_rep_level() == 0).map(|it| it.path().string()).collect())
}

pub(crate) fn as_text(path: &Path, format: &TableFormat) -> Result<Text> {
    let (scan, fields) = (Scan::open(path, format.fields())?, format.fields().cloned().collect());
    let has_comma = format.decimal == Some(DecimalMark::Comma);
    Ok(Box::new(FlatText { scan, fields, has_comma, text: io::Cursor::default() }))
}

impl Scan {
    fn open<'a>(path: &Path, fields: impl IntoIterator<Item = &'a Field>) -> Result<Self> {
        let file = File::open(path).map_err(|error| unreadable(path, &error))?;
        let file = guarded(path, || SerializedFileReader::new(file))?;
        let schema = file.metadata().file_metadata().schema_descr();
        let names: Vec<_> = schema.columns().iter().map(|column| column.path().string()).collect();
        let column = |field: &Field| {
            let exact = names.iter().position(|name| *name == field.path);
            let index =
                exact.or_else(|| names.iter().position(|name| same_name(name, &field.path)));
            let index = index
                .filter(|index| schema.column(*index).max_rep_level() == 0)
                .ok_or_else(|| {
                    let near = nearest(&field.path, names.iter().map(String::as_str), 8);
                    let near: Vec<_> = near.iter().map(|name| excerpt(name.as_bytes())).collect();
                    Diagnostic::new(format!(
                        "{} has no column `{}` that is not a list",
                        path.display(),
                        field.path
                    ))
                    .help(format!("its nearest are `{}`", near.join("`, `")))
                })?;
            Ok(ParquetColumn::new(index, schema.column(index), field.kind))
        };
        let columns = fields.into_iter().map(column).collect::<Result<_>>()?;
        Ok(Self { path: path.into(), file, columns, next_group: 0, left_in_group: 0, rows_read: 0 })
    }

    /// The next rows. There are none only at the end.
    fn next(&mut self) -> Result<Columns> {
        guarded(&self.path, || {
            while self.left_in_group == 0 && self.next_group < self.file.num_row_groups() {
                let group = self.file.get_row_group(self.next_group)?;
                self.columns.iter_mut().try_for_each(|column| column.begin(&*group))?;
                self.left_in_group = group.metadata().num_rows().try_into()?;
                self.next_group += 1;
            }
            let len = self.left_in_group.min(BATCH_ROWS);
            (self.left_in_group, self.rows_read) =
                (self.left_in_group - len, self.rows_read + len as u64);
            let vectors = self.columns.iter_mut().map(|column| column.read(len));
            Ok(Columns::from_vectors(len, vectors.collect::<Result<Vec<_>, _>>()?))
        })
    }
}

impl Batches {
    /// Gives nothing for a file that is not Parquet, or whose cells must be read as text.
    pub fn open(path: &Path, format: &TableFormat, needed: &[bool]) -> Result<Option<Self>> {
        let is_plain = format.time.len() < 2 && format.computed_time.is_none();
        if !is_plain || !format.syntax.or(Syntax::of_file(path)).is_some_and(Syntax::is_parquet) {
            return Ok(None);
        }
        let mut scan = Scan::open(path, format.fields())?;
        let fits = |(field, column): (&Field, &ParquetColumn)| {
            column.kind() == Some(field.kind)
                && field.nulls.is_empty()
                && !(column.is_local() && format.times.has_zone())
        };
        if !format.fields().zip(&scan.columns).all(fits) {
            return Ok(None);
        }
        let (mut columns, mut sources) = (Vec::<ParquetColumn>::new(), Vec::new());
        for (at, column) in std::mem::take(&mut scan.columns).into_iter().enumerate() {
            let is_needed = at >= format.columns.len() || needed.get(at) == Some(&true);
            let known = columns.iter().position(|other| other.is_like(&column));
            sources.push(is_needed.then(|| known.unwrap_or(columns.len())));
            columns.extend((is_needed && known.is_none()).then_some(column));
        }
        scan.columns = columns;
        let time = sources.split_off(format.columns.len()).pop().flatten();
        let (current, gathered) =
            (Columns::new(scan.columns.len()), Columns::new(scan.columns.len()));
        Ok(Some(Self { scan, sources, time, current, gathered }))
    }

    /// Moves to the next rows, and tells how many there are.
    pub fn advance(&mut self) -> Result<usize> {
        self.current = self.scan.next()?;
        let nulls = self.time.map_or(&[][..], |time| self.current.vectors()[time].nulls());
        if let Some(row) = nulls.iter().position(|is_null| *is_null) {
            let row = self.scan.rows_read - (self.current.len() - row) as u64 + 1;
            return Err(Diagnostic::new("this row has no time")
                .at(Place::new(self.scan.path.display(), row, 0))
                .help("give every row a time, or remove the row"));
        }
        Ok(self.current.len())
    }

    pub fn times(&self) -> &[Time] {
        match self.time.map(|time| self.current.vectors()[time].cells()) {
            Some(Cells::DateTime(times)) => times,
            _ => &[],
        }
    }

    /// Adds some of the current rows to those that [`take`](Self::take) will give.
    pub fn read(&mut self, rows: Range<usize>) {
        if self.gathered.is_empty() && rows.len() == self.current.len() {
            self.gathered = self.current.clone();
        } else {
            self.gathered.append(&self.current.slice(rows));
        }
    }

    pub fn rows(&self) -> usize {
        self.gathered.len()
    }

    pub fn take(&mut self) -> Vec<Vector> {
        let rows = std::mem::replace(&mut self.gathered, Columns::new(self.scan.columns.len()));
        let vector = |source: &Option<usize>| match source {
            Some(at) => Arc::unwrap_or_clone(rows.vectors()[*at].clone()),
            None => Cells::Null(rows.len()).into(),
        };
        self.sources.iter().map(vector).collect()
    }

    /// The rows that have been read, and all rows.
    pub fn extent(&self) -> (u64, u64) {
        (self.scan.rows_read, self.scan.file.metadata().file_metadata().num_rows().unsigned_abs())
    }
}

impl FlatText {
    fn refill(&mut self) -> Result<()> {
        let (rows, mut flat, mut text) =
            (self.scan.next()?, Flat::new(self.fields.len()), Vec::new());
        for row in 0..rows.len() {
            flat.truncate(0);
            flat.begin_row();
            for ((field, column), value) in
                self.fields.iter().zip(&self.scan.columns).zip(rows.cells(row))
            {
                flat.cell_with(|cell| write_cell(&value, field, column, self.has_comma, cell));
            }
            flat.end_row(0);
            text.extend_from_slice(flat.text());
            text.push(b'\n');
        }
        self.text = io::Cursor::new(text);
        Ok(())
    }
}

fn write_cell(
    value: &Value,
    field: &Field,
    column: &ParquetColumn,
    has_comma: bool,
    cell: &mut Vec<u8>,
) {
    let (start, is_typed) = (cell.len(), field.kind == Type::Any);
    let has_quotes =
        is_typed && value.is_bound() && !column.is_number() && !matches!(value, Value::Bool(_));
    cell.extend(has_quotes.then_some(b'"'));
    if value.is_bound() {
        value.write_text(cell);
    }
    match value {
        Value::DateTime(_) if column.is_local() => drop(cell.pop()),
        // `init` is to see that the column is one of doubles.
        Value::Double(_)
            if is_typed && cell[start..].iter().all(|it| b"-0123456789".contains(it)) =>
        {
            cell.extend(b".0")
        }
        _ if has_comma && column.is_number() && field.is_number() => {
            cell[start..].iter_mut().filter(|byte| **byte == b'.').for_each(|byte| *byte = b',');
        }
        _ => {}
    }
    cell.extend(has_quotes.then_some(b'"'));
}

impl Read for FlatText {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.text.position() == self.text.get_ref().len() as u64 {
            self.refill().map_err(io::Error::other)?;
        }
        self.text.read(buffer)
    }
}
