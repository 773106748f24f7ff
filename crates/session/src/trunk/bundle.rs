//! A work function, and which of its outputs each branch takes.

use crate::inbox::Ticket;
use eywa_model::{Batch, Expr, Function, Output, Pace, StreamWork, Time};
use foldhash::HashMap;

/// The [`weight`] of the outputs of one work function. It keeps within what a source accepts.
pub(crate) const BUDGET: usize = 1 << 16;

pub(crate) fn weight(output: &Output) -> usize {
    let mut weight = 32 * (1 + output.width());
    let mut add = |part: &Expr| match part {
        Expr::Call(Function::Matches(_) | Function::Replace(_), _) => weight += 1024,
        Expr::Call(Function::InSet(keys), _) => weight += keys.iter().len(),
        _ => weight += 1,
    };
    output.expressions().for_each(|expr| expr.walk(&mut add));
    weight
}

pub(super) struct Shoot {
    /// Its `resume` follows the batches.
    pub work: StreamWork,
    pub pace: Pace,
    pub branches: Vec<Branch>,
}

pub(super) struct Branch {
    pub ticket: Ticket,
    /// For each of its outputs that it has not given up, the trunk's.
    pub outputs: Vec<Option<usize>>,
    pub credit: i64,
    pub wake: Option<Time>,
    /// It wants every row from this position on. Earlier ones may have come before its time.
    pub wants_from: Option<u64>,
}

impl Shoot {
    /// To start again, a source replays its open panes. Only a file is sure to have their rows.
    pub fn can_restart(&self) -> bool {
        let is_file = matches!(self.pace, Pace::Recorded | Pace::Played);
        self.work
            .resume
            .is_none_or(|at| at.progress < Time::END && (is_file || at.replay == at.next))
    }

    /// Finding the cursor's place in a recorded file again is dear, and has to halve the work.
    pub fn gains_by_restart(&self) -> bool {
        let taken: foldhash::HashSet<_> =
            self.branches.iter().flat_map(|branch| &branch.outputs).flatten().collect();
        let idle = self.work.outputs.len() - taken.len();
        idle > 0 && (self.pace != Pace::Recorded || idle >= taken.len())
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
    pub fn share(&mut self, mut batch: Batch, give: &mut impl FnMut(Ticket, Batch)) {
        self.work.resume = Some(batch.cursor);
        for branch in &mut self.branches {
            branch.credit -= 1;
            branch.wake = branch.wake.filter(|wake| *wake >= batch.cursor.progress);
        }
        if let [only] = self.branches.as_slice()
            && only.outputs.iter().copied().eq((0..self.work.outputs.len()).map(Some))
        {
            return give(only.ticket, batch);
        }
        let rows: HashMap<_, _> = std::mem::take(&mut batch.outputs).into_iter().collect();
        for branch in &self.branches {
            let own = branch.outputs.iter().enumerate();
            let outputs =
                own.filter_map(|(own, output)| Some((own, rows.get(&(*output)?)?.clone())));
            give(branch.ticket, Batch { outputs: outputs.collect(), ..batch.clone() });
        }
    }
}

/// Puts together the branches that read the same rows and have an output in common.
pub(super) fn bundle(new: Vec<Shoot>) -> Vec<Shoot> {
    let mut bundles = Vec::<(Shoot, usize)>::new();
    let mut holders = HashMap::<_, HashMap<Output, usize>>::default();
    for Shoot { mut work, pace, mut branches } in new {
        let outputs = std::mem::take(&mut work.outputs);
        let holders = holders.entry(work.clone()).or_default();
        let added = |bundle: usize| -> usize {
            outputs.iter().filter(|output| holders.get(output) != Some(&bundle)).map(weight).sum()
        };
        let mut candidates = outputs.iter().filter_map(|output| holders.get(output).copied());
        let index = candidates.find(|bundle| bundles[*bundle].1 + added(*bundle) <= BUDGET);
        let index = index.unwrap_or_else(|| {
            bundles.push((Shoot { work, pace, branches: Vec::new() }, 0));
            bundles.len() - 1
        });
        let (shoot, spent) = &mut bundles[index];
        *spent += added(index);
        for output in branches.iter_mut().flat_map(|branch| &mut branch.outputs).flatten() {
            *output += shoot.work.outputs.len();
        }
        holders.extend(outputs.iter().map(|output| (output.clone(), index)));
        shoot.work.outputs.extend(outputs);
        shoot.branches.append(&mut branches);
    }
    bundles.into_iter().map(|(shoot, _)| shoot).collect()
}
