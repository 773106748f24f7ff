//! Count windows. The rows of one position, an element of an RDF stream, count as one.
//!
//! They go by event time: a late element takes its place among those that are held, and so
//! displaces none that is newer.

use super::store::RowStore;
use super::{Leaf, Saved, find_rows, replacing};
use crate::updates::{Instant, Picks, Updates};
use eywa_model::{Changes, Columns, NO_ROW, POSITION, RowSet, Time, TimedRows};
use std::collections::VecDeque;

pub(crate) struct CountWindow {
    size: u64,
    step: u64,
    store: RowStore,
    slots: Vec<Slot>,
    /// The rows that have not entered, by their due times, each with its slot and its key.
    waiting: VecDeque<(Time, u32, u32)>,
    /// The values of the PER columns, which follow the position, and the rows that each has.
    keys: RowSet,
    held: Vec<RowList>,
    /// Elements that entered since it last closed.
    entered: u64,
    /// The rows that have come and gone since then. That shows once it closes again.
    came: VecDeque<u32>,
    went: Vec<u32>,
    /// What it is about to take over from a checkpoint.
    restored: Option<Restored>,
    out: Picks,
    gone: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    time: Time,
    /// The next younger row with its key.
    next: u32,
    ends_element: bool,
    is_shown: bool,
}

/// A list of rows, from the oldest on.
#[derive(Clone, Copy)]
struct RowList {
    oldest: u32,
    newest: u32,
    elements: u64,
}

/// The first waiting rows are those of a checkpoint: so many that were shown, and then so many that
/// had entered since.
#[derive(Clone, Copy)]
struct Restored {
    at: Time,
    shown: usize,
    unshown: usize,
}

impl CountWindow {
    pub fn new(width: usize, size: u64, step: u64, per_columns: usize) -> Self {
        Self {
            size,
            step,
            store: RowStore::new(width),
            slots: Vec::new(),
            waiting: VecDeque::new(),
            keys: RowSet::new(per_columns),
            held: Vec::new(),
            entered: 0,
            came: VecDeque::new(),
            went: Vec::new(),
            restored: None,
            out: Picks::default(),
            gone: Vec::new(),
        }
    }

    fn admit_rows(&mut self, rows: usize) {
        let left = self.waiting.len() - rows;
        while self.waiting.len() > left && self.admit() {}
    }

