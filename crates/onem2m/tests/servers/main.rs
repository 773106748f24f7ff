//! The connector, against stand-ins for the CSEs that depart from the standard.

mod cse;

use cse::{Cse, Kind};
use eywa_model::{Diagnostic, Duration, Result, Rows, SourceId, Time};
use eywa_onem2m::{Connector, CseSettings, Host, Offer, StreamOutlet};
use parking_lot::Mutex;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

const BOTH: [Kind; 2] = [Kind::Mobius, Kind::Om2m];
const HOUR: i64 = 3600;

/// All that the connector has told its stream.
#[derive(Default)]
struct Log {
    values: Vec<f64>,
    late: u64,
    lost: u64,
    is_cut_off: bool,
    progress: Time,
    checkpoint: Option<Vec<u8>>,
}

#[derive(Clone, Default)]
struct Stream(Arc<Mutex<Log>>);

impl Host for Stream {
    fn id(&self) -> SourceId {
        SourceId(1)
    }

    fn directory(&self) -> Option<&Path> {
        None
    }

    fn offer(&self, _: Offer) -> Result<Box<dyn StreamOutlet>> {
        Ok(Box::new(self.clone()))
    }
}

impl StreamOutlet for Stream {
    fn is_read(&self) -> bool {
        true
    }

    fn push(&mut self, time: Time, rows: Rows) -> Result<()> {
        let mut log = self.0.lock();
        log.late += u64::from(time < log.progress);
        log.values.extend(rows.row(0)[1].as_double());
        Ok(())
    }

    fn reject(&mut self, _: &[u8], why: &Diagnostic) {
        panic!("{why}");
    }

    fn lose(&mut self, rows: u64) {
        self.0.lock().lost += rows;
    }

    fn set_outage(&mut self, why: Option<Diagnostic>) {
        self.0.lock().is_cut_off = why.is_some();
    }

    fn commit(&mut self, progress: Time, checkpoint: &[u8]) -> Result<()> {
        let mut log = self.0.lock();
        (log.progress, log.checkpoint) = (log.progress.max(progress), Some(checkpoint.into()));
        Ok(())
    }

    fn checkpoint(&self) -> Option<Vec<u8>> {
        self.0.lock().checkpoint.clone()
    }

    fn discard(self: Box<Self>) {}
}

struct Site {
    cse: Arc<Mutex<Cse>>,
    url: String,
    stream: Stream,
}

impl Site {
    fn new(kind: Kind) -> Self {
        let (cse, url) = Cse::start(kind);
        Self { cse, url, stream: Stream::default() }
    }

    fn try_to_connect(&self) -> Result<Connector> {
        let keys =
            format!("url = '{}'\ncheck = '20ms'\nscan = '100ms'\nlateness = '10ms'", self.url);
        let (spec, file) = eywa_input::parse_toml(&keys, Path::new("node.toml")).unwrap();
        Connector::start(CseSettings::new(&spec, &file).unwrap(), self.stream.clone())
    }

    fn connect(&self) -> Connector {
        let connector = self.try_to_connect().unwrap();
        wait_until(|| self.cse.lock().subscription.is_some());
        self.settle();
        connector
    }

    /// No fetch comes between them.
    fn write(&self, values: impl IntoIterator<Item = u32>) {
        let mut cse = self.cse.lock();
        values.into_iter().for_each(|value| drop(cse.write(value)));
    }

    /// Waits until a check has been made of all that is written.
    fn settle(&self) {
        let now = Time::now();
        wait_until(|| self.stream.0.lock().progress > now);
    }

    #[track_caller]
    fn expect(&self, values: impl IntoIterator<Item = u32>, lost: u64) {
        self.settle();
        let log = self.stream.0.lock();
        assert_eq!(log.values, Vec::from_iter(values.into_iter().map(f64::from)));
        assert_eq!((log.lost, log.late), (lost, 0));
    }

