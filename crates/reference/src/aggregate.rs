//! Aggregates whose result does not depend on the order of their input, as Oxigraph's own do.

use crate::dataset::{to_term, to_value};
use eywa_model::{Aggregate, Columns, ExactSum, Expr, Goes, Registered, Value, Vector};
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
        Box::new(Collected { function: function.clone(), values: Vec::new(), unbound: 0 })
    });
}

struct Collected {
    function: AggregateFunction,
    values: Vec<Value>,
    /// How many solutions gave the argument no value.
    unbound: usize,
}

impl AggregateFunctionAccumulator for Collected {
    fn accumulate(&mut self, element: Term) {
        match element {
            Term::NamedNode(iri) if iri == NO_VALUE => self.unbound += 1,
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
            F::Custom(iri) => registered(iri.as_str(), values, self.unbound)?,
            _ if self.unbound > 0 => return None,
            F::Sum => sum().total(),
            F::Avg => eywa_model::Arithmetic::mean(&sum()),
            F::Min => values.first()?.clone(),
            F::Max => values.last()?.clone(),
            F::GroupConcat { separator } => {
                let texts: Option<Vec<_>> = values.iter().map(Value::text).collect();
                Value::string(&texts?.join(separator.as_deref().unwrap_or(" ")))
            }
        })
    }
}

/// An aggregate that SPARQL does not have, by its own code, but of all its values at once.
fn registered(iri: &str, values: &[Value], unbound: usize) -> Option<Value> {
    let Registered::Aggregate(function) = eywa_model::find_registered(iri)? else { return None };
    let all: Vector =
        std::iter::repeat_n(Value::Null, unbound).chain(values.iter().cloned()).collect();
    let len = all.len();
    let mut group = Aggregate::new(function, [Expr::Column(0)]).accumulators(Goes::Never);
    group.update(&vec![0; len], &Columns::from_vectors(len, [all]), &vec![1; len], 0..len);
    Some(group.finish(0))
}
