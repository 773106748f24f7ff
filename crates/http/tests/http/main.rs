//! The server, the guard, the metrics and the client, over real sockets on loopback.

#[cfg(feature = "client")]
mod client;
mod guard;
mod monitor;
mod support;
