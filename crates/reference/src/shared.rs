//! The operators on which Oxigraph departs from SPARQL. Both engines use the model's code for them,
//! so worked examples check them and the property test does not.

use crate::aggregate::NO_VALUE;
use crate::dataset::{to_term, to_value};
use eywa_model::{Arithmetic, Comparison, Expr, Function, NamedFunction, Time, Value};
use oxrdf::{NamedNode, Term};
use spareval::QueryEvaluator;
use spargebra::algebra::{self, Expression};
use std::mem::take;

/// Where `expression` is such an operator, replaces it with a function that `evaluator` is taught.
pub fn replace(expression: &mut Expression, now: Time, evaluator: &mut QueryEvaluator) {
    use algebra::Function as F;
    let both = |a: &Expression, b: &Expression| vec![a.clone(), b.clone()];
    let (function, arguments) = match expression {
        Expression::Literal(literal) => {
            let value = Value::from_literal(literal.as_ref());
            if let Some(Term::Literal(operand)) = value.to_operand() {
                *literal = operand;
            }
            return;
        }
        Expression::Not(a) | Expression::If(a, ..) => return as_condition(a, evaluator),
        Expression::And(a, b) | Expression::Or(a, b) => {
            as_condition(a, evaluator);
            return as_condition(b, evaluator);
        }
        // Oxigraph may swap the two sides, after which a time and a duration have no sum.
        Expression::Add(a, b) if !is_number(a) && !is_number(b) => {
            (Function::Arithmetic(Arithmetic::Add), both(a, b))
        }
        Expression::Multiply(a, b) => (Function::Arithmetic(Arithmetic::Multiply), both(a, b)),
        Expression::Divide(a, b) => (Function::Arithmetic(Arithmetic::Divide), both(a, b)),
        Expression::FunctionCall(function, arguments) => match function {
            F::Custom(iri) if let Some(named) = NamedFunction::find(iri.as_str()) => {
                (Function::Named(named), take(arguments))
            }
            F::BNode if !arguments.is_empty() => {
                (Function::LabelledNode, arguments.drain(..).map(or_none).collect())
            }
            F::Adjust | F::Replace | F::StrDt | F::Datatype
                if let Some(named) = NamedFunction::find(&function.to_string()) =>
            {
                (Function::Named(named), take(arguments))
            }
            _ => return,
        },
        _ => return,
    };
    *expression = call(format!("{function:?}"), arguments, evaluator, move |values| {
        Expr::Call(function.clone(), values.into_iter().map(Expr::Const).collect()).eval(&[], now)
    });
}

fn is_number(expression: &Expression) -> bool {
    matches!(expression, Expression::Literal(own) if Value::from_literal(own.as_ref()).as_double().is_some())
}

/// For a comparison that may be between dates or times: a test of whether it is, and the comparison
/// to make then. Oxigraph takes two such values to be unequal where it cannot tell, and does not
/// put a `dateTime` with no zone in UTC.
pub fn comparison_of_times(
    expression: &Expression,
    evaluator: &mut QueryEvaluator,
) -> Option<(Expression, Expression)> {
    use Expression as E;
    use std::slice::from_ref;
    let (how, left, rights) = match expression {
        E::Equal(a, b) => (Comparison::Equal, &**a, from_ref(&**b)),
        E::Less(a, b) => (Comparison::Less, &**a, from_ref(&**b)),
        E::LessOrEqual(a, b) => (Comparison::LessOrEqual, &**a, from_ref(&**b)),
        E::Greater(a, b) => (Comparison::Greater, &**a, from_ref(&**b)),
        E::GreaterOrEqual(a, b) => (Comparison::GreaterOrEqual, &**a, from_ref(&**b)),
        E::In(a, list) => (Comparison::Equal, &**a, list.as_slice()),
        _ => return None,
    };
    let may_be_time = |operand: &Expression| match operand {
        E::Literal(literal) => Value::from_literal(literal.as_ref()).is_on_calendar(),
        other => !matches!(other, E::NamedNode(_)),
    };
    if !may_be_time(left) || !rights.iter().any(may_be_time) {
        return None;
    }
    let is_time = call("is a time".into(), vec![left.clone()], evaluator, |values| {
        values.iter().all(Value::is_on_calendar).into()
    });
    let operands = [left].into_iter().chain(rights).cloned().map(or_none).collect();
    let with_any = call(format!("{how:?}"), operands, evaluator, move |values| {
        let answers: Vec<_> =
            values[1..].iter().map(|right| how.apply(&values[0], right)).collect();
        if answers.contains(&Some(true)) {
            return true.into();
        }
        (!answers.contains(&None)).then_some(false).into()
    });
    Some((is_time, with_any))
}

/// Lets an argument with no value reach a function, which Oxigraph would otherwise not call.
pub fn or_none(argument: Expression) -> Expression {
    Expression::Coalesce(vec![argument, NamedNode::new_unchecked(NO_VALUE).into()])
}

/// Oxigraph gives an ill-typed number no effective boolean value.
pub fn as_condition(expression: &mut Expression, evaluator: &mut QueryEvaluator) {
    use Expression as E;
    if let E::Variable(_)
    | E::Literal(_)
    | E::If(..)
    | E::Coalesce(_)
    | E::FunctionCall(algebra::Function::Custom(_), _) = expression
    {
        let truth = |values: Vec<Value>| values.first().and_then(Value::truth).into();
        *expression = call("truth".into(), vec![expression.clone()], evaluator, truth);
    }
}

pub fn call(
    name: String,
    arguments: Vec<Expression>,
    evaluator: &mut QueryEvaluator,
    function: impl Fn(Vec<Value>) -> Value + Send + Sync + 'static,
) -> Expression {
    let name = NamedNode::new_unchecked(name);
    *evaluator = take(evaluator).with_custom_function(name.clone(), move |terms| {
        let value = |term: &Term| match term {
            Term::NamedNode(iri) if *iri == NO_VALUE => Value::Null,
            _ => to_value(term),
        };
        to_term(&function(terms.iter().map(value).collect()))
    });
    Expression::FunctionCall(algebra::Function::Custom(name), arguments)
}
