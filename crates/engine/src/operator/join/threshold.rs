//! An ordered index for a join whose filter compares a value of the left row with a bound from the
//! right one, such as a reading with a mean, or a time with `NOW()`.
//!
//! It only narrows down the left rows that a bound may concern. The filter still decides, so the
//! index may err on the side of too many, and needs to know none of SPARQL's rules of comparison.
//!
//! Where a key has few rows, or bounds seldom move, it is quicker to look at all rows of the key.
//! So the index is built only once that has cost more than keeping it would have.

use super::JoinSpec;
use super::side::Side;
use super::sorted_queue::SortedQueue;
use crate::selector::Projector;
use eywa_model::{Arithmetic, Columns, Comparison, Duration, Expr, Function, Value};
use std::collections::BTreeSet;
use std::ops::Range;

/// Keeping a row in the index costs about as much as looking at this many.
const LOOKS_FOR_A_ROW: usize = 24;
/// The looks that it begins with, and the most that it saves up.
const LOOKS: Range<usize> = 1 << 10..1 << 24;

pub(super) struct Threshold {
    /// The value of a left row, and the bound of a right one.
    sides: [Projector; 2],
    /// The rows above the bound pass, and not those below it.
    passes_above: bool,
    /// No other filter reads the right side.
    pub is_alone: bool,
    /// For each side, the place of each row by its number.
    places: [Vec<AxisPoint>; 2],
    /// Some left row has had a value that is on no axis. Until then, none need be looked for.
    has_others: bool,
    /// How many more rows it may look at without an index. `None` once it has one.
    looks: Option<usize>,
    /// The left rows by key, by the place of the value, and by number. Those that come in that
    /// order, as with the times of readings, need no tree.
    queue: SortedQueue<(u32, AxisPoint)>,
    tree: BTreeSet<(u32, AxisPoint, u32)>,
}

/// Where a value lies, as far as a double can tell.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct AxisPoint {
    axis: ValueAxis,
    bits: i64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum ValueAxis {
    /// No value, which is never greater or less.
    #[default]
    None,
    Number,
    Time,
    /// Any other value. The index tells nothing about it.
    Other,
}

impl AxisPoint {
    /// The bits of doubles rise with them once those of the negative ones are turned round.
    fn new(axis: ValueAxis, position: f64) -> Self {
        let bits = position.to_bits().cast_signed();
        Self { axis, bits: if bits < 0 { bits ^ i64::MAX } else { bits } }
    }

    #[inline]
    fn of(value: &Value) -> Self {
        match (value.as_double(), value.as_time()) {
            (Some(number), _) if number.is_finite() => Self::new(ValueAxis::Number, number),
            (_, Some(time)) => Self::new(ValueAxis::Time, time.0 as f64),
            _ => Self {
                axis: if value.is_bound() { ValueAxis::Other } else { ValueAxis::None },
                bits: 0,
            },
        }
    }

    /// Moved to one side by more than any rounding in a comparison can make up for.
    fn widened(self, side: f64) -> Self {
        let position = f64::from_bits(
            (if self.bits < 0 { self.bits ^ i64::MAX } else { self.bits }).cast_unsigned(),
        );
        let margin = match self.axis {
            ValueAxis::Time => 1.0 + position.abs() * 1e-15,
            _ => f64::MIN_POSITIVE + position.abs() * 1e-6,
        };
        Self::new(self.axis, position + side * margin)
    }

    fn is_on_axis(self) -> bool {
        matches!(self.axis, ValueAxis::Number | ValueAxis::Time)
    }
}

