//! The windows in which a row's own time gives it a time to come and a time to go.
//!
//! The rows lie in the order in which they were pushed. Neighbours that come and go together, as
//! those of one pane do, are scheduled as one cohort.

use super::{Leaf, Saved, find_rows, replacing};
use crate::updates::{Instant, Picks, Updates};
use eywa_model::{Changes, Columns, Time, TimedRows, Window};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

pub(crate) struct TimeWindow {
    window: Window,
    /// Whether it says when rows go. One in a batch plan does not, and gives them again at each step.
    retracts: bool,
    rows: Columns,
    /// The times of the `rows`, under `[ALL]` alone. A snapshot needs them, for its late rows.
    times: Vec<Time>,
    /// How many of the `rows` have gone. They are removed once they are the majority.
    gone: usize,
    coming: Schedule,
    going: Schedule,
}

/// The rows `start..end`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cohort {
    /// When its rows next move: when they come, and after that when they go or are given again.
    due: Time,
    start: u32,
    end: u32,
    goes: Time,
}

/// Cohorts by time. Nearly all are added in order, and those cost no comparisons.
#[derive(Default)]
struct Schedule {
    ordered: VecDeque<Cohort>,
    stragglers: BinaryHeap<Reverse<Cohort>>,
}

impl Cohort {
    #[inline]
    fn rows(&self) -> Range<u32> {
        self.start..self.end
    }
}

impl Schedule {
    #[inline]
    fn push(&mut self, new: Cohort) {
        match self.ordered.back_mut() {
            Some(last) if last.due > new.due => self.stragglers.push(Reverse(new)),
            Some(last) if (last.due, last.goes, last.end) == (new.due, new.goes, new.start) => {
                last.end = new.end;
            }
            _ => self.ordered.push_back(new),
        }
    }

    #[inline]
    fn next(&self) -> Time {
        let ordered = self.ordered.front().map_or(Time::END, |first| first.due);
        self.stragglers.peek().map_or(ordered, |Reverse(first)| ordered.min(first.due))
    }

    /// Takes a cohort that is due at `time`, before which none is.
    #[inline]
    fn pop(&mut self, time: Time) -> Option<Cohort> {
        if let Some(first) = self.ordered.pop_front_if(|first| first.due == time) {
            return Some(first);
        }
        self.stragglers.peek().filter(|Reverse(first)| first.due == time)?;
        self.stragglers.pop().map(|Reverse(first)| first)
    }

    /// The time by which about this many rows are due, or `Time::END`.
    fn time_after(&self, rows: usize) -> Time {
        let Some(first) = self.ordered.front() else { return Time::END };
        let last = first.start as usize + rows;
        let before = self.ordered.partition_point(|cohort| cohort.end as usize <= last);
        self.ordered.get(before).map_or(Time::END, |cohort| cohort.due)
    }

    fn cohorts(&self) -> impl Iterator<Item = &Cohort> {
        self.ordered.iter().chain(self.stragglers.iter().map(|Reverse(cohort)| cohort))
    }

    /// Adds its rows to `kept`, and knows them by their places there from then on.
    fn renumber(&mut self, kept: &mut Vec<u32>) {
        let mut stragglers = std::mem::take(&mut self.stragglers).into_sorted_vec();
        let in_order = stragglers.iter_mut().rev().map(|Reverse(cohort)| cohort);
        for cohort in self.ordered.iter_mut().chain(in_order) {
            let start = kept.len() as u32;
            kept.extend(cohort.rows());
            (cohort.start, cohort.end) = (start, kept.len() as u32);
        }
        self.stragglers = stragglers.into();
    }

    fn len(&self) -> usize {
        self.ordered.len() + self.stragglers.len()
    }
}

impl TimeWindow {
    pub fn new(width: usize, window: Window, retracts: bool) -> Self {
        let (times, coming, going) = Default::default();
        Self { window, retracts, rows: Columns::new(width), times, gone: 0, coming, going }
    }

    /// Gives the rows of a cohort, and schedules what next happens to them.
    #[inline(always)]
    fn give(&mut self, cohort: Cohort, at: Instant, out: &mut Picks) {
        out.push_all(cohort.rows(), 1, at);
        match self.window {
            _ if self.retracts => self.going.push(Cohort { due: cohort.goes, ..cohort }),
            Window::Stepped { step, .. } if at.time + step.size < cohort.goes => {
                self.going.push(Cohort { due: at.time + step.size, ..cohort });
            }
            _ => self.gone += cohort.rows().len(),
        }
    }

