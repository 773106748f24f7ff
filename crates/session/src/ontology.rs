//! Fetches the statements of a query's ontologies, which have to be known before it is compiled.

use crate::answers::{StaticAnswers, leaves_of};
use crate::inquire::until_done;
use crate::launch::{Phase, RegisteredQuery};
use crate::options::Options;
use crate::requests::Requester;
use eywa_compile::{CompileOptions, Ontology, mapping_under, ontology_plan};
use eywa_model::{Description, Duration, Iri, Plan, Result, Sources};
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

/// The descriptions with the triples that follow from their mappings under some ontologies. They
/// are for showing to people: see [`mapping_under`].
pub fn under_ontologies(
    sources: &dyn Sources,
    descriptions: &[Arc<Description>],
    ontologies: &[Iri],
    wait: Duration,
) -> Result<Vec<Arc<Description>>> {
    let clauses: String = ontologies.iter().map(|iri| format!("FROM ONTOLOGY <{iri}> ")).collect();
    let query = StandingQuery::parse(&format!("ASK {clauses}{{}}"), "--ontology")?;
    let mut registered = RegisteredQuery::new(query, Options { wait, ..Options::default() }, 0);
    let ontology =
        until_done(sources, registered.lookup.deadline, |directory, answers, requester| {
            let prepared = registered.prepare(directory, answers, requester);
            let is_over = prepared.is_err() || matches!(registered.phase, Phase::Ready(..));
            is_over.then(|| prepared.map(|()| registered.ontology.statements.clone()))
        })?;
    let widened = |description: &Arc<Description>| {
        let mapping = mapping_under(description, &ontology)?;
        Ok(Arc::new(Description { mapping, ..Description::clone(description) }))
    };
    descriptions.iter().map(widened).collect()
}
