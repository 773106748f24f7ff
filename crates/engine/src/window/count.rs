//! Count windows. The rows of one position, an element of an RDF stream, count as one.

use super::store::Store;
use crate::updates::{Instant, Picks, Updates};
use eywa_model::{NO_ROW, POSITION, RowSet, Time, TimedRows};
use std::collections::VecDeque;

pub(crate) struct CountWindow {
    size: u64,
    step: u64,
    store: Store,
    slots: Vec<Slot>,
    /// The rows that have not entered, by their due times, each with its slot and its key.
    waiting: VecDeque<(Time, u32, u32)>,
    /// The values of the PER column, which follows the position, and the rows that each has.
    keys: RowSet,
    held: Vec<Held>,
    /// Elements that entered since it last closed.
    entered: u64,
    /// The rows that have come and gone since then. That shows once it closes again.
    came: VecDeque<u32>,
    went: Vec<u32>,
    out: Picks,
    gone: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    /// The next younger row with its key.
    next: u32,
    ends_element: bool,
    is_shown: bool,
}

/// A list of rows, from the oldest on.
#[derive(Clone, Copy)]
struct Held {
    oldest: u32,
    newest: u32,
    elements: u64,
}

impl CountWindow {
    pub fn new(width: usize, size: u64, step: u64, per_column: bool) -> Self {
        let (slots, waiting, held, came, went, out, gone) = Default::default();
        let (store, keys) = (Store::new(width), RowSet::new(per_column.into()));
        Self { size, step, store, slots, waiting, keys, held, entered: 0, came, went, out, gone }
    }

    /// Queues rows. None enters before `frontier`, since the instants before it are over.
    pub fn push(&mut self, rows: &TimedRows, frontier: Time) {
        let keys =
            self.keys.intern(&rows.rows.project((POSITION + 1..).take(self.keys.rows().width())));
        self.held.resize(self.keys.len(), Held { oldest: NO_ROW, newest: NO_ROW, elements: 0 });
        let slots = self.store.insert(&rows.rows, 0..rows.len() as u32);
        self.slots.resize(self.store.rows().len(), Slot::default());
        let (positions, mut first) = (rows.rows.vectors().get(POSITION), 0);
        for (row, slot) in slots.into_iter().enumerate() {
            let ends_element =
                row + 1 == rows.len() || positions.is_some_and(|own| !own.same(row, own, row + 1));
            self.slots[slot as usize] = Slot { next: NO_ROW, ends_element, is_shown: false };
            let entry = (rows.due(first).max(frontier), slot, keys[first]);
            match self.waiting.back() {
                Some((last, ..)) if *last > entry.0 => {
                    self.waiting
                        .insert(self.waiting.partition_point(|(due, ..)| *due <= entry.0), entry);
                }
                _ => self.waiting.push_back(entry),
            }
            first = if ends_element { row + 1 } else { first };
        }
    }

    /// When the next element is due, or `Time::END`.
    #[inline]
    pub fn next_change(&self) -> Time {
        self.time_after(0)
    }

    /// The time by which this many rows have entered, or `Time::END`.
    #[inline]
    pub fn time_after(&self, rows: usize) -> Time {
        self.waiting.get(rows).map_or(Time::END, |(due, ..)| *due)
    }

    /// Lets the next element in. Returns whether that closes the window, which it then does `at`.
    pub fn enter(&mut self, at: Instant) -> bool {
        let Some(&(_, _, key)) = self.waiting.front() else { return false };
        let held = &mut self.held[key as usize];
        while let Some((_, slot, _)) = self.waiting.pop_front() {
            *self
                .slots
                .get_mut(held.newest as usize)
                .map_or(&mut held.oldest, |newest| &mut newest.next) = slot;
            held.newest = slot;
            self.came.push_back(slot);
            if self.slots[slot as usize].ends_element {
                break;
            }
        }
        held.elements += 1;
        while held.elements > self.size {
            let (slot, Slot { next, ends_element, is_shown }) =
                (held.oldest, self.slots[held.oldest as usize]);
            (held.oldest, held.elements) = (next, held.elements - u64::from(ends_element));
            if next == NO_ROW {
                held.newest = NO_ROW;
            }
            match (!is_shown).then(|| self.came.iter().position(|own| *own == slot)).flatten() {
                Some(index) => self.gone.extend(self.came.remove(index)),
                None => self.went.push(slot),
            }
        }
        self.entered = (self.entered + 1) % self.step;
        if self.entered == 0 {
            self.went.iter().for_each(|slot| self.out.push(*slot, -1, at));
            self.gone.append(&mut self.went);
            for slot in self.came.drain(..) {
                self.slots[slot as usize].is_shown = true;
                self.out.push(slot, 1, at);
            }
        }
        self.entered == 0
    }

    /// Its changes since the last call.
    pub fn take_changes(&mut self) -> Updates {
        let out = std::mem::take(&mut self.out).from(self.store.rows());
        self.store.free(self.gone.drain(..));
        out
    }

    pub fn memory(&self) -> usize {
        let keys = self.keys.memory() + size_of_val(&self.held[..]);
        self.store.memory()
            + self.store.len() * size_of::<Slot>()
            + keys
            + self.waiting.len() * size_of::<(Time, u64)>()
    }
}
