//! Finds where JSON's strings, numbers and words end. An error is the offset of the first byte that
//! does not fit, which is the text's length if the text ends too soon.

use crate::table::digits;
use wide::u8x16;

/// The `N` bytes from `at` on, with zeros after the text's end.
#[inline(always)]
fn bytes_at<const N: usize>(text: &[u8], at: usize) -> [u8; N] {
    #[cold]
    fn padded<const N: usize>(text: &[u8], at: usize) -> [u8; N] {
        std::array::from_fn(|index| text.get(at + index).copied().unwrap_or(0))
    }
    text.get(at..at + N).and_then(|bytes| bytes.try_into().ok()).unwrap_or_else(|| padded(text, at))
}

/// Whether the text has the same `len` bytes in two places. Most keys are so short that a call of
/// `memcmp` would cost more than this.
#[inline(always)]
pub fn is_repeated(text: &[u8], [a, b]: [usize; 2], len: usize) -> bool {
    let [own, other] = [a, b].map(|at| u8x16::from_array(bytes_at(text, at)));
    match own.simd_eq(other).to_bitmask().trailing_ones() as usize {
        equal if equal >= len => true,
        16 => text[a..a + len] == text[b..b + len],
        _ => false,
    }
}

/// The first quote, backslash or control character from `at` on.
#[inline(always)]
pub fn plain_end(text: &[u8], mut at: usize) -> usize {
    loop {
        let bytes = u8x16::from_array(bytes_at(text, at));
        let equal = |byte| bytes.simd_eq(u8x16::splat(byte));
        let controls = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
        match (equal(b'"') | equal(b'\\') | controls).to_bitmask() {
            0 => at += 16,
            stops => return at + stops.trailing_zeros() as usize,
        }
    }
}

/// The closing quote of a string whose text starts at `at`, and whether the string has escapes.
#[inline(always)]
pub fn string_end(text: &[u8], at: usize) -> Result<(usize, bool), usize> {
    let end = plain_end(text, at);
    if text.get(end) == Some(&b'"') {
        Ok((end, false))
    } else {
        Ok((escaped_end(text, end)?, true))
    }
}

fn escaped_end(text: &[u8], mut at: usize) -> Result<usize, usize> {
    loop {
        at += match text.get(at..).unwrap_or_default() {
            [b'"', ..] => return Ok(at),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', code @ ..] => {
                match code.iter().take(4).take_while(|byte| byte.is_ascii_hexdigit()).count() {
                    4 => 6,
                    digits => return Err(at + 2 + digits),
                }
            }
            [b'\\', ..] => return Err(at + 1),
            _ => return Err(at),
        };
        at = plain_end(text, at);
    }
}

/// The end of a number that starts at `start`. Some byte follows it.
#[inline(always)]
pub fn number_end(text: &[u8], start: usize) -> Result<usize, usize> {
    let byte = |at: usize| text.get(at).copied().ok_or(at);
    let first = start + usize::from(byte(start)? == b'-');
    let mut end = digits_end(text, first)?;
    if byte(first)? == b'0' && end > first + 1 {
        return Err(first + 1);
    }
    if byte(end)? == b'.' {
        end = digits_end(text, end + 1)?;
    }
    if matches!(byte(end)?, b'e' | b'E') {
        end = digits_end(text, end + 1 + usize::from(matches!(byte(end + 1)?, b'+' | b'-')))?;
        byte(end)?;
    }
    Ok(end)
}

/// The first byte after one or more digits.
#[inline(always)]
fn digits_end(text: &[u8], start: usize) -> Result<usize, usize> {
    let mut at = start;
    loop {
        match digits::others(u64::from_le_bytes(bytes_at(text, at)) ^ digits::ZEROS) {
            0 => at += 8,
            others => {
                let end = at + others.trailing_zeros() as usize / 8;
                return if end > start { Ok(end) } else { Err(start) };
            }
        }
    }
}
