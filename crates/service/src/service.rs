//! Starts and stops the parts of a service.

use crate::http::{self, HttpSettings};
use crate::registry::Registry;
use crate::runner;
use crate::store::Store;
use crate::tasks::{blocking, no_thread};
use axum::Router;
use eywa_http::Metrics;
use eywa_model::{Duration, Result, Sources};
use eywa_source::Node;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::runtime::{Builder, Runtime};

pub struct Settings {
    /// The SQLite file that holds the queries and their reports.
    pub store: PathBuf,
    /// How many bytes of reports to keep for each query.
    pub keep: u64,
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
    running: Option<(Core, Runtime)>,
}

/// All of a service but its socket and its runtime: the store, the queries and their outputs.
/// Dropping it makes them stop, and [`stop`](Self::stop) also waits for that.
pub struct Core(Arc<Registry>);

impl Service {
    pub fn start(
        sources: Arc<dyn Sources>,
        settings: Settings,
        http: HttpSettings,
    ) -> Result<Self> {
        let guard = http.guard()?;
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.map_err(no_thread)?;
        let core = runtime.block_on(Core::start(sources, settings))?;
        let url = runtime.block_on(async { http.listen(guard, core.router(), &core.0.tasks) });
        // After an error, dropping `service` stops what has started.
        let mut service = Self { url: String::new(), running: Some((core, runtime)) };
        service.url = url?;
        Ok(service)
    }

    /// Where the HTTP API listens.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if let Some((core, runtime)) = self.running.take() {
            runtime.block_on(core.stop());
            // A name that is being looked up must not hold up the end.
            runtime.shutdown_background();
        }
    }
}

impl Core {
    /// Opens the store, and starts its queries. The tasks run on the current runtime.
    pub async fn start(sources: Arc<dyn Sources>, settings: Settings) -> Result<Self> {
        let store = Arc::new(blocking(|| Store::open(&settings.store, settings.keep))?);
        let runner = runner::start(sources.clone(), store.clone()).await?;
        let core = Self(Arc::new(Registry::new(sources, store, runner, settings)));
        core.0.restore().await?;
        Ok(core)
    }

    /// The HTTP API and the console, with no guard before them.
    pub fn router(&self) -> Router {
        http::router(self.0.clone())
    }

    /// Ends the queries and all tasks, and closes the store. A receiver that is slow to answer is
    /// not waited for: its report is sent again after the next start.
    pub async fn stop(self) {
        let Registry { runner, tasks, store, .. } = &*self.0;
        runner.stop();
        runner.ended().await;
        tasks.stop();
        tasks.ended().await;
        store.close().await;
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        self.0.runner.stop();
        self.0.tasks.stop();
    }
}
