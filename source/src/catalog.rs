//! What a node offers, and the `Find` requests that follow it.

use crate::graph::ServedGraph;
use crate::stream::ServedStream;
use eywa_input::Derived;
use eywa_model::{Description, Diagnostic, Iri, Offering, Reply, Result, Selector};
use eywa_model::{Subscription, Table, Time};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

/// For each column of a table, the others that its cells are made from.
pub(crate) type Lineage = Vec<Vec<usize>>;

pub(crate) fn lineage(table: &Table, derived: &Derived) -> Lineage {
    (0..table.columns.len()).map(|column| derived.inputs(column)).collect()
}

/// Takes the replies to a `Find`, each with the entry that it is about.
pub(crate) type OfferSink = Box<dyn FnMut(Option<&CatalogEntry>, Reply) + Send>;

#[derive(Clone)]
pub(crate) enum CatalogEntry {
    Stream(Arc<ServedStream>),
    Graph(Arc<ServedGraph>),
}

#[derive(Clone, Default)]
pub(crate) struct Catalog(Arc<Mutex<CatalogState>>);

#[derive(Default)]
struct CatalogState {
    entries: BTreeMap<Iri, CatalogEntry>,
    finders: BTreeMap<u64, (Selector, OfferSink)>,
    next_finder: u64,
}

struct CatalogSearch {
    catalog: Catalog,
    id: u64,
}

impl CatalogEntry {
    pub fn description(&self) -> &Arc<Description> {
        match self {
            Self::Stream(stream) => &stream.description,
            Self::Graph(graph) => &graph.description,
        }
    }

    pub fn lineage(&self, table: usize) -> Option<&Lineage> {
        match self {
            Self::Stream(stream) => Some(&stream.lineage),
            Self::Graph(graph) => graph.lineages.get(table),
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        let without_clock = |stream: &ServedStream| {
            let mut description = Description::clone(&stream.description);
            if let Offering::Stream { clock, .. } = &mut description.offering {
                *clock = Time::START;
            }
            description
        };
        match (self, other) {
            (Self::Stream(a), Self::Stream(b)) => {
                Arc::ptr_eq(&a.log, &b.log) && without_clock(a) == without_clock(b)
            }
            (Self::Graph(a), Self::Graph(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    fn offer(&self) -> Reply {
        Reply::Offer(match self {
            Self::Stream(stream) => Arc::new(stream.describe_now()),
            Self::Graph(graph) => graph.description.clone(),
        })
    }
}

impl Catalog {
    pub fn add(&self, entry: CatalogEntry) -> Result<()> {
        let mut state = self.0.lock();
        let iri = entry.description().iri.clone();
        if state.entries.contains_key(&iri) {
            return Err(offered_twice(&iri));
        }
        state.tell(&entry, &entry.offer());
        state.entries.insert(iri, entry);
        Ok(())
    }

    /// Adds an entry, or makes it the successor of the one under its name, which it returns. Those
    /// who search hear of it first, so they know why work on the old one may fail.
    pub fn put(&self, entry: CatalogEntry) -> Option<CatalogEntry> {
        let (mut state, new) = (self.0.lock(), entry.description().clone());
        let Some(old) = state.entries.get(&new.iri).cloned() else {
            state.tell(&entry, &entry.offer());
            return state.entries.insert(new.iri.clone(), entry);
        };
        if old.is_same(&entry) {
            return None;
        }
        for (selector, replies) in state.finders.values_mut() {
            if selector.matches(&new) {
                replies(Some(&entry), entry.offer());
            } else if selector.matches(old.description()) {
                replies(Some(&old), Reply::Withdrawn { iri: new.iri.clone(), source: new.source });
            }
        }
        match (&old, entry.clone()) {
            (CatalogEntry::Stream(old), CatalogEntry::Stream(new)) => drop(old.successor.set(new)),
            (CatalogEntry::Graph(old), CatalogEntry::Graph(new)) => drop(old.successor.set(new)),
            _ => {}
        }
        state.entries.insert(new.iri.clone(), entry)
    }

    pub fn remove(&self, iri: &Iri) {
        let mut state = self.0.lock();
        if let Some(entry) = state.entries.remove(iri) {
            let source = entry.description().source;
            state.tell(&entry, &Reply::Withdrawn { iri: iri.clone(), source });
        }
    }

    pub fn get(&self, iri: &Iri) -> Option<CatalogEntry> {
        self.0.lock().entries.get(iri).cloned()
    }

    pub fn entries(&self) -> Vec<CatalogEntry> {
        self.0.lock().entries.values().cloned().collect()
    }

    pub fn stream(&self, iri: &Iri) -> Result<Arc<ServedStream>> {
        match self.get(iri) {
            Some(CatalogEntry::Stream(stream)) => Ok(stream),
            _ => Err(not_offered(iri)),
        }
    }

    pub fn graph(&self, iri: &Iri) -> Result<Arc<ServedGraph>> {
        match self.get(iri) {
            Some(CatalogEntry::Graph(graph)) => Ok(graph),
            _ => Err(not_offered(iri)),
        }
    }

    pub fn find(&self, selector: Selector, mut replies: OfferSink) -> Box<dyn Subscription> {
        let mut state = self.0.lock();
        let found = state.entries.values().filter(|entry| selector.matches(entry.description()));
        found.for_each(|entry| replies(Some(entry), entry.offer()));
        replies(None, Reply::Settled);
        let id = state.next_finder;
        state.next_finder += 1;
        state.finders.insert(id, (selector, replies));
        Box::new(CatalogSearch { catalog: self.clone(), id })
    }
}

impl CatalogState {
    fn tell(&mut self, entry: &CatalogEntry, reply: &Reply) {
        for (selector, replies) in self.finders.values_mut() {
            if selector.matches(entry.description()) {
                replies(Some(entry), reply.clone());
            }
        }
    }
}

impl Subscription for CatalogSearch {
    fn credit(&self, _: u32) {}

    fn wake_at(&self, _: Time) {}

    fn give_up(&self, _: Vec<usize>) {}
}

impl Drop for CatalogSearch {
    fn drop(&mut self) {
        // The sink may own other requests, so it is dropped after the lock is released.
        let finder = self.catalog.0.lock().finders.remove(&self.id);
        drop(finder);
    }
}

/// The same for what does not exist and for what the asker may not see.
pub(crate) fn not_offered(iri: &str) -> Diagnostic {
    Diagnostic::new(format!("the source does not offer <{iri}>"))
        .help("`eywa streams` lists what is offered")
}

pub(crate) fn offered_twice(iri: &str) -> Diagnostic {
    Diagnostic::new(format!("the node already offers <{iri}>"))
        .help("give each stream and graph an IRI of its own")
}
