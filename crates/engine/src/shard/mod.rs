//! One circuit on several workers.
//!
//! The stateful part of a plan is [parted](crate::physical::partition) by key. Each worker runs a
//! [`Shard`] of it, and rows cross from one worker to another at *exchanges*. The client's
//! [`Circuit`](crate::Circuit) keeps the rest of the plan and all that makes reports. It tells the
//! workers how far the streams have come, and evaluates an instant once all workers have passed it.
//! So the instants are those of one thread, and so are the reports.
//!
//! Nothing here moves a message. A [`Crew`] carries them between client and workers, and whoever runs
//! a shard carries its [`Parcel`]s to the other shards.

mod describe;
mod fragment;
mod inlet;
mod part;
mod plan;
mod route;

pub use describe::describe_parting;
pub use part::{Shard, ShardSender};
pub use plan::ShardedPlan;

pub(crate) use inlet::ExchangeInlet;
pub(crate) use plan::{Exchange, ExchangeOrigin};
pub(crate) use route::{Route, ShardIndex, Share};

use eywa_model::{Diagnostic, Iri, JournalName, Sources, Time, TimedRows, WithheldId};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Where workers come from: the threads of this process, or other machines.
pub trait Workers: Send + Sync + std::fmt::Debug {
    fn count(&self) -> usize;

    /// Whether they are other processes. Those can fail, and lack the functions that this one has added.
    fn are_remote(&self) -> bool;

    /// Whether a query over this stream is worth their while.
    fn take(&self, _stream: &Iri) -> bool {
        true
    }

    /// Whether they can take another plan. Each costs threads, so their number is bounded.
    fn have_room(&self) -> bool;

    /// Starts a shard of the plan on each. `wake` is called, on any thread, whenever the crew has news.
    fn hire(&self, plan: Arc<ShardedPlan>, wake: Wake) -> Box<dyn Crew>;
}

pub type Wake = Arc<dyn Fn() + Send + Sync>;

/// The shards of one plan, as their client sees them. Dropping it ends them.
pub trait Crew: Send {
    /// Sends an order, and does not wait. A worker gets its orders in turn.
    fn order(&mut self, worker: usize, order: ShardOrder);

    /// The next news, with the worker that it is from. Each worker's come in turn.
    fn news(&mut self) -> Option<(usize, News)>;

    fn has_news(&self) -> bool;

    /// Why it cannot work, if it cannot.
    fn trouble(&self) -> Option<CrewTrouble> {
        None
    }

    /// The sources as the workers reach them, if they do. The worker that
    /// [reads](ShardedPlan::reader_of) a stream then [withholds](eywa_model::Batch::withheld) its rows.
    /// For a `journal`, it also keeps them on its disk.
    fn sources(&self, _journal: Option<JournalName>) -> Option<Arc<dyn Sources>> {
        None
    }

    /// Which of its workers has this address.
    fn place_of(&self, _worker: &str) -> Option<usize> {
        None
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CrewTrouble {
    /// The address of the worker that it is about.
    pub worker: Iri,
    pub why: Diagnostic,
    /// The crew had begun, so its state is gone. Otherwise it begins once the trouble is over.
    pub is_loss: bool,
}

/// How far the client has told the workers to go: through the instants before `time`, with all that
/// it has sent up to its `round`th such order. A worker that is part of the way has round 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    pub time: Time,
    pub round: u64,
}

impl Stamp {
    pub const START: Self = Self { time: Time::START, round: 0 };
}

/// Rows on their way through an exchange, or to a leaf of the plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parcel {
    /// The number of the exchange, or in a [`ShardOrder`] that of the leaf.
    pub port: usize,
    /// A stream's rows, or changes. An operator's have their counts in a last column.
    pub rows: TimedRows,
    /// When a stream's rows count at the earliest, or when static rows change.
    pub due: Time,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ShardOrder {
    /// The exchanges that the client still reads, each with whether it looks at rows that go.
    Keep(Vec<(usize, bool)>),
    /// Rows for a window, which the worker deals out.
    Rows(Parcel),
    /// The same for a batch that the worker has withheld, with the leaf that each output fills.
    Release(Release, Vec<(usize, usize)>),
    /// A change of static rows. Each worker is sent it.
    Answer(Parcel),
    /// The circuit's first instant.
    Begin(Time),
    /// The client has `taken` all changes before that time.
    Advance { to: Stamp, taken: Time },
}

/// How the rows of a withheld batch are to count.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Release {
    pub batch: WithheldId,
    /// Rows with an earlier time are left out, and the others count from `due` on at the earliest.
    pub from: Time,
    pub due: Time,
    pub place: JournalPlace,
}

/// Where a batch stands in its client's journals.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JournalPlace {
    pub subscription: u64,
    pub batch: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    Changes(Parcel),
    Standing(WorkerProgress),
    /// What feeds this exchange has passed the memory limit, and gives no more changes.
    Overflow(usize),
    /// The worker no longer has the rows of this batch.
    Lost(JournalPlace),
    /// The shard has ended with an error, which another try would meet again.
    Failed(Diagnostic),
}

/// Where a worker is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerProgress {
    /// It has sent all its changes up to here.
    pub reached: Stamp,
    /// The next time at which it changes with no new row, or `Time::END`.
    pub next: Time,
    pub memory: u64,
    /// It waits for the client to take what it has sent.
    pub is_held_up: bool,
}

impl WorkerProgress {
    pub(crate) const START: Self =
        Self { reached: Stamp::START, next: Time::END, memory: 0, is_held_up: false };
}
