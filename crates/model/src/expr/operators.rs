//! Comparison and arithmetic. Numbers, strings and UTC times are done here, the rest by `spareval`.

use super::builtin::evaluate_slowly;
use super::decimal;
use crate::{Type, Value};
use oxsdatatypes::{Decimal, Float};
use serde::{Deserialize, Serialize};
use sparopt::algebra::Expression;
use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// Two numbers, promoted to their common type.
enum Numbers {
    Integers(i64, i64),
    Decimals(Decimal, Decimal),
    Floats(f32, f32),
    Doubles(f64, f64),
}

#[inline]
fn promote(a: &Value, b: &Value) -> Option<Numbers> {
    let float = |value: &Value| match value {
        Value::Float(float) => Some(*float),
        Value::Int(int) => Some(*int as f32),
        _ => value.as_decimal().map(|decimal| Float::from(decimal).into()),
    };
    Some(match (a, b) {
        (Value::Int(a), Value::Int(b)) => Numbers::Integers(*a, *b),
        (Value::Double(_), _) | (_, Value::Double(_)) => {
            Numbers::Doubles(a.as_double()?, b.as_double()?)
        }
        (Value::Float(_), _) | (_, Value::Float(_)) => Numbers::Floats(float(a)?, float(b)?),
        _ => Numbers::Decimals(a.as_decimal()?, b.as_decimal()?),
    })
}

impl Comparison {
    /// `None` is an error.
    #[inline]
    pub fn apply(self, a: &Value, b: &Value) -> Option<bool> {
        let ordering = match promote(a, b) {
            Some(Numbers::Integers(a, b)) => Some(a.cmp(&b)),
            Some(Numbers::Decimals(a, b)) => Some(a.cmp(&b)),
            Some(Numbers::Floats(a, b)) => a.partial_cmp(&b),
            Some(Numbers::Doubles(a, b)) => a.partial_cmp(&b),
            None => return self.apply_to_others(a, b),
        };
        match ordering {
            Some(ordering) => Some(self.admits(ordering)),
            None => self.apply_slowly(a, b),
        }
    }

    fn apply_to_others(self, a: &Value, b: &Value) -> Option<bool> {
        match (a, b) {
            (Value::Null, _) | (_, Value::Null) => None,
            (Value::Str(_), Value::Str(_))
            | (Value::DateTime(_), Value::DateTime(_))
            | (Value::Bool(_), Value::Bool(_)) => Some(self.admits(a.cmp(b))),
            _ if self != Self::Equal && !(a.is_literal() && b.is_literal()) => None,
            _ if a.is_on_calendar() && a.datatype() == b.datatype() => self.apply_to_times(a, b),
            (Value::Literal(_), _) | (_, Value::Literal(_)) => self.apply_slowly(a, b),
            _ if self == Self::Equal => Some(a == b),
            _ => self.apply_slowly(a, b),
        }
    }

    /// A `dateTime` with no zone is in UTC. Any other value with no zone may be in any zone, so XSD
    /// gives it no order against a zoned one that is within 14 hours. Then it is also unknown
    /// whether the two are equal, where `spareval` would say that they are not.
    fn apply_to_times(self, a: &Value, b: &Value) -> Option<bool> {
        let (a, b) = (&with_utc_as_default(a), &with_utc_as_default(b));
        let holds = self.apply_slowly(a, b)?;
        if self == Self::Equal && !holds {
            Self::Less.apply_slowly(a, b)?;
        }
        Some(holds)
    }

    #[inline]
    fn admits(self, ordering: Ordering) -> bool {
        match self {
            Self::Equal => ordering.is_eq(),
            Self::Less => ordering.is_lt(),
            Self::LessOrEqual => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::GreaterOrEqual => ordering.is_ge(),
        }
    }

    fn apply_slowly(self, a: &Value, b: &Value) -> Option<bool> {
        let operator = match self {
            Self::Equal => Expression::Equal,
            Self::Less => Expression::Less,
            Self::LessOrEqual => Expression::LessOrEqual,
            Self::Greater => Expression::Greater,
            Self::GreaterOrEqual => Expression::GreaterOrEqual,
        };
        binary_slowly(operator, a, b).truth()
    }

