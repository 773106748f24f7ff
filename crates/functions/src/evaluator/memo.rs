//! Remembers the results of a call, so that a term is built once for each sensor and not for each row.
//!
//! A call of one coded column finds its result by the code. A call that is dear enough finds it by
//! the values of its arguments. Text comes out as a coded column, so the next call can do the same.
//! Where too few rows repeat, the memo is emptied and rests for a while.

use super::node::OverBudget;
use crate::Function;
use eywa_data::{Cells, Columns, Dictionary, Interner, RowSet, Value, Vector};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most bytes of one memo, and of all in the process. A source's limits do not count these.
const MAX_BYTES: usize = 24 << 20;
const MAX_BYTES_IN_ALL: usize = 64 << 20;
static BYTES_IN_ALL: AtomicUsize = AtomicUsize::new(0);

/// A memo that has failed rests for this many rows for each result that it had worked out.
const REST: usize = 32;
/// So many rows at once, as a graph or a report can have, would fill a memo before it could be found
/// to be of no use.
const HUGE: usize = 1 << 17;
/// In a table of results, one that has not been worked out.
const UNKNOWN: u32 = u32::MAX;

type Compute<'a> = &'a dyn Fn(usize) -> Result<Value, OverBudget>;

#[derive(Default)]
pub(super) struct Memo {
    by_code: Option<ResultsByCode>,
    /// The arguments that have been seen, and the code of the result for each one's number.
    by_value: Option<(RowSet, Vec<u32>)>,
    results: Remembered,
    /// The rows that were looked up since it was last emptied.
    rows: usize,
    /// How many more rows it will decline.
    resting: usize,
    /// Its part of [`BYTES_IN_ALL`].
    bytes: usize,
}

struct ResultsByCode {
    dictionary: Dictionary,
    /// The code of the result for each of the dictionary's first codes.
    table: Vec<u32>,
    /// The table may grow to this length. It rises with the rows that are seen, so that a few rows
    /// of a large dictionary do not pay for a large table.
    allowance: usize,
}

struct Remembered {
    interner: Interner,
    /// The results by code again, for as long as they all have one native type.
    native: Option<Vector>,
    /// How many have been worked out, equal ones included.
    computed: usize,
}

impl Default for Remembered {
    fn default() -> Self {
        Self { interner: Interner::default(), native: Some(Cells::Null(1).into()), computed: 0 }
    }
}

impl Remembered {
    /// The results for rows with these `keys`. `table` has the code of each known one by its key.
    fn of(
        &mut self,
        keys: &[u32],
        table: &mut [u32],
        compute: Compute<'_>,
    ) -> Result<Vector, OverBudget> {
        let known = |table: &[u32], key: u32| table.get(key as usize).copied().unwrap_or(UNKNOWN);
        let mut codes: Vec<u32> = keys.iter().map(|key| known(table, *key)).collect();
        if codes.contains(&UNKNOWN) {
            for (place, code) in codes.iter_mut().enumerate().filter(|(_, code)| **code == UNKNOWN)
            {
                *code = match known(table, keys[place]) {
                    UNKNOWN => self.add(compute(place)?),
                    code => code,
                };
                if let Some(entry) = table.get_mut(keys[place] as usize) {
                    *entry = *code;
                }
            }
        }
        Ok(match &self.native {
            Some(native) => native.take(&codes),
            None => Cells::Coded(self.interner.dictionary().clone(), codes).into(),
        })
    }

    fn add(&mut self, value: Value) -> u32 {
        self.computed += 1;
        let code = self.interner.code(value);
        if let Some(native) = self.native.as_mut().filter(|native| native.len() == code as usize) {
            native.push(self.interner.dictionary().get(code).into_owned());
            self.native.take_if(|native| matches!(native.cells(), Cells::Any(_)));
        }
        code
    }
}

impl Memo {
    /// Whether to remember the results of `function`, given its operands that are not constants.
    pub fn suits<'a>(
        function: &Function,
        mut varying: impl Iterator<Item = &'a Arc<Vector>>,
    ) -> bool {
        match (varying.next().map(|first| first.cells()), varying.next()) {
            (Some(Cells::Coded(..)), None) => true,
            _ => matches!(
                function,
                Function::Named(_)
                    | Function::Template(_)
                    | Function::TemplateCell(..)
                    | Function::Iri(_)
                    | Function::Matches(_)
                    | Function::Replace(_)
            ),
        }
    }

    /// The result for each row of `keys`, which are the operands that vary. `compute` works out the
    /// one at a place. `None` while the memo rests.
    pub fn eval(
        &mut self,
        keys: &Columns,
        compute: Compute<'_>,
    ) -> Result<Option<Vector>, OverBudget> {
        if self.resting > 0 {
            self.resting = self.resting.saturating_sub(keys.len());
            return Ok(None);
        }
        if keys.len() >= HUGE && hardly_repeat(keys) {
            return Ok(None);
        }
        let computed = self.results.computed;
        self.rows = self.rows.saturating_add(keys.len());
        let results = match keys.vectors() {
            [key] if let Cells::Coded(dictionary, codes) = key.cells() => {
                self.by_code.take_if(|known| !known.dictionary.is(dictionary));
                let new = || ResultsByCode {
                    dictionary: dictionary.clone(),
                    table: Vec::new(),
                    allowance: 256,
                };
                let known = self.by_code.get_or_insert_with(new);
                known.allowance = known.allowance.saturating_add(32 * codes.len());
                known.table.resize(dictionary.codes().min(known.allowance), UNKNOWN);
                self.results.of(codes, &mut known.table, compute)
            }
            _ => {
                let new = || (RowSet::new(keys.width()), Vec::new());
                let (seen, table) = self.by_value.get_or_insert_with(new);
                let numbers = seen.intern(keys);
                table.resize(seen.len(), UNKNOWN);
                self.results.of(&numbers, table, compute)
            }
        };
        if self.results.computed > computed {
            self.review();
        }
        results.map(Some)
    }

    /// Empties the memo if it has grown too large, or if rows hardly repeat.
    fn review(&mut self) {
        let dictionary = self.results.interner.dictionary();
        let bytes = dictionary.memory()
            + dictionary.codes() * size_of::<Value>()
            + self.by_code.as_ref().map_or(0, |known| size_of_val(&known.table[..]))
            + self.by_value.as_ref().map_or(0, |(seen, _)| seen.memory());
        let growth = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        let in_all = BYTES_IN_ALL.fetch_add(growth, Relaxed).wrapping_add(growth);
        let is_full = bytes > MAX_BYTES || in_all > MAX_BYTES_IN_ALL;
        let misses = self.results.computed;
        let hits = self.rows.saturating_sub(misses);
        // A column that has been coded is likely to repeat, so it is given longer to show it.
        let (patience, misses_for_a_hit) =
            if self.by_value.is_some() { (1 << 14, 32) } else { (1 << 17, 4) };
        let is_useless = misses > patience && hits < misses / misses_for_a_hit;
        if is_full || is_useless {
            *self = Self::default();
            self.resting = if hits / 2 < misses { misses.saturating_mul(REST) } else { 0 };
        }
    }
}

/// Whether fewer than one in a hundred of the first rows repeat another.
fn hardly_repeat(keys: &Columns) -> bool {
    const SAMPLE: usize = HUGE / 8;
    let mut different = RowSet::new(keys.width());
    different.intern(&keys.slice(0..SAMPLE));
    different.len() > SAMPLE - SAMPLE / 100
}

impl Drop for Memo {
    fn drop(&mut self) {
        BYTES_IN_ALL.fetch_sub(self.bytes, Relaxed);
    }
}
