//! A source's event loop: subscribes at brokers, and connects to the clients that call.

use super::asker::{Asker, Outgoing};
use super::{Served, catalogue};
use crate::wire::{MAX_FRAME, ToClient};
use eywa_link::{
    Address, FromBroker, Hub, HubEvent, HubLimits, Key, LinkError, LinkId, MAX_CALL, Name,
};
use eywa_link::{MAX_CONTROL_FRAME, Result, Throttle, ToBroker, Topic, decode, encode, ticks};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::mpsc;

const BROKER: HubLimits = HubLimits { frame: MAX_CONTROL_FRAME, rate: Some(20_000) };
const CLIENT: HubLimits = HubLimits { frame: MAX_FRAME, rate: Some(50_000) };
const MAX_CLIENTS: usize = 256;
/// For each broker, so that one with false calls cannot keep out those of another.
const MAX_DIALLING: usize = 32;
/// A client that goes on asking with more bytes than this unread is cut off.
const MAX_BACKLOG: usize = 64 << 20;
const REACH: &str = "check the client's `--trust` and `--listen`, and any firewall between";
const TICK: Duration = Duration::from_secs(1);

/// What the node's threads tell the loop.
pub enum NodeNotice {
    /// Of one asker's view, or of the whole node.
    Topics(Option<LinkId>, Vec<Topic>),
    Reply(LinkId, Outgoing),
}

pub type Notices = mpsc::UnboundedSender<NodeNotice>;

pub struct ServerLoop {
    hub: Hub,
    served: Served,
    name: Name,
    /// `None` until the node has told them all.
    topics: Option<Vec<Topic>>,
    brokers: BTreeMap<LinkId, BrokerLink>,
    askers: BTreeMap<LinkId, Asker>,
    notices: Notices,
    log: Throttle,
}

struct BrokerLink {
    address: Address,
    /// When it was last up, or the start. `None` once its absence is logged.
    seen: Option<Instant>,
}

impl ServerLoop {
    pub fn start(
        mut hub: Hub,
        served: Served,
        addresses: Vec<Address>,
    ) -> Result<impl Future<Output = ()>> {
        let mut brokers = BTreeMap::new();
        for address in addresses {
            brokers.insert(
                hub.keep(&address, BROKER)?,
                BrokerLink { address, seen: Some(eywa_clock::instant()) },
            );
        }
        let (notices, receiver) = mpsc::unbounded_channel();
        let (name, askers, log) = (Name(fastrand::u64(..)), BTreeMap::new(), Throttle::default());
        Ok(Self { hub, served, name, topics: None, brokers, askers, notices, log }.run(receiver))
    }

    async fn run(mut self, mut notices: mpsc::UnboundedReceiver<NodeNotice>) {
        let _catalogue = catalogue::follow(&*self.served.node, None, self.notices.clone());
        let mut ticks = ticks(TICK);
        loop {
            // Credit limits the notices, so they cannot keep the links waiting for long.
            tokio::select! {
                biased;
                _ = ticks.tick() => self.review(),
                Some(notice) = notices.recv() => self.notice(notice),
                (link, event) = self.hub.next() => {
                    if self.brokers.contains_key(&link) {
                        self.broker_event(link, event);
                    } else {
                        self.asker_event(link, event);
                    }
                    // What a request caused at once counts against its link before the next is read.
                    for _ in 0..notices.len() {
                        notices.try_recv().into_iter().for_each(|notice| self.notice(notice));
                    }
                }
            }
        }
    }

    fn notice(&mut self, notice: NodeNotice) {
        match notice {
            NodeNotice::Topics(None, topics) => {
                self.topics = Some(topics);
                self.brokers.keys().for_each(|&broker| self.subscribe(broker));
            }
            NodeNotice::Topics(Some(link), topics) => {
                let hello = ToClient::Hello { name: self.name, id: self.served.id, topics };
                self.hub.send(link, encode(&hello));
            }
            NodeNotice::Reply(link, outgoing) => {
                if let Some(asker) = self.askers.get_mut(&link) {
                    asker.forward(&self.hub, outgoing);
                }
            }
        }
    }

