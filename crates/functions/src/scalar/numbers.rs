//! Functions of numbers. Each result has the type of its argument, or of the sum of two.

use super::Definition;
use crate::aggregate::product;
use crate::operators::remainder;
use eywa_data::{Value, decimal};

pub(super) fn functions() -> Vec<Definition> {
    vec![
        Definition::quick("ABS", absolute),
        Definition::quick("CEIL", ceiling),
        Definition::quick("FLOOR", floor),
        Definition::quick("ROUND", nearest).or(Definition::with_setting("ROUND", to_places)),
        Definition::with_setting("MOD", |divisor| {
            let divisor = divisor.clone();
            Some(move |value: &Value| remainder(value, &divisor))
        }),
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

/// ROUND to so many places after the point, or with a negative number before it.
fn to_places(places: &Value) -> Option<impl Fn(&Value) -> Option<Value> + use<>> {
    let Value::Int(places) = *places else { return None };
    let places = places.clamp(-400, 400) as i32;
    let power = libm::pow(10.0, places.abs().into());
    Some(move |value: &Value| match value {
        Value::Int(int) => to_multiple((*int).into(), -places)?.try_into().ok().map(Value::Int),
        Value::Float(float) => Some(Value::Float(round_at((*float).into(), places, power) as f32)),
        Value::Double(double) => Some(Value::Double(round_at(*double, places, power))),
        _ => to_multiple(value.as_units()?, 18 - places).map(Value::decimal),
    })
}

/// The nearest multiple of 10^`zeros`.
#[inline(always)]
fn to_multiple(number: i128, zeros: i32) -> Option<i128> {
    let Some(unit) = 10i128.checked_pow(zeros.max(0).unsigned_abs()) else { return Some(0) };
    let rest = number.rem_euclid(unit);
    if rest >= unit - rest { number.checked_add(unit - rest) } else { number.checked_sub(rest) }
}

/// As in XPath, a double's exact value decides: 2.675 is a little less than that, and goes down.
/// `power` is 10 to the size of `places`.
#[inline(always)]
fn round_at(number: f64, places: i32, power: f64) -> f64 {
    /// From here on a double has no fraction.
    const WHOLE: f64 = (1u64 << 52) as f64;
    let scaled = if places >= 0 { number * power } else { number / power };
    if scaled.is_nan() || scaled.abs() >= WHOLE {
        return number;
    }
    let was_raised = || match places >= 0 {
        true => product(number, power)[1] < 0.0,
        false => product(scaled, power)[0] - number + product(scaled, power)[1] > 0.0,
    };
    let is_half = scaled - scaled.floor() == 0.5;
    match if is_half && was_raised() { scaled.floor() } else { round(scaled) } {
        zero @ 0.0 => zero,
        whole if places >= 0 => whole / power,
        whole => whole * power,
    }
}
