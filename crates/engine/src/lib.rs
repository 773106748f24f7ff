//! Eywa's incremental engine: rows and progress in, changes out.
//!
//! It is synchronous, and knows no clock, socket or file. A change is a row with an instant and a
//! signed count, and each operator keeps its answer up to date from the changes of its inputs. It
//! takes them by column, and those of many instants in one call. The same operators serve four
//! callers:
//!
//! - a [`WorkFunction`] runs a work function over a stream, at its source;
//! - [`answer`] works out a plan over static tables once;
//! - a [`Circuit`] runs the client's part of standing queries, and a work function's stages;
//! - a [`Shard`] runs one worker's share of a circuit.

mod answer;
mod bag;
mod circuit;
mod dataflow;
mod groups;
mod interrupt;
mod operator;
mod order;
mod physical;
mod selector;
mod shard;
mod updates;
mod window;
mod work_function;

pub use answer::{Tables, answer};
pub use circuit::{Circuit, LiveTerms, Outcome, Parting, QueryId, QueryTerms, Resume, Setback};
pub use dataflow::LeafNamer;
pub use interrupt::{Interrupt, Urgency};
pub use operator::{MAX_COPIES, triples_of};
pub use selector::RowSelector;
pub use shard::{
    Crew, CrewTrouble, JournalPlace, News, Parcel, Release, Shard, ShardOrder, ShardSender,
    ShardedPlan, Stamp, Wake, WorkerProgress, Workers, describe_parting,
};
pub use window::Saved;
pub use work_function::{RowCost, WorkFunction};