    /// Puts the first waiting element in its list, and takes out what that displaces.
    fn admit(&mut self) -> bool {
        let Some(&(_, first, key)) = self.waiting.front() else { return false };
        let (held, time) = (self.held[key as usize], self.slots[first as usize].time);
        let mut before = held.newest;
        if self.slots.get(before as usize).is_some_and(|newest| newest.time > time) {
            let older = self.list(held).take_while(|slot| self.slots[*slot as usize].time <= time);
            before = older.last().unwrap_or(NO_ROW);
        }
        let held = &mut self.held[key as usize];
        while let Some((_, slot, _)) = self.waiting.pop_front() {
            let link = self.slots.get_mut(before as usize);
            let after = std::mem::replace(link.map_or(&mut held.oldest, |own| &mut own.next), slot);
            self.slots[slot as usize].next = after;
            if after == NO_ROW {
                held.newest = slot;
            }
            self.came.push_back(slot);
            before = slot;
            if self.slots[slot as usize].ends_element {
                break;
            }
        }
        held.elements += 1;
        while held.elements > self.size {
            let (slot, Slot { next, ends_element, is_shown, .. }) =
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
        true
    }

    fn close(&mut self, at: Instant) {
        self.went.iter().for_each(|slot| self.out.push(*slot, -1, at));
        self.gone.append(&mut self.went);
        for slot in self.came.drain(..) {
            self.slots[slot as usize].is_shown = true;
            self.out.push(slot, 1, at);
        }
    }

    /// The slots of a list, oldest first.
    fn list(&self, held: RowList) -> impl Iterator<Item = u32> {
        let existing = |slot: u32| (slot != NO_ROW).then_some(slot);
        let next = move |slot: &u32| existing(self.slots[*slot as usize].next);
        std::iter::successors(existing(held.oldest), next)
    }

    /// The rows in these slots, with their times.
    fn rows(&self, slots: impl Iterator<Item = u32>) -> TimedRows {
        let slots: Vec<_> = slots.collect();
        let times = slots.iter().map(|slot| self.slots[*slot as usize].time).collect();
        TimedRows { rows: self.store.rows().take(&slots), times, late: Vec::new() }
    }

    /// Queues rows, each at the time that `due` gives for its element's first row.
    fn queue(&mut self, rows: &TimedRows, due: impl Fn(usize) -> Time) {
        if rows.is_empty() {
            return;
        }
        let keys =
            self.keys.intern(&rows.rows.project((POSITION + 1..).take(self.keys.rows().width())));
        self.held.resize(self.keys.len(), RowList { oldest: NO_ROW, newest: NO_ROW, elements: 0 });
        let slots = self.store.insert(&rows.rows, 0..rows.len() as u32);
        self.slots.resize(self.store.rows().len(), Slot::default());
        let (positions, mut first) = (rows.rows.vectors().get(POSITION), 0);
        for (row, slot) in slots.into_iter().enumerate() {
            let ends_element =
                row + 1 == rows.len() || positions.is_some_and(|own| !own.same(row, own, row + 1));
            let time = rows.times[first];
            self.slots[slot as usize] = Slot { time, next: NO_ROW, ends_element, is_shown: false };
            let entry = (due(first), slot, keys[first]);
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
}

impl Leaf for CountWindow {
    fn push(&mut self, rows: &TimedRows, frontier: Time) {
        let frontier = self.restored.map_or(frontier, |restored| frontier.max(restored.at.next()));
        self.queue(rows, |row| rows.due(row).max(frontier));
    }

    #[inline]
    fn next_change(&self) -> Time {
        self.restored.map_or_else(|| self.time_after(0), |restored| restored.at)
    }

    #[inline]
    fn time_after(&self, rows: usize) -> Time {
        self.waiting.get(rows).map_or(Time::END, |(due, ..)| *due)
    }

    fn enter(&mut self, at: Instant) -> bool {
        if let Some(Restored { shown, unshown, .. }) = self.restored.take() {
            self.admit_rows(shown);
            self.close(at);
            self.admit_rows(unshown);
            return shown > 0;
        }
        if !self.admit() {
            return false;
        }
        self.entered = (self.entered + 1) % self.step;
        if self.entered == 0 {
            self.close(at);
        }
        self.entered == 0
    }

    fn amend(&mut self, old: &Columns, new: &Columns) -> Changes {
        let listed = self.held.iter().flat_map(|held| self.list(*held));
        let waiting = self.waiting.iter().map(|(_, slot, _)| *slot);
        let all = listed.chain(self.went.iter().copied()).chain(waiting).collect();
        let (slots, rows) = find_rows(self.store.rows(), all, new);
        self.store.put(&slots, new, &rows);
        let shown = slots.iter().zip(rows).filter(|(slot, _)| self.slots[**slot as usize].is_shown);
        replacing(old, new, &shown.map(|(_, row)| row).collect::<Vec<_>>())
    }

    /// Its rows have [entered](Leaf::enter) already, in turn with those of other windows.
    fn advance(&mut self, _: Instant) -> Updates {
        let out = std::mem::take(&mut self.out).from(self.store.rows());
        self.store.free(self.gone.drain(..));
        out
    }

    fn save(&self) -> Option<Saved> {
        let listed = self.held.iter().flat_map(|held| self.list(*held));
        let shown = listed.filter(|slot| self.slots[*slot as usize].is_shown);
        let shown = self.rows(self.went.iter().copied().chain(shown));
        let mut waiting = self.rows(self.waiting.iter().map(|(_, slot, _)| *slot));
        let dues = self.waiting.iter().map(|(due, ..)| *due).enumerate();
        waiting.late = dues.filter(|(row, due)| *due > waiting.times[*row]).collect();
        let held = vec![shown, self.rows(self.came.iter().copied())];
        Some(Saved { held, count: self.entered, waiting })
    }

    fn restore(&mut self, saved: &Saved, at: Time) {
        let [shown, unshown] = &saved.held[..] else { return };
        self.queue(shown, |_| at);
        self.queue(unshown, |_| at);
        self.entered = saved.count % self.step;
        self.restored = Some(Restored { at, shown: shown.len(), unshown: unshown.len() });
        self.push(&saved.waiting, at.next());
    }

    fn memory(&self) -> usize {
        let keys = self.keys.memory() + size_of_val(&self.held[..]);
        self.store.memory()
            + self.store.len() * size_of::<Slot>()
            + keys
            + self.waiting.len() * size_of::<(Time, u64)>()
    }
}
