//! A source's end of the network.

mod asker;
mod catalogue;
mod state;

use crate::node::{broker_addresses, diagnostic, secret};
use eywa_http::Metrics;
use eywa_link::{Hub, Key, LinkThread, Meter, Traffic};
use eywa_model::{Result, SourceId, Sources};
use state::ServerLoop;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SourceOptions {
    /// The source's key file, from `eywa keygen`. With none it stays on loopback
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
}

/// Gives what the client with a key may see, or `None` if it may not connect. On loopback without
/// keys there is no key.
///
/// It is asked again every second. When the answer is no longer the same `Arc`, the client's link
/// ends, and its work goes on from its cursors under the new view, if there is one.
pub type Views = Box<dyn Fn(Option<&Key>) -> Option<Arc<dyn Sources>> + Send + Sync>;

/// What a source puts on the network.
pub struct Served {
    pub id: SourceId,
    /// All that the source has, from which it takes its topics.
    pub node: Arc<dyn Sources>,
    pub views: Views,
}

/// A source on the network. Dropping it ends its links, and frees their work.
pub struct Server {
    meter: Arc<Meter>,
    _thread: LinkThread,
}

/// Subscribes at every broker, now or whenever it is there, and answers the clients that call.
pub fn serve(served: Served, brokers: &[String], options: SourceOptions) -> Result<Server> {
    let (brokers, secret) = (broker_addresses(brokers)?, secret(options.key.as_deref())?);
    let (_thread, meter) = LinkThread::start("eywa-server", async move || {
        let hub = Hub::new(secret);
        Ok((hub.meter(), ServerLoop::start(hub, served, brokers)?))
    })
    .map_err(diagnostic)?;
    Ok(Server { meter, _thread })
}

impl Server {
    pub fn traffic(&self) -> Traffic {
        self.meter.traffic()
    }

    pub fn metrics(&self) -> Metrics {
        self.meter.metrics()
    }
}
