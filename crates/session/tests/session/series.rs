//! The forms for time series, on live streams.

use crate::late::{over, run};
use crate::rig::{Meter, Rig, at, attentive, solutions};
use eywa_model::{Duration, Time};
use eywa_session::Options;
use eywa_source::{Node, Timing};

#[test]
fn a_late_reading_changes_the_increase_of_the_one_after_it() {
    let rows = [(1, 1, "a", 10), (12, 12, "a", 17), (13, 5, "a", 14), (21, 21, "a", 18)];
    let energy = over("(SUM(INCREASE(?v PER ?s)) AS ?sum)", "RANGE 10s STEP 10s", "}");
    let sums = run(&energy, attentive(), &rows).corrected();
    assert_eq!([10, 20, 30].map(|second| sums[&at(second)].as_str()), ["4", "3", "1"]);
}

#[test]
fn a_result_is_reported_only_once_it_has_lasted() {
    let rows = [(1, 9), (3, 0), (4, 9), (6, 8), (20, 0), (21, 9), (26, 0), (40, 0)];
    let rows = rows.map(|(time, value)| (time, time, "a", value));
    let options = Options { changes: true, lasting: Duration::from_secs(5), ..attentive() };
    let log = run(&over("?s", "LATEST PER sensor", "FILTER(?v > 5) }"), options, &rows);
    let reports = log.reports.iter().map(|report| (report.time, solutions(&report.results)));
    assert_eq!(Vec::from_iter(reports), [(at(9), "a".to_owned()), (at(20), String::new())]);
}

#[test]
fn latest_starts_from_the_spool_and_other_windows_do_not() {
    let spool = tempfile::tempdir().unwrap();
    let node = Node::empty("node", Some(spool.path())).unwrap();
    let timing = Timing::Clocked { lateness: Duration::from_millis(50) };
    let mut meter = Meter::on(&node, "s", timing);
    for (sensor, value) in [("a", 1), ("b", 2), ("a", 3)] {
        meter.read(Some(Time::now()), sensor, value);
    }
    let both = "SELECT ?v FROM NAMED WINDOW :w ON :s [LATEST PER sensor RANGE 1d]
        FROM NAMED WINDOW :x ON :s [RANGE 1h]
        WHERE { { WINDOW :w { [] :value ?v } } UNION { WINDOW :x { [] :value ?v } } }";
    let (mut rig, since) = (Rig::new(node), Time::now());
    let query = rig.start_with(both, Options { since: Some(since), ..Options::default() });
    rig.until(|rig| !rig.logs[&query].reports.is_empty());
    assert_eq!(rig.logs[&query].reports[0].time, since);
    assert_eq!(rig.logs[&query].all_results(), ["2", "3"]);
    meter.read(Some(Time::now()), "b", 4);
    rig.until(|rig| rig.logs[&query].reports.len() > 1);
    assert_eq!(rig.logs[&query].all_results(), ["2", "3", "4", "4"]);
    assert!(rig.logs[&query].reports.iter().all(|report| report.marks.is_empty()));
}

#[test]
fn latest_reports_no_reading_of_the_spool_that_a_later_one_has_replaced() {
    let spool = tempfile::tempdir().unwrap();
    let node = Node::empty("node", Some(spool.path())).unwrap();
    let mut meter = Meter::on(&node, "s", Timing::Clocked { lateness: Duration::from_millis(50) });
    for (sensor, value) in [("a", 1), ("b", 2), ("a", 3)] {
        meter.read(Some(Time::now()), sensor, value);
    }
    let (mut rig, since) = (Rig::new(node), Some(Time::now()));
    let text = over("?v", "LATEST PER sensor", "}");
    let query = rig.start_with(&text, Options { since, ..Options::default() });
    rig.until(|rig| !rig.logs[&query].reports.is_empty());
    assert_eq!(rig.logs[&query].all_results(), ["2", "3"]);
}
