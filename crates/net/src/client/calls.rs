//! A client's brokers, and the topics that it calls on through them.

use eywa_link::{
    Address, FromBroker, Hub, HubEvent, HubLimits, LinkId, MAX_CONTROL_FRAME, MAX_TOPICS,
};
use eywa_link::{Name, Result, ToBroker, Topic, decode, encode};
use eywa_model::Diagnostic;
use std::collections::{BTreeMap, BTreeSet};

const BROKER: HubLimits = HubLimits { frame: MAX_CONTROL_FRAME, rate: Some(50_000) };

pub struct Calls {
    /// Where sources connect to.
    own: Address,
    brokers: BTreeMap<LinkId, (Address, BrokerStatus)>,
    topics: BTreeMap<Topic, OpenCall>,
}

enum BrokerStatus {
    Dialling,
    /// With the client's address as that broker's sources should reach it.
    Up(String),
    Down(String),
}

#[derive(Default)]
struct OpenCall {
    requests: usize,
    /// Whom each broker forwarded it to.
    forwarded: BTreeMap<LinkId, Option<Vec<Name>>>,
}

/// How far a call has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Heard {
    /// No broker has answered.
    NoBroker,
    Partly,
    /// A source that a broker has named has not connected.
    Unanswered,
    /// Every broker that is there has answered, and every source that they named has connected.
    Fully,
}

impl Calls {
    pub fn new(hub: &mut Hub, addresses: Vec<Address>, own: Address) -> Result<Self> {
        let dial = |address| Ok((hub.keep(&address, BROKER)?, (address, BrokerStatus::Dialling)));
        let brokers = addresses.into_iter().map(dial).collect::<Result<_>>()?;
        Ok(Self { own, brokers, topics: BTreeMap::new() })
    }

    pub fn is_broker(&self, link: LinkId) -> bool {
        self.brokers.contains_key(&link)
    }

    /// Counts one more request on the topic.
    pub fn hold(&mut self, hub: &Hub, topic: Topic) -> Result<(), Diagnostic> {
        if !self.topics.contains_key(&topic) {
            if self.topics.len() >= MAX_TOPICS {
                self.retract_unused(hub);
            }
            if self.topics.len() >= MAX_TOPICS {
                let message = format!("a client may use at most {MAX_TOPICS} streams and graphs");
                return Err(Diagnostic::new(message).help("drop some queries"));
            }
            self.brokers.keys().for_each(|&broker| self.publish(hub, broker, topic));
        }
        self.topics.entry(topic).or_default().requests += 1;
        Ok(())
    }

    /// The call stands until the next chore, since a request often follows on the same topic.
    pub fn release(&mut self, topic: Topic) {
        self.topics.entry(topic).and_modify(|call| call.requests -= 1);
    }

    pub fn retract_unused(&mut self, hub: &Hub) {
        for (topic, _) in self.topics.extract_if(.., |_, call| call.requests == 0) {
            let retract = encode(&ToBroker::Retract { topic });
            self.brokers.keys().for_each(|&broker| hub.send(broker, retract.clone()));
        }
    }

    /// Calls again for the sources that a broker has, and that are not `linked`.
    pub fn repeat(&self, hub: &Hub, linked: &BTreeSet<Name>) {
        for &broker in self.brokers.keys() {
            let mut called = linked.clone();
            for (&topic, call) in &self.topics {
                let before = called.len();
                called.extend(call.forwarded.get(&broker).into_iter().flatten().flatten());
                if called.len() > before {
                    self.publish(hub, broker, topic);
                }
            }
        }
    }

    fn publish(&self, hub: &Hub, broker: LinkId, topic: Topic) {
        if let Some((_, BrokerStatus::Up(address))) = self.brokers.get(&broker) {
            hub.send(broker, encode(&ToBroker::Publish { topic, address: address.clone() }));
        }
    }

    pub fn handle(&mut self, hub: &Hub, broker: LinkId, event: HubEvent) {
        let Some((_, status)) = self.brokers.get_mut(&broker) else { return };
        match event {
            HubEvent::Up { local, .. } => {
                // On the broker's own machine the host stays open, and a source takes the broker's.
                let local = local.filter(|local| !local.is_loopback());
                let own = self.own.or_host_of(local.as_ref().unwrap_or(&self.own));
                *status = BrokerStatus::Up(own.to_string());
                self.topics.keys().for_each(|&topic| self.publish(hub, broker, topic));
            }
            HubEvent::Down(reason) => {
                *status = BrokerStatus::Down(reason);
                for call in self.topics.values_mut() {
                    call.forwarded.remove(&broker);
                }
            }
            HubEvent::Frame(frame) => {
                if let Some(FromBroker::Forwarded { topic, sources }) = decode(&frame)
                    && let Some(call) = self.topics.get_mut(&topic)
                {
                    // No broker has more links than this.
                    let sources = sources.map(|names| names.into_iter().take(1000).collect());
                    call.forwarded.insert(broker, sources);
                }
            }
            HubEvent::Drained => {}
        }
    }

    /// A broker with no source at all has most likely just started, so it is not the last word.
    pub fn heard(&self, topic: Topic, linked: &BTreeSet<Name>) -> Heard {
        let Some(call) = self.topics.get(&topic).filter(|call| !call.forwarded.is_empty()) else {
            return Heard::NoBroker;
        };
        let all_answered = self.brokers.iter().all(|(link, (_, status))| {
            matches!(status, BrokerStatus::Down(_)) || call.forwarded.contains_key(link)
        });
        let mut lists = call.forwarded.values().flatten().peekable();
        let has_sources = lists.peek().is_some();
        if !lists.flatten().all(|name| linked.contains(name)) {
            Heard::Unanswered
        } else if all_answered && has_sources {
            Heard::Fully
        } else {
            Heard::Partly
        }
    }

    pub fn unanswered(&self) -> Diagnostic {
        let mut up = self.brokers.values().filter_map(|(_, status)| match status {
            BrokerStatus::Up(address) => Some(address.clone()),
            _ => None,
        });
        let own = up.next().unwrap_or_else(|| self.own.to_string());
        Diagnostic::new(format!(
            "a broker knows a source for this, but that source has not connected to this client at {own}"
        ))
        .help(
            "sources connect to the client: check `--listen` and any firewall or NAT between, that \
             `--trust` lists the source, and that its [[access]] rules list this client. Its log has the cause",
        )
    }

    pub fn no_broker(&self) -> Diagnostic {
        let each = self.brokers.values().map(|(address, status)| match status {
            BrokerStatus::Down(reason) => format!("{address} ({reason})"),
            _ => format!("{address} (no answer)"),
        });
        Diagnostic::new(format!("no broker at {}", each.collect::<Vec<_>>().join(" or "))).help(
            "start one with `eywa-broker --listen HOST:PORT`, or check `--broker` and `--key`",
        )
    }
}
