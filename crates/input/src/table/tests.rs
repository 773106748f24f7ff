//! Reading many rows at a time gives just what reading them one by one does: the same rows, then
//! the same error on the same line. `EYWA_FUZZ_ROUNDS` and `EYWA_FUZZ_SEED` make these long runs.

use super::time::Recent;
use super::{Cell, DecimalMark, Field, RecordDecoder, TableFile, TableFormat, TimeFormat, Vectors};
use eywa_model::{Columns, Diagnostic, Result, Time, Type, Value};
use fastrand::Rng;
use std::path::Path;
use std::sync::Arc;

/// Each row's line, text, time and cells, and the error after them.
type Outcome = (Vec<(u64, Vec<u8>, Option<Time>, Vec<Value>)>, Option<Diagnostic>);

pub(crate) fn rounds(usual: u64) -> impl Iterator<Item = Rng> {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first: u64 = setting("EYWA_FUZZ_SEED", 0);
    (first..first + setting("EYWA_FUZZ_ROUNDS", usual)).map(Rng::with_seed)
}

fn one_by_one(path: &Path, format: &Arc<TableFormat>) -> Outcome {
    let (mut file, mut rows) =
        (TableFile::open(path, RecordDecoder::new(format)).unwrap(), Vec::new());
    let mut read = || -> Result<()> {
        while file.advance()? {
            let (place, mut cells) = (file.place(), Vec::new());
            let (record, decoder) = file.current();
            let time = decoder.load(record).map_err(|error| error.at(place.clone()))?;
            let mut faults = Vec::new();
            decoder.row(record, &[], &mut cells, &mut faults);
            faults.into_iter().next().map_or(Ok(()), |error| Err(error.at(place.clone())))?;
            rows.push((place.line, record.to_vec(), time, cells));
        }
        Ok(())
    };
    let error = read().err();
    (rows, error)
}

fn many_at_a_time(path: &Path, format: &Arc<TableFormat>, needed: &[bool]) -> Outcome {
    let (mut file, mut rows) =
        (TableFile::open(path, RecordDecoder::new(format)).unwrap(), Vec::new());
    let mut vectors = Vectors::new(format, needed.iter().copied());
    let mut read = || -> Result<()> {
        while let len @ 1.. = file.advance_many()? {
            let outcome =
                vectors.read(&file, 0..len / 2).and_then(|()| vectors.read(&file, len / 2..len));
            for (row, cells) in
                Columns::from_vectors(vectors.len(), vectors.take()).iter().enumerate()
            {
                let (line, record) = file.record(row);
                rows.push((line, record.to_vec(), file.times().get(row).copied(), cells));
            }
            outcome?;
        }
        Ok(())
    };
    let error = read().err();
    (rows, error)
}

