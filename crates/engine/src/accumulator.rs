//! The running state of one aggregate in one group.

use crate::row_map::Bag;
use eywa_model::{Aggregate, AggregateFunction as Function, ExactSum, Time, Value};
use std::collections::BTreeMap;

pub(crate) enum Accumulator {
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
    Distinct(Box<(Bag, Accumulator)>),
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
            return Self::Distinct(Box::new((Bag::new(aggregate.arguments.len()), inner)));
        }
        inner
    }

    /// Takes `row` `count` times. Returns by how many bytes the state grew.
    #[inline]
    pub fn add(&mut self, aggregate: &Aggregate, row: &[Value], count: i64) -> isize {
        let now = Time::default();
        if let Self::Distinct(state) = self {
            let (seen, inner) = &mut **state;
            let key: Vec<_> = aggregate.arguments.iter().map(|a| a.eval(row, now)).collect();
            let (memory, before) = (seen.memory(), seen.add(&key, count));
            let change = i64::from(before.saturating_add(count) > 0) - i64::from(before > 0);
            let grown = seen.memory() as isize - memory as isize;
            return grown + if change == 0 { 0 } else { inner.add(aggregate, row, change) };
        }
        match aggregate.arguments.as_slice() {
            [value, when] if aggregate.function == Function::Latest => {
                self.add_dated([when.eval(row, now), value.eval(row, now)], count)
            }
            [argument, ..] => self.add_value(&aggregate.function, &argument.peek(row, now), count),
            [] => self.add_value(&aggregate.function, &Value::Null, count),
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
            (Self::Sum(sum), Function::Avg) => eywa_model::Arithmetic::mean(sum),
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

    /// The bytes of a new accumulator for each of `aggregates`.
    pub fn base_memory(aggregates: &[Aggregate]) -> usize {
        aggregates.len() * (size_of::<Self>() + size_of::<ExactSum>())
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
