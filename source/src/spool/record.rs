//! The bytes of a spool's files.
//!
//! A file is `EYWASPOOL`, a version byte, and frames. A frame is the length of its payload (4 bytes),
//! a check of that length (4), a check of the payload (8), and the payload: a [`Head`], its [`Notes`]
//! and rows, in postcard. Version 2 has no notes. A reader skips bytes that are no frame, so a torn write or a damaged block costs only
//! the frames that it touches, and no file is ever rewritten.

use crate::live::{Timeline, Waiting};
use crate::stream::position_of;
use eywa_model::{Columns, Gap, Rows, Time, TimedRows};
use serde::{Deserialize, Serialize};
use std::io;
use xxhash_rust::xxh3::xxh3_64;

pub(super) const MAGIC: &[u8] = b"EYWASPOOL";
pub(super) const VERSION: u8 = 3;
const WITHOUT_NOTES: u8 = 2;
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
    #[serde(skip)]
    pub notes: Notes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Notes {
    /// The break in the input that this commit stands for. It takes one position.
    pub gap: Option<Gap>,
    /// The rows that this commit sets aside, because they are far ahead of the clock.
    #[serde(with = "ByRow")]
    pub aside: TimedRows,
    /// All rows that have been set aside and still wait.
    pub waiting: Option<Waiting>,
    /// The time of a row that jumped ahead, and has not been confirmed.
    pub jump: Option<Time>,
    pub rewind: Option<Rewind>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TimedRows")]
struct ByRow {
    #[serde(serialize_with = "write_rows", deserialize_with = "read_rows")]
    rows: Columns,
    times: Vec<Time>,
    late: Vec<(usize, Time)>,
}

fn write_rows<S: serde::Serializer>(rows: &Columns, serializer: S) -> Result<S::Ok, S::Error> {
    Rows::from(rows).serialize(serializer)
}

fn read_rows<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Columns, D::Error> {
    Rows::deserialize(deserializer).map(Columns::from)
}

/// Where a stream's time last started anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rewind {
    pub time: Time,
    pub position: u64,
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
    has_notes: bool,
}

fn length_check(length: [u8; 4]) -> [u8; 4] {
    (xxh3_64(&length) as u32).to_le_bytes()
}

pub(super) fn frame(payload: &[u8]) -> io::Result<Vec<u8>> {
    let length = u32::try_from(payload.len()).map_err(io::Error::other)?.to_le_bytes();
    Ok([&length[..], &length_check(length), &xxh3_64(payload).to_le_bytes(), payload].concat())
}

pub(super) fn payload(head: &Head, rows: &TimedRows) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(&(head, &head.notes, Rows::from(&rows.rows), &rows.times, &rows.late))
        .map_err(io::Error::other)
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
            Some(&WITHOUT_NOTES) => Ok(Self { bytes, offset: 0, has_notes: false }),
            Some(&VERSION) | None => Ok(Self { bytes, offset: 0, has_notes: true }),
            Some(&version) => Err(version),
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
            if let Some((head, rows)) = head(payload, self.has_notes)
                && head.first <= head.next
                && i64::try_from(head.next).is_ok()
            {
                return Some((head, rows));
            }
        }
        None
    }
}

fn head(payload: &[u8], has_notes: bool) -> Option<(Head, &[u8])> {
    let (mut head, mut rest) = postcard::take_from_bytes::<Head>(payload).ok()?;
    if has_notes {
        (head.notes, rest) = postcard::take_from_bytes(rest).ok()?;
    }
    Some((head, rest))
}

/// A frame's rows, if they are what its head says.
pub(super) fn rows(head: &Head, bytes: &[u8], width: usize) -> Option<TimedRows> {
    let rows = ByRow::deserialize(&mut postcard::Deserializer::from_bytes(bytes)).ok()?;
    let mut positions = (0..rows.rows.len()).map(|row| position_of(&rows, row));
    let aside = &head.notes.aside;
    let sound = rows.rows.width() == width
        && aside.rows.len() == aside.len()
        && (aside.is_empty() || aside.rows.width() == width)
        && rows.rows.len() == rows.times.len()
        && rows.late.is_sorted_by(|a, b| a.0 < b.0)
        && rows.late.last().is_none_or(|(index, _)| *index < rows.len())
        && positions.clone().is_sorted()
        && positions.all(|position| (head.first..head.next).contains(&position));
    sound.then_some(rows)
}

#[cfg(test)]
mod tests {
    use super::*;
    use eywa_model::Value;

    #[test]
    fn a_file_of_version_2_opens_whole() {
        // One commit at the positions 5..6, with the checkpoint [9], of a row with the time 4.
        let head = [7, 5, 5, 6, 2, 4, 6, 8, 0, 1, 1, 9, 0, 0];
        let mut written = TimedRows::new(1);
        written.push(Time(4), Time(4), [Value::Int(5)]);
        let payload = [
            &head[..],
            &postcard::to_stdvec(&(Rows::from(&written.rows), &written.times, &written.late))
                .unwrap(),
        ]
        .concat();
        let mut frames = Frames::new([MAGIC, &[2], &frame(&payload).unwrap()].concat()).unwrap();
        let (head, bytes) = frames.next().unwrap();
        assert_eq!((head.first, head.next, head.checkpoint.as_deref()), (5, 6, Some(&[9][..])));
        assert_eq!(rows(&head, bytes, 1), Some(written));
    }
}
