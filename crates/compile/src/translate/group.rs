//! GROUP BY and aggregates.

use super::{Environment, Translator, is_named};
use crate::algebra::walk_expression;
use crate::relation::{Projection, Relation, keeps_cells_apart};
use eywa_model::{Aggregate, AggregateFunction as Function, Diagnostic, Expr, Op, Plan, Result};
use eywa_model::{Registered, find_registered};
use eywa_syntax::{SKIPPED, aggregate_arguments};
use spargebra::algebra::{AggregateExpression, AggregateFunction, Expression, GraphPattern};
use spargebra::term::Variable;

impl Translator<'_> {
    pub(super) fn group(
        &mut self,
        inner: &GraphPattern,
        variables: &[Variable],
        aggregates: &[(Variable, AggregateExpression)],
        context: &Environment<'_>,
    ) -> Result<Relation> {
        let seen = self.observed.checkpoint();
        let mut input = self.pattern(inner, context)?;
        self.observed.note_aggregates(seen, aggregates);
        self.needs_all_of(&input);
        let lowered =
            aggregates.iter().map(|(_, aggregate)| self.aggregate(aggregate, &mut input, context));
        let lowered = lowered.collect::<Result<Vec<_>>>()?;
        lowered.iter().for_each(|aggregate| self.type_check(&input).aggregate(aggregate));
        let seed_keys = context.seed_keys();
        let grouped =
            variables.iter().map(Variable::as_str).chain(seed_keys.iter().map(String::as_str));
        let (mut keys, bindings) = input.clone().keep(grouped).compact();
        if keys.is_empty() && !variables.is_empty() {
            // With GROUP BY, no input gives no groups, even where all keys are constants.
            keys.push(Expr::TRUE);
        }
        let first = keys.len();
        let plan = Plan::new(Op::Aggregate { input: input.plan, keys, aggregates: lowered });
        let results = aggregates.iter().zip(first..);
        Ok(results.fold(Relation { plan, bindings }, |relation, ((variable, _), column)| {
            relation.bind(variable.as_str(), Expr::Column(column), false)
        }))
    }

    fn aggregate(
        &mut self,
        aggregate: &AggregateExpression,
        input: &mut Relation,
        context: &Environment<'_>,
    ) -> Result<Aggregate> {
        let (name, expr, distinct) = match aggregate {
            AggregateExpression::FunctionCall { name, expr, distinct } => (name, expr, *distinct),
            AggregateExpression::CountSolutions { distinct } => {
                let mut named = input.clone();
                named.bindings.retain(|binding| *distinct && is_named(&binding.var));
                return Ok(Aggregate {
                    function: Function::CountRows,
                    arguments: named.compact().0,
                    distinct: *distinct,
                });
            }
        };
        let mut function = match name {
            AggregateFunction::Count => Function::Count,
            AggregateFunction::Sum => Function::Sum,
            AggregateFunction::Avg => Function::Avg,
            AggregateFunction::Min => Function::Min,
            AggregateFunction::Max => Function::Max,
            AggregateFunction::Sample => Function::Sample,
            AggregateFunction::GroupConcat { separator } => {
                Function::GroupConcat(separator.clone().unwrap_or_else(|| " ".to_owned()))
            }
            AggregateFunction::Custom(iri)
                if let Some(Registered::Aggregate(function)) = find_registered(iri.as_str()) =>
            {
                function
            }
            AggregateFunction::Custom(iri) => {
                return Err(Diagnostic::new(format!("unknown aggregate {iri}"))
                    .at(self.query.place_of(iri.as_str())));
            }
        };
        let mut arguments = Vec::new();
        for expression in aggregate_arguments(expr) {
            let argument = self.lower(expression, input, context)?;
            arguments.push(if argument.is_volatile() { input.compute(argument) } else { argument });
        }
        if let Function::Percentile(bits) = &mut function
            && let Some(Expr::Const(share)) = arguments.pop()
        {
            *bits = share.as_double().unwrap_or_default().to_bits();
        }
        if !matches!(function, Function::Sum | Function::Avg) && can_skip(expr) {
            function = Function::Skipping(function.into());
        }
        let is_certain =
            input.bindings.iter().any(|own| own.certain && arguments.first() == Some(&own.expr));
        Ok(match function {
            Function::Count if is_certain && !distinct => Aggregate::new(Function::CountRows, []),
            Function::Count => count(arguments.swap_remove(0), is_certain, distinct),
            _ if function.ignores_repeats() => Aggregate::new(function, arguments),
            _ => Aggregate { function, arguments, distinct },
        })
    }
}

/// Whether the argument leaves out the solutions for which PREVIOUS or INCREASE has no value.
fn can_skip(argument: &Expression) -> bool {
    let mut found = false;
    walk_expression(argument, &mut |part| {
        found |= matches!(part, Expression::NamedNode(iri) if *iri == SKIPPED)
    });
    found
}

/// Counts the cells of a term where that comes to the same, so that the term is not built.
fn count(argument: Expr, is_certain: bool, distinct: bool) -> Aggregate {
    let mut cells = Projection::default();
    cells.under(&argument, &|function| keeps_cells_apart(function, is_certain));
    let (function, arguments) = match cells.0.len() {
        0 => (Function::Count, vec![argument]),
        1 => (Function::Count, cells.0),
        _ if is_certain => (Function::CountRows, cells.0),
        _ => (Function::Count, vec![argument]),
    };
    Aggregate { function, arguments, distinct }
}
