//! The one place that knows how rows pass between a source and a client.
//!
//! It reads a stream's log as a client would, and plays logs to the reference evaluator.

use crate::record::Logged;
use eywa_format::{Format, Heading, Printer, Terms};
use eywa_model::{
    Batch, Cursor, Description, Duration, Iri, Mapping, Offering, Pace, Reply, ReplySink,
};
use eywa_model::{POSITION, Time, TimedRows, Value};
use eywa_model::{Report, Request, Select, Selector, Sources, StreamWork, Subscription, Table};
use eywa_source::Node;
use eywa_syntax::StandingQuery;
use std::cell::RefCell;
use std::sync::Arc;

/// The IRI of a stream or a query that has a local name.
pub fn iri(name: &str) -> Iri {
    Heading::iri_of(name)
}

/// A report as a line of the `jsonl` format.
pub fn line(query: &StandingQuery, report: &Report) -> String {
    let mut printer =
        Printer::new(Format::Json(Terms::Sparql), vec![Heading::new(query)], Vec::new());
    printer.report(0, report).unwrap();
    String::from_utf8(printer.finish().unwrap()).unwrap()
}

/// All streams and graphs of a node.
pub fn offers(node: &Node) -> Vec<Description> {
    let offers = eywa_session::find(node, Selector::All, Duration::ZERO).unwrap();
    offers.into_iter().map(Arc::unwrap_or_clone).collect()
}

/// Describes the stream of a CONSTRUCT query's reports, given any other stream's description.
pub fn published(name: &str, other: &Description) -> Description {
    Description {
        iri: iri(name),
        labels: Default::default(),
        offering: Offering::Stream {
            pace: Pace::Data,
            clock: Time::START,
            split_by: Vec::new(),
            can_be_late: false,
        },
        tables: vec![Table::triples()],
        mapping: Mapping::identity(),
        ..other.clone()
    }
}

/// The description that a query gets which is registered at `time`.
pub fn registered_at(mut description: Description, time: Time) -> Arc<Description> {
    if let Offering::Stream { clock, .. } = &mut description.offering {
        *clock = time;
    }
    Arc::new(description)
}

/// Gives `hear` all rows in the log of one of a node's streams, and those that follow, with their
/// cells in the order of the first node file.
pub fn follow_log(
    node: &Node,
    name: &str,
    mut hear: impl FnMut(Logged) + Send + 'static,
) -> Box<dyn Subscription> {
    let stream = offers(node).into_iter().find(|offer| offer.iri == iri(name)).unwrap();
    let columns = ["id", "room", "v"].map(|name| stream.tables[0].column(name).unwrap());
    let work = StreamWork {
        stream: stream.iri,
        source: stream.source,
        outputs: vec![Select::of_columns([POSITION].into_iter().chain(columns)).into()],
        since: Time::START,
        from: Time::START,
        shape: None,
        history: false,
        resume: None,
        predecessor: None,
    };
    let sink = move |reply| {
        let Reply::Batch(batch) = reply else { return };
        let rows = batch.outputs.iter().flat_map(|(_, rows)| rows.iter());
        rows.for_each(|(time, due, cells)| hear(Logged { time, due, cells }));
    };
    let work = node.open(Request::Stream(work), Box::new(sink));
    work.credit(u32::MAX);
    work
}

/// Gives the reference evaluator these rows as its streams, and the graphs of a node.
pub struct Replay<'a> {
    pub streams: Vec<(Iri, Vec<Logged>)>,
    /// How far the streams' progress comes before they end.
    pub progress: Time,
    pub graphs: &'a Node,
}

impl Sources for Replay<'_> {
    fn open(&self, request: Request, replies: ReplySink) -> Box<dyn Subscription> {
        let Request::Stream(work) = &request else { return self.graphs.open(request, replies) };
        let (_, log) = self.streams.iter().find(|(iri, _)| *iri == work.stream).unwrap();
        // The oracle's tables have one more column, which no query reads. A table of triples has not.
        let width = work.outputs[0].width();
        let padded = |cells: &[Value]| {
            cells.iter().cloned().chain([Value::Null]).take(width).collect::<Vec<_>>()
        };
        let mut rows = TimedRows::new(width);
        log.iter().for_each(|row| rows.push(row.time, row.due, padded(&row.cells)));
        let batches = [(vec![(0, rows)], self.progress), (Vec::new(), Time::END)];
        let batches = batches.map(|(outputs, progress)| Batch {
            outputs,
            cursor: Cursor { progress, ..Cursor::default() },
            ..Batch::default()
        });
        Box::new(Playing(RefCell::new((batches.into_iter(), replies))))
    }
}

/// The batches that a request has yet to get.
struct Playing(RefCell<(std::array::IntoIter<Batch, 2>, ReplySink)>);

impl Subscription for Playing {
    fn credit(&self, count: u32) {
        let (batches, replies) = &mut *self.0.borrow_mut();
        batches.take(count as usize).map(Reply::Batch).for_each(replies);
    }

    fn wake_at(&self, _: Time) {}

    fn give_up(&self, _: Vec<usize>) {}
}
