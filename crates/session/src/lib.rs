//! Runs standing queries against Eywa sources: register, run, report.
//!
//! A query first finds its streams and graphs, then waits for its static answers, and then joins a
//! *run*: a circuit, with the work functions that feed it. Sources answer into one queue, and
//! [`Session::turn`] does all the work on the caller's thread.

#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod answers;
mod directory;
mod feed;
mod inquire;
mod launch;
mod lookup;
mod ontology;
mod options;
mod requests;
mod run;
mod session;
mod trunk;

pub use eywa_compile::Pushdown;
pub use eywa_engine::QueryId;
pub use inquire::{Explanation, describe, explain, find};
pub use options::{Event, Options, Status};
pub use requests::Waker;
pub use session::Session;
