//! Results of functions, from the SPARQL and XPath specifications or worked out by hand.

use crate::examples::reports;

/// Each expression must give its value on both engines. UNDEF is an error.
fn check(table: &[(&str, &str)]) {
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
