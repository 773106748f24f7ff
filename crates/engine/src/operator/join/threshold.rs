//! An ordered index for a join whose filter compares a value of the left row with a bound from the
//! right one, such as a reading with a mean, or a time with `NOW()`.
//!
//! It only narrows down the left rows that a bound may concern. The filter still decides, so the
//! index may err on the side of too many, and needs to know none of SPARQL's rules of comparison.

use super::JoinSpec;
use crate::selector::Projection;
use eywa_model::{Columns, Comparison, Expr, Function, Value};
use std::collections::BTreeSet;

pub(super) struct Threshold {
    /// The value of a left row, and the bound of a right one.
    sides: [Projection; 2],
    /// The rows above the bound pass, and not those below it.
    passes_above: bool,
    /// No other filter reads the right side.
    pub is_alone: bool,
    /// By key, by the place of the value, and by number.
    rows: BTreeSet<(u32, Place, u32)>,
}

/// Where a value lies, as far as a double can tell.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    axis: Axis,
    bits: i64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Axis {
    /// No value, which is never greater or less.
    #[default]
    None,
    Number,
    Time,
    /// Any other value. The index tells nothing about it.
    Other,
}

impl Place {
    /// The bits of doubles rise with them once those of the negative ones are turned round.
    fn new(axis: Axis, position: f64) -> Self {
        let bits = position.to_bits().cast_signed();
        Self { axis, bits: if bits < 0 { bits ^ i64::MAX } else { bits } }
    }

    fn of(value: &Value) -> Self {
        match (value.as_double(), value.as_time()) {
            (Some(number), _) if number.is_finite() => Self::new(Axis::Number, number),
            (_, Some(time)) => Self::new(Axis::Time, time.0 as f64),
            _ => Self { axis: if value.is_bound() { Axis::Other } else { Axis::None }, bits: 0 },
        }
    }

    /// Moved to one side by more than any rounding in a comparison can make up for.
    fn widened(self, side: f64) -> Self {
        let position = f64::from_bits(
            (if self.bits < 0 { self.bits ^ i64::MAX } else { self.bits }).cast_unsigned(),
        );
        let margin = match self.axis {
            Axis::Time => 1.0 + position.abs() * 1e-15,
            _ => f64::MIN_POSITIVE + position.abs() * 1e-6,
        };
        Self::new(self.axis, position + side * margin)
    }

    fn is_on_axis(self) -> bool {
        matches!(self.axis, Axis::Number | Axis::Time)
    }
}

impl Threshold {
    pub fn of(spec: &JoinSpec) -> Option<Self> {
        let left = spec.widths[0];
        let reads_right = |expr: &Expr| expr.columns().iter().any(|column| *column >= left);
        let is_bound =
            |expr: &Expr| reads_right(expr) && expr.columns().iter().all(|column| *column >= left);
        spec.filter.iter().find_map(|test| {
            let Expr::Call(Function::Compare(how), arguments) = test else { return None };
            let (how, value, bound) = match arguments.as_slice() {
                [value, bound] if !reads_right(value) && is_bound(bound) => (*how, value, bound),
                [bound, value] if !reads_right(value) && is_bound(bound) => {
                    (how.mirrored(), value, bound)
                }
                _ => return None,
            };
            (how != Comparison::Equal).then(|| Self {
                sides: [
                    Projection::new([value]),
                    Projection::new([&bound.renumber(|column| column - left)]),
                ],
                passes_above: matches!(how, Comparison::Greater | Comparison::GreaterOrEqual),
                is_alone: spec.filter.iter().filter(|other| reads_right(other)).count() == 1,
                rows: BTreeSet::new(),
            })
        })
    }

    /// The places of the values or the bounds of one side's rows.
    pub fn places(&mut self, side: usize, rows: &Columns) -> Vec<Place> {
        self.sides[side].apply(rows).vectors()[0].iter().map(|value| Place::of(&value)).collect()
    }

    pub fn insert(&mut self, key: u32, place: Place, row: u32) {
        self.rows.insert((key, place, row));
    }

    pub fn remove(&mut self, key: u32, place: Place, row: u32) {
        self.rows.remove(&(key, place, row));
    }

    /// Adds to `found` the left rows that may pass this bound.
    pub fn passing(&self, key: u32, bound: Place, found: &mut Vec<u32>) {
        let far = Place { bits: if self.passes_above { i64::MAX } else { i64::MIN }, ..bound };
        match bound.axis {
            Axis::None => {}
            Axis::Other => {
                self.scan(key, Place { axis: Axis::Number, bits: i64::MIN }, bound, found)
            }
            _ if self.passes_above => self.scan_with_others(key, bound.widened(-1.0), far, found),
            _ => self.scan_with_others(key, far, bound.widened(1.0), found),
        }
    }

    /// Adds to `found` the left rows that may pass one of two bounds and not the other. Returns
    /// false if it cannot tell.
    pub fn between(&self, key: u32, a: Place, b: Place, found: &mut Vec<u32>) -> bool {
        let can_tell = a.axis == b.axis && a.is_on_axis();
        if can_tell {
            self.scan_with_others(key, a.min(b).widened(-1.0), a.max(b).widened(1.0), found);
        }
        can_tell
    }

    fn scan_with_others(&self, key: u32, first: Place, last: Place, found: &mut Vec<u32>) {
        let other = Place { axis: Axis::Other, bits: 0 };
        self.scan(key, first, last, found);
        self.scan(key, other, other, found);
    }

    fn scan(&self, key: u32, first: Place, last: Place, found: &mut Vec<u32>) {
        found.extend(
            self.rows.range((key, first, 0)..=(key, last, u32::MAX)).map(|(_, _, row)| *row),
        );
    }

    pub fn memory(&self) -> usize {
        self.rows.len() * size_of::<(u32, Place, u32)>()
    }
}
