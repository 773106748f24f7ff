//! Rows come in time order, with their positions and progress.

use crate::support::{Folder, recording, rows};
use eywa_model::{Time, Value};

const KEYS: &str = "file = 'd.csv'\ntime = 't'\ncolumns.n = 'integer'\n";

fn table(rows: &[(i64, usize)]) -> String {
    let padding = "x".repeat(60);
    rows.iter()
        .fold("t,n,p\n".into(), |text: String, (time, n)| text + &format!("{time},{n},{padding}\n"))
}

#[test]
fn sorting_the_file_first_changes_nothing() {
    let mut random = fastrand::Rng::with_seed(11);
    let shuffled: Vec<_> = (0..30_000).map(|n| (random.i64(0..5000), n)).collect();
    let mut sorted = shuffled.clone();
    sorted.sort_by_key(|(time, _)| *time);
    for (keys, from, limit) in [("", 0, usize::MAX), ("from = 700\nlimit = 2500", 700, 2500)] {
        let kept = sorted.iter().filter(|(time, _)| *time >= from).take(limit);
        let expected: Vec<_> =
            kept.map(|(time, n)| format!("{}|{n}", Time(time * 1_000_000))).collect();
        for rows in [&shuffled, &sorted] {
            assert!(
                Folder::with("d.csv", table(rows)).rows(&format!("{KEYS}{keys}")).unwrap()
                    == expected
            );
        }
    }
}

#[test]
fn a_reader_resumes_at_a_position_and_progress_is_the_next_time() {
    let folder =
        Folder::with("d.csv", table(&(0..3000).map(|n| (n as i64, n)).collect::<Vec<_>>()));
    let stream = folder.stream(KEYS).unwrap();
    let mut position = 500;
    for chunk in recording(&stream).read(500, &[true, true]).unwrap() {
        let chunk = chunk.unwrap();
        for row in chunk.rows.rows.iter() {
            assert_eq!(row, [Value::Int(position), Value::Int(position)]);
            position += 1;
        }
        assert_eq!(
            chunk.progress,
            if position == 3000 { Time::END } else { Time(position * 1_000_000) }
        );
    }
    assert_eq!(position, 3000);
}

#[test]
fn every_stamps_the_rows_that_from_and_limit_leave() {
    let folder = Folder::with("d.csv", table(&[(9, 0), (1, 1), (7, 2), (8, 3)]));
    let keys = format!("{KEYS}from = 1970-01-01T00:00:05Z\nlimit = 2\nevery = '500ms'");
    assert_eq!(folder.rows(&keys).unwrap(), ["1970-01-01T00:00:00Z|2", "1970-01-01T00:00:00.5Z|3"]);
}

#[test]
fn a_file_with_no_rows_still_ends() {
    let folder = Folder::with("d.csv", "t,n\n");
    let chunks: Vec<_> =
        recording(&folder.stream(KEYS).unwrap()).read(0, &[]).unwrap().flatten().collect();
    assert!(matches!(&chunks[..], [chunk] if chunk.rows.is_empty() && chunk.progress == Time::END));
}

#[test]
fn a_changed_file_has_another_fingerprint_and_is_checked_again() {
    let folder = Folder::with("d.csv", table(&[(1, 1)]));
    let stream = folder.stream(KEYS).unwrap();
    let before = recording(&stream).fingerprint().unwrap();
    assert_eq!(rows(&stream).unwrap().len(), 1);
    folder.write("d.csv", table(&[(2, 2), (1, 1)]));
    assert_ne!(recording(&stream).fingerprint().unwrap(), before);
    assert_eq!(rows(&stream).unwrap(), ["1970-01-01T00:00:01Z|1", "1970-01-01T00:00:02Z|2"]);
}

#[test]
fn the_fraction_read_rises_to_one() {
    for step in [1, -1] {
        let rows: Vec<_> = (0..20_000).map(|n| (step * n as i64, n)).collect();
        let folder = Folder::with("d.csv", table(&rows));
        let mut chunks = recording(&folder.stream(KEYS).unwrap()).read(0, &[]).unwrap();
        let fractions: Vec<_> =
            std::iter::from_fn(|| chunks.next().and(chunks.fraction_read())).collect();
        assert!(
            fractions.is_sorted() && fractions[0] < 0.5 && fractions.ends_with(&[1.0]),
            "{fractions:?}"
        );
    }
}

#[test]
fn a_bad_cell_in_a_sorted_copy_has_its_line_in_the_file_and_follows_all_earlier_rows() {
    let rows: Vec<_> = (0..9000).map(|n| (9000 - n as i64, n)).collect();
    let folder = Folder::with("d.csv", table(&rows).replace("\n8000,1000,", "\n8000,many,"));
    let stream = folder.stream(KEYS).unwrap();
    let mut chunks: Vec<_> = recording(&stream).read(0, &[]).unwrap().collect();
    assert_eq!(chunks.pop().unwrap().unwrap_err().place.unwrap().line, 1002);
    assert_eq!(chunks.into_iter().map(|chunk| chunk.unwrap().rows.len()).sum::<usize>(), 7999);
}

#[test]
fn a_torn_row_is_found_before_any_row_is_given() {
    let rows: Vec<_> = (0..9000).map(|n| (n as i64, n)).collect();
    let folder = Folder::with("d.csv", table(&rows).replace("\n8000,8000,", "\n8000,"));
    let error = recording(&folder.stream(KEYS).unwrap()).read(0, &[]).err().unwrap();
    assert_eq!(error.place.unwrap().line, 8002);
}
