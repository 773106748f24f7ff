//! What keeps answers from being right or current shows in `eywa list`, the API and the metrics.

use crate::api::call;
use crate::support::{Folder, PATIENCE, assert_has, free_port};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::time::{Duration, Instant};

const ROOMS: &str = r#"stream="http://example.org/rooms""#;

fn with_input(input: &str) -> Folder {
    let folder = Folder::new();
    folder.edit("node.toml", "file = \"rooms.csv\"", input).edit(
        "node.toml",
        "time = \"time\"\n",
        "",
    );
    folder
}

fn metrics(url: &str) -> String {
    call(&format!("{url}/metrics"), &[], None).1
}

/// Waits until `/api/network` shows a problem with the stream of rooms, and gives its reading.
fn troubled_reading(url: &str) -> Value {
    let agent = ureq::Agent::config_builder().proxy(None).timeout_global(Some(PATIENCE)).build();
    let events = agent.new_agent().get(format!("{url}/api/network")).call().unwrap();
    let lines = BufReader::new(events.into_body().into_reader()).lines().map(Result::unwrap);
    let events = lines.filter_map(|line| line.strip_prefix("data: ")?.parse::<Value>().ok());
    let mut readings = events.flat_map(|event| event["offers"].as_array().unwrap().clone());
    readings
        .find(|it| it["iri"] == "http://example.org/rooms" && it["problem"].is_string())
        .unwrap()
}

#[test]
fn an_input_that_is_cut_off_makes_its_queries_wait_and_say_why() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    std::thread::spawn(move || silent.incoming().for_each(drop));
    let folder = with_input(&format!("mqtt = {{ url = 'mqtt://{address}', topic = 't' }}"));
    let (_service, url) = folder.serve("--node node.toml");
    folder.output(&format!("eywa register levels.rq --service {url}"));
    let query = folder.query_when(&url, |query| query["problems"] != json!([]));
    assert_eq!(query["waiting_for"], json!(["http://example.org/rooms"]));
    let listing = folder.output(&format!("eywa list --service {url}"));
    assert_has(&listing, &["waiting", "waits for <http://example.org/rooms>: "]);
    assert_eq!(troubled_reading(&url)["state"], "unreachable");
    let cause =
        format!("eywa_query_stream_problem{{query=\"levels\",{ROOMS},cause=\"unreachable\"}} 1");
    let cut_off = format!("eywa_source_stream_cut_off{{{ROOMS}}} 1");
    assert_has(&metrics(&url), &["eywa_query_up{query=\"levels\"} 0", &cause, &cut_off]);
    assert_eq!(call(&format!("{url}/health"), &[], None).0, 200);
}

#[test]
fn ten_rejected_messages_are_a_problem_until_a_row_is_taken() {
    let port = free_port();
    let folder = with_input(&format!("http = {{ listen = {port} }}"));
    let (_service, url) = folder.serve("--node node.toml");
    folder.output(&format!("eywa register levels.rq --service {url}"));
    let post = |level: Value| {
        call(&format!("http://127.0.0.1:{port}"), &[], Some(json!({"room": "lab", "level": level})))
            .0
    };
    (0..10).for_each(|_| assert_eq!(post("high".into()), 422));
    folder.query_when(&url, |query| query["problems"] != json!([]));
    assert_has(
        &folder.output(&format!("eywa list --service {url}")),
        &["running", "rooms>: ", "rejected"],
    );
    assert_eq!(troubled_reading(&url)["state"], "live");
    let down = format!("eywa_source_stream_up{{{ROOMS}}} 0");
    assert_has(
        &metrics(&url),
        &["eywa_query_up{query=\"levels\"} 0", "cause=\"bad_rows\"} 1", &down],
    );

    assert_eq!(post(1.into()), 200);
    folder.query_when(&url, |query| query["problems"] == json!([]));
    assert_has(&metrics(&url), &["eywa_query_up{query=\"levels\"} 1"]);
}

#[test]
fn a_query_says_until_when_its_windows_are_filling() {
    let folder = with_input("http = { listen = 0 }");
    folder.edit("levels.rq", "?room ?level\n", "(COUNT(*) AS ?n)\n").edit(
        "levels.rq",
        "ROWS 1",
        "RANGE 1d",
    );
    let (_service, url) = folder.serve("--node node.toml");
    folder.output(&format!("eywa register levels.rq --service {url}"));
    let query = folder.query_when(&url, |query| query["filling"] == true);
    let listing = folder.output(&format!("eywa list --service {url}"));
    assert_has(&listing, &["  filling  ", query["first_report"].as_str().unwrap()]);
    assert_has(&metrics(&url), &["eywa_query_filling{query=\"levels\"} 1"]);
}

#[cfg(unix)]
#[test]
fn health_is_503_once_an_input_has_failed_for_good() {
    let folder = with_input("stdin = true");
    let (_broker, broker) = folder.broker();
    let port = free_port();
    for (line, ready) in [
        (format!("eywa serve --node node.toml --http 127.0.0.1:{port}"), "listens at"),
        (
            format!("eywa-source node.toml --broker {broker} --metrics 127.0.0.1:{port}"),
            "has started",
        ),
    ] {
        // A folder can be opened, but not read.
        let unreadable = std::fs::File::open(folder.path()).unwrap();
        let node = crate::support::Process::new(folder.command(&line).stdin(unreadable));
        node.logged(ready);
        let (url, began) = (format!("http://127.0.0.1:{port}"), Instant::now());
        while call(&format!("{url}/health"), &[], None).0 != 503 {
            assert!(began.elapsed() < PATIENCE, "{line}");
            std::thread::sleep(Duration::from_millis(50));
        }
        assert_has(&metrics(&url), &[&format!("eywa_source_stream_failed{{{ROOMS}}} 1")]);
    }
}
