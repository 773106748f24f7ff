//! An external merge sort of records, in a few megabytes of memory and nameless temporary files.

use eywa_model::{Diagnostic, Result};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use tempfile::SpooledTempFile;

/// What records are sorted by: a time or a hash, and then their order in the file.
pub(crate) type SortKey = (i64, u64);

/// Runs begin small and grow with the file, so that only a large one takes the most memory.
const FIRST_RUN_BYTES: usize = 128 << 10;
const RUN_BYTES: usize = 2 << 20;
const FAN_IN: usize = 256;
const BUFFER: usize = 16 << 10;
/// A copy no larger than this stays in memory.
const SMALL: usize = 128 << 10;

pub(crate) struct Sorter {
    bytes: Vec<u8>,
    index: Vec<(SortKey, Range<usize>)>,
    runs: Runs,
    run_bytes: usize,
}

/// Sorted runs, one after the other in one file.
struct Runs {
    file: BufWriter<SpooledTempFile>,
    ends: Vec<u64>,
    written: u64,
    /// Only this many of the least records matter.
    limit: usize,
    /// The longest record, which a merge may have to hold for each of its runs.
    longest: usize,
}

/// Records in order. Any number of readers share the one copy.
#[derive(Clone, Debug)]
pub(crate) struct Sorted {
    file: Arc<Mutex<SpooledTempFile>>,
    rest: Range<u64>,
}

pub(crate) struct SortedReader {
    text: BufReader<Sorted>,
    key: SortKey,
    record: Vec<u8>,
}

impl Sorter {
    pub fn new(limit: Option<u64>) -> Self {
        let limit = limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        Self { bytes: Vec::new(), index: Vec::new(), runs: Runs::new(limit), run_bytes: RUN_BYTES }
    }

    pub fn push(&mut self, key: SortKey, record: &[u8]) -> Result<()> {
        self.index.push((key, self.bytes.len()..self.bytes.len() + record.len()));
        self.bytes.extend_from_slice(record);
        let room = usize::try_from(self.runs.written / 16)
            .unwrap_or(usize::MAX)
            .max(FIRST_RUN_BYTES)
            .min(self.run_bytes);
        if self.bytes.len() + size_of_val(self.index.as_slice()) >= room {
            self.write_run().map_err(no_room)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        self.write_run().map_err(no_room)?;
        let Self { mut runs, bytes, index, run_bytes } = self;
        drop((bytes, index));
        loop {
            let limit = runs.limit;
            let fan_in = (2 * run_bytes / runs.longest.max(BUFFER)).clamp(2, FAN_IN);
            let parts = runs.into_parts().map_err(no_room)?;
            if let [sorted] = parts.as_slice() {
                return Ok(sorted.clone());
            }
            runs = Runs::new(limit);
            parts.chunks(fan_in).try_for_each(|group| runs.merge(group))?;
        }
    }

    fn write_run(&mut self) -> io::Result<()> {
        self.index.sort_unstable_by_key(|(key, _)| *key);
        for (key, range) in self.index.drain(..).take(self.runs.limit) {
            self.runs.write(key, &self.bytes[range])?;
        }
        self.bytes.clear();
        self.runs.ends.push(self.runs.written);
        Ok(())
    }
}

impl Runs {
    fn new(limit: usize) -> Self {
        let file = BufWriter::with_capacity(4 * BUFFER, SpooledTempFile::new(SMALL));
        Self { file, ends: Vec::new(), written: 0, limit, longest: 0 }
    }

    fn write(&mut self, key: SortKey, record: &[u8]) -> io::Result<()> {
        let head = [key.0.to_le_bytes(), key.1.to_le_bytes(), (record.len() as u64).to_le_bytes()];
        self.file.write_all(head.as_flattened())?;
        self.written += (size_of_val(&head) + record.len()) as u64;
        self.longest = self.longest.max(record.len());
        self.file.write_all(record)
    }

    fn into_parts(self) -> io::Result<Vec<Sorted>> {
        let file = Arc::new(Mutex::new(self.file.into_inner()?));
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        let part = |(start, &end)| Sorted { file: Arc::clone(&file), rest: start..end };
        Ok(starts.zip(&self.ends).map(part).collect())
    }

    /// Adds one run with the records of all the `parts`.
    fn merge(&mut self, parts: &[Sorted]) -> Result<()> {
        let mut readers: Vec<_> = parts.iter().map(Sorted::reader).collect();
        let mut next = BinaryHeap::new();
        for (index, reader) in readers.iter_mut().enumerate() {
            if reader.advance()? {
                next.push(Reverse((reader.key, index)));
            }
        }
        for _ in 0..self.limit {
            let Some(Reverse((key, index))) = next.pop() else { break };
            let reader = &mut readers[index];
            self.write(key, &reader.record).map_err(no_room)?;
            if reader.advance()? {
                next.push(Reverse((reader.key, index)));
            }
        }
        self.ends.push(self.written);
        Ok(())
    }
}

impl Sorted {
    pub fn reader(&self) -> SortedReader {
        let text = BufReader::with_capacity(BUFFER, self.clone());
        SortedReader { text, key: (0, 0), record: Vec::new() }
    }
}

impl Read for Sorted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.rest.start))?;
        let count = Read::take(&mut *file, self.rest.end - self.rest.start).read(buffer)?;
        self.rest.start += count as u64;
        Ok(count)
    }
}

impl SortedReader {
    /// Moves to the next record, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        self.read_record()
            .map_err(|error| Diagnostic::new(format!("cannot read a sorted copy: {error}")))
    }

    pub fn current(&self) -> (SortKey, &[u8]) {
        (self.key, &self.record)
    }

    /// The bytes of the copy that have been read, and all its bytes.
    pub fn extent(&self) -> (u64, u64) {
        let rest = &self.text.get_ref().rest;
        (rest.start, rest.end)
    }

    fn read_record(&mut self) -> io::Result<bool> {
        if self.text.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let mut head = [[0; 8]; 3];
        self.text.read_exact(head.as_flattened_mut())?;
        self.key = (i64::from_le_bytes(head[0]), u64::from_le_bytes(head[1]));
        self.record.resize(u64::from_le_bytes(head[2]).try_into().map_err(io::Error::other)?, 0);
        self.text.read_exact(&mut self.record)?;
        Ok(true)
    }
}

fn no_room(error: io::Error) -> Diagnostic {
    let folder = std::env::temp_dir();
    Diagnostic::new(format!("cannot sort a file by time in {}: {error}", folder.display()))
        .help("set TMPDIR to a folder with room for three times the file, or sort the file first")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_merged_in_several_passes_agree_with_a_sort_in_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        let records: Vec<_> = (0..20_000)
            .map(|line| ((random.i64(-50..50), line), vec![random.u8(..); random.usize(..30)]))
            .collect();
        for limit in [None, Some(0), Some(777)] {
            let mut sorter = Sorter { run_bytes: 20_000, ..Sorter::new(limit) };
            records.iter().for_each(|(key, record)| sorter.push(*key, record).unwrap());
            let (mut reader, mut found) = (sorter.finish().unwrap().reader(), Vec::new());
            while reader.advance().unwrap() {
                found.push((reader.key, reader.record.clone()));
            }
            let mut expected = records.clone();
            expected.sort();
            expected.truncate(limit.unwrap_or(20_000) as usize);
            assert_eq!(found, expected);
        }
    }
}
