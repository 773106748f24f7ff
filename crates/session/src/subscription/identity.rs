//! How large an output is, and what it is called in a journal.

use eywa_model::{Expr, Function, Output, Plan, Table, origin};

/// The greatest [`weight`] of one work function's outputs, which is less than a source accepts.
pub(crate) const BUDGET: usize = 1 << 16;

pub(crate) fn weight(output: &Output) -> usize {
    let mut weight = 32 * (1 + output.scan_width());
    let mut add = |part: &Expr| match part {
        Expr::Call(Function::Matches(_) | Function::Replace(_), _) => weight += 1024,
        Expr::Call(Function::InSet(keys), _) => weight += keys.iter().len(),
        _ => weight += 1,
    };
    output.expressions().for_each(|expr| expr.walk(&mut add));
    weight + output.then.as_ref().map_or(0, Plan::size)
}

/// A name for an output that is the same in every process. It knows the stream's columns by their
/// names and types, so it outlasts an edit that adds or moves some.
pub(crate) fn identity_of(stream: &str, table: Option<&Table>, output: &Output) -> u64 {
    let (mut output, mut read) = (output.clone(), Vec::new());
    let aggregates = output.panes.iter_mut().flat_map(|panes| &mut panes.aggregates);
    let arguments = aggregates.flat_map(|aggregate| &mut aggregate.arguments);
    for expr in output.select.filter.iter_mut().chain(&mut output.select.columns).chain(arguments) {
        *expr = expr.renumber(|column| {
            read.push(column);
            read.len() - 1
        });
    }
    let columns = read.iter().map(|column| table.and_then(|table| table.columns.get(*column)));
    // The column after the table's is the row's time.
    let columns =
        columns.flat_map(|own| own.map_or(["", "time"], |own| [&own.name, own.kind.name()]));
    let seed = origin(&Vec::from_iter([stream].into_iter().chain(columns)));
    // Postcard fails only on a sequence of unknown length, and an output has none.
    xxhash_rust::xxh3::xxh3_64_with_seed(&postcard::to_stdvec(&output).unwrap_or_default(), seed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use eywa_model::{Column, Select, Type};

    #[test]
    fn an_output_keeps_its_name_when_columns_move_and_loses_it_when_they_change() {
        let name = |columns: &[(&str, Type)], read: [usize; 2]| {
            let table =
                Table::new("t", columns.iter().map(|(name, kind)| Column::new(*name, *kind)));
            identity_of("s", Some(&table), &Select::of_columns(read).into())
        };
        let (k, v) = (("k", Type::String), ("v", Type::Integer));
        let first = name(&[k, v], [1, 2]);
        assert_eq!(name(&[("new", Type::Double), v, k], [3, 2]), first);
        assert_ne!(name(&[v, k], [1, 2]), first);
        assert_ne!(name(&[k, ("v", Type::Double)], [1, 2]), first);
        assert_ne!(name(&[k], [1, 2]), name(&[k], [2, 1]), "a column and the time, in both orders");
    }
}
