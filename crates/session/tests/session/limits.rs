//! Queries that are large or mistaken.

use crate::rig::{Rig, file_node};
use eywa_session::Options;

/// The reports or the error of a count over five rows, and the warnings.
fn count(select: &str, pattern: &str) -> (Result<Vec<String>, String>, String) {
    let graph = "[[graph]]\niri = 'g'\nfile = 'g.ttl'\ndefault = true";
    let (_folder, node) = file_node(
        "1,a,1 1,a,2 1,a,3 1,b,4 1,b,5",
        graph,
        &[("g.ttl", "<urn:a> <urn:b> <urn:c> .")],
    );
    let mut rig = Rig::new(node);
    let windows = "FROM NAMED WINDOW :w ON :s [RANGE 5s STEP 5s] FROM NAMED WINDOW :x ON :s [RANGE 5s STEP 5s]";
    let query = rig.register(
        &format!("SELECT (COUNT({select}) AS ?n) {windows} {{ {pattern} }}"),
        Options::default(),
    );
    (rig.finish(query), rig.logs[&query].remarks.join("\n"))
}

#[test]
fn many_correlated_tests_in_a_row_do_not_double_the_plan() {
    let absent: String = (3..40)
        .map(|n| format!("FILTER NOT EXISTS {{ ?r :value {n} OPTIONAL {{ ?r :sensor ?z }} }} "))
        .collect();
    assert_eq!(count("*", &format!("WINDOW :w {{ ?r :sensor ?s {absent} }}")).0.unwrap(), ["5: 2"]);
    let optional: String = (0..30)
        .map(|n| format!("OPTIONAL {{ ?r :value ?v{n} FILTER EXISTS {{ ?r :sensor :b }} }} "))
        .collect();
    assert_eq!(
        count("?v29", &format!("WINDOW :w {{ ?r :sensor ?s {optional} }}")).0.unwrap(),
        ["5: 2"]
    );
}

#[test]
fn nested_variable_windows_are_refused() {
    let nested = format!("{} ?s :typo ?o {}", "WINDOW ?w { ".repeat(30), "} ".repeat(30));
    assert!(count("*", &nested).0.unwrap_err().contains("steps of matching"));
}

#[test]
fn a_count_is_exact_or_an_error() {
    let untied = |patterns, filter| {
        format!("WINDOW :w {{ {} }} {filter}", "[] :value [] . ".repeat(patterns))
    };
    assert_eq!(
        count("*", &untied(15, "FILTER (YEAR(NOW()) = 1970)")).0.unwrap(),
        [format!("5: {}", 5u64.pow(15))]
    );
    assert!(count("*", &untied(45, "")).0.unwrap_err().contains("copies of one solution"));
    assert!(count("*", &untied(15, "FILTER (RAND() < 0)")).0.is_err());
}

#[test]
fn likely_slips_get_a_warning() {
    let outside = count("?vv", "?r :value ?v WINDOW :x { ?a :value ?b }").1;
    for expected in
        ["no pattern reads the window", "match nothing in it", "nothing gives ?vv a value"]
    {
        assert!(outside.contains(expected), "{outside}");
    }
    assert_eq!(count("?v", "WINDOW ?w { ?r :value ?v } ?a ?b ?c").1, "");
}
