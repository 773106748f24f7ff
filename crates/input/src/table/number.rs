//! Numbers as people spell them. Plain ones take a fast path; any other is rewritten as a plain
//! one, unless it could mean two things.

use super::cell::{Fault, utf8};
use super::digits;
use oxsdatatypes::Decimal;
use serde::Deserialize;

/// The mark that starts a number's decimals. The other one may group its thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

#[derive(Clone, Debug)]
pub(crate) struct NumberReader {
    mark: Option<DecimalMark>,
    pub seen: NumberMarks,
}

/// With no mark declared, `1.234` has decimals and so has `1,5`. A table with both may well
/// group its thousands with points, so the second of them to appear is refused.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NumberMarks {
    three_decimals: bool,
    comma: bool,
}

impl NumberMarks {
    /// Adds those of another part of the table, and says whether the two go together.
    pub fn merge(&mut self, other: Self) -> bool {
        self.three_decimals |= other.three_decimals;
        self.comma |= other.comma;
        !(self.three_decimals && self.comma)
    }
}

/// Up to 15 digits with an optional sign and point: `digits` / 10^`scale`.
#[derive(Clone, Copy)]
pub(super) struct Plain {
    negative: bool,
    digits: i64,
    scale: usize,
}

const POWERS: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
const GROUP_SPACES: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

impl NumberReader {
    pub fn new(mark: Option<DecimalMark>) -> Self {
        Self { mark, seen: NumberMarks::default() }
    }

    #[inline]
    pub fn integer(&mut self, text: &[u8]) -> Result<i64, Fault> {
        let plain = digits::long_number(text).or_else(|| plain(text)?.integer());
        plain.map_or_else(|| self.spelt_integer(text), Ok)
    }

    #[inline]
    pub fn double(&mut self, text: &[u8]) -> Result<f64, Fault> {
        match plain(text) {
            Some(plain) => self.plain_double(plain),
            None => self.printed_double(text),
        }
        .map_or_else(|| self.rewrite(text)?.parse().map_err(|_| Fault::WrongType), Ok)
    }

    #[inline]
    pub fn decimal(&mut self, text: &[u8]) -> Result<Decimal, Fault> {
        match plain(text).and_then(|plain| self.plain_units(plain)) {
            Some(units) => Ok(Decimal::from_be_bytes(units.to_be_bytes())),
            None => exact(&self.rewrite(text)?),
        }
    }

    /// Both the digits and the power are exact, so their quotient is correctly rounded.
    #[inline(always)]
    pub(super) fn plain_double(&mut self, plain: Plain) -> Option<f64> {
        let size = || plain.digits as f64 / POWERS[plain.scale % POWERS.len()];
        let sign = u64::from(plain.negative) << 63;
        self.has_decimal_point(plain).then(|| f64::from_bits(size().to_bits() | sign))
    }

    /// A decimal, in units of 10⁻¹⁸.
    #[inline(always)]
    pub(super) fn plain_units(&mut self, plain: Plain) -> Option<i128> {
        let unit = || POWERS[POWERS.len() - 1 - plain.scale] as i64 * 1000;
        self.has_decimal_point(plain).then(|| i128::from(plain.signed()) * i128::from(unit()))
    }

    /// Whether a point in the number, if it has one, can only start decimals.
    #[inline(always)]
    fn has_decimal_point(&mut self, plain: Plain) -> bool {
        if plain.scale == 3 && self.mark.is_none() {
            let may_group = (1000..1_000_000).contains(&plain.digits);
            self.seen.three_decimals |= may_group;
            return !(may_group && self.seen.comma);
        }
        self.mark != Some(DecimalMark::Comma) || plain.scale == 0
    }

    /// A double as programs print it, with many digits or an exponent.
    fn printed_double(&self, text: &[u8]) -> Option<f64> {
        let is_in_doubt = self.mark == Some(DecimalMark::Comma) || self.seen.comma;
        let is_bare = matches!(text, [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]);
        (is_bare && !is_in_doubt).then(|| utf8(text).ok()?.parse().ok())?
    }

    fn spelt_integer(&mut self, text: &[u8]) -> Result<i64, Fault> {
        if let Ok(integer) = utf8(text)?.parse() {
            return Ok(integer);
        }
        let digits = utf8(text)?.trim_matches(|character: char| !character.is_ascii_digit());
        if self.mark.is_none() && is_grouped(digits, &['.']) && digits.matches('.').count() == 1 {
            return Err(Fault::DecimalMark);
        }
        let number = exact(&self.rewrite(text)?)?;
        if number.checked_floor() != Some(number) {
            return Err(Fault::WrongType);
        }
        number.to_string().parse().map_err(|_| Fault::TooLarge)
    }

    /// The number with a decimal point, an ASCII sign and no groups.
    fn rewrite(&mut self, text: &[u8]) -> Result<String, Fault> {
        let text = utf8(text)?.trim();
        let in_brackets = || text.strip_prefix('(')?.strip_suffix(')');
        let negative =
            text.strip_prefix(['-', '−']).or(text.strip_suffix('-')).or_else(in_brackets);
        let (sign, text) = match negative {
            Some(rest) => ("-", rest),
            None => ("", text.strip_prefix('+').unwrap_or(text)),
        };
        if text.starts_with(['-', '+']) {
            return Err(Fault::WrongType);
        }
        let (point, group) = match self.mark_of(text)? {
            DecimalMark::Point => ('.', ','),
            DecimalMark::Comma => (',', '.'),
        };
        let (whole, rest) = text.split_at(text.find(point).unwrap_or(text.len()));
        let is_mark = |character| character == group || GROUP_SPACES.contains(&character);
        if whole.contains(is_mark)
            && !is_grouped(whole, &[group])
            && !is_grouped(whole, &GROUP_SPACES)
        {
            return Err(Fault::WrongType);
        }
        Ok(format!("{sign}{}{}", whole.replace(is_mark, ""), rest.replacen(point, ".", 1)))
    }

