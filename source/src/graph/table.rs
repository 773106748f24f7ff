//! A graph's table in memory. A column gets an index when a filter first asks for its values.

use crate::limits::out_of_memory;
use eywa_model::{Expr, Function, Result, Rows, Select, Time, Value};
use std::hash::BuildHasher;
use std::sync::OnceLock;

pub(super) struct IndexedTable {
    rows: Rows,
    indexes: Vec<OnceLock<Index>>,
}

/// The hash of each cell with its row's number, in ascending order.
struct Index(Vec<(u32, u32)>);

impl IndexedTable {
    pub fn new(rows: Rows) -> Self {
        Self { indexes: (0..rows.width()).map(|_| OnceLock::new()).collect(), rows }
    }

    pub fn scan(&self, select: &Select, memory: usize) -> Result<Rows> {
        let (mut found, mut bytes) = (Rows::new(select.columns.len()), 0usize);
        let mut visit = |row: &[Value]| {
            if select.keeps(row, Time::default()) {
                found.push(select.project(row, Time::default()).inspect(|cell| {
                    bytes = bytes.saturating_add(cell.memory());
                }));
            }
            if bytes > memory { Err(out_of_memory(memory)) } else { Ok(()) }
        };
        match self.candidates(&select.filter) {
            Some(rows) => {
                rows.into_iter().try_for_each(|row| visit(self.rows.row(row as usize)))?
            }
            None => self.rows.iter().try_for_each(visit)?,
        }
        Ok(found)
    }

    /// The rows that may pass the most selective of the conditions that an index can answer.
    fn candidates(&self, filter: &[Expr]) -> Option<Vec<u32>> {
        u32::try_from(self.rows.len()).ok()?;
        let choices = filter.iter().flat_map(wanted_values).filter_map(|(column, values)| {
            let index = self.indexes.get(column)?.get_or_init(|| Index::new(&self.rows, column));
            let mut hashes: Vec<_> = values.into_iter().map(hash).collect();
            hashes.sort_unstable();
            hashes.dedup();
            Some(hashes.into_iter().map(|hash| index.find(hash)).collect::<Vec<_>>())
        });
        let best =
            choices.min_by_key(|found| found.iter().map(|rows| rows.len()).sum::<usize>())?;
        let mut rows: Vec<_> = best.into_iter().flatten().map(|(_, row)| *row).collect();
        rows.sort_unstable();
        Some(rows)
    }
}

impl Index {
    fn new(rows: &Rows, column: usize) -> Self {
        let mut entries: Vec<_> = rows.iter().map(|row| hash(&row[column])).zip(0..).collect();
        entries.sort_unstable();
        Self(entries)
    }

    fn find(&self, hash: u32) -> &[(u32, u32)] {
        let rest = &self.0[self.0.partition_point(|(own, _)| *own < hash)..];
        &rest[..rest.partition_point(|(own, _)| *own == hash)]
    }
}

fn hash(value: &Value) -> u32 {
    foldhash::quality::FixedState::default().hash_one(value) as u32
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
