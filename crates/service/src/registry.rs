//! The set of registered queries, and the ways to change it.

use crate::entry::Entry;
use crate::outputs::OutputHandle;
use crate::registration::{Health, QueryInfo, Registration, State};
use crate::runner::{Command, Commands};
use crate::store::{Store, StoredQuery};
use crate::tasks::{self, Tasks};
use crate::{Settings, outputs, publish};
use eywa_format::Heading;
use eywa_model::{Diagnostic, Duration, Iri, Result, Selector, Sources, nearest};
use eywa_session::{Explanation, Options};
use eywa_source::Publisher;
use eywa_syntax::StandingQuery;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::{Mutex, Semaphore, oneshot, watch};

pub(crate) struct Registry {
    pub sources: Arc<dyn Sources>,
    pub store: Arc<Store>,
    pub runner: Commands,
    pub settings: Settings,
    pub tasks: Tasks,
    /// Held while the store changes too, so that the two always agree.
    entries: Mutex<BTreeMap<Iri, Arc<Entry>>>,
    /// Bounds the threads that wait for sources or compile.
    planners: Arc<Semaphore>,
}

/// What a query needs in order to start.
struct Ready {
    query: StandingQuery,
    options: Options,
    publisher: Publisher,
}

/// Why a request was not carried out.
pub(crate) enum Refusal {
    Invalid(Diagnostic),
    Unknown(Diagnostic),
    Taken(Diagnostic),
    Broken(Diagnostic),
}

impl Registry {
    pub fn new(
        sources: Arc<dyn Sources>,
        store: Arc<Store>,
        runner: Commands,
        settings: Settings,
    ) -> Self {
        let planners = Arc::new(Semaphore::new(8));
        let (tasks, entries) = Default::default();
        Self { sources, store, runner, settings, tasks, entries, planners }
    }

    /// Starts the queries that were registered when the service last ran.
    pub async fn restore(&self) -> Result<()> {
        for stored in self.store.queries().await? {
            let registration: Registration = serde_json::from_str(&stored.registration)
                .map_err(|e| Diagnostic::new(format!("<{}> cannot be read: {e}", stored.iri)))?;
            let copy = registration.clone();
            let prepared = self.aside(move |_| copy.targets().and_then(|_| prepare(&copy))).await;
            let ready = prepared.and_then(|(query, options)| {
                let heading = Heading::new(&query).named(&stored.iri);
                let publisher =
                    publish::offer(&self.settings.node, &heading, registration.changes)?;
                Ok(Ready { query, options, publisher })
            });
            let entry = self.start(stored, registration, ready).await;
            self.entries.lock().await.insert(entry.heading.iri.clone(), entry);
        }
        Ok(())
    }

