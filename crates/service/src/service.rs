//! Starts and stops the parts of a service.

use crate::http::{self, HttpSettings};
use crate::registry::Registry;
use crate::runner::{self, Commands};
use crate::store::Store;
use eywa_http::Metrics;
use eywa_model::{Diagnostic, Duration, Result, Sources};
use eywa_source::Node;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use tokio::runtime::Runtime;

pub struct Settings {
    /// The SQLite file that holds the queries and their reports.
    pub store: PathBuf,
    /// How many bytes of reports to keep for each query.
    pub keep: u64,
    pub http: HttpSettings,
    /// How long a new query waits for its streams to be offered.
    pub wait: Duration,
    /// Offers each query's reports as a stream.
    pub node: Node,
    /// More figures for `/metrics`.
    pub metrics: Box<dyn Fn() -> Metrics + Send + Sync>,
}

/// A running service. Dropping it stops it, and its queries go on when it is next started.
pub struct Service {
    url: String,
    runner: Option<(Commands, JoinHandle<()>)>,
    runtime: Option<Runtime>,
}

impl Service {
    pub fn start(sources: Arc<dyn Sources>, settings: Settings) -> Result<Self> {
        settings.http.check()?;
        crate::web::prepare_tls();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.map_err(no_thread)?;
        let handle = runtime.handle().clone();
        let store = Arc::new(handle.block_on(Store::open(&settings.store, settings.keep))?);
        let (commands, thread) = runner::start(sources.clone(), store.clone(), handle.clone())?;
        let registry = Arc::new(Registry::new(sources, store, commands.clone(), settings));
        let runner = Some((commands, thread));
        let mut service = Self { url: String::new(), runner, runtime: Some(runtime) };
        handle.block_on(registry.restore())?;
        service.url = handle.block_on(http::listen(registry))?;
        Ok(service)
    }

    /// Where the HTTP API listens.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if let Some((commands, thread)) = self.runner.take() {
            commands.stop();
            let _ = thread.join();
        }
        // A webhook that is slow to answer is not waited for: its report is sent again.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_timeout(std::time::Duration::from_secs(1));
        }
    }
}

/// Starts a thread whose stack is deep enough for any query that the parser accepts.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    std::thread::Builder::new()
        .name(name.into())
        .stack_size(64 << 20)
        .spawn(work)
        .map_err(no_thread)
}

fn no_thread(error: std::io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot start a thread: {error}"))
}
