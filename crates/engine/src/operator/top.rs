//! ORDER BY with OFFSET and LIMIT. All rows are kept in order, and the first few are read off.

use crate::row_map::Bag;
use eywa_model::{Changes, SortKey, Time, Top, Value};
use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

pub(crate) struct Ranking {
    top: Top,
    rows: BTreeMap<Ranked, i64>,
    given: Changes,
    difference: Bag,
    memory: usize,
}

/// A row after its sort keys.
type Ranked = (Box<[Directed]>, Box<[Value]>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Directed {
    Ascending(Value),
    Descending(Reverse<Value>),
}

fn directed(key: &SortKey, row: &[Value]) -> Directed {
    let value = key.expr.eval(row, Time::default()).sort_key();
    if key.descending { Directed::Descending(Reverse(value)) } else { Directed::Ascending(value) }
}

/// By the sort keys, and then by term order.
pub(crate) fn compare_rows(order: &[SortKey], a: &[Value], b: &[Value]) -> Ordering {
    let keys = |row| order.iter().map(move |key| directed(key, row));
    keys(a).cmp(keys(b)).then_with(|| a.cmp(b))
}

impl Ranking {
    pub fn new(width: usize, top: &Top) -> Self {
        let (given, difference) = (Changes::new(width), Bag::new(width));
        Self { top: top.clone(), rows: BTreeMap::new(), given, difference, memory: 0 }
    }

    pub fn step(&mut self, input: &Changes, out: &mut Changes) {
        for (row, count) in input.iter() {
            self.add(row, count);
        }
        self.difference.add_all(&self.given, -1);
        self.read_off();
        self.difference.add_all(&self.given, 1);
        self.difference.iter().for_each(|(row, count)| out.push_slice(row, *count));
        self.difference.clear();
    }

    fn add(&mut self, row: &[Value], count: i64) {
        let keys: Box<[_]> = self.top.order.iter().map(|key| directed(key, row)).collect();
        let cells: usize = row.iter().map(Value::memory).sum();
        let memory = cells + size_of_val(&*keys) + size_of::<(Ranked, i64)>();
        match self.rows.entry((keys, row.into())) {
            Entry::Vacant(entry) => {
                entry.insert(count);
                self.memory += memory;
            }
            Entry::Occupied(entry) if entry.get().saturating_add(count) == 0 => {
                entry.remove();
                self.memory -= memory;
            }
            Entry::Occupied(mut entry) => *entry.get_mut() = entry.get().saturating_add(count),
        }
    }

    fn read_off(&mut self) {
        self.given.clear();
        let (mut skip, mut wanted) = (self.top.offset, self.top.limit.unwrap_or(u64::MAX));
        let mut seen = foldhash::HashSet::default();
        for ((_, row), count) in &self.rows {
            if wanted == 0 {
                break;
            }
            let count = match self.top.distinct {
                Some(columns) => seen.insert(&row[..columns]).into(),
                None => u64::try_from(*count).unwrap_or(0),
            };
            let taken = count.saturating_sub(skip).min(wanted);
            skip = skip.saturating_sub(count);
            wanted -= taken;
            if taken > 0 {
                self.given.push_slice(row, taken as i64);
            }
        }
    }

    pub fn memory(&self) -> usize {
        self.memory
    }
}
