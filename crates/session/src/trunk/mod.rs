//! Receives a stream once for several runs.
//!
//! Runs on different sets of streams cannot be one, since each waits for its own streams. But the
//! work functions that they open together, and that have an output in common, go to the source as
//! one *trunk*, and each run is a *branch* of it. A trunk goes at the pace of its fastest branch.
//! One that falls far behind is cut off, and goes on by itself from the same cursor.

mod branch;
mod bundle;
mod handle;

pub(crate) use bundle::{BUDGET, weight};
pub(crate) use handle::BranchHandle;

use crate::requests::{Delivery, OpenRequest, ReplySender, RequestKey};
use branch::TrunkBranch;
use bundle::{Bundle, gather};
use eywa_model::{Reply, Request, Sources, StreamWork, Time};
use foldhash::HashMap;
use handle::BranchCommand;
use std::sync::mpsc::{self, Receiver, Sender};

pub(crate) struct Trunks {
    trunks: HashMap<RequestKey, Trunk>,
    /// The trunk of each branch.
    trunk_of: HashMap<RequestKey, RequestKey>,
    /// The branches that have no trunk yet.
    new: Vec<Bundle>,
    sender: Sender<(RequestKey, BranchCommand)>,
    commands: Receiver<(RequestKey, BranchCommand)>,
}

struct Trunk {
    request: OpenRequest,
    bundle: Bundle,
    /// For each output, whether the source still sends it.
    sent: Vec<bool>,
    /// The credit that the source has.
    granted: u32,
    asked: Option<Time>,
    /// A branch has ended or given up an output, so some outputs may be unused.
    has_shrunk: bool,
}

impl Trunks {
    pub fn new() -> Self {
        let (sender, commands) = mpsc::channel();
        Self {
            trunks: HashMap::default(),
            trunk_of: HashMap::default(),
            new: Vec::new(),
            sender,
            commands,
        }
    }

    /// The work starts with the next [`flush`](Self::flush).
    pub fn branch(&mut self, key: RequestKey, work: StreamWork) -> BranchHandle {
        let branches = vec![TrunkBranch::new(key, work.outputs.len())];
        self.new.push(Bundle { work, branches });
        BranchHandle { key, sender: self.sender.clone() }
    }

    /// Opens the new work, and passes on what runs have asked since the last time.
    pub fn flush(&mut self, sources: &dyn Sources, reply_sender: &mut ReplySender) {
        // Old work ends first, so that a source at its limit has room for what takes its place.
        let (old, new) =
            self.commands.try_iter().partition(|(key, _)| self.trunk_of.contains_key(key));
        self.apply(old);
        for bundle in gather(std::mem::take(&mut self.new)) {
            self.open(bundle, sources, reply_sender);
        }
        self.apply(new);
    }

    fn apply(&mut self, commands: Vec<(RequestKey, BranchCommand)>) {
        let mut touched = Vec::new();
        for (key, command) in commands {
            let Some(trunk) = self.trunk_of.get(&key).and_then(|home| self.trunks.get_mut(home))
            else {
                continue;
            };
            let branches = &mut trunk.bundle.branches;
            let Some(index) = branches.iter().position(|branch| branch.key == key) else {
                continue;
            };
            touched.push(trunk.request.key);
            trunk.has_shrunk |= matches!(command, BranchCommand::GiveUp(_) | BranchCommand::Drop);
            match command {
                BranchCommand::Credit(replies) => branches[index].grant(replies),
                BranchCommand::Wake(time) => branches[index].wake = Some(time),
                BranchCommand::GiveUp(output) => branches[index].outputs[output] = None,
                BranchCommand::Drop => {
                    branches.swap_remove(index);
                    self.trunk_of.remove(&key);
                }
            }
        }
        touched.dedup();
        touched.into_iter().for_each(|key| self.update(key));
    }

    /// Opens a trunk with those outputs that the branches take.
    fn open(&mut self, mut bundle: Bundle, sources: &dyn Sources, reply_sender: &mut ReplySender) {
        bundle.trim();
        let request = reply_sender.open(sources, Request::Stream(bundle.work.clone()));
        self.trunk_of.extend(bundle.branches.iter().map(|branch| (branch.key, request.key)));

        let sent = vec![true; bundle.work.outputs.len()];
        let mut trunk = Trunk { request, bundle, sent, granted: 0, asked: None, has_shrunk: false };
        trunk.prompt();
        self.trunks.insert(trunk.request.key, trunk);
    }

    /// Brings the source up to date with what the trunk's branches want.
    fn update(&mut self, key: RequestKey) {
        match self.trunks.get_mut(&key) {
            Some(trunk) if !trunk.bundle.branches.is_empty() => trunk.prompt(),
            _ => drop(self.trunks.remove(&key)),
        }
    }

    /// Adds a reply to `out`. A reply to a trunk is added once for each of its branches.
    pub fn distribute(
        &mut self,
        delivery: Delivery,
        sources: &dyn Sources,
        reply_sender: &mut ReplySender,
        out: &mut Vec<Delivery>,
    ) {
        let Some(trunk) = self.trunks.get_mut(&delivery.key) else { return out.push(delivery) };
        let Delivery { key, reply, arrived } = delivery;
        let bundle = &mut trunk.bundle;
        let is_shared = bundle.branches.len() > 1;
        let cut: Vec<_> = match reply {
            Reply::Batch(batch) => {
                trunk.granted = trunk.granted.saturating_sub(1);
                let may_cut = is_shared && batch.cursor.progress < Time::END;
                bundle.share(batch, &mut |key, batch| {
                    out.push(Delivery { key, reply: Reply::Batch(batch), arrived })
                });
                bundle
                    .branches
                    .extract_if(.., |branch| may_cut && branch.is_too_far_behind())
                    .collect()
            }
            // The cause may lie in one branch's outputs.
            Reply::Refused(_) | Reply::Failed(_) if is_shared => {
                std::mem::take(&mut bundle.branches)
            }
            reply => {
                trunk.asked = None;
                let copy = |branch: &TrunkBranch| Delivery {
                    key: branch.key,
                    reply: reply.clone(),
                    arrived,
                };
                return out.extend(bundle.branches.iter().map(copy));
            }
        };
        if !cut.is_empty() {
            trunk.has_shrunk = true;
            let work = bundle.work.clone();
            for branch in cut {
                let alone = Bundle { work: work.clone(), branches: vec![branch] };
                self.open(alone, sources, reply_sender);
            }
        }
        self.update(key);
    }
}

impl Trunk {
    fn prompt(&mut self) {
        if std::mem::take(&mut self.has_shrunk) {
            let taken = self.bundle.taken();
            let idle: Vec<_> =
                (0..taken.len()).filter(|at| self.sent[*at] && !taken[*at]).collect();
            if !idle.is_empty() {
                self.request.subscription.give_up(idle);
            }
            self.sent = taken;
        }
        let branches = &self.bundle.branches;
        let credit = branches.iter().map(|branch| branch.credit).max().unwrap_or(0);
        if credit > self.granted {
            self.request.subscription.credit(credit - self.granted);
            self.granted = credit;
        }
        let wake = branches.iter().filter_map(|branch| branch.wake).min();
        if let Some(time) = wake.filter(|_| wake != self.asked) {
            self.request.subscription.wake_at(time);
        }
        self.asked = wake;
    }
}
