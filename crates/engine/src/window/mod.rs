//! Windows turn a stream's rows into changes: each row comes once, and later goes.

mod count;
mod queue;
mod time;

pub(crate) use count::CountWindow;
pub(crate) use time::TimeWindow;
