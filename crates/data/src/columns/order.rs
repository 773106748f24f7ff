//! Sorts rows by their cells.
//!
//! Comparing values is slow, and comparing numbers is quick. So each cell of the first column gets
//! a number that rises with its place in term order, the rows are sorted by those, and only rows
//! with the same number are looked at again.

use super::{CellView, Cells, Vector};
use crate::Value;
use std::cmp::Ordering;

/// Up to this many rows are sorted by comparing their cells.
const FEW: usize = 6;
/// Text is sorted eight bytes at a time, for at most this many rounds.
const ROUNDS: usize = 16;

#[derive(Clone, Copy)]
pub struct SortBy<'a> {
    pub vector: &'a Vector,
    pub descending: bool,
}

/// Puts row numbers in the term order of their cells, the first key first. Only the first `wanted`
/// need end up in their places.
pub fn sort_rows(keys: &[SortBy<'_>], rows: &mut [u32], wanted: usize) {
    sort(keys, rows, wanted, ROUNDS);
}

fn sort(keys: &[SortBy<'_>], rows: &mut [u32], wanted: usize, rounds: usize) {
    let Some((key, later)) = keys.split_first().filter(|_| rows.len() > 1 && wanted > 0) else {
        return;
    };
    let ranks = (rows.len() > FEW && rounds > 0).then(|| ranks(key.vector, rows)).flatten();
    let Some((ranks, are_exact)) = ranks else {
        if wanted < rows.len() {
            rows.select_nth_unstable_by(wanted, |a, b| compare(keys, *a, *b));
        }
        let end = wanted.min(rows.len());
        return rows[..end].sort_unstable_by(|a, b| compare(keys, *a, *b));
    };
    let flip = if key.descending { u64::MAX } else { 0 };
    let mut ranked: Vec<_> =
        ranks.into_iter().map(|rank| rank ^ flip).zip(rows.iter().copied()).collect();
    let mut end = ranked.len();
    if wanted < end {
        // Rows that tie with the last one wanted may yet come before it.
        let last = ranked.select_nth_unstable_by_key(wanted - 1, |(rank, _)| *rank).1.0;
        end = wanted;
        for at in wanted..ranked.len() {
            if ranked[at].0 == last {
                ranked.swap(at, end);
                end += 1;
            }
        }
    }
    ranked[..end].sort_unstable_by_key(|(rank, _)| *rank);
    rows.iter_mut().zip(&ranked).for_each(|(row, (_, sorted))| *row = *sorted);
    let mut start = 0;
    for ties in ranked[..end].chunk_by(|a, b| a.0 == b.0) {
        if ties.len() > 1 {
            let (keys, rounds) = if are_exact { (later, rounds) } else { (keys, rounds - 1) };
            sort(keys, &mut rows[start..start + ties.len()], wanted.saturating_sub(start), rounds);
        }
        start += ties.len();
    }
}

fn compare(keys: &[SortBy<'_>], a: u32, b: u32) -> Ordering {
    let by = |key: &SortBy<'_>| {
        let ordering = key.vector.compare(a as usize, b as usize);
        if key.descending { ordering.reverse() } else { ordering }
    };
    keys.iter().map(by).find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}

/// A number for each of these cells that is never less for a greater cell, and whether equal
/// numbers mean equal cells. `None` where only comparing will do.
fn ranks(vector: &Vector, rows: &[u32]) -> Option<(Vec<u64>, bool)> {
    fn all<T>(list: &[T], rows: &[u32], rank: impl Fn(&T) -> u64) -> Vec<u64> {
        rows.iter().map(|row| rank(&list[*row as usize])).collect()
    }
    if rows.iter().any(|row| vector.nulls().get(*row as usize) == Some(&true)) {
        // Cells with no value come first, and the others are sorted in the next round.
        let ranks = all(vector.nulls(), rows, |null| u64::from(!null));
        return Some((ranks.clone(), !ranks.contains(&1)));
    }
    Some(match vector.cells() {
        Cells::Null(_) => (vec![0; rows.len()], true),
        Cells::Bool(list) => (all(list, rows, |cell| u64::from(*cell)), true),
        Cells::Int(list) | Cells::Node(_, list) => {
            (all(list, rows, |cell| of_integer(*cell)), true)
        }
        Cells::DateTime(list) => (all(list, rows, |cell| of_integer(cell.0)), true),
        Cells::Double(list) => (all(list, rows, |cell| of_double(*cell)), true),
        Cells::Decimal(list) => of_decimals(rows.iter().map(|row| list[*row as usize])),
        Cells::Coded(..) | Cells::Any(_) => {
            of_values(rows.iter().map(|row| vector.view(*row as usize)))?
        }
        Cells::Text(list) => of_texts(rows.iter().map(|row| list.get(*row as usize).as_bytes())),
        Cells::Sum(_) => return None,
    })
}

fn of_integer(integer: i64) -> u64 {
    integer.cast_unsigned() ^ (1 << 63)
}

/// Every NaN is greater than all numbers.
fn of_double(double: f64) -> u64 {
    let bits = if double.is_nan() { f64::NAN.abs() } else { double }.to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

/// The leading 64 bits of each one's distance from the least.
fn of_decimals(decimals: impl Iterator<Item = i128> + Clone) -> (Vec<u64>, bool) {
    let (least, greatest) =
        (decimals.clone().min().unwrap_or(0), decimals.clone().max().unwrap_or(0));
    let shift = 64u32.saturating_sub(greatest.abs_diff(least).leading_zeros());
    (decimals.map(|decimal| (decimal.abs_diff(least) >> shift) as u64).collect(), shift == 0)
}

fn of_values<'a>(values: impl Iterator<Item = CellView<'a>> + Clone) -> Option<(Vec<u64>, bool)> {
    let CellView::Text(first, _) = values.clone().next()? else { return of_numbers(values) };
    let text = |value| match value {
        CellView::Text(kind, text) if kind == first => Some(text.as_bytes()),
        _ => None,
    };
    // The texts lie all over memory. A loop that only finds them can wait for many at once.
    let texts = values.map(text).collect::<Option<Vec<_>>>()?;
    Some(of_texts(texts.iter().copied()))
}

/// The eight bytes after those with which all begin.
fn of_texts<'a>(texts: impl Iterator<Item = &'a [u8]> + Clone) -> (Vec<u64>, bool) {
    let mut common = texts.clone().next().unwrap_or_default();
    for text in texts.clone() {
        if !text.starts_with(common) {
            common = &common[..common.iter().zip(text).take_while(|(a, b)| a == b).count()];
        }
    }
    // Seven bytes and the length tell short texts apart exactly.
    let are_short = texts.clone().all(|text| text.len() - common.len() < 8);
    let rank = |text: &[u8]| {
        let rest = &text[common.len()..];
        let mut bytes = [0, 0, 0, 0, 0, 0, 0, if are_short { rest.len() as u8 } else { 0 }];
        bytes.iter_mut().zip(rest).for_each(|(byte, own)| *byte = *own);
        u64::from_be_bytes(bytes)
    };
    (texts.map(rank).collect(), are_short)
}

/// For small integers and doubles together, as sort keys are.
fn of_numbers<'a>(
    mut values: impl Iterator<Item = CellView<'a>> + Clone,
) -> Option<(Vec<u64>, bool)> {
    let rank = |value| match value {
        CellView::Other(value) => match *value {
            Value::Int(int) => Some(of_double(int as f64)),
            Value::Double(double) => Some(of_double(double)),
            _ => None,
        },
        CellView::Text(..) => None,
    };
    let (ranks, first) = (values.clone().map(rank).collect::<Option<Vec<_>>>()?, values.next()?);
    let are_all_equal = values.all(|value| value == first);
    (are_all_equal || ranks.iter().any(|rank| *rank != ranks[0])).then_some((ranks, are_all_equal))
}
