//! Loops over columns of native types. What they compute is in [`operators`](crate::operators).
//!
//! An operand has a cell for each row, or one cell that stands for all rows.

use crate::operators::{can_weigh, equality_key, negate};
use crate::scalar::{on_pair_of_columns, seconds_between};
use crate::{Arithmetic, Comparison, Function};
use eywa_data::{Cells, Duration, ExactSum, Time, Value, Vector, decimal};
use std::borrow::Cow;
use std::mem::ManuallyDrop;
use std::sync::Arc;

/// Evaluates `$work` once for each variant, with `$how` as a constant, so that no loop tests it.
macro_rules! for_each_variant {
    ($how:ident: $kind:ident { $($variant:ident)|+ } => $work:expr) => {
        match $how { $($kind::$variant => { const HOW: $kind = $kind::$variant; $work })+ }
    };
}

/// `None` where there is no loop for these operands, or remembering by code would be quicker.
pub(super) fn apply(function: &Function, operands: &[Arc<Vector>]) -> Option<Vector> {
    match (function, operands) {
        (Function::Arithmetic(how), [a, b]) => arithmetic(*how, a, b),
        (Function::Compare(how), [a, b]) => compare(*how, a, b),
        (Function::SameTerm, [a, b]) => match (a.cells(), b.cells()) {
            (Cells::Int(_), Cells::Int(_))
            | (Cells::Decimal(_), Cells::Decimal(_))
            | (Cells::DateTime(_), Cells::DateTime(_)) => compare(Comparison::Equal, a, b),
            (Cells::Node(own, x), Cells::Node(other, y)) => {
                Some(zip([a, b], (x, y), Cells::Bool, |x, y| Some(own == other && x == y)))
            }
            _ => None,
        },
        (Function::Bound, [a]) => Some(match a.has_nulls() {
            true => Cells::Bool((0..a.len()).map(|row| !a.is_null(row)).collect()).into(),
            false => Cells::Bool(vec![true; a.len()]).into(),
        }),
        (Function::Not, [a]) if let Cells::Bool(list) = a.cells() => {
            Some(Vector::new(Cells::Bool(list.iter().map(|x| !x).collect()), a.nulls().to_vec()))
        }
        (Function::RowNode(origin), [a]) if let Cells::Int(list) = a.cells() => {
            Some(Vector::new(Cells::Node(*origin, list.clone()), a.nulls().to_vec()))
        }
        (Function::Weighted, [a, b]) if a.len() == b.len() => weighted(a, b),
        (_, [a]) if matches!(a.cells(), Cells::Coded(..)) => None,
        (Function::Named(function), [a]) => Some(function.on_column()?(a)),
        (Function::Named(_), [a, _]) if matches!(a.cells(), Cells::Coded(..)) => None,
        (Function::Named(function), [a, b]) if b.len() == 1 => {
            function.on_column_with(a, &b.peek(0))
        }
        (Function::Named(function), [a, b]) => on_pair_of_columns(function.name(), a, b),
        (Function::Negate, [a]) => Some(lift(a, negate)),
        (Function::EqualityKey, [a]) => Some(lift(a, |value| Some(equality_key(value)))),
        (Function::InSet(keys), [a]) if !a.has_nulls() => {
            Some(lift(a, |value| Some(keys.contains(&[value]).into())))
        }
        _ => None,
    }
}

/// Applies a function to each cell that has a value. The compiler makes a loop of it for each type
/// of column, in which the function's own tests of the type fall away.
pub(crate) fn lift(column: &Vector, function: impl Fn(&Value) -> Option<Value>) -> Vector {
    let native = match column.cells() {
        Cells::Int(list) => map_native(list, Value::Int, &function),
        Cells::Decimal(list) => map_native(list, Value::decimal, &function),
        Cells::Double(list) => map_native(list, Value::Double, &function),
        Cells::DateTime(list) => map_native(list, Value::DateTime, &function),
        _ => None,
    };
    match native {
        Some(cells) => Vector::new(cells, column.nulls().to_vec()),
        None => column.iter().map(|cell| cell.is_bound().then(|| function(&cell)).into()).collect(),
    }
}

