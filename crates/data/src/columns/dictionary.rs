//! Values that repeat, such as the names of sensors, are kept once and known by a number.

use super::{hash_of, widen};
use crate::Value;
use hashbrown::HashTable;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// A list of values that only grows, so that the batches of a stream can share it across threads.
/// The code 0 stands for no value. Two codes may stand for the same value.
#[derive(Clone)]
pub struct Dictionary(Arc<Shared>);

struct Shared {
    entries: boxcar::Vec<Value>,
    /// Apart from the values, since grouping reads only these, and so they stay in the cache.
    hashes: boxcar::Vec<u32>,
    /// Keeps the two lists in step.
    adding: Mutex<()>,
    bytes: AtomicUsize,
    /// Whether a code other than 0 stands for no value.
    has_more_nulls: AtomicBool,
}

impl Dictionary {
    pub fn new() -> Self {
        let dictionary = Self(Arc::new(Shared {
            entries: boxcar::Vec::new(),
            hashes: boxcar::Vec::new(),
            adding: Mutex::new(()),
            bytes: AtomicUsize::new(0),
            has_more_nulls: AtomicBool::new(false),
        }));
        dictionary.push(Value::Null);
        dictionary
    }

    /// Adds a value, and gives its code. Codes count up.
    pub fn push(&self, value: Value) -> u32 {
        self.0.bytes.fetch_add(value.memory(), Relaxed);
        if !value.is_bound() && self.codes() > 0 {
            self.0.has_more_nulls.store(true, Relaxed);
        }
        let _adding = self.0.adding.lock();
        self.0.hashes.push(hash_of(&value) as u32);
        self.0.entries.push(value) as u32
    }

    #[inline]
    pub fn get(&self, code: u32) -> &Value {
        self.0.entries.get(code as usize).unwrap_or(&Value::Null)
    }

    #[inline]
    pub(super) fn hash(&self, code: u32) -> u64 {
        self.0.hashes.get(code as usize).map_or(0, |half| widen(*half))
    }

    /// Whether one of these codes stands for no value.
    pub(super) fn has_null(&self, codes: &[u32]) -> bool {
        match self.0.has_more_nulls.load(Relaxed) {
            true => codes.iter().any(|code| !self.get(*code).is_bound()),
            false => codes.contains(&0),
        }
    }

    /// How many codes there are, 0 included.
    pub fn codes(&self) -> usize {
        self.0.entries.count()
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
    pub fn find(&self, value: &Value) -> Option<u32> {
        let is_it = |code: &u32| self.dictionary.get(*code) == value;
        if value.is_bound() { self.codes.find(hash_of(value), is_it).copied() } else { Some(0) }
    }

    /// The code of a value, which is added if it is new.
    pub fn code(&mut self, value: Value) -> u32 {
        self.find(&value).unwrap_or_else(|| {
            let (dictionary, code) = (&self.dictionary, self.dictionary.push(value));
            self.codes.insert_unique(dictionary.hash(code), code, |code| dictionary.hash(*code));
            code
        })
    }
}
