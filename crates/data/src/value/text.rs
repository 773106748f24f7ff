//! The lexical forms of values, written straight into a buffer.

use super::{Value, decimal};
use crate::{Duration, Time};
use std::borrow::Cow;
use std::cell::Cell;
use std::io::Write;

/// In microseconds.
pub(super) const DAY: i64 = 86_400_000_000;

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

/// A join or a sliding window shows one reading in many results, and to spell a double takes
/// several times as long as to copy its text. So the last ones are remembered.
fn write_double(double: f64, out: &mut Vec<u8>) {
    const LONGEST: usize = 23;
    /// The bits of a double, and its text with that text's length, or else a length of 0.
    type Spelt = (u64, [u8; LONGEST], u8);
    thread_local! {
        static RECENT: [Cell<Spelt>; 64] = const { [const { Cell::new((0, [0; LONGEST], 0)) }; 64] };
    }
    let (bits, start) = (double.to_bits(), out.len());
    RECENT.with(|recent| {
        let recent = &recent[(bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize];
        let (known, mut text, len) = recent.get();
        if known == bits && len > 0 {
            out.extend_from_slice(&text);
            return out.truncate(start + usize::from(len));
        }
        spell_double(double, out);
        if let Some(place) = text.get_mut(..out.len() - start) {
            place.copy_from_slice(&out[start..]);
            recent.set((bits, text, (out.len() - start) as u8));
        }
    });
}

/// The fewest digits that give the double back, with no exponent.
fn spell_double(double: f64, out: &mut Vec<u8>) {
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

/// The year, month and day of a time in UTC, within the years 0 to 9999. This is several times as
/// quick as [`Time::civil`], and a report prints a time for each row.
#[inline]
fn calendar_day(time: Time) -> Option<[u32; 3]> {
    // Years begin in March here, so that a leap day comes last. Day 0 is the 1st of March of the
    // year -400. Four centuries have 146,097 days, four years 1,461, and five months 153.
    const EPOCH: i64 = 865_565;
    const YEARS_0_TO_9999: std::ops::Range<i64> = -719_528..2_932_897;
    let days = Some(time.0.div_euclid(DAY)).filter(|days| YEARS_0_TO_9999.contains(days))?;
    let quarters = 4 * (days + EPOCH) as u32 + 3;
    let (century, in_century) = (quarters / 146_097, (quarters % 146_097) | 3);
    let (year, in_year) = (100 * century + in_century / 1_461, in_century % 1_461 / 4);
    let (month, day) = ((5 * in_year + 2) / 153, (5 * in_year + 2) % 153 / 5 + 1);
    Some(if month < 10 { [year - 400, month + 3, day] } else { [year - 399, month - 9, day] })
}

/// Writes the day of a time as `2024-03-01`. `None` outside the years 0 to 9999.
#[inline]
pub(super) fn write_day(time: Time, out: &mut Vec<u8>) -> Option<()> {
    let [year, month, day] = calendar_day(time)?;
    let ([a, b], [c, d], [e, f], [g, h]) =
        (pair(year / 100), pair(year % 100), pair(month), pair(day));
    out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
    Some(())
}

/// The two digits of a number below 100.
#[inline(always)]
fn pair(number: u32) -> [u8; 2] {
    [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]
}

fn write_time(time: Time, out: &mut Vec<u8>) {
    if write_day(time, out).is_none() {
        return write_displayed(time, out);
    }
    let in_day = time.0.rem_euclid(DAY).cast_unsigned();
    let (seconds, micros) = ((in_day / 1_000_000) as u32, (in_day % 1_000_000) as u32);
    let ([a, b], [c, d], [e, f]) =
        (pair(seconds / 3_600), pair(seconds / 60 % 60), pair(seconds % 60));
    let ([g, h], [i, j], [k, l]) =
        (pair(micros / 10_000), pair(micros / 100 % 100), pair(micros % 100));
    out.extend_from_slice(&[b'T', a, b, b':', c, d, b':', e, f, b'.', g, h, i, j, k, l]);
    let zeros =
        (u64::from_be_bytes([0, 0, g, h, i, j, k, l]) ^ 0x3030_3030_3030).trailing_zeros() / 8;
    out.truncate(out.len() - if micros == 0 { ".000000".len() } else { zeros as usize });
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
                // The second time, it may be remembered.
                (0..2).for_each(|_| check(Value::Double(double), Double::from(double).to_string()));
            }
            let bytes = decimal::tests::any_decimal(&mut random).to_be_bytes();
            check(Value::Decimal(bytes), Decimal::from_be_bytes(bytes).to_string());
            let micros =
                integer - integer % [1, 1_000, 60_000_000, 86_400_000_000][random.usize(..4)];
            check(Value::DateTime(Time(micros)), Time(micros).to_string());
            let time = Time(random.i64(-720_000 * DAY..2_934_000 * DAY));
            check(Value::DateTime(time), time.to_string());
            let seconds = Decimal::new(micros.into(), 6).unwrap();
            check(Duration(micros).into(), DayTimeDuration::new(seconds).to_string());
        }
    }
}
