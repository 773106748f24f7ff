//! Settles whether a query runs on workers.

use super::RegisteredQuery;
use eywa_compile::Compiled;
use eywa_engine::{QueryTerms, Workers, describe_parting};
use eywa_model::{Description, Duration, Offering, Op, Pace, Program};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// The workers of a query. Queries run together only if theirs are the same.
#[derive(Clone)]
pub(crate) struct QueryWorkers(pub Arc<dyn Workers>);

impl PartialEq for QueryWorkers {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for QueryWorkers {}

impl Hash for QueryWorkers {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).addr().hash(state);
    }
}

impl RegisteredQuery {
    fn streams(&self) -> impl Iterator<Item = &Description> {
        self.offers.values().map(|offer| &*offer.description).filter(|own| own.pace().is_some())
    }

    /// Only a query over files, and with no store, needs no snapshot: a later run can read them again.
    pub(super) fn is_saved(&self) -> bool {
        self.options.key.is_some() || self.streams().any(|own| own.pace() != Some(Pace::Recorded))
    }

    /// `None` if it runs on the session's thread alone.
    pub(super) fn hired_workers(&self, program: &Program) -> Option<QueryWorkers> {
        let is_fit = |workers: &Arc<dyn Workers>| {
            self.streams().any(|stream| workers.take(&stream.iri))
                && (program.plan.is_native() || !workers.are_remote())
                && !self.handover.is_heavy
                && !self.shows_when_graphs_change(program)
        };
        self.options.workers.clone().filter(is_fit).map(QueryWorkers)
    }

    /// A worker takes a graph's change at once, and one thread at the query's next instant. The results
    /// are then the same, but not what has passed through them, or for how long.
    fn shows_when_graphs_change(&self, program: &Program) -> bool {
        let may_change = |offer: &Description| {
            matches!(offer.offering, Offering::Graph { may_change: true, .. })
        };
        self.streams().any(|stream| stream.pace() != Some(Pace::Recorded))
            && self.offers.values().any(|offer| may_change(&offer.description))
            && program.plan.any(&|op| matches!(op, Op::Answer { .. }))
            && (program.shows.ignores_removals()
                || program.lasting > Duration::ZERO
                || program.is_volatile())
    }

    /// What `explain` says of its workers, if it is given any.
    pub fn explain_workers(&self, compiled: &Compiled, program: &Program) -> Option<String> {
        let QueryWorkers(workers) = self.hired_workers(program)?;
        let has_late_rows = self.streams().any(Description::can_be_late);
        let terms =
            QueryTerms { has_late_rows, is_saved: self.is_saved(), ..QueryTerms::default() };
        let leaf = |leaf: &_| eywa_compile::explain_leaf(compiled, leaf, self.query.prefixes());
        Some(match describe_parting(program, &terms, &leaf) {
            none if none.is_empty() => "\nNo part of it runs on the workers.\n".to_owned(),
            parts => {
                format!(
                    "\nOf the client's part, each worker (of {}) runs this:\n{parts}",
                    workers.count()
                )
            }
        })
    }
}