/// The ways to write a comparison with one of its terms alone on the left. Where both are times,
/// `a - b < length` says the same as `a < b + length` and as `b > a - length`.
fn spellings(test: &Expr) -> Vec<(Comparison, Expr, Expr)> {
    let Expr::Call(Function::Compare(how), arguments) = test else { return Vec::new() };
    let [first, second] = arguments.as_slice() else { return Vec::new() };
    let mut all = Vec::new();
    for (how, left, right) in [(*how, first, second), (how.mirrored(), second, first)] {
        all.push((how, left.clone(), right.clone()));
        if let Some((a, b, length)) = time_apart(left, right) {
            // Where that sum has no value, a text takes its place, which rules out no row.
            let moved = |time: &Expr, way| {
                let sum = Expr::call(
                    Function::Arithmetic(way),
                    [time.clone(), Expr::Const(length.clone())],
                );
                Expr::call(Function::Coalesce, [sum, Expr::Const(Value::string(""))])
            };
            all.push((how, a.clone(), moved(b, Arithmetic::Add)));
            all.push((how.mirrored(), b.clone(), moved(a, Arithmetic::Subtract)));
        }
    }
    all
}

/// For `a - b` against a duration, or `TOTAL_SECONDS(a - b)` against a number: `a`, `b` and the
/// duration. A number is rounded to microseconds, which the index's margin makes up for.
fn time_apart<'e>(span: &'e Expr, limit: &Expr) -> Option<(&'e Expr, &'e Expr, Value)> {
    let Expr::Const(limit) = limit else { return None };
    let (difference, length) = match span {
        Expr::Call(Function::Named(named), arguments) if named.name() == "TOTAL_SECONDS" => {
            // A comparison with a float rounds by more than that margin.
            let seconds = limit.as_double().filter(|_| !matches!(limit, Value::Float(_)))?;
            let micros = (seconds.abs() < 1e9).then(|| (seconds * 1e6).round() as i64)?;
            (arguments.first()?, Duration(micros).into())
        }
        _ => (span, limit.as_duration().map(|_| limit.clone())?),
    };
    match difference {
        Expr::Call(Function::Arithmetic(Arithmetic::Subtract), terms)
            if let [a, b] = &terms[..] =>
        {
            Some((a, b, length))
        }
        _ => None,
    }
}

impl Threshold {
    pub fn of(spec: &JoinSpec) -> Option<Self> {
        let left = spec.widths[0];
        let reads_right = |expr: &Expr| expr.columns().iter().any(|column| *column >= left);
        let is_bound =
            |expr: &Expr| reads_right(expr) && expr.columns().iter().all(|column| *column >= left);
        spec.filter.iter().find_map(|test| {
            let parts_sides =
                |(_, value, bound): &(_, Expr, Expr)| !reads_right(value) && is_bound(bound);
            let (how, value, bound) = spellings(test).into_iter().find(parts_sides)?;
            (how != Comparison::Equal).then(|| Self {
                sides: [
                    Projector::new([&value]),
                    Projector::new([&bound.renumber(|column| column - left)]),
                ],
                passes_above: matches!(how, Comparison::Greater | Comparison::GreaterOrEqual),
                is_alone: spec.filter.iter().filter(|other| reads_right(other)).count() == 1,
                places: Default::default(),
                has_others: false,
                looks: Some(LOOKS.start),
                queue: SortedQueue::default(),
                tree: BTreeSet::new(),
            })
        })
    }

    /// Notes the places of the `kept` rows of one side, or of all, which have these `numbers`.
    pub fn place(
        &mut self,
        side: usize,
        rows: &Columns,
        kept: Option<&[u32]>,
        numbers: impl Iterator<Item = u32>,
    ) {
        let (values, places) = (self.sides[side].apply_to(rows, kept, &[]), &mut self.places[side]);
        for (row, value) in numbers.zip(values.vectors()[0].iter()) {
            places.resize(places.len().max(row as usize + 1), AxisPoint::default());
            let place = AxisPoint::of(&value);
            self.has_others |= side == 0 && place.axis == ValueAxis::Other;
            places[row as usize] = place;
        }
    }

