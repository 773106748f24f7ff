//! The log that holds the batches.
//!
//! It need not be written at once, nor synced often: whatever a crash takes from the end, the source
//! sends again, since the last batch that is left carries a cursor.
//!
//! Each segment begins with its owner's *preamble*, and its name says what had [`Passed`] before it.

use eywa_log::{Entry, Log, LogFormat, Segment, Segments};
use eywa_model::{Batch, Time, Withheld};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

const FORMAT: LogFormat = LogFormat { magic: "journal", version: 1 };
/// A segment is read whole, and is the unit in which old batches go.
const SEGMENT_BYTES: u64 = 128 << 10;
/// How much a journal keeps for the sake of corrections.
const CORRECTION_BYTES: u64 = 256_000_000;

pub struct Journal {
    log: Log<3>,
    /// The frames that are not written yet, each with what had passed before it.
    unwritten: Vec<(Passed, Vec<u8>)>,
    unwritten_bytes: usize,
    /// Segments that some run is reading, so that others need not decode them again.
    decoded: BTreeMap<u64, Weak<[NumberedBatch]>>,
}

/// A batch with its number in the subscription.
pub type NumberedBatch = (u64, Arc<Batch>);

/// What the batches before some point of a subscription amount to.
#[derive(Clone, Copy, Debug)]
pub struct Passed {
    pub batches: u64,
    /// No row of theirs is due after this, and their progress is no later.
    pub latest: Time,
    /// The source's clock when the last of them left.
    pub clock: Time,
}

/// How far back the users of a journal may have to read.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Retention {
    /// For a restart, as long as that takes no more than `bytes`.
    pub needed: Time,
    pub bytes: u64,
    pub for_corrections: Time,
}

/// What a journal has written. It can be read on another thread.
#[derive(Clone)]
pub struct JournalView(Segments<3>);

/// A journal as a restart finds it.
pub struct StoredJournal<Preamble> {
    pub journal: Journal,
    pub preamble: Preamble,
    pub passed: Passed,
    /// The batches since that preamble, of which there is at least one.
    pub newest: Vec<NumberedBatch>,
}

impl Passed {
    pub fn add(&mut self, batch: &Batch) {
        let rows = batch.outputs.iter().flat_map(|(_, rows)| {
            rows.times.iter().max().into_iter().chain(rows.late.iter().map(|(_, due)| due))
        });
        let dues = rows.copied().chain(batch.withheld.as_deref().map(Withheld::latest));
        self.batches += 1;
        self.latest = dues.fold(self.latest.max(batch.cursor.progress), Time::max);
        self.clock = batch.clock.map_or(self.clock, |clock| clock.max(self.clock));
    }

    /// Whether one who wants the rows that are due `from` a time, and that arrived `since` another,
    /// can do without these batches.
    pub fn precedes(self, from: Time, since: Time) -> bool {
        self.latest == Time::START || self.latest < from || self.clock < since
    }

    fn keys(self) -> [u64; 3] {
        [self.batches, self.latest.0.cast_unsigned(), self.clock.0.cast_unsigned()]
    }

    fn before(segment: &Segment<3>) -> Self {
        let [batches, latest, clock] = segment.keys;
        Self { batches, latest: Time(latest.cast_signed()), clock: Time(clock.cast_signed()) }
    }
}

impl Retention {
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            needed: self.needed.min(other.needed),
            bytes: self.bytes.max(other.bytes),
            for_corrections: self.for_corrections.min(other.for_corrections),
        }
    }
}

impl Journal {
    /// Nothing is created on disk until it is first written.
    pub fn new(folder: PathBuf) -> io::Result<Self> {
        Ok(Self::over(Log::open(folder, FORMAT)?))
    }

    fn over(log: Log<3>) -> Self {
        Self { log, unwritten: Vec::new(), unwritten_bytes: 0, decoded: BTreeMap::new() }
    }

