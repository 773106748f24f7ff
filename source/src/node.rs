//! A node: built from its file, asked directly or served at brokers.

use crate::access::AccessControl;
use crate::catalog::{CatalogEntry, offered_twice};
use crate::figures::{RejectedMessage, StreamFigures, add_metrics};
use crate::limits::SourceLimits;
use crate::live::{self, Keeping, LiveLog, LiveSpec, NewStream, OpenInput, Publisher, Rules};
use crate::mailbox::Mailbox;
use crate::node_file::{self, Declared, Loaded, NodeFile};
use crate::offers::Offers;
use crate::spool::SpoolSettings;
use crate::stream::ServedStream;
use eywa_http::Metrics;
use eywa_input::{DEFAULT_MAX_LAG, Supply, read_text, read_toml};
use eywa_model::{Description, Diagnostic, ReplySink, Request, Result};
use eywa_model::{SourceId, Sources, Subscription, origin};
use eywa_net::{Key, Served, Server, SourceOptions};
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;

/// Streams and graphs, and the work functions over them. Clones are the same node.
///
/// What runs for its file publishes to it, and so holds it. Therefore that is not in `Inner`.
#[derive(Clone)]
pub struct Node(Arc<Inner>, Option<Arc<Mutex<Loaded>>>);

struct Inner {
    offers: Arc<Offers>,
    access: AccessControl,
    /// For published streams.
    spool: Option<SpoolSettings>,
    inputs: InputLogs,
}

/// The logs that inputs write to. They close with the node.
#[derive(Default)]
struct InputLogs(Mutex<Vec<Arc<LiveLog>>>);

impl Node {
    /// A node for the queries of this process. It writes nothing to disk, though it reads a
    /// spool for history. Its played files and live inputs start when they are first asked for.
    pub fn open(path: &Path) -> Result<Self> {
        Self::load(path, false)
    }

    /// A node that stays. Its played files and live inputs start now, and live rows are spooled.
    pub fn start(path: &Path) -> Result<Self> {
        Self::load(path, true)
    }

    /// A node that offers only what is [published](Self::publish). Rows are spooled in the
    /// directory `spool`, or else only the newest stay in memory.
    pub fn empty(name: &str, spool: Option<&Path>) -> Result<Self> {
        let id = identity(spool.unwrap_or(Path::new(".")), name)?;
        let spool = spool.map(|directory| SpoolSettings::new(directory.to_owned()));
        Ok(Self::new(Offers::new(id, name.to_owned(), SourceLimits::default()), spool))
    }

    fn new(offers: Offers, spool: Option<SpoolSettings>) -> Self {
        let offers = Arc::new(offers);
        let (access, inputs) = (AccessControl::new(offers.clone()), InputLogs::default());
        Self(Arc::new(Inner { offers, access, spool, inputs }), None)
    }

    fn load(path: &Path, stays: bool) -> Result<Self> {
        let mut declared = Declared::parse(&read_text(path)?, path)?;
        let id = identity(path.canonicalize().as_deref().unwrap_or(path), &declared.name)?;
        let offers = Offers::new(id, declared.name.clone(), declared.limits.clone());
        let node = Self::new(offers, stays.then(|| declared.spool.clone()));
        let (rules, file) = (std::mem::take(&mut declared.access), declared.file.clone());
        let loaded = Loaded::start(node.clone(), node.0.offers.clone(), declared, stays)?;
        node.0.access.follow(&file, rules)?;
        if stays {
            node.0.offers.play_clock.start();
        }
        Ok(Self(node.0, Some(Arc::new(Mutex::new(loaded)))))
    }

    /// Reads the node file and its mappings again. What has not changed runs on undisturbed. After
    /// an error, the node is as it was.
    pub fn reload(&self) -> Result<()> {
        self.1.as_deref().map_or(Ok(()), node_file::reload)
    }

    /// From now on, [reloads](Self::reload) when the node file has been edited and at SIGHUP.
    pub fn watch_file(&self) -> Result<()> {
        self.1.as_ref().map_or(Ok(()), node_file::watch)
    }

    pub(crate) fn close_at_end(&self, log: Arc<LiveLog>) {
        let mut logs = self.0.inputs.0.lock();
        logs.retain(|log| !log.is_closed());
        logs.push(log);
    }

    pub fn id(&self) -> SourceId {
        self.0.offers.id
    }

    pub fn name(&self) -> &str {
        &self.0.offers.name
    }

    /// `None` for a node that writes nothing to disk.
    pub fn spool_directory(&self) -> Option<&Path> {
        self.0.spool.as_ref().map(|spool| spool.directory.as_path())
    }

    /// Offers the node at these brokers, until the server is dropped.
    pub fn serve(&self, brokers: &[String], options: SourceOptions) -> Result<Server> {
        if options.key.is_some() && !self.0.access.has_rules() {
            tracing::warn!("no client may read this source until an [[access]] rule lists its key");
        }
        let node = self.clone();
        let views = Box::new(move |key: Option<&Key>| node.view(key));
        eywa_net::serve(
            Served { id: self.id(), node: self.0.offers.clone(), views },
            brokers,
            options,
        )
    }

    /// What the access rules let the holder of `key` see. It is the same `Arc` until the rules
    /// for that key change.
    pub fn view(&self, key: Option<&Key>) -> Option<Arc<dyn Sources>> {
        self.0.access.view(key)
    }

