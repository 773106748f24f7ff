//! The lexical forms of values, written straight into a buffer.

use super::{Value, decimal};
use crate::{Duration, Time};
use std::borrow::Cow;
use std::io::Write;

impl Value {
    /// SPARQL's STR: an IRI, or the lexical form of a literal.
    #[inline]
    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Str(text) | Self::Iri(text) => Some(Cow::Borrowed(text)),
            Self::Literal(literal) => Some(Cow::Borrowed(&literal.lexical)),
            Self::Null | Self::Blank(_) | Self::Node { .. } | Self::Sum(_) => None,
            _ => Some(Cow::Owned(written(|out| self.write_text(out)))),
        }
    }

    /// Appends the value's [`text`](Self::text), if it has one.
    #[inline]
    pub fn write_text(&self, out: &mut Vec<u8>) {
        match self {
            Self::Str(text) | Self::Iri(text) => out.extend_from_slice(text.as_bytes()),
            Self::Literal(literal) => out.extend_from_slice(literal.lexical.as_bytes()),
            Self::Bool(true) => out.extend_from_slice(b"true"),
            Self::Bool(false) => out.extend_from_slice(b"false"),
            Self::Int(int) => write_integer(*int, out),
            Self::Decimal(bytes) => write_decimal(i128::from_be_bytes(*bytes), out),
            Self::Float(float) => write_displayed(oxsdatatypes::Float::from(*float), out),
            Self::Double(double) => write_double(*double, out),
            Self::DateTime(time) => write_time(*time, out),
            Self::Null | Self::Blank(_) | Self::Node { .. } | Self::Sum(_) => {}
        }
    }
}

/// What `write` appends to an empty buffer, which must be UTF-8.
pub(super) fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut bytes = Vec::with_capacity(32);
    write(&mut bytes);
    String::from_utf8(bytes).unwrap_or_default()
}

fn write_displayed(value: impl std::fmt::Display, out: &mut Vec<u8>) {
    // Writing to memory does not fail.
    let _ = write!(out, "{value}");
}

#[inline]
fn write_integer(integer: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
}

/// Writes `digits` ÷ `one`, where `one` is a greater power of ten: nothing for zero, or else from
/// the point to the last digit that is not zero.
#[inline]
fn write_fraction(digits: u64, one: u64, out: &mut Vec<u8>) {
    if digits != 0 {
        let point = out.len();
        write_integer(one + digits, out);
        out[point] = b'.';
        out.truncate(out.iter().rposition(|digit| *digit != b'0').unwrap_or(point) + 1);
    }
}

fn write_decimal(units: i128, out: &mut Vec<u8>) {
    if units < 0 {
        out.push(b'-');
    }
    if let Some(Ok(millionths)) = decimal::without_zeros::<12>(units).map(i64::try_from) {
        write_integer(millionths.unsigned_abs() / 1_000_000, out);
        return write_fraction(millionths.unsigned_abs() % 1_000_000, 1_000_000, out);
    }
    let (whole, fraction) = decimal::split(units);
    match u64::try_from(whole.unsigned_abs()) {
        Ok(whole) => write_integer(whole, out),
        Err(_) => write_integer(whole.unsigned_abs(), out),
    }
    write_fraction(fraction.unsigned_abs() as u64, decimal::ONE as u64, out);
}

/// The fewest digits that give the double back, with no exponent.
fn write_double(double: f64, out: &mut Vec<u8>) {
    // Outside this range `zmij` writes an exponent.
    if (1e-4..1e15).contains(&double.abs()) || double == 0.0 {
        let mut buffer = zmij::Buffer::new();
        let text = buffer.format_finite(double);
        let text = text.strip_suffix(".0").unwrap_or(text);
        // A long number with at most 25 binary places can lie just between two spellings. `zmij`
        // then takes the even one, and Rust, whose spelling is the term's, the greater.
        let has_few_places =
            || (double * f64::from(1 << 25)) as i64 as f64 == double * f64::from(1 << 25);
        if text.len() < 17 || (double.abs() < 1e9 && !has_few_places()) {
            return out.extend_from_slice(text.as_bytes());
        }
    }
    write_displayed(oxsdatatypes::Double::from(double), out);
}

/// Writes the day of a time within the years 0 to 9999, as `2024-03-01`.
#[inline]
pub(super) fn write_day(date: jiff::civil::Date, out: &mut Vec<u8>) {
    let ([a, b], [c, d]) = (pair((date.year() / 100) as i8), pair((date.year() % 100) as i8));
    let ([e, f], [g, h]) = (pair(date.month()), pair(date.day()));
    out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
}

#[inline]
fn pair(number: i8) -> [u8; 2] {
    [b'0' + number.cast_unsigned() / 10, b'0' + number.cast_unsigned() % 10]
}

fn write_time(time: Time, out: &mut Vec<u8>) {
    let Some(civil) = time.civil() else { return write_displayed(time, out) };
    write_day(civil.date(), out);
    let [[a, b], [c, d], [e, f]] = [civil.hour(), civil.minute(), civil.second()].map(pair);
    out.extend_from_slice(&[b'T', a, b, b':', c, d, b':', e, f]);
    write_fraction(u64::from(civil.subsec_nanosecond().cast_unsigned() / 1_000), 1_000_000, out);
    out.push(b'Z');
}

/// The canonical form of an `xsd:dayTimeDuration`.
pub(super) fn write_duration(length: Duration, out: &mut Vec<u8>) {
    let (seconds, micros) =
        (length.0.unsigned_abs() / 1_000_000, length.0.unsigned_abs() % 1_000_000);
    let part = |count: u64, unit: u8, out: &mut Vec<u8>| {
        if count != 0 {
            write_integer(count, out);
            out.push(unit);
        }
    };
    out.extend_from_slice(if length.0 < 0 { b"-P" } else { b"P" });
    part(seconds / 86_400, b'D', out);
    if seconds % 86_400 != 0 || micros != 0 || length.0 == 0 {
        out.push(b'T');
    }
    part(seconds / 3_600 % 24, b'H', out);
    part(seconds / 60 % 60, b'M', out);
    if seconds % 60 != 0 || micros != 0 || length.0 == 0 {
        write_integer(seconds % 60, out);
        write_fraction(micros, 1_000_000, out);
        out.push(b'S');
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxsdatatypes::{DayTimeDuration, Decimal, Double};

    #[test]
    fn every_value_is_spelt_as_its_library_spells_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let check = |value: Value, expected: String| assert_eq!(value.text().unwrap(), expected);
        for _ in 0..50_000 {
            let integer = random.i64(..) >> random.u32(0..64);
            for double in [
                f64::from_bits(random.u64(..)),
                integer as f64 / 2f64.powi(random.i32(0..70)),
                integer as f64 / 10f64.powi(random.i32(0..22)),
                -0.0 / integer as f64,
            ] {
                check(Value::Double(double), Double::from(double).to_string());
            }
            let bytes = decimal::tests::any_decimal(&mut random).to_be_bytes();
            check(Value::Decimal(bytes), Decimal::from_be_bytes(bytes).to_string());
            let micros =
                integer - integer % [1, 1_000, 60_000_000, 86_400_000_000][random.usize(..4)];
            check(Value::DateTime(Time(micros)), Time(micros).to_string());
            let seconds = Decimal::new(micros.into(), 6).unwrap();
            check(Duration(micros).into(), DayTimeDuration::new(seconds).to_string());
        }
    }
}
