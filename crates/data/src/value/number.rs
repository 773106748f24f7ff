//! Which texts spell numbers by XSD's rules, where Rust's parsers take more.

use oxsdatatypes::Decimal;
use std::num::IntErrorKind;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// The values of the integer type with this name.
fn range(name: &str) -> Option<RangeInclusive<i128>> {
    let signed = |bits: u32| -(1 << (bits - 1))..=(1 << (bits - 1)) - 1;
    let unsigned = |bits: u32| 0..=(1 << bits) - 1;
    Some(match name {
        "integer" => i128::MIN..=i128::MAX,
        "long" => signed(64),
        "int" => signed(32),
        "short" => signed(16),
        "byte" => signed(8),
        "unsignedLong" => unsigned(64),
        "unsignedInt" => unsigned(32),
        "unsignedShort" => unsigned(16),
        "unsignedByte" => unsigned(8),
        "positiveInteger" => 1..=i128::MAX,
        "nonNegativeInteger" => 0..=i128::MAX,
        "negativeInteger" => i128::MIN..=-1,
        "nonPositiveInteger" => i128::MIN..=0,
        _ => return None,
    })
}

/// `None` also where `name` is not an integer type.
pub(super) fn integer(lexical: &str, name: &str) -> Option<i64> {
    let range = range(name)?;
    lexical.parse().ok().filter(|int: &i64| range.contains(&i128::from(*int)))
}

/// The units of a decimal, which is rounded to 18 places if it has more.
pub(super) fn decimal(lexical: &str) -> Option<i128> {
    let units = |text: &str| Some(i128::from_be_bytes(text.parse::<Decimal>().ok()?.to_be_bytes()));
    units(lexical).or_else(|| {
        let (kept, rest) = lexical.split_at_checked(lexical.find('.')? + 19)?;
        let carry = i128::from(rest >= "5") * if kept.starts_with('-') { -1 } else { 1 };
        units(kept).filter(|_| rest.bytes().all(|b| b.is_ascii_digit()))?.checked_add(carry)
    })
}

/// The value of a valid decimal that a double holds better: it is too large for a decimal, or so
/// small that 18 places would leave it fewer digits than a double has.
pub(super) fn unfit_decimal(lexical: &str) -> Option<f64> {
    if lexical.len() < 20 || lexical.parse::<Decimal>().is_ok() || is_ill_typed(lexical, "decimal")
    {
        return None;
    }
    lexical.parse().ok().filter(|double: &f64| double.abs() < 0.01 || decimal(lexical).is_none())
}

pub(super) fn floating<T: FromStr>(lexical: &str) -> Option<T> {
    let is_word = lexical.ends_with(char::is_alphabetic);
    (!is_word || matches!(lexical, "INF" | "+INF" | "-INF" | "NaN"))
        .then(|| lexical.parse().ok())?
}

/// Whether a literal that has no native form is an ill-typed number or boolean. It may instead be
/// of another type, or have more digits than a value holds.
pub(super) fn is_ill_typed(lexical: &str, name: &str) -> bool {
    let digits = lexical.strip_prefix(['+', '-']).unwrap_or(lexical);
    let all_digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    match name {
        "boolean" | "float" | "double" => true,
        "decimal" => !all_digits(&digits.replacen('.', "", 1)),
        _ => range(name).is_some_and(|range| {
            let nearest: i128 = lexical.parse().unwrap_or_else(|error: std::num::ParseIntError| {
                if *error.kind() == IntErrorKind::NegOverflow { i128::MIN } else { i128::MAX }
            });
            !all_digits(digits) || !range.contains(&nearest)
        }),
    }
}
