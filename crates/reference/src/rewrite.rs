//! Turns a query's pattern into one that Oxigraph answers as SPARQL 1.1 does, at one instant.

use crate::algebra::{in_scope, table};
use crate::dataset::{Dataset, graph_name, to_ground_term, window_name};
use crate::{aggregate, shared};
use eywa_model::{Iri, Result, Time, Value};
use eywa_syntax::{operands, parts};
use oxrdf::{Literal, NamedNode, Variable, vocab::xsd};
use spareval::QueryEvaluator;
use spargebra::algebra::{AggregateExpression, Expression, Function, GraphPattern};
use spargebra::term::{NamedNodePattern, TermPattern};
use std::mem::take;

pub struct Rewriter<'a> {
    pub dataset: &'a Dataset<'a>,
    pub evaluator: QueryEvaluator,
    /// The graph that patterns read, unless it is the default one.
    pub active: Option<NamedNode>,
    now: Time,
    hidden: usize,
    /// How many EXISTS lie around the pattern at hand, within its own SELECT.
    pub open_exists: usize,
}

/// The query's own blank nodes and path middles become variables that no query can spell.
fn is_hidden(variable: &Variable) -> bool {
    variable.as_str().starts_with(' ') || variable.as_str().starts_with("_:")
}

impl<'a> Rewriter<'a> {
    pub fn new(dataset: &'a Dataset<'a>, now: Time) -> Self {
        Self {
            dataset,
            evaluator: QueryEvaluator::new(),
            active: None,
            now,
            hidden: 0,
            open_exists: 0,
        }
    }

    pub fn hidden_variable(&mut self) -> Variable {
        self.hidden += 1;
        Variable::new_unchecked(format!("  {}", self.hidden))
    }

    pub fn pattern(&mut self, pattern: &mut GraphPattern) -> Result<()> {
        match pattern {
            GraphPattern::Bgp { patterns } => {
                for triple in patterns {
                    name_blank(&mut triple.subject);
                    name_blank(&mut triple.object);
                }
            }
            GraphPattern::Path { subject, path, object } => {
                name_blank(subject);
                name_blank(object);
                *pattern = self.path(subject.clone(), path.clone(), object.clone());
            }
            GraphPattern::Graph { name, inner } => {
                *pattern = self.switch(name, inner, &self.dataset.graph_names, graph_name)?;
            }
            GraphPattern::Service { name, inner, .. } => {
                let named = self.dataset.query.windows.iter().filter(|w| !w.in_default_graph);
                let names: Vec<_> = named.map(|clause| clause.name.clone()).collect();
                *pattern = self.switch(name, inner, &names, window_name)?;
            }
            GraphPattern::Lateral { left, right } => *pattern = self.lateral(take(left), right)?,
            // A subquery is answered by itself: Oxigraph would let an EXISTS reach into it, and
            // does not know the term order by which a LIMIT chooses.
            GraphPattern::Slice { .. }
            | GraphPattern::Distinct { .. }
            | GraphPattern::Reduced { .. }
            | GraphPattern::Project { .. } => {
                let solutions = self.solve(take(pattern), false)?;
                let ground = |row: &Vec<Value>| row.iter().map(to_ground_term).collect();
                *pattern = table(solutions.variables, solutions.rows.iter().map(ground).collect());
            }
            _ => {
                let (inputs, expressions) = parts(pattern);
                inputs.into_iter().try_for_each(|input| self.pattern(input))?;
                expressions.into_iter().try_for_each(|expression| self.expression(expression))?;
            }
        }
        if let GraphPattern::Filter { expr, .. }
        | GraphPattern::LeftJoin { expression: Some(expr), .. } = pattern
        {
            shared::as_condition(expr, &mut self.evaluator);
        }
        // Oxigraph's optimiser would hand the outer left side's values to an inner OPTIONAL, FILTER,
        // BIND or MINUS.
        if matches!(pattern, GraphPattern::LeftJoin { .. })
            && parts(pattern).0.pop().is_some_and(looks_at_bindings)
        {
            self.evaluator = take(&mut self.evaluator).without_optimizations();
        }
        // Oxigraph would let an EXISTS see the variables of a pattern that its group is joined with.
        let is_group = matches!(pattern, GraphPattern::Group { .. });
        if self.open_exists == 0 && !is_group && parts(pattern).1.into_iter().any(has_exists) {
            let variables = in_scope(pattern);
            *pattern = GraphPattern::Project { inner: take(pattern).into(), variables };
        }
        if let GraphPattern::Minus { left, right } = pattern
            && self.open_exists > 0
        {
            *pattern = self.correlated_minus(take(left), take(right));
        }
        if let GraphPattern::Group { inner, aggregates, .. } = pattern {
            // COUNT(DISTINCT *) must not tell solutions apart by their hidden variables.
            let counts_solutions =
                |(_, own): &(_, _)| *own == AggregateExpression::CountSolutions { distinct: true };
            let hides = aggregates.iter().any(counts_solutions);
            let variables =
                in_scope(inner).into_iter().filter(|v| !hides || !is_hidden(v)).collect();
            **inner = GraphPattern::Project { inner: take(inner), variables };
            aggregates.iter_mut().for_each(|(_, a)| aggregate::replace(a, &mut self.evaluator));
        }
        Ok(())
    }

