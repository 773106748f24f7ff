//! The expected values are worked out by hand from `ROWS`.

use crate::rig::{Meter, Rig, at, file_node};
use eywa_session::{Options, Pushdown};
use eywa_source::{Node, Timing};

const ROWS: &str = "1,a,10 2,b,1 3,a,30 3,b,2 4,a, 11,a,10 12,a,30 13,b,4 45,b,5";

/// `$a` and `$b` stand for the sources of the two sensors.
fn run(select: &str, rest: &str) -> Result<Vec<String>, String> {
    let select = select
        .replace("$a", r#""source": {"sensor": "a"}"#)
        .replace("$b", r#""source": {"sensor": "b"}"#);
    let (_folder, node) = file_node(ROWS, "split_by = 'sensor'\nlabels = { kind = 'meter' }", &[]);
    let mut rig = Rig::new(node);
    let [pushed, plain] = [Pushdown::All, Pushdown::None].map(|pushdown| {
        let options = Options { pushdown, wait: Default::default(), ..Options::default() };
        let query = rig.register(&format!(r#"{{"select": {{{select}}} {rest}}}"#), options);
        rig.finish(query)
    });
    assert_eq!(pushed, plain);
    pushed
}

fn aggregation(number: u8, function: &str, size: u8) -> String {
    format!(r#""{number}-aggregation": {{"function": "{function}", "window_size": {size}}}"#)
}

#[test]
fn an_aggregation_gives_a_value_at_each_step_but_none_for_an_empty_window() {
    let of = |function, source| {
        run(&format!(r#""x": {{{source}, {}}}"#, aggregation(1, function, 10)), "").unwrap()
    };
    assert_eq!(of("mean", "$a"), ["10: 20", "20: 20"]);
    assert_eq!(of("count", "$a"), ["10: 2", "20: 2"]);
    assert_eq!(of("sum", "$b"), ["10: 3", "20: 4", "50: 5"]);
    assert_eq!(of("min", "$b"), ["10: 1", "20: 4", "50: 5"]);
    let latest =
        r#""x": {$a, "1-aggregate": {"function": "latest", "window_size": 11, "output_rate": 6}}"#;
    assert_eq!(run(latest, "").unwrap(), ["6: 30", "12: 10", "18: 30"]);
}

#[test]
fn operators_run_in_the_order_of_their_numbers() {
    let entry = r#""x": {$a, "10-filter": {"predicates": "x > 30"}, "9-transform": {"func": "percentage", "args": [40]}}"#;
    assert_eq!(run(entry, "").unwrap(), ["3: 75", "12: 75"]);
}

#[test]
fn a_join_takes_the_latest_of_each_or_those_of_equal_time() {
    let join = |how| run(r#""a": {$a}, "b": {$b}"#, &format!(r#", "join": {{{how}}}"#)).unwrap();
    assert_eq!(
        join(r#""join_column": null"#),
        ["2: 10 1", "3: 30 2", "11: 10 2", "12: 30 2", "13: 30 4", "45: 30 5"]
    );
    assert_eq!(join(r#""window_size": 8"#), ["2: 10 1", "3: 30 2", "11: 10 2", "13: 30 4"]);
    assert_eq!(join(r#""join_column": "timestamp""#), ["3: 30 2"]);
}

#[test]
fn and_binds_tighter_than_or_in_a_string_and_in_a_list() {
    for predicates in
        [r#""b == 5 | a < 20 & b >= 2""#, r#"["b = 5", "|", ["a", "<", 20], "&", "b >= 2"]"#]
    {
        let filter = format!(r#", "1-filter": {{"predicates": {predicates}}}"#);
        assert_eq!(run(r#""a": {$a}, "b": {$b}"#, &filter).unwrap(), ["11: 10 2", "45: 30 5"]);
    }
}

#[test]
fn joined_aggregates_can_be_aggregated_again() {
    let sum = aggregation(1, "sum", 10);
    let after = format!(r#", "2-transform": {{"func": "mean"}}, {}"#, aggregation(3, "max", 30));
    // The joined means are 21.5 at 10 s, 22 at 20 s, and 22.5 at 50 s.
    assert_eq!(
        run(&format!(r#""a": {{$a, {sum}}}, "b": {{$b, {sum}}}"#), &after).unwrap(),
        ["30: 22", "60: 22.5"]
    );
}

#[test]
fn labels_that_match_nothing_get_the_path_and_the_candidates() {
    let error = run(r#""x": {"source": {"kind": "metre"}}"#, "").unwrap_err();
    assert!(
        error.starts_with("$.select.x.source: no source offers")
            && error.contains(r#"kind = "meter""#),
        "{error}"
    );
}

#[test]
fn a_filter_that_compares_text_with_a_number_is_refused() {
    let filtered = |column, before: &str, predicates| {
        let filter = format!(r#""2-filter": {{"predicates": "{predicates}"}}"#);
        run(&format!(r#""x": {{$b, "column": "{column}", {before}{filter}}}"#), "")
    };
    let error = filtered("sensor", "", "x = 'b' | x > 5").unwrap_err();
    let expected = "$.select.x: a filter compares the string column `sensor` with a number";
    assert!(error.starts_with(expected), "{error}");
    let error = filtered("sensor", "", "x = true").unwrap_err();
    assert!(error.contains("`sensor` with the boolean true"), "{error}");
    let error = filtered("value", "", "x != '5'").unwrap_err();
    assert!(error.contains(r#"compares a number with the text "5""#), "{error}");
    let counted = aggregation(1, "count", 10) + ",";
    assert_eq!(filtered("sensor", &counted, "x > 1").unwrap(), ["10: 2"]);
    assert!(filtered("valve", "", "x > 1").unwrap_err().starts_with("$.select.x.column: "));
}

#[test]
fn types_are_checked_after_the_join_too() {
    let after = |operators: &str| {
        run(r#""a": {$a}, "b": {$b, "column": "sensor"}"#, &format!(", {operators}"))
    };
    let filter = |predicates| format!(r#""7-filter": {{"predicates": "{predicates}"}}"#);
    let refused = [
        (r#""1-transform": {"func": "sum"}"#.to_owned(), "$.1-transform: an operator needs"),
        (aggregation(2, "mean", 10), "$.2-aggregation: an operator needs"),
        (filter("a > 1 & b != 1"), "$.7-filter: a filter compares the string column"),
        (aggregation(2, "max", 10) + "," + &filter("a = b"), "$.7-filter: a filter compares a"),
    ];
    for (operators, expected) in refused {
        let error = after(&operators).unwrap_err();
        assert!(error.starts_with(expected) && error.contains("in $.select.b"), "{error}");
    }
    assert_eq!(after(&filter("a < 20 & b = 'b'")).unwrap(), ["2: 10 b", "11: 10 b"]);
    let counted = aggregation(2, "count", 10) + "," + &filter("a = b & b > 2");
    assert_eq!(after(&counted).unwrap(), ["20: 3 3"]);
}

#[test]
fn a_live_mean_of_means_begins_once_both_windows_have_been_open_for_their_size() {
    let node = Node::empty("node", None).unwrap();
    let (_meter, mut rig) = (Meter::on(&node, "s", Timing::Arrival), Rig::new(node));
    let (first, second) = (aggregation(1, "mean", 60), aggregation(2, "mean", 5));
    let text = format!(
        r#"{{"select": {{"x": {{"source": {{"kind": "meter"}}, "column": "value", {first}, {second}}}}}}}"#
    );
    let query =
        rig.start_with(&text, Options { since: Some(at(4_000_000_001)), ..Options::default() });
    assert_eq!(rig.logs[&query].first_report, Some(at(4_000_000_066)));
}
