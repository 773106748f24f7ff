//! Where the changes that have come through an exchange enter a dataflow.

use super::Parcel;
use crate::operator::union::united;
use crate::updates::{Instant, Updates};
use eywa_model::{Cells, Columns, Time, TimedRows, Vector};
use std::collections::VecDeque;

/// What each worker has sent, in the order of its instants.
#[derive(Default)]
pub(crate) struct ExchangeInlet(Vec<SenderQueue>);

#[derive(Default)]
struct SenderQueue {
    waiting: VecDeque<Updates>,
    /// How many changes of the first have been given.
    given: usize,
}

impl Parcel {
    /// No count window is on a worker, so each instant is the first of its time.
    pub(crate) fn of_changes(port: usize, changes: Updates) -> Self {
        let (times, len) = (changes.times(), changes.len());
        let counts = Columns::from_vectors(len, [Vector::from(Cells::Int(changes.counts))]);
        let rows = TimedRows { rows: changes.rows.beside(counts), times, late: Vec::new() };
        Self { port, rows, due: Time::START }
    }

    fn changes(&self) -> Option<Updates> {
        let TimedRows { rows, times, .. } = &self.rows;
        let Cells::Int(counts) = rows.vectors().last()?.cells() else { return None };
        let at = times.iter().copied().map(Instant::first).collect();
        Some(Updates { rows: rows.project(0..rows.width() - 1), counts: counts.clone(), at })
    }
}

impl ExchangeInlet {
    pub fn push(&mut self, sender: usize, parcel: &Parcel) {
        self.0.resize_with(self.0.len().max(sender + 1), SenderQueue::default);
        self.0[sender].waiting.extend(parcel.changes().filter(|changes| !changes.is_empty()));
    }

    /// The time by which about this many changes of one sender have come, or `Time::END`.
    pub fn time_after(&self, rows: usize) -> Time {
        let time = |queue: &SenderQueue| {
            let at = &queue.waiting.front()?.at;
            Some(at.get(queue.given + rows).or(at.last())?.time)
        };
        self.0.iter().filter_map(time).min().unwrap_or(Time::END)
    }

    /// Gives the changes before `until`.
    pub fn advance(&mut self, until: Instant) -> Updates {
        united(self.0.iter_mut().map(|queue| queue.advance(until)))
    }
}

impl SenderQueue {
    fn advance(&mut self, until: Instant) -> Updates {
        let mut out = Updates::default();
        while let Some(first) = self.waiting.front_mut() {
            let (start, end) = (self.given, first.before(until));
            if end < first.len() {
                out.append(first.slice(start..end).into_owned());
                self.given = end;
                break;
            }
            out.append(if start == 0 {
                std::mem::take(first)
            } else {
                first.slice(start..end).into_owned()
            });
            self.waiting.pop_front();
            self.given = 0;
        }
        out
    }
}
