//! Walks a query, and knows at each expression which patterns and BINDs it sees.

use super::call::has_value;
use super::tied::{PatternPlace, PlacedTriple, RowPattern, within};
use super::{RowFunction, RowResolver, SKIPPED, TripleOrigin};
use crate::lower::with_arguments;
use crate::{Query, operands, parts};
use eywa_model::{AggregateFunction as Known, Registered, Result, find_registered};
use spargebra::algebra::{AggregateExpression, AggregateFunction, Expression, GraphPattern};
use spargebra::term::{NamedNode, Variable};
use std::collections::HashMap;
use std::rc::Rc;

#[derive(Clone, Default)]
pub(super) struct VisibleTriples {
    pub triples: Vec<Rc<PlacedTriple>>,
    /// Each with its expression as it was written.
    pub binds: Vec<Rc<(Variable, Expression)>>,
}

pub(super) struct Walker<'a> {
    pub query: &'a Query,
    pub resolver: &'a mut dyn RowResolver,
    pub origins: HashMap<PlacedTriple, TripleOrigin>,
    /// The patterns of the SELECT at hand, and of each EXISTS that is open in it.
    pub whole: Vec<RowPattern>,
    /// What the outer solutions of those EXISTS see.
    outer: VisibleTriples,
    /// The parts of all expressions that have been copied.
    pub effort: usize,
}

impl VisibleTriples {
    fn add(&mut self, other: Self) {
        self.triples.extend(other.triples);
        self.binds.extend(other.binds);
    }
}

fn known(name: &AggregateFunction) -> Option<Known> {
    let AggregateFunction::Custom(iri) = name else { return None };
    let Registered::Aggregate(function) = find_registered(iri.as_str())? else { return None };
    Some(function)
}

fn is_by_row_order(name: &AggregateFunction) -> bool {
    matches!(known(name), Some(Known::First | Known::Last))
}

pub(super) fn has_calls(pattern: &mut GraphPattern) -> bool {
    fn is_in(expression: &mut Expression) -> bool {
        match expression {
            Expression::Exists(pattern) => has_calls(pattern),
            _ => {
                RowFunction::of(expression).is_some() || operands(expression).into_iter().any(is_in)
            }
        }
    }
    let orders_rows = matches!(pattern, GraphPattern::Group { aggregates, .. }
        if aggregates.iter().any(|(_, aggregate)| matches!(aggregate,
            AggregateExpression::FunctionCall { name, .. } if is_by_row_order(name))));
    let (inputs, expressions) = parts(pattern);
    orders_rows || expressions.into_iter().any(is_in) || inputs.into_iter().any(has_calls)
}

impl<'a> Walker<'a> {
    pub fn new(query: &'a Query, resolver: &'a mut dyn RowResolver) -> Self {
        let (origins, whole, outer, effort) = Default::default();
        Self { query, resolver, origins, whole, outer, effort }
    }

    /// A query or a subquery, which sees nothing around it.
    pub fn subquery(
        &mut self,
        mut pattern: &mut GraphPattern,
        standing: &PatternPlace,
    ) -> Result<()> {
        use GraphPattern::{Distinct, Project, Reduced, Slice};
        while let Slice { inner, .. } | Distinct { inner } | Reduced { inner } = pattern {
            pattern = inner;
        }
        if let Project { inner, .. } = pattern {
            pattern = inner;
        }
        let whole = std::mem::replace(&mut self.whole, vec![RowPattern::of(pattern, standing)]);
        let outer = std::mem::take(&mut self.outer);
        self.pattern(pattern, standing)?;
        (self.whole, self.outer) = (whole, outer);
        Ok(())
    }

    /// Replaces the calls in `pattern`, and gives what the expressions around it see of it.
    fn pattern(
        &mut self,
        pattern: &mut GraphPattern,
        standing: &PatternPlace,
    ) -> Result<VisibleTriples> {
        use GraphPattern as P;
        let (standing, mut visible) = (within(pattern, standing), VisibleTriples::default());
        match pattern {
            P::Bgp { patterns } => {
                visible
                    .triples
                    .extend(PlacedTriple::all(patterns, &standing).into_iter().map(Rc::new));
            }
            P::Slice { .. } | P::Distinct { .. } | P::Reduced { .. } | P::Project { .. } => {
                self.subquery(pattern, &standing)?;
            }
            P::Minus { left, right } => {
                visible = self.pattern(left, &standing)?;
                self.nested(right, &standing, VisibleTriples::default())?;
            }
            P::Lateral { left, right } => {
                visible = self.pattern(left, &standing)?;
                let outer = self.outer.clone();
                self.outer.add(visible.clone());
                visible.add(self.pattern(right, &standing)?);
                self.outer = outer;
            }
            P::Group { inner, aggregates, .. } => {
                let grouped = self.pattern(inner, &standing)?;
                for (_, aggregate) in aggregates {
                    self.aggregate(aggregate, &grouped, &standing)?;
                }
            }
            _ => {
                let bind = match pattern {
                    P::Extend { variable, expression, .. } => {
                        Some((variable.clone(), expression.clone()))
                    }
                    _ => None,
                };
                let (inputs, expressions) = parts(pattern);
                for input in inputs {
                    visible.add(self.pattern(input, &standing)?);
                }
                for expression in expressions {
                    self.expression(expression, &visible, &standing)?;
                }
                visible.binds.extend(bind.map(Rc::new));
            }
        }
        Ok(visible)
    }

