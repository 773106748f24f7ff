//! TIME, PREVIOUS, INCREASE and LATCH, as functions that look up the row of a solution's node.

use crate::shared::{call, or_none};
use eywa_model::{Arithmetic, Comparison, Duration, Time, Value};
use eywa_syntax::RowFunction;
use foldhash::HashMap;
use spareval::QueryEvaluator;
use spargebra::algebra::{Expression, Function};
use spargebra::term::NamedNode;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const PREFIX: &str = "row function ";

/// A row's place in its stream: its time, and then its position.
pub type RowPlace = (Time, Value);

#[derive(Clone, Default)]
pub struct SharedRows(Arc<Mutex<RowLookups>>);

#[derive(Default)]
pub struct RowLookups {
    /// For each call: its function, and how many nodes and how many keys it is given.
    pub calls: Vec<(RowFunction, usize, usize)>,
    /// The stream and the place of each term that a mapping makes for one row.
    pub nodes: HashMap<Value, (usize, RowPlace)>,
    /// By call, stream and key: the value that each row has, if it has one.
    pub values: HashMap<(usize, usize, Vec<Value>), BTreeMap<RowPlace, Value>>,
    /// By call, stream and row: the keys that the row gives by itself. LATEST may show it with others.
    pub own_keys: HashMap<(usize, usize, RowPlace), Vec<Vec<Value>>>,
    /// By call: the newest time of each triple in its windows over RDF streams.
    pub triples: HashMap<(usize, Vec<Value>), Time>,
}

impl SharedRows {
    pub fn lock(&self) -> MutexGuard<'_, RowLookups> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The call with this number. Its arguments are its nodes, its keys, and then its own.
pub fn numbered(number: usize, arguments: Vec<Expression>) -> Expression {
    let name = NamedNode::new_unchecked(format!("{PREFIX}{number}"));
    Expression::FunctionCall(Function::Custom(name), arguments)
}

/// Where `expression` is such a call, teaches it to the `evaluator`.
pub fn replace(expression: &mut Expression, rows: &SharedRows, evaluator: &mut QueryEvaluator) {
    if let Expression::FunctionCall(Function::Custom(name), arguments) = expression
        && let Some(Ok(number)) = name.as_str().strip_prefix(PREFIX).map(str::parse::<usize>)
    {
        let (rows, arguments) = (rows.clone(), arguments.drain(..).map(or_none).collect());
        *expression = call(format!("row {number}"), arguments, evaluator, move |values| {
            rows.lock().value(number, &values).into()
        });
    }
}

impl RowLookups {
    fn value(&self, call: usize, arguments: &[Value]) -> Option<Value> {
        let (function, nodes, keys) = self.calls[call];
        if nodes == 0 {
            return self.triples.get(&(call, arguments.to_vec())).copied().map(Value::DateTime);
        }
        let (stream, place) = arguments[..nodes].iter().find_map(|node| self.nodes.get(node))?;
        let shown = &arguments[nodes..nodes + keys];
        let is_part =
            |key: &&Vec<Value>| key.iter().zip(shown).all(|(a, b)| a == b || !a.is_bound());
        let key = match self.own_keys.get(&(call, *stream, place.clone())) {
            Some(own) => own.iter().filter(is_part).max().cloned(),
            None => Some(shown.to_vec()),
        };
        let values = key.and_then(|key| self.values.get(&(call, *stream, key)));
        let previous = || Some(values?.range(..place).next_back()?.1.clone());
        match (function, place) {
            (RowFunction::Time, (time, _)) => Some(Value::DateTime(*time)),
            (RowFunction::Order, (time, position)) => {
                let position = position.text()?;
                Some(Value::string(&format!("{:020} {position:0>20}", time.0.abs_diff(i64::MIN))))
            }
            (RowFunction::Previous, _) => previous(),
            (RowFunction::Increase, _) => {
                let own = arguments.last()?;
                let gain = Arithmetic::Subtract.apply(own, &previous()?);
                let is_below = |zero: Value| Comparison::Less.apply(&gain, &zero) == Some(true);
                Some(if is_below(Value::Int(0)) || is_below(Duration::ZERO.into()) {
                    own.clone()
                } else {
                    gain
                })
            }
            (RowFunction::Latch, _) => {
                let last = values.and_then(|values| values.range(..=place).next_back());
                Some(last.map_or(false.into(), |(_, state)| state.clone()))
            }
        }
    }
}
