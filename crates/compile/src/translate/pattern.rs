//! The graph patterns of a WHERE clause.

use super::{Environment, Translator, is_named};
use crate::algebra::has_exists;
use crate::catalog::ActiveGraph;
use crate::relation::{Binding, Relation};
use crate::unfold::{Atom, PatternTerm, join_all};
use eywa_model::{Expr, Function, Iri, Op, Plan, Result, Rows, Value};
use spargebra::algebra::{Expression, GraphPattern};
use spargebra::term::{GroundTerm, NamedNodePattern, Term, TermPattern, Variable};

/// The members of a join of many.
#[derive(Default)]
pub(super) struct JoinMembers {
    pub atoms: Vec<Atom>,
    pub parts: Vec<Relation>,
    /// One of the parts extends the seed already.
    seeded: bool,
}

impl Translator<'_> {
    pub(super) fn pattern(
        &mut self,
        pattern: &GraphPattern,
        context: &Environment<'_>,
    ) -> Result<Relation> {
        use GraphPattern::*;
        // `GRAPH ?g` and `WINDOW ?w` translate what they hold once for each name.
        self.unfolder.spend(1000)?;
        let relation = match pattern {
            Graph { name: NamedNodePattern::Variable(name), inner } => {
                self.for_each_scope(name, &self.catalog.named_graphs, inner, context)?
            }
            Service { name: NamedNodePattern::Variable(name), inner, .. } => {
                self.for_each_scope(name, &self.catalog.named_windows, inner, context)?
            }
            Bgp { .. }
            | Path { .. }
            | Join { .. }
            | Graph { .. }
            | Service { .. }
            | Values { .. } => {
                let mut members = JoinMembers::default();
                self.gather(pattern, context, &mut members)?;
                self.join_members(members, context)?
            }
            Union { .. } => {
                let branches =
                    branches(pattern).into_iter().map(|branch| self.pattern(branch, context));
                Relation::union(branches.collect::<Result<_>>()?)
            }
            Filter { expr, inner } => {
                let relation = self.pattern(inner, context)?;
                self.filter(relation, expr, context)?
            }
            Extend { inner, variable, expression } => {
                let relation = self.pattern(inner, context)?;
                self.extend(relation, variable, expression, context)?
            }
            LeftJoin { left, right, expression } => {
                let (left, right) = (self.pattern(left, context)?, self.pattern(right, context)?);
                self.optional(left, right, expression.as_ref(), context)?
            }
            Minus { left, right } => {
                let (left, right) = (self.pattern(left, context)?, self.pattern(right, context)?);
                self.minus(left, &right, context)
            }
            Group { inner, variables, aggregates } => {
                self.group(inner, variables, aggregates, context)?
            }
            Project { .. } | Distinct { .. } | Reduced { .. } | Slice { .. } | OrderBy { .. } => {
                match context.seed.filter(|_| context.is_lateral) {
                    Some(seed) => self.lateral(seed.clone(), pattern, &context.scope)?,
                    None => context.seeded(self.subquery(pattern, &context.alone())?),
                }
            }
            Lateral { left, right } => {
                let left = self.pattern(left, context)?;
                self.lateral(left, right, &context.scope)?
            }
        };
        self.unfolder.check(relation)
    }

    /// The inputs that `GRAPH iri` or `WINDOW iri` switches to, and the pattern within.
    pub(super) fn switch<'p>(
        &self,
        pattern: &'p GraphPattern,
    ) -> Result<Option<(ActiveGraph, &'p GraphPattern)>> {
        let (scope, iri, inner) = match pattern {
            GraphPattern::Graph { name: NamedNodePattern::NamedNode(iri), inner } => {
                (self.catalog.graph(iri.as_str()), iri, inner)
            }
            GraphPattern::Service { name: NamedNodePattern::NamedNode(iri), inner, .. } => {
                (self.catalog.window(iri.as_str()), iri, inner)
            }
            _ => return Ok(None),
        };
        Ok(Some((scope.map_err(|error| error.at(self.query.place_of(iri.as_str())))?, inner)))
    }

    /// Flattens joins across windows and graphs, so that what one pattern fixes prunes all others.
    fn gather(
        &mut self,
        pattern: &GraphPattern,
        context: &Environment<'_>,
        members: &mut JoinMembers,
    ) -> Result<()> {
        if let Some((scope, inner)) = self.switch(pattern)? {
            return self.gather(inner, &context.within(scope), members);
        }
        match pattern {
            GraphPattern::Join { left, right } => {
                self.gather(left, context, members)?;
                self.gather(right, context, members)?;
            }
            GraphPattern::Bgp { patterns } => members.atoms.extend(patterns.iter().map(|triple| {
                let slots =
                    [&triple.subject, &triple.predicate.clone().into(), &triple.object].map(slot);
                Atom { slots, scope: context.scope.clone() }
            })),
            GraphPattern::Path { subject, path, object } => {
                self.path([slot(subject), slot(object)], path, &context.scope, members)?;
            }
            GraphPattern::Values { variables, bindings } => {
                members.parts.push(values(variables, bindings))
            }
            _ => {
                members.parts.push(self.pattern(pattern, context)?);
                members.seeded = true;
            }
        }
        Ok(())
    }

    pub(super) fn join_members(
        &mut self,
        members: JoinMembers,
        context: &Environment<'_>,
    ) -> Result<Relation> {
        let (mut parts, fates) = self.unfolder.unfold(&members.atoms)?;
        self.observed.note(&members.atoms, &fates, self.catalog);
        parts.extend(members.parts);
        parts.extend(context.seed.filter(|_| !members.seeded).cloned());
        join_all(parts, &mut self.unfolder)
    }

    /// `GRAPH ?g` and `WINDOW ?w`.
    fn for_each_scope(
        &mut self,
        name: &Variable,
        scopes: &[(Iri, ActiveGraph)],
        inner: &GraphPattern,
        context: &Environment<'_>,
    ) -> Result<Relation> {
        let mut branches = Vec::new();
        for (iri, scope) in scopes {
            let named = Relation::new(Plan::unit()).bind(
                name.as_str(),
                Expr::Const(Value::Iri(iri.clone())),
                true,
            );
            branches.push(self.pattern(inner, &context.within(scope.clone()))?.join(&named));
        }
        Ok(Relation::union(branches))
    }

    pub(super) fn filter(
        &mut self,
        mut relation: Relation,
        test: &Expression,
        context: &Environment<'_>,
    ) -> Result<Relation> {
        let (width, waited) = (relation.plan.width(), self.needs_full_windows);
        let tests = Expr::conjuncts([self.lower(test, &mut relation, context)?]);
        // An EXISTS that simply has to hold is no negation, unless one stands within it.
        let is_plain = |test: &Expr| {
            matches!(test, Expr::Column(_)) || test.columns().iter().all(|c| *c < width)
        };
        let asks_unbound = |test: &Expr| {
            let mut found = false;
            test.walk(&mut |part| {
                found |= matches!(part, Expr::Call(Function::Not, of) if matches!(**of, [Expr::Call(Function::Bound, _)]));
            });
            found
        };
        if !waited && tests.iter().any(|test| !is_plain(test) || asks_unbound(test)) {
            self.needs_all_of(&relation);
        }
        Ok(relation.filter(tests))
    }

    fn extend(
        &mut self,
        mut relation: Relation,
        variable: &Variable,
        expression: &Expression,
        context: &Environment<'_>,
    ) -> Result<Relation> {
        let expr = self.lower(expression, &mut relation, context)?;
        if has_exists(expression) {
            self.needs_all_of(&relation);
        }
        let (expr, certain) = match (expression, expr) {
            (Expression::Variable(of), expr) => {
                (expr, relation.get(of.as_str()).is_some_and(|of| of.certain))
            }
            (_, expr @ Expr::Const(_)) => (expr, true),
            (_, expr) => (relation.compute(expr), false),
        };
        // Only within an EXISTS can the variable have a value already, and then the two must agree.
        let Some(outer) = relation.bindings.iter_mut().find(|own| own.var == variable.as_str())
        else {
            return Ok(relation.bind(variable.as_str(), expr, certain));
        };
        let differs = outer.expr.clone().same_term(expr.clone()).negated();
        outer.expr = Expr::call(Function::Coalesce, [outer.expr.clone(), expr]);
        Ok(relation.filter(vec![Expr::call(Function::Coalesce, [differs, Expr::FALSE]).negated()]))
    }

    fn optional(
        &mut self,
        left: Relation,
        right: Relation,
        test: Option<&Expression>,
        context: &Environment<'_>,
    ) -> Result<Relation> {
        let (mut tests, bindings) = left.pair(&right);
        let Some(test) = test else { return Ok(left.left_join(right, tests)) };
        if let Some(test) = self.lower_over(test, bindings, context)? {
            tests.push(test);
            return Ok(left.left_join(right, tests));
        }
        // The test needs operators of its own. So the pairs that pass are worked out beforehand,
        // once for each distinct left solution, and joined back to those.
        let mut vars: Vec<_> = right.bindings.iter().map(|binding| binding.var.clone()).collect();
        super::exists::mentions_in(test, &mut vars);
        let (keyed, seed) = self.seed(&left, &vars);
        let passing = self.filter(seed.join(&right), test, context)?;
        let tests = keyed.keys_agree(&passing);
        let mut joined = left.left_join(passing, tests);
        joined.bindings.retain(|binding| !keyed.is_key(&binding.var));
        Ok(joined)
    }

    fn minus(
        &mut self,
        mut left: Relation,
        right: &Relation,
        context: &Environment<'_>,
    ) -> Relation {
        self.needs_all_of(right);
        let (mut tests, _) = left.pair(right);
        let overlap = |own: &Binding| {
            let other = right.get(&own.var).filter(|_| is_named(&own.var))?;
            // An outer value of an EXISTS is a constant, and gives the sides no overlap.
            let mut all = vec![context.is_free(&own.var, &left)];
            all.extend((!own.certain).then(|| own.expr.clone().bound()));
            all.extend(
                (!other.certain)
                    .then(|| other.expr.renumber(|column| column + left.plan.width()).bound()),
            );
            Some(Expr::call(Function::And, all))
        };
        let overlaps: Vec<_> = left.bindings.iter().filter_map(overlap).collect();
        if !overlaps.contains(&Expr::TRUE) {
            tests.push(Expr::call(Function::Or, overlaps));
        }
        let removed = left.mark(right.plan.clone(), tests);
        left.filter(vec![removed.negated()])
    }
}

