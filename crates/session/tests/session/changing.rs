use crate::rig::{Meter, Rig, at, attentive, file_node, line, solutions};
use eywa_broker::{Broker, BrokerOptions};
use eywa_model::{Duration, Time};
use eywa_net::{ClientOptions, Network, SourceOptions};
use eywa_session::Options;
use eywa_source::{Node, Timing};

const BY_LABEL: &str =
    "SELECT (SUM(?v) AS ?sum) FROM NAMED WINDOW :w ON LABELS(kind = 'meter') [RANGE 20s STEP 10s]
                        WHERE { WINDOW :w { ?r :value ?v } }";

#[test]
fn a_key_that_a_graph_gains_counts_at_once_with_the_rows_that_were_filtered_out() {
    let graph = "speed = 50\nloop = true\n[[graph]]\niri = 'g'\nfile = 'g.ttl'";
    let watched = |sensor: &str| format!("<eywa://local/{sensor}> <eywa://local/watched> true .\n");
    let (folder, node) = file_node("0,a,1 1,b,1", graph, &[("g.ttl", &watched("a"))]);
    let mut rig = Rig::new(node);
    let query = rig.start(
        "SELECT ?s (COUNT(*) AS ?n) FROM NAMED WINDOW :w ON :s [RANGE 400ms STEP 100ms]
         WHERE { WINDOW :w { ?r :sensor ?s } GRAPH :g { ?s :watched true } } GROUP BY ?s",
    );
    let last_is = |rig: &Rig, shown| {
        rig.logs[&query].reports.last().is_some_and(|report| solutions(&report.results) == shown)
    };
    rig.until(|rig| last_is(rig, "a 10"));
    std::fs::write(folder.path().join("g.ttl"), watched("a") + &watched("b")).unwrap();
    rig.until(|rig| last_is(rig, "a 10 | b 10"));
    std::fs::write(folder.path().join("g.ttl"), watched("b")).unwrap();
    rig.until(|rig| last_is(rig, "b 10"));

    let reports = &rig.logs[&query].reports;
    // The file begins to play a moment after the registration, so the first window can be short.
    let shown = reports.iter().map(|report| solutions(&report.results));
    let mut shown: Vec<_> = shown.skip_while(|shown| shown != "a 10").collect();
    shown.dedup();
    assert_eq!(shown, ["a 10", "a 10 | b 10", "b 10"]);
    assert!(
        reports.windows(2).all(|pair| pair[1].time - pair[0].time == Duration::from_millis(100))
    );
}

#[test]
fn a_stream_that_appears_later_joins_a_window_over_labels() {
    let node = Node::empty("node", None).unwrap();
    let (mut first, mut rig) = (Meter::on(&node, "first", Timing::Told), Rig::new(node.clone()));
    let query = rig.start_with(BY_LABEL, attentive());
    first.read(Some(at(1)), "a", 1);
    first.progress(at(11));
    rig.reach(query, at(11));
    let mut second = Meter::on(&node, "second", Timing::Told);
    rig.until(|rig| {
        rig.logs[&query].remarks.iter().any(|remark| remark.contains("second> now matches"))
    });
    rig.until(|_| second.0.is_read());
    second.read(Some(at(12)), "b", 20);
    first.progress(Time::END);
    second.progress(Time::END);
    assert_eq!(rig.finish(query).unwrap(), ["10: 1", "20: 21", "30: 20"]);
}

