//! Valid SPARQL that the underlying parser would refuse or misread by itself.

use crate::{over_a_window, parsed};

fn algebra(head: &str, pattern: &str, tail: &str) -> String {
    parsed(&over_a_window(head, pattern, tail)).sparql.to_sse().replace("eywa://local/", "")
}

#[track_caller]
fn assert_holds(algebra: &str, part: &str) {
    assert!(algebra.contains(part), "{algebra}");
}

#[test]
fn select_star_keeps_the_written_order_and_the_windows_variable() {
    let algebra = algebra("SELECT DISTINCT *", "WINDOW ?w { ?z :p ?a }", "LIMIT 1");
    assert_holds(&algebra, "(project (?w ?z ?a) (service ?w (bgp");
}

#[test]
fn graph_reads_a_window_by_its_name() {
    assert_holds(
        &algebra("ASK", "GRAPH :w { GRAPH :g { ?s ?p ?o } }", ""),
        "(service <w> (graph <g>",
    );
}

#[test]
fn a_filter_in_a_nested_group_is_not_the_optionals_condition() {
    let algebra = algebra("ASK", "?a :p ?b OPTIONAL { { ?a :q ?c FILTER(?b) } }", "");
    assert_holds(&algebra, "(filter ?b (bgp (triple ?a <q> ?c)))");
}

#[test]
fn terms_are_read_whole() {
    let algebra = algebra("ASK", ":a.b.c :p +1, -2, TRUE.", "");
    for object in ["\"1\"^^", "\"-2\"^^", "\"true\"^^"] {
        assert_holds(&algebra, &format!("(triple <a.b.c> <p> {object}"));
    }
}

#[test]
fn group_by_can_rename_a_variable() {
    assert_holds(&algebra("SELECT ?y", "?x :p ?z", "GROUP BY (?x AS ?y)"), "(group (?y)");
}

#[test]
fn a_selected_aggregate_can_be_used_by_its_name() {
    let algebra =
        algebra("SELECT (SUM(?z) AS ?s) (?s * ?s AS ?d) (BOUND(?s) AS ?b)", "?x :p ?z", "");
    assert_holds(&algebra, "(project (?s ?d ?b)");
}

#[test]
fn ask_and_construct_can_group() {
    let tail = "GROUP BY ?x (STR(?z) AS ?t) STR(?z) HAVING(COUNT(*) > 1)";
    assert_holds(&algebra("CONSTRUCT { ?x :q ?t }", "?x :p ?z", tail), "(project (?t ?x) (filter");
    assert_holds(&algebra("ASK", "?x :p ?z", "HAVING(COUNT(*) > 1)"), "(group ()");
}
