//! An address that is fetched again and again, from a server that the test runs.

use crate::network::SECRET;
use crate::sink::{Log, Running};
use crate::support::{Folder, assert_says};
use eywa_input::{Contact, Live};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

/// Each request waits until the test answers it.
struct Server(TcpListener);

impl Server {
    fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    fn live(&self, poll: &str, keys: &str) -> Live {
        let url = format!("http://{}/now?key=hush", self.0.local_addr().unwrap());
        Folder::new().live(&format!("poll = {{ url = '{url}', every = '1ms'{poll} }}\n{keys}"))
    }

    fn request(&self) -> (TcpStream, String) {
        let socket = self.0.accept().unwrap().0;
        let lines = BufReader::new(&socket).lines().map_while(Result::ok);
        let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
        (socket, head)
    }

    /// Gives the head of the request.
    fn answer(&self, status: &str, body: impl AsRef<[u8]>) -> String {
        let ((mut socket, request), body) = (self.request(), body.as_ref());
        let head = format!(
            "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        socket.write_all(&[head.as_bytes(), body].concat()).unwrap();
        request
    }

    /// Stops an input once it has dealt with all answers.
    fn stop(&self, running: Running) -> Log {
        let _unanswered = self.request();
        running.stop().0
    }
}

const TIMED: &str = "time = 't'\ncolumns = { id = 'string', n = 'integer' }";

fn brief(log: &Log) -> String {
    log.rows.join(" ").replace("1970-01-01T00:00:0", "").replace('Z', "")
}

#[test]
fn no_row_comes_twice_even_across_a_restart() {
    let server = Server::new();
    let live = server.live("", TIMED);
    let running = Running::start(&live, Log::default());
    server.answer("200 OK\r\nETag: \"a\"", "t,id,n\n2,a,x\n1,a,1\nbroken\n1,a,1\n");
    assert!(server.answer("304 Not Modified", "").contains("if-none-match: \"a\""));
    server.answer("200 OK", "t,id,n\n3,a,3\n2,b,2\n2,a,x\nbroken\n");
    server.answer("200 OK\r\nETag: \"b\"", "t,id,n\n2,a,x\n1,a,1\n");
    let log = server.stop(running);
    assert_eq!((brief(&log).as_str(), log.rejected.len()), ("1|a|1 1|a|1 2|a| 2|b|2 3|a|3", 2));

    let running = Running::start(&live, log);
    assert!(server.answer("200 OK", "t,id,n\n4,a,4\n3,a,3\n2,b,2\n").contains("\"b\""));
    let log = server.stop(running);
    assert!(brief(&log).ends_with("2|b|2 3|a|3 4|a|4") && log.durable == 6, "{log:?}");
    assert_eq!(log.contacts, [Contact::Made { forgotten: false }]);
}

#[test]
fn a_long_answer_has_a_short_checkpoint() {
    let server = Server::new();
    let live = server.live("", TIMED);
    let table = |end| (0..end).fold("t,id,n\n".to_owned(), |text, t| text + &format!("{t},a,1\n"));
    let running = Running::start(&live, Log::default());
    server.answer("200 OK", table(3000));
    let log = server.stop(running);
    assert!(log.checkpoint.as_ref().unwrap().len() < 2000);
    let running = Running::start(&live, log);
    server.answer("200 OK", table(3002));
    assert_eq!(server.stop(running).rows.len(), 3002);
}

#[test]
fn a_row_with_no_time_counts_when_it_has_changed() {
    let server = Server::new();
    let keys = "rows = '$.lots[*]'\ncolumns = { id = 'string', n = 'integer' }";
    let running = Running::start(&server.live("", keys), Log::default());
    for n in [5, 5, 6, 5] {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        write!(gzip, r#"{{"lots":[{{"id":"a","n":{n}}},{{"id":"b","n":0}}]}}"#).unwrap();
        server.answer("200 OK\r\nContent-Encoding: gzip", gzip.finish().unwrap());
    }
    server.answer("200 OK", r#"{"error":"quota"}"#);
    let log = server.stop(running);
    assert_eq!(brief(&log), "a|5 b|0 a|6 a|5");
    assert!(log.rejected[0].1.message.contains("has nothing at $.lots[*]"));
}

#[test]
fn a_failure_cuts_the_input_off_and_shows_no_secret() {
    let (server, other) = (Server::new(), Server::new());
    let poll = format!(", headers = {{ X-Key = '${{{}}}' }}, token_env = '{0}'", SECRET.0);
    let running = Running::start(&server.live(&poll, TIMED), Log::default());
    let request = server.answer("200 OK", "t,id,n\n1,a,1");
    assert!(request.contains(&format!("x-key: {}", SECRET.1)) && request.contains("Bearer"));
    server.answer("503 Service Unavailable", "");
    server.answer(&format!("302 Found\r\nLocation: http://{}/", other.0.local_addr().unwrap()), "");
    server.answer("302 Found\r\nLocation: /later", "");
    assert!(server.answer("200 OK", "t,id,n\n5,a,1").starts_with("GET /later "));
    let log = server.stop(running);
    let news = format!("{:?}", log.contacts);
    assert!(
        news.contains("answers 503") && news.contains("redirects to") && !news.contains("hush")
    );
    assert_eq!(log.contacts[3..], [Contact::Made { forgotten: true }]);
}

#[test]
fn a_token_needs_tls_beyond_this_machine() {
    let stream = Folder::new().stream("poll = { url = 'http://city.invalid/', token_env = 'T' }");
    assert_says(stream, &["`token_env` needs an https:// URL"]);
}

#[test]
fn init_samples_an_address() {
    let (server, folder) = (Server::new(), Folder::new());
    let (url, path) =
        (format!("http://{}/api/lots.json?a=b", server.0.local_addr().unwrap()), folder.path(""));
    let init =
        std::thread::spawn(move || eywa_input::init(url.as_ref(), &path, &Default::default()));
    server.answer("200 OK", r#"{"lots":[{"name":"a","free":5},{"name":"b","free":0}]}"#);
    let started = init.join().unwrap().unwrap();
    assert!(
        started.summary.ends_with("on arrival\nSensor    name\nReadings  free\n"),
        "{started:?}"
    );
    assert!(std::fs::read_to_string(folder.path("node.toml")).unwrap().contains("poll = { url = "));
    assert!(folder.path("lots.rq").exists());
}
