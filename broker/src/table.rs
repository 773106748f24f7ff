//! Who subscribes to each topic and who calls on it, for as long as their links are up.

use eywa_link::{FromBroker, Hub, HubEvent, Key, LinkId, MAX_CALL, MAX_TOPICS, Name, Throttle};
use eywa_link::{ToBroker, Topic, decode, encode};
use std::collections::{BTreeMap, BTreeSet};

/// A peer that leaves more bytes than this unread is cut off.
const MAX_BACKLOG: usize = 4 << 20;

pub(crate) struct TopicTable {
    pub hub: Hub,
    peers: BTreeMap<LinkId, Peer>,
    subscribers: LinksByTopic,
    callers: LinksByTopic,
    /// Peers to cut off once the event in hand is dealt with.
    stalled: BTreeSet<LinkId>,
    log: Throttle,
}

#[derive(Default)]
struct Peer {
    key: Option<Key>,
    name: Option<Name>,
    topics: BTreeSet<Topic>,
    /// The address to connect to, for each topic.
    calls: BTreeMap<Topic, String>,
}

type LinksByTopic = BTreeMap<Topic, BTreeSet<LinkId>>;

impl TopicTable {
    pub fn new(hub: Hub) -> Self {
        Self {
            hub,
            peers: BTreeMap::new(),
            subscribers: LinksByTopic::new(),
            callers: LinksByTopic::new(),
            stalled: BTreeSet::new(),
            log: Throttle::default(),
        }
    }

    pub fn handle(&mut self, link: LinkId, event: HubEvent) {
        match event {
            HubEvent::Up { key, .. } => {
                drop(self.peers.insert(link, Peer { key, ..Peer::default() }))
            }
            HubEvent::Frame(frame) => {
                if decode(&frame).and_then(|message| self.receive(link, message)).is_none() {
                    self.log.warn("cut off a peer whose message is malformed or past a limit");
                    self.remove(link);
                }
            }
            HubEvent::Down(_) => self.remove(link),
            HubEvent::Drained => {}
        }
        while let Some(link) = self.stalled.pop_first() {
            self.log.warn("cut off a peer that does not read");
            self.remove(link);
        }
    }

    /// `None` if the message is past a limit.
    fn receive(&mut self, link: LinkId, message: ToBroker) -> Option<()> {
        let peer = self.peers.get_mut(&link)?;
        match message {
            ToBroker::Subscribe { name, topics } => {
                (topics.len() <= MAX_TOPICS).then_some(())?;
                peer.name = Some(name);
                self.subscribe(link, topics.into_iter().collect());
            }
            ToBroker::Publish { topic, address } => {
                (address.len() <= MAX_CALL).then_some(())?;
                peer.calls.insert(topic, address);
                (peer.calls.len() <= MAX_TOPICS).then_some(())?;
                self.callers.entry(topic).or_default().insert(link);
                for source in members(&self.subscribers, topic) {
                    self.call(link, topic, source);
                }
                self.report(link, topic);
            }
            ToBroker::Retract { topic } => {
                peer.calls.remove(&topic);
                leave(&mut self.callers, topic, link);
            }
        }
        Some(())
    }

    fn subscribe(&mut self, source: LinkId, topics: BTreeSet<Topic>) {
        let Some(peer) = self.peers.get_mut(&source) else { return };
        let before = std::mem::replace(&mut peer.topics, topics.clone());
        let was_empty = self.subscribers.is_empty();
        for &topic in before.difference(&topics) {
            leave(&mut self.subscribers, topic, source);
        }
        let mut called = BTreeSet::new();
        for &topic in topics.difference(&before) {
            self.subscribers.entry(topic).or_default().insert(source);
            for client in members(&self.callers, topic) {
                if called.insert(client) {
                    self.call(client, topic, source);
                }
            }
        }
        let changed: Vec<Topic> = if was_empty == self.subscribers.is_empty() {
            topics.symmetric_difference(&before).copied().collect()
        } else {
            self.callers.keys().copied().collect()
        };
        for topic in changed {
            members(&self.callers, topic).into_iter().for_each(|client| self.report(client, topic));
        }
    }

    fn remove(&mut self, link: LinkId) {
        self.hub.close(link);
        self.subscribe(link, BTreeSet::new());
        for topic in self.peers.remove(&link).unwrap_or_default().calls.into_keys() {
            leave(&mut self.callers, topic, link);
        }
    }

    fn call(&mut self, client: LinkId, topic: Topic, source: LinkId) {
        if let Some(peer) = self.peers.get(&client)
            && let Some(address) = peer.calls.get(&topic)
        {
            self.send(source, &FromBroker::Call { key: peer.key, address: address.clone() });
        }
    }

    /// Tells a client which sources have its call.
    fn report(&mut self, client: LinkId, topic: Topic) {
        let sources = members(&self.subscribers, topic);
        let names = sources.iter().filter_map(|source| self.peers.get(source)?.name);
        let sources = (!self.subscribers.is_empty()).then(|| names.collect());
        self.send(client, &FromBroker::Forwarded { topic, sources });
    }

    fn send(&mut self, link: LinkId, message: &FromBroker) {
        if self.hub.backlog(link) > MAX_BACKLOG {
            self.stalled.insert(link);
        } else {
            self.hub.send(link, encode(message));
        }
    }
}

fn members(index: &LinksByTopic, topic: Topic) -> Vec<LinkId> {
    index.get(&topic).into_iter().flatten().copied().collect()
}

fn leave(index: &mut LinksByTopic, topic: Topic, link: LinkId) {
    if index.get_mut(&topic).is_some_and(|links| links.remove(&link) && links.is_empty()) {
        index.remove(&topic);
    }
}
