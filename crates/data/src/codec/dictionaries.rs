//! The dictionaries of coded columns, which last from one batch of a request to the next.
//!
//! A value crosses the link once, when a row first has it, and is then known by the order in which
//! it crossed. So a client learns nothing of the values that its rows do not have. Both ends begin
//! anew with each request, and so after each break.

use super::integers::Integers;
use crate::{Cells, Dictionary, Value, Vector};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// The most codes that a source keeps track of for one request, at four bytes each.
const MAX_CODES: usize = 1 << 18;
/// A source forgets what it has sent once the values take this many bytes.
const ENOUGH_BYTES: usize = 16 << 20;
/// The most bytes that a client keeps for one request.
const MAX_BYTES: usize = 2 * ENOUGH_BYTES;
/// What a dictionary costs before it has values.
const OVERHEAD: usize = 2 << 10;

/// Where no value of a dictionary takes more bytes than this, each is reckoned as the largest.
pub(super) const SHORT_VALUE: usize = 64;

/// An output, and one of its columns.
pub type ColumnSlot = (usize, usize);

#[derive(Debug, Serialize, Deserialize)]
pub struct Coded {
    forget: Forget,
    /// They get the next codes. The first code is 1, and 0 stands for no value.
    new_values: Vec<Value>,
    codes: Integers,
}

/// Which dictionaries are emptied before a column's new values are added.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Forget {
    Nothing,
    Own,
    All,
}

/// What a source knows of the client's dictionaries.
pub struct Encoder {
    max_codes: usize,
    columns: HashMap<ColumnSlot, SentColumn>,
    codes: usize,
    bytes: usize,
}

struct SentColumn {
    dictionary: Dictionary,
    /// For each code of `dictionary`, the client's code, or 0 if it has none yet.
    codes: Vec<u32>,
    count: u32,
    bytes: usize,
}

impl Default for Encoder {
    fn default() -> Self {
        Self { max_codes: MAX_CODES, columns: HashMap::default(), codes: 0, bytes: 0 }
    }
}

impl Encoder {
    /// One for only so many rows. A few rows are not worth a table of all their dictionary's codes.
    pub(super) fn for_rows(len: usize) -> Self {
        const FEW: usize = 32;
        let max_codes = if len < FEW { 0 } else { len.saturating_mul(FEW).min(MAX_CODES) };
        Self { max_codes, ..Self::default() }
    }

    /// `None` if the dictionary is too large to keep track of.
    pub(super) fn pack(
        &mut self,
        slot: ColumnSlot,
        dictionary: &Dictionary,
        codes: &[u32],
    ) -> Option<Coded> {
        let known = self.columns.get(&slot).map_or(0, |column| column.codes.len());
        let needed = *codes.iter().max()? as usize + 1;
        if needed > known && self.codes - known + needed > self.max_codes {
            return None;
        }
        let mut forget = Forget::Nothing;
        if self.bytes > ENOUGH_BYTES {
            (*self, forget) = (Self { max_codes: self.max_codes, ..Self::default() }, Forget::All);
        } else if self.columns.get(&slot).is_some_and(|old| !old.dictionary.is(dictionary))
            && let Some(old) = self.columns.remove(&slot)
        {
            self.codes -= old.codes.len();
            self.bytes -= old.bytes;
            forget = Forget::Own;
        }
        let column = self.columns.entry(slot).or_insert_with(|| {
            self.bytes += OVERHEAD;
            let dictionary = dictionary.clone();
            SentColumn { dictionary, codes: Vec::new(), count: 0, bytes: OVERHEAD }
        });
        if let Some(more) = needed.checked_sub(column.codes.len()) {
            column.codes.resize(needed, 0);
            self.codes += more;
        }
        let mut new_values = Vec::new();
        let translate = |&code: &u32| {
            let translated = &mut column.codes[code as usize];
            if *translated == 0 && dictionary.view(code).is_bound() {
                new_values.push(dictionary.get(code).into_owned());
                column.count += 1;
                *translated = column.count;
            }
            *translated
        };
        let codes: Vec<u32> = codes.iter().map(translate).collect();
        let bytes: usize = new_values.iter().map(Value::memory).sum();
        column.bytes += bytes;
        self.bytes += bytes;
        Some(Coded { forget, new_values, codes: Integers::pack(&codes, i64::from) })
    }
}

/// A client's dictionaries for one request.
#[derive(Default)]
pub struct Decoder {
    columns: HashMap<ColumnSlot, ReceivedColumn>,
    is_unlimited: bool,
    bytes: usize,
}

struct ReceivedColumn {
    dictionary: Dictionary,
    bytes: usize,
}

impl Decoder {
    pub(super) fn unlimited() -> Self {
        Self { is_unlimited: true, ..Self::default() }
    }

    /// The `len` cells, and the bytes that they would take as values that share no text. `None` if
    /// a code is unknown, or the source wants too much kept.
    pub(super) fn unpack(
        &mut self,
        slot: ColumnSlot,
        coded: Coded,
        len: usize,
    ) -> Option<(Vector, usize)> {
        match coded.forget {
            Forget::Nothing => {}
            Forget::Own => self.bytes -= self.columns.remove(&slot).map_or(0, |old| old.bytes),
            Forget::All => (self.columns, self.bytes) = Default::default(),
        }
        let mut memory = 0;
        let column = self.columns.entry(slot).or_insert_with(|| {
            (self.bytes, memory) = (self.bytes + OVERHEAD, OVERHEAD);
            ReceivedColumn { dictionary: Dictionary::new(), bytes: OVERHEAD }
        });
        (coded.new_values.len() <= len).then_some(())?;
        for value in coded.new_values {
            let size = value.memory();
            self.bytes += size;
            column.bytes += size;
            memory += size;
            column.dictionary.push(value);
        }
        (self.is_unlimited || self.bytes <= MAX_BYTES).then_some(())?;
        let codes = coded.codes.unpack(len, |code| u32::try_from(code).unwrap_or(u32::MAX))?;
        let (dictionary, last) = (&column.dictionary, codes.iter().copied().max().unwrap_or(0));
        ((last as usize) < dictionary.codes()).then_some(())?;
        let sizes = codes.iter().map(|code| dictionary.get(*code).memory());
        let memory = match dictionary.largest() {
            largest @ ..=SHORT_VALUE => memory + largest * len,
            _ => sizes.fold(memory, usize::saturating_add),
        };
        Some((Cells::Coded(column.dictionary.clone(), codes).into(), memory))
    }
}
