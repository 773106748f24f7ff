//! Random mutations of valid texts must give a result or a diagnostic, and never a panic.
//!
//! `EYWA_FUZZ_SECONDS` runs each test for that long, and `EYWA_FIRST_SEED` starts it elsewhere.

use crate::meter;
use eywa_model::{Diagnostic, Time, Value};
use eywa_syntax::{MappingError, parse_duration, parse_expression, parse_mapping, parse_query};
use fastrand::Rng;
use std::time::Instant;

const QUICK_ROUNDS: u64 = 2_000;

const ODD_PIECES: &[&str] = &[
    "\"",
    "'''",
    "\\",
    "\\u00",
    "\\uD800",
    "<",
    ">",
    "{",
    "}",
    "(",
    ")",
    "[",
    "]",
    "#",
    "\r",
    "\n",
    "\0",
    "\u{feff}",
    "é",
    "\u{10ffff}",
    "\u{2028}",
    "%",
    ".",
    ":",
    "_:",
    "?",
    "@",
    "-",
    "0",
    " ",
    "18446744073709551616",
    "9223372036854775807",
    "4294967295",
    "1e999",
    "//",
    "../",
];

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect(name))
}

fn mutate(rng: &mut Rng, samples: &[&str]) -> String {
    let mut text = samples[rng.usize(..samples.len())].to_owned();
    let stretch = |rng: &mut Rng, text: &str| {
        let start = rng.usize(..=text.len());
        let (start, end) = (start, start + rng.usize(..24) / rng.usize(1..6));
        let boundary = |at| text.floor_char_boundary(at);
        let word = |at| text[..boundary(at)].rfind(' ').unwrap_or(0);
        if rng.bool() { boundary(start)..boundary(end) } else { word(start)..word(end) }
    };
    for _ in 0..=rng.usize(..3) * rng.usize(..3) {
        let (range, donor) = (stretch(rng, &text), samples[rng.usize(..samples.len())]);
        let piece = match rng.u8(..6) {
            0 => String::new(),
            1 => text[range.clone()].repeat(rng.usize(2..40)),
            2 => ODD_PIECES[rng.usize(..ODD_PIECES.len())].into(),
            3 => rng.char(' '..='~').into(),
            _ => donor[stretch(rng, donor)].into(),
        };
        text.replace_range(if rng.bool() { range } else { range.start..range.start }, &piece);
    }
    text
}

/// `accepts` checks what it can, and says whether the text was valid.
fn fuzz(name: &str, samples: &[&str], accepts: fn(&str) -> bool) {
    assert!(samples.iter().all(|sample| accepts(sample)), "a sample is not valid");
    let (seconds, start) = (setting("EYWA_FUZZ_SECONDS"), Instant::now());
    let (mut rounds, mut valid) = (0, 0);
    let first = setting("EYWA_FIRST_SEED").unwrap_or(0);
    while seconds.map_or(rounds < QUICK_ROUNDS, |seconds| start.elapsed().as_secs() < seconds) {
        let text = mutate(&mut Rng::with_seed(first + rounds), samples);
        let outcome = std::panic::catch_unwind(|| accepts(&text));
        valid += u64::from(outcome.unwrap_or_else(|_| panic!("seed {}: {text:?}", first + rounds)));
        rounds += 1;
    }
    println!("{name}: {rounds} rounds, {valid} of them valid");
    assert!(0 < valid && valid < rounds);
}

fn assert_placed(error: &Diagnostic, text: &str) {
    let place = error.place.as_ref().expect("an error has a place");
    assert!(place.line <= text.matches('\n').count() as u64 + 1, "{error}");
}

