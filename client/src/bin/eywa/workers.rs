//! `--workers` and `--worker`, and `eywa worker`, which is the other end of that.

use crate::args::Origin;
use crate::screen::CommandResult;
use eywa::{
    ClientOptions, Cluster, Keepers, Network, Node, RemoteKeepers, Result, Threads, WorkerOptions,
    WorkerServer, Workers,
};
use eywa_cluster::MAX_WORKERS;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

/// For a smaller file, threads would cost more than they give.
const LARGE_FILE: u64 = 16 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "More cores and machines")]
pub struct Scaling {
    /// Share the work among this many threads [default: all cores for a file of 16 MiB or more, else 1]
    #[arg(long, value_name = "N", env = "EYWA_WORKERS", value_parser = clap::value_parser!(u16).range(1..=MAX_WORKERS as i64))]
    workers: Option<u16>,
    /// Share the work among `eywa worker`s; give it once for each
    #[arg(long = "worker", value_name = "[KEY@]HOST:PORT")]
    addresses: Vec<String>,
}

impl Scaling {
    /// The workers that the options name. Also lets as many threads read the node's large files.
    /// With `awaits_them`, it fails if a worker is not there within `--wait`.
    pub fn open(
        &self,
        origin: &Origin,
        node: Option<&Node>,
        awaits_them: bool,
    ) -> Result<Option<Arc<dyn Workers>>> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let count = self.workers.map_or_else(cores, usize::from);
        let large = node.map(|node| node.read_large_files(LARGE_FILE, count)).unwrap_or_default();
        if self.addresses.is_empty() {
            let threads = Threads::new(count);
            let threads = if self.workers.is_some() { threads } else { threads.only_for(large) };
            return Ok((count > 1).then(|| Arc::new(threads) as _));
        }
        let key = origin.network.key.as_deref();
        let cluster = Cluster::connect(&self.addresses, key, origin.node.is_none())?;
        if awaits_them {
            cluster.wait(origin.patience().to_std())?;
        }
        Ok(Some(Arc::new(cluster)))
    }

    /// The way to the rows that its workers keep, or that earlier ones have kept.
    pub fn keepers(&self, origin: &Origin) -> Arc<dyn Keepers> {
        Arc::new(RemoteKeepers::new(&self.addresses, origin.network.key.as_deref()))
    }
}

#[derive(clap::Args)]
pub struct WorkerArguments {
    /// Where clients and other workers connect to. Beyond loopback it needs keys
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7720")]
    listen: String,
    /// The worker's key file, from `eywa keygen`
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The public keys of its clients and of their other workers, one on each line
    #[arg(long, value_name = "FILE")]
    allow: Option<PathBuf>,
    /// Take streams straight from the sources behind this broker; give it again for more brokers
    #[arg(long = "broker", value_name = "tcp://HOST:PORT")]
    brokers: Vec<String>,
    /// Where to keep the rows that it takes from live streams, for restarts and corrections
    #[arg(long, value_name = "FOLDER", default_value = "eywa-worker")]
    store: PathBuf,
    /// The sources to believe, as for a client
    #[arg(long, value_name = "FILE", requires = "brokers")]
    trust: Option<PathBuf>,
    /// Where sources connect to [default: a free port, on loopback if all brokers are there]
    #[arg(long, value_name = "HOST:PORT", requires = "brokers")]
    listen_for_sources: Option<String>,
}

impl WorkerArguments {
    pub fn run(self) -> CommandResult {
        let (stop, stopped) = mpsc::channel();
        eywa_net::on_signal(move || drop(stop))?;
        let Self { listen, key, allow, brokers, store, trust, listen_for_sources } = self;
        let options =
            ClientOptions { key: key.clone(), trust, listen: listen_for_sources, advertise: None };
        let network =
            (!brokers.is_empty()).then(|| Network::connect(&brokers, options)).transpose()?;
        let sources = network.map(|network| Arc::new(network) as _);
        // With no broker it takes no rows, but it may have some from an earlier start.
        let store = Some(store).filter(|store| sources.is_some() || store.is_dir());
        let server = WorkerServer::start(&listen, WorkerOptions { key, allow, sources, store })?;
        tracing::info!("the worker listens at {}", server.address());
        let _: Result<(), _> = stopped.recv();
        Ok(())
    }
}
