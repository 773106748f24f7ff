//! The thread that runs one shard, as a worker of timely dataflow.
//!
//! Each fragment of the shard has one timely channel that leads to it from all workers. A worker sends
//! on it at the stamp that its previous fragment has reached. So when timely says that the channel
//! has passed a stamp, the fragment has all its rows up to there.

use crate::pack::{Packer, Unpacker};
use crate::remote::ShelfThread;
use eywa_engine::{
    Interrupt, News, Parcel, Shard, ShardOrder, ShardSender, ShardedPlan, Stamp, Urgency,
};
use eywa_journal::Fetched;
use eywa_model::{Diagnostic, Time, TimedRows, WithheldId};
use serde::{Deserialize, Serialize};
use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::Thread;
use std::time::{Duration, Instant};
use timely::communication::Allocator;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::{Operator, Probe};
use timely::dataflow::{InputHandleVec, ProbeHandle};
use timely::worker::{Config, Worker};

/// Deep enough for any plan that the compiler makes. Only the pages in use are resident.
const STACK: usize = 32 << 20;

pub(crate) enum ShardCommand {
    Order(ShardOrder),
    /// An order from another machine.
    Packed(Vec<u8>),
    /// The outputs of a batch, which wait until a [`ShardOrder::Release`] names it.
    Withhold(WithheldId, Vec<(usize, TimedRows)>),
}

/// Makes timely's end of the ways to the other shards, on the thread that will use it.
pub(crate) type Peers = Box<dyn FnOnce() -> Allocator + Send>;

/// How a shard is tied to the others, and to its client.
pub(crate) struct Wiring {
    pub peers: Peers,
    /// Set where the peers are on other machines: what carries timely's bytes. It is dropped last.
    pub transport: Option<Box<dyn Any + Send>>,
    pub tell: Box<dyn FnMut(News) + Send>,
    /// They have the batches that were withheld for an earlier shard.
    pub shelves: Option<ShelfThread>,
}

/// Dropping it ends the shard, even in the middle of an operator.
pub(crate) struct ShardThread {
    pub mailbox: ShardMailbox,
    is_ended: Arc<AtomicBool>,
}

#[derive(Clone)]
pub(crate) struct ShardMailbox(mpsc::Sender<ShardCommand>, Thread);

/// A parcel between two shards.
#[derive(Clone, Serialize, Deserialize)]
struct AddressedParcel {
    from: usize,
    to: usize,
    load: Load,
}

#[derive(Clone, Serialize, Deserialize)]
enum Load {
    Packed(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Within one process nothing is encoded.
    #[serde(skip)]
    Plain(Parcel),
}

/// Where a shard's parcels and news go.
struct ShardOutbox<'a> {
    index: usize,
    /// The channel to each fragment, from the first on.
    channels: Vec<InputHandleVec<u128, AddressedParcel>>,
    /// For each channel and worker, if they are on other machines.
    packers: Option<Vec<Vec<Packer>>>,
    tell: &'a mut dyn FnMut(News),
    withheld: Fetched,
    shelves: Option<ShelfThread>,
}

impl ShardThread {
    pub fn start(plan: Arc<ShardedPlan>, wiring: Wiring) -> Result<Self, Diagnostic> {
        let ((sender, commands), is_ended) = (mpsc::channel(), Arc::<AtomicBool>::default());
        let flag = is_ended.clone();
        let work = move || {
            let Wiring { peers, transport, mut tell, shelves } = wiring;
            let run =
                || run(plan, (peers, transport.is_some()), shelves, &commands, &flag, &mut tell);
            let why = match catch_unwind(AssertUnwindSafe(run)) {
                Ok(Some(())) => None,
                Ok(None) => Some("a worker was sent a message that it cannot read"),
                Err(_) => Some("a worker has met an internal error"),
            };
            why.into_iter().for_each(|why| tell(News::Failed(Diagnostic::new(why))));
            // Timely passes a panic on to whoever waits for its threads.
            catch_unwind(AssertUnwindSafe(|| drop(transport))).ok();
        };
        let thread =
            std::thread::Builder::new().name("eywa-worker".into()).stack_size(STACK).spawn(work);
        let thread = thread
            .map_err(|error| Diagnostic::new(format!("cannot start a worker's thread: {error}")))?;
        Ok(Self { mailbox: ShardMailbox(sender, thread.thread().clone()), is_ended })
    }
}

impl Drop for ShardThread {
    fn drop(&mut self) {
        self.is_ended.store(true, Relaxed);
        self.mailbox.1.unpark();
    }
}

impl ShardMailbox {
    pub fn send(&self, command: ShardCommand) {
        // A shard that has failed has said so.
        drop(self.0.send(command));
        self.1.unpark();
    }
}

/// Timely's form of a stamp, which is ordered as stamps are.
fn timestamp(Stamp { time, round }: Stamp) -> u128 {
    u128::from(time.0.abs_diff(Time::START.0)) << 64 | u128::from(round)
}

