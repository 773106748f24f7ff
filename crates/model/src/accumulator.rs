//! The running state of one aggregate in one group.

use crate::{Aggregate, AggregateFunction as Function, Columns, ExactSum, Value, Vector};
use std::collections::BTreeMap;
use std::ops::Range;

/// Whether values are taken back from a group, and in which order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goes {
    Never,
    /// Always the oldest of a group first, with the count that it came with.
    InOrder,
    AnyOrder,
}

/// The state of one aggregate for all groups, which have small, dense numbers.
pub trait Accumulators: Send {
    /// Takes these `rows` of the three parallel lists. A negative count takes a value back.
    fn update(&mut self, groups: &[u32], arguments: &Columns, counts: &[i64], rows: Range<usize>);
    fn finish(&mut self, group: u32) -> Value;
    fn finish_all(&mut self, groups: &[u32]) -> Vector;
    fn reset(&mut self, group: u32);
    fn memory(&self) -> usize;
}

struct Plain {
    aggregate: Aggregate,
    goes: Goes,
    states: Vec<(Accumulator, isize)>,
    memory: isize,
}

impl Plain {
    fn state(&mut self, group: u32) -> &mut (Accumulator, isize) {
        while self.states.len() <= group as usize {
            self.states.push((Accumulator::new(&self.aggregate, self.goes != Goes::Never), 0));
        }
        &mut self.states[group as usize]
    }
}

impl Accumulators for Plain {
    fn update(&mut self, groups: &[u32], arguments: &Columns, counts: &[i64], rows: Range<usize>) {
        for row in rows {
            self.state(groups[row]);
            let (state, memory) = &mut self.states[groups[row] as usize];
            let grown = state.add(&self.aggregate, &arguments.row(row), counts[row]);
            *memory += grown;
            self.memory += grown;
        }
    }

    fn finish(&mut self, group: u32) -> Value {
        self.state(group);
        self.states[group as usize].0.result(&self.aggregate.function)
    }

    fn finish_all(&mut self, groups: &[u32]) -> Vector {
        groups.iter().map(|group| self.finish(*group)).collect()
    }

    fn reset(&mut self, group: u32) {
        let empty = (Accumulator::new(&self.aggregate, self.goes != Goes::Never), 0);
        let (_, memory) = std::mem::replace(self.state(group), empty);
        self.memory -= memory;
    }

    fn memory(&self) -> usize {
        self.states.len() * size_of::<Accumulator>() + self.memory as usize
    }
}

impl Aggregate {
    pub fn accumulators(&self, goes: Goes) -> Box<dyn Accumulators> {
        Box::new(Plain { aggregate: self.clone(), goes, states: Vec::new(), memory: 0 })
    }
}

impl Function {
    /// Whether finishing a group takes time in proportion to its size.
    pub fn is_costly(&self) -> bool {
        matches!(self, Self::GroupConcat(_))
    }
}

enum Accumulator {
    Count(i64),
    Sum(Box<ExactSum>),
    /// Every value with its count, for aggregates that go by term order. No value sorts first.
    Sorted(BTreeMap<Value, i64>),
    /// Each value after its place in time, with its count.
    Timeline(BTreeMap<[Value; 2], i64>),
    /// The last of those, where values only ever come.
    Last(Option<Box<[Value; 2]>>),
    /// The best value so far, where values only ever come.
    Best(Option<Value>),
    /// Passes on each value's first coming and last going.
    Distinct(Box<(BTreeMap<Vec<Value>, i64>, Accumulator)>),
}

impl Accumulator {
    /// With `retractable`, values may go as well as come.
    pub fn new(aggregate: &Aggregate, retractable: bool) -> Self {
        let inner = match aggregate.function {
            Function::CountRows | Function::Count => Self::Count(0),
            Function::Sum | Function::Avg | Function::PartialSum => Self::Sum(Box::default()),
            Function::Min | Function::Max | Function::Sample if !retractable => Self::Best(None),
            Function::Latest if retractable => Self::Timeline(BTreeMap::new()),
            Function::Latest => Self::Last(None),
            _ => Self::Sorted(BTreeMap::new()),
        };
        if aggregate.distinct {
            return Self::Distinct(Box::new((BTreeMap::new(), inner)));
        }
        inner
    }

