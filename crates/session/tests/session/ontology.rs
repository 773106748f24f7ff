use crate::rig::{Rig, file_node, solutions};
use eywa_net::Key;
use eywa_session::{Options, Session};

const GRAPH: &str = "[[graph]]\niri = 'o'\nfile = 'o.ttl'";

fn ontology(statements: &str) -> String {
    format!(
        "@prefix : <eywa://local/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . \
             @prefix owl: <http://www.w3.org/2002/07/owl#> . {statements}"
    )
}

fn query(head: &str, window: &str, pattern: &str) -> String {
    format!(
        "{head} FROM ONTOLOGY :o FROM NAMED WINDOW :w ON :s [{window}] {{ WINDOW :w {{ {pattern} }} }}"
    )
}

#[test]
fn a_running_query_takes_the_difference_when_its_ontology_changes() {
    let more = format!("speed = 50\nloop = true\n{GRAPH}");
    let warm = ontology(":sensor rdfs:range :Warm .");
    let (folder, node) = file_node("0,a,1 1,b,1", &more, &[("o.ttl", &warm)]);
    let mut rig = Rig::new(node);
    let id = rig.start(&query("SELECT (COUNT(*) AS ?n)", "RANGE 400ms STEP 100ms", "?s a :Sensor"));
    let last_is = |rig: &Rig, shown| {
        rig.logs[&id].reports.last().is_some_and(|report| solutions(&report.results) == shown)
    };
    rig.until(|rig| last_is(rig, "0"));
    std::fs::write(folder.path().join("o.ttl"), format!("{warm} :Warm rdfs:subClassOf :Sensor ."))
        .unwrap();
    rig.until(|rig| last_is(rig, "2"));
    std::fs::write(folder.path().join("o.ttl"), warm).unwrap();
    rig.until(|rig| last_is(rig, "0"));
    let times = rig.logs[&id].reports.windows(2).map(|pair| pair[1].time - pair[0].time);
    assert!(times.into_iter().all(|step| step == eywa_model::Duration::from_millis(100)));
}

#[test]
fn nothing_is_inferred_from_a_column_that_the_key_may_not_read() {
    let key: Key = "1".repeat(64).parse().unwrap();
    let statements = ontology(":value rdfs:domain :Measured . :sensor rdfs:domain :Sensed .");
    for (columns, expected) in
        [("'sensor', 'value'", "1: Measured | Sensed"), ("'sensor'", "1: Sensed")]
    {
        let rule = format!(
            "{GRAPH}\n[[access]]\nkeys = ['{key}']\ngraphs = ['*']\n\
                            [[access]]\nkeys = ['{key}']\nstreams = ['*']\ncolumns = [{columns}]"
        );
        let (_folder, node) = file_node("0,a,1", &rule, &[("o.ttl", &statements)]);
        let mut rig =
            Rig { session: Session::new(node.view(Some(&key)).unwrap()), logs: Default::default() };
        let id = rig.start(&query("SELECT ?c", "RANGE 1s STEP 1s", "?r a ?c"));
        assert_eq!(rig.finish(id).unwrap(), [expected]);
    }
}

#[test]
fn a_chain_of_ten_thousand_classes_becomes_no_more_than_the_stated_triple() {
    let chain: String =
        (0..10_000).map(|n| format!(":C{n} rdfs:subClassOf :C{} .\n", n + 1)).collect();
    let statements = ontology(&format!(":value rdfs:domain :C0 . {chain}"));
    let (_folder, node) = file_node("0,a,1", GRAPH, &[("o.ttl", &statements)]);
    let text = query("SELECT (SUM(?v) AS ?sum)", "RANGE 1s STEP 1s", "?r a :C10000 ; :value ?v");
    let parsed = eywa_syntax::parse_query(&text, "q.rq").unwrap();
    let plan = eywa_session::explain(&node, parsed, &Options::default()).unwrap().text;
    assert!(plan.contains("Inferred from the ontology") && !plan.contains("join"), "{plan}");
}

#[test]
fn a_type_that_is_its_own_inverse_is_refused() {
    let statements =
        ontology("<http://www.w3.org/1999/02/22-rdf-syntax-ns#type> a owl:SymmetricProperty .");
    let (_folder, node) = file_node("0,a,1", GRAPH, &[("o.ttl", &statements)]);
    let mut rig = Rig::new(node);
    let id = rig.register(&query("ASK", "RANGE 1s", "?r a ?c"), Options::default());
    assert!(rig.finish(id).unwrap_err().contains("its own inverse"));
}

#[test]
fn a_reading_keeps_its_own_node_when_its_classes_are_looked_up() {
    let statements = ontology(
        ":sensor rdfs:subPropertyOf <http://www.w3.org/1999/02/22-rdf-syntax-ns#type> . \
         :a rdfs:subClassOf :B . :b rdfs:subClassOf :C .",
    );
    let (_folder, node) = file_node("0,a,1", GRAPH, &[("o.ttl", &statements)]);
    let text = query("SELECT (COUNT(*) AS ?n)", "RANGE 1s STEP 1s", "?r a ?c");
    let parsed = eywa_syntax::parse_query(&text, "q.rq").unwrap();
    let explanation = eywa_session::explain(&node, parsed, &Options::default()).unwrap();
    assert!(explanation.text.contains("looked up"), "{}", explanation.text);
    assert_eq!(explanation.warnings, []);
}
