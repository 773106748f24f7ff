//! Sliding and stepped windows. Both give each row an instant to come and an instant to go.

use super::store::Store;
use crate::updates::{Instant, Picks, Updates};
use eywa_model::{Changes, Duration, Step, Time, TimedRows};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

pub(crate) struct TimeWindow {
    range: Duration,
    step: Option<Step>,
    /// Whether it says when rows go. One in a batch plan does not.
    retracts: bool,
    store: Store,
    coming: Schedule,
    going: Schedule,
    /// For each slot, when its row will go.
    goes: Vec<Time>,
}

/// Slots by time. Nearly all are added in order, and those cost no comparisons.
#[derive(Default)]
struct Schedule {
    ordered: VecDeque<(Time, u32)>,
    stragglers: BinaryHeap<Reverse<(Time, u32)>>,
}

impl Schedule {
    #[inline]
    fn push(&mut self, time: Time, slot: u32) {
        match self.ordered.back() {
            Some((last, _)) if *last > time => self.stragglers.push(Reverse((time, slot))),
            _ => self.ordered.push_back((time, slot)),
        }
    }

    #[inline]
    fn next(&self) -> Time {
        let ordered = self.ordered.front().map_or(Time::END, |(time, _)| *time);
        self.stragglers.peek().map_or(ordered, |Reverse((time, _))| ordered.min(*time))
    }

    /// Takes a slot that is due at `time`, before which none is.
    #[inline]
    fn pop(&mut self, time: Time) -> Option<u32> {
        if let Some((_, slot)) = self.ordered.pop_front_if(|(own, _)| *own == time) {
            return Some(slot);
        }
        self.stragglers.peek().filter(|Reverse((own, _))| *own == time)?;
        self.stragglers.pop().map(|Reverse((_, slot))| slot)
    }

    fn slots(&self) -> impl Iterator<Item = u32> {
        self.ordered
            .iter()
            .chain(self.stragglers.iter().map(|Reverse(entry)| entry))
            .map(|(_, slot)| *slot)
    }
}

/// Finds the first step after a time, without a division while the times stay within one step.
struct NextStep(Option<Step>, Time);

impl NextStep {
    #[inline]
    fn after(&mut self, time: Time) -> Time {
        let Some(step) = self.0 else { return time };
        if time >= self.1 || time < self.1 - step.size {
            self.1 = step.after(time);
        }
        self.1
    }
}

impl TimeWindow {
    pub fn new(width: usize, range: Duration, step: Option<Step>, retracts: bool) -> Self {
        let (coming, going, goes) = Default::default();
        Self { range, step, retracts, store: Store::new(width), coming, going, goes }
    }

    /// Queues rows. None comes before `frontier`, since the instants before it are over.
    pub fn push(&mut self, rows: &TimedRows, frontier: Time) {
        let [mut come, mut go] = [(); 2].map(|()| NextStep(self.step, Time::START));
        let (mut kept, mut moves) =
            (Vec::with_capacity(rows.len()), Vec::with_capacity(rows.len()));
        let mut late = rows.late.iter().peekable();
        for (row, &time) in rows.times.iter().enumerate() {
            let due = late
                .next_if(|(index, _)| *index == row)
                .map_or(time, |(_, due)| *due)
                .max(frontier);
            let (on_time, goes) = (come.after(time), go.after(time + self.range));
            let comes =
                if due <= on_time { on_time } else { self.step.map_or(due, |step| step.ceil(due)) };
            if comes < goes {
                kept.push(row as u32);
                moves.push((comes, goes));
            }
        }
        let slots = self.store.insert(&rows.rows, kept.iter().copied());
        if self.retracts {
            self.goes.resize(self.store.rows().len(), Time::END);
        }
        for (slot, (comes, goes)) in slots.into_iter().zip(moves) {
            self.coming.push(comes, slot);
            self.goes.get_mut(slot as usize).into_iter().for_each(|own| *own = goes);
        }
    }

    /// The next time at which a row comes or goes, or `Time::END`.
    #[inline]
    pub fn next_change(&self) -> Time {
        self.coming.next().min(self.going.next())
    }

    /// The time by which about this many rows have come or have gone, or `Time::END`.
    pub fn time_after(&self, rows: usize) -> Time {
        let nth =
            |schedule: &Schedule| schedule.ordered.get(rows).map_or(Time::END, |(time, _)| *time);
        nth(&self.coming).min(nth(&self.going))
    }

    /// Gives its changes before `until`. At each instant, the rows that go are first.
    pub fn advance(&mut self, until: Instant) -> Updates {
        let (mut out, mut gone) = (Picks::default(), Vec::new());
        loop {
            let at = Instant::first(self.next_change());
            if at >= until || at.time == Time::END {
                break;
            }
            while let Some(slot) = self.going.pop(at.time) {
                out.push(slot, -1, at);
                gone.push(slot);
            }
            while let Some(slot) = self.coming.pop(at.time) {
                out.push(slot, 1, at);
                match self.goes.get(slot as usize) {
                    Some(goes) => self.going.push(*goes, slot),
                    None => gone.push(slot),
                }
            }
        }
        let out = out.from(self.store.rows());
        self.store.free(gone);
        if self.store.len() == 0 {
            (self.coming, self.going, self.goes) = Default::default();
        }
        out
    }

    /// The rows that it holds.
    pub fn contents(&self) -> Changes {
        self.store.rows().take(&self.going.slots().collect::<Vec<_>>()).into()
    }

    pub fn memory(&self) -> usize {
        self.store.memory() + self.store.len() * (size_of::<(Time, u32)>() + size_of::<Time>())
    }
}
