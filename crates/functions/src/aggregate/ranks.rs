//! The orders by which MIN, MAX and their like choose. The best row has the least rank.

use super::{first, heap_memory};
use eywa_data::Value;
use std::cmp::{Ordering, Reverse};

pub(super) trait Rank: Ord + Clone + Send + 'static {
    /// How many arguments a row has.
    const ARITY: usize = 1;
    /// Whether a row in which an argument has no value is left out.
    const SKIPS_UNBOUND: bool = false;

    fn of(arguments: &[&Value]) -> Self;

    /// The same as `self.cmp(&Self::of(arguments))`, but copies nothing.
    fn versus(&self, arguments: &[&Value]) -> Ordering;

    /// The aggregate's result, where this row is the best.
    fn value(&self) -> &Value;

    #[inline(always)]
    fn heap_memory(&self) -> usize {
        heap_memory(self.value())
    }
}

/// Term order. A row with no value comes first, so it leaves the result unbound unless it is skipped.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ascending<const SKIPS_UNBOUND: bool>(Value);

pub(super) type Least = Ascending<false>;
pub(super) type LeastBound = Ascending<true>;

impl<const SKIPS_UNBOUND: bool> Rank for Ascending<SKIPS_UNBOUND> {
    const SKIPS_UNBOUND: bool = SKIPS_UNBOUND;

    #[inline(always)]
    fn of(arguments: &[&Value]) -> Self {
        Self(first(arguments).clone())
    }

    #[inline(always)]
    fn versus(&self, arguments: &[&Value]) -> Ordering {
        self.0.cmp(first(arguments))
    }

    fn value(&self) -> &Value {
        &self.0
    }
}

/// Descending term order, except that a row with no value still comes first.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Greatest(Value);

impl Rank for Greatest {
    #[inline(always)]
    fn of(arguments: &[&Value]) -> Self {
        Self(first(arguments).clone())
    }

    #[inline(always)]
    fn versus(&self, arguments: &[&Value]) -> Ordering {
        let other = first(arguments);
        self.0.is_bound().cmp(&other.is_bound()).then_with(|| other.cmp(&self.0))
    }

    fn value(&self) -> &Value {
        &self.0
    }
}

impl Ord for Greatest {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.versus(&[&other.0])
    }
}

impl PartialOrd for Greatest {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The greatest second argument, which is a time or a position, and then the greatest first one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Newest(Reverse<[Value; 2]>);

#[inline(always)]
fn when_and_what<'a>(arguments: &[&'a Value]) -> [&'a Value; 2] {
    [arguments.get(1).unwrap_or(&&Value::Null), first(arguments)]
}

/// A clone that costs no call in a loop over numbers or times. For LAST every row is the best so far.
#[inline(always)]
fn copy(value: &Value) -> Value {
    match value {
        Value::Int(int) => Value::Int(*int),
        Value::Double(double) => Value::Double(*double),
        Value::Decimal(bytes) => Value::Decimal(*bytes),
        Value::DateTime(time) => Value::DateTime(*time),
        _ => value.clone(),
    }
}

impl Rank for Newest {
    const ARITY: usize = 2;

    #[inline(always)]
    fn of(arguments: &[&Value]) -> Self {
        let [when, what] = when_and_what(arguments);
        Self(Reverse([copy(when), copy(what)]))
    }

    #[inline]
    fn versus(&self, arguments: &[&Value]) -> Ordering {
        when_and_what(arguments).cmp(&self.0.0.each_ref())
    }

    fn value(&self) -> &Value {
        &self.0.0[1]
    }
}

/// The least second argument, or with `GREATEST` the greatest, and then the least first one.
#[derive(Clone)]
pub(super) struct Where<const GREATEST: bool> {
    by: Value,
    value: Value,
}

/// As ORDER BY compares, so that `1` and `1.0` tie.
#[inline(always)]
fn by_value(a: &Value, b: &Value) -> Ordering {
    use Value::{DateTime, Decimal, Double, Int};
    match (a, b) {
        (Int(a), Int(b)) => a.cmp(b),
        (DateTime(a), DateTime(b)) => a.cmp(b),
        (Decimal(a), Decimal(b)) => i128::from_be_bytes(*a).cmp(&i128::from_be_bytes(*b)),
        (Double(a), Double(b)) if let Some(order) = a.partial_cmp(b) => order,
        _ => a.clone().sort_key().cmp(&b.clone().sort_key()),
    }
}

impl<const GREATEST: bool> Rank for Where<GREATEST> {
    const ARITY: usize = 2;
    const SKIPS_UNBOUND: bool = true;

    #[inline(always)]
    fn of(arguments: &[&Value]) -> Self {
        let [by, value] = when_and_what(arguments);
        Self { by: copy(by), value: copy(value) }
    }

    #[inline(always)]
    fn versus(&self, arguments: &[&Value]) -> Ordering {
        let [by, value] = when_and_what(arguments);
        let order = by_value(&self.by, by);
        if GREATEST { order.reverse() } else { order }.then_with(|| self.value.cmp(value))
    }

    fn value(&self) -> &Value {
        &self.value
    }
}

impl<const GREATEST: bool> Ord for Where<GREATEST> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.versus(&[&other.value, &other.by])
    }
}

impl<const GREATEST: bool> PartialOrd for Where<GREATEST> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<const GREATEST: bool> PartialEq for Where<GREATEST> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<const GREATEST: bool> Eq for Where<GREATEST> {}
