//! A client's end of the network.

mod answer;
mod calls;
mod find;
mod peer;
mod state;
mod work;

use crate::node::{broker_addresses, diagnostic, secret};
use crate::wire::{MAX_FRAME, RequestId};
use calls::Calls;
use eywa_link::{Address, Hub, HubLimits, KeyList, LinkThread, Meter, Traffic};
use eywa_model::{Diagnostic, ReplySink, Request, Result, Sources, Subscription, Time};
use state::ClientLoop;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::sync::mpsc;

/// Credit, not a rate, limits what a source sends.
const SOURCE: HubLimits = HubLimits { frame: MAX_FRAME, rate: None };

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ClientOptions {
    /// The client's key file, from `eywa keygen`. With none it stays on loopback
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// The sources to believe: on each line a public key, then its IRIs, `PREFIX*` or `*`
    #[arg(long, value_name = "FILE")]
    pub trust: Option<PathBuf>,
    /// Where sources connect to [default: a free port, on loopback if all brokers are there]
    #[arg(long, value_name = "HOST:PORT")]
    pub listen: Option<String>,
    /// The address that sources are given, if a router or a tunnel stands between
    #[arg(long, value_name = "HOST:PORT")]
    pub advertise: Option<String>,
}

/// The sources behind some brokers. Dropping it ends its links, and with them the work at the
/// sources.
pub struct Network {
    commands: ClientCommands,
    next_id: AtomicU64,
    address: String,
    meter: Arc<Meter>,
    _thread: LinkThread,
}

type ClientCommands = mpsc::UnboundedSender<(RequestId, ClientCommand)>;

enum ClientCommand {
    Open(Box<Request>, ReplySink),
    Credit(u32),
    WakeAt(Time),
    GiveUp(Vec<usize>),
    Close,
}

impl Network {
    /// Returns at once. The brokers and sources may be there already, or come later.
    pub fn connect(brokers: &[String], options: ClientOptions) -> Result<Self> {
        let brokers = broker_addresses(brokers)?;
        if options.key.is_some() != options.trust.is_some() {
            return Err(Diagnostic::new(
                "a client or a worker needs both `--key` and `--trust`, or neither",
            )
            .help("in the `--trust` file, write each source's public key and then `*`"));
        }
        let secret = secret(options.key.as_deref())?;
        let (commands, receiver) = mpsc::unbounded_channel();
        let (_thread, (address, meter)) = LinkThread::start("eywa-network", async move || {
            let trust = options.trust.as_deref().map(peer::read_trust).transpose()?;
            let local = secret.is_none() || brokers.iter().all(Address::is_loopback);
            let anywhere = if local { "127.0.0.1:0" } else { "0.0.0.0:0" };
            let listen = options.listen.as_deref().unwrap_or(anywhere).parse()?;
            let advertised = options.advertise.as_deref().map(str::parse).transpose()?;
            let mut hub = Hub::new(secret);
            hub.admit(trust.as_ref().map(KeyList::keys).unwrap_or_default());
            let bound = hub.listen(&listen, SOURCE).await?;
            let calls = Calls::new(&mut hub, brokers, advertised.unwrap_or(bound.clone()))?;
            Ok(((bound.to_string(), hub.meter()), ClientLoop::new(hub, calls, trust).run(receiver)))
        })
        .map_err(diagnostic)?;
        Ok(Self { commands, next_id: AtomicU64::new(0), address, meter, _thread })
    }

    /// Where it listens for sources.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The bytes to and from all brokers and sources so far.
    pub fn traffic(&self) -> Traffic {
        self.meter.traffic()
    }
}

impl Sources for Network {
    fn open(&self, request: Request, replies: ReplySink) -> Box<dyn Subscription> {
        let id = RequestId(self.next_id.fetch_add(1, Relaxed));
        let handle = RequestHandle { id, commands: self.commands.clone() };
        handle.send(ClientCommand::Open(Box::new(request), replies));
        Box::new(handle)
    }
}

struct RequestHandle {
    id: RequestId,
    commands: ClientCommands,
}

impl RequestHandle {
    fn send(&self, command: ClientCommand) {
        // It fails only once the network is dropped, and then there is nothing left to do.
        drop(self.commands.send((self.id, command)));
    }
}

impl Subscription for RequestHandle {
    fn credit(&self, replies: u32) {
        self.send(ClientCommand::Credit(replies));
    }

    fn wake_at(&self, time: Time) {
        self.send(ClientCommand::WakeAt(time));
    }

    fn give_up(&self, outputs: Vec<usize>) {
        self.send(ClientCommand::GiveUp(outputs));
    }
}

impl Drop for RequestHandle {
    fn drop(&mut self) {
        self.send(ClientCommand::Close);
    }
}
