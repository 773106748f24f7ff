//! The leaves of a dataflow: windows, which turn a stream's rows into changes.

mod carry;
mod count;
mod keyed;
mod sequenced;
mod store;
#[cfg(test)]
mod tests;
mod time;

pub(crate) use store::RowStore;
pub(crate) use time::TimeWindow;

use crate::updates::{Instant, Updates};
use count::CountWindow;
use eywa_model::{
    Changes, Columns, NO_ROW, Output, POSITION, RowSet, Sequence, Time, TimedRows, Window,
};
use keyed::{KeyedWindow, LastRows, Merge, Sessions};
use sequenced::Sequenced;

pub(crate) trait Leaf: Send {
    /// Queues rows. None comes before `frontier`, since the instants before it are over.
    fn push(&mut self, rows: &TimedRows, frontier: Time);

    /// The next time at which a row comes or goes, or `Time::END`.
    fn next_change(&self) -> Time;

    /// The time by which about this many rows have come or have gone, or `Time::END`.
    fn time_after(&self, rows: usize) -> Time;

    /// Is told where the slice ends, before any row enters or it advances.
    fn prepare(&mut self, _until: Instant) {}

    /// For a window that [counts rows](Window::counts_rows): lets the next one in. Returns whether
    /// that closes the window, which it then does `at`.
    fn enter(&mut self, _at: Instant) -> bool {
        false
    }

    /// Gives its changes before `until`. At each instant, the rows that go are first.
    fn advance(&mut self, until: Instant) -> Updates;

    /// Up to when its rows have it evaluated, where [`Window::end_after`] cannot tell.
    fn end(&self) -> Time {
        Time::START
    }

    /// Is told of rows that will be pushed later, so that its [end](Self::end) allows for them.
    fn foresee(&mut self, _rows: &TimedRows) {}

    /// Is told that rows which the query went on without enter at this time.
    fn see_overdue(&mut self, _entered: Time) {}

    /// The last instant so far at which it has shown other rows than it would have, had those
    /// been on time. Only a session can do so once they have entered.
    fn last_doubtful(&self) -> Option<Time> {
        None
    }

    /// Replaces the `old` rows that it has with the `new` ones, which have the same positions. Gives
    /// what that changes in the rows that it shows.
    fn amend(&mut self, old: &Columns, new: &Columns) -> Changes;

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
    /// How far a count window has counted. Other nodes keep a time here, in microseconds: sessions
    /// when overdue rows last entered, and the dataflow itself its `NOW()`.
    pub count: u64,
    /// The rows that it has been given and has not yet let in.
    pub waiting: TimedRows,
}

/// The leaf for an `Op::Window`, whose rows have this `width` in the end.
pub(crate) fn leaf(
    window: &Window,
    output: &Output,
    sequences: &[Sequence],
    width: usize,
    retracts: bool,
) -> Box<dyn Leaf> {
    let leaf: Box<dyn Leaf> = match *window {
        Window::Count { rows, step, ref per } => {
            Box::new(CountWindow::new(width, rows, step.unwrap_or(1), per.len()))
        }
        Window::Latest { range, step, .. } => Box::new(KeyedWindow::new(
            Merge::new(width, output.width(), range, step),
            width,
            window,
        )),
        Window::LastRows { rows, .. } => {
            Box::new(KeyedWindow::new(LastRows::new(rows), width, window))
        }
        Window::Session { gap, .. } => {
            Box::new(KeyedWindow::new(Sessions::new(gap), width, window))
        }
        Window::Sliding { .. }
        | Window::Stepped { .. }
        | Window::Past { .. }
        | Window::Calendar { .. }
        | Window::All { .. } => Box::new(TimeWindow::new(width, window.clone(), retracts)),
    };
    if sequences.is_empty() {
        return leaf;
    }
    Box::new(Sequenced::new(leaf, sequences, [output.width(), width], window.reach()))
}

/// Those of the `slots` of a table that have the position of one of the `rows`, and which of them.
fn find_rows(table: &Columns, slots: Vec<u32>, rows: &Columns) -> (Vec<u32>, Vec<u32>) {
    let mut positions = RowSet::new(1);
    positions.intern(&rows.project([POSITION]));
    let found = positions.find(&table.project([POSITION]).take(&slots));
    slots.into_iter().zip(found).filter(|(_, row)| *row != NO_ROW).unzip()
}

/// The changes that replace these `rows` of `old` with those of `new`.
fn replacing(old: &Columns, new: &Columns, rows: &[u32]) -> Changes {
    Changes::from(new.take(rows)).since(&old.take(rows).into())
}
