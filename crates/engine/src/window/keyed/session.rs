//! `[SESSION g PER column]`: a session's rows come when it ends, and go a microsecond later.

use super::Rule;
use super::rows::KeyedRows;
use crate::updates::{Instant, Picks, Updates};
use eywa_model::{Columns, Duration, Time};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub(in crate::window) struct Sessions {
    gap: Duration,
    /// For each key. One with no rows is not open.
    open: Vec<OpenSession>,
    /// Each open session's key, under a time at or before its end. A row that prolongs a session
    /// leaves its entry alone, and that is moved on when it comes up.
    ends: BinaryHeap<Reverse<(Time, usize)>>,
    /// The rows of the sessions that have just ended, and when they go.
    shown: Vec<u32>,
    goes: Time,
    out: Picks,
    /// A session that began before this may lack rows of one that has ended too soon.
    overdue: Time,
    last_doubtful: Option<Time>,
}

#[derive(Default)]
struct OpenSession {
    slots: Vec<u32>,
    first: Time,
    last: Time,
}

impl Sessions {
    pub fn new(gap: Duration) -> Self {
        let (open, ends, shown, out) = Default::default();
        Self {
            gap,
            open,
            ends,
            shown,
            goes: Time::END,
            out,
            overdue: Time::START,
            last_doubtful: None,
        }
    }
}

impl Rule for Sessions {
    const NEEDS_KEY: bool = true;

    #[inline]
    fn timer(&self) -> Time {
        self.ends.peek().map_or(self.goes, |Reverse((end, _))| self.goes.min(*end))
    }

    fn end_after(&self, time: Time) -> Time {
        time + self.gap
    }

    fn see_overdue(&mut self, entered: Time) {
        self.overdue = entered;
    }

    fn last_doubtful(&self) -> Option<Time> {
        self.last_doubtful
    }

    fn begin(&mut self, rows: &mut KeyedRows, at: Instant) {
        for slot in self.shown.drain(..) {
            self.out.push(slot, -1, at);
            rows.release(slot);
        }
        while let Some(&Reverse((_, key))) =
            self.ends.peek().filter(|Reverse((end, _))| *end <= at.time)
        {
            self.ends.pop();
            let session = &mut self.open[key];
            if session.last + self.gap > at.time {
                self.ends.push(Reverse((session.last + self.gap, key)));
                continue;
            }
            self.shown.extend(std::mem::take(&mut session.slots));
            if session.first < self.overdue {
                self.last_doubtful = Some(at.time);
            }
        }
        self.shown.iter().for_each(|slot| self.out.push(*slot, 1, at));
        self.goes = if self.shown.is_empty() { Time::END } else { at.time.next() };
    }

    /// A late row whose session has ended is left out. The rows of a checkpoint come in time order,
    /// and their session may go on long after the first of them.
    #[inline]
    fn enter(&mut self, rows: &mut KeyedRows, slot: u32, at: Instant, is_new: bool) -> bool {
        self.open.resize_with(rows.key_count(), OpenSession::default);
        let (key, time) = (rows.key(slot), rows.time(slot));
        let session = &mut self.open[key];
        let joins = !session.slots.is_empty() && time + self.gap > session.first;
        if !joins && is_new && time + self.gap <= at.time {
            return false;
        }
        if joins {
            (session.first, session.last) = (session.first.min(time), session.last.max(time));
        } else {
            (session.first, session.last) = (time, time);
            self.ends.push(Reverse(((time + self.gap).max(at.time.next()), key)));
        }
        rows.hold(slot);
        session.slots.push(slot);
        false
    }

    fn take(&mut self, table: &Columns) -> Updates {
        std::mem::take(&mut self.out).from(table)
    }

    fn shown(&self, rows: &KeyedRows, slots: &[u32]) -> Columns {
        let shown = slots.iter().copied().filter(|slot| self.shown.contains(slot));
        rows.table().take(&shown.collect::<Vec<_>>())
    }

    fn reported(&self) -> &[u32] {
        &self.shown
    }

    fn memory(&self) -> usize {
        size_of_val(&self.open[..]) + self.ends.len() * size_of::<(Time, usize)>()
    }
}
