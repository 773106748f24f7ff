//! What all kinds of stream have in common: rows and progress, addressed by position.

use eywa_model::{Chunk, Cursor, Diagnostic, Gap, POSITION, Pace, Result, StreamWork, Time};
use eywa_model::{TimedRows, Value};
use std::sync::Arc;
use std::time::Instant;

pub(crate) trait Log: Send + Sync {
    fn pace(&self) -> Pace;

    fn clock(&self) -> Time {
        Time::now()
    }

    fn can_be_late(&self) -> bool {
        false
    }

    /// Where `work` begins or goes on.
    fn start(&self, work: &StreamWork) -> Result<Start>;

    /// Reads from `position`. It may leave out rows before `from`, and cells outside `columns`.
    fn read(
        self: Arc<Self>,
        position: u64,
        from: Time,
        columns: &[bool],
    ) -> Result<Box<dyn Reader>>;

    fn condition(&self) -> Condition {
        Condition::default()
    }

    /// Whether the input waits for the slowest reader, since its rows cannot be read again.
    fn waits_for_readers(&self) -> bool {
        false
    }
}

/// How a stream is doing.
#[derive(Default)]
pub(crate) struct Condition {
    /// Why its progress stands still, while its input is cut off.
    pub outage: Option<Diagnostic>,
    /// What is wrong with the rows that come.
    pub problem: Option<Diagnostic>,
    /// Why its input has stopped for good.
    pub failure: Option<Diagnostic>,
    /// See [`Batch::rewound`](eywa_model::Batch::rewound).
    pub rewound: Option<Time>,
}

pub(crate) trait Reader {
    /// The next stretch, without waiting. Someone wants to know when progress passes `wake`.
    fn next(&mut self, wake: Option<Time>) -> Result<Step>;

    /// The first position that has not been read.
    fn position(&self) -> u64;

    /// Asks for stretches of at least this many rows. Only a reader that never waits for rows heeds it.
    fn prefer(&mut self, _rows: usize) {}
}

pub(crate) enum Step {
    Read(Arc<Stretch>),
    /// There is nothing more until this time, or until the mailbox is nudged.
    Wait(Option<Instant>),
}

pub(crate) struct Stretch {
    pub chunk: Chunk,
    /// The source's clock when the rows arrived.
    pub arrived: Time,
    /// The positions just before the chunk whose rows are lost.
    pub lost: std::ops::Range<u64>,
    /// The times of those rows are before this.
    pub lost_before: Time,
    pub gap: Option<Gap>,
}

/// The part of a log that a work function sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Start {
    pub cursor: Cursor,
    pub since: Time,
    pub from: Time,
    /// The rows that it is known to have missed, because the log was begun anew. Nothing tells what
    /// the old log held after the cursor, so one row stands for that gap if none is known.
    pub dropped: u64,
}

impl Stretch {
    /// One that follows on the last with no row lost.
    pub fn new(chunk: Chunk, arrived: Time) -> Self {
        Self { chunk, arrived, lost: 0..0, lost_before: Time::END, gap: None }
    }

    /// Rows that every work function sees, whenever it began.
    pub fn of_file(chunk: Chunk) -> Arc<Self> {
        Arc::new(Self::new(chunk, Time::END))
    }

    /// No rows, of a table with `width` columns.
    pub fn of_progress(width: usize, progress: Time) -> Arc<Self> {
        let chunk = Chunk { rows: TimedRows::new(width), progress };
        Arc::new(Self::new(chunk, Time::START))
    }
}

impl Start {
    /// Begins at `position` of the log `incarnation`, unless the work function has a cursor in it.
    /// If its cursor is in an earlier log of the same rows' shape, it goes on in this one.
    pub fn new(work: &StreamWork, incarnation: u64, position: u64) -> Result<Self> {
        let cursor = Cursor {
            incarnation,
            replay: position,
            opened: Time(0),
            flushed: 0,
            next: position,
            progress: Time::START,
        };
        let fresh = Self { cursor, since: work.since, from: work.from, dropped: 0 };
        match work.resume {
            None => Ok(fresh),
            Some(old) if old.incarnation >> 32 != incarnation >> 32 => Err(changed(&work.stream)),
            Some(old) if old.incarnation != incarnation => Ok(Self {
                cursor: Cursor { progress: old.progress, ..cursor },
                from: work.from.max(old.progress),
                dropped: old.next.saturating_sub(old.replay).max(1),
                ..fresh
            }),
            // A cursor that has seen no row says nothing about positions.
            Some(old) if old.next == 0 => {
                Ok(Self { cursor: Cursor { progress: old.progress, ..cursor }, ..fresh })
            }
            Some(old) => Ok(Self { cursor: old, ..fresh }),
        }
    }
}

/// Names a log by what its rows look like, and by when it was begun.
pub(crate) fn incarnation(shape: u64, begun: Time) -> u64 {
    (shape << 32) | (begun.0.cast_unsigned() & u64::from(u32::MAX))
}

/// The position of one of a stream's rows.
pub(crate) fn position_of(rows: &TimedRows, row: usize) -> u64 {
    match rows.rows.vectors().get(POSITION).map(|positions| positions.get(row)) {
        Some(Value::Int(position)) => position.cast_unsigned(),
        _ => 0,
    }
}

pub(super) fn changed(stream: &str) -> Diagnostic {
    Diagnostic::new(format!("the file or the columns of <{stream}> changed while a query read it"))
        .help("run the query again")
}
