//! A graph's table in memory. A column gets an index once filters have asked for its values so
//! often that scanning has cost as much as building one.

use super::index::HashIndex;
use crate::limits::out_of_memory;
use eywa_engine::{RowCost, RowSelector};
use eywa_model::{Cells, Columns, Expr, Function, Result, Select, Value, Vector};
use std::borrow::Cow;
use std::mem::discriminant;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// A scan looks at no more than this many rows at a time.
const CHUNK: usize = 8192;
/// Building an index costs about as much as this many scans of the table.
const SCANS_PER_INDEX: usize = 6;

pub(super) struct IndexedTable {
    rows: Columns,
    indexes: Vec<LazyIndex>,
}

#[derive(Default)]
struct LazyIndex {
    index: OnceLock<HashIndex>,
    /// How many rows have been looked at for want of it.
    scanned: AtomicUsize,
}

impl IndexedTable {
    pub fn new(rows: Columns) -> Self {
        Self { indexes: (0..rows.width()).map(|_| LazyIndex::default()).collect(), rows }
    }

    /// It stops once `go_on` fails.
    pub fn scan(
        &self,
        select: &Select,
        memory: usize,
        go_on: &dyn Fn() -> Result<()>,
    ) -> Result<Columns> {
        let (mut selector, mut found) =
            (RowSelector::new(select), Columns::new(select.columns.len()));
        let candidates = self.candidates(&select.filter);
        let (len, mut bytes) = (candidates.as_ref().map_or(self.rows.len(), Vec::len), 0usize);
        let chunk = RowCost::of_select(select).rows_at_once().min(CHUNK);
        for range in (0..len).step_by(chunk).map(|start| start..len.min(start + chunk)) {
            go_on()?;
            let part = selector.apply(&match &candidates {
                Some(rows) => self.rows.take(&rows[range]),
                None => self.rows.slice(range),
            });
            bytes = bytes.saturating_add(part.memory());
            if bytes > memory {
                return Err(out_of_memory(memory));
            }
            found.append(&part);
        }
        Ok(Columns::from_vectors(found.len(), found.into_vectors().into_iter().map(decoded)))
    }

    /// The rows that may pass the most selective of the conditions that an index can answer.
    fn candidates(&self, filter: &[Expr]) -> Option<Vec<u32>> {
        u32::try_from(self.rows.len()).ok()?;
        let wanted: Vec<_> = filter.iter().flat_map(wanted_values).collect();
        let choices =
            wanted.iter().filter_map(|(column, values)| Some(self.index(*column)?.find(values)));
        let best = choices.min_by_key(|found| found.iter().map(|rows| rows.len()).sum::<usize>());
        let mut rows = best.map(|found| found.concat());
        let scanned = rows.as_ref().map_or(self.rows.len(), Vec::len);
        for lazy in wanted.iter().filter_map(|(column, _)| self.indexes.get(*column)) {
            lazy.scanned.fetch_add(scanned, Relaxed);
        }
        rows.iter_mut().for_each(|rows| rows.sort_unstable());
        rows
    }

    fn index(&self, column: usize) -> Option<&HashIndex> {
        let LazyIndex { index, scanned } = self.indexes.get(column)?;
        let pays = scanned.load(Relaxed) / SCANS_PER_INDEX >= self.rows.len();
        pays.then(|| index.get_or_init(|| HashIndex::new(&self.rows.project([column]))))
    }
}

/// The objects of one predicate are often all numbers, or all times. Expressions are faster on
/// those in their native form than on codes.
fn decoded(vector: Arc<Vector>) -> Arc<Vector> {
    use Value::{Bool, DateTime, Decimal, Double, Int};
    let Cells::Coded(dictionary, codes) = vector.cells() else { return vector };
    let values = codes.iter().map(|code| dictionary.get(*code));
    match values.clone().next().as_deref() {
        Some(first @ (Bool(_) | Int(_) | Decimal(_) | Double(_) | DateTime(_)))
            if values.clone().all(|value| discriminant(&*value) == discriminant(first)) =>
        {
            Arc::new(values.map(Cow::into_owned).collect())
        }
        _ => vector,
    }
}

/// The columns that must hold one of a few terms for `condition` to hold, each with those terms.
fn wanted_values(condition: &Expr) -> Vec<(usize, Vec<&Value>)> {
    use Expr::{Call, Column, Const};
    match condition {
        Call(Function::SameTerm, arguments) => match arguments.as_slice() {
            [Column(column), Const(value)] | [Const(value), Column(column)] => {
                vec![(*column, vec![value])]
            }
            _ => Vec::new(),
        },
        Call(Function::InSet(keys), arguments) => {
            let parts = arguments.iter().enumerate().filter_map(|(part, argument)| {
                let Column(column) = argument else { return None };
                Some((*column, keys.iter().filter_map(|key| key.get(part)).collect()))
            });
            parts.collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use eywa_model::KeySet;

    #[test]
    fn a_column_gets_an_index_when_it_is_asked_often_and_the_rows_stay_the_same() {
        let mut rows = Columns::new(2);
        (0..20_000)
            .for_each(|n| rows.push([Value::Int(n), Value::string(&(n % 5000).to_string())]));
        let table = IndexedTable::new(rows);
        let keys: KeySet = ["7", "4999", "none"].iter().map(|k| vec![Value::string(k)]).collect();
        let filter = vec![Expr::call(Function::InSet(keys.into()), [Expr::Column(1)])];
        let select = Select { filter, columns: vec![Expr::Column(0)] };
        let expected = [7, 4999, 5007, 9999, 10_007, 14_999, 15_007, 19_999].map(Value::Int);
        for scan in 0..2 * SCANS_PER_INDEX {
            let found = table.scan(&select, usize::MAX, &|| Ok(())).unwrap();
            assert_eq!(found.iter().flatten().collect::<Vec<_>>(), expected);
            assert_eq!(table.indexes[1].index.get().is_some(), scan >= SCANS_PER_INDEX);
        }
        assert!(table.candidates(&select.filter).unwrap().len() < 200);
    }
}
