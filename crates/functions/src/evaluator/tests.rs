use super::*;
use crate::{Comparison, Function, NamedFunction, Pattern, Registered, Template};
use eywa_data::{Cells, Dictionary, Type, XSD};
use fastrand::Rng;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const KINDS: u8 = 9;
const WIDTH: usize = 4;

fn any_value(random: &mut Rng, kind: u8) -> Value {
    let small = random.i64(-3..4);
    let integer = if random.u8(..8) == 0 { i64::MAX - small.abs() } else { small };
    let typed = |text: &str, name: &str| Value::typed(text, &format!("{XSD}{name}"));
    match kind {
        0 => Value::Int(integer),
        1 => Value::decimal(i128::from(integer) * 500_000_000_000_000_000),
        2 => Value::Double(small as f64 / random.i64(0..4) as f64),
        3 => Value::DateTime(Time(integer.saturating_mul(1_000_000))),
        4 => Value::Bool(small > 0),
        5 => Value::string(random.choice(["", "a", "Ab c", "1", "2.5"]).unwrap()),
        6 => typed(
            &format!("PT{}S", small.abs()),
            random.choice(["duration", "dayTimeDuration"]).unwrap(),
        ),
        7 => Value::Node { origin: random.u64(..2), position: small },
        _ => {
            let others =
                [Value::iri("urn:x:1"), Value::Float(0.5), Value::tagged("a", "en"), Value::Null];
            random.choice(others).unwrap()
        }
    }
}

/// Of one type or of several, in any form, and with or without cells that have no value.
pub(crate) fn any_column(random: &mut Rng, len: usize) -> Vector {
    let (kind, is_mixed, has_nulls) = (random.u8(..KINDS), random.u8(..6) == 0, random.bool());
    let is_coded = random.u8(..4) == 0;
    let values = (0..len).map(|_| match random.u8(..KINDS) {
        0 if has_nulls => Value::Null,
        other if is_mixed => any_value(random, other),
        _ => any_value(random, kind),
    });
    if !is_coded && kind == 5 && !is_mixed {
        let mut texts = eywa_data::TextBuilder::default();
        values.for_each(|value| match &value {
            Value::Str(text) => texts.push(eywa_data::TextKind::Str, text),
            _ => texts.push_value(value),
        });
        return texts.finish();
    } else if !is_coded {
        return values.collect();
    }
    let dictionary = Dictionary::new();
    let codes = values.map(|value| dictionary.push(value)).collect();
    Cells::Coded(dictionary, codes).into()
}

fn any_function(random: &mut Rng, named: &[NamedFunction]) -> (Function, usize) {
    use {crate::Arithmetic::*, Comparison::*, Function::*};
    let template = Arc::new(crate::Template {
        prefix: "urn:x:".into(),
        holes: vec![(Type::Integer, String::new())],
    });
    let pattern = Arc::new(Pattern::of_values(&Value::string("a|1"), None).unwrap());
    let keys = (0..KINDS).map(|kind| vec![any_value(random, kind)]).collect();
    let unary = [
        Not,
        Bound,
        Negate,
        Plus,
        EqualityKey,
        RowNode(1),
        RowId(1),
        Iri(None),
        InSet(Arc::new(keys)),
    ];
    let of_text = [Template(template.clone()), TemplateCell(template, 0), Matches(pattern.clone())];
    match random.u8(..10) {
        0 | 1 => (
            Function::Arithmetic(
                random.choice([Add, Subtract, Subtract, Multiply, Divide]).unwrap(),
            ),
            2,
        ),
        2 | 3 => (
            Compare(random.choice([Equal, Less, LessOrEqual, Greater, GreaterOrEqual]).unwrap()),
            2,
        ),
        4 => (random.choice([And, Or, Coalesce]).unwrap(), random.usize(..4)),
        5 => random
            .choice([(If, 3), (SameTerm, 2), (Weighted, 2), (Replace(pattern), 2), (Now, 0)])
            .unwrap(),
        6 => (random.choice(unary).unwrap(), 1),
        7 => (random.choice(of_text).unwrap(), 1),
        _ => {
            let function = random.choice(named).unwrap();
            let count = random.usize(*function.arity().start()..=4.min(*function.arity().end()));
            (Named(function.clone()), count)
        }
    }
}

fn any_expr(random: &mut Rng, named: &[NamedFunction], depth: u8) -> Expr {
    match random.u8(..KINDS) {
        _ if depth > 0 => {
            let (function, count) = any_function(random, named);
            let argument = |_| {
                let depth = random.u8(..depth);
                any_expr(random, named, depth)
            };
            Expr::Call(function, (0..count).map(argument).collect())
        }
        kind if random.u8(..3) == 0 => Expr::Const(any_value(random, kind)),
        _ => Expr::Column(random.usize(..WIDTH)),
    }
}

