use crate::meter;
use eywa_model::{Time, Value};
use eywa_syntax::parse_expression;

#[test]
fn expressions_follow_sparqls_grammar() {
    let row = [Value::Int(0), Value::string("7,5"), Value::Int(12)];
    for (text, expected) in [
        ("?watts - 4 - 3", Value::Int(5)),
        ("?WATTS -1", Value::Int(11)),
        ("?watts +1*2", Value::Int(14)),
        ("?watts / 4e0 * 2", Value::Double(6.0)),
        ("xsd:double(STRBEFORE(?name, ',')) # a comment", Value::Double(7.0)),
        ("1<?watts && ?watts>2", Value::Bool(true)),
        ("IF (TRUE, CONCAT ('a', ?name), 0)", Value::string("a7,5")),
        ("?name + 1", Value::Null),
        ("NOW()", Value::DateTime(Time(9))),
    ] {
        assert_eq!(
            parse_expression(text, &meter()).unwrap().eval(&row, Time(9)),
            expected,
            "{text}"
        );
    }
}

#[test]
fn what_one_row_cannot_answer_is_refused() {
    for (text, expected) in [
        ("?wats", "the nearest is ?Watts"),
        ("EXISTS { ?a ?b ?c }", "cannot use EXISTS"),
        ("1 + RAND()", "cannot use RAND()"),
        ("STRUUID()", "cannot use STRUUID()"),
        ("BNODE(?name)", "cannot use BNODE()"),
        ("SUM(?watts)", "SUM cannot stand here"),
        ("1) FILTER(2", "unexpected `)`"),
        ("?watts +", "ends too soon"),
        ("", "not an expression"),
        (&format!("{}1{}", "(".repeat(500), ")".repeat(500)), "too deep"),
    ] {
        let error = parse_expression(text, &meter()).unwrap_err().to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}
