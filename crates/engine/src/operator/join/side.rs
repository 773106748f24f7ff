//! The rows that one side of a [`HashJoin`](super::HashJoin) holds, in a list for each key.

use super::queue::RowQueue;
use crate::updates::Updates;
use eywa_model::{Changes, Columns, NO_ROW, RowSet};

pub(super) struct Side {
    numbering: Numbering,
    /// By the number of the row.
    pub entries: Vec<HeldRow>,
    /// By the number of the key: the row that came last, or `NO_ROW`.
    pub heads: Vec<u32>,
}

/// A side begins in order, and goes over to values for good once the queue cannot serve it.
enum Numbering {
    InOrder(RowQueue),
    ByValue(RowSet),
}

#[derive(Clone, Copy, Default)]
pub(super) struct HeldRow {
    pub count: i64,
    pub key: u32,
    previous: u32,
    pub next: u32,
}

impl Side {
    pub fn in_order(width: usize) -> Self {
        let numbering = Numbering::InOrder(RowQueue::new(width));
        Self { numbering, entries: Vec::new(), heads: Vec::new() }
    }

    pub fn by_value(width: usize) -> Self {
        let numbering = Numbering::ByValue(RowSet::new(width));
        Self { numbering, entries: Vec::new(), heads: Vec::new() }
    }

    /// Each row under its number.
    #[inline]
    pub fn rows(&self) -> &Columns {
        match &self.numbering {
            Numbering::InOrder(queue) => queue.rows(),
            Numbering::ByValue(set) => set.rows(),
        }
    }

    /// The number of each change's row, of which `coming` are those that come. The other side has
    /// `others` changes. After `None`, only [`contents`](Self::contents) is of use.
    pub fn number(&mut self, input: &Updates, coming: &[u32], others: usize) -> Option<Vec<u32>> {
        let numbers = match &mut self.numbering {
            Numbering::InOrder(queue) => queue.number(input, coming, others)?,
            Numbering::ByValue(set) => set.intern(&input.rows),
        };
        self.entries.resize(self.rows().len(), HeldRow::default());
        Some(numbers)
    }

    /// The rows that are there, and their numbers.
    pub fn contents(&self) -> (Changes, Vec<u32>) {
        let present = (0..).zip(&self.entries).filter(|(_, entry)| entry.count != 0);
        let (numbers, counts): (Vec<_>, _) = present.map(|(row, entry)| (row, entry.count)).unzip();
        (Changes { rows: self.rows().take(&numbers), counts }, numbers)
    }

    /// Changes a row's count, and gives what that was before and what it is now.
    #[inline(always)]
    pub fn add(&mut self, row: u32, count: i64) -> (i64, i64) {
        let entry = &mut self.entries[row as usize];
        let HeldRow { count: before, key, previous, next } = *entry;
        let (after, head) = (before.saturating_add(count), &mut self.heads[key as usize]);
        entry.count = after;
        if before == 0 {
            let next = std::mem::replace(head, row);
            (entry.previous, entry.next) = (NO_ROW, next);
            if let Some(next) = self.entries.get_mut(next as usize) {
                next.previous = row;
            }
        } else if after == 0 {
            *self.entries.get_mut(previous as usize).map_or(head, |entry| &mut entry.next) = next;
            if let Some(next) = self.entries.get_mut(next as usize) {
                next.previous = previous;
            }
        }
        (before, after)
    }

    /// The rows that have this key, each with its count.
    #[inline]
    pub fn with_key(&self, key: u32) -> impl Iterator<Item = (u32, i64)> {
        let mut next = self.heads[key as usize];
        std::iter::from_fn(move || {
            let entry = self.entries.get(next as usize)?;
            Some((std::mem::replace(&mut next, entry.next), entry.count))
        })
    }

    /// Frees the rows that are not there, after the first `taken` of these changes were applied.
    pub fn release(&mut self, numbers: &[u32], counts: &[i64], taken: usize) {
        match &mut self.numbering {
            Numbering::InOrder(queue) => queue.release(&counts[..taken], &counts[taken..]),
            Numbering::ByValue(set) => {
                let absent = numbers.iter().filter(|row| self.entries[**row as usize].count == 0);
                absent.for_each(|row| set.remove(*row));
                if set.is_empty() {
                    set.clear();
                }
            }
        }
    }

    pub fn memory(&self) -> usize {
        let (rows, len) = match &self.numbering {
            Numbering::InOrder(queue) => (queue.memory(), queue.len()),
            Numbering::ByValue(set) => (set.memory(), set.len()),
        };
        rows + len * size_of::<HeldRow>()
    }
}
