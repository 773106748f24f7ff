//! A column of integers, as the steps between them in their largest common unit.
//!
//! Postcard writes a small step in one byte, and regular times or positions are one run.

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub enum Integers {
    Same(i64),
    Steps { first: i64, unit: i64, steps: StepList },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum StepList {
    Each(Vec<i64>),
    /// Each step with the number of times that it is taken.
    Runs(Vec<(i64, usize)>),
}

impl Integers {
    #[inline]
    pub fn pack<T: Copy>(values: &[T], integer: impl Fn(T) -> i64) -> Self {
        let step = |two: &[T]| integer(two[1]).wrapping_sub(integer(two[0]));
        let first = values.first().map_or(0, |first| integer(*first));
        Self::of_steps(first, values.windows(2).map(step).collect())
    }

    fn of_steps(first: i64, mut steps: Vec<i64>) -> Self {
        let mut common = 0;
        for run in steps.chunk_by(i64::eq) {
            common = greatest_common_divisor(run[0].unsigned_abs(), common);
            if common == 1 {
                break;
            }
        }
        if common == 0 {
            return Self::Same(first);
        }
        let unit = i64::try_from(common).unwrap_or(1).max(1);
        let runs = 1 + steps.windows(2).filter(|two| two[0] != two[1]).count();
        let steps = if runs * 2 < steps.len() {
            StepList::Runs(steps.chunk_by(i64::eq).map(|run| (run[0] / unit, run.len())).collect())
        } else {
            if unit > 1 {
                steps.iter_mut().for_each(|step| *step /= unit);
            }
            StepList::Each(steps)
        };
        Self::Steps { first, unit, steps }
    }

    /// Makes a `cell` of each. `None` unless there are exactly `len`, which the caller has bounded.
    #[inline]
    pub fn unpack<T>(&self, len: usize, cell: impl Fn(i64) -> T) -> Option<Vec<T>> {
        let (mut value, unit, steps) = match self {
            Self::Same(value) => {
                return (len > 0).then(|| (0..len).map(|_| cell(*value)).collect());
            }
            Self::Steps { first, unit, steps } => (*first, *unit, steps),
        };
        let mut values = Vec::with_capacity(len);
        let mut take = |step: i64| {
            value = value.wrapping_add(step.wrapping_mul(unit));
            cell(value)
        };
        values.push(take(0));
        match steps {
            StepList::Each(steps) => {
                (steps.len() < len).then_some(())?;
                values.extend(steps.iter().map(|&step| take(step)));
            }
            StepList::Runs(runs) => {
                for &(step, times) in runs {
                    (values.len().checked_add(times)? <= len).then_some(())?;
                    values.extend((0..times).map(|_| take(step)));
                }
            }
        }
        (values.len() == len).then_some(values)
    }
}

fn greatest_common_divisor(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}
