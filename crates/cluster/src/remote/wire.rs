//! What clients and workers say to each other.

use eywa_journal::{Fetched, JournalNeeds};
use eywa_link::{Hub, HubLimits, LinkId, VERSION};
use eywa_model::{JournalName, Reply, StreamWork, Time, Withheld, WithheldId};
use foldhash::HashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A message is cut into frames of this many bytes.
const FRAME: usize = 256 << 10;
/// A longer message ends its link.
const MAX_MESSAGE: usize = 1 << 30;

/// Credit, not a rate, limits what is sent.
pub(super) const LIMITS: HubLimits = HubLimits { frame: FRAME + 2, rate: None };

/// Workers get plans in the engine's own form, so they must be of their client's version.
pub(super) const BUILD: &str = env!("CARGO_PKG_VERSION");

/// A client draws it at random, so that the crews of all clients differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct CrewId(pub u64);

#[derive(Serialize, Deserialize)]
pub(super) enum ToWorker {
    /// Answered by `Hello`.
    Greet,
    /// The worker is to be the one with this index, among the `peers`.
    Hire {
        crew: CrewId,
        index: usize,
        peers: Vec<String>,
        #[serde(with = "serde_bytes")]
        plan: Vec<u8>,
    },
    /// All workers of the crew are ready.
    Start(CrewId),
    Order(CrewId, #[serde(with = "serde_bytes")] Vec<u8>),
    /// About the crew's work function with this number, which the worker asks a source for.
    Request(CrewId, u64, Relayed),
    Dismiss(CrewId),
    /// Answered by `Fetched`.
    Fetch(WithheldId),
    Retain(JournalNeeds),
    /// From the worker with this index: the next of timely's bytes.
    Bytes(CrewId, usize, #[serde(with = "serde_bytes")] Vec<u8>),
}

/// The calls of [`Sources`](eywa_model::Sources) and of its subscriptions.
#[derive(Serialize, Deserialize)]
pub(super) enum Relayed {
    Open(Box<StreamWork>, Option<JournalName>),
    Credit(u32),
    WakeAt(Time),
    GiveUp(Vec<usize>),
    Close,
}

#[derive(Serialize, Deserialize)]
pub(super) enum FromWorker {
    Hello {
        build: String,
        reaches_sources: bool,
    },
    /// It has its links to the crew's other workers.
    Ready(CrewId),
    /// It cannot reach the worker with this index, for this reason.
    CutOff(CrewId, usize, String),
    News(CrewId, #[serde(with = "serde_bytes")] Vec<u8>),
    Reply(CrewId, u64, Box<Reply>, Option<Withheld>),
    Fetched(WithheldId, Fetched),
}

/// Each frame has the version, a byte that says whether it is its message's last, and a piece of that.
pub(super) fn send(hub: &Hub, link: LinkId, message: &impl Serialize) {
    // Postcard fails only on a sequence of unknown length, and no message has one.
    let bytes = postcard::to_stdvec(message).unwrap_or_default();
    let mut pieces = bytes.chunks(FRAME).peekable();
    while let Some(piece) = pieces.next() {
        hub.send(link, [&[VERSION, pieces.peek().is_none().into()], piece].concat());
    }
}

/// The messages of which only some frames have come.
#[derive(Default)]
pub(super) struct Assembler(HashMap<LinkId, Vec<u8>>);

/// A peer has sent what is no message, and its link has to end.
pub(super) struct Garbled;

impl Assembler {
    /// The message that this frame completes, if it does.
    pub fn add<M: DeserializeOwned>(
        &mut self,
        link: LinkId,
        frame: &[u8],
    ) -> Result<Option<M>, Garbled> {
        let [VERSION, is_last @ (0 | 1), piece @ ..] = frame else { return Err(Garbled) };
        let mut bytes = self.0.remove(&link).unwrap_or_default();
        bytes.extend_from_slice(piece);
        match *is_last {
            _ if bytes.len() > MAX_MESSAGE => Err(Garbled),
            0 => Ok(self.0.insert(link, bytes).and(None)),
            _ => postcard::from_bytes(&bytes).map(Some).map_err(|_| Garbled),
        }
    }

    pub fn forget(&mut self, link: LinkId) {
        self.0.remove(&link);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pack::{Packer, Unpacker};
    use eywa_engine::{Parcel, ShardOrder};
    use eywa_model::{TimedRows, Value};

    /// `EYWA_FUZZ_ROUNDS` sets how many are tried.
    #[test]
    fn a_mutated_order_is_read_or_refused() {
        let mut rows = TimedRows::new(2);
        (0..40).for_each(|n| {
            rows.push(Time(n), Time(n + n % 2), [Value::Int(n), Value::string("lab")])
        });
        let packed = Packer::default().pack(ShardOrder::Rows(Parcel {
            port: 0,
            rows: rows.clone(),
            due: Time(3),
        }));
        let whole = postcard::to_stdvec(&ToWorker::Order(CrewId(7), packed)).unwrap();
        let read = |bytes: &[u8]| match postcard::from_bytes(bytes).ok()? {
            ToWorker::Order(_, packed) => Unpacker::default().unpack::<ShardOrder>(&packed),
            _ => None,
        };
        assert!(matches!(read(&whole), Some(ShardOrder::Rows(parcel)) if parcel.rows == rows));

        let rounds = std::env::var("EYWA_FUZZ_ROUNDS").map_or(20_000, |text| text.parse().unwrap());
        let mut rng = fastrand::Rng::with_seed(1);
        let refused = (0..rounds).filter(|_| {
            let mut bytes = whole.clone();
            (0..rng.u8(1..4)).for_each(|_| bytes[rng.usize(..whole.len())] = rng.u8(..));
            read(&bytes).is_none()
        });
        assert!(refused.count() > rounds / 10);
    }
}
