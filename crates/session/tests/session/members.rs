//! Streams that join and leave a window over labels.

use crate::rig::{Meter, Rig, at, attentive};
use eywa_broker::{Broker, BrokerOptions};
use eywa_model::{Duration, Time};
use eywa_net::{ClientOptions, Network, Server, SourceOptions};
use eywa_session::{Options, QueryId};
use eywa_source::{Node, Timing};

fn over_meters(select: &str, window: &str) -> String {
    format!(
        "SELECT {select} FROM NAMED WINDOW :w ON LABELS(kind = 'meter') [{window}]
         WHERE {{ WINDOW :w {{ ?r :value ?v }} }}"
    )
}

fn hear(rig: &mut Rig, query: QueryId, words: &str) {
    rig.until(|rig| rig.logs[&query].remarks.iter().any(|remark| remark.contains(words)));
}

#[test]
fn a_stream_that_joins_brings_the_rows_that_it_had_before_it_was_found() {
    let answers = |select, window| {
        let node = Node::empty("node", None).unwrap();
        let (mut first, mut rig) =
            (Meter::on(&node, "first", Timing::Told), Rig::new(node.clone()));
        let query = rig.start_with(&over_meters(select, window), attentive());
        first.read(Some(at(1)), "a", 1);
        first.progress(at(11));
        rig.reach(query, at(11));
        let mut second = Meter::on(&node, "second", Timing::Told);
        second.read(Some(at(2)), "b", 20);
        second.read(Some(at(12)), "b", 300);
        hear(&mut rig, query, "second> now matches");
        [&mut first, &mut second].into_iter().for_each(|meter| meter.progress(Time::END));
        rig.finish(query).unwrap()
    };
    assert_eq!(answers("(SUM(?v) AS ?n)", "RANGE 20s STEP 10s"), ["10: 1", "20: 321", "30: 300"]);
    assert_eq!(answers("?v", "RANGE 15s"), ["1: 1", "11: 20", "12: 300"]);
}

/// Sources with spools, which can start again with other labels.
struct City {
    broker: Broker,
    folder: tempfile::TempDir,
}

impl City {
    fn new() -> Self {
        let broker = Broker::start("127.0.0.1:0", BrokerOptions::default()).unwrap();
        Self { broker, folder: tempfile::tempdir().unwrap() }
    }

    fn source(&self, name: &str, kind: &str) -> (Server, Meter) {
        let path = self.folder.path().join(format!("{name}.toml"));
        std::fs::write(&path, "").unwrap();
        let (node, brokers) = (Node::start(&path).unwrap(), [self.broker.address().to_owned()]);
        let meter = Meter::of_kind(&node, name, Timing::Told, kind);
        (node.serve(&brokers, SourceOptions::default()).unwrap(), meter)
    }

    fn sum(&self, window: &str, max_wait: Duration) -> (Rig, QueryId) {
        let brokers = [self.broker.address().to_owned()];
        let mut rig = Rig::new(Network::connect(&brokers, ClientOptions::default()).unwrap());
        let options = Options { max_wait: Some(max_wait), ..attentive() };
        let query = rig.start_with(&over_meters("(SUM(?v) AS ?n)", window), options);
        (rig, query)
    }
}

fn read_until(meter: &mut Meter, value: i64, second: i64) {
    meter.read(Some(at(second - 5)), "a", value);
    meter.progress(at(second + 1));
}

#[test]
fn a_member_that_comes_back_with_other_labels_adds_no_row_and_leaves_after_its_earlier_ones() {
    let city = City::new();
    let [mut staying, mut changing] =
        ["staying", "changing"].map(|name| city.source(name, "meter"));
    let (mut rig, query) = city.sum("RANGE 20s STEP 10s", Duration::from_secs(600));
    rig.until(|_| staying.1.0.is_read() && changing.1.0.is_read());
    read_until(&mut staying.1, 1, 10);
    read_until(&mut changing.1, 20, 10);
    rig.reach(query, at(11));
    drop(changing);
    let mut changed = city.source("changing", "other");
    read_until(&mut changed.1, 9000, 20);
    read_until(&mut staying.1, 2, 20);
    rig.reach(query, at(21));
    read_until(&mut staying.1, 4, 40);
    hear(&mut rig, query, "changing> no longer matches");
    staying.1.progress(Time::END);
    assert_eq!(rig.finish(query).unwrap(), ["10: 21", "20: 23", "30: 2", "40: 4", "50: 4"]);
    let missing = rig.logs[&query].reports.iter().map(|report| report.marks.missing.len());
    assert_eq!(Vec::from_iter(missing), [0, 1, 1, 1, 0]);
}

#[test]
fn a_query_whose_only_member_has_changed_its_labels_waits_for_another() {
    let city = City::new();
    let mut only = city.source("only", "meter");
    let (mut rig, query) = city.sum("RANGE 10s STEP 10s", Duration::from_millis(100));
    read_until(&mut only.1, 1, 10);
    rig.reach(query, at(11));
    drop(only);
    let mut changed = city.source("only", "other");
    read_until(&mut changed.1, 9000, 20);
    hear(&mut rig, query, "going on without");
    rig.until(|_| changed.1.0.is_read());
    // Longer than a source has for offering its streams again.
    let until = std::time::Instant::now() + std::time::Duration::from_secs(2);
    rig.until(|_| std::time::Instant::now() > until);
    let mut next = city.source("next", "meter");
    hear(&mut rig, query, "only> no longer matches");
    read_until(&mut next.1, 2, 20);
    next.1.progress(Time::END);
    assert_eq!(rig.finish(query).unwrap(), ["10: 1", "20: 2"]);
}
