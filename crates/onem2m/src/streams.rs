//! The streams on offer: kept in step with the scans, and followed while they are read.

use crate::address::ResourceAddress;
use crate::connector::ConnectorContext;
use crate::content::mapping;
use crate::follow::{Follower, SharedOutlet};
use crate::host::{Host, Offer};
use crate::survey::ContainerSurvey;
use crate::{remembered, subscription};
use eywa_model::{Iri, Labels, Result};
use futures_util::future::join_all;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tokio::task::{JoinHandle, spawn_local};

/// For so long after a stream was last read, its reader may be a client that is cut off, and will
/// want all that it missed.
const RECALL: Duration = Duration::from_secs(3600);

pub(crate) struct Streams<H> {
    context: Rc<ConnectorContext>,
    host: H,
    file: Option<PathBuf>,
    offered: BTreeMap<ResourceAddress, ContainerStream>,
    has_changed: bool,
}

struct ContainerStream {
    labels: Labels,
    outlet: SharedOutlet,
    last_read: Instant,
    /// Follows the container, or removes a stale subscription from it. Never both at once.
    task: Option<JoinHandle<()>>,
}

impl<H: Host> Streams<H> {
    /// Offers what was offered before a restart.
    pub fn new(context: Rc<ConnectorContext>, host: H) -> Self {
        let name = format!("onem2m-{:016x}.json", eywa_model::origin(&[&context.settings.url()]));
        let file = host.directory().map(|directory| directory.join(name));
        let containers = file.as_deref().map(|path| {
            remembered::load(path).unwrap_or_else(|error| {
                tracing::warn!("waiting for a scan: cannot read {}: {error}", path.display());
                Vec::new()
            })
        });
        let mut streams =
            Self { context, host, file, offered: BTreeMap::new(), has_changed: false };
        containers.into_iter().flatten().for_each(|(address, labels)| streams.add(address, labels));
        streams
    }

    /// Starts to follow the containers whose streams have got a reader.
    pub fn attend(&mut self) {
        for (address, stream) in &mut self.offered {
            if !stream.outlet.borrow().is_read() {
                continue;
            }
            let skips = std::mem::replace(&mut stream.last_read, Instant::now()).elapsed() > RECALL;
            if !stream.is_busy() {
                let content = self.context.settings.content(&stream.labels);
                let (context, outlet) = (self.context.clone(), stream.outlet.clone());
                let follower = Follower::new(context, address.clone(), content, outlet, skips);
                stream.task = Some(spawn_local(follower.run()));
            }
        }
    }

    pub async fn apply(&mut self, survey: ContainerSurvey) {
        let is_gone = |address: &ResourceAddress, stream: &mut ContainerStream| {
            // A CSE that is no longer registered may only be restarting.
            let has_left = survey.troubles.is_empty() && stream.last_read.elapsed() > RECALL;
            !survey.containers.contains_key(address)
                && !survey.left_out.contains(address)
                && (survey.settled.contains(&address.cse.id) || has_left)
        };
        for (address, stream) in self.offered.extract_if(.., is_gone).collect::<Vec<_>>() {
            tracing::info!("withdrawing <{}>", self.iri(&address));
            stream.discard().await;
            self.has_changed = true;
        }
        for (address, labels) in survey.containers {
            // New labels need a new offer, which would end the queries that read the stream.
            let stands = |stream: &ContainerStream| {
                stream.labels == labels || stream.is_busy() || stream.outlet.borrow().is_read()
            };
            if !self.offered.get(&address).is_some_and(stands) {
                self.offered.remove(&address);
                self.add(address, labels);
            }
        }
        survey.subscribed.into_iter().for_each(|address| self.remove_if_stale(address));
        self.remember();
    }

    /// Stops following, and removes the subscriptions.
    pub async fn close(&mut self) {
        let busy = self.offered.iter().filter(|(_, stream)| stream.is_busy());
        let removals = busy.map(|(address, stream)| {
            stream.task.iter().for_each(JoinHandle::abort);
            subscription::remove(&self.context, address)
        });
        join_all(removals).await;
    }

    fn add(&mut self, address: ResourceAddress, labels: Labels) {
        if self.offered.len() >= self.context.settings.max_containers {
            return;
        }
        match self.offer(&address, &labels) {
            Ok(outlet) => {
                let stream =
                    ContainerStream { labels, outlet, last_read: Instant::now(), task: None };
                self.offered.insert(address, stream);
                self.has_changed = true;
            }
            Err(why) => self.context.warnings.warn(format_args!("cannot offer {address}: {why}")),
        }
    }

    fn offer(&self, address: &ResourceAddress, labels: &Labels) -> Result<SharedOutlet> {
        let (iri, table) = (self.iri(address), self.context.settings.content(labels).table());
        let offer = Offer { mapping: mapping(&iri, &table)?, labels: labels.clone(), iri, table };
        Ok(Rc::new(RefCell::new(self.host.offer(offer)?)))
    }

    fn iri(&self, address: &ResourceAddress) -> Iri {
        format!("{}{}", self.context.settings.base, address.iri_path()).as_str().into()
    }

    fn remove_if_stale(&mut self, address: ResourceAddress) {
        let (context, stream) = (self.context.clone(), self.offered.get_mut(&address));
        if stream.as_ref().is_some_and(|stream| stream.is_busy()) {
            return;
        }
        let task = spawn_local(async move { subscription::remove(&context, &address).await });
        if let Some(stream) = stream {
            stream.task = Some(task);
        }
    }

    fn remember(&mut self) {
        let Some(path) = self.file.as_deref().filter(|_| self.has_changed) else { return };
        let offered = self.offered.iter().map(|(at, stream)| (at.clone(), stream.labels.clone()));
        match remembered::save(path, offered.collect()) {
            Ok(()) => self.has_changed = false,
            Err(error) => tracing::warn!("cannot write {}: {error}", path.display()),
        }
    }
}

impl ContainerStream {
    fn is_busy(&self) -> bool {
        self.task.as_ref().is_some_and(|task| !task.is_finished())
    }

    async fn discard(self) {
        if let Some(task) = self.task {
            task.abort();
            task.await.ok();
        }
        if let Some(outlet) = Rc::into_inner(self.outlet) {
            outlet.into_inner().discard();
        }
    }
}
