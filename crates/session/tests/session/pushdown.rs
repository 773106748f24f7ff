//! That push-down keeps the answers is the property test's part. These show that it happens.

use crate::rig::file_node;
use eywa_session::{Options, Pushdown, explain};
use eywa_syntax::parse_query;

const GRAPH: &str =
    "<eywa://local/a> <eywa://local/in> 'north' . <eywa://local/b> <eywa://local/in> 'south' .";

/// The outputs of the query's work function.
fn sent(
    select: &str,
    window: &str,
    pattern: &str,
    limits: &str,
    pushdown: Pushdown,
) -> Vec<String> {
    let (_folder, node) = file_node(
        "1,a,1",
        &format!("[[graph]]\niri = 'g'\nfile = 'g.ttl'\n{limits}"),
        &[("g.ttl", GRAPH)],
    );
    let text = format!(
        "SELECT {select} FROM NAMED WINDOW :w ON :s [{window}] WHERE {{ WINDOW :w {{ ?r :sensor ?s ; :value ?v }} {pattern}"
    );
    let text = explain(
        &node,
        parse_query(&text, "query").unwrap(),
        &Options { pushdown, ..Options::default() },
    )
    .unwrap()
    .text;
    let outputs = text.lines().skip_while(|line| !line.starts_with("Work function")).skip(1);
    let guards = |line: &str| line.trim().replace("BOUND(sensor) && BOUND(value)", "…");
    outputs.take_while(|line| !line.contains("its progress")).map(guards).collect()
}

fn pushed(select: &str, window: &str, pattern: &str) -> Vec<String> {
    sent(select, window, pattern, "", Pushdown::All)
}

#[test]
fn filters_computed_values_and_constants_in_templates_go_to_the_source() {
    assert_eq!(
        pushed("(?v * 2 AS ?twice)", "RANGE 1s", "FILTER (?v > 3 && ?s = :a) }"),
        [r#"select (value * 2) where … && (value > 3) && sameTerm(sensor, "a")"#]
    );
}

#[test]
fn the_keys_of_a_static_join_filter_the_stream() {
    assert_eq!(
        pushed("?v", "RANGE 1s", "GRAPH :g { ?s :in 'north' } }"),
        [r#"select sensor, value where … && sameTerm(sensor, "a")"#]
    );
}

#[test]
fn a_source_aggregates_each_pane_also_below_a_static_join() {
    assert_eq!(
        pushed(
            "?area (AVG(?v) AS ?mean)",
            "RANGE 90s STEP 1m",
            "GRAPH :g { ?s :in ?area } } GROUP BY ?area"
        ),
        [r#"partial(value) for each pane of 30s and each sensor where … && sensor IN ("a", "b")"#]
    );
}

#[test]
fn a_count_window_gets_every_row() {
    assert_eq!(pushed("?v", "ROWS 3", "FILTER (?v > 3) }"), ["select position, value, sensor"]);
}

#[test]
fn the_client_keeps_what_it_or_the_source_rules_out() {
    let sum = |limits, pushdown| {
        sent("(SUM(?v) AS ?sum)", "RANGE 1m STEP 1m", "FILTER (?v > 3) }", limits, pushdown)
    };
    assert_eq!(
        sum("[limits]\noperators = ['filters']", Pushdown::All),
        ["select value where … && (value > 3)"]
    );
    assert_eq!(sum("", Pushdown::Projection), ["select value, sensor"]);
    assert_eq!(sum("", Pushdown::None), ["select position, sensor, value"]);
}
