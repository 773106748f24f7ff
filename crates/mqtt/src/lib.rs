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

pub use address::Address;
pub use connection::{Connection, Endpoint, Retention, Version};
pub use error::{Error, Reason};
pub use filter::Filter;
pub use packet::{Message, Packet};
pub use publisher::{Publication, Publisher, Verdict};
pub use receiver::Receiver;
pub use sender::{Sender, Subscription};
