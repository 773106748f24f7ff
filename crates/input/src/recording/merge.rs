//! Reads sorted runs of records as one.

use eywa_model::{Diagnostic, Result};
use std::hint::select_unpredictable;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use tempfile::SpooledTempFile;

/// What records are sorted by: a time or a hash, and then their order in the file.
pub(crate) type RecordOrder = (i64, u64);

/// How much of a run is read at once.
pub(super) const BUFFER: usize = 16 << 10;

/// The key of a run that has no more records.
const ENDED: i128 = i128::MAX;

/// What stands before each record of a run.
pub(super) struct RecordHead {
    pub key: RecordOrder,
    pub len: u32,
}

/// Records in sorted runs. Any number of readers share the one copy.
#[derive(Clone, Debug)]
pub(crate) struct Sorted {
    file: Arc<Mutex<SpooledTempFile>>,
    runs: Vec<Range<u64>>,
    /// Only this many of the least records are given out.
    limit: usize,
}

pub(crate) struct SortedReader {
    file: Arc<Mutex<SpooledTempFile>>,
    runs: Vec<SortedRun>,
    /// The key of each run's current record, as one number.
    keys: Vec<i128>,
    /// A tournament of the runs for the least key: the winner, and then the loser of each match.
    /// The match `n` is between the winners of `2n` and `2n + 1`, and the runs follow the matches.
    tree: Vec<usize>,
    left: usize,
    /// The bytes that have been given out, and all bytes.
    extent: (u64, u64),
}

struct SortedRun {
    /// Its part of the file that is not in the buffer yet.
    rest: Range<u64>,
    buffer: Vec<u8>,
    key: RecordOrder,
    record: Range<usize>,
}

impl RecordHead {
    pub const BYTES: usize = 20;

    #[inline]
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..8].copy_from_slice(&self.key.0.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.key.1.to_le_bytes());
        bytes[16..].copy_from_slice(&self.len.to_le_bytes());
        bytes
    }

    #[inline]
    fn of(bytes: &[u8]) -> Option<Self> {
        let (major, bytes) = bytes.split_first_chunk()?;
        let (minor, bytes) = bytes.split_first_chunk()?;
        let key = (i64::from_le_bytes(*major), u64::from_le_bytes(*minor));
        Some(Self { key, len: u32::from_le_bytes(*bytes.first_chunk()?) })
    }
}

impl Sorted {
    pub(super) fn new(file: SpooledTempFile, runs: Vec<Range<u64>>, limit: usize) -> Self {
        Self { file: Arc::new(Mutex::new(file)), runs, limit }
    }

    pub(super) fn runs(&self) -> usize {
        self.runs.len()
    }

    /// Its runs, `size` at a time.
    pub(super) fn groups(&self, size: usize) -> impl Iterator<Item = Self> {
        let group = |runs: &[_]| Self { file: self.file.clone(), runs: runs.to_vec(), ..*self };
        self.runs.chunks(size).map(group)
    }

    pub fn reader(&self) -> SortedReader {
        let run = |rest| SortedRun { rest, buffer: Vec::new(), key: (0, 0), record: 0..0 };
        SortedReader {
            file: Arc::clone(&self.file),
            runs: self.runs.iter().cloned().map(run).collect(),
            keys: Vec::new(),
            tree: Vec::new(),
            left: self.limit,
            extent: (0, self.runs.iter().map(|run| run.end - run.start).sum()),
        }
    }
}

impl SortedReader {
    /// Moves to the next record, if there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        self.merge().map_err(|error| Diagnostic::new(format!("cannot read a sorted copy: {error}")))
    }

    #[inline]
    pub fn current(&self) -> (RecordOrder, &[u8]) {
        let run = self.tree.first().map(|run| &self.runs[*run]);
        run.map_or(((0, 0), &[]), |run| (run.key, &run.buffer[run.record.clone()]))
    }

    /// The bytes of the copy that have been read, and all its bytes.
    pub fn extent(&self) -> (u64, u64) {
        self.extent
    }

    #[inline]
    fn merge(&mut self) -> io::Result<bool> {
        match self.tree.first() {
            Some(&run) => {
                self.keys[run] = self.runs[run].advance(&self.file)?;
                self.replay(run);
            }
            None => self.begin()?,
        }
        if self.tree.first().is_none_or(|run| self.keys[*run] == ENDED) || self.left == 0 {
            return Ok(false);
        }
        self.left -= 1;
        self.extent.0 += (RecordHead::BYTES + self.current().1.len()) as u64;
        Ok(true)
    }

    fn begin(&mut self) -> io::Result<()> {
        let keys = self.runs.iter_mut().map(|run| run.advance(&self.file));
        self.keys = keys.collect::<io::Result<_>>()?;
        let count = self.runs.len();
        let mut winners: Vec<usize> = (0..count).chain(0..count).collect();
        self.tree = vec![0; count];
        for at in (1..count).rev() {
            let mut pair = [winners[2 * at], winners[2 * at + 1]];
            pair.sort_by_key(|run| self.keys[*run]);
            [winners[at], self.tree[at]] = pair;
            self.tree[0] = winners[at];
        }
        Ok(())
    }

    /// Plays the matches of a run again. A heap would do, but its branches cannot be predicted.
    #[inline]
    fn replay(&mut self, mut winner: usize) {
        let (mut at, mut key) = ((self.runs.len() + winner) / 2, self.keys[winner]);
        while at > 0 {
            let (other, other_key) = (self.tree[at], self.keys[self.tree[at]]);
            let loses = other_key < key;
            self.tree[at] = select_unpredictable(loses, winner, other);
            winner = select_unpredictable(loses, other, winner);
            key = select_unpredictable(loses, other_key, key);
            at /= 2;
        }
        self.tree[0] = winner;
    }
}

impl SortedRun {
    /// Moves to the next record, and gives its key as one number.
    #[inline]
    fn advance(&mut self, file: &Mutex<SpooledTempFile>) -> io::Result<i128> {
        loop {
            let (unread, start) =
                (&self.buffer[self.record.end..], self.record.end + RecordHead::BYTES);
            match RecordHead::of(unread) {
                Some(RecordHead { key, len }) if start + len as usize <= self.buffer.len() => {
                    (self.key, self.record) = (key, start..start + len as usize);
                    return Ok(i128::from(key.0) << 64 | i128::from(key.1));
                }
                _ if self.rest.is_empty() => return Ok(ENDED),
                head => self.refill(head.map_or(0, |head| head.len as usize), file)?,
            }
        }
    }

    /// Reads on, with room for a record of `len` bytes.
    fn refill(&mut self, len: usize, file: &Mutex<SpooledTempFile>) -> io::Result<()> {
        let kept = self.buffer.len() - self.record.end;
        self.buffer.copy_within(self.record.end.., 0);
        let room = BUFFER.max(RecordHead::BYTES + len) - kept;
        let count = room.min((self.rest.end - self.rest.start).try_into().unwrap_or(room));
        self.buffer.reserve_exact((kept + count).saturating_sub(self.buffer.len()));
        self.buffer.resize(kept + count, 0);
        let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.rest.start))?;
        file.read_exact(&mut self.buffer[kept..])?;
        (self.record, self.rest.start) = (0..0, self.rest.start + count as u64);
        Ok(())
    }
}