    /// `GRAPH ?g` is a union over the graphs, each joined with its name. Oxigraph would put `?g` in
    /// each triple pattern, which is wrong around a subquery, a MINUS or a FILTER.
    fn switch(
        &mut self,
        name: &NamedNodePattern,
        inner: &GraphPattern,
        all: &[Iri],
        own_name: fn(&str) -> NamedNode,
    ) -> Result<GraphPattern> {
        let mut within = |iri: &str| {
            let (mut inner, outer) = (inner.clone(), self.active.replace(own_name(iri)));
            let rewritten = self.pattern(&mut inner);
            self.active = outer;
            rewritten
                .map(|()| GraphPattern::Graph { name: own_name(iri).into(), inner: inner.into() })
        };
        let variable = match name {
            NamedNodePattern::NamedNode(iri) => return within(iri.as_str()),
            NamedNodePattern::Variable(variable) => variable,
        };
        let mut union = table(vec![variable.clone()], Vec::new());
        for iri in all {
            let name = vec![Some(NamedNode::new_unchecked(&**iri).into())];
            let right = table(vec![variable.clone()], vec![name]).into();
            let named = GraphPattern::Join { left: within(iri)?.into(), right };
            union = GraphPattern::Union { left: union.into(), right: named.into() };
        }
        Ok(union)
    }

    /// MINUS within EXISTS. A variable that is bound outside stands for its value there, so the two
    /// sides do not share it. Oxigraph counts every such variable as shared.
    fn correlated_minus(&mut self, left: GraphPattern, right: GraphPattern) -> GraphPattern {
        let in_right = in_scope(&right);
        let shared = in_scope(&left).into_iter().filter(|variable| in_right.contains(variable));
        let mut note = |pattern: &mut GraphPattern, expression| {
            let (variable, inner) = (self.hidden_variable(), take(pattern).into());
            *pattern = GraphPattern::Extend { inner, variable: variable.clone(), expression };
            variable
        };
        let (mut sides, mut overlap) =
            ([GraphPattern::default(), left, right], Literal::from(false).into());
        for variable in shared {
            let [outer, left, right] = sides.each_mut().map(|side| {
                Box::new(Expression::from(note(side, Expression::Bound(variable.clone()))))
            });
            let both =
                Expression::And(Expression::And(left, right).into(), Expression::Not(outer).into());
            overlap = Expression::Or(Box::new(overlap), both.into());
        }
        let [outer, left, mut right] = sides;
        let matched = Expression::Bound(note(&mut right, Literal::from(true).into()));
        let left = GraphPattern::Join { left: outer.into(), right: left.into() }.into();
        let inner = GraphPattern::LeftJoin { left, right: right.into(), expression: Some(overlap) };
        GraphPattern::Filter { expr: Expression::Not(matched.into()), inner: inner.into() }
    }

    pub fn expression(&mut self, expression: &mut Expression) -> Result<()> {
        match expression {
            Expression::Exists(pattern) => {
                self.open_exists += 1;
                self.pattern(pattern)?;
                self.open_exists -= 1;
            }
            Expression::FunctionCall(Function::Now, _) => {
                *expression =
                    Literal::new_typed_literal(self.now.to_string(), xsd::DATE_TIME).into();
            }
            // This is false even where the left side is an error, which Oxigraph passes on.
            Expression::In(_, list) if list.is_empty() => *expression = Literal::from(false).into(),
            _ => {}
        }
        operands(expression).into_iter().try_for_each(|operand| self.expression(operand))?;
        let of_times = shared::comparison_of_times(expression, &mut self.evaluator);
        if let Some(exact) = as_sparql_says(expression) {
            *expression = exact;
        }
        if let Some((is_time, comparison)) = of_times {
            let otherwise = expression.clone().into();
            *expression = Expression::If(is_time.into(), comparison.into(), otherwise);
        }
        shared::replace(expression, self.now, &mut self.evaluator);
        crate::row_functions::replace(expression, &self.dataset.rows, &mut self.evaluator);
        Ok(())
    }
}

/// Oxigraph orders an IRI or a blank node against itself, and rounds negative halves down.
fn as_sparql_says(expression: &Expression) -> Option<Expression> {
    use Expression::*;
    let call = |function, of: &Expression| Box::new(FunctionCall(function, vec![of.clone()]));
    let same = || Box::new(expression.clone());
    match expression {
        Less(a, _) | LessOrEqual(a, _) | Greater(a, _) | GreaterOrEqual(a, _) => {
            Some(If(call(Function::IsLiteral, a), same(), Coalesce(Vec::new()).into()))
        }
        FunctionCall(Function::Round, of) if let [x] = of.as_slice() => {
            let fraction = Subtract(x.clone().into(), call(Function::Floor, x));
            let half = oxrdf::Literal::new_typed_literal("0.5", xsd::DECIMAL);
            let is_half = Equal(fraction.into(), Box::new(half.into()));
            Some(If(is_half.into(), call(Function::Ceil, x), same()))
        }
        _ => None,
    }
}

fn looks_at_bindings(pattern: &mut GraphPattern) -> bool {
    use GraphPattern::{Extend, Filter, LeftJoin, Minus};
    matches!(pattern, LeftJoin { .. } | Filter { .. } | Extend { .. } | Minus { .. })
        || parts(pattern).0.into_iter().any(looks_at_bindings)
}

fn has_exists(expression: &mut Expression) -> bool {
    matches!(expression, Expression::Exists(_)) || operands(expression).into_iter().any(has_exists)
}

fn name_blank(term: &mut TermPattern) {
    if let TermPattern::BlankNode(blank) = term {
        *term = Variable::new_unchecked(blank.to_string()).into();
    }
}
