//! A recording's events in time order, some at a time: a table's rows, or RDF elements.

use super::{Sorted, SortedReader};
use crate::parquet::Batches;
use crate::rdf::Elements;
use crate::table::{NumberMarks, RecordDecoder, SortedTimes, TableFile, Vectors};
use eywa_model::{Diagnostic, Place, Result, Time, Vector};
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError};

/// Each of several current events is one row. Only an event that comes alone may be more.
pub(super) enum EventReader {
    Table(Box<TableEvents>),
    Parquet(Box<Batches>),
    Elements(Box<Elements>),
}

pub(super) struct TableEvents {
    file: TableFile,
    vectors: Vectors,
    copy: Option<SortedCopy>,
    /// The rows before the current ones, and the number of those.
    before: usize,
    len: usize,
}

/// What a table is read from, if that is not its file.
struct SortedCopy {
    sorted: Sorted,
    bytes_read: Arc<AtomicU64>,
    bytes: u64,
}

/// Sorted records as a text, with a line break after each.
struct Lines {
    reader: SortedReader,
    /// How much of the current record has been given out, if its line break has not.
    given: Option<usize>,
    times: SortedTimes,
    bytes_read: Arc<AtomicU64>,
}

impl EventReader {
    pub fn of_table(file: TableFile, vectors: Vectors) -> Self {
        Self::Table(Box::new(TableEvents { file, vectors, copy: None, before: 0, len: 0 }))
    }

    pub fn of_sorted_table(
        path: &Path,
        sorted: Sorted,
        decoder: RecordDecoder,
        vectors: Vectors,
    ) -> Self {
        let (reader, bytes_read) = (sorted.reader(), Arc::<AtomicU64>::default());
        let copy =
            Some(SortedCopy { sorted, bytes_read: bytes_read.clone(), bytes: reader.extent().1 });
        let times = SortedTimes::default();
        let lines = Box::new(Lines { reader, given: None, times: times.clone(), bytes_read });
        let file = TableFile::of_records(path, lines, times, decoder);
        Self::Table(Box::new(TableEvents { file, vectors, copy, before: 0, len: 0 }))
    }

    /// Moves to the next events, and tells how many there are. At the end there are none.
    pub fn advance(&mut self) -> Result<usize> {
        match self {
            Self::Table(table) => {
                table.before += std::mem::take(&mut table.len);
                table.len = table.file.advance_many()?;
                Ok(table.len)
            }
            Self::Parquet(batches) => batches.advance(),
            Self::Elements(elements) => elements.advance().map(usize::from),
        }
    }

    /// See [`TableFile::move_to`].
    pub fn move_to(&mut self, bytes: &Range<u64>) -> Option<()> {
        if let Self::Table(table) = self { table.file.move_to(bytes) } else { None }
    }

    pub fn number_marks(&self) -> NumberMarks {
        if let Self::Table(table) = self {
            table.vectors.number_marks()
        } else {
            NumberMarks::default()
        }
    }

    /// The times of the current events, or none if the file gives them none.
    #[inline]
    pub fn times(&self) -> &[Time] {
        match self {
            Self::Table(table) => table.file.times(),
            Self::Parquet(batches) => batches.times(),
            Self::Elements(elements) => std::slice::from_ref(elements.time()),
        }
    }

    /// Adds the rows of some current events to those that [`take`](Self::take) will give.
    pub fn read(&mut self, events: Range<usize>) -> Result<()> {
        let table = match self {
            Self::Table(table) => table,
            Self::Parquet(batches) => {
                batches.read(events);
                return Ok(());
            }
            Self::Elements(elements) => return elements.read(),
        };
        let before = table.vectors.len();
        table.vectors.read(&table.file, events.clone()).map_err(|error| {
            let place = table.place_of(events.start + table.vectors.len() - before);
            Diagnostic { place: Some(place), ..error }
        })
    }

    /// How many rows have been read and not taken.
    pub fn rows(&self) -> usize {
        match self {
            Self::Table(table) => table.vectors.len(),
            Self::Parquet(batches) => batches.rows(),
            Self::Elements(elements) => elements.rows(),
        }
    }

    /// The declared columns of those rows.
    pub fn take(&mut self) -> Vec<Vector> {
        match self {
            Self::Table(table) => table.vectors.take(),
            Self::Parquet(batches) => batches.take(),
            Self::Elements(elements) => elements.take(),
        }
    }

    /// About how many bytes one of the current events has.
    pub fn event_bytes(&self) -> usize {
        match self {
            Self::Table(table) => table.file.row_bytes(),
            // Its batches are bounded by their rows.
            Self::Parquet(_) => 0,
            Self::Elements(elements) => elements.bytes(),
        }
    }

    /// The bytes that have been read, and all bytes.
    pub fn extent(&self) -> Option<(u64, u64)> {
        match self {
            Self::Table(table) => match &table.copy {
                Some(copy) => Some((copy.bytes_read.load(Relaxed), copy.bytes)),
                None => table.file.extent(),
            },
            Self::Parquet(batches) => Some(batches.extent()),
            Self::Elements(elements) => Some(elements.extent()),
        }
    }

    /// Of one of the current events.
    pub fn place_of(&self, path: &Path, event: usize) -> Place {
        match self {
            Self::Table(table) => table.place_of(event),
            Self::Parquet(_) | Self::Elements(_) => Place::new(path.display(), 0, 0),
        }
    }

    /// How far reading has come.
    pub fn place(&self, path: &Path) -> Place {
        match self {
            Self::Table(table) if table.copy.is_none() => table.file.place(),
            _ => Place::new(path.display(), 0, 0),
        }
    }
}

impl TableEvents {
    /// A sorted copy is read again up to the row, since only its keys have the lines of the file.
    fn place_of(&self, row: usize) -> Place {
        let mut place = self.file.place_of(row);
        if let Some(copy) = &self.copy {
            let mut reader = copy.sorted.reader();
            let is_there = (0..=self.before + row).all(|_| reader.advance() == Ok(true));
            place = Place::new(
                &place.file,
                if is_there { reader.current().0.1 >> super::ROW_BITS } else { 0 },
                0,
            );
        }
        place
    }
}

impl Read for Lines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut times = self.times.lock().unwrap_or_else(PoisonError::into_inner);
        let mut filled = 0;
        while filled < buffer.len() {
            let given = match self.given.take() {
                Some(given) => given,
                None if self
                    .reader
                    .advance()
                    .map_err(|error| io::Error::other(error.message))? =>
                {
                    times.push_back(Time(self.reader.current().0.0));
                    0
                }
                None => break,
            };
            let rest = &self.reader.current().1[given..];
            let count = rest.len().min(buffer.len() - filled);
            buffer[filled..filled + count].copy_from_slice(&rest[..count]);
            filled += count;
            match buffer.get_mut(filled) {
                Some(end) => (*end, filled) = (b'\n', filled + 1),
                None => self.given = Some(given + count),
            }
        }
        self.bytes_read.store(self.reader.extent().0, Relaxed);
        Ok(filled)
    }
}