#[test]
fn a_member_that_stays_away_is_marked_as_missing_and_stops_no_other() {
    let broker = Broker::start("127.0.0.1:0", BrokerOptions::default()).unwrap();
    let brokers = [broker.address().to_owned()];
    let [mut staying, mut leaving] = ["staying", "leaving"].map(|name| {
        let node = Node::empty(name, None).unwrap();
        (
            Meter::on(&node, name, Timing::Told),
            Some(node.serve(&brokers, SourceOptions::default()).unwrap()),
        )
    });
    let mut rig = Rig::new(Network::connect(&brokers, ClientOptions::default()).unwrap());
    let query = rig.start_with(
        BY_LABEL,
        Options { max_wait: Some(Duration::from_millis(100)), ..attentive() },
    );
    rig.until(|_| staying.0.0.is_read() && leaving.0.0.is_read());
    for (meter, value) in [(&mut staying.0, 1), (&mut leaving.0, 20)] {
        meter.read(Some(at(1)), "a", value);
        meter.progress(at(11));
    }
    rig.reach(query, at(11));
    leaving.1 = None;
    staying.0.read(Some(at(12)), "a", 300);
    staying.0.progress(at(21));
    rig.reach(query, at(21));

    let reports = &rig.logs[&query].reports;
    assert_eq!(reports.iter().map(line).collect::<Vec<_>>(), ["10: 21", "20: 321"]);
    assert!(reports[0].marks.missing.is_empty());
    assert_eq!(reports[1].marks.missing, ["eywa://local/leaving".into()]);
    assert!(
        rig.logs[&query]
            .remarks
            .iter()
            .any(|remark| remark.starts_with("waiting for <eywa://local/leaving>"))
    );
}

#[test]
fn two_sources_that_claim_one_iri_are_reported() {
    let broker = Broker::start("127.0.0.1:0", BrokerOptions::default()).unwrap();
    let brokers = [broker.address().to_owned()];
    let claim = |name| {
        let node = Node::empty(name, None).unwrap();
        (
            Meter::on(&node, "s", Timing::Told),
            node.serve(&brokers, SourceOptions::default()).unwrap(),
        )
    };
    let text =
        "SELECT ?v FROM NAMED WINDOW :w ON :s [RANGE 1s] WHERE { WINDOW :w { ?r :value ?v } }";
    let (_north, mut rig) =
        (claim("north"), Rig::new(Network::connect(&brokers, ClientOptions::default()).unwrap()));
    let running = rig.start(text);
    let _south = claim("south");
    rig.until(|rig| {
        rig.logs[&running].remarks.iter().any(|remark| remark.starts_with("two sources offer"))
    });
    let new = rig.register(text, Options::default());
    let error = rig.finish(new).unwrap_err();
    assert!(error.contains("north") && error.contains("south"), "{error}");
    assert!(rig.logs[&running].end.is_none());
}

#[test]
fn a_member_that_fails_is_left_out_with_a_warning() {
    let columns = "columns = { sensor = 'string', value = 'integer' }";
    let other = format!(
        "labels.kind = 'meter'\n[[stream]]\niri = 'bad'\nfile = 'bad.csv'\nmapping = 's.ttl'\ntime = 'time'\n{columns}\nlabels.kind = 'meter'"
    );
    let (_folder, node) =
        file_node("1,a,7", &other, &[("bad.csv", "time,sensor,value\n1,b,oops\n")]);
    let mut rig = Rig::new(node);
    let query = rig.start(BY_LABEL);
    assert_eq!(rig.finish(query).unwrap(), ["10: 7", "20: 7"]);
    let log = &rig.logs[&query];
    assert!(
        log.remarks[0].contains("without <eywa://local/bad>")
            && log.remarks[0].contains("bad.csv:2"),
        "{:?}",
        log.remarks
    );
    assert_eq!(log.reports[0].marks.missing, ["eywa://local/bad".into()]);
}

#[test]
fn dropping_a_query_at_a_sources_limit_leaves_the_other_running() {
    let (_folder, node) =
        file_node("0,a,1 1,b,2", "speed = 50\nloop = true\n[limits]\nwork_functions = 1", &[]);
    let mut rig = Rig::new(node);
    let [kept, dropped] = [":a", ":b"].map(|sensor| {
        let text = format!("SELECT ?r FROM NAMED WINDOW :w ON :s [RANGE 1s] {{ WINDOW :w {{ ?r :sensor {sensor} }} }}");
        rig.register(&text, Options::default())
    });
    rig.until(|rig| !rig.logs[&kept].reports.is_empty());
    rig.session.drop_query(dropped);
    let before = rig.logs[&kept].reports.len();
    rig.until(|rig| rig.logs[&kept].reports.len() > before + 5 || rig.logs[&kept].end.is_some());
    assert_eq!(rig.logs[&kept].end, None);
}

fn missing(rig: &Rig, query: eywa_session::QueryId) -> Vec<String> {
    let reports = rig.logs[&query].reports.iter();
    reports
        .map(|report| format!("{} without {}", line(report), report.marks.missing.len()))
        .collect()
}

