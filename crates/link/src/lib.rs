//! What brokers, sources and clients need to talk: keys, addresses, links, and a thread for them.
//!
//! Nothing here knows of RDF or plans. ZeroMQ stays behind [`Hub`].

#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod address;
mod control;
mod error;
mod frame;
mod hub;
mod key;
mod key_list;
mod socket;
mod thread;
mod throttle;

pub use address::{Address, DEFAULT_BROKER};
pub use control::{FromBroker, MAX_CALL, MAX_CONTROL_FRAME, MAX_TOPICS, Name, ToBroker, Topic};
pub use error::{LinkError, Result};
pub use frame::{VERSION, decode, encode};
pub use hub::{Hub, HubEvent, HubLimits, LinkId, Meter, Traffic};
pub use key::{Key, Secret};
pub use key_list::KeyList;
pub use socket::transport::{Connection, Transport, use_transport};
pub use thread::{LinkThread, on_hangup, on_signal, ticks};
pub use throttle::Throttle;
