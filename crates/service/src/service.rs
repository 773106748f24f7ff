//! Starts and stops the parts of a service.

use crate::http::{self, HttpSettings};
use crate::registry::Registry;
use crate::runner::{self, RunnerCommand};
use crate::store::Store;
use crate::tasks;
use axum::Router;
use eywa_http::Metrics;
use eywa_model::{Duration, Result, Sources};
use eywa_source::Node;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::runtime::Runtime;

/// How long a service that stops waits for its queries' last turn and checkpoints.
const LAST_TURN: std::time::Duration = std::time::Duration::from_secs(8);

pub struct Settings {
    /// The SQLite file that holds the queries. Their reports and checkpoints lie in a folder beside it.
    pub store: PathBuf,
    /// How many bytes of reports to keep for each query.
    pub keep: u64,
    /// The folder in which outputs may write files.
    pub outputs: PathBuf,
    /// How long a new query waits for its streams to be offered.
    pub wait: Duration,
    /// Offers each query's reports as a stream.
    pub node: Node,
    /// They run the queries' keyed operators.
    pub workers: Option<Arc<dyn eywa_session::Workers>>,
    /// The way to the rows that workers keep for the service.
    pub keepers: Option<Arc<dyn eywa_session::Keepers>>,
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
        let runtime = tasks::runtime(2)?;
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
        let spools = settings.node.spool_directory();
        // An old store's queries are parsed, which takes a deep stack.
        let (path, keep, spools) =
            (settings.store.clone(), settings.keep, spools.map(PathBuf::from));
        let store =
            Arc::new(tasks::aside(move || Store::open(&path, keep, spools.as_deref())).await?);
        let stored = store.queries().await?;
        let registered = stored.iter().map(|query| query.account.id).collect();
        let runner = runner::start(
            sources.clone(),
            store.clone(),
            registered,
            settings.workers.clone(),
            settings.keepers.clone(),
        )
        .await?;
        let core = Self(Arc::new(Registry::new(sources, store, runner, settings)));
        core.0.restore(stored).await?;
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
        runner.send(RunnerCommand::End);
        if tokio::time::timeout(LAST_TURN, runner.ended()).await.is_err() {
            tracing::warn!("the queries are slow to stop, and go on from earlier checkpoints");
        }
        tasks.stop();
        tasks.ended().await;
        self.0.close().await;
        store.close().await;
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        self.0.runner.send(RunnerCommand::End);
        self.0.tasks.stop();
    }
}
