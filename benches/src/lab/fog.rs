//! A broker and its sources, as processes on loopback.

use super::{Lab, Process};
use anyhow::{Context, Result};
use eywa_net::{ClientOptions, Network};
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

pub struct Fog {
    pub address: String,
    pub broker: Process,
    pub sources: Vec<Process>,
    metrics: Vec<SocketAddr>,
}

impl Fog {
    /// Starts a source for each node file.
    pub fn start(lab: &Lab, nodes: &[PathBuf]) -> Result<Self> {
        let mut broker =
            lab.start(lab.program("eywa-broker")?.args(["--listen", "127.0.0.1:0"]))?;
        let address = broker.logged("listening on ")?;
        let mut fog = Self { address, broker, sources: Vec::new(), metrics: Vec::new() };
        for node in nodes {
            let metrics = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
            let mut command = lab.program("eywa-source")?;
            command.arg(node).args(["--broker", &fog.address, "--metrics", &metrics.to_string()]);
            let mut source = lab.start(&mut command)?;
            source.logged("has started")?;
            fog.sources.push(source);
            fog.metrics.push(metrics);
        }
        Ok(fog)
    }

    /// What tells a client where the streams are.
    pub fn arguments(&self) -> Vec<String> {
        vec!["--broker".into(), self.address.clone()]
    }

    /// The bytes that the sources have sent, with their framing.
    pub fn sent(&self) -> Result<f64> {
        let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
        let sent = |address| {
            let mut response = agent.get(format!("http://{address}/metrics")).call()?;
            let text = response.body_mut().read_to_string()?;
            let total = text.lines().find_map(|line| line.strip_prefix("eywa_sent_bytes_total "));
            Ok(total.context("the source does not count its bytes")?.parse::<f64>()?)
        };
        self.metrics.iter().map(sent).sum()
    }

    /// The resident bytes of the largest source.
    pub fn source_resident(&self) -> Result<f64> {
        self.sources.iter().try_fold(0.0, |most, source| Ok(source.resident()?.max(most)))
    }

    /// A client's end of the network, in this process.
    pub fn connect(broker: &str) -> Result<Arc<Network>> {
        Ok(Arc::new(Network::connect(&[broker.to_owned()], ClientOptions::default())?))
    }
}
