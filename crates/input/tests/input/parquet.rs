//! Parquet files, which the test writes.

use crate::support::{Folder, assert_says};
use parquet::basic::Compression;
use parquet::data_type::{ByteArrayType, DataType, FloatType, Int32Type, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use std::sync::Arc;

const SCHEMA: &str = "message m {
    optional int64 t (TIMESTAMP(MILLIS, false));
    optional binary id (STRING);
    optional group air { optional float temp; }
    optional int32 price (DECIMAL(5, 2));
    optional int32 day (DATE);
}";
const KEYS: &str = "file = 'd.parquet'\ntime = 't'\nfields.temp = 'air.temp'\n\
                    columns.id = 'string'\ncolumns.temp = 'double'\n";

/// Every third row has no value but its time.
fn file(seconds: &[i64], has_dictionary: bool, compression: Compression) -> Vec<u8> {
    fn column<T: DataType>(
        group: &mut SerializedRowGroupWriter<'_, &mut Vec<u8>>,
        full: i16,
        cells: impl Iterator<Item = Option<T::T>>,
    ) {
        let cells: Vec<_> = cells.collect();
        let levels: Vec<_> =
            cells.iter().map(|cell| if cell.is_some() { full } else { 0 }).collect();
        let values: Vec<_> = cells.into_iter().flatten().collect();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<T>().write_batch(&values, Some(&levels), None).unwrap();
        column.close().unwrap();
    }
    let (mut bytes, schema) =
        (Vec::new(), parquet::schema::parser::parse_message_type(SCHEMA).unwrap());
    let settings = WriterProperties::builder()
        .set_dictionary_enabled(has_dictionary)
        .set_compression(compression);
    let mut writer =
        SerializedFileWriter::new(&mut bytes, Arc::new(schema), Arc::new(settings.build()))
            .unwrap();
    for seconds in seconds.chunks(5000) {
        let mut group = writer.next_row_group().unwrap();
        let some = || seconds.iter().map(|second| Some(*second).filter(|it| it % 3 > 0));
        column::<Int64Type>(
            &mut group,
            1,
            seconds.iter().map(|it| Some(it * 1000).filter(|it| *it >= 0)),
        );
        column::<ByteArrayType>(
            &mut group,
            1,
            some().map(|it| Some(format!("s{}", it? % 7).into_bytes().into())),
        );
        column::<FloatType>(&mut group, 2, some().map(|it| Some(it? as f32 / 10.0)));
        column::<Int32Type>(&mut group, 1, some().map(|it| Some(-it? as i32)));
        column::<Int32Type>(&mut group, 1, some().map(|it| Some(it? as i32)));
        group.close().unwrap();
    }
    writer.close().unwrap();
    bytes
}

#[test]
fn columns_read_the_same_in_order_sorted_and_as_text() {
    let row = |second: i64| {
        let time = jiff::Timestamp::from_second(second).unwrap();
        if second % 3 == 0 {
            format!("{time}||")
        } else {
            format!("{time}|s{}|{}", second % 7, second as f64 / 10.0)
        }
    };
    let (forward, expected): (Vec<_>, Vec<_>) =
        (0..11_000).map(|second| (second, row(second))).unzip();
    let backward: Vec<_> = forward.iter().copied().rev().collect();
    for (seconds, has_dictionary, compression, keys) in [
        (&forward, true, Compression::SNAPPY, ""),
        (&forward, false, Compression::ZSTD(Default::default()), ""),
        (&forward, true, Compression::LZ4_RAW, "nulls = ['NA']"),
        (&backward, true, Compression::GZIP(Default::default()), ""),
    ] {
        let folder = Folder::with("d.parquet", file(seconds, has_dictionary, compression));
        assert!(folder.rows(&format!("{KEYS}{keys}")).unwrap() == expected, "{compression}");
        assert_eq!(
            folder.rows(&format!("{KEYS}{keys}\nfrom = 4999\nlimit = 3")).unwrap(),
            expected[4999..5002]
        );
    }
}

#[test]
fn other_types_are_read_by_their_text_and_local_times_in_the_timezone() {
    let folder = Folder::with("d.parquet", file(&[3701], true, Compression::UNCOMPRESSED));
    let keys =
        format!("{KEYS}columns.price = 'decimal'\ncolumns.day = 'date'\ntimezone = '+01:00'");
    assert_eq!(folder.rows(&keys).unwrap(), ["1970-01-01T00:01:41Z|s5|370.1|-37.01|1980-02-19"]);
    assert_says(
        folder.rows(&format!("{KEYS}columns.prize = 'double'")),
        &["no column `prize`", "`price`"],
    );
    let started =
        eywa_input::init(&folder.path("d.parquet"), &folder.path(""), &Default::default());
    assert!(started.unwrap().summary.contains("Readings  air.temp, price"));
}

#[test]
fn a_damaged_file_or_a_row_with_no_time_is_an_error() {
    let folder = Folder::with("d.parquet", file(&[1, -1], true, Compression::UNCOMPRESSED));
    assert_says(folder.rows(KEYS), &["no time", "d.parquet:2"]);
    let whole = file(&Vec::from_iter(0..20), true, Compression::UNCOMPRESSED);
    folder.write("d.parquet", &whole[..whole.len() - 1]);
    assert_says(folder.rows(KEYS), &["as Parquet"]);
    let (mut random, mut errors) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..std::env::var("EYWA_MUTATIONS").map_or(300, |count| count.parse().unwrap()) {
        let mut bytes = whole.clone();
        bytes[random.usize(..whole.len())] = random.u8(..);
        folder.write("d.parquet", bytes);
        errors += u32::from(folder.rows(KEYS).is_err());
    }
    assert!(errors > 0);
}
