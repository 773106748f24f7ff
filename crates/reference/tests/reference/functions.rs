//! Results of functions, from the SPARQL and XPath specifications or worked out by hand.

use crate::examples::reports;
use eywa_model::{Comparison, Value};

/// Each expression must give its value on both engines. UNDEF is an error.
pub fn check(table: &[(&str, &str)]) {
    let head = "PREFIX xsd: <http://www.w3.org/2001/XMLSchema#> SELECT ?x";
    for (expression, expected) in table {
        let pattern = format!("?r :n 7 BIND({expression} AS ?x)");
        assert_eq!(
            reports(head, "ROWS 2 STEP 3", &pattern),
            format!("2:{expected}"),
            "{expression}"
        );
    }
}

#[test]
fn decimals_keep_eighteen_places() {
    check(&[
        ("1/3", "0.333333333333333333"),
        ("-2/3", "-0.666666666666666666"),
        ("4/3 * 1.8", "2.399999999999999999"),
        ("1/3 * 0.5", "0.166666666666666666"),
        ("0/1.5", "0.0"),
        ("1000/(1000/3)", "3.0"),
        ("1000.5/2", "500.25"),
        ("-12345.5 * 1000.5", "-12351672.75"),
        ("0.000000001 * 0.0000000001", "0.0"),
        ("10000000000.0 * 10000000000.0", "100000000000000000000.0"),
        ("100000000000.0 * 10000000000.0", "UNDEF"),
        ("1000/0.000000000000000001", "UNDEF"),
        ("9223372036854775807 + 1", "UNDEF"),
        ("1/0", "UNDEF"),
        ("1.5/0.0", "UNDEF"),
        ("ROUND(2.5)", "3.0"),
        ("ROUND(2.4999)", "2.0"),
        ("ROUND(1/3 * 1.5)", "0.0"),
        ("ROUND(-2.5e0)", "-2e0"),
        ("ROUND(-0.5e0)", "-0e0"),
        ("ROUND(-2.5)", "-2.0"),
        ("CEIL(-10.5)", "-10.0"),
        ("FLOOR(-10.5)", "-11.0"),
    ]);
}

