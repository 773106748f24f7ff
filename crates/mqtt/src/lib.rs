//! A client of MQTT 5 and 3.1.1, for Eywa's input and output.
//!
//! It does nothing by itself: its user decides when to acknowledge, to ping and to connect again.
//! That is what lets an input acknowledge only what it has stored, and learn from the answer to a
//! later ping that the acknowledgement has arrived.

mod address;
mod connection;
mod error;
mod filter;
mod packet;
mod publisher;
mod receiver;
mod sender;

pub use address::MqttAddress;
pub use connection::{Endpoint, MqttConnection, SessionExpiry, Version};
pub use error::{MqttError, Reason};
pub use filter::MqttFilter;
pub use packet::{MqttMessage, Packet};
pub use publisher::{MqttPublisher, Publication, Verdict};
pub use receiver::PacketReceiver;
pub use sender::{PacketSender, TopicSubscription};
