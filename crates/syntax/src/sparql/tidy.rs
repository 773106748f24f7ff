//! One pass over the parsed algebra: it balances runs of `||` and `&&`, restores `WINDOW ?w` and
//! added aggregates, hands `BNODE("label")` its solution as further arguments, and refuses what is
//! too deep or too large for those who walk it later.

use super::solution;
use crate::lower::with_arguments;
use crate::token::{Token, TokenKind};
use crate::{limits, operands, parts};
use eywa_model::{Registered, Result, find_registered};
use spargebra::Query;
use spargebra::algebra::{
    AggregateExpression, AggregateFunction, Expression, Function, GraphPattern,
};
use spargebra::term::Literal;
use std::mem::{replace, take};

pub fn tidy(mut query: Query, tokens: &[Token]) -> Result<Query> {
    let (Query::Select { pattern, .. }
    | Query::Construct { pattern, .. }
    | Query::Describe { pattern, .. }
    | Query::Ask { pattern, .. }) = &mut query;
    let has_bnode = tokens.iter().any(|token| token.is_any(&["BNODE"]));
    Walk { has_bnode, ..Walk::default() }.pattern(pattern, 1, false)?;
    if tokens.iter().take(3).any(|token| token.is("*")) {
        order_as_written(pattern, tokens);
    }
    Ok(query)
}

/// The parser sorts the variables of `SELECT *` by name.
fn order_as_written(pattern: &mut GraphPattern, tokens: &[Token]) {
    use GraphPattern::{Distinct, Project, Reduced, Slice};
    match pattern {
        Slice { inner, .. } | Distinct { inner } | Reduced { inner } => {
            order_as_written(inner, tokens);
        }
        Project { variables, .. } => {
            let written = tokens.iter().filter(|token| token.kind == TokenKind::Variable);
            let mut first = std::collections::HashMap::new();
            for (index, token) in written.enumerate() {
                first.entry(&token.text[1..]).or_insert(index);
            }
            variables.sort_by_key(|variable| first.get(variable.as_str()).copied());
        }
        _ => {}
    }
}

/// Takes an aggregate under an IRI out of the SAMPLE that `respell` has put around it.
fn unwrap_added(aggregate: &mut AggregateExpression) {
    if let AggregateExpression::FunctionCall { name, expr, .. } = aggregate
        && let Expression::FunctionCall(Function::Custom(iri), arguments) = expr
        && let Some(Registered::Aggregate(_)) = find_registered(iri.as_str())
    {
        *name = AggregateFunction::Custom(iri.clone());
        *expr = with_arguments(take(arguments));
    }
}

#[derive(Default)]
struct Walk {
    patterns: usize,
    has_bnode: bool,
    /// A number for the place in the query, then the variables of the solutions there.
    solution: Vec<Expression>,
    places: i64,
    /// How many arguments all BNODEs have been given.
    added: usize,
}

impl Walk {
    /// With `same_solutions`, the pattern around this one has its solutions.
    fn pattern(
        &mut self,
        pattern: &mut GraphPattern,
        depth: usize,
        same_solutions: bool,
    ) -> Result<()> {
        use GraphPattern as P;
        limits::DEPTH.allows(depth)?;
        if let P::Graph { inner, .. } = pattern
            && let P::Service { silent: silent @ true, .. } = &mut **inner
        {
            *silent = false;
            *pattern = take(inner);
        }
        if let P::Group { aggregates, .. } = pattern {
            aggregates.iter_mut().for_each(|(_, aggregate)| unwrap_added(aggregate));
        }
        let keeps = solution::keeps_solutions(pattern);
        let evaluates = keeps || matches!(pattern, P::LeftJoin { .. } | P::Group { .. });
        if self.has_bnode && evaluates && !(keeps && same_solutions) {
            self.places += 1;
            self.solution = solution::variables(pattern);
            self.solution.insert(0, Literal::from(self.places).into());
        }
        let (inputs, expressions) = match pattern {
            P::Bgp { patterns } => return self.count(patterns.len()),
            P::Path { .. } => return self.count(1),
            _ => parts(pattern),
        };
        for expression in expressions {
            self.expression(expression, depth, 1)?;
        }
        inputs.into_iter().try_for_each(|input| self.pattern(input, depth + 1, keeps))
    }

    fn count(&mut self, patterns: usize) -> Result<()> {
        self.patterns += patterns;
        limits::PATTERNS.allows(self.patterns)
    }

    /// Returns the expression's size. `above` is the depth of the pattern that holds it.
    fn expression(&mut self, whole: &mut Expression, above: usize, depth: usize) -> Result<usize> {
        use Expression as E;
        limits::EXPRESSION_DEPTH.allows(depth)?;
        limits::DEPTH.allows(above + depth)?;
        let mut size = 1;
        let below = match whole {
            E::Exists(pattern) => {
                let outer = take(&mut self.solution);
                self.pattern(pattern, above + depth + 1, false)?;
                self.solution = outer;
                vec![]
            }
            E::FunctionCall(Function::BNode, arguments) if !arguments.is_empty() => {
                self.added += self.solution.len();
                limits::BNODE_VARIABLES.allows(self.added)?;
                arguments.extend(self.solution.iter().cloned());
                arguments.iter_mut().collect()
            }
            E::Or(..) | E::And(..) => {
                let join = if matches!(whole, E::Or(..)) { E::Or } else { E::And };
                let mut run = take_run(whole);
                let levels = run.len().next_power_of_two().ilog2() as usize;
                for operand in &mut run {
                    size += self.expression(operand, above, depth + levels)?;
                    limits::EXPRESSION_SIZE.allows(size)?;
                }
                *whole = balanced(run, join);
                vec![]
            }
            E::In(needle, list) => {
                size += self
                    .expression(needle, above, depth + 2)?
                    .saturating_mul(list.len())
                    .min(1 << 30);
                list.iter_mut().collect()
            }
            _ => operands(whole),
        };
        for operand in below {
            size += self.expression(operand, above, depth + 1)?;
            limits::EXPRESSION_SIZE.allows(size)?;
        }
        Ok(size)
    }
}

/// Takes the operands out of a run of `||` or of `&&`.
fn take_run(top: &mut Expression) -> Vec<Expression> {
    let is_or = matches!(top, Expression::Or(..));
    let (mut operands, mut pending) = (vec![], vec![replace(top, Expression::Coalesce(vec![]))]);
    while let Some(next) = pending.pop() {
        match (is_or, next) {
            (true, Expression::Or(a, b)) | (false, Expression::And(a, b)) => {
                pending.extend([*b, *a]);
            }
            (_, operand) => operands.push(operand),
        }
    }
    operands
}

/// Both operators are associative, with errors too.
fn balanced(
    mut operands: Vec<Expression>,
    join: fn(Box<Expression>, Box<Expression>) -> Expression,
) -> Expression {
    if operands.len() == 1 {
        return operands.remove(0);
    }
    let right = operands.split_off(operands.len().div_ceil(2));
    join(balanced(operands, join).into(), balanced(right, join).into())
}
