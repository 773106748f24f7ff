//! Takes aggregates apart into partials, which can be worked out early and merged later.

use eywa_model::{Aggregate, AggregateFunction as Kind, Expr, Function, Select, Value};

/// The partials of an aggregate, and the function that merges them. `None` if it has none.
pub(crate) fn halves(aggregate: &Aggregate) -> Option<(Vec<Aggregate>, Kind)> {
    let Aggregate { function, arguments, .. } = aggregate;
    Some(match function {
        Kind::CountRows | Kind::Count => (vec![aggregate.clone()], Kind::Sum),
        Kind::Sum | Kind::Avg | Kind::PartialSum => {
            (vec![Aggregate::new(Kind::PartialSum, arguments.clone())], function.clone())
        }
        Kind::Min | Kind::Max | Kind::Sample => (vec![aggregate.clone()], function.clone()),
        Kind::Latest => {
            (vec![aggregate.clone(), Aggregate::new(Kind::Max, arguments.get(1..)?)], Kind::Latest)
        }
        Kind::GroupConcat(_) | Kind::Named(_) => return None,
    })
}

/// The partial of a single row.
pub(crate) fn of_one_row(aggregate: &Aggregate) -> Expr {
    let int = |int| Expr::Const(Value::Int(int));
    match (&aggregate.function, aggregate.arguments.first()) {
        (Kind::CountRows, _) | (_, None) => int(1),
        (Kind::Count, Some(argument)) => {
            Expr::call(Function::If, [argument.clone().bound(), int(1), int(0)])
        }
        (_, Some(argument)) => argument.clone(),
    }
}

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
