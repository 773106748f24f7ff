//! Answers that were worked out from the definitions of windows and of SPARQL.

use crate::compare::{Verdict, compare};
use crate::engines::Bench;
use crate::generate::Case;
use eywa_model::{Report, Results, Value};

const NODE: &str = r#"
[[stream]]
iri = "s"
file = "s.csv"
mapping = "s.ttl"
time = "t"
columns = { k = "string", n = "integer" }
"#;
const ROWS: &str = "t,k,n\n1,a,5\n2,b,7\n2,a,5\n4,a,5\n";
const MAPPING: &str =
    "_:r :n \"s.n\"^^<http://iot.soton.ac.uk/s2s/s2sml#literalMap> ; :by <{s.k}/> .
                       :meter :unit :watt .";

fn case(node: &str, head: &str, window: &str, pattern: &str) -> Case {
    let files = [("node.toml", node), ("s.csv", ROWS), ("s.ttl", MAPPING)];
    let files = files.map(|(name, text)| (name.into(), text.into())).into();
    let query =
        format!("{head} FROM NAMED WINDOW :w ON :s [{window}] {{ WINDOW :w {{ {pattern} }} }}");
    Case { files, queries: vec![query], setting: 0 }
}

fn run(case: &Case, most: usize) -> Vec<Report> {
    let query = eywa_syntax::parse_query(&case.queries[0], "q.rq").unwrap();
    Bench::new(&case.files).unwrap().reference(&query, most).unwrap()
}

#[test]
fn a_chain_of_a_transitive_property_has_no_row() {
    let node = format!("{NODE}[[graph]]\niri = 'o'\nfile = 'o.ttl'");
    let verdict = |head: &str, pattern: &str| {
        let mut case = case(&node, &format!("{head} FROM ONTOLOGY :o"), "RANGE 9s", pattern);
        let ontology = "<eywa://local/by> a <http://www.w3.org/2002/07/owl#TransitiveProperty> .";
        case.files.insert("o.ttl".into(), ontology.into());
        compare(&case)
    };
    assert!(matches!(verdict("SELECT (TIME(?r) AS ?t)", "?r :by ?k"), Verdict::Refused));
    let apart = "{ SELECT ?r (TIME(?r) AS ?t) { ?r :n ?n } } ?r :by ?k";
    assert!(matches!(verdict("SELECT ?t ?k", apart), Verdict::Agree { non_empty: true }));
}

#[test]
fn a_variance_takes_a_branch_whose_join_multiplies_rows() {
    let pattern = "?s :next ?other { } UNION { ?s :n ?n }";
    let mut case = case(NODE, "SELECT (VAR_POP(1) AS ?v)", "RANGE 9s STEP 9s", pattern);
    let mapping =
        "<k/{s.k}> :next <k/{s.k}> ; :n 's.n'^^<http://iot.soton.ac.uk/s2s/s2sml#literalMap> .";
    case.files.insert("s.ttl".into(), mapping.into());
    assert!(matches!(compare(&case), Verdict::Agree { non_empty: true }));
}

#[test]
fn an_inferred_triple_of_an_rdf_stream_has_the_time_of_the_stated_one() {
    let node = "[[stream]]\niri = 's'\nfile = 's.trig'\n[[graph]]\niri = 'o'\nfile = 'o.ttl'";
    let head = "SELECT (SECONDS(TIME(?n)) AS ?second) FROM ONTOLOGY :o";
    let mut case = case(node, head, "RANGE 1s", "?s :value ?n");
    let prefix = "@prefix : <eywa://local/> .";
    let element = ":e { :a :n 5 } :e <http://www.w3.org/ns/prov#generatedAtTime> \
        '2020-01-01T00:00:04Z'^^<http://www.w3.org/2001/XMLSchema#dateTime> .";
    let ontology = ":n <http://www.w3.org/2000/01/rdf-schema#subPropertyOf> :value .";
    case.files.insert("s.trig".into(), format!("{prefix} {element}"));
    case.files.insert("o.ttl".into(), format!("{prefix} {ontology}"));
    let Results::Solutions(rows) = &run(&case, 1)[0].results else { panic!("no solutions") };
    assert_eq!(rows.cells()[0].as_double(), Some(4.0));
    assert!(matches!(compare(&case), Verdict::Agree { non_empty: true }));
}

/// Each report as its second, a colon and its sorted solutions. Both engines must give them.
pub fn reports(head: &str, window: &str, pattern: &str) -> String {
    let case = case(NODE, head, window, pattern);
    if let Verdict::Differ(why) | Verdict::Failed(why) | Verdict::Invalid(why) = compare(&case) {
        panic!("{}\n{why}", case.queries[0]);
    }
    let reports = run(&case, usize::MAX);
    let shown = reports.into_iter().map(|report| {
        let mut cells: Vec<_> = match report.results {
            Results::Solutions(rows) | Results::Triples(rows) => rows.cells().to_vec(),
            Results::Boolean(answer) => vec![answer.into()],
        };
        cells.sort();
        let cells: Vec<_> = cells.iter().map(Value::to_string).collect();
        format!("{}:{}", report.time.0 / 1_000_000, cells.join(","))
    });
    Vec::from_iter(shown).join(" ").replace("eywa://local/", "")
}

