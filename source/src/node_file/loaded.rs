//! The streams and graphs that run for a node file, and the way from one version of it to the next.

use super::declared::{Declared, Keyed, reads_stdin};
use crate::Node;
use crate::catalog::{CatalogEntry, lineage, offered_twice};
use crate::figures::Counters;
use crate::graph::ServedGraph;
use crate::live::{self, Keeping, LiveLog, LiveSpec, Rules, Timing};
use crate::mailbox::Mailbox;
use crate::offers::Offers;
use crate::stream::{Assignment, Played, Recorded, ServedStream, StreamLog};
use eywa_input::{DeclaredClock, Input};
use eywa_model::{Description, Diagnostic, Iri, Result};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) struct Loaded {
    /// A handle that does not hold this.
    node: Node,
    offers: Arc<Offers>,
    /// It writes to its spool, and does not only read it for history.
    stays: bool,
    pub(super) declared: Declared,
    /// What runs for each stream and graph, under the key of its entry.
    streams: BTreeMap<Iri, Keyed<RunningStream>>,
    graphs: BTreeMap<Iri, Keyed<Arc<ServedGraph>>>,
    #[cfg(feature = "onem2m")]
    connectors: Vec<Keyed<eywa_onem2m::Connector>>,
}

#[derive(Clone)]
struct RunningStream {
    log: Arc<dyn StreamLog>,
    live: Option<Arc<LiveLog>>,
    mailbox: Arc<Mailbox<Assignment>>,
    counters: Arc<Counters>,
}

impl Loaded {
    pub fn start(node: Node, offers: Arc<Offers>, declared: Declared, stays: bool) -> Result<Self> {
        let mut loaded = Self {
            node,
            offers,
            stays,
            declared,
            streams: BTreeMap::new(),
            graphs: BTreeMap::new(),
            #[cfg(feature = "onem2m")]
            connectors: Vec::new(),
        };
        loaded.apply()?;
        Ok(loaded)
    }

    /// Goes over to an edited file. After an error, all runs as it did before.
    pub fn change_to(&mut self, edited: Declared) -> Result<()> {
        let restart = |what| Err(Diagnostic::new(what).help("restart the node for that"));
        let of_stdin = |declared: &Declared| {
            declared
                .streams
                .iter()
                .find(|stream| reads_stdin(&stream.entry))
                .map(|it| it.key.clone())
        };
        if edited.text.trim().is_empty() {
            // So it is while a program writes it anew, and after that has failed.
            return Err(Diagnostic::new("the node file is empty"));
        } else if edited.name != self.declared.name {
            return restart("the node's `name` has changed");
        } else if of_stdin(&self.declared).is_some_and(|old| of_stdin(&edited) != Some(old)) {
            return restart("the stream that reads standard input has changed");
        }
        let former = std::mem::replace(&mut self.declared, edited);
        self.apply().inspect_err(|_| {
            self.declared = former;
            if let Err(error) = self.apply() {
                tracing::error!("cannot go back to the last good node file: {error}");
            }
        })
    }

    /// Starts and stops what it takes for the declared entries to run. Clients see no change until
    /// all of them do.
    fn apply(&mut self) -> Result<()> {
        let (offers, declared) = (self.offers.clone(), &self.declared);
        let names = declared.streams.iter().map(|stream| &stream.entry.iri);
        let mut names = names.chain(declared.graphs.iter().map(|graph| &graph.entry.iri));
        let is_ours = |iri: &Iri| self.streams.contains_key(iri) || self.graphs.contains_key(iri);
        if let Some(taken) = names.find(|iri| !is_ours(iri) && offers.catalog.get(iri).is_some()) {
            return Err(offered_twice(taken));
        }
        #[cfg(feature = "onem2m")]
        let connections = crate::onem2m::check(&declared.onem2m, &declared.file)?;
        let accepts_the_same = offers.limits.lock().accepts() == declared.limits.accepts();
        offers.limits.lock().change_to(&declared.limits);
        let graphs = declared.graphs.iter().map(|Keyed { key, entry }| {
            let old = self.graphs.get(&entry.iri).filter(|old| old.key == *key && accepts_the_same);
            let new =
                || ServedGraph::new(entry.clone(), |iri, offering| offers.describe(iri, offering));
            let graph = old.map_or_else(|| new().map(Arc::new), |old| Ok(old.entry.clone()))?;
            Ok((entry.iri.clone(), Keyed { key: key.clone(), entry: graph }))
        });
        let graphs = graphs.collect::<Result<BTreeMap<_, _>>>()?;
        let streams = self.start_streams()?;

        let editing = offers.editing.write();
        for (iri, old) in self.streams.iter().filter(|(iri, _)| !streams.contains_key(*iri)) {
            offers.catalog.remove(iri);
            old.entry.live.iter().for_each(|log| log.withdraw());
        }
        let gone = self.graphs.keys().filter(|iri| !graphs.contains_key(*iri));
        gone.for_each(|iri| offers.catalog.remove(iri));
        graphs.values().for_each(|graph| offers.put(CatalogEntry::Graph(graph.entry.clone())));
        for Keyed { entry, .. } in &self.declared.streams {
            let Some(running) = streams.get(&entry.iri) else { continue };
            offers.put(CatalogEntry::Stream(Arc::new(self.served(entry, running.entry.clone()))));
        }
        drop(editing);
        (self.streams, self.graphs) = (streams, graphs);
        #[cfg(feature = "onem2m")]
        crate::onem2m::connect(&self.node, connections, &mut self.connectors)?;
        Ok(())
    }

