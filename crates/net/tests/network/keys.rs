//! Who gets in, who is believed, and what a bystander sees.

use crate::node::Node;
use crate::relay::Relay;
use crate::support::{addresses, all, ask, batch, broker, find, served, source, work};
use eywa_broker::{Broker, BrokerOptions};
use eywa_link::{FromBroker, Hub, HubEvent, HubLimits, Secret, encode};
use eywa_model::{Reply, Request, Sources};
use eywa_net::{ClientOptions, Key, Network, Served, Server, SourceOptions, keygen, serve};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// A broker that admits a source and a client, which trusts the source for everything.
struct Site {
    folder: tempfile::TempDir,
    source: Key,
    client: Key,
    broker: Broker,
}

impl Site {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let [source, client, _] = ["source", "client", "broker"].map(|n| keygen(&path(n)).unwrap());
        std::fs::write(path("allow"), format!("{source}\n{client} # laptop\n")).unwrap();
        std::fs::write(path("trust"), format!("{source} *\n")).unwrap();
        let options = BrokerOptions { key: Some(path("broker")), allow: Some(path("allow")) };
        Self { broker: Broker::start("127.0.0.1:0", options).unwrap(), folder, source, client }
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.path().join(name))
    }

    fn write(&self, name: &str, text: String) {
        std::fs::write(self.path("new").unwrap(), text).unwrap();
        std::fs::rename(self.path("new").unwrap(), self.path(name).unwrap()).unwrap();
    }

    fn serve(&self, served: Served) -> Server {
        let options = SourceOptions { key: self.path("source") };
        serve(served, &addresses(&[&self.broker]), options).unwrap()
    }

    fn options(&self) -> ClientOptions {
        ClientOptions { key: self.path("client"), trust: self.path("trust"), ..Default::default() }
    }

    fn connect(&self, options: ClientOptions) -> Network {
        Network::connect(&addresses(&[&self.broker]), options).unwrap()
    }
}

#[test]
fn a_node_with_no_key_stays_on_loopback_and_says_how_to_set_keys_up() {
    let (remote, local) = (["192.0.2.1:7700".to_owned()], ["127.0.0.1:7700".to_owned()]);
    let listen = ClientOptions { listen: Some("0.0.0.0:0".into()), ..Default::default() };
    let errors = [
        Broker::start("0.0.0.0:0", BrokerOptions::default()).err().unwrap().to_string(),
        Network::connect(&remote, ClientOptions::default()).err().unwrap().to_string(),
        Network::connect(&local, listen).err().unwrap().to_string(),
        serve(served(&Node::new(1, &[])), &remote, Default::default()).err().unwrap().to_string(),
    ];
    for error in errors {
        assert!(
            error.contains("not a loopback address") && error.contains("eywa keygen"),
            "{error}"
        );
    }
}

#[test]
fn a_source_with_no_key_connects_only_to_loopback_whatever_a_client_names() {
    let (broker, relay) = (broker(), Relay::new());
    let brokers = addresses(&[&broker]);
    let _source = source(&Node::new(1, &["ex:s"]), &brokers);
    // The system would take this to the relay, but it is not a loopback address.
    let advertise = Some(relay.address.replace("127.0.0.1", "0"));
    let options = ClientOptions { advertise, ..Default::default() };
    assert_eq!(ask(&Network::connect(&brokers, options).unwrap(), all()).offers(), [""; 0]);
    assert!(!relay.was_dialled());
}

#[test]
fn a_broker_admits_a_key_only_while_it_is_listed() {
    let site = Site::new();
    let _source = site.serve(served(&Node::new(1, &["ex:s"])));
    let network = site.connect(site.options());
    let asked = ask(&network, all());
    assert_eq!(asked.offer(), "ex:s@1");

    site.write("allow", format!("{}\n", site.source));
    while !matches!(asked.next(), Reply::Unreachable(_)) {}
    let newcomer = site.connect(site.options());
    let refused = ask(&newcomer, all());
    let Reply::Unreachable(reason) = refused.next() else { panic!("admitted") };
    assert!(reason.message.contains("not listed"), "{reason}");

    site.write("allow", format!("{}\n{}\n", site.source, site.client));
    assert_eq!(refused.offer(), "ex:s@1");
}

#[test]
fn a_client_talks_only_to_the_broker_whose_key_it_has() {
    let site = Site::new();
    let endpoint = site.broker.address().split_once('@').unwrap().1.to_owned();
    let wrong = Network::connect(&[format!("{}@{endpoint}", site.source)], site.options()).unwrap();
    let keyless = Network::connect(&[endpoint], ClientOptions::default()).unwrap();
    for asked in [ask(&wrong, all()), ask(&keyless, all())] {
        let Reply::Unreachable(reason) = asked.next() else { panic!("admitted") };
        assert!(reason.message.contains("handshake failed"), "{reason}");
    }
}

#[test]
fn a_source_checks_the_key_before_it_connects() {
    let (site, relay, (asked_for, keys)) = (Site::new(), Relay::new(), mpsc::channel());
    let views = Box::new(move |key: Option<&Key>| asked_for.send(key.copied()).ok().and(None));
    let _source = site.serve(Served { views, ..served(&Node::new(1, &["ex:s"])) });
    let advertise = Some(relay.address.clone());
    let network = site.connect(ClientOptions { advertise, ..site.options() });
    assert_eq!(ask(&network, all()).offers(), [""; 0]);
    assert_eq!(keys.recv().unwrap(), Some(site.client));
    assert!(!relay.was_dialled());
}

