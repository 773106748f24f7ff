//! Rows by their key, built once and then only read.

use crate::selector::Projection;
use crate::updates::Updates;
use eywa_model::{Changes, Columns, Expr, RowSet};

pub(crate) struct Index {
    pub(super) rows: Changes,
    keys: RowSet,
    /// The rows' numbers, those of each key side by side, and where those of each key begin.
    order: Vec<u32>,
    starts: Vec<u32>,
}

/// An index of static rows, which every join with the same key reads.
pub(crate) struct SharedIndex {
    keys: Projection,
    pub current: Index,
    /// What it was before a change in the slice in hand.
    pub previous: Option<Index>,
}

impl Index {
    /// No count of the `rows` is negative.
    pub fn new(rows: Changes, keys: &Columns) -> Self {
        let mut set = RowSet::new(keys.width());
        let groups = set.intern(keys);
        let mut starts = vec![0; set.len() + 1];
        groups.iter().for_each(|group| starts[*group as usize] += 1);
        // Each entry first becomes its key's end, and is then counted down to the beginning.
        (1..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        let mut order = vec![0; groups.len()];
        for (row, group) in groups.into_iter().enumerate().rev() {
            starts[group as usize] -= 1;
            order[starts[group as usize] as usize] = row as u32;
        }
        Self { rows, keys: set, order, starts }
    }

    /// A number for each of these keys, for [`matches`](Self::matches).
    pub(super) fn find(&self, keys: &Columns) -> Vec<u32> {
        self.keys.find(keys)
    }

    #[inline]
    pub(super) fn matches(&self, key: u32) -> &[u32] {
        match self.starts.get(key as usize..) {
            Some([start, end, ..]) => &self.order[*start as usize..*end as usize],
            _ => &[],
        }
    }
}

impl SharedIndex {
    pub fn new(width: usize, keys: &[Expr]) -> Self {
        let current = Index::new(Changes::new(width), &Columns::new(keys.len()));
        Self { keys: Projection::new(keys), current, previous: None }
    }

    /// Builds it anew. Static rows seldom change, and this form is the smallest and the quickest.
    pub fn change(&mut self, changes: &Updates) {
        let mut rows = self.current.rows.clone();
        rows.append(&changes.changes(), 1);
        if changes.counts.iter().any(|count| *count < 0) {
            rows = rows.consolidated();
        }
        let keys = self.keys.apply(&rows.rows);
        self.previous = Some(std::mem::replace(&mut self.current, Index::new(rows, &keys)));
    }

    pub fn memory(&self) -> usize {
        let Index { rows, keys, order, starts } = &self.current;
        rows.memory() + keys.memory() + (order.len() + starts.len()) * size_of::<u32>()
    }
}
