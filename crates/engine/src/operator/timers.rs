//! The instants at which a comparison with `NOW()` changes.

use super::{Operator, Slice, Stepped};
use crate::selector::Projector;
use crate::updates::{Instant, Updates};
use eywa_model::{Expr, Time};
use foldhash::HashMap;
use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BinaryHeap, VecDeque};

/// Marks the times that some expressions give for each row, as far as the row is still there then.
pub(crate) struct Timers {
    times: Projector,
    /// How many rows wait for each time.
    pending: HashMap<Time, i64>,
    /// Those times in order, among some that nobody waits for any more. The earliest is waited for.
    /// Nearly all come in order, and only the others need the heap.
    queue: VecDeque<Time>,
    heap: BinaryHeap<Reverse<Time>>,
}

impl Timers {
    pub fn new(times: &[Expr]) -> Self {
        let (pending, queue, heap) = Default::default();
        Self { times: Projector::new(times), pending, queue, heap }
    }

    #[inline]
    fn add(&mut self, time: Time, count: i64) {
        match self.pending.entry(time) {
            Entry::Vacant(entry) => {
                entry.insert(count);
                match self.queue.back() {
                    Some(last) if *last > time => self.heap.push(Reverse(time)),
                    _ => self.queue.push_back(time),
                }
            }
            Entry::Occupied(mut entry) => match entry.get().saturating_add(count) {
                0 => _ = entry.remove(),
                count => *entry.get_mut() = count,
            },
        }
    }

    #[inline]
    fn pop(&mut self, time: Time) {
        if self.queue.pop_front_if(|first| *first == time).is_none() {
            self.heap.pop();
        }
    }

    #[inline]
    fn fire(&mut self, until: Instant, marks: &mut Vec<Instant>) {
        while let time = self.timer()
            && time < Time::END
            && Instant::first(time) < until
        {
            self.pop(time);
            marks.extend(self.pending.remove(&time).map(|_| Instant::first(time)));
        }
    }

    /// Forgets the earliest times as far as nobody waits for them, and all such once they are most.
    fn tidy(&mut self) {
        if self.queue.len() + self.heap.len() > 2 * self.pending.capacity() {
            self.heap.clear();
            self.queue = self.pending.keys().copied().collect();
            self.queue.make_contiguous().sort_unstable();
        }
        while let time = self.timer()
            && time < Time::END
            && !self.pending.contains_key(&time)
        {
            self.pop(time);
        }
    }
}

impl Operator for Timers {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        let (input, mut marks) = (inputs[0], Vec::new());
        let times = self.times.apply(&input.rows);
        for (at, rows) in input.instants() {
            self.fire(at.next(), &mut marks);
            for (row, column) in
                rows.flat_map(|row| times.vectors().iter().map(move |own| (row, own)))
            {
                let Some(time) = column.peek(row).as_time().filter(|time| *time > at.time) else {
                    continue;
                };
                self.add(time, input.counts[row]);
            }
        }
        self.fire(slice.until, &mut marks);
        self.tidy();
        Ok(Updates::marking(marks))
    }

    fn timer(&self) -> Time {
        let first = self.queue.front().copied().unwrap_or(Time::END);
        self.heap.peek().map_or(first, |Reverse(time)| first.min(*time))
    }

    fn memory(&self) -> usize {
        self.pending.len() * 2 * size_of::<(Time, i64)>()
            + (self.queue.len() + self.heap.len()) * size_of::<Time>()
    }
}
