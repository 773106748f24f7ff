//! The leaves of a dataflow: windows, which turn a stream's rows into changes.

mod count;
mod store;
mod time;

pub(crate) use count::CountWindow;
pub(crate) use store::Store;
pub(crate) use time::TimeWindow;
