//! A column of integers, as the steps between them in their largest common unit.
//!
//! Postcard writes a small step in one byte, and regular times or positions are one run.

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Integers {
    first: i64,
    unit: i64,
    steps: Steps,
}

#[derive(Debug, Serialize, Deserialize)]
enum Steps {
    Each(Vec<i64>),
    /// Each step with the number of times that it is taken.
    Runs(Vec<(i64, usize)>),
}

impl Integers {
    pub fn pack(values: &[i64]) -> Self {
        let mut steps: Vec<i64> =
            values.windows(2).map(|two| two[1].wrapping_sub(two[0])).collect();
        let common = steps.iter().fold(0, |unit, step| match unit {
            1 => 1,
            _ => greatest_common_divisor(step.unsigned_abs(), unit),
        });
        let unit = i64::try_from(common).unwrap_or(1).max(1);
        if unit > 1 {
            steps.iter_mut().for_each(|step| *step /= unit);
        }
        let runs = || steps.chunk_by(i64::eq);
        let steps = if runs().count() * 2 < steps.len() {
            Steps::Runs(runs().map(|run| (run[0], run.len())).collect())
        } else {
            Steps::Each(steps)
        };
        Self { first: values.first().copied().unwrap_or(0), unit, steps }
    }

    /// `None` unless there are exactly `len`, which the caller has bounded.
    pub fn unpack(&self, len: usize) -> Option<Vec<i64>> {
        let mut values = Vec::with_capacity(len);
        let mut value = self.first;
        let mut take = |step: i64| {
            value = value.wrapping_add(step.wrapping_mul(self.unit));
            value
        };
        values.push(self.first);
        match &self.steps {
            Steps::Each(steps) => values.extend(steps.iter().map(|&step| take(step))),
            Steps::Runs(runs) => {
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
