//! Fetches the statements of a query's ontologies, which have to be known before it is compiled.

use crate::answers::{StaticAnswers, leaves_of};
use crate::requests::Requester;
use eywa_compile::{CompileOptions, Ontology, ontology_plan};
use eywa_model::{Description, Plan, Result};
use eywa_syntax::StandingQuery;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct QueryOntology {
    /// The static answers that hold its statements. The query is compiled anew when one changes.
    pub leaves: Vec<Plan>,
    pub statements: Arc<Ontology>,
}

impl QueryOntology {
    /// Asks for the statements, and reads them once all are there. Says whether they are.
    pub fn poll(
        &mut self,
        query: &StandingQuery,
        offered: &[Arc<Description>],
        settings: CompileOptions,
        answers: &mut StaticAnswers,
        requester: &mut Requester<'_>,
    ) -> Result<bool> {
        let Some(query) = query.rsp_ql().filter(|query| !query.ontologies.is_empty()) else {
            return Ok(true);
        };
        let plan = ontology_plan(query, offered, settings)?;
        self.leaves = leaves_of(&plan);
        if answers.poll(&self.leaves, requester).transpose()?.is_none() {
            return Ok(false);
        }
        let statements = Ontology::new(&answers.whole(&plan)?);
        self.statements =
            statements.map_err(|why| why.at(query.place_of(&query.ontologies[0])))?.into();
        Ok(true)
    }
}
