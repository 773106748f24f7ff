//! A query's present results.

use super::{Registry, RegistryRefusal};
use crate::entry::RegistryEntry;
use crate::runner::{Present, RunnerCommand};
use crate::status::{Health, State};
use crate::store::ReportCursor;
use eywa_model::{Diagnostic, Marks, Report, Results};
use std::time::Duration;

/// How long a query may take to work out its present results.
const PATIENCE: Duration = Duration::from_secs(10);

impl Registry {
    /// For a query that reports changes they are the sum of its reports. Any other is asked for
    /// them, and one over files, which cannot tell, gives its last results.
    pub async fn present(&self, entry: &RegistryEntry) -> Result<Present, RegistryRefusal> {
        let (number, time, standing) = {
            let ledger = entry.account.ledger.borrow();
            let time = ledger.position.progress.unwrap_or(ledger.position.registered);
            (ledger.tally.reports, time, ledger.standing.as_ref().map(|sum| sum.report(time)))
        };
        if let Some(standing) = standing {
            return Ok((number, standing));
        }
        let unknown = |why: &str| {
            let message =
                format!("the present results of `{}` are not known: {why}", entry.heading.name);
            RegistryRefusal::Broken(Diagnostic::new(message).help("`eywa list` says more"))
        };
        let asked = self.runner.ask(|asker| RunnerCommand::Present(entry.account.id, asker));
        let answer = tokio::time::timeout(PATIENCE, asked).await;
        if let Some(present) = answer.map_err(|_| unknown("it does not keep up"))? {
            return Ok(present);
        }
        if let Some(why) = hindrance(&entry.health.borrow()) {
            return Err(unknown(why));
        }
        if entry.registration.reports_changes() {
            return Err(unknown("its first reports are no longer kept"));
        }
        let number = entry.account.last_number();
        let (store, account) = (self.store.clone(), entry.account.clone());
        let mut cursor =
            ReportCursor::new(store, account, |at| at.reports, number.saturating_sub(1));
        let page = cursor.next().await.map_err(RegistryRefusal::Broken)?;
        let last = page.into_iter().rfind(|last| {
            last.report.results != Results::NONE && *last.columns == entry.heading.columns
        });
        Ok(match last {
            Some(last) => (last.tally.reports, Report { corrections: Vec::new(), ..last.report }),
            None => {
                let results = entry.heading.no_results();
                (number, Report { results, ..Report::of_marks(time, Marks::default()) })
            }
        })
    }
}

fn hindrance(health: &Health) -> Option<&'static str> {
    match health.state {
        State::Starting => Some("it has not started yet"),
        State::Failed => Some("it has failed"),
        _ if !health.waiting_for.is_empty() => Some("it waits for a source or a worker"),
        _ if health.filling => Some("its windows are filling"),
        State::Running | State::Finished => None,
    }
}
