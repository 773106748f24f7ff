//! The triples of one instant, as Oxigraph's evaluator reads them.
//!
//! Its terms are [`Value`]s, so that `18` and `18.0` in a column of doubles are one term here too.

use crate::closure::close;
use crate::inputs::StaticGraph;
use crate::row_functions::SharedRows;
use eywa_model::{Expr, Iri, Mapping, Offering, Time, Value};
use eywa_syntax::Query;
use foldhash::{HashMap, HashSet};
use oxrdf::{BlankNode, NamedNode, Term};
use spareval::{InternalQuad, QueryableDataset};
use spargebra::term::GroundTerm;
use std::borrow::Cow;
use std::convert::Infallible;

pub type Triple = [Value; 3];

/// A set of triples, found by any of their terms.
#[derive(Clone, Default)]
pub struct TripleSet {
    triples: Vec<Triple>,
    set: HashSet<Triple>,
    by_term: [HashMap<Value, Vec<usize>>; 3],
}

impl TripleSet {
    /// Adds the mapping's constant triples, and those that these rows of a table stand for.
    pub fn write_out<'a>(
        &mut self,
        mapping: &Mapping,
        table: usize,
        rows: impl Iterator<Item = &'a [Value]> + Clone,
    ) {
        for mapped in &mapping.triples {
            if mapped.is_constant() {
                mapped.of_row(&[]).into_iter().for_each(|triple| _ = self.insert(triple));
            } else if mapped.table == table && mapped.parent.is_none() {
                let read: Vec<_> = mapped.terms.iter().flat_map(Expr::columns).collect();
                let rows = rows.clone().flat_map(|row| with_items(row, mapping, table, &read));
                rows.filter_map(|row| mapped.of_row(&row)).for_each(|t| _ = self.insert(t));
            }
        }
    }

    /// Adds the triples that join two of a graph's `tables`, by trying every pair of rows.
    pub fn write_out_joined(&mut self, mapping: &Mapping, tables: &[Vec<&[Value]>]) {
        for mapped in &mapping.triples {
            let Some(parent) = &mapped.parent else { continue };
            let width =
                tables.get(mapped.table).and_then(|rows| rows.first()).map_or(0, |row| row.len());
            let keys = parent
                .keys
                .iter()
                .flat_map(|(a, b)| [a.clone(), b.renumber(|column| column + width)]);
            let read: Vec<_> =
                keys.chain(mapped.terms.clone()).flat_map(|expr| expr.columns()).collect();
            let rows = |table: usize, first: usize| {
                let read: Vec<_> =
                    read.iter().filter_map(|column| column.checked_sub(first)).collect();
                Vec::from_iter(
                    tables
                        .get(table)
                        .into_iter()
                        .flatten()
                        .flat_map(|row| with_items(row, mapping, table, &read)),
                )
            };
            let (children, parents) = (rows(mapped.table, 0), rows(parent.table, width));
            for (own, theirs) in
                children.iter().flat_map(|own| parents.iter().map(move |theirs| (own, theirs)))
            {
                let agree = |(a, b): &(Expr, Expr)| {
                    let key = a.eval(own, Time::default());
                    key.is_bound() && key == b.eval(theirs, Time::default())
                };
                if parent.keys.iter().all(agree)
                    && let Some(triple) = mapped.of_row(&[&**own, &**theirs].concat())
                {
                    self.insert(triple);
                }
            }
        }
    }

    /// Says whether the triple is new.
    pub fn insert(&mut self, triple: Triple) -> bool {
        let is_new = self.set.insert(triple.clone());
        if is_new {
            for (index, term) in self.by_term.iter_mut().zip(&triple) {
                index.entry(term.clone()).or_default().push(self.triples.len());
            }
            self.triples.push(triple);
        }
        is_new
    }

    pub fn matching(&self, pattern: [Option<&Value>; 3]) -> Vec<&Triple> {
        let lists = self.by_term.iter().zip(pattern).filter_map(|(index, term)| {
            term.map(|term| index.get(term).map_or(&[][..], Vec::as_slice))
        });
        let Some(shortest) = lists.min_by_key(|list| list.len()) else {
            return self.triples.iter().collect();
        };
        let fits = |triple: &&Triple| {
            triple.iter().zip(pattern).all(|(term, wanted)| wanted.is_none_or(|w| w == term))
        };
        shortest.iter().map(|&index| &self.triples[index]).filter(fits).collect()
    }
}

/// The row once for each combination of the values of those lists in it that are `read`.
fn with_items<'a>(
    row: &'a [Value],
    mapping: &Mapping,
    table: usize,
    read: &[usize],
) -> Vec<Cow<'a, [Value]>> {
    let mut rows = vec![Cow::Borrowed(row)];
    for (_, column) in
        mapping.lists.iter().filter(|(of, column)| *of == table && read.contains(column))
    {
        let (items, earlier) = (
            row.get(*column).map_or(Vec::new(), eywa_model::list_items),
            std::mem::take(&mut rows),
        );
        for (mut row, item) in
            earlier.iter().flat_map(|row| items.iter().map(|item| (row.clone(), item)))
        {
            row.to_mut()[*column] = item.clone();
            rows.push(row);
        }
    }
    rows
}

/// Graphs and windows go by made-up names here, so that the two can never be confused.
pub struct Dataset<'a> {
    pub query: &'a Query,
    default: Vec<Cow<'a, TripleSet>>,
    named: HashMap<Value, Vec<Cow<'a, TripleSet>>>,
    /// What `GRAPH ?g` ranges over.
    pub graph_names: Vec<Iri>,
    /// What TIME, PREVIOUS and their like look up.
    pub rows: SharedRows,
}

