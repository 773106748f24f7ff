use eywa_model::Place;
use eywa_syntax::parse_query;

/// `»` marks the place that the error must name.
#[track_caller]
fn assert_refused(marked: &str, expected: &str) {
    let marked = marked.replace("FROM…", "FROM NAMED WINDOW :w ON :s [RANGE 1s]\n");
    let text = marked.replace('»', "");
    let error = parse_query(&text, "q.rq").map(drop).expect_err(&text);
    let place = Place::of_offset("q.rq", &text, marked.find('»').unwrap());
    assert!(error.to_string().contains(expected), "{text}\n{error}");
    assert_eq!(error.place, Some(place), "{text}\n{error}");
    assert!(error.help.is_some() && error.message.len() < 120, "{error}");
}

#[test]
fn a_syntax_error_points_at_its_token() {
    for (query, expected) in [
        ("ASK FROM… { WINDOW :w { ?s :ø ?o\n »?s :q ?z } }", "unexpected `?s` after `?o`"),
        ("ASK FROM… { ?s :p »}", "unexpected `}` after `:p`"),
        ("ASK FROM… { FILTER(?a + ») }", "unexpected `)` after `+`"),
        ("ASK FROM… { FILTER(STRLEN(?a», ?b)) }", "number of each function's arguments"),
        ("SELECT (SUM(?x)») FROM… {}", "AS ?name"),
        ("SELECT »SUM(?x) FROM… {}", "AS ?name"),
        ("SELECT ?a», ?b FROM… {}", "SELECT ?a ?b"),
        ("ASK FROM… {} ORDER BY»", "ends too soon"),
        ("ASK FROM… »{ { }", "never closed"),
        ("ASK FROM… { FILTER(?a »}", "line 2, column 10 needs its `)`"),
        ("ASK FROM… { ?s :p »\"open }", "string \"open } is never closed"),
        ("ASK FROM… { FILTER REGEX(?a, »'\\d') }", "broken escape"),
        ("ASK FROM… { ?s »<a b> ?o }", "does not begin an IRI"),
        ("ASK FROM… { FILTER(?x»<?a&&?b>?y) }", "reads `<?a&&?b>` as an IRI"),
        ("ASK FROM… { FILTER(STR(?x)»<=1&&?y>=2) }", "put a space after the `<`"),
        ("SELECT (IF(1»<?a,2,?b>3) AS ?c) FROM… {}", "reads `<?a,2,?b>` as an IRI"),
        ("ASK FROM… { FILTER(?x »<> 1) }", "`!=`"),
        ("ASK FROM… { »OPTINAL { } }", "the nearest keyword is OPTIONAL"),
        ("PREFIX sosa: <urn:s:> ASK FROM… { ?s »ssoa:p ?o }", "declared one is `sosa:`"),
        ("PREFIX e: <urn:e:> ». ASK FROM… {}", "no dot"),
        ("»", "expected SELECT, CONSTRUCT or ASK"),
    ] {
        assert_refused(query, expected);
    }
}

#[test]
fn a_broken_rule_of_sparql_is_named() {
    for (query, expected) in [
        ("SELECT ?a (COUNT(*) AS ?n) FROM… { ?a :p ?b } GROUP BY ?b»", "nor aggregated: ?a"),
        ("SELECT ?b (SUM(?a) + ?c AS ?n) FROM… { ?a ?c ?b } GROUP BY ?b»", "nor aggregated: ?c"),
        ("SELECT * FROM… { ?a :p ?b BIND(1 AS ?c) BIND(2 AS ?b) BIND(3 AS ?d) »}", "used: ?b"),
        ("ASK FROM… { { SELECT * { ?a :p ?b } GROUP BY ?b »} }", "cannot be grouped"),
        ("ASK FROM… { ?a :p ?b BIND(1 AS ?b) »}", "a BIND in the group"),
        ("ASK FROM… { VALUES (?a ?b) { (1) »} }", "one value for each variable"),
        ("ASK FROM… { { _:b :p 1 } { »_:b :q 2 } }", "another group"),
        ("ASK FROM… { FILTER(»COUNT(*) > 1) }", "HAVING"),
        ("ASK FROM… { FILTER(»:distance(?a)) }", "unknown function <eywa://local/distance>"),
        ("ASK FROM… { FILTER »STRLN(?a) }", "the nearest is STRLEN"),
    ] {
        assert_refused(query, expected);
    }
}

