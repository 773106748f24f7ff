//! A folder with a small node in it, and the processes that tests run there.

use serde_json::Value;
use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;
use tempfile::TempDir;

/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub const NODE: &str = r#"[[stream]]
iri = "http://example.org/rooms"
file = "rooms.csv"
mapping = "rooms.ttl"
time = "time"
columns = { room = "string", level = "integer" }
labels = { floor = "1" }
"#;

pub const MAPPING: &str = r#"@prefix : <http://example.org/> .
@prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .
_:reading :room <http://example.org/{rooms.room}> ; :level "rooms.level"^^s2sml:literalMap .
"#;

pub const ROWS: &str = "time,room,level\n1,lab,5\n2,hall,-7\n2,lab,9\n4,lab,1\n";

/// On a live stream, it first says that its window is filling.
pub const TOTAL: &str = "PREFIX : <http://example.org/>
SELECT (SUM(?level) AS ?total)
FROM NAMED WINDOW :w ON :rooms [RANGE 1d STEP 1h]
WHERE { WINDOW :w { [] :level ?level } }
";

pub const LEVELS: &str = "PREFIX : <http://example.org/>
SELECT ?room ?level
FROM NAMED WINDOW :w ON :rooms [ROWS 1]
WHERE { WINDOW :w { [] :room ?room ; :level ?level } }
";

pub struct Folder(TempDir);

/// What a command that has ended left behind.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

/// A process that is killed when it is dropped.
pub struct Process {
    pub child: Child,
    out: mpsc::Receiver<String>,
    err: mpsc::Receiver<String>,
}

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("node.toml", NODE).write("rooms.ttl", MAPPING).write("rooms.csv", ROWS);
        folder.write("levels.rq", LEVELS);
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path().join(name), text).unwrap();
        self
    }

    pub fn edit(&self, name: &str, old: &str, new: &str) -> &Self {
        let text = std::fs::read_to_string(self.path().join(name)).unwrap();
        assert!(text.contains(old), "{name} has no `{old}`");
        self.write(name, text.replace(old, new))
    }

    /// The first word is the program: one of Eywa's, or any on the PATH.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(match words.next().unwrap() {
            "eywa" => PathBuf::from(env!("CARGO_BIN_EXE_eywa")),
            name @ ("eywa-source" | "eywa-broker") => SIBLINGS.join(name),
            name => name.into(),
        });
        command.args(words).current_dir(self.path()).env("TMPDIR", self.path());
        for proxy in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
            command.env_remove(proxy).env_remove(proxy.to_uppercase());
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn start(&self, line: &str) -> Process {
        Process::new(&mut self.command(line))
    }

    pub fn run(&self, line: &str) -> Ran {
        self.start(line).end()
    }

    /// The output of a command that must succeed.
    pub fn output(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.code, Some(0), "{line}: {}", ran.err);
        ran.out
    }

    /// Starts `eywa serve`, and gives its URL.
    pub fn serve(&self, arguments: &str) -> (Process, String) {
        let port = if arguments.contains("--http") { "" } else { "--http 127.0.0.1:0" };
        let service = self.start(&format!("eywa serve {arguments} {port}"));
        let url = service.logged("the service listens at").rsplit(' ').next().unwrap().to_owned();
        (service, url)
    }

    /// Waits until the first query of the service at `url` is in a certain state, and gives that.
    pub fn query_when(&self, url: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let began = std::time::Instant::now();
        loop {
            let query =
                json_lines(&self.output(&format!("eywa list --json --service {url}"))).remove(0);
            if holds(&query) {
                return query;
            }
            assert!(began.elapsed() < PATIENCE, "the query stays {query}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Starts a broker, and gives its address.
    pub fn broker(&self) -> (Process, String) {
        let broker = self.start("eywa-broker --listen tcp://127.0.0.1:0");
        let line = broker.logged("127.0.0.1:");
        let port =
            line.split("127.0.0.1:").nth(1).unwrap().chars().take_while(char::is_ascii_digit);
        let address = format!("tcp://127.0.0.1:{}", port.collect::<String>());
        (broker, address)
    }
}

impl Process {
    pub fn new(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (out, err) = (lines(child.stdout.take().unwrap()), lines(child.stderr.take().unwrap()));
        Self { child, out, err }
    }

    pub fn line(&self) -> String {
        let log = || self.err.try_iter().collect::<Vec<_>>();
        self.out.recv_timeout(PATIENCE).unwrap_or_else(|error| panic!("{error}: {:?}", log()))
    }

    /// Waits for a line of standard error with this text.
    pub fn logged(&self, text: &str) -> String {
        let mut before = Vec::new();
        loop {
            match self.err.recv_timeout(PATIENCE) {
                Ok(line) if line.contains(text) => return line,
                Ok(line) => before.push(line),
                Err(error) => panic!("no `{text}` ({error}) in {before:?}"),
            }
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn end(mut self) -> Ran {
        let rest = |lines: &mpsc::Receiver<String>| {
            let mut text = String::new();
            loop {
                match lines.recv_timeout(PATIENCE) {
                    Ok(line) => text += &(line + "\n"),
                    Err(mpsc::RecvTimeoutError::Disconnected) => return text,
                    Err(_) => {
                        panic!("it does not end: {:?}", self.err.try_iter().collect::<Vec<_>>())
                    }
                }
            }
        };
        let (out, err) = (rest(&self.out), rest(&self.err));
        Ran { code: self.child.wait().unwrap().code(), out, err }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn lines(pipe: impl Read + Send + 'static) -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    let mut lines = BufReader::new(pipe).lines().map_while(Result::ok);
    std::thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
    receiver
}

/// The folder with `eywa-source` and `eywa-broker`. Cargo builds only a package's own binaries for
/// its tests, so it is asked for these too.
static SIBLINGS: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_BIN_EXE_eywa")).parent().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--workspace", "--bin", "eywa-source", "--bin", "eywa-broker"]);
    cargo.arg("--target-dir").arg(folder.parent().unwrap());
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // Build scripts watch the variables that Cargo sets for a test, and would run again.
    for (name, _) in std::env::vars().filter(|(name, _)| {
        ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.starts_with(prefix))
    }) {
        cargo.env_remove(name);
    }
    assert!(cargo.current_dir(env!("CARGO_MANIFEST_DIR")).status().unwrap().success());
    folder.to_owned()
});

/// A port that the system has just found free.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// One variable's values in all solutions of some reports, which have plain JSON values.
pub fn column(reports: &str, variable: &str) -> Vec<Value> {
    let solutions = |report: Value| report["bindings"].as_array().unwrap().clone();
    json_lines(reports).into_iter().flat_map(solutions).map(|row| row[variable].clone()).collect()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}
