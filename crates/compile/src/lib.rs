//! Translates RSP-QL, through S2SML mappings, and OMQ into plans over rows.
//!
//! [`compile`] unfolds a query's patterns against the mappings, and settles which static answers
//! it needs. Once those are known, [`Compiled::split`] divides the rest into a work function for
//! each stream and the client's remainder.
//!
//! The folders follow a query: `translate` (with `unfold`) or `omq`, then `optimise`, then `split`.

mod algebra;
mod catalog;
mod explain;
mod needs;
mod omq;
mod ontology;
mod optimise;
mod partial;
mod relation;
mod split;
mod translate;
mod unfold;

pub use explain::{explain, explain_leaf};
pub use needs::needs;
pub use ontology::{Ontology, ontology_plan};
pub use split::{KnownRows, Pushdown};
pub use unfold::mapping_under;

use catalog::QueryCatalog;
use eywa_model::{Description, Diagnostic, Duration, Program, Result};
use eywa_syntax::StandingQuery;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default)]
pub struct CompileOptions {
    pub pushdown: Pushdown,
    /// The client merges the panes of OMQ entries, and runs what follows.
    pub without_stages: bool,
    /// Report both what comes and what goes.
    pub changes: bool,
    /// With `changes`, report a result only once it has been there for this long.
    pub lasting: Duration,
    /// Report before the windows are full.
    pub partial: bool,
    /// Queries share the answers of a graph that is read only once if this is equal. So one that
    /// is registered later gets the database as it is then.
    pub edition: u64,
}

pub struct Compiled {
    /// Its static parts are `Answer`s already, but its windows still hold whole rows, unless a
    /// source runs OMQ's operators on them.
    pub program: Program,
    /// The names of a SELECT's variables.
    pub variables: Vec<String>,
    pub warnings: Vec<Diagnostic>,
    /// Lines that say which inferred triples each pattern matches.
    inferences: Vec<String>,
    catalog: QueryCatalog,
    settings: CompileOptions,
}

/// `offered` must hold a description of everything that [`needs`] names, and `ontology` the
/// statements that [`ontology_plan`] gives.
pub fn compile(
    query: &StandingQuery,
    offered: &[Arc<Description>],
    ontology: &Arc<Ontology>,
    settings: CompileOptions,
) -> Result<Compiled> {
    let (translate::Translated { mut program, variables, warnings, inferences }, catalog) =
        match query {
            StandingQuery::RspQl(query) => {
                let mut catalog = QueryCatalog::new(query, offered, ontology.clone())?;
                (translate::translate(query, &mut catalog, settings)?, catalog)
            }
            StandingQuery::Omq(query) => omq::translate(query, offered, settings)?,
        };
    program.plan = optimise::optimise(&program.plan, &catalog);
    program.plan = split::place_static(&program.plan, &catalog, settings);
    Ok(Compiled { program, variables, warnings, inferences, catalog, settings })
}

impl Compiled {
    /// The program to run. `known` gives the rows of a plan over `Answer`s, so that the keys of a
    /// static join can filter a stream at its source.
    pub fn split(&self, known: &KnownRows<'_>) -> Program {
        split::split(&self.program, &self.catalog, self.settings, known)
    }

    /// The description of a stream or graph that the query reads.
    pub fn description(&self, iri: &str) -> Option<&Arc<Description>> {
        self.catalog.description(iri)
    }
}
