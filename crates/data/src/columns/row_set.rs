//! A set of rows, each with a small number. Operators keep their state for a key, a group or a row
//! in plain lists under these numbers.

use super::{Columns, NO_ROW};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

#[derive(Clone, Default)]
pub struct RowSet {
    /// By number. The places of removed rows are used again.
    rows: Columns,
    tags: Vec<Tag>,
    table: HashTable<u32>,
    free: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Tag {
    /// Half of the row's hash, which is enough to find its place in the table again.
    hash: u32,
    /// While a new row has not been copied in: its place in the input. Otherwise `NO_ROW`.
    pending: u32,
}

/// The table takes a place from the low bits of a hash, and a fingerprint from the high ones.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn hashes(rows: &Columns) -> impl Iterator<Item = (usize, u32)> {
    rows.hashes().into_iter().map(|hash| (hash >> 32) as u32).enumerate()
}

impl RowSet {
    pub fn new(width: usize) -> Self {
        Self { rows: Columns::new(width), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    /// Each row under its number, which is less than their count. Others are left over from removals.
    #[inline]
    pub fn rows(&self) -> &Columns {
        &self.rows
    }

    /// The numbers that are in use, in ascending order.
    pub fn numbers(&self) -> Vec<u32> {
        let mut is_free = vec![false; self.tags.len()];
        self.free.iter().for_each(|number| is_free[*number as usize] = true);
        (0..).zip(is_free).filter(|(_, is_free)| !is_free).map(|(number, _)| number).collect()
    }

    /// The number of each of these rows. Those that are new are added.
    pub fn intern(&mut self, rows: &Columns) -> Vec<u32> {
        if rows.width() == 0 && rows.len() > 1 {
            return vec![self.intern(&rows.slice(0..1))[0]; rows.len()];
        }
        // New rows are copied in by column afterwards. Until then they are compared where they are.
        let (mut added, mut numbers) = (Vec::new(), Vec::with_capacity(rows.len()));
        for (row, hash) in hashes(rows) {
            let tags = &self.tags;
            let is_it = |number: &u32| match tags[*number as usize] {
                tag if tag.hash != hash => false,
                Tag { pending: NO_ROW, .. } => rows.same(row, &self.rows, *number as usize),
                Tag { pending, .. } => rows.same(row, rows, pending as usize),
            };
            let entry =
                self.table.entry(spread(hash), is_it, |number| spread(tags[*number as usize].hash));
            numbers.push(match entry {
                Entry::Occupied(entry) => *entry.get(),
                Entry::Vacant(entry) => {
                    let tag = Tag { hash, pending: row as u32 };
                    let number = self.free.pop().unwrap_or(self.tags.len() as u32);
                    match self.tags.get_mut(number as usize) {
                        Some(old) => *old = tag,
                        None => self.tags.push(tag),
                    }
                    added.push(number);
                    *entry.insert(number).get()
                }
            });
        }
        self.rows.put(&added, rows, added.iter().map(|number| self.tags[*number as usize].pending));
        added.iter().for_each(|number| self.tags[*number as usize].pending = NO_ROW);
        numbers
    }

    /// The number of each of these rows, or [`NO_ROW`] for one that it does not have.
    pub fn find(&self, rows: &Columns) -> Vec<u32> {
        let find = |(row, hash)| {
            let is_it = |number: &u32| rows.same(row, &self.rows, *number as usize);
            self.table.find(spread(hash), is_it).copied().unwrap_or(NO_ROW)
        };
        hashes(rows).map(find).collect()
    }

    /// Removes the row with this number, unless that has been done.
    #[inline]
    pub fn remove(&mut self, number: u32) {
        let Some(tag) = self.tags.get(number as usize) else { return };
        if let Ok(entry) = self.table.find_entry(spread(tag.hash), |own| *own == number) {
            entry.remove();
            self.free.push(number);
        }
    }

    /// Removes all rows. Numbers then begin at 0 again.
    pub fn clear(&mut self) {
        self.rows = Columns::new(self.rows.width());
        self.tags.clear();
        self.table.clear();
        self.free.clear();
    }

    /// The bytes of the rows that it has.
    pub fn memory(&self) -> usize {
        (self.rows.memory() / self.rows.len().max(1) + 2 * size_of::<u64>()) * self.len()
    }
}
