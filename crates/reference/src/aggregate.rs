//! Aggregates whose result does not depend on the order of their input, as Oxigraph's own do.

use crate::dataset::{to_term, to_value};
use crate::shared::{call, or_none};
use crate::statistics;
use eywa_model::{
    Aggregate, AggregateFunction as Known, Columns, ExactSum, Expr, Goes, Registered, Value, Vector,
};
use eywa_syntax::{SKIPPED, aggregate_arguments};
use oxrdf::{NamedNode, Term};
use spareval::{AggregateFunctionAccumulator, QueryEvaluator};
use spargebra::algebra::{AggregateExpression, AggregateFunction};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

/// Stands for an argument with no value, at which Oxigraph would give the aggregate up.
pub const NO_VALUE: &str = "no value";

/// Replaces the aggregate with one of this module, and teaches that to the `evaluator`.
pub fn replace(aggregate: &mut AggregateExpression, evaluator: &mut QueryEvaluator) {
    let AggregateExpression::FunctionCall { name, expr, .. } = aggregate else { return };
    let pairs = CountedTuples::default();
    let custom = NamedNode::new_unchecked(format!("{name:?} {:p}", Arc::as_ptr(&pairs)));
    let function = std::mem::replace(name, AggregateFunction::Custom(custom.clone()));
    if let [a, b] = aggregate_arguments(expr) {
        // Oxigraph hands an aggregate one term, so a pair of arguments goes by its number in a list.
        let (name, list) = (format!("pair {:p}", Arc::as_ptr(&pairs)), pairs.clone());
        *expr = call(name, vec![a.clone(), b.clone()], evaluator, move |pair| {
            let mut list = list.lock().unwrap_or_else(PoisonError::into_inner);
            let next = list.len() as i64;
            Value::Int(*list.entry(pair).or_insert(next))
        });
    }
    *expr = or_none(expr.clone());
    *evaluator = std::mem::take(evaluator).with_custom_aggregate_function(custom, move || {
        Box::new(Collected {
            function: function.clone(),
            values: Vec::new(),
            unbound: 0,
            pairs: pairs.clone(),
        })
    });
}

type CountedTuples = Arc<Mutex<BTreeMap<Vec<Value>, i64>>>;

struct Collected {
    function: AggregateFunction,
    values: Vec<Value>,
    /// How many solutions gave the argument no value.
    unbound: usize,
    pairs: CountedTuples,
}

impl Collected {
    /// The arguments of each solution in which they all have values.
    fn arguments(&self) -> Vec<Vec<Value>> {
        let pairs = self.pairs.lock().unwrap_or_else(PoisonError::into_inner);
        let by_number: BTreeMap<_, _> =
            pairs.iter().map(|(pair, number)| (Value::Int(*number), pair)).collect();
        let of = |value: &Value| {
            by_number.get(value).map_or_else(|| vec![value.clone()], |pair| (*pair).clone())
        };
        self.values.iter().map(of).collect()
    }
}

impl AggregateFunctionAccumulator for Collected {
    fn accumulate(&mut self, element: Term) {
        match element {
            Term::NamedNode(iri) if iri == NO_VALUE => self.unbound += 1,
            Term::NamedNode(iri) if iri == SKIPPED => {}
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
            F::Custom(iri) => match eywa_model::find_registered(iri.as_str())? {
                Registered::Aggregate(added @ Known::Named(_)) => {
                    of_a_program(added, values, self.unbound)
                }
                Registered::Aggregate(function) => statistics::of(&function, &self.arguments())?,
                Registered::Function(_) => return None,
            },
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

/// An aggregate that a program has added, by its own code, but of all its values at once.
fn of_a_program(function: Known, values: &[Value], unbound: usize) -> Value {
    let all: Vector =
        std::iter::repeat_n(Value::Null, unbound).chain(values.iter().cloned()).collect();
    let len = all.len();
    let mut group = Aggregate::new(function, [Expr::Column(0)]).accumulators(Goes::Never);
    group.update(&vec![0; len], &Columns::from_vectors(len, [all]), &vec![1; len], 0..len);
    group.finish(0)
}
