//! ORDER BY with OFFSET and LIMIT, kept up to date.
//!
//! The rows are kept in order, in three parts: those that are skipped, those that are shown, and the
//! rest. A change moves at most a few rows across the two borders, however large the parts are.
//! Where no row ever goes, the rest can never be shown, and is not kept.

use super::{Operator, Slice, Stepped};
use crate::order::RowOrder;
use crate::updates::{Instant, Updates};
use eywa_model::{Goes, Top, Value};
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

const SKIPPED: usize = 0;
const SHOWN: usize = 1;
const REST: usize = 2;

pub(crate) struct Ranking {
    top: Top,
    order: RowOrder,
    width: usize,
    keeps_rest: bool,
    /// Those of the `key` in hand. With `per`, the parts of all other keys wait in `others`.
    parts: [RankedPart; 3],
    key: Vec<Value>,
    others: HashMap<Vec<Value>, [RankedPart; 3]>,
    /// How many different rows there are in `others`.
    in_others: usize,
    /// With `distinct`, all rows of each kind. Only the first of each is in the parts.
    kinds: HashMap<Vec<Value>, RankedPart>,
    /// How many different rows there are in `kinds`.
    in_kinds: usize,
    /// The bytes of the last row, which stands for all.
    row_bytes: usize,
}

/// A row's sort keys, and then its cells.
type RankedRow = Arc<[Directed]>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Directed {
    Ascending(Value),
    Descending(Reverse<Value>),
}

#[derive(Default)]
struct RankedPart {
    rows: BTreeMap<RankedRow, u64>,
    /// The sum of their counts.
    size: u64,
}

impl Directed {
    fn value(&self) -> &Value {
        match self {
            Self::Ascending(value) | Self::Descending(Reverse(value)) => value,
        }
    }
}

impl RankedPart {
    fn add(&mut self, row: RankedRow, count: u64) {
        *self.rows.entry(row).or_default() += count;
        self.size += count;
    }

    /// Takes away up to `count` copies of a row, and gives how many there were.
    fn remove(&mut self, row: RankedRow, count: u64) -> u64 {
        let Entry::Occupied(mut entry) = self.rows.entry(row) else { return 0 };
        let removed = count.min(*entry.get());
        *entry.get_mut() -= removed;
        if *entry.get() == 0 {
            entry.remove();
        }
        self.size -= removed;
        removed
    }

    fn first(&self) -> Option<RankedRow> {
        self.rows.keys().next().cloned()
    }

    fn last(&self) -> Option<&RankedRow> {
        self.rows.keys().next_back()
    }
}

fn different_rows(parts: &[RankedPart; 3]) -> usize {
    parts.iter().map(|part| part.rows.len()).sum()
}

impl Ranking {
    pub fn new(width: usize, top: &Top, goes: Goes) -> Self {
        let (parts, key, others, kinds) = Default::default();
        Self {
            top: top.clone(),
            order: RowOrder::new(&top.order),
            width,
            // With `distinct`, a row gives way to a better one of its kind.
            keeps_rest: goes != Goes::Never || top.distinct.is_some(),
            parts,
            key,
            others,
            in_others: 0,
            kinds,
            in_kinds: 0,
            row_bytes: 0,
        }
    }

    /// Puts the parts of another key in hand.
    fn turn_to(&mut self, key: Vec<Value>, at: Instant, out: &mut Updates) {
        self.balance(at, out);
        let next = self.others.remove(&key).unwrap_or_default();
        self.in_others -= different_rows(&next);
        let (key, parts) =
            (std::mem::replace(&mut self.key, key), std::mem::replace(&mut self.parts, next));
        self.in_others += different_rows(&parts);
        if different_rows(&parts) > 0 {
            self.others.insert(key, parts);
        }
    }

    fn give(&self, row: &RankedRow, count: i64, at: Instant, out: &mut Updates) {
        out.push(row[self.top.order.len()..].iter().map(|cell| cell.value().clone()), count, at);
    }

