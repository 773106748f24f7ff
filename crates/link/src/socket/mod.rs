//! The tasks that carry links over ZeroMQ: a ROUTER for those accepted, a DEALER for each dialled.

mod dial;
mod listen;
mod outbox;
pub(crate) mod transport;

pub(crate) use dial::dial;
pub(crate) use listen::listen;
pub(crate) use outbox::{CONGESTED, Outbox};

use crate::{HubEvent, HubLimits, Key, LinkId, Secret, Throttle, VERSION};
use omq_tokio::Options;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::mpsc;
use transport::Transport;

const HEARTBEAT: Duration = Duration::from_secs(2);
/// A link on which nothing has been heard for this long is down.
const LEASE: Duration = Duration::from_secs(6);
/// ZeroMQ counts its queues in messages, so they are short.
const QUEUE: u32 = 8;
const CLOSED: &str = "the connection was closed";
const NO_ANSWER: &str = "it does not answer";

pub(crate) enum Notice {
    Accepted(Outbox, Option<Key>),
    Event(HubEvent),
}

/// What the tasks of one hub share.
pub(crate) struct HubContext {
    secret: Option<Secret>,
    /// What stands in for ZeroMQ, if anything does.
    transport: Option<Arc<dyn Transport>>,
    notices: mpsc::Sender<(LinkId, Notice)>,
    last_link: AtomicU64,
    log: Throttle,
}

impl HubContext {
    pub fn new(secret: Option<Secret>) -> (Arc<Self>, mpsc::Receiver<(LinkId, Notice)>) {
        let (notices, receiver) = mpsc::channel(QUEUE as usize);
        let (transport, log) = (transport::current(), Throttle::default());
        let context = Self { secret, transport, notices, last_link: 0.into(), log };
        (Arc::new(context), receiver)
    }

    pub fn is_keyed(&self) -> bool {
        self.secret.is_some()
    }

    /// What a frame takes on the wire, by ZMTP 3.1 and CurveZMQ.
    pub fn wire_size(&self, frame: usize) -> u64 {
        let body = frame as u64 + if self.is_keyed() { 33 } else { 0 };
        body + if body < 256 { 2 } else { 9 }
    }

    fn new_link(&self) -> LinkId {
        LinkId(self.last_link.fetch_add(1, Relaxed))
    }

    async fn tell(&self, link: LinkId, event: HubEvent) {
        drop(self.notices.send((link, Notice::Event(event))).await);
    }
}

fn options(limits: HubLimits) -> Options {
    // The library counts its own bookkeeping into a message's size.
    const SLACK: usize = 1024;
    Options::new()
        .max_message_size(limits.frame + SLACK)
        .send_hwm(QUEUE)
        .recv_hwm(QUEUE)
        .transmit_slot_cap(CONGESTED)
        .monitor_capacity(16)
        .heartbeat_interval(HEARTBEAT)
        .heartbeat_timeout(LEASE)
        .handshake_timeout(LEASE)
        .tcp_user_timeout(LEASE)
}

fn check_version(frame: &[u8]) -> Result<(), String> {
    match frame.first() {
        Some(&VERSION) => Ok(()),
        Some(other) => {
            Err(format!("it speaks version {other} of the protocol, and this node {VERSION}"))
        }
        None => Err("it does not speak Eywa's protocol".into()),
    }
}
