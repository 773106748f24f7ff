//! Links that this node makes.
//!
//! Each attempt has a socket of its own. ZeroMQ's own reconnection would hide the break in which
//! frames were lost, and gives up after a refused handshake.

use super::outbox::Departures;
use super::{CLOSED, HubContext, LEASE, NO_ANSWER, Outbox, check_version, options, transport};
use crate::{Address, HubEvent, HubLimits, LinkId};
use omq_tokio::{CurvePublicKey, MonitorEvent, MonitorStream, PeerIdent, PeerInfo};
use omq_tokio::{Message, ReconnectPolicy, Socket, SocketType};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until, timeout};

const LEAST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const NO_HANDSHAKE: &str = "the handshake failed: a key may be wrong, missing or not listed";

pub(crate) fn dial(
    context: Arc<HubContext>,
    address: Address,
    limits: HubLimits,
    kept: bool,
) -> (LinkId, Outbox) {
    let link = context.new_link();
    let (outbox, mut departures, closed) = Outbox::new();
    let attempts = async move {
        let mut pause = LEAST_PAUSE;
        loop {
            let began = Instant::now();
            let Err(reason) = attempt(&context, link, &address, limits, &mut departures).await;
            context.tell(link, HubEvent::Down(reason)).await;
            if !kept {
                return;
            }
            pause = if began.elapsed() > LONGEST_PAUSE { LEAST_PAUSE } else { pause * 9 / 8 };
            pause = pause.min(LONGEST_PAUSE);
            sleep(pause).await;
        }
    };
    tokio::spawn(eywa_clock::carry(async {
        tokio::select! { biased; _ = closed => {}, () = attempts => {} }
    }));
    (link, outbox)
}

async fn attempt(
    context: &HubContext,
    link: LinkId,
    address: &Address,
    limits: HubLimits,
    departures: &mut Departures,
) -> Result<Infallible, String> {
    if let Some(transport) = &context.transport {
        return transport::attempt(context, &**transport, link, address, departures).await;
    }
    // The library reports a failed connection by announcing its next attempt, which never comes.
    let mut options = options(limits).reconnect(ReconnectPolicy::Fixed(LEASE * 100));
    if let (Some(secret), Some(key)) = (&context.secret, address.key) {
        options = options.curve_client(secret.0.clone(), CurvePublicKey::from_bytes(key.0));
    }
    let socket = Socket::try_new(SocketType::Dealer, options).map_err(|error| error.to_string())?;
    let mut monitor = socket.monitor();
    let connect = async {
        socket.connect(address.to_string().as_str()).await.map_err(|error| error.to_string())?;
        change(&mut monitor).await
    };
    let peer = timeout(LEASE, connect).await.map_err(|_| NO_ANSWER)??;
    let local = match peer.diagnostics.local_address {
        Some(PeerIdent::Socket(local)) => Some(local.into()),
        _ => None,
    };
    let send = |frame| socket.send(Message::single(frame));
    departures.clear();
    context.tell(link, HubEvent::Up { key: address.key, local }).await;
    tokio::select! {
        biased;
        () = departures.run(context, link, send) => Err(CLOSED.into()),
        ended = receive(context, link, &socket, limits) => ended,
        ended = change(&mut monitor) => Err(ended.err().unwrap_or_else(|| CLOSED.into())),
    }
}

/// Waits until the connection is made or lost.
async fn change(monitor: &mut MonitorStream) -> Result<PeerInfo, String> {
    let mut connected = false;
    loop {
        match monitor.recv().await {
            Ok(MonitorEvent::HandshakeSucceeded { peer, .. }) => return Ok(peer),
            Ok(MonitorEvent::Connected { .. }) => connected = true,
            _ if connected => return Err(NO_HANDSHAKE.into()),
            Ok(MonitorEvent::ConnectDelayed { .. }) => return Err("nothing answers there".into()),
            _ => return Err(CLOSED.into()),
        }
    }
}

async fn receive(
    context: &HubContext,
    link: LinkId,
    socket: &Socket,
    limits: HubLimits,
) -> Result<Infallible, String> {
    let (mut second, mut count) = (Instant::now(), 0);
    loop {
        let mut message = socket.recv().await.map_err(|_| CLOSED)?;
        let frame = message.pop_front().unwrap_or_default();
        check_version(&frame)?;
        context.tell(link, HubEvent::Frame(frame)).await;
        count = u32::wrapping_add(count, 1);
        if Some(count) == limits.rate {
            sleep_until(second + Duration::from_secs(1)).await;
            (second, count) = (Instant::now(), 0);
        }
    }
}
