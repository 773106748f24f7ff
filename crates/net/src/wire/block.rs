//! One or more rows, written column by column.

use super::integers::Integers;
use eywa_model::{Rows, Time, TimedRows, Value};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ops::Range;

/// A decimal with at most nine places is a whole number of these in its 128 bits.
const DECIMAL_UNIT: i128 = 1_000_000_000;

#[derive(Debug, Serialize, Deserialize)]
pub struct Block {
    len: usize,
    /// Each row's time in a batch, or its count in an answer.
    numbers: Integers,
    /// As in [`TimedRows`], counted from the block's first row.
    late: Vec<(usize, Time)>,
    columns: Vec<Column>,
}

#[derive(Debug, Serialize, Deserialize)]
enum Column {
    Int(Integers),
    DateTime(Integers),
    Decimal(Integers),
    Double(Vec<f64>),
    /// The different values, and each row's index among them.
    Dictionary(Vec<Value>, Integers),
}

impl Block {
    /// A run takes few bytes to announce, so the number of rows needs a limit of its own.
    pub fn max_rows(width: usize) -> usize {
        const MAX_CELLS: usize = 1 << 16;
        (MAX_CELLS / width.saturating_add(1)).max(1)
    }

    /// The rows in `range`, with their `numbers`. `late` is over all rows.
    pub fn pack(rows: &Rows, range: Range<usize>, numbers: &[i64], late: &[(usize, Time)]) -> Self {
        let width = rows.width();
        let cells = &rows.cells()[range.start * width..range.end * width];
        let column = |index| Column::pack(cells.iter().skip(index).step_by(width));
        let late = late.iter().filter(|(index, _)| range.contains(index));
        Self {
            len: range.len(),
            numbers: Integers::pack(numbers),
            late: late.map(|&(index, due)| (index - range.start, due)).collect(),
            columns: (0..width).map(column).collect(),
        }
    }

    /// The rows, with their numbers as times. `None` if the block is not of that width, or its
    /// parts do not agree.
    pub fn unpack(self, width: usize) -> Option<TimedRows> {
        let Self { len, numbers, late, columns } = self;
        (columns.len() == width && len <= Self::max_rows(width)).then_some(())?;
        let times: Vec<Time> = numbers.unpack(len)?.into_iter().map(Time).collect();
        let is_late = |&(index, due): &(usize, Time)| times.get(index).is_some_and(|t| *t < due);
        (late.is_sorted_by(|a, b| a.0 < b.0) && late.iter().all(is_late)).then_some(())?;
        let mut cells = vec![Value::Null; len * width];
        for (index, column) in columns.into_iter().enumerate() {
            column.unpack(len, cells.iter_mut().skip(index).step_by(width))?;
        }
        Some(TimedRows { rows: Rows::from_cells(width, len, cells)?, times, late })
    }
}

impl Column {
    fn pack<'a>(cells: impl ExactSizeIterator<Item = &'a Value> + Clone) -> Self {
        let typed = match cells.clone().next() {
            Some(Value::Int(_)) => every(cells.clone(), |cell| match cell {
                Value::Int(int) => Some(*int),
                _ => None,
            })
            .map(|ints| Self::Int(Integers::pack(&ints))),
            Some(Value::DateTime(_)) => every(cells.clone(), |cell| match cell {
                Value::DateTime(time) => Some(time.0),
                _ => None,
            })
            .map(|times| Self::DateTime(Integers::pack(&times))),
            Some(Value::Decimal(_)) => every(cells.clone(), decimal_units)
                .map(|units| Self::Decimal(Integers::pack(&units))),
            Some(Value::Double(_)) => every(cells.clone(), |cell| match cell {
                Value::Double(double) => Some(*double),
                _ => None,
            })
            .map(Self::Double),
            _ => None,
        };
        typed.unwrap_or_else(|| Self::dictionary(cells))
    }

    fn dictionary<'a>(cells: impl Iterator<Item = &'a Value>) -> Self {
        let (mut values, mut indexes) = (Vec::new(), HashMap::new());
        let mut previous = None;
        let index = |cell: &'a Value| {
            let index = match previous {
                Some((same, index)) if same == cell => index,
                _ => *indexes.entry(cell).or_insert_with(|| {
                    values.push(cell.clone());
                    values.len() as i64 - 1
                }),
            };
            previous = Some((cell, index));
            index
        };
        let picks: Vec<i64> = cells.map(index).collect();
        Self::Dictionary(values, Integers::pack(&picks))
    }

    fn unpack<'a>(self, len: usize, cells: impl Iterator<Item = &'a mut Value>) -> Option<()> {
        match self {
            Self::Int(ints) => fill(cells, ints.unpack(len)?, |int| Some(Value::Int(int))),
            Self::DateTime(times) => {
                fill(cells, times.unpack(len)?, |time| Some(Value::DateTime(Time(time))))
            }
            Self::Decimal(units) => fill(cells, units.unpack(len)?, |units| {
                Some(Value::Decimal((i128::from(units) * DECIMAL_UNIT).to_be_bytes()))
            }),
            Self::Double(doubles) => {
                (doubles.len() == len).then_some(())?;
                fill(cells, doubles, |double| Some(Value::Double(double)))
            }
            Self::Dictionary(values, picks) => fill(cells, picks.unpack(len)?, |pick| {
                values.get(usize::try_from(pick).ok()?).cloned()
            }),
        }
    }
}

fn decimal_units(cell: &Value) -> Option<i64> {
    let Value::Decimal(bytes) = cell else { return None };
    let scaled = i128::from_be_bytes(*bytes);
    (scaled / DECIMAL_UNIT).try_into().ok().filter(|_| scaled % DECIMAL_UNIT == 0)
}

fn every<'a, T>(
    cells: impl ExactSizeIterator<Item = &'a Value>,
    native: impl Fn(&Value) -> Option<T>,
) -> Option<Vec<T>> {
    let mut all = Vec::with_capacity(cells.len());
    for cell in cells {
        all.push(native(cell)?);
    }
    Some(all)
}

fn fill<'a, T>(
    cells: impl Iterator<Item = &'a mut Value>,
    natives: Vec<T>,
    value: impl Fn(T) -> Option<Value>,
) -> Option<()> {
    for (cell, native) in cells.zip(natives) {
        *cell = value(native)?;
    }
    Some(())
}