    fn mark_of(&mut self, text: &str) -> Result<DecimalMark, Fault> {
        if let Some(mark) = self.mark {
            return Ok(mark);
        }
        let mark = match (text.matches('.').count(), text.matches(',').count()) {
            (0, 1) if is_grouped(text, &[',']) => return Err(Fault::DecimalMark),
            (1, 0) if is_grouped(text, &['.']) => {
                self.seen.three_decimals = true;
                DecimalMark::Point
            }
            (0, 1) | (2.., 0) => DecimalMark::Comma,
            (1.., 1) if text.rfind(',') > text.rfind('.') => DecimalMark::Comma,
            _ => DecimalMark::Point,
        };
        let is_numeric = text.starts_with(|character: char| character.is_ascii_digit());
        self.seen.comma |= mark == DecimalMark::Comma && is_numeric;
        if self.seen.comma && self.seen.three_decimals { Err(Fault::DecimalMark) } else { Ok(mark) }
    }
}

impl Plain {
    /// The number in the first `len` of eight bytes, if it is plain and no longer than they are.
    #[inline(always)]
    pub fn of_short(bytes: [u8; 8], len: usize) -> Option<Self> {
        if !(1..=8).contains(&len) {
            return None;
        }
        // A minus becomes a leading zero. The last digit then moves to the last byte.
        let negative = (bytes[0] == b'-') & (len > 1);
        let zeros = digits::ZEROS ^ (u64::from(negative) * u64::from(b'-' ^ b'0'));
        let values = (u64::from_le_bytes(bytes) ^ zeros) << (8 * (8 - len));
        let others = digits::others(values);
        if others == 0 {
            return Some(Self { negative, digits: digits::number(values), scale: 0 });
        }
        let point = others.trailing_zeros() - 7;
        let is_point = (values >> point) as u8 == b'.' ^ b'0';
        if !is_point || !others.is_power_of_two() || point == 56 {
            return None;
        }
        let before = (1 << point) - 1;
        let values = (values & before) << 8 | values & (!before << 8);
        Some(Self { negative, digits: digits::number(values), scale: 7 - point as usize / 8 })
    }

    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        (self.scale == 0).then(|| self.signed())
    }

    #[inline(always)]
    fn signed(self) -> i64 {
        if self.negative { -self.digits } else { self.digits }
    }
}

#[inline]
fn plain(text: &[u8]) -> Option<Plain> {
    let (negative, text) = text.strip_prefix(b"-").map_or((false, text), |rest| (true, rest));
    if text.is_empty() || text.len() > 15 {
        return None;
    }
    let (mut digits, mut scale) = (0, 0);
    for (index, &byte) in text.iter().enumerate() {
        if byte.is_ascii_digit() {
            digits = digits * 10 + i64::from(byte - b'0');
        } else if byte == b'.' && scale == 0 && index + 1 < text.len() {
            scale = text.len() - index - 1;
        } else {
            return None;
        }
    }
    Some(Plain { negative, digits, scale })
}

/// Whether the text is digits in groups of three, as in `12,345`.
fn is_grouped(text: &str, marks: &[char]) -> bool {
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    text.split_once(marks).is_some_and(|(first, rest)| {
        (1..=3).contains(&first.len())
            && is_digits(first)
            && !first.starts_with('0')
            && rest.split(marks).all(|group| group.len() == 3 && is_digits(group))
    })
}

/// A decimal, which may have an exponent.
fn exact(text: &str) -> Result<Decimal, Fault> {
    if !text.parse::<f64>().is_ok_and(f64::is_finite) {
        return Err(Fault::WrongType);
    }
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, decimals) = digits.split_once('.').unwrap_or((digits, ""));
    let decimals = decimals.trim_end_matches('0');
    let scaled = || {
        let zero = if whole.ends_with(|last: char| last.is_ascii_digit()) { "" } else { "0" };
        let digits: i128 = format!("{whole}{zero}{decimals}").parse().ok()?;
        let scale = i64::try_from(decimals.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
        let factor = 10_i128.checked_pow(u32::try_from(scale.min(0).unsigned_abs()).ok()?)?;
        let scale = u32::try_from(scale.max(0)).ok().filter(|scale| *scale <= 18)?;
        Decimal::new(digits.checked_mul(factor)?, scale).ok()
    };
    scaled().ok_or(Fault::TooLarge)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_ways_read_a_number_as_rewriting_it_does() {
        for mut random in crate::table::tests::rounds(20_000) {
            let len = if random.bool() { random.usize(..10) } else { random.usize(..20) };
            let mut byte =
                || *random.choice(b"0123456789012345678901234567890123456789...-e/:,").unwrap();
            let bytes: [u8; 20] = std::array::from_fn(|_| byte());
            let (text, numbers) = (&bytes[..len], || NumberReader::new(None));
            let parts = |plain: Plain| (plain.negative, plain.digits, plain.scale);
            let short = Plain::of_short(*bytes.first_chunk().unwrap(), len);
            assert_eq!(short.map(parts), plain(text).filter(|_| len <= 8).map(parts));

            let rewritten = numbers().rewrite(text);
            let double =
                rewritten.clone().and_then(|text| text.parse().map_err(|_| Fault::WrongType));
            assert_eq!(numbers().double(text).map(f64::to_bits), double.map(f64::to_bits));
            assert_eq!(numbers().decimal(text), rewritten.and_then(|text| exact(&text)));
            assert_eq!(numbers().integer(text), numbers().spelt_integer(text));
        }
    }
}
