//! Parsers for Eywa's queries, mappings and durations.
//!
//! A query is cut into tokens, its stream clauses are lifted out, and the plain SPARQL that is
//! left goes to `spargebra`. Every error points into the text that the user wrote.

mod duration;
mod expression;
mod hints;
mod iri;
mod limits;
mod lower;
mod mapping;
mod omq;
mod query;
mod rows;
mod sparql;
mod standing;
mod stream;
mod text;
mod token;
mod walk;

pub use duration::parse_duration;
pub use expression::parse_expression;
pub use iri::resolve_iri;
pub use lower::{Scope, aggregate_arguments, lower};
pub use mapping::{LogicalSource, Reference, Rml, RowOrigin};
pub use mapping::{MappingError, mapping_tables, mapping_warnings, parse_mapping};
pub use omq::{Aggregation, Omq, OmqEntry, Spot, Stage, parse_omq};
pub use query::{BASE, Query, StreamOperator, WindowClause};
pub use rows::{
    PlacedTriple, RowCall, RowFunction, RowPattern, RowResolver, SKIPPED, TripleOrigin,
    resolve_rows,
};
pub use standing::StandingQuery;
pub use stream::{Spellings, parse_query};
pub use walk::{operands, parts};

use text::{SourceText, excerpt};
