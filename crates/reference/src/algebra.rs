//! Ways to build SPARQL's algebra, and questions about it.

use eywa_syntax::{Query, operands, parts};
use oxrdf::Variable;
use spargebra::algebra::{Expression, GraphPattern};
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
    waits(&mut query.pattern().clone())
}
