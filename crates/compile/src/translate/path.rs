//! Property paths. Those of fixed length unfold into triple patterns, and the others use a closure.

use super::pattern::JoinMembers;
use super::{Environment, Translator};
use crate::catalog::ActiveGraph;
use crate::relation::Relation;
use crate::unfold::{Atom, PatternTerm};
use eywa_model::{Expr, Op, Plan, Result, Value};
use spargebra::algebra::PropertyPathExpression as Path;

impl Translator<'_> {
    /// Adds to `members` what joins `ends`, subject and object, by `path`.
    pub(super) fn path(
        &mut self,
        ends: [PatternTerm; 2],
        path: &Path,
        scope: &ActiveGraph,
        members: &mut JoinMembers,
    ) -> Result<()> {
        let [from, to] = ends.clone();
        let relation = match path {
            Path::NamedNode(iri) => {
                members.atoms.push(Atom {
                    slots: [from, PatternTerm::Const(constant(iri)), to],
                    scope: scope.clone(),
                });
                return Ok(());
            }
            Path::Reverse(inner) => return self.path([to, from], inner, scope, members),
            Path::Sequence(first, second) => {
                let middle = PatternTerm::Var(self.own_variable());
                self.path([from, middle.clone()], first, scope, members)?;
                return self.path([middle, to], second, scope, members);
            }
            Path::Alternative(one, other) => Relation::union(vec![
                self.path_steps(&ends, one, scope)?,
                self.path_steps(&ends, other, scope)?,
            ]),
            Path::NegatedPropertySet(excluded) => {
                let predicate = self.own_variable();
                let triples =
                    self.triples([from, PatternTerm::Var(predicate.clone()), to], scope)?;
                let tests = excluded
                    .iter()
                    .map(|iri| triples.expr(&predicate).same_term(constant(iri)).negated());
                let tests = tests.collect();
                triples.filter(tests)
            }
            Path::ZeroOrOne(inner) => Relation::union(vec![
                self.no_step(&ends, scope)?,
                self.path_alone(&ends, inner, scope)?,
            ])
            .distinct(),
            Path::ZeroOrMore(inner) => Relation::union(vec![
                self.no_step(&ends, scope)?,
                self.closure(&ends, inner, scope)?,
            ])
            .distinct(),
            Path::OneOrMore(inner) => self.closure(&ends, inner, scope)?,
        };
        members.parts.push(self.unfolder.check(relation)?);
        Ok(())
    }

    /// The path's solutions, in the variables of its ends.
    fn path_alone(
        &mut self,
        ends: &[PatternTerm; 2],
        path: &Path,
        scope: &ActiveGraph,
    ) -> Result<Relation> {
        Ok(keep_ends(self.path_steps(ends, path, scope)?, ends))
    }

    /// The path's solutions with the nodes and predicates on its way, which tell what is new.
    fn path_steps(
        &mut self,
        ends: &[PatternTerm; 2],
        path: &Path,
        scope: &ActiveGraph,
    ) -> Result<Relation> {
        let mut members = JoinMembers::default();
        self.path(ends.clone(), path, scope, &mut members)?;
        self.join_members(
            members,
            &Environment { scope: scope.clone(), seed: None, is_lateral: false },
        )
    }

    fn triples(&mut self, slots: [PatternTerm; 3], scope: &ActiveGraph) -> Result<Relation> {
        let (parts, _) = self.unfolder.unfold(&[Atom { slots, scope: scope.clone() }])?;
        crate::unfold::join_all(parts, &mut self.unfolder)
    }

    /// The path of length zero: from a constant to itself, or from each node of the graph.
    fn no_step(&mut self, ends: &[PatternTerm; 2], scope: &ActiveGraph) -> Result<Relation> {
        let node = match ends {
            [PatternTerm::Const(node), _] | [_, PatternTerm::Const(node)] => {
                Plan::unit().project(vec![node.clone()])
            }
            _ => {
                let vars = [(); 3].map(|()| self.own_variable());
                let all = self.triples(vars.clone().map(PatternTerm::Var), scope)?;
                Plan::union(
                    1,
                    [&vars[0], &vars[2]].map(|end| all.plan.project(vec![all.expr(end)])),
                )
            }
        };
        Ok(bind_ends(node.project(vec![Expr::Column(0); 2]), ends))
    }

    fn closure(
        &mut self,
        ends: &[PatternTerm; 2],
        step: &Path,
        scope: &ActiveGraph,
    ) -> Result<Relation> {
        let vars = [self.own_variable(), self.own_variable()];
        let steps = self.path_alone(&vars.clone().map(PatternTerm::Var), step, scope)?;
        // From a constant end, only what that reaches is searched.
        let (start, order) = match ends {
            [PatternTerm::Const(Expr::Const(start)), _] => (Some(start.clone()), [0, 1]),
            [_, PatternTerm::Const(Expr::Const(start))] => (Some(start.clone()), [1, 0]),
            _ => (None, [0, 1]),
        };
        let mut edges = steps.plan.project(order.map(|end| steps.expr(&vars[end])).into());
        if let Some(start) = start.clone().filter(|_| can_be_empty(step)) {
            edges = Plan::union(2, [edges, Plan::unit().project(vec![Expr::Const(start); 2])]);
        }
        let pairs = Plan::new(Op::Closure { edges, start });
        Ok(bind_ends(pairs.project(order.map(Expr::Column).into()), ends))
    }
}

fn can_be_empty(path: &Path) -> bool {
    match path {
        Path::NamedNode(_) | Path::NegatedPropertySet(_) => false,
        Path::ZeroOrMore(_) | Path::ZeroOrOne(_) => true,
        Path::Reverse(inner) | Path::OneOrMore(inner) => can_be_empty(inner),
        Path::Sequence(a, b) => can_be_empty(a) && can_be_empty(b),
        Path::Alternative(a, b) => can_be_empty(a) || can_be_empty(b),
    }
}

fn constant(iri: &spargebra::term::NamedNode) -> Expr {
    Expr::Const(Value::iri(iri.as_str()))
}

fn keep_ends(mut relation: Relation, ends: &[PatternTerm; 2]) -> Relation {
    relation.bindings.retain(|binding| ends.contains(&PatternTerm::Var(binding.var.clone())));
    relation
}

/// Matches the two columns of `pairs` with `ends`.
fn bind_ends(pairs: Plan, ends: &[PatternTerm; 2]) -> Relation {
    ends.iter().zip(0..).fold(Relation::new(pairs), |relation, (end, column)| {
        let known = match end {
            PatternTerm::Const(constant) => constant.clone(),
            PatternTerm::Var(var) if relation.get(var).is_some() => relation.expr(var),
            PatternTerm::Var(var) => return relation.bind(var, Expr::Column(column), true),
        };
        relation.filter(vec![Expr::Column(column).same_term(known)])
    })
}
