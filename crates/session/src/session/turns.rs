//! Gives the runs their turns, and deals with the queries that one of them could not go on with.

use super::Session;
use crate::options::Event;
use crate::run::{EventSink, Halt, Run, RunContext, RunEnd};
use crate::subscription::{SubscriptionId, WorkFailure};
use eywa_engine::{MAX_COPIES, QueryId, Setback};
use eywa_model::{Diagnostic, Pace, Time};
use std::time::Duration;

/// After this long, the runs that have not had their turn wait for the next, so that new rows are read.
const TURN: Duration = Duration::from_millis(10);

impl Session {
    pub(super) fn advance(&mut self, emit: &mut EventSink<'_>) {
        let began = eywa_clock::instant();
        let due = |(index, run): (usize, &Run)| {
            run.is_due(&self.works, began).then_some((run.turn_at, index))
        };
        let mut due: Vec<_> = self.runs.iter().enumerate().filter_map(due).collect();
        if due.is_empty() {
            return;
        }
        due.sort_unstable();
        let mut context = RunContext {
            has_neighbours: self.queries.len() > 1 && self.works.has_live(),
            correctors: self
                .runs
                .iter()
                .filter(|run| run.corrector.as_ref().is_some_and(|own| own.is_active(began)))
                .count(),
            works: &mut self.works,
            answers: &self.answers,
            waker: &self.waker,
            keepers: self.keepers.as_ref().map(|(keepers, _)| keepers),
            correcting: &self.correcting,
            wants_review: false,
        };
        let (mut cpu, mut now, mut troubled) = (eywa_clock::cpu_time(), began, Vec::new());
        for (_, index) in due.into_iter() {
            if now - began >= TURN {
                break;
            }
            let run = &mut self.runs[index];
            let end = run.advance(cpu, &mut context, emit);
            let (cpu_before, before) = (cpu, now);
            (cpu, now) = (eywa_clock::cpu_time(), eywa_clock::instant());
            run.charge(cpu.saturating_sub(cpu_before));
            run.turn_at = now + (now - before);
            troubled.extend((end.is_some() || !run.stopped.is_empty()).then_some((index, end)));
        }
        if context.wants_review {
            self.schedule_review();
        }
        troubled.sort_unstable_by_key(|(index, _)| std::cmp::Reverse(*index));
        for (index, end) in troubled {
            let mut run = self.runs.remove(index);
            self.take_stopped(&mut run, emit);
            match end {
                Some(end) => self.end(run, &end, emit),
                None if run.queries.is_empty() => {}
                None => self.runs.insert(index, run),
            }
            self.needs_sweep = true;
        }
    }

    /// Hands over the queries that a run's circuit has given up.
    fn take_stopped(&mut self, run: &mut Run, emit: &mut EventSink<'_>) {
        let stopped = std::mem::take(&mut run.stopped);
        for (id, setback, parting) in &stopped {
            self.queries.entry(*id).and_modify(|query| query.leave(Some(parting.clone()), run));
            self.asked.extend(run.take_question(*id).then_some(*id));
            match setback {
                Setback::Aborted => {
                    self.queries.entry(*id).and_modify(|query| query.handover.is_heavy = true);
                    self.relaunch(*id, emit);
                }
                Setback::OutOfMemory(before) => self.overflow(*id, *before, run, emit),
            }
        }
        if !stopped.is_empty() {
            run.remove(|id| stopped.iter().any(|(own, ..)| *own == id));
        }
    }

    /// Has a live query that passed its memory limit go on without the rows from `before` a time.
    fn overflow(&mut self, id: QueryId, before: Time, run: &Run, emit: &mut EventSink<'_>) {
        let Some(query) = self.queries.get_mut(&id) else { return };
        let (limit, handover) = (query.options.memory_limit, &mut query.handover);
        let why = Diagnostic::new(format!(
            "the query needs more than its memory limit of {limit} bytes, or more than {MAX_COPIES} copies of one solution"
        ))
        .help(
            "narrow its windows, tie its patterns together by a variable, or raise --memory-limit",
        );
        // If leaving those out has not helped, the burst is among the rows that wait for their instant.
        let cuts = [Some(before), run.latest_row().map(Time::next)].into_iter().flatten();
        let cut = cuts.into_iter().find(|cut| Some(*cut) > handover.lost_before);
        let is_live = run.feeds.iter().any(|feed| feed.pace != Pace::Recorded);
        if !is_live || cut.is_none() {
            return self.fail(id, why, emit);
        }
        if handover.lost_before.is_none() {
            let message = format!("{}, so it drops rows and marks its reports", why.message);
            emit(id, Event::Warning(Diagnostic { message, ..why }));
        }
        handover.lost_before = cut;
        self.relaunch(id, emit);
    }

    fn end(&mut self, mut run: Run, end: &RunEnd, emit: &mut EventSink<'_>) {
        let mut is_apart = matches!(end, RunEnd::Halted(Halt::Apart));
        if let RunEnd::Halted(Halt::LostRows(place)) = end {
            // A snapshot names batches by their numbers, which must not come to mean others.
            let work = self
                .works
                .get_mut(SubscriptionId(place.subscription))
                .filter(|_| !run.saver.remembers);
            is_apart = !work.is_some_and(|work| work.ask_again(place.batch));
            let notice =
                "rows that a worker kept cannot be had, so they are read again from the source";
            run.queries.iter().for_each(|id| emit(*id, Event::Notice(notice.to_owned())));
        }
        for id in run.queries.clone() {
            let Some(query) = self.queries.get_mut(&id) else { continue };
            self.asked.extend(run.take_question(id).then_some(id));
            if matches!(end, RunEnd::Finished) {
                let mut status = run.status(id, &self.works);
                status.cpu += query.handover.cpu;
                self.finished.push((id, status));
            }
            if !matches!(end, RunEnd::Finished) || query.options.key.is_some() {
                query.leave(run.parting(id), &run);
            }
            match end {
                RunEnd::Finished => {
                    self.retire(id);
                    emit(id, Event::Finished);
                }
                RunEnd::Failed(WorkFailure { why, is_refusal }) => {
                    match (self.take_new_offers(id, emit), is_refusal) {
                        (true, _) => {}
                        (false, true) => self.retry_with_less(id, &run, why, emit),
                        (false, false) => self.fail_unless_edited(id, &run, why, emit),
                    }
                }
                RunEnd::Halted(Halt::Rewound(rewind)) => self.rewind(id, rewind, emit),
                RunEnd::Halted(Halt::Apart | Halt::LostWorker | Halt::LostRows(..)) => {
                    query.handover.is_apart = is_apart;
                    self.relaunch(id, emit);
                }
                RunEnd::Halted(Halt::Replaced(time)) => {
                    query.handover.replaced = Some(*time);
                    self.relaunch(id, emit);
                }
            }
        }
    }
}
