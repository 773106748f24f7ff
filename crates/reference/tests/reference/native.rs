//! Holds each of Eywa's own operators and functions against Oxigraph's, on random arguments.

use eywa_model::{Column, Registered, Table, Time, Type, Value, XSD, all_registered};
use fastrand::Rng;
use oxrdf::Variable;
use spareval::QueryEvaluator;
use spargebra::{Query, SparqlParser};
use sparopt::algebra::{Expression, GraphPattern};

const VARIABLES: [&str; 4] = ["a", "b", "c", "d"];
const OPERATORS: &str = "?a+?b ?a-?b ?a*?b ?a/?b ?a=?b ?a<?b ?a<=?b ?a>?b ?a>=?b -?a +?a !?a";
const TEXTS: [&str; 22] = [
    "",
    "a",
    "b",
    "Abc a",
    "aßé日z",
    "ǅΣ",
    "en",
    "EN-gb",
    "en-",
    "*",
    "i",
    "a/b c~%",
    "1",
    "-07",
    "1.50",
    "1e3",
    "true",
    "2024-02-29",
    "2024-02-29T23:30:00Z",
    "12:00:00",
    "P1M",
    "(a|b)c?",
];

fn typed(text: &str, name: &str) -> Value {
    Value::typed(text, &format!("{XSD}{name}"))
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn number(random: &mut Rng) -> Value {
    let integer = match random.u8(..6) {
        0 => random.i64(..) >> random.u32(..64),
        1 => pick(random, &[i64::MIN, i64::MAX, 0, (1 << 24) + 1]),
        _ => random.i64(-6..7),
    };
    let double = integer as f64 / pick(random, &[1.0, 2.0, -2.0, 10.0, 3.0, 0.0]);
    match random.u8(..5) {
        0 | 1 => Value::Int(integer),
        2 => {
            Value::decimal(i128::from(integer) * 5 * 10i128.pow(pick(random, &[0, 9, 16, 17, 18])))
        }
        3 => Value::Float(double as f32),
        _ => Value::Double(double),
    }
}

fn string(random: &mut Rng) -> Value {
    match pick(random, &["", "", "", "en", "da"]) {
        "" => Value::string(pick(random, &TEXTS)),
        language => Value::tagged(pick(random, &TEXTS[..7]), language),
    }
}

fn on_calendar(random: &mut Rng) -> Value {
    let year = pick(random, &["2024", "2024", "2024", "1969", "0000", "-0001", "9999", "300000"]);
    let (month, day) = (pick(random, &["01", "02", "12"]), pick(random, &["01", "28", "31"]));
    let clock = pick(random, &["00:00:00", "01:00:00", "23:59:59.5", "10:30:07.0000001"]);
    let (text, name) = match random.u8(..14) {
        0 | 1 => (format!("{year}-{month}-{day}"), "date"),
        2 | 3 => (clock.to_owned(), "time"),
        4 => (year.to_owned(), "gYear"),
        5 => (format!("{year}-{month}"), "gYearMonth"),
        6 => (format!("--{month}"), "gMonth"),
        7 => (format!("--{month}-{day}"), "gMonthDay"),
        8 => (format!("---{day}"), "gDay"),
        9 => return Value::DateTime(Time(random.i64(..) >> random.u32(..20))),
        _ => (format!("{year}-{month}-{day}T{clock}"), "dateTime"),
    };
    typed(&(text + pick(random, &["Z", "Z", "", "+01:00", "-13:30"])), name)
}

fn duration(random: &mut Rng) -> Value {
    let lengths =
        ["PT0S", "PT1H", "PT5H30M", "P30D", "PT0.25S", "PT0.0000001S", "P1M", "P1Y2M", "P1M1D"];
    let text = format!("{}{}", pick(random, &["", "-"]), pick(random, &lengths));
    typed(&text, pick(random, &["duration", "dayTimeDuration", "yearMonthDuration"]))
}

fn other(random: &mut Rng) -> Value {
    match random.u8(..7) {
        0 => Value::iri(&format!("{XSD}{}", pick(random, &["integer", "date", "string"]))),
        1 => Value::Blank("b".into()),
        2 => Value::typed(pick(random, &["a", "b"]), "urn:unknown"),
        3 => typed(
            pick(random, &["x", "300", "99999999999999999999"]),
            pick(random, &["byte", "integer"]),
        ),
        _ => Value::Bool(random.bool()),
    }
}

/// Arguments mostly of the kinds that go together.
fn arguments(random: &mut Rng, count: usize) -> Vec<Value> {
    type Kind = fn(&mut Rng) -> Value;
    let small: Kind = |random| Value::Int(random.i64(-2..6));
    let kinds: [Kind; 5] = [number, string, on_calendar, duration, other];
    let first = pick(random, &kinds);
    let others = [first, first, first, duration, small, pick(random, &kinds)];
    let rest = pick(random, &others);
    (0..count).map(|index| if index == 0 { first(random) } else { rest(random) }).collect()
}

/// The cases in which Oxigraph departs from SPARQL, or makes another choice than docs/queries.md.
/// The worked examples in `functions.rs` check those.
fn departs(call: &str, arguments: &[Value], theirs: &Value) -> bool {
    let name = call.trim_start_matches('<').trim_start_matches(XSD).split(['(', '>']).next();
    let is_exact = |value: &Value| value.as_decimal().is_some();
    let is_ill_typed = |value: &Value| value.to_operand() != value.to_term();
    let has_zone = |value: &Value| {
        let text = value.text().unwrap();
        text.ends_with('Z') || text.ends_with("+01:00") || text.ends_with("-13:30")
    };
    match (if call.starts_with('?') { call } else { name.unwrap() }, arguments) {
        ("?a*?b" | "?a/?b", _) if arguments.iter().any(|own| own.as_seconds().is_some()) => true,
        ("?a*?b", [a, b]) => is_exact(a) && is_exact(b) && !theirs.is_bound(),
        ("?a/?b", [a, b]) => is_exact(a) && is_exact(b) && !matches!(b, Value::Int(-6..7)),
        ("?a<?b" | "?a<=?b" | "?a>?b" | "?a>=?b", [Value::Bool(a), Value::Bool(b)]) => a != b,
        ("?a=?b" | "?a<?b" | "?a<=?b" | "?a>?b" | "?a>=?b", [a, b]) => {
            let are_times = a.is_on_calendar() && a.datatype() == b.datatype();
            let may_differ = call == "?a=?b" || a.as_time().is_some();
            (call != "?a=?b" && !a.is_literal() && a == b)
                || (are_times && may_differ && has_zone(a) != has_zone(b))
        }
        ("!?a" | "DATATYPE", [a]) => is_ill_typed(a),
        ("ROUND", [a]) => !is_exact(a) && a.as_double().is_some_and(|a| a.fract() == -0.5),
        ("integer", [Value::Float(_) | Value::Double(_)]) => {
            arguments[0].as_double().unwrap().abs() > 100.0
        }
        ("decimal", [Value::Float(_) | Value::Double(_)]) => true,
        ("REPLACE", [_, pattern, ..]) => *pattern == Value::string(""),
        _ => false,
    }
}

/// `None` for a keyword that Eywa adds to SPARQL.
fn oxigraphs(call: &str) -> Option<Expression> {
    let query =
        SparqlParser::new().parse_query(&format!("SELECT * {{ BIND({call} AS ?x) }}")).ok()?;
    let Query::Select { pattern, .. } = query else { return None };
    let GraphPattern::Project { inner, .. } = (&pattern).into() else { return None };
    let GraphPattern::Extend { expression, .. } = *inner else { return None };
    Some(expression)
}

/// Each call as text, with how many arguments it has.
fn calls() -> Vec<(String, usize)> {
    let mut calls: Vec<_> =
        OPERATORS.split(' ').map(|call| (call.to_owned(), call.matches('?').count())).collect();
    for entry in all_registered() {
        let Registered::Function(function) = entry else { continue };
        let name = match function.name() {
            _ if function.is_volatile() || !function.is_native() => continue,
            iri if iri.contains(':') => format!("<{iri}>"),
            keyword => keyword.to_owned(),
        };
        // A function that Eywa adds to SPARQL has no counterpart.
        if !name.contains(XSD) && name.contains(':') {
            continue;
        }
        for count in function.arity().take_while(|count| *count <= VARIABLES.len()) {
            let list: Vec<_> = VARIABLES[..count].iter().map(|name| format!("?{name}")).collect();
            calls.push((format!("{name}({})", list.join(", ")), count));
        }
    }
    calls.retain(|(call, _)| oxigraphs(call).is_some());
    calls
}

/// `EYWA_FUZZ_ROUNDS` makes it a long run.
#[test]
fn native_functions_give_what_oxigraph_gives() {
    let rounds = std::env::var("EYWA_FUZZ_ROUNDS").map_or(1_500, |rounds| rounds.parse().unwrap());
    let table = Table::new("t", VARIABLES.map(|name| Column::new(name, Type::Any)));
    let (variables, evaluator) = (VARIABLES.map(Variable::new_unchecked), QueryEvaluator::new());
    let (calls, mut differences) = (calls(), Vec::new());
    assert!(calls.len() > 70, "only {} calls are compared", calls.len());
    for (call, count) in calls {
        let own = eywa_syntax::parse_expression(&call, &table).unwrap();
        let (expression, random) = (oxigraphs(&call).unwrap(), &mut Rng::with_seed(1));
        let (mut with_value, known) = (0, differences.len());
        for _ in 0..rounds * count.max(1) {
            let arguments = arguments(random, count);
            let terms = arguments.iter().filter_map(Value::to_operand);
            let theirs = evaluator.evaluate_expression(&expression, variables.iter().zip(terms));
            let theirs = Value::from(theirs.map(|term| Value::from_term(term.as_ref())));
            let ours = own.eval(&[&[Value::Null], &arguments[..]].concat(), Time::default());
            with_value += usize::from(ours.is_bound());
            if ours != theirs
                && !departs(&call, &arguments, &theirs)
                && differences.len() < known + 3
            {
                let arguments: Vec<_> = arguments.iter().map(Value::to_string).collect();
                differences.push(format!("{call} of {arguments:?} is {ours}, and not {theirs}"));
            }
        }
        assert!(with_value > 0, "no arguments were drawn that {call} takes");
    }
    assert!(differences.is_empty(), "{}", differences.join("\n").replace(XSD, "xsd:"));
}
