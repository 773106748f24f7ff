//! RML and R2RML: reads triples maps, and makes of them the same mapping that S2SML gives.

mod bind;
mod graph;
mod source;
mod term;

pub use source::{LogicalSource, Reference, RowOrigin};

use crate::SourceText;
use eywa_model::{Diagnostic, Result};
use graph::{MappingGraph, local_name, spelt, unsupported};
use oxrdf::Term;
use term::{TermMap, TermPosition, TermReader};

/// Predicates and objects multiply, so a short file can stand for many triples.
const MAX_TRIPLES: usize = 100_000;
const MAX_MAPS: usize = 2_000;

/// A mapping in RML or R2RML, before its tables are known.
pub struct Rml<'a> {
    pub sources: Vec<LogicalSource>,
    graph: MappingGraph<'a>,
    maps: Vec<TriplesMap>,
}

struct TriplesMap {
    node: Term,
    source: usize,
    base: String,
    subject: TermMap,
    /// Each of the predicates goes with each of the objects.
    statements: Vec<(Vec<TermMap>, Vec<ObjectMap>)>,
}

enum ObjectMap {
    Term(TermMap),
    /// The subject of the triples map with this index, in the rows where each pair has equal texts.
    Parent(usize, Vec<[TermMap; 2]>),
}

struct MapReader<'a> {
    graph: &'a MappingGraph<'a>,
    /// Each triples map, with the index of its source.
    nodes: Vec<(&'a Term, usize)>,
    sources: Vec<LogicalSource>,
    references: usize,
    fresh_nodes: usize,
}

/// Says which triples map an error is about.
fn blame(graph: &MappingGraph<'_>, map: &Term, mut error: Diagnostic) -> Diagnostic {
    error.message = format!("in the triples map {}, {}", spelt(map), error.message);
    let name = if let Term::NamedNode(iri) = map { iri.as_str() } else { "" };
    let place = error.place.clone().unwrap_or_else(|| graph.place_of(name));
    error.at(place)
}

impl<'a> Rml<'a> {
    /// `None` for a mapping that uses none of RML's and R2RML's vocabularies.
    pub fn read(text: &'a str, file: &'a str) -> Result<Option<Self>> {
        let Some(graph) = MappingGraph::read(SourceText::new(text, file))? else { return Ok(None) };
        let parts =
            ["logicalSource", "logicalTable", "subjectMap", "subject", "predicateObjectMap"];
        let is_map =
            |node: &&Term| graph.is_a(node, "TriplesMap") || !graph.all(node, &parts).is_empty();
        let nodes: Vec<_> = graph.subjects.iter().filter(is_map).collect();
        if !(1..=MAX_MAPS).contains(&nodes.len()) {
            let error = Diagnostic::new(format!("the mapping has {} triples maps", nodes.len()));
            return Err(error.at(graph.place_of("")).help(format!(
                "RML and R2RML need 1 to {MAX_MAPS}, each with a logical source and a subject map"
            )));
        }
        let mut reader = MapReader {
            graph: &graph,
            nodes: Vec::new(),
            sources: Vec::new(),
            references: 0,
            fresh_nodes: 0,
        };
        for node in nodes {
            let source =
                LogicalSource::read(&graph, node).map_err(|error| blame(&graph, node, error))?;
            let index = reader.add(source);
            reader.nodes.push((node, index));
        }
        let maps = reader.nodes.clone().into_iter().map(|(node, source)| {
            reader.triples_map(node, source).map_err(|error| blame(&graph, node, error))
        });
        let maps = maps.collect::<Result<_>>()?;
        Ok(Some(Self { sources: reader.sources, maps, graph }))
    }
}