    /// `None` if the folder holds no intact batch.
    pub fn open<P: DeserializeOwned>(folder: PathBuf) -> io::Result<Option<StoredJournal<P>>> {
        let mut log = Log::open(folder, FORMAT)?;
        while let Some(segment) = log.segments().newest() {
            let (preamble, newest) = JournalView(log.segments().clone()).read(&segment)?;
            let (Some(preamble), Some((last, _))) = (preamble, newest.last()) else {
                log.cut(segment.start())?;
                continue;
            };
            let mut passed = Passed::before(&segment);
            newest.iter().for_each(|(_, batch)| passed.add(batch));
            passed.batches = last + 1;
            return Ok(Some(StoredJournal { journal: Self::over(log), preamble, passed, newest }));
        }
        Ok(None)
    }

    /// Takes back the written batches from this number on, and opens what is left.
    pub fn cut<P: Serialize + DeserializeOwned>(
        mut self,
        number: u64,
    ) -> io::Result<Option<StoredJournal<P>>> {
        let view = self.view();
        let segment = view.segment_of(number)?;
        let ((preamble, batches), mut passed) =
            (view.read::<P>(&segment)?, Passed::before(&segment));
        self.log.cut(segment.start())?;
        for (_, batch) in batches.iter().take_while(|(own, _)| *own < number) {
            self.add(passed, batch);
            passed.add(batch);
        }
        preamble.iter().try_for_each(|preamble| self.write(preamble))?;
        Self::open(self.folder().to_owned())
    }

    pub fn folder(&self) -> &std::path::Path {
        self.log.segments().folder()
    }

    pub fn view(&self) -> JournalView {
        JournalView(self.log.segments().clone())
    }

    /// What had passed before its first batch, if it has one.
    pub fn first(&self) -> Option<Passed> {
        self.view().first().or(self.unwritten.first().map(|(passed, _)| *passed))
    }

    /// Gathers the batch that follows those that have `passed`. Returns the bytes that it has gathered.
    pub fn add(&mut self, passed: Passed, batch: &Batch) -> usize {
        let frame = encode(passed.batches, batch);
        self.unwritten_bytes += frame.len();
        self.unwritten.push((passed, frame));
        self.unwritten_bytes
    }

    /// Writes what it has gathered. After an error, it still holds what it could not write.
    pub fn write(&mut self, preamble: &impl Serialize) -> io::Result<()> {
        while let Some((passed, _)) = self.unwritten.first() {
            let used = self.log.segments().newest().map(|newest| newest.bytes);
            let used = used.filter(|used| *used < SEGMENT_BYTES);
            let mut bytes = used.unwrap_or(0);
            let frames = self.unwritten.iter().map(|(_, frame)| frame);
            let fitting: Vec<_> = frames
                .take_while(|frame| {
                    bytes += frame.len() as u64;
                    bytes - (frame.len() as u64) < SEGMENT_BYTES
                })
                .collect();
            let count = fitting.len();
            if used.is_some() {
                self.log.append(fitting)?;
            } else {
                let preamble = postcard::to_stdvec(preamble).map_err(io::Error::other)?;
                self.log.begin(passed.keys(), [&preamble].into_iter().chain(fitting))?;
            }
            let written = self.unwritten.drain(..count).map(|(_, frame)| frame.len());
            self.unwritten_bytes -= written.sum::<usize>();
        }
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.log.sync()
    }

    /// The written batches of the segment that holds the one with this number.
    pub fn load(&mut self, number: u64) -> io::Result<Arc<[NumberedBatch]>> {
        let view = self.view();
        let segment = view.segment_of(number)?;
        self.decoded.retain(|_, batches| batches.strong_count() > 0);
        let known = self.decoded.get(&segment.number).and_then(Weak::upgrade);
        if let Some(known) = known.filter(|own| own.last().is_some_and(|(last, _)| *last >= number))
        {
            return Ok(known);
        }
        let batches: Arc<[_]> = view.read::<()>(&segment)?.1.into();
        self.decoded.insert(segment.number, Arc::downgrade(&batches));
        Ok(batches)
    }

