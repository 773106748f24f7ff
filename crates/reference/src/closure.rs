//! Closes a set of triples under an ontology by brute force: every rule on every triple, until
//! nothing is new.

use crate::dataset::{Triple, TripleSet};
use eywa_model::Value;

const RDF: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";
const RDFS: &str = "http://www.w3.org/2000/01/rdf-schema#";
const OWL: &str = "http://www.w3.org/2002/07/owl#";

/// The merge of `graphs`, with all that follows from it by the statements of `ontologies`.
pub fn close(graphs: &[&TripleSet], ontologies: &[&TripleSet]) -> TripleSet {
    let mut closed = TripleSet::default();
    let all = graphs.iter().flat_map(|graph| graph.matching([None; 3]));
    let mut pending: Vec<_> = all.cloned().collect();
    while let Some(triple) = pending.pop() {
        if closed.insert(triple.clone()) {
            for ontology in ontologies {
                pending.extend(consequences(&triple, &closed, ontology));
            }
        }
    }
    closed
}

fn consequences([x, p, y]: &Triple, known: &TripleSet, ontology: &TripleSet) -> Vec<Triple> {
    let iri = |namespace: &str, name: &str| Value::iri(&format!("{namespace}{name}"));
    let (a, mut found) = (iri(RDF, "type"), Vec::new());
    // The IRIs that statements lead to from `term`, forwards or in both directions.
    let related = |term: &Value, forwards: &[Value], either_way: &[Value]| {
        let out = forwards
            .iter()
            .chain(either_way)
            .flat_map(|by| ontology.matching([Some(term), Some(by), None]));
        let back = either_way.iter().flat_map(|by| ontology.matching([None, Some(by), Some(term)]));
        let others = out.map(|statement| &statement[2]).chain(back.map(|statement| &statement[0]));
        Vec::from_iter(others.filter(|other| other.is_iri() && term.is_iri()).cloned())
    };
    let kinds = related(p, std::slice::from_ref(&a), &[]);
    let mut add = |triple: [&Value; 3]| found.push(triple.map(Value::clone));
    if *p == a {
        let classes = related(y, &[iri(RDFS, "subClassOf")], &[iri(OWL, "equivalentClass")]);
        classes.iter().for_each(|class| add([x, &a, class]));
    }
    let properties = related(p, &[iri(RDFS, "subPropertyOf")], &[iri(OWL, "equivalentProperty")]);
    properties.iter().for_each(|q| add([x, q, y]));
    related(p, &[iri(RDFS, "domain")], &[]).iter().for_each(|class| add([x, &a, class]));
    if !y.is_literal() {
        related(p, &[iri(RDFS, "range")], &[]).iter().for_each(|class| add([y, &a, class]));
        related(p, &[], &[iri(OWL, "inverseOf")]).iter().for_each(|q| add([y, q, x]));
        if kinds.contains(&iri(OWL, "SymmetricProperty")) {
            add([y, p, x]);
        }
    }
    if kinds.contains(&iri(OWL, "TransitiveProperty")) {
        known.matching([Some(y), Some(p), None]).iter().for_each(|[_, _, z]| add([x, p, z]));
        known.matching([None, Some(p), Some(x)]).iter().for_each(|[w, _, _]| add([w, p, y]));
    }
    found
}
