//! Links over a transport that is passed in, in place of ZeroMQ. A simulator gives one.

use super::outbox::Departures;
use super::{CLOSED, HubContext, LEASE, NO_ANSWER, Notice, Outbox};
use crate::{Address, HubEvent, LinkId, Result};
use std::cell::RefCell;
use std::convert::Infallible;
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot};

/// Makes and accepts connections. It has no keys, so its nodes stay on loopback addresses.
pub trait Transport: Send + Sync {
    /// Gives the address as bound, and the connections that peers make to it.
    fn listen(&self, address: &Address) -> Result<(Address, mpsc::UnboundedReceiver<Connection>)>;

    /// Tries once to connect. The answer may never come, and the sender is dropped on a refusal.
    fn connect(&self, address: &Address) -> oneshot::Receiver<Connection>;
}

/// One end of a connection, which lasts until either end closes its channels.
pub struct Connection {
    pub outgoing: mpsc::Sender<Vec<u8>>,
    pub incoming: mpsc::UnboundedReceiver<Vec<u8>>,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<dyn Transport>>> = const { RefCell::new(None) };
}

/// Gives `transport` to all nodes that this thread starts from now on.
///
/// Their [workers](crate::LinkThread) then have no runtime of their own. The thread's
/// [clock](eywa_clock::Clock) must enter one on each thread that it adopts.
pub fn use_transport(transport: Arc<dyn Transport>) {
    CURRENT.set(Some(transport));
}

/// The transport of this thread. `None` is ZeroMQ.
pub(crate) fn current() -> Option<Arc<dyn Transport>> {
    CURRENT.with_borrow(Clone::clone)
}

pub(super) fn listen(
    context: Arc<HubContext>,
    transport: &dyn Transport,
    address: &Address,
) -> Result<Address> {
    let (bound, mut connections) = transport.listen(address)?;
    tokio::spawn(eywa_clock::carry(async move {
        while let Some(connection) = connections.recv().await {
            tokio::spawn(eywa_clock::carry(accept(context.clone(), connection)));
        }
    }));
    Ok(bound)
}

async fn accept(context: Arc<HubContext>, connection: Connection) {
    let (link, (outbox, mut departures, closed)) = (context.new_link(), Outbox::new());
    drop(context.notices.send((link, Notice::Accepted(outbox, None))).await);
    tokio::select! {
        biased;
        _ = closed => {}
        () = exchange(&context, link, connection, &mut departures) => {
            context.tell(link, HubEvent::Down(CLOSED.into())).await;
        }
    }
}

pub(super) async fn attempt(
    context: &HubContext,
    transport: &dyn Transport,
    link: LinkId,
    address: &Address,
    departures: &mut Departures,
) -> Result<Infallible, String> {
    let answer = tokio::time::timeout(LEASE, transport.connect(address)).await;
    let connection = answer.ok().and_then(|answer| answer.ok()).ok_or(NO_ANSWER)?;
    departures.clear();
    context.tell(link, HubEvent::Up { key: None, local: None }).await;
    exchange(context, link, connection, departures).await;
    Err(CLOSED.into())
}

/// Passes frames both ways until the connection ends.
async fn exchange(
    context: &HubContext,
    link: LinkId,
    ends: Connection,
    departures: &mut Departures,
) {
    let Connection { outgoing, mut incoming } = ends;
    let receive = async {
        while let Some(frame) = incoming.recv().await {
            context.tell(link, HubEvent::Frame(frame.into())).await;
        }
    };
    tokio::select! {
        biased;
        () = receive => {}
        () = departures.run(context, link, |frame| outgoing.send(frame)) => {}
    }
}
