//! A node's streams and graphs, and the requests for them. Nothing here asks who is asking.

use crate::catalog::{Catalog, CatalogEntry, not_offered};
use crate::check::{self, malformed};
use crate::graph::{GraphDesk, Question, answer_questions};
use crate::limits::{Permit, SourceLimits};
use crate::mailbox::{Mailbox, finish};
use crate::stream::{Assignment, PlayClock, ServedStream, StreamLog};
use eywa_model::{Description, Diagnostic, GraphWork, Iri, Offering, Op, Pace, Plan, Reply};
use eywa_model::{ReplySink, Request, Result, SourceId, Sources, Step, StreamWork, Subscription};
use parking_lot::{Mutex, RwLock};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) struct Offers {
    pub id: SourceId,
    pub name: String,
    pub limits: Mutex<SourceLimits>,
    pub catalog: Catalog,
    pub play_clock: Arc<PlayClock>,
    pub graph_desk: Arc<GraphDesk>,
    /// Entries are replaced under this lock. So under it, what a key may see of an entry and the
    /// entry that its work reads belong together.
    pub editing: RwLock<()>,
}

impl Offers {
    pub fn new(id: SourceId, name: String, limits: SourceLimits) -> Self {
        let (catalog, play_clock, cpu, editing) = Default::default();
        let graph_desk = Arc::new(GraphDesk { mailbox: Mailbox::new(), cpu });
        Self { id, name, limits: Mutex::new(limits), catalog, play_clock, graph_desk, editing }
    }

    /// A description with no labels, tables or mapping yet.
    pub fn describe(&self, iri: Iri, offering: Offering) -> Description {
        Description {
            iri,
            source: self.id,
            source_name: self.name.clone(),
            labels: Default::default(),
            offering,
            tables: Vec::new(),
            mapping: Default::default(),
            accepts: self.limits.lock().accepts(),
        }
    }

    pub fn describe_stream(
        &self,
        iri: Iri,
        log: &dyn StreamLog,
        split_by: Vec<String>,
    ) -> Description {
        let (pace, clock, can_be_late) = (log.pace(), log.clock(), log.can_be_late());
        self.describe(iri, Offering::Stream { pace, clock, split_by, can_be_late })
    }

    /// Offers an entry of the node file, in place of any under its name. Work on that goes on.
    pub fn put(&self, entry: CatalogEntry) {
        if let Some(CatalogEntry::Stream(old)) = self.catalog.put(entry) {
            old.mailbox.nudge();
        }
    }

    /// Runs a work function whose columns are those of `stream`.
    pub fn run(
        &self,
        work: StreamWork,
        stream: Arc<ServedStream>,
        grain: Option<Step>,
        replies: ReplySink,
    ) -> Box<dyn Subscription> {
        match self.admit_stream(&work, &stream) {
            Ok(permit) => {
                let allowance = self.limits.lock().allowance();
                Assignment { work, stream, grain, allowance }.open(replies, permit)
            }
            Err(why) => finish(replies, Reply::Refused(why)),
        }
    }

    fn admit_stream(&self, work: &StreamWork, stream: &ServedStream) -> Result<Permit> {
        self.check_source(work.source, &work.stream)?;
        check::shape(work, &stream.description)?;
        let accepts = self.limits.lock().accepts();
        // An output may also read each row's time.
        check::outputs(&work.outputs, stream.width() + 1, &accepts)?;
        let permit = self.limits.lock().permit(&self.name, &work.stream)?;
        if stream.log.pace() != Pace::Recorded {
            self.play_clock.start();
        }
        Ok(permit)
    }

    fn admit_graph(&self, work: GraphWork) -> Result<(Question, Permit)> {
        self.check_source(work.source, &work.graph)?;
        let _editing = self.editing.read_recursive();
        let width_of = |graph: &Iri, table: usize| {
            let graph = self.catalog.graph(graph)?;
            let table = graph.description.tables.get(table);
            table.map(|table| table.columns.len()).ok_or_else(no_such_table)
        };
        let accepts = self.limits.lock().accepts();
        check::plan(&work.plan, &width_of, &accepts)?;
        let graph = |iri: &Iri| Ok((iri.clone(), self.catalog.graph(iri)?));
        let graphs: BTreeMap<_, _> =
            graphs_of(&work.plan).into_iter().map(graph).collect::<Result<_>>()?;
        let limits = self.limits.lock();
        let question = Question { plan: work.plan, graphs, allowance: limits.allowance() };
        Ok((question, limits.permit(&self.name, &work.graph)?))
    }

    fn check_source(&self, source: SourceId, iri: &str) -> Result<()> {
        if source == self.id { Ok(()) } else { Err(not_offered(iri)) }
    }

    pub fn streams(&self) -> impl Iterator<Item = Arc<ServedStream>> {
        self.catalog.entries().into_iter().filter_map(|entry| match entry {
            CatalogEntry::Stream(stream) => Some(stream),
            CatalogEntry::Graph(_) => None,
        })
    }
}

impl Sources for Offers {
    fn open(&self, request: Request, mut replies: ReplySink) -> Box<dyn Subscription> {
        match request {
            Request::Find(selector) => {
                self.catalog.find(selector, Box::new(move |_, reply| replies(reply)))
            }
            Request::Stream(work) => match self.catalog.stream(&work.stream) {
                Ok(stream) => self.run(work, stream, None, replies),
                Err(why) => finish(replies, Reply::Refused(why)),
            },
            Request::Graph(work) => match self.admit_graph(work) {
                Ok((question, permit)) => {
                    let desk = self.graph_desk.clone();
                    let run = move |inbox| answer_questions(desk, &inbox);
                    self.graph_desk.mailbox.open(question, replies, permit, run)
                }
                Err(why) => finish(replies, Reply::Refused(why)),
            },
        }
    }
}

fn graphs_of(plan: &Plan) -> BTreeSet<&Iri> {
    let mut graphs = BTreeSet::new();
    plan.walk(&mut |part| {
        if let Op::Table { graph, .. } = part.op() {
            graphs.insert(graph);
        }
    });
    graphs
}

pub(crate) fn no_such_table() -> Diagnostic {
    malformed("it reads a table that the graph does not have")
}
