//! Settles whether a query runs on workers.

use super::Registered;
use eywa_compile::Compiled;
use eywa_engine::{QueryTerms, Workers, describe_parting};
use eywa_model::{Description, Pace, Program};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// The workers of a query. Queries run together only if theirs are the same.
#[derive(Clone)]
pub(crate) struct Team(pub Arc<dyn Workers>);

impl PartialEq for Team {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Team {}

impl Hash for Team {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).addr().hash(state);
    }
}

impl Registered {
    fn streams(&self) -> impl Iterator<Item = &Description> {
        self.offers.values().map(|offer| &*offer.description).filter(|own| own.pace().is_some())
    }

    /// Only a query over files, and with no store, needs no snapshot: a later run can read them again.
    pub(super) fn is_saved(&self) -> bool {
        self.options.key.is_some() || self.streams().any(|own| own.pace() != Some(Pace::Recorded))
    }

    /// `None` if it runs on the session's thread alone.
    pub(super) fn team(&self, program: &Program) -> Option<Team> {
        let is_fit = |workers: &Arc<dyn Workers>| {
            self.streams().any(|stream| workers.take(&stream.iri))
                && (program.plan.is_native() || !workers.are_remote())
                && !self.handover.is_heavy
        };
        self.options.workers.clone().filter(is_fit).map(Team)
    }

    /// What `explain` says of its workers, if it is given any.
    pub fn explain_workers(&self, compiled: &Compiled, program: &Program) -> Option<String> {
        let Team(workers) = self.team(program)?;
        let has_late_rows = self.streams().any(Description::can_be_late);
        let terms =
            QueryTerms { has_late_rows, is_saved: self.is_saved(), ..QueryTerms::default() };
        let leaf = |leaf: &_| eywa_compile::explain_leaf(compiled, leaf, self.query.prefixes());
        Some(match describe_parting(program, &terms, &leaf) {
            none if none.is_empty() => "\nNo part of it runs on the workers.\n".to_owned(),
            parts => {
                format!("\nOf the client's part, {} workers run this:\n{parts}", workers.count())
            }
        })
    }
}
