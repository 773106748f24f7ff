//! Finding sources.

use crate::node::Node;
use crate::support::{addresses, all, ask, broker, client, find, source};
use eywa_broker::{Broker, BrokerOptions};
use eywa_model::{Reply, Request, Selector, SourceId};

#[test]
fn a_search_settles_with_the_sources_of_every_broker() {
    let (east, west) = (broker(), broker());
    let _a = source(&Node::new(1, &["ex:Data1", "ex:Data15"]), &addresses(&[&east]));
    let _b = source(&Node::new(2, &["ex:Data1"]), &addresses(&[&west]));
    let _c = source(&Node::new(3, &["ex:other"]), &addresses(&[&east, &west]));
    let brokers = addresses(&[&east, &west]);
    let early = client(&brokers);
    let everything = ask(&early, all());
    (0..4).for_each(|_| drop(everything.offer()));

    let network = client(&brokers);
    assert_eq!(ask(&network, find("ex:Data1")).offers(), ["ex:Data1@1", "ex:Data1@2"]);
    assert_eq!(ask(&network, find("ex:Data")).offers(), [""; 0]);
    let labels = Selector::labels([("name".into(), "ex:other".into())]);
    assert_eq!(ask(&network, Request::Find(labels)).offers(), ["ex:other@3"]);
    assert_eq!(ask(&network, all()).offers().len(), 4);
}

#[test]
fn a_missing_broker_is_named_and_may_come_last() {
    let brokers = addresses(&[&broker()]);
    let network = client(&brokers);
    let asked = ask(&network, find("ex:s"));
    let _source = source(&Node::new(1, &["ex:s"]), &brokers);
    let Reply::Unreachable(reason) = asked.next() else { panic!("not unreachable") };
    assert!(reason.message.starts_with(&format!("no broker at {}", brokers[0])), "{reason}");

    let _broker = Broker::start(&brokers[0], BrokerOptions::default()).unwrap();
    assert_eq!(asked.next(), Reply::Reachable);
    assert_eq!(asked.offer(), "ex:s@1");
}

#[test]
fn a_search_follows_streams_and_sources_that_come_and_go() {
    let broker = broker();
    let brokers = addresses(&[&broker]);
    let node = Node::new(1, &["ex:first"]);
    let _first = source(&node, &brokers);
    let network = client(&brokers);
    let asked = ask(&network, find("ex:s"));
    assert_eq!(asked.offers(), [""; 0]);

    node.offer("ex:s");
    assert_eq!(asked.offer(), "ex:s@1");
    node.withdraw_last();
    assert_eq!(asked.next(), Reply::Withdrawn { iri: "ex:s".into(), source: SourceId(1) });

    let second = source(&Node::new(2, &["ex:s"]), &brokers);
    assert_eq!(asked.offer(), "ex:s@2");
    drop(second);
    assert_eq!(asked.next(), Reply::Withdrawn { iri: "ex:s".into(), source: SourceId(2) });
}

#[test]
fn a_source_that_leaves_a_topic_cuts_off_no_other() {
    let broker = broker();
    let brokers = addresses(&[&broker]);
    let leaving = source(&Node::new(1, &["ex:s"]), &brokers);
    let _staying = source(&Node::new(2, &["ex:s"]), &brokers);
    let network = client(&brokers);
    let asked = ask(&network, find("ex:s"));
    assert_ne!(asked.offer(), asked.offer());
    drop(leaving);
    assert_eq!(ask(&client(&brokers), find("ex:s")).offers(), ["ex:s@2"]);
}

#[test]
fn copies_of_one_machine_that_offer_one_stream_are_seen_as_two_sources() {
    let broker = broker();
    let brokers = addresses(&[&broker]);
    let _first = source(&Node::new(1, &["ex:s"]), &brokers);
    let _second = source(&Node::new(1, &["ex:s", "ex:t"]), &brokers);
    let network = client(&brokers);
    let everything = ask(&network, all());
    (0..3).for_each(|_| drop(everything.offer()));
    let offers = ask(&network, find("ex:s")).offers();
    assert!(matches!(&offers[..], [one, other] if one != other), "{offers:?}");
}

#[test]
fn a_client_that_a_source_does_not_reach_is_told_so() {
    let (broker, node) = (broker(), Node::new(1, &["ex:a"]));
    let brokers = addresses(&[&broker]);
    let is_open = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let (eywa_net::Served { id, node, views }, gate) =
        (crate::support::served(&node), is_open.clone());
    let views = Box::new(move |key: Option<&eywa_net::Key>| {
        views(key).filter(|_| gate.load(std::sync::atomic::Ordering::Relaxed))
    });
    let _server =
        eywa_net::serve(eywa_net::Served { id, node, views }, &brokers, Default::default())
            .unwrap();
    let network = eywa_net::Network::connect(&brokers, Default::default()).unwrap();
    let asked = ask(&network, find("ex:a"));
    let Reply::Unreachable(why) = asked.next() else { panic!("it is not told") };
    assert!(why.message.contains("has not connected to this client"), "{why}");
    is_open.store(true, std::sync::atomic::Ordering::Relaxed);
    assert_eq!(asked.offer(), "ex:a@1");
    assert_eq!(asked.next(), Reply::Reachable);
}
