//! Helps to move aggregates, or their partials, below other operators.

use eywa_model::{Aggregate, Expr, Select};
pub(crate) use eywa_model::{halves, of_one_row};

/// Keys and aggregates over a select's output, restated over its input.
pub(crate) fn below(
    select: &Select,
    keys: &[Expr],
    aggregates: &[Aggregate],
) -> Option<(Vec<Expr>, Vec<Aggregate>)> {
    let mut all = keys.iter().chain(aggregates.iter().flat_map(|aggregate| &aggregate.arguments));
    (!select.is_volatile() && all.all(|expr| select.can_absorb(expr))).then_some(())?;
    let through = |expr: &Expr| expr.through(&select.columns);
    Some((
        keys.iter().map(through).collect(),
        aggregates.iter().map(|a| a.map_arguments(through)).collect(),
    ))
}

/// Replaces the largest parts of `expr` that `part` has a replacement for.
pub(crate) fn replace(expr: &Expr, part: &mut impl FnMut(&Expr) -> Option<Expr>) -> Expr {
    part(expr).unwrap_or_else(|| match expr {
        Expr::Call(function, arguments) => Expr::call(
            function.clone(),
            arguments.iter().map(|argument| replace(argument, part)).collect::<Vec<_>>(),
        ),
        _ => expr.clone(),
    })
}

/// The index of `item` in `list`, to which it is added if it is new.
pub(crate) fn place_of<T: PartialEq>(item: T, list: &mut Vec<T>) -> usize {
    list.iter().position(|own| *own == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}