#[test]
fn a_wrong_window_is_named() {
    for (query, expected) in [
        ("ASK FROM… { WINDOW »:v { } }", "the nearest declared one is <eywa://local/w>"),
        ("ASK FROM… FROM NAMED WINDOW »:w ON :t [LAST] {}", "declared twice"),
        ("ASK FROM STREAM :s [RANGE »0s] {}", "range is zero"),
        ("ASK FROM STREAM :s [RANGE 1s STEP »PT0S] {}", "step is zero"),
        ("ASK FROM STREAM :s [ROWS »0] {}", "zero rows"),
        ("ASK FROM STREAM :s [ROWS 2 STEP 1»s] {}", "expected `]`"),
        ("ASK FROM STREAM :s [RANGE 1 »000] {}", "expected `]`"),
        ("ASK FROM STREAM :s [RANGE »P1M] {}", "months or years"),
        ("ASK FROM STREAM :s [RANGE »1M STEP 1M] {}", "1m for minutes, or P1M for months"),
        ("ASK FROM STREAM :s [RANGE »6h STEP 1d ZONE 'UTC'] {}", "whole days"),
        ("ASK FROM STREAM :s [RANGE 1d STEP 1d ZONE »'Mars/Olympus'] {}", "unknown time zone"),
        ("ASK FROM STREAM :s [RANGE 1d »ZONE 'UTC'] {}", "a RANGE and a STEP"),
        ("ASK FROM STREAM :s [LATEST»] {}", "[LATEST PER column]"),
        ("ASK FROM STREAM :s [ROWS 2 PER k STEP »3] {}", "with a unit"),
        ("ASK FROM STREAM :s [FROM »NOW-1h TO NOW-2h] {}", "begin before it ends"),
        ("ASK FROM STREAM :s [RANGE 1s »OFFSET 1s] {}", "has none"),
        ("ASK FROM :s »[RANGE 1s] {}", "a graph has no window"),
        ("ASK FROM STREAM LABELS(») [LAST] {}", "a label's key"),
        ("REGISTER ISTREAM :q AS SELECT »RSTREAM * FROM… {}", "another operator"),
    ] {
        assert_refused(query, expected);
    }
}

#[test]
fn an_unsupported_form_is_refused_with_what_to_write() {
    for (query, expected) in [
        ("ASK FROM STREAM :s [»TRIPLES 10] {}", "[ROWS n]"),
        ("ASK FROM STREAM :s [RANGE »TRIPLES 10] {}", "[ROWS n]"),
        ("ASK { STREAM :s [»NOW] {} }", "[ROWS 1]"),
        ("ASK { STREAM :s [»UNBOUNDED] {} }", "[ALL]"),
        ("ASK { STREAM »?s [RANGE 1s] {} }", "LABELS"),
        ("REGISTER QUERY q »COMPUTED EVERY 5s AS ASK FROM… {}", "STEP"),
        ("PREFIX f: <http://e.org/ext#> ASK FROM… { FILTER »f:timestamp(?a, ?p, ?b) }", "TIME(?x)"),
        ("ASK FROM… { »SERVICE <http://e.org/> {} }", "SERVICE is not supported"),
        ("»DESCRIBE ?x FROM… {}", "DESCRIBE is not supported"),
    ] {
        assert_refused(query, expected);
    }
}

#[test]
fn a_call_for_time_series_is_checked_and_other_spellings_lead_to_it() {
    for (query, expected) in [
        ("SELECT (»LAG(?x) AS ?y) FROM… {}", "PREVIOUS(?x PER ?key)"),
        ("SELECT (?x »% 2 AS ?y) FROM… {}", "MOD(?a, ?b)"),
        ("SELECT (?x »^ 2 AS ?y) FROM… {}", "POW(?x, 2)"),
        ("SELECT (NOW() - 10»m AS ?y) FROM… {}", "\"PT10M\"^^xsd:dayTimeDuration"),
        ("SELECT (»xsd:double(1) AS ?y) FROM… {}", "xsd: <http://www.w3.org/2001/XMLSchema#>"),
        ("ASK FROM STREAM :s [RANGE 1h »PER room] {}", "GROUP BY"),
        ("ASK FROM STREAM :s [LATEST PER room »floor] {}", "commas"),
        ("SELECT (»delta(?x) AS ?y) FROM… {}", "INCREASE(?x PER ?key)"),
        ("SELECT (»STDEV(?x) AS ?y) FROM… {}", "write STDDEV(?x)"),
        ("SELECT (»STDDV(?x) AS ?y) FROM… {}", "the nearest is STDDEV"),
        ("SELECT (»<http://e.org/fn#sqrt>(?x) AS ?y) FROM… {}", "write SQRT"),
        ("SELECT (PERCENTILE(?x, »95) AS ?y) FROM… {}", "from 0 to 1"),
        ("SELECT (»ARG_MAX(?x) AS ?y) FROM… {}", "give it 2"),
        ("SELECT (SUM(?x »PER ?k) AS ?y) FROM… {}", "GROUP BY"),
        ("SELECT (PREVIOUS(?x PER ?a», ?b) AS ?y) FROM… {}", "with spaces between them"),
        ("SELECT (»LATCH(?x > 1 PER ?k) AS ?y) FROM… {}", "wrong number of arguments"),
        ("SELECT (»TIME(?x + 1) AS ?y) FROM… {}", "one variable"),
        ("SELECT (ADJUST(?x, »'Berlin') AS ?y) FROM… {}", "unknown time zone"),
    ] {
        assert_refused(query, expected);
    }
}
