//! Functions and aggregates that a program adds. A source refuses them, so each answer also shows
//! that they stayed on the client, at every level of push-down.

use crate::compare::{Verdict, compare};
use crate::examples::reports;
use crate::generate::Case;
use eywa_model::{Accumulator, Value, register_aggregate, register_function};

#[derive(Clone, Default)]
struct SumOfSquares(i64);

impl Accumulator for SumOfSquares {
    fn update(&mut self, arguments: &[&Value], count: i64) {
        if let [Value::Int(number)] = arguments {
            self.0 += number * number * count;
        }
    }

    fn retract(&mut self, arguments: &[&Value], count: i64) {
        self.update(arguments, -count);
    }

    fn finish(&self) -> Value {
        Value::Int(self.0)
    }
}

#[test]
fn a_programs_function_works_in_filters_keys_and_aggregates() {
    let digit = |arguments: &[&Value]| Some(Value::Int(arguments[0].as_double()? as i64 % 6));
    register_function("urn:test:digit", 1..=1, digit).unwrap();
    let pattern = "[] :n ?n BIND(<urn:test:digit>(?n) AS ?d)";
    let stepped = |head, pattern: &str| reports(head, "RANGE 4s STEP 4s", pattern);
    assert_eq!(stepped("SELECT ?d", pattern), "4:1,5,5 8:5");
    assert_eq!(stepped("SELECT (SUM(?d + 1) AS ?s)", pattern), "4:14 8:6");
    assert_eq!(
        stepped("SELECT (SUM(?n) AS ?s)", &format!("{pattern} FILTER(?d > 1 && ?n > 0)")),
        "4:10 8:5"
    );
    assert_eq!(stepped("SELECT DISTINCT (<urn:test:digit>(?n * 6) AS ?d)", "[] :n ?n"), "4:0 8:0");
}

#[test]
fn a_programs_aggregate_follows_its_window() {
    register_aggregate("urn:test:squares", SumOfSquares::default()).unwrap();
    let all = "SELECT RSTREAM (<urn:test:squares>(?n) AS ?s)";
    assert_eq!(reports(all, "RANGE 2s", "[] :n ?n"), "1:25 2:99 3:74 4:25 6:0");
    assert_eq!(reports(all, "RANGE 4s STEP 4s", "[] :n ?n"), "4:99 8:25");
    let different = "SELECT (<urn:test:squares>(DISTINCT ?n) AS ?s)";
    assert_eq!(reports(different, "RANGE 4s STEP 4s", "[] :n ?n"), "4:74 8:25");
}

#[test]
fn a_keyword_that_sparql_lacks_can_be_registered() {
    let name = |keyword| format!("{}{keyword}", eywa_model::KEYWORD_NAMESPACE);
    register_function(&name("FIRST_OF"), 2..=2, |arguments| Some(arguments[0].clone())).unwrap();
    register_aggregate(&name("SQUARES"), SumOfSquares::default()).unwrap();
    assert_eq!(
        reports("SELECT (squares(first_of(?n, 0)) AS ?s)", "RANGE 4s STEP 4s", "[] :n ?n"),
        "4:99 8:25"
    );
}

#[test]
fn a_wrong_name_or_number_of_arguments_is_refused() {
    let register =
        |name| register_function(name, 1..=2, |_| None).map_err(|error| error.to_string());
    assert!(register("no iri").unwrap_err().contains("not an absolute IRI"));
    assert_eq!(register("urn:test:taken"), Ok(()));
    assert!(register("urn:test:taken").unwrap_err().contains("the name is taken"));
    let error = eywa_syntax::parse_query("SELECT (<urn:test:taken>(1, 2, 3) AS ?x) {}", "q.rq")
        .unwrap_err();
    assert!(format!("{error:?}").contains("give it 1 to 2, and not 3"), "{error}");
}

#[test]
fn both_stay_on_the_client_in_a_pattern_over_a_graph() {
    let twice = |arguments: &[&Value]| Some(Value::Int(arguments[0].as_double()? as i64 * 2));
    register_function("urn:test:twice", 1..=1, twice).unwrap();
    register_aggregate("urn:test:graph-squares", SumOfSquares::default()).unwrap();
    let node = "[[graph]]\niri = 'g'\nfile = 'g.ttl'\ndefault = true\n\
        [[stream]]\niri = 's'\nfile = 's.csv'\nmapping = 's.ttl'\ntime = 't'\ncolumns = { n = 'integer' }";
    let graph = "<urn:a> <urn:n> 1; <urn:m> 2 . <urn:b> <urn:n> 3; <urn:m> 4 .";
    for query in [
        "SELECT ?n { ?s <urn:n> ?n FILTER(<urn:test:twice>(?n) > 2) }",
        "SELECT ?s { ?s <urn:n> ?n; <urn:m> ?m FILTER(<urn:test:twice>(?n) = ?m) }",
        "SELECT (<urn:test:graph-squares>(?n) AS ?x) { ?s <urn:n> ?n }",
    ] {
        let files = [
            ("node.toml", node),
            ("g.ttl", graph),
            ("s.csv", "t,n\n1,5\n"),
            ("s.ttl", "_:r a :R ."),
        ];
        let query = format!(
            "SELECT * FROM NAMED WINDOW :w ON :s [RANGE 1s] {{ {{ {query} }} WINDOW :w {{ [] a :R }} }}"
        );
        let files = files.map(|(name, text)| (name.into(), text.into())).into();
        let case = Case { files, queries: vec![query.clone()], setting: 0 };
        if let Verdict::Differ(why) | Verdict::Failed(why) | Verdict::Invalid(why) = compare(&case)
        {
            panic!("{query}\n{why}");
        }
    }
}