#[test]
fn each_kind_of_window_has_its_own_instants_and_rows() {
    for (window, expected) in [
        ("RANGE 2s", "1:5 2:17 3:12 4:5 6:0"),
        ("RANGE 2s STEP 2s", "2:5 4:12 6:5"),
        ("RANGE 1s STEP 1s", "2:5 3:12 4:0 5:5"),
        ("RANGE 2s STEP 2s OFFSET 1s", "3:17 5:5"),
        ("ROWS 2", "1:5 2:12 2:12 4:10"),
        ("ROWS 2 STEP 3", "2:12"),
        ("ROWS 1 PER k", "1:5 2:12 2:12 4:12"),
    ] {
        assert_eq!(
            reports("SELECT RSTREAM (SUM(?n) AS ?s)", window, "[] :n ?n"),
            expected,
            "{window}"
        );
    }
}

#[test]
fn what_is_new_sees_a_reading_that_istream_cancels() {
    for (head, expected) in [
        ("SELECT ?n", "1:5 2:5,7 4:5"),
        ("SELECT ISTREAM ?n", "1:5 2:5,7"),
        ("SELECT DSTREAM ?n", "3:5 4:7 6:5"),
        ("SELECT DISTINCT ?n", "1:5 2:7"),
        ("ASK", "1:true 6:false"),
    ] {
        assert_eq!(reports(head, "RANGE 2s", "[] :n ?n"), expected, "{head}");
    }
}

#[test]
fn sparql_wins_where_oxigraph_departs_from_it() {
    for (pattern, expected) in [
        (":meter :unit|:unit ?x", "2:<watt>,<watt>"),
        (":absent :unit* ?x", "2:<absent>"),
        (
            "?m :unit ?x OPTIONAL { WINDOW ?in { FILTER(BOUND(?x)) } } FILTER(!BOUND(?in))",
            "2:<watt>",
        ),
        (
            "?m :unit ?x OPTIONAL { ?a :unit ?u OPTIONAL { ?b :unit ?m } } FILTER(!BOUND(?u))",
            "2:<watt>",
        ),
        (
            ":meter :unit ?x { ?a :none ?b } UNION { :meter :unit ?u FILTER EXISTS { ?r :n ?x } }",
            "2:<watt>",
        ),
        (":meter :unit ?x FILTER(?unbound NOT IN ())", "2:<watt>"),
        (":meter :unit ?x FILTER EXISTS { ?a :unit ?x MINUS { ?r :n ?n } }", "2:<watt>"),
        (":meter :unit ?x FILTER EXISTS { ?a :unit ?x MINUS { ?a :unit ?u } }", ""),
    ] {
        assert_eq!(reports("SELECT ?x", "ROWS 1 STEP 3", pattern), expected, "{pattern}");
    }
}

#[test]
fn a_path_of_length_zero_can_start_at_a_literal_that_equals_another() {
    let pattern = "?start :none? [] VALUES ?other { 7.0 } FILTER(?start = ?other)";
    assert_eq!(reports("SELECT ?start", "ROWS 2 STEP 3", pattern), "2:7");
}

#[test]
fn minus_within_exists_knows_whether_an_outer_variable_has_a_value() {
    for (pattern, expected) in [
        ("{} UNION { ?r :n 7 } FILTER EXISTS { ?r :n ?n MINUS {} }", "2:1,1"),
        ("?r :by <b/> OPTIONAL { ?r :n ?n } FILTER EXISTS { MINUS { ?other :n ?n } }", "2:1"),
        ("{} UNION { ?r :n 7 } FILTER EXISTS { ?r :n 7 MINUS { ?r :by ?k } }", "2:1"),
    ] {
        assert_eq!(reports("SELECT (1 AS ?one)", "ROWS 2 STEP 3", pattern), expected, "{pattern}");
    }
}

#[test]
fn a_live_stream_is_followed_by_its_progress() {
    // With a row every 20 ms or less, no window is empty once it has been open for its range.
    let node = format!("{NODE}speed = 100\nloop = true");
    let reports =
        run(&case(&node, "SELECT (COUNT(*) > 0 AS ?any)", "RANGE 200ms STEP 10ms", "[] :n ?n"), 5);
    let first = reports[0].time.0;
    assert_eq!(first % 10_000, 0);
    for (report, step) in reports.iter().zip(0..) {
        assert_eq!(report.time.0, first + step * 10_000);
        assert!(
            matches!(&report.results, Results::Solutions(rows) if rows.cells() == [true.into()])
        );
    }
    assert_eq!(reports.len(), 5);
}
