//! The half of a connection that writes. Packets wait until `flush`, and then share a write.

use crate::connection::MqttTransport;
use crate::{MqttError, MqttFilter, Publication, Version};
use mqtt_proto::{Pid, QoS, QosPid, TopicName, VarBytes, v3, v5};
use std::time::Duration;
use tokio::io::{AsyncWriteExt, WriteHalf};
use tokio::time::timeout;

/// A link that takes no byte for so long is dead.
const STALL: Duration = Duration::from_secs(10);

pub struct PacketSender {
    stream: WriteHalf<Box<dyn MqttTransport>>,
    version: Version,
    unsent: Vec<u8>,
    pings: u64,
    last_id: Pid,
}

pub struct TopicSubscription<'a> {
    pub filter: &'a MqttFilter,
    /// QoS 1, or else QoS 0.
    pub is_acknowledged: bool,
    /// MQTT 3.1.1 sends the retained messages whatever this says.
    pub wants_retained: bool,
}

impl PacketSender {
    pub(crate) fn new(stream: WriteHalf<Box<dyn MqttTransport>>, version: Version) -> Self {
        Self { stream, version, unsent: Vec::new(), pings: 0, last_id: Pid::default() }
    }

    pub fn subscribe(&mut self, subscription: &TopicSubscription<'_>) -> Result<(), MqttError> {
        let (id, filter) = (self.next_id(), subscription.filter.0.clone());
        let qos = if subscription.is_acknowledged { QoS::Level1 } else { QoS::Level0 };
        let retain_handling = if subscription.wants_retained {
            v5::RetainHandling::SendAtSubscribeIfNotExist
        } else {
            v5::RetainHandling::DoNotSend
        };
        let options = v5::SubscriptionOptions {
            max_qos: qos,
            no_local: false,
            retain_as_published: false,
            retain_handling,
        };
        self.queue(match self.version {
            Version::V3 => v3::Packet::from(v3::Subscribe::new(id, vec![(filter, qos)])).encode(),
            Version::V5 => {
                v5::Packet::from(v5::Subscribe::new(id, vec![(filter, options)])).encode()
            }
        })
    }

    /// `filters` must not be empty.
    pub fn unsubscribe(&mut self, filters: Vec<MqttFilter>) -> Result<(), MqttError> {
        let (id, filters) = (self.next_id(), filters.into_iter().map(|filter| filter.0).collect());
        self.queue(match self.version {
            Version::V3 => v3::Packet::from(v3::Unsubscribe::new(id, filters)).encode(),
            Version::V5 => v5::Packet::from(v5::Unsubscribe::new(id, filters)).encode(),
        })
    }

    /// Queues a PUBACK, which is the same in both versions.
    pub fn acknowledge(&mut self, id: u16) {
        let [high, low] = id.to_be_bytes();
        self.unsent.extend([0x40, 2, high, low]);
    }

    /// Queues a PINGREQ, and gives the number that its [`Packet::Pong`](crate::Packet) will have.
    pub fn ping(&mut self) -> u64 {
        self.unsent.extend([0xc0, 0]);
        self.pings += 1;
        self.pings
    }

    /// How many pings there have been.
    pub fn pings(&self) -> u64 {
        self.pings
    }

    /// Queues a DISCONNECT, which is the same in both versions.
    pub fn disconnect(&mut self) {
        self.unsent.extend([0xe0, 0]);
    }

    /// Writes what is queued. If it is cancelled, the next call writes the rest.
    pub async fn flush(&mut self) -> Result<(), MqttError> {
        while !self.unsent.is_empty() {
            let written = timeout(STALL, self.stream.write(&self.unsent)).await;
            match written.map_err(|_| MqttError::Silent)?? {
                0 => return Err(MqttError::Closed),
                count => drop(self.unsent.drain(..count)),
            }
        }
        Ok(timeout(STALL, self.stream.flush()).await.map_err(|_| MqttError::Silent)??)
    }

    /// Queues a message at QoS 1, and gives its id. Gives nothing, and queues nothing, if its
    /// packet would have more than `largest` bytes, or its topic is none.
    pub(crate) fn publish(&mut self, publication: &Publication<'_>, largest: usize) -> Option<u16> {
        let id = self.next_id();
        let (qos, retain) = (QosPid::Level1(id), publication.retain);
        let topic = TopicName::try_from(publication.topic).ok()?;
        let payload = publication.payload.as_bytes().to_vec().into();
        let packet = match self.version {
            Version::V3 => {
                v3::Packet::from(v3::Publish { retain, ..v3::Publish::new(qos, topic, payload) })
                    .encode()
            }
            Version::V5 => {
                v5::Packet::from(v5::Publish { retain, ..v5::Publish::new(qos, topic, payload) })
                    .encode()
            }
        };
        let packet = packet.ok().filter(|packet| packet.as_ref().len() <= largest)?;
        self.unsent.extend_from_slice(packet.as_ref());
        Some(id.value())
    }

    pub(crate) fn queue(
        &mut self,
        packet: Result<VarBytes, mqtt_proto::Error>,
    ) -> Result<(), MqttError> {
        let packet = packet.map_err(|error| MqttError::Unsendable(error.to_string()))?;
        self.unsent.extend_from_slice(packet.as_ref());
        Ok(())
    }

    fn next_id(&mut self) -> Pid {
        self.last_id += 1;
        self.last_id
    }
}
