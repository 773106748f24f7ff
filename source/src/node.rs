//! A node: built from its file, asked directly or served at brokers.

use crate::access::Access;
use crate::catalog::{Entry, lineage, offered_twice};
use crate::figures::{Counters, StreamFigures, add_metrics};
use crate::graph::Graph;
use crate::limits::Limits;
use crate::live::{
    self, Keeping, LiveLog, LiveSpec, NewStream, OpenInput, Publisher, Rules, Timing,
};
use crate::mailbox::Mailbox;
use crate::node_file::NodeFile;
use crate::offers::Offers;
use crate::spool::SpoolSettings;
use crate::stream::{Played, Recorded, ServedStream, StreamLog};
use eywa_http::Metrics;
use eywa_input::{Clock, DEFAULT_MAX_LAG, Input, Supply, read_toml};
use eywa_model::{Description, Diagnostic, Iri, Offering, Place, ReplySink, Request, Result};
use eywa_model::{SourceId, Sources, Subscription, origin};
use eywa_net::{Key, Served, Server, SourceOptions};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

/// Streams and graphs, and the work functions over them. Clones are the same node.
#[derive(Clone)]
pub struct Node(Arc<Inner>, #[expect(dead_code, reason = "it is only dropped")] Option<Helpers>);

/// What publishes to the node by itself. It holds the node, so `Inner` cannot hold it.
type Helpers = Arc<dyn Send + Sync>;

struct Inner {
    offers: Arc<Offers>,
    access: Access,
    spool: Option<SpoolSettings>,
    /// It writes to its spool, and does not only read it for history.
    stays: bool,
    inputs: Inputs,
}

/// The logs that inputs write to. They close with the node.
#[derive(Default)]
struct Inputs(parking_lot::Mutex<Vec<Arc<LiveLog>>>);

impl Node {
    /// A node for the queries of this process. It writes nothing to disk, and its played files and
    /// live inputs start when they are first asked for.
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
        let offers = Arc::new(Offers::new(id, name.to_owned(), Limits::default()));
        let spool = spool.map(|directory| SpoolSettings::new(directory.to_owned()));
        let access = Access::new(offers.clone());
        Ok(Self(
            Arc::new(Inner {
                offers,
                access,
                stays: spool.is_some(),
                spool,
                inputs: Inputs::default(),
            }),
            None,
        ))
    }

    fn load(path: &Path, stays: bool) -> Result<Self> {
        let (spec, file) = read_toml::<NodeFile>(path)?;
        let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let name = spec.name.unwrap_or_else(stem);
        let id = identity(path.canonicalize().as_deref().unwrap_or(path), &name)?;
        let offers = Arc::new(Offers::new(id, name, spec.limits));
        let streams = spec.stream.into_iter().map(|spec| eywa_input::Stream::new(spec, &file));
        let streams = streams.collect::<Result<Vec<_>>>()?;
        let graphs = spec.graph.into_iter().map(|spec| eywa_input::Graph::new(spec, &file));
        let graphs = graphs.collect::<Result<Vec<_>>>()?;
        let names = streams.iter().map(|stream| (&stream.iri, &stream.place));
        check_unique(names.chain(graphs.iter().map(|graph| (&graph.iri, &graph.place))))?;
        check_standard_input(&streams)?;

        let (access, spool) = (Access::new(offers.clone()), Some(spec.spool.settings(&file)));
        let mut node = Inner { offers, access, spool, stays, inputs: Inputs::default() };
        for graph in graphs {
            let graph = Graph::new(graph, |iri, offering| node.offers.describe(iri, offering))?;
            node.offers.catalog.add(Entry::Graph(Arc::new(graph)))?;
        }
        streams.into_iter().try_for_each(|stream| node.add(stream))?;
        node.access.follow(&file, spec.access)?;
        if stays {
            node.offers.play_clock.start();
        }
        let node = Self(Arc::new(node), None);
        #[cfg(feature = "onem2m")]
        let node = {
            let connectors = crate::onem2m::connect(&node, &spec.onem2m, &file)?;
            Self(node.0, Some(Arc::new(connectors)))
        };
        Ok(node)
    }

    pub fn id(&self) -> SourceId {
        self.0.offers.id
    }

    pub fn name(&self) -> &str {
        &self.0.offers.name
    }

    /// `None` for a node that writes nothing to disk.
    pub fn spool_directory(&self) -> Option<&Path> {
        self.0.spool.as_ref().filter(|_| self.0.stays).map(|spool| spool.directory.as_path())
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

    /// Adds a live stream. If it was published before with the same columns, its spool goes on.
    pub fn publish(&self, stream: NewStream) -> Result<Publisher> {
        Ok(Publisher::new(self.offer(stream, None)?, self.0.offers.catalog.clone()))
    }

    /// Adds a live stream whose rows come from an input of your own. It runs on a thread until the
    /// node is dropped.
    pub fn attach(&self, stream: NewStream, supply: Supply, open: OpenInput) -> Result<()> {
        let log = self.offer(stream, Some(supply))?;
        self.0.inputs.0.lock().push(log.clone());
        live::start_input(&log, open)
    }

    fn offer(&self, stream: NewStream, supply: Option<Supply>) -> Result<Arc<LiveLog>> {
        let Inner { offers, spool, stays, .. } = &*self.0;
        if offers.catalog.get(&stream.iri).is_some() {
            return Err(offered_twice(&stream.iri));
        }
        if stream.table.columns.is_empty() {
            return Err(Diagnostic::new("a table needs its position").help("use `Table::new`"));
        }
        let keeping = spool.as_ref().filter(|_| *stays).map_or(Keeping::Newest, Keeping::Spool);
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
        let general = self.0.describe(iri, &*log, split_by);
        offers.catalog.add(Entry::Stream(Arc::new(ServedStream {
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

    /// How much has been read of the recorded file that is furthest behind, from 0 to 1.
    pub fn fraction_read(&self) -> Option<f64> {
        let read = self.0.offers.streams().filter(|stream| stream.mailbox.requests() > 0);
        read.filter_map(|stream| *stream.counters.fraction_read.lock()).reduce(f64::min)
    }

    /// Adds the node's figures to `metrics`.
    #[must_use]
    pub fn metrics(&self, metrics: Metrics) -> Metrics {
        add_metrics(metrics, &self.figures(), self.0.offers.limits.standing())
    }
}

impl Sources for Node {
    fn open(&self, request: Request, replies: ReplySink) -> Box<dyn Subscription> {
        self.0.offers.open(request, replies)
    }
}

impl Inner {
    fn describe(&self, iri: Iri, log: &dyn StreamLog, split_by: Vec<String>) -> Description {
        self.offers.describe(
            iri,
            Offering::Stream {
                pace: log.pace(),
                clock: log.clock(),
                split_by,
                can_be_late: log.can_be_late(),
            },
        )
    }

    fn add(&mut self, stream: eywa_input::Stream) -> Result<()> {
        let eywa_input::Stream { iri, labels, split_by, table, mapping, derived, input, .. } =
            stream;
        let width = table.columns.len();
        let lineage = lineage(&table, &derived);
        let (mailbox, counters) = (Arc::new(Mailbox::new()), Arc::<Counters>::default());
        let log: Arc<dyn StreamLog> = match input {
            Input::File { recording, speed: None, .. } => {
                Arc::new(Recorded { recording, counters: counters.clone() })
            }
            Input::File { recording, speed: Some(speed), looped } => Arc::new(Played {
                iri: iri.clone(),
                clock: self.offers.play_clock.clone(),
                counters: counters.clone(),
                known: Default::default(),
                recording,
                derived,
                width,
                speed,
                looped,
            }),
            Input::Live { live, has_time, lateness, max_lag, clock } => {
                let timing = match clock {
                    _ if !has_time => Timing::Arrival,
                    Clock::Source => Timing::Clocked { lateness },
                    Clock::Data => Timing::Data { lateness },
                };
                let keeping = self.spool.as_ref().map_or(
                    Keeping::Newest,
                    if self.stays { Keeping::Spool } else { Keeping::UntilRead },
                );
                let rules = Rules { timing, max_lag, supply: Some(live.supply()) };
                let spec = LiveSpec {
                    iri: iri.clone(),
                    table: table.clone(),
                    derived: Some(derived),
                    rules,
                    counters: counters.clone(),
                    mailbox: mailbox.clone(),
                };
                let log = Arc::new(LiveLog::open(spec, keeping)?);
                self.inputs.0.lock().push(log.clone());
                let open = Box::new(move |checkpoint: Option<&[u8]>| live.open(checkpoint));
                match self.stays {
                    true => live::start_input(&log, open)?,
                    false => live::start_input_when_read(&log, open),
                }
                log
            }
        };
        let general = self.describe(iri, &*log, split_by);
        let description = Arc::new(Description { labels, tables: vec![table], mapping, ..general });
        let stream = ServedStream {
            description,
            log,
            mailbox,
            counters,
            lineage,
            successor: Default::default(),
        };
        self.offers.catalog.add(Entry::Stream(Arc::new(stream)))
    }
}

impl Drop for Inputs {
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

fn check_unique<'a>(mut names: impl Iterator<Item = (&'a Iri, &'a Place)>) -> Result<()> {
    let mut seen = BTreeSet::new();
    match names.find(|(iri, _)| !seen.insert(*iri)) {
        Some((iri, place)) => Err(offered_twice(iri).at(place.clone())),
        None => Ok(()),
    }
}

fn check_standard_input(streams: &[eywa_input::Stream]) -> Result<()> {
    let reads_it = |input: &Input| matches!(input, Input::Live { live, .. } if live.is_stdin());
    match streams.iter().filter(|stream| reads_it(&stream.input)).nth(1) {
        Some(second) => Err(Diagnostic::new("two streams read standard input")
            .at(second.place.clone())
            .help("let one of them `follow` a file")),
        None => Ok(()),
    }
}
