//! Products and quotients of decimals, cut off after 18 places.
//!
//! Those of `oxsdatatypes` fail where a product needs more places, and on many quotients.

use ethnum::I256;
use oxsdatatypes::Decimal;

/// A [`Decimal`] counts in units of this part of one.
const SCALE: i128 = 1_000_000_000_000_000_000;

pub(super) fn multiply(a: Decimal, b: Decimal) -> Option<Decimal> {
    ratio(units(a), units(b), SCALE)
}

pub(super) fn divide(a: Decimal, b: Decimal) -> Option<Decimal> {
    match (units(a), units(b)) {
        (a, b) if b % SCALE == 0 => ratio(a, 1, b / SCALE),
        (a, b) => ratio(a, SCALE, b),
    }
}

pub(super) fn divide_integers(a: i64, b: i64) -> Option<Decimal> {
    (i128::from(a) * SCALE).checked_div(b.into()).map(of_units)
}

/// The decimal of `a` × `b` ÷ `divisor` units.
fn ratio(a: i128, b: i128, divisor: i128) -> Option<Decimal> {
    let quotient = match a.checked_mul(b) {
        Some(product) => product.checked_div(divisor),
        None => (I256::new(a) * I256::new(b)).checked_div(I256::new(divisor))?.try_into().ok(),
    };
    quotient.map(of_units)
}

fn units(decimal: Decimal) -> i128 {
    i128::from_be_bytes(decimal.to_be_bytes())
}

fn of_units(units: i128) -> Decimal {
    Decimal::from_be_bytes(units.to_be_bytes())
}
