//! A broker brings clients and sources together by topic. It holds nothing that matters, and
//! never sees a description, a work function or a row.
//!
//! ```
//! use eywa_broker::{Broker, BrokerOptions};
//!
//! let broker = Broker::start("127.0.0.1:0", BrokerOptions::default())?;
//! assert!(broker.address().starts_with("tcp://127.0.0.1:"));
//! # Ok::<(), eywa_broker::LinkError>(())
//! ```

#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod broker;
mod table;

pub use broker::{Broker, BrokerOptions};
pub use eywa_link::LinkError;
