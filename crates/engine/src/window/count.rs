//! Count windows. The rows of one position, an element of an RDF stream, count as one.

use crate::row_map::RowMap;
use eywa_model::{Changes, Rows, Time, TimedRows, Value};
use std::collections::VecDeque;

pub(crate) struct CountWindow {
    size: u64,
    step: u64,
    /// The elements that have not entered, by their due times.
    waiting: VecDeque<(Time, Rows)>,
    /// The last elements, for each value of the PER column, which follows the position.
    held: RowMap<VecDeque<Rows>>,
    key_width: usize,
    /// Elements that entered since it last closed.
    entered: u64,
    /// What they changed. It shows once the window closes again.
    staged: Changes,
    memory: usize,
}

impl CountWindow {
    pub fn new(width: usize, size: u64, step: u64, per_column: bool) -> Self {
        let key_width = usize::from(per_column);
        let (waiting, held, staged) =
            (VecDeque::new(), RowMap::new(key_width), Changes::new(width));
        Self { size, step, waiting, held, key_width, entered: 0, staged, memory: 0 }
    }

    /// Queues rows. None enters before `frontier`, since the instants before it are over.
    pub fn push(&mut self, rows: &TimedRows, frontier: Time) {
        let mut rows = rows.iter().peekable();
        while let Some((_, due, first)) = rows.next() {
            let mut element = Rows::with_capacity(first.len(), 1);
            element.push_slice(first);
            while let Some((_, _, row)) = rows.next_if(|(_, _, row)| row.first() == first.first()) {
                element.push_slice(row);
            }
            self.memory += weight(&element);
            let due = due.max(frontier);
            let at = self.waiting.partition_point(|(queued, _)| *queued <= due);
            self.waiting.insert(at, (due, element));
        }
    }

    /// When the next element is due, or `Time::END`.
    pub fn next_change(&self) -> Time {
        self.waiting.front().map_or(Time::END, |(due, _)| *due)
    }

    /// Lets the next element in. Returns whether that closes the window, with its changes in `out`.
    pub fn enter(&mut self, out: &mut Changes) -> bool {
        let Some((_, element)) = self.waiting.pop_front() else { return false };
        let key: &[Value] = &element.row(0)[1..][..self.key_width];
        let (slot, _) = self.held.entry(key);
        let last = self.held.get_mut(slot);
        element.iter().for_each(|row| self.staged.push_slice(row, 1));
        last.push_back(element);
        if last.len() as u64 > self.size
            && let Some(oldest) = last.pop_front()
        {
            oldest.iter().for_each(|row| self.staged.push_slice(row, -1));
            self.memory -= weight(&oldest);
        }
        self.entered = (self.entered + 1) % self.step;
        if self.entered == 0 {
            std::mem::swap(&mut self.staged, out);
        } else if self.entered.is_multiple_of(self.size.max(1024)) {
            // With a step far beyond the size, most of what is staged has come and gone again.
            self.staged = crate::sum(self.staged.rows.width(), [(&self.staged, 1)]);
        }
        self.entered == 0
    }

    /// Whether both hold the same rows, and are equally far from closing.
    pub fn agrees_with(&self, other: &Self) -> bool {
        fn sorted(window: &CountWindow) -> Vec<(&[Value], &VecDeque<Rows>)> {
            let mut held: Vec<_> = window.held.iter().collect();
            held.sort_unstable_by_key(|(key, _)| *key);
            held
        }
        (self.entered, &self.staged) == (other.entered, &other.staged)
            && sorted(self) == sorted(other)
    }

    pub fn memory(&self) -> usize {
        self.memory + self.held.memory() + size_of_val(self.staged.rows.cells())
    }
}

fn weight(element: &Rows) -> usize {
    size_of::<(Time, Rows)>() + element.memory()
}
