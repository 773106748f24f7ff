//! Runs the [shards](eywa_engine::Shard) of a query on workers: on [`Threads`] of the client's own
//! process, or on a [`Cluster`] of other machines, each of which runs a [`WorkerServer`].
//!
//! Either way a shard has a thread of its own, which is a worker of timely dataflow. Timely carries
//! the rows from shard to shard, and works out when a shard has all that it will get before some time.
//! Between machines its bytes travel on Eywa's links, so they are encrypted as all others are.
//!
//! If a worker is lost, all shards of its queries are dropped, and the client has new ones filled as
//! after any handover. All that a worker keeps for that is the rows which it has read from sources.

mod inbox;
mod pack;
mod remote;
mod room;
mod shard_thread;
mod threads;

pub use remote::{Cluster, RemoteKeepers, WorkerOptions, WorkerServer};
pub use threads::Threads;

/// The most workers that one query can have.
pub const MAX_WORKERS: usize = 256;
