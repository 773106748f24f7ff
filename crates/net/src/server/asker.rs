//! One client's requests at a source.
//!
//! The client's credit is lent to the node a little at a time, and not while the link is
//! congested. So a client that grants much and reads nothing costs bounded memory.

use super::catalogue;
use super::state::{NodeNotice, Notices};
use crate::wire::{Instruction, ReplyPacker, RequestId, ToSource};
use eywa_link::{Address, Hub, LinkId, decode};
use eywa_model::{Diagnostic, Reply, Sources, Subscription};
use std::collections::BTreeMap;
use std::sync::Arc;

const MAX_REQUESTS: usize = 10_000;
/// The replies that a node may have under way for one request, and about as many for one client.
const LOAN: u32 = 8;
const ALL_LOANS: usize = 64;

pub struct Asker {
    pub address: Address,
    pub view: Arc<dyn Sources>,
    /// The broker that brought its call.
    pub broker: LinkId,
    link: LinkId,
    notices: Notices,
    /// There from the moment that the link is up.
    catalogue: Option<Box<dyn Subscription>>,
    requests: BTreeMap<RequestId, StandingRequest>,
}

struct StandingRequest {
    subscription: Box<dyn Subscription>,
    /// Granted by the client, and not yet lent.
    credit: u32,
    lent: u32,
}

/// A node's reply, ready to leave.
pub struct Outgoing {
    id: RequestId,
    frames: Vec<Vec<u8>>,
    takes_credit: bool,
}

impl Outgoing {
    fn new(packer: &mut ReplyPacker, reply: Reply) -> Self {
        let takes_credit = matches!(reply, Reply::Batch(_) | Reply::Answer { .. });
        Self { id: packer.id(), frames: packer.frames(reply), takes_credit }
    }
}

impl Asker {
    pub fn new(
        (link, address): (LinkId, Address),
        view: Arc<dyn Sources>,
        broker: LinkId,
        notices: Notices,
    ) -> Self {
        Self { address, view, broker, link, notices, catalogue: None, requests: BTreeMap::new() }
    }

    pub fn is_up(&self) -> bool {
        self.catalogue.is_some()
    }

    pub fn greet(&mut self) {
        self.catalogue =
            Some(catalogue::follow(&*self.view, Some(self.link), self.notices.clone()));
    }

    pub fn obey(&mut self, hub: &Hub, (id, order): ToSource) {
        match (order, self.requests.get_mut(&id)) {
            (Instruction::Open(request), None) => {
                if let Err(reason) = self.open(id, &request) {
                    let refusal = ReplyPacker::new(id).frames(Reply::Refused(reason));
                    refusal.into_iter().for_each(|frame| hub.send(self.link, frame));
                }
            }
            (Instruction::Credit(replies), Some(standing)) => {
                standing.credit = standing.credit.saturating_add(replies);
                self.lend(hub, id);
            }
            (Instruction::WakeAt(time), Some(standing)) => standing.subscription.wake_at(time),
            (Instruction::GiveUp(outputs), Some(standing)) => {
                standing.subscription.give_up(outputs)
            }
            (Instruction::Close, _) => drop(self.requests.remove(&id)),
            _ => {}
        }
    }

    fn open(&mut self, id: RequestId, request: &[u8]) -> Result<(), Diagnostic> {
        if self.requests.len() >= MAX_REQUESTS {
            let message = format!("a client may have at most {MAX_REQUESTS} requests at a source");
            return Err(Diagnostic::new(message).help("drop some queries"));
        }
        let request = decode(request).ok_or_else(|| {
            Diagnostic::new("the work function is malformed, too large or nested too deeply")
                .help("simplify the query, or try `--pushdown projection`")
        })?;
        let (link, notices, mut packer) = (self.link, self.notices.clone(), ReplyPacker::new(id));
        let sink = move |reply| {
            drop(notices.send(NodeNotice::Reply(link, Outgoing::new(&mut packer, reply))))
        };
        let subscription = self.view.open(request, Box::new(sink));
        self.requests.insert(id, StandingRequest { subscription, credit: 0, lent: 0 });
        Ok(())
    }

    pub fn forward(&mut self, hub: &Hub, Outgoing { id, frames, takes_credit }: Outgoing) {
        let Some(standing) = self.requests.get_mut(&id) else { return };
        standing.lent = standing.lent.saturating_sub(takes_credit.into());
        frames.into_iter().for_each(|frame| hub.send(self.link, frame));
        self.lend(hub, id);
    }

    pub fn lend_to_all(&mut self, hub: &Hub) {
        let ids: Vec<RequestId> = self.requests.keys().copied().collect();
        ids.into_iter().for_each(|id| self.lend(hub, id));
    }

    fn lend(&mut self, hub: &Hub, id: RequestId) {
        let share = ((ALL_LOANS / self.requests.len().max(1)) as u32).clamp(1, LOAN);
        let Some(standing) = self.requests.get_mut(&id) else { return };
        let loan = share.saturating_sub(standing.lent).min(standing.credit);
        // Waiting until half is used saves waking the node for each reply.
        if loan > 0 && standing.lent <= share / 2 && !hub.is_congested(self.link) {
            standing.credit -= loan;
            standing.lent += loan;
            standing.subscription.credit(loan);
        }
    }
}
