//! A file as a stream: its rows in time order, and in file order within one time.
//!
//! The first reader checks the order with one pass over the time cells. A file that is in order
//! is then read where it lies. Any other is sorted once, into a copy that all readers share.

mod chunks;
mod events;
mod merge;
mod permit;
mod sections;
mod sort;

pub use chunks::Chunks;
pub(crate) use chunks::table_rows;
pub(crate) use merge::{Sorted, SortedReader};
pub(crate) use sort::Sorter;

use crate::parquet::Batches;
use crate::rdf::{Elements, RdfFile};
use crate::schema::Schema;
use crate::table::{RecordDecoder, TableFile, TableFormat, Vectors};
use crate::{Derived, text};
use events::EventReader;
use eywa_model::{Cells, Chunk, Duration, POSITION, Result, Time};
use permit::SectionsPermit;
use sections::{Section, SectionChunks};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

/// A sorted row is known by its line, and in these low bits by its place among that line's rows.
const ROW_BITS: u32 = 24;

#[derive(Clone, Debug)]
pub struct Recording(Arc<SharedRecording>);

/// The [`Chunks`] of a recording, on however many threads they are read.
pub struct Reading(Readers);

enum Readers {
    One(Box<Chunks>),
    Several(Box<SectionChunks>),
}

#[derive(Debug)]
struct SharedRecording {
    path: PathBuf,
    content: RecordingContent,
    cut: RecordingCut,
    width: usize,
    derived: Derived,
    /// What is known of the file while it has this fingerprint.
    order: Mutex<Option<(u64, Order)>>,
    /// How many threads may read it.
    threads: AtomicUsize,
}

#[derive(Debug)]
pub(crate) enum RecordingContent {
    Table(Arc<TableFormat>),
    Elements(RdfFile),
}

/// The keys `from`, `limit` and `every`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RecordingCut {
    pub from: Option<Time>,
    pub limit: Option<u64>,
    pub every: Option<Duration>,
}

#[derive(Clone, Debug)]
enum Order {
    /// With its sections, if several threads can read it.
    InPlace(Arc<TableFormat>, Option<Arc<[Section]>>),
    /// The records by time and line, and a decoder that knows their header.
    Rows(Sorted, Box<RecordDecoder>),
    Elements(Sorted),
}

