//! Comparison and arithmetic of single values.

mod arithmetic;
mod comparison;
mod temporal;

pub use arithmetic::Arithmetic;
pub(crate) use arithmetic::{negate, plus, remainder};
pub use comparison::Comparison;
pub(crate) use comparison::equality_key;
pub(crate) use temporal::Temporal;

use eywa_data::Value;

/// Two numbers, promoted to their common type.
enum Numbers {
    Integers(i64, i64),
    /// In units of 10⁻¹⁸.
    Decimals(i128, i128),
    Floats(f32, f32),
    Doubles(f64, f64),
}

#[inline]
fn promote(a: &Value, b: &Value) -> Option<Numbers> {
    Some(match (a, b) {
        (Value::Int(a), Value::Int(b)) => Numbers::Integers(*a, *b),
        (Value::Double(_), _) | (_, Value::Double(_)) => {
            Numbers::Doubles(a.as_double()?, b.as_double()?)
        }
        (Value::Float(_), _) | (_, Value::Float(_)) => Numbers::Floats(as_float(a)?, as_float(b)?),
        _ => Numbers::Decimals(a.as_units()?, b.as_units()?),
    })
}

pub(crate) fn as_float(value: &Value) -> Option<f32> {
    match value {
        Value::Int(int) => Some(*int as f32),
        _ => value.as_double().map(|double| double as f32),
    }
}

/// Whether a sum of so many terms can be taken `count` times, and leave room to be added to others.
pub(crate) fn can_weigh(terms: i64, count: i64) -> bool {
    terms.checked_mul(count).is_some_and(|terms| terms.unsigned_abs() <= 1 << 48)
}
