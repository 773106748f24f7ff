//! Eywa's values and times, and the columns that hold them.
//!
//! A [`Value`] is one RDF term. Rows travel as [`Columns`], in which each [`Vector`] keeps the cells
//! of one column in their native type. [`Rows`] is the form for a few rows at a time, at the edges:
//! a program publishes its readings so, and can read a report's [`ResultRows`] so.

mod changes;
pub mod codec;
mod columns;
mod diagnostic;
mod result_rows;
mod rows;
mod time;
mod value;

pub use changes::{Changes, TimedRows};
pub use columns::{
    CellView, Cells, Columns, Dictionary, Interner, NO_ROW, PackingInterner, RowSet, SortBy,
    TextBuilder, TextKind, TextList, Vector, sort_rows,
};
pub use diagnostic::{Diagnostic, Place, Result, nearest};
pub use result_rows::ResultRows;
pub use rows::Rows;
pub use time::{Duration, Time};
pub use value::{ExactSum, Iri, Literal, Type, Value, XSD, decimal};