/// The branches of a run of UNIONs.
fn branches(union: &GraphPattern) -> Vec<&GraphPattern> {
    let (mut branches, mut pending) = (Vec::new(), vec![union]);
    while let Some(next) = pending.pop() {
        match next {
            GraphPattern::Union { left, right } => pending.extend([&**right, &**left]),
            _ => branches.push(next),
        }
    }
    branches
}

pub(super) fn slot(term: &TermPattern) -> PatternTerm {
    match term {
        TermPattern::Variable(variable) => PatternTerm::Var(variable.as_str().to_owned()),
        TermPattern::BlankNode(blank) => PatternTerm::Var(blank.to_string()),
        TermPattern::NamedNode(iri) => PatternTerm::Const(Expr::Const(Value::iri(iri.as_str()))),
        TermPattern::Literal(literal) => {
            PatternTerm::Const(Expr::Const(Value::from_literal(literal.as_ref())))
        }
    }
}

fn values(variables: &[Variable], solutions: &[Vec<Option<GroundTerm>>]) -> Relation {
    let mut rows = Rows::new(variables.len());
    for solution in solutions {
        let value = |term: &GroundTerm| Value::from_term(Term::from(term.clone()).as_ref());
        rows.push(
            (0..variables.len())
                .map(|index| solution.get(index)?.as_ref().map(value))
                .map(Value::from),
        );
    }
    let bind = |(index, variable): (usize, &Variable)| Binding {
        var: variable.as_str().to_owned(),
        expr: if rows.len() == 1 {
            Expr::Const(rows.row(0)[index].clone())
        } else {
            Expr::Column(index)
        },
        certain: rows.iter().all(|row| row[index].is_bound()),
    };
    Relation {
        bindings: variables.iter().enumerate().map(bind).collect(),
        plan: Plan::new(Op::Values(rows)),
    }
}
