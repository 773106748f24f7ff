//! The state of a GROUP BY: a number for each key, and each aggregate's state for each number.

use crate::operator::{ENOUGH, Overflow};
use crate::selector::Projector;
use eywa_model::{
    Accumulators, Aggregate, Cells, Columns, Expr, Function, Goes, RowSet, Value, Vector,
};
use std::ops::Range;

pub(crate) struct Groups {
    keys: RowSet,
    aggregates: Vec<Aggregate>,
    goes: Goes,
    arguments: Vec<Projector>,
    states: Vec<Box<dyn Accumulators>>,
}

/// Rows that are ready to be added.
pub(crate) struct Grouped {
    /// The group of each row.
    pub groups: Vec<u32>,
    arguments: Vec<Columns>,
}

impl Groups {
    pub fn new(key_width: usize, aggregates: &[Aggregate], goes: Goes) -> Self {
        Self {
            keys: RowSet::new(key_width),
            aggregates: aggregates.to_vec(),
            goes,
            arguments: aggregates
                .iter()
                .map(|aggregate| Projector::new(&aggregate.arguments))
                .collect(),
            states: aggregates.iter().map(|aggregate| aggregate.accumulators(goes)).collect(),
        }
    }

    /// Finds or makes the groups with these keys.
    pub fn number(&mut self, keys: &Columns) -> Vec<u32> {
        self.keys.intern(keys)
    }

    /// Finds the groups of some of the `rows`, or of all. `keys` are those of just these.
    pub fn prepare(&mut self, keys: &Columns, rows: &Columns, kept: Option<&[u32]>) -> Grouped {
        let arguments =
            self.arguments.iter_mut().map(|arguments| arguments.apply_to(rows, kept, &[]));
        Grouped { arguments: arguments.collect(), groups: self.keys.intern(keys) }
    }

    /// A weighted sum stands for the rows of a join, and fails as that would where they are too many.
    pub fn check_weights(&self, rows: &Grouped) -> Result<(), Overflow> {
        let overflows = |(aggregate, arguments): (&Aggregate, &Columns)| {
            matches!(*aggregate.arguments, [Expr::Call(Function::Weighted, _)])
                && (0..arguments.len()).any(|row| arguments.vectors()[0].is_null(row))
        };
        if self.aggregates.iter().zip(&rows.arguments).any(overflows) {
            Err(Overflow)
        } else {
            Ok(())
        }
    }

    #[inline]
    pub fn add(&mut self, rows: &Grouped, counts: &[i64], range: Range<usize>) {
        for (state, arguments) in self.states.iter_mut().zip(&rows.arguments) {
            state.update(&rows.groups, arguments, counts, range.clone());
        }
    }

    /// Adds all the rows that its groups will get. An aggregate for which there is a set in `seen`
    /// takes each value of a group once.
    fn add_all(&mut self, rows: &Grouped, counts: &[i64], seen: &mut [Option<RowSet>]) {
        let all = 0..counts.len();
        for ((state, arguments), seen) in self.states.iter_mut().zip(&rows.arguments).zip(seen) {
            let Some(seen) = seen else {
                state.update(&rows.groups, arguments, counts, all.clone());
                continue;
            };
            let groups = Cells::Int(rows.groups.iter().map(|group| i64::from(*group)).collect());
            let groups = Columns::from_vectors(counts.len(), [Vector::from(groups)]);
            let firsts = seen.firsts(&groups.beside(arguments.clone()));
            let groups: Vec<_> = firsts.iter().map(|row| rows.groups[*row as usize]).collect();
            state.update(
                &groups,
                &arguments.take(&firsts),
                &vec![1; firsts.len()],
                0..firsts.len(),
            );
        }
    }

    /// The keys of each group, which it forgets. It can then give only their results.
    fn take_keys(&mut self) -> Columns {
        let keys = self.keys.rows().clone();
        self.keys.clear();
        keys
    }

    /// The keys of each group, under its number.
    pub fn keys(&self) -> &Columns {
        self.keys.rows()
    }

    #[inline]
    pub fn result(&mut self, aggregate: usize, group: u32) -> Value {
        self.states[aggregate].finish(group)
    }

    /// One column for each aggregate.
    pub fn results(&mut self, groups: &[u32]) -> Columns {
        Columns::from_vectors(
            groups.len(),
            self.states.iter_mut().map(|state| state.finish_all(groups)),
        )
    }

    /// Removes some groups, and gives so many of their leading `keys` with their results.
    pub fn close(&mut self, groups: &[u32], keys: usize) -> Columns {
        if groups.len() < self.len() {
            let rows = self.keys().project(0..keys).take(groups).beside(self.results(groups));
            self.remove(groups);
            return rows;
        }
        // There may be millions, so what finds their keys goes before their results come.
        let keys = self.take_keys().project(0..keys).pick(groups);
        let rows = keys.beside(self.results(groups));
        self.clear(self.keys().width());
        rows
    }

    /// The results of all the groups that these rows make, after which it has no groups. `seen` is
    /// as for [`add_all`](Self::add_all).
    pub fn sum_up(
        &mut self,
        rows: &Grouped,
        counts: &[i64],
        seen: &mut [Option<RowSet>],
    ) -> Columns {
        let (len, width) = (self.len(), self.keys().width());
        let mut sum_up = |own: &mut Self, rows: &Grouped, counts: &[i64], len: usize| {
            own.keys.clear();
            own.add_all(rows, counts, seen);
            let results = own.results(&Vec::from_iter(0..len as u32));
            own.clear(width);
            results
        };
        // The partials of a tumbling window are a group each. Their states need not exist together.
        if len <= ENOUGH || !rows.groups.iter().copied().eq(0..len as u32) {
            return sum_up(self, rows, counts, len);
        }
        let mut all = Columns::new(self.states.len());
        for piece in (0..len).step_by(ENOUGH).map(|start| start..len.min(start + ENOUGH)) {
            let arguments = rows.arguments.iter().map(|own| own.slice(piece.clone())).collect();
            let part = Grouped { groups: Vec::from_iter(0..piece.len() as u32), arguments };
            all.append(&sum_up(self, &part, &counts[piece.clone()], piece.len()));
        }
        all
    }

    pub fn remove(&mut self, groups: &[u32]) {
        if groups.len() == self.keys.len() {
            return self.clear(self.keys().width());
        }
        for group in groups {
            self.keys.remove(*group);
            self.states.iter_mut().for_each(|state| state.reset(*group));
        }
    }

    /// Forgets all groups. The next ones have keys of this width, and are numbered from 0.
    pub fn clear(&mut self, key_width: usize) {
        if self.keys().width() == key_width {
            self.keys.clear();
        } else {
            self.keys = RowSet::new(key_width);
        }
        self.states =
            self.aggregates.iter().map(|aggregate| aggregate.accumulators(self.goes)).collect();
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn memory(&self) -> usize {
        self.keys.memory() + self.states.iter().map(|state| state.memory()).sum::<usize>()
    }
}
