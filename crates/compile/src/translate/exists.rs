//! Expressions, and the EXISTS within them.
//!
//! An EXISTS becomes a join that marks each outer row. Where its pattern means the same whether the
//! outer values are put in first or compared afterwards, that join is all. Otherwise the pattern is
//! translated over a *seed*, the distinct outer solutions, which each of its rows then carries.

use super::{Environment, Translator};
use crate::algebra::{any_part, children, has_exists, walk_expression};
use crate::relation::{Binding, Relation, Var};
use eywa_model::{Expr, Function, Iri, JoinKind, Op, Plan, Result, Value};
use spargebra::algebra::{Expression, GraphPattern};
use spargebra::term::Variable;

/// The key of an outer variable that has no value.
const NO_VALUE: Expr = Expr::Const(Value::Node { origin: 0, position: -1 });

impl Environment<'_> {
    /// The test that, in a row of `relation`, `var` does not stand for an outer value.
    pub(super) fn is_free(&self, var: &str, relation: &Relation) -> Expr {
        let is_key = |key: &&Binding| key.var.split_once('=').is_some_and(|(_, of)| of == var);
        match self.seed.and_then(|seed| Some((seed.get(var)?, seed.bindings.iter().rfind(is_key)?)))
        {
            None => Expr::TRUE,
            Some((outer, _)) if outer.certain => Expr::FALSE,
            Some((_, key)) => relation.expr(&key.var).same_term(NO_VALUE),
        }
    }
}

/// What a relation's rows are, in the variables that a seed made from it carries along.
pub(super) struct SeedKeys(Relation);

impl SeedKeys {
    /// The tests that a row of `seeded`, following one of the relation, belongs to that one.
    pub fn keys_agree(&self, seeded: &Relation) -> Vec<Expr> {
        self.0.pair(seeded).0
    }

    /// The relation that they are of, with these variables too.
    pub fn added_to(&self, mut relation: Relation) -> Relation {
        relation.bindings.extend(self.0.bindings.iter().cloned());
        relation
    }

    pub fn is_key(&self, var: &str) -> bool {
        self.0.get(var).is_some()
    }
}

struct ExpressionScope<'t, 'a> {
    translator: &'t mut Translator<'a>,
    relation: &'t mut Relation,
    context: &'t Environment<'t>,
}

impl eywa_syntax::Scope for ExpressionScope<'_, '_> {
    fn variable(&mut self, variable: &Variable) -> Result<Expr> {
        Ok(self.relation.expr(variable.as_str()))
    }

    fn exists(&mut self, pattern: &GraphPattern) -> Result<Expr> {
        let context = self.context.alone();
        let mark = self.translator.exists(pattern, self.relation, &context)?;
        *self.relation = self.translator.unfolder.check(self.relation.clone())?;
        Ok(mark)
    }

    fn base(&self) -> Option<Iri> {
        self.translator.query.sparql.base_iri().map(|base| base.as_str().into())
    }
}

