//! Reads a large table on several threads, in sections that begin at line breaks.
//!
//! The check of the file's order is a *survey* of all sections. It also shows that no cut lies within
//! a record, and counts each section's rows, so that a thread knows their positions. Sections serve
//! only where nothing is wrong. At any fault one thread reads the file from its start, and so finds
//! what it would have found alone.

use super::events::EventReader;
use super::permit::SectionsPermit;
use super::{Chunks, Recording};
use crate::Derived;
use crate::table::{NumberMarks, RecordDecoder, SharedTexts, TableFile, TableFormat, Vectors};
use eywa_clock::{Receiver, Sender};
use eywa_model::{Chunk, Result, Time};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A section has about this many bytes, and each thread reads so many ahead.
const SECTION_BYTES: u64 = 512 << 10;
const AHEAD: usize = 8;
/// Deep enough for a derived column that is nested to the limit.
const STACK: usize = 16 << 20;

#[derive(Debug)]
pub(super) struct Section {
    /// The last section has no end.
    bytes: Range<u64>,
    positions: Range<u64>,
    /// The time of the first row after it.
    progress: Time,
}

/// The rows that the survey has found in a section.
struct Surveyed {
    rows: u64,
    times: Option<(Time, Time)>,
}

/// The chunks of a section, and how the thread that read it has seen numbers written.
type SectionOutcome = Option<(Vec<Chunk>, NumberMarks)>;

pub(super) struct SectionChunks {
    reading: Arc<SharedReading>,
    /// Each thread is sent the numbers of its sections.
    threads: Vec<(Sender<usize>, Receiver<SectionOutcome>)>,
    /// The section that is taken next, and what is left of the one before.
    next: usize,
    chunks: VecDeque<Chunk>,
    marks: NumberMarks,
    /// The first position that has not been given out.
    position: u64,
    /// What reads on after a fault.
    alone: Option<Chunks>,
    _permit: SectionsPermit,
}

struct SharedReading {
    recording: Recording,
    format: Arc<TableFormat>,
    sections: Arc<[Section]>,
    /// For each declared column: whether it is needed, and the dictionary that all threads fill.
    columns: Vec<(bool, SharedTexts)>,
    derived: Derived,
}

/// The sections of a file that is in order and can be read by them.
pub(super) fn survey(
    path: &Path,
    format: &Arc<TableFormat>,
    threads: usize,
) -> Option<Arc<[Section]>> {
    let (cuts, has_failed) = (&cuts(path, format)?, &AtomicBool::new(false));
    let threads = threads.min(cuts.len());
    let survey_own = |first: usize| {
        let mut file = TableFile::open(path, RecordDecoder::new(format)).ok()?;
        file.advance_many().ok()?;
        let own = cuts.iter().skip(first).step_by(threads);
        let surveyed = own.map(|bytes| {
            let found =
                (!has_failed.load(Relaxed)).then(|| survey_section(&mut file, bytes)).flatten();
            has_failed.fetch_or(found.is_none(), Relaxed);
            found
        });
        surveyed.collect::<Option<VecDeque<_>>>()
    };
    let mut found = std::thread::scope(|scope| {
        let start = |first| {
            std::thread::Builder::new()
                .stack_size(STACK)
                .spawn_scoped(scope, move || survey_own(first))
        };
        let running: Vec<_> = (0..threads).map(start).collect();
        running.into_iter().map(|thread| thread.ok()?.join().ok()?).collect::<Option<Vec<_>>>()
    })?;
    let (mut sections, mut position, mut latest) = (Vec::<Section>::new(), 0, Time::START);
    for (index, bytes) in cuts.iter().cloned().enumerate() {
        let Surveyed { rows, times } = found[index % threads].pop_front()?;
        let (first, last) = times.filter(|(first, _)| *first >= latest)?;
        sections.last_mut().into_iter().for_each(|before| before.progress = first);
        sections.push(Section { bytes, positions: position..position + rows, progress: Time::END });
        (position, latest) = (position + rows, last);
    }
    Some(sections.into())
}

/// The bytes of each section, if the file is plain text with line feeds.
fn cuts(path: &Path, format: &TableFormat) -> Option<Vec<Range<u64>>> {
    let mut file = BufReader::with_capacity(512, File::open(path).ok()?);
    let is_utf16 = encoding_rs::Encoding::for_bom(file.fill_buf().ok()?)
        .is_some_and(|(own, _)| own != encoding_rs::UTF_8);
    (!is_utf16 && format.encoding.is_none() && !crate::text::is_gzip(path)).then_some(())?;
    let (length, mut cuts, mut start) = (file.get_ref().metadata().ok()?.len(), Vec::new(), 0);
    while start + 2 * SECTION_BYTES < length {
        let near = file.seek(SeekFrom::Start(start + SECTION_BYTES)).ok()?;
        let line = (&mut file).take(SECTION_BYTES).skip_until(b'\n').ok()? as u64;
        (line < SECTION_BYTES).then_some(())?;
        cuts.push(start..near + line);
        start = near + line;
    }
    cuts.push(start..u64::MAX);
    Some(cuts)
}

