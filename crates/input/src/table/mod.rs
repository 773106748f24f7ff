//! Tables: CSV and JSON text to typed rows.
//!
//! [`Records`](records::Records) cuts text into records, a [`Parser`] passes over what stands
//! before and between the rows, and a [`Decoder`] turns one record into cells. Files and live
//! inputs share all three, so the same rows give the same answers by every input.
//!
//! A [`TableFile`] also finds the cells of many regular records at once, and [`Vectors`] reads
//! those column by column. Both leave all that is unusual or wrong to the three above.
//!
//! Nested JSON and the other formats of [`unpack`] are first turned into flat rows of cells.

mod cell;
mod computed;
mod csv;
mod decoder;
mod digits;
mod file;
mod fold;
mod format;
mod grid;
mod header;
mod json;
mod lines;
mod notes;
mod nulls;
mod number;
mod objects;
mod parser;
mod records;
mod shape;
mod skim;
#[cfg(test)]
pub(crate) mod tests;
mod texts;
mod time;
mod unpack;
mod vectors;

pub use cell::read_cell;
#[cfg(feature = "http")]
pub use format::declared_type;

pub(crate) use cell::CellReader;
pub(crate) use computed::{ComputedTime, TimeComputer};
pub(crate) use decoder::Decoder;
pub(crate) use file::{SortedTimes, TableFile};
pub(crate) use format::{Field, Format, encoding, undeclared};
pub(crate) use grid::Cell;
pub(crate) use header::same_name;
pub(crate) use json::JsonPath;
pub(crate) use nulls::Nulls;
pub(crate) use number::{DecimalMark, Numbers};
pub(crate) use parser::Parser;
pub(crate) use records::{MAX_RECORD, Step};
pub(crate) use shape::Shape;
pub(crate) use texts::Texts;
pub(crate) use time::{DAY_OR_MONTH_FIRST, Fold, Recent, TimeFormat};
pub(crate) use unpack::{Lists, Syntax};
pub(crate) use vectors::Vectors;