pub fn window_name(iri: &str) -> NamedNode {
    NamedNode::new_unchecked(format!("window:{iri}"))
}

pub fn graph_name(iri: &str) -> NamedNode {
    NamedNode::new_unchecked(format!("graph:{iri}"))
}

pub fn ontologies_of<'a>(query: &Query, graphs: &'a [StaticGraph]) -> Vec<&'a TripleSet> {
    let named = graphs.iter().filter(|graph| query.ontologies.contains(&graph.description.iri));
    named.map(|graph| &graph.triples).collect()
}

impl<'a> Dataset<'a> {
    pub fn new(query: &'a Query, windows: &'a [TripleSet], graphs: &'a [StaticGraph]) -> Self {
        let (mut default, mut named) = (Vec::new(), HashMap::<_, Vec<_>>::default());
        let mut name = |name: NamedNode, graph| {
            named.entry(Value::iri(name.as_str())).or_default().push(graph);
        };
        for (clause, window) in query.windows.iter().zip(windows) {
            name(window_name(&clause.name), window);
            default.extend(clause.in_default_graph.then_some(window));
        }
        let mut graph_names = Vec::new();
        for StaticGraph { description, triples, .. } in graphs {
            let iri = &description.iri;
            name(graph_name(iri), triples);
            let in_default = match query.default_graphs.as_slice() {
                [] => matches!(description.offering, Offering::Graph { default: true, .. }),
                listed => listed.contains(iri),
            };
            default.extend(in_default.then_some(triples));
            let listed = query.named_graphs.is_empty() || query.named_graphs.contains(iri);
            if listed && !graph_names.contains(iri) {
                graph_names.push(iri.clone());
            }
        }
        let ontologies = ontologies_of(query, graphs);
        let closed = |graphs: Vec<&'a TripleSet>| match ontologies.is_empty() {
            true => graphs.into_iter().map(Cow::Borrowed).collect(),
            false => vec![Cow::Owned(close(&graphs, &ontologies))],
        };
        let named = named.into_iter().map(|(name, graphs)| (name, closed(graphs))).collect();
        Self { query, default: closed(default), named, graph_names, rows: SharedRows::default() }
    }
}

impl<'a> QueryableDataset<'a> for &'a Dataset<'a> {
    type InternalTerm = Value;
    type Error = Infallible;

    fn internal_quads_for_pattern(
        &self,
        subject: Option<&Value>,
        predicate: Option<&Value>,
        object: Option<&Value>,
        name: Option<Option<&Value>>,
    ) -> impl Iterator<Item = Result<InternalQuad<Value>, Infallible>> + use<'a> {
        // The rewritten query has no variable for a graph.
        let graph_name = name.flatten().cloned();
        let graphs = match &graph_name {
            Some(name) => self.named.get(name).map_or(&[][..], Vec::as_slice),
            None => &self.default,
        };
        let mut merged = Vec::new();
        for (index, graph) in graphs.iter().enumerate() {
            let is_new =
                |triple: &&Triple| !graphs[..index].iter().any(|g| g.set.contains(*triple));
            merged.extend(graph.matching([subject, predicate, object]).into_iter().filter(is_new));
        }
        merged.into_iter().cloned().map(move |[subject, predicate, object]| {
            Ok(InternalQuad { subject, predicate, object, graph_name: graph_name.clone() })
        })
    }

    fn contains_internal_graph_name(&self, name: &Value) -> Result<bool, Infallible> {
        Ok(self.named.contains_key(name))
    }

    fn internalize_term(&self, term: Term) -> Result<Value, Infallible> {
        Ok(to_value(&term))
    }

    fn externalize_term(&self, value: Value) -> Result<Term, Infallible> {
        Ok(to_term(&value).unwrap_or_else(|| BlankNode::default().into()))
    }
}

/// A blank node's name keeps its kind, on which term order depends. No IRI or label has a space.
fn blank_name(value: &Value) -> Option<String> {
    match value {
        Value::Blank(label) => Some(format!("blank {label}")),
        Value::Node { origin, position } => Some(format!("{origin} {position}")),
        _ => None,
    }
}

fn named_blank(name: &str) -> Option<Value> {
    Some(match name.split_once(' ')? {
        ("blank", label) => Value::Blank(label.into()),
        (origin, position) => {
            Value::Node { origin: origin.parse().ok()?, position: position.parse().ok()? }
        }
    })
}

pub fn to_term(value: &Value) -> Option<Term> {
    blank_name(value)
        .map(|name| BlankNode::new_unchecked(name).into())
        .or_else(|| value.to_operand())
}

/// For VALUES, which takes no blank node: one travels there as an IRI.
pub fn to_ground_term(value: &Value) -> Option<GroundTerm> {
    match blank_name(value) {
        Some(name) => Some(NamedNode::new_unchecked(name).into()),
        None => value.to_operand()?.try_into().ok(),
    }
}

pub fn to_value(term: &Term) -> Value {
    let blank = match term {
        Term::BlankNode(blank) => named_blank(blank.as_str()),
        Term::NamedNode(iri) => named_blank(iri.as_str()),
        Term::Literal(_) => None,
    };
    blank.unwrap_or_else(|| Value::from_term(term.as_ref()))
}
