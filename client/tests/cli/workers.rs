//! `--workers`, `--worker` and `eywa worker`.

use crate::support::{Folder, Process, assert_has, column, free_port, json_lines};
use serde_json::json;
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
