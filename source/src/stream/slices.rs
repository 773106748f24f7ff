//! Cuts a chunk up for a work function that can make much of little, such as one that repeats a
//! long text in each row. Its memory can then be checked before it has taken all there is.

use super::position_of;
use eywa_model::{Chunk, Expr, Function, Output, Time, Value};
use foldhash::HashMap;
use std::borrow::Cow;

/// The bytes that an ordinary cell takes, generously.
const CELL: usize = 128;

/// How many rows `outputs` can take at once, with results that are likely to fit in `memory`.
pub(super) fn rows_at_once(outputs: &[Output], memory: usize) -> usize {
    // Of the outputs that each want one term in a column, a row reaches only those for its own.
    let mut by_term = HashMap::<Option<(&Expr, &Value)>, usize>::default();
    for output in outputs {
        let bytes = by_term.entry(output.select.filter.iter().find_map(wanted_term)).or_default();
        for value in output.expressions().skip(output.select.filter.len()) {
            value.walk(&mut |part| *bytes = bytes.saturating_add(text(part)));
        }
        let aggregates = output.panes.iter().flat_map(|panes| &panes.aggregates);
        *bytes = bytes.saturating_add(aggregates.count() * CELL);
    }
    let mut by_column = HashMap::<Option<&Expr>, usize>::default();
    for (wanted, bytes) in by_term {
        let most = by_column.entry(wanted.map(|(column, _)| column)).or_default();
        *most = bytes.max(*most);
    }
    (memory / by_column.into_values().fold(1, usize::saturating_add)).max(1)
}

fn wanted_term(filter: &Expr) -> Option<(&Expr, &Value)> {
    let Expr::Call(Function::SameTerm, arguments) = filter else { return None };
    let [column, Expr::Const(term)] = arguments.as_slice() else { return None };
    Some((column, term))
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
