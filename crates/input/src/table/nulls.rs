//! The `nulls` key: cells that mean no value.

use super::{DecimalMark, NumberReader};
use eywa_model::Value;

/// Those of one column. In a column of numbers they count by value, so `-200` is `-200.0` too.
#[derive(Clone, Debug, Default)]
pub(crate) struct Nulls {
    texts: Vec<String>,
    pub(super) integers: Vec<i64>,
    pub(super) doubles: Vec<f64>,
    /// Decimals, in units of 10⁻¹⁸.
    pub(super) units: Vec<i128>,
}

impl Nulls {
    /// Adds a cell as the table spells it, or as a program would.
    pub fn add(&mut self, text: &str, mark: Option<DecimalMark>) {
        let bytes = text.trim().as_bytes();
        let marks = [mark, Some(DecimalMark::Point)];
        if let Some(mark) =
            marks.into_iter().find(|it| NumberReader::new(*it).double(bytes).is_ok())
        {
            self.integers.extend(NumberReader::new(mark).integer(bytes));
            self.doubles.extend(NumberReader::new(mark).double(bytes));
            let decimal = NumberReader::new(mark).decimal(bytes);
            self.units.extend(decimal.map(|it| i128::from_be_bytes(it.to_be_bytes())));
        }
        self.texts.push(text.trim().into());
    }

    #[cfg(feature = "parquet")]
    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    /// Whether a trimmed cell has no value, by its text.
    #[inline(always)]
    pub fn has_text(&self, text: &[u8]) -> bool {
        text.is_empty() || self.texts.iter().any(|null| null.as_bytes() == text)
    }

    #[inline]
    pub fn has_number(&self, value: &Value) -> bool {
        match value {
            _ if self.doubles.is_empty() => false,
            Value::Int(integer) => self.integers.contains(integer),
            Value::Double(double) => self.doubles.contains(double),
            Value::Decimal(_) => value.as_units().is_some_and(|units| self.units.contains(&units)),
            _ => false,
        }
    }
}
