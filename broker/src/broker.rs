//! Starts a broker, and keeps its list of keys fresh.

use crate::table::TopicTable;
use eywa_http::Metrics;
use eywa_link::{Hub, HubLimits, KeyList, LinkError, MAX_CONTROL_FRAME, MAX_TOPICS, Meter};
use eywa_link::{LinkThread, Result, Secret, ticks};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// A client can say all its topics twice in a second.
const LIMITS: HubLimits = HubLimits { frame: MAX_CONTROL_FRAME, rate: Some(2 * MAX_TOPICS as u32) };

#[derive(Clone, Debug, Default, clap::Args)]
pub struct BrokerOptions {
    /// The broker's key file, from `eywa keygen`. With none it stays on loopback
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// The public keys that may connect, one on each line. Changes apply within a second
    #[arg(long, value_name = "FILE")]
    pub allow: Option<PathBuf>,
}

/// A running broker. Dropping it stops it.
pub struct Broker {
    address: String,
    meter: Arc<Meter>,
    _thread: LinkThread,
}

impl Broker {
    /// Listens on `HOST:PORT`. With port 0 the system chooses one.
    pub fn start(listen: &str, options: BrokerOptions) -> Result<Self> {
        let listen = listen.parse()?;
        if options.key.is_some() != options.allow.is_some() {
            return Err(LinkError::new("a broker needs both `--key` and `--allow`, or neither")
                .help("list the public keys of its sources and clients in the `--allow` file"));
        }
        let secret = options.key.as_deref().map(Secret::read).transpose()?;
        let allowed = options.allow.as_deref().map(KeyList::read).transpose()?;
        let key = secret.as_ref().map(|secret| format!("{}@", secret.public())).unwrap_or_default();
        let (_thread, (address, meter)) = LinkThread::start("eywa-broker", async move || {
            let mut hub = Hub::new(secret);
            hub.admit(allowed.as_ref().map(KeyList::keys).unwrap_or_default());
            let bound = hub.listen(&listen, LIMITS).await?;
            Ok(((format!("{key}{bound}"), hub.meter()), run(TopicTable::new(hub), allowed)))
        })?;
        Ok(Self { address, meter, _thread })
    }

    /// What sources and clients give as their broker, with the key if there is one.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn metrics(&self) -> Metrics {
        self.meter.metrics()
    }
}

async fn run(mut table: TopicTable, mut allowed: Option<KeyList>) {
    let mut ticks = ticks(Duration::from_secs(1));
    loop {
        tokio::select! {
            biased;
            _ = ticks.tick(), if allowed.is_some() => {
                if let Some(allowed) = &mut allowed && !allowed.reload().is_empty() {
                    table.hub.admit(allowed.keys());
                }
            }
            (link, event) = table.hub.next() => table.handle(link, event),
        }
    }
}
