//! Cuts a chunk up for a work function that can make much of little, such as one that repeats a
//! long text in each row. Its memory can then be checked before it has taken all there is.

use super::position_of;
use eywa_model::{Chunk, Expr, Function, Output, Time, Value};
use std::borrow::Cow;

/// The bytes that an ordinary cell takes, generously.
const CELL: usize = 128;

/// How many rows `outputs` can take at once, with results that are likely to fit in `memory`.
pub(super) fn rows_at_once(outputs: &[Output], memory: usize) -> usize {
    let mut bytes_for_a_row = 1usize;
    for output in outputs {
        let filters = output.select.filter.len();
        for value in output.expressions().skip(filters) {
            value.walk(&mut |part| bytes_for_a_row = bytes_for_a_row.saturating_add(text(part)));
        }
        let aggregates = output.panes.iter().flat_map(|panes| &panes.aggregates);
        bytes_for_a_row = bytes_for_a_row.saturating_add(aggregates.count() * CELL);
    }
    (memory / bytes_for_a_row).max(1)
}

/// The bytes that one part of an expression can add to its value.
fn text(part: &Expr) -> usize {
    match part {
        Expr::Const(value) => value.memory(),
        Expr::Call(Function::Replace(_), _) => Value::MAX_TEXT,
        Expr::Call(Function::Named(named), _) if named.name() == "REPLACE" => Value::MAX_TEXT,
        Expr::Call(Function::Template(template), _) => {
            template.prefix.len() + template.holes.iter().map(|(_, text)| text.len()).sum::<usize>()
        }
        Expr::Call(Function::Iri(Some(base)), _) => base.len(),
        Expr::Call(..) | Expr::Column(_) => CELL,
    }
}

/// The chunk in slices of about `rows` rows. Each moves progress as far as the later ones allow, so
/// that panes close on the way.
pub(super) fn slices(chunk: &Chunk, rows: usize) -> Vec<Cow<'_, Chunk>> {
    if chunk.rows.len() <= rows {
        return vec![Cow::Borrowed(chunk)];
    }
    let (all, mut slices, mut start) = (&chunk.rows, Vec::new(), 0);
    // For each row, when the first of those from it on is due.
    let mut earliest = vec![Time::END; all.len() + 1];
    (0..all.len()).rev().for_each(|row| earliest[row] = earliest[row + 1].min(all.due(row)));
    while start < all.len() {
        let mut end = all.len().min(start + rows);
        while end < all.len() && position_of(all, end) == position_of(all, end - 1) {
            end += 1;
        }
        let progress = chunk.progress.min(earliest[end]);
        slices.push(Cow::Owned(Chunk { rows: all.slice(start..end), progress }));
        start = end;
    }
    slices
}
