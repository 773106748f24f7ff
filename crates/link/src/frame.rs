//! A message is one ZeroMQ frame: the version in one byte, then the message in postcard.

use serde::{Deserialize, Serialize};

/// Changes with any change to a type that crosses the network.
pub const VERSION: u8 = 4;

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    // Postcard fails only on a sequence of unknown length, and no message has one.
    postcard::to_extend(message, vec![VERSION]).unwrap_or_default()
}

/// `None` unless the frame holds exactly one message of this version.
pub fn decode<'a, T: Deserialize<'a>>(frame: &'a [u8]) -> Option<T> {
    let (message, rest) = postcard::take_from_bytes(frame.strip_prefix(&[VERSION])?).ok()?;
    rest.is_empty().then_some(message)
}