    /// Takes the access rules from the `[[access]]` tables of this file, now and when it changes.
    pub fn follow_rules(&self, path: &Path) -> Result<()> {
        let (spec, file) = read_toml::<NodeFile>(path)?;
        self.0.access.follow(&file, spec.access)
    }

    /// Adds a live stream. If it was published before, its spool goes on.
    pub fn publish(&self, stream: NewStream) -> Result<Publisher> {
        Ok(Publisher::new(self.offer(stream, None)?, self.0.offers.catalog.clone()))
    }

    /// Adds a live stream whose elements its owner keeps.
    pub fn offer_stored(
        &self,
        description: crate::StoredDescription,
        stream: Box<dyn crate::StoredStream>,
    ) -> Result<crate::StoredOffer> {
        crate::StoredOffer::new(&self.0.offers, description, stream)
    }

    /// Whether it has a stream or a graph with this IRI.
    pub fn offers(&self, iri: &eywa_model::Iri) -> bool {
        self.0.offers.catalog.get(iri).is_some()
    }

    /// Adds a live stream whose rows come from an input of your own. It runs on a thread until the
    /// node is dropped.
    pub fn attach(&self, stream: NewStream, supply: Supply, open: OpenInput) -> Result<()> {
        let log = self.offer(stream, Some(supply))?;
        self.close_at_end(log.clone());
        live::start_input(&log, open)
    }

    fn offer(&self, stream: NewStream, supply: Option<Supply>) -> Result<Arc<LiveLog>> {
        let Inner { offers, spool, .. } = &*self.0;
        if offers.catalog.get(&stream.iri).is_some() {
            return Err(offered_twice(&stream.iri));
        }
        if stream.table.columns.is_empty() {
            return Err(Diagnostic::new("a table needs its position").help("use `Table::new`"));
        }
        let keeping = spool.as_ref().map_or(Keeping::Newest, Keeping::Spool);
        let rules = Rules { timing: stream.timing, max_lag: DEFAULT_MAX_LAG, supply };
        let (counters, mailbox) = (Arc::default(), Arc::new(Mailbox::new()));
        let spec = LiveSpec {
            iri: stream.iri.clone(),
            table: stream.table.clone(),
            derived: None,
            rules,
            counters,
            mailbox,
        };
        let log = Arc::new(LiveLog::open(spec, keeping)?);
        let NewStream { iri, labels, split_by, table, mapping, .. } = stream;
        let general = offers.describe_stream(iri, &*log, split_by);
        offers.catalog.add(CatalogEntry::Stream(Arc::new(ServedStream {
            successor: Default::default(),
            description: Arc::new(Description { labels, tables: vec![table], mapping, ..general }),
            mailbox: log.mailbox.clone(),
            counters: log.counters.clone(),
            lineage: Vec::new(),
            log: log.clone(),
        })))?;
        Ok(log)
    }

    pub fn figures(&self) -> Vec<StreamFigures> {
        self.0.offers.streams().map(|stream| StreamFigures::of(&stream)).collect()
    }

    /// The last ten messages that a stream has rejected, oldest first, if the node has that stream.
    pub fn last_rejected(&self, iri: &str) -> Option<Vec<RejectedMessage>> {
        let stream = self.0.offers.streams().find(|stream| *stream.description.iri == *iri)?;
        Some(stream.counters.last_rejected.lock().iter().cloned().collect())
    }

    /// The processor time that work on its graphs has used.
    pub fn graph_cpu(&self) -> std::time::Duration {
        std::time::Duration::from_nanos(self.0.offers.graph_desk.cpu.get())
    }

    /// Lets so many threads read each recorded file of at least `bytes`. Gives those files' streams.
    pub fn read_large_files(&self, bytes: u64, threads: usize) -> Vec<eywa_model::Iri> {
        let is_large = |path: &Path| path.metadata().is_ok_and(|file| file.len() >= bytes);
        let allow = |stream: Arc<ServedStream>| {
            stream.log.recording().filter(|own| is_large(own.path()))?.allow_threads(threads);
            Some(stream.description.iri.clone())
        };
        self.0.offers.streams().filter_map(allow).collect()
    }

    /// How much has been read of the recorded file that is furthest behind, from 0 to 1.
    pub fn fraction_read(&self) -> Option<f64> {
        let read = self.0.offers.streams().filter(|stream| stream.mailbox.requests() > 0);
        read.filter_map(|stream| *stream.counters.fraction_read.lock()).reduce(f64::min)
    }

    /// Adds the node's figures to `metrics`.
    #[must_use]
    pub fn metrics(&self, metrics: Metrics) -> Metrics {
        add_metrics(metrics, &self.figures(), &self.0.offers)
    }
}

impl Sources for Node {
    fn open(&self, request: Request, replies: ReplySink) -> Box<dyn Subscription> {
        self.0.offers.open(request, replies)
    }
}

impl Drop for InputLogs {
    fn drop(&mut self) {
        let logs = self.0.get_mut();
        logs.iter().for_each(|log| log.close(Diagnostic::new("the source has stopped")));
        live::await_farewells(logs);
    }
}

/// The same for each start of one node, and different for any other.
fn identity(path: &Path, name: &str) -> Result<SourceId> {
    let path = std::path::absolute(path)
        .map_err(|error| Diagnostic::new(format!("cannot locate {}: {error}", path.display())))?;
    // Machines that were set up from one image share their host name, but not this.
    let machine = std::fs::read_to_string("/etc/machine-id").unwrap_or_default();
    let host = gethostname::gethostname();
    Ok(SourceId(origin(&[&machine, &host.to_string_lossy(), &path.to_string_lossy(), name])))
}
