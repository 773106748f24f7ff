//! Rows, each with how often it is there.

use eywa_model::{Changes, Columns, RowSet};

pub(crate) struct Bag {
    set: RowSet,
    counts: Vec<i64>,
}

impl Bag {
    pub fn new(width: usize) -> Self {
        Self { set: RowSet::new(width), counts: Vec::new() }
    }

    /// Gives each row a number, which holds until it is [released](Self::release) with a count of zero.
    pub fn number(&mut self, rows: &Columns) -> Vec<u32> {
        let numbers = self.set.intern(rows);
        self.counts.resize(self.set.rows().len(), 0);
        numbers
    }

    /// Changes a row's count, and gives what that was before.
    #[inline]
    pub fn add(&mut self, number: u32, count: i64) -> i64 {
        let own = &mut self.counts[number as usize];
        std::mem::replace(own, own.saturating_add(count))
    }

    #[inline]
    pub fn count(&self, number: u32) -> i64 {
        self.counts[number as usize]
    }

    /// Forgets those of these rows that are not there any more.
    pub fn release(&mut self, numbers: &[u32]) {
        for number in numbers.iter().filter(|number| self.counts[**number as usize] == 0) {
            self.set.remove(*number);
        }
        if self.set.is_empty() {
            self.set.clear();
            self.counts.clear();
        }
    }

    pub fn add_all(&mut self, rows: &Columns, counts: &[i64]) {
        let numbers = self.number(rows);
        numbers.iter().zip(counts).for_each(|(number, count)| _ = self.add(*number, *count));
        self.release(&numbers);
    }

    /// Each row under its number.
    #[inline]
    pub fn rows(&self) -> &Columns {
        self.set.rows()
    }

    /// The numbers of the rows that are there.
    pub fn present(&self) -> Vec<u32> {
        (0..)
            .zip(&self.counts)
            .filter(|(_, count)| **count != 0)
            .map(|(number, _)| number)
            .collect()
    }

    pub fn contents(&self) -> Changes {
        let present = self.present();
        Changes {
            rows: self.rows().take(&present),
            counts: present.iter().map(|row| self.count(*row)).collect(),
        }
    }

    pub fn len(&self) -> usize {
        self.set.len()
    }

    pub fn memory(&self) -> usize {
        self.set.memory() + self.set.len() * size_of::<i64>()
    }
}
