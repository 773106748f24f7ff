//! Finds the streams and graphs, and has their rows counted, for as long as someone looks.
//!
//! All who look share one survey. It remembers what it has found, so a source that has gone is
//! still listed for the next one who looks.

use super::pulse::{OfferHealth, Pulse};
use crate::status::Problem;
use crate::tasks::Tasks;
use eywa_model::{Diagnostic, Iri, Reply, Request, Selector, SourceId, Sources};
use eywa_source::Node;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{MissedTickBehavior, interval};
use utoipa::ToSchema;

/// Counting takes one of a source's work functions for each stream, which queries need more.
const MOST_COUNTED: usize = 256;
/// Of the streams that have gone, only so many are remembered.
const MOST_WITHDRAWN: usize = 1024;

/// The streams and graphs at one moment.
#[derive(Clone, Default, Serialize, ToSchema)]
#[schema(as = Network)]
pub(super) struct NetworkSnapshot {
    /// Why the list may be out of date.
    problem: Option<Problem>,
    /// One for each stream and graph.
    offers: Vec<OfferHealth>,
}

/// The way to the survey.
#[derive(Clone, Default)]
pub(crate) struct Lookout {
    /// It is `None` while nobody looks, and until the sources have answered.
    latest: watch::Sender<Option<NetworkSnapshot>>,
    wanted: Arc<Notify>,
}

type OfferKey = (Iri, SourceId);

struct Survey {
    sources: Arc<dyn Sources>,
    /// The service's own node.
    node: Node,
    trouble: Option<Diagnostic>,
    pulses: BTreeMap<OfferKey, Pulse>,
    /// What an earlier search had found, and the present one has not yet.
    unconfirmed: BTreeSet<OfferKey>,
}

impl Lookout {
    pub fn start(sources: Arc<dyn Sources>, node: Node, tasks: &Tasks) -> Self {
        let (lookout, (trouble, pulses, unconfirmed)) = (Self::default(), Default::default());
        let mut survey = Survey { sources, node, trouble, pulses, unconfirmed };
        let Self { latest, wanted } = lookout.clone();
        tasks.spawn(async move {
            loop {
                while latest.is_closed() {
                    wanted.notified().await;
                }
                survey.run(&latest).await;
                latest.send_replace(None);
            }
        });
        lookout
    }

    /// Gives the network's state once a second. The sources count until all receivers are dropped.
    pub(super) fn look(&self) -> watch::Receiver<Option<NetworkSnapshot>> {
        let receiver = self.latest.subscribe();
        self.wanted.notify_one();
        receiver
    }
}

impl Survey {
    /// Ends, and so frees the sources' work, when the last reader goes.
    async fn run(&mut self, readers: &watch::Sender<Option<NetworkSnapshot>>) {
        let (sender, mut replies) = mpsc::unbounded_channel();
        let sink = Box::new(move |reply| drop(sender.send(reply)));
        let _search = self.sources.open(Request::Find(Selector::All), sink);
        (self.trouble, self.unconfirmed) = (None, self.pulses.keys().cloned().collect());
        let mut seconds = interval(Duration::from_secs(1));
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        seconds.reset();
        loop {
            tokio::select! {
                biased;
                () = readers.closed() => return self.pulses.values_mut().for_each(Pulse::rest),
                _ = seconds.tick() => drop(readers.send_replace(Some(self.read()))),
                Some(reply) = replies.recv() => {
                    if reply == Reply::Settled {
                        seconds.reset_immediately();
                    }
                    self.hear(reply);
                }
            }
        }
    }

    fn hear(&mut self, reply: Reply) {
        match reply {
            Reply::Offer(offer) => {
                let key = (offer.iri.clone(), offer.source);
                self.unconfirmed.remove(&key);
                self.pulses.remove(&key);
                let counted = self.pulses.values().filter(|pulse| pulse.is_counting());
                let has_room = self.pulses.len() < MOST_COUNTED || counted.count() < MOST_COUNTED;
                self.pulses.insert(key, Pulse::new(offer, has_room.then_some(&*self.sources)));
            }
            Reply::Withdrawn { iri, source } => self.withdraw((iri, source)),
            Reply::Settled => {
                std::mem::take(&mut self.unconfirmed).into_iter().for_each(|key| self.withdraw(key))
            }
            Reply::Unreachable(why) | Reply::Refused(why) | Reply::Failed(why) => {
                self.trouble = Some(why);
            }
            Reply::Reachable => self.trouble = None,
            Reply::Batch(_) | Reply::Problem(_) | Reply::Rewound { .. } | Reply::Answer { .. } => {}
        }
    }

    fn withdraw(&mut self, key: OfferKey) {
        self.pulses.entry(key).and_modify(Pulse::withdraw);
    }

    /// Forgets the withdrawn streams that are old news, or that are offered again.
    fn tidy(&mut self) {
        let offered = self.pulses.iter().filter(|(_, pulse)| pulse.withdrawn().is_none());
        let offered: BTreeSet<_> = offered.map(|((iri, _), _)| iri.clone()).collect();
        let mut times: Vec<_> = self.pulses.values().filter_map(Pulse::withdrawn).collect();
        times.sort_unstable();
        let too_old = times.iter().nth_back(MOST_WITHDRAWN).copied();
        self.pulses.retain(|(iri, _), pulse| match pulse.withdrawn() {
            Some(time) => Some(time) > too_old && !offered.contains(iri) && !pulse.is_forgotten(),
            None => true,
        });
    }

    fn read(&mut self) -> NetworkSnapshot {
        self.tidy();
        for figures in self.node.figures() {
            if let Some(pulse) = self.pulses.get_mut(&(figures.iri.clone(), self.node.id())) {
                pulse.consult(figures);
            }
        }
        let offers = self.pulses.values_mut().map(Pulse::read).collect();
        NetworkSnapshot { problem: self.trouble.clone().map(Into::into), offers }
    }
}
