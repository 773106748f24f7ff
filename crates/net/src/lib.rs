//! The network, as one more implementation of [`Sources`](eywa_model::Sources).
//!
//! A client publishes a call on a topic through every broker. The sources that subscribe to it
//! connect to the client, and all else crosses that direct link: requests and credit one way,
//! descriptions and rows the other. [`Network`] is the client's end, and [`serve`] the source's.

#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod client;
mod node;
mod server;
mod topic;
mod wire;

pub use client::{ClientOptions, Network};
pub use eywa_link::{DEFAULT_BROKER, Key, Traffic};
pub use node::{keygen, on_signal, public_key};
pub use server::{Served, Server, SourceOptions, Views, serve};
