use crate::city::{self, scan, wanted};
use eywa_model::{Expr, Select, Type, Value};
use eywa_sql::Database;
use rusqlite::Connection;

const SENSOR: &str = "CREATE TABLE sensor (id INTEGER PRIMARY KEY, propId TEXT COLLATE NOCASE,
    lanes INT, height REAL, seen DATETIME, secret TEXT AS ('x'));";

fn create(sql: &str) -> (tempfile::TempDir, String) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("city 100%?.db");
    Connection::open(&path).unwrap().execute_batch(sql).unwrap();
    (directory, format!("sqlite:{}", path.display()))
}

#[test]
fn scans_follow_sparql() {
    let (_directory, url) = create(&[SENSOR, city::ROWS].concat());
    let database = Database::open(&url, None, &city::sensors()).unwrap();
    city::answers_are_sparqls(&database);
    city::the_where_clause_changes_no_answer(&database);
    assert_eq!(database.keys(), [[1]]);
    let twins = Database::open(&url, None, &wanted("twins", &["lanes"])).unwrap();
    city::equal_rows_of_a_view_have_positions_of_their_own(&twins);
}

#[test]
fn odd_names_stay_names() {
    let (_directory, url) = create(
        r#"CREATE TABLE "a`b"" ; --" ("x`?" TEXT PRIMARY KEY, rowid) WITHOUT ROWID;
           INSERT INTO "a`b"" ; --" VALUES ('one', 1), ('two', x'0A');"#,
    );
    let database = Database::open(&url, None, &wanted("a`b\" ; --", &["x`?", "rowid"])).unwrap();
    assert_eq!(database.tables()[0].columns[2].kind, Type::Any);
    let bytes = Value::typed("0A", "http://www.w3.org/2001/XMLSchema#hexBinary");
    let expected = [[Value::string("one"), Value::Int(1)], [Value::string("two"), bytes]];
    assert_eq!(scan(&database, &[], &[1, 2]), expected);
    assert_ne!(scan(&database, &[], &[0])[0], scan(&database, &[], &[0])[1]);
}

#[test]
fn mistakes_are_named() {
    let (directory, url) = create(SENSOR);
    let error =
        |url: &str, wanted: Vec<_>| Database::open(url, None, &wanted).err().unwrap().to_string();
    assert!(error(&url, wanted("sensr", &["id"])).contains("the nearest is `sensor`"));
    assert!(error(&url, wanted("sensor", &["lane"])).contains("the nearest is `lanes`"));
    assert!(error("mysql://x", city::sensors()).contains("sqlite:FILE"));
    let absent = directory.path().join("absent.db");
    assert!(error(&format!("sqlite:{}", absent.display()), city::sensors()).contains("absent.db"));
    assert!(!absent.exists());
}

#[test]
fn a_cell_that_does_not_fit_has_no_value_whatever_the_filter() {
    let misfits = "INSERT INTO sensor VALUES (8, x'00', 'n/a', 'tall', 'soon'),
        (9, CAST(x'ff' AS TEXT), 2.5, x'01', 1.5);";
    let (_directory, url) = create(&[SENSOR, city::ROWS, misfits].concat());
    let database = Database::open(&url, None, &city::sensors()).unwrap();
    let warnings = || {
        let mut snapshot = database.snapshot().unwrap();
        snapshot.scan(0, &Select::of_columns([3]), city::MEMORY).unwrap();
        Vec::from_iter(snapshot.take_warnings().into_iter().map(|warning| warning.message))
    };
    let expected = r#"`sensor.lanes` holds "n/a" where rowid = 8, which is no integer"#;
    assert_eq!(warnings(), [format!("{expected}; such cells have no value")]);
    assert!(warnings().is_empty());
    for row in &scan(&database, &[], &[1, 2, 3, 4, 5])[7..] {
        assert_eq!(row[1..], [const { Value::Null }; 4]);
    }
    let without_lanes = scan(&database, &[Expr::Column(3).bound().negated()], &[1]);
    assert_eq!(without_lanes, [3, 8, 9].map(|id| [Value::Int(id)]));
    city::the_where_clause_changes_no_answer(&database);
}

#[test]
fn a_damaged_file_is_an_interruption_and_a_lost_table_is_not() {
    let (_directory, url) = create(SENSOR);
    let database = Database::open(&url, None, &city::sensors()).unwrap();
    for (contents, interrupted) in [("half a copy".repeat(100), true), (String::new(), false)] {
        let mut snapshot = database.snapshot().unwrap();
        let path = url.strip_prefix("sqlite:").unwrap();
        let whole = std::fs::read(path).unwrap();
        std::fs::write(path, contents).unwrap();
        assert!(snapshot.scan(0, &Select::of_columns([1]), city::MEMORY).is_err());
        assert_eq!(snapshot.was_interrupted(), interrupted);
        std::fs::write(path, whole).unwrap();
    }
}

#[test]
fn a_number_is_a_time_by_its_digits_and_a_decimal_keeps_eighteen_places() {
    let (_directory, url) = create(
        "CREATE TABLE s (t TIMESTAMP, d DECIMAL);
         INSERT INTO s VALUES (1711029900, 1.5), (1711029900250, 0.0001234567890123456),
             (1711029900250000, 1e-30), (1711029900250000000, 2), (1711029900.25, 1e30),
             (2460391.0868, '0.5000000000000000000x');",
    );
    let database = Database::open(&url, None, &wanted("s", &["t", "d"])).unwrap();
    let expected = [
        ("2024-03-21T14:05:00Z", "1.5"),
        ("2024-03-21T14:05:00.25Z", "0.000123456789012345"),
        ("2024-03-21T14:05:00.25Z", "0"),
        ("2024-03-21T14:05:00.25Z", "2"),
        ("2024-03-21T14:05:00.25Z", "none"),
        ("none", "none"),
    ];
    let rows = scan(&database, &[], &[0, 1, 2]);
    assert_eq!(rows.len(), expected.len());
    for (row, (time, decimal)) in rows.iter().zip(expected) {
        let expected = [Value::parse(time, Type::DateTime), Value::parse(decimal, Type::Decimal)];
        assert_eq!(row[1..], expected.map(Value::from));
    }
}
