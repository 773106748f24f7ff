//! What the numbers and bytes in a Parquet column stand for.

use ::parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use ::parquet::errors::{ParquetError, Result};
use ::parquet::schema::types::ColumnDescriptor;
use eywa_model::{Time, Value};
use std::fmt::Write;

const DAY: i64 = 86_400_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    /// A boolean, a signed integer or a number with a floating point.
    Plain,
    Unsigned,
    /// With the nanoseconds in its unit. A local one is a wall clock's, and no instant.
    Timestamp {
        unit: i64,
        is_local: bool,
    },
    Date,
    TimeOfDay {
        unit: i64,
    },
    Decimal {
        scale: i32,
    },
    Text,
    Half,
    /// Such as a UUID. It is given in hexadecimal.
    Bytes,
}

impl Meaning {
    pub fn of(column: &ColumnDescriptor) -> Self {
        let nanos = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1000,
            TimeUnit::NANOS => 1,
        };
        match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
            (Some(LogicalType::Timestamp(it)), ..) => {
                Self::Timestamp { unit: nanos(&it.unit), is_local: !it.is_adjusted_to_u_t_c }
            }
            (Some(LogicalType::Time(it)), ..) => Self::TimeOfDay { unit: nanos(&it.unit) },
            (Some(LogicalType::Float16), ..) => Self::Half,
            (_, ConvertedType::TIMESTAMP_MILLIS, _) => {
                Self::Timestamp { unit: 1_000_000, is_local: false }
            }
            (_, ConvertedType::TIMESTAMP_MICROS, _) | (.., Physical::INT96) => {
                Self::Timestamp { unit: 1000, is_local: false }
            }
            (_, ConvertedType::TIME_MILLIS, _) => Self::TimeOfDay { unit: 1_000_000 },
            (_, ConvertedType::TIME_MICROS, _) => Self::TimeOfDay { unit: 1000 },
            (_, ConvertedType::DATE, _) => Self::Date,
            (_, ConvertedType::DECIMAL, _) => Self::Decimal { scale: column.type_scale() },
            (_, ConvertedType::UINT_32 | ConvertedType::UINT_64, _) => Self::Unsigned,
            (.., Physical::BYTE_ARRAY) => Self::Text,
            (.., Physical::FIXED_LEN_BYTE_ARRAY) => Self::Bytes,
            _ => Self::Plain,
        }
    }

    /// The text of a whole number that stands for something else.
    pub fn of_number(self, number: i64) -> Result<Value> {
        let civil =
            |micros: Option<i64>| micros.and_then(|it| Time(it).civil()).ok_or_else(out_of_range);
        Ok(Value::string(&match self {
            Self::Date => civil(number.checked_mul(DAY))?.date().to_string(),
            Self::TimeOfDay { unit } => civil(micros(number, unit))?.time().to_string(),
            Self::Decimal { scale } => scaled(number.into(), scale),
            _ => number.cast_unsigned().to_string(),
        }))
    }

    pub fn of_bytes(self, bytes: &[u8]) -> Result<Value> {
        Ok(match (self, bytes) {
            (Self::Decimal { scale }, [first, ..]) if bytes.len() <= 16 => {
                let sign = i128::from(first.cast_signed() >> 7);
                Value::string(&scaled(
                    bytes.iter().fold(sign, |sum, byte| sum << 8 | i128::from(*byte)),
                    scale,
                ))
            }
            (Self::Decimal { .. } | Self::Half, _) => {
                return Err(ParquetError::General(
                    "a column has a kind of number that is not read".into(),
                ));
            }
            (Self::Text, _) if let Ok(text) = str::from_utf8(bytes.trim_ascii()) => {
                if text.is_empty() { Value::Null } else { Value::string(text) }
            }
            _ => Value::string(&bytes.iter().fold(String::new(), |mut text, byte| {
                write!(text, "{byte:02x}").ok();
                text
            })),
        })
    }
}

/// The microseconds in a number of units, each of `unit` nanoseconds.
#[inline(always)]
pub(super) fn micros(count: i64, unit: i64) -> Option<i64> {
    if unit == 1 { Some(count.div_euclid(1000)) } else { count.checked_mul(unit / 1000) }
}

pub(super) fn out_of_range() -> ParquetError {
    ParquetError::General("a time is outside the years 0 to 9999".into())
}

/// With an exponent, no table's `decimal` bears on it.
fn scaled(digits: i128, scale: i32) -> String {
    if scale == 0 { digits.to_string() } else { format!("{digits}e{}", -i64::from(scale)) }
}
