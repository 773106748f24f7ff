//! A sum that never rounds until it is read, so terms can come and go in any order.
//!
//! A double is an integer times a power of two. It is added, as that integer, to the limb for its
//! power. Limbs are 32 binary places apart and 128 bits wide, so no carry is needed until the end.

use super::Value;
use oxsdatatypes::Decimal;
use serde::{Deserialize, Serialize};

/// [`Decimal`] counts in units of this part of one.
const SCALE: i128 = 1_000_000_000_000_000_000;
/// The power of two that the lowest bit of limb 0 stands for: that of the least double.
const LEAST_EXPONENT: i32 = -1074;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ExactSum {
    /// How many terms there are of each [`Kind`].
    counts: [i64; 8],
    /// The integers, and the whole parts of the decimals.
    whole: i128,
    fraction: i128,
    /// The finite floats and doubles, by limb number in ascending order.
    limbs: Vec<(u8, i128)>,
}

#[derive(Clone, Copy)]
enum Kind {
    Any,
    NotNumeric,
    Decimal,
    Float,
    Double,
    NaN,
    Infinity,
    NegativeInfinity,
}

impl ExactSum {
    /// Adds `value` `count` times, or takes it away. A partial sum is merged.
    #[inline]
    pub fn add(&mut self, value: &Value, count: i64) {
        match value {
            Value::Int(int) => add_times(&mut self.whole, (*int).into(), count),
            Value::Double(double) => self.add_double(*double, Kind::Double, count),
            Value::Float(float) => self.add_double((*float).into(), Kind::Float, count),
            Value::Decimal(bytes) => {
                let (whole, fraction) = split_decimal(Decimal::from_be_bytes(*bytes));
                add_times(&mut self.whole, whole, count);
                add_times(&mut self.fraction, fraction, count);
                self.tally(Kind::Decimal, count);
            }
            Value::Sum(partial) => return self.merge(partial, count),
            _ => self.tally(Kind::NotNumeric, count),
        }
        self.tally(Kind::Any, count);
    }

    /// SPARQL's SUM: the exact sum, rounded once, in the widest type among the terms.
    pub fn total(&self) -> Value {
        if self.has(Kind::NotNumeric) {
            Value::Null
        } else if self.has(Kind::Double) {
            Value::Double(self.to_double())
        } else if self.has(Kind::Float) {
            Value::Float(self.to_double() as f32)
        } else if self.has(Kind::Decimal) {
            self.to_decimal().into()
        } else {
            self.whole.try_into().map_or(Value::Null, Value::Int)
        }
    }

    /// How many terms it has.
    pub fn terms(&self) -> i64 {
        self.counts[Kind::Any as usize]
    }

    fn has(&self, kind: Kind) -> bool {
        self.counts[kind as usize] != 0
    }

    #[inline]
    fn tally(&mut self, kind: Kind, count: i64) {
        self.counts[kind as usize] = self.counts[kind as usize].wrapping_add(count);
    }

    fn merge(&mut self, partial: &Self, count: i64) {
        for (own, added) in self.counts.iter_mut().zip(partial.counts) {
            *own = own.wrapping_add(added.wrapping_mul(count));
        }
        add_times(&mut self.whole, partial.whole, count);
        add_times(&mut self.fraction, partial.fraction, count);
        for &(number, limb) in &partial.limbs {
            add_times(self.limb(number), limb, count);
        }
    }

    #[inline]
    fn limb(&mut self, number: u8) -> &mut i128 {
        let index = self.limbs.iter().position(|(own, _)| *own >= number);
        let index = index.unwrap_or(self.limbs.len());
        if self.limbs.get(index).is_none_or(|(own, _)| *own != number) {
            self.limbs.insert(index, (number, 0));
        }
        &mut self.limbs[index].1
    }

    fn add_double(&mut self, double: f64, kind: Kind, count: i64) {
        self.tally(kind, count);
        if double.is_nan() {
            self.tally(Kind::NaN, count);
        } else if double.is_infinite() {
            self.tally(if double > 0.0 { Kind::Infinity } else { Kind::NegativeInfinity }, count);
        } else if double != 0.0 {
            let (biased, bits) = ((double.to_bits() >> 52) & 0x7ff, double.to_bits() % (1 << 52));
            let (mantissa, place) =
                if biased == 0 { (bits, 0) } else { (bits | 1 << 52, biased - 1) };
            let magnitude = i128::from(mantissa) << (place % 32);
            let signed = if double < 0.0 { -magnitude } else { magnitude };
            add_times(self.limb((place / 32) as u8), signed, count);
        }
    }

    fn to_decimal(&self) -> Option<Decimal> {
        let scaled = self.whole.checked_mul(SCALE)?.checked_add(self.fraction)?;
        Some(Decimal::from_be_bytes(scaled.to_be_bytes()))
    }