/// The results for cells of a native type, if they all have one native type too.
#[inline(always)]
fn map_native<T: Copy>(
    list: &[T],
    value: impl Fn(T) -> Value,
    function: &impl Fn(&Value) -> Option<Value>,
) -> Option<Cells> {
    let (mut bools, mut ints, mut decimals, mut doubles) = (vec![], vec![], vec![], vec![]);
    for cell in list {
        // Native values own no memory, and dropping them would keep them out of registers.
        let result = ManuallyDrop::new(function(&ManuallyDrop::new(value(*cell)))?);
        match *result {
            Value::Bool(truth) => bools.push(truth),
            Value::Int(int) => ints.push(int),
            Value::Decimal(bytes) => decimals.push(i128::from_be_bytes(bytes)),
            Value::Double(double) => doubles.push(double),
            _ => {
                drop(ManuallyDrop::into_inner(result));
                return None;
            }
        }
    }
    match list.len() {
        len if len == bools.len() => Some(Cells::Bool(bools)),
        len if len == ints.len() => Some(Cells::Int(ints)),
        len if len == decimals.len() => Some(Cells::Decimal(decimals)),
        len => (len == doubles.len()).then_some(Cells::Double(doubles)),
    }
}

/// Applies a function to each pair of cells in `lists`, which are those of the `operands`. The result
/// has no value where an operand has none, or where the function fails.
#[inline(always)]
fn zip<A: Copy, B: Copy, R: Default>(
    operands: [&Vector; 2],
    lists: (&[A], &[B]),
    cells: fn(Vec<R>) -> Cells,
    function: impl Fn(A, B) -> Option<R>,
) -> Vector {
    let mut failures = Vec::new();
    let mut apply = |row: usize, a: A, b: B| {
        function(a, b).unwrap_or_else(|| {
            failures.push(row);
            R::default()
        })
    };
    let results = match lists {
        (list, [b]) => list.iter().enumerate().map(|(row, a)| apply(row, *a, *b)).collect(),
        ([a], list) => list.iter().enumerate().map(|(row, b)| apply(row, *a, *b)).collect(),
        (a, b) => a.iter().zip(b).enumerate().map(|(row, (a, b))| apply(row, *a, *b)).collect(),
    };
    with_nulls(cells(results), operands, &failures)
}

fn with_nulls(cells: Cells, operands: [&Vector; 2], failures: &[usize]) -> Vector {
    if failures.is_empty() && operands.iter().all(|operand| operand.nulls().is_empty()) {
        return cells.into();
    }
    let mut nulls = vec![false; operands[0].len().max(operands[1].len())];
    failures.iter().for_each(|row| nulls[*row] = true);
    for operand in operands {
        nulls.iter_mut().zip(operand.nulls()).for_each(|(null, own)| *null |= own);
    }
    Vector::new(cells, nulls)
}

/// Two columns of numbers, promoted to their common type.
enum NumberColumns<'a> {
    Integers(&'a [i64], &'a [i64]),
    Decimals(Cow<'a, [i128]>, Cow<'a, [i128]>),
    Doubles(Cow<'a, [f64]>, Cow<'a, [f64]>),
}

fn promote<'a>(a: &'a Vector, b: &'a Vector) -> Option<NumberColumns<'a>> {
    let doubles = |vector: &'a Vector| match vector.cells() {
        Cells::Double(list) => Some(Cow::Borrowed(&list[..])),
        Cells::Int(list) => Some(list.iter().map(|int| *int as f64).collect()),
        Cells::Decimal(list) => Some(list.iter().copied().map(decimal::to_double).collect()),
        _ => None,
    };
    let decimals = |vector: &'a Vector| match vector.cells() {
        Cells::Decimal(list) => Some(Cow::Borrowed(&list[..])),
        Cells::Int(list) => Some(list.iter().copied().map(decimal::of_integer).collect()),
        _ => None,
    };
    Some(match (a.cells(), b.cells()) {
        (Cells::Int(a), Cells::Int(b)) => NumberColumns::Integers(a, b),
        (Cells::Double(_), _) | (_, Cells::Double(_)) => {
            NumberColumns::Doubles(doubles(a)?, doubles(b)?)
        }
        _ => NumberColumns::Decimals(decimals(a)?, decimals(b)?),
    })
}

