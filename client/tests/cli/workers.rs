//! `--workers`, `--worker` and `eywa worker`.

use crate::support::{Folder, Process, assert_has, column, free_port, json_lines};
use serde_json::{Value, json};
use std::io::Write;

const SUMS: &str = "PREFIX : <http://example.org/>
SELECT ?room (SUM(?level) AS ?total)
FROM NAMED WINDOW :w ON :rooms [RANGE 1m STEP 10s]
WHERE { WINDOW :w { [] :room ?room ; :level ?level } }
GROUP BY ?room
";

/// Sums of 300 rooms over an hour.
fn city() -> Folder {
    let (folder, row) = (Folder::new(), |n| format!("{},r{},{}\n", n / 10, n * 7 % 300, n % 13));
    let rows: String = (0..36_000).map(row).collect();
    folder.write("rooms.csv", format!("time,room,level\n{rows}")).write("sums.rq", SUMS);
    folder
}

/// Starts a worker, and gives the option that names it.
fn worker(folder: &Folder, port: u16, options: &str) -> (Process, String) {
    let worker = folder.start(&format!("eywa worker --listen 127.0.0.1:{port} {options}"));
    let address = worker.logged("the worker listens at").rsplit(' ').next().unwrap().to_owned();
    (worker, format!("--worker {address}"))
}

#[test]
fn threads_and_processes_print_the_bytes_of_one_thread() {
    let folder = city();
    let run =
        |options: &str| folder.output(&format!("eywa run sums.rq --node node.toml {options}"));
    let ((_first, one), (_second, two)) = (worker(&folder, 0, ""), worker(&folder, 0, ""));
    let alone = run("");
    assert_eq!(json_lines(&alone).len(), 365);
    assert!(run("--workers 3") == alone && run(&format!("{one} {two}")) == alone);
    let plan = folder.output("eywa explain sums.rq --node node.toml --workers 2");
    let twice = folder.run(&format!("eywa run sums.rq --node node.toml {one} {one}"));
    assert_has(&twice.err, &["is named twice"]);
    assert_has(&plan, &["each worker (of 2) runs this", "exchange by room"]);
}

#[test]
fn workers_take_the_stream_from_its_source_and_come_back_after_a_kill() {
    let (folder, port) = (city(), free_port());
    let alone = folder.output("eywa run sums.rq --node node.toml");
    let (_broker, address) = folder.broker();
    let broker = format!("--broker {address}");
    let _source = folder.start(&format!("eywa-source node.toml {broker}"));
    let ((_first, one), (second, two)) =
        (worker(&folder, 0, &broker), worker(&folder, port, &broker));
    let client = folder.start(&format!("eywa run sums.rq {broker} --wait 60s {one} {two}"));
    let first_report = client.line();
    drop(second);
    let _second = worker(&folder, port, &broker);
    let ran = client.end();
    assert!(ran.code == Some(0) && format!("{first_report}\n{}", ran.out) == alone, "{}", ran.err);
}

#[test]
fn a_service_waits_for_a_lost_worker_and_restarts_with_another_number_of_them() {
    let (folder, port) = (Folder::new(), free_port());
    folder.edit("node.toml", "file = \"rooms.csv\"", "follow = \"rooms.csv\"");
    folder.edit("node.toml", "time = \"time\"\n", "").write("rooms.csv", "room,level\n");
    folder.write("sums.rq", SUMS.replace("RANGE 1m STEP 10s", "RANGE 1d"));
    let add = |row: &str| {
        let file = std::fs::File::options().append(true).open(folder.path().join("rooms.csv"));
        file.unwrap().write_all(row.as_bytes()).unwrap();
    };
    let total = |url: &str, number: u64| {
        folder.query_when(url, |query| query["last_report"].as_u64() >= Some(number));
        let after = format!("--after {} --reports 1 --service {url}", number - 1);
        column(&folder.output(&format!("eywa watch sums --format json {after}")), "total")
    };
    let ((_first, one), (second, two)) = (worker(&folder, 0, ""), worker(&folder, port, ""));
    let (service, url) = folder.serve(&format!("--node node.toml {one} {two}"));
    folder.output(&format!("eywa register sums.rq --partial --service {url}"));
    folder.query_when(&url, |query| query["state"] == "running");
    add("lab,1\n");
    assert_eq!(total(&url, 1), [json!(1)]);

    drop(second);
    let waiting = folder.query_when(&url, |query| query["waiting_for"] != json!([]));
    assert_has(&waiting.to_string(), &[&format!("127.0.0.1:{port}")]);
    add("lab,2\n");
    let _second = worker(&folder, port, "");
    assert_eq!(total(&url, 2), [json!(3)]);

    drop(service);
    let (_service, url) = folder.serve("--node node.toml --workers 3");
    folder.query_when(&url, |query| query["state"] == "running");
    add("lab,4\n");
    assert_eq!(total(&url, 3), [json!(7)]);
}