    /// Takes `row` `count` times. Returns by how many bytes the state grew.
    #[inline]
    pub fn add(&mut self, aggregate: &Aggregate, row: &[Value], count: i64) -> isize {
        if let Self::Distinct(state) = self {
            let (seen, inner) = &mut **state;
            let grown = tally(seen, size_of_val(row), row.to_vec(), count);
            return grown
                + if grown == 0 { 0 } else { inner.add(aggregate, row, grown.signum() as i64) };
        }
        match row {
            [value, when] if aggregate.function == Function::Latest => {
                self.add_dated([when.clone(), value.clone()], count)
            }
            _ => self.add_value(&aggregate.function, row.first().unwrap_or(&Value::Null), count),
        }
    }

    fn add_dated(&mut self, dated: [Value; 2], count: i64) -> isize {
        match self {
            Self::Timeline(values) => return tally(values, dated[1].memory(), dated, count),
            Self::Last(Some(last)) if dated > **last => **last = dated,
            Self::Last(last @ None) => *last = Some(dated.into()),
            _ => {}
        }
        0
    }

    #[inline]
    fn add_value(&mut self, function: &Function, value: &Value, count: i64) -> isize {
        if !value.is_bound() && matches!(function, Function::Count | Function::Sample) {
            return 0;
        }
        match self {
            Self::Count(total) => *total = total.saturating_add(count),
            Self::Sum(sum) => sum.add(value, count),
            Self::Best(best) => {
                let better = best.as_ref().is_none_or(|best| match function {
                    Function::Max => best.is_bound() && (value > best || !value.is_bound()),
                    _ => value < best,
                });
                if better {
                    *best = Some(value.clone());
                }
            }
            Self::Sorted(values) => return tally(values, value.memory(), value.clone(), count),
            Self::Distinct(_) | Self::Timeline(_) | Self::Last(_) => {}
        }
        0
    }

    pub fn result(&self, function: &Function) -> Value {
        match (self, function) {
            (Self::Count(total), _) => Value::Int(*total),
            (Self::Sum(sum), Function::Avg) => crate::Arithmetic::mean(sum),
            (Self::Sum(sum), Function::PartialSum) => Value::Sum((**sum).clone().into()),
            (Self::Sum(sum), _) => sum.total(),
            (Self::Timeline(values), _) => {
                values.keys().next_back().map(|[_, value]| value.clone()).into()
            }
            (Self::Last(last), _) => last.as_ref().map(|last| last[1].clone()).into(),
            (Self::Best(best), _) => best.clone().into(),
            (Self::Distinct(state), _) => state.1.result(function),
            (Self::Sorted(values), Function::GroupConcat(separator)) => {
                concatenate(values, separator).into()
            }
            (Self::Sorted(values), _) => match (values.keys().next(), function) {
                (Some(least), Function::Max) if least.is_bound() => {
                    values.keys().next_back().cloned().into()
                }
                (least, _) => least.cloned().into(),
            },
        }
    }
}

#[inline]
fn tally<K: Ord>(values: &mut BTreeMap<K, i64>, memory: usize, key: K, count: i64) -> isize {
    use std::collections::btree_map::Entry;
    let memory = (memory + size_of::<(K, i64)>()) as isize;
    match values.entry(key) {
        Entry::Vacant(entry) => {
            entry.insert(count);
            memory
        }
        Entry::Occupied(entry) if entry.get().saturating_add(count) == 0 => {
            entry.remove();
            -memory
        }
        Entry::Occupied(mut entry) => {
            *entry.get_mut() = entry.get().saturating_add(count);
            0
        }
    }
}

/// GROUP_CONCAT: the text of each value, joined into a plain string.
fn concatenate(values: &BTreeMap<Value, i64>, separator: &str) -> Option<Value> {
    let (mut joined, mut first) = (String::new(), true);
    for (value, count) in values {
        let text = value.text()?;
        let length = usize::try_from(*count).ok()?.checked_mul(text.len() + separator.len() + 1)?;
        if joined.len().saturating_add(length) > Value::MAX_TEXT {
            return None;
        }
        for _ in 0..*count {
            if !std::mem::take(&mut first) {
                joined.push_str(separator);
            }
            joined.push_str(&text);
        }
    }
    Some(Value::string(&joined))
}
