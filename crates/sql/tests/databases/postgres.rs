//! Each test starts a server of its own, which listens only on a socket in its directory.

use crate::city::{self, scan, wanted};
use eywa_model::{Select, Type, Value};
use eywa_sql::Database;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

const PASSWORD: &str = "s3cret/@#";
const SENSOR: &str = r#"
    CREATE COLLATION anycase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE TABLE sensor (id int PRIMARY KEY, "propId" text COLLATE anycase, lanes bigint,
        height float8, seen timestamptz, secret text DEFAULT 'x');"#;

struct Server(tempfile::TempDir);

impl Server {
    fn start(sql: &str) -> Self {
        let server = Self(tempfile::tempdir().unwrap());
        let directory = server.0.path();
        std::fs::set_permissions(directory, PermissionsExt::from_mode(0o777)).unwrap();
        std::fs::write(directory.join("password"), PASSWORD).unwrap();
        let init = ["-D", "data", "-U", "eywa", "--pwfile=password", "-A", "scram-sha-256"];
        server.run("initdb", &[&init[..], &["--no-sync", "--no-locale", "-E", "UTF8"]].concat());
        let place = directory.display();
        let options = format!("-k {place} -h '' -F -c log_statement=all -c timezone=UTC");
        server.run("pg_ctl", &["start", "-w", "-D", "data", "-l", "log", "-o", &options]);
        server.run("psql", &[&server.url(), "-X", "-c", sql]);
        server
    }

    /// PostgreSQL refuses to run as root.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(installed(program));
        if self.0.path().metadata().unwrap().uid() == 0 {
            command = Command::new("runuser");
            command.args(["-u", "nobody", "--"]).arg(installed(program));
        }
        command.current_dir(self.0.path()).env("PGPASSWORD", PASSWORD);
        command
    }

    fn run(&self, program: &str, arguments: &[&str]) {
        let output = self.command(program).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    fn url(&self) -> String {
        format!("postgres:///postgres?host={}&user=eywa", self.0.path().display())
    }

    fn open(&self, wanted: &[(String, Vec<String>)]) -> Database {
        Database::open(&self.url(), Some(PASSWORD), wanted).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.command("pg_ctl").args(["stop", "-D", "data", "-m", "immediate"]).output().ok();
    }
}

/// Debian keeps the server's programs off the path.
fn installed(program: &str) -> PathBuf {
    let versions = Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten();
    let paths = versions.map(|version| version.path().join("bin").join(program));
    paths.filter(|path| path.exists()).max().unwrap_or_else(|| program.into())
}

#[test]
fn scans_follow_sparql_and_constants_reach_the_database_as_parameters() {
    let server = Server::start(&[SENSOR, city::ROWS].concat());
    let database = server.open(&city::sensors());
    scan(&database, &[city::prop_is("p1")], &[3]);
    let log = std::fs::read_to_string(server.0.path().join("log")).unwrap();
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
