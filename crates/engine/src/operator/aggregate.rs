//! GROUP BY. Only the groups that an instant touches are looked at.

use crate::accumulator::Accumulator;
use crate::row_map::{RowMap, Slot};
use eywa_model::{Aggregate, Changes, Expr, Time, Value};

pub(crate) struct Groups {
    keys: Vec<Expr>,
    aggregates: Vec<Aggregate>,
    groups: RowMap<Group>,
    touched: Vec<Slot>,
    scratch: Vec<Value>,
    /// The bytes that the accumulators have grown by.
    grown: isize,
}

#[derive(Default)]
struct Group {
    rows: i64,
    accumulators: Box<[Accumulator]>,
    /// The results that were given last.
    given: Option<Vec<Value>>,
    touched: bool,
}

impl Groups {
    pub fn new(keys: &[Expr], aggregates: &[Aggregate]) -> Self {
        let mut groups = Self {
            keys: keys.to_vec(),
            aggregates: aggregates.to_vec(),
            groups: RowMap::new(keys.len()),
            touched: Vec::new(),
            scratch: Vec::new(),
            grown: 0,
        };
        if keys.is_empty() {
            groups.touch(&[]);
        }
        groups
    }

    #[inline]
    fn touch(&mut self, row: &[Value]) -> Slot {
        self.scratch.clear();
        self.scratch.extend(self.keys.iter().map(|key| key.eval(row, Time::default())));
        let (slot, new) = self.groups.entry(&self.scratch);
        let group = self.groups.get_mut(slot);
        if new {
            group.accumulators =
                self.aggregates.iter().map(|a| Accumulator::new(a, true)).collect();
        }
        if !std::mem::replace(&mut group.touched, true) {
            self.touched.push(slot);
        }
        slot
    }

    pub fn step(&mut self, input: &Changes, out: &mut Changes) {
        for (row, count) in input.iter() {
            let slot = self.touch(row);
            let group = self.groups.get_mut(slot);
            group.rows = group.rows.saturating_add(count);
            for (accumulator, aggregate) in group.accumulators.iter_mut().zip(&self.aggregates) {
                self.grown += accumulator.add(aggregate, row, count);
            }
        }
        while let Some(slot) = self.touched.pop() {
            self.settle(slot, out);
        }
    }

    /// Replaces the group's row in the output, if it differs.
    fn settle(&mut self, slot: Slot, out: &mut Changes) {
        let group = self.groups.get_mut(slot);
        group.touched = false;
        let exists = group.rows != 0 || self.keys.is_empty();
        self.scratch.clear();
        if exists {
            let results = group.accumulators.iter().zip(&self.aggregates);
            self.scratch
                .extend(results.map(|(state, aggregate)| state.result(&aggregate.function)));
            if group.given.as_ref() == Some(&self.scratch) {
                return;
            }
        }
        let before = group.given.take();
        if let Some(before) = &before {
            out.push(self.groups.key(slot).iter().chain(before).cloned(), -1);
        }
        if exists {
            out.push(self.groups.key(slot).iter().chain(&self.scratch).cloned(), 1);
            let results = std::mem::replace(&mut self.scratch, before.unwrap_or_default());
            self.groups.get_mut(slot).given = Some(results);
        } else {
            self.groups.remove(slot);
        }
    }

    pub fn memory(&self) -> usize {
        let each = Accumulator::base_memory(&self.aggregates);
        (self.groups.memory() + self.groups.len() * each).saturating_add_signed(self.grown)
    }
}
