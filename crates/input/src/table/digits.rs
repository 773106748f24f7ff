//! Reads up to eight digits at once, as the bytes of one little-endian word.

/// A word of text becomes one of digits' values by an exclusive or with this.
pub(super) const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// The high bit of each byte that is not a digit's value. Above the lowest there may be false ones.
#[inline(always)]
pub(super) fn others(values: u64) -> u64 {
    (values.wrapping_add(u64::from_le_bytes([0x76; 8])) | values) & u64::from_le_bytes([0x80; 8])
}

/// The number whose eight digits have these values. Each step joins neighbours in pairs.
#[inline(always)]
pub(super) fn number(values: u64) -> i64 {
    let twos = (values.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32).cast_signed()
}

/// The number that a text of 9 to 16 digits spells.
#[inline(always)]
pub(super) fn long_number(text: &[u8]) -> Option<i64> {
    let missing = 16_usize.checked_sub(text.len()).filter(|missing| *missing < 8)?;
    let high = (u64::from_le_bytes(*text.first_chunk()?) ^ ZEROS) << (8 * missing);
    let low = u64::from_le_bytes(*text.last_chunk()?) ^ ZEROS;
    (others(high) | others(low) == 0).then(|| number(high) * 100_000_000 + number(low))
}
