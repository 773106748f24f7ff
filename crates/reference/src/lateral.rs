//! LATERAL: its right side is answered once for each solution of its left, with that put in.

use crate::algebra::{in_scope, table};
use crate::dataset::to_ground_term;
use crate::rewrite::Rewriter;
use eywa_model::{Result, Value};
use eywa_syntax::parts;
use oxrdf::Variable;
use spargebra::algebra::GraphPattern;

impl Rewriter<'_> {
    /// Its solutions, as a table.
    pub fn lateral(
        &mut self,
        mut left: GraphPattern,
        right: &GraphPattern,
    ) -> Result<GraphPattern> {
        self.pattern(&mut left)?;
        let (outer, mut solutions) = (in_scope(&left), Vec::new());
        for row in self.ask(left, outer.clone())? {
            let bound = outer.iter().cloned().zip(row).filter(|(_, value)| value.is_bound());
            let (known, mut right) = (Vec::from_iter(bound), right.clone());
            put_in(&known, &mut right);
            let mut both =
                GraphPattern::Join { left: solution(&known).into(), right: right.into() };
            self.pattern(&mut both)?;
            let own = in_scope(&both);
            let rows = self.ask(both, own.clone())?.into_iter();
            solutions.extend(rows.map(|row| Vec::from_iter(own.iter().cloned().zip(row))));
        }
        let mut variables = outer;
        for variable in in_scope(right).iter().chain(solutions.iter().flatten().map(|(own, _)| own))
        {
            if !variables.contains(variable) {
                variables.push(variable.clone());
            }
        }
        let row = |solution: &Vec<(Variable, Value)>| {
            let value = |wanted| solution.iter().find(|(own, _)| own == wanted);
            variables.iter().map(|variable| to_ground_term(&value(variable)?.1)).collect()
        };
        let rows = solutions.iter().map(row).collect();
        Ok(table(variables, rows))
    }
}

fn solution(known: &[(Variable, Value)]) -> GraphPattern {
    let (variables, values) =
        known.iter().map(|(own, value)| (own.clone(), to_ground_term(value))).unzip();
    table(variables, vec![values])
}

/// Joins each pattern at the leaves with the known values. A subquery sees those that it selects.
fn put_in(known: &[(Variable, Value)], pattern: &mut GraphPattern) {
    let mut seen = known.to_vec();
    if let GraphPattern::Project { variables, .. } = pattern {
        seen.retain(|(own, _)| variables.contains(own));
    }
    match parts(pattern).0 {
        inputs if inputs.is_empty() => {
            *pattern = GraphPattern::Join {
                left: solution(known).into(),
                right: std::mem::take(pattern).into(),
            };
        }
        inputs => inputs.into_iter().for_each(|input| put_in(&seen, input)),
    }
}
