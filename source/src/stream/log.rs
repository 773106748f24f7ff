//! What all kinds of stream have in common: rows and progress, addressed by position.

use crate::spool::Reach;
use eywa_model::{Chunk, Cursor, Diagnostic, Gap, POSITION, Pace, Result, StreamWork, Time};
use eywa_model::{Duration, TimedRows, Value};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

pub(crate) trait StreamLog: Send + Sync {
    fn pace(&self) -> Pace;

    /// Its file, if it is one that is read as fast as its clients take the rows.
    fn recording(&self) -> Option<&eywa_input::Recording> {
        None
    }

    fn clock(&self) -> Time {
        Time::now()
    }

    fn can_be_late(&self) -> bool {
        false
    }

    /// Where `work` begins or goes on.
    fn start(&self, work: &StreamWork) -> Result<Start>;

    fn read(self: Arc<Self>, plan: &ReadPlan) -> Result<Box<dyn StreamReader>>;

    fn condition(&self) -> StreamCondition {
        StreamCondition::default()
    }

    /// The rows before this position are nearing the end of the log's reach, or are past it. So no
    /// cursor should need them.
    fn recent(&self) -> u64 {
        0
    }

    /// Stores how far progress has come, so that even after a crash no row is on time before that.
    fn pin_progress(&self) {}

    /// Whether the input waits for the slowest reader, since its rows cannot be read again.
    fn waits_for_readers(&self) -> bool {
        false
    }
}

/// What a reader is to give.
#[derive(Clone)]
pub(crate) struct ReadPlan {
    pub position: u64,
    /// It may leave out the rows before this time, and the cells outside these columns.
    pub from: Time,
    pub columns: Vec<bool>,
    /// The rows that arrived before this are history.
    pub history: Option<Time>,
}

/// How a stream is doing.
#[derive(Default)]
pub(crate) struct StreamCondition {
    /// Why its progress stands still, while its input is cut off.
    pub outage: Option<Diagnostic>,
    /// What is wrong with the rows that come.
    pub problem: Option<Diagnostic>,
    /// Why its input has stopped for good.
    pub failure: Option<Diagnostic>,
    /// See [`Reply::Rewound`](eywa_model::Reply::Rewound).
    pub rewound: Option<Time>,
}

pub(crate) trait StreamReader {
    /// The next stretch, without waiting. Someone wants to know when progress passes `wake`.
    fn next(&mut self, wake: Option<Time>) -> Result<ReadOutcome>;

    /// The first position that has not been read.
    fn position(&self) -> u64;

    /// Whether it may still give history, which is only for the work that it was opened for.
    fn is_in_history(&self) -> bool {
        false
    }

    /// Asks for stretches of at least this many rows. Only a reader that never waits for rows heeds it.
    fn prefer(&mut self, _rows: usize) {}
}

pub(crate) enum ReadOutcome {
    Read(Arc<LogStretch>),
    /// There is nothing more until this time, or until the mailbox is nudged.
    Wait(Option<Instant>),
}

#[derive(Clone)]
pub(crate) struct LogStretch {
    pub chunk: Chunk,
    /// The source's clock when the first of the rows arrived. It is [`Time::END`] for a file.
    pub arrived: Time,
    /// The rows count though they arrived before a work function's `since`.
    pub is_history: bool,
    /// The positions just before the chunk whose rows are lost, and how far those rows may reach.
    pub lost: Range<u64>,
    pub lost_reach: Reach,
    pub gap: Option<Gap>,
    /// See [`Batch::replaced`](eywa_model::Batch::replaced).
    pub replaced: Vec<Time>,
}

/// The part of a log that a work function sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Start {
    pub cursor: Cursor,
    pub since: Time,
    pub from: Time,
    /// See [`StreamWork::history`].
    pub history: bool,
    /// See [`StreamWork::predecessor`]. It is a cursor in this log.
    pub predecessor: Option<Cursor>,
    /// The rows that it is known to have missed. If their number is not known, one stands for them.
    pub dropped: u64,
    /// The log may lack rows before this time.
    pub whole_from: Time,
    /// The history that was asked for, and is not there.
    pub gap: Option<Gap>,
    /// It has little to read before it is up to date.
    pub is_at_hand: bool,
}

impl LogStretch {
    /// One that follows on the last with no row lost.
    pub fn new(chunk: Chunk, arrived: Time) -> Self {
        let (lost, lost_reach) = (0..0, Reach { arrived: Time::END, due: Time::END });
        Self {
            chunk,
            arrived,
            is_history: false,
            lost,
            lost_reach,
            gap: None,
            replaced: Vec::new(),
        }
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
    /// If its cursor is in an earlier log, it goes on in this one.
    pub fn new(work: &StreamWork, incarnation: u64, position: u64) -> Self {
        let (replay, next, progress) = (position, position, Time::START);
        let mut cursor = Cursor { incarnation, replay, next, progress, ..Cursor::default() };
        let mut dropped = 0;
        match work.resume {
            None => {}
            Some(old) if old.log() != cursor.log() => {
                (cursor.progress, dropped) =
                    (old.progress, old.next.saturating_sub(old.replay).max(1));
            }
            // A cursor that has seen no row says nothing about positions.
            Some(old) if old.next == 0 => cursor.progress = old.progress,
            Some(old) => cursor = Cursor { incarnation, ..old },
        }
        let StreamWork { since, from, history, .. } = *work;
        Self {
            cursor,
            since,
            from,
            history,
            predecessor: work.predecessor.filter(|old| old.log() == cursor.log()),
            dropped,
            whole_from: Time::START,
            gap: None,
            is_at_hand: false,
        }
    }

    /// Notes that the log may lack rows before `time`, and tells that to work which asks for them
    /// as history.
    pub fn lacks_rows_before(&mut self, time: Time, work: &StreamWork) {
        if work.history && work.resume.is_none() && Time::START < work.from && work.from < time {
            // A gap of one microsecond would stand for a rewind.
            let to = time.max(work.from + Duration(2));
            self.gap = Some(Gap { from: work.from, to, is_stamped: false, is_lost: true });
        }
    }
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
