//! The topics by which a request reaches the sources that can answer it.
//!
//! A topic is a hash, so all have one size. A collision costs only a connection, for both ends
//! check each match in full.

use eywa_link::Topic;
use eywa_model::{Description, Offering, Request, Selector};

pub fn of_request(request: &Request) -> Topic {
    match request {
        Request::Find(Selector::Iri(iri)) => topic("iri", iri),
        // Not the value, since a stream that is split by a key matches any.
        Request::Find(Selector::Labels(labels)) => {
            labels.keys().next().map_or_else(all, |key| topic("label", key))
        }
        Request::Find(Selector::DefaultGraphs) => topic("default", ""),
        Request::Find(Selector::All) => all(),
        Request::Stream(work) => topic("iri", &work.stream),
        Request::Graph(work) => topic("iri", &work.graph),
    }
}

pub fn of_description(description: &Description) -> Vec<Topic> {
    let mut topics = vec![all(), topic("iri", &description.iri)];
    match &description.offering {
        Offering::Stream { split_by, .. } => {
            topics.extend(description.labels.keys().chain(split_by).map(|key| topic("label", key)));
        }
        Offering::Graph { default, .. } => topics.extend(default.then(|| topic("default", ""))),
    }
    topics
}

fn all() -> Topic {
    topic("all", "")
}

fn topic(kind: &str, name: &str) -> Topic {
    Topic(xxhash_rust::xxh3::xxh3_128(format!("{kind} {name}").as_bytes()).to_be_bytes())
}
