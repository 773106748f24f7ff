//! Property paths, as SPARQL 1.1 translates them.
//!
//! Oxigraph drops the duplicates of `a|b`, and finds no path of length zero from a term that is
//! not in the graph. So only closures are left to it, and those get that path added.

use crate::algebra::table;
use crate::rewrite::Rewriter;
use spargebra::algebra::{Expression, GraphPattern, PropertyPathExpression as Path};
use spargebra::term::{GroundTerm, NamedNodePattern, TermPattern, TriplePattern};

impl Rewriter<'_> {
    /// Neither end is a blank node.
    pub fn path(&mut self, from: TermPattern, path: Path, to: TermPattern) -> GraphPattern {
        let triple = |subject, predicate: NamedNodePattern, object| GraphPattern::Bgp {
            patterns: vec![TriplePattern { subject, predicate, object }],
        };
        match path {
            Path::NamedNode(predicate) => triple(from, predicate.into(), to),
            Path::Reverse(path) => self.path(to, *path, from),
            Path::Sequence(first, second) => {
                let middle = TermPattern::from(self.hidden_variable());
                let left = self.path(from, *first, middle.clone()).into();
                GraphPattern::Join { left, right: self.path(middle, *second, to).into() }
            }
            Path::Alternative(first, second) => {
                let left = self.path(from.clone(), *first, to.clone()).into();
                GraphPattern::Union { left, right: self.path(from, *second, to).into() }
            }
            Path::NegatedPropertySet(excluded) => {
                let predicate = self.hidden_variable();
                let excluded = excluded.into_iter().map(Into::into).collect();
                let is_excluded = Expression::In(Box::new(predicate.clone().into()), excluded);
                let inner = triple(from, predicate.into(), to).into();
                GraphPattern::Filter { expr: Expression::Not(is_excluded.into()), inner }
            }
            Path::ZeroOrMore(_) | Path::ZeroOrOne(_) | Path::OneOrMore(_) => {
                // Oxigraph's optimiser takes it that no path starts at a literal, and so turns an
                // `=` on that start into `sameTerm`.
                self.evaluator = std::mem::take(&mut self.evaluator).without_optimizations();
                closure(from, path, to)
            }
        }
    }
}

fn closure(from: TermPattern, path: Path, to: TermPattern) -> GraphPattern {
    let ends = [&from, &to].map(|end| match end {
        TermPattern::NamedNode(iri) => Some(GroundTerm::from(iri.clone())),
        TermPattern::Literal(literal) => Some(literal.clone().into()),
        _ => None,
    });
    let (variables, row) = match (ends, &from, &to) {
        _ if !may_be_empty(&path) => return GraphPattern::Path { subject: from, path, object: to },
        ([Some(a), Some(b)], ..) if a == b => return GraphPattern::default(),
        ([Some(term), _], _, TermPattern::Variable(variable))
        | ([_, Some(term)], TermPattern::Variable(variable), _) => {
            (vec![variable.clone()], vec![Some(term)])
        }
        _ => return GraphPattern::Path { subject: from, path, object: to },
    };
    let left = table(variables, vec![row]).into();
    let right = GraphPattern::Path { subject: from, path, object: to }.into();
    GraphPattern::Distinct { inner: GraphPattern::Union { left, right }.into() }
}

fn may_be_empty(path: &Path) -> bool {
    match path {
        Path::ZeroOrMore(_) | Path::ZeroOrOne(_) => true,
        Path::Reverse(path) | Path::OneOrMore(path) => may_be_empty(path),
        Path::Alternative(first, second) => may_be_empty(first) || may_be_empty(second),
        Path::Sequence(first, second) => may_be_empty(first) && may_be_empty(second),
        Path::NamedNode(_) | Path::NegatedPropertySet(_) => false,
    }
}
