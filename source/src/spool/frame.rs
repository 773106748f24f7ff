//! The frames of a spool, in postcard.
//!
//! A segment begins with a snapshot: the names of its columns, and a whole [`SpoolHead`]. Each later
//! frame is a commit. It is small, since a message that comes alone is a commit of its own: its
//! positions and times are distances from the keys of its segment. So it can be read though any
//! other frame is damaged.

use super::edit::CheckpointEdit;
use super::head::{CommitHead, Notes, Reach, Rewind, SpoolHead};
use crate::live::Timeline;
use crate::stream::position_of;
use eywa_log::{LogFormat, Segment};
use eywa_model::{Cells, Column, Columns, POSITION, Time, TimedRows, Vector};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub(super) const FORMAT: LogFormat = LogFormat { magic: "spool", version: 4 };
pub(super) const KEYS: usize = 5;

/// What a segment's name says of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct SegmentKeys {
    /// The position after the commits of all earlier segments, and how far those reach.
    pub first: u64,
    pub earlier: Reach,
    pub opened: Time,
    /// A hash of its columns.
    pub shape: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) enum SpoolFrame {
    Snapshot(Vec<Column>, Box<SpoolHead>),
    /// Each is followed by its rows. The second has late ones.
    Commit(PackedHead),
    LateCommit(PackedHead),
}

#[derive(Serialize, Deserialize)]
pub(super) struct PackedHead {
    first: u64,
    positions: u64,
    clock: i64,
    /// The progress, the newest row's two times and the reach's, as distances from the clock.
    times: [i64; 5],
    pub checkpoint: CheckpointEdit,
    pub rare: Option<Box<Rare>>,
}

/// It is there only if a commit has notes, or changes one of the others.
#[derive(Serialize, Deserialize)]
pub(super) struct Rare {
    notes: Notes,
    pub begun: Time,
    pub rewind: Option<Rewind>,
    /// Its rows' times are stored as they are, since their distances from the clock would wrap.
    has_far_times: bool,
}

impl SegmentKeys {
    pub fn after(head: &SpoolHead, shape: u32) -> Self {
        Self { first: head.commit.next, earlier: head.commit.reach, opened: head.opened, shape }
    }

    pub fn of(segment: &Segment<KEYS>) -> Self {
        let [first, arrived, due, opened, shape] = segment.keys;
        let time = |key: u64| Time(key.cast_signed());
        let earlier = Reach { arrived: time(arrived), due: time(due) };
        Self { first, earlier, opened: time(opened), shape: shape as u32 }
    }

    pub fn numbers(self) -> [u64; KEYS] {
        let [arrived, due, opened] = [self.earlier.arrived, self.earlier.due, self.opened]
            .map(|time| time.0.cast_unsigned());
        [self.first, arrived, due, opened, self.shape.into()]
    }

    fn clock(self) -> Time {
        self.opened.max(self.earlier.arrived)
    }
}

pub(super) fn snapshot(columns: &[Column], head: &SpoolHead) -> postcard::Result<Vec<u8>> {
    postcard::to_stdvec(&SpoolFrame::Snapshot(columns.to_vec(), head.clone().into()))
}

/// The frame that leads from the head `before` to `head`.
pub(super) fn commit(
    keys: SegmentKeys,
    (before, head): (&SpoolHead, &SpoolHead),
    checkpoint: CheckpointEdit,
    rows: &TimedRows,
) -> postcard::Result<Vec<u8>> {
    let CommitHead { first, next, timeline, reach, notes } = &head.commit;
    let Timeline { progress, clock, newest } = *timeline;
    // No row has arrived after the clock, so that stands for none.
    let newest = newest.map_or((clock, clock.next()), |(time, seen)| (time, seen.min(clock)));
    let Notes { gap, aside, waiting, jump } = notes;
    let is_rare = gap.is_some() || !aside.is_empty() || waiting.is_some() || jump.is_some();
    let has_far_times = rows.times.iter().any(|time| time.0.checked_sub(clock.0).is_none());
    let is_rare =
        is_rare || has_far_times || (head.begun, head.rewind) != (before.begun, before.rewind);
    let SpoolHead { begun, rewind, .. } = *head;
    let rare = || Box::new(Rare { notes: notes.clone(), begun, rewind, has_far_times });
    let packed = PackedHead {
        first: first.wrapping_sub(keys.first),
        positions: next - first,
        clock: clock.0.wrapping_sub(keys.clock().0),
        times: [progress, newest.0, newest.1, reach.arrived, reach.due]
            .map(|at| at.0.wrapping_sub(clock.0)),
        checkpoint,
        rare: is_rare.then(rare),
    };
    let mut rows = shifted(rows.clone(), packed.shift(clock).wrapping_neg());
    if (0..rows.len()).all(|row| position_of(&rows, row) == first + row as u64) {
        let blank = Cells::Null(rows.len());
        rows.rows = with_positions(rows.rows, blank);
    }
    let frame = if rows.late.is_empty() { SpoolFrame::Commit } else { SpoolFrame::LateCommit };
    postcard::to_stdvec(&(frame(packed), rows))
}

impl PackedHead {
    fn shift(&self, clock: Time) -> i64 {
        if self.rare.as_ref().is_some_and(|rare| rare.has_far_times) { 0 } else { clock.0 }
    }

    pub fn unpack(&self, keys: SegmentKeys) -> Option<CommitHead> {
        let first = keys.first.wrapping_add(self.first);
        let next = first.checked_add(self.positions).filter(|next| i64::try_from(*next).is_ok())?;
        let clock = Time(keys.clock().0.wrapping_add(self.clock));
        let [progress, newest, seen, arrived, due] =
            self.times.map(|time| Time(clock.0.wrapping_add(time)));
        let newest = (seen <= clock).then_some((newest, seen));
        let notes = self.rare.as_ref().map(|rare| rare.notes.clone()).unwrap_or_default();
        let (timeline, reach) = (Timeline { progress, clock, newest }, Reach { arrived, due });
        Some(CommitHead { first, next, timeline, reach, notes })
    }
}

/// A commit's rows, if they are what its head says.
pub(super) fn rows(packed: &PackedHead, head: &CommitHead, bytes: &[u8]) -> Option<TimedRows> {
    let mut rows = shifted(postcard::from_bytes(bytes).ok()?, packed.shift(head.timeline.clock));
    if let Cells::Null(len) = rows.rows.vectors().get(POSITION)?.cells() {
        let positions = Cells::Int((head.first.cast_signed()..i64::MAX).take(*len).collect());
        (*len as u64 <= head.next - head.first).then_some(())?;
        rows.rows = with_positions(rows.rows, positions);
    }
    has_positions_of(head, &rows).then_some(rows)
}

pub(super) fn has_positions_of(head: &CommitHead, rows: &TimedRows) -> bool {
    let mut positions = (0..rows.len()).map(|row| position_of(rows, row));
    positions.clone().is_sorted() && positions.all(|at| (head.first..head.next).contains(&at))
}

/// Adds `by` to all times, so that they can be stored as distances from the commit's clock.
fn shifted(mut rows: TimedRows, by: i64) -> TimedRows {
    let dues = rows.late.iter_mut().map(|(_, due)| due);
    rows.times.iter_mut().chain(dues).for_each(|time| time.0 = time.0.wrapping_add(by));
    rows
}

fn with_positions(rows: Columns, positions: Cells) -> Columns {
    let (len, mut vectors) = (rows.len(), rows.into_vectors());
    if let Some(own) = vectors.get_mut(POSITION) {
        *own = Arc::new(Vector::from(positions));
    }
    Columns::from_vectors(len, vectors)
}
