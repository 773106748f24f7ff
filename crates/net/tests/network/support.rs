//! Starts nodes, and builds the requests and replies that the tests pass.

use crate::node::Node;
use eywa_broker::{Broker, BrokerOptions};
use eywa_model::{Batch, Cursor, Reply, Request, Select, Selector, SourceId, Sources};
use eywa_model::{StreamWork, Subscription, Time, TimedRows, Value};
use eywa_net::{ClientOptions, Network, Served, Server, SourceOptions, serve};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn broker() -> Broker {
    Broker::start("127.0.0.1:0", BrokerOptions::default()).unwrap()
}

pub fn addresses(brokers: &[&Broker]) -> Vec<String> {
    brokers.iter().map(|broker| broker.address().into()).collect()
}

/// Open to all.
pub fn served(node: &Arc<Node>) -> Served {
    let view: Arc<dyn Sources> = node.clone();
    Served { id: node.id, node: node.clone(), views: Box::new(move |_| Some(view.clone())) }
}

pub fn source(node: &Arc<Node>, brokers: &[String]) -> Server {
    serve(served(node), brokers, SourceOptions::default()).unwrap()
}

pub fn client(brokers: &[String]) -> Network {
    Network::connect(brokers, ClientOptions::default()).unwrap()
}

pub struct Asked {
    pub subscription: Box<dyn Subscription>,
    replies: Receiver<Reply>,
}

pub fn ask(network: &Network, request: Request) -> Asked {
    let (sender, replies) = channel();
    let subscription = network.open(request, Box::new(move |reply| drop(sender.send(reply))));
    Asked { subscription, replies }
}

impl Asked {
    pub fn next(&self) -> Reply {
        self.replies.recv_timeout(PATIENCE).unwrap()
    }

    /// The next reply that is not about the way, which a busy machine can make late.
    pub fn news(&self) -> Reply {
        loop {
            match self.next() {
                Reply::Unreachable(_) | Reply::Reachable => {}
                reply => return reply,
            }
        }
    }

    /// The next offer, as `iri@source`.
    pub fn offer(&self) -> String {
        loop {
            if let Reply::Offer(offer) = self.next() {
                return format!("{}@{}", offer.iri, offer.source.0);
            }
        }
    }

    /// The offers up to `Settled`, sorted.
    pub fn offers(&self) -> Vec<String> {
        let offer = || match self.news() {
            Reply::Offer(offer) => Some(format!("{}@{}", offer.iri, offer.source.0)),
            Reply::Settled => None,
            other => panic!("{other:?}"),
        };
        let mut offers: Vec<_> = std::iter::from_fn(offer).collect();
        offers.sort();
        offers
    }
}

pub fn find(iri: &str) -> Request {
    Request::Find(Selector::Iri(iri.into()))
}

pub fn all() -> Request {
    Request::Find(Selector::All)
}

/// For one column.
pub fn work(iri: &str, source: u64) -> StreamWork {
    StreamWork {
        stream: iri.into(),
        source: SourceId(source),
        outputs: vec![Select::of_columns([1]).into()],
        since: Time(5),
        from: Time::START,
        shape: None,
        history: false,
        resume: None,
        predecessor: None,
    }
}

pub fn cursor(next: u64) -> Cursor {
    Cursor {
        incarnation: 9,
        replay: next,
        opened: Time(0),
        flushed: 0,
        next,
        progress: Time(next as i64),
    }
}

pub fn batch(next: u64, text: &str) -> Reply {
    let mut rows = TimedRows::new(1);
    rows.push(Time(1), Time(1), [Value::string(text)]);
    Reply::Batch(Batch { outputs: vec![(0, rows)], cursor: cursor(next), ..Batch::default() })
}
