//! One run's share of a trunk.

use crate::requests::RequestKey;
use eywa_model::{Batch, Time};
use std::collections::VecDeque;

/// The bytes that a branch may get beyond its credit. A work function of its own would buffer
/// as much, on the way and at the source, so sharing never makes a branch fall behind sooner.
const SLACK: usize = 2_500_000;

pub(super) struct TrunkBranch {
    pub key: RequestKey,
    /// For each output of the branch, its number in the trunk. `None` if it has been given up.
    pub outputs: Vec<Option<usize>>,
    pub credit: u32,
    pub wake: Option<Time>,
    /// The bytes of each batch that it got without credit, and their sum.
    debts: VecDeque<usize>,
    debt: usize,
}

impl TrunkBranch {
    pub fn new(key: RequestKey, outputs: usize) -> Self {
        let (credit, wake, debts, debt) = Default::default();
        let outputs = (0..outputs).map(Some).collect();
        Self { key, outputs, credit, wake, debts, debt }
    }

    pub fn grant(&mut self, batches: u32) {
        let paid = self.debts.len().min(batches as usize);
        self.debt -= self.debts.drain(..paid).sum::<usize>();
        self.credit += batches - paid as u32;
    }

    /// Takes note of a batch that it gets.
    pub fn charge(&mut self, batch: &Batch) {
        self.wake.take_if(|wake| *wake < batch.cursor.progress);
        if let Some(left) = self.credit.checked_sub(1) {
            self.credit = left;
        } else {
            // A run keeps the progress of each batch, and this the size.
            let bytes = batch.memory() + size_of::<(Time, usize)>();
            self.debts.push_back(bytes);
            self.debt += bytes;
        }
    }

    pub fn is_too_far_behind(&self) -> bool {
        self.debt > SLACK
    }
}
