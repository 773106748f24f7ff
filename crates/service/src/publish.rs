//! A query's reports as a stream under the query's IRI.
//!
//! Each result is a row, and a CONSTRUCT query's rows are mapped to their triples, so that another
//! query can read them. The first row of each report also holds the whole report, with its number
//! and marks, for those who watch.

use crate::entry::Entry;
use crate::store::{Readership, Store};
use crate::tasks::blocking;
use eywa_format::{Heading, Line};
use eywa_model::{
    Column, Description, Diagnostic, Expr, Labels, Mapping, Output, Result, Results, Rows, Select,
    StreamWork, Table, Time, Type, Value,
};
use eywa_source::{NewStream, Node, Publisher, Timing};
use std::sync::Arc;
use std::time::Duration;

/// No SPARQL variable can have this name.
const REPORT: &str = "eywa-report";
/// Every published stream has this label, whose value says what its query reports.
const LABEL: &str = "reports";
const CHANGES: &str = "changes";

/// The reports that a service publishes, as a client finds them.
pub struct Published {
    pub heading: Heading,
    /// Whether the query reports what goes, too.
    pub changes: bool,
    /// Gives one row for each report, whose one cell is a line of the `jsonl` format.
    pub work: StreamWork,
}

impl Published {
    /// Asks for the reports that were published at `since` or later.
    pub fn new(description: &Description, since: Time) -> Result<Self> {
        let Description { iri, source, labels, tables, mapping, .. } = description;
        let found = tables.first().and_then(|table| {
            Some((table, table.columns.iter().rposition(|column| column.name == REPORT)?))
        });
        let (table, report) = found.ok_or_else(|| {
            Diagnostic::new(format!("<{iri}> is not the output of a registered query"))
                .help("`eywa streams --example IRI` gives a query that reads any stream")
        })?;
        let columns =
            table.columns[..report].iter().skip(1).map(|column| column.name.clone()).collect();
        let (triples, prefixes) = (!mapping.triples.is_empty(), mapping.prefixes.clone());
        let changes = labels.get(LABEL).is_some_and(|reports| reports == CHANGES);
        let heading = Heading { columns, triples, prefixes, ..Heading::default() };
        let line = Expr::Column(report);
        let select = Select { filter: vec![line.clone().bound()], columns: vec![line] };
        let outputs = vec![Output::from(select)];
        let (stream, source, from) = (iri.clone(), *source, Time::START);
        let work =
            StreamWork { stream, source, outputs, since, from, history: false, resume: None };
        Ok(Self { heading: heading.named(iri), changes, work })
    }
}

pub(crate) fn offer(node: &Node, heading: &Heading, changes: bool) -> Result<Publisher> {
    let columns = heading.columns.iter().map(|name| Column::new(name, Type::Any));
    let mapping = if heading.triples { Mapping::identity() } else { Mapping::default() };
    node.publish(NewStream {
        iri: heading.iri.clone(),
        labels: Labels::from([(LABEL.into(), if changes { CHANGES } else { "results" }.into())]),
        split_by: Vec::new(),
        table: Table::new("results", columns.chain([Column::new(REPORT, Type::String)])),
        mapping: Mapping { prefixes: heading.prefixes.clone(), ..mapping },
        timing: Timing::Told,
    })
}

/// Publishes the query's reports and progress until it is dropped, and then withdraws the stream.
pub(crate) async fn follow(store: Arc<Store>, entry: Arc<Entry>, mut publisher: Publisher) {
    let mut stored = entry.stored.subscribe();
    let checkpoint = publisher.checkpoint().and_then(|bytes| bytes.try_into().ok());
    let mut after = checkpoint.map_or(0, u64::from_be_bytes);
    loop {
        let Some(position) = *stored.borrow_and_update() else { break };
        let step = async {
            if after < position.last_number {
                let reports = store.reports(entry.id, after, Readership::Watchers).await?;
                if reports.is_empty() {
                    after = position.last_number;
                }
                for (number, line) in reports {
                    let (time, rows) = rows(&entry.heading.columns, &line)?;
                    publisher.push(Some(time), rows)?;
                    after = number;
                }
            }
            let progress = if position.finished { Some(Time::END) } else { position.progress };
            if let Some(progress) = progress.filter(|_| after >= position.last_number) {
                publisher.progress(progress);
            }
            blocking(|| publisher.commit(Some(&after.to_be_bytes())))
        };
        match step.await {
            Ok(()) if after < position.last_number => {}
            Ok(()) => drop(stored.changed().await),
            Err(error) => {
                tracing::error!("{}: cannot publish: {error}", entry.heading.name);
                tokio::time::sleep(Duration::from_secs(5)).await;
            }
        }
    }
    publisher.discard();
}

fn rows(columns: &[String], line: &str) -> Result<(Time, Rows)> {
    let report = Line::parse(line)?.into_report(columns)?;
    let (mut rows, mut line) = (Rows::new(columns.len() + 2), Some(Value::string(line)));
    let mut add = |cells: &[Value]| {
        let cells = (0..columns.len()).map(|index| cells.get(index).cloned().into());
        rows.push(std::iter::once(Value::Null).chain(cells).chain([line.take().into()]));
    };
    match &report.results {
        Results::Boolean(answer) => add(&[(*answer).into()]),
        results if results.is_empty() => add(&[]),
        Results::Solutions(results) | Results::Triples(results) => results.iter().for_each(add),
    }
    Ok((report.time, rows))
}
