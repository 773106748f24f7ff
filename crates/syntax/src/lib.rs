//! Parsers for Eywa's queries, mappings and durations.

mod duration;
mod expression;
mod iri;
mod lower;
mod mapping;
mod query;

pub use duration::parse_duration;
pub use expression::parse_expression;
pub use iri::resolve_iri;
pub use lower::{Scope, lower};
pub use mapping::{MappingError, mapping_tables, parse_mapping};
pub use query::{BASE, Operator, Query, WindowClause};

/// As much of a user's text as a message should quote.
fn excerpt(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    let shown = &line[..line.floor_char_boundary(100)];
    format!("{shown}{}", if shown.len() < text.len() { "…" } else { "" })
}