#[test]
fn a_source_cuts_off_a_client_whose_key_is_revoked() {
    let (site, node) = (Site::new(), Node::new(1, &["ex:s"]));
    let admitted = Arc::new(AtomicBool::new(true));
    let (view, rule): (Arc<dyn Sources>, _) = (node.clone(), admitted.clone());
    let views = Box::new(move |_: Option<&Key>| rule.load(Relaxed).then(|| view.clone()));
    let _source = site.serve(Served { views, ..served(&node) });
    let network = site.connect(site.options());
    let _asked = ask(&network, Request::Stream(work("ex:s", 1)));
    let job = node.job();
    admitted.store(false, Relaxed);
    job.wait_until_dropped();
    admitted.store(true, Relaxed);
    assert_eq!(node.job().request, job.request);
}

#[test]
fn a_source_is_believed_only_for_the_iris_that_it_is_trusted_for() {
    let (site, node) = (Site::new(), Node::new(1, &["ex:a", "ex:ab", "ex:roof/1", "ex:bank"]));
    site.write("trust", format!("{} ex:a ex:roof/*\n", site.source));
    let _source = site.serve(served(&node));
    let network = site.connect(site.options());
    assert_eq!(ask(&network, find("ex:a")).offer(), "ex:a@1");
    assert_eq!(ask(&network, all()).offers(), ["ex:a@1", "ex:roof/1@1"]);

    let _untrusted = ask(&network, Request::Stream(work("ex:bank", 1)));
    let _trusted = ask(&network, Request::Stream(work("ex:a", 1)));
    let job = node.job();
    assert_eq!(job.request, Request::Stream(work("ex:a", 1)));

    site.write("trust", format!("{} ex:bank\n", site.source));
    job.wait_until_dropped();
    assert_eq!(node.job().request, Request::Stream(work("ex:bank", 1)));
}

#[test]
fn a_source_that_only_the_broker_admits_gets_no_work_and_offers_nothing() {
    let (site, node) = (Site::new(), Node::new(1, &["ex:s"]));
    site.write("trust", format!("{} *\n", site.client));
    let _source = site.serve(served(&node));
    let network = site.connect(site.options());
    let asked = ask(&network, Request::Stream(work("ex:s", 1)));
    assert_eq!(ask(&network, all()).offers(), [""; 0]);
    assert!(matches!(asked.next(), Reply::Unreachable(_)));
    assert!(!node.has_job());
}

#[test]
fn a_capture_shows_plain_text_only_without_keys() {
    let (site, open) = (Site::new(), broker());
    for keyed in [false, true] {
        let (node, direct, control) = (Node::new(1, &["ex:secret"]), Relay::new(), Relay::new());
        let broker = if keyed { &site.broker } else { &open };
        control.forward_to(broker.address());
        let before_endpoint = broker.address().split_once("tcp://").unwrap().0;
        let brokers = [format!("{before_endpoint}{}", control.address)];
        let key = site.path("source").filter(|_| keyed);
        let _source = serve(served(&node), &brokers, SourceOptions { key }).unwrap();
        let options = if keyed { site.options() } else { ClientOptions::default() };
        let options = ClientOptions { advertise: Some(direct.address.clone()), ..options };
        let network = Network::connect(&brokers, options).unwrap();
        direct.forward_to(network.address());

        assert_eq!(ask(&network, all()).offer(), "ex:secret@1");
        let asked = ask(&network, Request::Stream(work("ex:secret", 1)));
        asked.subscription.credit(1);
        node.job().send(batch(1, "a reading"));
        assert_eq!(asked.news(), batch(1, "a reading"));

        for text in ["ex:secret", "a reading", "predicate"] {
            assert_eq!(direct.saw(text), !keyed, "{text}");
            assert!(!control.saw(text), "{text} passed the broker");
        }
        assert_eq!(control.saw(&direct.address), !keyed);
    }
}

#[tokio::test]
async fn a_rogue_broker_that_calls_in_a_clients_name_is_told_nothing() {
    let (site, node, relay) = (Site::new(), Node::new(1, &["ex:s"]), Relay::new());
    let secret = Secret::read(&site.path("broker").unwrap()).unwrap();
    let (rogue_key, mut rogue) = (secret.public(), Hub::new(Some(secret)));
    rogue.admit([site.source].into());
    let limits = HubLimits { frame: 1 << 20, rate: None };
    let own = rogue.listen(&"127.0.0.1:0".parse().unwrap(), limits).await.unwrap();
    relay.forward_to(&own.to_string());
    let brokers = [format!("{rogue_key}@{own}"), site.broker.address().into()];
    let _source = serve(served(&node), &brokers, SourceOptions { key: site.path("source") });

    let (source, _) = rogue.next().await;
    let call = FromBroker::Call { key: Some(site.client), address: relay.address.clone() };
    let (mut ticks, mut frames) = (eywa_link::ticks(Duration::from_millis(20)), 0);
    // A second connection shows that the source has given the first up.
    while relay.connections() < 2 || frames == 0 {
        tokio::select! {
            _ = ticks.tick() => rogue.send(source, encode(&call)),
            (link, event) = rogue.next() => {
                assert!(link == source && matches!(event, HubEvent::Frame(_)), "{event:?}");
                frames += 1;
            }
        }
    }
    assert_eq!(frames, 1, "it hears only the subscription");
    assert_eq!(ask(&site.connect(site.options()), all()).offer(), "ex:s@1");
}

#[test]
fn a_client_that_names_no_host_is_reached_at_the_brokers() {
    let (site, relay) = (Site::new(), Relay::new());
    let _source = site.serve(served(&Node::new(1, &["ex:s"])));
    let advertise = Some(relay.address.replace("127.0.0.1", "*"));
    let network = site.connect(ClientOptions { advertise, ..site.options() });
    relay.forward_to(network.address());
    assert_eq!(ask(&network, all()).offer(), "ex:s@1");
}
