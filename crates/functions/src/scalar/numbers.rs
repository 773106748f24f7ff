//! Functions of numbers. Each result has the type of its argument.

use super::Definition;
use eywa_data::{Value, decimal};

pub(super) fn functions() -> Vec<Definition> {
    vec![
        Definition::quick("ABS", absolute),
        Definition::quick("CEIL", ceiling),
        Definition::quick("FLOOR", floor),
        Definition::quick("ROUND", nearest),
    ]
}

#[inline(always)]
fn absolute(value: &Value) -> Option<Value> {
    match value {
        Value::Int(int) => int.checked_abs().map(Value::Int),
        Value::Float(float) => Some(Value::Float(float.abs())),
        Value::Double(double) => Some(Value::Double(double.abs())),
        _ => value.as_units()?.checked_abs().map(Value::decimal),
    }
}

#[inline(always)]
fn ceiling(value: &Value) -> Option<Value> {
    whole(value, f64::ceil, decimal::ONE - 1)
}

#[inline(always)]
fn floor(value: &Value) -> Option<Value> {
    whole(value, f64::floor, 0)
}

#[inline(always)]
fn nearest(value: &Value) -> Option<Value> {
    whole(value, round, decimal::ONE / 2)
}

/// A whole number near `value`. A decimal is raised by `raise` units, and then rounded down.
#[inline(always)]
fn whole(value: &Value, of_double: impl Fn(f64) -> f64, raise: i128) -> Option<Value> {
    match value {
        Value::Int(int) => Some(Value::Int(*int)),
        Value::Float(float) => Some(Value::Float(of_double((*float).into()) as f32)),
        Value::Double(double) => Some(Value::Double(of_double(*double))),
        _ => {
            let (whole, fraction) = decimal::split(value.as_units()?);
            let carry =
                i128::from(fraction + raise >= decimal::ONE) - i128::from(fraction + raise < 0);
            (whole + carry).checked_mul(decimal::ONE).map(Value::decimal)
        }
    }
}

/// A half goes up, also below zero.
fn round(number: f64) -> f64 {
    if number - number.floor() == 0.5 { number.ceil() } else { number.round() }
}
