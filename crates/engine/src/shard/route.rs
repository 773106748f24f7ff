//! Which worker a row goes to.

use crate::operator::{Operator, Slice, Stepped};
use crate::selector::Projector;
use crate::updates::Updates;
use eywa_model::{Cells, Columns, Dictionary, Expr, Value, Vector};
use serde::{Deserialize, Serialize};
use std::hash::{Hash, Hasher};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Route {
    /// Rows that agree in these go to one worker.
    ByKey(Vec<Expr>),
    /// Each worker gets as many rows as the others, whichever those are.
    Evenly,
    All,
    /// To a later fragment of the same worker.
    Stay,
    Client,
}

/// Which of how many workers a shard is on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ShardIndex {
    pub index: usize,
    pub count: usize,
}

/// Parts rows by a hash of their keys that is the same on every machine.
pub(crate) struct Dealer {
    keys: Projector,
    /// For each key that is coded: its dictionary, and the hash of each code, or 0 until it is needed.
    known: Vec<(Option<Dictionary>, Vec<u32>)>,
}

/// Keeps a worker's own share of rows that every worker has.
pub(crate) struct Share(Dealer);

impl ShardIndex {
    pub const ALONE: Self = Self { index: 0, count: 1 };
}

impl Dealer {
    pub fn new(keys: &[Expr]) -> Self {
        Self { keys: Projector::new(keys), known: vec![Default::default(); keys.len()] }
    }

    /// The numbers of the rows that each of so many workers gets.
    pub fn deal(&mut self, rows: &Columns, workers: usize) -> Vec<Vec<u32>> {
        let mut hashes = vec![0u32; rows.len()];
        for (key, known) in self.keys.apply(rows).vectors().iter().zip(&mut self.known) {
            mix(&mut hashes, key, known);
        }
        let mut shares = vec![Vec::new(); workers];
        shares.iter_mut().for_each(|share| share.reserve(rows.len() * 5 / 4 / workers));
        for (row, hash) in (0..).zip(hashes) {
            shares[((u64::from(hash) * workers as u64) >> 32) as usize].push(row);
        }
        shares
    }
}

fn mix(hashes: &mut [u32], key: &Vector, (of, known): &mut (Option<Dictionary>, Vec<u32>)) {
    let add =
        |hash: &mut u32, cell: u32| *hash = hash.rotate_left(13).wrapping_mul(0x9e37_79b9) ^ cell;
    match key.cells() {
        Cells::Coded(dictionary, codes) => {
            if !of.as_ref().is_some_and(|of| of.is(dictionary)) {
                (*of, *known) = (Some(dictionary.clone()), Vec::new());
            }
            known.resize(dictionary.codes(), 0);
            for (hash, code) in hashes.iter_mut().zip(codes) {
                let cell = &mut known[*code as usize];
                if *cell == 0 {
                    *cell = stable_hash(&dictionary.get(*code));
                }
                add(hash, *cell);
            }
        }
        _ => {
            hashes.iter_mut().zip(key.iter()).for_each(|(hash, cell)| add(hash, stable_hash(&cell)))
        }
    }
}

#[inline]
fn stable_hash(value: &Value) -> u32 {
    let mut hasher = StableHasher(0);
    value.hash(&mut hasher);
    hasher.finish() as u32
}

/// It takes numbers in one width and one order of bytes, whatever the machine's are.
struct StableHasher(u64);

impl Hasher for StableHasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0 = xxhash_rust::xxh3::xxh3_64_with_seed(bytes, self.0);
    }

    #[inline]
    fn write_u64(&mut self, number: u64) {
        self.write(&number.to_le_bytes());
    }

    fn write_usize(&mut self, number: usize) {
        self.write_u64(number as u64);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

impl Share {
    pub fn new(keys: &[Expr]) -> Self {
        Self(Dealer::new(keys))
    }
}

impl Operator for Share {
    fn step(&mut self, inputs: &[&Updates], slice: &mut Slice<'_>) -> Stepped {
        Ok(inputs[0].take(&self.0.deal(&inputs[0].rows, slice.shard.count)[slice.shard.index]))
    }

    fn needs_removals(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(cells: Vector, workers: usize) -> Vec<Vec<u32>> {
        Dealer::new(&[Expr::Column(0)]).deal(&Columns::from_vectors(cells.len(), [cells]), workers)
    }

    #[test]
    fn a_key_goes_to_one_worker_whatever_form_its_column_has() {
        let (names, dictionary) =
            ((0..1000).map(|n| Value::string(&format!("m{n}"))), Dictionary::new());
        let codes = names.clone().map(|name| dictionary.push(name)).collect();
        let plain = shares(names.collect(), 4);
        assert_eq!(plain, shares(Cells::Coded(dictionary, codes).into(), 4));
        assert!(plain.iter().all(|share| (200..300).contains(&share.len())));
    }

    #[test]
    fn the_hash_is_xxh3_of_the_value_on_every_machine() {
        // The low halves of what `xxhsum -H3` gives for these bytes.
        assert_eq!(stable_hash(&Value::string("abc")), 0x892f_3950);
        assert_eq!(stable_hash(&Value::Int(0)), stable_hash(&Value::string("\0\0\0\0\0\0\0\0")));
    }
}
