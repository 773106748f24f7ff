//! Live streams: rows that arrive from an input or from code, in one log with their progress.

mod arrivals;
mod borrowed;
mod clock;
mod end;
mod health;
mod history;
mod input;
mod log;
mod publisher;
mod reader;
mod rejects;
mod start;
mod tail;
mod watermark;
mod writer;

pub(crate) use arrivals::Waiting;
pub(crate) use clock::{StreamClock, TOLERANCE};
pub use input::OpenInput;
pub(crate) use input::{await_farewells, start_input, start_input_when_read, stop_for_edit};
pub(crate) use log::{Keeping, LiveLog, LiveSpec};
pub use publisher::{NewStream, Publisher};
pub use watermark::Timing;
pub(crate) use watermark::{Rules, Timeline};