    fn notify(&self, instance: &serde_json::Value) {
        let (_, url) = self.cse.lock().subscription.clone().unwrap();
        let (host, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
        let body = serde_json::json!({ "m2m:sgn": { "nev": { "rep": { "m2m:cin": instance } } } });
        let (mut link, length) =
            (std::net::TcpStream::connect(host).unwrap(), body.to_string().len());
        let head = format!("Host: {host}\r\nConnection: close\r\nContent-Length: {length}");
        write!(link, "POST /{path} HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
        let mut answer = String::new();
        link.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
    }
}

#[track_caller]
fn wait_until(is_so: impl Fn() -> bool) {
    let deadline = Time::now() + Duration::from_secs(60);
    while !is_so() {
        assert!(Time::now() < deadline, "the event has not come");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

#[test]
fn each_new_reading_is_one_row_in_order_and_in_time_also_across_a_restart() {
    for kind in BOTH {
        let site = Site::new(kind);
        site.cse.lock().skew = Duration::from_secs(-60);
        site.write([99]);
        site.cse.lock().skew = Duration::ZERO;
        let connector = site.connect();
        site.write(1..=5);
        site.expect(1..=5, 0);
        let notified = [6, 7].map(|value| site.cse.lock().write(value));
        [1, 0, 1].into_iter().for_each(|index| site.notify(&notified[index]));
        site.expect(1..=7, 0);
        drop(connector);
        site.write(8..=9);
        let _connector = site.connect();
        site.expect(1..=9, 0);
    }
}

#[test]
fn a_loss_is_marked_only_where_a_container_may_have_overflowed() {
    for kind in BOTH {
        let site = Site::new(kind);
        site.cse.lock().capacity = 3;
        let connector = site.connect();
        site.write(1..=2);
        site.expect(1..=2, 0);
        site.write(3..=4);
        site.expect(1..=4, 0);
        site.write(5..=8);
        site.expect([1, 2, 3, 4, 6, 7, 8], 1);
        drop(connector);
        site.write([9]);
        site.cse.lock().instances.clear();
        let _connector = site.connect();
        site.expect([1, 2, 3, 4, 6, 7, 8], 2);
    }
}

#[test]
fn an_answer_that_mobius_has_cut_short_is_fetched_in_parts() {
    let site = Site::new(Kind::Mobius);
    site.cse.lock().capacity = 10_000;
    drop(site.connect());
    site.write(1..=1500);
    let next_second = Time::now() + Duration::from_secs(1);
    wait_until(|| Time::now() > next_second);
    site.write(1501..=3000);
    let _connector = site.connect();
    site.expect(1..=3000, 0);
}

#[test]
fn a_container_that_om2m_cannot_send_in_one_answer_holds_its_stream() {
    let site = Site::new(Kind::Om2m);
    let _connector = site.connect();
    site.cse.lock().write(format!("1{}", " ".repeat(5 << 20)));
    wait_until(|| site.stream.0.lock().is_cut_off);
    site.cse.lock().instances[0]["con"] = "1".into();
    site.expect([1], 0);
}

#[test]
fn a_cse_that_writes_local_time_is_refused_until_it_runs_in_utc() {
    let site = Site::new(Kind::Om2m);
    for (hours, expected) in [(-5, "300 minutes behind"), (9, "540 minutes ahead")] {
        site.cse.lock().skew = Duration::from_secs(hours * HOUR);
        let error = site.try_to_connect().err().unwrap().to_string();
        assert!(error.contains(expected) && error.contains("user.timezone=UTC"), "{error}");
    }
    site.write([99]);
    site.cse.lock().skew = Duration::ZERO;
    let _connector = site.connect();
    site.write([1]);
    site.expect([1], 0);
    site.cse.lock().skew = Duration::from_secs(HOUR);
    wait_until(|| site.stream.0.lock().is_cut_off);
}

#[test]
fn a_reading_from_a_clock_that_was_set_back_is_marked_as_lost() {
    let site = Site::new(Kind::Mobius);
    let _connector = site.connect();
    site.write([1]);
    site.expect([1], 0);
    site.cse.lock().skew = Duration::from_secs(-60);
    let behind = site.cse.lock().write(2);
    site.notify(&behind);
    site.expect([1], 1);
}

#[test]
fn instances_that_mobius_gives_one_id_are_two_rows() {
    let site = Site::new(Kind::Mobius);
    let _connector = site.connect();
    let mut cse = site.cse.lock();
    let mut twin = cse.write(1);
    twin["rn"] = "twin".into();
    cse.instances.push(twin);
    drop(cse);
    site.expect([1, 1], 0);
}
