//! Binds a query's names to the streams and graphs that sources offer.

use crate::Ontology;
use crate::partial::place_of;
use crate::relation::Binding;
use crate::unfold::PatternTerm;
use eywa_model::{Description, Diagnostic, Expr, Iri, Mapping, Offering, Op, Pace, Plan, Result};
use eywa_model::{Select, Selector, Sequence, Table, Value, Window, nearest};
use eywa_syntax::Query;
use foldhash::HashMap;
use std::sync::Arc;

/// The inputs that a triple pattern is matched in. Their triples together are one set.
pub(crate) type ActiveGraph = Arc<[usize]>;

#[derive(Default)]
pub(crate) struct QueryCatalog {
    pub inputs: Vec<QueryInput>,
    pub default: ActiveGraph,
    pub ontology: Arc<Ontology>,
    /// What `WINDOW ?w` ranges over.
    pub named_windows: Vec<(Iri, ActiveGraph)>,
    /// What `GRAPH ?g` ranges over.
    pub named_graphs: Vec<(Iri, ActiveGraph)>,
    windows: HashMap<Iri, ActiveGraph>,
    graphs: HashMap<Iri, ActiveGraph>,
    descriptions: HashMap<Iri, Arc<Description>>,
}

/// A graph, or one stream of a window.
pub(crate) struct QueryInput {
    pub description: Arc<Description>,
    pub window: Option<Window>,
    /// What the rows must pass, such as the label of a `split_by` column.
    pub filter: Vec<Expr>,
    /// Its rows are triples already.
    pub is_rdf: bool,
    /// For each triple of the mapping, the rows that it reads, where it has a parent or a list.
    pub joined: Vec<Option<Plan>>,
    pub added: AddedColumns,
}

/// What TIME, PREVIOUS and their like add to a stream's rows: the time, and then the sequences.
#[derive(Clone, Default)]
pub(crate) struct AddedColumns {
    pub sequences: Vec<Sequence>,
    /// For each triple pattern that such a call speaks of, the variables that its scan binds too.
    pub variables: HashMap<[PatternTerm; 3], Vec<Binding>>,
}

impl AddedColumns {
    /// Adds a sequence unless it has an equal one, and gives the place of its first column.
    pub fn add(&mut self, sequence: Sequence) -> usize {
        let index = place_of(sequence, &mut self.sequences);
        1 + self.sequences[..index].iter().map(|own| own.lanes.len()).sum::<usize>()
    }
}

impl QueryInput {
    fn new(description: &Arc<Description>, window: Option<Window>, filter: Vec<Expr>) -> Self {
        let is_rdf = description.mapping.triples == Mapping::identity().triples;
        let mut input = Self {
            description: description.clone(),
            window,
            filter,
            is_rdf,
            joined: Vec::new(),
            added: AddedColumns::default(),
        };
        input.joined = description
            .mapping
            .triples
            .iter()
            .map(|triple| description.mapping.rows_of(triple, |table| input.scan(table)))
            .collect();
        input
    }

    /// A window on a stream that `selector` matches.
    pub fn of_window(
        selector: &Selector,
        mut window: Window,
        stream: &Arc<Description>,
    ) -> Result<Self> {
        let iri = &stream.iri;
        let (Offering::Stream { .. }, [table]) = (&stream.offering, stream.tables.as_slice())
        else {
            return Err(Diagnostic::new(format!("<{iri}> is a graph, and not a stream"))
                .help(format!("read it with GRAPH <{iri}> {{ … }}")));
        };
        if let (true, [_, ..], false) =
            (*table == Table::triples(), window.per(), matches!(window, Window::Count { .. }))
        {
            return Err(Diagnostic::new(format!(
                "<{iri}> is an RDF stream, and has no columns for PER"
            ))
            .help("write a RANGE, group by the subject, and take ARG_MAX(?value, TIME(?value))"));
        }
        for name in window.per_mut() {
            *name = table.columns[column_of(stream, name)?].name.clone();
        }
        let mut filter = Vec::new();
        for (key, text) in selector.column_labels(stream) {
            if !window.is_by_time() {
                return Err(Diagnostic::new(format!(
                    "a {} window cannot select by the column `{key}`", if matches!(window, Window::Count { .. }) { "count" } else { "keyed" }
                ))
                .help(format!("write PER {key} in the window, as in [ROWS n PER {key}], and pick the value with a FILTER")));
            }
            let index = column_of(stream, key)?;
            let value =
                Value::parse(text, table.columns[index].kind).unwrap_or(Value::string(text));
            filter.push(Expr::Column(index).same_term(Expr::Const(value)));
        }
        Ok(Self::new(stream, Some(window), filter))
    }

    /// The number of a table's own columns.
    pub fn width(&self, table: usize) -> usize {
        self.description.tables.get(table).map_or(0, |table| table.columns.len())
    }

