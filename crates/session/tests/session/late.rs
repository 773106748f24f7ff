//! Late rows: with every correction applied, the reports are those of the same rows in time order.

use crate::rig::{Log, Meter, Rig, at, attentive, file_node, solutions};
use eywa_model::{Duration, Results, Time};
use eywa_session::{Options, Pushdown};
use eywa_source::{Node, Timing};

pub const PATTERN: &str = "WINDOW :w { ?r :sensor ?s ; :value ?v }";

pub fn over(select: &str, window: &str, rest: &str) -> String {
    format!("SELECT {select} FROM NAMED WINDOW :w ON :s [{window}] WHERE {{ {PATTERN} {rest}")
}

pub fn told() -> (Node, Meter) {
    let node = Node::empty("node", None).unwrap();
    let meter = Meter::on(&node, "s", Timing::Told);
    (node, meter)
}

/// A row as it arrives: the stream's progress then, and its time, sensor and value.
pub type Arrival = (i64, i64, &'static str, i64);

/// No two have the same time, and the first is on time.
pub fn arrivals(seed: u64) -> Vec<Arrival> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut rows = vec![(10, 10, "a", 1)];
    for time in 11..70 {
        let delay = if random.u8(..4) == 0 { random.i64(1..25) } else { 0 };
        let row = (time + delay, time, ["a", "b"][random.usize(..2)], random.i64(0..10));
        rows.extend((random.u8(..3) > 0).then_some(row));
    }
    rows.push((100, 100, "b", 2));
    rows.sort_by_key(|row| row.0);
    rows
}

pub fn send(meter: &mut Meter, (progress, time, sensor, value): Arrival) {
    meter.progress(at(progress));
    meter.read(Some(at(time)), sensor, value);
}

pub fn run(text: &str, options: Options, rows: &[Arrival]) -> Log {
    let (node, mut meter) = told();
    let mut rig = Rig::new(node);
    let query = rig.start_with(text, options);
    for row in rows {
        send(&mut meter, *row);
        rig.reach(query, at(row.0));
    }
    meter.progress(Time::END);
    rig.finish(query).unwrap();
    rig.logs.remove(&query).unwrap()
}

/// What the query reports where no row is late.
pub fn in_order(text: &str, options: Options, rows: &[Arrival]) -> Log {
    let mut rows: Vec<_> = rows.iter().map(|row| (row.1, row.1, row.2, row.3)).collect();
    rows.sort_unstable();
    run(text, Options { corrections: None, ..options }, &rows)
}

pub fn stepped_queries() -> [String; 13] {
    let two_steps = "SELECT (SUM(?v) AS ?sum) (MAX(?other) AS ?most)
        FROM NAMED WINDOW :w ON :s [RANGE 7s STEP 7s] FROM NAMED WINDOW :x ON :s [RANGE 4s STEP 2s]
        WHERE { WINDOW :w { ?r :value ?v } WINDOW :x { ?q :value ?other } }";
    let beside_last = "SELECT RSTREAM (SUM(?v) AS ?sum) (MAX(?last) AS ?most)
        FROM NAMED WINDOW :w ON :s [RANGE 5s STEP 5s] FROM NAMED WINDOW :x ON :s [ROWS 2]
        WHERE { WINDOW :w { ?r :value ?v } WINDOW :x { ?q :value ?last } }";
    let by_sensor = "} GROUP BY ?s ORDER BY ?s";
    [
        over("?s (SUM(?v) AS ?sum)", "RANGE 5s STEP 5s", "} GROUP BY ?s ORDER BY ?s"),
        over("(COUNT(*) AS ?n) (MAX(?v) AS ?most)", "RANGE 9s STEP 3s", "FILTER (?v > 2) }"),
        over("?s", "RANGE 10s STEP 5s", "} GROUP BY ?s HAVING (COUNT(*) < 3) ORDER BY ?s"),
        beside_last.to_owned(),
        beside_last.replace("ROWS 2", "ROWS 4 STEP 2"),
        two_steps.to_owned(),
        over("?s (SUM(INCREASE(?v PER ?s)) AS ?sum)", "RANGE 5s STEP 5s", by_sensor),
        over("?s (FIRST(?v) AS ?first) (LAST(?v) AS ?last)", "RANGE 8s STEP 4s", by_sensor),
        over(
            "(STDDEV(?v) AS ?spread) (MEDIAN(?v) AS ?middle)",
            "FROM NOW-9s TO NOW-3s STEP 3s",
            "}",
        ),
        over("?s (SUM(?v) AS ?sum)", "ALL STEP 5s", by_sensor),
        over("?s ?v", "LATEST PER sensor STEP 4s", "} ORDER BY ?s"),
        over("?s (SUM(?v) AS ?sum)", "ROWS 3 PER sensor STEP 5s", by_sensor),
        over("(COUNT(*) AS ?n)", "RANGE 6s STEP 3s", "FILTER(LATCH(?v > 6, ?v < 3 PER ?s)) }"),
    ]
}

