//! SQLite databases in WAL mode that another program owns.

use crate::city::{MEMORY, scan, wanted};
use eywa_model::{Select, Value};
use eywa_sql::{Database, DatabaseSnapshot};
use rusqlite::Connection;
use std::path::Path;

const CREATE: &str = "PRAGMA journal_mode = WAL; CREATE TABLE s (v INT); INSERT INTO s VALUES (7)";

fn owner(folder: &Path, sql: &str) -> Connection {
    let owner = Connection::open(folder.join("city.db")).unwrap();
    owner.execute_batch(sql).unwrap();
    owner
}

fn open(path: &Path) -> Database {
    Database::open(&format!("sqlite:{}", path.display()), None, &wanted("s", &["v"])).unwrap()
}

fn files(folder: &Path) -> Vec<(std::ffi::OsString, Vec<u8>)> {
    let entries = folder.read_dir().unwrap().map(Result::unwrap);
    let mut files =
        Vec::from_iter(entries.map(|file| (file.file_name(), std::fs::read(file.path()).unwrap())));
    files.sort();
    files
}

fn count(snapshot: &mut DatabaseSnapshot) -> eywa_model::Result<usize> {
    snapshot.scan(0, &Select::of_columns([1]), MEMORY).map(|rows| rows.len())
}

#[test]
fn a_closed_database_is_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    drop(owner(folder.path(), CREATE));
    let before = files(folder.path());
    let database = open(&folder.path().join("city.db"));
    let mut both = [database.snapshot().unwrap(), database.snapshot().unwrap()];
    assert_eq!(both.each_mut().map(|snapshot| count(snapshot).unwrap()), [1, 1]);
    assert!(files(folder.path()) == before);
    drop(both);
    assert!(files(folder.path()) == before);
}

#[test]
fn rows_that_are_only_in_the_wal_file_of_a_copy_are_read() {
    let [folder, copy] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let _owner = owner(folder.path(), CREATE);
    for name in ["city.db", "city.db-wal"] {
        std::fs::copy(folder.path().join(name), copy.path().join(name)).unwrap();
    }
    let before = files(copy.path());
    assert_eq!(scan(&open(&copy.path().join("city.db")), &[], &[1]), [[Value::Int(7)]]);
    assert!(files(copy.path()) == before);
}

#[test]
fn an_open_database_is_read_as_of_one_moment() {
    let folder = tempfile::tempdir().unwrap();
    let owner = owner(folder.path(), CREATE);
    let database = open(&folder.path().join("city.db"));
    let mut snapshot = database.snapshot().unwrap();
    assert_eq!(count(&mut snapshot).unwrap(), 1);
    owner.execute_batch("INSERT INTO s VALUES (8); PRAGMA wal_checkpoint").unwrap();
    assert_eq!(count(&mut snapshot).unwrap(), 1);
    assert_eq!(count(&mut database.snapshot().unwrap()).unwrap(), 2);
}

#[test]
fn an_owner_that_comes_during_a_read_can_write_and_changes_no_answer() {
    let folder = tempfile::tempdir().unwrap();
    drop(owner(folder.path(), CREATE));
    let database = open(&folder.path().join("city.db"));
    let mut snapshot = database.snapshot().unwrap();
    drop(owner(folder.path(), "INSERT INTO s VALUES (8)"));
    assert_eq!(count(&mut snapshot).unwrap(), 1);
    assert_eq!(count(&mut database.snapshot().unwrap()).unwrap(), 2);

    drop(owner(folder.path(), "PRAGMA wal_checkpoint"));
    assert!(count(&mut snapshot).unwrap_err().message.contains("rewrote"));
    assert!(snapshot.was_interrupted());
}
