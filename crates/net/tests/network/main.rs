//! Brokers, sources and clients over real loopback sockets.

mod finds;
mod keys;
mod node;
mod relay;
mod support;
mod work;
