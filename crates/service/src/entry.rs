//! A registered query, as the runner, the API and the outputs share it. A replacement makes a new
//! entry for the same account.

use crate::outputs::{OutputHandle, OutputInfo};
use crate::registration::Registration;
use crate::status::{Health, QueryInfo};
use crate::store::{Account, OutputId, Store};
use eywa_format::Heading;
use eywa_model::{Result, Time};
use eywa_source::StoredOffer;
use std::sync::Arc;
use tokio::sync::watch;

pub(crate) struct RegistryEntry {
    pub account: Arc<Account>,
    pub heading: Heading,
    pub registration: Registration,
    pub health: watch::Sender<Health>,
    pub outputs: Vec<OutputHandle>,
    /// Its reports as a stream. A stored query that cannot be made ready has none.
    pub offer: Option<Arc<StoredOffer>>,
}

impl RegistryEntry {
    pub async fn info(&self, store: &Store) -> Result<QueryInfo> {
        let mut outputs = Vec::new();
        let given = self.outputs.iter().zip(self.registration.outputs());
        for (position, (output, destination)) in given.enumerate() {
            let refusals = store.refusals(OutputId { query: self.account.id, position }).await?;
            let info = output.info(&self.account.ledger.borrow(), position, refusals);
            outputs.push(OutputInfo { settings: destination.into(), ..info });
        }
        let position = self.account.ledger.borrow().position;
        // The lag is worked out here, so that it grows even while the query is held up.
        let progress = position.progress.filter(|_| !position.finished);
        let lag_seconds = progress.map(|at| (Time::now() - at).to_std().as_secs_f64());
        Ok(QueryInfo {
            name: self.heading.name.clone(),
            iri: self.heading.iri.to_string(),
            query: self.registration.query.clone(),
            columns: self.heading.columns.clone(),
            group_by: self.heading.group_by.clone(),
            triples: self.heading.triples,
            changes: self.registration.reports_changes(),
            options: self.registration.shown(),
            prefixes: self.heading.prefixes.clone(),
            registered: position.registered.to_string(),
            last_report: self.account.last_number(),
            health: Health { lag_seconds, ..self.health.borrow().clone() },
            outputs,
        })
    }

    /// Tells those who read the query's stream that it has new reports or new progress.
    pub fn nudge_readers(&self) {
        self.offer.iter().for_each(|offer| offer.nudge());
    }
}
