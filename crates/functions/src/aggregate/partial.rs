//! Takes aggregates apart into partials, which can be worked out early and merged later.

use super::{Aggregate, AggregateFunction as Kind, Moment};
use crate::{Expr, Function};
use eywa_data::Value;

/// The partials of an aggregate, and the function that merges them. `None` if it has none.
pub fn halves(aggregate: &Aggregate) -> Option<(Vec<Aggregate>, Kind)> {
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
        Kind::Moment(_) => (vec![aggregate.clone()], function.clone()),
        Kind::Spread(_) => {
            let moment = |(index, moment)| {
                let argument = arguments.get(index).or(arguments.first()).cloned();
                Aggregate::new(Kind::Moment(moment), Vec::from_iter(argument))
            };
            (Moment::ALL.into_iter().enumerate().map(moment).collect(), function.clone())
        }
        Kind::ArgMin | Kind::ArgMax | Kind::First | Kind::Last => {
            let [value, by] = arguments.as_slice() else { return None };
            let counted = Expr::call(Function::If, [value.clone().bound(), by.clone(), Expr::NULL]);
            let best = Aggregate::new(function.clone(), [counted, by.clone()]);
            (vec![aggregate.clone(), best], function.clone())
        }
        Kind::GroupConcat(_)
        | Kind::Named(_)
        | Kind::Median
        | Kind::Percentile(_)
        | Kind::Skipping(_) => return None,
    })
}

/// The partial of a single row.
pub fn of_one_row(aggregate: &Aggregate) -> Expr {
    let int = |int| Expr::Const(Value::Int(int));
    match (&aggregate.function, aggregate.arguments.first()) {
        (Kind::CountRows, _) | (_, None) => int(1),
        (Kind::Count, Some(argument)) => {
            Expr::call(Function::If, [argument.clone().bound(), int(1), int(0)])
        }
        (_, Some(argument)) => argument.clone(),
    }
}
