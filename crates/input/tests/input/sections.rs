//! A large file gives the same rows, positions and errors on several threads as on one.

use crate::support::{Folder, line, recording};
use eywa_model::{Result, Time};

/// Enough for about five sections.
const ROWS: usize = 25_000;
const KEYS: &str =
    "file = 'd'\ntime = 'time'\ncolumns = { room = 'string', level = 'double', note = 'string' }";
const FILLER: &str =
    "a remark that makes the file long with few rows and is not otherwise of any interest";

fn table(row: impl Fn(usize) -> Option<String>) -> String {
    let plain = |n| format!("{},room{},{n}.5,{FILLER}\n", n / 3, n % 700);
    let rows = (0..ROWS).map(|n| row(n).unwrap_or_else(|| plain(n)));
    "time,room,level,note\n".to_owned() + &rows.collect::<String>()
}

/// The rows from a position on, and the error that follows them.
fn read(folder: &Folder, keys: &str, threads: usize, from: u64) -> (Vec<String>, Option<String>) {
    let (stream, mut rows, mut promised) = (folder.stream(keys).unwrap(), Vec::new(), Time::START);
    recording(&stream).allow_threads(threads);
    let mut read = || -> Result<()> {
        for chunk in recording(&stream).read_quickly(from, &[true; 4])? {
            let chunk = chunk?;
            for (time, _, row) in chunk.rows.iter() {
                assert!(time >= promised, "a row of {time} follows the progress {promised}");
                rows.push(format!("{time}|{:?}|{}", row[0], line(&row)));
            }
            promised = chunk.progress;
        }
        assert_eq!(promised, Time::END);
        Ok(())
    };
    let error = read().err().map(|error| error.to_string());
    (rows, error)
}

/// Gives the number of rows, or the error.
#[track_caller]
fn same_on_all(text: &str, keys: &str) -> Result<usize, String> {
    let folder = Folder::with("d", text);
    let alone = read(&folder, keys, 1, 0);
    assert!(alone == read(&folder, keys, 3, 0), "three threads read it otherwise");
    alone.1.map_or(Ok(alone.0.len()), Err)
}

#[test]
fn tables_as_they_are_saved() {
    let plain = table(|_| None);
    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let titled = format!("Export of the rooms\n\n{}", plain.trim_end());
    let spaced = table(|n| (n % 1000 == 999).then(|| format!("\n{},lab,1,\n", n / 3)));
    let commented = table(|n| (n == 20_000).then(|| format!("# restart\n{},lab,1,\n", n / 3)));
    for text in [plain, windows, titled, spaced, commented] {
        assert_eq!(same_on_all(&text, KEYS), Ok(ROWS));
    }
}

#[test]
fn line_breaks_in_quotes_are_no_cuts() {
    let note = |n| format!("{0},lab,1,\"{FILLER}\n{0},hall,2,\"\"x\"\"\n\"\n", n / 3);
    assert_eq!(same_on_all(&table(|n| Some(note(n))), KEYS), Ok(ROWS));
}

#[test]
fn json_lines() {
    let row = |n| {
        format!("{{\"time\":{n},\"room\":\"r{}\",\"level\":{n},\"note\":\"{FILLER}\"}}\n", n % 9)
    };
    let text: String = (0..ROWS).map(row).collect();
    assert_eq!(same_on_all(&text, &format!("{KEYS}\nformat = 'json'")), Ok(ROWS));
}

#[test]
fn a_row_out_of_order_is_sorted_in() {
    let text = table(|n| (n == 20_000).then(|| "7,lab,1,\n".into()));
    assert_eq!(same_on_all(&text, KEYS), Ok(ROWS));
}

#[test]
fn a_bad_cell_is_named_with_its_line() {
    let text = table(|n| (n == 20_000).then(|| format!("{},lab,high,\n", n / 3)));
    let folder = Folder::with("d", text);
    let (alone, several) = (read(&folder, KEYS, 1, 0), read(&folder, KEYS, 3, 0));
    assert!(alone == several && several.1.is_some_and(|error| error.contains("20002")));
}

#[test]
fn reading_goes_on_at_any_position() {
    let folder = Folder::with("d", table(|_| None));
    let all = read(&folder, KEYS, 1, 0).0;
    for from in [1, 12_345, ROWS - 1, ROWS] {
        assert!(read(&folder, KEYS, 2, from as u64) == (all[from..].to_vec(), None), "{from}");
    }
}
