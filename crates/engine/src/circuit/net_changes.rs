//! A query's changes since its last report, in which a row that came and went has cancelled out.
//!
//! That takes a bag, which finds equal rows by their hashes. But a running aggregate mostly has a
//! change or two at an instant, and reports them at once. Those are compared where they lie.

use crate::bag::Bag;
use crate::updates::Updates;
use eywa_model::{Changes, Columns, RowSet, Value};
use std::ops::Range;

/// The most changes of one instant that are compared with each other.
const FEW: usize = 6;

pub(super) struct NetChanges {
    bag: Bag,
    /// The changes in hand, for as long as the bag is not needed. A row's number is then its place here.
    bypass: Option<Changes>,
    /// It is never [cleared](Self::clear), and so has all of the query's results.
    is_cumulative: bool,
    /// The rows whose counts may not be zero. One may be listed more than once.
    listed: Vec<u32>,
    /// How many rows have a count.
    present: usize,
    /// The bag's numbers of the changes in hand, and of other rows that may be gone by their end.
    numbers: Vec<u32>,
    /// The sum of the changes that have been taken. See [`QueryTerms`](super::QueryTerms).
    taken: Option<Bag>,
    /// What an earlier run has reported, until this one's first report.
    earlier: Option<Changes>,
}

impl NetChanges {
    pub fn new(width: usize, is_cumulative: bool, keeps_results: bool) -> Self {
        let (bypass, listed, present, numbers, earlier) = Default::default();
        let (bag, taken) = (Bag::new(width), keeps_results.then(|| Bag::new(width)));
        Self { bag, bypass, is_cumulative, listed, present, numbers, taken, earlier }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.present == 0
    }

    /// Whether it has yet to [catch up](Self::catch_up).
    #[inline]
    pub fn follows_on(&self) -> bool {
        self.earlier.is_some()
    }

    /// Each row under its number.
    #[inline]
    pub fn rows(&self) -> &Columns {
        self.bypass.as_ref().map_or(self.bag.rows(), |changes| &changes.rows)
    }

    #[inline]
    pub fn count(&self, number: u32) -> i64 {
        match &self.bypass {
            Some(changes) => changes.counts[number as usize],
            None => self.bag.count(number),
        }
    }

    /// The numbers of the rows that have a count, each once, if it has been [tidied](Self::tidy).
    #[inline]
    pub fn listed(&self) -> &[u32] {
        &self.listed
    }

    #[inline]
    pub fn tidy(&mut self) {
        if self.bypass.is_none() {
            self.listed.retain(|number| self.bag.count(*number) != 0);
        }
        if self.listed.len() > self.present {
            self.listed.sort_unstable();
            self.listed.dedup();
        }
    }

    /// Gets ready to [`add`](Self::add) these changes. Follow with [`end`](Self::end).
    pub fn begin(&mut self, changes: &Updates) {
        if self.is_cumulative || !self.is_empty() || self.follows_on() {
            self.numbers = self.bag.number(&changes.rows);
        } else {
            self.bypass = Some(changes.changes());
        }
    }

    /// Whether to add these changes means that its [`rows`](Self::rows) become another table.
    #[inline]
    pub fn ends_bypass(&self, rows: &Range<usize>) -> bool {
        self.bypass.is_some() && (rows.len() > FEW || !self.is_empty())
    }

    /// Takes some of the changes in hand, which are those of one instant.
    #[inline]
    pub fn add(&mut self, changes: &Updates, rows: Range<usize>) {
        if self.ends_bypass(&rows) {
            self.numbers = self.bag.number(&changes.rows);
            self.end_bypass();
        }
        let Some(Changes { rows: table, counts }) = &mut self.bypass else {
            return rows.for_each(|row| self.add_one(self.numbers[row], changes.counts[row]));
        };
        for row in rows {
            match self.listed.iter().find(|own| table.same(**own as usize, table, row)) {
                Some(&own) => {
                    counts[own as usize] = counts[own as usize].saturating_add(counts[row])
                }
                None => self.listed.push(row as u32),
            }
        }
        self.listed.retain(|row| counts[*row as usize] != 0);
        self.present = self.listed.len();
    }

