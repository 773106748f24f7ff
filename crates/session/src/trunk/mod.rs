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
pub(crate) use handle::Handle;

use crate::inbox::{Letter, Line, Mailbox, Ticket};
use branch::Branch;
use bundle::{Bundle, gather};
use eywa_model::{Reply, Request, Sources, StreamWork, Time};
use foldhash::HashMap;
use handle::Order;
use std::sync::mpsc::{self, Receiver, Sender};

pub(crate) struct Trunks {
    trunks: HashMap<Ticket, Trunk>,
    /// The trunk of each branch.
    homes: HashMap<Ticket, Ticket>,
    /// The branches that have no trunk yet.
    new: Vec<Bundle>,
    sender: Sender<(Ticket, Order)>,
    orders: Receiver<(Ticket, Order)>,
}

struct Trunk {
    line: Line,
    bundle: Bundle,
    /// For each output, whether the source still sends it.
    sent: Vec<bool>,
    /// The credit that the source has.
    granted: u32,
    asked: Option<Time>,
    /// Some outputs may have lost their last taker.
    has_shrunk: bool,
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
    pub fn branch(&mut self, ticket: Ticket, work: StreamWork) -> Handle {
        let branches = vec![Branch::new(ticket, work.outputs.len())];
        self.new.push(Bundle { work, branches });
        Handle { ticket, sender: self.sender.clone() }
    }

    /// Opens the new work, and passes on what runs have asked since the last time.
    pub fn flush(&mut self, sources: &dyn Sources, mailbox: &mut Mailbox) {
        // Old work ends first, so that a source at its limit has room for what takes its place.
        let (old, new) =
            self.orders.try_iter().partition(|(ticket, _)| self.homes.contains_key(ticket));
        self.obey(old);
        for bundle in gather(std::mem::take(&mut self.new)) {
            self.plant(bundle, sources, mailbox);
        }
        self.obey(new);
    }

    fn obey(&mut self, orders: Vec<(Ticket, Order)>) {
        let mut touched = Vec::new();
        for (ticket, order) in orders {
            let Some(trunk) = self.homes.get(&ticket).and_then(|home| self.trunks.get_mut(home))
            else {
                continue;
            };
            let branches = &mut trunk.bundle.branches;
            let Some(index) = branches.iter().position(|branch| branch.ticket == ticket) else {
                continue;
            };
            touched.push(trunk.line.ticket);
            trunk.has_shrunk |= matches!(order, Order::GiveUp(_) | Order::Drop);
            match order {
                Order::Credit(replies) => branches[index].grant(replies),
                Order::Wake(time) => branches[index].wake = Some(time),
                Order::GiveUp(output) => branches[index].outputs[output] = None,
                Order::Drop => {
                    branches.swap_remove(index);
                    self.homes.remove(&ticket);
                }
            }
        }
        touched.dedup();
        touched.into_iter().for_each(|ticket| self.tend(ticket));
    }

    /// Opens a trunk with those outputs that the branches take.
    fn plant(&mut self, mut bundle: Bundle, sources: &dyn Sources, mailbox: &mut Mailbox) {
        bundle.trim();
        let line = mailbox.open(sources, Request::Stream(bundle.work.clone()));
        self.homes.extend(bundle.branches.iter().map(|branch| (branch.ticket, line.ticket)));

        let sent = vec![true; bundle.work.outputs.len()];
        let mut trunk = Trunk { line, bundle, sent, granted: 0, asked: None, has_shrunk: false };
        trunk.prompt();
        self.trunks.insert(trunk.line.ticket, trunk);
    }

    /// Brings the source up to date with what the trunk's branches want.
    fn tend(&mut self, ticket: Ticket) {
        match self.trunks.get_mut(&ticket) {
            Some(trunk) if !trunk.bundle.branches.is_empty() => trunk.prompt(),
            _ => drop(self.trunks.remove(&ticket)),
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
        let bundle = &mut trunk.bundle;
        let is_shared = bundle.branches.len() > 1;
        let cut: Vec<_> = match reply {
            Reply::Batch(batch) => {
                trunk.granted = trunk.granted.saturating_sub(1);
                let may_cut = is_shared && batch.cursor.progress < Time::END;
                bundle.share(batch, &mut |ticket, batch| {
                    out.push(Letter { ticket, reply: Reply::Batch(batch), arrived })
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
                let copy = |branch: &Branch| Letter {
                    ticket: branch.ticket,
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
                self.plant(alone, sources, mailbox);
            }
        }
        self.tend(ticket);
    }
}

impl Trunk {
    fn prompt(&mut self) {
        if std::mem::take(&mut self.has_shrunk) {
            let taken = self.bundle.taken();
            let idle: Vec<_> =
                (0..taken.len()).filter(|at| self.sent[*at] && !taken[*at]).collect();
            if !idle.is_empty() {
                self.line.subscription.give_up(idle);
            }
            self.sent = taken;
        }
        let branches = &self.bundle.branches;
        let credit = branches.iter().map(|branch| branch.credit).max().unwrap_or(0);
        if credit > self.granted {
            self.line.subscription.credit(credit - self.granted);
            self.granted = credit;
        }
        let wake = branches.iter().filter_map(|branch| branch.wake).min();
        if let Some(time) = wake.filter(|_| wake != self.asked) {
            self.line.subscription.wake_at(time);
        }
        self.asked = wake;
    }
}
