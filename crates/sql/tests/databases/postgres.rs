//! Scans of a real PostgreSQL server, directly and through PgBouncer.

use crate::city::{self, scan, wanted};
use crate::server::{PASSWORD, Server};
use eywa_model::{Expr, Function, KeySet, Select, Type, Value};
use eywa_sql::Database;

const SENSOR: &str = r#"
    CREATE COLLATION anycase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE TABLE sensor (id int PRIMARY KEY, "propId" text COLLATE anycase, lanes bigint,
        height float8, seen timestamptz, secret text DEFAULT 'x');"#;

#[test]
fn scans_follow_sparql_and_constants_reach_the_database_as_parameters() {
    let server = Server::start(&[SENSOR, city::ROWS].concat());
    let database = server.open(&city::sensors());
    scan(&database, &[city::prop_is("p1")], &[3]);
    let log = server.log();
    let expected = r#"SELECT "propId"::text, "lanes"::int8 FROM "sensor" WHERE "propId" = $1"#;
    assert!(log.contains(expected) && log.contains("$1 = 'p1'"), "{log}");
    city::answers_are_sparqls(&database);
    city::the_where_clause_changes_no_answer(&database);
    let twins = server.open(&wanted("twins", &["lanes"]));
    city::equal_rows_of_a_view_have_positions_of_their_own(&twins);
}

#[test]
fn types_come_from_the_schema_and_nothing_can_be_written() {
    let server = Server::start(
        r#"CREATE DOMAIN count AS smallint;
        CREATE TABLE "Odd"" name" (a count, b real, c numeric, d bool, e date, f timestamp, g char(4), h uuid);
        INSERT INTO "Odd"" name" VALUES (1, 0.1, 2.50, true, '2024-02-29', '1970-01-01 00:00:01', 'ab',
            'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11');
        CREATE SEQUENCE tickets; CREATE VIEW writes AS SELECT nextval('tickets') AS n;"#,
    );
    let database = server.open(&wanted("Odd\" name", &["a", "b", "c", "d", "e", "f", "g", "h"]));
    let expected = [
        ("1", Type::Integer),
        ("0.1", Type::Double),
        ("2.5", Type::Decimal),
        ("true", Type::Boolean),
        ("2024-02-29", Type::Date),
        ("1970-01-01T00:00:01Z", Type::DateTime),
        ("ab", Type::String),
        ("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", Type::String),
    ];
    let expected = expected.map(|(text, kind)| Value::parse(text, kind).unwrap());
    assert_eq!(scan(&database, &[], &[0, 1, 2, 3, 4, 5, 6, 7, 8])[0][1..], expected);

    let mut writes = server.open(&wanted("writes", &["n"])).snapshot().unwrap();
    let error = writes.scan(0, &Select::of_columns([1]), city::MEMORY).unwrap_err();
    assert!(error.message.contains("read-only"), "{error}");

    let wrong = Database::open(&server.url(), Some("hunter2"), &[]).err().unwrap().to_string();
    assert!(wrong.contains("password authentication failed") && !wrong.contains("hunter2"));
}

#[test]
fn a_password_in_the_url_is_refused_and_not_repeated() {
    let directory = tempfile::tempdir().unwrap();
    let host = format!("host={}", directory.path().display());
    for start in ["eywa:hunter2@db/city?", "eywa:1/hunter2@db/city?", "/city?password=hunter2&"] {
        let url = format!("postgres://{start}{host}");
        let error = Database::open(&url, None, &[]).err().unwrap().to_string();
        assert!(error.contains("password_env") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_numeric_is_cut_off_after_eighteen_places() {
    let server = Server::start(
        "CREATE VIEW s AS SELECT n / 3.0 AS v FROM (VALUES (-2), (1), (1e-30), (1e30), ('NaN')) t (n)",
    );
    let expected = ["none", "none", "-0.666666666666666666", "0", "0.333333333333333333"];
    let expected = expected.map(|text| [Value::from(Value::parse(text, Type::Decimal))]);
    assert_eq!(scan(&server.open(&wanted("s", &["v"])), &[], &[1]), expected);
}

#[test]
fn text_that_the_databases_encoding_lacks_matches_nothing() {
    let server = Server::start("");
    for encoding in ["LATIN1", "WIN1252", "SQL_ASCII"] {
        server.sql(
            "postgres",
            &format!(r#"CREATE DATABASE "{encoding}" ENCODING {encoding} TEMPLATE template0"#),
        );
        server.sql(encoding, r"CREATE TABLE s (v text); INSERT INTO s VALUES ('Århus'), (convert_from('\xff', 'SQL_ASCII'))");
        let url = format!("{}&dbname={encoding}", server.url());
        let database = Database::open(&url, Some(PASSWORD), &wanted("s", &["v"])).unwrap();
        let among = |towns: &[&str]| {
            let keys = KeySet::from_iter(towns.iter().map(|town| vec![Value::string(town)]));
            scan(&database, &[Expr::call(Function::InSet(keys.into()), [Expr::Column(1)])], &[1])
        };
        assert_eq!(among(&["Århus"]), [[Value::string("Århus")]], "{encoding}");
        assert_eq!(among(&["Århus", "Łódź"]), [[Value::string("Århus")]], "{encoding}");
        assert!(among(&["Łódź"]).is_empty(), "{encoding}");
        assert_eq!(scan(&database, &[], &[1]).len(), 2, "{encoding}");
    }
}

#[test]
fn a_locked_table_is_an_interruption_that_leaves_no_backend_waiting() {
    let server = Server::start("CREATE TABLE s (v int); INSERT INTO s VALUES (7)");
    let database = server.open(&wanted("s", &["v"]));
    server.sql("postgres", "BEGIN; LOCK TABLE s; PREPARE TRANSACTION 'holder'");
    let mut snapshot = database.snapshot().unwrap();
    let error = snapshot.scan(0, &Select::of_columns([1]), city::MEMORY).unwrap_err();
    assert!(error.message.contains("lock timeout") && snapshot.was_interrupted(), "{error}");
    assert_eq!(server.sql("postgres", "SELECT count(*) FROM pg_locks WHERE NOT granted"), "0");
    server.sql("postgres", "ROLLBACK PREPARED 'holder'");
    assert_eq!(scan(&database, &[], &[1]), [[Value::Int(7)]]);

    server.sql("postgres", "DROP TABLE s");
    let mut snapshot = database.snapshot().unwrap();
    snapshot.scan(0, &Select::of_columns([1]), city::MEMORY).unwrap_err();
    assert!(!snapshot.was_interrupted());
}

#[test]
fn pgbouncer_needs_no_settings_and_keeps_its_connection() {
    let server = Server::start(
        &[SENSOR, city::ROWS, "CREATE VIEW me AS SELECT pg_backend_pid() AS pid"].concat(),
    );
    for mode in ["session", "transaction"] {
        let pooler = server.pooler(mode);
        let open = |wanted: &[_]| Database::open(&pooler.url, Some(PASSWORD), wanted).unwrap();
        let me = open(&wanted("me", &["pid"]));
        assert_eq!(scan(&me, &[], &[1]), scan(&me, &[], &[1]), "{mode}");
        city::answers_are_sparqls(&open(&city::sensors()));
    }
}
