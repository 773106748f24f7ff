//! Evaluates an expression on one row. This says what each function means: the [`Evaluator`] gives
//! the same for many rows, sooner.
//!
//! [`Evaluator`]: crate::Evaluator

use super::{Expr, Function};
use crate::operators::{equality_key, negate, plus};
use crate::scalar::StringLiteral;
use crate::scalar::uuid_layout;
use eywa_data::{ExactSum, Time, Value};
use std::borrow::Cow;

impl Expr {
    /// The value on `row`, where `NOW()` is `now`.
    pub fn eval(&self, row: &[Value], now: Time) -> Value {
        self.peek(row, now).into_owned()
    }

    /// As [`eval`](Self::eval), but a cell or a constant is not copied.
    #[inline]
    pub fn peek<'a>(&'a self, row: &'a [Value], now: Time) -> Cow<'a, Value> {
        match self {
            Self::Const(value) => Cow::Borrowed(value),
            Self::Column(index) => Cow::Borrowed(row.get(*index).unwrap_or(&Value::Null)),
            Self::Call(function, arguments) => Cow::Owned(call(function, arguments, row, now)),
        }
    }

    /// Whether `row` passes this as a FILTER.
    pub fn holds(&self, row: &[Value], now: Time) -> bool {
        self.peek(row, now).truth() == Some(true)
    }
}

fn call(function: &Function, arguments: &[Expr], row: &[Value], now: Time) -> Value {
    let mut values = arguments.iter().map(|argument| argument.peek(row, now));
    match (function, arguments) {
        (Function::And, _) => connective(false, values).into(),
        (Function::Or, _) => connective(true, values).into(),
        (Function::If, [condition, then, otherwise]) => match condition.peek(row, now).truth() {
            Some(true) => then.eval(row, now),
            Some(false) => otherwise.eval(row, now),
            None => Value::Null,
        },
        (Function::Coalesce, _) => values.find(|v| v.is_bound()).map(Cow::into_owned).into(),
        (_, [a]) => function.apply(&[&a.peek(row, now)], now),
        (_, [a, b]) => function.apply(&[&a.peek(row, now), &b.peek(row, now)], now),
        _ => {
            // Stops at once where the arguments are too long together, so that they never all exist.
            let mut memory = 0;
            let fits = |value: &Cow<'_, Value>| {
                memory += value.memory();
                memory <= Value::MAX_TEXT || !matches!(function, Function::Named(_))
            };
            let values: Vec<_> = values.take_while(fits).collect();
            if values.len() < arguments.len() {
                return Value::Null;
            }
            function.apply(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>(), now)
        }
    }
}

impl Function {
    /// The value of a function that evaluates all its arguments. Those that choose among their
    /// arguments do not come here.
    pub(crate) fn apply(&self, arguments: &[&Value], now: Time) -> Value {
        match (self, arguments) {
            (Self::Named(function), _) => function.apply(arguments),
            (Self::Arithmetic(how), [a, b]) => how.apply(a, b),
            (Self::Compare(how), [a, b]) => how.apply(a, b).into(),
            (Self::Not, [a]) => a.truth().map(|truth| !truth).into(),
            (Self::Bound, [a]) => a.is_bound().into(),
            (Self::SameTerm, [a, b]) => (a.is_bound() && b.is_bound()).then(|| a == b).into(),
            (Self::Negate, [a]) => negate(a).into(),
            (Self::Plus, [a]) => plus(a).into(),
            (Self::Now, []) => Value::DateTime(now),
            (Self::Iri(base), [a]) => iri(a, base.as_deref()).into(),
            (Self::Matches(pattern), [a]) => {
                StringLiteral::of(a).and_then(|a| pattern.matches(a)).into()
            }
            (Self::Replace(pattern), [a, b]) => {
                StringLiteral::of(a).and_then(|a| pattern.replace(a, b)).into()
            }
            (Self::LabelledNode, [Value::Str(_), ..]) => labelled_node(arguments, now),
            (Self::Template(template), _) => template.fill(arguments.iter().copied()).into(),
            (Self::TemplateCell(template, hole), [Value::Iri(iri)]) => {
                template.cells_of(iri).and_then(|cells| cells.into_iter().nth(*hole)).into()
            }
            (Self::RowNode(origin), [Value::Int(position)]) => {
                Value::Node { origin: *origin, position: *position }
            }
            (Self::RowId(origin), [Value::Int(position)]) => {
                let bits = u128::from(*origin) << 64 | u128::from(position.cast_unsigned());
                Value::string(&uuid_layout(bits))
            }
            (Self::ValueNode(origin), [a]) => a
                .text()
                .map(|text| {
                    node_of_hash(xxhash_rust::xxh3::xxh3_128_with_seed(text.as_bytes(), *origin))
                })
                .into(),
            (Self::InSet(keys), _) => keys.contains(arguments).into(),
            (Self::EqualityKey, [a]) => equality_key(a),
            (Self::Weighted, [term, Value::Int(count)]) => {
                let terms = if let Value::Sum(partial) = term { partial.terms() } else { 1 };
                let mut sum = ExactSum::default();
                sum.add(term, *count);
                crate::operators::can_weigh(terms, *count).then(|| Value::Sum(sum.into())).into()
            }
            _ => Value::Null,
        }
    }
}

/// `||` where `decisive` is true, `&&` where it is false: one decisive argument outweighs errors.
fn connective<'a>(decisive: bool, values: impl Iterator<Item = Cow<'a, Value>>) -> Option<bool> {
    let mut result = Some(!decisive);
    for value in values {
        match value.truth() {
            Some(truth) if truth == decisive => return Some(decisive),
            Some(_) => {}
            None => result = None,
        }
    }
    result
}

fn labelled_node(arguments: &[&Value], now: Time) -> Value {
    let mut hasher = xxhash_rust::xxh3::Xxh3::with_seed(now.0 as u64);
    arguments.iter().for_each(|value| hasher.update(format!("{value}\n").as_bytes()));
    node_of_hash(hasher.digest128())
}

fn node_of_hash(hash: u128) -> Value {
    Value::Node { origin: (hash >> 64) as u64, position: hash as i64 & i64::MAX }
}

fn iri(value: &Value, base: Option<&str>) -> Option<Value> {
    match (value, base) {
        (Value::Iri(_), _) => Some(value.clone()),
        (Value::Str(text), Some(base)) => {
            Some(Value::iri(oxiri::Iri::parse(base).ok()?.resolve(text).ok()?.as_str()))
        }
        (Value::Str(text), None) => {
            oxiri::Iri::parse(&**text).ok().map(|_| Value::Iri(text.clone()))
        }
        _ => None,
    }
}