    /// The pattern of an EXISTS or a MINUS, which sees this much more of the solutions around it.
    fn nested(
        &mut self,
        pattern: &mut GraphPattern,
        standing: &PatternPlace,
        sees: VisibleTriples,
    ) -> Result<()> {
        let outer = self.outer.clone();
        self.outer.add(sees);
        self.whole.push(RowPattern::of(pattern, standing));
        self.pattern(pattern, standing)?;
        self.whole.pop();
        self.outer = outer;
        Ok(())
    }

    fn with_outer(&self, visible: &VisibleTriples) -> VisibleTriples {
        let mut all = self.outer.clone();
        all.add(visible.clone());
        all
    }

    fn expression(
        &mut self,
        expression: &mut Expression,
        visible: &VisibleTriples,
        standing: &PatternPlace,
    ) -> Result<()> {
        if let Expression::Exists(pattern) = expression {
            return self.nested(pattern, standing, visible.clone());
        }
        if RowFunction::of(expression).is_some() {
            *expression = self.call(expression.clone(), &self.with_outer(visible))?;
            return Ok(());
        }
        operands(expression)
            .into_iter()
            .try_for_each(|operand| self.expression(operand, visible, standing))
    }

    fn aggregate(
        &mut self,
        aggregate: &mut AggregateExpression,
        visible: &VisibleTriples,
        standing: &PatternPlace,
    ) -> Result<()> {
        let AggregateExpression::FunctionCall { name, expr, .. } = aggregate else { return Ok(()) };
        let written = expr.clone();
        self.expression(expr, visible, standing)?;
        if is_by_row_order(name) {
            let word = known(name).map(|function| function.name().to_owned()).unwrap_or_default();
            let order = self.order(&word, written, visible)?;
            *expr = with_arguments(vec![expr.clone(), order]);
            return Ok(());
        }
        let skips_anyway = matches!(name, AggregateFunction::Count | AggregateFunction::Sample)
            || known(name).is_some_and(|function| !matches!(function, Known::Named(_)));
        let mut excuse = None;
        for call in if skips_anyway { Vec::new() } else { earlier_values(written, visible) } {
            let call = self.call(call, visible)?;
            let has_value = has_value(&call);
            excuse = Some(match excuse {
                None => has_value,
                Some(others) => Expression::And(Box::new(others), has_value.into()),
            });
        }
        if let Some(all_have_values) = excuse {
            let (error, skipped) =
                (Expression::Coalesce(vec![]), NamedNode::new_unchecked(SKIPPED));
            let otherwise =
                Expression::If(all_have_values.into(), error.into(), Box::new(skipped.into()));
            *expr = Expression::Coalesce(vec![expr.clone(), otherwise]);
        }
        Ok(())
    }
}

/// The outermost calls of PREVIOUS and INCREASE that an expression reads, also by way of BINDs.
fn earlier_values(expression: Expression, visible: &VisibleTriples) -> Vec<Expression> {
    /// Each makes the aggregate's argument one level deeper.
    const MOST: usize = 32;
    let (mut calls, mut pending, mut followed) = (Vec::new(), vec![expression], Vec::new());
    while let Some(mut next) = pending.pop().filter(|_| calls.len() < MOST) {
        match (RowFunction::of(&next), &next) {
            (Some(RowFunction::Previous | RowFunction::Increase), _) if !calls.contains(&next) => {
                calls.push(next)
            }
            (Some(_), _) => {}
            (None, Expression::Variable(variable)) if !followed.contains(variable) => {
                let binds = visible.binds.iter().filter(|bind| bind.0 == *variable);
                pending.extend(binds.map(|bind| bind.1.clone()));
                followed.push(variable.clone());
            }
            _ => pending.extend(operands(&mut next).into_iter().map(take)),
        }
    }
    calls
}

fn take(expression: &mut Expression) -> Expression {
    std::mem::replace(expression, Expression::Coalesce(Vec::new()))
}
