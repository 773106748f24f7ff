//! Ways to look through the parsed SPARQL.

use eywa_model::{Value, prefixed};

use spargebra::algebra::{AggregateExpression, Expression, GraphPattern, OrderExpression};

/// A term as a query with these prefixes would spell it.
pub(crate) fn abbreviate(value: &Value, prefixes: &[(String, String)]) -> String {
    match value {
        Value::Iri(iri) if &**iri == "http://www.w3.org/1999/02/22-rdf-syntax-ns#type" => {
            "a".to_owned()
        }
        Value::Iri(iri) => prefixed(iri, prefixes),
        _ => value.to_string(),
    }
}

/// Whether the pattern, or one anywhere within it, passes the test.
pub(crate) fn any_part(pattern: &GraphPattern, test: &impl Fn(&GraphPattern) -> bool) -> bool {
    test(pattern) || parts(pattern).into_iter().any(|part| any_part(part, test))
}

pub(crate) fn has_exists(expression: &Expression) -> bool {
    let mut found = false;
    walk_expression(expression, &mut |part| found |= matches!(part, Expression::Exists(_)));
    found
}

/// The patterns directly within a pattern, with those of its EXISTS.
pub(crate) fn parts(pattern: &GraphPattern) -> Vec<&GraphPattern> {
    let (mut parts, expressions) = children(pattern);
    for expression in expressions {
        walk_expression(expression, &mut |expression| {
            if let Expression::Exists(pattern) = expression {
                parts.push(pattern);
            }
        });
    }
    parts
}

pub(crate) fn children(pattern: &GraphPattern) -> (Vec<&GraphPattern>, Vec<&Expression>) {
    use GraphPattern::*;
    match pattern {
        Bgp { .. } | Path { .. } | Values { .. } => (vec![], vec![]),
        Join { left, right }
        | Lateral { left, right }
        | Union { left, right }
        | Minus { left, right } => (vec![left, right], vec![]),
        LeftJoin { left, right, expression } => (vec![left, right], expression.iter().collect()),
        Filter { expr: expression, inner } | Extend { inner, expression, .. } => {
            (vec![inner], vec![expression])
        }
        Graph { inner, .. }
        | Service { inner, .. }
        | Project { inner, .. }
        | Distinct { inner }
        | Reduced { inner }
        | Slice { inner, .. } => (vec![inner], vec![]),
        OrderBy { inner, expression } => {
            let keys = expression
                .iter()
                .map(|(OrderExpression::Asc(key) | OrderExpression::Desc(key))| key);
            (vec![inner], keys.collect())
        }
        Group { inner, aggregates, .. } => {
            let arguments = aggregates.iter().filter_map(|(_, aggregate)| match aggregate {
                AggregateExpression::FunctionCall { expr, .. } => Some(expr),
                AggregateExpression::CountSolutions { .. } => None,
            });
            (vec![inner], arguments.collect())
        }
    }
}

/// Visits an expression and all below it, but not the patterns of its EXISTS.
pub(crate) fn walk_expression<'a>(
    expression: &'a Expression,
    visit: &mut impl FnMut(&'a Expression),
) {
    use Expression::*;
    let mut pending = vec![expression];
    while let Some(expression) = pending.pop() {
        visit(expression);
        match expression {
            NamedNode(_) | Literal(_) | Variable(_) | Bound(_) | Exists(_) => {}
            UnaryPlus(a) | UnaryMinus(a) | Not(a) => pending.push(a),
            Or(a, b)
            | And(a, b)
            | Equal(a, b)
            | SameTerm(a, b)
            | Greater(a, b)
            | GreaterOrEqual(a, b)
            | Less(a, b)
            | LessOrEqual(a, b)
            | Add(a, b)
            | Subtract(a, b)
            | Multiply(a, b)
            | Divide(a, b) => {
                pending.extend([&**b, &**a]);
            }
            If(a, b, c) => pending.extend([&**c, &**b, &**a]),
            In(a, list) => pending.extend(list.iter().chain([&**a])),
            Coalesce(list) | FunctionCall(_, list) => pending.extend(list),
        }
    }
}
