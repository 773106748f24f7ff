//! Tells a message that is sent again from a new one that looks the same.
//!
//! After a reconnection the MQTT broker sends again, with its old packet id and the DUP flag, each
//! message whose acknowledgement it did not get. But once it has that, it may give the id to a new
//! message, and if the first try to send that one was lost, it comes with the DUP flag too. So a
//! committed message is remembered just until its acknowledgement is known to have arrived. The
//! broker reads packets in order, and its answer to a later ping confirms that.

use eywa_model::origin;
use eywa_mqtt::MqttMessage;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// Stands for an id that the checkpoint did not keep. No packet has it.
const UNKNOWN_ID: u16 = 0;

/// The committed messages whose acknowledgements may not have arrived, the oldest first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Unconfirmed(VecDeque<UnconfirmedMessage>);

#[derive(Debug, Serialize, Deserialize)]
struct UnconfirmedMessage {
    id: u16,
    digest: [u8; 8],
}

impl Unconfirmed {
    pub fn without_ids(digests: Vec<u64>) -> Self {
        let entry =
            |digest: u64| UnconfirmedMessage { id: UNKNOWN_ID, digest: digest.to_le_bytes() };
        Self(digests.into_iter().map(entry).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Notes a message that is about to be acknowledged, and tells whether it is a new one.
    pub fn admit(&mut self, id: u16, message: &MqttMessage<'_>) -> bool {
        let seed = origin(&[message.topic]) ^ u64::from(id);
        let digest = xxhash_rust::xxh3::xxh3_64_with_seed(message.payload, seed).to_le_bytes();
        // Only the last message with an id can still be in flight.
        let has_id = |old: &&UnconfirmedMessage| {
            old.id == id || (old.id == UNKNOWN_ID && old.digest == digest)
        };
        let is_repeat = message.is_resent
            && self.0.iter().rev().find(has_id).is_some_and(|old| old.digest == digest);
        self.0.push_back(UnconfirmedMessage { id, digest });
        !is_repeat
    }

    /// Forgets the oldest messages, whose acknowledgements have arrived.
    pub fn confirm(&mut self, count: usize) {
        self.0.drain(..count.min(self.0.len()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_new(unconfirmed: &mut Unconfirmed, id: u16, payload: &[u8], is_resent: bool) -> bool {
        let (is_retained, is_cut) = (false, false);
        let message =
            MqttMessage { topic: "a", payload, id: Some(id), is_resent, is_retained, is_cut };
        unconfirmed.admit(id, &message)
    }

    #[test]
    fn an_id_is_free_once_it_is_confirmed_or_used_again() {
        let unconfirmed = &mut Unconfirmed::default();
        assert!(is_new(unconfirmed, 1, b"x", false) && is_new(unconfirmed, 2, b"x", false));
        unconfirmed.confirm(1);
        assert!(!is_new(unconfirmed, 2, b"x", true));
        assert!(is_new(unconfirmed, 1, b"x", true));
        assert!(is_new(unconfirmed, 1, b"x", false) && is_new(unconfirmed, 1, b"y", false));
        assert!(is_new(unconfirmed, 1, b"x", true));
    }
}