    /// Runs work that blocks, or needs the deep stack of the parser and the compiler.
    pub async fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Sources) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = self.planners.clone().acquire_owned().await;
        let (sources, (sender, receiver)) = (self.sources.clone(), oneshot::channel());
        tasks::thread("planner", move || {
            let _ = sender.send(work(&*sources));
            drop(permit);
        })?;
        receiver.await.map_err(|_| Diagnostic::new("the planner stopped with no answer"))?
    }

    pub async fn explain(
        &self,
        request: &Registration,
    ) -> Result<(StandingQuery, Options, Explanation)> {
        let (wait, request) = (self.settings.wait, request.clone());
        self.aside(move |sources| {
            let (query, options) = prepare(&request)?;
            let options = Options { wait, ..options };
            let explanation = eywa_session::explain(sources, &query, &options)?;
            Ok((query, options, explanation))
        })
        .await
    }

    /// Stores and starts a query, if it can run now.
    pub async fn register(&self, request: Registration) -> Result<Arc<Entry>, Refusal> {
        let outputs = request.targets().map_err(Refusal::Invalid)?.len();
        let (query, options, plan) = self.explain(&request).await.map_err(Refusal::Invalid)?;
        let heading = Heading::new(&query);
        let heading = match &request.name {
            Some(name) => heading.named(name),
            None => heading,
        };
        let Heading { name, iri, .. } = heading.clone();
        if matches!(&*name, "" | "." | "..") || name.len() > 1024 {
            let problem = Diagnostic::new("a query's name is a word or an IRI of up to 1024 bytes");
            return Err(Refusal::Invalid(problem));
        }
        let mut entries = self.entries.lock().await;
        if entries.contains_key(&iri) {
            let problem = Diagnostic::new(format!("a query named `{name}` is registered already"));
            return Err(Refusal::Taken(problem.help("drop it first, or choose another name")));
        }
        let publisher = self.offer(&heading, request.changes).await.map_err(|problem| {
            let message = format!("the reports cannot be published: {}", problem.message);
            Refusal::Taken(Diagnostic::new(message).help("give the query another name with --name"))
        })?;
        let text = serde_json::json!(request).to_string();
        let stored = self.store.insert(&iri, &text, outputs).await;
        let ready = Ready { query, options, publisher };
        let entry = self.start(stored.map_err(Refusal::Broken)?, request, Ok(ready)).await;
        let warnings = plan.warnings.into_iter().map(Into::into).collect();
        entry.health.send_modify(|health| health.warnings = warnings);
        entries.insert(iri, entry.clone());
        Ok(entry)
    }

    /// Offers a new query's stream, under an IRI that no other stream has.
    async fn offer(&self, heading: &Heading, changes: bool) -> Result<Publisher> {
        let (selector, own) = (Selector::Iri(heading.iri.clone()), self.settings.node.clone());
        let others = self.aside(|sources| eywa_session::find(sources, selector, Duration::ZERO));
        // The offer of a query that was just dropped here may not have been withdrawn yet.
        if others.await?.iter().any(|offer| offer.source != own.id()) {
            return Err(Diagnostic::new(format!("<{}> is offered already", heading.iri)));
        }
        let publisher = publish::offer(&own, heading, changes)?;
        if publisher.checkpoint().is_none() {
            return Ok(publisher);
        }
        // This spool has outlived the store that knew its query.
        publisher.discard();
        publish::offer(&own, heading, changes)
    }

    /// A stored query that cannot be made ready is listed as failed, so that it can be dropped.
    async fn start(
        &self,
        stored: StoredQuery,
        registration: Registration,
        ready: Result<Ready>,
    ) -> Arc<Entry> {
        let heading = ready.as_ref().map(|ready| Heading::new(&ready.query)).unwrap_or_default();
        // Outputs that cannot be read have made `ready` an error.
        let targets = registration.targets().unwrap_or_default();
        let entry = Arc::new(Entry {
            id: stored.id,
            heading: heading.named(&stored.iri),
            registration,
            stored: watch::Sender::new(Some(stored.position)),
            health: watch::Sender::new(Health::default()),
            outputs: targets.into_iter().map(OutputHandle::new).collect(),
            publishing: Mutex::default(),
        });
        match ready {
            Ok(Ready { query, options, publisher }) => {
                let publishing = publish::follow(self.store.clone(), entry.clone(), publisher);
                *entry.publishing.lock().await = Some(self.tasks.spawn(publishing));
                if stored.position.finished {
                    entry.health.send_modify(|health| health.state = State::Finished);
                } else {
                    let options = eywa_session::Options { members: stored.members, ..options };
                    self.runner.send(Command::Start(entry.clone(), Box::new((query, options))));
                }
            }
            Err(error) => entry.health.send_modify(|health| {
                (health.state, health.error) = (State::Failed, Some(error.into()));
            }),
        }
        for position in 0..entry.outputs.len() {
            self.tasks.spawn(outputs::deliver(self.store.clone(), entry.clone(), position));
        }
        entry
    }

    pub async fn info(&self, entry: &Entry) -> Result<QueryInfo, Refusal> {
        entry.info(&self.store).await.map_err(Refusal::Broken)
    }

    pub async fn list(&self) -> Result<Vec<QueryInfo>, Refusal> {
        let entries: Vec<_> = self.entries.lock().await.values().cloned().collect();
        let mut queries = Vec::new();
        for entry in entries {
            queries.push(self.info(&entry).await?);
        }
        Ok(queries)
    }

    pub async fn get(&self, name: &str) -> Result<Arc<Entry>, Refusal> {
        find(&*self.entries.lock().await, name)
    }

    /// Stops a query, and deletes its reports. Gives the count of those that were not delivered.
    pub async fn remove(&self, name: &str) -> Result<u64, Refusal> {
        let mut entries = self.entries.lock().await;
        let entry = find(&entries, name)?;
        let undelivered = self.store.delete(entry.id).await.map_err(Refusal::Broken)?;
        entries.remove(&entry.heading.iri);
        entry.stored.send_replace(None);
        self.runner.send(Command::Drop(entry.id));
        if let Some(publishing) = entry.publishing.lock().await.take() {
            let _ = publishing.await;
        }
        if undelivered > 0 {
            tracing::warn!(
                "{} is dropped with {undelivered} undelivered reports",
                entry.heading.name
            );
        }
        Ok(undelivered)
    }
}

fn prepare(registration: &Registration) -> Result<(StandingQuery, Options)> {
    let file = registration.file.as_deref().unwrap_or("query");
    Ok((StandingQuery::parse(&registration.query, file)?, registration.options()?))
}

fn find(entries: &BTreeMap<Iri, Arc<Entry>>, name: &str) -> Result<Arc<Entry>, Refusal> {
    entries.get(&Heading::iri_of(name)).cloned().ok_or_else(|| {
        let known = nearest(name, entries.values().map(|entry| &*entry.heading.name), 3);
        let help = match known.is_empty() {
            true => "the service has no queries".to_owned(),
            false => format!("the nearest names are: {}", known.join(", ")),
        };
        Refusal::Unknown(Diagnostic::new(format!("no query is named `{name}`")).help(help))
    })
}
