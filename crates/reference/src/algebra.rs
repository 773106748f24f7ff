//! Ways to build and to walk SPARQL's algebra.

use eywa_syntax::Query;
use oxrdf::Variable;
use spargebra::algebra::{AggregateExpression, Expression, GraphPattern, OrderExpression};
use spargebra::term::GroundTerm;

pub fn table(variables: Vec<Variable>, bindings: Vec<Vec<Option<GroundTerm>>>) -> GraphPattern {
    GraphPattern::Values { variables, bindings }
}

pub fn in_scope(pattern: &GraphPattern) -> Vec<Variable> {
    let mut variables = Vec::new();
    pattern.on_in_scope_variable(|variable| {
        if !variables.contains(variable) {
            variables.push(variable.clone());
        }
    });
    variables
}

pub fn pattern_of(query: &Query) -> &GraphPattern {
    use spargebra::Query::{Ask, Construct, Describe, Select};
    let (Select { pattern, .. }
    | Construct { pattern, .. }
    | Describe { pattern, .. }
    | Ask { pattern, .. }) = &query.sparql;
    pattern
}

/// Whether the query has an aggregate or a negation, for which a window that is not yet full could
/// give a short sum or a false alarm.
pub fn waits_for_full_windows(query: &Query) -> bool {
    fn waits(pattern: &mut GraphPattern) -> bool {
        let binds = matches!(pattern, GraphPattern::Extend { .. });
        matches!(pattern, GraphPattern::Group { .. } | GraphPattern::Minus { .. }) || {
            let (inputs, expressions) = parts(pattern);
            inputs.into_iter().any(waits) || expressions.into_iter().any(|e| negates(e, binds))
        }
    }
    /// With `may_fail`, a test that is false still lets a solution through.
    fn negates(expression: &mut Expression, may_fail: bool) -> bool {
        match expression {
            Expression::Exists(pattern) => may_fail || waits(pattern),
            Expression::Not(inner) => {
                matches!(**inner, Expression::Bound(_)) || negates(inner, true)
            }
            _ => operands(expression).into_iter().any(|operand| negates(operand, may_fail)),
        }
    }
    waits(&mut pattern_of(query).clone())
}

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
