//! The bytes of a spool's files.
//!
//! A file is `EYWASPOOL`, a version byte, and frames. A frame is the length of its payload (4 bytes),
//! a check of that length (4), a check of the payload (8), and the payload: a [`Head`] and rows, in
//! postcard. A reader skips bytes that are no frame, so a torn write or a damaged block costs only
//! the frames that it touches, and no file is ever rewritten.

use crate::live::Timeline;
use crate::stream::position_of;
use eywa_model::{Time, TimedRows};
use serde::{Deserialize, Serialize};
use std::io;
use xxhash_rust::xxh3::xxh3_64;

pub(super) const MAGIC: &[u8] = b"EYWASPOOL";
pub(super) const VERSION: u8 = 2;
const FRAME_HEADER: usize = 16;

/// All that is needed to go on after one commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub incarnation: u64,
    /// The log's first position ever.
    pub origin: u64,
    /// This commit's rows have the positions `first..next`.
    pub first: u64,
    pub next: u64,
    pub arrived: Time,
    pub timeline: Timeline,
    pub checkpoint: Option<Vec<u8>>,
    /// Of all rows before `first`, and of all before `next`, whether or not they are still kept.
    pub earlier: Reach,
    pub reach: Reach,
}

/// The last arrival and the greatest time of some rows. It tells whom their loss concerns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reach(Option<(Time, Time)>);

impl Reach {
    pub fn extend(&mut self, arrived: Time, time: Time) {
        let (last, greatest) = self.0.unwrap_or((arrived, time));
        self.0 = Some((last.max(arrived), greatest.max(time)));
    }

    pub fn concerns(self, since: Time, from: Time) -> bool {
        self.0.is_some_and(|(arrived, time)| arrived >= since && time >= from)
    }
}

/// The intact frames of a file, in order.
#[derive(Default)]
pub(super) struct Frames {
    bytes: Vec<u8>,
    offset: usize,
}

fn length_check(length: [u8; 4]) -> [u8; 4] {
    (xxh3_64(&length) as u32).to_le_bytes()
}

pub(super) fn frame(payload: &[u8]) -> io::Result<Vec<u8>> {
    let length = u32::try_from(payload.len()).map_err(io::Error::other)?.to_le_bytes();
    Ok([&length[..], &length_check(length), &xxh3_64(payload).to_le_bytes(), payload].concat())
}

pub(super) fn payload(head: &Head, rows: &TimedRows) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(&(head, rows)).map_err(io::Error::other)
}

fn unframe(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = bytes.split_first_chunk::<4>()?;
    let (check, rest) = rest.strip_prefix(&length_check(*length))?.split_first_chunk::<8>()?;
    let payload = rest.get(..usize::try_from(u32::from_le_bytes(*length)).ok()?)?;
    (xxh3_64(payload).to_le_bytes() == *check).then_some(payload)
}

impl Frames {
    /// The error is the file's version, if that is not ours.
    pub fn new(bytes: Vec<u8>) -> Result<Self, u8> {
        match bytes.strip_prefix(MAGIC).and_then(<[u8]>::first) {
            Some(&version) if version != VERSION => Err(version),
            _ => Ok(Self { bytes, offset: 0 }),
        }
    }

    /// The next head, and the bytes of its rows.
    pub fn next(&mut self) -> Option<(Head, &[u8])> {
        while let Some(rest) = self.bytes.get(self.offset..).filter(|rest| !rest.is_empty()) {
            let Some(payload) = unframe(rest) else {
                self.offset += 1;
                continue;
            };
            self.offset += FRAME_HEADER + payload.len();
            if let Ok((head, rows)) = postcard::take_from_bytes::<Head>(payload)
                && head.first <= head.next
                && i64::try_from(head.next).is_ok()
            {
                return Some((head, rows));
            }
        }
        None
    }
}

/// A frame's rows, if they are what its head says.
pub(super) fn rows(head: &Head, bytes: &[u8], width: usize) -> Option<TimedRows> {
    let rows: TimedRows = postcard::from_bytes(bytes).ok()?;
    let mut positions = rows.rows.iter().map(position_of);
    let sound = rows.rows.width() == width
        && rows.rows.len() == rows.times.len()
        && rows.late.is_sorted_by(|a, b| a.0 < b.0)
        && rows.late.last().is_none_or(|(index, _)| *index < rows.len())
        && positions.clone().is_sorted()
        && positions.all(|position| (head.first..head.next).contains(&position));
    drop(positions);
    sound.then_some(rows)
}
