//! No query holds up another, or ends for one burst.

use crate::late::{over, send, told};
use crate::rig::{Meter, Rig, at, attentive, line};
use eywa_model::{Rows, Time, Value};
use eywa_session::Options;

fn burst(meter: &mut Meter, second: i64, rows: i64) {
    let cells = (0..rows).flat_map(|value| [Value::Null, Value::string("a"), Value::Int(value)]);
    let rows = Rows::from_cells(3, rows as usize, cells.collect()).unwrap();
    for row in rows.iter() {
        meter.0.push(Some(at(second)), Rows::from_cells(3, 1, row.to_vec()).unwrap()).unwrap();
    }
    meter.0.commit(None).unwrap();
}

fn pairs(select: &str, filter: &str) -> String {
    over(select, "RANGE 10s STEP 10s", &format!("WINDOW :w {{ [] :value ?b }} {filter} }}"))
}

#[test]
fn an_alert_comes_beside_a_query_that_would_take_hours() {
    let (node, mut meter) = told();
    let mut rig = Rig::new(node);
    let hashes = "FILTER (STRSTARTS(SHA512(CONCAT(STR(?v), '/', STR(?b))), '000000'))";
    let options = Options { corrections: None, ..attentive() };
    let heavy = rig.register(&pairs("(COUNT(*) AS ?n)", hashes), options.clone());
    let alert = rig.start_with(&over("?v", "RANGE 1s", "FILTER (?v < 0) }"), options);
    burst(&mut meter, 1, 20_000);
    for second in 11..14 {
        send(&mut meter, (second, second, "a", -second));
        meter.progress(at(second + 1));
        rig.reach(alert, at(second + 1));
    }
    assert_eq!(rig.logs[&alert].all_results(), ["-11", "-12", "-13"]);
    assert!(rig.logs[&heavy].reports.is_empty() && rig.logs[&heavy].end.is_none());
}

#[test]
fn a_query_that_is_moved_to_a_thread_gives_the_same_answers() {
    let (node, mut meter) = told();
    let mut rig = Rig::new(node);
    let slow =
        pairs("(COUNT(*) AS ?n)", "FILTER (STRLEN(SHA512(CONCAT(STR(?v), '/', STR(?b)))) > 0)");
    let [slow, _beside] =
        [slow, over("?v", "RANGE 1s", "FILTER (?v < 0) }")].map(|text| rig.start(&text));
    [(1, 2), (11, 200), (21, 3)]
        .into_iter()
        .for_each(|(second, rows)| burst(&mut meter, second, rows));
    meter.progress(Time::END);
    assert_eq!(rig.finish(slow).unwrap(), ["10: 4", "20: 40000", "30: 9"]);
}

#[test]
fn a_burst_past_the_memory_limit_costs_its_instant_and_is_marked() {
    let (node, mut meter) = told();
    let mut rig = Rig::new(node);
    let distinct = pairs("(COUNT(DISTINCT CONCAT(STR(?v), '/', STR(?b))) AS ?n)", "");
    let query = rig.start_with(&distinct, Options { memory_limit: 1 << 20, ..attentive() });
    for (second, rows) in [(1, 2), (11, 1000), (21, 3), (31, 4)] {
        burst(&mut meter, second, rows);
        meter.progress(at(second + 9).next());
        rig.reach(query, at(second + 9).next());
    }
    let reports = rig.logs[&query].reports.iter();
    let reports: Vec<_> = reports.map(|report| (line(report), report.marks.dropped > 0)).collect();
    let expected = [("10: 4", false), ("20: 0", true), ("30: 9", false), ("40: 16", false)];
    assert_eq!(reports, expected.map(|(line, is_marked)| (line.to_owned(), is_marked)));
}
