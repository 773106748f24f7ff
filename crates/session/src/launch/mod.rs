//! Takes a registered query from its text to a place in a run.

mod enter;
mod handover;
mod hire;
mod start;

pub(crate) use enter::{RegistrationTime, RunInput};
pub(crate) use handover::Handover;
pub(crate) use start::{Launchpad, start_runs};

use crate::answers::{StaticAnswers, leaves_of};
use crate::directory::Directory;
use crate::lookup::{Lookup, QueryOffers};
use crate::ontology::QueryOntology;
use crate::options::Options;
use crate::requests::Requester;
use eywa_compile::{CompileOptions, Compiled};
use eywa_model::{Changes, Description, Diagnostic, Op, Place, Plan, Result};
use eywa_syntax::StandingQuery;
use std::sync::Arc;
use std::time::Instant;

pub(crate) struct RegisteredQuery {
    pub query: StandingQuery,
    pub options: Options,
    pub lookup: Lookup,
    pub phase: Phase,
    pub offers: QueryOffers,
    pub ontology: QueryOntology,
    /// The static answers that it uses.
    pub answers: Vec<Plan>,
    /// The query's plan, if it filters a stream by a graph's keys and so depends on the graph's rows.
    pub keyed_plan: Option<Plan>,
    /// What an earlier run of it leaves to the next.
    pub handover: Handover,
    /// The last warning that it has given of two sources that offer one IRI.
    pub warned: Option<String>,
    /// Since when it has waited for a stream, and whether a report has said so.
    pub waiting: Option<(Instant, bool)>,
    /// See [`CompileOptions::edition`].
    edition: u64,
}

pub(crate) enum Phase {
    Finding,
    /// It waits for the statements of its ontologies.
    Reasoning,
    Loading(Box<Compiled>),
    /// Since when it has waited only for the queries that were registered with it.
    Ready(Box<Compiled>, Instant),
    Running,
    /// Its work failed at this moment. It asks for offers anew, since an edit may have been the cause.
    Failing(Diagnostic, Instant),
}

impl RegisteredQuery {
    pub fn new(query: StandingQuery, mut options: Options, edition: u64) -> Self {
        Self {
            lookup: Lookup::new(&query, options.wait),
            phase: Phase::Finding,
            offers: QueryOffers::new(),
            ontology: QueryOntology::default(),
            answers: Vec::new(),
            keyed_plan: None,
            handover: Handover::new(&mut options),
            warned: None,
            waiting: None,
            edition,
            query,
            options,
        }
    }

    /// Moves on through the phases before `Ready`, as far as replies allow.
    pub fn prepare(
        &mut self,
        directory: &mut Directory,
        answers: &mut StaticAnswers,
        requester: &mut Requester<'_>,
    ) -> Result<()> {
        if let Phase::Failing(why, since) = &self.phase {
            let needs = self.lookup.needs.iter();
            let open = needs.filter(|need| !directory.ask(need, *since, requester).is_answered());
            return if open.count() > 0 { Ok(()) } else { Err(why.clone()) };
        }
        if let Phase::Finding = self.phase {
            if self
                .options
                .max_wait
                .is_some_and(|wait| eywa_clock::since(self.lookup.began) >= wait.to_std())
            {
                self.lookup.stand_in(std::mem::take(&mut self.handover.stand_ins));
            }
            let Some(offers) = self.lookup.poll(&self.query, directory, requester) else {
                return Ok(());
            };
            self.offers = offers?;
            self.phase = Phase::Reasoning;
        }
        if let Phase::Reasoning = self.phase {
            let (offered, settings) = self.compile_inputs();
            let is_known = self.ontology.poll(&self.query, &offered, settings, answers, requester);
            self.answers.extend(Vec::from_iter(
                self.ontology.leaves.iter().filter(|leaf| !self.answers.contains(leaf)).cloned(),
            ));
            if !is_known? {
                return Ok(());
            }
            self.phase = Phase::Loading(self.compile()?.into());
        }
        self.phase = match std::mem::replace(&mut self.phase, Phase::Running) {
            Phase::Loading(compiled) => {
                let leaves = leaves_of(&compiled.program.plan);
                let loaded = answers.poll(&leaves, requester).transpose()?;
                self.answers = leaves
                    .iter()
                    .chain(&self.ontology.leaves)
                    .map(|leaf| answers.shared(leaf))
                    .collect();
                if loaded.is_some() {
                    Phase::Ready(compiled, eywa_clock::instant())
                } else {
                    Phase::Loading(compiled)
                }
            }
            phase => phase,
        };
        Ok(())
    }

    pub fn compile(&self) -> Result<Compiled> {
        let (offered, settings) = self.compile_inputs();
        eywa_compile::compile(&self.query, &offered, &self.ontology.statements, settings)
    }

    fn compile_inputs(&self) -> (Vec<Arc<Description>>, CompileOptions) {
        let offered: Vec<_> = self.offers.values().map(|offer| offer.description.clone()).collect();
        let Options { pushdown, changes, lasting, partial, .. } = self.options;
        let (edition, without_stages) = (self.edition, self.handover.without_stages);
        let settings =
            CompileOptions { pushdown, without_stages, changes, lasting, partial, edition };
        (offered, settings)
    }

    /// The compiler's warnings, and one for each graph whose patterns find nothing.
    pub fn warnings(&self, compiled: &Compiled, answers: &StaticAnswers) -> Vec<Diagnostic> {
        let mut warnings = compiled.warnings.clone();
        // Where windows are in the default graph, their patterns are tried on its graphs too.
        if self.query.rsp_ql().is_some_and(|query| query.has_default_window()) {
            return warnings;
        }
        for leaf in
            self.answers.iter().filter(|leaf| answers.contents(leaf).is_some_and(Changes::is_empty))
        {
            let Op::Answer { graph, .. } = leaf.op() else { continue };
            if self.ontology.leaves.contains(leaf) {
                continue;
            }
            let warning = Diagnostic::new(format!("patterns over the graph <{graph}> match nothing in it"))
                .at(Place::new(self.query.file(), 0, 0))
                .help("check their spelling, and that those meant for a stream stand inside WINDOW; `eywa explain` shows them");
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        warnings
    }
}
