//! Workers that are threads of the client's own process.

use crate::inbox::WakingQueue;
use crate::room::{Room, RoomTaken};
use crate::shard_thread::{ShardCommand, ShardThread, Wiring};
use eywa_engine::{Crew, News, ShardOrder, ShardedPlan, Wake, Workers};
use eywa_model::{Diagnostic, Iri};
use std::sync::Arc;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::{Allocator, Hooks};

/// Each run of queries starts so many threads, and ends them when it ends.
#[derive(Debug)]
pub struct Threads {
    count: usize,
    only_for: Option<Vec<Iri>>,
    room: Room,
}

impl Threads {
    pub fn new(count: usize) -> Self {
        Self { count: count.clamp(1, crate::MAX_WORKERS), only_for: None, room: Room::default() }
    }

    /// Takes only the queries that read one of these streams.
    #[must_use]
    pub fn only_for(self, streams: Vec<Iri>) -> Self {
        Self { only_for: Some(streams), ..self }
    }
}

struct ThreadCrew {
    shards: Vec<ShardThread>,
    inbox: Arc<WakingQueue<News>>,
    _room: RoomTaken,
}

impl Workers for Threads {
    fn count(&self) -> usize {
        self.count
    }

    fn are_remote(&self) -> bool {
        false
    }

    fn take(&self, stream: &Iri) -> bool {
        self.only_for.as_ref().is_none_or(|streams| streams.contains(stream))
    }

    fn have_room(&self) -> bool {
        self.room.is_left(self.count)
    }

    fn hire(&self, plan: Arc<ShardedPlan>, wake: Wake) -> Box<dyn Crew> {
        let inbox = Arc::new(WakingQueue::new(wake));
        let peers = ProcessBuilder::new_typed_vector(self.count, Hooks::default().refill, None);
        let start = |(index, peers): (usize, ProcessBuilder)| {
            let inbox = inbox.clone();
            let tell = Box::new(move |news| inbox.push(index, news));
            let peers = Box::new(move || Allocator::Process(peers.build()));
            ShardThread::start(plan.clone(), Wiring { peers, transport: None, tell, shelves: None })
        };
        let shards: Result<_, Diagnostic> = peers.into_iter().enumerate().map(start).collect();
        let shards = shards.map_err(|why| inbox.push(0, News::Failed(why))).unwrap_or_default();
        Box::new(ThreadCrew { shards, inbox, _room: self.room.take() })
    }
}

impl Crew for ThreadCrew {
    fn order(&mut self, worker: usize, order: ShardOrder) {
        if let Some(shard) = self.shards.get(worker) {
            shard.mailbox.send(ShardCommand::Order(order));
        }
    }

    fn news(&mut self) -> Option<(usize, News)> {
        self.inbox.pop()
    }

    fn has_news(&self) -> bool {
        !self.inbox.is_empty()
    }
}
