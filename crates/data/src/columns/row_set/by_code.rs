//! Finds the rows of a set by the code in one of their columns, with no hashing of its values.
//!
//! Rows with one code form a chain, in which a hash of their other cells tells them apart. That is
//! quick while chains are short, as where a sensor has a group in one or two panes.

use super::{RowNumbers, hashes, set};
use crate::{Cells, Columns, Dictionary, NO_ROW};
use std::borrow::Cow;

/// It is chosen where the rows' codes go up to at most this many for each row, and is kept up to
/// four times as many. The dictionary can be longer, if its file is read ahead.
const CODES_FOR_A_ROW: usize = 16;
/// How many steps along chains it may take, beyond two for each row.
const SPARE_STEPS: usize = 256;

#[derive(Clone)]
pub(super) struct ByCode {
    column: usize,
    /// Its values were all different when the set's rows were added.
    pub dictionary: Dictionary,
    /// For each code, the newest row that has it, or `NO_ROW`.
    heads: Vec<u32>,
    /// By number. Rows of one column need none.
    links: Vec<ChainLink>,
    spare_steps: usize,
}

#[derive(Clone, Copy)]
struct ChainLink {
    /// The hash of the row's other cells.
    rest: u32,
    next: u32,
}

fn coded(rows: &Columns, column: usize) -> Option<(&Dictionary, &[u32])> {
    match rows.vectors().get(column)?.cells() {
        Cells::Coded(dictionary, codes) => Some((dictionary, codes)),
        _ => None,
    }
}

/// The first code that is greater than all of these.
fn end_of(codes: &[u32]) -> usize {
    codes.iter().fold(0, |most, code| most.max(*code)) as usize + 1
}

impl ByCode {
    /// One for an empty set that is given these rows and has had `most`, if that would pay.
    pub fn for_rows(rows: &Columns, most: usize) -> Option<Self> {
        let columns = (0..rows.width()).filter_map(|column| Some((column, coded(rows, column)?)));
        let (column, (dictionary, codes)) =
            columns.max_by_key(|(_, (dictionary, _))| dictionary.codes())?;
        let is_fit = end_of(codes) <= CODES_FOR_A_ROW * (most + 4) && dictionary.is_set();
        is_fit.then(|| Self {
            column,
            dictionary: dictionary.clone(),
            heads: Vec::new(),
            links: Vec::new(),
            spare_steps: SPARE_STEPS,
        })
    }

    pub fn suits(&self, rows: &Columns, most: usize) -> bool {
        let limit = 4 * CODES_FOR_A_ROW * (most + 4);
        let is_within = |codes| self.dictionary.codes() <= limit || end_of(codes) <= limit;
        self.codes(rows).is_some_and(is_within)
    }

    /// The codes of these rows, if those can be compared with the set's.
    fn codes<'a>(&self, rows: &'a Columns) -> Option<&'a [u32]> {
        let (dictionary, codes) = coded(rows, self.column)?;
        (dictionary.is(&self.dictionary) && dictionary.is_set()).then_some(codes)
    }

    fn rest(&self, rows: &Columns) -> Columns {
        rows.project((0..rows.width()).filter(|column| *column != self.column))
    }

    /// `None` if the set has to go over to hashes. It then has the same rows as before.
    pub fn intern(
        &mut self,
        rows: &Columns,
        own: &mut Columns,
        numbers: &mut RowNumbers,
    ) -> Option<Vec<u32>> {
        let (codes, first_unused) = (self.codes(rows)?, numbers.next);
        if self.heads.len() < self.dictionary.codes() {
            self.heads.resize(self.heads.len().max(end_of(codes)), NO_ROW);
        }
        let (mut added, mut sources) = (Vec::new(), Vec::new());
        let mut add = |row: usize| {
            let number = numbers.take();
            added.push(number);
            sources.push(row as u32);
            number
        };
        if rows.width() == 1 {
            let number = |(row, code): (usize, &u32)| {
                let head = &mut self.heads[*code as usize];
                if *head == NO_ROW {
                    *head = add(row);
                }
                *head
            };
            let found = codes.iter().enumerate().map(number).collect();
            own.put(&added, rows, sources.iter().copied());
            return Some(found);
        }
        let rest = self.rest(rows);
        let found = self.follow_chains(codes, &rest, add).filter(|found| {
            own.put(&added, rows, sources.iter().copied());
            rest.are_same(0..rows.len() as u32, &self.rest(own), found)
        });
        if found.is_none() {
            numbers.free.extend(added.iter().rev().filter(|number| **number < first_unused));
            numbers.next = first_unused;
        }
        found
    }

    /// For each row, the one with its code and its hash, for which `add` gives a number if it is
    /// new. `None` if the chains are too long.
    #[inline]
    fn follow_chains(
        &mut self,
        codes: &[u32],
        rest: &Columns,
        mut add: impl FnMut(usize) -> u32,
    ) -> Option<Vec<u32>> {
        let (mut found, mut spare_steps) = (Vec::with_capacity(codes.len()), self.spare_steps);
        for (row, (code, rest)) in codes.iter().zip(hashes(rest)).enumerate() {
            let head = &mut self.heads[*code as usize];
            let mut number = *head;
            spare_steps += 2;
            while let Some(link) = self.links.get(number as usize).filter(|link| link.rest != rest)
            {
                (number, spare_steps) = (link.next, spare_steps.checked_sub(1)?);
            }
            if number == NO_ROW {
                number = add(row);
                set(
                    &mut self.links,
                    number,
                    ChainLink { rest, next: std::mem::replace(head, number) },
                );
            }
            found.push(number);
        }
        self.spare_steps = spare_steps.min(SPARE_STEPS);
        Some(found)
    }

    pub fn find(&self, rows: &Columns, own: &Columns) -> Vec<u32> {
        let codes = self.codes(rows).map_or_else(
            || Cow::Owned(self.dictionary.first_codes(&rows.vectors()[self.column])),
            Cow::Borrowed,
        );
        let heads =
            codes.iter().map(|code| self.heads.get(*code as usize).map_or(NO_ROW, |at| *at));
        if rows.width() == 1 {
            return heads.collect();
        }
        let (rest, own) = (self.rest(rows), self.rest(own));
        let find = |(row, (mut number, hash)): (usize, (u32, u32))| {
            while let Some(link) = self.links.get(number as usize)
                && !(link.rest == hash && rest.same(row, &own, number as usize))
            {
                number = link.next;
            }
            number
        };
        heads.zip(hashes(&rest)).enumerate().map(find).collect()
    }

    /// Returns whether it had that row.
    #[inline]
    pub fn remove(&mut self, number: u32, own: &Columns) -> bool {
        let code = coded(own, self.column).and_then(|(_, codes)| codes.get(number as usize));
        let Some(head) = code.and_then(|code| self.heads.get_mut(*code as usize)) else {
            return false;
        };
        let next = self.links.get(number as usize).map_or(NO_ROW, |link| link.next);
        if *head == number {
            *head = next;
            return true;
        }
        let mut newer = *head;
        while let Some(link) = self.links.get_mut(newer as usize) {
            if link.next == number {
                link.next = next;
                return true;
            }
            newer = link.next;
        }
        false
    }

    pub fn clear(&mut self, own: &Columns) {
        for code in coded(own, self.column).map_or(&[][..], |(_, codes)| codes) {
            self.heads[*code as usize] = NO_ROW;
        }
        self.links.clear();
    }
}
