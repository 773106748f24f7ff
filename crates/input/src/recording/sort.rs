//! An external merge sort of records, in a few megabytes of memory and nameless temporary files.

use super::merge::{BUFFER, RecordHead, RecordOrder, Sorted};
use eywa_model::{Diagnostic, Result};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use tempfile::SpooledTempFile;

/// Runs begin small and grow with the file, so that only a large one takes the most memory.
const FIRST_RUN_BYTES: usize = 128 << 10;
const RUN_BYTES: usize = 2 << 20;
/// A copy no larger than this stays in memory.
const SMALL: usize = 128 << 10;

pub(crate) struct Sorter {
    bytes: Vec<u8>,
    index: Vec<(RecordOrder, Range<u32>)>,
    runs: Runs,
    /// The memory of the present run, and of the longest.
    room: usize,
    run_bytes: usize,
}

/// Sorted runs, one after the other in one file.
struct Runs {
    file: BufWriter<SpooledTempFile>,
    starts: Vec<u64>,
    written: u64,
    last: RecordOrder,
    /// Only this many of the least records matter.
    limit: usize,
    /// The longest record, which a merge may have to hold for each of its runs.
    longest: usize,
}

impl Sorter {
    pub fn new(limit: Option<u64>) -> Self {
        let limit = limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX);
        let (runs, room, run_bytes) = (Runs::new(limit), FIRST_RUN_BYTES, RUN_BYTES);
        Self { bytes: Vec::new(), index: Vec::new(), runs, room, run_bytes }
    }

    #[inline]
    pub fn push(&mut self, key: RecordOrder, record: &[u8]) -> Result<()> {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(record);
        self.index.push((key, start..self.bytes.len() as u32));
        // Sorting the index takes as much again.
        if self.bytes.len() + 2 * size_of_val(&self.index[..]) >= self.room.min(self.run_bytes) {
            self.write_run().map_err(no_room)?;
        }
        Ok(())
    }

    /// Merges runs until they are so few that each reader can merge the rest as it goes.
    pub fn finish(mut self) -> Result<Sorted> {
        self.write_run().map_err(no_room)?;
        let Self { mut runs, bytes, index, run_bytes, .. } = self;
        drop((bytes, index));
        loop {
            let (limit, fan_in) = (runs.limit, (run_bytes / runs.longest.max(BUFFER)).max(2));
            let sorted = runs.into_sorted().map_err(no_room)?;
            if sorted.runs() <= fan_in {
                return Ok(sorted);
            }
            runs = Runs::new(limit);
            for group in sorted.groups(fan_in) {
                let mut reader = group.reader();
                while reader.advance()? {
                    let (key, record) = reader.current();
                    runs.write(key, record).map_err(no_room)?;
                }
            }
        }
    }

    fn write_run(&mut self) -> io::Result<()> {
        // This sort is quick on the stretches that are in order already, such as one sensor's rows.
        self.index.sort_by_key(|((major, minor), _)| i128::from(*major) << 64 | i128::from(*minor));
        for (key, range) in self.index.drain(..).take(self.runs.limit) {
            self.runs.write(key, &self.bytes[range.start as usize..range.end as usize])?;
        }
        self.bytes.clear();
        self.room = self.room.max((self.runs.written / 8).try_into().unwrap_or(usize::MAX));
        Ok(())
    }
}

impl Runs {
    fn new(limit: usize) -> Self {
        let file = BufWriter::with_capacity(4 * BUFFER, SpooledTempFile::new(SMALL));
        Self { file, starts: vec![0], written: 0, last: (i64::MIN, 0), limit, longest: 0 }
    }

    /// A record that is less than the last begins a run.
    #[inline]
    fn write(&mut self, key: RecordOrder, record: &[u8]) -> io::Result<()> {
        if key < std::mem::replace(&mut self.last, key) {
            self.starts.push(self.written);
        }
        self.file.write_all(&RecordHead { key, len: record.len() as u32 }.to_bytes())?;
        self.written += (RecordHead::BYTES + record.len()) as u64;
        self.longest = self.longest.max(record.len());
        self.file.write_all(record)
    }

    fn into_sorted(self) -> io::Result<Sorted> {
        let ends = self.starts.iter().skip(1).chain([&self.written]);
        let runs = self.starts.iter().zip(ends).map(|(start, end)| *start..*end).collect();
        Ok(Sorted::new(self.file.into_inner()?, runs, self.limit))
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
                found.push((reader.current().0, reader.current().1.to_vec()));
            }
            let mut expected = records.clone();
            expected.sort();
            expected.truncate(limit.unwrap_or(20_000) as usize);
            assert_eq!(found, expected);
        }
    }
}
