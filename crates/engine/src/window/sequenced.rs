//! Adds to a stream's rows what PREVIOUS and its like need, before they enter their window.
//!
//! Rows wait here until progress has passed them, so that they are taken in time order. A late row
//! belongs among those that have been taken. So the recent ones are kept, each with the state that
//! it found: those after the late row are undone and taken again, and the window amends any that
//! come out differently.

use super::carry::Carrier;
use super::{Leaf, Saved};
use crate::updates::{Instant, Updates};
use eywa_model::{Changes, Columns, Duration, Sequence, Time, TimedRows};
use std::collections::VecDeque;

/// About this many recent rows are kept. A late row amends none before them.
const RECENT_ROWS: usize = 16_384;
/// Recent rows are kept in runs of at least this many, so that single rows cost little.
const RUN: usize = 256;

pub(super) struct Sequenced {
    window: Box<dyn Leaf>,
    carriers: Vec<Carrier>,
    /// The width of the rows that it is given, and of those that the window gets.
    widths: [usize; 2],
    /// In the order of their due times.
    waiting: VecDeque<TimedRows>,
    /// In time order, with the added columns and then those that undo them.
    recent: VecDeque<TimedRows>,
    recent_rows: usize,
    /// The window holds no row that is older than this.
    reach: Option<Duration>,
    amended: Updates,
}

/// The rows in the order of a key. Ties stay as they are.
fn sorted(rows: &TimedRows, key: impl Fn(usize) -> Time) -> Option<Vec<u32>> {
    (!(0..rows.len()).is_sorted_by_key(&key)).then(|| {
        let mut order = Vec::from_iter(0..rows.len() as u32);
        order.sort_by_cached_key(|row| key(*row as usize));
        order
    })
}

fn joined(runs: impl IntoIterator<Item = TimedRows>, width: usize) -> TimedRows {
    runs.into_iter().fold(TimedRows::new(width), |mut all, run| {
        all.append(&run);
        all
    })
}

/// How many of the rows, which are in the order of their due times, are due before `until`.
fn due_before(rows: &TimedRows, until: Time) -> usize {
    if rows.late.is_empty() {
        return rows.times.partition_point(|time| *time < until);
    }
    (0..rows.len()).take_while(|row| rows.due(*row) < until).count()
}

impl Sequenced {
    pub fn new(
        window: Box<dyn Leaf>,
        sequences: &[Sequence],
        widths: [usize; 2],
        reach: Option<Duration>,
    ) -> Self {
        let (waiting, recent, amended) = Default::default();
        let carriers = sequences.iter().map(Carrier::new).collect();
        Self { window, carriers, widths, waiting, recent, recent_rows: 0, reach, amended }
    }

    /// Takes rows in time order, and gives them in the form of the recent ones.
    fn carry(&mut self, TimedRows { mut rows, times, .. }: TimedRows) -> TimedRows {
        let mut undoing = rows.project([]);
        for carrier in &mut self.carriers {
            let (added, undo) = carrier.carry(&rows, &times);
            (rows, undoing) = (rows.beside(added), undoing.beside(undo));
        }
        TimedRows { rows: rows.beside(undoing), times, late: Vec::new() }
    }

    /// Undoes the recent rows that are later than `time`, and gives them.
    fn rewind(&mut self, time: Time) -> Option<TimedRows> {
        let mut runs = VecDeque::new();
        while let Some(run) = self.recent.pop_back_if(|run| run.times.last() > Some(&time)) {
            let kept = run.times.partition_point(|own| *own <= time);
            runs.push_front(run.slice(kept..run.len()));
            self.recent.extend((kept > 0).then(|| run.slice(0..kept)));
        }
        let (width, mut first) = (runs.front()?.rows.width(), self.widths[1]);
        let later = joined(runs, width);
        self.recent_rows -= later.len();
        for carrier in &mut self.carriers {
            carrier.undo(&later.rows, &later.rows.project(first..first + carrier.undo_width()));
            first += carrier.undo_width();
        }
        Some(later)
    }

    fn remember(&mut self, taken: TimedRows) {
        let oldest =
            self.reach.zip(taken.times.last()).map_or(Time::START, |(reach, last)| *last - reach);
        self.recent_rows += taken.len();
        match self.recent.back_mut() {
            Some(last) if last.len() < RUN => last.append(&taken),
            _ => self.recent.push_back(taken),
        }
        while let Some(run) = self.recent.pop_front_if(|run| {
            self.recent_rows - run.len() >= RECENT_ROWS || run.times.last() < Some(&oldest)
        }) {
            self.recent_rows -= run.len();
        }
    }

