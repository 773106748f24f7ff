//! A sum that never rounds until it is read, so terms can come and go in any order.
//!
//! Nearly always the terms have one type and are of a like size. Then their sum is one integer of
//! 128 bits, which for doubles stands at the lowest binary place that any of them has. A sum that
//! outgrows this moves to the [wide](wide) form, and stays there until its last term has gone.

#[cfg(test)]
mod tests;
mod wide;

use super::Value;
use serde::{Deserialize, Serialize};
use wide::Wide;

/// The power of two that binary place 0 stands for: that of the least double.
const LEAST_EXPONENT: i32 = -1074;

/// `==` compares forms: two sums of the same terms can differ, if other terms have come and gone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ExactSum(SumForm);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum SumForm {
    Narrow(Narrow),
    Wide(Box<Wide>),
}

/// A sum of finite numbers of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Narrow {
    /// An integer, the units of a decimal, or a multiple of the binary `place`.
    total: i128,
    terms: i64,
    place: u16,
    kind: Numeric,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Numeric {
    Integer,
    Decimal,
    Float,
    Double,
}

/// The number `total` × 2^(`place` + [`LEAST_EXPONENT`]).
#[derive(Clone, Copy)]
struct Scaled {
    total: i128,
    place: u16,
}

impl Default for ExactSum {
    #[inline]
    fn default() -> Self {
        Self(SumForm::Narrow(Narrow::EMPTY))
    }
}

impl ExactSum {
    /// Adds `value` `count` times, or takes it away. A partial sum is merged.
    #[inline(always)]
    pub fn add(&mut self, value: &Value, count: i64) {
        if let SumForm::Narrow(sum) = &mut self.0
            && let Some(term) = Narrow::of(value)
            && sum.add(&term, count).is_some()
        {
            return;
        }
        self.add_widely(value.clone(), count);
    }

    /// Adds all the terms of `partial` `count` times, or takes them away.
    #[inline]
    pub fn merge(&mut self, partial: &Self, count: i64) {
        if let (SumForm::Narrow(sum), SumForm::Narrow(partial)) = (&mut self.0, &partial.0)
            && sum.add(partial, count).is_some()
        {
            return;
        }
        self.widely(|wide| match &partial.0 {
            SumForm::Narrow(partial) => wide.merge_narrow(partial, count),
            SumForm::Wide(partial) => wide.merge(partial, count),
        });
    }

    #[inline(never)]
    fn add_widely(&mut self, value: Value, count: i64) {
        match &value {
            Value::Sum(partial) => self.merge(partial, count),
            _ => self.widely(|wide| wide.add(&value, count)),
        }
    }

    fn widely(&mut self, change: impl FnOnce(&mut Wide)) {
        if let SumForm::Narrow(narrow) = self.0 {
            let mut wide = Wide::default();
            wide.merge_narrow(&narrow, 1);
            self.0 = SumForm::Wide(wide.into());
        }
        if let SumForm::Wide(wide) = &mut self.0 {
            change(wide);
            if wide.is_empty() {
                *self = Self::default();
            }
        }
    }

    /// SPARQL's SUM: the exact sum, rounded once, in the widest type among the terms.
    #[inline]
    pub fn total(&self) -> Value {
        match &self.0 {
            SumForm::Narrow(sum) => match sum.kind {
                Numeric::Integer => sum.total.try_into().map_or(Value::Null, Value::Int),
                Numeric::Decimal => Value::decimal(sum.total),
                Numeric::Float => Value::Float(sum.scaled().round() as f32),
                Numeric::Double => Value::Double(sum.scaled().round()),
            },
            SumForm::Wide(sum) => sum.total_with(wide::round),
        }
    }

    /// How many terms it has.
    #[inline]
    pub fn terms(&self) -> i64 {
        match &self.0 {
            SumForm::Narrow(sum) => sum.terms,
            SumForm::Wide(sum) => sum.terms(),
        }
    }

    /// Its total, its number of terms and its scale, if the total is small enough.
    #[inline]
    pub(crate) fn to_parts(&self) -> Option<[i64; 3]> {
        let SumForm::Narrow(Narrow { total, terms, place, kind }) = self.0 else { return None };
        Some([total.try_into().ok()?, terms, i64::from(place) << 2 | kind as i64])
    }

