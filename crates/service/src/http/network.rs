//! `/api/network`: how each stream and graph is doing, for as long as someone looks.

use super::Shared;
use super::pulse::{Pulse, Reading};
use crate::status::Problem;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use eywa_model::{Diagnostic, Iri, Reply, Request, Selector, SourceId, Sources, Subscription};
use eywa_source::Node;
use futures_util::stream;
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};
use utoipa::ToSchema;

/// Counting takes one of a source's work functions for each stream, which queries need more.
const MOST_COUNTED: usize = 256;

/// The streams and graphs at one moment.
#[derive(Clone, Default, Serialize, ToSchema)]
pub(super) struct Network {
    /// Why the list may be out of date.
    problem: Option<Problem>,
    /// One for each stream and graph.
    offers: Vec<Reading>,
}

/// Sends the state of the streams and graphs once a second, as server-sent events.
#[utoipa::path(get, path = "/api/network", tag = "streams", responses(
    (status = 200, description = "Server-sent events", content_type = "text/event-stream", body = Network),
))]
pub(super) async fn network(State(registry): Shared) -> impl IntoResponse {
    let (sender, receiver) = watch::channel(Network::default());
    registry
        .tasks
        .spawn(Survey::new(registry.sources.clone(), registry.settings.node.clone()).run(sender));
    Sse::new(stream::unfold(receiver, async |mut receiver| {
        receiver.changed().await.ok()?;
        let event = Event::default().json_data(&*receiver.borrow_and_update());
        Some((event, receiver))
    }))
}

struct Survey {
    sources: Arc<dyn Sources>,
    /// The service's own node.
    node: Node,
    _search: Box<dyn Subscription>,
    replies: UnboundedReceiver<Reply>,
    trouble: Option<Diagnostic>,
    pulses: BTreeMap<(Iri, SourceId), Pulse>,
}

impl Survey {
    fn new(sources: Arc<dyn Sources>, node: Node) -> Self {
        let (sender, replies) = mpsc::unbounded_channel();
        let sink = Box::new(move |reply| drop(sender.send(reply)));
        let _search = sources.open(Request::Find(Selector::All), sink);
        Self { sources, node, _search, replies, trouble: None, pulses: BTreeMap::new() }
    }

    /// Ends, and so frees the sources' work, when the reader goes.
    async fn run(mut self, reader: watch::Sender<Network>) {
        let mut seconds = interval(Duration::from_secs(1));
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        seconds.reset();
        loop {
            tokio::select! {
                biased;
                () = reader.closed() => return,
                _ = seconds.tick() => drop(reader.send(self.read())),
                Some(reply) = self.replies.recv() => match reply {
                    Reply::Settled => seconds.reset_immediately(),
                    reply => self.hear(reply),
                },
            }
        }
    }

    fn hear(&mut self, reply: Reply) {
        match reply {
            Reply::Offer(offer) => {
                let key = (offer.iri.clone(), offer.source);
                self.pulses.remove(&key);
                let counted = self.pulses.values().filter(|pulse| pulse.is_counting());
                let has_room = self.pulses.len() < MOST_COUNTED || counted.count() < MOST_COUNTED;
                self.pulses.insert(key, Pulse::new(offer, has_room.then_some(&*self.sources)));
            }
            Reply::Withdrawn { iri, source } => {
                self.pulses.entry((iri, source)).and_modify(Pulse::withdraw);
            }
            Reply::Unreachable(why) | Reply::Refused(why) | Reply::Failed(why) => {
                self.trouble = Some(why);
            }
            Reply::Reachable => self.trouble = None,
            Reply::Settled | Reply::Batch(_) | Reply::Problem(_) | Reply::Answer { .. } => {}
        }
    }

    fn read(&mut self) -> Network {
        self.pulses.retain(|_, pulse| !pulse.is_forgotten());
        for figures in self.node.figures() {
            if let Some(pulse) = self.pulses.get_mut(&(figures.iri.clone(), self.node.id())) {
                pulse.consult(figures);
            }
        }
        let offers = self.pulses.values_mut().map(Pulse::read).collect();
        Network { problem: self.trouble.clone().map(Into::into), offers }
    }
}
