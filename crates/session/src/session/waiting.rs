//! A query that has waited a minute for a stream says so in a report, so that a watchdog is never mute.

use super::Session;
use crate::launch::{Phase, RegisteredQuery};
use crate::options::Event;
use crate::run::EventSink;
use eywa_model::{Iri, Marks, Report, Selector};
use foldhash::HashMap;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);
/// How often the waiting queries are looked at.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

impl Session {
    /// The streams and graphs that a query names, and that nobody offers.
    pub(super) fn unoffered(&self, query: &RegisteredQuery) -> Vec<Iri> {
        let needs = query.lookup.needs.iter().filter(|_| matches!(query.phase, Phase::Finding));
        let is_unoffered = |need: &&Selector| {
            self.directory
                .get(need)
                .is_some_and(|find| find.is_answered() && find.offers.is_empty())
        };
        let iri =
            |need: &Selector| if let Selector::Iri(iri) = need { Some(iri.clone()) } else { None };
        needs.filter(is_unoffered).filter_map(iri).collect()
    }

    pub(super) fn report_long_waits(&mut self, emit: &mut EventSink<'_>) {
        let is_calm = || {
            self.pending.is_empty()
                && self.runs.iter().all(|run| run.out_of_reach().next().is_none())
        };
        if self.wait_check.map_or_else(is_calm, |next| next > eywa_clock::instant()) {
            return;
        }
        let mut waits = HashMap::default();
        for run in self.runs.iter().filter(|run| run.awaited().next().is_some()) {
            let wait = (run.awaited().cloned().collect::<Vec<_>>(), run.reported());
            waits.extend(run.queries.iter().map(|id| (*id, wait.clone())));
        }
        for (id, query) in self.pending.iter().filter_map(|id| Some((*id, self.queries.get(id)?))) {
            waits.insert(id, (self.unoffered(query), None));
        }
        let now = eywa_clock::instant();
        self.wait_check = (!waits.is_empty() || !is_calm()).then(|| now + CHECK_INTERVAL);
        for (id, query) in &mut self.queries {
            let Some((waiting, frontier)) =
                waits.remove(id).filter(|(streams, _)| !streams.is_empty())
            else {
                query.waiting = None;
                continue;
            };
            let (since, is_told) = query.waiting.get_or_insert((now, false));
            if now - *since >= PATIENCE && !std::mem::replace(is_told, true) {
                // No later report has an earlier time, though a correction comes just before the
                // next instant. Of history that has not begun, nothing is known.
                let before = eywa_model::Duration((query.handover.turns == 0).into());
                let reached = query.handover.reported.max(frontier).map(|next| next - before);
                let time = reached.or(query.handover.since).unwrap_or_default();
                let marks = Marks { waiting, ..Marks::default() };
                emit(*id, Event::Report(&Report::of_marks(time, marks)));
            }
        }
    }
}