    #[inline]
    pub(crate) fn from_parts([total, terms, scale]: [i64; 3]) -> Self {
        let kinds = [Numeric::Integer, Numeric::Decimal, Numeric::Float, Numeric::Double];
        let (place, kind) = ((scale >> 2) as u16, kinds[scale as usize % 4]);
        Self(SumForm::Narrow(Narrow { total: total.into(), terms, place, kind }))
    }

    /// The bytes that it takes besides its own size.
    #[inline]
    pub fn heap_memory(&self) -> usize {
        match &self.0 {
            SumForm::Narrow(_) => 0,
            SumForm::Wide(sum) => sum.memory(),
        }
    }
}

impl Narrow {
    const EMPTY: Self = Self { total: 0, terms: 0, place: 0, kind: Numeric::Integer };

    #[inline(always)]
    fn of(value: &Value) -> Option<Self> {
        let (kind, Scaled { total, place }) = match value {
            Value::Int(int) => (Numeric::Integer, Scaled { total: (*int).into(), place: 0 }),
            Value::Decimal(bytes) => {
                (Numeric::Decimal, Scaled { total: i128::from_be_bytes(*bytes), place: 0 })
            }
            Value::Float(float) => (Numeric::Float, Scaled::of((*float).into())?),
            Value::Double(double) => (Numeric::Double, Scaled::of(*double)?),
            _ => return None,
        };
        Some(Self { total, terms: 1, place, kind })
    }

    #[inline(always)]
    fn scaled(&self) -> Scaled {
        Scaled { total: self.total, place: self.place }
    }

    /// The number of terms alone does not tell, if one has been taken away before it was added.
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.terms == 0 && self.total == 0
    }

    /// `None` if the result has no narrow form. Then nothing has changed.
    #[inline(always)]
    fn add(&mut self, other: &Self, count: i64) -> Option<()> {
        if self.kind != other.kind && !self.is_empty() {
            return other.is_empty().then_some(());
        }
        let total = match count {
            1 => other.total,
            -1 => other.total.checked_neg()?,
            _ => other.total.checked_mul(count.into())?,
        };
        let Scaled { total, place } = self.scaled().plus(Scaled { total, place: other.place })?;
        let terms = self.terms.wrapping_add(other.terms.wrapping_mul(count));
        let sum = Self { total, terms, place, kind: other.kind };
        *self = if sum.is_empty() { Self::EMPTY } else { sum };
        Some(())
    }
}

impl Scaled {
    /// `None` unless the double is finite.
    #[inline(always)]
    fn of(double: f64) -> Option<Self> {
        let (biased, bits) =
            ((double.to_bits() >> 52) as u16 & 0x7ff, double.to_bits() % (1 << 52));
        let (mantissa, place) = if biased == 0 { (bits, 0) } else { (bits | 1 << 52, biased - 1) };
        let zeros = mantissa.trailing_zeros() % 64;
        let magnitude = (mantissa >> zeros).cast_signed();
        let total = if double < 0.0 { -magnitude } else { magnitude }.into();
        double.is_finite().then_some(Self { total, place: place + zeros as u16 })
    }

    /// `None` if the sum needs more than 128 bits.
    #[inline(always)]
    fn plus(self, other: Self) -> Option<Self> {
        let (low, high) = match self.place <= other.place {
            _ if other.total == 0 => return Some(self),
            _ if self.total == 0 => return Some(other),
            true => (self, other),
            false => (other, self),
        };
        let shift = u32::from(high.place - low.place);
        let raised = match i64::try_from(high.total) {
            Ok(small) if shift < 64 => i128::from(small) << shift,
            _ => high.total.checked_shl(shift).filter(|raised| raised >> shift == high.total)?,
        };
        Some(Self { total: low.total.checked_add(raised)?, place: low.place })
    }

    /// The nearest double. Only the conversion rounds: a result too small to be normal is exact.
    #[inline]
    fn round(self) -> f64 {
        scale(self.total as f64, i32::from(self.place) + LEAST_EXPONENT)
    }
}

/// `number` × 2^`exponent`, in two steps, since the power alone may be out of range.
#[inline]
fn scale(number: f64, exponent: i32) -> f64 {
    let power = |exponent: i32| f64::from_bits(((exponent.min(1023) + 1023) as u64) << 52);
    number * power(exponent / 2) * power(exponent - exponent / 2)
}
