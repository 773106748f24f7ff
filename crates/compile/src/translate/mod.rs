//! Translates SPARQL's algebra into relations over rows.

mod exists;
mod group;
mod lateral;
mod mistakes;
mod path;
mod pattern;
mod rows;
mod select;
mod types;
mod warnings;

use crate::CompileOptions;
use crate::catalog::{ActiveGraph, QueryCatalog};
use crate::relation::{Relation, Var};
use crate::unfold::Unfolder;
use eywa_model::{Diagnostic, Place, Program, Result};
use eywa_syntax::Query;
use spargebra::algebra::GraphPattern;

pub(crate) struct Translated {
    pub program: Program,
    pub variables: Vec<String>,
    pub warnings: Vec<Diagnostic>,
    pub inferences: Vec<String>,
}

pub(crate) fn translate(
    query: &Query,
    catalog: &mut QueryCatalog,
    settings: CompileOptions,
) -> Result<Translated> {
    let in_file = |error: Diagnostic| match error.place {
        Some(_) => error,
        None => error.at(Place::new(&query.file, 0, 0)),
    };
    let resolved = rows::resolve(query, catalog).map_err(in_file)?;
    let catalog = &*catalog;
    let mut translator = Translator {
        query,
        root: resolved.as_ref().unwrap_or(query.pattern()),
        catalog,
        unfolder: Unfolder::new(catalog),
        observed: warnings::Observed::default(),
        needs_full_windows: false,
        own_variables: 0,
    };
    let (program, variables) = translator.program(settings).map_err(in_file)?;
    let inferences =
        translator.unfolder.inferences(&query.prefixes, |slots| warnings::show(slots, query));
    Ok(Translated {
        program,
        variables,
        warnings: translator.observed.warnings(query, catalog),
        inferences,
    })
}

struct Translator<'a> {
    query: &'a Query,
    /// The query's pattern, in which TIME and its like have been replaced.
    root: &'a GraphPattern,
    catalog: &'a QueryCatalog,
    unfolder: Unfolder<'a>,
    observed: warnings::Observed,
    needs_full_windows: bool,
    own_variables: usize,
}

/// Where a pattern stands.
#[derive(Clone)]
struct Environment<'a> {
    scope: ActiveGraph,
    /// Within an EXISTS or a LATERAL: the outer solutions, which every relation there extends.
    seed: Option<&'a Relation>,
    /// A subquery sees the seed too.
    is_lateral: bool,
}

impl Environment<'_> {
    fn within(&self, scope: ActiveGraph) -> Self {
        Self { scope, ..*self }
    }

    /// The same place, for a pattern that sees no outer solution.
    fn alone(&self) -> Environment<'static> {
        Environment { scope: self.scope.clone(), seed: None, is_lateral: false }
    }

    /// For a relation that was made without regard to the seed.
    fn seeded(&self, relation: Relation) -> Relation {
        match self.seed {
            Some(seed) => seed.join(&relation),
            None => relation,
        }
    }
}

impl Translator<'_> {
    /// A variable that the query does not have.
    fn own_variable(&mut self) -> Var {
        self.own_variables += 1;
        format!("#{}", self.own_variables)
    }

    fn type_check<'c>(&'c mut self, relation: &'c Relation) -> types::TypeCheck<'c> {
        types::TypeCheck::new(self.query, self.catalog, relation, &mut self.observed.ill_typed)
    }

    /// Notes that an aggregate or a negation looks at `relation`.
    fn needs_all_of(&mut self, relation: &Relation) {
        self.needs_full_windows |=
            relation.plan.any(&|op| matches!(op, eywa_model::Op::Window { .. }));
    }
}

/// Whether the query could name the variable, as opposed to a blank node or one of the compiler's.
fn is_named(var: &str) -> bool {
    !var.starts_with('#') && !var.starts_with("_:")
}
