//! Warns of the mistakes that show in a query alone, whatever it reads.

use crate::algebra::{children, parts, walk_expression};
use eywa_model::{Diagnostic, nearest};
use eywa_syntax::{Query, RowFunction};
use spargebra::algebra::{AggregateExpression, AggregateFunction, Expression, GraphPattern};
use spargebra::term::{NamedNodePattern, Variable};
use std::collections::BTreeSet;

pub(super) fn mistakes(query: &Query) -> Vec<Diagnostic> {
    // Each pattern comes after those within it.
    let (mut patterns, mut pending) = (Vec::new(), vec![query.pattern()]);
    while let Some(pattern) = pending.pop() {
        patterns.push(pattern);
        pending.extend(parts(pattern));
    }
    patterns.reverse();
    let found = unbound_variables(query, &patterns)
        .into_iter()
        .chain(mean_of_nothing(query, &patterns))
        .chain(forgotten_per(query, &patterns));
    query.warnings.iter().cloned().chain(found).collect()
}

fn variables(expression: &Expression) -> Vec<&Variable> {
    let mut found = Vec::new();
    walk_expression(expression, &mut |part| {
        if let Expression::Variable(variable) | Expression::Bound(variable) = part {
            found.push(variable);
        }
    });
    found
}

/// The variables that the query selects or computes with, and gives a value nowhere.
fn unbound_variables(query: &Query, patterns: &[&GraphPattern]) -> Vec<Diagnostic> {
    let (mut bound, mut used) = (BTreeSet::new(), BTreeSet::new());
    for part in patterns {
        match part {
            GraphPattern::Extend { variable, .. }
            | GraphPattern::Graph { name: NamedNodePattern::Variable(variable), .. }
            | GraphPattern::Service { name: NamedNodePattern::Variable(variable), .. } => {
                bound.insert(variable);
            }
            GraphPattern::Group { variables, aggregates, .. } => {
                bound.extend(aggregates.iter().map(|(variable, _)| variable));
                used.extend(variables);
            }
            GraphPattern::Project { variables, .. } => used.extend(variables),
            _ if children(part).0.is_empty() => {
                part.on_in_scope_variable(|own| _ = bound.insert(own))
            }
            _ => {}
        }
        used.extend(children(part).1.into_iter().flat_map(variables));
    }
    let warn = |variable: &&Variable| {
        let near = nearest(variable.as_str(), bound.iter().map(|own| own.as_str()), 1);
        Diagnostic::new(format!("nothing gives {variable} a value"))
            .at(query.spellings.place_of(&variable.to_string(), ""))
            .help(match near.first() {
                Some(near) => format!("check its spelling; the nearest that has one is ?{near}"),
                None => "check its spelling".into(),
            })
    };
    used.difference(&bound).map(warn).collect()
}

/// A call with no PER runs through the rows of all devices. That is seldom meant where the window
/// parts them, or where the increase of a counter is summed up for each of them.
fn forgotten_per(query: &Query, patterns: &[&GraphPattern]) -> Option<Diagnostic> {
    let is_computed = |key: &Variable| {
        patterns
            .iter()
            .any(|part| matches!(part, GraphPattern::Extend { variable, .. } if variable == key))
    };
    let key = patterns.iter().find_map(|part| match part {
        GraphPattern::Group { variables, .. } => variables.iter().find(|key| !is_computed(key)),
        _ => None,
    });
    let is_parted = query.windows.iter().all(|clause| !clause.window.per().is_empty());
    let mut found = None;
    for expression in patterns.iter().flat_map(|part| children(part).1) {
        walk_expression(expression, &mut |call| {
            if let Expression::FunctionCall(_, arguments) = call {
                let function = RowFunction::of(call).filter(|own| arguments.len() == own.arity());
                found = found.or(function.filter(|own| match own {
                    RowFunction::Increase => is_parted || key.is_some(),
                    RowFunction::Previous | RowFunction::Latch => is_parted,
                    RowFunction::Time | RowFunction::Order => false,
                }));
            }
        });
    }
    let (name, key) = (found?.name(), key.map_or("?sensor".into(), Variable::to_string));
    let warning =
        Diagnostic::new(format!("{name} has no PER, so it mixes the rows of all devices"));
    let help = format!("unless the stream has just one, write {name}(… PER {key})");
    Some(warning.at(query.spellings.place_of(name, "")).help(help))
}

/// An AVG with no GROUP BY is 0 for an empty window, which a comparison takes for a reading.
fn mean_of_nothing(query: &Query, patterns: &[&GraphPattern]) -> Option<Diagnostic> {
    use Expression::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
    let (mut means, mut counts) = (BTreeSet::new(), BTreeSet::new());
    let (mut compares_mean, mut compares_count) = (false, false);
    for part in patterns {
        match part {
            GraphPattern::Group { variables, aggregates, .. } if variables.is_empty() => {
                for (variable, aggregate) in aggregates {
                    match aggregate {
                        AggregateExpression::FunctionCall {
                            name: AggregateFunction::Avg, ..
                        } => means.insert(variable),
                        AggregateExpression::FunctionCall {
                            name: AggregateFunction::Count,
                            ..
                        }
                        | AggregateExpression::CountSolutions { .. } => counts.insert(variable),
                        _ => false,
                    };
                }
            }
            GraphPattern::Extend { variable, expression, .. } => {
                for names in [&mut means, &mut counts] {
                    if variables(expression).iter().any(|read| names.contains(read)) {
                        names.insert(variable);
                    }
                }
            }
            _ => {}
        }
        for expression in children(part).1 {
            walk_expression(expression, &mut |test| {
                if matches!(
                    test,
                    Equal(..) | Less(..) | LessOrEqual(..) | Greater(..) | GreaterOrEqual(..)
                ) {
                    compares_mean |= variables(test).iter().any(|read| means.contains(read));
                    compares_count |= variables(test).iter().any(|read| counts.contains(read));
                }
            });
        }
    }
    (compares_mean && !compares_count && !query.windows.is_empty()).then(|| {
        Diagnostic::new("this AVG is 0 when its window is empty, and the query compares it")
            .at(query.spellings.place_of("AVG", "HAVING"))
            .help("add HAVING(COUNT(*) > 0), so that silence is not taken for a reading of 0")
    })
}