#[test]
fn queries_never_panic() {
    let samples = [
        "PREFIX e: <http://e.org/> REGISTER RSTREAM e:out AS SELECT ?r ( SUM( ?n ) AS ?t ) ( ?t * 2 \
         AS ?d ) FROM NAMED WINDOW :w ON e:s [ RANGE PT1H STEP 5m OFFSET -1s ] FROM NAMED e:g WHERE \
         { WINDOW :w { ?o e:by ?r ; e:n ?n , +1 } GRAPH e:g { ?r a e:R } } GROUP BY ( ?o AS ?r ) \
         ORDER BY DESC( ?t ) LIMIT 3",
        "REGISTER QUERY q-1 AS BASE <a/> CONSTRUCT ISTREAM { ?s :p [ :q ( 1 2.5 ) ] } FROM STREAM \
         <s> [ ROWS 3 STEP 2 ] FROM <g> { ?s :p/^:q* ?o # note\n FILTER( ?o <3 && !REGEX( \
         \"a\\n\"@en , '''b''' ) ) } GROUP BY ?s HAVING( COUNT( * ) > 1 )",
        "select * { stream <s> [ range 3 s slide 500 ] { _:b ?p TRUE } OPTIONAL { { SELECT ?p { \
         VALUES ( ?p ) { ( UNDEF ) } } } UNION { BIND( COALESCE( 1e3 ) AS ?x ) } } }",
        "ASK FROM NAMED WINDOW :w ON LABELS( kind = \"a\" , 'b c' = d ) [ LAST PER id ] { WINDOW ?w \
         { ?s !:p ?o MINUS { ?s :a\\.b%41 ?o } FILTER NOT EXISTS { GRAPH :w { } } } FILTER \
         <http://www.w3.org/2001/XMLSchema#boolean>( ?o IN ( 1 , <\\u0041> ) ) }",
        "SELECT ( PERCENTILE( ?v , 0.5 ) AS ?p ) ( SUM( INCREASE( ?v PER ?k ?j ) ) AS ?i ) ( LAST( ?v ) \
         AS ?l ) FROM NAMED WINDOW :w ON :s [ LATEST PER a , b RANGE 1 hour STEP 5m ] FROM STREAM :s \
         [ RANGE P1M STEP 1d ZONE \"Europe/Berlin\" ] { WINDOW :w { ?o :k ?k ; :j ?j ; :v ?v } FILTER( \
         LATCH( ?v > 1 , ?v < 0 PER ?k ) && TIME( ?o ) < NOW( ) ) }",
        "SELECT * FROM STREAM :s [ FROM NOW - 2 HOURS TO NOW-1h STEP 1m ] { STREAM :s [ SESSION 5s PER \
         k ] { ?o :k ?k } STREAM :s [ ALL STEP 1s ] { } LATERAL { SELECT ?k { ?x :k ?k } LIMIT 1 } }",
    ];
    fuzz("queries", &samples, |text| match parse_query(text, "q.rq") {
        Ok(query) => {
            assert!(!query.windows.is_empty() && query.sparql.dataset().is_none());
            true
        }
        Err(error) => {
            assert_placed(&error, text);
            false
        }
    });
}

#[test]
fn durations_never_panic_and_are_read_back_as_shown() {
    let samples = ["PT3S", "P1DT2H3M4.5S", "P2W", "500ms", "1h30m", "0.25d", "4000", "10minutes"];
    fuzz("durations", &samples, |text| {
        let Ok(duration) = parse_duration(text) else { return false };
        assert_eq!(parse_duration(&duration.to_string()), Ok(duration));
        true
    });
}

#[test]
fn mappings_never_panic_and_give_only_valid_iris() {
    let samples = [
        "@prefix m: <http://iot.soton.ac.uk/s2s/s2sml#> . _:r a :C ; :w \"meter.watts\"^^m:literalMap \
         ; :by <http://e.org/{meter.name}/x#{meter.uuid}> , [ :p ( 1 'a'@en ) ] .",
        "BASE <http://e.org/a/> PREFIX t: <{meter.name}/> t:x <../p/{meter.watts}> \"1\"^^<t> .",
        "<{meter.name}> <urn:{meter.watts}-{meter.name}%20> <http://{meter.name}.org/> , <a/{meter.name}> .",
        r#"@prefix r: <http://www.w3.org/ns/r2rml#> . <m> r:logicalTable [ r:tableName "meter" ] ; r:subjectMap [ r:template "{name}:/\\\\{watts}" ; r:termType r:BlankNode ; r:class <C> ] ;
r:predicateObjectMap [ r:predicateMap [ r:template "{name}:{watts}" ] ; r:objectMap [ r:column "name" ; r:termType r:IRI ] , [ r:column "watts" ; r:language "en" ] ,
[ r:parentTriplesMap <m> ; r:joinCondition [ r:child "name" ; r:parent "watts" ] ] ] ."#,
    ];
    fuzz("mappings", &samples, |text| {
        match parse_mapping(text, "m.ttl", "urn:s", &[meter()], true) {
            Ok(mapping) => {
                let row = [Value::Int(0), Value::string("z:é {"), Value::Int(-1)];
                let terms = mapping.triples.iter().flat_map(|triple| &triple.terms);
                for term in terms.map(|term| term.eval(&row, Time(0))) {
                    if let Value::Iri(iri) = term {
                        assert!(oxiri::Iri::parse(&*iri).is_ok(), "{iri}");
                    }
                }
                true
            }
            Err(MappingError::Invalid(error)) => {
                assert_placed(&error, text);
                false
            }
            Err(MappingError::UnknownColumn { .. }) => false,
        }
    });
}

#[test]
fn derived_columns_never_panic() {
    let samples = [
        "IF( ?watts = 0 , -1e0 , 2065 / ?watts ) * 1.5",
        "xsd:double( STRBEFORE( ?name , ',' ) ) < 3 || !BOUND( ?name )",
        "REPLACE( SUBSTR( ?name , 2 ) , \"(a+)\" , '$1' ) IN ( STR( NOW() ) , <a> )",
    ];

    fuzz("derived columns", &samples, |text| {
        let row = [Value::Int(0), Value::string("1,2"), Value::Int(3)];
        parse_expression(text, &meter()).map(|expr| expr.eval(&row, Time(0))).is_ok()
    });
}
