//! Splits the windows whose rows the client has to see cell by cell: those to which it adds
//! columns, and those whose cells it merges.

use super::{Splitter, WindowScan};
use crate::relation::Projection;
use eywa_model::{Expr, Op, Plan, Select, Sequence};

/// Leaves out the sequences that neither `select` nor another sequence reads. Their columns follow
/// the first `width`.
pub(super) fn prune(sequences: &[Sequence], width: usize, select: &mut Select) -> Vec<Sequence> {
    if sequences.is_empty() {
        return Vec::new();
    }
    let mut end = width + sequences.iter().map(|own| own.lanes.len()).sum::<usize>();
    let (mut read, mut kept): (Vec<_>, _) =
        (select.expressions().flat_map(Expr::columns).collect(), Vec::new());
    for sequence in sequences.iter().rev() {
        let columns = end - sequence.lanes.len()..end;
        end = columns.start;
        if read.iter().any(|column| columns.contains(column)) {
            read.extend(sequence.expressions().flat_map(Expr::columns));
            kept.insert(0, (sequence, columns));
        }
    }
    let columns: Vec<_> =
        (0..width).chain(kept.iter().flat_map(|(_, columns)| columns.clone())).collect();
    let moved = |expr: &Expr| expr.renumber(|old| columns.partition_point(|own| *own < old));
    *select = map_select(select, moved);
    kept.into_iter().map(|(sequence, _)| sequence.map_expressions(moved)).collect()
}

fn map_select(select: &Select, replace: impl Fn(&Expr) -> Expr) -> Select {
    let all = |exprs: &[Expr]| exprs.iter().map(&replace).collect();
    Select { filter: all(&select.filter), columns: all(&select.columns) }
}

impl Splitter<'_> {
    /// The source sends the cells that are read, of every row. They are in the order in which the
    /// query reads them, so that a window keeps its checkpoint if the stream's columns are reordered.
    pub(super) fn split_by_cells(&self, scan: &WindowScan<'_>, leading: Vec<usize>) -> Plan {
        let WindowScan { stream, window, width, select, sequences } = scan;
        let expressions =
            select.expressions().chain(sequences.iter().flat_map(Sequence::expressions));
        let mut read: Vec<_> = expressions.flat_map(Expr::columns).collect();
        read.extend((0..*width).filter(|_| !self.allowed(stream).projection));
        let mut sent = Projection::default();
        for column in leading.into_iter().chain(read).filter(|column| column < width) {
            sent.of(&Expr::Column(column));
        }
        let moved = |expr: &Expr| {
            let place = |old| sent.0.iter().position(|own| *own == Expr::Column(old));
            expr.renumber(|old| place(old).unwrap_or_else(|| old - width + sent.0.len()))
        };
        let rows = Op::Window {
            stream: (*stream).clone(),
            window: (*window).clone(),
            sequences: sequences.iter().map(|sequence| sequence.map_expressions(moved)).collect(),
            output: Select { filter: Vec::new(), columns: sent.0.clone() }.into(),
        };
        Plan::new(rows).select(map_select(select, moved))
    }
}