impl Translator<'_> {
    /// The expression over `relation`, which gains a column for each EXISTS.
    pub(super) fn lower(
        &mut self,
        expression: &Expression,
        relation: &mut Relation,
        context: &Environment<'_>,
    ) -> Result<Expr> {
        let expr = eywa_syntax::lower(
            expression,
            &mut ExpressionScope { translator: self, relation, context },
        )?;
        if matches!(expr, Expr::Call(..)) {
            self.type_check(relation).expression(&expr);
        }
        Ok(expr)
    }

    /// The expression over these variables, if it can stand in a join's condition.
    pub(super) fn lower_over(
        &mut self,
        expression: &Expression,
        bindings: Vec<Binding>,
        context: &Environment<'_>,
    ) -> Result<Option<Expr>> {
        if has_exists(expression) {
            return Ok(None);
        }
        let expr =
            self.lower(expression, &mut Relation { plan: Plan::unit(), bindings }, context)?;
        Ok(Some(expr).filter(|expr| !expr.is_volatile()))
    }

    fn exists(
        &mut self,
        pattern: &GraphPattern,
        outer: &mut Relation,
        context: &Environment<'_>,
    ) -> Result<Expr> {
        if let Some((scope, inner)) = self.switch(pattern)? {
            return self.exists(inner, outer, &context.within(scope));
        }
        if let Some((inner, tests)) = self.uncorrelated(pattern, outer, context)? {
            return Ok(outer.mark(inner.plan, tests));
        }
        let mut mentioned = Vec::new();
        mentions(pattern, &mut mentioned);
        let (keys, seed) = self.seed(outer, &mentioned);
        let inner = self.pattern(
            pattern,
            &Environment { scope: context.scope.clone(), seed: Some(&seed), is_lateral: false },
        )?;
        let tests = keys.keys_agree(&inner);
        Ok(outer.mark(inner.plan, tests))
    }

    /// For triple patterns under at most one plain filter: their relation, and what a row of it
    /// must pass with an outer row.
    fn uncorrelated(
        &mut self,
        pattern: &GraphPattern,
        outer: &Relation,
        context: &Environment<'_>,
    ) -> Result<Option<(Relation, Vec<Expr>)>> {
        let (body, filter) = match pattern {
            GraphPattern::Filter { expr, inner } => (&**inner, Some(expr)),
            _ => (pattern, None),
        };
        if any_part(body, &|part| !ignores_outer_values(part)) {
            return Ok(None);
        }
        let inner = self.pattern(body, context)?;
        let (mut tests, bindings) = outer.pair(&inner);
        if let Some(filter) = filter {
            let Some(test) = self.lower_over(filter, bindings, context)? else { return Ok(None) };
            tests.push(test);
        }
        Ok(Some((inner, tests)))
    }

    /// The distinct solutions of `outer` in `vars`. Beside each variable they have a key that holds
    /// its outer value for good, or a mark that it had none.
    pub(super) fn seed(&mut self, outer: &Relation, vars: &[Var]) -> (SeedKeys, Relation) {
        let mut seed = outer.clone();
        seed.bindings.retain(|binding| vars.contains(&binding.var));
        let mut keys = Relation::new(outer.plan.clone());
        let (columns, bindings) = seed.compact();
        let mut distinct = Relation { plan: at_least(&seed.plan, columns).distinct(), bindings };
        for (own, carried) in seed.bindings.iter().zip(distinct.bindings.clone()) {
            let key = |expr: Expr| {
                if own.certain { expr } else { Expr::call(Function::Coalesce, [expr, NO_VALUE]) }
            };
            let var = format!("{}={}", self.own_variable(), own.var);
            keys = keys.bind(&var, key(own.expr.clone()), true);
            distinct = distinct.bind(var, key(carried.expr), true);
        }
        (SeedKeys(keys), distinct)
    }
}

/// At least the rows that `columns` has in `plan`. A seed may have more, and by leaving out earlier
/// marks and their seeds, a row of EXISTS does not double the plan with each.
fn at_least(plan: &Plan, columns: Vec<Expr>) -> Plan {
    match plan.op() {
        Op::Select(input, select)
            if input.depth() > 1 && columns.iter().all(|column| select.can_absorb(column)) =>
        {
            at_least(input, columns.iter().map(|column| column.through(&select.columns)).collect())
        }
        Op::Join(join)
            if join.kind != JoinKind::Inner
                && columns
                    .iter()
                    .flat_map(Expr::columns)
                    .all(|column| column < join.left.width()) =>
        {
            at_least(&join.left, columns)
        }
        _ => plan.project(columns),
    }
}

/// Adds every variable that the expression spells.
pub(super) fn mentions_in(expression: &Expression, vars: &mut Vec<Var>) {
    walk_expression(expression, &mut |part| match part {
        Expression::Variable(variable) | Expression::Bound(variable) => {
            vars.push(variable.as_str().to_owned())
        }
        Expression::Exists(pattern) => mentions(pattern, vars),
        _ => {}
    });
}

fn ignores_outer_values(pattern: &GraphPattern) -> bool {
    use GraphPattern::*;
    matches!(
        pattern,
        Bgp { .. }
            | Path { .. }
            | Join { .. }
            | Union { .. }
            | Graph { .. }
            | Service { .. }
            | Values { .. }
    )
}

/// Adds every variable that the pattern spells.
pub(super) fn mentions(pattern: &GraphPattern, vars: &mut Vec<Var>) {
    let (inner, expressions) = children(pattern);
    if inner.len() < 2 {
        pattern.on_in_scope_variable(|variable| vars.push(variable.as_str().to_owned()));
    }
    expressions.into_iter().for_each(|expression| mentions_in(expression, vars));
    if let GraphPattern::Service {
        name: spargebra::term::NamedNodePattern::Variable(name), ..
    } = pattern
    {
        vars.push(name.as_str().to_owned());
    }
    vars.sort_unstable();
    vars.dedup();
    inner.into_iter().for_each(|part| mentions(part, vars));
}
