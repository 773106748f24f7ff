//! All the links of a node, as one queue of events.
//!
//! A link is one connection. Between its `Up` and its `Down`, frames arrive in order and none is
//! lost. Sending never waits, so one slow peer holds up no other.

use crate::socket::{self, HubContext, Notice, Outbox};
use crate::{Address, Key, Result, Secret};
use bytes::Bytes;
use eywa_http::Metrics;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::sync::{mpsc, watch};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub(crate) u64);

#[derive(Debug)]
pub enum HubEvent {
    /// `key` is the one that the peer proved to have, and `local` is this end's address.
    Up {
        key: Option<Key>,
        local: Option<Address>,
    },
    Frame(Bytes),
    /// The link was [congested](Hub::is_congested), and has caught up.
    Drained,
    /// The link ended, or could not be made, for this reason.
    Down(String),
}

#[derive(Clone, Copy, Debug)]
pub struct HubLimits {
    /// The bytes in one frame from a peer.
    pub frame: usize,
    /// The frames a second from one peer. A peer that was dialled is read more slowly, and one
    /// that was accepted has to connect again.
    pub rate: Option<u32>,
}

/// The bytes of all messages with their ZeroMQ framing, without handshakes and heartbeats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub sent: u64,
    pub received: u64,
}

/// A hub's figures, for any thread to read.
#[derive(Debug, Default)]
pub struct Meter {
    sent: AtomicU64,
    received: AtomicU64,
    links: AtomicU64,
}

impl Meter {
    pub fn traffic(&self) -> Traffic {
        Traffic { sent: self.sent.load(Relaxed), received: self.received.load(Relaxed) }
    }

    pub fn metrics(&self) -> Metrics {
        let Traffic { sent, received } = self.traffic();
        Metrics::default()
            .with("eywa_sent_bytes_total", "Bytes of messages sent.", sent)
            .with("eywa_received_bytes_total", "Bytes of messages received.", received)
            .with("eywa_links", "Links that are up.", self.links.load(Relaxed))
    }
}

pub struct Hub {
    context: Arc<HubContext>,
    notices: mpsc::Receiver<(LinkId, Notice)>,
    links: HashMap<LinkId, Link>,
    admitted: watch::Sender<BTreeSet<Key>>,
    meter: Arc<Meter>,
}

struct Link {
    outbox: Outbox,
    up: bool,
    /// It is dialled again after each `Down`.
    kept: bool,
}

impl Hub {
    /// With a secret every link is encrypted, and with none every link is on loopback.
    pub fn new(secret: Option<Secret>) -> Self {
        let (context, notices) = HubContext::new(secret);
        let admitted = watch::Sender::default();
        Self { context, notices, links: HashMap::new(), admitted, meter: Arc::default() }
    }

    pub fn meter(&self) -> Arc<Meter> {
        self.meter.clone()
    }

    /// Accepts links from the keys given to [`admit`](Self::admit). Gives the address as bound.
    pub async fn listen(&mut self, address: &Address, limits: HubLimits) -> Result<Address> {
        address.check_listen(self.context.is_keyed())?;
        socket::listen(self.context.clone(), address, limits, self.admitted.subscribe()).await
    }

    /// Replaces the keys that may connect, and ends the accepted links of all others.
    pub fn admit(&mut self, keys: BTreeSet<Key>) {
        self.admitted.send_replace(keys);
    }

    /// Tries once to make a link.
    pub fn dial(&mut self, address: &Address, limits: HubLimits) -> Result<LinkId> {
        self.start(address, limits, false)
    }

    /// Makes a link, and makes it again under the same id whenever it goes down.
    pub fn keep(&mut self, address: &Address, limits: HubLimits) -> Result<LinkId> {
        self.start(address, limits, true)
    }

    fn start(&mut self, address: &Address, limits: HubLimits, kept: bool) -> Result<LinkId> {
        address.check_dial(self.context.is_keyed())?;
        let (link, outbox) = socket::dial(self.context.clone(), address.clone(), limits, kept);
        self.links.insert(link, Link { outbox, up: false, kept });
        Ok(link)
    }

    /// Queues a frame. One for a link that is not up is dropped.
    pub fn send(&self, link: LinkId, frame: Vec<u8>) {
        if let Some(link) = self.links.get(&link).filter(|link| link.up) {
            self.meter.sent.fetch_add(self.context.wire_size(frame.len()), Relaxed);
            link.outbox.push(frame);
        }
    }

    /// The bytes that wait to leave.
    pub fn backlog(&self, link: LinkId) -> usize {
        self.links.get(&link).map_or(0, |link| link.outbox.backlog())
    }

    /// Whether the sender should wait for [`HubEvent::Drained`].
    pub fn is_congested(&self, link: LinkId) -> bool {
        self.backlog(link) > socket::CONGESTED
    }

    /// Ends a link. No event follows.
    pub fn close(&mut self, link: LinkId) {
        if self.links.remove(&link).is_some_and(|link| link.up) {
            self.meter.links.fetch_sub(1, Relaxed);
        }
    }

    /// Waits for an event. Cancelling the wait loses none.
    pub async fn next(&mut self) -> (LinkId, HubEvent) {
        loop {
            // The hub holds a sender itself, so the queue never ends.
            let Some((id, notice)) = self.notices.recv().await else { continue };
            let event = match notice {
                Notice::Event(event) => event,
                Notice::Accepted(outbox, key) => {
                    self.links.insert(id, Link { outbox, up: false, kept: false });
                    HubEvent::Up { key, local: None }
                }
            };
            let Some(link) = self.links.get_mut(&id) else { continue };
            match &event {
                HubEvent::Up { .. } => {
                    link.up = true;
                    self.meter.links.fetch_add(1, Relaxed);
                }
                HubEvent::Frame(frame) => {
                    self.meter.received.fetch_add(self.context.wire_size(frame.len()), Relaxed);
                }
                HubEvent::Down(_) if link.kept => {
                    self.meter.links.fetch_sub(std::mem::take(&mut link.up).into(), Relaxed);
                }
                HubEvent::Down(_) => self.close(id),
                HubEvent::Drained => {}
            }
            return (id, event);
        }
    }
}