fn survey_section(file: &mut TableFile, bytes: &Range<u64>) -> Option<Surveyed> {
    file.move_to(bytes)?;
    let mut found = Surveyed { rows: 0, times: None };
    while file.skim().ok()? > 0 {
        let (times, before) = (file.times(), found.times);
        let (first, last) = (*times.first()?, *times.last()?);
        (times.is_sorted() && before.is_none_or(|(_, latest)| latest <= first)).then_some(())?;
        found = Surveyed {
            rows: found.rows + times.len() as u64,
            times: Some((before.map_or(first, |own| own.0), last)),
        };
    }
    Some(found)
}

impl SectionChunks {
    /// `needed` says for each declared column whether to fill its cells.
    pub fn start(
        recording: Recording,
        (format, sections): (Arc<TableFormat>, Arc<[Section]>),
        (needed, derived): (&[bool], Derived),
        position: u64,
        (threads, _permit): (usize, SectionsPermit),
    ) -> Self {
        let threads = threads.min(sections.len());
        let next = sections
            .partition_point(|section| section.positions.end <= position)
            .min(sections.len() - 1);
        let columns = needed.iter().map(|needed| (*needed, SharedTexts::default())).collect();
        let reading = Arc::new(SharedReading { recording, format, sections, columns, derived });
        let start = |_| {
            let ((ask, asked), (give, given), reading) =
                (eywa_clock::channel(), eywa_clock::channel(), reading.clone());
            let work = move || {
                let mut chunks = reading.primed();
                while let Ok(index) = asked.recv() {
                    drop(give.send(chunks.as_mut().and_then(|own| reading.read(own, index))));
                }
            };
            // A thread that does not start gives no outcome, which is a fault as any other.
            drop(eywa_clock::spawn("eywa-reader", STACK, work));
            (ask, given)
        };
        let (threads, (chunks, marks, alone)) =
            ((0..threads).map(start).collect(), Default::default());
        let own = Self { reading, threads, next, chunks, marks, position, alone, _permit };
        (next..next + AHEAD * own.threads.len()).for_each(|index| own.ask_for(index));
        own
    }

    fn ask_for(&self, index: usize) {
        if index < self.reading.sections.len() {
            self.threads[index % self.threads.len()].0.send(index).ok();
        }
    }

    pub fn fraction_read(&self) -> f64 {
        let rows = self.reading.sections.last().map_or(1, |last| last.positions.end);
        self.position as f64 / rows as f64
    }

    /// The next chunk, which may have rows from before `position`.
    fn next_whole(&mut self) -> Option<Result<Chunk>> {
        if self.chunks.is_empty() && self.alone.is_none() && self.next < self.reading.sections.len()
        {
            let outcome = self.threads[self.next % self.threads.len()].1.recv().ok().flatten();
            self.ask_for(self.next + AHEAD * self.threads.len());
            self.next += 1;
            match outcome.filter(|(_, marks)| self.marks.merge(*marks)) {
                Some((chunks, _)) => self.chunks = chunks.into(),
                None => match self.reading.chunks(false) {
                    Ok(alone) => (self.alone, self.threads) = (Some(alone), Vec::new()),
                    Err(error) => {
                        self.next = self.reading.sections.len();
                        return Some(Err(error));
                    }
                },
            }
        }
        self.chunks.pop_front().map(Ok).or_else(|| self.alone.as_mut()?.next())
    }
}

impl Iterator for SectionChunks {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Result<Chunk>> {
        loop {
            let mut chunk = match self.next_whole()? {
                Ok(chunk) => chunk,
                error => return Some(error),
            };
            let first = super::first_position(&chunk).unwrap_or(self.position);
            let given = usize::try_from(self.position.saturating_sub(first)).unwrap_or(usize::MAX);
            if given < chunk.rows.len() || chunk.progress == Time::END {
                if given > 0 {
                    chunk.rows = chunk.rows.slice(given.min(chunk.rows.len())..chunk.rows.len());
                }
                self.position += chunk.rows.len() as u64;
                return Some(Ok(chunk));
            }
        }
    }
}

impl SharedReading {
    /// The chunks of the whole file.
    fn chunks(&self, shares_texts: bool) -> Result<Chunks> {
        let file = TableFile::open(self.recording.path(), RecordDecoder::new(&self.format))?;
        let mut vectors =
            Vectors::new(&self.format, self.columns.iter().map(|(needed, _)| *needed));
        if shares_texts {
            vectors.share(self.columns.iter().map(|(_, texts)| texts));
        }
        Ok(Chunks::new(
            self.recording.clone(),
            EventReader::of_table(file, vectors),
            &self.derived,
            0,
        ))
    }

    /// Chunks that have read the file's first rows, which settle how later ones are read.
    fn primed(&self) -> Option<Chunks> {
        let mut chunks = self.chunks(true).ok()?;
        chunks.next()?.ok().map(|_| chunks)
    }

    fn read(&self, reader: &mut Chunks, index: usize) -> SectionOutcome {
        let Section { bytes, positions, progress } = &self.sections[index];
        reader.move_to(bytes, positions.start)?;
        let mut chunks = reader.by_ref().collect::<Result<Vec<_>>>().ok()?;
        chunks.last_mut()?.progress = *progress;
        let times = chunks.iter().flat_map(|chunk| chunk.rows.times.last());
        let rows = chunks.iter().map(|chunk| chunk.rows.len() as u64).sum::<u64>();
        (rows == positions.end - positions.start && times.max() <= Some(progress)).then_some(())?;
        Some((chunks, reader.number_marks()))
    }
}
