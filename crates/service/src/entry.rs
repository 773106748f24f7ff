//! A registered query, as the runner, the readers and the outputs share it.

use crate::outputs::OutputHandle;
use crate::registration::{Encoding, Health, QueryInfo, Registration};
use crate::store::{Position, Readership, Store};
use eywa_format::{Heading, Line};
use eywa_model::{Result, Time};
use std::sync::Arc;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinHandle;

pub(crate) struct Entry {
    pub id: i64,
    pub heading: Heading,
    pub registration: Registration,
    /// Every report up to here is in the store. `None` once the query is dropped.
    pub stored: watch::Sender<Option<Position>>,
    pub health: watch::Sender<Health>,
    pub outputs: Vec<OutputHandle>,
    /// Publishes the reports, and ends once the dropped query's stream is withdrawn.
    pub publishing: Mutex<Option<JoinHandle<Option<()>>>>,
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

    /// Waits until the query is dropped.
    pub async fn dropped(&self) {
        self.stored.subscribe().wait_for(Option::is_none).await.ok();
    }

    /// Writes stored reports in another encoding.
    pub fn encode(
        &self,
        mut reports: Vec<(u64, String)>,
        encoding: Encoding,
    ) -> Result<Vec<(u64, String)>> {
        if encoding != Encoding::Jsonl {
            let Heading { name, columns, .. } = &self.heading;
            for (number, line) in &mut reports {
                let report = Line::parse(line)?.into_report(columns)?;
                *line = encoding.terms().numbered(columns, name, *number, &report);
            }
        }
        Ok(reports)
    }

    pub async fn info(&self, store: &Store) -> Result<QueryInfo> {
        let position = self.stored.borrow().unwrap_or_default();
        // The lag is worked out here, so that it grows even while the runner is held up.
        let progress = position.progress.filter(|_| !position.finished);
        let lag_seconds = progress.map(|at| (Time::now() - at).to_std().as_secs_f64());
        let deliveries =
            if self.outputs.is_empty() { Vec::new() } else { store.deliveries(self.id).await? };
        let outputs = self.outputs.iter().zip(deliveries);
        Ok(QueryInfo {
            name: self.heading.name.clone(),
            iri: self.heading.iri.to_string(),
            query: self.registration.query.clone(),
            columns: self.heading.columns.clone(),
            triples: self.heading.triples,
            changes: self.registration.changes,
            prefixes: self.heading.prefixes.clone(),
            registered: position.since.to_string(),
            last_report: position.last_number,
            health: Health { lag_seconds, ..self.health.borrow().clone() },
            outputs: outputs.map(|(output, delivery)| output.info(delivery)).collect(),
        })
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
            let reports = self.store.reports(self.entry.id, after, Readership::Watchers).await?;
            self.after = reports.last().map_or(last, |(number, _)| *number);
            if !reports.is_empty() {
                return self.entry.encode(reports, self.encoding).map(Some);
            }
        }
    }
}
