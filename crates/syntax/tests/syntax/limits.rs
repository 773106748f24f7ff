//! These run on a test thread's 2 MiB stack, as a caller's code might.

use crate::{over_a_window, parsed};
use eywa_syntax::parse_query;

fn nest(open: &str, core: &str, close: &str, levels: usize) -> String {
    format!("{}{core}{}", open.repeat(levels), close.repeat(levels))
}

fn filter(expression: String) -> String {
    format!("FILTER({expression})")
}

fn numbered(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}

#[test]
fn a_query_past_a_limit_is_refused() {
    for (pattern, expected) in [
        (" ".repeat(2 << 20), "bytes"),
        ("?a ?b ?c . ".repeat(20_000), "words, terms and marks"),
        ("?a ?b ?c . ".repeat(3_000), "triple patterns"),
        (filter(nest("(", "1", ")", 5_000)), "brackets"),
        (nest("{", "", "}", 5_000), "brackets"),
        (filter(nest("!(", "?a", ")", 30)), "doubles"),
        (filter(nest("SUBSTR(", "?a", ", 1)", 30)), "doubles"),
        (filter(nest("REPLACE(", "?a", ", 'a', 'b')", 30)), "doubles"),
        (nest("FILTER(!EXISTS { ", "", "})", 30), "doubles"),
        (
            nest("FILTER <http://www.w3.org/2001/XMLSchema#boolean>(EXISTS {", "1", "})", 30),
            "doubles",
        ),
        (filter(nest("(", "?a", " IN (1, 2))", 40)), "IN written out"),
        (filter(nest("", "?a", "+1", 24_000)), "operators"),
        (nest("", "{}", " UNION {}", 16_000), "chains"),
        ("OPTIONAL {} ".repeat(16_000), "chains"),
        (numbered(900, |n| format!("BIND(1 AS ?v{n})")), "chains"),
        (numbered(5_000, |n| format!("BIND(1 AS ?v{n})")), "variables"),
        (format!("?a :p{} ?b", "/:p".repeat(5_000)), "steps"),
        (format!("'{}' :p 0{}", "x".repeat(500_000), ",1".repeat(1_000)), "repeat"),
        (format!("?a :p <{}>", "x".repeat(5_000)), "an IRI"),
    ] {
        let error = parse_query(&over_a_window("ASK", &pattern, ""), "q.rq").map(drop).unwrap_err();
        assert!(error.message.contains(expected), "{pattern:.60}: {error}");
    }
}

#[test]
fn a_large_query_within_the_limits_can_be_cloned_and_dropped() {
    for pattern in [
        filter(nest("(", "1", ")", 60)),
        filter(nest("!(", "?a", ")", 10)),
        filter(nest("", "?a", "+1", 190)),
        filter(nest("", "?a", "||?a", 20_000)),
        "FILTER(?a) ".repeat(5_000),
        nest("", "{}", " UNION {}", 390),
        format!("VALUES ?a {{ {} }}", numbered(20_000, |n| format!(":v{n} "))),
        format!("FILTER(?a IN (0{}))", ",1".repeat(10_000)),
    ] {
        let query = parsed(&over_a_window("ASK", &pattern, ""));
        assert!(query.sparql.clone() == query.sparql);
    }
}