    /// Puts the changes that have not been reported into the bag.
    fn end_bypass(&mut self) {
        if let Some(changes) = self.bypass.take().filter(|_| !self.is_empty()) {
            let unreported = changes.take(&std::mem::take(&mut self.listed));
            self.present = 0;
            self.add_all(&unreported);
        }
    }

    pub fn end(&mut self) {
        self.end_bypass();
        if !self.numbers.is_empty() {
            self.tidy();
            self.bag.release(&std::mem::take(&mut self.numbers));
        }
    }

    #[inline]
    fn add_one(&mut self, number: u32, count: i64) {
        let before = self.bag.add(number, count);
        if before == 0 {
            self.listed.push(number);
        }
        self.present = self.present + usize::from(before == 0)
            - usize::from(before.saturating_add(count) == 0);
    }

    fn add_all(&mut self, changes: &Changes) {
        let numbers = self.bag.number(&changes.rows);
        for (number, count) in numbers.iter().zip(&changes.counts) {
            self.add_one(*number, *count);
        }
        self.numbers.extend(numbers);
    }

    /// Begins anew after a report, unless it is cumulative.
    #[inline]
    pub fn clear(&mut self) {
        if self.is_cumulative {
            return;
        }
        if let Some(mut taken) = self.taken.take() {
            let counts: Vec<_> = self.listed.iter().map(|number| self.count(*number)).collect();
            taken.add_all(&self.rows().take(&self.listed), &counts);
            self.taken = Some(taken);
        }
        for number in self.listed.drain(..).filter(|_| self.bypass.is_none()) {
            self.bag.add(number, -self.bag.count(number));
            self.numbers.push(number);
        }
        self.present = 0;
    }

    /// What has been reported, in sum. Until it `has_caught_up`, only an earlier run can have told that.
    pub fn results(&self, has_caught_up: bool) -> Option<Changes> {
        let taken = || self.taken.as_ref().filter(|_| has_caught_up).map(Bag::contents);
        self.earlier.clone().or_else(taken)
    }

    /// The `earlier` results begin with the `shown` columns.
    pub fn follow_on(&mut self, earlier: Changes, shown: usize) {
        if self.taken.is_some() && earlier.rows.width() >= shown {
            self.earlier = Some(Changes { rows: earlier.rows.project(0..shown), ..earlier });
        }
    }

    /// Ends a replay: what it has taken in silence becomes a change from what was really reported.
    pub fn catch_up(&mut self) {
        let Some((earlier, taken)) = self.earlier.take().zip(self.taken.as_mut()) else { return };
        let replayed = taken.contents();
        let mut present = replayed.clone();
        present.append(&self.bag.contents(), 1);
        let earlier = with_hidden_columns(earlier, &present.consolidated());
        *taken = Bag::new(earlier.rows.width());
        taken.add_all(&earlier.rows, &earlier.counts);
        self.add_all(&replayed.since(&earlier));
    }

    pub fn memory(&self) -> usize {
        self.bag.memory() + self.taken.as_ref().map_or(0, Bag::memory)
    }
}

/// Gives `shown` results the columns that they were sorted by. A result that is still `present`
/// takes them from there, so that it counts as unchanged.
fn with_hidden_columns(shown: Changes, present: &Changes) -> Changes {
    let (width, full) = (shown.rows.width(), present.rows.width());
    if width == full {
        return shown;
    }
    let (mut shown, mut kinds) = (shown.consolidated(), RowSet::new(width));
    kinds.intern(&shown.rows);
    let mut all = Changes::new(full);
    for (row, kind) in kinds.find(&present.rows.project(0..width)).into_iter().enumerate() {
        if let Some(left) = shown.counts.get_mut(kind as usize) {
            let kept = present.counts[row].clamp(0, (*left).max(0));
            *left -= kept;
            all.push(present.rows.cells(row), kept);
        }
    }
    for (cells, count) in shown.iter() {
        all.push(cells.into_iter().chain(std::iter::repeat(Value::Null)).take(full), count);
    }
    all.consolidated()
}
