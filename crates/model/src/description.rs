//! What a source says about a stream or a graph that it offers.

use crate::{Duration, Iri, Mapping, SourceId, Time, Type};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Free keys and values, by which a stream is found.
pub type Labels = BTreeMap<String, String>;

/// A stream or a graph, as far as the asker may see it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    pub iri: Iri,
    pub source: SourceId,
    /// What people call the source.
    pub source_name: String,
    pub labels: Labels,
    pub offering: Offering,
    /// A stream has one table. A graph over a database may have several.
    pub tables: Vec<Table>,
    /// Has no triples for a stream that is only queried by its columns.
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
    },
    Graph {
        /// It is in every query's default graph.
        default: bool,
        /// The source may read it again, and send the difference to running queries.
        may_change: bool,
    },
}

/// What moves a stream's progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pace {
    /// A file that each query reads from its start, as fast as it can.
    Recorded,
    /// A file played against the source's clock.
    Played,
    /// Live rows, whose progress follows the source's clock.
    Clocked,
    /// Live rows that alone move the progress: `clock = "data"`.
    Data,
}

/// The columns of a stream, a CSV graph or a database table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    /// Starts with the row's position, which [`Table::new`] adds.
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub kind: Type,
}

/// The operators that a source runs for the asker. It always selects columns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accepts {
    pub filters: bool,
    /// Computed values.
    pub expressions: bool,
    pub aggregates: bool,
    /// Joins and all other operators over a graph's tables.
    pub joins: bool,
    /// The asker may not read single rows.
    pub only: Option<AggregatesOnly>,
}

/// The aggregates that are coarse enough for an asker who may not read single rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AggregatesOnly {
    /// Panes are whole multiples of this, and begin at multiples of it.
    pub least_pane: Duration,
    /// The columns that may be grouped or filtered.
    pub dimensions: Vec<usize>,
}

impl Description {
    /// `None` for a graph.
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
        Self { filters: true, expressions: true, aggregates: true, joins: true, only: None }
    }
}
