//! Translates SPARQL's algebra into relations over rows.

mod exists;
mod group;
mod path;
mod pattern;
mod select;
mod warnings;

use crate::CompileOptions;
use crate::catalog::{ActiveGraph, QueryCatalog};
use crate::relation::{Relation, Var};
use crate::unfold::Unfolder;
use eywa_model::{Diagnostic, Place, Program, Result};
use eywa_syntax::Query;

pub(crate) struct Translated {
    pub program: Program,
    pub variables: Vec<String>,
    pub warnings: Vec<Diagnostic>,
    pub inferences: Vec<String>,
}

pub(crate) fn translate(
    query: &Query,
    catalog: &QueryCatalog,
    settings: CompileOptions,
) -> Result<Translated> {
    let mut translator = Translator {
        query,
        catalog,
        unfolder: Unfolder::new(catalog),
        observed: warnings::Observed::default(),
        needs_full_windows: false,
        own_variables: 0,
    };
    let (program, variables) = translator.program(settings).map_err(|error| match error.place {
        Some(_) => error,
        None => error.at(Place::new(&query.file, 0, 0)),
    })?;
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
    /// Within an EXISTS: the outer solutions, which every relation there extends.
    seed: Option<&'a Relation>,
}

impl Environment<'_> {
    fn within(&self, scope: ActiveGraph) -> Self {
        Self { scope, seed: self.seed }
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
