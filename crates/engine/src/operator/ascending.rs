//! Finds columns that rise from each row to the next, as the numbers and the times of readings often
//! do. Their rows are distinct, and can be joined, with no hashing.

use eywa_model::{Cells, Columns, NO_ROW, Vector};

fn rises(vector: &Vector) -> bool {
    vector.nulls().is_empty()
        && match vector.cells() {
            Cells::Int(list) => list.is_sorted_by(|a, b| a < b),
            Cells::DateTime(list) => list.is_sorted_by(|a, b| a < b),
            _ => false,
        }
}

pub(super) fn has_rising_column(rows: &Columns) -> bool {
    rows.vectors().iter().any(|vector| rises(vector))
}

/// If one column rises on both sides: for each left row, the right row that equals it, or [`NO_ROW`].
pub(super) fn partners(left: &Columns, right: &Columns) -> Option<Vec<u32>> {
    let mut pairs = left.vectors().iter().zip(right.vectors());
    let mut partners = pairs.find_map(|(a, b)| match (a.cells(), b.cells()) {
        _ if !rises(a) || !rises(b) => None,
        (Cells::Int(a), Cells::Int(b)) => Some(merge(a, b)),
        (Cells::DateTime(a), Cells::DateTime(b)) => Some(merge(a, b)),
        _ => None,
    })?;
    if left.width() > 1 {
        for (row, partner) in partners.iter_mut().enumerate() {
            if *partner != NO_ROW && !left.same(row, right, *partner as usize) {
                *partner = NO_ROW;
            }
        }
    }
    Some(partners)
}

fn merge<T: Ord>(left: &[T], right: &[T]) -> Vec<u32> {
    let mut next = 0;
    let partner = |key: &T| {
        while right.get(next).is_some_and(|other| other < key) {
            next += 1;
        }
        if right.get(next) == Some(key) { next as u32 } else { NO_ROW }
    };
    left.iter().map(partner).collect()
}
