//! Asks the sources for every row, with all its columns.

use crate::dataset::TripleSet;
use eywa_model::{Changes, Description, Diagnostic, GraphWork, Offering, Op, Plan, Reply, Request};
use eywa_model::{
    Result, Select, Sources, StreamWork, Subscription, Table, Time, TimedRows, Value,
};
use foldhash::HashMap;
use std::sync::{Arc, mpsc};

pub struct Inputs {
    replies: mpsc::Receiver<(Recipient, Reply)>,
    streams: Vec<ReferenceStream>,
    graphs: Vec<StaticGraph>,
}

#[derive(Clone, Copy)]
enum Recipient {
    Stream(usize),
    Table { graph: usize, table: usize },
}

struct ReferenceStream {
    subscription: Box<dyn Subscription>,
    progress: Time,
    has_credit: bool,
}

pub struct StaticGraph {
    pub description: Arc<Description>,
    pub triples: TripleSet,
    tables: Vec<StaticTable>,
}

struct StaticTable {
    subscription: Box<dyn Subscription>,
    /// `None` until the first whole answer.
    rows: Option<HashMap<Vec<Value>, i64>>,
    parts: Vec<Changes>,
}

fn all_columns(table: &Table) -> Select {
    Select::of_columns(0..table.columns.len())
}

impl Inputs {
    /// Returns once the catalog's graphs are loaded.
    pub fn open(
        streams: Vec<Arc<Description>>,
        catalog: &[Arc<Description>],
        sources: &dyn Sources,
    ) -> Result<Self> {
        let (sender, replies) = mpsc::channel();
        let open = |asker: Recipient, request| {
            let sender = sender.clone();
            sources.open(request, Box::new(move |reply| drop(sender.send((asker, reply)))))
        };
        let mut inputs = Self { replies, streams: Vec::new(), graphs: Vec::new() };
        for (index, stream) in streams.iter().enumerate() {
            let Offering::Stream { clock, .. } = stream.offering else { continue };
            let work = StreamWork {
                stream: stream.iri.clone(),
                source: stream.source,
                outputs: stream.tables.iter().map(|table| all_columns(table).into()).collect(),
                shape: stream.shape(),
                since: clock,
                from: Time::START,
                history: false,
                resume: None,
                predecessor: None,
            };
            let subscription = open(Recipient::Stream(index), Request::Stream(work));
            inputs.streams.push(ReferenceStream {
                subscription,
                progress: Time::START,
                has_credit: false,
            });
        }
        for (graph, description) in catalog.iter().filter(|d| d.pace().is_none()).enumerate() {
            let tables = description.tables.iter().enumerate().map(|(table, columns)| {
                let (iri, select) = (description.iri.clone(), all_columns(columns));
                let plan = Plan::new(Op::Table { graph: iri.clone(), table, select });
                let work = GraphWork { graph: iri, source: description.source, plan };
                let subscription = open(Recipient::Table { graph, table }, Request::Graph(work));
                subscription.credit(1);
                StaticTable { subscription, rows: None, parts: Vec::new() }
            });
            let (description, tables) = (description.clone(), tables.collect());
            let triples = TripleSet::default();
            inputs.graphs.push(StaticGraph { description, triples, tables });
        }
        while !inputs.graphs.iter().all(StaticGraph::is_loaded) {
            inputs.receive()?;
        }
        Ok(inputs)
    }

    pub fn graphs(&self) -> &[StaticGraph] {
        &self.graphs
    }

    /// No row that is still to come is due before this.
    pub fn progress(&self) -> Time {
        self.streams.iter().map(|stream| stream.progress).min().unwrap_or(Time::END)
    }

    /// Waits for a batch of a stream that has not passed `wanted`. `None` once all have ended.
    pub fn rows(&mut self, wanted: Option<Time>) -> Result<Option<(usize, TimedRows)>> {
        if self.progress() == Time::END {
            return Ok(None);
        }
        for stream in self.streams.iter_mut().filter(|stream| stream.progress < Time::END) {
            if wanted.is_none_or(|wanted| stream.progress <= wanted) {
                wanted.inspect(|wanted| stream.subscription.wake_at(*wanted));
                if !std::mem::replace(&mut stream.has_credit, true) {
                    stream.subscription.credit(1);
                }
            }
        }
        loop {
            if let Some(rows) = self.receive()? {
                return Ok(Some(rows));
            }
        }
    }

    fn receive(&mut self) -> Result<Option<(usize, TimedRows)>> {
        match self.replies.recv().map_err(|_| Diagnostic::new("the sources have stopped"))? {
            (_, Reply::Refused(error) | Reply::Failed(error)) => return Err(error),
            (Recipient::Stream(index), Reply::Batch(mut batch)) => {
                let stream = &mut self.streams[index];
                (stream.progress, stream.has_credit) = (batch.cursor.progress, false);
                return Ok(Some((index, batch.outputs.pop().unwrap_or_default().1)));
            }
            (Recipient::Table { graph, table }, Reply::Answer { changes, complete }) => {
                self.graphs[graph].change(table, changes, complete);
            }
            _ => {}
        }
        Ok(None)
    }
}

impl StaticGraph {
    fn is_loaded(&self) -> bool {
        self.tables.iter().all(|table| table.rows.is_some())
    }

    fn change(&mut self, table: usize, part: Changes, complete: bool) {
        let table = &mut self.tables[table];
        table.subscription.credit(1);
        table.parts.push(part);
        if !complete {
            return;
        }
        let rows = table.rows.get_or_insert_default();
        for (row, count) in std::mem::take(&mut table.parts).iter().flat_map(Changes::iter) {
            *rows.entry(row).or_default() += count;
        }
        rows.retain(|_, count| *count > 0);
        self.triples = TripleSet::default();
        let tables = self
            .tables
            .iter()
            .map(|table| table.rows.iter().flat_map(HashMap::keys).map(Vec::as_slice).collect());
        let (tables, mapping): (Vec<Vec<_>>, _) = (tables.collect(), &self.description.mapping);
        for (index, rows) in tables.iter().enumerate() {
            self.triples.write_out(mapping, index, rows.iter().copied());
        }
        self.triples.write_out_joined(mapping, &tables);
    }
}
