//! What flows between operators: changes, each with its instant.

use eywa_model::{Cells, Changes, Columns, RowSet, Time, Value, Vector};
use std::borrow::Cow;
use std::ops::Range;

/// A moment of evaluation. A count window closes once for each row, so one time can have several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Instant {
    pub time: Time,
    pub turn: u32,
}

/// Changes in the order of their instants. They need not be consolidated, but a row never goes
/// before it has come. So after any of them, the rows so far are a bag.
#[derive(Clone, Debug, Default)]
pub(crate) struct Updates {
    pub rows: Columns,
    pub counts: Vec<i64>,
    pub at: Vec<Instant>,
}

/// Rows of some table, picked by their numbers, on their way to becoming [`Updates`].
#[derive(Default)]
pub(crate) struct Picks {
    pub rows: Vec<u32>,
    pub counts: Vec<i64>,
    pub at: Vec<Instant>,
}

impl Instant {
    pub const START: Self = Self::first(Time::START);
    pub const END: Self = Self::first(Time::END);

    /// The first instant of a time.
    #[inline]
    pub const fn first(time: Time) -> Self {
        Self { time, turn: 0 }
    }

    #[must_use]
    pub fn next(self) -> Self {
        Self { turn: self.turn.saturating_add(1), ..self }
    }

    /// The first time of which no instant lies before this one.
    pub fn untouched(self) -> Time {
        if self.turn == 0 { self.time } else { self.time.next() }
    }
}

impl Updates {
    pub fn new(width: usize) -> Self {
        Self { rows: Columns::new(width), ..Self::default() }
    }

    /// Changes that all have one instant.
    pub fn of(changes: Changes, at: Instant) -> Self {
        Self { at: vec![at; changes.len()], rows: changes.rows, counts: changes.counts }
    }

    /// Rows with no columns, which only mark these instants.
    pub fn marking(at: Vec<Instant>) -> Self {
        Self { rows: Columns::from_vectors::<Vector>(at.len(), []), counts: vec![1; at.len()], at }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.counts.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = Value>, count: i64, at: Instant) {
        self.rows.push(cells);
        self.counts.push(count);
        self.at.push(at);
    }

    /// Adds changes of the same or later instants.
    pub fn append(&mut self, later: Self) {
        if self.is_empty() && !later.is_empty() {
            *self = later;
        } else if !later.is_empty() {
            self.rows.append(&later.rows);
            self.counts.extend(later.counts);
            self.at.extend(later.at);
        }
    }

    pub fn changes(&self) -> Changes {
        Changes { rows: self.rows.clone(), counts: self.counts.clone() }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        self.with_rows(self.rows.take(rows), Some(rows))
    }

    /// Other `cells`, which were made of these `rows`, or of all.
    pub fn with_rows(&self, cells: Columns, rows: Option<&[u32]>) -> Self {
        match rows {
            None => Self { rows: cells, counts: self.counts.clone(), at: self.at.clone() },
            Some(rows) => Self {
                rows: cells,
                counts: rows.iter().map(|row| self.counts[*row as usize]).collect(),
                at: rows.iter().map(|row| self.at[*row as usize]).collect(),
            },
        }
    }

    pub fn slice(&self, rows: Range<usize>) -> Cow<'_, Self> {
        if rows.len() == self.len() {
            return Cow::Borrowed(self);
        }
        let (counts, at) = (self.counts[rows.clone()].to_vec(), self.at[rows.clone()].to_vec());
        Cow::Owned(Self { rows: self.rows.slice(rows), counts, at })
    }

    /// How many changes lie before this instant.
    #[inline]
    pub fn before(&self, instant: Instant) -> usize {
        match (self.at.first(), self.at.last()) {
            (Some(first), _) if *first >= instant => 0,
            (_, Some(last)) if *last < instant => self.len(),
            _ => self.at.partition_point(|at| *at < instant),
        }
    }

    /// The changes of the instants `from..until`.
    pub fn between(&self, from: Instant, until: Instant) -> Cow<'_, Self> {
        self.slice(self.before(from)..self.before(until))
    }

    /// The rows that come.
    pub fn arrivals(&self) -> Cow<'_, Self> {
        if self.counts.iter().all(|count| *count > 0) {
            return Cow::Borrowed(self);
        }
        Cow::Owned(self.take(&self.coming()))
    }

    /// The numbers of the changes that take nothing back.
    pub fn coming(&self) -> Vec<u32> {
        let (mut coming, mut len) = (vec![0; self.len()], 0);
        for (row, count) in (0..).zip(&self.counts) {
            coming[len] = row;
            len += usize::from(*count >= 0);
        }
        coming.truncate(len);
        coming
    }

    /// Each row once at each time, with the sum of its counts there.
    pub fn consolidated(&self) -> Self {
        let numbers = RowSet::new(self.rows.width() + 1)
            .intern(&self.rows.clone().beside(self.time_column()));
        let mut picks = Picks::default();
        for (row, number) in numbers.into_iter().enumerate() {
            match picks.counts.get_mut(number as usize) {
                Some(count) => *count = count.saturating_add(self.counts[row]),
                None => picks.push(row as u32, self.counts[row], self.at[row]),
            }
        }
        picks.from(&self.rows)
    }

    /// The end of the changes from `row` on that have the instant `at`.
    #[inline]
    pub fn end_of(&self, row: usize, at: Instant) -> usize {
        row + self.at[row..].iter().take_while(|own| **own == at).count()
    }

    /// Each of its instants, with the changes that it has.
    pub fn instants(&self) -> impl Iterator<Item = (Instant, Range<usize>)> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let at = *self.at.get(start)?;
            let rows = start..self.end_of(start, at);
            start = rows.end;
            Some((at, rows))
        })
    }

    /// Whether its changes are of several instants.
    pub fn has_several_instants(&self) -> bool {
        self.at.first() != self.at.last()
    }

    pub fn times(&self) -> Vec<Time> {
        self.at.iter().map(|at| at.time).collect()
    }

    /// The time of each change, as a column.
    pub fn time_column(&self) -> Columns {
        Columns::from_vectors(self.len(), [Vector::from(Cells::DateTime(self.times()))])
    }
}

impl Picks {
    pub fn with_capacity(len: usize) -> Self {
        let (rows, counts) = (Vec::with_capacity(len), Vec::with_capacity(len));
        Self { rows, counts, at: Vec::with_capacity(len) }
    }

    #[inline(always)]
    pub fn push_all(&mut self, rows: Range<u32>, count: i64, at: Instant) {
        if rows.len() == 1 {
            return self.push(rows.start, count, at);
        }
        self.rows.extend(rows);
        self.counts.resize(self.rows.len(), count);
        self.at.resize(self.rows.len(), at);
    }

    #[inline(always)]
    pub fn push(&mut self, row: u32, count: i64, at: Instant) {
        self.rows.push(row);
        self.counts.push(count);
        self.at.push(at);
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn from(self, table: &Columns) -> Updates {
        Updates { rows: table.pick(&self.rows), counts: self.counts, at: self.at }
    }
}