#[test]
fn replace_follows_xpath() {
    check(&[
        ("REPLACE('abracadabra', 'a.*?a', '*')", r#""*c*bra""#),
        ("REPLACE('abracadabra', 'a(.)', 'a$1$1')", r#""abbraccaddabbra""#),
        ("REPLACE('abracadabra', '.*?', '$1')", "UNDEF"),
        ("REPLACE('abcd', '(ab)|(a)', '[1=$1][2=$2]')", r#""[1=ab][2=]cd""#),
        ("REPLACE('abab', 'B.', 'Z', 'i')", r#""aZb""#),
        ("REPLACE('ab'@en, '(a)', '$1x')", r#""axb"@en"#),
        ("REPLACE('ab', '(a)(b)', '$1_$2')", r#""a_b""#),
        ("REPLACE('ab', '(a)', '$12$0$7')", r#""a2ab""#),
        (r"REPLACE('ab', 'a', '\\$1')", r#""$1b""#),
        (r"REPLACE('ab', 'a', '\\\\')", r#""\\b""#),
        ("REPLACE('ab', 'a', '$')", "UNDEF"),
        ("REPLACE('ab', 'z', '$$')", "UNDEF"),
        (r"REPLACE('ab', 'a', '\\é')", "UNDEF"),
        ("REPLACE('a.b', '.', '$', 'q')", r#""a$b""#),
    ]);
}

#[test]
fn casts_follow_xsd() {
    check(&[
        ("xsd:integer(' 1 ')", "1"),
        (r"xsd:boolean('\ttrue\n')", "true"),
        ("xsd:string(' 1 ')", r#"" 1 ""#),
        ("xsd:integer('1.5')", "UNDEF"),
        ("xsd:double(' 1.5 ')", "1.5e0"),
        ("xsd:double('inf')", "UNDEF"),
        ("xsd:float('nan')", "UNDEF"),
        ("xsd:double('-INF') < 0", "true"),
        ("xsd:integer(-17.89e0)", "-17"),
        ("xsd:integer(1234567e0)", "1234567"),
        ("xsd:integer(1e19)", "UNDEF"),
        ("xsd:decimal(1.1e0)", "1.1"),
        ("xsd:decimal(1e-30)", "0.0"),
        ("xsd:decimal(1e0/0)", "UNDEF"),
    ]);
}

#[test]
fn a_date_with_no_zone_may_be_in_any_zone() {
    check(&[
        ("'2024-03-01'^^xsd:date != '2024-03-01Z'^^xsd:date", "UNDEF"),
        ("'2024-03-01+02:00'^^xsd:date = '2024-03-01'^^xsd:date", "UNDEF"),
        ("'2024-03-01'^^xsd:date <= '2024-03-01Z'^^xsd:date", "UNDEF"),
        ("'2024-03-01'^^xsd:date != '2024-03-02Z'^^xsd:date", "true"),
        ("'2024-03-01'^^xsd:date = '2024-03-01'^^xsd:date", "true"),
        ("'2024-03-01'^^xsd:date != '2024-03-01T00:00:00Z'^^xsd:dateTime", "true"),
        ("'2024-03-01'^^xsd:date NOT IN ('2024-03-01Z'^^xsd:date, 1)", "UNDEF"),
        ("'2024-03-01'^^xsd:date IN (1/0, '2024-03-01'^^xsd:date)", "true"),
        ("'10:00:00'^^xsd:time != '11:00:00Z'^^xsd:time", "UNDEF"),
        ("'2024'^^xsd:gYear != '2024Z'^^xsd:gYear", "UNDEF"),
        ("'2024'^^xsd:gYear != '2025Z'^^xsd:gYear", "true"),
        ("'--03-01'^^xsd:gMonthDay != '--03-01Z'^^xsd:gMonthDay", "UNDEF"),
        ("'P1M'^^xsd:duration != 'P30D'^^xsd:duration", "true"),
    ]);
}

#[test]
fn a_date_time_with_no_zone_is_in_utc() {
    let time = |text: &str| format!("'2024-03-01T{text}'^^xsd:dateTime");
    for (a, operator, b, expected) in [
        ("10:00:00", "=", "10:00:00Z", "true"),
        ("10:00:00", "!=", "11:00:00+01:00", "false"),
        ("10:00:00", "!=", "10:00:00+01:00", "true"),
        ("10:00:01Z", ">", "10:00:00", "true"),
        ("10:00:00.0000001", ">", "10:00:00Z", "true"),
    ] {
        check(&[(&format!("{} {operator} {}", time(a), time(b)), expected)]);
    }
    let (local, zoned) = (time("10:00:00"), time("11:00:00+01:00"));
    let join = format!("VALUES ?a {{ {local} }} VALUES ?b {{ {zoned} }} FILTER(?a = ?b) ?r :n 7");
    let head = "PREFIX xsd: <http://www.w3.org/2001/XMLSchema#> SELECT (COUNT(*) AS ?n)";
    assert_eq!(reports(head, "ROWS 2 STEP 3", &join), "2:1");
}

#[test]
fn an_ill_typed_number_is_no_number_and_is_false() {
    check(&[
        ("isNumeric('127'^^xsd:byte)", "true"),
        ("isNumeric('1200'^^xsd:byte)", "false"),
        ("isNumeric(STRDT('0', xsd:positiveInteger))", "false"),
        ("'300'^^xsd:byte + 1", "UNDEF"),
        ("'300'^^xsd:byte = 300", "UNDEF"),
        ("'inf'^^xsd:double > 0", "UNDEF"),
        ("DATATYPE('300'^^xsd:byte) = xsd:byte", "true"),
        ("'300'^^xsd:byte", r#""300"^^<http://www.w3.org/2001/XMLSchema#byte>"#),
        ("!'300'^^xsd:byte", "true"),
        ("IF('abc'^^xsd:integer, 1, 2)", "2"),
        ("'yes'^^xsd:boolean || false", "false"),
        ("!'99999999999999999999'^^xsd:integer", "UNDEF"),
        ("!'abc'^^xsd:date", "UNDEF"),
    ]);
}

#[test]
fn a_labelled_blank_node_belongs_to_one_solution_at_one_instant() {
    check(&[("isBlank(BNODE('not a label!'))", "true"), ("BNODE(1)", "UNDEF")]);
    let head = "SELECT (COUNT(DISTINCT ?a) AS ?nodes)";
    for (pattern, expected) in [
        ("[] :n ?n BIND(BNODE('x') AS ?a)", "4:4"),
        ("?r :n ?n OPTIONAL { ?r :absent ?u } BIND(BNODE('x') AS ?a)", "4:4"),
        ("?r :n ?n BIND(BNODE('x') AS ?a) BIND(BNODE('x') AS ?b) FILTER(?a = ?b)", "4:4"),
        ("?r :n ?n BIND(BNODE('x') AS ?a) BIND(BNODE('y') AS ?b) FILTER(?a = ?b)", "4:0"),
        ("{ ?r :n 7 BIND(BNODE('x') AS ?a) } UNION { ?r :n 7 BIND(BNODE('x') AS ?a) }", "4:2"),
    ] {
        assert_eq!(reports(head, "ROWS 4 STEP 4", pattern), expected, "{pattern}");
    }
    let twice = reports("SELECT (BNODE('x') AS ?a)", "ROWS 4 STEP 2", ":meter :unit ?u");
    let nodes: Vec<_> = twice.split(' ').filter_map(|report| report.split_once(':')).collect();
    assert!(matches!(nodes[..], [(_, first), (_, second)] if first != second), "{twice}");
}

#[test]
fn booleans_have_an_order_and_iris_have_none() {
    let holds = |how: Comparison, a, b| how.apply(&a, &b);
    assert_eq!(holds(Comparison::Less, Value::Bool(false), Value::Bool(true)), Some(true));
    assert_eq!(holds(Comparison::LessOrEqual, Value::iri("urn:a"), Value::iri("urn:a")), None);
}

#[test]
fn chance_gives_values_of_the_right_shape() {
    let uuid = "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}";
    check(&[
        (&format!("REGEX(STRUUID(), '^{uuid}$')"), "true"),
        (&format!("isIRI(UUID()) && REGEX(STR(UUID()), '^urn:uuid:{uuid}$')"), "true"),
        ("RAND() >= 0 && RAND() < 1", "true"),
        ("isBlank(BNODE()) && STRUUID() != STRUUID()", "true"),
    ]);
}