    /// The comparison that gives the same answer with its arguments swapped.
    #[must_use]
    pub fn mirrored(self) -> Self {
        match self {
            Self::Equal => Self::Equal,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }
}

impl Arithmetic {
    /// SPARQL's AVG of the terms of a sum.
    pub fn mean(sum: &crate::ExactSum) -> Value {
        match sum.terms() {
            0 => Value::Int(0),
            count => Self::Divide.apply(&sum.total(), &Value::Int(count)),
        }
    }

    #[inline]
    pub fn apply(self, a: &Value, b: &Value) -> Value {
        match promote(a, b) {
            Some(Numbers::Doubles(a, b)) => Value::Double(self.on_doubles(a, b)),
            // A double has more than twice the digits of a float, so rounding twice is harmless.
            Some(Numbers::Floats(a, b)) => Value::Float(self.on_doubles(a.into(), b.into()) as f32),
            Some(Numbers::Integers(a, b)) => match self {
                Self::Add => a.checked_add(b).map(Value::Int).into(),
                Self::Subtract => a.checked_sub(b).map(Value::Int).into(),
                Self::Multiply => a.checked_mul(b).map(Value::Int).into(),
                Self::Divide => decimal::divide_integers(a, b).into(),
            },
            Some(Numbers::Decimals(a, b)) => match self {
                Self::Add => a.checked_add(b).into(),
                Self::Subtract => a.checked_sub(b).into(),
                Self::Multiply => decimal::multiply(a, b).into(),
                Self::Divide => decimal::divide(a, b).into(),
            },
            None => {
                let operator = match self {
                    Self::Add => Expression::Add,
                    Self::Subtract => Expression::Subtract,
                    Self::Multiply => Expression::Multiply,
                    Self::Divide => Expression::Divide,
                };
                binary_slowly(operator, a, b)
            }
        }
    }

    #[inline]
    fn on_doubles(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
        }
    }

    pub(super) fn negate(value: &Value) -> Value {
        match value {
            Value::Int(int) => int.checked_neg().map(Value::Int).into(),
            Value::Double(double) => Value::Double(-double),
            _ => unary_slowly(Expression::UnaryMinus, value),
        }
    }

    pub(super) fn plus(value: &Value) -> Value {
        if value.is_numeric() { value.clone() } else { unary_slowly(Expression::UnaryPlus, value) }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
        }
    }
}

/// Puts a `dateTime` that has no zone in UTC, and leaves every other value as it is.
fn with_utc_as_default(value: &Value) -> Value {
    if let (Value::Literal(_), Some(_), Some(text)) = (value, value.as_time(), value.text())
        && let Some(in_utc) = Value::parse(&format!("{text}Z"), Type::DateTime)
    {
        return in_utc;
    }
    value.clone()
}

fn unary_slowly(operator: fn(Box<Expression>) -> Expression, value: &Value) -> Value {
    evaluate_slowly(&[value], |arguments| operator(arguments[0].clone().into()))
}

type Binary = fn(Box<Expression>, Box<Expression>) -> Expression;

fn binary_slowly(operator: Binary, a: &Value, b: &Value) -> Value {
    evaluate_slowly(&[a, b], |both| operator(both[0].clone().into(), both[1].clone().into()))
}

/// See [`Function::EqualityKey`](super::Function::EqualityKey).
pub(super) fn equality_key(value: &Value) -> Value {
    if let Some(number) = value.as_double() {
        // An integer can equal a float that it rounds to, and the two zeros are equal.
        return Value::Float(number as f32 + 0.0);
    }
    if let Some(time) = value.as_time() {
        return Value::DateTime(time);
    }
    match value {
        // Dates and durations have many spellings.
        Value::Literal(_) if value.language().is_none() => Value::Bool(true),
        _ => value.clone(),
    }
}
