//! A query's reports as a stream under the query's IRI.
//!
//! Each result is a row, and a CONSTRUCT query's rows are mapped to their triples, so that another
//! query can read them. The first row of each report also holds the whole report, with its number
//! and marks, for those who watch. The stream has no spool: its readers are cursors on the log.

use crate::registration::Registration;
use crate::store::{Account, NumberedReport, ReportCursor, ReportsEnd, Store, is_element};
use eywa_format::{Heading, Terms, result_rows};
use eywa_model::{Column, Description, Diagnostic, Expr, Labels, Mapping, Offering, Output};
use eywa_model::{Result, Results, Rows, Select, StreamWork, Table, Time, Type, Value};
use eywa_source::{Element, Node, StoredDescription, StoredEnd, StoredOffer, StoredStream};
use std::sync::Arc;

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
    /// Whether its reports may have corrections.
    pub may_correct: bool,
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
        let may_correct =
            matches!(description.offering, Offering::Stream { can_be_late: true, .. });
        let line = Expr::Column(report);
        let select = Select { filter: vec![line.clone().bound()], columns: vec![line] };
        let outputs = vec![Output::from(select)];
        let (stream, source, from) = (iri.clone(), *source, Time::START);
        let work = StreamWork {
            stream,
            source,
            outputs,
            shape: description.shape(),
            since,
            from,
            history: false,
            resume: None,
            predecessor: None,
        };
        Ok(Self { heading: heading.named(iri), changes, may_correct, work })
    }
}

/// A query's reports, as a node reads them. An element's position is its place among all that the
/// query has made, from 1.
#[derive(Clone)]
struct ReportStream {
    store: Arc<Store>,
    account: Arc<Account>,
    name: String,
    history: Option<Time>,
    columns: Vec<String>,
}

pub(crate) fn describe(heading: &Heading, registration: &Registration) -> StoredDescription {
    let changes = registration.reports_changes();
    let columns = heading.columns.iter().map(|name| Column::new(name, Type::Any));
    let mapping = if heading.triples { Mapping::identity() } else { Mapping::default() };
    StoredDescription {
        iri: heading.iri.clone(),
        labels: Labels::from([(LABEL.into(), if changes { CHANGES } else { "results" }.into())]),
        table: Table::new("results", columns.chain([Column::new(REPORT, Type::String)])),
        mapping: Mapping { prefixes: heading.prefixes.clone(), ..mapping },
        can_be_late: registration.may_correct(),
    }
}

pub(crate) fn offer(
    node: &Node,
    store: &Arc<Store>,
    account: &Arc<Account>,
    heading: &Heading,
    registration: &Registration,
) -> Result<StoredOffer> {
    let (name, columns) = (heading.name.clone(), heading.columns.clone());
    let history = registration.options().ok().and_then(|options| options.history);
    let stream =
        ReportStream { history, store: store.clone(), account: account.clone(), name, columns };
    node.offer_stored(describe(heading, registration), Box::new(stream))
}

impl StoredStream for ReportStream {
    fn identity(&self) -> u64 {
        self.store.identity.wrapping_add_signed(self.account.id)
    }

    fn end(&self) -> StoredEnd {
        let ledger = self.account.ledger.borrow();
        let position = ledger.position;
        let progress = if position.finished { Some(Time::END) } else { position.progress };
        let progress = progress.unwrap_or(Time::START);
        // A query over files or history reports on the time before its registration.
        let first = ledger.first_report.unwrap_or(progress);
        let begun = self.history.unwrap_or(position.registered).min(first);
        let rewound = position.rewound.map(|(time, elements)| (time, elements + 1));
        StoredEnd { begun, next: ledger.tally.elements + 1, progress, rewound }
    }

    fn last_noted(&self) -> Time {
        self.store.last_noted
    }

    fn find(&self, since: Time, from: Time) -> (u64, Option<Time>) {
        let ledger = self.account.ledger.borrow();
        let given_up = ledger.position.rewound.map_or(0, |(_, elements)| elements);
        let is_needless = |reach: &ReportsEnd| {
            reach.tally.elements <= given_up || reach.stored_at < since || reach.time < from
        };
        let passed = ledger.reach_where(is_needless);
        (
            passed.tally.elements.max(given_up) + 1,
            (!is_needless(&passed)).then_some(passed.time.next()),
        )
    }

    fn recent(&self) -> u64 {
        self.account.ledger.borrow().before_last(self.store.keep / 2).elements
    }

    fn read(&self, position: u64) -> Box<dyn FnMut() -> Result<Vec<Element>>> {
        let (stream, passed) = (self.clone(), position.saturating_sub(1));
        let mut cursor =
            ReportCursor::new(self.store.clone(), self.account.clone(), |at| at.elements, passed);
        Box::new(move || Ok(cursor.read()?.iter().flat_map(|next| stream.elements(next)).collect()))
    }
}

impl ReportStream {
    /// One for each correction, and then the report's own.
    fn elements(&self, numbered: &NumberedReport) -> Vec<Element> {
        let NumberedReport { tally, stored_at, columns, report } = numbered;
        // A query that was replaced may have had other columns.
        let places: Vec<_> =
            self.columns.iter().map(|name| columns.iter().position(|own| own == name)).collect();
        let mut line = Some(Value::string(&numbered.to_json(&self.name, Terms::Sparql)));
        let corrections = report.corrections.iter().map(|own| (own.time, &own.results, true));
        let own = is_element(report).then_some((report.time, &report.results, false));
        let all: Vec<(Time, &Results, bool)> = corrections.chain(own).collect();
        let first = tally.elements + 1 - all.len() as u64;
        let element = |(position, (time, results, replaces)): (u64, (Time, &Results, bool))| {
            let mut rows = Rows::with_capacity(places.len() + 2, results.len().max(1));
            for row in result_rows(results).chain(results.is_empty().then_some(&[][..])) {
                let cells =
                    places.iter().map(|place| place.and_then(|at| row.get(at)).cloned().into());
                let position = Value::Int(position.cast_signed());
                rows.push(std::iter::once(position).chain(cells).chain([line.take().into()]));
            }
            Element { position, time, due: report.time, arrived: *stored_at, replaces, rows }
        };
        (first..).zip(all).map(element).collect()
    }
}