    /// Deletes the segments that nobody may need. The newest stays, for its cursor.
    pub fn trim(&mut self, retention: Retention) -> io::Result<()> {
        let (segments, mut first) = (self.log.segments().list(), 0);
        let mut bytes: u64 = segments.iter().map(|segment| segment.bytes).sum();
        for (segment, next) in segments.iter().zip(segments.iter().skip(1)) {
            let latest = Passed::before(next).latest;
            if (latest >= retention.needed && bytes <= retention.bytes.max(CORRECTION_BYTES))
                || (latest >= retention.for_corrections && bytes <= CORRECTION_BYTES)
            {
                break;
            }
            (bytes, first) = (bytes - segment.bytes, next.number);
        }
        self.log.remove_before(first)
    }
}

impl JournalView {
    pub fn first(&self) -> Option<Passed> {
        self.0.oldest().as_ref().map(Passed::before)
    }

    /// The last place at which a segment begins, and which passes the test.
    pub fn seek(&self, test: impl Fn(Passed) -> bool) -> Option<u64> {
        self.0.last_where(|segment| test(Passed::before(segment))).map(|segment| segment.keys[0])
    }

    /// Gives each of these batches in turn, while `take` says to go on. It fails if one is missing.
    pub fn replay(
        &self,
        mut numbers: std::ops::Range<u64>,
        mut take: impl FnMut(u64, &Batch) -> bool,
    ) -> io::Result<()> {
        while !numbers.is_empty() {
            let (first, missing) = (numbers.start, io::ErrorKind::NotFound);
            for (number, batch) in self.read::<()>(&self.segment_of(first)?)?.1 {
                if number == numbers.start && numbers.next().is_some() && !take(number, &batch) {
                    return Err(io::ErrorKind::Interrupted.into());
                }
            }
            if numbers.start == first {
                return Err(missing.into());
            }
        }
        Ok(())
    }

    fn segment_of(&self, number: u64) -> io::Result<Segment<3>> {
        Ok(self.0.last_where(|segment| segment.keys[0] <= number).ok_or(io::ErrorKind::NotFound)?)
    }

    /// What is intact of one segment.
    fn read<P: DeserializeOwned>(
        &self,
        segment: &Segment<3>,
    ) -> io::Result<(Option<P>, Vec<NumberedBatch>)> {
        let (mut reader, mut preamble, mut batches) = (self.0.read(segment.start()), None, vec![]);
        let mut is_first = true;
        while reader.offset() < segment.end() {
            let entry = reader.read()?;
            match (entry, std::mem::take(&mut is_first)) {
                (None, _) => break,
                (Some(Entry::Lost), _) => {}
                (Some(Entry::Frame(frame)), true) => preamble = postcard::from_bytes(frame).ok(),
                (Some(Entry::Frame(frame)), false) => batches.extend(decode(frame)),
            }
        }
        Ok((preamble, batches))
    }
}

/// The stored form is its own, so that it stays as it is when the protocol's `Batch` changes.
fn encode(number: u64, batch: &Batch) -> Vec<u8> {
    let Batch {
        outputs, cursor, span, clock, first_arrival, late, dropped, gaps, replaced, ..
    } = batch;
    let fields =
        (number, outputs, cursor, span, clock, first_arrival, late, dropped, gaps, replaced);
    // Postcard fails only on a sequence of unknown length, and a batch has none.
    let frame = postcard::to_stdvec(&fields).unwrap_or_default();
    // Most batches are not withheld, and their frames end here.
    batch
        .withheld
        .iter()
        .fold(frame, |frame, own| postcard::to_extend(own, frame).unwrap_or_default())
}

fn decode(frame: &[u8]) -> Option<NumberedBatch> {
    let (fields, rest) = postcard::take_from_bytes(frame).ok()?;
    let (number, outputs, cursor, span, clock, first_arrival, late, dropped, gaps, replaced) =
        fields;
    let withheld = (!rest.is_empty()).then(|| postcard::from_bytes(rest)).transpose().ok()?;
    let batch = Batch {
        outputs,
        cursor,
        span,
        clock,
        first_arrival,
        late,
        dropped,
        gaps,
        replaced,
        withheld,
        ..Batch::default()
    };
    Some((number, Arc::new(batch)))
}
