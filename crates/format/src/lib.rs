//! Writes reports and stream descriptions for people and for programs.
//!
//! A [`Printer`] writes the reports of one or more queries in one [`Format`]. Each format has a
//! module of its own. A [`Summary`] says what a stream offers, and how to ask for it.

mod count;
mod csv;
mod heading;
mod json;
mod names;
mod ntriples;
mod printer;
mod read;
mod revisions;
mod summary;
mod table;
mod trig;

pub use heading::Heading;
pub use json::Terms;
pub use names::printable;
pub use printer::{Format, Printer, describe_marks, result_rows};
pub use read::Line;
pub use summary::Summary;
