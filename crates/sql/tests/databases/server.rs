//! A PostgreSQL server for one test. It listens on a socket in its directory, and on loopback.

use eywa_sql::Database;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub const PASSWORD: &str = "s3cret/@#";
/// PostgreSQL and PgBouncer refuse to run as root.
const NOBODY: u32 = 65_534;

pub struct Server {
    directory: tempfile::TempDir,
    pub port: u16,
}

pub struct Pooler {
    process: Child,
    pub url: String,
}

impl Server {
    pub fn start(sql: &str) -> Self {
        let server = Self::create();
        server.restart("", "");
        server.sql("postgres", sql);
        server
    }

    /// Makes its files, and does not start it.
    fn create() -> Self {
        let server = Self { directory: tempfile::tempdir().unwrap(), port: free_port() };
        std::fs::set_permissions(server.path(""), PermissionsExt::from_mode(0o777)).unwrap();
        server.write("password", PASSWORD);
        let init = "-D data -U eywa --pwfile=password --no-sync --no-locale -E UTF8";
        server.run("initdb", init.split(' '));
        server
    }

    /// `rules` are the lines of `pg_hba.conf` for TCP.
    pub fn restart(&self, settings: &str, rules: &str) {
        self.write("rules", &format!("local all all scram-sha-256\n{rules}\n"));
        let (place, port) = (self.directory.path().display(), self.port);
        let options = format!(
            "-k {place} -h 127.0.0.1 -p {port} -F -c hba_file={place}/rules -c log_statement=all \
             -c timezone=Asia/Seoul -c max_prepared_transactions=1 {settings}"
        );
        self.run("pg_ctl", ["restart", "-w", "-D", "data", "-l", "log", "-o", &options]);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(installed(program));
        if self.directory.path().metadata().unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(self.directory.path());
        command.envs([("PGPASSWORD", PASSWORD), ("PGCLIENTENCODING", "UTF8"), ("PGTZ", "UTC")]);
        command
    }

    /// Runs a program in the server's directory, and returns its output.
    pub fn run<'a>(&self, program: &str, arguments: impl IntoIterator<Item = &'a str>) -> String {
        let output = self.command(program).args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    pub fn sql(&self, database: &str, sql: &str) -> String {
        self.run("psql", [&format!("{}&dbname={database}", self.url()), "-XAtc", sql])
    }

    /// What libpq gets for a query, or `None` if it cannot connect.
    pub fn ask_libpq(&self, url: &str, sql: &str) -> Option<String> {
        let mut psql = self.command("psql");
        let output = psql.env("HOME", self.path("")).args([url, "-XAtwc", sql]).output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    pub fn url(&self) -> String {
        let place = self.directory.path().display();
        format!("postgres:///postgres?host={place}&port={}&user=eywa", self.port)
    }

    pub fn open(&self, wanted: &[(String, Vec<String>)]) -> Database {
        Database::open(&self.url(), Some(PASSWORD), wanted).unwrap()
    }

    /// Starts a PgBouncer in front of the server.
    pub fn pooler(&self, mode: &str) -> Pooler {
        let (place, own_port, port) = (self.directory.path().display(), free_port(), self.port);
        self.write("users", &format!("\"eywa\" \"{PASSWORD}\"\n"));
        let settings = format!(
            "[databases]\npostgres = host={place} port={port}\n[pgbouncer]\npool_mode = {mode}\n\
             default_pool_size = 1\nlisten_addr = 127.0.0.1\nlisten_port = {own_port}\n\
             unix_socket_dir =\nauth_file = users\n"
        );
        self.write("pgbouncer.ini", &settings);
        let process = self.command("pgbouncer").arg("pgbouncer.ini").stderr(Stdio::null()).spawn();
        let url = format!("postgres://eywa@127.0.0.1:{own_port}/postgres");
        let mut pooler = Pooler { process: process.unwrap(), url };
        while TcpStream::connect(("127.0.0.1", own_port)).is_err() {
            assert_eq!(pooler.process.try_wait().unwrap(), None, "PgBouncer has ended");
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        pooler
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.command("pg_ctl").args(["stop", "-D", "data", "-m", "immediate"]).output().ok();
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Debian keeps the servers' programs off the path.
fn installed(program: &str) -> PathBuf {
    let versions = Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten();
    let folders = versions.map(|version| version.path().join("bin")).chain(["/usr/sbin".into()]);
    let paths = folders.map(|folder| folder.join(program));
    paths.filter(|path| path.exists()).max().unwrap_or_else(|| program.into())
}
