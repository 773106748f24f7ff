//! Values that repeat, such as the names of sensors, are kept once and known by a number.

use super::{CellView, NO_ROW, TextList, Vector, hash_of, widen};
use crate::Value;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

/// A list of values that only grows, so that the batches of a stream can share it across threads.
/// The code 0 stands for no value. Two codes may stand for the same value.
#[derive(Clone)]
pub struct Dictionary(Arc<DictionaryContents>);

struct DictionaryContents {
    entries: boxcar::Vec<Value>,
    /// The terms that follow the `entries`. See [`PackingInterner`](super::PackingInterner).
    packed: OnceLock<Box<[TextList; 2]>>,
    /// Apart from the values, since grouping reads only these, and so they stay in the cache.
    hashes: boxcar::Vec<u32>,
    /// Keeps the two lists in step.
    adding: Mutex<()>,
    bytes: AtomicUsize,
    /// Whether a code other than 0 stands for no value.
    has_more_nulls: AtomicBool,
    /// Whether a value is neither a string nor an IRI.
    has_other_terms: AtomicBool,
    /// The bytes of the largest value.
    largest: AtomicUsize,
    /// So many values from the beginning are known to be all different.
    different: AtomicUsize,
    /// It is filled only when it is asked.
    first_codes: Mutex<FirstCodes>,
}

/// The first code of each value among those below `end`.
#[derive(Default)]
struct FirstCodes {
    table: HashTable<u32>,
    end: usize,
}

impl Dictionary {
    pub fn new() -> Self {
        let dictionary = Self(Arc::new(DictionaryContents {
            entries: boxcar::Vec::new(),
            packed: OnceLock::new(),
            hashes: boxcar::Vec::new(),
            adding: Mutex::new(()),
            bytes: AtomicUsize::new(0),
            has_more_nulls: AtomicBool::new(false),
            has_other_terms: AtomicBool::new(false),
            largest: AtomicUsize::new(0),
            different: AtomicUsize::new(1),
            first_codes: Mutex::default(),
        }));
        dictionary.push(Value::Null);
        dictionary
    }

    /// Adds a value, and gives its code. Codes count up.
    pub fn push(&self, value: Value) -> u32 {
        let (_adding, size) = (self.0.adding.lock(), value.memory());
        self.0.bytes.store(self.memory() + size, Relaxed);
        self.0.largest.store(self.largest().max(size), Relaxed);
        match value {
            Value::Str(_) | Value::Iri(_) => {}
            Value::Null => self.0.has_more_nulls.store(self.codes() > 0, Relaxed),
            _ => self.0.has_other_terms.store(true, Relaxed),
        }
        self.0.hashes.push(hash_of(&value) as u32);
        self.0.entries.push(value) as u32
    }

    /// Ends it with some texts that all differ from its values, and from each other.
    pub(super) fn followed_by(self, lists: [TextList; 2]) -> Self {
        for list in &lists {
            for text in list.iter() {
                self.0.bytes.fetch_add(size_of::<u64>() + text.len(), Relaxed);
                self.0.largest.fetch_max(size_of::<Value>() + text.len(), Relaxed);
            }
        }
        self.0.packed.get_or_init(|| lists.into());
        self.0.different.store(self.codes(), Relaxed);
        self
    }

