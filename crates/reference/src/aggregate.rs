//! Aggregates whose result does not depend on the order of their input, as Oxigraph's own do.

use crate::dataset::{to_term, to_value};
use eywa_model::{ExactSum, Value};
use oxrdf::{NamedNode, Term};
use spareval::{AggregateFunctionAccumulator, QueryEvaluator};
use spargebra::algebra::{AggregateExpression, AggregateFunction, Expression};

/// Stands for an argument with no value, at which Oxigraph would give the aggregate up.
pub const NO_VALUE: &str = "no value";

/// Replaces the aggregate with one of this module, and teaches that to the `evaluator`.
pub fn replace(aggregate: &mut AggregateExpression, evaluator: &mut QueryEvaluator) {
    let AggregateExpression::FunctionCall { name, expr, .. } = aggregate else { return };
    let custom = NamedNode::new_unchecked(format!("{name:?}"));
    let function = std::mem::replace(name, AggregateFunction::Custom(custom.clone()));
    *expr = Expression::Coalesce(vec![expr.clone(), NamedNode::new_unchecked(NO_VALUE).into()]);
    *evaluator = std::mem::take(evaluator).with_custom_aggregate_function(custom, move || {
        Box::new(Collected { function: function.clone(), values: Vec::new(), failed: false })
    });
}

struct Collected {
    function: AggregateFunction,
    values: Vec<Value>,
    failed: bool,
}

impl AggregateFunctionAccumulator for Collected {
    fn accumulate(&mut self, element: Term) {
        match element {
            Term::NamedNode(iri) if iri == NO_VALUE => self.failed = true,
            term => self.values.push(to_value(&term)),
        }
    }

    fn finish(&mut self) -> Option<Term> {
        use AggregateFunction as F;
        self.values.sort();
        let values = &self.values;
        let sum = || {
            let mut sum = ExactSum::default();
            values.iter().for_each(|value| sum.add(value, 1));
            sum
        };
        to_term(&match &self.function {
            F::Count => Value::Int(values.len().try_into().ok()?),
            F::Sample => values.first()?.clone(),
            _ if self.failed => return None,
            F::Sum => sum().total(),
            F::Avg => eywa_model::Arithmetic::mean(&sum()),
            F::Min => values.first()?.clone(),
            F::Max => values.last()?.clone(),
            F::GroupConcat { separator } => {
                let texts: Option<Vec<_>> = values.iter().map(Value::text).collect();
                Value::string(&texts?.join(separator.as_deref().unwrap_or(" ")))
            }
            F::Custom(_) => return None,
        })
    }
}
