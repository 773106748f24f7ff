//! Sliding and stepped windows. Both give each row an instant to come and an instant to go.

use super::queue::Queue;
use crate::row_map::Bag;
use eywa_model::{Changes, Duration, Step, Time, TimedRows, Value};
use std::collections::BTreeMap;

pub(crate) struct TimeWindow {
    range: Duration,
    step: Option<Step>,
    width: usize,
    /// The rows that arrived in time order, and so come and go in that order.
    ordered: Queue,
    /// How many of them have come.
    held: usize,
    /// The others, by the instant of their next move and then by arrival.
    stragglers: BTreeMap<(Time, u64), Straggler>,
    arrivals: u64,
}

struct Straggler {
    row: Box<[Value]>,
    /// When it will go, while it has not come yet.
    goes: Option<Time>,
}

impl TimeWindow {
    pub fn new(width: usize, range: Duration, step: Option<Step>) -> Self {
        let (ordered, stragglers) = (Queue::new(width), BTreeMap::new());
        Self { range, step, width, ordered, held: 0, stragglers, arrivals: 0 }
    }

    #[inline]
    fn comes(&self, time: Time) -> Time {
        self.step.map_or(time, |step| step.after(time))
    }

    #[inline]
    fn goes(&self, time: Time) -> Time {
        self.comes(time + self.range)
    }

    /// Queues rows. None comes before `frontier`, since the instants before it are over.
    pub fn push(&mut self, rows: &TimedRows, frontier: Time) {
        for (time, due, row) in rows.iter() {
            let (on_time, goes) = (self.comes(time), self.goes(time));
            let due = due.max(frontier);
            let comes =
                if due <= on_time { on_time } else { self.step.map_or(due, |step| step.ceil(due)) };
            if goes <= comes {
                continue;
            }
            let in_order = self.ordered.last_time().is_none_or(|last| last <= time);
            if in_order && comes == on_time {
                self.ordered.push(time, row);
            } else {
                self.straggle(comes, Straggler { row: row.into(), goes: Some(goes) });
            }
        }
    }

    fn straggle(&mut self, moves: Time, straggler: Straggler) {
        self.arrivals += 1;
        self.stragglers.insert((moves, self.arrivals), straggler);
    }

    /// The next instant at which a row comes or goes, or `Time::END`.
    #[inline]
    pub fn next_change(&self) -> Time {
        let comes = self.ordered.time(self.held).map_or(Time::END, |time| self.comes(time));
        let goes = self.ordered.time(0).map_or(Time::END, |time| self.goes(time));
        let straggler = self.stragglers.first_key_value().map_or(Time::END, |((at, _), _)| *at);
        comes.min(goes).min(straggler)
    }

    #[inline]
    pub fn advance(&mut self, now: Time, out: &mut Changes) {
        // A stepped window is only advanced to its steps, where it holds [now − range, now).
        let newest = if self.step.is_some() { now - Duration(1) } else { now };
        let too_old = newest - self.range;
        while self.held > 0 && self.ordered.time(0).is_some_and(|time| time <= too_old) {
            out.push(self.ordered.pop(), -1);
            self.held -= 1;
        }
        while self.ordered.time(self.held).is_some_and(|time| time <= newest) {
            out.push(self.ordered.row(self.held).cloned(), 1);
            self.held += 1;
        }
        while let Some(first) = self.stragglers.first_entry().filter(|first| first.key().0 <= now) {
            let Straggler { row, goes } = first.remove();
            out.push_slice(&row, if goes.is_some() { 1 } else { -1 });
            if let Some(goes) = goes {
                self.straggle(goes, Straggler { row, goes: None });
            }
        }
    }

    pub fn is_sliding(&self) -> bool {
        self.step.is_none()
    }

    /// Whether both hold the same rows, which will go at the same instants. With `waiting`, the
    /// rows that have yet to come count too.
    pub fn agrees_with(&self, other: &Self, waiting: bool) -> bool {
        let mut difference = Bag::new(self.width + 1);
        for (window, sign) in [(self, 1), (other, -1)] {
            let mut add = |goes: Time, row: &mut dyn Iterator<Item = &Value>| {
                difference
                    .add(&row.cloned().chain([Value::DateTime(goes)]).collect::<Vec<_>>(), sign);
            };
            let compared = if waiting { window.ordered.len() } else { window.held };
            for (index, time) in (0..compared).filter_map(|i| Some((i, window.ordered.time(i)?))) {
                add(window.goes(time), &mut window.ordered.row(index));
            }
            for ((moves, _), straggler) in
                window.stragglers.iter().filter(|(_, s)| waiting || s.goes.is_none())
            {
                add(*moves, &mut straggler.row.iter());
            }
        }
        difference.is_empty()
    }

    pub fn memory(&self) -> usize {
        let straggler = size_of::<((Time, u64), Straggler)>() + self.width * size_of::<Value>();
        self.ordered.memory() + self.stragglers.len() * straggler
    }
}