    #[inline]
    pub fn get(&self, code: u32) -> Cow<'_, Value> {
        let value = self.0.entries.get(code as usize);
        value.map_or_else(|| Cow::Owned(self.packed(code).into_value()), Cow::Borrowed)
    }

    #[inline]
    pub fn view(&self, code: u32) -> CellView<'_> {
        self.0.entries.get(code as usize).map_or_else(|| self.packed(code), CellView::of)
    }

    #[inline(never)]
    fn packed(&self, code: u32) -> CellView<'_> {
        let mut row = (code as usize).saturating_sub(self.0.entries.count());
        for list in self.lists() {
            match row.checked_sub(list.iter().len()) {
                Some(further) => row = further,
                None => return CellView::Text(list.kind(), list.get(row)),
            }
        }
        CellView::of(&Value::Null)
    }

    fn lists(&self) -> &[TextList] {
        self.0.packed.get().map_or(&[], |lists| &lists[..])
    }

    #[inline]
    pub(super) fn hash(&self, code: u32) -> u64 {
        self.0
            .hashes
            .get(code as usize)
            .map_or_else(|| hash_of(self.packed(code)), |half| widen(*half))
    }

    /// Whether one of these codes stands for no value.
    pub(super) fn has_null(&self, codes: &[u32]) -> bool {
        match self.0.has_more_nulls.load(Relaxed) {
            true => codes.iter().any(|code| !self.view(*code).is_bound()),
            false => codes.contains(&0),
        }
    }

    /// Whether no two codes stand for the same value, so far.
    pub(super) fn is_set(&self) -> bool {
        self.codes() <= self.0.different.load(Relaxed) || {
            let firsts = self.firsts();
            firsts.table.len() == firsts.end
        }
    }

    /// For each cell, the first code that stands for it, or [`NO_ROW`].
    pub(super) fn first_codes(&self, cells: &Vector) -> Vec<u32> {
        let firsts = self.firsts();
        let find = |row: usize| {
            let is_it = |code: &u32| self.view(*code) == cells.view(row);
            firsts.table.find(cells.hash(row), is_it).copied().unwrap_or(NO_ROW)
        };
        (0..cells.len()).map(find).collect()
    }

    fn firsts(&self) -> MutexGuard<'_, FirstCodes> {
        let mut firsts = self.0.first_codes.lock().unwrap_or_else(PoisonError::into_inner);
        let (end, hash) = (self.codes(), |code: &u32| self.hash(*code));
        let new = firsts.end as u32..end as u32;
        firsts.table.reserve(new.len(), hash);
        for code in new {
            let is_it = |other: &u32| self.view(*other) == self.view(code);
            if let Entry::Vacant(entry) = firsts.table.entry(hash(&code), is_it, hash) {
                entry.insert(code);
            }
        }
        firsts.end = end;
        if firsts.table.len() == end {
            self.0.different.fetch_max(end, Relaxed);
        }
        firsts
    }

    /// Whether each of its values is a string or an IRI.
    pub fn has_only_text(&self) -> bool {
        !self.0.has_other_terms.load(Relaxed)
    }

    /// The bytes of its largest value.
    pub fn largest(&self) -> usize {
        self.0.largest.load(Relaxed)
    }

    /// How many codes there are, 0 included.
    pub fn codes(&self) -> usize {
        self.0.entries.count() + self.lists().iter().map(|list| list.iter().len()).sum::<usize>()
    }

    /// The bytes of its values.
    pub fn memory(&self) -> usize {
        self.0.bytes.load(Relaxed)
    }

    /// Whether both are the same list, so that their codes mean the same.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Default for Dictionary {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Dictionary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Dictionary({} codes)", self.codes())
    }
}

/// Fills a dictionary with each value once.
#[derive(Default)]
pub struct Interner {
    dictionary: Dictionary,
    codes: HashTable<u32>,
}

impl Interner {
    pub fn dictionary(&self) -> &Dictionary {
        &self.dictionary
    }

    /// The code of a value that has one.
    pub fn find(&self, value: &CellView<'_>) -> Option<u32> {
        let is_it = |code: &u32| self.dictionary.view(*code) == *value;
        if value.is_bound() { self.codes.find(hash_of(value), is_it).copied() } else { Some(0) }
    }

    /// The code of a value, which is added if it is new.
    pub fn code(&mut self, value: Value) -> u32 {
        self.find(&CellView::of(&value)).unwrap_or_else(|| {
            let (dictionary, code) = (&self.dictionary, self.dictionary.push(value));
            self.codes.insert_unique(dictionary.hash(code), code, |code| dictionary.hash(*code));
            // The dictionary is shared, so another may have pushed a value that this does not know.
            if self.codes.len() == code as usize {
                dictionary.0.different.store(code as usize + 1, Relaxed);
            }
            code
        })
    }
}
