//! Eywa's long-running client.
//!
//! A [`Service`] runs registered queries, and stores them and their numbered reports in SQLite.
//! Everything that leaves it is read from that store: server-sent events, MQTT messages, webhooks
//! and published streams. So each can resume by number. A [`Remote`] talks to a service over HTTP.

#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod entry;
mod http;
mod outputs;
mod publish;
mod registration;
mod registry;
mod remote;
mod runner;
mod service;
mod store;
mod tasks;

pub use http::HttpSettings;
pub use outputs::{OutputInfo, Selection, SetAside};
pub use publish::Published;
pub use registration::{Encoding, Health, Problem, QueryInfo, Registration, State, StreamProblem};
pub use remote::{Remote, Reports};
pub use service::{Core, Service, Settings};
pub use tasks::spawn;
