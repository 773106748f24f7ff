//! GROUP BY.

use super::batch::keys_by_instant;
use super::{ENOUGH, Operator, Slice, Stepped};
use crate::groups::Groups;
use crate::selector::Projector;
use crate::updates::{Instant, Picks, Updates};
use eywa_model::{Aggregate, Columns, Expr, Goes, RowSet, Time, Value, Vector};

/// Looks only at the groups that an instant touches.
pub(crate) struct IncrementalAggregation {
    keys: Projector,
    groups: Groups,
    states: Vec<GroupState>,
    /// For each group, the results that were given last.
    given: Vec<Value>,
    /// The bytes of their text.
    text: usize,
    /// Tests that a group must pass to be given, and the costly aggregates, which they do not read.
    having: Vec<Expr>,
    is_costly: Vec<bool>,
    results: Vec<Value>,
}

#[derive(Clone, Copy, Default)]
struct GroupState {
    rows: i64,
    is_given: bool,
    is_touched: bool,
}

/// The changes of one call, with the groups' numbers in place of their keys.
struct GroupChanges {
    groups: Picks,
    results: Vec<Vector>,
    /// The bytes of the new results' text.
    text: usize,
}

/// With no keys, its second input is the ticks, at each of which there is a group.
pub(crate) struct BatchAggregation {
    keys: Projector,
    groups: Groups,
    /// A set for each DISTINCT aggregate, which `groups` then knows as a plain one.
    seen: Vec<Option<RowSet>>,
}

impl IncrementalAggregation {
    pub fn new(keys: &[Expr], aggregates: &[Aggregate], having: &[Expr], goes: Goes) -> Self {
        Self {
            keys: Projector::new(keys),
            groups: Groups::new(keys.len(), aggregates, goes),
            states: Vec::new(),
            given: Vec::new(),
            text: 0,
            having: having.to_vec(),
            is_costly: aggregates.iter().map(|aggregate| aggregate.function.is_costly()).collect(),
            results: Vec::new(),
        }
    }

    fn make_room(&mut self) {
        let groups = self.groups.keys().len();
        self.states.resize(groups, GroupState::default());
        self.given.resize(groups * self.is_costly.len(), Value::Null);
    }

    fn passes(&mut self, group: u32) -> bool {
        let mut row = self.groups.keys().row(group as usize);
        for (aggregate, is_costly) in self.is_costly.iter().enumerate() {
            row.push(if *is_costly { Value::Null } else { self.groups.result(aggregate, group) });
        }
        self.having.iter().all(|test| test.holds(&row, Time::default()))
    }

    /// Replaces the group's row in the output, if it differs.
    #[inline]
    fn settle(&mut self, group: u32, at: Instant, out: &mut GroupChanges) {
        let GroupState { rows, is_given: was_given, .. } = self.states[group as usize];
        let is_given =
            (rows != 0 || self.keys.width() == 0) && (self.having.is_empty() || self.passes(group));
        self.states[group as usize] = GroupState { rows, is_given, is_touched: false };
        let count = self.is_costly.len();
        self.results.clear();
        if is_given {
            self.results.extend((0..count).map(|aggregate| self.groups.result(aggregate, group)));
        }
        let given = &mut self.given[group as usize * count..][..count];
        if is_given == was_given && (!is_given || *given == *self.results) {
            return;
        }
        if was_given {
            out.groups.push(group, -1, at);
            for (column, old) in out.results.iter_mut().zip(given.iter_mut()) {
                self.text -= old.memory() - size_of::<Value>();
                column.push(std::mem::take(old));
            }
        }
        if is_given {
            out.groups.push(group, 1, at);
            for ((column, kept), new) in
                out.results.iter_mut().zip(given).zip(self.results.drain(..))
            {
                let text = new.memory() - size_of::<Value>();
                (self.text, out.text) = (self.text + text, out.text + text);
                column.push(new.clone());
                *kept = new;
            }
        }
    }
}