    /// The inputs that have changed stop before any starts, since those may need their ports.
    fn start_streams(&mut self) -> Result<BTreeMap<Iri, Keyed<RunningStream>>> {
        let declared = &self.declared.streams;
        let stays =
            |iri: &Iri, key: &str| declared.iter().any(|it| it.entry.iri == *iri && it.key == key);
        let changed = self.streams.iter_mut().filter(|(iri, old)| !stays(iri, &old.key));
        let stopped = changed.filter_map(|(_, old)| {
            old.key.clear();
            old.entry.live.clone()
        });
        live::stop_for_edit(&stopped.collect::<Vec<_>>());
        let (mut streams, mut started) = (BTreeMap::new(), Vec::new());
        for Keyed { key, entry } in declared {
            let running = match self.streams.get(&entry.iri) {
                // An input that has failed gets another try.
                Some(old) if old.key == *key && !old.entry.has_failed() => Ok(old.entry.clone()),
                old => self.open(entry, old.map(|old| &old.entry), &mut started),
            };
            let entry_of = |running| Keyed { key: key.clone(), entry: running };
            streams.insert(
                entry.iri.clone(),
                entry_of(running.inspect_err(|_| live::stop_for_edit(&started))?),
            );
        }
        Ok(streams)
    }

    /// Opens a stream's log, which takes over the requests and the figures of the `old` one.
    fn open(
        &self,
        stream: &eywa_input::Stream,
        old: Option<&RunningStream>,
        started: &mut Vec<Arc<LiveLog>>,
    ) -> Result<RunningStream> {
        let eywa_input::Stream { iri, table, derived, input, .. } = stream.clone();
        let mailbox = old.map_or_else(|| Arc::new(Mailbox::new()), |old| old.mailbox.clone());
        let counters = old.map(|old| old.counters.clone()).unwrap_or_default();
        let (log, live): (Arc<dyn StreamLog>, _) = match input {
            Input::File { recording, speed: None, .. } => {
                (Arc::new(Recorded { recording, counters: counters.clone() }), None)
            }
            Input::File { recording, speed: Some(speed), looped } => {
                // A file that is added to a running node is played from its beginning.
                let is_first = self.streams.is_empty() && self.graphs.is_empty();
                let clock = if is_first { self.offers.play_clock.clone() } else { Arc::default() };
                if !is_first {
                    clock.start();
                }
                let (width, counters, known) =
                    (table.columns.len(), counters.clone(), Default::default());
                (
                    Arc::new(Played {
                        iri,
                        recording,
                        derived,
                        width,
                        speed,
                        looped,
                        clock,
                        counters,
                        known,
                    }),
                    None,
                )
            }
            Input::Live { live, has_time, lateness, max_lag, clock } => {
                let timing = match clock {
                    _ if !has_time => Timing::Arrival,
                    DeclaredClock::Source => Timing::Clocked { lateness },
                    DeclaredClock::Data => Timing::Data { lateness },
                };
                let keeping = if self.stays { Keeping::Spool } else { Keeping::UntilRead };
                let rules = Rules { timing, max_lag, supply: Some(live.supply()) };
                let (derived, counters, mailbox) =
                    (Some(derived), counters.clone(), mailbox.clone());
                let spec = LiveSpec { iri, table, derived, rules, counters, mailbox };
                let log = Arc::new(LiveLog::open(spec, keeping(&self.declared.spool))?);
                started.push(log.clone());
                self.node.close_at_end(log.clone());
                let open = Box::new(move |checkpoint: Option<&[u8]>| live.open(checkpoint));
                match self.stays {
                    true => live::start_input(&log, open)?,
                    false => live::start_input_when_read(&log, open),
                }
                (log.clone(), Some(log))
            }
        };
        Ok(RunningStream { log, live, mailbox, counters })
    }

    fn served(&self, stream: &eywa_input::Stream, running: RunningStream) -> ServedStream {
        let eywa_input::Stream { iri, labels, split_by, table, mapping, derived, .. } =
            stream.clone();
        let (RunningStream { log, mailbox, counters, .. }, lineage) =
            (running, lineage(&table, &derived));
        let general = self.offers.describe_stream(iri, &*log, split_by);
        let description = Arc::new(Description { labels, tables: vec![table], mapping, ..general });
        ServedStream { description, log, mailbox, counters, lineage, successor: Default::default() }
    }
}

impl RunningStream {
    fn has_failed(&self) -> bool {
        self.log.condition().failure.is_some()
    }
}
