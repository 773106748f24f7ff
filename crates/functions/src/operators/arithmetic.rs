//! Arithmetic of numbers, times and durations. Overflow is an error.

use super::{Numbers, Temporal, promote};
use crate::scalar::to_decimal;
use eywa_data::{Duration, ExactSum, Time, Value, decimal};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Arithmetic {
    /// SPARQL's AVG of the terms of a sum.
    #[inline]
    pub fn mean(sum: &ExactSum) -> Value {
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
            Some(Numbers::Integers(a, b)) if self == Self::Divide => {
                decimal::divide_integers(a, b).map(Value::decimal).into()
            }
            Some(Numbers::Integers(a, b)) => self.on_integers(a, b).map(Value::Int).into(),
            Some(Numbers::Decimals(a, b)) => self.on_decimals(a, b).map(Value::decimal).into(),
            None => self.on_times(a, b).into(),
        }
    }

    #[inline(always)]
    pub(crate) fn on_doubles(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
        }
    }

    /// `None` also for a quotient, which is a decimal.
    #[inline(always)]
    pub(crate) fn on_integers(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => None,
        }
    }

    #[inline(always)]
    pub(crate) fn on_decimals(self, a: i128, b: i128) -> Option<i128> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => decimal::multiply(a, b),
            Self::Divide => decimal::divide(a, b),
        }
    }

    fn on_times(self, a: &Value, b: &Value) -> Option<Value> {
        let by_microseconds = || match (self, a, b) {
            (Self::Subtract, Value::DateTime(a), Value::DateTime(b)) => {
                Some(Duration(a.0.checked_sub(b.0)?).into())
            }
            (Self::Add | Self::Subtract, Value::DateTime(time), _) => {
                Some(Value::DateTime(Time(self.on_integers(time.0, b.as_duration()?.0)?)))
            }
            _ => None,
        };
        if matches!(self, Self::Multiply | Self::Divide) {
            return self.on_durations(a, b);
        }
        by_microseconds().or_else(|| Temporal::of(a)?.apply(self, Temporal::of(b)?)?.into_value())
    }

    /// A `dayTimeDuration` times a number, or divided by a number or by another.
    fn on_durations(self, a: &Value, b: &Value) -> Option<Value> {
        let scaled = |seconds: i128, number: &Value| {
            let factor = number.as_units().or_else(|| to_decimal(number)?.as_units());
            Value::of_seconds(self.on_decimals(seconds, factor.filter(|_| number.is_numeric())?)?)
        };
        match (self, a.as_seconds(), b.as_seconds()) {
            (Self::Divide, Some(a), Some(b)) => decimal::divide(a, b).map(Value::decimal),
            (_, Some(seconds), None) => scaled(seconds, b),
            (Self::Multiply, None, Some(seconds)) => scaled(seconds, a),
            _ => None,
        }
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

#[inline]
pub(crate) fn negate(value: &Value) -> Option<Value> {
    match value {
        Value::Int(int) => int.checked_neg().map(Value::Int),
        Value::Decimal(_) => value.as_units()?.checked_neg().map(Value::decimal),
        Value::Float(float) => Some(Value::Float(-float)),
        Value::Double(double) => Some(Value::Double(-double)),
        _ => Temporal::of(value)?.negated()?.into_value(),
    }
}

/// The unary plus.
pub(crate) fn plus(value: &Value) -> Option<Value> {
    let is_duration = || Temporal::of(value).and_then(Temporal::duration).is_some();
    (value.is_numeric() || is_duration()).then(|| value.clone())
}

/// What is left of `a` after whole multiples of `b`, with the sign of `a`.
#[inline(always)]
pub(crate) fn remainder(a: &Value, b: &Value) -> Option<Value> {
    match promote(a, b)? {
        Numbers::Integers(a, b) => (b != 0).then(|| Value::Int(a.wrapping_rem(b))),
        Numbers::Decimals(a, b) => (b != 0).then(|| Value::decimal(a.wrapping_rem(b))),
        Numbers::Floats(a, b) => Some(Value::Float(a % b)),
        Numbers::Doubles(a, b) => Some(Value::Double(a % b)),
    }
}
