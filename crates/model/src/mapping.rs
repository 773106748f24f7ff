//! A mapping: the triples that one row stands for, as expressions over its cells.

use crate::{Expr, Time, Value};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    /// The list has no duplicates.
    pub triples: Vec<MappedTriple>,
    /// The prefixes that the mapping's file declares, for showing its patterns to people.
    pub prefixes: Vec<(String, String)>,
}

/// Subject, predicate and object, each over the rows of one table, and each one of:
///
/// | S2SML | Expression |
/// |---|---|
/// | an IRI or a literal | `Const` |
/// | `"t.c"^^s2sml:literalMap` | `Column` |
/// | `<…{t.c}…>` | `Function::Template` of `Column`s |
/// | `_:label` | [`Expr::row_node`] |
/// | `{t.uuid}` | [`Expr::row_id`], in place of a `Column` |
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MappedTriple {
    pub table: usize,
    pub terms: [Expr; 3],
    /// With a parent, the terms read a row of `table` followed by each row that it refers to.
    pub parent: Option<Box<Parent>>,
}

/// Another table of the same graph, which RML's referencing object maps join.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Parent {
    pub table: usize,
    /// Pairs of an expression over the child's row and one over the parent's, which must give the
    /// same term.
    pub keys: Vec<(Expr, Expr)>,
}

impl Mapping {
    /// The mapping of [`Table::triples`](crate::Table::triples): each row is one triple.
    pub fn identity() -> Self {
        let triple = MappedTriple::new(0, [1, 2, 3].map(Expr::Column));
        Self { triples: vec![triple], prefixes: Vec::new() }
    }
}

impl MappedTriple {
    pub fn new(table: usize, terms: [Expr; 3]) -> Self {
        Self { table, terms, parent: None }
    }

    /// A constant triple holds even when the table has no rows.
    pub fn is_constant(&self) -> bool {
        self.parent.is_none() && self.terms.iter().all(|term| matches!(term, Expr::Const(_)))
    }

    /// The triple that `row` gives, unless it needs a cell with no value.
    pub fn of_row(&self, row: &[Value]) -> Option<[Value; 3]> {
        let terms = self.terms.each_ref().map(|term| term.eval(row, Time::default()));
        terms.iter().all(Value::is_bound).then_some(terms)
    }
}

/// The number that tells one series of rows' blank nodes from the others. It is a hash of the
/// stream's or graph's IRI, the table and the node's label, so it is the same on every machine.
pub fn origin(names: &[&str]) -> u64 {
    names.iter().fold(0, |seed, name| xxhash_rust::xxh3::xxh3_64_with_seed(name.as_bytes(), seed))
}
