//! Rows on their way into a stream's log, and those that wait on disk for the clock.
//!
//! A row that is far ahead of the clock would stay in every client's memory until its time. If a
//! row has proved the clock right, one that is over a day ahead is rejected. Until then the clock
//! may be stale, so such rows are set aside in the spool, where readers do not see them.

use super::clock::{ClockReading, TOLERANCE};
use eywa_model::{Diagnostic, Duration, POSITION, Rows, Time, TimedRows, Value};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// How far ahead of the clock a row may enter the log, once the clock is proven and before that.
const AHEAD_OF_PROVEN: Duration = Duration::from_secs(86_400);
const AHEAD_OF_UNPROVEN: Duration = Duration::from_secs(3600);

/// Rows that have no position yet.
pub(super) struct Arrivals {
    pub rows: Rows,
    pub elements: Vec<ArrivedElement>,
}

/// The rows that will share one position.
pub(super) struct ArrivedElement {
    pub time: Option<Time>,
    pub is_retained: bool,
    pub rows: Range<usize>,
}

/// The rows that have been set aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Waiting {
    /// No commit before this position has any.
    pub from: u64,
    pub rows: u64,
    pub earliest: Time,
}

impl Arrivals {
    pub fn new(width: usize) -> Self {
        Self { rows: Rows::new(width), elements: Vec::new() }
    }

    /// Adds an element, whose cells are those of whole rows.
    pub fn push(&mut self, time: Option<Time>, is_retained: bool, cells: &mut [Value]) {
        let first = self.rows.len();
        for row in cells.chunks_mut(self.rows.width()) {
            self.rows.push(row.iter_mut().map(std::mem::take));
        }
        self.elements.push(ArrivedElement { time, is_retained, rows: first..self.rows.len() });
    }

    /// Takes out the elements that are too far ahead for the log. Their first cell tells them apart.
    pub fn set_aside(&mut self, clock: ClockReading) -> TimedRows {
        let mut aside = TimedRows::new(self.rows.width());
        if !self.elements.iter().any(|element| element.time > Some(clock.horizon())) {
            return aside;
        }
        let Self { mut rows, elements } = std::mem::replace(self, Self::new(self.rows.width()));
        for (number, element) in (0..).zip(elements) {
            let mut cells = Vec::new();
            for index in element.rows {
                let row = rows.row_mut(index);
                row[POSITION] = Value::Int(number);
                let row = row.iter_mut().map(std::mem::take);
                match element.time.filter(|time| *time > clock.horizon()) {
                    Some(time) => aside.push(time, time, row),
                    None => cells.extend(row),
                }
            }
            if !cells.is_empty() {
                self.push(element.time, element.is_retained, &mut cells);
            }
        }
        aside
    }
}

/// The elements that [`Arrivals::set_aside`] gave, each as its time and its cells.
pub(super) fn elements_of(aside: &TimedRows) -> Vec<(Time, Vec<Value>)> {
    let mut elements = Vec::<(Time, Vec<Value>)>::new();
    for (time, _, row) in aside.iter() {
        match elements.last_mut() {
            Some((_, cells)) if cells.first() == row.first() => cells.extend(row),
            _ => elements.push((time, row)),
        }
    }
    elements
}

impl Waiting {
    /// Whether it is time to let the rows in, or to reject them.
    pub(super) fn is_due(&self, clock: ClockReading) -> bool {
        clock.is_proven || self.earliest - clock.now <= TOLERANCE
    }
}

impl ClockReading {
    /// The latest time of a row that may enter the log.
    pub fn horizon(&self) -> Time {
        self.now + if self.is_proven { AHEAD_OF_PROVEN } else { AHEAD_OF_UNPROVEN }
    }

    /// Why a row with this time is rejected, if it is.
    pub fn refusal(&self, time: Time) -> Option<Diagnostic> {
        (self.is_proven && time > self.horizon()).then(|| {
            Diagnostic::new(format!("its time, {time}, is more than a day ahead of the clock"))
                .help("set the device's clock, or check `time_format`")
        })
    }
}
