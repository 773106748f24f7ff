//! A registered query, as the runner, the readers and the outputs share it.

use crate::registration::{Encoding, Health, OutputInfo, QueryInfo, Registration};
use crate::store::{Position, Store};
use eywa_format::{Heading, Line};
use eywa_model::{Result, Time};
use std::sync::Arc;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinHandle;

pub(crate) struct Entry {
    pub id: i64,
    pub heading: Heading,
    pub registration: Registration,
    pub since: Time,
    /// Every report up to here is in the store. `None` once the query is dropped.
    pub stored: watch::Sender<Option<Position>>,
    pub health: watch::Sender<Health>,
    pub outputs: Vec<watch::Sender<OutputInfo>>,
    /// Publishes the reports, and ends once the dropped query's stream is withdrawn.
    pub publishing: Mutex<Option<JoinHandle<()>>>,
}

/// Reads a query's reports in order, and waits for more.
pub(crate) struct Reader {
    store: Arc<Store>,
    entry: Arc<Entry>,
    stored: watch::Receiver<Option<Position>>,
    encoding: Encoding,
    /// The number of the latest report that has been read.
    after: u64,
}

impl Entry {
    pub fn last_number(&self) -> u64 {
        self.stored.borrow().map_or(0, |position| position.last_number)
    }

    pub fn is_dropped(&self) -> bool {
        self.stored.borrow().is_none()
    }

    pub fn info(&self) -> QueryInfo {
        QueryInfo {
            name: self.heading.name.clone(),
            iri: self.heading.iri.to_string(),
            query: self.registration.query.clone(),
            columns: self.heading.columns.clone(),
            triples: self.heading.triples,
            changes: self.registration.changes,
            prefixes: self.heading.prefixes.clone(),
            registered: self.since.to_string(),
            last_report: self.last_number(),
            health: self.health.borrow().clone(),
            outputs: self.outputs.iter().map(|output| output.borrow().clone()).collect(),
        }
    }
}

impl Reader {
    pub fn new(store: Arc<Store>, entry: Arc<Entry>, after: u64, encoding: Encoding) -> Self {
        Self { store, stored: entry.stored.subscribe(), entry, encoding, after }
    }

    /// The next few reports with their numbers. `None` once the query has finished or is dropped.
    pub async fn next(&mut self) -> Result<Option<Vec<(u64, String)>>> {
        loop {
            let after = self.after;
            let is_news = |at: Position| at.last_number > after || at.finished;
            let stored = self.stored.wait_for(|stored| stored.is_none_or(is_news)).await;
            let last = stored.ok().and_then(|stored| *stored).map_or(0, |at| at.last_number);
            if last <= after {
                return Ok(None);
            }
            let mut reports = self.store.reports(self.entry.id, after).await?;
            if self.encoding != Encoding::Jsonl {
                let Heading { name, columns, .. } = &self.entry.heading;
                for (number, line) in &mut reports {
                    let report = Line::parse(line)?.into_report(columns)?;
                    *line = self.encoding.terms().numbered(columns, name, *number, &report);
                }
            }
            self.after = reports.last().map_or(last, |(number, _)| *number);
            if !reports.is_empty() {
                return Ok(Some(reports));
            }
        }
    }
}
