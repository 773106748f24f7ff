//! What running queries do when the world changes under them.
//!
//! A static answer that changes is just another input. Where the plan itself has to change, the
//! query is handed over.

use super::{Session, launchpad};
use crate::corrections::GraphChange;
use crate::launch::{Launchpad, Phase, RegistrationTime, start_runs};
use crate::options::Event;
use crate::run::{ClockRewind, EventSink, Feed, Run};
use eywa_engine::QueryId;
use eywa_model::{Changes, Diagnostic, Pace, Plan};

impl Session {
    pub(super) fn change_answer(
        &mut self,
        leaf: &Plan,
        changes: &Changes,
        emit: &mut EventSink<'_>,
    ) {
        let (now, change) = (eywa_clock::instant(), Some((leaf, changes)));
        let (mut moment, mut starting) = (RegistrationTime::new(now), Vec::new());
        for id in self.users(leaf) {
            if self.queries.get(&id).is_some_and(|query| query.ontology.leaves.contains(leaf)) {
                self.take_out(id, emit);
                self.queries.entry(id).and_modify(|query| {
                    query.phase = Phase::Reasoning;
                    query.handover.close_past();
                });
                self.pending.insert(id);
                self.busy = true;
                continue;
            }
            if let Some(query) = self.queries.get_mut(&id).filter(|_| self.pending.contains(&id)) {
                query.handover.close_past();
            }
            // Keys that the change adds must pass the sources' filters too.
            let Some(query) =
                self.queries.get(&id).filter(|query| matches!(query.phase, Phase::Running))
            else {
                continue;
            };
            let Some((plan, Ok(compiled))) =
                query.keyed_plan.as_ref().map(|plan| (plan, query.compile()))
            else {
                continue;
            };
            if compiled.split(&|plan| self.answers.rows(plan, change)).plan != *plan {
                self.take_out(id, emit);
                let query = self.queries.get_mut(&id);
                starting.extend(query.map(|query| {
                    query.enter(id, &compiled, &mut moment, &self.answers, change, emit)
                }));
            }
        }
        self.runs.extend(start_runs(starting, launchpad!(self)));
        let users = self.users(leaf);
        for run in self
            .runs
            .iter_mut()
            .filter(|run| run.queries.iter().any(|id| users.binary_search(id).is_ok()))
        {
            let time = run.present(&self.works, now);
            run.change_answer(GraphChange { leaf: leaf.clone(), time, changes: changes.clone() });
        }
        self.answers.apply(leaf, changes);
    }

    /// Ends a query whose work has failed. But a source that has edited a live stream's columns stops
    /// the work on it, and the new offer may be lost or still on its way.
    pub(super) fn fail_unless_edited(
        &mut self,
        id: QueryId,
        run: &Run,
        why: &Diagnostic,
        emit: &mut EventSink<'_>,
    ) {
        let is_live = |feed: &Feed| matches!(feed.pace, Pace::Clocked | Pace::Data);
        match self.queries.get_mut(&id).filter(|_| run.feeds.iter().any(is_live)) {
            Some(query) => query.phase = Phase::Failing(why.clone(), eywa_clock::instant()),
            None => return self.fail(id, why.clone(), emit),
        }
        self.pending.insert(id);
        self.busy = true;
    }

    /// Asks less of a source that has refused a run's work: first only this query's, and then that
    /// with its windows on the client.
    pub(super) fn retry_with_less(
        &mut self,
        id: QueryId,
        run: &Run,
        why: &Diagnostic,
        emit: &mut EventSink<'_>,
    ) {
        let Some(query) = self.queries.get_mut(&id) else { return };
        if run.queries.len() > 1 {
            query.handover.alone = true;
        } else if run.feeds.iter().any(|feed| feed.fills(|leaf| leaf.op().is_windowed_at_source()))
        {
            query.handover.without_stages = true;
            let notice = format!("trying again with the windows on the client: {}", why.message);
            emit(id, Event::Notice(notice));
        } else {
            return self.fail_unless_edited(id, run, why, emit);
        }
        query.handover.is_apart = true;
        self.relaunch(id, emit);
    }

    /// Starts a query's time anew, after its run has followed a wrong clock.
    pub(super) fn rewind(&mut self, id: QueryId, rewind: &ClockRewind, emit: &mut EventSink<'_>) {
        let Some(query) = self.queries.get_mut(&id) else { return };
        let (at, since) = query.rewind(rewind);
        emit(id, Event::Notice(format!("a wrong clock has come back, so it goes on from {at}")));
        emit(id, Event::Rewound { at, since });
        self.relaunch(id, emit);
    }

    /// Compiles a query that has left its run anew, and sends it through its phases again.
    pub(super) fn relaunch(&mut self, id: QueryId, emit: &mut EventSink<'_>) {
        let Some(query) = self.queries.get_mut(&id) else { return };
        match query.compile() {
            Ok(compiled) => {
                query.phase = Phase::Loading(compiled.into());
                self.pending.insert(id);
                self.busy = true;
            }
            Err(why) => self.fail(id, why, emit),
        }
    }
}
