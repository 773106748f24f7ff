//! Runs standing queries against Eywa sources: register, run, report.
//!
//! A query first finds its streams and graphs, then waits for its static answers, and then joins a
//! *run*: a circuit that reads from the session's *subscriptions*. Sources answer into one queue, and
//! [`Session::turn`] works on the caller's thread. Only what would hold up other queries gets another.
//!
//! Whatever disturbs a query, be it a restart, a new plan or a burst, is met in one way: it is
//! *handed over* to a new run, which fills its windows in silence from a checkpoint and the
//! journals, and then reports how its results differ from those that were last reported.

#![cfg_attr(not(test), warn(clippy::disallowed_methods))]

mod answers;
mod background;
mod checkpoint;
mod corrections;
mod directory;
mod folder;
mod inquire;
mod launch;
mod lookup;
mod once;
mod ontology;
mod options;
mod requests;
mod run;
mod session;
mod subscription;

pub use eywa_compile::{Pushdown, needs};
pub use eywa_engine::{QueryId, Workers};
pub use eywa_journal::Keepers;
pub use inquire::{Explanation, describe, explain, find};
pub use once::{OneTimeAnswer, once};
pub use ontology::under_ontologies;
pub use options::{Event, Options, Status};
pub use requests::Waker;
pub use session::Session;
