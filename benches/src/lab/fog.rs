//! A broker and its sources, as processes on loopback.

use super::{Lab, Process, read, write};
use anyhow::{Context, Result};
use eywa_net::{ClientOptions, Network};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Fog {
    pub address: String,
    pub broker: Process,
    pub sources: Vec<Process>,
    metrics: Vec<SocketAddr>,
    /// The client's options for its key and for whom it trusts.
    client_keys: Vec<String>,
}

/// The anonymous bytes of each node, or 0 where there is none. Of sources, the largest counts.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct Anonymous {
    pub broker: f64,
    pub source: f64,
    pub client: f64,
}

/// A node's key file, and its public key.
struct Key {
    file: String,
    public: String,
}

impl Anonymous {
    pub fn of(client: &Process, fog: Option<&Fog>) -> Result<Self> {
        let mut now = Self { client: client.anonymous()?, ..Self::default() };
        if let Some(fog) = fog {
            now.broker = fog.broker.anonymous()?;
            for source in &fog.sources {
                now.source = now.source.max(source.anonymous()?);
            }
        }
        Ok(now)
    }

    pub fn max(self, other: Self) -> Self {
        Self {
            broker: self.broker.max(other.broker),
            source: self.source.max(other.source),
            client: self.client.max(other.client),
        }
    }
}

impl Key {
    fn of(lab: &Lab, node: &str) -> Result<Self> {
        let file = lab.path(&format!("{node}.key"));
        let mut command = lab.program("eywa")?;
        command.arg("keygen").args(file.exists().then_some("--show")).arg(&file);
        let public = lab.run(&mut command)?.text()?.trim().to_owned();
        Ok(Self { file: file.display().to_string(), public })
    }
}

impl Fog {
    /// Starts a source for each node file.
    pub fn start(lab: &Lab, nodes: &[PathBuf]) -> Result<Self> {
        let mut fog = Self::around_broker(lab, &[])?;
        for node in nodes {
            let metrics = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
            fog.add_source(lab, node, ["--metrics", &metrics.to_string()])?;
            fog.metrics.push(metrics);
        }
        Ok(fog)
    }

    /// Starts one source, with keys on every link. The client may read all that it offers.
    pub fn with_keys(lab: &Lab, node: &Path) -> Result<Self> {
        let (broker, source) = (Key::of(lab, "broker")?, Key::of(lab, "source")?);
        let client = Key::of(lab, "client")?;
        let list = |name, text: String| anyhow::Ok(lab.write(name, &text)?.display().to_string());
        let allow = list("allow", format!("{}\n{}\n", source.public, client.public))?;
        let trust = list("trust", format!("{} *\n", source.public))?;
        let access = format!("keys = [\"{}\"]\nstreams = [\"*\"]\ngraphs = [\"*\"]", client.public);
        let keyed = node.with_extension("keys.toml");
        write(&keyed, &format!("{}\n[[access]]\n{access}\n", read(node)?))?;

        let mut fog = Self::around_broker(lab, &["--key", &broker.file, "--allow", &allow])?;
        fog.client_keys = vec!["--key".into(), client.file, "--trust".into(), trust];
        fog.add_source(lab, &keyed, ["--key", &source.file])?;
        Ok(fog)
    }

    fn around_broker(lab: &Lab, options: &[&str]) -> Result<Self> {
        let mut command = lab.program("eywa-broker")?;
        let mut broker = lab.start(command.args(["--listen", "127.0.0.1:0"]).args(options))?;
        let address = broker.logged("listening on ")?;
        let (sources, metrics, client_keys) = Default::default();
        Ok(Self { address, broker, sources, metrics, client_keys })
    }

    fn add_source(&mut self, lab: &Lab, node: &Path, options: [&str; 2]) -> Result<()> {
        let mut command = lab.program("eywa-source")?;
        let mut source =
            lab.start(command.arg(node).args(["--broker", &self.address]).args(options))?;
        source.logged("has started")?;
        self.sources.push(source);
        Ok(())
    }

    /// What tells a client where the streams are.
    pub fn arguments(&self) -> Vec<String> {
        [vec!["--broker".into(), self.address.clone()], self.client_keys.clone()].concat()
    }

    /// Ends the broker and the sources, and gives the CPU seconds that they took in all.
    pub fn end(self) -> Result<f64> {
        self.sources.into_iter().chain([self.broker]).map(Process::end).sum()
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