    /// A row is copied only once as many have gone, so this takes constant time for each.
    fn remove_gone(&mut self) {
        if self.gone <= self.rows.len() / 2 {
            return;
        }
        let mut kept = Vec::with_capacity(self.rows.len() - self.gone);
        self.going.renumber(&mut kept);
        self.coming.renumber(&mut kept);
        (self.rows, self.gone) = (self.rows.take(&kept), 0);
        if !self.times.is_empty() {
            self.times = kept.iter().map(|row| self.times[*row as usize]).collect();
        }
        if kept.is_empty() {
            (self.coming, self.going) = Default::default();
        }
    }
}

impl Leaf for TimeWindow {
    fn push(&mut self, rows: &TimedRows, frontier: Time) {
        // The rows of one pane come and go together, so that is worked out once for all.
        let (panes, steps) = (self.window.panes(), self.window.cadence());
        let (mut pane, mut stay) = (Time::END..Time::START, (Time::END, Time::END));
        let mut late = rows.late.iter().peekable();
        for (row, &time) in rows.times.iter().enumerate() {
            let due = late
                .next_if(|(index, _)| *index == row)
                .map_or(time, |(_, due)| *due)
                .max(frontier);
            if !pane.contains(&time) {
                stay = self.window.stay(time);
                pane = panes.map_or(pane, |panes| panes.floor(time)..panes.after(time));
            }
            let (on_time, goes) = stay;
            let comes =
                if due <= on_time { on_time } else { steps.map_or(due, |steps| steps.ceil(due)) };
            if comes < goes {
                let start = (self.rows.len() + row) as u32;
                self.coming.push(Cohort { due: comes, start, end: start + 1, goes });
            } else {
                self.gone += 1;
            }
        }
        self.rows.append(&rows.rows);
        if self.window.range().is_none() {
            self.times.extend_from_slice(&rows.times);
        }
        self.remove_gone();
    }

    #[inline]
    fn next_change(&self) -> Time {
        self.coming.next().min(self.going.next())
    }

    fn time_after(&self, rows: usize) -> Time {
        self.coming.time_after(rows).min(self.going.time_after(rows))
    }

    fn advance(&mut self, until: Instant) -> Updates {
        let mut out = Picks::default();
        loop {
            let at = Instant::first(self.next_change());
            if at >= until || at.time == Time::END {
                break;
            }
            while let Some(cohort) = self.going.pop(at.time) {
                if self.retracts {
                    out.push_all(cohort.rows(), -1, at);
                    self.gone += cohort.rows().len();
                } else {
                    self.give(cohort, at, &mut out);
                }
            }
            while let Some(cohort) = self.coming.pop(at.time) {
                self.give(cohort, at, &mut out);
            }
        }
        let out = out.from(&self.rows);
        self.remove_gone();
        out
    }

    fn amend(&mut self, old: &Columns, new: &Columns) -> Changes {
        let [coming, mut shown] = [&self.coming, &self.going].map(|schedule| {
            find_rows(&self.rows, schedule.cohorts().flat_map(Cohort::rows).collect(), new)
        });
        for (slots, rows) in [&coming, &shown] {
            self.rows.put(slots, new, rows.iter().copied());
        }
        // Under `[ALL]` a row that has come is shown for good, and is not kept.
        if self.window.range().is_none() {
            let waiting: foldhash::HashSet<_> = coming.1.into_iter().collect();
            shown.1 = (0..new.len() as u32).filter(|row| !waiting.contains(row)).collect();
        }
        replacing(old, new, &shown.1)
    }

    /// A replay fills a window with a range. `[ALL]` has only the rows that wait for their instant.
    fn save(&self) -> Option<Saved> {
        if self.window.range().is_some() {
            return None;
        }
        let cohorts = self.coming.cohorts();
        let each = cohorts.flat_map(|cohort| cohort.rows().map(move |row| (row, cohort.due)));
        let (rows, dues): (Vec<_>, Vec<_>) = each.unzip();
        let times: Vec<_> = rows.iter().map(|row| self.times[*row as usize]).collect();
        let is_late = |(row, due): &(usize, Time)| *due > self.window.stay(times[*row]).0;
        let late = dues.into_iter().enumerate().filter(is_late).collect();
        let waiting = TimedRows { rows: self.rows.take(&rows), times, late };
        Some(Saved { waiting, ..Saved::default() })
    }

    fn restore(&mut self, saved: &Saved, at: Time) {
        self.push(&saved.waiting, at.next());
    }

    fn contents(&self) -> Option<Changes> {
        Some(
            self.rows.take(&self.going.cohorts().flat_map(Cohort::rows).collect::<Vec<_>>()).into(),
        )
    }

    fn memory(&self) -> usize {
        let each = self.rows.memory() / self.rows.len().max(1);
        each * (self.rows.len() - self.gone)
            + (self.coming.len() + self.going.len()) * size_of::<Cohort>()
    }
}
