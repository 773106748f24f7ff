//! LATERAL, as in SEP-0006: its right side sees each solution of its left.
//!
//! It is translated once, over the *seed* of distinct left solutions, as an EXISTS is. A subquery
//! there sees the variables that it selects, and groups and limits its rows for each seed row apart.

use super::exists::mentions;
use super::select::Clauses;
use super::{Environment, Translator};
use crate::catalog::ActiveGraph;
use crate::relation::{Relation, Var};
use eywa_model::Result;
use spargebra::algebra::GraphPattern;

pub(super) fn is_subquery(pattern: &GraphPattern) -> bool {
    use GraphPattern::{Distinct, OrderBy, Project, Reduced, Slice};
    matches!(
        pattern,
        Project { .. } | Distinct { .. } | Reduced { .. } | Slice { .. } | OrderBy { .. }
    )
}

impl Environment<'_> {
    /// The variables that tell which seed row a solution belongs to.
    pub(super) fn seed_keys(&self) -> Vec<Var> {
        let bindings = self.seed.iter().flat_map(|seed| &seed.bindings);
        bindings.map(|binding| binding.var.clone()).filter(|var| var.contains('=')).collect()
    }
}

impl Translator<'_> {
    pub(super) fn lateral(
        &mut self,
        left: Relation,
        right: &GraphPattern,
        scope: &ActiveGraph,
    ) -> Result<Relation> {
        let mut seen = Vec::new();
        if is_subquery(right) {
            seen = Clauses::of(right).projected;
        } else {
            mentions(right, &mut seen);
        }
        let (keys, seed) = self.seed(&left, &seen);
        let seed = Some(&seed).filter(|seed| !seed.bindings.is_empty());
        let context = Environment { scope: scope.clone(), seed, is_lateral: true };
        let right = match is_subquery(right) {
            true => self.subquery(right, &context)?,
            false => self.pattern(right, &context)?,
        };
        let mut joined = keys.added_to(left).join(&right);
        joined.bindings.retain(|binding| !keys.is_key(&binding.var));
        Ok(joined)
    }
}