    fn take(&mut self, row: RankedRow, count: i64, at: Instant, out: &mut Updates) {
        let Some(columns) = self.top.distinct else { return self.rank(row, count, at, out) };
        let kind: Vec<_> = row[self.top.order.len()..][..columns]
            .iter()
            .map(|cell| cell.value().clone())
            .collect();
        let rows = self.kinds.entry(kind.clone()).or_default();
        let (before, different) = (rows.first(), rows.rows.len());
        match count > 0 {
            true => rows.add(row, count.unsigned_abs()),
            false => _ = rows.remove(row, count.unsigned_abs()),
        }
        let after = rows.first();
        self.in_kinds = self.in_kinds + rows.rows.len() - different;
        if after.is_none() {
            self.kinds.remove(&kind);
        }
        if before != after {
            before.into_iter().for_each(|row| self.rank(row, -1, at, out));
            after.into_iter().for_each(|row| self.rank(row, 1, at, out));
        }
    }

    fn rank(&mut self, row: RankedRow, count: i64, at: Instant, out: &mut Updates) {
        let reaches = |part: &RankedPart| part.last().is_some_and(|last| row <= *last);
        let first = self.parts[..REST].iter().position(reaches).unwrap_or(REST);
        if count > 0 {
            if first == SHOWN {
                self.give(&row, count, at, out);
            }
            return self.parts[first].add(row, count.unsigned_abs());
        }
        // The copies of one row may lie on both sides of a border.
        let mut left = count.unsigned_abs();
        for part in first..=REST {
            let removed = if left > 0 { self.parts[part].remove(row.clone(), left) } else { 0 };
            if part == SHOWN && removed > 0 {
                self.give(&row, -removed.cast_signed(), at, out);
            }
            left -= removed;
        }
    }

    /// Moves rows across the borders until the first two parts have their sizes, or no more rows.
    fn balance(&mut self, at: Instant, out: &mut Updates) {
        for (part, size) in
            [(SKIPPED, self.top.offset), (SHOWN, self.top.limit.unwrap_or(u64::MAX))]
        {
            loop {
                let own = self.parts[part].size;
                let (from, to, row) = match own.cmp(&size) {
                    std::cmp::Ordering::Equal => break,
                    std::cmp::Ordering::Greater => {
                        (part, part + 1, self.parts[part].last().cloned())
                    }
                    std::cmp::Ordering::Less => {
                        let from = if self.parts[part + 1].size > 0 { part + 1 } else { REST };
                        (from, part, self.parts[from].first())
                    }
                };
                let Some(row) = row else { break };
                let moved = self.parts[from].remove(row.clone(), own.abs_diff(size));
                if from == SHOWN || to == SHOWN {
                    self.give(
                        &row,
                        if to == SHOWN { moved.cast_signed() } else { -moved.cast_signed() },
                        at,
                        out,
                    );
                }
                self.parts[to].add(row, moved);
            }
        }
        if !self.keeps_rest {
            self.parts[REST] = RankedPart::default();
        }
    }
}

impl Operator for Ranking {
    fn step(&mut self, inputs: &[&Updates], _: &mut Slice<'_>) -> Stepped {
        let (input, mut out) = (inputs[0], Updates::new(self.width));
        let keys = self.order.keys(&input.rows);
        for (at, rows) in input.instants() {
            for row in rows {
                let key = || input.rows.cells(row).take(self.top.per);
                if !key().eq(self.key.iter().cloned()) {
                    self.turn_to(key().collect(), at, &mut out);
                }
                // Keys of different types meet in the tree, so each has to be in its levelled form.
                let directed =
                    keys.cells(row).zip(&self.top.order).map(|(key, by)| match by.descending {
                        true => Directed::Descending(Reverse(key.sort_key())),
                        false => Directed::Ascending(key.sort_key()),
                    });
                let ranked: RankedRow =
                    directed.chain(input.rows.cells(row).map(Directed::Ascending)).collect();
                self.row_bytes = ranked.iter().map(|cell| cell.value().memory()).sum::<usize>()
                    + size_of::<(RankedRow, u64)>();
                self.take(ranked, input.counts[row], at, &mut out);
            }
            self.balance(at, &mut out);
        }
        Ok(out)
    }

    fn memory(&self) -> usize {
        (different_rows(&self.parts) + self.in_others + self.in_kinds) * self.row_bytes
    }
}
