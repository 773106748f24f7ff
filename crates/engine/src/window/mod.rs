//! The leaves of a dataflow: windows, which turn a stream's rows into changes.

mod count;
mod store;
mod time;

pub(crate) use count::CountWindow;
pub(crate) use store::Store;
pub(crate) use time::TimeWindow;

use crate::updates::{Instant, Updates};
use eywa_model::{Changes, Time, TimedRows};

pub(crate) trait Leaf: Send {
    /// Queues rows. None comes before `frontier`, since the instants before it are over.
    fn push(&mut self, rows: &TimedRows, frontier: Time);

    /// The next time at which a row comes or goes, or `Time::END`.
    fn next_change(&self) -> Time;

    /// The time by which about this many rows have come or have gone, or `Time::END`.
    fn time_after(&self, rows: usize) -> Time;

    /// Gives its changes before `until`. At each instant, the rows that go are first.
    fn advance(&mut self, until: Instant) -> Updates;

    /// The rows that it holds, if it can tell.
    fn contents(&self) -> Option<Changes> {
        None
    }

    /// What it remembers of rows of any age. `None` if a replay of the last rows fills it again.
    fn save(&self) -> Option<Saved> {
        None
    }

    /// Makes a new window hold from the time `at` on what another has saved.
    fn restore(&mut self, _saved: &Saved, _at: Time) {}

    fn memory(&self) -> usize;
}

/// The memory of one window or operator, as a checkpoint keeps it. It is rows, so that it does not
/// depend on how they were indexed, and can be parted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Saved {
    pub held: Vec<TimedRows>,
    /// How far it has counted, where that matters.
    pub count: u64,
    /// The rows that it has been given and has not yet let in.
    pub waiting: TimedRows,
}
