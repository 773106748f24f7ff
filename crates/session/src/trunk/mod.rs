//! Receives a stream once for several runs.
//!
//! Runs on different sets of streams cannot be one, since each waits for its own streams. But the
//! work functions that they open together, and that have an output in common, go to the source as
//! one *trunk*, and each run is a *branch* of it. A trunk goes at the pace of its fastest branch.
//! One that falls behind is cut off, and goes on by itself from the same cursor.

use crate::inbox::{Letter, Line, Mailbox, Ticket};
use eywa_model::{Batch, Expr, Function, Output, Reply, Request, Sources, StreamWork};
use eywa_model::{Subscription, Time};
use foldhash::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};

/// The [`weight`] of the outputs of one work function. It keeps within what a source accepts.
pub(crate) const BUDGET: usize = 1 << 16;
/// How many batches a branch may get beyond its credit before it is cut off.
const SLACK: i64 = 16;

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

pub(crate) struct Trunks {
    trunks: HashMap<Ticket, Trunk>,
    /// The trunk of each branch.
    homes: HashMap<Ticket, Ticket>,
    /// The branches that have no trunk yet.
    new: Vec<(StreamWork, Branch)>,
    sender: Sender<(Ticket, Order)>,
    orders: Receiver<(Ticket, Order)>,
}

struct Trunk {
    line: Line,
    /// Its `resume` follows the batches.
    work: StreamWork,
    branches: Vec<Branch>,
    /// The credit that the source has.
    granted: i64,
    asked: Option<Time>,
    /// A branch has left, so some outputs may have no taker.
    has_shrunk: bool,
}

struct Branch {
    ticket: Ticket,
    /// For each of its outputs, the trunk's.
    outputs: Vec<usize>,
    credit: i64,
    wake: Option<Time>,
}

enum Order {
    Credit(u32),
    Wake(Time),
    Drop,
}

/// A run's end of a branch.
struct Handle(Ticket, Sender<(Ticket, Order)>);

impl Subscription for Handle {
    fn credit(&self, replies: u32) {
        _ = self.1.send((self.0, Order::Credit(replies)));
    }

    fn wake_at(&self, time: Time) {
        _ = self.1.send((self.0, Order::Wake(time)));
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        _ = self.1.send((self.0, Order::Drop));
    }
}

impl Trunks {
    pub fn new() -> Self {
        let (sender, orders) = mpsc::channel();
        Self {
            trunks: HashMap::default(),
            homes: HashMap::default(),
            new: Vec::new(),
            sender,
            orders,
        }
    }

    /// The work starts with the next [`flush`](Self::flush).
    pub fn branch(&mut self, ticket: Ticket, work: StreamWork) -> Line {
        let outputs = (0..work.outputs.len()).collect();
        self.new.push((work, Branch { ticket, outputs, credit: 0, wake: None }));
        Line { ticket, subscription: Box::new(Handle(ticket, self.sender.clone())) }
    }

    /// Opens the new work, and passes on what runs have asked since the last time.
    pub fn flush(&mut self, sources: &dyn Sources, mailbox: &mut Mailbox) {
        // Old work ends first, so that a source at its limit has room for what takes its place.
        let (old, new) =
            self.orders.try_iter().partition(|(ticket, _)| self.homes.contains_key(ticket));
        self.obey(old, sources, mailbox);
        for (work, branches) in bundle(std::mem::take(&mut self.new)) {
            self.plant(work, branches, sources, mailbox);
        }
        self.obey(new, sources, mailbox);
    }

    fn obey(&mut self, orders: Vec<(Ticket, Order)>, sources: &dyn Sources, mailbox: &mut Mailbox) {
        let mut touched = Vec::new();
        for (ticket, order) in orders {
            let Some(trunk) = self.homes.get(&ticket).and_then(|home| self.trunks.get_mut(home))
            else {
                continue;
            };
            let Some(index) = trunk.branches.iter().position(|branch| branch.ticket == ticket)
            else {
                continue;
            };
            touched.push(trunk.line.ticket);
            match order {
                Order::Credit(replies) => trunk.branches[index].credit += i64::from(replies),
                Order::Wake(time) => trunk.branches[index].wake = Some(time),
                Order::Drop => {
                    trunk.branches.swap_remove(index);
                    trunk.has_shrunk = true;
                    self.homes.remove(&ticket);
                }
            }
        }
        touched.dedup();
        touched.into_iter().for_each(|ticket| self.tend(ticket, sources, mailbox));
    }

    /// Opens a trunk with those outputs of `work` that the branches take.
    fn plant(
        &mut self,
        mut work: StreamWork,
        mut branches: Vec<Branch>,
        sources: &dyn Sources,
        mailbox: &mut Mailbox,
    ) {
        let (offered, mut places) = (std::mem::take(&mut work.outputs), HashMap::default());
        for output in branches.iter_mut().flat_map(|branch| &mut branch.outputs) {
            *output = *places.entry(&offered[*output]).or_insert_with(|| {
                work.outputs.push(offered[*output].clone());
                work.outputs.len() - 1
            });
        }
        let line = mailbox.open(sources, Request::Stream(work.clone()));
        self.homes.extend(branches.iter().map(|branch| (branch.ticket, line.ticket)));
        let mut trunk = Trunk { line, work, branches, granted: 0, asked: None, has_shrunk: false };
        trunk.prompt();
        self.trunks.insert(trunk.line.ticket, trunk);
    }

