//! What is refused or warned of once the mappings and the types are known.

use crate::city::offers;
use eywa_compile::{CompileOptions, compile};
use eywa_model::{Accepts, Diagnostic, Pace, Place};
use eywa_syntax::StandingQuery;

/// `»` marks the place that the only error or warning must name. With no mark there must be none.
#[track_caller]
fn assert_told(marked: &str, expected: &str) {
    let marked = marked.replace(
        "FROM…",
        "FROM STREAM :parking [RANGE 1m] FROM STREAM :air [RANGE 1m] FROM :map\n",
    );
    let text = marked.replace('»', "");
    let query = StandingQuery::parse(&text, "q.rq").unwrap();
    let offers = offers(Pace::Recorded, &Accepts::default());
    let text_of =
        |told: &[Diagnostic]| Vec::from_iter(told.iter().map(Diagnostic::to_string)).join("\n");
    let told = compile(&query, &offers, &Default::default(), CompileOptions::default())
        .map_or_else(|error| vec![error], |compiled| compiled.warnings);
    let places: Vec<_> = told.iter().map(|own| own.place.clone().unwrap()).collect();
    let place = marked.find('»').map(|offset| Place::of_offset("q.rq", &text, offset));
    assert_eq!(places, Vec::from_iter(place), "{text}\n{}", text_of(&told));
    assert!(text_of(&told).contains(expected), "{text}\n{}", text_of(&told));
}

#[test]
fn a_call_that_has_no_one_row_is_refused() {
    for (query, expected) in [
        (
            "SELECT (»PREVIOUS(?d) AS ?x) FROM… { ?s :dust ?d }",
            "a blank node, or an IRI with {table.uuid}",
        ),
        ("SELECT (»LAST(?d) AS ?x) FROM… { ?s :dust ?d }", "nothing ties ?d to one"),
        (
            "ASK FROM… { ?a :free ?f . ?b :garage ?g FILTER(»INCREASE(?f PER ?g) > 1) }",
            "ties ?f, ?g",
        ),
        ("SELECT (»TIME(?o) AS ?t) FROM… { { SELECT ?o { ?o :free ?f } } }", "subquery"),
        ("SELECT (»PREVIOUS(NOW()) AS ?t) FROM… { ?o :free ?f }", "TIME(?x)"),
        ("SELECT (»INCREASE(SUM(?f)) AS ?t) FROM… { ?o :free ?f }", "cannot take an aggregate"),
        ("SELECT (»PREVIOUS(1) AS ?t) FROM… { ?o :free ?f }", "no variable"),
    ] {
        assert_told(query, expected);
    }
}

#[test]
fn an_expression_that_the_declared_types_rule_out_gets_a_warning() {
    let typed = |tail: &str| {
        let windows = "FROM NAMED WINDOW :w ON :air [RANGE 1m]";
        format!(
            "SELECT * {windows} {{ WINDOW :w {{ ?s :site ?name ; :dust ?dust ; :at ?at }} {tail} }}"
        )
    };
    for (tail, expected) in [
        ("FILTER(STRLEN(?name) > 1 && »?name > 3)", "?name is a string, and `>` has no value"),
        ("BIND(CONCAT('x', »?dust) AS ?text)", "write STR(?dust)"),
        ("FILTER(»?s = 'lab')", "compare it with an IRI"),
        ("BIND(NOW() - ?at AS ?age) FILTER(»?age > 600)", "TOTAL_SECONDS(?age)"),
        ("BIND(?at »- 'PT10M' AS ?then)", "write a duration as"),
        ("FILTER(?at »> '2024-05-01')", "write xsd:dateTime("),
        ("BIND(2 * »?name AS ?twice)", "write xsd:double(?name)"),
        ("FILTER(»?dusst > 3)", "the nearest that has one is ?dust"),
        ("FILTER(?dust * 1.5 > 3 && ?at < NOW() && CONCAT(?name, STR(?dust)) != '')", ""),
        ("FILTER(COALESCE(?name > 3, true))", ""),
    ] {
        assert_told(&typed(tail), expected);
    }
}

#[test]
fn a_call_that_mixes_devices_gets_a_warning() {
    let query = |select: &str, window: &str, tail: &str| {
        format!(
            "SELECT ({select} AS ?x) FROM STREAM :parking [{window}] {{ ?o :garage ?g ; :free ?f }} {tail}"
        )
    };
    assert_told(&query("SUM(»INCREASE(?f))", "RANGE 1m", "GROUP BY ?g"), "INCREASE(… PER ?g)");
    assert_told(&query("»PREVIOUS(?f)", "LATEST PER garage", ""), "has no PER");
    assert_told(&query("SUM(INCREASE(?f PER ?g))", "RANGE 1m", "GROUP BY ?g"), "");
    assert_told(&query("SUM(INCREASE(?f))", "RANGE 1m", "GROUP BY (HOURS(TIME(?o)) AS ?h)"), "");
    assert_told(&query("PREVIOUS(?f)", "RANGE 1m", ""), "");
}

#[test]
fn a_mean_of_nothing_and_a_window_that_is_seldom_meant_get_a_warning() {
    let query = |window: &str, having: &str| {
        format!(
            "SELECT (AVG(?f) AS ?mean) FROM NAMED WINDOW :w ON :parking [{window}] {{ WINDOW :w {{ ?o :free ?f }} }} {having}"
        )
    };
    assert_told(&query("RANGE 1m", "HAVING(»AVG(?f) < 3)"), "HAVING(COUNT(*) > 0)");
    assert_told(&query("RANGE 1m", "HAVING(AVG(?f) < 3 && COUNT(*) > 0)"), "");
    assert_told(&query("SESSION »10", ""), "milliseconds");
    assert_told(&query("RANGE P1W STEP »P1W", ""), "Thursday");
    assert_told(&query("RANGE P1W STEP P1W ZONE 'UTC'", ""), "");
}
