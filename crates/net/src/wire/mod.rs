//! The messages on the direct link between a client and a source.

mod assembly;
mod pack;
#[cfg(test)]
mod tests;

pub use assembly::Assembly;
pub use pack::ReplyPacker;

use eywa_link::{Name, Topic};
use eywa_model::codec::Block;
use eywa_model::{Batch, Cursor, Description, Diagnostic, Gap, Iri, SourceId, Time, TimedRows};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The most bytes in one message.
pub const MAX_FRAME: usize = 4 << 20;

/// A client's number for a request. It never uses one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RequestId(pub u64);

#[derive(Debug, Serialize, Deserialize)]
pub enum Instruction {
    /// Holds an encoded `Request`, so that a bad one can be refused without ending the link.
    Open(Vec<u8>),
    Credit(u32),
    WakeAt(Time),
    Close,
    GiveUp(Vec<usize>),
}

pub type ToSource = (RequestId, Instruction);

#[derive(Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "nearly every message is a batch")]
pub enum ToClient {
    /// Comes first, and again whenever the topics that this client may see change.
    Hello {
        name: Name,
        id: SourceId,
        topics: Vec<Topic>,
    },
    Reply(RequestId, ReplyPart),
}

/// A reply, or a part of one that has many rows.
#[derive(Debug, Serialize, Deserialize)]
pub enum ReplyPart {
    Offer(Arc<Description>),
    Settled,
    Withdrawn(Iri),
    /// Blocks of rows, each with its output. They count only once an `End` has come.
    Rows(Vec<(usize, Block)>, Option<ReplyEnd>),
    Refused(Diagnostic),
    Failed(Diagnostic),
    /// The source's own way to a stream's input is down.
    Unreachable(Diagnostic),
    Reachable,
    Problem(Option<Diagnostic>),
    Rewound {
        at: Time,
        clock: Time,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "nearly every message is a batch")]
pub enum ReplyEnd {
    Batch(#[serde(with = "WithoutOutputs")] Batch),
    Answer { complete: bool },
}

/// A batch's outputs come only as blocks, whose size is counted before the next is unpacked.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Batch")]
struct WithoutOutputs {
    #[serde(skip)]
    outputs: Vec<(usize, TimedRows)>,
    cursor: Cursor,
    span: Option<(Time, Time)>,
    clock: Option<Time>,
    first_arrival: Option<Time>,
    is_checkpoint: bool,
    replaced: Vec<Time>,
    late: Vec<(Time, u64)>,
    dropped: u64,
    gaps: Vec<Gap>,
    has_ended: bool,
    #[serde(skip)]
    withheld: Option<Box<eywa_model::Withheld>>,
}
