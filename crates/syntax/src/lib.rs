//! Parsers for Eywa's queries, mappings and durations.

mod lower;
mod query;

pub use lower::{Scope, lower};
pub use query::{BASE, Operator, Query, WindowClause};
