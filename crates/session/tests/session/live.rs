use crate::rig::{Meter, Rig, at, attentive, file_node, solutions};
use eywa_model::{Duration, Time};
use eywa_session::{Options, Pushdown};
use eywa_source::{Node, Timing};

fn told() -> (Meter, Rig) {
    let node = Node::empty("node", None).unwrap();
    (Meter::on(&node, "s", Timing::Told), Rig::new(node))
}

#[test]
fn a_late_row_enters_the_windows_that_are_still_open_and_is_marked() {
    let (mut meter, mut rig) = told();
    let sum = "SELECT (SUM(?v) AS ?sum) FROM NAMED WINDOW :w ON :s [RANGE 20s STEP 10s]
               WHERE { WINDOW :w { ?r :value ?v FILTER (?v < 100) } }";
    let queries = [Pushdown::None, Pushdown::All].map(|pushdown| {
        rig.start_with(sum, Options { pushdown, corrections: None, ..attentive() })
    });
    meter.read(Some(at(1)), "a", 1);
    meter.progress(at(12));
    meter.read(Some(at(2)), "a", 20);
    meter.read(Some(at(3)), "a", 300);
    meter.read(Some(at(13)), "a", 4);
    meter.progress(Time::END);
    for query in queries {
        assert_eq!(rig.finish(query).unwrap(), ["10: 1", "20: 25 (late 2)", "30: 4"]);
    }
}

#[test]
fn a_sensor_that_never_speaks_is_noticed_once_the_window_is_full() {
    let node = Node::empty("node", None).unwrap();
    let (_meter, mut rig) = (Meter::on(&node, "s", Timing::Arrival), Rig::new(node));
    let before = Time::now();
    let query = rig.start(
        "SELECT ?alarm FROM NAMED WINDOW :w ON :s [RANGE 300ms]
         WHERE { BIND ('silent' AS ?alarm) FILTER NOT EXISTS { WINDOW :w { ?r :value ?v } } }",
    );
    rig.until(|rig| !rig.logs[&query].reports.is_empty());
    let log = &rig.logs[&query];
    assert_eq!(solutions(&log.reports[0].results), "silent");
    assert_eq!(Some(log.reports[0].time), log.first_report);
    assert!(log.reports[0].time >= before + Duration::from_millis(300));
}

#[test]
fn only_the_reports_before_the_window_is_full_are_partial() {
    let node = Node::empty("node", None).unwrap();
    let (_meter, mut rig) = (Meter::on(&node, "s", Timing::Arrival), Rig::new(node));
    let count = "SELECT (COUNT(*) AS ?n) FROM NAMED WINDOW :w ON :s [RANGE 150ms STEP 50ms] WHERE { WINDOW :w { ?r :value ?v } }";
    let query = rig.start_with(count, Options { partial: true, ..Options::default() });
    rig.until(|rig| rig.logs[&query].reports.len() >= 5);
    let partial: Vec<_> =
        rig.logs[&query].reports.iter().take(5).map(|report| report.marks.partial).collect();
    // On a step to the microsecond, the third window is full already.
    assert!(
        partial == [true, true, true, false, false] || partial == [true, true, false, false, false]
    );
}

#[test]
fn a_query_that_resumes_has_its_windows_back_and_repeats_nothing_earlier() {
    let (mut meter, mut rig) = told();
    let options =
        Options { since: Some(Time::now()), resume_from: Some(at(4)), ..Options::default() };
    (1..=5).for_each(|second| meter.read(Some(at(second)), "a", second));
    meter.progress(Time::END);
    let sum = "SELECT (SUM(?v) AS ?sum) FROM NAMED WINDOW :w ON :s [RANGE 2s] WHERE { WINDOW :w { ?r :value ?v } }";
    let query = rig.register(sum, options);
    assert_eq!(rig.finish(query).unwrap(), ["4: 7", "5: 9", "6: 5", "7: 0"]);
}

#[test]
fn changes_raise_an_alert_once_and_clear_it_once() {
    let (_folder, node) = file_node("1,a,90 2,a,95 3,a,10 9,a,10", "", &[]);
    let mut rig = Rig::new(node);
    let hot = "SELECT DISTINCT ?s FROM NAMED WINDOW :w ON :s [RANGE 3s]
               WHERE { WINDOW :w { ?r :sensor ?s ; :value ?v FILTER (?v > 50) } }";
    let query = rig.register(hot, Options { changes: true, ..Options::default() });
    assert_eq!(rig.finish(query).unwrap(), ["1: a", "5: "]);
    let removed =
        rig.logs[&query].reports.iter().map(|report| solutions(report.removed.as_ref().unwrap()));
    assert_eq!(removed.collect::<Vec<_>>(), ["", "a"]);
}

#[test]
fn a_century_of_silence_has_no_steps_to_go_through() {
    let (_folder, node) = file_node("0,a,1 3000000000,a,2", "", &[]);
    let mut rig = Rig::new(node);
    let query = rig.start("SELECT ?v FROM NAMED WINDOW :w ON :s [RANGE 1ms STEP 1ms] WHERE { WINDOW :w { ?r :value ?v } }");
    assert_eq!(rig.finish(query).unwrap(), ["0.001: 1", "3000000000.001: 2"]);
}

#[test]
fn a_constructed_blank_node_is_not_new_for_a_change_in_its_sort_key() {
    let (_folder, node) = file_node("1,a,1 2,a,2", "", &[]);
    let mut rig = Rig::new(node);
    let query = rig.start(
        "CONSTRUCT ISTREAM { [] :saw ?v } FROM NAMED WINDOW :w ON :s [RANGE 5s]
         WHERE { WINDOW :w { ?r :value ?v } } ORDER BY NOW()",
    );
    rig.until(|rig| rig.logs[&query].end.is_some());
    let reports = rig.logs[&query].reports.iter();
    let sizes: Vec<_> = reports.map(|report| (report.time, report.results.len())).collect();
    assert_eq!(sizes, [(at(1), 1), (at(2), 1)]);
}

#[test]
fn a_heartbeat_shows_a_first_progress_that_reaches_no_instant() {
    let node = Node::empty("node", None).unwrap();
    let (mut meter, mut rig) = (Meter::on(&node, "s", Timing::Told), Rig::new(node));
    let text =
        "SELECT ?v FROM NAMED WINDOW :w ON :s [RANGE 9s STEP 9s] { WINDOW :w { [] :value ?v } }";
    let query = rig.start_with(text, attentive());
    meter.read(Some(at(1)), "a", 1);
    rig.until(|rig| rig.session.status(query).unwrap().rows == 1);
    meter.progress(at(2));
    rig.reach(query, at(2));
    assert_eq!(rig.session.status(query).unwrap().time, Some(at(2)));
}
