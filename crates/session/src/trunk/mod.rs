//! Receives a stream once for several runs.
//!
//! Runs on different sets of streams cannot be one, since each waits for its own streams. But the
//! work functions that they open together, and that have an output in common, go to the source as
//! one *trunk*, and each run is a *branch* of it. A trunk goes at the pace of its fastest branch.
//! One that falls behind is cut off, and goes on by itself from the same cursor. A trunk with
//! outputs that no branch takes any more starts again without them. Work that is opened later
//! joins a live trunk by a *graft*.

mod graft;
mod handle;
mod shoot;

pub(crate) use handle::Handle;
pub(crate) use shoot::{BUDGET, weight};

use crate::inbox::{Letter, Line, Mailbox, Ticket};
use eywa_model::{Pace, Reply, Request, Sources, StreamWork, Time};
use foldhash::HashMap;
use graft::Grafts;
use handle::Order;
use shoot::{Branch, Shoot, bundle};
use std::sync::mpsc::{self, Receiver, Sender};

/// How many batches a branch may get beyond its credit before it is cut off.
const SLACK: i64 = 16;

pub(crate) struct Trunks {
    trunks: HashMap<Ticket, Trunk>,
    /// The trunk of each branch.
    homes: HashMap<Ticket, Ticket>,
    /// The branches that have no trunk yet.
    new: Vec<Shoot>,
    grafts: Grafts,
    sender: Sender<(Ticket, Order)>,
    orders: Receiver<(Ticket, Order)>,
}

struct Trunk {
    line: Line,
    shoot: Shoot,
    /// The credit that the source has.
    granted: i64,
    asked: Option<Time>,
    /// Some outputs may have lost their last taker.
    has_shrunk: bool,
    /// Its last reply was a batch.
    flows: bool,
    /// Its source has dropped no row from this position on.
    intact_from: u64,
}

impl Trunks {
    pub fn new() -> Self {
        let (sender, orders) = mpsc::channel();
        Self {
            trunks: HashMap::default(),
            homes: HashMap::default(),
            new: Vec::new(),
            grafts: Grafts::default(),
            sender,
            orders,
        }
    }

    /// The work starts with the next [`flush`](Self::flush).
    pub fn branch(&mut self, ticket: Ticket, work: StreamWork, pace: Pace) -> Handle {
        let outputs = (0..work.outputs.len()).map(Some).collect();
        let branches = vec![Branch { ticket, outputs, credit: 0, wake: None, wants_from: None }];
        self.new.push(Shoot { work, pace, branches });
        Handle { ticket, sender: self.sender.clone() }
    }

    /// Opens the new work, and passes on what runs have asked since the last time.
    pub fn flush(&mut self, sources: &dyn Sources, mailbox: &mut Mailbox) {
        // Old work ends first, so that a source at its limit has room for what takes its place.
        let (old, new) =
            self.orders.try_iter().partition(|(ticket, _)| self.homes.contains_key(ticket));
        self.obey(old, sources, mailbox);
        for shoot in bundle(std::mem::take(&mut self.new)) {
            self.plant(shoot, sources, mailbox);
        }
        self.obey(new, sources, mailbox);
        self.graft();
    }

    fn obey(&mut self, orders: Vec<(Ticket, Order)>, sources: &dyn Sources, mailbox: &mut Mailbox) {
        let mut touched = Vec::new();
        for (ticket, order) in orders {
            let Some(trunk) = self.homes.get(&ticket).and_then(|home| self.trunks.get_mut(home))
            else {
                continue;
            };
            let branches = &mut trunk.shoot.branches;
            let Some(index) = branches.iter().position(|branch| branch.ticket == ticket) else {
                continue;
            };
            touched.push(trunk.line.ticket);
            trunk.has_shrunk |= matches!(order, Order::GiveUp(_) | Order::Drop);
            match order {
                Order::Credit(replies) => branches[index].credit += i64::from(replies),
                Order::Wake(time) => branches[index].wake = Some(time),
                Order::GiveUp(output) => branches[index].outputs[output] = None,
                // A source that gives only aggregates hides its positions, as 0.
                Order::Settle => {
                    let next = trunk.shoot.work.resume.map(|at| at.next);
                    branches[index].wants_from = next.filter(|next| *next > 0);
                }
                Order::Drop => {
                    branches.swap_remove(index);
                    self.homes.remove(&ticket);
                }
            }
        }
        touched.dedup();
        touched.into_iter().for_each(|ticket| self.tend(ticket, sources, mailbox));
    }