    fn to_double(&self) -> f64 {
        match (self.has(Kind::NaN), self.has(Kind::Infinity), self.has(Kind::NegativeInfinity)) {
            (true, _, _) | (_, true, true) => return f64::NAN,
            (_, true, _) => return f64::INFINITY,
            (_, _, true) => return f64::NEG_INFINITY,
            _ => {}
        }
        if self.whole == 0 && self.fraction == 0 {
            return round(&self.limbs);
        }
        let promoted = Value::from(self.to_decimal()).as_double().unwrap_or(self.whole as f64);
        let mut all = self.clone();
        all.add_double(promoted, Kind::Double, 1);
        round(&all.limbs)
    }
}

/// Wraps, so that whatever was added can be taken away again.
#[inline]
fn add_times(total: &mut i128, term: i128, count: i64) {
    *total = total.wrapping_add(term.wrapping_mul(count.into()));
}

/// The whole part, and the rest in units of 1/`SCALE`.
pub(super) fn split_decimal(decimal: Decimal) -> (i128, i128) {
    let scaled = i128::from_be_bytes(decimal.to_be_bytes());
    (scaled / SCALE, scaled % SCALE)
}

/// The double that is nearest to the sum of the limbs.
fn round(limbs: &[(u8, i128)]) -> f64 {
    let Some(lowest) = limbs.iter().map(|(number, _)| *number).min() else { return 0.0 };
    let (mut digits, mut sign) = (digits(limbs, lowest, 1), 1.0);
    if digits.is_none() {
        (digits, sign) = (self::digits(limbs, lowest, -1), -1.0);
    }
    let digits = digits.unwrap_or_default();
    let Some(top) = digits.iter().rposition(|digit| *digit != 0) else { return 0.0 };
    // Four digits hold more than a double does. Those below can only break a tie.
    let first = top.saturating_sub(3);
    let leading =
        digits[first..=top].iter().rev().fold(0, |sum, &digit| sum << 32 | u128::from(digit));
    let sticky = u128::from(digits[..first].iter().any(|digit| *digit != 0));
    let exponent = LEAST_EXPONENT + 32 * (i32::from(lowest) + first as i32);
    // In two halves, since the power alone may be out of range.
    let power = |exponent: i32| f64::from_bits(((exponent.min(1024) + 1023) as u64) << 52);
    sign * (leading | sticky) as f64 * power(exponent / 2) * power(exponent - exponent / 2)
}

/// The digits in base 2³² of `sign` times the sum, least first. `None` if that is negative.
fn digits(limbs: &[(u8, i128)], lowest: u8, sign: i128) -> Option<Vec<u32>> {
    let highest = limbs.iter().map(|(number, _)| *number).max()?;
    let mut carry = 0i128;
    let digits = (u32::from(lowest)..=u32::from(highest) + 4).map(|place| {
        let here = limbs.iter().find(|(number, _)| u32::from(*number) == place);
        carry = carry.wrapping_add(here.map_or(0, |(_, limb)| limb.wrapping_mul(sign)));
        let digit = carry as u32;
        carry >>= 32;
        digit
    });
    let digits = digits.collect();
    (carry == 0).then_some(digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[(f64, i64)]) -> Value {
        let mut sum = ExactSum::default();
        terms.iter().for_each(|&(term, count)| sum.add(&Value::Double(term), count));
        sum.total()
    }

    #[test]
    fn a_spike_that_leaves_takes_nothing_with_it() {
        assert_eq!(sum(&[(1e300, 1), (0.1, 1), (1e300, -1)]), Value::Double(0.1));
        assert_eq!(sum(&[(f64::NAN, 1), (-2.5, 2), (f64::NAN, -1)]), Value::Double(-5.0));
    }

    #[test]
    fn ten_tenths_are_rounded_once() {
        assert_eq!(sum(&[(0.1, 1); 10]), Value::Double(1.0));
    }

    #[test]
    fn two_terms_add_as_the_processor_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let a = f64::from_bits(random.u64(..) >> (random.u32(0..2) * 12));
            let b = if random.bool() { f64::from_bits(random.u64(..)) } else { a * -random.f64() };
            if a + b != 0.0 {
                assert_eq!(sum(&[(a, 1), (b, 1)]), Value::Double(a + b), "{a:e} + {b:e}");
            }
        }
    }

    #[test]
    fn the_type_narrows_again_when_the_double_leaves() {
        let mut sum = ExactSum::default();
        sum.add(&Value::Int(3), 2);
        sum.add(&Value::Double(0.5), 1);
        assert_eq!(sum.total(), Value::Double(6.5));
        sum.add(&Value::Double(0.5), -1);
        assert_eq!(sum.total(), Value::Int(6));
    }
}
