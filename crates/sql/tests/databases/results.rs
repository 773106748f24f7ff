//! Writing a query's results, to each kind of database.

use eywa_model::{Time, Value};
use eywa_sql::{ResultTable, TableEdit, TableEdits, WriteFailure};

const HOSTILE: &str = "a'); DROP TABLE t; --\\";

/// A database, and a way to run SQL there that gives a line for each row, with `|` between cells.
struct Place<'a> {
    url: String,
    password: Option<&'a str>,
    sql: &'a dyn Fn(&str) -> String,
}

impl Place<'_> {
    fn table(&self, name: &str, query: &str) -> ResultTable {
        ResultTable::new(&self.url, self.password, name, query, &["k".into(), "n".into()]).unwrap()
    }

    fn rows(&self, table: &str) -> Vec<String> {
        let rows = (self.sql)(&format!("SELECT query, k, n FROM {table} ORDER BY query, n"));
        rows.lines().map(str::to_owned).collect()
    }
}

fn row(k: &str, n: impl Into<Option<i64>>) -> Vec<Value> {
    vec![Value::string(k), n.into().map(Value::Int).into()]
}

fn report(number: impl Into<Option<u64>>, edits: impl Into<Vec<TableEdit>>) -> TableEdits {
    TableEdits { number: number.into(), columns: vec!["k".into(), "n".into()], edits: edits.into() }
}

fn insert(time: i64, k: &str, n: impl Into<Option<i64>>) -> TableEdit {
    TableEdit::Insert(Time(time), row(k, n))
}

fn each_report_is_applied_once_and_corrects_only_its_own_rows(place: &Place<'_>) {
    let [own, other] = ["own", "other"].map(|query| place.table("t", query));
    other.write(1, false, &[report(1, [insert(5, "x", 9)])]).unwrap();
    let first = || report(1, [insert(5, "a", 1), insert(5, "b", 2)]);
    own.write(1, false, &[first()]).unwrap();
    own.write(1, false, &[first(), report(2, [insert(6, HOSTILE, 3)])]).unwrap();
    let hostile = format!("own|{HOSTILE}|3");
    assert_eq!(place.rows("t"), ["other|x|9", "own|a|1", "own|b|2", &hostile]);

    let half = TableEdit::Insert(Time(5), vec![Value::string("a"), Value::Double(1.5)]);
    own.write(1, false, &[report(3, [TableEdit::Clear(Time(5)), half])]).unwrap();
    own.write(1, false, &[report(None, [insert(4, "resent", 4)])]).unwrap();
    own.write(2, false, &[report(1, [insert(7, "anew", 5)])]).unwrap();
    assert_eq!(place.rows("t"), ["other|x|9", "own|a|1.5", &hostile, "own|resent|4", "own|anew|5"]);
}

fn present_results_are_a_bag_that_a_new_writer_begins_anew(place: &Place<'_>) {
    let table = place.table("present", "q");
    let unbound = report(0, [insert(1, "u", None)]);
    table.write(1, true, &[unbound, report(1, [insert(2, "a", 1), insert(3, "a", 1)])]).unwrap();
    let removals = [TableEdit::Remove(row("a", 1)), TableEdit::Remove(row("u", None))];
    table.write(1, true, &[report(2, removals)]).unwrap();
    assert_eq!(place.rows("present"), ["q|a|1"]);
    let with_nul = [insert(4, "a\0", 2), insert(4, "b\0", 3), TableEdit::Remove(row("b\0", 3))];
    table.write(1, true, &[report(3, with_nul)]).unwrap();
    assert_eq!(place.rows("present").len(), 2);
    table.write(1, true, &[report(4, [TableEdit::Remove(row("a\0", 2))])]).unwrap();
    table.write(2, true, &[report(0, [])]).unwrap();
    assert!(place.rows("present").is_empty());
}

fn a_row_that_breaks_a_constraint_is_unfit_and_takes_its_batch_back(place: &Place<'_>) {
    (place.sql)("CREATE TABLE checked (k varchar(9), N integer CHECK (n > 0))");
    let (table, good) = (place.table("checked", "q"), || report(1, [insert(1, "a", 1)]));
    let refused = table.write(1, false, &[good(), report(2, [insert(2, "b", -1)])]);
    assert!(matches!(refused, Err(WriteFailure::Unfit(_))), "{refused:?}");
    table.write(1, false, &[good()]).unwrap();
    assert_eq!(place.rows("checked"), ["q|a|1"]);
}

fn check(place: &Place<'_>) {
    each_report_is_applied_once_and_corrects_only_its_own_rows(place);
    present_results_are_a_bag_that_a_new_writer_begins_anew(place);
    a_row_that_breaks_a_constraint_is_unfit_and_takes_its_batch_back(place);
}

#[test]
fn sqlite_holds_results() {
    use rusqlite::types::Value::{Integer, Real, Text};
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("results.db");
    let sql = |sql: &str| {
        let connection = rusqlite::Connection::open(&path).unwrap();
        let mut statement = connection.prepare(sql).unwrap();
        let line = |row: &rusqlite::Row<'_>| {
            let cell = |index| match row.get_unwrap(index) {
                Integer(int) => int.to_string(),
                Real(real) => real.to_string(),
                Text(text) => text,
                _ => String::new(),
            };
            Ok([0, 1, 2].map(cell).join("|") + "\n")
        };
        statement.query_map([], line).unwrap().map(Result::unwrap).collect()
    };
    check(&Place { url: format!("sqlite:{}", path.display()), password: None, sql: &sql });
}

#[cfg(feature = "outside-tests")]
#[test]
fn postgres_holds_results() {
    let server = crate::server::Server::start("SELECT 1");
    let sql = |sql: &str| server.sql("postgres", sql);
    check(&Place { url: server.url(), password: Some(crate::server::PASSWORD), sql: &sql });
    assert_eq!(sql("SELECT time FROM checked"), "1970-01-01 00:00:00.000001+00");
}
