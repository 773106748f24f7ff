//! A set of keys that one side of a join hands to the other.

use super::{Expr, Function};
use crate::{Rows, Time, Value};
use serde::{Deserialize, Serialize};

/// Tuples of terms, in term order, so that equal sets are equal plans.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeySet(Vec<Box<[Value]>>);

impl KeySet {
    #[inline]
    pub fn contains(&self, key: &[Value]) -> bool {
        self.0.binary_search_by(|own| (**own).cmp(key)).is_ok()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[Value]> {
        self.0.iter().map(AsRef::as_ref)
    }
}

impl FromIterator<Vec<Value>> for KeySet {
    fn from_iter<I: IntoIterator<Item = Vec<Value>>>(keys: I) -> Self {
        let mut keys: Vec<_> = keys.into_iter().map(Vec::into_boxed_slice).collect();
        keys.sort_unstable();
        keys.dedup();
        Self(keys)
    }
}

impl Expr {
    /// A test that `tested` is one of the values that `key` has in `rows`. `None` if they are too
    /// many to be worth handing on.
    pub fn among(tested: &Self, key: &Self, rows: &Rows) -> Option<Self> {
        const MAX_KEYS: usize = 5_000;
        let mut keys = foldhash::HashSet::default();
        for row in rows.iter() {
            keys.insert(key.eval(row, Time::default()));
            if keys.len() > MAX_KEYS {
                return None;
            }
        }
        let keys: KeySet = keys.into_iter().map(|key| vec![key]).collect();
        Some(Self::call(Function::InSet(keys.into()), [tested.clone()]))
    }
}
