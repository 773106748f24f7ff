//! Links that peers make to this node.

use super::{CLOSED, HubContext, Notice, Outbox, check_version, options, transport};
use crate::{Address, HubEvent, HubLimits, Key, LinkError, LinkId, Result, VERSION};
use omq_tokio::{Authenticator, ConnectionStatus, CurveServerOptions, Identity, IdentitySocket};
use omq_tokio::{Message, PeerPublicKey, Socket, SocketType};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use tokio::sync::watch;

const MAX_CONNECTIONS: usize = 1000;

type Admitted = watch::Receiver<BTreeSet<Key>>;

pub(crate) async fn listen(
    context: Arc<HubContext>,
    address: &Address,
    limits: HubLimits,
    admitted: Admitted,
) -> Result<Address> {
    if let Some(transport) = context.transport.clone() {
        return transport::listen(context, &*transport, address);
    }
    let mut options = options(limits).router_mandatory(true);
    if let Some(rate) = limits.rate {
        options = options.recv_rate_limit(rate, rate);
    }
    if let Some(secret) = &context.secret {
        let mut curve = CurveServerOptions::new();
        curve.authenticator = Some(authenticator(context.clone(), admitted.clone()));
        options = options.curve_server_with_options(secret.0.clone(), curve);
    }
    let failed = |error| {
        LinkError::new(format!("cannot listen on {address}: {error}"))
            .help("give `--listen` an address of this machine, with a port that is free")
    };
    let socket = Socket::try_new(SocketType::Router, options).map_err(failed)?;
    let bound = socket.bind(address.to_string().as_str()).await.map_err(failed)?;
    let socket = Arc::new(socket.try_into().map_err(failed)?);
    tokio::spawn(Listener { context, socket, admitted, links: HashMap::new() }.run());
    bound.to_string().parse()
}

fn authenticator(context: Arc<HubContext>, admitted: Admitted) -> Authenticator {
    Authenticator::new(move |peer| {
        let key = Key(peer.public_key);
        let listed = admitted.borrow().contains(&key);
        if !listed {
            context.log.warn(format_args!("refused the key {key}, which is not listed"));
        }
        listed
    })
}

struct Listener {
    context: Arc<HubContext>,
    socket: Arc<IdentitySocket>,
    admitted: Admitted,
    /// By ZeroMQ's number for the connection.
    links: HashMap<u64, LinkId>,
}

impl Listener {
    async fn run(mut self) -> Option<()> {
        let mut seen = 0;
        loop {
            tokio::select! {
                received = self.socket.recv_from() => {
                    let (sender, message) = received.ok()?;
                    self.receive(&sender, message).await?;
                }
                generation = self.socket.connections_changed(seen) => {
                    seen = generation.ok()?;
                    self.reconcile().await?;
                }
                changed = self.admitted.changed() => {
                    changed.ok()?;
                    self.reconcile().await?;
                }
            }
        }
    }

    async fn receive(&mut self, sender: &Identity, mut message: Message) -> Option<()> {
        let peer = sender.peer_info();
        if !self.links.contains_key(&peer.connection_id) {
            self.reconcile().await?;
        }
        let frame = message.pop_front().unwrap_or_default();
        if let Err(reason) = check_version(&frame) {
            let from = peer.peer_address.map(|from| from.to_string()).unwrap_or_default();
            self.context.log.warn(format_args!("cannot talk to {from}: {reason}"));
            // The version alone lets the peer say the same.
            drop(self.socket.try_send_to(sender, Message::from_slice(&[VERSION])));
        } else if let Some(&link) = self.links.get(&peer.connection_id) {
            self.context.tell(link, HubEvent::Frame(frame)).await;
        }
        Some(())
    }

    /// Brings the links in line with the socket's connections and the admitted keys.
    async fn reconcile(&mut self) -> Option<()> {
        let mut gone = self.links.clone();
        for connection in self.socket.connections().await.ok()? {
            let Some(peer) = &connection.peer_info else { continue };
            let key = match peer.authentication.public_key {
                Some(PeerPublicKey::Curve(bytes)) => Some(Key(bytes)),
                _ => None,
            };
            let listed = key.is_some_and(|key| self.admitted.borrow().contains(&key));
            if self.context.is_keyed() && !listed {
                drop(self.socket.disconnect_peer(connection.connection_id).await);
            } else if gone.remove(&connection.connection_id).is_none() {
                self.accept(connection, key).await;
            }
        }
        for (connection, link) in gone {
            self.links.remove(&connection);
            self.context.tell(link, HubEvent::Down(CLOSED.into())).await;
        }
        Some(())
    }

    async fn accept(&mut self, connection: ConnectionStatus, key: Option<Key>) {
        let ConnectionStatus { connection_id, identity, .. } = connection;
        if self.links.len() >= MAX_CONNECTIONS {
            self.context.log.warn(format_args!("refused a link: {MAX_CONNECTIONS} are the most"));
            return drop(self.socket.disconnect_peer(connection_id).await);
        }
        let link = self.context.new_link();
        self.links.insert(connection_id, link);
        let (outbox, mut departures, closed) = Outbox::new();
        let (context, socket) = (self.context.clone(), self.socket.clone());
        tokio::spawn(async move {
            let send = |frame| socket.send_to(identity.clone(), Message::single(frame));
            tokio::select! { () = departures.run(&context, link, send) => {}, _ = closed => {} }
            drop(socket.disconnect_peer(connection_id).await);
        });
        drop(self.context.notices.send((link, Notice::Accepted(outbox, key))).await);
    }
}