    /// The whole rows of a table, with the columns that are added to them.
    pub fn scan(&self, table: usize) -> Plan {
        let width = self.width(table) + usize::from(!self.added.variables.is_empty());
        let (iri, select) = (self.description.iri.clone(), Select::of_columns(0..width));
        let rows = match self.window.clone() {
            Some(window) => Op::Window {
                stream: iri,
                window,
                output: select.into(),
                sequences: self.added.sequences.clone(),
            },
            None => Op::Table { graph: iri, table, select },
        };
        Plan::new(rows).filter(self.filter.clone())
    }
}

impl QueryCatalog {
    pub fn new(
        query: &Query,
        offered: &[Arc<Description>],
        ontology: Arc<Ontology>,
    ) -> Result<Self> {
        let descriptions = offered.iter().map(|one| (one.iri.clone(), one.clone())).collect();
        let (mut inputs, mut default) = (Vec::new(), Vec::new());
        let (mut windows, mut named_windows) = (HashMap::default(), Vec::new());
        for clause in &query.windows {
            let first = inputs.len();
            for stream in offered.iter().filter(|offer| clause.streams.matches(offer)) {
                let input = QueryInput::of_window(&clause.streams, clause.window.clone(), stream);
                inputs.push(input.map_err(|error| error.at(clause.place.clone()))?);
            }
            let scope: ActiveGraph = (first..inputs.len()).collect();
            if clause.in_default_graph {
                default.extend(scope.iter());
            } else {
                named_windows.push((clause.name.clone(), scope.clone()));
            }
            windows.insert(clause.name.clone(), scope);
        }
        let (mut graphs, mut named_graphs) = (HashMap::default(), Vec::new());
        for graph in offered {
            let Offering::Graph { default: by_default, .. } = graph.offering else { continue };
            let (iri, scope) = (&graph.iri, ActiveGraph::from([inputs.len()]));
            if query.default_graphs.contains(iri) || (by_default && query.default_graphs.is_empty())
            {
                default.push(inputs.len());
            }
            if query.named_graphs.contains(iri) || query.named_graphs.is_empty() {
                named_graphs.push((iri.clone(), scope.clone()));
            }
            graphs.insert(iri.clone(), scope);
            inputs.push(QueryInput::new(graph, None, Vec::new()));
        }
        let default = default.into();
        let catalog = Self {
            inputs,
            default,
            ontology,
            named_windows,
            named_graphs,
            windows,
            graphs,
            descriptions,
        };
        for iri in query.default_graphs.iter().chain(&query.named_graphs) {
            catalog.graph(iri).map_err(|error| error.at(query.place_of(iri)))?;
        }
        Ok(catalog)
    }

    /// For a query that has no patterns.
    pub fn of_streams(inputs: Vec<QueryInput>) -> Self {
        let descriptions =
            inputs.iter().map(|input| (input.description.iri.clone(), input.description.clone()));
        Self { descriptions: descriptions.collect(), inputs, ..Self::default() }
    }

    pub fn description(&self, iri: &str) -> Option<&Arc<Description>> {
        self.descriptions.get(iri)
    }

    pub fn window(&self, name: &str) -> Result<ActiveGraph> {
        let unknown = || Diagnostic::new(format!("the window <{name}> is not declared"));
        self.windows.get(name).cloned().ok_or_else(unknown)
    }

    pub fn graph(&self, iri: &str) -> Result<ActiveGraph> {
        self.graphs.get(iri).cloned().ok_or_else(|| {
            Diagnostic::new(format!("<{iri}> is a stream, and not a graph")).help(format!(
                "read it through a window: FROM NAMED WINDOW :w ON <{iri}> [RANGE 1m]"
            ))
        })
    }

    /// Each window with each of its streams, in the order of the FROM clauses.
    pub fn stream_windows(&self) -> Vec<(Iri, Window)> {
        let window =
            |input: &QueryInput| Some((input.description.iri.clone(), input.window.clone()?));
        let mut seen = foldhash::HashSet::default();
        self.inputs.iter().filter_map(window).filter(|pair| seen.insert(pair.clone())).collect()
    }

    /// Whether one of the streams has a pace that passes the test.
    pub fn any_pace(&self, test: impl Fn(Pace) -> bool) -> bool {
        self.inputs.iter().filter_map(|input| input.description.pace()).any(test)
    }

    /// Whether the plan reads a graph that its source may read again.
    pub fn may_change(&self, plan: &Plan) -> bool {
        plan.any(&|op| {
            let Op::Table { graph, .. } = op else { return false };
            let offering = self.description(graph).map(|description| &description.offering);
            matches!(offering, Some(Offering::Graph { may_change: true, .. }))
        })
    }
}

/// The index of a stream's column.
pub(crate) fn column_of(stream: &Description, name: &str) -> Result<usize> {
    stream.tables.first().and_then(|table| table.column(name)).ok_or_else(|| {
        let columns = stream.tables.iter().flat_map(|table| table.columns.iter().skip(1));
        let near = nearest(name, columns.map(|column| column.name.as_str()), 3).join(", ");
        Diagnostic::new(format!("the stream <{}> has no column `{name}`", stream.iri))
            .help(format!("its nearest columns are {near}"))
    })
}
