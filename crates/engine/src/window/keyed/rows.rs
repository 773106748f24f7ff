//! The rows of a keyed window: those that wait to enter, and those that its rule holds.

use super::super::RowStore;
use eywa_model::{Columns, POSITION, RowSet, Time, TimedRows};
use std::collections::VecDeque;

pub(in crate::window) struct KeyedRows {
    store: RowStore,
    entries: Vec<SlotEntry>,
    /// The values of the PER columns, and how many rows each has. One with none is forgotten.
    keys: RowSet,
    rows_of_key: Vec<u32>,
    /// The slots of the rows that have not entered, by their due times.
    waiting: VecDeque<(Time, u32)>,
    /// Rows that nothing holds any more. They stay until the changes that show them have been made.
    unused: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
struct SlotEntry {
    time: Time,
    key: u32,
    holders: u32,
    /// All its PER columns have values.
    has_key: bool,
}

impl KeyedRows {
    pub fn new(width: usize, keys: usize) -> Self {
        let (entries, rows_of_key, waiting, unused) = Default::default();
        Self {
            store: RowStore::new(width),
            entries,
            keys: RowSet::new(keys),
            rows_of_key,
            waiting,
            unused,
        }
    }

    fn key_cells(&self, rows: &TimedRows) -> Columns {
        rows.rows.project((POSITION + 1..).take(self.keys.rows().width()))
    }

    /// The time of the newest of these rows that has a value in each PER column.
    pub fn newest_with_key(&self, rows: &TimedRows) -> Option<Time> {
        if rows.is_empty() {
            return None;
        }
        let cells = self.key_cells(rows);
        let has_key = is_whole(&cells);
        (0..rows.len()).filter(|row| has_key(*row)).map(|row| rows.times[row]).max()
    }

    /// Has each row wait until the time that `due` gives for it.
    pub fn queue(&mut self, rows: &TimedRows, due: impl Fn(usize) -> Time) {
        if rows.is_empty() {
            return;
        }
        let cells = self.key_cells(rows);
        let has_key = is_whole(&cells);
        let (keys, slots) =
            (self.keys.intern(&cells), self.store.insert(&rows.rows, 0..rows.len() as u32));
        self.rows_of_key.resize(self.keys.rows().len(), 0);
        self.entries.resize(self.store.rows().len(), SlotEntry::default());
        for (row, (&slot, key)) in slots.iter().zip(keys).enumerate() {
            let (has_key, due) = (has_key(row), due(row));
            self.entries[slot as usize] =
                SlotEntry { time: rows.times[row], key, holders: 1, has_key };
            self.rows_of_key[key as usize] += 1;
            insert_by_time(&mut self.waiting, due, slot);
        }
    }

    /// When the waiting row is due that has this many before it, or `Time::END`.
    #[inline]
    pub fn due_after(&self, rows: usize) -> Time {
        self.waiting.get(rows).map_or(Time::END, |(due, _)| *due)
    }

    /// The first waiting row, which the caller then holds.
    #[inline]
    pub fn pop(&mut self) -> Option<u32> {
        self.waiting.pop_front().map(|(_, slot)| slot)
    }

    #[inline]
    pub fn hold(&mut self, slot: u32) {
        self.entries[slot as usize].holders += 1;
    }

    #[inline]
    pub fn release(&mut self, slot: u32) {
        let holders = &mut self.entries[slot as usize].holders;
        *holders -= 1;
        if *holders == 0 {
            self.unused.push(slot);
        }
    }

    pub fn free_unused(&mut self) {
        for slot in &self.unused {
            let key = self.entries[*slot as usize].key;
            self.rows_of_key[key as usize] -= 1;
            if self.rows_of_key[key as usize] == 0 {
                self.keys.remove(key);
            }
        }
        self.store.free(self.unused.drain(..));
    }

    #[inline]
    pub fn time(&self, slot: u32) -> Time {
        self.entries[slot as usize].time
    }

    /// The number of a row's key, which is less than [`key_count`](Self::key_count).
    #[inline]
    pub fn key(&self, slot: u32) -> usize {
        self.entries[slot as usize].key as usize
    }

    #[inline]
    pub fn key_count(&self) -> usize {
        self.rows_of_key.len()
    }

    #[inline]
    pub fn has_key(&self, slot: u32) -> bool {
        self.entries[slot as usize].has_key
    }

    /// Each row in its slot.
    #[inline]
    pub fn table(&self) -> &Columns {
        self.store.rows()
    }

    /// The slots that are in use.
    pub fn slots(&self) -> Vec<u32> {
        (0..)
            .zip(&self.entries)
            .filter(|(_, entry)| entry.holders > 0)
            .map(|(slot, _)| slot)
            .collect()
    }

    pub fn put(&mut self, slots: &[u32], from: &Columns, rows: &[u32]) {
        self.store.put(slots, from, rows);
    }

    /// The rows that are held, in their stream's order and without the `spent` ones, and those that wait.
    pub fn save(&self, spent: &[u32]) -> (TimedRows, TimedRows) {
        let timed = |slots: &[u32]| TimedRows {
            rows: self.table().take(slots),
            times: slots.iter().map(|slot| self.time(*slot)).collect(),
            late: Vec::new(),
        };
        let queued: Vec<_> = self.waiting.iter().map(|(_, slot)| *slot).collect();
        let mut is_left_out = vec![false; self.entries.len()];
        queued.iter().chain(spent).for_each(|slot| is_left_out[*slot as usize] = true);
        let mut held = self.slots();
        held.retain(|slot| !is_left_out[*slot as usize]);
        let position =
            |slot: u32| self.table().vectors().get(POSITION).map(|own| own.get(slot as usize));
        held.sort_by_cached_key(|slot| (self.time(*slot), position(*slot)));
        let mut waiting = timed(&queued);
        let dues = self.waiting.iter().map(|(due, _)| *due).enumerate();
        waiting.late = dues.filter(|(row, due)| *due > waiting.times[*row]).collect();
        (timed(&held), waiting)
    }

    pub fn memory(&self) -> usize {
        self.store.memory()
            + self.store.len() * size_of::<SlotEntry>()
            + self.keys.memory()
            + self.waiting.len() * size_of::<(Time, u32)>()
    }
}

/// Tests whether a row has a value in each column.
fn is_whole(cells: &Columns) -> impl Fn(usize) -> bool {
    let gapped: Vec<_> = cells.vectors().iter().filter(|vector| vector.has_nulls()).collect();
    move |row| !gapped.iter().any(|vector| vector.is_null(row))
}

/// Adds a slot after all that are not later. Nearly always that is the end.
#[inline]
pub(super) fn insert_by_time(queue: &mut VecDeque<(Time, u32)>, time: Time, slot: u32) {
    if queue.back().is_some_and(|(last, _)| *last > time) {
        queue.insert(queue.partition_point(|(own, _)| *own <= time), (time, slot));
    } else {
        queue.push_back((time, slot));
    }
}
