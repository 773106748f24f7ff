//! A source that has connected, and what it is trusted for.

use eywa_link::{Key, KeyList, LinkError, Name, Topic};
use eywa_model::{Op, Request, SourceId};
use std::collections::BTreeSet;
use std::path::Path;

pub struct SourcePeer {
    pub key: Option<Key>,
    /// IRIs, and prefixes that end in `*`.
    trusted_for: Vec<String>,
    /// `None` until it has said hello.
    pub identity: Option<(Name, SourceId)>,
    pub topics: BTreeSet<Topic>,
}

impl SourcePeer {
    /// With no list there are no keys, and all that is on loopback is trusted.
    pub fn new(key: Option<Key>, trust: Option<&KeyList>) -> Self {
        let trusted_for = match trust {
            Some(list) => key.map(|key| list.words(&key).to_vec()).unwrap_or_default(),
            None => vec!["*".into()],
        };
        Self { key, trusted_for, identity: None, topics: BTreeSet::new() }
    }

    pub fn is(&self, source: SourceId) -> bool {
        self.identity.is_some_and(|(_, id)| id == source)
    }

    pub fn is_trusted_for(&self, iri: &str) -> bool {
        self.trusted_for.iter().any(|rule| match rule.strip_suffix('*') {
            Some(prefix) => iri.starts_with(prefix),
            None => iri == rule,
        })
    }

    /// Whether the request is for this source. Anyone can claim an id, so trust is checked too.
    pub fn serves(&self, request: &Request, topic: Topic) -> bool {
        let untrusted =
            |op: &Op| matches!(op, Op::Table { graph, .. } if !self.is_trusted_for(graph));
        self.topics.contains(&topic)
            && match request {
                Request::Find(_) => true,
                Request::Stream(work) => self.is(work.source) && self.is_trusted_for(&work.stream),
                Request::Graph(work) => {
                    self.is(work.source)
                        && self.is_trusted_for(&work.graph)
                        && !work.plan.any(&untrusted)
                }
            }
    }
}

pub fn read_trust(path: &Path) -> Result<KeyList, LinkError> {
    let list = KeyList::read(path)?;
    match list.keys().iter().find(|key| list.words(key).is_empty()) {
        Some(key) => Err(LinkError::new(format!("{} trusts {key} for no IRI", path.display()))
            .help("after the key, write its IRIs, a prefix that ends in `*`, or `*` for all")),
        None => Ok(list),
    }
}