    /// Opens a trunk with those outputs that the branches take.
    fn plant(&mut self, mut shoot: Shoot, sources: &dyn Sources, mailbox: &mut Mailbox) {
        shoot.trim();
        let line = mailbox.open(sources, Request::Stream(shoot.work.clone()));
        self.homes.extend(shoot.branches.iter().map(|branch| (branch.ticket, line.ticket)));
        self.grafts.enter(line.ticket, &shoot);
        let intact_from = shoot.work.resume.map_or(0, |at| at.next);
        let (granted, asked, has_shrunk, flows) = (0, None, false, false);
        let mut trunk = Trunk { line, shoot, granted, asked, has_shrunk, flows, intact_from };
        trunk.prompt();
        self.trunks.insert(trunk.line.ticket, trunk);
    }

    /// Ends a trunk's work at the source.
    fn fell(&mut self, ticket: Ticket) -> Option<Shoot> {
        let Trunk { shoot, .. } = self.trunks.remove(&ticket)?;
        self.grafts.leave(ticket, &shoot);
        Some(shoot)
    }

    /// Brings the source up to date with what the trunk's branches want.
    fn tend(&mut self, ticket: Ticket, sources: &dyn Sources, mailbox: &mut Mailbox) {
        let Some(trunk) = self.trunks.get_mut(&ticket) else { return };
        if trunk.shoot.branches.is_empty() {
            self.fell(ticket);
        } else if trunk.shoot.can_restart()
            && std::mem::take(&mut trunk.has_shrunk)
            && trunk.shoot.gains_by_restart()
        {
            if let Some(shoot) = self.fell(ticket) {
                self.plant(shoot, sources, mailbox);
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
        trunk.flows = matches!(reply, Reply::Batch(_));
        let shoot = &mut trunk.shoot;
        let is_shared = shoot.branches.len() > 1;
        let cut: Vec<_> = match reply {
            Reply::Batch(batch) => {
                trunk.granted -= 1;
                if batch.dropped > 0 {
                    trunk.intact_from = batch.cursor.next;
                }
                let may_cut = is_shared && batch.cursor.progress < Time::END;
                shoot.share(batch, &mut |ticket, batch| {
                    out.push(Letter { ticket, reply: Reply::Batch(batch), arrived })
                });
                shoot.branches.extract_if(.., |branch| may_cut && branch.credit < -SLACK).collect()
            }
            // The cause may lie in one branch's outputs.
            Reply::Refused(_) | Reply::Failed(_) if is_shared => {
                std::mem::take(&mut shoot.branches)
            }
            reply => {
                trunk.asked = None;
                let copy = |branch: &Branch| Letter {
                    ticket: branch.ticket,
                    reply: reply.clone(),
                    arrived,
                };
                return out.extend(shoot.branches.iter().map(copy));
            }
        };
        if !cut.is_empty() {
            trunk.has_shrunk = true;
            let (work, pace) = (shoot.work.clone(), shoot.pace);
            for branch in cut {
                let alone = Shoot { work: work.clone(), pace, branches: vec![branch] };
                self.plant(alone, sources, mailbox);
            }
        }
        self.tend(ticket, sources, mailbox);
    }
}

impl Trunk {
    fn prompt(&mut self) {
        let branches = &self.shoot.branches;
        let credit = branches.iter().map(|branch| branch.credit).max().unwrap_or(0);
        if let Ok(more @ 1..) = u32::try_from(credit - self.granted) {
            self.line.subscription.credit(more);
            self.granted = credit;
        }
        let wake = branches.iter().filter_map(|branch| branch.wake).min();
        if let Some(time) = wake.filter(|_| wake != self.asked) {
            self.line.subscription.wake_at(time);
        }
        self.asked = wake;
    }
}
