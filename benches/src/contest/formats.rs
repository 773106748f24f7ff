//! The fast stream in the formats that are not one row of cells on each line.

use super::data::{Data, Reading, at};
use anyhow::{Context, Result};
use jiff::tz::Offset;
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

/// The rows in a message, in a document of lists, and in a group of a Parquet file.
const MESSAGE_ROWS: u64 = 20;
const LIST_ROWS: u64 = 500;
const GROUP_ROWS: u64 = 122_880;
const SCHEMA: &str = "message readings {
    optional int64 ts (TIMESTAMP(MICROS, false));
    optional binary sensor (STRING);
    optional binary status (STRING);
    optional double value;
    optional int64 pulses;
}";

impl Data {
    fn groups(self, size: u64) -> impl Iterator<Item = Range<u64>> {
        (0..self.rows.div_ceil(size))
            .map(move |group| group * size..self.rows.min((group + 1) * size))
    }

    /// The rows of a group, each as `item` writes it, with commas between them.
    fn joined(
        self,
        ids: Range<u64>,
        item: impl Fn(u64, Reading) -> Result<String>,
    ) -> Result<String> {
        Ok(ids.map(|id| item(id, self.reading(id))).collect::<Result<Vec<_>>>()?.join(","))
    }

    pub fn nested(self, out: &mut dyn Write) -> Result<()> {
        for ids in self.groups(MESSAGE_ROWS) {
            let gateway = ids.start / MESSAGE_ROWS % 10;
            let rows = self.joined(ids, |id, Reading { sensor, status, value, pulses, .. }| {
                let rest = format!(r#""status":"{status}","value":{value:.2},"pulses":{pulses}"#);
                Ok(format!(r#"{{"ts":"{:.3}","sensor":"s{sensor:03}",{rest}}}"#, at(id)?))
            })?;
            writeln!(out, r#"{{"gateway":"g{gateway}","readings":[{rows}]}}"#)?;
        }
        Ok(())
    }

    pub fn parallel_lists(self, out: &mut dyn Write) -> Result<()> {
        for ids in self.groups(LIST_ROWS) {
            let list = |item: fn(u64, Reading) -> Result<String>| self.joined(ids.clone(), item);
            write!(out, r#"{{"ts":[{}],"#, list(|id, _| Ok(format!("\"{:.3}\"", at(id)?)))?)?;
            write!(out, r#""sensor":[{}],"#, list(|_, it| Ok(format!("\"s{:03}\"", it.sensor)))?)?;
            write!(out, r#""status":[{}],"#, list(|_, it| Ok(format!("\"{}\"", it.status)))?)?;
            write!(out, r#""value":[{}],"#, list(|_, it| Ok(format!("{:.2}", it.value)))?)?;
            writeln!(out, r#""pulses":[{}]}}"#, list(|_, it| Ok(it.pulses.to_string()))?)?;
        }
        Ok(())
    }

    /// Each line is a pack, whose first record has the base time.
    pub fn senml(self, out: &mut dyn Write) -> Result<()> {
        for ids in self.groups(MESSAGE_ROWS) {
            let (first, base) = (ids.start, micros(ids.start)? / 1_000_000);
            let records = self.joined(ids, |id, Reading { sensor, value, .. }| {
                let start =
                    if id == first { format!(r#""bt":{base},"bu":"W","#) } else { String::new() };
                let time = (micros(id)? - base * 1_000_000) as f64 / 1e6;
                Ok(format!(r#"{{{start}"n":"s{sensor:03}","t":{time},"v":{value:.2}}}"#))
            })?;
            writeln!(out, "[{records}]")?;
        }
        Ok(())
    }

    pub fn line_protocol(self, out: &mut dyn Write) -> Result<()> {
        for id in 0..self.rows {
            let Reading { sensor, status, value, pulses, .. } = self.reading(id);
            write!(out, "readings,sensor=s{sensor:03},status={status} ")?;
            writeln!(out, "value={value:.2},pulses={pulses}i {}000", micros(id)?)?;
        }
        Ok(())
    }

    pub fn parquet(self, out: &mut (dyn Write + Send)) -> Result<()> {
        let schema = Arc::new(parquet::schema::parser::parse_message_type(SCHEMA)?);
        let settings = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut writer = SerializedFileWriter::new(out, schema, Arc::new(settings))?;
        for ids in self.groups(GROUP_ROWS) {
            let (mut group, rows) =
                (writer.next_row_group()?, ids.clone().map(|id| self.reading(id)));
            let rows: Vec<_> = rows.collect();
            let text = |text: String| ByteArray::from(text.into_bytes());
            column::<Int64Type>(&mut group, ids.map(micros).collect::<Result<Vec<_>>>()?)?;
            column::<ByteArrayType>(
                &mut group,
                rows.iter().map(|it| text(format!("s{:03}", it.sensor))),
            )?;
            column::<ByteArrayType>(&mut group, rows.iter().map(|it| it.status.into()))?;
            column::<DoubleType>(&mut group, rows.iter().map(|it| it.value))?;
            column::<Int64Type>(&mut group, rows.iter().map(|it| it.pulses.cast_signed()))?;
            group.close()?;
        }
        writer.close()?;
        Ok(())
    }
}

fn micros(id: u64) -> Result<i64> {
    Ok(Offset::UTC.to_timestamp(at(id)?)?.as_microsecond())
}

fn column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, impl Write + Send>,
    values: impl IntoIterator<Item = T::T>,
) -> Result<()> {
    let values: Vec<_> = values.into_iter().collect();
    let mut column = group.next_column()?.context("the schema has too few columns")?;
    column.typed::<T>().write_batch(&values, Some(&vec![1; values.len()]), None)?;
    Ok(column.close()?)
}
