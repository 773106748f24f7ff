//! The windows that decide for each key which rows to show: LATEST, the last rows at each step, and
//! sessions. They share a queue and a store of rows, and differ in their [`Rule`].
//!
//! All go by event time, so a late row displaces none that is newer.

mod last_rows;
mod latest;
mod rows;
mod session;

pub(super) use last_rows::LastRows;
pub(super) use latest::Merge;
pub(super) use session::Sessions;

use super::{Leaf, Saved};
use crate::updates::{Instant, Updates};
use eywa_model::{Cadence, Changes, Columns, Time, TimedRows, Window};
use rows::KeyedRows;

/// What a window does at an instant: it [begins](Self::begin), rows [enter](Self::enter), and it
/// [ends](Self::end). A rule [holds](KeyedRows::hold) each row that it will need again.
pub(super) trait Rule: Send {
    /// Whether a row with no value in a PER column is left out.
    const NEEDS_KEY: bool;

    /// The next time at which it changes with no new row, or `Time::END`.
    fn timer(&self) -> Time {
        Time::END
    }

    /// Until when a row of this time has it evaluated, if its stream ends.
    fn end_after(&self, _time: Time) -> Time {
        Time::START
    }

    /// See [`Leaf::see_overdue`] and [`Leaf::last_doubtful`].
    fn see_overdue(&mut self, _entered: Time) {}

    fn last_doubtful(&self) -> Option<Time> {
        None
    }

    fn begin(&mut self, _rows: &mut KeyedRows, _at: Instant) {}

    /// Returns whether that makes an instant. A row from a checkpoint is not `is_new`.
    fn enter(&mut self, rows: &mut KeyedRows, slot: u32, at: Instant, is_new: bool) -> bool;

    fn end(&mut self, _rows: &mut KeyedRows, _at: Instant) {}

    /// Its changes since the last call.
    fn take(&mut self, table: &Columns) -> Updates;

    /// What it shows by way of the rows in these slots.
    fn shown(&self, rows: &KeyedRows, slots: &[u32]) -> Columns;

    /// The rows that it holds only to take them back, and that a checkpoint does not need.
    fn reported(&self) -> &[u32] {
        &[]
    }

    fn memory(&self) -> usize;
}

pub(super) struct KeyedWindow<R> {
    rule: R,
    rows: KeyedRows,
    step: Option<Cadence>,
    /// Its rows [enter](Leaf::enter) one by one, in turn with those of other windows.
    takes_turns: bool,
    /// When it takes over from a checkpoint, and how many of the first waiting rows are from there.
    restored: Option<(Time, usize)>,
    end: Time,
    /// When overdue rows last entered.
    overdue: Time,
}

impl<R: Rule> KeyedWindow<R> {
    pub fn new(rule: R, width: usize, window: &Window) -> Self {
        let (rows, step) = (KeyedRows::new(width, window.per().len()), window.cadence());
        Self {
            rule,
            rows,
            step,
            takes_turns: window.counts_rows(),
            restored: None,
            end: Time::START,
            overdue: Time::START,
        }
    }

    /// Lets in the rows of a checkpoint, if those are next, and says whether it shows any.
    fn take_over(&mut self, at: Instant) -> Option<bool> {
        let (_, count) = self.restored.take()?;
        Some((0..count).fold(false, |shows, _| self.admit(at, false) | shows))
    }

    #[inline]
    fn admit(&mut self, at: Instant, is_new: bool) -> bool {
        let Some(slot) = self.rows.pop() else { return false };
        let counts = !R::NEEDS_KEY || self.rows.has_key(slot);
        let makes_instant = counts && self.rule.enter(&mut self.rows, slot, at, is_new);
        self.rows.release(slot);
        makes_instant
    }

    fn queue(&mut self, rows: &TimedRows, due: impl Fn(usize) -> Time) {
        self.foresee(rows);
        self.rows.queue(rows, due);
    }
}

impl<R: Rule> Leaf for KeyedWindow<R> {
    fn push(&mut self, rows: &TimedRows, frontier: Time) {
        let frontier = self.restored.map_or(frontier, |(at, _)| frontier.max(at.next()));
        let step = self.step;
        self.queue(rows, |row| {
            let due = rows.due(row).max(frontier);
            step.map_or(due, |step| step.ceil(due.max(rows.times[row].next())))
        });
    }

    #[inline]
    fn next_change(&self) -> Time {
        self.restored.map_or_else(|| self.rows.due_after(0).min(self.rule.timer()), |(at, _)| at)
    }

    fn time_after(&self, rows: usize) -> Time {
        self.rows.due_after(rows)
    }

    fn enter(&mut self, at: Instant) -> bool {
        let makes_instant = self.take_over(at).unwrap_or_else(|| self.admit(at, true));
        self.rule.end(&mut self.rows, at);
        makes_instant
    }

    fn advance(&mut self, until: Instant) -> Updates {
        while let at = Instant::first(self.next_change())
            && !self.takes_turns
            && at < until
            && at.time < Time::END
        {
            self.rule.begin(&mut self.rows, at);
            self.take_over(at);
            while self.rows.due_after(0) == at.time {
                self.admit(at, true);
            }
            self.rule.end(&mut self.rows, at);
        }
        let out = self.rule.take(self.rows.table());
        self.rows.free_unused();
        out
    }

    fn end(&self) -> Time {
        self.end
    }

    fn foresee(&mut self, rows: &TimedRows) {
        if let Some(newest) = self.rows.newest_with_key(rows) {
            self.end = self.end.max(self.rule.end_after(newest));
        }
    }

    fn see_overdue(&mut self, entered: Time) {
        self.overdue = self.overdue.max(entered);
        self.rule.see_overdue(self.overdue);
    }

    fn last_doubtful(&self) -> Option<Time> {
        self.rule.last_doubtful()
    }

    fn amend(&mut self, _: &Columns, new: &Columns) -> Changes {
        let (slots, found) = super::find_rows(self.rows.table(), self.rows.slots(), new);
        let before = Changes::from(self.rule.shown(&self.rows, &slots));
        self.rows.put(&slots, new, &found);
        Changes::from(self.rule.shown(&self.rows, &slots)).since(&before)
    }

    fn save(&self) -> Option<Saved> {
        let (held, waiting) = self.rows.save(self.rule.reported());
        Some(Saved { held: vec![held], count: self.overdue.0.cast_unsigned(), waiting })
    }

    fn restore(&mut self, saved: &Saved, at: Time) {
        let [held] = &saved.held[..] else { return };
        self.see_overdue(Time(saved.count.cast_signed()));
        self.queue(held, |_| at);
        self.restored = Some((at, held.len()));
        self.push(&saved.waiting, at.next());
    }

    fn memory(&self) -> usize {
        self.rows.memory() + self.rule.memory()
    }
}
