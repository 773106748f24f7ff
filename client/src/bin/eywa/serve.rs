//! `eywa serve`: the service, until a signal stops it.

use crate::args::{Origin, TokenArguments};
use crate::screen::CommandResult;
use crate::workers::Scaling;
use bytesize::ByteSize;
use eywa::{Diagnostic, Network, Node, SourceOptions, Sources};
use eywa_http::Metrics;
use eywa_http::tls::Identity;
use eywa_service::{HttpSettings, Service, Settings};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

#[derive(clap::Args)]
pub struct ServeArguments {
    /// The SQLite file that holds the queries. Their reports lie in a folder beside it
    #[arg(long, value_name = "FILE", default_value = "eywa.db")]
    store: PathBuf,
    /// How much of each query's reports to keep
    #[arg(long, value_name = "SIZE", default_value = "64MiB")]
    keep: ByteSize,
    /// The folder in which outputs may write files [default: outputs, beside the store]
    #[arg(long, value_name = "FOLDER")]
    outputs: Option<PathBuf>,
    /// Where the HTTP API listens. Beyond loopback it needs a token and TLS
    #[arg(long, value_name = "IP:PORT", default_value_t = HttpSettings::default().address)]
    http: SocketAddr,
    #[command(flatten)]
    token: TokenArguments,
    /// The PEM file of the API's certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM file of the certificate's key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A TOML file of [[access]] rules: which keys may read the published reports
    #[arg(long, value_name = "FILE", conflicts_with = "node")]
    access: Option<PathBuf>,
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    scaling: Scaling,
}

impl ServeArguments {
    pub fn run(self) -> CommandResult {
        let (stop, stopped) = mpsc::channel();
        eywa_net::on_signal(move || drop(stop))?;
        let Origin { brokers, network: options, .. } = &self.origin;
        let (node, network) = match &self.origin.node {
            Some(path) => (Node::start(path)?, None),
            None => (self.own_node()?, Some(Arc::new(Network::connect(brokers, options.clone())?))),
        };
        let sources: Arc<dyn Sources> = match network.clone() {
            Some(network) => network,
            None => Arc::new(node.clone()),
        };
        let workers = self.scaling.open(&self.origin, Some(&node), false)?;
        let keepers = Some(self.scaling.keepers(&self.origin));
        let metrics = Box::new(move || network.as_deref().map(traffic).unwrap_or_default());
        let tls = self.tls_cert.zip(self.tls_key).map(|(cert, key)| Identity { cert, key });
        let http = HttpSettings { address: self.http, token: self.token.read()?, tls };
        let (store, keep, wait) = (self.store, self.keep.0, self.origin.wait());
        let outputs = self.outputs.unwrap_or_else(|| store.with_file_name("outputs"));
        let settings =
            Settings { store, keep, outputs, wait, workers, keepers, metrics, node: node.clone() };
        let service = Service::start(sources, settings, http)?;
        // The server stops first, so that readers see the service go away and not its streams.
        let options = SourceOptions { key: options.key.clone() };
        let _server = (!brokers.is_empty()).then(|| node.serve(brokers, options)).transpose()?;
        node.watch_file()?;
        tracing::info!("the service listens at {}", service.url());
        let _: Result<(), _> = stopped.recv();
        Ok(())
    }

    /// The source through which the service publishes reports to the network.
    fn own_node(&self) -> Result<Node, Diagnostic> {
        let node = Node::empty("eywa serve", Some(&self.store.with_added_extension("spool")))?;
        if let Some(rules) = &self.access {
            node.follow_rules(rules)?;
        }
        Ok(node)
    }
}

fn traffic(network: &Network) -> Metrics {
    let traffic = network.traffic();
    Metrics::default()
        .with("eywa_client_sent_bytes_total", "Bytes sent to other nodes.", traffic.sent)
        .with("eywa_client_received_bytes_total", "Bytes from other nodes.", traffic.received)
}