/// A source behind a broker, whose stream follows the times in a file, and two workers that reach it.
struct LiveCity {
    folder: Folder,
    broker: String,
    ports: [u16; 2],
    _broker: Process,
    source: Option<Process>,
    workers: [Option<Process>; 2],
}

impl LiveCity {
    fn new() -> Self {
        let folder = Folder::new();
        let live = "follow = \"rooms.csv\"\nclock = \"data\"\nlateness = \"0s\"";
        folder
            .edit("node.toml", "file = \"rooms.csv\"", live)
            .write("rooms.csv", "time,room,level\n");
        folder.write("sums.rq", SUMS.replace("RANGE 1m", "RANGE 1h"));
        let ((_broker, address), ports) = (folder.broker(), [free_port(), free_port()]);
        let broker = format!("--broker {address}");
        let mut city = Self { folder, broker, ports, _broker, source: None, workers: [None, None] };
        city.restart_source();
        city.restart_workers();
        city
    }

    fn restart_source(&mut self) {
        self.source = None;
        self.source = Some(self.folder.start(&format!("eywa-source node.toml {}", self.broker)));
    }

    fn restart_workers(&mut self) {
        self.workers = [None, None];
        self.workers = self.ports.map(|port| Some(worker(&self.folder, port, &self.broker).0));
    }

    /// A service with so many of the workers.
    fn serve(&self, workers: usize) -> (Process, String) {
        let named = self.ports[..workers].iter().map(|port| format!(" --worker 127.0.0.1:{port}"));
        self.folder.serve(&format!("{}{}", self.broker, String::from_iter(named)))
    }

    fn register(&self, url: &str) {
        self.folder.output(&format!("eywa register sums.rq --pushdown none --service {url}"));
        self.folder.query_when(url, |query| query["state"] == "running");
    }

    fn add(&self, rows: &str) {
        let file = std::fs::File::options().append(true).open(self.folder.path().join("rooms.csv"));
        file.unwrap().write_all(rows.as_bytes()).unwrap();
    }

    /// Adds rows, and gives the report with this number.
    fn report_after(&self, rows: &str, url: &str, number: u64) -> Value {
        self.add(rows);
        self.folder.query_when(url, |query| query["last_report"].as_u64() >= Some(number));
        let which = format!("--after {} --reports 1 --service {url}", number - 1);
        json_lines(&self.folder.output(&format!("eywa watch sums --format json {which}"))).remove(0)
    }

    /// Whether a file below this folder has the room's name.
    fn has_rows_in(&self, folder: &str) -> bool {
        self.folder.run(&format!("grep -rq the-laboratory {folder}")).code == Some(0)
    }
}

/// The one total of a report or a correction, which has no mark of a loss.
#[track_caller]
fn total(report: &Value) -> &Value {
    assert!(report["dropped"].is_null() && report["missing"].is_null(), "{report}");
    &report["bindings"][0]["total"]
}