fn stamp(timestamp: u128) -> Stamp {
    Stamp {
        time: Time(Time::START.0.wrapping_add_unsigned((timestamp >> 64) as u64)),
        round: timestamp as u64,
    }
}

/// Runs until it is ended. `None` is a message that cannot be read.
fn run(
    plan: Arc<ShardedPlan>,
    (peers, is_remote): (Peers, bool),
    shelves: Option<ShelfThread>,
    commands: &mpsc::Receiver<ShardCommand>,
    is_ended: &AtomicBool,
    tell: &mut dyn FnMut(News),
) -> Option<()> {
    // A worker that spins while it waits would take a core from the readers. With no timer it never parks.
    let config = Config::default().idle_spin(Duration::ZERO);
    let mut worker = Worker::new(config, peers(), Some(Instant::now()));
    let (index, count, depth) = (worker.index(), worker.peers(), plan.depth());
    let arrived = Rc::<RefCell<Vec<(usize, AddressedParcel)>>>::default();
    let (channels, probes): (Vec<_>, Vec<_>) =
        (0..depth).map(|channel| open_channel(&mut worker, channel, &arrived)).unzip();
    let packers = is_remote.then(|| table(depth, count));
    let (withheld, mut shard) = (Fetched::default(), Shard::new(plan, index, count));
    let mut outbox = ShardOutbox { index, channels, packers, tell, withheld, shelves };
    let (mut from_client, mut from_peers) = (Unpacker::default(), table::<Unpacker>(depth, count));
    let ask = || if is_ended.load(Relaxed) { Urgency::Abort } else { Urgency::None };
    while !is_ended.load(Relaxed) {
        for command in commands.try_iter() {
            match command {
                ShardCommand::Order(order) => shard.obey(order, &mut outbox),
                ShardCommand::Packed(bytes) => shard.obey(from_client.unpack(&bytes)?, &mut outbox),
                ShardCommand::Withhold(batch, outputs) => {
                    drop(outbox.withheld.0.insert(batch, outputs))
                }
            }
        }
        outbox.follow(&shard);
        worker.step();
        for (channel, AddressedParcel { from, load, .. }) in arrived.take() {
            match load {
                Load::Plain(parcel) => shard.receive(from, parcel),
                Load::Packed(bytes) => {
                    shard.receive(from, from_peers[channel].get_mut(from)?.unpack(&bytes)?)
                }
            }
        }
        let complete = |depth: usize| {
            probes[depth - 1]
                .with_frontier(|least| least.first().map_or(Stamp::START, |own| stamp(*own)))
        };
        if !shard.advance(complete, &Interrupt::new(&ask), &mut outbox) {
            worker.step_or_park(None);
        }
    }
    Some(())
}

fn table<T: Default>(rows: usize, columns: usize) -> Vec<Vec<T>> {
    (0..rows).map(|_| (0..columns).map(|_| T::default()).collect()).collect()
}

/// Opens the channel to a fragment. What comes on it is put in `arrived`.
fn open_channel(
    worker: &mut Worker,
    channel: usize,
    arrived: &Rc<RefCell<Vec<(usize, AddressedParcel)>>>,
) -> (InputHandleVec<u128, AddressedParcel>, ProbeHandle<u128>) {
    let (mut input, probe, arrived) = (InputHandleVec::new(), ProbeHandle::new(), arrived.clone());
    worker.dataflow(|scope| {
        let to_its_worker = Exchange::new(|envelope: &AddressedParcel| envelope.to as u64);
        let taken = input.to_stream(scope).unary::<CapacityContainerBuilder<Vec<()>>, _, _, _>(
            to_its_worker,
            "Exchange",
            |_, _| {
                move |input, _| {
                    input.for_each(|_, all| {
                        arrived.borrow_mut().extend(all.drain(..).map(|own| (channel, own)))
                    });
                }
            },
        );
        taken.probe_with(&probe);
    });
    (input, probe)
}

impl ShardOutbox<'_> {
    /// Tells timely how far each fragment has come, and so lets its parcels leave.
    fn follow(&mut self, shard: &Shard) {
        for (depth, channel) in self.channels.iter_mut().enumerate() {
            channel.advance_to(timestamp(shard.stamp(depth)));
        }
    }
}

impl ShardSender for ShardOutbox<'_> {
    fn send(&mut self, depth: usize, to: usize, parcel: Parcel) {
        let load = match &mut self.packers {
            Some(packers) => Load::Packed(packers[depth][to].pack(parcel)),
            None => Load::Plain(parcel),
        };
        self.channels[depth].send(AddressedParcel { from: self.index, to, load });
    }

    fn tell(&mut self, news: News) {
        (self.tell)(news);
    }

    fn withheld(&mut self, batch: WithheldId) -> Option<Vec<(usize, TimedRows)>> {
        if !self.withheld.0.contains_key(&batch) {
            self.withheld.0.extend(self.shelves.as_ref()?.read(batch).0);
        }
        self.withheld.0.remove(&batch)
    }
}
