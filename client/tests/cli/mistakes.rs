//! Each common mistake gets its cause, its place and a way out.

use crate::support::{Folder, assert_has};

const RUN: &str = "eywa run levels.rq --node node.toml";

#[track_caller]
fn assert_refused(file: &str, old: &str, new: &str, parts: &[&str]) {
    let ran = Folder::new().edit(file, old, new).run(RUN);
    assert_eq!(ran.code, Some(1), "{ran:?}");
    assert_has(&ran.err, &["error: ", "help: "]);
    assert_has(&ran.err, parts);
}

#[test]
fn a_syntax_error() {
    assert_refused("levels.rq", ":level ?level }", ":level }", &["levels.rq:4:"]);
}

#[test]
fn an_undeclared_window() {
    assert_refused("levels.rq", "{ WINDOW :w", "{ WINDOW :v", &["levels.rq:4:", "window"]);
}

#[test]
fn an_unknown_stream() {
    assert_refused("levels.rq", ":rooms", ":roms", &["levels.rq:3:", "roms", "rooms"]);
}

#[test]
fn an_unknown_graph() {
    assert_refused(
        "levels.rq",
        "} }",
        "} GRAPH :plan { ?room ?p ?o } }",
        &["levels.rq:4:", "plan"],
    );
}

#[test]
fn a_zero_step() {
    assert_refused("levels.rq", "ROWS 1", "RANGE 1s STEP 0s", &["levels.rq:3:"]);
}

#[test]
fn a_missing_file() {
    assert_refused("node.toml", "rooms.csv", "gone.csv", &["node.toml:3:", "gone.csv"]);
    let ran = Folder::new().run("eywa run gone.rq --node node.toml");
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.err, &["error: ", "gone.rq"]);
}

#[test]
fn a_misspelt_key() {
    assert_refused("node.toml", "mapping", "maping", &["node.toml:4:", "maping", "mapping"]);
}

#[test]
fn an_undeclared_column() {
    assert_refused("node.toml", ", level = \"integer\"", "", &["`level`", "level = "]);
}

#[test]
fn a_broken_mapping() {
    assert_refused("rooms.ttl", "; :level", ":level", &["rooms.ttl:3:"]);
}

#[test]
fn a_cell_of_the_wrong_type() {
    assert_refused("rooms.csv", "-7", "high", &["rooms.csv:3", "high", "integer"]);
}

#[test]
fn neither_or_both_of_a_node_and_a_broker() {
    for place in ["", "--node node.toml --broker tcp://127.0.0.1:0"] {
        let ran = Folder::new().run(&format!("eywa run levels.rq {place}"));
        assert_eq!(ran.code, Some(2));
        assert_has(&ran.err, &["--node", "--broker"]);
    }
}

#[test]
fn no_broker_at_the_address() {
    // A socket that nobody serves keeps the port from other tests.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let ran = Folder::new().run(&format!("eywa run levels.rq --broker tcp://{address} --wait 3s"));
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.err, &["error: ", "broker", &address, "help: "]);
}

#[test]
fn a_pattern_that_can_never_match_is_a_warning() {
    let ran = Folder::new().edit("levels.rq", ":level ?", ":levle ?").run(RUN);
    assert_eq!((ran.code, &*ran.out), (Some(0), ""));
    assert_has(&ran.err, &["warning: ", "levle"]);
}

#[test]
fn a_sum_over_triples_with_no_blank_node_is_a_warning() {
    let folder = Folder::new();
    folder.edit("rooms.ttl", "_:reading", ":sensor").edit("levels.rq", "ROWS 1", "ROWS 3");
    let ran = folder.edit("levels.rq", "?room ?level\n", "(SUM(?level) AS ?sum)\n").run(RUN);
    assert_eq!(ran.code, Some(0));
    assert_has(&ran.err, &["warning: ", "SUM"]);
}

#[test]
fn a_failed_query_prints_no_csv_header() {
    let ran =
        Folder::new().edit("levels.rq", ":rooms", ":roms").run(&format!("{RUN} --format csv"));
    assert_eq!((ran.code, ran.out.as_str()), (Some(1), ""));
}
