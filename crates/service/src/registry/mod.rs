//! The set of registered queries.

mod change;
mod present;
mod sequel;
mod since;

use crate::entry::RegistryEntry;
use crate::http::Lookout;
use crate::outputs::{self, OutputHandle, OutputLink, Trust};
use crate::registration::Registration;
use crate::runner::{RunnerCommand, RunnerHandle};
use crate::status::{Health, QueryInfo, State};
use crate::store::{Account, Store, StoredQuery};
use crate::tasks::{self, Tasks};
use crate::{Settings, publish};
use eywa_format::Heading;
use eywa_model::{Diagnostic, Iri, Result, Sources, nearest};
use eywa_session::{Explanation, Options};
use eywa_source::StoredOffer;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::task::JoinHandle;

pub(crate) struct Registry {
    pub sources: Arc<dyn Sources>,
    pub store: Arc<Store>,
    pub runner: RunnerHandle,
    pub settings: Settings,
    pub tasks: Tasks,
    pub lookout: Lookout,
    /// Held while the store changes too, so that the two always agree.
    queries: Mutex<Queries>,
    /// Bounds the threads that wait for sources or compile.
    planners: Arc<Semaphore>,
}

type Queries = BTreeMap<Iri, Active>;

/// A query, and the tasks that deliver to its outputs.
struct Active {
    entry: Arc<RegistryEntry>,
    couriers: Vec<JoinHandle<Option<()>>>,
}

/// Why a request was not carried out.
pub(crate) enum RegistryRefusal {
    Invalid(Diagnostic),
    Unknown(Diagnostic),
    Taken(Diagnostic),
    Broken(Diagnostic),
}

impl Registry {
    pub fn new(
        sources: Arc<dyn Sources>,
        store: Arc<Store>,
        runner: RunnerHandle,
        settings: Settings,
    ) -> Self {
        let planners = Arc::new(Semaphore::new(8));
        let (tasks, queries): (Tasks, _) = Default::default();
        let lookout = Lookout::start(sources.clone(), settings.node.clone(), &tasks);
        Self { sources, store, runner, settings, tasks, lookout, queries, planners }
    }

    /// Starts the queries that were registered when the service last ran.
    pub async fn restore(&self, stored: Vec<StoredQuery>) -> Result<()> {
        let read = |StoredQuery { iri, registration, account }| {
            let registration: Registration = serde_json::from_str(&registration)
                .map_err(|error| Diagnostic::new(format!("<{iri}> cannot be read: {error}")))?;
            // The runner finds the same mistake, and shows it.
            let heading = registration.parse().map(|query| Heading::new(&query));
            Ok((account, heading.unwrap_or_default().named(&iri), registration))
        };
        let stored: Vec<_> = self.aside(move |_| stored.into_iter().map(read).collect()).await?;
        let mut queries = self.queries.lock().await;
        for (account, heading, registration) in stored {
            let active = self.activate(account, heading, registration, None);
            queries.insert(active.entry.heading.iri.clone(), active);
        }
        // They start together, after all their streams are offered.
        queries.values().for_each(|active| self.run(&active.entry));
        Ok(())
    }

    /// Offers a query's stream, unless `offer` is that already, and starts its outputs. If that
    /// fails the query is listed as failed, so that it can be replaced or dropped.
    fn activate(
        &self,
        account: Arc<Account>,
        heading: Heading,
        registration: Registration,
        offer: Option<Arc<StoredOffer>>,
    ) -> Active {
        let mut health = Health::default();
        if account.ledger.borrow().position.finished {
            health.state = State::Finished;
        }
        let mut fail = |error: Diagnostic| {
            (health.state, health.error) = (State::Failed, Some(error.into()));
        };
        let node = &self.settings.node;
        let offer = offer.or_else(|| {
            let offer = publish::offer(node, &self.store, &account, &heading, &registration);
            offer.map(Arc::new).map_err(&mut fail).ok()
        });
        let outputs = self.open_outputs(&heading, &registration).map_err(fail).unwrap_or_default();
        let handles = outputs.iter().map(|output| OutputHandle::new(output.name())).collect();
        let health = watch::Sender::new(health);
        let entry = Arc::new(RegistryEntry {
            account,
            heading,
            registration,
            health,
            outputs: handles,
            offer,
        });
        let deliver = |(position, output)| {
            self.tasks.spawn(outputs::deliver(self.store.clone(), entry.clone(), position, output))
        };
        Active { couriers: outputs.into_iter().enumerate().map(deliver).collect(), entry }
    }

    fn run(&self, entry: &Arc<RegistryEntry>) {
        if entry.health.borrow().state == State::Starting {
            self.runner.send(RunnerCommand::Start(entry.clone()));
        }
    }

    fn open_outputs(
        &self,
        heading: &Heading,
        registration: &Registration,
    ) -> Result<Vec<Box<dyn OutputLink>>> {
        outputs::open_all(heading, registration, &Trust::Guest(self.settings.outputs.clone()))
    }

    /// Runs work that blocks, or needs the deep stack of the parser and the compiler.
    pub async fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Sources) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = self.planners.clone().acquire_owned().await;
        let sources = self.sources.clone();
        tasks::aside(move || {
            let _permit = permit;
            work(&*sources)
        })
        .await
    }

    /// Checks that a query can run now.
    pub async fn explain(&self, request: &Registration) -> Result<(Heading, Explanation)> {
        let (wait, request) = (self.settings.wait, request.clone());
        self.aside(move |sources| {
            let (query, options) = (request.parse()?, Options { wait, ..request.options()? });
            Ok((request.heading(&query), eywa_session::explain(sources, &query, &options)?))
        })
        .await
    }

    pub async fn info(&self, entry: &RegistryEntry) -> Result<QueryInfo, RegistryRefusal> {
        entry.info(&self.store).await.map_err(RegistryRefusal::Broken)
    }

    pub async fn list(&self) -> Result<Vec<QueryInfo>, RegistryRefusal> {
        let entries: Vec<_> =
            self.queries.lock().await.values().map(|active| active.entry.clone()).collect();
        let mut queries = Vec::new();
        for entry in entries {
            queries.push(self.info(&entry).await?);
        }
        Ok(queries)
    }

    pub async fn get(&self, name: &str) -> Result<Arc<RegistryEntry>, RegistryRefusal> {
        let queries = self.queries.lock().await;
        let active = queries.get(&Heading::iri_of(name)).ok_or_else(|| unknown(&queries, name))?;
        Ok(active.entry.clone())
    }

    /// Withdraws the streams of all queries.
    pub async fn close(&self) {
        self.queries.lock().await.values().for_each(Active::withdraw);
    }
}

impl Active {
    async fn stop_outputs(&mut self) {
        for courier in self.couriers.drain(..) {
            courier.abort();
            courier.await.ok();
        }
    }

    fn withdraw(&self) {
        self.entry.offer.iter().for_each(|offer| offer.withdraw());
    }
}

fn unknown(queries: &Queries, name: &str) -> RegistryRefusal {
    let known = nearest(name, queries.values().map(|active| &*active.entry.heading.name), 3);
    let help = match known.is_empty() {
        true => "the service has no queries".to_owned(),
        false => format!("the nearest names are: {}", known.join(", ")),
    };
    RegistryRefusal::Unknown(Diagnostic::new(format!("no query is named `{name}`")).help(help))
}
