//! Present results, replacements and history, through the commands.

use crate::support::{Folder, Process, TOTAL, assert_has, column, json_lines};
use serde_json::{Value, json};
use std::io::Write;

/// A service on a file that grows, with the alert `levels` for each room whose level is above 5.
pub struct Live {
    pub folder: Folder,
    pub service: Process,
    pub url: String,
}

impl Live {
    pub fn start() -> Self {
        let folder = Folder::new();
        folder.edit("node.toml", "file = \"rooms.csv\"", "follow = \"rooms.csv\"");
        folder.edit("node.toml", "time = \"time\"\n", "").write("rooms.csv", "room,level\n");
        folder.edit("levels.rq", "ROWS 1", "ROWS 1 PER room");
        folder.edit("levels.rq", "} }", "} FILTER(?level > 5) }");
        let (service, url) = folder.serve("--node node.toml");
        Self { folder, service, url }
    }

    pub fn eywa(&self, line: &str) -> String {
        self.folder.output(&format!("eywa {line} --service {}", self.url))
    }

    pub fn register(&self, options: &str) {
        self.eywa(&format!("register levels.rq {options}"));
        self.folder.query_when(&self.url, |query| query["state"] == "running");
    }

    pub fn add(&self, rows: &str) {
        let file = std::fs::File::options().append(true).open(self.folder.path().join("rooms.csv"));
        file.unwrap().write_all(rows.as_bytes()).unwrap();
    }

    /// Waits for the report with this number.
    pub fn report(&self, number: u64) -> Value {
        self.folder.query_when(&self.url, |query| query["last_report"].as_u64() >= Some(number));
        let line = format!("watch levels --format json --after {} --reports 1", number - 1);
        json_lines(&self.eywa(&line)).remove(0)
    }

    pub fn kill_and_restart(self) -> Self {
        drop(self.service);
        let (service, url) = self.folder.serve("--node node.toml");
        Self { folder: self.folder, service, url }
    }
}

#[test]
fn get_gives_the_results_that_stand_also_after_a_kill() {
    let live = Live::start();
    live.register("--changes");
    assert_eq!(json_lines(&live.eywa("get levels"))[0]["bindings"], json!([]));
    live.add("lab,7\nhall,8\n");
    live.add("lab,1\n");
    live.report(3);
    let live = live.kill_and_restart();
    let present = live.eywa("get levels --format json");
    assert_eq!(
        (column(&present, "level"), &json_lines(&present)[0]["number"]),
        (vec![json!(8)], &json!(3))
    );
}

#[test]
fn get_asks_a_query_that_reports_only_what_is_new() {
    let live = Live::start();
    live.register("");
    live.add("lab,7\n");
    live.report(1);
    live.add("hall,8\n");
    live.report(2);
    let mut levels = column(&live.eywa("get levels --format json"), "level");
    levels.sort_by_key(Value::as_i64);
    assert_eq!(levels, [7, 8]);
}

#[test]
fn a_replacement_keeps_options_and_numbers_and_its_changes_add_up() {
    let live = Live::start();
    live.register("--changes --max-wait 1h --corrections off");
    live.add("lab,7\nhall,9\n");
    live.report(2);

    live.folder.edit("levels.rq", "?room ?level\n", "?level ?room\n").edit(
        "levels.rq",
        "> 5",
        "> 8",
    );
    live.register("--replace --memory-limit 1MiB");
    let narrowed = live.report(3);
    assert_eq!([&narrowed["bindings"], &narrowed["removed"][0]["level"]], [&json!([]), &json!(7)]);
    let query = json_lines(&live.eywa("list --json")).remove(0);
    let options =
        ["changes", "max_wait", "corrections", "memory_limit"].map(|key| query[key].clone());
    assert_eq!(options, [json!(true), json!("1h"), json!("off"), json!(1 << 20)]);

    live.folder.edit("levels.rq", "?level ?room\n", "?room\n");
    live.register("--replace");
    assert_eq!(live.report(4)["removed"][0]["level"], 9);
    assert_eq!(live.report(5)["bindings"], json!([{"room": "http://example.org/hall"}]));

    live.folder.edit("levels.rq", ":rooms", ":nowhere");
    let refused =
        live.folder.run(&format!("eywa register levels.rq --replace --service {}", live.url));
    assert_has(&refused.err, &["nowhere"]);
    live.add("hall,1\n");
    assert_eq!(live.report(6)["removed"], json!([{"room": "http://example.org/hall"}]));
}

#[test]
fn since_and_until_bound_a_run_over_a_file_and_refuse_what_is_no_time() {
    let folder = Folder::new();
    let run = "eywa run levels.rq --node node.toml --format json";
    let bounds = "--since 1970-01-01T00:00:02Z --until 1970-01-01T00:00:03Z";
    assert_eq!(column(&folder.output(&format!("{run} {bounds}")), "level"), [-7, 9]);
    assert_has(&folder.run(&format!("{run} --since tuesday")).err, &["neither a time", "7d"]);
    assert_has(&folder.run(&format!("{run} --since 1d --until 2d")).err, &["is before `since`"]);
}

#[test]
fn the_replacement_of_a_query_that_has_finished_starts_over() {
    for options in ["", "--changes"] {
        let folder = Folder::new();
        let (_service, url) = folder.serve("--node node.toml");
        let levels_after = |options: &str| {
            folder.output(&format!("eywa register levels.rq {options} --service {url}"));
            folder.query_when(&url, |query| query["state"] == "finished");
            let get = format!("eywa get levels --format json --service {url}");
            column(&folder.output(&get), "level")
        };
        assert_eq!(levels_after(options), [1]);
        let reports = folder.query_when(&url, |_| true)["last_report"].clone();
        assert_eq!(levels_after("--replace --max-wait 1h"), [1]);
        assert_eq!(folder.query_when(&url, |_| true)["last_report"], reports);
        folder.edit("levels.rq", "?room ?level\n", "?room (?n * 2 AS ?level)\n");
        folder.edit("levels.rq", ":level ?level", ":level ?n");
        assert_eq!(levels_after("--replace"), [2]);
    }
}

#[test]
fn a_replacement_says_that_it_ignores_an_earlier_since() {
    let live = Live::start();
    live.register("");
    live.add("lab,7\n");
    live.report(1);
    live.add("lab,8\n");
    live.report(2);
    let replace = format!("eywa register levels.rq --replace --since 1h --service {}", live.url);
    assert_has(&live.folder.run(&replace).err, &["`since` gives no earlier reports", "drop"]);
}

#[test]
fn a_run_on_live_streams_says_why_it_has_no_report_before_until() {
    let folder = Folder::new();
    folder.edit("node.toml", "file =", "follow =").write("total.rq", TOTAL);
    let ran = folder.run("eywa run total.rq --node node.toml --until 1h");
    assert_has(&ran.err, &["no report up to --until", "--since"]);
    assert!(!ran.err.contains("filling"), "{}", ran.err);
}

#[test]
fn numbers_that_are_hardly_counts_from_1970_are_not_read_so_in_silence() {
    let folder = Folder::new();
    let warning = |time: &str| {
        folder.write("rooms.csv", format!("time,room,level\n{time},lab,5\n"));
        folder.run("eywa run levels.rq --node node.toml").err
    };
    for time in ["2024.37", "14052024", "20240514.103", "20240514103000123", "2460444.5"] {
        assert_has(&warning(time), &[time, "time_format"]);
    }
    assert_eq!([warning("3000"), warning("1716282000")], ["", ""]);
}