fn skimmed(path: &Path, format: &Arc<TableFormat>) -> Vec<Time> {
    let (mut file, mut times) =
        (TableFile::open(path, RecordDecoder::new(format)).unwrap(), Vec::new());
    while file.skim().unwrap() > 0 {
        times.extend(file.times());
    }
    times
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn digits(random: &mut Rng, most: usize) -> String {
    let len = random.usize(1..=most);
    (0..len).map(|at| random.char(if at == 0 && len > 1 { '1'..='9' } else { '0'..='9' })).collect()
}

fn time(random: &mut Rng) -> String {
    let date = pick(random, &["2024-03-31", "2024-10-27", "2024-10-28"]);
    let (hour, minute, second) = (random.u8(..5), random.u8(..2), random.u8(..60));
    let end = pick(random, &["", "", "Z", ".250", ".125Z", ".5", ".000001+01:00"]);
    match random.u8(..8) {
        0 => format!("17{:08}{}", random.u32(..100_000_000), pick(random, &["", "123", "123456"])),
        1 => format!("2{}.03.2024 {hour:02}:{minute:02}:{second:02}", random.u8(..2)),
        2 => format!("21/03/2024 {:02}:{second:02}", 5 * hour),
        _ => format!("{date}T{hour:02}:{minute:02}:{second:02}{end}"),
    }
}

/// A valid cell, and whether JSON can have it without quotes.
fn cell(random: &mut Rng, kind: Type, is_odd: bool) -> (String, bool) {
    let sign = pick(random, &["", "", "-"]);
    match kind {
        _ if is_odd && random.bool() => (pick(random, &["", " ", "NA", "-9"]).into(), false),
        Type::Integer if is_odd => (pick(random, &[" 7 ", "+3", "12.0", "1 234"]).into(), false),
        Type::Integer => (
            format!("{sign}{}", {
                let most = pick(random, &[3, 9, 18]);
                digits(random, most)
            }),
            true,
        ),
        Type::Double | Type::Decimal if is_odd => {
            (pick(random, &["1,5", ".5", "5.", "(2)", "1.5e3", "-0", "007"]).into(), false)
        }
        Type::Double | Type::Decimal => {
            let most = pick(random, &[2, 4, 12]);
            (format!("{sign}{}.{}", digits(random, most), digits(random, most)), true)
        }
        Type::Boolean => (pick(random, &["true", "false", "1"]).into(), true),
        Type::DateTime => (time(random), false),
        Type::Date => {
            (pick(random, &["2024-03-01", "21 September 2024", "2024/02/29"]).into(), false)
        }
        _ if is_odd => (pick(random, &["a\"b", "a\nb", " é ", "a\\", "{}", "\r"]).into(), false),
        _ => (
            format!("{}{}", pick(random, &["s", "a,b;", "fourteen bytes"]), digits(random, 2)),
            false,
        ),
    }
}

fn format(random: &mut Rng) -> TableFormat {
    let field = |path: String, kind| Field::new(&path, kind);
    let column = |index| field(format!("c{index}"), pick(random, &Type::DECLARABLE));
    let mut columns: Vec<_> = (0..4).map(column).collect();
    columns.truncate(random.usize(1..=4));
    let time = (random.u8(..5) > 0).then(|| field("t".into(), Type::DateTime));
    columns.extend(time.clone().filter(|_| random.bool()));
    let decimal =
        pick(random, &[None, None, None, Some(DecimalMark::Point), Some(DecimalMark::Comma)]);
    for column in columns.iter_mut().filter(|_| random.u8(..3) == 0) {
        ["NA", "-9"].iter().for_each(|null| column.nulls.add(null, decimal));
    }
    TableFormat { columns, time: Vec::from_iter(time), decimal, ..TableFormat::default() }
}

/// A table with the format's fields and one more. One cell or row in `rarity` is odd.
fn table(random: &mut Rng, format: &mut TableFormat, rarity: u32) -> Vec<u8> {
    let mut fields: Vec<_> =
        format.fields().map(|field| (field.path.clone(), field.kind)).collect();
    fields.dedup();
    fields.push(("a name that is not declared".into(), Type::String));
    random.shuffle(&mut fields);
    let (is_json, quotes_all, is_nested) = (random.bool(), random.u8(..3) == 0, random.bool());
    let (separator, space) =
        (pick(random, &[",", ";", "\t"]), pick(random, &["", "", " ", "\n  "]));
    let ends = ["\n", "\n", "\r\n", "\n\n", "\r", if is_json { ",\n" } else { separator }];
    let usual_end = format!("{}{}", pick(random, &ends), pick(random, &["", "", "", "\n"]));
    let header: Vec<_> = fields.iter().map(|(name, _)| name.as_str()).collect();
    let header = header.join(separator) + "\n";
    let mut text = if is_json { String::new() } else { header.clone() };
    let most = pick(random, &[5, 40, 40, 40, 40, 40, 40, 2000]);
    for _ in 0..random.usize(1..most) {
        let mut cells = Vec::new();
        for (name, kind) in &fields {
            let is_odd = name != "t" && random.u32(..rarity) == 0;
            let (cell, is_bare) = cell(random, *kind, is_odd);
            let needs_quotes = quotes_all || cell.contains(['"', '\n', '\r', ',', ';']);
            cells.extend(match is_json {
                true if cell.is_empty() => random.bool().then(|| format!("\"{name}\":{space}null")),
                true if is_bare => Some(format!("\"{name}\":{space}{cell}")),
                true => Some(format!("\"{name}\":{space}{}", serde_json::Value::from(cell))),
                false if needs_quotes => Some(format!("\"{}\"", cell.replace('"', "\"\""))),
                false => Some(cell),
            });
        }
        text += &match (is_json, is_nested) {
            (true, true) => format!("{{\"in\":[1e3,{{{}}}]}}", cells.join(",")),
            (true, false) => format!("{{{}}}", cells.join(&format!(",{space}"))),
            (false, _) => cells.join(separator),
        };
        text += if random.u32(..rarity) == 0 { pick(random, &ends[..5]) } else { &usual_end };
        if !is_json && random.u32(..4 * rarity) == 0 {
            text += &if random.bool() {
                header.clone()
            } else {
                separator.repeat(fields.len() - 1) + "\n"
            };
        }
    }
    for field in format.columns.iter_mut().chain(&mut format.time).filter(|_| is_json && is_nested)
    {
        field.path = format!("in.1.{}", field.path);
    }
    text.into()
}

pub(super) fn damage(random: &mut Rng, text: &mut Vec<u8>) {
    const BYTES: &[u8] = b"\"\"\",,;\t\n\n\r {}[]\\:-+.e09u\0\x1f\xff\xc3";
    let start = random.usize(..=text.len());
    let end = text.len().min(start + pick(random, &[0, 0, 1, 1, 2, 9]));
    let len = random.usize(..3);
    text.splice(start..end, (0..len).map(|_| pick(random, BYTES)).collect::<Vec<_>>());
}

#[test]
fn whole_and_damaged_tables_read_the_same_both_ways() {
    let (file, mut rows, mut errors) = (tempfile::NamedTempFile::new().unwrap(), 0, 0);
    for mut random in rounds(400) {
        let (seed, mut format) = (random.get_seed(), format(&mut random));
        let rarity = pick(&mut random, &[8, 100, 100_000]);
        let mut text = table(&mut random, &mut format, rarity);
        (0..pick(&mut random, &[0, 1, 1, 3])).for_each(|_| damage(&mut random, &mut text));
        std::fs::write(&file, &text).unwrap();
        let needed: Vec<_> = format.columns.iter().map(|_| random.u8(..4) > 0).collect();
        let format = Arc::new(format);
        let (mut expected, error) = one_by_one(file.path(), &format);
        for (.., cells) in &mut expected {
            let unneeded = cells.iter_mut().zip(&needed).filter(|(_, needed)| !**needed);
            unneeded.for_each(|(cell, _)| *cell = Value::Null);
        }
        let found = many_at_a_time(file.path(), &format, &needed);
        expected.iter().zip(&found.0).for_each(|(a, b)| assert_eq!(a, b, "seed {seed}"));
        // Only a whole file can have a footer.
        let has_footer = found.1.is_none()
            && error.is_some()
            && expected.len() + 3
                > text.split(|byte| b"\r\n".contains(byte)).filter(|line| line.len() > 8).count();
        assert_eq!(expected.len(), found.0.len(), "seed {seed}");
        assert!(error == found.1 || has_footer, "seed {seed}: {error:?}, {:?}", found.1);
        if error.is_none() && format.has_time() {
            let times: Vec<_> = expected.iter().filter_map(|(_, _, time, _)| *time).collect();
            assert_eq!(skimmed(file.path(), &format), times, "seed {seed}");
        }
        (rows, errors) = (rows + expected.len(), errors + usize::from(error.is_some()));
    }
    assert!(rows > 10 * errors && errors > 0, "{rows} rows and {errors} errors");
}

#[test]
fn a_time_reads_the_same_in_a_series_as_alone() {
    let formats = TimeFormat::specimens();
    for mut random in rounds(100) {
        let (format, mut recent) = (random.choice(&formats).unwrap(), Recent::default());
        let (mut text, mut of_cells) = (Vec::new(), Recent::default());
        for _ in 0..200 {
            match random.u8(..8) {
                0 => damage(&mut random, &mut text),
                1..5 if !text.is_empty() => {
                    let at = text.len() - 1 - random.usize(..text.len().min(9));
                    text[at] = random.u8(b'0'..=b'6');
                }
                _ => text = time(&mut random).into(),
            }
            let padded = [&text[..], &[b'0'; 32]].concat();
            let in_cell = format.cell_time(Cell::new(&padded, 0..text.len()), &mut of_cells);
            assert_eq!(in_cell, format.time(text.trim_ascii()));
            let shown = String::from_utf8_lossy(&text);
            assert_eq!(
                format.next_time(&text, &mut recent),
                format.time(&text),
                "{shown} {format:?}"
            );
        }
    }
}

#[test]
fn texts_that_never_repeat_take_bounded_memory_and_stay_right() {
    let (file, len) = (tempfile::NamedTempFile::new().unwrap(), 30_000);
    let long = |row: usize| format!("{row:0500}");
    let lines = (0..len).map(|row| format!("{},s{}\n", long(row), row % 7));
    std::fs::write(&file, "a,b\n".to_owned() + &lines.collect::<String>()).unwrap();
    let field = |name| Field::new(name, Type::String);
    let format =
        Arc::new(TableFormat { columns: vec![field("a"), field("b")], ..TableFormat::default() });
    let mut table = TableFile::open(file.path(), RecordDecoder::new(&format)).unwrap();
    let (mut vectors, mut row, mut last) =
        (Vectors::new(&format, [true, true]), 0, Columns::new(2));
    while let rows @ 1.. = table.advance_many().unwrap() {
        vectors.read(&table, 0..rows).unwrap();
        last = Columns::from_vectors(rows, vectors.take());
        for cells in last.iter() {
            assert_eq!(cells, [Value::string(&long(row)), Value::string(&format!("s{}", row % 7))]);
            row += 1;
        }
    }
    assert_eq!(row, len);
    assert!(matches!(last.vectors()[0].cells(), eywa_model::Cells::Any(_)));
    assert!(
        matches!(last.vectors()[1].cells(), eywa_model::Cells::Coded(names, _) if names.codes() == 8)
    );
}
