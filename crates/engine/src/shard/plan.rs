//! The part of a circuit that runs on workers.

use super::Route;
use crate::physical::{OperatorKind, Physical};
use eywa_model::{Iri, Op, Plan};
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

#[derive(Debug, Serialize, Deserialize)]
pub struct ShardedPlan {
    /// One that feeds another comes first.
    pub(crate) exchanges: Vec<Exchange>,
    /// The `Window` and `Answer` plans that the workers have to be fed.
    pub(crate) leaves: Vec<Plan>,
    /// The most bytes that each worker may hold for one exchange.
    pub(crate) memory_limit: u64,
    /// Plans take turns in which worker reads their first stream.
    first_reader: u16,
}

/// A place at which rows go to other workers, or to the client.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Exchange {
    pub origin: ExchangeOrigin,
    pub route: Route,
    /// The fragment that takes the rows. Windows are in fragment 1, and each exchange leads to a later one.
    pub depth: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum ExchangeOrigin {
    /// The rows of a stream for this `Window` plan.
    Stream(Plan),
    /// The changes of an operator, which is in the fragment of this depth.
    Operator(Physical, usize),
}

impl ShardedPlan {
    pub(crate) fn new(exchanges: Vec<Exchange>, memory_limit: usize) -> Self {
        static PLANS: AtomicU16 = AtomicU16::new(0);
        let (memory_limit, first_reader) = (memory_limit as u64, PLANS.fetch_add(1, Relaxed));
        let mut plan = Self { exchanges, leaves: Vec::new(), memory_limit, first_reader };
        plan.leaves = plan.leaves_behind(&vec![true; plan.exchanges.len()]);
        plan
    }

    /// How many fragments each shard has.
    pub fn depth(&self) -> usize {
        let depths = self.exchanges.iter().map(|exchange| match exchange.origin {
            ExchangeOrigin::Stream(_) => 1,
            ExchangeOrigin::Operator(_, depth) => depth,
        });
        depths.max().unwrap_or(1)
    }

    /// Which of so many workers takes the rows of a stream, and deals them out.
    pub fn reader_of(&self, stream: &Iri, workers: usize) -> usize {
        let streams = self.leaves.iter().filter_map(|leaf| match leaf.op() {
            Op::Window { stream, .. } => Some(stream),
            _ => None,
        });
        let earlier: foldhash::HashSet<_> = streams.take_while(|own| *own != stream).collect();
        (usize::from(self.first_reader) + earlier.len()) % workers
    }

    /// For each exchange, whether it is one of these or feeds one of them.
    pub(crate) fn upstream(&self, exchanges: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let mut is_upstream = vec![false; self.exchanges.len()];
        exchanges.into_iter().for_each(|exchange| is_upstream[exchange] = true);
        for (number, exchange) in self.exchanges.iter().enumerate().rev() {
            if let (ExchangeOrigin::Operator(root, _), true) =
                (&exchange.origin, is_upstream[number])
            {
                root.walk(&mut |node| {
                    node.kind.exchange().iter().for_each(|own| is_upstream[*own] = true)
                });
            }
        }
        is_upstream
    }

    /// The leaves that the chosen exchanges read themselves, each once.
    pub(crate) fn leaves_behind(&self, is_chosen: &[bool]) -> Vec<Plan> {
        let (mut leaves, mut seen) = (Vec::new(), foldhash::HashSet::default());
        let mut add = |leaf: &Plan| leaves.extend(seen.insert(leaf.clone()).then(|| leaf.clone()));
        for (exchange, _) in self.exchanges.iter().zip(is_chosen).filter(|(_, is)| **is) {
            match &exchange.origin {
                ExchangeOrigin::Stream(leaf) => add(leaf),
                ExchangeOrigin::Operator(root, _) => root.walk(&mut |node| match &node.kind {
                    OperatorKind::Static(leaf) if matches!(leaf.op(), Op::Answer { .. }) => {
                        add(leaf)
                    }
                    _ => {}
                }),
            }
        }
        leaves
    }
}
