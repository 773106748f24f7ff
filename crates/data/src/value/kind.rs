//! The types that a column can be declared with.

use serde::{Deserialize, Serialize};
use std::fmt;

/// The type of every cell of a column that has a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    String,
    Integer,
    Decimal,
    Double,
    Boolean,
    DateTime,
    Date,
    /// Any RDF term: a derived column, or a part of a triple.
    Any,
}

impl Type {
    /// The types that a node file can declare.
    pub const DECLARABLE: [Self; 7] = [
        Self::String,
        Self::Integer,
        Self::Decimal,
        Self::Double,
        Self::Boolean,
        Self::DateTime,
        Self::Date,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Decimal => "decimal",
            Self::Double => "double",
            Self::Boolean => "boolean",
            Self::DateTime => "dateTime",
            Self::Date => "date",
            Self::Any => "any",
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
