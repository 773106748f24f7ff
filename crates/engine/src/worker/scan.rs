//! The part of an output that looks at the log's rows: its select and its panes.

use crate::accumulator::Accumulator;
use crate::row_map::RowMap;
use eywa_model::{Cursor, Duration, Expr, Output, Panes, Time, TimedRows, Value};
use std::collections::{BTreeMap, VecDeque};

pub(super) struct Scan {
    /// It has no stages.
    pub output: Output,
    /// By the time at which they begin.
    panes: BTreeMap<Time, Pane>,
    /// The bounds of the pane that the last row fell into.
    recent: (Time, Time),
    key: Vec<Value>,
    out: TimedRows,
    /// What had been delivered when it started.
    resumed: Cursor,
    /// Where stages take its panes, those that they may still hold.
    held: Option<Held>,
}

struct Pane {
    first_position: u64,
    groups: RowMap<Box<[Accumulator]>>,
    grown: isize,
}

/// Closed panes, each as its beginning and its first position. Both rise, since a pane is left out
/// where another needs as much of the log for as long.
#[derive(Default)]
struct Held(VecDeque<(Time, u64)>);

/// A row of the log.
#[derive(Clone, Copy)]
pub(super) struct Event<'a> {
    pub time: Time,
    pub due: Time,
    pub position: u64,
    pub row: &'a [Value],
}

impl Scan {
    /// One whose rows go to a client that has had all up to `resumed`.
    pub fn to_client(output: Output, resumed: Cursor) -> Self {
        let (panes, recent, key, held) = Default::default();
        Self { out: TimedRows::new(output.width()), output, panes, recent, key, resumed, held }
    }

    /// One whose panes go to stages, which begin empty and need them all.
    pub fn to_stages(output: Output) -> Self {
        Self { held: Some(Held::default()), ..Self::to_client(output, Cursor::default()) }
    }

    #[inline]
    pub fn take(&mut self, event: Event<'_>) {
        let Event { time, due, position, row } = event;
        let (select, delivered) = (&self.output.select, position < self.resumed.next);
        if !select.keeps(row, time) {
            return;
        }
        let Some(panes) = &self.output.panes else {
            if !delivered {
                self.out.push(time, due, select.project(row, time));
            }
            return;
        };
        if time < self.recent.0 || time >= self.recent.1 {
            self.recent = (panes.step.floor(time), panes.step.after(time));
        }
        let (begin, end) = self.recent;
        if delivered && end <= due.max(self.resumed.progress) {
            return;
        }
        let key = match select.columns.as_slice() {
            [Expr::Column(column)] if *column < row.len() => std::slice::from_ref(&row[*column]),
            _ => {
                self.key.clear();
                self.key.extend(select.project(row, time));
                &self.key
            }
        };
        let new = || Pane { first_position: position, groups: RowMap::new(key.len()), grown: 0 };
        if end <= due {
            // Its pane has closed, so the late row goes as a partial of its own.
            let mut pane = new();
            pane.add(panes, key, row);
            self.held.iter_mut().for_each(|held| held.add(begin, position));
            return pane.close(panes, begin, due, &mut self.out);
        }
        match self.panes.last_entry() {
            Some(mut last) if *last.key() == begin => last.get_mut().add(panes, key, row),
            _ => self.panes.entry(begin).or_insert_with(new).add(panes, key, row),
        }
    }

    /// Closes the panes that end by `progress`, and gives the rows that it has made, if any.
    pub fn flush(&mut self, progress: Time) -> Option<TimedRows> {
        while let Some(panes) = &self.output.panes
            && let Some(first) = self.panes.first_entry()
            && *first.key() + panes.step.size <= progress
        {
            let (begin, pane) = first.remove_entry();
            self.held.iter_mut().for_each(|held| held.add(begin, pane.first_position));
            pane.close(panes, begin, begin, &mut self.out);
        }
        let fresh = TimedRows::new(self.output.width());
        (!self.out.is_empty()).then(|| std::mem::replace(&mut self.out, fresh))
    }

    /// When its first open pane ends.
    pub fn next_close(&self) -> Option<Time> {
        Some(*self.panes.keys().next()? + self.output.panes.as_ref()?.step.size)
    }

    /// Forgets the closed panes that stages with this `reach` are done with at `progress`.
    pub fn release(&mut self, reach: Duration, progress: Time) {
        let Some(Held(held)) = &mut self.held else { return };
        while held.pop_front_if(|(begin, _)| *begin + reach < progress).is_some() {}
    }

    /// The first position that it would have to see again to get back to where it is.
    pub fn replay(&self) -> Option<u64> {
        let held = self.held.as_ref().and_then(|held| held.0.front()).map(|(_, first)| *first);
        self.panes.values().map(|pane| pane.first_position).chain(held).min()
    }

    /// Frees its panes.
    pub fn stop(&mut self) {
        (self.panes, self.held) = Default::default();
    }

    pub fn memory(&self) -> usize {
        let each =
            self.output.panes.as_ref().map_or(0, |p| Accumulator::base_memory(&p.aggregates));
        let of_pane = |pane: &Pane| {
            (pane.groups.memory() + pane.groups.len() * each).saturating_add_signed(pane.grown)
        };
        let held = self.held.as_ref().map_or(0, |held| held.0.len() * size_of::<(Time, u64)>());
        self.panes.values().map(of_pane).sum::<usize>() + held
    }
}

impl Held {
    fn add(&mut self, mut begin: Time, position: u64) {
        while let Some((other, _)) = self.0.pop_back_if(|(_, first)| *first >= position) {
            begin = begin.max(other);
        }
        if self.0.back().is_none_or(|(last, _)| *last < begin) {
            self.0.push_back((begin, position));
        }
    }
}

impl Pane {
    #[inline]
    fn add(&mut self, panes: &Panes, key: &[Value], row: &[Value]) {
        let (slot, new) = self.groups.entry(key);
        let accumulators = self.groups.get_mut(slot);
        if new {
            *accumulators = panes.aggregates.iter().map(|a| Accumulator::new(a, false)).collect();
        }
        for (accumulator, aggregate) in accumulators.iter_mut().zip(&panes.aggregates) {
            self.grown += accumulator.add(aggregate, row, 1);
        }
    }

    fn close(self, panes: &Panes, begin: Time, due: Time, out: &mut TimedRows) {
        for (key, accumulators) in self.groups.iter() {
            let results = accumulators.iter().zip(&panes.aggregates);
            let results = results.map(|(state, aggregate)| state.result(&aggregate.function));
            out.push(begin, due, key.iter().cloned().chain(results));
        }
    }
}
