//! DISTINCT within an aggregate: passes on each value's first coming to a group, and its last going.
//!
//! One hash table counts the values of all groups. The entries of a group are also linked in a list,
//! so that it can be emptied without a search.

use super::{Accumulators, heap_memory};
use eywa_data::{Columns, Value, Vector};
use hashbrown::HashTable;
use std::ops::Range;

/// Ends a list.
const NONE: u32 = u32::MAX;

pub(super) struct DistinctValues {
    inner: Box<dyn Accumulators>,
    /// The numbers of the entries that are in use.
    table: HashTable<u32>,
    entries: Vec<CountedValue>,
    /// The arguments of each entry, `width` at a time.
    values: Vec<Value>,
    width: usize,
    /// `inner` takes no notice of rows with no value, so they need not be looked up.
    skips_nulls: bool,
    /// The first entry of each group.
    heads: Vec<u32>,
    free: Vec<u32>,
    /// The bytes of the values' text.
    text: usize,
    /// For each row of the batch at hand, whether `inner` gains its value or loses it.
    passed: Vec<i64>,
}

#[derive(Clone, Copy)]
struct CountedValue {
    count: i64,
    group: u32,
    hash: u32,
    previous: u32,
    next: u32,
}

/// The table takes a place from the low bits of a hash, and a fingerprint from the high ones.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl DistinctValues {
    pub fn new(inner: Box<dyn Accumulators>, width: usize, skips_nulls: bool) -> Self {
        Self {
            inner,
            table: HashTable::new(),
            entries: Vec::new(),
            values: Vec::new(),
            width,
            skips_nulls,
            heads: Vec::new(),
            free: Vec::new(),
            text: 0,
            passed: Vec::new(),
        }
    }

    /// Counts a row. Returns 1 if its value is new to the group, -1 if it has now gone, or else 0.
    #[inline]
    fn count(&mut self, group: u32, arguments: &Columns, row: usize, count: i64) -> i64 {
        let mix = |hash: u64, cell: u64| (hash.rotate_left(26) ^ cell).wrapping_mul(spread(1));
        let hashes = arguments.vectors().iter().map(|vector| vector.hash(row));
        let hash = (hashes.fold(spread(group), mix) >> 32) as u32;
        let is_it = |number: &u32| {
            let (entry, values) =
                (&self.entries[*number as usize], &self.values[self.cells(*number)]);
            (entry.hash, entry.group) == (hash, group)
                && values
                    .iter()
                    .zip(arguments.vectors())
                    .all(|(own, vector)| *own == *vector.peek(row))
        };
        match self.table.find(spread(hash), is_it).copied() {
            Some(number) => {
                let entry = &mut self.entries[number as usize];
                entry.count = entry.count.saturating_add(count);
                if entry.count > 0 {
                    return 0;
                }
                self.remove(number);
                -1
            }
            None if count > 0 => {
                self.insert(
                    CountedValue { count, group, hash, previous: NONE, next: NONE },
                    arguments,
                    row,
                );
                1
            }
            None => 0,
        }
    }

    #[inline]
    fn cells(&self, number: u32) -> Range<usize> {
        number as usize * self.width..(number as usize + 1) * self.width
    }

    fn insert(&mut self, mut entry: CountedValue, arguments: &Columns, row: usize) {
        let number = self.free.pop().unwrap_or_else(|| {
            self.entries.push(entry);
            self.values.resize(self.entries.len() * self.width, Value::Null);
            self.entries.len() as u32 - 1
        });
        if self.heads.len() <= entry.group as usize {
            self.heads.resize(entry.group as usize + 1, NONE);
        }
        entry.next = std::mem::replace(&mut self.heads[entry.group as usize], number);
        if let Some(next) = self.entries.get_mut(entry.next as usize) {
            next.previous = number;
        }
        self.entries[number as usize] = entry;
        let cells = self.cells(number);
        for (own, value) in self.values[cells].iter_mut().zip(arguments.cells(row)) {
            self.text += heap_memory(&value);
            *own = value;
        }
        let hash = |number: &u32| spread(self.entries[*number as usize].hash);
        self.table.insert_unique(spread(entry.hash), number, hash);
    }

    fn remove(&mut self, number: u32) {
        let CountedValue { group, hash, previous, next, .. } = self.entries[number as usize];
        match self.entries.get_mut(previous as usize) {
            Some(entry) => entry.next = next,
            None => self.heads[group as usize] = next,
        }
        if let Some(entry) = self.entries.get_mut(next as usize) {
            entry.previous = previous;
        }
        if let Ok(found) = self.table.find_entry(spread(hash), |own| *own == number) {
            found.remove();
        }
        let cells = self.cells(number);
        for value in &mut self.values[cells] {
            self.text -= heap_memory(&std::mem::take(value));
        }
        self.free.push(number);
    }
}

impl Accumulators for DistinctValues {
    fn update(&mut self, groups: &[u32], arguments: &Columns, counts: &[i64], rows: Range<usize>) {
        if self.passed.len() < rows.end {
            self.passed.resize(rows.end, 0);
        }
        let skipped = arguments.vectors().first().filter(|_| self.skips_nulls);
        for row in rows.clone() {
            self.passed[row] = match skipped.is_some_and(|nulls| nulls.is_null(row)) {
                true => 0,
                false => self.count(groups[row], arguments, row, counts[row]),
            };
        }
        self.inner.update(groups, arguments, &self.passed, rows);
    }

    fn finish(&mut self, group: u32) -> Value {
        self.inner.finish(group)
    }

    fn finish_all(&mut self, groups: &[u32]) -> Vector {
        self.inner.finish_all(groups)
    }

    fn reset(&mut self, group: u32) {
        while let Some(&number) = self.heads.get(group as usize).filter(|number| **number != NONE) {
            self.remove(number);
        }
        self.inner.reset(group);
    }

    fn memory(&self) -> usize {
        let entry = size_of::<CountedValue>() + size_of::<u64>() + self.width * size_of::<Value>();
        self.inner.memory() + self.table.len() * entry + self.text + size_of_val(&self.heads[..])
    }
}
