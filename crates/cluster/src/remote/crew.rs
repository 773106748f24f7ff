//! A crew on other machines, as its run sees it.

use super::client::{ClusterCommand, ClusterCommands};
use super::wire::{CrewId, Relayed, ToWorker};
use crate::inbox::WakingQueue;
use crate::pack::{Packer, Unpacker};
use crate::room::RoomTaken;
use eywa_engine::{Crew, CrewTrouble, News, ShardOrder, ShardedPlan, Wake};
use eywa_model::{Diagnostic, JournalName, Reply, ReplySink, Request, Sources, Subscription, Time};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(super) struct RemoteCrew {
    sender: CrewSender,
    inbox: Arc<CrewInbox>,
    /// For each worker.
    codecs: Vec<(Packer, Unpacker)>,
    addresses: Arc<[String]>,
    /// Set if the workers reach the sources.
    relay: Option<Relay>,
    _room: RoomTaken,
}

/// What the cluster's thread has heard of a crew.
pub(super) struct CrewInbox {
    pub news: WakingQueue<Vec<u8>>,
    /// Its run counts on the workers to reach the sources.
    pub asks_sources: bool,
    trouble: Mutex<Option<CrewTrouble>>,
}

/// The way to a crew's workers.
#[derive(Clone)]
struct CrewSender {
    commands: ClusterCommands,
    crew: CrewId,
}

/// Has a crew's workers ask the sources.
#[derive(Clone)]
struct Relay {
    sender: CrewSender,
    plan: Arc<ShardedPlan>,
    workers: usize,
    requests: Arc<AtomicU64>,
    journal: Option<JournalName>,
}

struct RelayedRequest {
    sender: CrewSender,
    worker: usize,
    number: u64,
}

impl CrewInbox {
    fn trouble(&self) -> MutexGuard<'_, Option<CrewTrouble>> {
        self.trouble.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A loss is for good.
    pub fn set_trouble(&self, new: Option<CrewTrouble>) {
        let mut trouble = self.trouble();
        if *trouble != new && !trouble.as_ref().is_some_and(|own| own.is_loss) {
            *trouble = new;
            drop(trouble);
            (self.news.wake)();
        }
    }
}

impl CrewSender {
    fn command(&self, command: ClusterCommand) {
        // It fails only once the cluster is dropped, and then there is nothing left to do.
        drop(self.commands.send((self.crew, command)));
    }
}

impl RemoteCrew {
    pub fn hire(
        (commands, _room): (ClusterCommands, RoomTaken),
        plan: Arc<ShardedPlan>,
        addresses: Arc<[String]>,
        reach_sources: bool,
        wake: Wake,
    ) -> Self {
        let sender = CrewSender { commands, crew: CrewId(fastrand::u64(..)) };
        let inbox = Arc::new(CrewInbox {
            news: WakingQueue::new(wake),
            asks_sources: reach_sources,
            trouble: Mutex::default(),
        });
        sender.command(ClusterCommand::Hire(
            postcard::to_stdvec(&plan).unwrap_or_default(),
            inbox.clone(),
        ));
        let (workers, requests) = (addresses.len(), Arc::default());
        let relay = Relay { sender: sender.clone(), plan, workers, requests, journal: None };
        Self {
            sender,
            inbox,
            codecs: (0..workers).map(|_| Default::default()).collect(),
            addresses,
            relay: reach_sources.then_some(relay),
            _room,
        }
    }
}

impl Crew for RemoteCrew {
    fn order(&mut self, worker: usize, order: ShardOrder) {
        let order = ToWorker::Order(self.sender.crew, self.codecs[worker].0.pack(order));
        self.sender.command(ClusterCommand::Send(worker, order));
    }

    fn news(&mut self) -> Option<(usize, News)> {
        let (worker, bytes) = self.inbox.news.pop()?;
        let garbled =
            || News::Failed(Diagnostic::new("a worker has sent a message that cannot be read"));
        Some((worker, self.codecs[worker].1.unpack(&bytes).unwrap_or_else(garbled)))
    }

    fn has_news(&self) -> bool {
        !self.inbox.news.is_empty()
    }

    fn trouble(&self) -> Option<CrewTrouble> {
        self.inbox.trouble().clone()
    }

    fn sources(&self, journal: Option<JournalName>) -> Option<Arc<dyn Sources>> {
        Some(Arc::new(Relay { journal, ..self.relay.clone()? }))
    }

    fn place_of(&self, worker: &str) -> Option<usize> {
        super::place_of(&self.addresses, worker)
    }
}

impl Drop for RemoteCrew {
    fn drop(&mut self) {
        self.sender.command(ClusterCommand::Dismiss);
    }
}

impl Sources for Relay {
    fn open(&self, request: Request, mut replies: ReplySink) -> Box<dyn Subscription> {
        let mut own = RelayedRequest {
            sender: self.sender.clone(),
            worker: 0,
            number: self.requests.fetch_add(1, Relaxed),
        };
        if let Request::Stream(work) = request {
            own.worker = self.plan.reader_of(&work.stream, self.workers);
            own.sender.command(ClusterCommand::Listen(own.number, Some(replies)));
            own.relay(Relayed::Open(work.into(), self.journal));
        } else {
            replies(Reply::Failed(Diagnostic::new("a worker asks only for streams")));
        }
        Box::new(own)
    }
}

impl RelayedRequest {
    fn relay(&self, call: Relayed) {
        let request = ToWorker::Request(self.sender.crew, self.number, call);
        self.sender.command(ClusterCommand::Send(self.worker, request));
    }
}

impl Subscription for RelayedRequest {
    fn credit(&self, replies: u32) {
        self.relay(Relayed::Credit(replies));
    }

    fn wake_at(&self, time: Time) {
        self.relay(Relayed::WakeAt(time));
    }

    fn give_up(&self, outputs: Vec<usize>) {
        self.relay(Relayed::GiveUp(outputs));
    }
}

impl Drop for RelayedRequest {
    fn drop(&mut self) {
        self.relay(Relayed::Close);
        self.sender.command(ClusterCommand::Listen(self.number, None));
    }
}
