//! The bytes of a frame: its payload's length as a varint, one byte that checks the length, four
//! that check the payload, and the payload. So a small frame costs six bytes.
//!
//! The checks depend on where the frame lies. Bytes that look like a frame, inside a payload or
//! left over from a deleted file, are therefore not taken for one by a reader that skips damage.

use crate::Offset;
use std::io;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const MAX_VARINT: usize = 5;
const CHECK: usize = 4;
pub(crate) const MAX_PREFIX: usize = MAX_VARINT + 1 + CHECK;

/// The bytes before a payload.
pub(crate) struct FramePrefix {
    pub bytes: usize,
    pub payload: usize,
    check: [u8; CHECK],
}

fn check(bytes: &[u8], at: Offset) -> [u8; CHECK] {
    (xxh3_64_with_seed(bytes, at.segment.rotate_left(40) ^ at.byte) as u32).to_le_bytes()
}

/// The bytes that a frame with a payload of this length takes.
pub fn frame_bytes(payload: usize) -> u64 {
    let varint = payload.max(1).ilog2() as usize / 7 + 1;
    (varint + 1 + CHECK + payload) as u64
}

/// Adds a frame to `out`, whose first byte will lie at `start`.
pub(crate) fn write(out: &mut Vec<u8>, start: Offset, payload: &[u8]) -> io::Result<()> {
    let too_long = |_| io::Error::new(io::ErrorKind::InvalidInput, "a frame takes at most 4 GiB");
    let mut length = u32::try_from(payload.len()).map_err(too_long)?;
    let (at, first) = (start.after(out.len()), out.len());
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    out.push(check(&out[first..], at)[0]);
    out.extend(check(payload, at));
    out.extend_from_slice(payload);
    Ok(())
}

impl FramePrefix {
    pub fn parse(bytes: &[u8], at: Offset) -> Option<Self> {
        let last = bytes.iter().take(MAX_VARINT).position(|byte| *byte < 0x80)?;
        let (varint, rest) = bytes.split_at(last + 1);
        let length = varint.iter().rfold(0u64, |high, byte| high << 7 | u64::from(byte & 0x7f));
        let check = *rest.strip_prefix(&check(varint, at)[..1])?.first_chunk()?;
        Some(Self { bytes: varint.len() + 1 + CHECK, payload: length.try_into().ok()?, check })
    }

    pub fn fits(&self, payload: &[u8], at: Offset) -> bool {
        check(payload, at) == self.check
    }
}
