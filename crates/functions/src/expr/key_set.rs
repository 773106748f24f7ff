//! A set of keys that one side of a join hands to the other.

use eywa_data::Value;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash, Hasher};

/// Tuples of terms, in term order, so that equal sets are equal plans.
pub struct KeySet {
    keys: Vec<Box<[Value]>>,
    /// The place of each key in `keys`, by its hash.
    places: HashTable<usize>,
    hasher: RandomState,
}

impl KeySet {
    #[inline]
    pub fn contains(&self, key: &[impl Borrow<Value> + Hash]) -> bool {
        let is_it = |place: &usize| self.keys[*place].iter().eq(key.iter().map(Borrow::borrow));
        self.places.find(self.hasher.hash_one(key), is_it).is_some()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[Value]> {
        self.keys.iter().map(AsRef::as_ref)
    }
}

impl FromIterator<Vec<Value>> for KeySet {
    fn from_iter<I: IntoIterator<Item = Vec<Value>>>(keys: I) -> Self {
        let mut keys: Vec<_> = keys.into_iter().map(Vec::into_boxed_slice).collect();
        keys.sort_unstable();
        keys.dedup();
        let (mut places, hasher) = (HashTable::with_capacity(keys.len()), RandomState::default());
        let hash = |place: &usize| hasher.hash_one(&keys[*place]);
        for place in 0..keys.len() {
            places.insert_unique(hash(&place), place, hash);
        }
        Self { keys, places, hasher }
    }
}

impl PartialEq for KeySet {
    fn eq(&self, other: &Self) -> bool {
        self.keys == other.keys
    }
}

impl Eq for KeySet {}

impl Hash for KeySet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.keys.hash(state);
    }
}

impl std::fmt::Debug for KeySet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(&self.keys).finish()
    }
}

impl Serialize for KeySet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.keys.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for KeySet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<Vec<Value>>::deserialize(deserializer).map(Self::from_iter)
    }
}