impl MapReader<'_> {
    fn add(&mut self, mut source: LogicalSource) -> usize {
        self.sources.iter().position(|own| own.has_rows_of(&source)).unwrap_or_else(|| {
            let is_taken = self
                .sources
                .iter()
                .any(|own| own.name.to_lowercase() == source.name.to_lowercase());
            if is_taken && !matches!(source.origin, RowOrigin::Table(_)) {
                source.name = format!("{} ({})", source.name, self.sources.len() + 1);
            }
            self.sources.push(source);
            self.sources.len() - 1
        })
    }

    /// Reads term maps over the rows of a source.
    fn over<T>(
        &mut self,
        source: usize,
        read: impl FnOnce(&mut TermReader<'_>) -> Result<T>,
    ) -> Result<T> {
        let refer = &mut |text: &str| {
            self.references += 1;
            self.sources[source].refer(text, self.references)
        };
        let terms =
            read(&mut TermReader { graph: self.graph, refer, fresh_nodes: &mut self.fresh_nodes })?;
        (self.references <= MAX_TRIPLES / 10).then_some(terms).ok_or_else(too_large)
    }

    fn triples_map(&mut self, node: &Term, source: usize) -> Result<TriplesMap> {
        let (graph, mut statements) = (self.graph, Vec::new());
        let subject =
            self.over(source, |terms| terms.one(node, "subject", TermPosition::Subject))?;
        let subject = subject.ok_or_else(|| Diagnostic::new("it has no subject map"))?;
        for subject_map in graph.all(node, &["subjectMap"]) {
            self.refuse_named_graphs(subject_map)?;
            let classes = graph
                .all(subject_map, &["class"])
                .into_iter()
                .map(|class| TermMap::constant(class, TermPosition::Name).map(ObjectMap::Term));
            let is_a = TermMap::constant(&oxrdf::vocab::rdf::TYPE.into(), TermPosition::Name)?;
            statements.push((vec![is_a], classes.collect::<Result<_>>()?));
        }
        for pair in graph.all(node, &["predicateObjectMap"]) {
            self.refuse_named_graphs(pair)?;
            let predicates =
                self.over(source, |terms| terms.all(pair, "predicate", TermPosition::Name))?;
            let constants = graph
                .all(pair, &["object"])
                .into_iter()
                .map(|term| TermMap::constant(term, TermPosition::Object).map(ObjectMap::Term));
            let maps =
                graph.all(pair, &["objectMap"]).into_iter().map(|map| self.object_map(map, source));
            let objects = constants.chain(maps).collect::<Result<Vec<_>>>()?;
            if predicates.is_empty() || objects.is_empty() {
                return Err(Diagnostic::new(
                    "a predicate-object map lacks a predicate or an object",
                ));
            }
            statements.push((predicates, objects));
        }
        let base = match graph.one(node, &["baseIRI"])? {
            Some(Term::NamedNode(iri)) => iri.as_str(),
            Some(other) => {
                return Err(Diagnostic::new(format!("the base {} is no IRI", spelt(other))));
            }
            None => &graph.base,
        };
        Ok(TriplesMap { node: node.clone(), source, base: base.into(), subject, statements })
    }

    fn object_map(&mut self, node: &Term, source: usize) -> Result<ObjectMap> {
        let graph = self.graph;
        let Some(parent) = graph.one(node, &["parentTriplesMap"])? else {
            return self
                .over(source, |terms| terms.read(node, TermPosition::Object))
                .map(ObjectMap::Term);
        };
        let index = self.nodes.iter().position(|(own, _)| *own == parent);
        let index = index.ok_or_else(|| {
            Diagnostic::new(format!("the parent {} is no triples map", spelt(parent)))
        })?;
        let (mut conditions, parent_source) = (Vec::new(), self.nodes[index].1);
        for condition in graph.all(node, &["joinCondition"]) {
            let mut side = |name: &str, source| {
                self.over(source, |terms| match graph.text_of(condition, &[name])? {
                    Some(reference) => Ok(terms.reference(reference)),
                    None => terms
                        .one(condition, name, TermPosition::Text)?
                        .ok_or_else(|| Diagnostic::new(format!("a join condition has no {name}"))),
                })
            };
            let child = side("child", source)?;
            conditions.push([child, side("parent", parent_source)?]);
        }
        Ok(ObjectMap::Parent(index, conditions))
    }

    fn refuse_named_graphs(&self, owner: &Term) -> Result<()> {
        let is_default = |term: &Term| matches!(term, Term::NamedNode(iri) if local_name(iri.as_str()) == Some("defaultGraph"));
        let is_default_map =
            |map: &Term| matches!(*self.graph.all(map, &["constant"]), [only] if is_default(only));
        let (constants, maps) =
            (self.graph.all(owner, &["graph"]), self.graph.all(owner, &["graphMap"]));
        if constants.into_iter().all(is_default) && maps.into_iter().all(is_default_map) {
            return Ok(());
        }
        Err(unsupported("a graph map with a named graph").help(
            "leave it out: the triples are those of the stream or graph that has the mapping",
        ))
    }
}

fn too_large() -> Diagnostic {
    Diagnostic::new("the mapping is too large").help(format!(
        "the limit is {MAX_TRIPLES} triples for a row, and a tenth as many references"
    ))
}