    /// Hands the window these rows, which are in the order of their due times.
    fn release(&mut self, rows: TimedRows) {
        let Some(earliest) = rows.times.iter().min() else { return };
        let undone = self.rewind(*earliest);
        let mut all = rows.clone();
        if let Some(undone) = &undone {
            all = TimedRows { rows: undone.rows.project(0..self.widths[0]), ..undone.clone() };
            all.append(&rows);
        }
        let order = sorted(&all, |row| all.times[row]);
        let taken = self.carry(order.as_ref().map_or_else(|| all.clone(), |order| all.take(order)));
        let mut cells = taken.rows.project(0..self.widths[1]);
        if let Some(order) = order {
            let mut places = vec![0; order.len()];
            (0..).zip(order).for_each(|(place, row)| places[row as usize] = place);
            cells = cells.take(&places);
        }
        if let Some(undone) = undone {
            let old = undone.rows.project(0..self.widths[1]);
            let differing = (0..old.len()).filter(|row| !old.same(*row, &cells, *row));
            let differing: Vec<_> = differing.map(|row| row as u32).collect();
            if !differing.is_empty() {
                let changes = self.window.amend(&old.take(&differing), &cells.take(&differing));
                self.amended.append(Updates::of(changes, Instant::first(rows.due(0))));
            }
            cells = cells.slice(old.len()..cells.len());
        }
        self.window.push(&TimedRows { rows: cells, ..rows }, Time::START);
        self.remember(taken);
    }
}

impl Leaf for Sequenced {
    fn push(&mut self, rows: &TimedRows, frontier: Time) {
        self.window.foresee(rows);
        let mut rows = rows.clone();
        if rows.times.iter().any(|time| *time < frontier) {
            let dues = (0..rows.len()).map(|row| (row, rows.due(row).max(frontier)));
            rows.late = dues.filter(|(row, due)| *due > rows.times[*row]).collect();
        }
        let Some(first) = (0..rows.len()).map(|row| rows.due(row)).min() else { return };
        let overlapping = self.waiting.partition_point(|run| run.due(run.len() - 1) <= first);
        if overlapping < self.waiting.len() {
            rows = joined(self.waiting.drain(overlapping..).chain([rows]), self.widths[0]);
        }
        if let Some(order) = sorted(&rows, |row| rows.due(row)) {
            rows = rows.take(&order);
        }
        // In short runs, taking the first rows does not copy many others.
        let starts = (0..rows.len()).step_by(RUN * 2);
        self.waiting.extend(starts.map(|start| rows.slice(start..rows.len().min(start + RUN * 2))));
    }

    fn next_change(&self) -> Time {
        self.waiting.front().map_or(Time::END, |run| run.due(0)).min(self.window.next_change())
    }

    /// A late row has a slice to itself, so that the window is amended as it stands at that instant.
    fn time_after(&self, mut rows: usize) -> Time {
        let of_window = self.window.time_after(rows);
        for run in &self.waiting {
            match (run.late.first(), rows < run.len()) {
                (Some((_, due)), _) => return of_window.min(*due - Duration(1)),
                (None, true) => return of_window.min(run.due(rows)),
                (None, false) => rows -= run.len(),
            }
        }
        of_window
    }

    fn prepare(&mut self, until: Instant) {
        let mut ready = Vec::new();
        while let Some(run) = self.waiting.pop_front_if(|run| run.due(0) < until.untouched()) {
            let count = due_before(&run, until.untouched());
            if count < run.len() {
                self.waiting.push_front(run.slice(count..run.len()));
            }
            ready.push(run.slice(0..count));
        }
        if !ready.is_empty() {
            self.release(joined(ready, self.widths[0]));
        }
    }

    fn enter(&mut self, at: Instant) -> bool {
        self.window.enter(at)
    }

    fn advance(&mut self, until: Instant) -> Updates {
        let mut out = std::mem::take(&mut self.amended);
        out.append(self.window.advance(until));
        out
    }

    fn end(&self) -> Time {
        self.window.end()
    }

    fn see_overdue(&mut self, entered: Time) {
        self.window.see_overdue(entered);
    }

    fn last_doubtful(&self) -> Option<Time> {
        self.window.last_doubtful()
    }

    fn amend(&mut self, old: &Columns, new: &Columns) -> Changes {
        self.window.amend(old, new)
    }

    fn contents(&self) -> Option<Changes> {
        self.window.contents()
    }

    fn save(&self) -> Option<Saved> {
        let Saved { mut held, count, waiting } = self.window.save().unwrap_or_default();
        let width = self.recent.front().map_or(0, |run| run.rows.width());
        held.extend([waiting, joined(self.recent.clone(), width)]);
        held.extend(self.carriers.iter().map(Carrier::save));
        Some(Saved { held, count, waiting: joined(self.waiting.clone(), self.widths[0]) })
    }

    fn restore(&mut self, saved: &Saved, at: Time) {
        let (held, states) =
            saved.held.split_at(saved.held.len().saturating_sub(self.carriers.len()));
        let [held @ .., waiting, recent] = held else { return };
        self.window.restore(
            &Saved { held: held.to_vec(), count: saved.count, waiting: waiting.clone() },
            at,
        );
        self.carriers.iter_mut().zip(states).for_each(|(carrier, state)| carrier.restore(state));
        for start in (0..recent.len()).step_by(RUN) {
            self.remember(recent.slice(start..recent.len().min(start + RUN)));
        }
        self.push(&saved.waiting, at.next());
    }

    fn memory(&self) -> usize {
        let size =
            |runs: &VecDeque<TimedRows>| runs.len() * runs.back().map_or(0, TimedRows::memory);
        let carried: usize = self.carriers.iter().map(Carrier::memory).sum();
        self.window.memory() + carried + size(&self.waiting) + size(&self.recent)
    }
}