pub fn queries_of_what_is_new() -> [String; 3] {
    let pairs = "WINDOW :w { [] :sensor :b ; :value ?b } FILTER (?s = :a && ?v > ?b) }";
    let either = "{ WINDOW :w { ?r :value 1 } } UNION { WINDOW :w { ?r :sensor :a } } }";
    [
        over("?s ?v", "RANGE 1s", "FILTER (?v > 3) }"),
        over("?v ?b", "RANGE 6s", pairs),
        over("?s ?v", "RANGE 4s", either),
    ]
}

#[test]
fn corrected_reports_are_those_of_the_rows_in_order() {
    let mut corrections = 0;
    for (seed, pushdown) in (0..6).zip([Pushdown::All, Pushdown::None].into_iter().cycle()) {
        for text in stepped_queries() {
            let (rows, options) = (arrivals(seed), Options { pushdown, ..attentive() });
            let log = run(&text, options.clone(), &rows);
            assert_eq!(log.corrected(), in_order(&text, options, &rows).corrected(), "{text}");
            assert!(log.reports.is_sorted_by_key(|report| report.time));
            assert!(log.reports.iter().all(|report| report.marks.dropped == 0));
            corrections += log.reports.iter().map(|report| report.corrections.len()).sum::<usize>();
        }
    }
    assert!(corrections > 100, "only {corrections} instants were corrected");
}

#[test]
fn each_new_result_is_reported_once_however_late_its_rows_are() {
    for (seed, text) in (0..6).flat_map(|seed| queries_of_what_is_new().map(|text| (seed, text))) {
        let rows = arrivals(seed);
        let expected = in_order(&text, attentive(), &rows).all_results();
        assert_eq!(run(&text, attentive(), &rows).all_results(), expected, "{seed}: {text}");
    }
}

#[test]
fn a_correction_is_no_evaluation_and_takes_the_mark() {
    let sum = over("(SUM(?v) AS ?sum)", "RANGE 10s STEP 10s", "}");
    let (node, mut meter) = told();
    let mut rig = Rig::new(node);
    let query = rig.start_with(&sum, attentive());
    [(1, 1, "a", 1), (12, 2, "a", 20)].into_iter().for_each(|row| send(&mut meter, row));
    rig.until(|rig| rig.logs[&query].reports.len() == 2);
    let report = &rig.logs[&query].reports[1];
    assert_eq!((&report.results, report.marks.late), (&Results::NONE, 1));
    let corrections = report.corrections.iter().map(|own| (own.time, solutions(&own.results)));
    assert_eq!(corrections.collect::<Vec<_>>(), [(at(10), "21".to_owned())]);
}

#[test]
fn a_row_that_is_too_late_for_a_correction_leaves_a_mark_unless_they_are_off() {
    let sum = over("(SUM(?v) AS ?sum)", "RANGE 10s STEP 10s", "}");
    let rows = [(1, 1, "a", 1), (55, 2, "a", 20), (56, 56, "a", 300), (61, 61, "a", 0)];
    for (corrections, is_marked) in [(Some(Duration::from_secs(30)), true), (None, false)] {
        let log = run(&sum, Options { corrections, ..attentive() }, &rows);
        assert_eq!(log.corrected()[&at(10)], "1");
        assert_eq!(log.reports.iter().any(|report| report.marks.dropped > 0), is_marked);
    }
}

