//! `[ROWS n PER column STEP s]`: the last n rows of each key, as they stand at each step.

use super::Rule;
use super::rows::{KeyedRows, insert_by_time};
use crate::updates::{Instant, Picks, Updates};
use eywa_model::{Columns, Time};
use std::collections::VecDeque;

pub(in crate::window) struct LastRows {
    size: u64,
    /// For each key, its rows by their times.
    held: Vec<VecDeque<(Time, u32)>>,
    /// The rows that entered at the instant in hand, and for each slot whether it has such a row
    /// that has not been displaced since.
    entered: Vec<u32>,
    is_new: Vec<bool>,
    out: Picks,
}

impl LastRows {
    pub fn new(size: u64) -> Self {
        let (held, entered, is_new, out) = Default::default();
        Self { size, held, entered, is_new, out }
    }
}

impl Rule for LastRows {
    const NEEDS_KEY: bool = false;

    #[inline]
    fn enter(&mut self, rows: &mut KeyedRows, slot: u32, at: Instant, _: bool) -> bool {
        self.held.resize_with(rows.key_count(), VecDeque::new);
        self.is_new.resize(rows.table().len(), false);
        let held = &mut self.held[rows.key(slot)];
        rows.hold(slot);
        insert_by_time(held, rows.time(slot), slot);
        self.entered.push(slot);
        self.is_new[slot as usize] = true;
        if held.len() as u64 > self.size
            && let Some((_, oldest)) = held.pop_front()
        {
            if !std::mem::take(&mut self.is_new[oldest as usize]) {
                self.out.push(oldest, -1, at);
            }
            rows.release(oldest);
        }
        true
    }

    fn end(&mut self, _: &mut KeyedRows, at: Instant) {
        for slot in self.entered.drain(..) {
            if std::mem::take(&mut self.is_new[slot as usize]) {
                self.out.push(slot, 1, at);
            }
        }
    }

    fn take(&mut self, table: &Columns) -> Updates {
        std::mem::take(&mut self.out).from(table)
    }

    fn shown(&self, rows: &KeyedRows, slots: &[u32]) -> Columns {
        let is_held = |slot: &u32| {
            self.held
                .get(rows.key(*slot))
                .is_some_and(|held| held.iter().any(|(_, own)| own == slot))
        };
        rows.table().take(&slots.iter().copied().filter(is_held).collect::<Vec<_>>())
    }

    fn memory(&self) -> usize {
        size_of_val(&self.held[..]) + self.is_new.len() * size_of::<(Time, u32)>()
    }
}
