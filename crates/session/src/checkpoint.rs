//! What a run keeps on disk beside the journals, so that another can take over from it.
//!
//! A checkpoint is one segment of a log: a [`Bookmark`], and for a run with a memory of any age, such
//! as a count window, a [`Snapshot`] of that. All else is filled again from the journals.

use crate::run::StreamPast;
use crate::subscription::SubscriptionId;
use eywa_engine::Saved;
use eywa_log::{Entry, Log, LogFormat, Segment, Segments};
use eywa_model::{Changes, Duration, Iri, Time, TimedRows};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

const FORMAT: LogFormat = LogFormat { magic: "checkpoint", version: 1 };

/// A segment's keys are its snapshot's time, and how far back a replay from there reads.
pub(crate) struct Checkpoints {
    log: Log<2>,
    /// Its folder is deleted with it.
    is_temporary: bool,
}

/// The checkpoints that have been written. They can be read on another thread.
#[derive(Clone)]
pub(crate) struct CheckpointView(Segments<2>);

/// How far a query has come, and what it has to know of its past.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    /// As in [`Status`](crate::Status).
    pub reported: Option<Time>,
    pub corrected_until: Option<Time>,
    pub earliest_row: Option<Time>,
    pub subscriptions: Vec<SubscriptionId>,
    /// The streams that joined it after its start, and when.
    pub joined: Vec<(String, Time)>,
    pub pasts: BTreeMap<Iri, StreamPast>,
    /// Those of the streams that it would go on without, so that it can start without them too. They
    /// are encoded apart, since one that another version cannot read is no great loss.
    pub descriptions: Vec<Vec<u8>>,
    /// A hash of its plan and of its static answers. With the same again, the instants since
    /// `exact_from` can still be corrected.
    pub fingerprint: u64,
    pub exact_from: Option<Time>,
    /// The changes that its static answers have had, each with its answer's place in the plan.
    pub graph_changes: Vec<(usize, Time, Changes)>,
}

pub(crate) struct Snapshot {
    /// The circuit's frontier.
    pub time: Time,
    /// For each subscription, the first batch whose rows it does not hold.
    pub cuts: Vec<(SubscriptionId, u64)>,
    pub nodes: Vec<(u64, Saved)>,
}

type StoredNode = (u64, Vec<TimedRows>, u64, TimedRows);

impl Snapshot {
    pub fn cut(&self, subscription: SubscriptionId) -> Option<u64> {
        self.cuts.iter().find(|(own, _)| *own == subscription).map(|(_, cut)| *cut)
    }

    pub fn has(&self, name: u64) -> bool {
        self.nodes.iter().any(|(own, _)| *own == name)
    }

    /// The time windows beside it have to be filled with the rows from this time on.
    pub fn reaches_back(&self, span: Duration) -> Time {
        self.time - span - Duration(1)
    }

    fn encode(self) -> postcard::Result<Vec<u8>> {
        let node = |(name, Saved { held, count, waiting })| (name, held, count, waiting);
        let nodes: Vec<StoredNode> = self.nodes.into_iter().map(node).collect();
        postcard::to_stdvec(&(self.time, self.cuts, nodes))
    }

    fn decode(frame: &[u8]) -> Option<Self> {
        let (time, cuts, nodes): (_, _, Vec<StoredNode>) = postcard::from_bytes(frame).ok()?;
        let node = |(name, held, count, waiting)| (name, Saved { held, count, waiting });
        Some(Self { time, cuts, nodes: nodes.into_iter().map(node).collect() })
    }
}

impl Checkpoints {
    pub fn open(folder: PathBuf, is_temporary: bool) -> io::Result<Self> {
        Ok(Self { log: Log::open(folder, FORMAT)?, is_temporary })
    }

    pub fn view(&self) -> CheckpointView {
        CheckpointView(self.log.segments().clone())
    }

