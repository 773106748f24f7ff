//! What a source says about a stream or a graph that it offers.

use crate::{Duration, Iri, Mapping, SourceId, Time, Type};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Keys and values of the user's choice, by which a query can find a stream.
pub type Labels = BTreeMap<String, String>;

/// A stream or a graph, as far as the client that asked may see it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    pub iri: Iri,
    pub source: SourceId,
    /// The source's name, for messages to people.
    pub source_name: String,
    pub labels: Labels,
    pub offering: Offering,
    /// A stream has one table. A graph over a database may have several.
    pub tables: Vec<Table>,
    /// The mapping has no triples for a stream that is only queried by its columns.
    pub mapping: Mapping,
    pub accepts: Accepts,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Offering {
    Stream {
        pace: Pace,
        /// The source's clock when it made the description.
        clock: Time,
        /// The columns whose every value can be selected as a label.
        split_by: Vec<String>,
        /// It is live and its rows have times of their own, or its elements can be replaced.
        can_be_late: bool,
    },
    Graph {
        /// The graph is part of every query's default graph.
        default: bool,
        /// The source may read the graph again, and send the difference to running queries.
        may_change: bool,
    },
}

/// What advances a stream's progress (its watermark).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pace {
    /// A file that each query reads from its start, as fast as it can.
    Recorded,
    /// A file played against the source's clock.
    Played,
    /// Live rows, whose progress follows the source's clock.
    Clocked,
    /// Live rows, whose progress follows their own times and no clock: `clock = "data"`.
    Data,
}

/// The columns of a stream, a CSV graph or a database table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    /// The first column is the row's position, which [`Table::new`] adds.
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub kind: Type,
}

/// The operators that a source runs for a client. Selecting columns is always allowed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accepts {
    pub filters: bool,
    /// Columns that are computed, and not just copied.
    pub expressions: bool,
    pub aggregates: bool,
    /// Joins and all other operators over a graph's tables.
    pub joins: bool,
    /// `POINT` and GeoSPARQL's functions, which a source can be built without.
    pub places: bool,
    /// Set if the client may read only aggregates, and no single rows.
    pub only: Option<AggregatesOnly>,
}

/// The aggregates that are coarse enough for a client that may not read single rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AggregatesOnly {
    /// Panes are whole multiples of this, and begin at multiples of it.
    pub least_pane: Duration,
    /// The columns that may be grouped or filtered.
    pub dimensions: Vec<usize>,
}

impl Description {
    /// That of a stream's table.
    pub fn shape(&self) -> Option<u32> {
        self.tables.first().map(Table::shape)
    }

    pub fn can_be_late(&self) -> bool {
        matches!(self.offering, Offering::Stream { can_be_late: true, .. })
    }

    /// The pace of a stream. A graph has none.
    pub fn pace(&self) -> Option<Pace> {
        match self.offering {
            Offering::Stream { pace, .. } => Some(pace),
            Offering::Graph { .. } => None,
        }
    }
}

impl Table {
    /// A table with the given columns after the position.
    pub fn new(name: impl Into<String>, columns: impl IntoIterator<Item = Column>) -> Self {
        let position = Column::new("#", Type::Integer);
        Self { name: name.into(), columns: std::iter::once(position).chain(columns).collect() }
    }

    /// A hash of its columns' names and types.
    pub fn shape(&self) -> u32 {
        let names = self.columns.iter().flat_map(|column| [&*column.name, column.kind.name()]);
        crate::origin(&names.collect::<Vec<_>>()) as u32
    }

    /// The table of a stream or graph that is RDF already. See [`Mapping::identity`].
    pub fn triples() -> Self {
        let parts = ["subject", "predicate", "object"];
        Self::new("triples", parts.map(|name| Column::new(name, Type::Any)))
    }

    /// The index of the column with this name, or else with this name in another letter case.
    pub fn column(&self, name: &str) -> Option<usize> {
        let find = |same: &dyn Fn(&str) -> bool| {
            (1..self.columns.len()).find(|&index| same(&self.columns[index].name))
        };
        let lower = name.to_lowercase();
        find(&|own| own == name).or_else(|| find(&|own| own.to_lowercase() == lower))
    }
}

impl Column {
    pub fn new(name: impl Into<String>, kind: Type) -> Self {
        Self { name: name.into(), kind }
    }
}

impl Default for Accepts {
    fn default() -> Self {
        Self {
            filters: true,
            expressions: true,
            aggregates: true,
            joins: true,
            places: true,
            only: None,
        }
    }
}
