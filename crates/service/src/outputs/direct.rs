//! The outputs of queries that no service runs. They are the service's own, on a store that lasts
//! only as long as the run.

use super::{OutputHandle, OutputInfo, Trust, deliver, open_all};
use crate::entry::RegistryEntry;
use crate::registration::Registration;
use crate::store::{Ledger, Position, ReportCommit, Standing, Store, has_content};
use crate::tasks;
use eywa_clock::block_on;
use eywa_format::Heading;
use eywa_model::{Diagnostic, Report, Result, Time};
use std::path::Path;
use std::sync::Arc;
use tokio::runtime::Runtime;

/// How much of each query's delivered reports is kept. An output may be 16 times as far behind.
const KEEP: u64 = 16 << 20;

pub struct DirectOutputs {
    store: Arc<Store>,
    queries: Vec<DirectQuery>,
    runtime: Option<Runtime>,
}

struct DirectQuery {
    entry: Arc<RegistryEntry>,
    position: Position,
    /// They are not committed yet.
    reports: Vec<Report>,
}

impl DirectOutputs {
    /// Gives each of some queries the outputs of `registration`. The store lies in `folder`.
    pub fn start(headings: &[Heading], registration: &Registration, folder: &Path) -> Result<Self> {
        let store = Arc::new(Store::open(&folder.join("outputs.db"), KEEP, None)?);
        let (runtime, mut queries) = (tasks::runtime(1)?, Vec::new());
        for heading in headings {
            let outputs = open_all(heading, registration, &Trust::Owner)?;
            let prepare = |ledger: &mut Ledger| {
                ledger.standing = registration.reports_changes().then(|| Standing::new(heading));
                let skips = outputs.iter().map(|output| registration.skips_history(&**output));
                ledger.deliveries = skips.map(|skips| ledger.new_delivery(skips)).collect();
            };
            let account = block_on(store.insert(&heading.iri, "", prepare))?;
            let position = account.ledger.borrow().position;
            let entry = Arc::new(RegistryEntry {
                account,
                heading: heading.clone(),
                registration: registration.clone(),
                health: Default::default(),
                outputs: outputs.iter().map(|output| OutputHandle::new(output.name())).collect(),
                offer: None,
            });
            for (position, output) in outputs.into_iter().enumerate() {
                runtime.spawn(deliver(store.clone(), entry.clone(), position, output));
            }
            queries.push(DirectQuery { entry, position, reports: Vec::new() });
        }
        Ok(Self { store, queries, runtime: Some(runtime) })
    }

    /// Takes a report of the query with this index among the headings.
    pub fn report(&mut self, query: usize, report: &Report) {
        if has_content(report) || !report.marks.is_empty() {
            self.queries[query].reports.push(report.clone());
        }
    }

    /// Says that no later report of a query is before this time, which is the end once it has ended.
    pub fn advance(&mut self, query: usize, progress: Time) {
        let position = &mut self.queries[query].position;
        match progress {
            Time::END => position.finished = true,
            _ => position.progress = Some(progress),
        }
    }

    /// Hands the outputs what has been reported.
    pub fn flush(&mut self) -> Result<()> {
        let mut commits = Vec::new();
        for DirectQuery { entry, position, reports } in &mut self.queries {
            if !reports.is_empty() || entry.account.ledger.borrow().ends_history_at(position) {
                let columns = entry.heading.columns.as_slice().into();
                commits.push((
                    entry.account.id,
                    ReportCommit::new(*position, columns, std::mem::take(reports)),
                ));
            }
        }
        if commits.is_empty() { Ok(()) } else { block_on(self.store.commit(&commits)) }
    }

    /// How many reports the slowest output has yet to deliver.
    pub fn pending(&self) -> u64 {
        let most = |DirectQuery { entry, .. }: &DirectQuery| {
            let ledger = entry.account.ledger.borrow();
            let unopened = ledger.deliveries.iter().any(|own| own.opening.is_some());
            ledger.deliveries.iter().map(|own| ledger.pending(own)).fold(unopened.into(), u64::max)
        };
        self.queries.iter().map(most).max().unwrap_or(0)
    }

    /// Ends the outputs. It fails unless they have delivered everything.
    pub fn finish(self) -> Result<()> {
        for DirectQuery { entry, .. } in &self.queries {
            for OutputInfo { target, pending, lost, set_aside, .. } in
                block_on(entry.info(&self.store))?.outputs
            {
                if let count @ 1.. = pending + lost + set_aside {
                    let name = &entry.heading.name;
                    return Err(Diagnostic::new(format!(
                        "{target} did not get {count} of the messages of {name}"
                    )));
                }
            }
        }
        Ok(())
    }
}

impl Drop for DirectOutputs {
    /// A receiver that does not answer must not hold up the end.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
