//! Finds out which streams and graphs a query reads.

use crate::algebra::parts;
use eywa_model::Selector;
use eywa_syntax::{Query, StandingQuery};
use spargebra::algebra::GraphPattern;
use spargebra::term::NamedNodePattern;

/// What has to be found before a query can be compiled.
pub fn needs(query: &StandingQuery) -> Vec<Selector> {
    let query = match query {
        StandingQuery::RspQl(query) => query,
        StandingQuery::Omq(query) => {
            return query.entries.iter().map(|entry| entry.source.clone()).collect();
        }
    };
    let mut needs = Needs { query, found: Vec::new() };
    query.windows.iter().for_each(|clause| needs.add(clause.streams.clone()));
    for iri in query.default_graphs.iter().chain(&query.named_graphs).chain(&query.ontologies) {
        needs.add(Selector::Iri(iri.clone()));
    }
    needs.pattern(query.pattern(), true);
    needs.found
}

struct Needs<'a> {
    query: &'a Query,
    found: Vec<Selector>,
}

impl Needs<'_> {
    fn add(&mut self, selector: Selector) {
        if !self.found.contains(&selector) {
            self.found.push(selector);
        }
    }

    fn pattern(&mut self, pattern: &GraphPattern, mut in_default: bool) {
        match pattern {
            GraphPattern::Bgp { patterns } if patterns.is_empty() => {}
            GraphPattern::Bgp { .. } | GraphPattern::Path { .. }
                if in_default && self.query.default_graphs.is_empty() =>
            {
                self.add(Selector::DefaultGraphs);
            }
            GraphPattern::Graph { name, .. } => {
                in_default = false;
                match name {
                    NamedNodePattern::NamedNode(iri) => {
                        self.add(Selector::Iri(iri.as_str().into()))
                    }
                    _ if self.query.named_graphs.is_empty() => self.add(Selector::All),
                    _ => {}
                }
            }
            GraphPattern::Service { .. } => in_default = false,
            _ => {}
        }
        parts(pattern).into_iter().for_each(|part| self.pattern(part, in_default));
    }
}
