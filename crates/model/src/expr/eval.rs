//! Evaluates an expression on one row.

use super::{Arithmetic, Builtin, Expr, Function, cast, operators};
use crate::{Time, Value};
use std::borrow::Cow;

impl Expr {
    /// The value on `row`, where `NOW()` is `now`.
    #[inline]
    pub fn eval(&self, row: &[Value], now: Time) -> Value {
        match self {
            Self::Const(value) => value.clone(),
            Self::Column(index) => row.get(*index).cloned().unwrap_or_default(),
            Self::Call(function, arguments) => call(function, arguments, row, now),
        }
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
    #[inline]
    pub fn holds(&self, row: &[Value], now: Time) -> bool {
        self.truth(row, now) == Some(true)
    }

    #[inline]
    fn truth(&self, row: &[Value], now: Time) -> Option<bool> {
        match self {
            Self::Call(function, arguments) => match (function, arguments.as_slice()) {
                (Function::Bound, [a]) => Some(a.peek(row, now).is_bound()),
                (Function::Compare(how), [a, b]) => how.apply(&a.peek(row, now), &b.peek(row, now)),
                _ => call(function, arguments, row, now).truth(),
            },
            _ => self.peek(row, now).truth(),
        }
    }
}

fn call(function: &Function, arguments: &[Expr], row: &[Value], now: Time) -> Value {
    let values = || arguments.iter().map(|argument| argument.peek(row, now));
    match (function, arguments) {
        (Function::Arithmetic(how), [a, b]) => how.apply(&a.peek(row, now), &b.peek(row, now)),
        (Function::Compare(how), [a, b]) => how.apply(&a.peek(row, now), &b.peek(row, now)).into(),
        (Function::And, _) => connective(false, arguments, row, now).into(),
        (Function::Or, _) => connective(true, arguments, row, now).into(),
        (Function::Not, [a]) => a.truth(row, now).map(|truth| !truth).into(),
        (Function::Bound, [a]) => a.peek(row, now).is_bound().into(),
        (Function::SameTerm, [a, b]) => {
            let (a, b) = (a.peek(row, now), b.peek(row, now));
            (a.is_bound() && b.is_bound()).then(|| a == b).into()
        }
        (Function::If, [condition, then, otherwise]) => match condition.truth(row, now) {
            Some(true) => then.eval(row, now),
            Some(false) => otherwise.eval(row, now),
            None => Value::Null,
        },
        (Function::Coalesce, _) => values().find(|v| v.is_bound()).map(Cow::into_owned).into(),
        (Function::Negate, [a]) => Arithmetic::negate(&a.peek(row, now)),
        (Function::Plus, [a]) => Arithmetic::plus(&a.peek(row, now)),
        (Function::Now, []) => Value::DateTime(now),
        (Function::Template(template), _) => template.fill(values()).into(),
        (Function::RowNode(origin), [position]) => match *position.peek(row, now) {
            Value::Int(position) => Value::Node { origin: *origin, position },
            _ => Value::Null,
        },
        (Function::RowId(origin), [position]) => match *position.peek(row, now) {
            Value::Int(position) => row_id(*origin, position),
            _ => Value::Null,
        },
        (Function::InSet(keys), [a]) => {
            keys.contains(std::slice::from_ref(&a.peek(row, now))).into()
        }
        (Function::InSet(keys), _) => {
            keys.contains(&values().map(Cow::into_owned).collect::<Vec<_>>()).into()
        }
        (Function::EqualityKey, [a]) => operators::equality_key(&a.peek(row, now)),
        (Function::Iri(base), [a]) => iri(&a.peek(row, now), base.as_deref()).into(),
        (Function::Matches(pattern), [a]) => pattern.matches(&a.peek(row, now)).into(),
        (Function::Replace(pattern), [a, b]) => {
            pattern.replace(&a.peek(row, now), &b.peek(row, now)).into()
        }
        (Function::Builtin(Builtin::BNode), [label, ..]) => match *label.peek(row, now) {
            Value::Str(_) => solution_node(values(), now),
            _ => Value::Null,
        },
        (Function::Builtin(builtin), [a]) => builtin.apply(&[&a.peek(row, now)]),
        (Function::Builtin(builtin), _) => {
            // Stops at once where the arguments are too long together, so that they never all exist.
            let mut memory = 0;
            let fits = |value: &Cow<'_, Value>| {
                memory += value.memory();
                memory <= Value::MAX_TEXT
            };
            let values: Vec<_> = values().take_while(fits).collect();
            if values.len() < arguments.len() {
                return Value::Null;
            }
            builtin.apply(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>())
        }
        (Function::Cast(datatype), [a]) => cast::cast(&a.peek(row, now), datatype),
        _ => Value::Null,
    }
}

/// `||` where `decisive` is true, `&&` where it is false: one decisive argument outweighs errors.
fn connective(decisive: bool, arguments: &[Expr], row: &[Value], now: Time) -> Option<bool> {
    let mut result = Some(!decisive);
    for argument in arguments {
        match argument.truth(row, now) {
            Some(truth) if truth == decisive => return Some(decisive),
            Some(_) => {}
            None => result = None,
        }
    }
    result
}

/// The node of `BNODE("label")`. After the label, the parser puts what tells the solution apart.
fn solution_node<'a>(arguments: impl Iterator<Item = Cow<'a, Value>>, now: Time) -> Value {
    let mut hasher = xxhash_rust::xxh3::Xxh3::with_seed(now.0 as u64);
    arguments.for_each(|value| hasher.update(format!("{value}\n").as_bytes()));
    let hash = hasher.digest128();
    Value::Node { origin: (hash >> 64) as u64, position: hash as i64 & i64::MAX }
}

/// In the layout of a UUID.
fn row_id(origin: u64, position: i64) -> Value {
    let hex = format!("{origin:016x}{position:016x}");
    let groups = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
    Value::string(&groups.join("-"))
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