impl Recording {
    pub(crate) fn new(
        path: PathBuf,
        content: RecordingContent,
        cut: RecordingCut,
        schema: &Schema,
    ) -> Self {
        let (width, derived) = (schema.table.columns.len(), schema.derived.clone());
        Self(Arc::new(SharedRecording {
            path,
            content,
            cut,
            width,
            derived,
            order: Mutex::default(),
            threads: 1.into(),
        }))
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Changes when the file does, or a key that decides which row has which position.
    pub fn fingerprint(&self) -> Result<u64> {
        let RecordingCut { from, limit, every } = self.0.cut;
        let time = match &self.0.content {
            RecordingContent::Table(format) => format.has_time().then(|| format.time_field().path),
            RecordingContent::Elements(_) => None,
        };
        let (from, every) = (from.map(|from| from.0), every.map(|every| every.0));
        let mut settings = format!("{:?}", (from, limit, every, time));
        if let RecordingContent::Table(format) = &self.0.content {
            settings.extend(format.rows.iter().map(|rows| rows.as_str()));
        }
        text::fingerprint(&self.0.path, &settings)
    }

    /// The rows from a position on. `needed` says, for each column of the stream's table,
    /// whether to fill its cells; the others may be left null.
    pub fn read(&self, first_position: u64, needed: &[bool]) -> Result<Chunks> {
        let (path, (needed, derived)) = (&self.0.path, self.with_derived(needed));
        let declared = needed.iter().copied().skip(1);
        let events = match self.order()? {
            Order::InPlace(format, _)
                if let Some(it) = Batches::open(path, &format, &needed[1..])? =>
            {
                EventReader::Parquet(Box::new(it))
            }
            Order::InPlace(format, _) => {
                let file = TableFile::open(path, RecordDecoder::new(&format))?;
                EventReader::of_table(file, Vectors::new(&format, declared))
            }
            Order::Rows(sorted, decoder) => {
                let vectors = Vectors::new(decoder.format(), declared);
                EventReader::of_sorted_table(path, sorted, *decoder, vectors)
            }
            Order::Elements(sorted) => EventReader::Elements(Box::new(Elements::new(&sorted))),
        };
        Ok(Chunks::new(self.clone(), events, &derived, first_position))
    }

    /// Lets [`read_quickly`](Self::read_quickly) use so many threads. Call it before the first read.
    pub fn allow_threads(&self, threads: usize) {
        self.0.threads.store(threads, Relaxed);
    }

    /// As [`read`](Self::read), on several threads where those are allowed and the file is fit for it.
    pub fn read_quickly(&self, first_position: u64, needed: &[bool]) -> Result<Reading> {
        let (Order::InPlace(format, Some(sections)), Some(permit)) =
            (self.order()?, SectionsPermit::take())
        else {
            return Ok(Reading(Readers::One(self.read(first_position, needed)?.into())));
        };
        let ((needed, derived), threads) =
            (self.with_derived(needed), self.0.threads.load(Relaxed));
        let chunks = SectionChunks::start(
            self.clone(),
            (format, sections),
            (&needed[1..], derived),
            first_position,
            (threads, permit),
        );
        Ok(Reading(Readers::Several(chunks.into())))
    }

    /// The derived columns among these, and the columns that are needed with what those read.
    fn with_derived(&self, needed: &[bool]) -> (Vec<bool>, Derived) {
        let mut needed = needed.to_vec();
        needed.resize(self.0.width, false);
        let derived = self.0.derived.only(&mut needed);
        (needed, derived)
    }

    fn sections(&self, format: &Arc<TableFormat>) -> Option<Arc<[Section]>> {
        let (RecordingCut { from, limit, every }, threads) =
            (self.0.cut, self.0.threads.load(Relaxed));
        let is_whole = from.is_none() && limit.is_none() && every.is_none();
        let _permit =
            (threads > 1 && is_whole && format.has_time()).then(SectionsPermit::take)??;
        sections::survey(&self.0.path, format, threads)
    }

    /// Holds the lock while it works, so that readers who come meanwhile wait and do not sort too.
    fn order(&self) -> Result<Order> {
        let mut known = self.0.order.lock().unwrap_or_else(PoisonError::into_inner);
        let fingerprint = self.fingerprint()?;
        if let Some((_, order)) = known.as_ref().filter(|(known, _)| *known == fingerprint) {
            return Ok(order.clone());
        }
        let order = match &self.0.content {
            RecordingContent::Table(format) if let Some(sections) = self.sections(format) => {
                Order::InPlace(Arc::clone(format), Some(sections))
            }
            RecordingContent::Table(format)
                if !format.has_time() || self.is_in_order(format)? =>
            {
                Order::InPlace(Arc::clone(format), None)
            }
            RecordingContent::Table(format) => {
                tracing::debug!("sorting {} by time", self.0.path.display());
                let mut sorter = Sorter::new(self.0.cut.limit);
                let mut file = TableFile::open(&self.0.path, RecordDecoder::new(format))?;
                let mut origin = 0;
                while file.advance_many()? > 0 {
                    let times = file.times().iter().enumerate();
                    for (row, time) in times.filter(|(_, time)| **time >= self.start()) {
                        let (line, record) = file.record(row);
                        origin = (origin + 1).max(line << ROW_BITS);
                        sorter.push((time.0, origin), record)?;
                    }
                }
                Order::Rows(sorter.finish()?, Box::new(file.current().1.clone()))
            }
            RecordingContent::Elements(rdf) => Order::Elements(rdf.sort_elements()?),
        };
        Ok(known.insert((fingerprint, order)).1.clone())
    }

    fn is_in_order(&self, format: &Arc<TableFormat>) -> Result<bool> {
        let (start, mut latest) = (self.start(), Time::START);
        let mut goes_on = |times: &[Time]| {
            let mut times = times.iter().filter(|time| **time >= start);
            times.all(|time| *time >= std::mem::replace(&mut latest, *time))
        };
        if let Some(mut batches) = Batches::open(&self.0.path, format, &[])? {
            while batches.advance()? > 0 {
                if !goes_on(batches.times()) {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
        let mut file = TableFile::open_for_times(&self.0.path, format)?;
        // Skimming leaves a few faults for the reading to find, which stops at a limit.
        let advance =
            if self.0.cut.limit.is_none() { TableFile::skim } else { TableFile::advance_many };
        while advance(&mut file)? > 0 {
            if !goes_on(file.times()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The earliest time that `from` lets through.
    fn start(&self) -> Time {
        self.0.cut.from.unwrap_or(Time::START)
    }
}

impl Reading {
    /// See [`Chunks::fraction_read`].
    pub fn fraction_read(&self) -> Option<f64> {
        match &self.0 {
            Readers::One(chunks) => chunks.fraction_read(),
            Readers::Several(chunks) => Some(chunks.fraction_read()),
        }
    }
}

impl Iterator for Reading {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Result<Chunk>> {
        match &mut self.0 {
            Readers::One(chunks) => chunks.next(),
            Readers::Several(chunks) => chunks.next(),
        }
    }
}

fn first_position(chunk: &Chunk) -> Option<u64> {
    let Cells::Int(positions) = chunk.rows.rows.vectors().get(POSITION)?.cells() else {
        return None;
    };
    positions.first().map(|first| first.unsigned_abs())
}
