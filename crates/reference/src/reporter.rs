//! What is reported of each evaluation: all of it, or its difference from the one before.

use crate::dataset::Dataset;
use crate::lasting::LastingResults;
use crate::rewrite::Rewriter;
use crate::solve::{SelectClauses, Solutions};
use eywa_model::{Duration, Result, ResultRows, Results, Rows, Time, Value};
use eywa_syntax::{Query, StreamOperator};
use foldhash::{HashMap, HashSet, fast::FixedState};
use spargebra::Query as Form;
use spargebra::algebra::GraphPattern;
use spargebra::term::{TermPattern, TriplePattern};
use std::hash::BuildHasher;

pub type ResultBag = Vec<Vec<Value>>;

/// The names of a SELECT's columns, without `?`. CONSTRUCT and ASK have none.
pub fn variables(query: &Query) -> Vec<String> {
    let Form::Select { pattern, .. } = &query.sparql else { return Vec::new() };
    SelectClauses::of(pattern.clone())
        .variables
        .into_iter()
        .map(|name| name.into_string())
        .collect()
}

pub struct Reporter<'a> {
    query: &'a Query,
    /// The difference is taken before the final projection.
    unprojected: bool,
    width: usize,
    previous: ResultBag,
    /// With no length, it lets all results through.
    lasting: LastingResults,
    /// How many solutions have been given blank nodes of their own.
    solutions: u64,
}

/// Whether a SELECT's pattern, less its modifiers, ends in an aggregation of its own.
fn is_grouped(pattern: &GraphPattern) -> bool {
    match pattern {
        GraphPattern::Group { .. } => true,
        GraphPattern::Extend { inner, .. }
        | GraphPattern::Filter { inner, .. }
        | GraphPattern::Join { left: inner, .. } => is_grouped(inner),
        _ => false,
    }
}

/// `a` less one of its rows for each row of `b`, in the order of `a`.
pub fn difference(a: &ResultBag, b: &ResultBag) -> ResultBag {
    let mut counts = HashMap::<_, i64>::default();
    b.iter().for_each(|row| *counts.entry(row).or_default() += 1);
    let remains = |row| {
        let count = counts.entry(row).or_default();
        *count -= 1;
        (*count < 0).then(|| Vec::clone(row))
    };
    a.iter().filter_map(remains).collect()
}

fn to_rows(bag: &ResultBag, width: usize) -> ResultRows {
    let mut rows = Rows::new(width);
    bag.iter().for_each(|row| rows.push_slice(&row[..width]));
    rows.into()
}

impl<'a> Reporter<'a> {
    pub fn new(query: &'a Query, lasting: Duration) -> Self {
        let select = SelectClauses::of(query.pattern().clone());
        let summarises = select.distinct || select.slice.is_some() || is_grouped(&select.pattern);
        let unprojected = query.effective_operator().is_none() && !summarises;
        let width = select.variables.len();
        Self {
            query,
            unprojected,
            width,
            previous: Vec::new(),
            lasting: LastingResults::new(lasting),
            solutions: 0,
        }
    }

    pub fn results(&mut self, dataset: &Dataset, now: Time) -> Result<Results> {
        let pattern = self.query.pattern().clone();
        let Solutions { variables, rows } =
            Rewriter::new(dataset, now).solve(pattern, self.unprojected)?;
        Ok(match &self.query.sparql {
            Form::Ask { .. } => {
                let answer = self.operate(vec![vec![Value::Bool(!rows.is_empty())]]);
                Results::Boolean(answer.first().map(|row| *row == [Value::Bool(true)]))
            }
            Form::Construct { template, .. } if self.query.effective_operator().is_none() => {
                let new = Solutions { variables, rows: self.operate(rows) };
                Results::Triples(to_rows(&self.construct(template, &new), 3))
            }
            Form::Construct { template, .. } => {
                let triples = self.construct(template, &Solutions { variables, rows });
                Results::Triples(to_rows(&self.operate(triples), 3))
            }
            _ => {
                let lasted = self.lasting.evaluate(now, rows);
                Results::Solutions(to_rows(&self.operate(lasted), self.width))
            }
        })
    }

    /// The next report that comes of lasting alone, if there is one before `until`.
    pub fn lasted_before(&mut self, until: Time) -> Option<(Time, Results)> {
        let due = self.lasting.next_due().filter(|due| *due < until)?;
        let lasted = self.lasting.lasted(due);
        Some((due, Results::Solutions(to_rows(&self.operate(lasted), self.width))))
    }

    fn operate(&mut self, current: ResultBag) -> ResultBag {
        let reported = match self.query.effective_operator() {
            Some(StreamOperator::RStream) => return current,
            Some(StreamOperator::IStream) | None => difference(&current, &self.previous),
            Some(StreamOperator::DStream) => difference(&self.previous, &current),
        };
        self.previous = current;
        reported
    }

    /// The set of the template's valid triples, with new blank nodes for each solution. Where sets
    /// are compared, a solution keeps its blank nodes for as long as it lasts.
    fn construct(&mut self, template: &[TriplePattern], solutions: &Solutions) -> ResultBag {
        let operator = self.query.effective_operator();
        let compared = matches!(operator, Some(StreamOperator::IStream | StreamOperator::DStream));
        let (mut triples, mut seen) = (Vec::new(), HashSet::default());
        for row in &solutions.rows {
            self.solutions += u64::from(!compared);
            for TriplePattern { subject, predicate, object } in template {
                let terms = [subject.clone(), predicate.clone().into(), object.clone()];
                let [subject, predicate, object] = terms.map(|term| match term {
                    TermPattern::NamedNode(iri) => Value::iri(iri.as_str()),
                    TermPattern::Literal(literal) => Value::from_literal(literal.as_ref()),
                    TermPattern::Variable(name) => {
                        let column = solutions.variables.iter().position(|own| *own == name);
                        column.map(|column| row[column].clone()).into()
                    }
                    TermPattern::BlankNode(label) => {
                        let number = FixedState::default().hash_one((label, row, self.solutions));
                        Value::Blank(format!("c{number:x}").into())
                    }
                });
                let valid = (subject.is_iri() || subject.is_blank()) && predicate.is_iri();
                let triple = vec![subject, predicate, object];
                if valid && triple[2].is_bound() && seen.insert(triple.clone()) {
                    triples.push(triple);
                }
            }
        }
        triples
    }
}
