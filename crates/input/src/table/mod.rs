//! Tables: CSV and JSON text to typed rows.
//!
//! [`Records`](records::Records) cuts text into records, a [`Parser`] passes over what stands
//! before and between the rows, and a [`Decoder`] turns one record into cells. Files and live
//! inputs share all three, so the same rows give the same answers by every input.

mod cell;
mod csv;
mod decoder;
mod format;
mod header;
mod json;
mod number;
mod parser;
mod records;
mod shape;
mod time;

pub use cell::read_cell;
#[cfg(feature = "http")]
pub use format::declared_type;

pub(crate) use cell::CellReader;
pub(crate) use decoder::Decoder;
pub(crate) use format::{Field, Format, encoding, undeclared};
pub(crate) use header::same_name;
pub(crate) use number::{DecimalMark, Numbers};
pub(crate) use parser::{Parser, TableFile};
pub(crate) use records::{MAX_RECORD, Step};
pub(crate) use shape::Shape;
pub(crate) use time::{DAY_OR_MONTH_FIRST, Fold, TimeFormat};