fn arithmetic(how: Arithmetic, a: &Vector, b: &Vector) -> Option<Vector> {
    if let Cells::DateTime(times) = a.cells() {
        return shift(how, a, times, b);
    }
    let numbers = promote(a, b)?;
    Some(
        for_each_variant!(how: Arithmetic { Add | Subtract | Multiply | Divide } => match numbers {
            NumberColumns::Integers(x, y) if HOW == Arithmetic::Divide => {
                zip([a, b], (x, y), Cells::Decimal, decimal::divide_integers)
            }
            NumberColumns::Integers(x, y) => zip([a, b], (x, y), Cells::Int, |x, y| HOW.on_integers(x, y)),
            NumberColumns::Decimals(x, y) => zip([a, b], (&x, &y), Cells::Decimal, |x, y| HOW.on_decimals(x, y)),
            NumberColumns::Doubles(x, y) => zip([a, b], (&x, &y), Cells::Double, |x, y| Some(HOW.on_doubles(x, y))),
        }),
    )
}

/// Times plus or minus one duration. `None` also if a result has no native form.
fn shift(how: Arithmetic, a: &Vector, times: &[Time], length: &Vector) -> Option<Vector> {
    let micros = match how {
        Arithmetic::Add | Arithmetic::Subtract if length.len() == 1 => {
            how.on_integers(0, length.peek(0).as_duration()?.0)?
        }
        _ => return None,
    };
    times.iter().all(|time| time.0.checked_add(micros).is_some()).then(|| {
        let shifted = times.iter().map(|time| Time(time.0.wrapping_add(micros)));
        Vector::new(Cells::DateTime(shifted.collect()), a.nulls().to_vec())
    })
}

fn compare(how: Comparison, a: &Vector, b: &Vector) -> Option<Vector> {
    let numbers = promote(a, b);
    for_each_variant!(how: Comparison { Equal | Less | LessOrEqual | Greater | GreaterOrEqual } => {
        Some(match (numbers, a.cells(), b.cells()) {
            (Some(NumberColumns::Integers(x, y)), ..) => {
                zip([a, b], (x, y), Cells::Bool, |x, y| Some(HOW.holds(x, y)))
            }
            (Some(NumberColumns::Decimals(x, y)), ..) => {
                zip([a, b], (&x, &y), Cells::Bool, |x, y| Some(HOW.holds(x, y)))
            }
            (Some(NumberColumns::Doubles(x, y)), ..) => {
                zip([a, b], (&x, &y), Cells::Bool, |x, y| HOW.on_doubles(x, y))
            }
            (None, Cells::DateTime(x), Cells::DateTime(y)) => {
                zip([a, b], (x, y), Cells::Bool, |x, y| Some(HOW.holds(x, y)))
            }
            _ => return None,
        })
    })
}

/// Compares the difference of two columns of times, on `len` rows, with a duration.
pub(super) fn compare_difference(
    how: Comparison,
    times: &[Arc<Vector>],
    limit: Duration,
    len: usize,
) -> Option<Vector> {
    let [a, b] = times else { return None };
    let (Cells::DateTime(x), Cells::DateTime(y)) = (a.cells(), b.cells()) else { return None };
    let holds =
        |x: Time, y: Time| Some(how.holds(i128::from(x.0) - i128::from(y.0), limit.0.into()));
    (x.len().max(y.len()) == len).then(|| zip([a, b], (x, y), Cells::Bool, holds))
}

/// The seconds between two columns of times, on `len` rows.
pub(super) fn difference_in_seconds(times: &[Arc<Vector>], len: usize) -> Option<Vector> {
    let [a, b] = times else { return None };
    let (Cells::DateTime(x), Cells::DateTime(y)) = (a.cells(), b.cells()) else { return None };
    (x.len().max(y.len()) == len)
        .then(|| zip([a, b], (x, y), Cells::Decimal, |x, y| Some(seconds_between(x, y))))
}

fn weighted(terms: &Vector, counts: &Vector) -> Option<Vector> {
    let Cells::Int(list) = counts.cells() else { return None };
    let (Cells::Sum(partials), []) = (terms.cells(), terms.nulls()) else { return None };
    let sum = |(partial, count): (&ExactSum, &i64)| {
        let mut sum = ExactSum::default();
        sum.merge(partial, *count);
        can_weigh(partial.terms(), *count).then_some(sum)
    };
    Some(Vector::new(
        Cells::Sum(partials.iter().zip(list).map(sum).collect::<Option<_>>()?),
        counts.nulls().to_vec(),
    ))
}