    /// Writes a checkpoint, and gives its size. A snapshot comes with how far back its replay reads.
    pub fn write(
        &mut self,
        mark: &Bookmark,
        snapshot: Option<(Snapshot, Time)>,
    ) -> io::Result<u64> {
        let times = snapshot.as_ref().map_or([Time::END; 2], |(own, back)| [own.time, *back]);
        let frames =
            [postcard::to_stdvec(mark)].into_iter().chain(snapshot.map(|own| own.0.encode()));
        let frames: Vec<_> = frames.collect::<Result<_, _>>().map_err(io::Error::other)?;
        Ok(self.log.begin(times.map(|time| time.0.cast_unsigned()), frames)?.byte)
    }

    /// Makes the checkpoints last, and then deletes those that no replay from `time` on would use.
    pub fn keep_for(&mut self, time: Time) -> io::Result<()> {
        if !self.is_temporary {
            self.log.sync()?;
        }
        let segments = self.log.segments();
        let first = self.view().before(time).or_else(|| {
            let with_snapshot = segments.list().into_iter().find(|own| time_of(own) < Time::END);
            with_snapshot.or(segments.newest())
        });
        first.map_or(Ok(()), |first| self.log.remove_before(first.number))
    }

    /// Deletes the snapshots from after `time`, and with them all later checkpoints.
    pub fn forget_after(&mut self, time: Time) -> io::Result<()> {
        let is_later = |segment: &Segment<2>| (time.next()..Time::END).contains(&time_of(segment));
        let first = self.log.segments().list().into_iter().find(is_later);
        first.map_or(Ok(()), |first| self.log.cut(first.start()))
    }

    /// Deletes them all. New ones can be written afterwards.
    pub fn delete(&mut self) {
        crate::folder::remove(self.log.segments().folder());
        if let Ok(empty) = Log::open(self.log.segments().folder(), FORMAT) {
            self.log = empty;
        }
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        if self.is_temporary {
            crate::folder::remove(self.log.segments().folder());
        }
    }
}

fn time_of(segment: &Segment<2>) -> Time {
    Time(segment.keys[0].cast_signed())
}

impl CheckpointView {
    pub fn len(&self) -> usize {
        self.0.list().len()
    }

    /// The newest bookmark that is intact. The error is that of a format that is not ours.
    pub fn bookmark(&self) -> io::Result<Option<Bookmark>> {
        for segment in self.0.list().iter().rev() {
            if let Some(mark) = self.frame(segment, 0, |frame| postcard::from_bytes(frame).ok())? {
                return Ok(Some(mark));
            }
        }
        Ok(None)
    }

    /// The newest intact snapshot from `time` or earlier.
    pub fn snapshot(&self, time: Time) -> Option<Snapshot> {
        let earlier = self.0.list().into_iter().rev().filter(|own| time_of(own) <= time);
        earlier.into_iter().find_map(|segment| self.frame(&segment, 1, Snapshot::decode).ok()?)
    }

    /// How far back in the journals a replay reads that begins with the snapshot for `time`.
    pub fn reach(&self, time: Time) -> Time {
        self.before(time).map_or(Time::START, |segment| Time(segment.keys[1].cast_signed()))
    }

    fn before(&self, time: Time) -> Option<Segment<2>> {
        self.0.list().into_iter().rfind(|segment| time_of(segment) <= time)
    }

    fn frame<T>(
        &self,
        segment: &Segment<2>,
        index: usize,
        decode: impl Fn(&[u8]) -> Option<T>,
    ) -> io::Result<Option<T>> {
        let mut reader = self.0.read(segment.start());
        for _ in 0..index {
            if !matches!(reader.read()?, Some(Entry::Frame(_))) {
                return Ok(None);
            }
        }
        let decoded =
            if let Some(Entry::Frame(frame)) = reader.read()? { decode(frame) } else { None };
        Ok(decoded.filter(|_| reader.frame_offset().segment == segment.number))
    }
}
