//! `[LATEST PER column]`: one row for each key, with each cell from the newest row that has it.
//!
//! No cell is copied to merge them. A key has the slot of a row for each column, and a change is
//! gathered column by column from those.

use super::Rule;
use super::rows::{KeyedRows, insert_by_time};
use crate::updates::{Instant, Updates};
use eywa_model::{Columns, Duration, NO_ROW, POSITION, Step, Time};
use std::collections::VecDeque;

pub(in crate::window) struct Merge {
    width: usize,
    /// The columns from this one on tell of a row's place in its stream, so they are the newest row's
    /// even where they have no value.
    merged: usize,
    range: Option<Duration>,
    step: Option<Step>,
    /// For each key, `width` slots. A position is never empty, so that column's is the newest row.
    cells: Vec<u32>,
    /// With a range, each row by the time at which it goes.
    going: VecDeque<(Time, u32)>,
    /// The keys whose rows have been taken back at the instant in hand.
    touched: Vec<usize>,
    is_touched: Vec<bool>,
    /// For each column, the slot of each change's cell.
    picks: Vec<Vec<u32>>,
    out: Updates,
}

impl Merge {
    pub fn new(width: usize, merged: usize, range: Option<Duration>, step: Option<Step>) -> Self {
        let (cells, going, touched, is_touched, out) = Default::default();
        Self {
            width,
            merged,
            range,
            step,
            cells,
            going,
            touched,
            is_touched,
            picks: vec![Vec::new(); width],
            out,
        }
    }

    #[inline]
    fn give(&mut self, key: usize, count: i64, at: Instant) {
        let cells = &self.cells[key * self.width..][..self.width];
        if cells[POSITION] != NO_ROW {
            self.picks.iter_mut().zip(cells).for_each(|(picks, slot)| picks.push(*slot));
            self.out.counts.push(count);
            self.out.at.push(at);
        }
    }

    /// Takes back a key's row, which is given anew at the end of the instant. That marks the instant
    /// even if no cell has changed.
    #[inline]
    fn touch(&mut self, key: usize, at: Instant) {
        if !std::mem::replace(&mut self.is_touched[key], true) {
            self.touched.push(key);
            self.give(key, -1, at);
        }
    }
}

fn gather(table: &Columns, picks: &[Vec<u32>]) -> Columns {
    let vectors = table.vectors().iter().zip(picks).map(|(vector, slots)| vector.take(slots));
    Columns::from_vectors(picks[POSITION].len(), vectors)
}

impl Rule for Merge {
    const NEEDS_KEY: bool = true;

    #[inline]
    fn timer(&self) -> Time {
        self.going.front().map_or(Time::END, |(goes, _)| *goes)
    }

    fn begin(&mut self, rows: &mut KeyedRows, at: Instant) {
        while let Some((_, slot)) = self.going.pop_front_if(|(goes, _)| *goes <= at.time) {
            let key = rows.key(slot);
            self.touch(key, at);
            for cell in self.cells[key * self.width..][..self.width]
                .iter_mut()
                .filter(|cell| **cell == slot)
            {
                rows.release(std::mem::replace(cell, NO_ROW));
            }
            rows.release(slot);
        }
    }

    #[inline]
    fn enter(&mut self, rows: &mut KeyedRows, slot: u32, at: Instant, _: bool) -> bool {
        let (key, time) = (rows.key(slot), rows.time(slot));
        if let Some(range) = self.range {
            let goes = self.step.map_or(time + range, |step| step.after(time + range));
            if goes <= at.time {
                return false;
            }
            rows.hold(slot);
            insert_by_time(&mut self.going, goes, slot);
        }
        if key >= self.is_touched.len() {
            self.is_touched.resize(rows.key_count(), false);
            self.cells.resize(rows.key_count() * self.width, NO_ROW);
        }
        self.touch(key, at);
        for (column, cell) in self.cells[key * self.width..][..self.width].iter_mut().enumerate() {
            let is_empty =
                column < self.merged && rows.table().vectors()[column].is_null(slot as usize);
            if !is_empty && (*cell == NO_ROW || rows.time(*cell) <= time) {
                rows.hold(slot);
                match std::mem::replace(cell, slot) {
                    NO_ROW => {}
                    older => rows.release(older),
                }
            }
        }
        true
    }

    #[inline]
    fn end(&mut self, _: &mut KeyedRows, at: Instant) {
        while let Some(key) = self.touched.pop() {
            self.is_touched[key] = false;
            self.give(key, 1, at);
        }
    }

    fn take(&mut self, table: &Columns) -> Updates {
        let out = Updates { rows: gather(table, &self.picks), ..std::mem::take(&mut self.out) };
        self.picks.iter_mut().for_each(Vec::clear);
        out
    }

    fn shown(&self, rows: &KeyedRows, slots: &[u32]) -> Columns {
        let mut picks = vec![Vec::new(); self.width];
        for &slot in slots {
            if let Some(cells) = self.cells.chunks(self.width).nth(rows.key(slot))
                && cells[POSITION] == slot
            {
                picks.iter_mut().zip(cells).for_each(|(picks, slot)| picks.push(*slot));
            }
        }
        gather(rows.table(), &picks)
    }

    fn memory(&self) -> usize {
        size_of_val(&self.cells[..]) + self.going.len() * size_of::<(Time, u32)>()
    }
}
