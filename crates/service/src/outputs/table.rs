//! Keeps a query's results in a table of PostgreSQL or SQLite.
//!
//! The table's rows and the number of their last report change in one transaction of that
//! database. So a report that comes twice is applied once.

use super::{DeliveryFailure, Opened, OutputLink, OutputMessage, SendFuture, Setup, on_thread};
use crate::store::NumberedReport;
use eywa_format::{Line, Terms, result_rows};
use eywa_model::{Result, Time, Value};
use eywa_sql::{ResultTable, TableEdit, TableEdits, WriteFailure};
use percent_encoding::percent_decode_str;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// A transaction has a connection of its own, so a few reports wait this long after the last.
const GATHER: Duration = Duration::from_millis(250);
const FEW: usize = 100;

struct TableOutput {
    table: Arc<ResultTable>,
    /// The folder of an SQLite file, which is made if need be.
    folder: Option<PathBuf>,
    query: String,
    columns: Arc<[String]>,
    /// The table has the present results, and not those of each report.
    changes: bool,
    identity: u64,
    next_transaction: Option<Instant>,
}

pub(super) fn open(setup: &Setup<'_>) -> Opened {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (place, parameters) = setup.url.split_once('?').unwrap_or((&setup.url, ""));
    let (names, others): (Vec<_>, Vec<_>) = (parameters.split('&').filter(|pair| !pair.is_empty()))
        .partition(|pair| pair.starts_with("table="));
    let name =
        names.last().map_or_else(|| setup.short_name(), |pair| decode(&pair["table=".len()..]));
    let (mut url, mut password, mut folder) = (format!("{place}?{}", others.join("&")), None, None);
    if let Some(file) = place.strip_prefix("sqlite:") {
        let path = setup.trust.locate(&decode(file))?;
        (url, folder) = (format!("sqlite:{}", path.display()), path.parent().map(PathBuf::from));
        if !others.is_empty() {
            return Err("its only parameter is `table`".to_owned());
        }
    } else if let Some((scheme, rest)) = setup.url.split_once("://")
        && let Some((login, _)) = rest.split('/').next().and_then(|own| own.rsplit_once('@'))
        && let Some((user, secret)) = login.split_once(':')
    {
        url = format!("{scheme}://{user}{}", &url[scheme.len() + "://".len() + login.len()..]);
        password = Some(decode(secret));
    }
    let (query, columns) = (setup.heading.name.clone(), setup.heading.columns.as_slice());
    let table = ResultTable::new(&url, password.as_deref(), &name, &query, columns);
    Ok(Box::new(TableOutput {
        table: Arc::new(table.map_err(crate::status::in_one_line)?),
        folder,
        query,
        columns: columns.into(),
        changes: setup.registration.reports_changes(),
        identity: 0,
        next_transaction: None,
    }))
}

impl OutputLink for TableOutput {
    fn name(&self) -> String {
        self.table.to_string()
    }

    fn takes_history(&self) -> bool {
        true
    }

    fn begin(&mut self, identity: u64) {
        self.identity = identity;
    }

    /// A report with no results is sent too if it is the first, since it clears the table.
    fn messages(&mut self, report: &NumberedReport) -> Vec<OutputMessage> {
        let (number, body) = (report.tally.reports, report.to_json(&self.query, Terms::Sparql));
        vec![OutputMessage { number, body, ..OutputMessage::default() }]
    }

    fn send<'a>(&'a mut self, messages: &'a [OutputMessage]) -> SendFuture<'a> {
        Box::pin(async move {
            if let Some(due) = self.next_transaction.filter(|_| messages.len() < FEW) {
                tokio::time::sleep_until(due).await;
            }
            let (table, folder, columns) =
                (self.table.clone(), self.folder.clone(), self.columns.clone());
            let (identity, changes, owned) = (self.identity, self.changes, messages.to_vec());
            let written = on_thread(move || {
                folder
                    .as_deref()
                    .map_or(Ok(()), std::fs::create_dir_all)
                    .map_err(DeliveryFailure::retry)?;
                let reports = owned.iter().map(|message| edits(message, &columns));
                let reports = reports.collect::<Result<Vec<_>>>();
                let reports = reports.map_err(|why| DeliveryFailure::Refused(why.message))?;
                table.write(identity, changes, &reports).map_err(|failure| match failure {
                    WriteFailure::Passing(why) => {
                        DeliveryFailure::retry(crate::status::in_one_line(why))
                    }
                    WriteFailure::Unfit(why) => DeliveryFailure::Refused(why.message),
                })
            });
            let written = written.await.map_err(|failure| failure.among(messages.len()));
            self.next_transaction = written.is_ok().then(|| Instant::now() + GATHER);
            written.map(|()| messages.len())
        })
    }
}

/// What a report does to the table. It may be of a query that had other variables.
fn edits(message: &OutputMessage, own: &[String]) -> Result<TableEdits> {
    let line = Line::parse(&message.body)?;
    let mut columns = own.to_vec();
    columns.extend(line.variables().into_iter().filter(|name| !own.contains(name)));
    let report = line.into_report(&columns)?;
    let insert = |time: Time| move |row: &[Value]| TableEdit::Insert(time, row.to_vec());
    let mut edits = Vec::new();
    for correction in &report.corrections {
        edits.push(TableEdit::Clear(correction.time));
        edits.extend(result_rows(&correction.results).map(insert(correction.time)));
    }
    edits.extend(
        report.removed.iter().flat_map(result_rows).map(|row| TableEdit::Remove(row.to_vec())),
    );
    edits.extend(result_rows(&report.results).map(insert(report.time)));
    Ok(TableEdits { number: (!message.is_resent).then_some(message.number), columns, edits })
}
