use crate::{over_a_window, parsed};
use eywa_model::{Place, Selector};
use eywa_syntax::StreamOperator;

#[test]
fn every_spelling_of_a_window_is_read() {
    for (written, meant) in [
        ("RANGE PT3S", "RANGE 3s"),
        ("range 3000ms step 1s", "RANGE 3s STEP 1s"),
        ("RANGE 4000 SLIDE PT0.5S", "RANGE 4s STEP 500ms"),
        ("RANGE 10 sec TUMBLING", "RANGE 10s STEP 10s"),
        ("RANGE 1m STEP", "RANGE 1m STEP 1m"),
        ("RANGE P1D STEP OFFSET 6h", "RANGE 1d STEP 1d OFFSET 6h"),
        ("RANGE 1d STEP 1d OFFSET -1h", "RANGE 1d STEP 1d OFFSET 23h"),
        ("ROWS 12 STEP 6", "ROWS 12 STEP 6"),
        ("ROWS 3 TUMBLING", "ROWS 3 STEP 3"),
        ("RANGE 1 hour 30 MINUTES STEP 1 Hour", "RANGE 90m STEP 1h"),
        ("NOW - 1 HOURS SLIDE 10 MINUTES", "RANGE 1h STEP 10m"),
        ("NOW - 1 HOURS", "RANGE 1h"),
        ("FROM NOW-PT10M TO NOW STEP PT1M", "RANGE 10m STEP 1m"),
        ("from now-26h to now-1 day step 2h", "FROM NOW-26h TO NOW-1d STEP 2h"),
        ("RANGE 1 year STEP P3M", "RANGE P1Y STEP P3M ZONE \"UTC\""),
        (
            "RANGE 2 weeks TUMBLING ZONE 'europe/berlin'",
            "RANGE P2W STEP P2W ZONE \"Europe/Berlin\"",
        ),
        ("latest per site,?door range 5m step 1m", "LATEST PER site, door RANGE 5m STEP 1m"),
        ("ROWS 5 PER a, b STEP 15 minutes", "ROWS 5 PER a, b STEP 15m"),
        ("SESSION 3 MINUTES", "SESSION 3m"),
        ("all step 1d offset 6h", "ALL STEP 1d OFFSET 6h"),
        ("elements 5", "ROWS 5"),
        ("LAST", "ROWS 1"),
        ("ROWS 2 PER sensor-id", "ROWS 2 PER sensor-id"),
        ("ROWS 1 PER from", "ROWS 1 PER from"),
        ("LAST PER \"room no\"", "ROWS 1 PER room no"),
    ] {
        let query = parsed(&format!("ASK FROM NAMED WINDOW :w ON STREAM <s> [{written}] {{}}"));
        assert_eq!(query.windows[0].window.to_string(), format!("[{meant}]"));
    }
}

#[test]
fn every_spelling_of_the_header_is_read() {
    for (head, name, operator) in [
        ("SELECT ?x", None, None),
        (
            "register RStream <out> as SELECT ?x",
            Some("eywa://local/out"),
            Some(StreamOperator::RStream),
        ),
        ("REGISTER QUERY StepCount AS SELECT ?x", Some("eywa://local/StepCount"), None),
        ("REGISTER QUERY window AS SELECT ?x", Some("eywa://local/window"), None),
        ("REGISTER STREAM e:q AS PREFIX e: <urn:e:> SELECT ?x", Some("urn:e:q"), None),
        ("BASE <http://e.org/> REGISTER QUERY <q> AS ASK", Some("http://e.org/q"), None),
        ("SELECT ISTREAM DISTINCT ?x", None, Some(StreamOperator::IStream)),
        ("SELECT DISTINCT ISTREAM ?x", None, Some(StreamOperator::IStream)),
        ("CONSTRUCT dstream { ?x a :C }", None, Some(StreamOperator::DStream)),
    ] {
        let query = parsed(&over_a_window(head, "", ""));
        assert_eq!((query.name.as_deref(), query.operator), (name, operator), "{head}");
    }
}

#[test]
fn a_csparql_stream_joins_the_default_graph() {
    let query = parsed("ASK FROM NAMED STREAM <s> [RANGE 1s] FROM <g> FROM NAMED <h> { ?s ?p ?o }");
    assert!(query.windows[0].in_default_graph);
    assert_eq!(query.default_graphs, ["eywa://local/g".into()]);
    assert_eq!(query.named_graphs, ["eywa://local/h".into()]);
    assert!(query.sparql.dataset().is_none());
}

#[test]
fn equal_cqels_clauses_are_one_window() {
    let query = parsed(
        "ASK { STREAM <s> [RANGE 3s] { ?a ?b ?c } STREAM <s> [range 3000ms] { ?d ?e ?f }
               STREAM <s> [RANGE 4s] { ?g ?h ?i } }",
    );
    assert_eq!(query.windows.len(), 2);
    let first = format!("SERVICE <{}>", query.windows[0].name);
    assert_eq!(query.sparql.to_string().matches(&first).count(), 2);
}

#[test]
fn a_window_can_choose_its_streams_by_label() {
    let query = parsed(
        r#"ASK FROM NAMED WINDOW :w ON labels(sensor_type = "traffic", "the city" = 'År\u0068us')
           [RANGE 1s] {}"#,
    );
    let labels = [("sensor_type", "traffic"), ("the city", "Århus")];
    let labels = labels.map(|(key, value)| (key.into(), value.into()));
    assert_eq!(query.windows[0].streams, Selector::labels(labels));
}

#[test]
fn keywords_in_comments_strings_and_names_are_left_alone() {
    let query = parsed(
        "\u{feff}PREFIX stream: <http://e.org/FROM#WINDOW>\r\n\
         SELECT ?window ?from # FROM NAMED WINDOW :x ON <y> [RANGE 1s] {\r\n\
         FROM NAMED WINDOW :w ON stream:range [RANGE 1s]\r\n\
         { WINDOW :w { ?window stream:service \"STREAM <s> [\", '''\n' } # FROM'''@from, _:from } }",
    );
    assert_eq!(query.windows.len(), 1);
    assert!(query.sparql.to_string().contains(r#""\n' } # FROM"@from"#));
    assert_eq!(query.place_of("http://e.org/FROM#WINDOWrange"), Place::new("q.rq", 3, 25));
    assert_eq!(query.place_of("http://e.org/FROM#WINDOWservice"), Place::new("q.rq", 4, 23));
}
