//! A parsed query: plain SPARQL, and the stream clauses that were lifted out of it.

use crate::Spellings;
use eywa_model::{Diagnostic, Iri, Place, Selector, Window};
use spargebra::algebra::GraphPattern;

/// What relative IRIs, and the prefix `:` when it is not declared, resolve against.
pub const BASE: &str = "eywa://local/";

#[derive(Clone, Debug)]
pub struct Query {
    /// The file's name, for messages.
    pub file: String,
    /// From the REGISTER header.
    pub name: Option<Iri>,
    pub operator: Option<StreamOperator>,
    /// SELECT, CONSTRUCT or ASK, with no dataset clause.
    ///
    /// `WINDOW w { … }` stands here as `GraphPattern::Service`, whose name is a variable or that of
    /// one of the `windows`. So does CQELS's `STREAM s […] { … }`, and `GRAPH w` of a window.
    pub sparql: spargebra::Query,
    /// In the order written. Their names differ. With none, the query can only be answered once.
    pub windows: Vec<WindowClause>,
    /// The graphs of plain `FROM` clauses. With none, the nodes' default graphs apply.
    pub default_graphs: Vec<Iri>,
    /// The graphs of `FROM NAMED` clauses. `GRAPH ?g` ranges over them, or with none over all.
    pub named_graphs: Vec<Iri>,
    /// The graphs of `FROM ONTOLOGY` clauses.
    pub ontologies: Vec<Iri>,
    /// Each prefix, without its colon, and its IRI.
    pub prefixes: Vec<(String, String)>,
    /// Every IRI that the query's body and FROM clauses spell, and where it first does.
    pub mentions: Vec<(Iri, Place)>,
    pub spellings: Spellings,
    /// What is legal in its text but seldom meant.
    pub warnings: Vec<Diagnostic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamOperator {
    RStream,
    IStream,
    DStream,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WindowClause {
    /// Made up for a C-SPARQL or CQELS window, which has none.
    pub name: Iri,
    /// One stream by its IRI, or all that have some labels.
    pub streams: Selector,
    pub window: Window,
    /// C-SPARQL's `FROM STREAM`: the window joins the default graph, and `WINDOW ?w` skips it.
    pub in_default_graph: bool,
    pub place: Place,
}

impl Query {
    /// Whether patterns outside any WINDOW can match a stream, as in C-SPARQL.
    pub fn has_default_window(&self) -> bool {
        self.windows.iter().any(|window| window.in_default_graph)
    }

    /// Its WHERE clause, under the solution modifiers.
    pub fn pattern(&self) -> &GraphPattern {
        use spargebra::Query::{Ask, Construct, Describe, Select};
        let (Select { pattern, .. }
        | Construct { pattern, .. }
        | Describe { pattern, .. }
        | Ask { pattern, .. }) = &self.sparql;
        pattern
    }

    /// The same query with another WHERE clause.
    #[must_use]
    pub fn with_pattern(&self, new: GraphPattern) -> Self {
        use spargebra::Query::{Ask, Construct, Describe, Select};
        let mut query = self.clone();
        let (Select { pattern, .. }
        | Construct { pattern, .. }
        | Describe { pattern, .. }
        | Ask { pattern, .. }) = &mut query.sparql;
        *pattern = new;
        query
    }

    /// Where the query first spells `iri`, or else just its file.
    pub fn place_of(&self, iri: &str) -> Place {
        let mention = self.mentions.iter().find(|(mentioned, _)| **mentioned == *iri);
        mention.map_or_else(|| Place::new(&self.file, 0, 0), |(_, place)| place.clone())
    }

    /// The operator that the query names, or RSTREAM if it has a STEP or a session window. `None` is
    /// "what is new".
    pub fn effective_operator(&self) -> Option<StreamOperator> {
        let closes =
            |window: &Window| window.has_step() || matches!(window, Window::Session { .. });
        let stepped = self.windows.iter().any(|clause| closes(&clause.window));
        self.operator.or(stepped.then_some(StreamOperator::RStream))
    }
}
