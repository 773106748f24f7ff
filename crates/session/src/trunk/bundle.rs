//! A work function, and which of its outputs each branch takes.

use super::TrunkBranch;
use crate::requests::RequestKey;
use eywa_model::{Batch, Expr, Function, Output, Plan, StreamWork};
use foldhash::HashMap;
use std::hash::BuildHasher;

/// The greatest [`weight`] of one work function's outputs, which is less than a source accepts.
pub(crate) const BUDGET: usize = 1 << 16;

pub(crate) fn weight(output: &Output) -> usize {
    let mut weight = 32 * (1 + output.scan_width());
    let mut add = |part: &Expr| match part {
        Expr::Call(Function::Matches(_) | Function::Replace(_), _) => weight += 1024,
        Expr::Call(Function::InSet(keys), _) => weight += keys.iter().len(),
        _ => weight += 1,
    };
    output.expressions().for_each(|expr| expr.walk(&mut add));
    weight + output.then.as_ref().map_or(0, Plan::size)
}

pub(super) struct Bundle {
    /// The work's `resume` is the cursor of the last batch.
    pub work: StreamWork,
    pub branches: Vec<TrunkBranch>,
}

impl Bundle {
    /// For each output, whether some branch takes it.
    pub fn taken(&self) -> Vec<bool> {
        let mut taken = vec![false; self.work.outputs.len()];
        let outputs = self.branches.iter().flat_map(|branch| &branch.outputs).flatten();
        outputs.for_each(|output| taken[*output] = true);
        taken
    }

    /// Takes out the outputs that no branch wants, and those that are there twice.
    pub fn trim(&mut self) {
        let (offered, mut places) = (std::mem::take(&mut self.work.outputs), HashMap::default());
        for output in self.branches.iter_mut().flat_map(|branch| &mut branch.outputs).flatten() {
            *output = *places.entry(&offered[*output]).or_insert_with(|| {
                self.work.outputs.push(offered[*output].clone());
                self.work.outputs.len() - 1
            });
        }
    }

    /// Gives each branch the batch, with its own outputs under its own numbers.
    pub fn share(&mut self, mut batch: Batch, give: &mut impl FnMut(RequestKey, Batch)) {
        self.work.resume = Some(batch.cursor);
        if let [only] = self.branches.as_mut_slice()
            && only.outputs.iter().copied().eq((0..self.work.outputs.len()).map(Some))
        {
            only.charge(&batch);
            return give(only.key, batch);
        }
        let rows: HashMap<_, _> = std::mem::take(&mut batch.outputs).into_iter().collect();
        for branch in &mut self.branches {
            let own = branch.outputs.iter().enumerate();
            let outputs =
                own.filter_map(|(own, output)| Some((own, rows.get(&(*output)?)?.clone())));
            let batch = Batch { outputs: outputs.collect(), ..batch.clone() };
            branch.charge(&batch);
            give(branch.key, batch);
        }
    }
}

/// Puts together the branches that read the same rows and have a scan in common.
pub(super) fn gather(new: Vec<Bundle>) -> Vec<Bundle> {
    let mut bundles = Vec::<(Bundle, usize)>::new();
    let mut by_rows = HashMap::<_, (HashMap<Output, usize>, HashMap<u64, usize>)>::default();
    for Bundle { mut work, mut branches } in new {
        let outputs = std::mem::take(&mut work.outputs);
        let (holders, scanners) = by_rows.entry(work.clone()).or_default();
        let added = |bundle: usize| -> usize {
            outputs.iter().filter(|output| holders.get(output) != Some(&bundle)).map(weight).sum()
        };
        let scan = |output: &Output| foldhash::fast::FixedState::default().hash_one(output.scan());
        let held = outputs.iter().filter_map(|output| holders.get(output));
        let scanned = outputs.iter().filter_map(|output| scanners.get(&scan(output)));
        let mut candidates = held.chain(scanned).copied();
        let index = candidates.find(|bundle| bundles[*bundle].1 + added(*bundle) <= BUDGET);
        let index = index.unwrap_or_else(|| {
            bundles.push((Bundle { work, branches: Vec::new() }, 0));
            bundles.len() - 1
        });
        let (bundle, spent) = &mut bundles[index];
        *spent += added(index);
        for output in branches.iter_mut().flat_map(|branch| &mut branch.outputs).flatten() {
            *output += bundle.work.outputs.len();
        }
        scanners.extend(outputs.iter().map(|output| (scan(output), index)));
        holders.extend(outputs.iter().map(|output| (output.clone(), index)));
        bundle.work.outputs.extend(outputs);
        bundle.branches.append(&mut branches);
    }
    bundles.into_iter().map(|(bundle, _)| bundle).collect()
}
