//! Quantiles, and numbers as people read them.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    Bytes,
    RowsPerSecond,
    Times,
    Share,
    Count,
}

impl Unit {
    /// With three significant digits.
    pub fn show(self, value: f64) -> String {
        let scales: &[(f64, &str)] = match self {
            Self::Seconds => &[(1e-6, " µs"), (1e-3, " ms"), (1.0, " s")],
            Self::Bytes => &[(1.0, " B"), (1e3, " kB"), (1e6, " MB"), (1e9, " GB")],
            Self::RowsPerSecond => &[(1.0, " rows/s"), (1e3, "k rows/s"), (1e6, "M rows/s")],
            Self::Times => &[(1.0, "×")],
            Self::Count => &[(1.0, "")],
            Self::Share => &[(0.01, "%")],
        };
        let fitting = scales.iter().rfind(|(scale, _)| value.abs() >= *scale);
        let (scale, suffix) = fitting.or(scales.first()).unwrap_or(&(1.0, ""));
        let value = value / scale;
        let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) as usize;
        let rounded: f64 = format!("{value:.decimals$}").parse().unwrap_or(value);
        format!("{rounded}{suffix}")
    }
}

/// The least value that this share of the values does not exceed.
pub fn quantile(values: &[f64], share: f64) -> Option<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    let rank = (share * values.len() as f64).ceil() as usize;
    values.get(rank.saturating_sub(1)).copied()
}

pub fn geometric_mean(values: &[f64]) -> Option<f64> {
    let logarithms = values.iter().map(|value| value.ln());
    (!values.is_empty()).then(|| (logarithms.sum::<f64>() / values.len() as f64).exp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_by_nearest_rank() {
        let values: Vec<_> = (1..=200).rev().map(f64::from).collect();
        let found = [0.5, 0.99, 1.0].map(|share| quantile(&values, share));
        assert_eq!(found, [Some(100.0), Some(198.0), Some(200.0)]);
        assert_eq!(quantile(&[], 0.5), None);
    }

    #[test]
    fn a_ratio_and_its_inverse_cancel_in_the_geometric_mean() {
        assert!((geometric_mean(&[0.25, 4.0, 8.0]).unwrap() - 2.0).abs() < 1e-12);
        assert_eq!(geometric_mean(&[]), None);
    }

    #[test]
    fn numbers_take_the_unit_that_fits() {
        assert_eq!(Unit::Seconds.show(0.001_234), "1.23 ms");
        assert_eq!(Unit::Bytes.show(-45_678.0), "-45.7 kB");
        assert_eq!(Unit::Bytes.show(0.0), "0 B");
        assert_eq!(Unit::Share.show(0.005), "0.5%");
    }
}
