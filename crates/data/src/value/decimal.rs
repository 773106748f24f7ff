//! Arithmetic on decimals, each given as its number of units of 10⁻¹⁸.
//!
//! Products and quotients are cut off after 18 places. Those of `oxsdatatypes` fail where a product
//! needs more places, and on many quotients. Dividing 128 bits is slow, but most decimals have few
//! places, and their trailing zeros can be taken off by a multiplication.

use ethnum::I256;

/// The units in one.
pub const ONE: i128 = 1_000_000_000_000_000_000;
const BILLION: i128 = 1_000_000_000;

/// `units` ÷ 10^`ZEROS`, if that leaves no remainder.
#[inline(always)]
pub(super) fn without_zeros<const ZEROS: u32>(units: i128) -> Option<i128> {
    // Multiplying by the inverse of an odd number modulo 2¹²⁸ takes its multiples to their
    // quotients. It is one to one, so it takes all other numbers past the greatest quotient.
    let (inverse, greatest) = const {
        let odd = 5u128.pow(ZEROS);
        let mut inverse = odd;
        while inverse.wrapping_mul(odd) != 1 {
            inverse = inverse.wrapping_mul(2u128.wrapping_sub(inverse.wrapping_mul(odd)));
        }
        (inverse, u128::MAX / odd)
    };
    let quotient = (units.unsigned_abs() >> ZEROS).wrapping_mul(inverse);
    let divides = units & ((1 << ZEROS) - 1) == 0 && quotient <= greatest;
    divides.then(|| if units < 0 { -quotient.cast_signed() } else { quotient.cast_signed() })
}

#[inline]
pub fn of_integer(integer: i64) -> i128 {
    i128::from(integer) * ONE
}

/// The whole part, and the units that remain. Both have the decimal's sign.
#[inline]
pub fn split(units: i128) -> (i128, i128) {
    let whole = match without_zeros::<9>(units).map(i64::try_from) {
        Some(Ok(billionths)) => (billionths / BILLION as i64).into(),
        _ => units / ONE,
    };
    (whole, units - whole * ONE)
}

#[inline]
pub fn multiply(a: i128, b: i128) -> Option<i128> {
    match (without_zeros::<9>(a), without_zeros::<9>(b)) {
        (Some(a), Some(b)) => product(a, b),
        (Some(a), None) => ratio(a, b, BILLION),
        (None, Some(b)) => ratio(a, b, BILLION),
        (None, None) => ratio(a, b, ONE),
    }
}

#[inline]
pub fn divide(a: i128, b: i128) -> Option<i128> {
    match (without_zeros::<18>(b), without_zeros::<9>(b)) {
        (Some(whole), _) => a.checked_div(whole),
        (_, Some(b)) => ratio(a, BILLION, b),
        _ => ratio(a, ONE, b),
    }
}

#[inline]
pub fn divide_integers(a: i64, b: i64) -> Option<i128> {
    of_integer(a).checked_div(b.into())
}

#[inline]
fn product(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

/// `a` × `b` ÷ `divisor`.
fn ratio(a: i128, b: i128, divisor: i128) -> Option<i128> {
    match product(a, b) {
        Some(product) => product.checked_div(divisor),
        None => (I256::new(a) * I256::new(b)).checked_div(I256::new(divisor))?.try_into().ok(),
    }
}

/// The double that `oxsdatatypes` gives: the digits without trailing zeros, over a power of ten.
#[inline]
pub fn to_double(units: i128) -> f64 {
    // While both are exact doubles, it does not matter how many zeros they keep.
    match without_zeros::<12>(units) {
        Some(millionths) if millionths.unsigned_abs() < 1 << 53 => millionths as i64 as f64 / 1e6,
        _ => long_to_double(units),
    }
}

fn long_to_double(units: i128) -> f64 {
    fn strip<const ZEROS: u32>((digits, places): (i128, u32)) -> (i128, u32) {
        match without_zeros::<ZEROS>(digits) {
            Some(fewer) if places >= ZEROS => (fewer, places - ZEROS),
            _ => (digits, places),
        }
    }
    let (digits, places) = strip::<1>(strip::<2>(strip::<4>(strip::<8>(strip::<16>((units, 18))))));
    digits as f64 / 10i64.pow(places) as f64
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use oxsdatatypes::{Decimal, Double};

    /// Of any size, and with any number of places.
    pub fn any_decimal(random: &mut fastrand::Rng) -> i128 {
        let digits = random.i128(..) >> random.u32(0..128);
        digits.checked_mul(10i128.pow(random.u32(0..20))).unwrap_or(digits)
    }

    #[test]
    fn the_short_ways_agree_with_wide_arithmetic() {
        let mut random = fastrand::Rng::with_seed(1);
        let wide = |a: i128, b: i128, c: i128| {
            (I256::new(a) * I256::new(b)).checked_div(I256::new(c))?.try_into().ok()
        };
        for _ in 0..50_000 {
            let (a, b) = (any_decimal(&mut random), any_decimal(&mut random));
            assert_eq!(multiply(a, b), wide(a, b, ONE), "{a} * {b}");
            assert_eq!(divide(a, b), wide(a, ONE, b), "{a} / {b}");
            assert_eq!(split(a), (a / ONE, a % ONE));
            let double = Double::from(Decimal::from_be_bytes(a.to_be_bytes()));
            assert_eq!(to_double(a).to_bits(), f64::from(double).to_bits(), "{a}");
        }
    }
}
