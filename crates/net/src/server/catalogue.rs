//! The topics of all that a node, or one view of it, offers.

use super::state::{NodeNotice, Notices};
use crate::topic;
use eywa_link::{LinkId, MAX_TOPICS, Topic};
use eywa_model::{Iri, Reply, Request, Selector, Sources, Subscription};
use std::collections::{BTreeSet, HashMap};

/// Tells the topics once they are all known, and again whenever they change.
pub fn follow(
    sources: &dyn Sources,
    asker: Option<LinkId>,
    notices: Notices,
) -> Box<dyn Subscription> {
    let mut offered = HashMap::<Iri, Vec<Topic>>::new();
    let mut settled = false;
    let take = move |reply| {
        let changed = match reply {
            Reply::Offer(description) => {
                let topics = topic::of_description(&description);
                offered.insert(description.iri.clone(), topics.clone()) != Some(topics)
            }
            Reply::Withdrawn { iri, .. } => offered.remove(&iri).is_some(),
            Reply::Settled => !std::mem::replace(&mut settled, true),
            _ => false,
        };
        if changed && settled {
            let all: BTreeSet<Topic> = offered.values().flatten().copied().collect();
            if all.len() > MAX_TOPICS {
                tracing::error!(
                    "this source has more than {MAX_TOPICS} streams, graphs and label keys, so \
                     clients will not find them all: share them out among several sources"
                );
            }
            drop(
                notices.send(NodeNotice::Topics(asker, all.into_iter().take(MAX_TOPICS).collect())),
            );
        }
    };
    sources.open(Request::Find(Selector::All), Box::new(take))
}
