//! What sources and clients say to a broker, and what it says to them.
//!
//! All of it is soft state: it stands as long as the link does, and is said again on the next.

use crate::Key;
use serde::{Deserialize, Serialize};

/// The most topics that one link may subscribe to, and the most that it may call on.
pub const MAX_TOPICS: usize = 10_000;
/// The longest address in a call.
pub const MAX_CALL: usize = 300;
pub const MAX_CONTROL_FRAME: usize = 256 << 10;

/// Stands for a stream, a graph or a kind of search. A broker only compares topics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Topic(pub [u8; 16]);

/// What a source calls itself from its start to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name(pub u64);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToBroker {
    /// Replaces the source's topics.
    Subscribe {
        name: Name,
        topics: Vec<Topic>,
    },
    /// Asks the topic's sources, and any that come later, to connect to the client.
    Publish {
        topic: Topic,
        address: String,
    },
    Retract {
        topic: Topic,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FromBroker {
    /// To a source: the client with this key asks it to connect.
    Call { key: Option<Key>, address: String },
    /// To a client: who got its call. `None` while the broker has no source on any topic.
    Forwarded { topic: Topic, sources: Option<Vec<Name>> },
}
