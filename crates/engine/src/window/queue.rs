//! A queue of rows with a time each, in one ring of cells.

use eywa_model::{Time, Value};
use std::collections::VecDeque;

pub(super) struct Queue {
    width: usize,
    cells: VecDeque<Value>,
    times: VecDeque<Time>,
    memory: usize,
}

impl Queue {
    pub fn new(width: usize) -> Self {
        Self { width, cells: VecDeque::new(), times: VecDeque::new(), memory: 0 }
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    #[inline]
    pub fn time(&self, index: usize) -> Option<Time> {
        self.times.get(index).copied()
    }

    pub fn last_time(&self) -> Option<Time> {
        self.times.back().copied()
    }

    #[inline]
    pub fn row(&self, index: usize) -> impl Iterator<Item = &Value> {
        (index * self.width..(index + 1) * self.width).map(|cell| &self.cells[cell])
    }

    #[inline]
    pub fn push(&mut self, time: Time, row: &[Value]) {
        self.times.push_back(time);
        for cell in row {
            self.memory += cell.memory();
            self.cells.push_back(cell.clone());
        }
    }

    /// Takes the first row out. The caller must use up the cells.
    #[inline]
    pub fn pop(&mut self) -> impl Iterator<Item = Value> {
        self.times.pop_front();
        (0..self.width).map(|_| {
            let cell = self.cells.pop_front().unwrap_or_default();
            self.memory -= cell.memory();
            cell
        })
    }

    pub fn memory(&self) -> usize {
        self.memory + self.len() * size_of::<Time>()
    }
}
