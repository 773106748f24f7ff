//! Gives the current rows of a file their times.

use super::TableFile;
use crate::table::cell::Fault;
use crate::table::fold::Scout;
use crate::table::time::Recent;
use crate::table::{RecordDecoder, TimeComputer, Vectors};
use eywa_model::{Time, Type, Value, Vector};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The times of the records of a sorted copy, which its text need not tell. Whoever gives out the
/// text adds them, and the reader of the text takes them.
pub(crate) type SortedTimes = Arc<Mutex<VecDeque<Time>>>;

#[derive(Default)]
pub(super) struct Stamps {
    pub recent: Recent,
    given: Option<SortedTimes>,
    computer: Option<Box<(Vectors, TimeComputer)>>,
    /// The text of a time that is not simply a cell.
    text: Vec<u8>,
    scout: Option<Box<Scout>>,
    /// Only in a scout's file: the current rows whose time is in doubt, with its later meaning.
    doubts: Option<Vec<(usize, Time)>>,
}

impl Stamps {
    pub fn given(times: SortedTimes) -> Self {
        Self { given: Some(times), ..Self::default() }
    }
}

impl TableFile {
    /// Ends the grid before the first row whose time cannot be read.
    pub(super) fn read_times(&mut self) {
        self.stamps.doubts.iter_mut().for_each(Vec::clear);
        // The rows may have come with their times.
        if self.grid.len == self.times.len() || !self.parser.decoder.format().has_time() {
            return;
        }
        if let Some(given) = &self.stamps.given {
            let mut given = given.lock().unwrap_or_else(PoisonError::into_inner);
            self.grid.len = self.grid.len.min(given.len());
            self.times.extend(given.drain(..self.grid.len));
            return;
        }
        let computed = self.compute();
        self.times.resize(self.grid.len, Time::START);
        let mut first = 0;
        while let Some((row, fault)) = self.read_times_from(first, computed.as_deref()) {
            let Some(time) = (fault == Fault::TimeTwice).then(|| self.settle(row)).flatten() else {
                let field = self.parser.decoder.format().time_field();
                self.fault = Some(fault.explain(&field, &self.stamps.text).at(self.place_of(row)));
                self.grid.len = row;
                return self.times.truncate(row);
            };
            (self.times[row], first) = (time, row + 1);
        }
    }

    /// Stops at a time that cannot be read, whose text it leaves in `stamps`.
    fn read_times_from(
        &mut self,
        first: usize,
        computed: Option<&Vector>,
    ) -> Option<(usize, Fault)> {
        let (format, grid) = (self.parser.decoder.format(), &self.grid);
        let text = self.in_buffer.map_or(&self.copy[..], |at| self.parser.records.buffer_from(at));
        let Stamps { recent, text: own, .. } = &mut self.stamps;
        let (times, field) = (&mut self.times[first..], format.columns.len());
        if format.time.len() == 1 {
            let cells = grid.cells(text, field, first..grid.len);
            for (row, (time, cell)) in times.iter_mut().zip(cells).enumerate() {
                match format.times.cell_time(cell, recent) {
                    Ok(read) => *time = read,
                    Err(fault) => {
                        cell.trimmed().bytes().clone_into(own);
                        return Some((first + row, fault));
                    }
                }
            }
            return None;
        }
        let mut parts = Vec::new();
        for (row, time) in (first..).zip(times) {
            match computed.map(|values| values.get(row)) {
                Some(Value::DateTime(instant)) => {
                    *time = instant;
                    continue;
                }
                Some(value) => value.text().unwrap_or_default().trim().as_bytes().clone_into(own),
                None => {
                    let cells =
                        (field..grid.slots.len()).flat_map(|it| grid.cells(text, it, row..row + 1));
                    parts.clear();
                    parts.extend(cells.map(|cell| cell.trimmed().bytes()));
                    format.times.join(parts.iter().copied(), own);
                }
            }
            match format.times.next_time(own, recent) {
                Ok(read) => *time = read,
                Err(fault) => return Some((row, fault)),
            }
        }
        None
    }

    /// The values of a computed time. Ends the grid before a row with a faulty cell.
    fn compute(&mut self) -> Option<Arc<Vector>> {
        let format = self.parser.decoder.format();
        let time = format.computed_time.as_ref()?;
        let mut both = self.stamps.computer.take().unwrap_or_else(|| {
            let needed = time.needed.iter().copied().skip(1);
            Box::new((Vectors::new(format, needed), time.computer()))
        });
        let (vectors, computer) = &mut *both;
        if let Err(fault) = vectors.read(self, 0..self.grid.len) {
            (self.fault, self.grid.len) = (Some(fault), vectors.len());
        }
        let values = computer.values(self.grid.len, vectors.take());
        self.stamps.computer = Some(both);
        Some(values)
    }

    /// The instant that a row's local time means, which occurs twice.
    fn settle(&mut self, row: usize) -> Option<Time> {
        // That takes the order of all rows before it.
        let format = self.section.is_none().then(|| self.parser.decoder.format())?;
        if let Some(doubts) = &mut self.stamps.doubts {
            let [earlier, later] = format.times.both(&self.stamps.text)?;
            doubts.push((row, later));
            return Some(earlier);
        }
        if self.stamps.scout.is_none() {
            let mut file = Self::open(&self.path, RecordDecoder::new(format)).ok()?;
            file.stamps.doubts = Some(Vec::new());
            self.stamps.scout = Some(Box::new(Scout::new(file)));
        }
        self.stamps.scout.as_mut()?.next()
    }

    /// In a scout's file, the other meaning of the time of one of the current rows.
    pub(in crate::table) fn later_time(&self, row: usize) -> Option<Time> {
        let doubts = self.stamps.doubts.as_ref()?;
        doubts.binary_search_by_key(&row, |(row, _)| *row).ok().map(|at| doubts[at].1)
    }

    /// A digest of the strings in one of the current rows.
    pub(in crate::table) fn labels(&self, row: usize) -> u64 {
        let columns = self.parser.decoder.format().columns.iter().enumerate();
        let strings = columns.filter(|(_, field)| field.kind == Type::String);
        strings.fold(0, |digest, (field, _)| xxh3_64_with_seed(self.cell(row, field), digest))
    }
}
