//! A set of rows, each with a small number. Operators keep their state for a key, a group or a row
//! in plain lists under these numbers.
//!
//! Keys are mostly names, which come as codes in a dictionary. A set then finds its rows
//! [by those codes](by_code). In all other cases it finds them [by their hashes](by_hash).

mod by_code;
mod by_hash;

use super::{Columns, Dictionary};
use by_code::ByCode;
use by_hash::ByHash;

/// A set that has had more rows than this gives its memory back when it is cleared.
const LARGE: usize = 1 << 18;

#[derive(Clone, Default)]
pub struct RowSet {
    /// By number. The places of removed rows are used again.
    rows: Columns,
    numbers: RowNumbers,
    finder: RowFinder,
    /// The most rows that it has had, or been given at once.
    most: usize,
    /// Too many of its rows have had one code.
    avoids_codes: bool,
}

#[derive(Clone)]
enum RowFinder {
    Hashes(ByHash),
    Codes(ByCode),
}

impl Default for RowFinder {
    fn default() -> Self {
        Self::Hashes(ByHash::default())
    }
}

/// Those below `next` are in use, unless they are `free`.
#[derive(Clone, Default)]
struct RowNumbers {
    next: u32,
    free: Vec<u32>,
}

impl RowNumbers {
    #[inline]
    fn take(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.next += 1;
            self.next - 1
        })
    }

    fn in_use(&self) -> Vec<u32> {
        let mut is_free = vec![false; self.next as usize];
        self.free.iter().for_each(|number| is_free[*number as usize] = true);
        (0..).zip(is_free).filter(|(_, is_free)| !is_free).map(|(number, _)| number).collect()
    }
}

/// Sets the item for a number, which may be the next one.
#[inline]
fn set<T>(list: &mut Vec<T>, number: u32, item: T) {
    match list.get_mut(number as usize) {
        Some(old) => *old = item,
        None => list.push(item),
    }
}

fn hashes(rows: &Columns) -> impl Iterator<Item = u32> + use<> {
    rows.hashes().into_iter().map(|hash| (hash >> 32) as u32)
}

impl RowSet {
    pub fn new(width: usize) -> Self {
        Self { rows: Columns::new(width), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.numbers.next as usize - self.numbers.free.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each row under its number, which is less than their count. Others are left over from removals.
    #[inline]
    pub fn rows(&self) -> &Columns {
        &self.rows
    }

    /// The numbers that are in use, in ascending order.
    pub fn numbers(&self) -> Vec<u32> {
        self.numbers.in_use()
    }

    /// Whether it finds its rows by the codes of this dictionary, which takes no hashing.
    pub fn is_coded_by(&self, dictionary: &Dictionary) -> bool {
        matches!(&self.finder, RowFinder::Codes(codes) if codes.dictionary.is(dictionary))
    }

    /// The number of each of these rows. Those that are new are added. A set that is new or has
    /// been cleared numbers them in the order in which it first sees them.
    pub fn intern(&mut self, rows: &Columns) -> Vec<u32> {
        if rows.is_empty() {
            return Vec::new();
        } else if rows.width() == 0 && rows.len() > 1 {
            return vec![self.intern(&rows.slice(0..1))[0]; rows.len()];
        }
        self.most = self.most.max(self.len()).max(rows.len());
        let suits = matches!(&self.finder, RowFinder::Codes(codes) if codes.suits(rows, self.most));
        if !suits {
            let is_free_to_choose = self.rows.is_empty() && !self.avoids_codes;
            match is_free_to_choose.then(|| ByCode::for_rows(rows, self.most)).flatten() {
                Some(codes) => self.finder = RowFinder::Codes(codes),
                None => self.use_hashes(),
            }
        }
        loop {
            let numbers = match &mut self.finder {
                RowFinder::Hashes(table) => {
                    Some(table.intern(rows, &mut self.rows, &mut self.numbers))
                }
                RowFinder::Codes(codes) => codes.intern(rows, &mut self.rows, &mut self.numbers),
            };
            if let Some(numbers) = numbers {
                return numbers;
            }
            self.avoids_codes = true;
            self.use_hashes();
        }
    }

    /// The places of the `rows` that equal no earlier one. The set only lends its memory, and is
    /// empty afterwards.
    pub fn firsts(&mut self, rows: &Columns) -> Vec<u32> {
        if self.rows.width() == rows.width() {
            self.clear()
        } else {
            *self = Self::new(rows.width())
        }
        let (mut numbers, mut different) = (self.intern(rows), 0);
        for row in 0..numbers.len() {
            if numbers[row] as usize == different {
                numbers[different] = row as u32;
                different += 1;
            }
        }
        self.clear();
        numbers.truncate(different);
        numbers
    }

    fn use_hashes(&mut self) {
        if let RowFinder::Codes(_) = self.finder {
            self.finder = RowFinder::Hashes(ByHash::of(&self.rows, &self.numbers));
        }
    }

    /// The number of each of these rows, or [`NO_ROW`](super::NO_ROW) for one that it does not have.
    pub fn find(&self, rows: &Columns) -> Vec<u32> {
        match &self.finder {
            RowFinder::Hashes(table) => table.find(rows, &self.rows),
            RowFinder::Codes(codes) => codes.find(rows, &self.rows),
        }
    }

    /// Removes the row with this number, unless that has been done.
    #[inline]
    pub fn remove(&mut self, number: u32) {
        let was_there = match &mut self.finder {
            RowFinder::Hashes(table) => table.remove(number),
            RowFinder::Codes(codes) => codes.remove(number, &self.rows),
        };
        if was_there {
            self.numbers.free.push(number);
        }
    }

    /// Removes all rows. Numbers then begin at 0 again.
    pub fn clear(&mut self) {
        match &mut self.finder {
            _ if self.rows.len() > LARGE => (self.finder, self.numbers) = Default::default(),
            RowFinder::Hashes(table) => table.clear(),
            RowFinder::Codes(codes) => codes.clear(&self.rows),
        }
        self.rows = Columns::new(self.rows.width());
        self.numbers.next = 0;
        self.numbers.free.clear();
    }

    /// The bytes of the rows that it has.
    pub fn memory(&self) -> usize {
        (self.rows.memory() / self.rows.len().max(1) + 2 * size_of::<u64>()) * self.len()
    }
}
