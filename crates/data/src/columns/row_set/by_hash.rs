//! Finds the rows of a set in a hash table.

use super::{RowNumbers, hashes, set};
use crate::{Columns, NO_ROW};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

#[derive(Clone, Default)]
pub(super) struct ByHash {
    /// By number.
    tags: Vec<Tag>,
    table: HashTable<u32>,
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

impl ByHash {
    /// For a set that has these rows already.
    pub fn of(own: &Columns, numbers: &RowNumbers) -> Self {
        let tags =
            hashes(own).take(numbers.next as usize).map(|hash| Tag { hash, pending: NO_ROW });
        let (tags, mut table) = (Vec::from_iter(tags), HashTable::new());
        let hash = |number: &u32| spread(tags[*number as usize].hash);
        for number in numbers.in_use() {
            table.insert_unique(hash(&number), number, hash);
        }
        Self { tags, table }
    }

    pub fn intern(
        &mut self,
        rows: &Columns,
        own: &mut Columns,
        numbers: &mut RowNumbers,
    ) -> Vec<u32> {
        // New rows are copied in by column afterwards. Until then they are compared where they are.
        let (mut added, mut found) = (Vec::new(), Vec::with_capacity(rows.len()));
        for (row, hash) in hashes(rows).enumerate() {
            let tags = &self.tags;
            let is_it = |number: &u32| match tags[*number as usize] {
                tag if tag.hash != hash => false,
                Tag { pending: NO_ROW, .. } => rows.same(row, own, *number as usize),
                Tag { pending, .. } => rows.same(row, rows, pending as usize),
            };
            let entry =
                self.table.entry(spread(hash), is_it, |number| spread(tags[*number as usize].hash));
            found.push(match entry {
                Entry::Occupied(entry) => *entry.get(),
                Entry::Vacant(entry) => {
                    let number = numbers.take();
                    set(&mut self.tags, number, Tag { hash, pending: row as u32 });
                    added.push(number);
                    *entry.insert(number).get()
                }
            });
        }
        own.put(&added, rows, added.iter().map(|number| self.tags[*number as usize].pending));
        added.iter().for_each(|number| self.tags[*number as usize].pending = NO_ROW);
        found
    }

    pub fn find(&self, rows: &Columns, own: &Columns) -> Vec<u32> {
        let find = |(row, hash)| {
            let is_it = |number: &u32| rows.same(row, own, *number as usize);
            self.table.find(spread(hash), is_it).copied().unwrap_or(NO_ROW)
        };
        hashes(rows).enumerate().map(find).collect()
    }

    /// Returns whether it had that row.
    #[inline]
    pub fn remove(&mut self, number: u32) -> bool {
        let Some(tag) = self.tags.get(number as usize) else { return false };
        let entry = self.table.find_entry(spread(tag.hash), |own| *own == number);
        entry.map(|entry| entry.remove()).is_ok()
    }

    pub fn clear(&mut self) {
        self.tags.clear();
        self.table.clear();
    }
}
