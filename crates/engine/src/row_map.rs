//! A hash map from rows of one width, which keeps all cells in one allocation.

use eywa_model::{Changes, Value};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::{BuildHasher, Hash, Hasher};

/// An entry's number. It is stable until the entry is removed, and is then used again.
pub(crate) type Slot = u32;

pub(crate) struct RowMap<T> {
    width: usize,
    table: HashTable<Slot>,
    cells: Vec<Value>,
    entries: Vec<(u64, T)>,
    free: Vec<Slot>,
    hasher: RandomState,
    /// The bytes of the keys in use.
    key_memory: usize,
}

impl<T: Default> RowMap<T> {
    pub fn new(width: usize) -> Self {
        Self {
            width,
            table: HashTable::new(),
            cells: Vec::new(),
            entries: Vec::new(),
            free: Vec::new(),
            hasher: RandomState::default(),
            key_memory: 0,
        }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    #[inline]
    fn hash(&self, key: &[Value]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        key.iter().for_each(|cell| cell.hash(&mut hasher));
        hasher.finish()
    }

    /// The slot of `key`, and whether it had to be made, with a default value.
    #[inline]
    pub fn entry(&mut self, key: &[Value]) -> (Slot, bool) {
        let hash = self.hash(key);
        match self.table.find(hash, |slot| self.key(*slot) == key) {
            Some(slot) => (*slot, false),
            None => (self.insert(hash, key), true),
        }
    }

    fn insert(&mut self, hash: u64, key: &[Value]) -> Slot {
        let slot = if let Some(slot) = self.free.pop() {
            self.cells[slot as usize * self.width..][..self.width].clone_from_slice(key);
            self.entries[slot as usize].0 = hash;
            slot
        } else {
            self.cells.extend_from_slice(key);
            self.entries.push((hash, T::default()));
            (self.entries.len() - 1) as Slot
        };
        self.key_memory += key.iter().map(Value::memory).sum::<usize>();
        self.table.insert_unique(hash, slot, |slot| self.entries[*slot as usize].0);
        slot
    }

    #[inline]
    pub fn remove(&mut self, slot: Slot) -> T {
        let (hash, value) = std::mem::take(&mut self.entries[slot as usize]);
        if let Ok(entry) = self.table.find_entry(hash, |own| *own == slot) {
            entry.remove();
        }
        for cell in &mut self.cells[slot as usize * self.width..][..self.width] {
            self.key_memory -= std::mem::take(cell).memory();
        }
        self.free.push(slot);
        value
    }

    #[inline]
    pub fn key(&self, slot: Slot) -> &[Value] {
        &self.cells[slot as usize * self.width..][..self.width]
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> &T {
        &self.entries[slot as usize].1
    }

    #[inline]
    pub fn get_mut(&mut self, slot: Slot) -> &mut T {
        &mut self.entries[slot as usize].1
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&[Value], &T)> + Clone {
        self.table.iter().map(|slot| (self.key(*slot), self.get(*slot)))
    }

    /// Empties the map in time that follows its contents, not what it once held.
    pub fn clear(&mut self) {
        if self.table.capacity() > 8 * self.entries.len().max(8) {
            *self = Self::new(self.width);
        }
        self.table.clear();
        self.cells.clear();
        self.entries.clear();
        self.free.clear();
        self.key_memory = 0;
    }

    /// Without what the values point to.
    pub fn memory(&self) -> usize {
        self.key_memory + self.len() * (size_of::<(u64, T)>() + 2 * size_of::<Slot>())
    }
}

/// Rows with their counts, none of which is zero.
pub(crate) type Bag = RowMap<i64>;

impl Bag {
    /// Returns the count before.
    #[inline]
    pub fn add(&mut self, row: &[Value], count: i64) -> i64 {
        let (slot, _) = self.entry(row);
        let before = *self.get(slot);
        *self.get_mut(slot) = before.saturating_add(count);
        if *self.get(slot) == 0 {
            self.remove(slot);
        }
        before
    }

    pub fn add_all(&mut self, changes: &Changes, sign: i64) {
        for (row, count) in changes.iter() {
            self.add(row, count.saturating_mul(sign));
        }
    }

    pub fn to_changes(&self) -> Changes {
        let mut changes = Changes::new(self.width);
        self.iter().for_each(|(row, count)| changes.push_slice(row, *count));
        changes
    }
}
