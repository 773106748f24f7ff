//! One step down SPARQL's algebra, for the passes that rewrite it in place.

use spargebra::algebra::{AggregateExpression, Expression, GraphPattern, OrderExpression};

/// A pattern's inputs and expressions.
pub fn parts(pattern: &mut GraphPattern) -> (Vec<&mut GraphPattern>, Vec<&mut Expression>) {
    use GraphPattern as P;
    match pattern {
        P::Bgp { .. } | P::Path { .. } | P::Values { .. } => (vec![], vec![]),
        P::Join { left, right }
        | P::Lateral { left, right }
        | P::Union { left, right }
        | P::Minus { left, right } => (vec![left, right], vec![]),
        P::LeftJoin { left, right, expression } => {
            (vec![left, right], expression.iter_mut().collect())
        }
        P::Filter { inner, expr: expression } | P::Extend { inner, expression, .. } => {
            (vec![inner], vec![expression])
        }
        P::OrderBy { inner, expression } => {
            let keys = expression.iter_mut();
            let keys = keys.map(|(OrderExpression::Asc(key) | OrderExpression::Desc(key))| key);
            (vec![inner], keys.collect())
        }
        P::Group { inner, aggregates, .. } => {
            let arguments = aggregates.iter_mut().filter_map(|(_, aggregate)| match aggregate {
                AggregateExpression::FunctionCall { expr, .. } => Some(expr),
                AggregateExpression::CountSolutions { .. } => None,
            });
            (vec![inner], arguments.collect())
        }
        P::Graph { inner, .. }
        | P::Service { inner, .. }
        | P::Project { inner, .. }
        | P::Distinct { inner }
        | P::Reduced { inner }
        | P::Slice { inner, .. } => (vec![inner], vec![]),
    }
}

/// An expression's operands, without the pattern of an EXISTS.
pub fn operands(expression: &mut Expression) -> Vec<&mut Expression> {
    use Expression as E;
    match expression {
        E::NamedNode(_) | E::Literal(_) | E::Variable(_) | E::Bound(_) | E::Exists(_) => vec![],
        E::Or(a, b)
        | E::And(a, b)
        | E::Equal(a, b)
        | E::SameTerm(a, b)
        | E::Greater(a, b)
        | E::GreaterOrEqual(a, b)
        | E::Less(a, b)
        | E::LessOrEqual(a, b)
        | E::Add(a, b)
        | E::Subtract(a, b)
        | E::Multiply(a, b)
        | E::Divide(a, b) => vec![a, b],
        E::UnaryPlus(a) | E::UnaryMinus(a) | E::Not(a) => vec![a],
        E::If(a, b, c) => vec![a, b, c],
        E::In(needle, list) => std::iter::once(&mut **needle).chain(list).collect(),
        E::Coalesce(list) | E::FunctionCall(_, list) => list.iter_mut().collect(),
    }
}