    /// Adds a left row.
    #[inline]
    pub fn insert(&mut self, key: u32, row: u32) {
        if let Some(looks) = &mut self.looks {
            return *looks = LOOKS.end.min(*looks + LOOKS_FOR_A_ROW);
        }
        let place = self.places[0][row as usize];
        if !self.queue.push((key, place), row) {
            self.tree.insert((key, place, row));
        }
    }

    #[inline]
    pub fn remove(&mut self, key: u32, row: u32) {
        if self.looks.is_none() && !self.queue.remove(row) {
            self.tree.remove(&(key, self.places[0][row as usize], row));
        }
    }

    /// Removes all left rows.
    pub fn clear(&mut self) {
        (self.queue, self.tree) = Default::default();
    }

    /// False if the left row is sure to fail the bound of the right one.
    #[inline]
    pub fn may_pass(&self, left: u32, right: u32) -> bool {
        let (value, bound) = (self.places[0][left as usize], self.places[1][right as usize]);
        match value.axis == bound.axis && bound.is_on_axis() {
            true if self.passes_above => value >= bound.widened(-1.0),
            true => value <= bound.widened(1.0),
            false => true,
        }
    }

    /// Finds the `left` rows that may pass the bound of this right one.
    #[inline]
    pub fn passing(&mut self, left: &Side, key: u32, right: u32, found: &mut Vec<u32>) {
        let bound = self.places[1][right as usize];
        let end = |axis, bits| AxisPoint { axis, bits };
        let places = match bound.axis {
            ValueAxis::None => return found.clear(),
            ValueAxis::Other => [end(ValueAxis::Number, i64::MIN), end(ValueAxis::Time, i64::MAX)],
            axis if self.passes_above => [bound.widened(-1.0), end(axis, i64::MAX)],
            axis => [end(axis, i64::MIN), bound.widened(1.0)],
        };
        self.find(left, key, places, found);
    }

    /// Finds the `left` rows that may pass the bound of one of two right rows and not that of the
    /// other. Returns false if it cannot tell.
    #[inline]
    pub fn between(
        &mut self,
        left: &Side,
        key: u32,
        rights: [u32; 2],
        found: &mut Vec<u32>,
    ) -> bool {
        let [a, b] = rights.map(|right| self.places[1][right as usize]);
        let can_tell = a.axis == b.axis && a.is_on_axis();
        if can_tell {
            self.find(left, key, [a.min(b).widened(-1.0), a.max(b).widened(1.0)], found);
        }
        can_tell
    }

    /// Finds the rows from one place to another, and those of which it can tell nothing.
    #[inline]
    fn find(&mut self, left: &Side, key: u32, [first, last]: [AxisPoint; 2], found: &mut Vec<u32>) {
        let other = AxisPoint { axis: ValueAxis::Other, bits: 0 };
        found.clear();
        let Some(looks) = self.looks else {
            self.scan(key, first, last, found);
            if self.has_others {
                self.scan(key, other, other, found);
            }
            return;
        };
        let mut looked = 0;
        for (row, _) in left.with_key(key) {
            let place = self.places[0][row as usize];
            if (first..=last).contains(&place) || place == other {
                found.push(row);
            }
            looked += 1;
        }
        self.looks = looks.checked_sub(looked);
        if self.looks.is_none() {
            let present = (0..).zip(&left.entries).filter(|(_, entry)| entry.count != 0);
            self.tree = present
                .map(|(row, entry)| (entry.key, self.places[0][row as usize], row))
                .collect();
        }
    }

    fn scan(&self, key: u32, first: AxisPoint, last: AxisPoint, found: &mut Vec<u32>) {
        self.queue.scan((key, first)..=(key, last), found);
        if !self.tree.is_empty() {
            let from = self.tree.range((key, first, 0)..);
            let within = from.take_while(|own| (own.0, own.1) <= (key, last));
            found.extend(within.map(|(_, _, row)| *row));
        }
    }

    pub fn memory(&self) -> usize {
        (self.queue.len() + self.tree.len()) * size_of::<(u32, AxisPoint, u32, AxisPoint)>()
    }
}