#[test]
fn workers_keep_the_live_rows_of_a_service_for_restarts_and_corrections() {
    let mut city = LiveCity::new();
    let (service, url) = city.serve(2);
    city.register(&url);
    let first = city.report_after("1,the-laboratory,1\n11,the-laboratory,2\n", &url, 1);
    assert_eq!(total(&first), 1);

    city.restart_workers();
    assert_eq!(total(&city.report_after("21,the-laboratory,4\n", &url, 2)), 3);
    let late = city.report_after("12,the-laboratory,8\n", &url, 3);
    assert_eq!(total(&late["corrections"][0]), 11);
    assert_eq!(total(&city.report_after("31,the-laboratory,16\n", &url, 4)), 15);
    service.signal("TERM");
    service.end();
    assert!(city.has_rows_in("eywa-worker") && city.has_rows_in("eywa.state"));
    assert!(!city.has_rows_in("eywa.state/checkpoints"));

    // With no workers it fetches their rows, which no spool has any more.
    city.source = None;
    let spool = city.folder.path().join("node.spool");
    std::fs::remove_dir_all(spool).unwrap();
    city.folder.write("rooms.csv", "time,room,level\n");
    city.restart_source();
    let (_service, url) = city.serve(0);
    city.folder.query_when(&url, |query| query["state"] == "running");
    let report = city.report_after("41,the-laboratory,32\n", &url, 5);
    assert_eq!(report["bindings"][0]["total"], 31, "{report}");
}

#[test]
fn rows_that_a_worker_has_lost_come_from_the_spool_again() {
    let mut city = LiveCity::new();
    let (service, url) = city.serve(2);
    city.register(&url);
    assert_eq!(total(&city.report_after("1,lab,1\n11,lab,2\n", &url, 1)), 1);

    let shelves = city.folder.path().join("eywa-worker");
    city.workers = [None, None];
    std::fs::remove_dir_all(&shelves).unwrap();
    city.restart_workers();
    assert_eq!(total(&city.report_after("21,lab,4\n", &url, 2)), 3);
    // A power cut takes only the last batches.
    city.folder.output("cp -r eywa-worker earlier");
    assert_eq!(total(&city.report_after("31,lab,8\n", &url, 3)), 7);
    city.workers = [None, None];
    std::fs::remove_dir_all(&shelves).unwrap();
    city.folder.output("mv earlier eywa-worker");
    city.restart_workers();
    assert_eq!(total(&city.report_after("41,lab,16\n", &url, 4)), 15);

    service.signal("TERM");
    service.end();
    city.workers = [None, None];
    let (service, url) = city.serve(0);
    service.logged("cannot reach the earlier worker");
    assert_eq!(total(&city.report_after("51,lab,32\n", &url, 5)), 31);
}

#[test]
fn a_second_query_on_the_same_rows_shares_them_and_outlasts_the_first() {
    let mut city = LiveCity::new();
    let (_service, url) = city.serve(2);
    city.register(&url);
    assert_eq!(total(&city.report_after("1,lab,1\n11,lab,2\n", &url, 1)), 1);
    let twin = format!("eywa register sums.rq --name twin --pushdown none --service {url}");
    city.folder.output(&twin);
    assert_eq!(total(&city.report_after("21,lab,4\n", &url, 2)), 3);
    city.restart_workers();
    assert_eq!(total(&city.report_after("31,lab,8\n", &url, 3)), 7);
    city.folder.output(&format!("eywa drop sums --service {url}"));
    city.restart_workers();
    city.add("41,lab,16\n");
    let second = format!("eywa watch twin --format json --after 1 --reports 1 --service {url}");
    assert_eq!(total(&json_lines(&city.folder.output(&second))[0]), 12);
}

#[test]
fn a_worker_is_closed_to_all_but_the_listed_keys() {
    let folder = city();
    let open = folder.run("eywa worker --listen 0.0.0.0:0");
    assert!(open.code != Some(0) && open.err.contains("key"), "{open:?}");

    let key = |name| folder.output(&format!("eywa keygen {name}.key"));
    let (listed, _) = ([key("client"), key("one"), key("two")].concat(), key("stranger"));
    folder.write("allow", listed);
    let start = |name| worker(&folder, 0, &format!("--key {name}.key --allow allow"));
    let ((_first, one), (_second, two)) = (start("one"), start("two"));
    let run =
        |options| folder.run(&format!("eywa run sums.rq --node node.toml {one} {two} {options}"));
    let (known, stranger) =
        (run("--key client.key --wait 60s"), run("--key stranger.key --wait 2s"));
    assert!(known.out == folder.output("eywa run sums.rq --node node.toml"), "{}", known.err);
    assert_eq!(stranger.out, "");
    assert_has(&stranger.err, &["cannot reach the worker at", "--allow"]);
}
