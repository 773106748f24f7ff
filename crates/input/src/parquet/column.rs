//! Reads one column of a Parquet file into vectors.

use super::meaning::{Meaning, micros, out_of_range};
use ::parquet::basic::{Encoding, Type as Physical};
use ::parquet::column::page::{Page, PageMetadata, PageReader};
use ::parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use ::parquet::data_type::{DataType, Int32Type};
use ::parquet::errors::{ParquetError, Result};
use ::parquet::file::reader::RowGroupReader;
use ::parquet::schema::types::{self, ColumnDescPtr, ColumnDescriptor};
use eywa_model::{Cells, Interner, Time, Type, Value, Vector};
use std::sync::Arc;

/// A dictionary that has grown beyond this is not kept for the next group of rows.
const MAX_DICTIONARY_BYTES: usize = 8 << 20;
/// The years 0 to 9999, in microseconds.
const TIMES: std::ops::Range<i64> = -62_167_219_200_000_000..253_402_214_400_000_000;

pub(super) struct ParquetColumn {
    index: usize,
    descriptor: ColumnDescPtr,
    meaning: Meaning,
    /// Its integers are declared as doubles.
    widens: bool,
    reader: Option<ParquetReader>,
    strings: Interner,
    levels: Vec<i16>,
}

enum ParquetReader {
    Values(ColumnReader),
    /// For strings that all are in the file's dictionary: reads their codes in `strings`.
    Codes(ColumnReaderImpl<Int32Type>),
}

/// Pages that have been read already.
struct Pages(std::vec::IntoIter<Page>);

impl ParquetColumn {
    pub fn new(index: usize, descriptor: ColumnDescPtr, declared: Type) -> Self {
        let (meaning, strings, levels) =
            (Meaning::of(&descriptor), Interner::default(), Vec::new());
        Self {
            index,
            descriptor,
            meaning,
            widens: declared == Type::Double,
            reader: None,
            strings,
            levels,
        }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (self.index, self.widens) == (other.index, other.widens)
    }

    /// The type of its values, unless they are only the text of some other type.
    pub fn kind(&self) -> Option<Type> {
        Some(match (self.meaning, self.descriptor.physical_type()) {
            (Meaning::Plain, Physical::BOOLEAN) => Type::Boolean,
            (Meaning::Plain, Physical::INT32 | Physical::INT64) if !self.widens => Type::Integer,
            (Meaning::Plain, _) => Type::Double,
            (Meaning::Timestamp { .. }, _) => Type::DateTime,
            (Meaning::Text | Meaning::Bytes, _) => Type::String,
            _ => return None,
        })
    }

    pub fn is_number(&self) -> bool {
        matches!(self.kind(), Some(Type::Integer | Type::Double))
            || matches!(self.meaning, Meaning::Unsigned | Meaning::Decimal { .. })
    }

    pub fn is_local(&self) -> bool {
        matches!(self.meaning, Meaning::Timestamp { is_local: true, .. })
    }

    /// Goes to the start of a group of rows.
    pub fn begin(&mut self, group: &dyn RowGroupReader) -> Result<()> {
        let chunk = group
            .metadata()
            .columns()
            .get(self.index)
            .ok_or_else(|| damaged("a column is missing"))?;
        if chunk
            .data_page_offset()
            .min(chunk.compressed_size())
            .min(chunk.dictionary_page_offset().unwrap_or(0))
            < 0
        {
            return Err(damaged("a column has no place in the file"));
        }
        let codes = if self.meaning == Meaning::Text { self.codes(group)? } else { None };
        let values = || group.get_column_reader(self.index).map(ParquetReader::Values);
        self.reader = Some(codes.map_or_else(values, Ok)?);
        Ok(())
    }

    /// The library would look each string up. So the file's dictionary is replaced by one that has
    /// each string's code, and the column is read as one of integers.
    fn codes(&mut self, group: &dyn RowGroupReader) -> Result<Option<ParquetReader>> {
        let mut pages = group.get_column_page_reader(self.index)?;
        let Some(Page::DictionaryPage { buf, num_values, encoding, .. }) = pages.get_next_page()?
        else {
            return Ok(None);
        };
        let mut all = Vec::new();
        for page in pages {
            all.push(page?);
            if !matches!(
                all[all.len() - 1].encoding(),
                Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY
            ) {
                return Ok(None);
            }
        }
        if self.strings.dictionary().memory() > MAX_DICTIONARY_BYTES {
            self.strings = Interner::default();
        }
        let (mut rest, mut codes) = (&buf[..], Vec::new());
        for _ in 0..num_values {
            let entry = rest
                .split_first_chunk()
                .and_then(|(len, rest)| rest.split_at_checked(u32::from_le_bytes(*len) as usize));
            let text;
            (text, rest) = entry.ok_or_else(|| damaged("a dictionary is cut short"))?;
            codes.extend(self.strings.code(self.meaning.of_bytes(text)?).to_le_bytes());
        }
        all.insert(
            0,
            Page::DictionaryPage { buf: codes.into(), num_values, encoding, is_sorted: false },
        );
        let integer =
            Arc::new(types::Type::primitive_type_builder("code", Physical::INT32).build()?);
        let descriptor =
            ColumnDescriptor::new(integer, self.descriptor.max_def_level(), 0, "code".into());
        Ok(Some(ParquetReader::Codes(ColumnReaderImpl::new(
            Arc::new(descriptor),
            Box::new(Pages(all.into_iter())),
        ))))
    }

