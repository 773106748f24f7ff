//! What a node's `[limits]` allow, and the count of the work functions that stand.

use bytesize::ByteSize;
use eywa_model::{Accepts, Diagnostic, Result};
use serde::Deserialize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    operators: Vec<Operator>,
    work_functions: usize,
    memory: ByteSize,
    #[serde(skip)]
    standing: Arc<AtomicUsize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Operator {
    Filters,
    Expressions,
    Aggregates,
    Joins,
}

/// One of the node's places for a work function.
pub(crate) struct Permit(Arc<AtomicUsize>);

impl Default for Limits {
    fn default() -> Self {
        use Operator::{Aggregates, Expressions, Filters, Joins};
        Self {
            operators: vec![Filters, Expressions, Aggregates, Joins],
            work_functions: 4096,
            memory: ByteSize::mb(256),
            standing: Arc::default(),
        }
    }
}

impl Limits {
    pub fn accepts(&self) -> Accepts {
        let has = |operator| self.operators.contains(&operator);
        Accepts {
            filters: has(Operator::Filters),
            expressions: has(Operator::Expressions),
            aggregates: has(Operator::Aggregates),
            joins: has(Operator::Joins),
            places: eywa_model::HAS_PLACES,
            only: None,
        }
    }

    /// The bytes that one work function may hold.
    pub fn memory(&self) -> usize {
        usize::try_from(self.memory.as_u64()).unwrap_or(usize::MAX)
    }

    pub fn standing(&self) -> usize {
        self.standing.load(Ordering::Relaxed)
    }

    /// A place at the source called `source`, for work over the stream or graph `iri`.
    pub fn permit(&self, source: &str, iri: &str) -> Result<Permit> {
        let limit = self.work_functions;
        let take = |standing| (standing < limit).then_some(standing + 1);
        match self.standing.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take) {
            Ok(_) => Ok(Permit(self.standing.clone())),
            Err(_) => Err(Diagnostic::new(format!(
                "the source `{source}` cannot take on <{iri}>: it is at its limit of {limit} work functions"
            ))
            .help("stop another query, or raise `work_functions` in the source's [limits]")),
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

pub(crate) fn out_of_memory(limit: usize) -> Diagnostic {
    let limit = ByteSize(limit as u64).display().si();
    Diagnostic::new(format!("the work function needs more than the {limit} that its source allows"))
        .help("group by fewer values, or raise `memory` in the source's [limits]")
}
