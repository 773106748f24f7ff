use crate::rig::Rig;
use eywa_session::Options;
use eywa_source::Node;

const PREFIXES: &str = "@prefix : <eywa://local/> . @prefix rml: <http://w3id.org/rml/> . \
                        @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .";
const STREAM: &str = "[[stream]]\niri = 's'\nfile = 's.jsonl'\nmapping = 's.ttl'\ntime = 't'\n";
const GRAPH: &str = "[[graph]]\niri = 'g'\nmapping = 'g.ttl'\ndefault = true\n";
const MESSAGES: &str =
    r#"{"all": [{"t": 0, "id": 7, "tags": ["a b", 2, "a b"]}, {"t": 1, "id": "8", "tags": []}]}"#;
const READINGS: &str = r#":R rml:logicalSource [ rml:referenceFormulation rml:JSONPath ; rml:iterator "$.all[*]" ] ;
    rml:subjectMap [ rml:termType rml:BlankNode ] ;
    rml:predicateObjectMap [ rml:predicate :id ; rml:objectMap [ rml:reference "$.id" ] ] ,
        [ rml:predicate :tag ; rml:objectMap [ rml:reference "$.tags[*]" ] ] ."#;
const SHOPS: &str = r#":Shops rml:logicalSource [ rml:source [ rml:path "shops.csv" ] ; rml:referenceFormulation rml:CSV ] ;
    rml:subjectMap [ rml:reference "name" ] ;
    rml:predicateObjectMap [ rml:predicate :run ; rml:objectMap
        [ rml:parentTriplesMap :Staff ; rml:joinCondition [ rml:child "area" ; rml:parent "$.areas[*]" ] ] ] .
  :Staff rml:logicalSource [ rml:source [ rml:path "staff.json" ] ; rml:referenceFormulation rml:JSONPath ; rml:iterator "$[*]" ] ;
    rml:subjectMap [ rml:termType rml:BlankNode ] ;
    rml:predicateObjectMap [ rml:predicate :name ; rml:objectMap [ rml:template "Dr {$.name}" ; rml:language "en" ] ] ."#;

fn run(readings: &str, shops: &str, query: &str) -> Result<Vec<String>, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("node.toml", &*format!("{STREAM}{GRAPH}")),
        ("s.jsonl", MESSAGES),
        ("s.ttl", &format!("{PREFIXES} {readings}")),
        ("g.ttl", &format!("{PREFIXES} {SHOPS}")),
        ("shops.csv", &format!("name,area\n{shops}")),
        (
            "staff.json",
            r#"[{"name": "Ada", "areas": [1, 2]}, {"name": "Bo", "areas": ["2"]}, {"name": "Cy"}]"#,
        ),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let mut rig =
        Rig::new(Node::open(&folder.path().join("node.toml")).map_err(|error| error.to_string())?);
    let id = rig.register(query, Options::default());
    rig.finish(id)
}

const STAFF: &str =
    "SELECT ?shop ?name FROM STREAM :s [RANGE 5s STEP 5s] { ?shop :run [ :name ?name ] }";

#[test]
fn a_match_is_one_row_however_many_values_its_references_have() {
    let query = "SELECT (?id + 1 AS ?next) ?tag FROM NAMED WINDOW :w ON :s [ROWS 2 STEP 2]
                 { WINDOW :w { ?r :id ?id OPTIONAL { ?r :tag ?tag } } }";
    assert_eq!(run(READINGS, "x,1", query).unwrap(), ["1:   | 8 2 | 8 a b"]);
    let dotted = READINGS.replace("[*]", ".[*]");
    assert_eq!(run(&dotted, "x,1", query), run(READINGS, "x,1", query));
}

#[test]
fn the_files_of_a_graph_join_by_text_and_no_value_matches_nothing() {
    let reports = run(READINGS, "x,1\nurn:y,2\nz,", STAFF).unwrap();
    assert_eq!(reports, ["5: x Dr Ada | urn:y Dr Ada | urn:y Dr Bo"]);
}

#[test]
fn a_cell_that_gives_no_iri_is_an_error_of_the_graph() {
    assert!(run(READINGS, "no iri,1", STAFF).unwrap_err().contains("\"no iri\""));
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    for (old, new, named) in [
        ("rml:BlankNode", "rml:BlankNode ; rml:graph :g", "named graph"),
        ("rml:reference \"$.id\"", "rml:gather ( :a )", "rml:gather"),
        ("rml:JSONPath", "rml:XPath", "rml:XPath"),
        (
            "rml:reference \"$.id\"",
            "rml:parentTriplesMap :R ; rml:joinCondition [ rml:child 'id' ; rml:parent 'id' ]",
            "join",
        ),
        ("rml:reference \"$.id\"", "rml:template 'a{id'", "template"),
    ] {
        let error = run(&READINGS.replace(old, new), "x,1", STAFF).unwrap_err();
        assert!(error.contains(named), "{error}");
    }
}
