//! Rows that are posted.

use crate::network::{SECRET, free_port};
use crate::sink::{Log, Running};
use crate::support::{Folder, assert_says};
use std::io::{Read, Write};

fn start(folder: &Folder, keys: &str) -> (Running, u16) {
    let port = free_port();
    let live = folder.live(&format!("columns.n = 'integer'\nhttp = {{ listen = {port}{keys} }}"));
    (Running::start(&live, Log::default()), port)
}

fn send(port: u16, head: &str, body: &str) -> String {
    let mut socket = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.write_all(format!("{head}\r\nConnection: close\r\n\r\n{body}").as_bytes()).unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    response.split_off("HTTP/1.1 ".len())
}

fn post(port: u16, headers: &str, body: &str) -> String {
    send(port, &format!("POST / HTTP/1.1\r\n{headers}\r\nContent-Length: {}", body.len()), body)
}

#[test]
fn a_post_is_answered_once_its_rows_are_durable() {
    let (running, port) = start(&Folder::new(), "");
    for body in ["{\"n\":1}", "[{\"n\":2},\n{\"n\":3}]", "\u{feff}s;n\na;4"] {
        assert!(post(port, "Host: localhost", body).starts_with("200"));
    }
    let answer = post(port, "Host: [::1]:1", "n\nx\n5");
    assert!(answer.starts_with("422") && answer.contains("\"accepted\":1"), "{answer}");
    assert!(post(port, "Host: localhost", "hello").contains("neither JSON nor CSV"));
    let log = running.wait(|_| true);
    assert_eq!((log.rows.join(" ").as_str(), log.durable, log.rejected.len()), ("1 2 3 4 5", 5, 2));
    running.stop().1.unwrap();
}

#[test]
fn web_pages_and_large_bodies_are_refused() {
    let (running, port) = start(&Folder::new(), "");
    for (head, status) in [
        ("POST / HTTP/1.1\r\nHost: localhost\r\nOrigin: http://example.org", "403"),
        ("POST / HTTP/1.1\r\nHost: localhost.example.org", "403"),
        ("GET / HTTP/1.1\r\nHost: localhost", "405"),
        ("POST /x HTTP/1.1\r\nHost: localhost", "404"),
        ("POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1048577", "413"),
    ] {
        assert!(send(port, head, "").starts_with(status), "{head}");
    }
    assert!(running.stop().0.rows.is_empty());
}

#[test]
fn a_short_token_is_refused() {
    let live = Folder::new().live(&format!("http = {{ listen = 0, token_env = '{}' }}", SECRET.0));
    assert_says(live.open(None).map(drop), &["16 or more", "node.toml:3"]);
}

#[test]
fn beyond_loopback_it_needs_a_token_and_tls() {
    let folder = Folder::new();
    assert_says(
        folder.stream("http = { listen = '0.0.0.0:1', token_env = 'T' }"),
        &["token and TLS"],
    );
    let live = folder.live("http = { listen = 0, token_env = 'EYWA_NOT_SET' }");
    assert_says(live.open(None).map(drop), &["is not set", "node.toml:3"]);
}

#[cfg(feature = "outside-tests")]
#[test]
fn curl_posts_over_tls() {
    let folder = Folder::new();
    crate::network::certify(&folder);
    let (running, port) = start(&folder, ", cert = 'cert.pem', key = 'key.pem'");
    let arguments =
        format!("-sSf --noproxy * --cacert cert.pem -d {{\"n\":1}} https://localhost:{port}/");
    assert!(crate::network::run(&folder, "curl", &arguments).contains("\"accepted\":1"));
    assert_eq!(running.stop().0.rows, ["1"]);
}

#[test]
fn a_cell_of_the_wrong_type_costs_only_that_cell() {
    let port = free_port();
    let keys = "rows = '$.r[*]'\ncolumns = { id = 'string', n = 'integer', m = 'double' }";
    let live = Folder::new().live(&format!("{keys}\nhttp = {{ listen = {port} }}"));
    let running = Running::start(&live, Log::default());
    let answer = post(port, "Host: localhost", r#"{"id":"a","r":[{"n":"off","m":1.5},{"n":2}]}"#);
    assert!(answer.contains("\"accepted\":2") && answer.contains("\"incomplete\":1"), "{answer}");
    let log = running.stop().0;
    assert_eq!(log.rows, ["a||1.5", "a|2|"]);
    assert!(log.rejected[0].1.message.contains("`off` in the column `n`"));
}

#[test]
fn the_repeated_hour_is_settled_by_the_rows_so_far() {
    let port = free_port();
    let keys = "time = 't'\ntimezone = 'Europe/Berlin'\ncolumns.n = 'double'";
    let live = Folder::new().live(&format!("{keys}\nhttp = {{ listen = {port} }}"));
    let running = Running::start(&live, Log::default());
    for time in ["02:00", "01:00", "01:30", "02:00", "02:30", "02:00", "02:30", "03:00"] {
        post(port, "Host: localhost", &format!("{{\"t\":\"2024-10-27 {time}\"}}"));
    }
    let log = running.stop().0;
    let times: Vec<_> = log.rows.iter().map(|row| &row[11..16]).collect();
    assert_eq!(times, ["23:00", "23:30", "00:00", "00:30", "01:00", "01:30", "02:00"]);
    assert_eq!(log.rejected.len(), 1);
}
