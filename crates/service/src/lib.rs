//! Eywa's long-running client.
//!
//! A [`Service`] runs registered queries, and writes their numbered reports to a log. Everything
//! that leaves it is a cursor on that log: server-sent events, outputs, and the streams that other
//! queries read. So each can resume by number. A [`Remote`] talks to a service over HTTP.

#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod entry;
mod http;
mod outputs;
mod plan;
mod publish;
mod registration;
mod registry;
mod remote;
mod runner;
mod service;
mod status;
mod store;
mod tasks;

pub use http::HttpSettings;
pub use outputs::{Destination, DirectOutputs, OutputInfo, Selection, SetAside};
pub use plan::{Checker, Difference, in_order};
pub use publish::Published;
pub use registration::{Encoding, Registration, parse_moment};
pub use remote::{Remote, Reports};
pub use service::{Core, Service, Settings};
pub use status::{Health, Problem, QueryInfo, QueryOptions, State, StreamProblem};
pub use tasks::spawn;
