//! A column of strings, dates or terms, as codes in a dictionary that lasts from chunk to chunk.
//!
//! Cells are looked up by their bytes, so only a new one is decoded. The dictionary is bounded.
//! When it is full another is begun, unless its cells hardly came twice: then cells are not coded.

use super::cell::{Fault, utf8};
use super::grid::Cell;
use eywa_model::{Cells, Dictionary, Interner, TextBuilder, TextKind, Value, Vector};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// What an entry takes besides its text: its value, the text's allocation, its key and its bucket.
const ENTRY_BYTES: usize = 96;
/// The most that the dictionaries of one reader take between two chunks, in bytes.
const MAX_BYTES: usize = 14 << 20;
/// A column that has given up its dictionary tries another after this many cells.
const RETRY_AFTER: usize = 1 << 22;

/// A text of up to 15 bytes, with its length in the last byte. For a longer one: [`LONG`], and
/// where it is in `Texts::long`.
type TextKey = u128;
const LONG: TextKey = 0xff << 120;

/// The key is bytes, since the alignment of a number would make the entry larger.
struct TextEntry {
    key: [u8; 16],
    code: u32,
}

#[derive(Default)]
pub(crate) struct Texts {
    /// The cells of the chunk at hand, in one form or the other.
    codes: Vec<u32>,
    values: TextBuilder,
    is_uncoded: bool,
    dictionary: Dictionary,
    table: HashTable<TextEntry>,
    long: Vec<u8>,
    hasher: RandomState,
    /// The cells in earlier chunks, since it last began anew.
    cells: usize,
    /// Where other readers have the same column: the newest dictionary of all, and its own.
    shared: Option<(SharedTexts, SharedInterner)>,
}

type SharedInterner = Arc<Mutex<Interner>>;

/// The dictionary of a column that several threads read. With one each, their chunks' codes would
/// not mean the same.
#[derive(Clone, Default)]
pub(crate) struct SharedTexts(Arc<Mutex<SharedInterner>>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Texts {
    pub fn sharing(shared: &SharedTexts) -> Self {
        let newest = lock(&shared.0).clone();
        let dictionary = lock(&newest).dictionary().clone();
        Self { dictionary, shared: Some((shared.clone(), newest)), ..Self::default() }
    }

    /// Begins another dictionary, or takes the one that another reader has begun.
    fn begin_anew(&mut self, is_uncoded: bool) {
        let fresh = self.shared.take().map_or_else(Self::default, |(shared, own)| {
            let mut newest = lock(&shared.0);
            if Arc::ptr_eq(&newest, &own) {
                *newest = SharedInterner::default();
            }
            drop(newest);
            Self::sharing(&shared)
        });
        *self = Self { is_uncoded, ..fresh };
    }

    #[inline(always)]
    pub fn push_null(&mut self) {
        if self.is_uncoded { self.values.push_value(Value::Null) } else { self.codes.push(0) }
    }

    /// Adds the last cell again.
    #[inline]
    pub fn repeat(&mut self) {
        self.codes.extend(self.codes.last().copied());
        self.values.repeat();
    }

    #[inline(always)]
    pub fn push_string(&mut self, cell: Cell<'_>) -> Result<(), Fault> {
        if !self.is_uncoded {
            return self.push(cell, |text| utf8(text).map(Value::string));
        }
        self.values.push(TextKind::Str, utf8(cell.bytes())?);
        Ok(())
    }

    /// Adds a cell. `value` decodes it, if it is new.
    #[inline(always)]
    pub fn push<E>(
        &mut self,
        cell: Cell<'_>,
        value: impl Fn(&[u8]) -> Result<Value, E>,
    ) -> Result<(), E> {
        if self.is_uncoded {
            self.values.push_value(value(cell.bytes())?);
            return Ok(());
        }
        let key_of = |entry: &TextEntry| TextKey::from_le_bytes(entry.key);
        let (key, hash, found);
        if cell.len < 16 {
            key = short_key(cell);
            hash = self.hasher.hash_one(key);
            found = self.table.find(hash, |entry| key_of(entry) == key);
        } else {
            let bytes = cell.bytes();
            key = LONG | (self.long.len() as TextKey) << 32 | cell.len as TextKey;
            hash = self.hasher.hash_one(bytes);
            found =
                self.table.find(hash, |entry| long_text(key_of(entry), &self.long) == Some(bytes));
        }
        let code = match found {
            Some(entry) => entry.code,
            None => self.add(key, hash, cell.bytes(), value(cell.bytes())?),
        };
        self.codes.push(code);
        Ok(())
    }

    #[inline(never)]
    fn add(&mut self, key: TextKey, hash: u64, bytes: &[u8], value: Value) -> u32 {
        if key >= LONG {
            self.long.extend_from_slice(bytes);
        }
        let code = match &self.shared {
            Some((_, interner)) => lock(interner).code(value),
            None => self.dictionary.push(value),
        };
        self.table.insert_unique(hash, TextEntry { key: key.to_le_bytes(), code }, |entry| {
            let key = TextKey::from_le_bytes(entry.key);
            let long = long_text(key, &self.long);
            long.map_or_else(|| self.hasher.hash_one(key), |bytes| self.hasher.hash_one(bytes))
        });
        code
    }

    pub fn truncate(&mut self, len: usize) {
        self.codes.truncate(len);
        self.values.truncate(len);
    }

    /// The bytes that it keeps from chunk to chunk.
    fn memory(&self) -> usize {
        self.table.len() * ENTRY_BYTES + 2 * self.long.len()
    }

    /// The cells since the last call.
    pub fn take(&mut self) -> Vector {
        let len = self.codes.len() + self.values.len();
        self.cells = self.cells.saturating_add(len);
        if !self.is_uncoded {
            let codes = std::mem::replace(&mut self.codes, Vec::with_capacity(len));
            return Cells::Coded(self.dictionary.clone(), codes).into();
        }
        let values = self.values.take();
        if self.cells > RETRY_AFTER {
            self.begin_anew(false);
        }
        values
    }

    /// Lets go of the largest dictionaries of a reader, if they are too large. It is between chunks.
    pub fn bound(mut columns: Vec<&mut Self>) {
        columns.sort_by_key(|column| column.memory());
        let mut room = MAX_BYTES;
        for column in columns {
            let is_uncoded = column.cells < 2 * column.table.len();
            match room.checked_sub(column.memory()) {
                Some(rest) => room = rest,
                None => column.begin_anew(is_uncoded),
            }
        }
    }
}

#[inline(always)]
fn short_key(cell: Cell<'_>) -> TextKey {
    /// For each length, the bits of that many bytes.
    const MASKS: [TextKey; 16] = {
        let (mut masks, mut len) = ([0; 16], 0);
        while len < 16 {
            masks[len] = (1 << (8 * len)) - 1;
            len += 1;
        }
        masks
    };
    let head = cell.head().unwrap_or_else(|| {
        let mut head = [0; 16];
        head[..cell.len].copy_from_slice(cell.bytes());
        head
    });
    TextKey::from_le_bytes(head) & MASKS[cell.len % 16] | (cell.len as TextKey) << 120
}

#[inline(always)]
fn long_text(key: TextKey, long: &[u8]) -> Option<&[u8]> {
    (key >= LONG).then(|| &long[(key >> 32) as u32 as usize..][..key as u32 as usize])
}
