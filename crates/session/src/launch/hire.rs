//! Settles whether a query runs on workers.

use super::Registered;
use eywa_compile::Compiled;
use eywa_engine::{QueryTerms, Workers, describe_parting};
use eywa_model::{Description, Pace, Program};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// The workers of a query, and what they may hold.
#[derive(Clone)]
pub(crate) struct Team {
    pub workers: Arc<dyn Workers>,
    /// See [`Hiring::parts_memory`](eywa_engine::Hiring::parts_memory). Only a query over files needs
    /// no snapshot, since a later run can read them again.
    pub parts_memory: bool,
}

impl PartialEq for Team {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.workers, &other.workers) && self.parts_memory == other.parts_memory
    }
}

impl Eq for Team {}

impl Hash for Team {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.parts_memory.hash(state);
    }
}

impl Registered {
    fn streams(&self) -> impl Iterator<Item = &Description> {
        self.offers.values().map(|offer| &*offer.description).filter(|own| own.pace().is_some())
    }

    /// `None` if it runs on the session's thread alone.
    pub(super) fn team(&self, program: &Program) -> Option<Team> {
        let workers = self.options.workers.clone().filter(|workers| {
            self.streams().any(|stream| workers.take(&stream.iri))
                && (program.plan.is_native() || !workers.are_remote())
                && !self.handover.is_heavy
        })?;
        let is_file = |own: &Description| matches!(own.pace(), Some(Pace::Recorded | Pace::Played));
        Some(Team {
            workers,
            parts_memory: self.options.key.is_none() && self.streams().all(is_file),
        })
    }

    /// What `explain` says of its workers, if it is given any.
    pub fn explain_workers(&self, compiled: &Compiled, program: &Program) -> Option<String> {
        let Team { workers, parts_memory } = self.team(program)?;
        let has_late_rows = self.streams().any(Description::can_be_late);
        let terms = QueryTerms { has_late_rows, ..QueryTerms::default() };
        let leaf = |leaf: &_| eywa_compile::explain_leaf(compiled, leaf, self.query.prefixes());
        Some(match describe_parting(program, &terms, parts_memory, &leaf) {
            none if none.is_empty() => "\nNo part of it runs on the workers.\n".to_owned(),
            parts => {
                format!("\nOf the client's part, {} workers run this:\n{parts}", workers.count())
            }
        })
    }
}
