//! Finds when a comparison with `NOW()` changes next, by trying times and halving the gap.

use crate::dataset::Dataset;
use crate::rewrite::Rewriter;
use eywa_model::{Duration, Expr, Iri, KEYWORD_NAMESPACE, Result, Time, Value};
use eywa_syntax::{Scope, operands, parts};
use oxrdf::Variable;
use spargebra::algebra::{Expression, Function, GraphPattern};
use std::mem::{replace, take};

/// How far ahead it looks: a thousand years.
const AHEAD: Duration = Duration::from_secs(1_000 * 365 * 86_400);

/// A comparison, and the solutions that it is made for.
type Watch = (Expression, GraphPattern);

/// The first such time after `now`, or `Time::START` if there is none.
pub fn next_alarm(dataset: &Dataset, now: Time) -> Result<Time> {
    if dataset.query.windows.iter().any(|clause| clause.window.has_step()) {
        return Ok(Time::START);
    }
    let mut times = Vec::new();
    for (mut test, mut inner) in watches(&mut dataset.query.pattern().clone(), &mut Vec::new()) {
        // What does not depend on the time is worked out once, by Oxigraph.
        let mut variables = Vec::new();
        take_out_steady(&mut test, &mut |expression| {
            let variable = Variable::new_unchecked(format!(" {}", variables.len()));
            variables.push(variable.clone());
            inner = GraphPattern::Extend {
                inner: take(&mut inner).into(),
                variable: variable.clone(),
                expression,
            };
            variable
        });
        let select = GraphPattern::Project { inner: inner.into(), variables };
        let rows = Rewriter::new(dataset, now).solve(select, false)?.rows;
        // An equality changes when each of these does.
        let tests = match test {
            Expression::Equal(a, b) => {
                vec![Expression::Less(a.clone(), b.clone()), Expression::Greater(a, b)]
            }
            test => vec![test],
        };
        for test in tests {
            let test = eywa_syntax::lower(&test, &mut NumberedVariables)?;
            times.extend(rows.iter().filter_map(|row| first_change(&test, row, now)));
        }
    }
    Ok(times.into_iter().min().unwrap_or(Time::START))
}

fn first_change(test: &Expr, row: &[Value], now: Time) -> Option<Time> {
    let has_changed = |time| test.eval(row, time) != test.eval(row, now);
    let (mut before, mut after) = (now, Some(now + AHEAD).filter(|time| has_changed(*time))?);
    while before.next() < after {
        let middle = before + Duration((after - before).0 / 2);
        *if has_changed(middle) { &mut after } else { &mut before } = middle;
    }
    Some(after)
}

/// The variables whose names are the numbers of columns.
struct NumberedVariables;

impl Scope for NumberedVariables {
    fn variable(&mut self, variable: &Variable) -> Result<Expr> {
        Ok(variable.as_str().trim().parse().map_or(Expr::NULL, Expr::Column))
    }

    fn exists(&mut self, _: &GraphPattern) -> Result<Expr> {
        Ok(Expr::NULL)
    }

    fn base(&self) -> Option<Iri> {
        None
    }
}

fn has_now(expression: &mut Expression) -> bool {
    matches!(expression, Expression::FunctionCall(Function::Now, _))
        || operands(expression).into_iter().any(has_now)
}

/// Whether it is `NOW()`, give or take something else, or the seconds of such a difference.
fn follows_now(expression: &mut Expression) -> bool {
    match expression {
        Expression::FunctionCall(Function::Now, _) => true,
        Expression::Add(a, b) => follows_now(a) && !has_now(b),
        Expression::Subtract(a, b) => {
            (follows_now(a) && !has_now(b)) || (follows_now(b) && !has_now(a))
        }
        Expression::FunctionCall(Function::Custom(name), of) => {
            name.as_str().strip_prefix(KEYWORD_NAMESPACE) == Some("TOTAL_SECONDS")
                && of.iter_mut().all(follows_now)
        }
        _ => false,
    }
}

fn take_out_steady(expression: &mut Expression, name: &mut dyn FnMut(Expression) -> Variable) {
    if has_now(expression) {
        operands(expression).into_iter().for_each(|operand| take_out_steady(operand, name));
    } else {
        *expression = name(replace(expression, Expression::Coalesce(Vec::new()))).into();
    }
}

/// `binds` gathers the BINDs that have `NOW()`.
fn watches(pattern: &mut GraphPattern, binds: &mut Vec<(Variable, Expression)>) -> Vec<Watch> {
    let (inputs, expressions) = parts(pattern);
    let mut found: Vec<_> = inputs.into_iter().flat_map(|input| watches(input, binds)).collect();
    let mut expressions: Vec<_> = expressions.into_iter().map(|own| own.clone()).collect();
    let mut tests = Vec::new();
    for expression in &mut expressions {
        write_out(expression, binds);
        gather(expression, &mut tests);
    }
    for (test, within) in tests {
        let solutions = compared(pattern, binds);
        found.push((test, GraphPattern::Join { left: solutions.into(), right: within.into() }));
    }
    match pattern {
        GraphPattern::Extend { variable, .. } if expressions.iter_mut().any(has_now) => {
            binds.push((variable.clone(), expressions.remove(0)));
        }
        GraphPattern::Service { .. } | GraphPattern::Graph { .. } => {
            for (_, solutions) in &mut found {
                let mut around = pattern.clone();
                parts(&mut around).0.into_iter().for_each(|inner| *inner = take(solutions));
                *solutions = around;
            }
        }
        _ => {}
    }
    found
}

fn write_out(expression: &mut Expression, binds: &[(Variable, Expression)]) {
    match expression {
        Expression::Variable(variable)
            if let Some((_, own)) = binds.iter().find(|own| own.0 == *variable) =>
        {
            *expression = own.clone();
        }
        _ => operands(expression).into_iter().for_each(|operand| write_out(operand, binds)),
    }
}

/// Adds the comparisons in an expression, each with the pattern of any EXISTS that it stands in.
fn gather(expression: &mut Expression, tests: &mut Vec<Watch>) {
    use Expression::{Equal, Exists, Greater, GreaterOrEqual, Less, LessOrEqual};
    if let Equal(a, b) | Less(a, b) | LessOrEqual(a, b) | Greater(a, b) | GreaterOrEqual(a, b) =
        expression
        && ((follows_now(a) && !has_now(b)) || (follows_now(b) && !has_now(a)))
    {
        tests.push((expression.clone(), GraphPattern::default()));
    }
    if let Exists(pattern) = expression {
        tests.extend(watches(pattern, &mut Vec::new()));
    }
    operands(expression).into_iter().for_each(|operand| gather(operand, tests));
}

/// The solutions that a pattern's expressions see, less those that a filter drops at any time.
fn compared(pattern: &mut GraphPattern, binds: &[(Variable, Expression)]) -> GraphPattern {
    let mut tests = match pattern {
        GraphPattern::Filter { expr, .. } => vec![expr.clone()],
        _ => Vec::new(),
    };
    let join = |left: GraphPattern, right: GraphPattern| GraphPattern::Join {
        left: left.into(),
        right: right.into(),
    };
    let mut solutions =
        parts(pattern).0.into_iter().map(|input| input.clone()).reduce(join).unwrap_or_default();
    while let Some(mut test) = tests.pop() {
        write_out(&mut test, binds);
        let is_timed = has_now(&mut test);
        match test {
            Expression::And(a, b) => tests.extend([*a, *b]),
            _ if is_timed => {}
            expr => solutions = GraphPattern::Filter { expr, inner: solutions.into() },
        }
    }
    solutions
}
