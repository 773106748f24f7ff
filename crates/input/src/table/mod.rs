//! Tables: CSV and JSON text to typed rows.
//!
//! [`Records`](records::Records) cuts text into records, a [`Parser`] passes over what stands
//! before and between the rows, and a [`RecordDecoder`] turns one record into cells. Files and live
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

pub(crate) use computed::{ComputedTime, TimeComputer};
pub(crate) use csv::ALIGNED;
pub(crate) use decoder::RecordDecoder;
pub(crate) use file::{SortedTimes, TableFile};
pub(crate) use format::{Field, TableFormat, encoding, undeclared};
pub(crate) use grid::Cell;
pub(crate) use header::{same_name, split_lines, stated_separator};
pub(crate) use json::{Flaw, Json, JsonKind, JsonPath, Tape};
pub(crate) use nulls::Nulls;
pub(crate) use number::{DecimalMark, NumberMarks, NumberReader};
pub(crate) use parser::{Parser, is_json};
pub(crate) use records::{MAX_RECORD, Parsed};
pub(crate) use texts::{SharedTexts, Texts};
pub(crate) use time::{Fold, Recent, TimeFormat};
#[cfg(feature = "parquet")]
pub(crate) use unpack::Flat;
pub(crate) use unpack::{Lists, MAX_DOCUMENT, Point, Syntax};
pub(crate) use vectors::Vectors;
