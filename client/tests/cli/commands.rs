//! The commands that need no other process.

use crate::support::{Folder, LEVELS, assert_has, column, json_lines};
use serde_json::json;
use std::io::{BufRead, BufReader};

#[test]
fn run_prints_jsonl_to_a_pipe_and_the_reference_engine_agrees() {
    let folder = Folder::new();
    let printed = folder.output("eywa run levels.rq --node node.toml");
    let integer = "http://www.w3.org/2001/XMLSchema#integer";
    let first = json!({"time": "1970-01-01T00:00:01Z", "bindings": [{
        "room": {"type": "uri", "value": "http://example.org/lab"},
        "level": {"type": "literal", "value": "5", "datatype": integer},
    }]});
    assert_eq!((&json_lines(&printed)[0], printed.lines().count()), (&first, 4));
    assert_eq!(folder.output("eywa run levels.rq --node node.toml --engine reference"), printed);
}

#[test]
fn changes_raise_an_alert_once_and_clear_it_once() {
    let folder = Folder::new();
    folder.edit("levels.rq", "?room ?level\n", "?room\n").edit(
        "levels.rq",
        "} }",
        "} FILTER (?level > 3) }",
    );
    folder.edit("levels.rq", "ROWS 1", "ROWS 1 PER room");
    assert_eq!(
        folder.output("eywa run levels.rq --node node.toml --changes --format csv"),
        "time,change,room\n\
         1970-01-01T00:00:01Z,added,http://example.org/lab\n\
         1970-01-01T00:00:04Z,removed,http://example.org/lab\n"
    );
}

#[test]
fn one_failing_query_does_not_stop_the_others() {
    let folder = Folder::new();
    folder.write("unknown.rq", LEVELS.replace(":rooms", ":halls")).write("broken.rq", "SELECT");
    let ran = folder.run("eywa run unknown.rq broken.rq levels.rq --node node.toml --format json");
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.err, &["halls", "broken.rq"]);
    assert_eq!(column(&ran.out, "level"), [5, -7, 9, 1]);
    assert!(json_lines(&ran.out).iter().all(|report| report["query"] == "levels"));
}

#[test]
fn trig_output_reads_back_as_a_stream() {
    let folder = Folder::new();
    folder.write(
        "copy.rq",
        LEVELS.replace("SELECT ?room ?level", "CONSTRUCT { [] :room ?room ; :level ?level }"),
    );
    folder.write("copy.trig", folder.output("eywa run copy.rq --node node.toml --format trig"));
    folder.write("copy.toml", "[[stream]]\niri = 'http://example.org/rooms'\nfile = 'copy.trig'\n");
    assert_eq!(
        folder.output("eywa run levels.rq --node copy.toml"),
        folder.output("eywa run levels.rq --node node.toml")
    );
    assert_has(
        &folder.run("eywa run levels.rq --node node.toml --format trig").err,
        &["CONSTRUCT"],
    );
}

#[test]
fn a_closed_pipe_ends_a_run_quietly() {
    let folder = Folder::new();
    let rows: String = (0..20_000).map(|n| format!("{n},lab,{n}\n")).collect();
    folder.write("rooms.csv", format!("time,room,level\n{rows}"));
    let mut child = folder.command("eywa run levels.rq --node node.toml").spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)), (Some(0), ""));
}

#[test]
fn a_signal_ends_a_live_run_cleanly() {
    let folder = Folder::new();
    folder.edit("node.toml", "labels", "speed = 10\nloop = true\nlabels");
    for signal in ["INT", "TERM"] {
        let run = folder.start("eywa run levels.rq --node node.toml");
        run.line();
        run.signal(signal);
        let ran = run.end();
        assert_eq!((ran.code, &*ran.err), (Some(0), ""));
    }
}

#[test]
fn streams_shows_patterns_and_an_example_that_runs() {
    let folder = Folder::new();
    let listed = folder.output("eywa streams --node node.toml --label floor=1");
    assert_has(
        &listed,
        &["<http://example.org/rooms>", "floor=1", "level (integer)", "?node :level ?level ."],
    );
    assert_eq!(folder.output("eywa streams --node node.toml --label floor=2"), "");
    let twice = folder.run("eywa streams --node node.toml --label floor=2 --label floor=1");
    assert_has(&twice.err, &["`floor` is given twice"]);
    let example = folder.output("eywa streams --node node.toml --example http://example.org/rooms");
    folder.write("example.rq", example);
    let printed = folder.output("eywa run example.rq --node node.toml --format json");
    assert_eq!(column(&printed, "level"), [5, -7, 9, 1]);
}

#[test]
fn explain_names_the_stream_and_its_columns() {
    let plan = Folder::new().output("eywa explain levels.rq --node node.toml");
    assert_has(&plan, &["rooms", "level"]);
}

#[test]
fn the_demo_shows_answers_and_leaves_no_file() {
    let folder = Folder::new();
    let files = || std::fs::read_dir(folder.path()).unwrap().count();
    let before = files();
    let ran = folder.run("eywa demo --reports 1");
    assert_eq!(ran.code, Some(0), "{}", ran.err);
    assert!(!ran.err.contains("warning"), "{}", ran.err);
    assert_has(&ran.out, &["SELECT", ":OldTown", ":Airport", "What to try next"]);
    assert_eq!(files(), before);

    folder.output("eywa demo --save city");
    assert_has(
        &folder.output("eywa explain city/districts.rq --node city/city.toml"),
        &["parking"],
    );
    assert_eq!(folder.run("eywa demo --save city").code, Some(1));
}

#[test]
fn keygen_prints_the_public_key_and_overwrites_nothing() {
    let folder = Folder::new();
    let key = folder.output("eywa keygen client.key");
    assert_eq!(folder.run("eywa keygen client.key").code, Some(1));
    assert_eq!((key.trim().len(), folder.output("eywa keygen --show client.key")), (64, key));
}

#[test]
fn completions_know_the_commands() {
    assert_has(&Folder::new().output("eywa completions bash"), &["register", "--max-wait"]);
}

#[test]
fn init_suggests_a_command_that_runs() {
    let folder = Folder::new();
    assert_eq!(folder.run("eywa init rooms.csv").code, Some(1), "node.toml exists");
    std::fs::create_dir(folder.path().join("new")).unwrap();
    let printed = folder.output("eywa init rooms.csv --folder new");
    assert_has(&folder.output(printed.lines().last().unwrap()), &["bindings"]);
}

#[test]
fn a_json_file_is_an_omq_query() {
    let folder = Folder::new();
    folder.write("q.json", r#"{"select": {"x": {"source": {"floor": "1"}, "column": "level"}}}"#);
    let printed = folder.output("eywa run q.json --node node.toml --format json");
    assert_eq!(column(&printed, "x").last(), Some(&json!(1)));
    assert_has(&folder.run("eywa run q.json --node node.toml --engine reference").err, &["OMQ"]);
}
