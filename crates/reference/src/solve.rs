//! Asks Oxigraph for the solutions of a SELECT, then orders and cuts them by term order.

use crate::algebra::in_scope;
use crate::dataset::to_value;
use crate::rewrite::Rewriter;
use eywa_model::{Diagnostic, Result, Value};
use foldhash::HashSet;
use oxrdf::Variable;
use spareval::QueryResults;
use spargebra::algebra::{GraphPattern, OrderExpression};

pub struct Solutions {
    pub variables: Vec<Variable>,
    pub rows: Vec<Vec<Value>>,
}

/// A SELECT's clauses.
#[derive(Default)]
pub struct SelectClauses {
    pub slice: Option<(usize, Option<usize>)>,
    pub distinct: bool,
    pub variables: Vec<Variable>,
    order: Vec<OrderExpression>,
    pub pattern: GraphPattern,
}

impl SelectClauses {
    /// Peels off the modifiers in the order in which the parser puts them on.
    pub fn of(mut pattern: GraphPattern) -> Self {
        let mut select = Self::default();
        if let GraphPattern::Slice { inner, start, length } = pattern {
            (select.slice, pattern) = (Some((start, length)), *inner);
        }
        if let GraphPattern::Distinct { inner } | GraphPattern::Reduced { inner } = pattern {
            (select.distinct, pattern) = (true, *inner);
        }
        if let GraphPattern::Project { inner, variables } = pattern {
            (select.variables, pattern) = (variables, *inner);
        }
        if let GraphPattern::OrderBy { inner, expression } = pattern {
            (select.order, pattern) = (expression, *inner);
        }
        Self { pattern, ..select }
    }
}

impl Rewriter<'_> {
    /// With `unprojected`, the pattern's other variables follow the selected ones.
    pub fn solve(&mut self, select: GraphPattern, unprojected: bool) -> Result<Solutions> {
        let SelectClauses { slice, distinct, mut variables, order, mut pattern } =
            SelectClauses::of(select);
        let around = std::mem::take(&mut self.open_exists);
        self.pattern(&mut pattern)?;
        self.open_exists = around;
        if unprojected {
            let others = in_scope(&pattern).into_iter().filter(|other| !variables.contains(other));
            variables.extend(Vec::from_iter(others));
        }
        let (mut columns, mut descending) = (variables.clone(), Vec::new());
        for key in order {
            descending.push(matches!(key, OrderExpression::Desc(_)));
            let (OrderExpression::Asc(mut expression) | OrderExpression::Desc(mut expression)) =
                key;
            self.expression(&mut expression)?;
            let variable = self.hidden_variable();
            columns.push(variable.clone());
            pattern = GraphPattern::Extend { inner: pattern.into(), variable, expression };
        }
        let (width, mut rows) = (variables.len(), self.ask(pattern, columns)?);
        if slice.is_some() || !descending.is_empty() {
            for key in rows.iter_mut().flat_map(|row| &mut row[width..]) {
                *key = std::mem::take(key).sort_key();
            }
            rows.sort_by(|a, b| {
                let keys = a[width..].iter().zip(&b[width..]).zip(&descending);
                let mut keys = keys.map(|((a, b), down)| if *down { b.cmp(a) } else { a.cmp(b) });
                keys.find(|order| order.is_ne()).unwrap_or_else(|| a.cmp(b))
            });
            rows.iter_mut().for_each(|row| row.truncate(width));
        }
        if distinct {
            let mut seen = HashSet::default();
            rows.retain(|row| seen.insert(row.clone()));
        }
        let (offset, limit) = slice.unwrap_or_default();
        let rows = rows.into_iter().skip(offset).take(limit.unwrap_or(usize::MAX)).collect();
        Ok(Solutions { variables, rows })
    }

    pub fn ask(
        &self,
        mut pattern: GraphPattern,
        variables: Vec<Variable>,
    ) -> Result<Vec<Vec<Value>>> {
        if let Some(name) = &self.active {
            pattern = GraphPattern::Graph { name: name.clone().into(), inner: pattern.into() };
        }
        let query = spargebra::Query::Select {
            dataset: None,
            pattern: GraphPattern::Project { inner: pattern.into(), variables: variables.clone() },
            base_iri: self.dataset.query.sparql.base_iri().cloned(),
        };
        let failed = |error| Diagnostic::new(format!("the reference evaluator failed: {error}"));
        let results = self.evaluator.prepare(&query).execute(self.dataset).map_err(failed)?;
        let QueryResults::Solutions(solutions) = results else { return Ok(Vec::new()) };
        solutions
            .map(|solution| {
                let solution = solution.map_err(failed)?;
                Ok(variables.iter().map(|name| solution.get(name).map(to_value).into()).collect())
            })
            .collect()
    }
}