impl Operator for IncrementalAggregation {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let input = inputs[0];
        let mut out = GroupChanges {
            groups: Picks::default(),
            results: vec![Vector::default(); self.is_costly.len()],
            text: 0,
        };
        if self.keys.width() == 0 && self.states.is_empty() {
            self.groups.number(&Updates::marking(vec![slice.from]).rows);
            self.make_room();
            if input.at.first() != Some(&slice.from) {
                self.settle(0, slice.from, &mut out);
            }
        }
        let grouped = self.groups.prepare(&self.keys.apply(&input.rows), &input.rows, None);
        self.groups.check_weights(&grouped)?;
        self.make_room();
        let mut touched = Vec::new();
        for (at, rows) in input.instants() {
            // Each instant can give a long text anew.
            if out.text > ENOUGH * 128 {
                slice.until = at;
                break;
            }
            self.groups.add(&grouped, &input.counts, rows.clone());
            for row in rows {
                let state = &mut self.states[grouped.groups[row] as usize];
                state.rows = state.rows.saturating_add(input.counts[row]);
                if !std::mem::replace(&mut state.is_touched, true) {
                    touched.push(grouped.groups[row]);
                }
            }
            touched.drain(..).for_each(|group| self.settle(group, at, &mut out));
        }
        let results = Columns::from_vectors(out.groups.len(), out.results);
        let keys = out.groups.from(self.groups.keys());
        if self.keys.width() > 0 {
            let is_empty = |group: &&u32| {
                let state = &mut self.states[**group as usize];
                state.rows == 0 && !std::mem::replace(&mut state.is_touched, true)
            };
            let empty: Vec<_> = grouped.groups.iter().filter(is_empty).copied().collect();
            empty.iter().for_each(|group| self.states[*group as usize].is_touched = false);
            self.groups.remove(&empty);
            self.make_room();
        }
        Ok(Updates { rows: keys.rows.beside(results), ..keys })
    }

    fn memory(&self) -> usize {
        let each = size_of::<GroupState>() + self.is_costly.len() * size_of::<Value>();
        self.groups.memory() + self.groups.len() * each + self.text
    }
}

impl BatchAggregation {
    pub fn new(keys: &[Expr], aggregates: &[Aggregate]) -> Self {
        let plain = aggregates.iter().map(|own| Aggregate { distinct: false, ..own.clone() });
        let is_distinct = |own: &Aggregate| own.distinct && !own.function.ignores_repeats();
        Self {
            keys: Projector::new(keys),
            groups: Groups::new(keys.len(), &plain.collect::<Vec<_>>(), Goes::Never),
            seen: aggregates.iter().map(|own| is_distinct(own).then(RowSet::default)).collect(),
        }
    }
}

impl Operator for BatchAggregation {
    fn step(&mut self, inputs: &[&Updates], _: &mut Slice<'_>) -> Stepped {
        let (input, ticks) = (inputs[0], inputs.get(1));
        let by_instant = ticks.is_some() || input.has_several_instants();
        let keys = keys_by_instant(input, self.keys.apply(&input.rows), by_instant);
        self.groups.clear(keys.width());
        if let Some(ticks) = ticks {
            self.groups.number(&ticks.time_column());
        }
        let grouped = self.groups.prepare(&keys, &input.rows, None);
        self.groups.check_weights(&grouped)?;
        let group_keys = self.groups.keys().clone();
        let results = self.groups.sum_up(&grouped, &input.counts, &mut self.seen);
        // Groups are numbered in the order in which they are first seen, and so by their instants.
        let mut at = Vec::with_capacity(results.len());
        at.extend(ticks.into_iter().flat_map(|ticks| &ticks.at));
        for (group, instant) in grouped.groups.iter().zip(&input.at) {
            if *group as usize == at.len() {
                at.push(*instant);
            }
        }
        let rows = group_keys.project(0..self.keys.width()).beside(results);
        Ok(Updates { rows, counts: vec![1; at.len()], at })
    }
}