#[test]
fn columns_give_what_rows_give() {
    let steady = |entry| match entry {
        Registered::Function(function) if !function.is_volatile() && function.is_native() => {
            Some(function)
        }
        _ => None,
    };
    let named: Vec<_> = crate::all_registered().into_iter().filter_map(steady).collect();
    for seed in 0..12_000 {
        let random = &mut Rng::with_seed(seed);
        let exprs = [3, 1].map(|depth| any_expr(random, &named, depth));
        let (mut evaluators, mut filter) =
            (exprs.each_ref().map(Evaluator::new), Filter::new(&exprs));
        let mut pool = Columns::default();
        for batch in 0..3 {
            // The second batch shares the dictionaries of the first.
            if batch != 1 {
                pool = Columns::from_vectors(6, (0..WIDTH).map(|_| any_column(random, 6)));
            }
            let picks: Vec<_> = (0..random.usize(..8)).map(|_| random.u32(..6)).collect();
            let (rows, now) =
                (pool.take(&picks), Vec::from_iter(picks.iter().map(|pick| Time((*pick).into()))));
            for (expr, evaluator) in exprs.iter().zip(&mut evaluators) {
                let expected: Vector =
                    rows.iter().zip(&now).map(|(row, now)| expr.eval(&row, *now)).collect();
                assert_eq!(
                    *evaluator.eval(&rows, &now),
                    expected,
                    "seed {seed}: {expr:?} on {rows:?}"
                );
            }
            let all = || Vec::from_iter(0..rows.len() as u32);
            let holds = |row: &u32| {
                exprs.iter().all(|expr| expr.holds(&rows.row(*row as usize), now[*row as usize]))
            };
            let expected: Vec<_> = all().into_iter().filter(holds).collect();
            assert_eq!(filter.passing(&rows, &now).unwrap_or_else(all), expected, "seed {seed}");
        }
    }
}

fn integers(values: impl Iterator<Item = i64>) -> Columns {
    let list: Vec<_> = values.collect();
    Columns::from_vectors(list.len(), [Vector::from(Cells::Int(list))])
}

#[test]
fn a_function_of_values_that_repeat_is_called_once_for_each() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let counted = |arguments: &[&Value]| {
        CALLS.fetch_add(1, Relaxed);
        Some(arguments[0].clone())
    };
    crate::register_function("urn:test:counted", 1..=1, counted).unwrap();
    let template =
        Template { prefix: "urn:x:".into(), holes: vec![(Type::Integer, String::new())] };
    let iri = Expr::call(Function::Template(template.into()), [Expr::Column(0)]);
    let counted = Function::Named(NamedFunction::find("urn:test:counted").unwrap());
    let mut evaluator = Evaluator::new(&Expr::call(counted, [iri]));
    for _ in 0..3 {
        let iris = evaluator.eval(&integers((0..100).map(|row| row % 5)), &[]);
        assert!(matches!(iris.cells(), Cells::Coded(..)));
        assert_eq!(iris.get(7), Value::iri("urn:x:2"));
    }
    assert_eq!(CALLS.load(Relaxed), 5);
}

#[test]
fn values_that_never_repeat_are_not_remembered_for_long() {
    let string = Function::Named(NamedFunction::find("STR").unwrap());
    let mut evaluator = Evaluator::new(&Expr::call(string, [Expr::Column(0)]));
    let batches =
        (0..6).map(|batch| evaluator.eval(&integers(batch * 4096..(batch + 1) * 4096), &[]));
    let last = batches.reduce(|_, next| next).unwrap();
    assert!(matches!(last.cells(), Cells::Text(_)));
    assert_eq!(last.get(0), Value::string("20480"));
}

#[test]
fn a_batch_whose_text_would_be_huge_is_evaluated_by_row() {
    let call = |name, arguments: Vec<Expr>| {
        Expr::call(Function::Named(NamedFunction::find(name).unwrap()), arguments)
    };
    let long = Expr::Const(Value::string(&"x".repeat(1 << 20)));
    let length =
        call("STRLEN", vec![call("CONCAT", vec![long, call("STR", vec![Expr::Column(0)])])]);
    let rows = integers(0..20);
    assert_eq!(Evaluator::new(&length).eval(&rows, &[]).get(19), Value::Int((1 << 20) + 2));
    let is_longer = Expr::call(
        Function::Compare(Comparison::Greater),
        [length, Expr::Const(Value::Int((1 << 20) + 1))],
    );
    assert_eq!(Filter::new(&[is_longer]).passing(&rows, &[]), Some((10..20).collect()));
}
