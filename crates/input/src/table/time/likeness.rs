//! Reads an ISO time by how it differs from an earlier one in the same minute.

use crate::table::digits;
use crate::table::grid::Cell;
use eywa_model::Time;

/// An ISO time of up to 32 bytes, as a pattern for those that differ only in their seconds.
#[derive(Clone, Debug, Default)]
pub(super) struct Likeness {
    len: usize,
    head: [u8; 16],
    /// The other bytes, with `0` for each digit of the seconds and their fraction.
    tail: u128,
    /// The bits of `tail` that are such digits, and those that are the rest of the text.
    digits: u128,
    fixed: u128,
    /// The time that it has with no seconds.
    pub start: i64,
}

impl Likeness {
    /// The microseconds since the minute's start, if the time is like it.
    #[inline(always)]
    pub fn micros(&self, cell: Cell<'_>) -> Option<i64> {
        let bytes = cell.head::<32>()?;
        let tail = u128::from_le_bytes(*bytes.last_chunk()?) ^ self.tail;
        let is_like =
            cell.len == self.len && bytes.starts_with(&self.head) && tail & self.fixed == 0;
        // The two digits of the seconds and the six of the fraction make one number.
        let tail = tail & self.digits;
        let values = (tail >> 8) as u64 & 0xffff | ((tail >> 32) as u64) << 16;
        let is_valid = digits::others(values) == 0 && (values as u8) < 6 && self.len > 0;
        (is_like && is_valid).then(|| digits::number(values))
    }

    pub fn of(cell: Cell<'_>, time: Time) -> Option<Self> {
        let (bytes, text) = (cell.head::<32>()?, cell.bytes());
        let low_bytes = |count: usize| u128::MAX.checked_shr(128 - 8 * count as u32).unwrap_or(0);
        let fraction = match text.get(19..)? {
            _ if text.len() > 32 => return None,
            [b'.', rest @ ..] => {
                rest.iter().take(6).take_while(|byte| byte.is_ascii_digit()).count()
            }
            _ => 0,
        };
        let digits = low_bytes(2) << 8 | low_bytes(fraction) << 32;
        let zeros = u128::from_le_bytes([b'0'; 16]);
        let tail = u128::from_le_bytes(*bytes.last_chunk()?) & !digits | zeros & digits;
        let (head, fixed) = (*bytes.first_chunk()?, low_bytes(text.len() - 16) & !digits);
        let likeness = Self { len: text.len(), head, tail, digits, fixed, start: 0 };
        Some(Self { start: time.0 - likeness.micros(cell)?, ..likeness })
    }
}
