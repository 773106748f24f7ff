//! Live streams: rows that arrive from an input or from code, in one log with their progress.

mod input;
mod log;
mod publisher;
mod reader;
mod rejects;
mod tail;
mod timeline;
mod writer;

pub(crate) use input::{start_input, start_input_when_read};
pub(crate) use log::{Keeping, LiveLog};
pub use publisher::{NewStream, Publisher};
pub(crate) use timeline::Timeline;
pub use timeline::Timing;
