//! Rows by their key, built once and then only read.

use crate::selector::Projector;
use crate::updates::Updates;
use eywa_model::{Cells, Changes, Columns, Dictionary, Expr, NO_ROW, RowSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(crate) struct Index {
    pub(super) rows: Changes,
    keys: RowSet,
    /// The rows' numbers, those of each key side by side, and where those of each key begin.
    /// There are no `starts` where each key has one row.
    order: Vec<u32>,
    starts: Vec<u32>,
    /// Tells it from all other indexes.
    pub(super) serial: u64,
}

/// What an index has for each code of a dictionary, so that a name is hashed and compared only once.
#[derive(Default)]
pub(super) struct KeysByCode {
    of: Option<(u64, Dictionary)>,
    keys: Vec<u32>,
}

/// An index of static rows, which every join with the same key reads.
pub(crate) struct SharedIndex {
    keys: Projector,
    pub current: Index,
    /// What it was before a change in the slice in hand.
    pub previous: Option<Index>,
}

impl Index {
    /// No count of the `rows` is negative.
    pub fn new(rows: Changes, keys: &Columns) -> Self {
        let mut set = RowSet::new(keys.width());
        let groups = set.intern(keys);
        let (order, starts) = if set.len() == groups.len() {
            (groups, Vec::new())
        } else {
            by_group(groups, set.len())
        };
        static BUILT: AtomicU64 = AtomicU64::new(0);
        Self { rows, keys: set, order, starts, serial: BUILT.fetch_add(1, Relaxed) }
    }

    /// A number for each of these keys, for [`matches`](Self::matches).
    pub(super) fn find(&self, keys: &Columns) -> Vec<u32> {
        self.keys.find(keys)
    }

    #[inline]
    pub(super) fn matches(&self, key: u32) -> &[u32] {
        if self.starts.is_empty() {
            return self.order.get(key as usize).map_or(&[], std::slice::from_ref);
        }
        match self.starts.get(key as usize..) {
            Some([start, end, ..]) => &self.order[*start as usize..*end as usize],
            _ => &[],
        }
    }
}

/// The rows of each of so many groups side by side, and where those of each group begin.
fn by_group(groups: Vec<u32>, len: usize) -> (Vec<u32>, Vec<u32>) {
    let mut starts = vec![0; len + 1];
    groups.iter().for_each(|group| starts[*group as usize] += 1);
    // Each entry first becomes its group's end, and is then counted down to the beginning.
    (1..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
    let mut order = vec![0; groups.len()];
    for (row, group) in groups.into_iter().enumerate().rev() {
        starts[group as usize] -= 1;
        order[starts[group as usize] as usize] = row as u32;
    }
    (order, starts)
}

impl KeysByCode {
    /// The same as [`Index::find`].
    pub fn find(&mut self, index: &Index, keys: &Columns) -> Vec<u32> {
        const UNKNOWN: u32 = NO_ROW - 1;
        let (dictionary, codes) = match keys.vectors() {
            // A few rows do not pay for a table as long as their dictionary.
            [key]
                if key.len() >= 64
                    && let Cells::Coded(dictionary, codes) = key.cells()
                    && !index.keys.is_coded_by(dictionary) =>
            {
                (dictionary, codes)
            }
            _ => return index.find(keys),
        };
        if !self
            .of
            .as_ref()
            .is_some_and(|(serial, own)| *serial == index.serial && own.is(dictionary))
        {
            *self = Self { of: Some((index.serial, dictionary.clone())), keys: Vec::new() };
        }
        self.keys.resize(dictionary.codes(), UNKNOWN);
        let known = |code: &u32| self.keys.get(*code as usize).copied().unwrap_or(UNKNOWN);
        let mut found: Vec<_> = codes.iter().map(known).collect();
        let new: Vec<_> =
            (0..).zip(&found).filter(|(_, key)| **key == UNKNOWN).map(|(row, _)| row).collect();
        for (row, key) in new.iter().zip(index.find(&keys.take(&new))) {
            found[*row as usize] = key;
            if let Some(known) = self.keys.get_mut(codes[*row as usize] as usize) {
                *known = key;
            }
        }
        found
    }
}

impl SharedIndex {
    pub fn new(width: usize, keys: &[Expr]) -> Self {
        let current = Index::new(Changes::new(width), &Columns::new(keys.len()));
        Self { keys: Projector::new(keys), current, previous: None }
    }

    /// Builds it anew. Static rows seldom change, and this form is the smallest and the quickest.
    pub fn change(&mut self, changes: &Updates) {
        let mut rows = self.current.rows.clone();
        rows.rows.append(&changes.rows);
        rows.counts.extend(&changes.counts);
        if changes.counts.iter().any(|count| *count < 0) {
            rows = rows.consolidated();
        }
        let keys = self.keys.apply(&rows.rows);
        self.previous = Some(std::mem::replace(&mut self.current, Index::new(rows, &keys)));
    }

    pub fn memory(&self) -> usize {
        let Index { rows, keys, order, starts, .. } = &self.current;
        rows.memory() + keys.memory() + (order.len() + starts.len()) * size_of::<u32>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use eywa_model::{Value, Vector};

    #[test]
    fn keys_by_code_follow_a_new_index_and_a_new_dictionary() {
        let names =
            |names: &[&str]| names.iter().map(|name| Value::string(name)).collect::<Vector>();
        let index = |keys: &[&str]| {
            let rows = Columns::from_vectors(keys.len(), [names(keys)]);
            Index::new(rows.clone().into(), &rows)
        };
        let probes = |entries: [&str; 2]| {
            let dictionary = Dictionary::new();
            let codes = entries.map(|name| dictionary.push(Value::string(name))).repeat(50);
            Columns::from_vectors(100, [Vector::from(Cells::Coded(dictionary, codes))])
        };
        let (mut by_code, ab, ba) = (KeysByCode::default(), probes(["a", "b"]), probes(["b", "a"]));
        let (old, new) = (index(&["a"]), index(&["b", "a"]));
        assert_eq!(by_code.find(&old, &ab), [0, NO_ROW].repeat(50));
        assert_eq!(by_code.find(&old, &ab), [0, NO_ROW].repeat(50));
        assert_eq!(by_code.find(&new, &ab), [1, 0].repeat(50));
        assert_eq!(by_code.find(&new, &ba), [0, 1].repeat(50));
    }
}
