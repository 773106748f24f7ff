//! Outputs to files and to SQLite.

use crate::api::call;
use crate::state::Live;
use crate::support::{Folder, LEVELS, Process, TOTAL, assert_has, column, free_port};
use serde_json::json;

fn read(folder: &Folder, name: &str) -> String {
    std::fs::read_to_string(folder.path().join(name)).unwrap()
}

fn numbers(folder: &Folder, file: &str, sql: &str) -> Vec<i64> {
    let connection = rusqlite::Connection::open(folder.path().join(file)).unwrap();
    let mut statement = connection.prepare(sql).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

pub fn await_delivery(folder: &Folder, url: &str, number: u64) {
    folder.query_when(url, |query| query["outputs"][0]["delivered"] == number);
}

#[test]
fn run_sends_to_files_and_tables_before_it_ends() {
    let folder = Folder::new();
    let run = "eywa run levels.rq --node node.toml --to file:a.jsonl --to file:out/a.csv --to sqlite:a.db";
    assert_eq!(folder.output(run).lines().count(), 4);
    assert_eq!(column(&read(&folder, "a.jsonl"), "level"), [5, -7, 9, 1]);
    assert_eq!(numbers(&folder, "a.db", "SELECT level FROM levels"), [5, -7, 9, 1]);
    folder.output(run);
    let csv = read(&folder, "out/a.csv");
    assert_has(
        &csv,
        &["time,room,level,revision\n1970-01-01T00:00:01Z,http://example.org/lab,5,0\n"],
    );
    assert_eq!(csv.lines().count(), 9);

    let each = "--changes --each --to file:a.txt --body {{change}}:{{room|local}}={{level}}";
    folder.output(&format!("eywa run levels.rq --node node.toml {each}"));
    assert!(read(&folder, "a.txt").starts_with("added:lab=5\nremoved:lab=5\nadded:"));
}

#[test]
fn run_delivers_an_answer_that_is_given_once() {
    let folder = Folder::new();
    folder.output("eywa run levels.rq --node node.toml --once --to sqlite:a.db");
    assert_eq!(numbers(&folder, "a.db", "SELECT level FROM levels"), [1]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_hangup_ends_a_run_in_good_order_unless_it_is_ignored() {
    let live = Live::start();
    let temporary = || {
        let names = live.folder.path().read_dir().unwrap().map(|it| it.unwrap().file_name());
        names.filter(|name| name.as_encoded_bytes().starts_with(b".tmp")).count()
    };
    live.folder.write("total.rq", TOTAL);
    let start = |signals: &str| {
        let mut command = live.folder.command(&format!("env --{signals}-signal=HUP"));
        command.arg(env!("CARGO_BIN_EXE_eywa"));
        command.args("run total.rq --node node.toml --to file:a".split(' '));
        let run = Process::new(&mut command);
        run.logged("filling");
        run
    };
    let (before, run) = (temporary(), start("default"));
    assert!(temporary() > before);
    run.signal("HUP");
    assert_eq!((run.end().code, temporary()), (Some(0), before));

    let run = start("ignore");
    let status = std::fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    assert_eq!(u128::from_str_radix(ignored.trim(), 16).unwrap() & 1, 1);
}

#[test]
fn a_table_has_each_result_once_though_the_service_is_killed_and_forgets_what_it_sent() {
    let folder = Folder::new();
    let rows: String = (0..20_000).map(|n| format!("{n},lab,{n}\n")).collect();
    folder.write("rooms.csv", format!("time,room,level\n{rows}"));
    let (mut service, mut url) = folder.serve("--node node.toml");
    folder.output(&format!("eywa register levels.rq --to sqlite:a.db?table=t --service {url}"));
    for _ in 0..3 {
        folder.query_when(&url, |query| query["outputs"][0]["delivered"] != 0);
        drop(service);
        (service, url) = folder.serve("--node node.toml");
    }
    await_delivery(&folder, &url, 20_000);
    drop(service);
    // As after a power cut, the note of the last delivery is gone.
    let files = folder.path().join("eywa.state/reports").read_dir().unwrap();
    let newest = files.map(|file| file.unwrap().path()).max().unwrap();
    let newest = std::fs::File::options().write(true).open(newest).unwrap();
    newest.set_len(newest.metadata().unwrap().len() - 1).unwrap();
    let (_service, url) = folder.serve("--node node.toml");
    await_delivery(&folder, &url, 20_000);
    assert_eq!(numbers(&folder, "outputs/a.db", "SELECT level FROM t"), Vec::from_iter(0..20_000));
}

#[test]
fn a_table_that_is_added_later_has_the_present_results() {
    let live = Live::start();
    live.register("--changes");
    live.add("lab,7\nhall,8\n");
    live.report(2);
    live.register("--replace --to sqlite:a.db");
    live.add("lab,1\nattic,9\n");
    await_delivery(&live.folder, &live.url, 4);
    assert_eq!(numbers(&live.folder, "outputs/a.db", "SELECT level FROM levels"), [8, 9]);
}

#[test]
fn one_unfit_report_among_many_is_set_aside() {
    let folder = Folder::new();
    let table = "CREATE TABLE levels (level integer CHECK (level <> 1))";
    rusqlite::Connection::open(folder.path().join("a.db")).unwrap().execute(table, []).unwrap();
    let ran = folder.run("eywa run levels.rq --node node.toml --to sqlite:a.db");
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.err, &["CHECK constraint", "did not get 1 of the messages"]);
    assert_eq!(numbers(&folder, "a.db", "SELECT level FROM levels"), [5, -7, 9]);
}

#[test]
fn a_service_keeps_outputs_to_its_folder_and_to_the_secrets_that_are_meant_for_them() {
    let folder = Folder::new();
    let (_service, url) = folder.serve("--node node.toml");
    let outside = format!("file:{}/a.txt", folder.path().display());
    for (output, words) in [
        ("file:../a.txt", "--outputs"),
        ("sqlite:%2E%2E/eywa.db", "--outputs"),
        (&outside, "--outputs"),
        ("file:${TMPDIR}", "EYWA_SECRET_"),
        ("file:${EYWA_SECRET_NONE}", "has no EYWA_SECRET_NONE"),
        ("http://{{room}}/ --each", "host cannot be a template"),
        ("file:a.txt --body {{room}}", "give --each"),
        ("file:a.txt --retain", "takes `retain`"),
        ("file:a.txt --body {{number", "template has failed"),
    ] {
        let ran = folder.run(&format!("eywa register levels.rq --to {output} --service {url}"));
        assert_has(&ran.err, &[words]);
    }
    let deep = format!("--to file:a.txt --body {{{{number{}}}}}", "+1".repeat(4000));
    let ran = folder.run(&format!("eywa register levels.rq {deep} --service {url}"));
    assert!(ran.code == Some(0) || ran.err.contains("template"), "{}", ran.err);
    folder.output(&format!("eywa list --service {url}"));
}

#[test]
fn a_late_row_corrects_a_table_and_a_file_of_a_query_that_reads_another() {
    let (folder, port) = (Folder::new(), free_port());
    folder.edit("node.toml", "file = \"rooms.csv\"", &format!("http = {{ listen = {port} }}"));
    let copy =
        LEVELS.replace("SELECT ?room ?level", "CONSTRUCT { [] :room ?room ; :level ?level }");
    folder.write(
        "z.rq",
        copy.replace("ROWS 1", "RANGE 1s STEP 1s")
            .replace("PREFIX", "REGISTER RSTREAM <z> AS PREFIX"),
    );
    folder.edit("levels.rq", ":rooms [ROWS 1]", "<z> [RANGE 1s STEP 1s]");
    folder.edit("levels.rq", "?room ?level\n", "(SUM(?level) AS ?sum)\n");
    folder.edit("levels.rq", "} }", "} } GROUP BY ?room");
    let (_service, url) = folder.serve("--node node.toml");
    folder.output(&format!("eywa register z.rq --service {url}"));
    let outputs = "--to sqlite:a.db --to file:a.csv";
    folder.output(&format!("eywa register levels.rq --partial {outputs} --service {url}"));
    let time = (eywa::Time::now() + eywa::Duration::from_secs(1)).to_string();
    for (level, sum, revision) in [(5, 5, "0"), (2, 7, "")] {
        let row = json!({"time": time, "room": "lab", "level": level});
        assert_eq!(call(&format!("http://127.0.0.1:{port}"), &[], Some(row)).0, 200);
        folder.query_when(&url, |query| {
            let csv = std::fs::read_to_string(folder.path().join("outputs/a.csv"));
            csv.is_ok_and(|csv| csv.contains(&format!("Z,{sum},{revision}")))
                && query["outputs"][0]["delivered"] != 0
                && numbers(&folder, "outputs/a.db", "SELECT sum FROM levels") == [sum]
        });
    }
    assert_eq!(read(&folder, "outputs/a.csv").matches(",0\n").count(), 1);
}
