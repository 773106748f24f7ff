//! `--for`: gives a row only once it has been there for some time without a break.
//!
//! Its second input, if it has one, marks the instants that the query's windows make. It saves nothing, since a restart replays at least that much time.

use super::{Operator, Slice, Stepped};
use crate::bag::Bag;
use crate::updates::{Instant, Picks, Updates};
use eywa_model::{Duration, Time};
use std::collections::BTreeSet;

pub(crate) struct Lasting {
    length: Duration,
    /// The query is not evaluated before this.
    not_before: Time,
    /// Its first evaluation, or `Time::END` while none is in sight. A row that needs no reading, such
    /// as a count of 0, comes sooner, but has lasted only since then.
    first: Time,
    rows: Bag,
    /// For each row, its copies from the oldest on. The youngest go first.
    copies: Vec<Vec<Copies>>,
    /// When each of those that have not been given is due, with its row's number.
    due: BTreeSet<(Time, u32)>,
}

#[derive(Clone, Copy)]
struct Copies {
    since: Time,
    count: i64,
    is_given: bool,
}

impl Lasting {
    pub fn new(width: usize, length: Duration, not_before: Time) -> Self {
        let (copies, due) = Default::default();
        Self { length, not_before, first: Time::END, rows: Bag::new(width), copies, due }
    }

    /// Brings a row's copies in line with its count, at the end of an instant.
    fn settle(&mut self, number: u32, at: Instant, out: &mut Picks) {
        let copies = &mut self.copies[number as usize];
        let mut known: i64 = copies.iter().map(|own| own.count).sum();
        let count = self.rows.count(number);
        while known > count
            && let Some(last) = copies.last_mut()
        {
            let gone = last.count.min(known - count);
            (last.count, known) = (last.count - gone, known - gone);
            if last.is_given {
                out.push(number, -gone, at);
            }
            if last.count == 0 {
                self.due.remove(&(last.since + self.length, number));
                copies.pop();
            }
        }
        if count > known {
            let since = at.time.max(self.first);
            match copies.last_mut().filter(|last| last.since == since) {
                Some(last) => last.count += count - known,
                None => copies.push(Copies { since, count: count - known, is_given: false }),
            }
            self.due.insert((since + self.length, number));
        }
    }

    /// Gives the copies that are due before `until`.
    fn give(&mut self, until: Instant, out: &mut Picks) {
        while let Some(&(due, number)) =
            self.due.first().filter(|(due, _)| Instant::first(*due) < until)
        {
            self.due.pop_first();
            let copies = self.copies[number as usize].iter_mut();
            for copies in copies.filter(|own| own.since + self.length == due) {
                copies.is_given = true;
                out.push(number, copies.count, Instant::first(due));
            }
        }
    }
}

impl Operator for Lasting {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let (input, mut out) = (inputs[0], Picks::default());
        let mut marks = inputs.get(1).into_iter().flat_map(|beats| &beats.at);
        if let Some(mark) = marks.find(|at| at.time >= self.not_before) {
            self.begin_by(mark.time);
        }
        let numbers = self.rows.number(&input.rows);
        self.copies.resize(self.rows.rows().len(), Vec::new());
        for (at, rows) in input.instants() {
            self.give(at, &mut out);
            rows.clone().for_each(|row| _ = self.rows.add(numbers[row], input.counts[row]));
            numbers[rows].iter().for_each(|number| self.settle(*number, at, &mut out));
        }
        self.give(slice.until, &mut out);
        let out = out.from(self.rows.rows());
        self.rows.release(&numbers);
        Ok(out)
    }

    fn begin_by(&mut self, time: Time) {
        let first = time.max(self.not_before);
        if first < self.first {
            self.first = first;
            self.copies.iter_mut().flatten().for_each(|copies| copies.since = first);
            self.due = self.due.iter().map(|(_, number)| (first + self.length, *number)).collect();
        }
    }

    fn timer(&self) -> Time {
        self.due.first().map_or(Time::END, |(due, _)| *due)
    }

    fn memory(&self) -> usize {
        let each = size_of::<Vec<Copies>>() + size_of::<Copies>();
        self.rows.memory() + self.rows.len() * each + self.due.len() * size_of::<(Time, u32)>()
    }
}