    /// The next `len` cells of the group.
    pub fn read(&mut self, len: usize) -> Result<Vector> {
        let mut batch = CellRun {
            len,
            levels: &mut self.levels,
            full: self.descriptor.max_def_level(),
            nulls: Vec::new(),
        };
        let (meaning, widens) = (self.meaning, self.widens);
        let values = |values: Vec<Option<Result<Value>>>| {
            Ok(Cells::Any(
                values
                    .into_iter()
                    .map(|it| it.unwrap_or(Ok(Value::Null)))
                    .collect::<Result<_>>()?,
            )
            .into())
        };
        let reader = match self.reader.as_mut().filter(|_| len > 0) {
            None => return Ok(Vector::default()),
            Some(ParquetReader::Values(reader)) => reader,
            Some(ParquetReader::Codes(reader)) => {
                let codes = batch.read(reader)?.into_iter().map(i32::cast_unsigned).collect();
                return Ok(Cells::Coded(self.strings.dictionary().clone(), codes).into());
            }
        };
        let numbers = match reader {
            ColumnReader::BoolColumnReader(it) => {
                return Ok(Vector::new(Cells::Bool(batch.read(it)?), batch.nulls));
            }
            ColumnReader::DoubleColumnReader(it) => {
                return Ok(Vector::new(Cells::Double(batch.read(it)?), batch.nulls));
            }
            ColumnReader::FloatColumnReader(it) => {
                let doubles = batch.read(it)?.into_iter().map(widened).collect();
                return Ok(Vector::new(Cells::Double(doubles), batch.nulls));
            }
            ColumnReader::ByteArrayColumnReader(it) => {
                return values(batch.each(it, |it| meaning.of_bytes(it.data()))?);
            }
            ColumnReader::FixedLenByteArrayColumnReader(it) => {
                return values(batch.each(it, |it| meaning.of_bytes(it.data()))?);
            }
            ColumnReader::Int96ColumnReader(it) => {
                let times = batch.read(it)?;
                times
                    .iter()
                    .enumerate()
                    .map(|(row, it)| if batch.is_null(row) { 0 } else { it.to_micros() })
                    .collect()
            }
            ColumnReader::Int64ColumnReader(it) => batch.read(it)?,
            ColumnReader::Int32ColumnReader(it) if meaning == Meaning::Unsigned => {
                batch.read(it)?.into_iter().map(|it| it.cast_unsigned().into()).collect()
            }
            ColumnReader::Int32ColumnReader(it) => {
                batch.read(it)?.into_iter().map(i64::from).collect::<Vec<_>>()
            }
        };
        let cells = match meaning {
            Meaning::Plain if widens => {
                Cells::Double(numbers.into_iter().map(|it| it as f64).collect())
            }
            Meaning::Plain => Cells::Int(numbers),
            Meaning::Timestamp { unit, .. } => {
                let times: Vec<_> = numbers
                    .into_iter()
                    .map(|it| Time(micros(it, unit).unwrap_or(i64::MAX)))
                    .collect();
                if !times.iter().fold(true, |all, time| all & TIMES.contains(&time.0)) {
                    return Err(out_of_range());
                }
                Cells::DateTime(times)
            }
            _ => {
                let value =
                    |(row, number)| (!batch.is_null(row)).then(|| meaning.of_number(number));
                return values(numbers.into_iter().enumerate().map(value).collect());
            }
        };
        Ok(Vector::new(cells, batch.nulls))
    }
}

/// The number that a float prints as: 21.3, and not 21.299999237060547.
fn widened(float: f32) -> f64 {
    // Up to six digits always come back from a float, so a short decimal that does is the one.
    let short = (f64::from(float) * 1000.0).round() / 1000.0;
    if short as f32 == float && short.abs() < 1000.0 {
        return short;
    }
    float.to_string().parse().unwrap_or(float.into())
}

fn damaged(cause: &str) -> ParquetError {
    ParquetError::General(cause.into())
}

/// One reading of `len` cells. A cell has a value if its level is `full`.
struct CellRun<'a> {
    len: usize,
    levels: &'a mut Vec<i16>,
    full: i16,
    nulls: Vec<bool>,
}

impl CellRun<'_> {
    /// A cell with no value gets the default.
    fn read<T: DataType>(&mut self, reader: &mut ColumnReaderImpl<T>) -> Result<Vec<T::T>> {
        let mut values = Vec::with_capacity(self.len);
        self.levels.clear();
        let (rows, ..) = reader.read_records(self.len, Some(self.levels), None, &mut values)?;
        if rows != self.len {
            return Err(damaged("a column has too few values"));
        } else if values.len() == self.len {
            return Ok(values);
        }
        self.nulls = self.levels.iter().map(|level| *level != self.full).collect();
        let mut values = values.into_iter();
        let cell = |is_null: &bool| if *is_null { None } else { values.next() }.unwrap_or_default();
        Ok(self.nulls.iter().map(cell).collect())
    }

    fn each<T: DataType, V>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        value: impl Fn(&T::T) -> V,
    ) -> Result<Vec<Option<V>>> {
        let cells = self.read(reader)?;
        Ok(cells
            .iter()
            .enumerate()
            .map(|(row, cell)| (!self.is_null(row)).then(|| value(cell)))
            .collect())
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.get(row) == Some(&true)
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(Ok)
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        Ok(self.0.next())
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        Ok(self.0.as_slice().first().map(|page| {
            let is_dict = matches!(page, Page::DictionaryPage { .. });
            let len = (!is_dict).then(|| page.num_values() as usize);
            PageMetadata { num_rows: len, num_levels: len, is_dict }
        }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}
