//! Queries on streams that are played against the clock: how late each report is, what the nodes
//! take meanwhile, and whether the answers are right.

mod listener;
mod outcome;
mod play;
mod trial;

pub use outcome::{Memory, Outcome};
pub use play::Play;
pub use trial::{Trial, Venue};

/// The system's clock, in microseconds since the epoch.
pub fn now() -> i64 {
    eywa_model::Time::now().0
}
