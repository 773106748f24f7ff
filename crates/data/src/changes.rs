//! Rows by column, with a count or a time for each.

use crate::{Columns, RowSet, Rows, Time, Value};
use std::ops::Range;

/// Rows that come (a positive count) and go (a negative one).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub rows: Columns,
    pub counts: Vec<i64>,
}

impl Changes {
    pub fn new(width: usize) -> Self {
        Self { rows: Columns::new(width), counts: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.counts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = Value>, count: i64) {
        self.rows.push(cells);
        self.counts.push(count);
    }

    /// Each row as values. This is the slow way to read many.
    pub fn iter(&self) -> impl Iterator<Item = (Vec<Value>, i64)> + Clone {
        self.rows.iter().zip(self.counts.iter().copied())
    }

    #[must_use]
    pub fn take(&self, rows: &[u32]) -> Self {
        Self {
            rows: self.rows.take(rows),
            counts: rows.iter().map(|row| self.counts[*row as usize]).collect(),
        }
    }

    /// Adds the changes of `other`, each times `factor`.
    pub fn append(&mut self, other: &Self, factor: i64) {
        self.rows.append(&other.rows);
        self.counts.extend(other.counts.iter().map(|count| count.saturating_mul(factor)));
    }

    /// The same changes with each row at most once, and none whose counts add up to zero.
    #[must_use]
    pub fn consolidated(&self) -> Self {
        let mut set = RowSet::new(self.rows.width());
        let numbers = set.intern(&self.rows);
        if set.len() == self.len() && !self.counts.contains(&0) {
            return self.clone();
        }
        let mut counts = vec![0i64; set.len()];
        for (number, count) in numbers.into_iter().zip(&self.counts) {
            counts[number as usize] = counts[number as usize].saturating_add(*count);
        }
        let kept: Vec<_> = (0..)
            .zip(&counts)
            .filter(|(_, count)| **count != 0)
            .map(|(number, _)| number)
            .collect();
        Self { rows: set.rows().clone(), counts }.take(&kept)
    }

    /// The changes that turn `old` into these.
    #[must_use]
    pub fn since(&self, old: &Self) -> Self {
        let mut both = Self::new(self.rows.width());
        both.append(old, -1);
        both.append(self, 1);
        both.consolidated()
    }

    pub fn memory(&self) -> usize {
        self.rows.memory() + size_of_val(&self.counts[..])
    }
}

/// Every row comes once.
impl From<Columns> for Changes {
    fn from(rows: Columns) -> Self {
        Self { counts: vec![1; rows.len()], rows }
    }
}

impl From<Rows> for Changes {
    fn from(rows: Rows) -> Self {
        Columns::from(rows).into()
    }
}

/// Rows of a stream, each with its event time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TimedRows {
    pub rows: Columns,
    pub times: Vec<Time>,
    /// For each late row, in ascending order: its index, and its *due* time, which is the
    /// stream's progress when it arrived. It counts from then on, whatever the network does.
    pub late: Vec<(usize, Time)>,
}

impl TimedRows {
    pub fn new(width: usize) -> Self {
        Self { rows: Columns::new(width), times: Vec::new(), late: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// The bytes of its cells and times.
    pub fn memory(&self) -> usize {
        self.rows.memory() + size_of::<Time>() * self.len()
    }

    /// Adds a row. `due` is later than `time` only for a late row.
    pub fn push(&mut self, time: Time, due: Time, cells: impl IntoIterator<Item = Value>) {
        if due > time {
            self.late.push((self.times.len(), due));
        }
        self.times.push(time);
        self.rows.push(cells);
    }

    /// Adds all rows of `other`.
    pub fn append(&mut self, other: &Self) {
        let before = self.len();
        self.late.extend(other.late.iter().map(|(index, due)| (before + index, *due)));
        self.times.extend(&other.times);
        self.rows.append(&other.rows);
    }

    /// The time from which a row counts: its own, unless it is late.
    #[inline]
    pub fn due(&self, row: usize) -> Time {
        self.late
            .binary_search_by_key(&row, |(index, _)| *index)
            .map_or(self.times[row], |at| self.late[at].1)
    }

    /// The rows with these numbers.
    #[must_use]
    pub fn take(&self, rows: &[u32]) -> Self {
        self.retimed(self.rows.take(rows), rows.iter().map(|row| *row as usize))
    }

    /// The rows that pass a test of their number and their time.
    #[must_use]
    pub fn filter(&self, test: impl Fn(usize, Time) -> bool) -> Self {
        let kept = (0..self.len()).filter(|row| test(*row, self.times[*row]));
        self.take(&kept.map(|row| row as u32).collect::<Vec<_>>())
    }

    #[must_use]
    pub fn slice(&self, rows: Range<usize>) -> Self {
        if self.late.is_empty() {
            let times = self.times[rows.clone()].to_vec();
            return Self { rows: self.rows.slice(rows), times, late: Vec::new() };
        }
        self.retimed(self.rows.slice(rows.clone()), rows)
    }

    /// Other `cells`, which were made of these `rows`, with the times of those.
    pub fn retimed(&self, cells: Columns, rows: impl Iterator<Item = usize> + Clone) -> Self {
        let dues = rows.clone().map(|row| (self.times[row], self.due(row))).enumerate();
        let late = dues.filter(|(_, (time, due))| due > time).map(|(index, (_, due))| (index, due));
        let late = if self.late.is_empty() { Vec::new() } else { late.collect() };
        Self { rows: cells, times: rows.map(|row| self.times[row]).collect(), late }
    }

    /// Each row with its time and its due time. This is the slow way to read many.
    pub fn iter(&self) -> impl Iterator<Item = (Time, Time, Vec<Value>)> {
        (0..self.len()).map(|row| (self.times[row], self.due(row), self.rows.row(row)))
    }
}
