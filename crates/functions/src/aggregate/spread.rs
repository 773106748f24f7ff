//! Variance and standard deviation, from exact sums of the values and of their squares.
//!
//! The square of a double is exactly the sum of two doubles. So three exact sums hold all that is
//! needed, merge in any order, and keep no trace of a spike that has left the window.

use super::{Accumulator, first};
use eywa_data::{Cells, ExactSum, Value, Vector};
use serde::{Deserialize, Serialize};

/// A measure of how far values lie from their mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Spread {
    SampleVariance,
    SampleDeviation,
    PopulationVariance,
    PopulationDeviation,
}

/// One of the sums that a [`Spread`] is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Moment {
    Values,
    /// The squares, rounded to doubles.
    Squares,
    /// What that rounding left out.
    Remainders,
}

impl Spread {
    pub(super) const ALL: [Self; 4] = [
        Self::SampleVariance,
        Self::SampleDeviation,
        Self::PopulationVariance,
        Self::PopulationDeviation,
    ];

    pub(super) fn name(self) -> &'static str {
        ["VARIANCE", "STDDEV", "VAR_POP", "STDDEV_POP"][self as usize]
    }
}

impl Moment {
    pub const ALL: [Self; 3] = [Self::Values, Self::Squares, Self::Remainders];

    pub(super) fn name(self) -> &'static str {
        ["values", "squares", "remainders"][self as usize]
    }

    /// A partial sum is merged, and what is no number spoils the sum.
    #[inline(always)]
    fn add(self, sum: &mut ExactSum, value: &Value, count: i64) {
        match (value.as_double(), self) {
            (Some(x), Self::Values) => sum.add(&Value::Double(x), count),
            (Some(x), Self::Squares) => sum.add(&Value::Double(x * x), count),
            (Some(x), Self::Remainders) => sum.add(&Value::Double(product(x, x)[1]), count),
            (None, _) if matches!(value, Value::Null | Value::Sum(_)) => {
                if let Value::Sum(partial) = value {
                    sum.merge(partial, count);
                }
            }
            (None, _) => sum.add(&Value::Null, count),
        }
    }
}

/// The rounded product, and what it lacks of the exact one. This is Dekker's method.
#[inline(always)]
pub(crate) fn product(a: f64, b: f64) -> [f64; 2] {
    let halves = |x: f64| {
        let scaled = x * 134_217_729.0;
        let high = scaled - (scaled - x);
        (high, x - high)
    };
    let (rounded, (a_high, a_low), (b_high, b_low)) = (a * b, halves(a), halves(b));
    [rounded, a_high * b_high - rounded + a_high * b_low + a_low * b_high + a_low * b_low]
}

/// The partial that a source sends for one [`Moment`].
#[derive(Clone)]
pub(super) struct MomentSum(pub Moment, pub ExactSum);

impl Accumulator for MomentSum {
    #[inline(always)]
    fn update(&mut self, arguments: &[&Value], count: i64) {
        self.0.add(&mut self.1, first(arguments), count);
    }

    fn retract(&mut self, arguments: &[&Value], count: i64) {
        self.update(arguments, count.wrapping_neg());
    }

    fn finish(&self) -> Value {
        Value::Sum(self.1.clone().into())
    }

    fn finish_all<'a>(groups: impl Iterator<Item = &'a Self>) -> Vector {
        Cells::Sum(groups.map(|group| group.1.clone()).collect()).into()
    }

    #[inline(always)]
    fn memory(&self) -> usize {
        self.1.heap_memory()
    }
}

/// It takes one value, or the three partials of [`Moment::ALL`].
#[derive(Clone)]
pub(super) struct Moments(pub Spread, pub [ExactSum; 3]);

impl Accumulator for Moments {
    #[inline(always)]
    fn update(&mut self, arguments: &[&Value], count: i64) {
        let [values, squares, remainders] = &mut self.1;
        let argument = |index: usize| arguments.get(index).copied().unwrap_or(first(arguments));
        Moment::Values.add(values, argument(0), count);
        Moment::Squares.add(squares, argument(1), count);
        Moment::Remainders.add(remainders, argument(2), count);
    }

    #[inline(always)]
    fn retract(&mut self, arguments: &[&Value], count: i64) {
        self.update(arguments, count.wrapping_neg());
    }

    fn finish(&self) -> Value {
        let count = self.1[0].terms() as f64;
        let is_sample = matches!(self.0, Spread::SampleVariance | Spread::SampleDeviation);
        let freedom = count - f64::from(u8::from(is_sample));
        let Some(scaled) = self.scaled_variance(count).filter(|_| freedom > 0.0) else {
            return Value::Null;
        };
        // Squares too small for a double are rounded, which can leave the difference below zero.
        let variance = if scaled <= 0.0 { 0.0 } else { scaled / count / freedom };
        let is_root = matches!(self.0, Spread::SampleDeviation | Spread::PopulationDeviation);
        Value::Double(if is_root { variance.sqrt() } else { variance })
    }

    #[inline(always)]
    fn memory(&self) -> usize {
        self.1.iter().map(ExactSum::heap_memory).sum()
    }
}

impl Moments {
    /// n Σx² − (Σx)². The two can agree in most of their digits, so each is taken apart into
    /// doubles that add up to it exactly. `None` if a value is no number.
    fn scaled_variance(&self, count: f64) -> Option<f64> {
        let mut terms = Vec::with_capacity(32);
        expand(&self.1[0], &mut terms)?;
        let values = terms.len();
        expand(&self.1[1], &mut terms)?;
        expand(&self.1[2], &mut terms)?;
        let parts = terms.len();
        for index in 0..parts {
            if index >= values {
                terms.extend(product(count, terms[index]));
            } else {
                (0..values).for_each(|other| terms.extend(product(-terms[index], terms[other])));
            }
        }
        Some(total(&terms[parts..]))
    }
}

/// Adds doubles whose sum is that of `sum`. They depend on its value, and not on its form.
fn expand(sum: &ExactSum, parts: &mut Vec<f64>) -> Option<()> {
    let mut rest = sum.clone();
    loop {
        let part = rest.total().as_double()?;
        if part == 0.0 {
            return Some(());
        }
        parts.push(part);
        if !part.is_finite() {
            return Some(());
        }
        rest.add(&Value::Double(-part), 1);
    }
}

/// Their sum, to the last place or two. Twice a double's precision mostly does for that.
fn total(terms: &[f64]) -> f64 {
    let (mut sum, mut lost, mut size) = (0.0, 0.0, 0.0);
    for term in terms {
        let next = sum + term;
        let taken = next - sum;
        (sum, lost, size) =
            (next, lost + (sum - (next - taken)) + (term - taken), size + term.abs());
    }
    if (sum + lost).abs() > size * 1e-12 {
        return sum + lost;
    }
    let mut exact = ExactSum::default();
    terms.iter().for_each(|term| exact.add(&Value::Double(*term), 1));
    exact.total().as_double().unwrap_or(f64::NAN)
}