#[test]
fn a_member_whose_input_is_cut_off_is_missing_until_it_is_back() {
    let broker = Broker::start("127.0.0.1:0", BrokerOptions::default()).unwrap();
    let (brokers, node) = ([broker.address().to_owned()], Node::empty("node", None).unwrap());
    let [mut sound, mut cut] = ["sound", "cut"].map(|name| Meter::on(&node, name, Timing::Told));
    let _server = node.serve(&brokers, SourceOptions::default()).unwrap();
    let mut rig = Rig::new(Network::connect(&brokers, ClientOptions::default()).unwrap());
    let options = Options { max_wait: Some(Duration::from_millis(100)), ..attentive() };
    let query = rig.start_with(BY_LABEL, options);
    cut.0.set_outage(Some(eywa_model::Diagnostic::new("no answer")));
    sound.read(Some(at(1)), "a", 1);
    sound.progress(at(11));
    rig.reach(query, at(11));
    cut.0.set_outage(None);
    rig.until(|rig| rig.logs[&query].remarks.iter().any(|remark| remark.contains("reached again")));
    sound.progress(at(21));
    cut.read(Some(at(12)), "a", 20);
    cut.progress(at(21));
    rig.reach(query, at(21));
    assert_eq!(missing(&rig, query), ["10: 1 without 1", "20: 21 without 0"]);
}

#[test]
fn a_member_of_an_earlier_run_is_missing_until_it_is_offered_and_that_is_told_once() {
    let node = Node::empty("node", None).unwrap();
    let (mut here, mut rig) = (Meter::on(&node, "here", Timing::Told), Rig::new(node.clone()));
    let text = "SELECT ?v FROM NAMED WINDOW :w ON LABELS(kind = 'meter') [RANGE 9s] WHERE { WINDOW :w { ?r :value ?v } FILTER (?v > 1 || RAND() > 1) }";
    let query =
        rig.start_with(text, Options { members: vec!["eywa://local/away".into()], ..attentive() });
    assert_eq!(rig.logs[&query].members, ["eywa://local/away".into(), "eywa://local/here".into()]);
    [1, 0, 3]
        .into_iter()
        .zip(1..)
        .for_each(|(value, second)| here.read(Some(at(second)), "a", value));
    here.progress(at(4));
    rig.reach(query, at(4));
    let mut away = Meter::on(&node, "away", Timing::Told);
    rig.until(|_| away.0.is_read());
    away.read(Some(at(5)), "a", 5);
    [&mut here, &mut away].into_iter().for_each(|meter| meter.progress(at(6)));
    rig.reach(query, at(6));
    // The first report after its return stands for any instants that its rows would have made.
    assert_eq!(missing(&rig, query), ["1:  without 1", "3: 3 without 1", "5: 5 without 1"]);
    here.read(Some(at(7)), "a", 7);
    [&mut here, &mut away].into_iter().for_each(|meter| meter.progress(at(8)));
    rig.reach(query, at(8));
    assert_eq!(missing(&rig, query)[3..], ["7: 7 without 0"]);
}

#[test]
fn a_member_of_an_earlier_run_comes_back_with_its_rows_or_leaves_if_it_has_other_labels() {
    let (_folder, node) = file_node("1,a,1", "", &[]);
    let (mut here, mut rig) = (Meter::on(&node, "here", Timing::Told), Rig::new(node.clone()));
    let members = vec!["eywa://local/away".into(), "eywa://local/s".into()];
    let query = rig.start_with(BY_LABEL, Options { members, ..attentive() });
    here.read(Some(at(1)), "a", 1);
    here.progress(at(11));
    rig.until(|rig| rig.logs[&query].members.len() == 2);
    rig.reach(query, at(11));
    assert_eq!(rig.session.status(query).unwrap().waiting_for, ["eywa://local/away".into()]);
    let mut away = Meter::on(&node, "away", Timing::Told);
    rig.until(|_| away.0.is_read());
    away.read(Some(at(2)), "a", 20);
    [&mut here, &mut away].into_iter().for_each(|meter| meter.progress(at(21)));
    rig.reach(query, at(21));
    assert_eq!(missing(&rig, query).last().unwrap(), "20: 21 without 0");
}
