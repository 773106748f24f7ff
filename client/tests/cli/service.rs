//! `eywa serve` and the commands that talk to it.

use crate::support::{Folder, LEVELS, assert_has, column, free_port, json_lines};
use std::io::Write;

#[test]
fn a_query_is_registered_listed_watched_and_dropped() {
    let folder = Folder::new();
    let (_service, url) = folder.serve("--node node.toml");
    let eywa = |line| folder.run(&format!("eywa {line} --service {url}"));
    assert_eq!(eywa("register levels.rq").out, "eywa://local/levels\n");
    assert_has(&eywa("register levels.rq").err, &["registered already"]);
    assert_eq!(column(&eywa("watch levels --format json").out, "level"), [5, -7, 9, 1]);
    assert_eq!(
        column(&eywa("watch eywa://local/levels --format json --after 2").out, "level"),
        [9, 1]
    );
    let table = folder.output("eywa run levels.rq --node node.toml --format table");
    assert_eq!(eywa("watch levels --format table").out, table);
    assert_has(&eywa("list").out, &["levels", "finished"]);

    assert_has(&eywa("drop level").err, &["no query is named `level`", "levels"]);
    assert_eq!(eywa("drop levels").code, Some(0));
    assert_eq!(eywa("list --json").out, "");
    folder.edit("levels.rq", "?room ?level\n", "?room\n");
    assert_eq!(eywa("register levels.rq").code, Some(0));
    assert_eq!(json_lines(&eywa("watch levels").out)[0]["number"], 5);
    folder.edit("levels.rq", ":rooms", ":roms");
    assert_has(&eywa("register levels.rq --name other").err, &["roms", "levels.rq:3:"]);
}

#[test]
fn no_report_of_a_file_is_lost_or_repeated_when_the_service_is_killed() {
    let folder = Folder::new();
    // Seven reports share each time, so a kill can fall between two of them.
    let rows: String = (0..30_000).map(|n| format!("{},lab,{n}\n", n / 7)).collect();
    folder.write("rooms.csv", format!("time,room,level\n{rows}"));
    let (mut service, mut url) = folder.serve("--node node.toml");
    folder.output(&format!("eywa register levels.rq --service {url}"));
    for _ in 0..3 {
        folder.output(&format!("eywa watch levels --new --reports 1 --service {url}"));
        drop(service);
        (service, url) = folder.serve("--node node.toml");
    }
    let printed = folder.output(&format!("eywa watch levels --format json --service {url}"));
    assert_eq!(column(&printed, "level"), (0..30_000).collect::<Vec<_>>());
}

#[test]
fn windows_are_refilled_from_the_source_after_the_service_is_killed() {
    let folder = Folder::new();
    folder.edit("node.toml", "file = \"rooms.csv\"", "stdin = true");
    folder.edit("levels.rq", "?room ?level\n", "(SUM(?level) AS ?sum)\n").edit(
        "levels.rq",
        "ROWS 1",
        "ROWS 3",
    );
    let (_broker, broker) = folder.broker();
    let mut source = folder.command(&format!("eywa-source node.toml --broker {broker}"));
    let mut source = crate::support::Process::new(source.stdin(std::process::Stdio::piped()));
    let mut sensor = source.child.stdin.take().unwrap();
    writeln!(sensor, "time,room,level").unwrap();
    let mut send = |levels: std::ops::Range<i64>| {
        levels.for_each(|n| writeln!(sensor, "{},lab,{n}", n * 100).unwrap());
    };

    let serve = format!("--broker {broker} --http 127.0.0.1:{}", free_port());
    let (service, url) = folder.serve(&serve);
    folder.output(&format!("eywa register levels.rq --service {url}"));
    let watch = folder.start(&format!("eywa watch levels --format json --service {url}"));
    send(1..7);
    let mut printed: String = (0..4).map(|_| watch.line() + "\n").collect();
    drop(service);
    send(7..10);
    let _service = folder.serve(&serve);
    send(10..12);
    drop(sensor);

    printed += &watch.end().out;
    assert_eq!(column(&printed, "sum"), [1, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30]);
    let numbers: Vec<_> =
        json_lines(&printed).iter().map(|report| report["number"].clone()).collect();
    assert_eq!(numbers, (1..=11).collect::<Vec<_>>());
}

#[test]
fn reports_are_a_stream_that_others_watch_and_query() {
    let folder = Folder::new();
    folder.edit("node.toml", "labels", "speed = 20\nloop = true\nlabels");
    let construct = "REGISTER RSTREAM :doubled AS CONSTRUCT { [] :room ?room ; :level ?twice }";
    let district = LEVELS.replace("SELECT ?room ?level", construct);
    folder.write("district.rq", district.replace("} }", "} BIND (2 * ?level AS ?twice) }"));
    folder.write("city.rq", LEVELS.replace(":rooms", ":doubled"));
    let (_broker, broker) = folder.broker();
    let _source = folder.start(&format!("eywa-source node.toml --broker {broker}"));
    let (_service, url) = folder.serve(&format!("--broker {broker}"));
    folder.output(&format!("eywa register district.rq --service {url}"));

    let clash = format!("eywa register city.rq --name http://example.org/rooms --service {url}");
    assert_has(&folder.run(&clash).err, &["offered already", "--name"]);

    let watch = "eywa watch http://example.org/doubled --reports 5";
    let over_http = folder.output(&format!("{watch} --service {url}"));
    assert_eq!(folder.output(&format!("{watch} --broker {broker}")), over_http);

    let city = folder.start(&format!("eywa run city.rq --broker {broker} --format json"));
    let printed: String = (0..4).map(|_| city.line() + "\n").collect();
    let mut levels = column(&printed, "level");
    levels.sort_by_key(|level| level.as_i64());
    assert_eq!(levels, [-14, 2, 10, 18]);
}

#[test]
fn a_query_whose_stored_output_cannot_be_read_is_listed_as_failed() {
    let (folder, hook) = (Folder::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (service, url) = folder.serve("--node node.toml");
    let address = hook.local_addr().unwrap();
    folder.output(&format!("eywa register levels.rq --to http://{address}/ --service {url}"));
    drop(service);
    let spoil = "UPDATE queries SET registration = replace(registration, '\"http:', '\"odd:')";
    rusqlite::Connection::open(folder.path().join("eywa.db")).unwrap().execute(spoil, []).unwrap();
    let (_service, url) = folder.serve("--node node.toml");
    assert_has(&folder.output(&format!("eywa list --service {url}")), &["levels", "failed"]);
}
