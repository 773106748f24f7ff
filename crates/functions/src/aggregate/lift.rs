//! Lifts an accumulator over columns and groups. The compiler makes a loop of it for each type of
//! column, in which the accumulator's own tests of a value's type fall away.

use super::{Accumulator, Accumulators};
use eywa_data::{Cells, Columns, Value, Vector};
use std::mem::ManuallyDrop;
use std::ops::Range;

/// Each group starts as `empty`, and is given the first `arity` arguments.
pub(super) fn lift<A: Accumulator>(empty: A, arity: usize) -> Box<dyn Accumulators> {
    Box::new(Lifted { empty, arity, states: Vec::new(), heap_memory: 0 })
}

struct Lifted<A> {
    empty: A,
    arity: usize,
    states: Vec<A>,
    /// The sum of [`Accumulator::memory`] over the states.
    heap_memory: usize,
}

/// Updates or retracts, as the sign of `count` says.
#[inline(always)]
pub(super) fn change(state: &mut impl Accumulator, arguments: &[&Value], count: i64) {
    if count > 0 {
        state.update(arguments, count);
    } else if count < 0 {
        state.retract(arguments, count.wrapping_neg());
    }
}

impl<A: Accumulator> Lifted<A> {
    #[cold]
    fn grow(&mut self, len: usize) {
        self.heap_memory += (len - self.states.len()) * self.empty.memory();
        self.states.resize(len, self.empty.clone());
    }

    /// Applies each item, with its count, to the state of its group.
    #[inline(always)]
    fn each<T>(
        &mut self,
        (groups, counts): (&[u32], &[i64]),
        items: impl Iterator<Item = T>,
        apply: impl Fn(&mut A, T, i64),
    ) {
        for ((group, count), item) in groups.iter().zip(counts).zip(items) {
            let group = *group as usize;
            if group >= self.states.len() {
                self.grow(group + 1);
            }
            let state = &mut self.states[group];
            let before = state.memory();
            apply(state, item, *count);
            self.heap_memory = self.heap_memory.wrapping_add(state.memory()).wrapping_sub(before);
        }
    }

    /// The same for cells of a native type, which `value` makes into values that own no memory.
    #[inline(always)]
    fn each_cell<T: Copy>(
        &mut self,
        changes: (&[u32], &[i64]),
        cells: &[T],
        value: impl Fn(T) -> Value,
    ) {
        self.each(changes, cells.iter(), |state, cell, count| {
            change(state, &[&ManuallyDrop::new(value(*cell))], count);
        });
    }

    /// The same for two arguments, the first of which is in `cells`. `None` unless the second is a
    /// column of numbers or times that all have values.
    #[inline(always)]
    fn each_pair<T: Copy>(
        &mut self,
        changes: (&[u32], &[i64]),
        (cells, value): (&[T], impl Fn(T) -> Value),
        second: &Vector,
        rows: Range<usize>,
    ) -> Option<()> {
        macro_rules! with {
            ($others:expr, $other:expr) => {{
                let pairs = cells[rows.clone()].iter().zip(&$others[rows]);
                self.each(changes, pairs, |state, (a, b), count| {
                    let pair = ManuallyDrop::new([value(*a), $other(*b)]);
                    change(state, &[&pair[0], &pair[1]], count);
                })
            }};
        }
        match (second.cells(), second.nulls()) {
            (Cells::Int(others), []) => with!(others, Value::Int),
            (Cells::Double(others), []) => with!(others, Value::Double),
            (Cells::Decimal(others), []) => with!(others, Value::decimal),
            (Cells::DateTime(others), []) => with!(others, Value::DateTime),
            _ => return None,
        }
        Some(())
    }

    fn state(&self, group: u32) -> &A {
        self.states.get(group as usize).unwrap_or(&self.empty)
    }
}

impl<A: Accumulator> Accumulators for Lifted<A> {
    fn update(&mut self, groups: &[u32], arguments: &Columns, counts: &[i64], rows: Range<usize>) {
        let changes = (&groups[rows.clone()], &counts[rows.clone()]);
        match &arguments.vectors()[..self.arity.min(arguments.width())] {
            [] => self.each(changes, rows, |state, _, count| change(state, &[], count)),
            [vector] => match (vector.cells(), vector.nulls()) {
                (Cells::Int(list), []) => self.each_cell(changes, &list[rows], Value::Int),
                (Cells::Double(list), []) => self.each_cell(changes, &list[rows], Value::Double),
                (Cells::Decimal(list), []) => self.each_cell(changes, &list[rows], Value::decimal),
                (Cells::DateTime(list), []) => {
                    self.each_cell(changes, &list[rows], Value::DateTime)
                }
                (Cells::Sum(list), []) => self.each(changes, list[rows].iter(), A::merge),
                _ => self.each(changes, rows, |state, row, count| {
                    change(state, &[&vector.peek(row)], count);
                }),
            },
            [first, second, third, ..] => self.each(changes, rows, |state, row, count| {
                change(state, &[&first.peek(row), &second.peek(row), &third.peek(row)], count);
            }),
            [first, second] => {
                let typed = match (first.cells(), first.nulls()) {
                    (Cells::Int(list), []) if A::TAKES_PAIRS => {
                        self.each_pair(changes, (list, Value::Int), second, rows.clone())
                    }
                    (Cells::Double(list), []) if A::TAKES_PAIRS => {
                        self.each_pair(changes, (list, Value::Double), second, rows.clone())
                    }
                    _ => None,
                };
                if typed.is_none() {
                    self.each(changes, rows, |state, row, count| {
                        change(state, &[&first.peek(row), &second.peek(row)], count);
                    });
                }
            }
        }
    }

    fn finish(&mut self, group: u32) -> Value {
        self.state(group).finish()
    }

    fn finish_all(&mut self, groups: &[u32]) -> Vector {
        A::finish_all(groups.iter().map(|group| self.state(*group)))
    }

    fn reset(&mut self, group: u32) {
        if let Some(state) = self.states.get_mut(group as usize) {
            let before = std::mem::replace(state, self.empty.clone()).memory();
            self.heap_memory = self.heap_memory.wrapping_add(state.memory()).wrapping_sub(before);
        }
    }

    fn memory(&self) -> usize {
        size_of_val(&self.states[..]).saturating_add(self.heap_memory)
    }
}
