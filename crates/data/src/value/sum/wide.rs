//! The form of a sum that holds any terms.
//!
//! A double is an integer times a power of two. It is added, as that integer, to the limb for its
//! power. Limbs are 32 binary places apart and 128 bits wide, so no carry is needed until the end.

use super::{LEAST_EXPONENT, Narrow, Numeric, Scaled, scale};
use crate::{Value, decimal};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Wide {
    /// How many terms there are of each [`SummandKind`].
    counts: [i64; 9],
    /// The integers, and the whole parts of the decimals.
    whole: i128,
    fraction: i128,
    /// The finite floats and doubles, by limb number in ascending order.
    limbs: Vec<(u8, i128)>,
}

#[derive(Clone, Copy)]
enum SummandKind {
    Any,
    NotNumeric,
    Decimal,
    Float,
    Double,
    NaN,
    Infinity,
    NegativeInfinity,
    /// Its seconds count as a decimal.
    Duration,
}

impl Wide {
    pub fn add(&mut self, value: &Value, count: i64) {
        match value {
            Value::Int(int) => add_times(&mut self.whole, (*int).into(), count),
            Value::Double(double) => self.add_double(*double, SummandKind::Double, count),
            Value::Float(float) => self.add_double((*float).into(), SummandKind::Float, count),
            Value::Decimal(bytes) => {
                self.add_decimal(i128::from_be_bytes(*bytes), count);
                self.tally(SummandKind::Decimal, count);
            }
            _ if let Some(seconds) = value.as_seconds() => {
                self.add_decimal(seconds, count);
                self.tally(SummandKind::Duration, count);
            }
            _ => self.tally(SummandKind::NotNumeric, count),
        }
        self.tally(SummandKind::Any, count);
    }

    pub fn merge_narrow(&mut self, partial: &Narrow, count: i64) {
        let (total, terms) = (partial.total, partial.terms.wrapping_mul(count));
        self.tally(SummandKind::Any, terms);
        match partial.kind {
            Numeric::Integer => add_times(&mut self.whole, total, count),
            Numeric::Decimal => {
                self.add_decimal(total, count);
                self.tally(SummandKind::Decimal, terms);
            }
            Numeric::Float | Numeric::Double => {
                // In pieces of 32 bits, so that each limb keeps room for carries.
                for piece in 0..4 {
                    let digit = (total.unsigned_abs() >> (32 * piece)) as u32;
                    let term = (i128::from(digit) << (partial.place % 32)) * total.signum();
                    if term != 0 {
                        add_times(self.limb((partial.place / 32 + piece) as u8), term, count);
                    }
                }
                let is_float = partial.kind == Numeric::Float;
                self.tally(if is_float { SummandKind::Float } else { SummandKind::Double }, terms);
            }
        }
    }

    /// The total, where `round` gives the double that is nearest to the sum of some limbs.
    pub fn total_with(&self, round: fn(&[(u8, i128)]) -> f64) -> Value {
        if self.has(SummandKind::NotNumeric) {
            Value::Null
        } else if self.has(SummandKind::Duration) {
            let has_no_number = self.counts[SummandKind::Duration as usize] == self.terms();
            self.to_decimal().filter(|_| has_no_number).and_then(Value::of_seconds).into()
        } else if self.has(SummandKind::Double) {
            Value::Double(self.to_double(round))
        } else if self.has(SummandKind::Float) {
            Value::Float(self.to_double(round) as f32)
        } else if self.has(SummandKind::Decimal) {
            self.to_decimal().map(Value::decimal).into()
        } else {
            self.split().0.try_into().map_or(Value::Null, Value::Int)
        }
    }

    pub fn is_empty(&self) -> bool {
        self.counts == [0; 9] && self.split() == (0, 0) && round(&self.limbs) == 0.0
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.limbs[..])
    }

    pub fn terms(&self) -> i64 {
        self.counts[SummandKind::Any as usize]
    }

    fn has(&self, kind: SummandKind) -> bool {
        self.counts[kind as usize] != 0
    }

    #[inline]
    fn tally(&mut self, kind: SummandKind, count: i64) {
        self.counts[kind as usize] = self.counts[kind as usize].wrapping_add(count);
    }

    pub fn merge(&mut self, partial: &Self, count: i64) {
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

    fn add_double(&mut self, double: f64, kind: SummandKind, count: i64) {
        self.tally(kind, count);
        if double.is_nan() {
            self.tally(SummandKind::NaN, count);
        } else if double.is_infinite() {
            self.tally(
                if double > 0.0 { SummandKind::Infinity } else { SummandKind::NegativeInfinity },
                count,
            );
        } else if double != 0.0 {
            let (biased, bits) = ((double.to_bits() >> 52) & 0x7ff, double.to_bits() % (1 << 52));
            let (mantissa, place) =
                if biased == 0 { (bits, 0) } else { (bits | 1 << 52, biased - 1) };
            let magnitude = i128::from(mantissa) << (place % 32);
            let signed = if double < 0.0 { -magnitude } else { magnitude };
            add_times(self.limb((place / 32) as u8), signed, count);
        }
    }

    fn add_decimal(&mut self, units: i128, count: i64) {
        let (whole, fraction) = decimal::split(units);
        add_times(&mut self.whole, whole, count);
        add_times(&mut self.fraction, fraction, count);
    }

    /// The sum of the integers and decimals, as [`decimal::split`] would give it. Terms may have
    /// come together and gone one by one, so only this is free of the order in which they did.
    fn split(&self) -> (i128, i128) {
        let (carry, fraction) = decimal::split(self.fraction);
        let whole = self.whole.wrapping_add(carry);
        let borrow = if whole.signum() == -fraction.signum() { whole.signum() } else { 0 };
        (whole - borrow, fraction + borrow * decimal::ONE)
    }

    fn to_decimal(&self) -> Option<i128> {
        let (whole, fraction) = self.split();
        whole.checked_mul(decimal::ONE)?.checked_add(fraction)
    }

    fn to_double(&self, round: fn(&[(u8, i128)]) -> f64) -> f64 {
        match (
            self.has(SummandKind::NaN),
            self.has(SummandKind::Infinity),
            self.has(SummandKind::NegativeInfinity),
        ) {
            (true, _, _) | (_, true, true) => return f64::NAN,
            (_, true, _) => return f64::INFINITY,
            (_, _, true) => return f64::NEG_INFINITY,
            _ => {}
        }
        if self.whole == 0 && self.fraction == 0 {
            return round(&self.limbs);
        }
        let promoted = self.to_decimal().map_or_else(|| self.split().0 as f64, decimal::to_double);
        let mut all = self.clone();
        all.add_double(promoted, SummandKind::Double, 1);
        round(&all.limbs)
    }
}

/// Wraps, so that whatever was added can be taken away again.
#[inline]
fn add_times(total: &mut i128, term: i128, count: i64) {
    *total = total.wrapping_add(term.wrapping_mul(count.into()));
}

/// The double that is nearest to the sum of the limbs.
pub(super) fn round(limbs: &[(u8, i128)]) -> f64 {
    let together = limbs.iter().try_fold(Scaled { total: 0, place: 0 }, |sum, (number, limb)| {
        sum.plus(Scaled { total: *limb, place: u16::from(*number) * 32 })
    });
    together.map_or_else(|| round_by_digits(limbs), Scaled::round)
}

/// The same, however far apart the limbs are.
pub(super) fn round_by_digits(limbs: &[(u8, i128)]) -> f64 {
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
    scale(sign * (leading | sticky) as f64, exponent)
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
