//! Streams that join and leave a window over labels.

use crate::rig::{Meter, Rig, at, attentive, solutions};
use eywa_broker::{Broker, BrokerOptions};
use eywa_model::{Duration, Report, Results, Time};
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

    fn client(&self) -> Rig {
        let brokers = [self.broker.address().to_owned()];
        Rig::new(Network::connect(&brokers, ClientOptions::default()).unwrap())
    }
}

fn waiting(millis: i64) -> Options {
    Options { max_wait: Some(Duration::from_millis(millis)), ..attentive() }
}

fn sum() -> String {
    over_meters("(SUM(?v) AS ?n)", "RANGE 10s STEP 10s")
}

fn read_until(meter: &mut Meter, value: i64, second: i64) {
    meter.read(Some(at(second - 5)), "a", value);
    meter.progress(at(second + 1));
}

#[test]
fn a_member_that_comes_back_with_other_labels_adds_no_row() {
    let city = City::new();
    let [mut staying, mut changing] =
        ["staying", "changing"].map(|name| city.source(name, "meter"));
    let mut rig = city.client();
    let query = rig.start_with(&sum(), waiting(600_000));
    read_until(&mut staying.1, 1, 10);
    read_until(&mut changing.1, 20, 10);
    rig.reach(query, at(11));
    drop(changing);
    let mut changed = city.source("changing", "other");
    read_until(&mut changed.1, 9000, 20);
    read_until(&mut staying.1, 2, 20);
    hear(&mut rig, query, "changing> no longer matches");
    staying.1.progress(Time::END);
    assert_eq!(rig.finish(query).unwrap(), ["10: 21", "20: 2"]);
}

#[test]
fn a_query_that_names_a_stream_goes_on_with_it_beside_one_that_had_it_by_its_labels() {
    let city = City::new();
    let (mut only, mut rig) = (city.source("only", "meter"), city.client());
    let texts = [sum(), sum().replace("LABELS(kind = 'meter')", ":only")];
    let [by_label, named] = texts.map(|text| rig.register(&text, waiting(600_000)));
    rig.until(|rig| rig.logs.values().all(|log| log.started));
    read_until(&mut only.1, 1, 10);
    [by_label, named].into_iter().for_each(|query| rig.reach(query, at(11)));
    drop(only);
    let mut changed = city.source("only", "other");
    read_until(&mut changed.1, 9000, 20);
    rig.reach(named, at(21));
    assert_eq!([by_label, named].map(|query| rig.logs[&query].reports.len()), [1, 2]);
}

#[test]
fn a_member_that_cannot_be_reached_keeps_its_rows_across_a_handover() {
    for window in ["RANGE 100s", "RANGE 100s STEP 1s", "LAST"] {
        let city = City::new();
        let [mut staying, mut dying] = ["staying", "dying"].map(|name| city.source(name, "meter"));
        let (mut rig, options) = (city.client(), Options { changes: true, ..waiting(100) });
        let query = rig.start_with(&over_meters("?v", window), options);
        read_until(&mut staying.1, 1, 10);
        read_until(&mut dying.1, 20, 10);
        rig.reach(query, at(11));
        drop(dying);
        hear(&mut rig, query, "going on without");
        let mut late = city.source("late", "meter");
        hear(&mut rig, query, "late> now matches");
        read_until(&mut late.1, 300, 20);
        staying.1.progress(at(21));
        rig.reach(query, at(21));
        let all = |part: fn(&Report) -> Option<&Results>| {
            let parts = rig.logs[&query].reports.iter().filter_map(part).map(solutions);
            parts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(" | ")
        };
        let (came, gone) = (all(|own| Some(&own.results)), all(|own| own.removed.as_ref()));
        let mut came: Vec<_> = came.split(" | ").collect();
        came.sort_unstable();
        assert_eq!((came, &*gone), (vec!["1", "20", "300"], ""), "{window}");
    }
}

#[test]
fn a_query_whose_only_member_has_changed_its_labels_waits_for_another() {
    let city = City::new();
    let mut only = city.source("only", "meter");
    let mut rig = city.client();
    let query = rig.start_with(&sum(), waiting(100));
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