    fn subscribe(&self, broker: LinkId) {
        if let Some(topics) = self.topics.clone() {
            self.hub.send(broker, encode(&ToBroker::Subscribe { name: self.name, topics }));
        }
    }

    fn broker_event(&mut self, link: LinkId, event: HubEvent) {
        let Some(broker) = self.brokers.get_mut(&link) else { return };
        match event {
            HubEvent::Up { .. } => {
                tracing::info!("connected to the broker at {}", broker.address);
                broker.seen = Some(eywa_clock::instant());
                self.subscribe(link);
            }
            HubEvent::Down(reason) => {
                if broker.seen.take_if(|seen| eywa_clock::since(*seen) >= TICK).is_some() {
                    tracing::warn!("waiting for the broker at {}: {reason}", broker.address);
                }
            }
            HubEvent::Frame(frame) => {
                if let Some(FromBroker::Call { key, address }) = decode(&frame)
                    && address.len() <= MAX_CALL
                    && let Err(error) = self.answer_call(link, key, &address)
                {
                    self.log.warn(format_args!("did not answer a client: {error}"));
                }
            }
            HubEvent::Drained => {}
        }
    }

    /// The broker only claims the key. The handshake proves it, before anything is sent.
    fn answer_call(&mut self, broker: LinkId, key: Option<Key>, address: &str) -> Result<()> {
        let mut address: Address = address.parse()?;
        address.key = key;
        if let Some(broker) = self.brokers.get(&broker) {
            address = address.or_host_of(&broker.address);
        }
        if self.askers.values().any(|asker| asker.address == address) {
            return Ok(());
        }
        let view = (self.served.views)(key.as_ref()).ok_or_else(|| {
            let who = key.map_or("a client with no key".into(), |key| format!("the key {key}"));
            LinkError::new(format!("no rule admits {who}"))
        })?;
        let dialling =
            self.askers.values().filter(|asker| !asker.is_up() && asker.broker == broker);
        if self.askers.len() >= MAX_CLIENTS || dialling.count() >= MAX_DIALLING {
            return Err(LinkError::new(format!(
                "a source serves {MAX_CLIENTS} clients, and connects to {MAX_DIALLING} at a time"
            )));
        }
        let link = self.hub.dial(&address, CLIENT)?;
        self.askers.insert(link, Asker::new((link, address), view, broker, self.notices.clone()));
        Ok(())
    }

    fn asker_event(&mut self, link: LinkId, event: HubEvent) {
        let Some(asker) = self.askers.get_mut(&link) else { return };
        match event {
            HubEvent::Up { .. } => asker.greet(),
            HubEvent::Drained => asker.lend_to_all(&self.hub),
            HubEvent::Frame(frame) => match decode(&frame) {
                Some(order) if self.hub.backlog(link) <= MAX_BACKLOG => {
                    asker.obey(&self.hub, order)
                }
                _ => {
                    let address = &asker.address;
                    self.log.warn(format_args!("cut off {address}, which breaks the protocol"));
                    self.end(link);
                }
            },
            HubEvent::Down(reason) => {
                if !asker.is_up() {
                    let address = &asker.address;
                    self.log.warn(format_args!(
                        "cannot reach the client at {address}: {reason}\n  help: {REACH}"
                    ));
                }
                self.end(link);
            }
        }
    }

    /// Ends the links of the clients whose rights have changed.
    fn review(&mut self) {
        let changed = |asker: &Asker| {
            let view = (self.served.views)(asker.address.key.as_ref());
            view.is_none_or(|view| !Arc::ptr_eq(&view, &asker.view))
        };
        for (link, _) in self.askers.extract_if(.., |_, asker| changed(asker)) {
            self.hub.close(link);
        }
    }

    fn end(&mut self, link: LinkId) {
        self.hub.close(link);
        self.askers.remove(&link);
    }
}