#[test]
fn a_late_row_displaces_no_newer_one_from_a_count_window() {
    let rows = [(1, 1, "a", 5), (8, 8, "a", 3), (9, 9, "a", 4), (10, 2, "a", 9), (11, 11, "a", 1)];
    let latest = over("?v", "ROWS 1 PER sensor", "}");
    assert_eq!(run(&latest, attentive(), &rows).all_results(), ["1", "3", "4", "5"]);
    // The late 9 pushes out the 5, and is itself the next to go.
    let most = over("ISTREAM (MAX(?v) AS ?most)", "ROWS 3", "}");
    let log = run(&most, attentive(), &rows);
    assert_eq!(Vec::from_iter(log.corrected().into_values()), ["5", "9", "4"]);
}

#[test]
fn a_query_that_joins_a_running_subscription_sees_just_the_rows_since() {
    let node = Node::empty("node", None).unwrap();
    let timing = Timing::Clocked { lateness: Duration::from_millis(50) };
    let mut meter = Meter::on(&node, "s", timing);
    let mut rig = Rig::new(node.clone());
    let (text, mut queries) = (over("?v", "ROWS 9", "}"), Vec::new());
    for value in 0..4 {
        queries.push(rig.start_with(&text, Options { since: Some(Time::now()), ..attentive() }));
        meter.read(Some(Time::now()), "a", value);
        rig.until(|rig| {
            queries.iter().all(|id| rig.logs[id].all_results().contains(&value.to_string()))
        });
    }
    let seen = queries.iter().map(|id| rig.logs[id].all_results().concat());
    assert_eq!(seen.collect::<Vec<_>>(), ["0123", "123", "23", "3"]);
    assert_eq!(crate::rig::work_functions(&node), 1);
}

#[test]
fn a_correction_uses_the_graph_as_it_was() {
    let graph = "[[graph]]\niri = 'g'\nfile = 'g.ttl'\ndefault = true";
    let factor = |factor| format!("<eywa://local/a> <eywa://local/factor> {factor} .");
    let (folder, node) = file_node("", graph, &[("g.ttl", &factor(1))]);
    let (mut meter, mut rig) = (Meter::on(&node, "m", Timing::Told), Rig::new(node));
    let text = over("(SUM(?v * ?f) AS ?sum)", "RANGE 10s STEP 10s", "?s :factor ?f }");
    let query = rig.start_with(&text.replace("ON :s", "ON :m"), attentive());
    send(&mut meter, (1, 1, "a", 1));
    let mut second = 10;
    std::fs::write(folder.path().join("next.ttl"), factor(1000)).unwrap();
    // Each window has a 1, so its sum shows which graph it had.
    while rig.logs[&query].corrected().values().all(|sum| sum != "1000") {
        send(&mut meter, (second + 1, second + 1, "a", 1));
        rig.reach(query, at(second + 1));
        if second == 10 {
            std::fs::rename(folder.path().join("next.ttl"), folder.path().join("g.ttl")).unwrap();
        }
        second += 10;
        let began = std::time::Instant::now();
        rig.until(|_| began.elapsed().as_millis() > 50);
    }
    for time in [2, second - 12] {
        meter.read(Some(at(time)), "a", 2);
    }
    meter.progress(Time::END);
    rig.finish(query).unwrap();
    let corrected = rig.logs[&query].corrected();
    assert_eq!([&corrected[&at(10)], &corrected[&at(second - 10)]], ["3", "3000"]);
}

#[test]
fn history_is_a_run_over_the_rows_of_that_time() {
    let spool = tempfile::tempdir().unwrap();
    let node = Node::empty("node", Some(spool.path())).unwrap();
    let (mut meter, rows) = (Meter::on(&node, "s", Timing::Told), arrivals(1));
    rows.iter().for_each(|row| send(&mut meter, *row));
    let mut rig = Rig::new(node);
    let chosen: Vec<_> = rows.into_iter().filter(|row| row.1 >= 22).collect();
    for text in stepped_queries() {
        let period = Options { history: Some(at(22)), until: Some(at(50)), ..attentive() };
        let query = rig.register(&text, period);
        rig.finish(query).unwrap();
        let mut expected = in_order(&text, attentive(), &chosen).corrected();
        expected.retain(|time, _| *time <= at(50));
        assert_eq!(rig.logs[&query].corrected(), expected, "{text}");
        assert!(rig.logs[&query].reports.iter().all(|report| report.marks.is_empty()));
    }
}