    /// Brings the source up to date with what the trunk's branches want.
    fn tend(&mut self, ticket: Ticket, sources: &dyn Sources, mailbox: &mut Mailbox) {
        let Some(trunk) = self.trunks.get_mut(&ticket) else { return };
        // With no pane open, starting again needs nothing that the source may have let go of.
        let can_restart =
            trunk.work.resume.is_none_or(|at| at.replay == at.next && at.progress < Time::END);
        if trunk.branches.is_empty() {
            self.trunks.remove(&ticket);
        } else if can_restart && std::mem::take(&mut trunk.has_shrunk) && trunk.has_idle_output() {
            if let Some(Trunk { line, work, branches, .. }) = self.trunks.remove(&ticket) {
                drop(line);
                self.plant(work, branches, sources, mailbox);
            }
        } else {
            trunk.prompt();
        }
    }

    /// Adds to `out` the letters that a letter makes: itself, or one for each branch of its trunk.
    pub fn sort(
        &mut self,
        letter: Letter,
        sources: &dyn Sources,
        mailbox: &mut Mailbox,
        out: &mut Vec<Letter>,
    ) {
        let Some(trunk) = self.trunks.get_mut(&letter.ticket) else { return out.push(letter) };
        let Letter { ticket, reply, arrived } = letter;
        let is_shared = trunk.branches.len() > 1;
        let cut: Vec<_> = match reply {
            Reply::Batch(batch) => {
                trunk.share(batch, &mut |ticket, batch| {
                    out.push(Letter { ticket, reply: Reply::Batch(batch), arrived })
                });
                let has_ended = trunk.work.resume.is_some_and(|at| at.progress == Time::END);
                trunk
                    .branches
                    .extract_if(.., |branch| is_shared && !has_ended && branch.credit < -SLACK)
                    .collect()
            }
            // The cause may lie in one branch's outputs.
            Reply::Refused(_) | Reply::Failed(_) if is_shared => {
                std::mem::take(&mut trunk.branches)
            }
            reply => {
                trunk.asked = None;
                let copy = |branch: &Branch| Letter {
                    ticket: branch.ticket,
                    reply: reply.clone(),
                    arrived,
                };
                return out.extend(trunk.branches.iter().map(copy));
            }
        };
        if !cut.is_empty() {
            trunk.has_shrunk = true;
            let work = trunk.work.clone();
            cut.into_iter()
                .for_each(|branch| self.plant(work.clone(), vec![branch], sources, mailbox));
        }
        self.tend(ticket, sources, mailbox);
    }
}

impl Trunk {
    fn has_idle_output(&self) -> bool {
        let taken: foldhash::HashSet<_> =
            self.branches.iter().flat_map(|branch| &branch.outputs).collect();
        taken.len() < self.work.outputs.len()
    }

    fn prompt(&mut self) {
        let credit = self.branches.iter().map(|branch| branch.credit).max().unwrap_or(0);
        if let Ok(more @ 1..) = u32::try_from(credit - self.granted) {
            self.line.subscription.credit(more);
            self.granted = credit;
        }
        let wake = self.branches.iter().filter_map(|branch| branch.wake).min();
        if let Some(time) = wake.filter(|_| wake != self.asked) {
            self.line.subscription.wake_at(time);
        }
        self.asked = wake;
    }

    /// Gives each branch the batch, with its own outputs under its own numbers.
    fn share(&mut self, mut batch: Batch, give: &mut impl FnMut(Ticket, Batch)) {
        self.work.resume = Some(batch.cursor);
        self.granted -= 1;
        for branch in &mut self.branches {
            branch.credit -= 1;
            branch.wake = branch.wake.filter(|wake| *wake >= batch.cursor.progress);
        }
        if let [only] = self.branches.as_slice()
            && only.outputs.iter().copied().eq(0..self.work.outputs.len())
        {
            return give(only.ticket, batch);
        }
        let rows: HashMap<_, _> = std::mem::take(&mut batch.outputs).into_iter().collect();
        for branch in &self.branches {
            let own = branch.outputs.iter().enumerate();
            let outputs = own.filter_map(|(own, output)| Some((own, rows.get(output)?.clone())));
            give(branch.ticket, Batch { outputs: outputs.collect(), ..batch.clone() });
        }
    }
}

/// Puts together the branches that read the same rows and have an output in common.
fn bundle(new: Vec<(StreamWork, Branch)>) -> Vec<(StreamWork, Vec<Branch>)> {
    let mut bundles = Vec::<(StreamWork, Vec<Branch>, usize)>::new();
    let mut holders = HashMap::<_, HashMap<Output, usize>>::default();
    for (mut work, mut branch) in new {
        let outputs = std::mem::take(&mut work.outputs);
        let holders = holders.entry(work.clone()).or_default();
        let added = |bundle: usize| -> usize {
            outputs.iter().filter(|output| holders.get(output) != Some(&bundle)).map(weight).sum()
        };
        let mut candidates = outputs.iter().filter_map(|output| holders.get(output).copied());
        let index = candidates.find(|bundle| bundles[*bundle].2 + added(*bundle) <= BUDGET);
        let index = index.unwrap_or_else(|| {
            bundles.push((work, Vec::new(), 0));
            bundles.len() - 1
        });
        let (work, branches, spent) = &mut bundles[index];
        *spent += added(index);
        branch.outputs.iter_mut().for_each(|output| *output += work.outputs.len());
        holders.extend(outputs.iter().map(|output| (output.clone(), index)));
        work.outputs.extend(outputs);
        branches.push(branch);
    }
    bundles.into_iter().map(|(work, branches, _)| (work, branches)).collect()
}
