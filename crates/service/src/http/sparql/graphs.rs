//! Lets a one-time query read a registered CONSTRUCT query's present triples as a graph.

use crate::registry::{Registry, RegistryRefusal};
use eywa_model::{Accepts, Description, Diagnostic, Iri, Mapping, Offering, Op, Reply, ReplySink};
use eywa_model::{
    Request, Results, Rows, Selector, SourceId, Sources, Subscription, Table, Time, Value,
};
use eywa_syntax::StandingQuery;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The service's sources, and a graph in the place of each such query's stream.
pub(super) struct WithPresentTriples {
    sources: Arc<dyn Sources>,
    graphs: BTreeMap<Iri, Rows>,
}

/// A request that has had all its replies.
struct Answered;

impl WithPresentTriples {
    /// Fetches the triples of the registered queries that `query` names as graphs.
    pub async fn new(registry: &Registry, query: &StandingQuery) -> Result<Self, RegistryRefusal> {
        let mut graphs = BTreeMap::new();
        for need in
            eywa_session::needs(query).iter().filter(|need| query.place_of_streams(need).is_none())
        {
            let Selector::Iri(iri) = need else { continue };
            let Some(entry) = registry.get(iri).await.ok().filter(|entry| entry.heading.triples)
            else {
                continue;
            };
            let (mut rows, (_, present)) = (Rows::new(4), registry.present(&entry).await?);
            if let Results::Triples(triples) = &present.results {
                let mut seen = foldhash::HashSet::default();
                let distinct = triples.iter().filter(|triple| seen.insert(*triple));
                distinct.for_each(|triple| {
                    rows.push([Value::Null].into_iter().chain(triple.iter().cloned()))
                });
            }
            graphs.insert(iri.clone(), rows);
        }
        Ok(Self { sources: registry.sources.clone(), graphs })
    }
}

/// It accepts no operator, so it is only ever asked for columns.
fn describe(iri: &Iri) -> Description {
    Description {
        iri: iri.clone(),
        source: SourceId::default(),
        source_name: "the service".into(),
        labels: Default::default(),
        offering: Offering::Graph { default: false, may_change: false },
        tables: vec![Table::triples()],
        mapping: Mapping::identity(),
        accepts: Accepts {
            filters: false,
            expressions: false,
            aggregates: false,
            joins: false,
            ..Accepts::default()
        },
    }
}

impl Sources for WithPresentTriples {
    fn open(&self, request: Request, mut replies: ReplySink) -> Box<dyn Subscription> {
        match &request {
            Request::Find(Selector::Iri(iri)) if self.graphs.contains_key(iri) => {
                replies(Reply::Offer(describe(iri).into()));
                replies(Reply::Settled);
            }
            Request::Graph(work) if let Some(rows) = self.graphs.get(&work.graph) => {
                replies(match work.plan.op() {
                    Op::Table { select, .. } => {
                        Reply::Answer { changes: select.apply(rows).into(), complete: true }
                    }
                    _ => Reply::Refused(Diagnostic::new(
                        "a query's present triples can only be scanned",
                    )),
                })
            }
            _ => return self.sources.open(request, replies),
        }
        Box::new(Answered)
    }
}

impl Subscription for Answered {
    fn credit(&self, _: u32) {}

    fn wake_at(&self, _: Time) {}

    fn give_up(&self, _: Vec<usize>) {}
}
