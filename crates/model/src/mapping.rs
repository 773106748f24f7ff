//! A mapping: the triples that one row stands for, as expressions over its cells.

use crate::{Expr, JoinKind, Op, Plan, Time, Value};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    /// The list has no duplicates.
    pub triples: Vec<MappedTriple>,
    /// The prefixes that the mapping's file declares, for showing its patterns to people.
    pub prefixes: Vec<(String, String)>,
    /// The tables and columns whose cells are [lists](crate::list_items). A term reads each of their values.
    pub lists: Vec<(usize, usize)>,
    /// In a graph, cells that give no valid term are an error, as RML and R2RML have it.
    pub is_strict: bool,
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
///
/// RML adds calls of SPARQL's functions over those, and `Function::ValueNode`.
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
        Self { triples: vec![triple], ..Self::default() }
    }

    /// The rows that a triple's terms read, unless they are just those that `scan` gives for its table.
    pub fn rows_of(&self, triple: &MappedTriple, scan: impl Fn(usize) -> Plan) -> Option<Plan> {
        if triple.parent.is_none() && self.lists.is_empty() {
            return None;
        }
        let own = scan(triple.table);
        let keys = triple.parent.iter().flat_map(|parent| &parent.keys);
        let keys: Vec<_> = keys
            .map(|(a, b)| a.clone().same_term(b.renumber(|column| column + own.width())))
            .collect();
        let read: Vec<_> = triple.terms.iter().chain(&keys).flat_map(Expr::columns).collect();
        // `first` is where the table's columns begin in the triple's rows.
        let unnested = |rows: &Plan, table: usize, first: usize| {
            let is_read = |column: usize| read.contains(&(first + column));
            let mut lists = self
                .lists
                .iter()
                .filter(|(of, column)| *of == table && is_read(*column))
                .peekable();
            lists.peek()?;
            let cells = (0..rows.width())
                .map(|column| if is_read(column) { Expr::Column(column) } else { Expr::NULL });
            Some(lists.fold(rows.project(cells.collect()), |rows, (_, column)| {
                Plan::new(Op::Unnest(rows, *column))
            }))
        };
        let Some(parent) = &triple.parent else { return unnested(&own, triple.table, 0) };
        let theirs = scan(parent.table);
        let theirs = unnested(&theirs, parent.table, own.width()).unwrap_or(theirs);
        Some(Plan::join(
            JoinKind::Inner,
            unnested(&own, triple.table, 0).unwrap_or(own),
            theirs,
            keys,
        ))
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
