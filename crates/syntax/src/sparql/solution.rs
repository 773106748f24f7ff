//! What tells one solution of a pattern from another, which `BNODE("label")` needs to know.

use spargebra::algebra::{Expression, GraphPattern};
use spargebra::term::{TermPattern, Variable};
use std::collections::HashSet;

/// Whether the pattern's solutions are those of its input, so that both share their blank nodes.
pub fn keeps_solutions(pattern: &GraphPattern) -> bool {
    use GraphPattern::{Extend, Filter, OrderBy};
    matches!(pattern, Extend { .. } | Filter { .. } | OrderBy { .. })
}

/// The variables of the solutions that the pattern's expressions see, less those that its last run
/// of BINDs adds. The pattern's own blank nodes count as variables named `_:label`.
pub fn variables(mut pattern: &GraphPattern) -> Vec<Expression> {
    use GraphPattern::{Extend, Filter, Group, OrderBy};
    if let Group { inner, .. } = pattern {
        pattern = inner;
    }
    while let Extend { inner, .. } | Filter { inner, .. } | OrderBy { inner, .. } = pattern {
        pattern = inner;
    }
    let mut all = Vec::new();
    pattern.on_in_scope_variable(|variable| all.push(variable.clone()));
    blank_nodes(pattern, &mut all);
    let mut seen = HashSet::new();
    all.into_iter().filter(|variable| seen.insert(variable.clone())).map(Into::into).collect()
}

fn blank_nodes(pattern: &GraphPattern, all: &mut Vec<Variable>) {
    use GraphPattern as P;
    let variable = |term: &TermPattern| {
        matches!(term, TermPattern::BlankNode(_)).then(|| Variable::new_unchecked(term.to_string()))
    };
    match pattern {
        P::Bgp { patterns } => {
            all.extend(patterns.iter().flat_map(|t| [&t.subject, &t.object]).filter_map(variable));
        }
        P::Path { subject, object, .. } => {
            all.extend([subject, object].into_iter().filter_map(variable));
        }
        P::Join { left, right } | P::LeftJoin { left, right, .. } | P::Union { left, right } => {
            blank_nodes(left, all);
            blank_nodes(right, all);
        }
        P::Minus { left: inner, .. }
        | P::Filter { inner, .. }
        | P::Extend { inner, .. }
        | P::Graph { inner, .. }
        | P::Service { inner, .. } => blank_nodes(inner, all),
        _ => {}
    }
}
