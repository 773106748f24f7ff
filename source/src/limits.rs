//! What a node's `[limits]` allow, and the count of the work functions that stand.

use bytesize::ByteSize;
use eywa_model::{Accepts, Diagnostic, Result};
use serde::Deserialize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// A work function may use its share of this much time at once, so that it answers promptly.
const BURST: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SourceLimits {
    operators: Vec<LimitedOperator>,
    work_functions: usize,
    memory: ByteSize,
    cpu: Option<CoreShare>,
    #[serde(skip)]
    standing: Arc<AtomicUsize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum LimitedOperator {
    Filters,
    Expressions,
    Aggregates,
    Joins,
}

/// A share of one core, above 0 and at most 1.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct CoreShare(f64);

/// What one work function may use.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    /// In bytes.
    pub memory: usize,
    pub cpu: Option<CoreShare>,
}

/// Keeps a work function to its share of a core, by making it rest.
pub(crate) struct CpuCap {
    share: Option<CoreShare>,
    /// When the time that it has used will have been its share.
    paid_at: Instant,
}

/// One of the node's places for a work function.
pub(crate) struct Permit(Arc<AtomicUsize>);

impl Default for SourceLimits {
    fn default() -> Self {
        use LimitedOperator::{Aggregates, Expressions, Filters, Joins};
        Self {
            operators: vec![Filters, Expressions, Aggregates, Joins],
            work_functions: 4096,
            memory: ByteSize::mb(256),
            cpu: None,
            standing: Arc::default(),
        }
    }
}

impl SourceLimits {
    pub fn accepts(&self) -> Accepts {
        let has = |operator| self.operators.contains(&operator);
        Accepts {
            filters: has(LimitedOperator::Filters),
            expressions: has(LimitedOperator::Expressions),
            aggregates: has(LimitedOperator::Aggregates),
            joins: has(LimitedOperator::Joins),
            places: eywa_model::HAS_PLACES,
            only: None,
        }
    }

    /// The work that stands keeps its places, and its allowance.
    pub fn change_to(&mut self, edited: &Self) {
        *self = Self { standing: self.standing.clone(), ..edited.clone() };
    }

    pub fn allowance(&self) -> Allowance {
        let memory = usize::try_from(self.memory.as_u64()).unwrap_or(usize::MAX);
        Allowance { memory, cpu: self.cpu }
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

impl TryFrom<f64> for CoreShare {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Self, Self::Error> {
        let is_share = (0.001..=1.0).contains(&share);
        is_share.then_some(Self(share)).ok_or("`cpu` is a share of one core, from 0.001 to 1")
    }
}

impl CpuCap {
    pub fn new(share: Option<CoreShare>) -> Self {
        Self { share, paid_at: eywa_clock::instant() }
    }

    pub fn charge(&mut self, used: Duration) {
        if let Some(CoreShare(share)) = self.share {
            self.paid_at = self.paid_at.max(eywa_clock::instant()) + used.div_f64(share);
        }
    }

    pub fn rests_until(&self) -> Option<Instant> {
        self.share?;
        self.paid_at.checked_sub(BURST).filter(|until| *until > eywa_clock::instant())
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
