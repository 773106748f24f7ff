//! The time from a source's reply to the client's thread, beside a bare ZeroMQ hop between the
//! same threads, and the memory that opening and dropping work leaves behind.

use eywa_broker::{Broker, BrokerOptions};
use eywa_model::{Accepts, Batch, Description, Mapping, Offering, Pace, Reply, ReplySink, Request};
use eywa_model::{Select, SourceId, Sources, StreamWork, Subscription, Table, Time};
use eywa_model::{TimedRows, Value};
use eywa_net::{Network, Served, serve};
use omq_tokio::{Message, Options, Socket, SocketType};
use std::error::Error;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const ROWS: usize = 3000;

/// Offers one stream, and hands the sink of each work function to the benchmark.
struct Node(mpsc::Sender<ReplySink>);

struct Standing;

impl Sources for Node {
    fn open(&self, request: Request, mut replies: ReplySink) -> Box<dyn Subscription> {
        if let Request::Find(_) = request {
            replies(Reply::Offer(Arc::new(Description {
                iri: "ex:s".into(),
                source: SourceId(1),
                source_name: "bench".into(),
                labels: Default::default(),
                offering: Offering::Stream {
                    pace: Pace::Clocked,
                    clock: Time(0),
                    split_by: vec![],
                },
                tables: vec![Table::triples()],
                mapping: Mapping::identity(),
                accepts: Accepts::default(),
            })));
            replies(Reply::Settled);
        } else {
            drop(self.0.send(replies));
        }
        Box::new(Standing)
    }
}

impl Subscription for Standing {
    fn credit(&self, _: u32) {}

    fn wake_at(&self, _: Time) {}
}

fn main() -> Result {
    let broker = Broker::start("127.0.0.1:0", BrokerOptions::default())?;
    let brokers = [broker.address().to_owned()];
    let (opened, sinks) = mpsc::channel();
    let node: Arc<dyn Sources> = Arc::new(Node(opened));
    let view = node.clone();
    let served = Served { id: SourceId(1), node, views: Box::new(move |_| Some(view.clone())) };
    let _server = serve(served, &brokers, Default::default())?;
    let network = Network::connect(&brokers, Default::default())?;
    let work = Request::Stream(StreamWork {
        stream: "ex:s".into(),
        source: SourceId(1),
        outputs: vec![Select::of_columns([1]).into()],
        since: Time::START,
        from: Time::START,
        resume: None,
    });

    let (arrival, arrivals) = mpsc::channel();
    let bare = bare_hop(arrival.clone())?;
    let arrived = move |_| arrival.send(()).unwrap_or_default();
    let subscription = network.open(work.clone(), Box::new(arrived));
    subscription.credit(u32::MAX);
    let mut sink = sinks.recv()?;
    let mut rows = TimedRows::new(1);
    rows.push(Time::now(), Time::START, [Value::Int(42)]);
    let batch = Batch { outputs: vec![(0, rows)], ..Batch::default() };
    let mut times = [Vec::new(), Vec::new()];
    for turn in (0..2).cycle().take(2 * ROWS) {
        std::thread::sleep(Duration::from_millis(1));
        let began = Instant::now();
        if turn == 0 {
            bare.send(())?
        } else {
            sink(Reply::Batch(batch.clone()))
        }
        arrivals.recv()?;
        times[turn].push(began.elapsed());
    }
    for (name, mut times) in ["bare ZeroMQ hop", "Eywa's link"].into_iter().zip(times) {
        times.sort();
        println!("{name}: p50 {:?}, p99 {:?}", times[ROWS / 2], times[ROWS * 99 / 100]);
    }

    for thousands in [10, 20, 30] {
        for _ in 0..10_000 {
            let _subscription = network.open(work.clone(), Box::new(drop));
            drop(sinks.recv()?);
        }
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let resident = status.lines().find(|line| line.starts_with("VmRSS")).unwrap_or_default();
        println!("all three nodes after {thousands},000 work functions: {resident}");
    }
    Ok(())
}

/// A DEALER and a ROUTER, each on a thread of its own, which pass on what is sent to the result.
fn bare_hop(arrival: mpsc::Sender<()>) -> Result<tokio::sync::mpsc::UnboundedSender<()>> {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    let (near, far) = (runtime()?, runtime()?);
    let router = far.block_on(async { Socket::new(SocketType::Router, Options::new()) });
    let dealer = near.block_on(async { Socket::new(SocketType::Dealer, Options::new()) });
    near.block_on(dealer.connect(far.block_on(router.bind("tcp://127.0.0.1:0"))?))?;
    let (sender, mut departures) = tokio::sync::mpsc::unbounded_channel();
    std::thread::spawn(move || {
        far.block_on(async { while router.recv().await.is_ok() && arrival.send(()).is_ok() {} });
    });
    std::thread::spawn(move || {
        near.block_on(async {
            while departures.recv().await.is_some() {
                drop(dealer.send(Message::from_slice(&[0; 40])).await);
            }
        });
    });
    Ok(sender)
}
