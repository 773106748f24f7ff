//! The node as one key sees it. What it may not read does not exist for it.

use super::aggregates::{self, Coarsen};
use super::rules::Grant;
use super::visible::Visible;
use crate::catalog::{CatalogEntry, not_offered};
use crate::check;
use crate::mailbox::finish;
use crate::offers::Offers;
use crate::stream::ServedStream;
use eywa_model::{Diagnostic, GraphWork, Iri, Op, Plan, Reply, ReplySink, Request, Result};
use eywa_model::{Selector, Sources, StreamWork, Subscription};
use std::collections::HashSet;
use std::sync::Arc;

pub(super) struct View {
    pub offers: Arc<Offers>,
    /// The first that names a stream or graph decides about it.
    pub grants: Arc<[Grant]>,
}

fn visible(grants: &[Grant], entry: &CatalogEntry) -> Option<Visible> {
    let grant = grants.iter().find(|grant| grant.covers(entry))?;
    Some(Visible::new(entry, grant)).filter(|visible| !visible.is_empty())
}

impl Sources for View {
    fn open(&self, request: Request, replies: ReplySink) -> Box<dyn Subscription> {
        let _editing = self.offers.editing.read_recursive();
        let refuse = |replies, why| finish(replies, Reply::Refused(why));
        match request {
            Request::Find(selector) => self.find(selector, replies),
            Request::Stream(mut work) => match self.stream(&mut work) {
                Ok((stream, censor)) => {
                    let grain = censor.coarsen.as_ref().map(|coarsen| coarsen.least);
                    self.offers.run(work, stream, grain, censor.guard(replies))
                }
                Err(why) => refuse(replies, why),
            },
            Request::Graph(work) => match self.graph(work) {
                Ok((request, censor)) => self.offers.open(request, censor.guard(replies)),
                Err(why) => refuse(replies, why),
            },
        }
    }
}

impl View {
    fn find(&self, selector: Selector, mut replies: ReplySink) -> Box<dyn Subscription> {
        let (grants, own_selector, mut offered) =
            (self.grants.clone(), selector.clone(), HashSet::new());
        let tell = move |entry: Option<&CatalogEntry>, reply| match reply {
            Reply::Offer(whole) => {
                let visible = entry.and_then(|entry| visible(&grants, entry));
                let description = visible.map(|visible| visible.restrict(&whole));
                if let Some(description) = description.filter(|own| own_selector.matches(own)) {
                    offered.insert(description.iri.clone());
                    replies(Reply::Offer(Arc::new(description)));
                } else if offered.remove(&whole.iri) {
                    replies(Reply::Withdrawn { iri: whole.iri.clone(), source: whole.source });
                }
            }
            Reply::Withdrawn { ref iri, .. } if !offered.remove(iri) => {}
            other => replies(other),
        };
        self.offers.catalog.find(selector, Box::new(tell))
    }

    fn entry(&self, iri: &Iri) -> Result<(CatalogEntry, Visible)> {
        let entry = self.offers.catalog.get(iri).ok_or_else(|| not_offered(iri))?;
        let visible = visible(&self.grants, &entry).ok_or_else(|| not_offered(iri))?;
        Ok((entry, visible))
    }

    fn stream(&self, work: &mut StreamWork) -> Result<(Arc<ServedStream>, Censor)> {
        let (entry, visible) = self.entry(&work.stream)?;
        let CatalogEntry::Stream(stream) = entry else { return Err(not_offered(&work.stream)) };
        let (pace, own) = (stream.log.pace(), visible.restrict(&stream.description));
        check::shape(work, &own)?;
        work.shape = stream.description.shape();
        let mut coarsen = None;
        if let Some(only) = &visible.only {
            aggregates::check(&work.outputs, only, &own)?;
            coarsen = Some(Coarsen::new(work, only, pace));
        }
        let table = visible.table(0)?;
        for output in &mut work.outputs {
            let aggregates = output.panes.iter_mut().flat_map(|panes| &mut panes.aggregates);
            let arguments = aggregates.flat_map(|aggregate| &mut aggregate.arguments);
            let select = output.select.filter.iter_mut().chain(&mut output.select.columns);
            select.chain(arguments).try_for_each(|expr| table.translate(expr))?;
        }
        let hide_errors = visible.is_restricted.then(|| work.stream.clone());
        Ok((stream, Censor { hide_errors, coarsen }))
    }

    fn graph(&self, work: GraphWork) -> Result<(Request, Censor)> {
        self.entry(&work.graph)?;
        let mut censor = Censor { hide_errors: None, coarsen: None };
        let plan = self.translate(&work.plan, &mut censor)?;
        Ok((Request::Graph(GraphWork { plan, ..work }), censor))
    }

    fn translate(&self, plan: &Plan, censor: &mut Censor) -> Result<Plan> {
        if let Op::Table { graph, table, select } = plan.op() {
            let (_, visible) = self.entry(graph)?;
            let (table, mut select) = (visible.table(*table)?, select.clone());
            let mut expressions = select.filter.iter_mut().chain(&mut select.columns);
            expressions.try_for_each(|expr| table.translate(expr))?;
            if visible.is_restricted {
                censor.hide_errors = Some(graph.clone());
            }
            return Ok(Plan::new(Op::Table { graph: graph.clone(), table: table.index, select }));
        }
        let inputs = plan.op().inputs().map(|input| self.translate(input, censor));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?.into_iter();
        Ok(plan.map_inputs(|old| inputs.next().unwrap_or_else(|| old.clone())))
    }
}

/// What is done to the replies of an admitted work function.
struct Censor {
    /// What is being read, if an error might quote a cell or name a column that is held back.
    hide_errors: Option<Iri>,
    coarsen: Option<Coarsen>,
}

impl Censor {
    fn guard(self, mut replies: ReplySink) -> ReplySink {
        Box::new(move |mut reply| {
            match (&mut reply, &self.hide_errors, &self.coarsen) {
                (Reply::Batch(batch), _, Some(coarsen)) => coarsen.apply(batch),
                (Reply::Failed(error), Some(iri), _) => {
                    tracing::warn!("a work function over <{iri}> failed: {error}");
                    *error = Diagnostic::new(format!("the source cannot go on with <{iri}>"))
                        .help("the source's log has the cause");
                }
                (Reply::Problem(Some(problem)), Some(_), _) => {
                    *problem = Diagnostic::new("its rows or their times are wrong")
                        .help("the source's log has the cause");
                }
                _ => {}
            }
            replies(reply);
        })
    }
}
