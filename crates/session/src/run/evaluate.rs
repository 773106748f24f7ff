//! One turn of a run: it reads what has come, evaluates what that allows, and asks for more.
//!
//! A turn is short. An operator that takes too long is aborted, and its queries are handed over to a
//! heavy run, whose circuit is lent to a thread of its own for each evaluation.

use super::feed::Consumer;
use super::{EventSink, Feed, Halt, Run};
use crate::answers::StaticAnswers;
use crate::background::Background;
use crate::options::Event;
use crate::requests::Waker;
use crate::subscription::{Subscriptions, WorkFailure};
use eywa_engine::{Circuit, Interrupt, Outcome, Parting, QueryId, Setback, Urgency};
use eywa_journal::Keepers;
use eywa_model::{Diagnostic, Pace, Report, Time};
use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// After this long a circuit lets others have a turn, and after this much processor time it has to.
const YIELD_AFTER: Duration = Duration::from_millis(5);
const ABORT_AFTER: Duration = Duration::from_millis(30);

/// Having read this much, a run ends its turn. Its subscriptions then let go of those batches, so
/// that the operators can free the rows as soon as they are through with them.
const HUGE_BYTES: u64 = 16 << 20;

/// What a run needs of its session.
pub(crate) struct RunContext<'a> {
    pub works: &'a mut Subscriptions,
    pub answers: &'a StaticAnswers,
    pub waker: &'a Waker,
    pub keepers: Option<&'a Arc<dyn Keepers>>,
    /// Each correction that is being worked out holds a clone.
    pub correcting: &'a Arc<()>,
    /// How many runs make corrections, and so share the processor time for that.
    pub correctors: usize,
    /// Live queries could be held up.
    pub has_neighbours: bool,
    /// Set by a run that waits to hear whether a member is still offered.
    pub wants_review: bool,
}

pub(crate) enum RunEnd {
    Finished,
    /// A source has stopped one of its work functions.
    Failed(WorkFailure),
    Halted(Halt),
}

/// A circuit that comes back from its thread.
pub(super) struct Evaluation {
    circuit: Circuit,
    reports: Vec<(QueryId, Report)>,
    stopped: Vec<(QueryId, Setback, Parting)>,
    /// The limit that it was given, if it got through to that.
    through: Option<Time>,
}

impl Run {
    /// Takes a turn. `cpu` is the thread's processor time when that begins.
    pub fn advance(
        &mut self,
        cpu: Duration,
        context: &mut RunContext<'_>,
        emit: &mut EventSink<'_>,
    ) -> Option<RunEnd> {
        let now = eywa_clock::instant();
        let has_returned = self.evaluation.is_some();
        if let Err(why) = self.recall(false, emit) {
            return Some(failure(why));
        }
        if let Some(end) = self.follow_workers(emit) {
            return Some(end);
        }
        self.push_graph_changes();
        if self.give_present(context, emit) {
            return None;
        }
        if self.is_held_by_workers() {
            let is_through = self.evaluate(self.limit, (now, cpu), context, emit);
            self.has_work = !is_through || !self.circuit.awaits_workers();
            return None;
        }
        let read = self.bytes_read();
        if let Err(halt) = self.read(context, emit) {
            return Some(RunEnd::Halted(halt));
        } else if self.bytes_read().saturating_sub(read) > HUGE_BYTES {
            self.has_work = true;
            return None;
        }
        let impatience = self.give_up_on_missing(now, emit);
        let (progress, clock) = self.progress(context.works, now);
        let limit = clock.map_or(progress, |clock| progress.min(clock.next()));
        let is_long = self.class.is_heavy
            && limit != self.through
            && self
                .circuit
                .next_instant()
                .is_some_and(|next| next < limit.min(self.class.until.next()));
        match (is_long, has_returned) {
            (true, false) => return self.lend(limit, context.waker).err().map(failure),
            // It stays for a turn, in which it can be corrected and saved.
            (true, true) => self.has_work = true,
            (false, _) => self.has_work = !self.evaluate(limit, (now, cpu), context, emit),
        }
        let is_through = !self.has_work && !self.circuit.awaits_workers();
        let is_over = is_through && (limit == Time::END || self.frontier > self.class.until);
        let correction = self.correct(is_over, now, context, emit);
        self.forget_overdue();
        let wanted = self.prompt();
        let due =
            wanted.filter(|wanted| *wanted <= progress && progress > self.frontier).zip(clock);
        let due = due.and_then(|(wanted, clock)| now.checked_add((wanted - clock).to_std()));
        self.alarm = [due, impatience, correction].into_iter().flatten().min();
        if !is_through {
            return None;
        }
        match self.feeds.iter().position(|feed| feed.failure.is_some() && !feed.missing) {
            Some(failed) if !is_over => self.do_without(failed, emit).err().map(RunEnd::Failed),
            _ => (is_over && self.corrector.as_ref().is_none_or(|own| own.is_idle()))
                .then_some(RunEnd::Finished),
        }
    }

    fn push_graph_changes(&mut self) {
        for mut change in self.new_graph_changes.drain(..) {
            change.time = change.time.max(self.circuit.open());
            self.circuit.push_answer(&change.leaf, &change.changes, change.time);
            if let Some((_, horizon)) = self.class.revision {
                self.graph_changes.retain(|old| old.time + horizon + self.span >= self.frontier);
                self.graph_changes.push(change);
                self.saver.is_due = true;
            }
        }
    }

    fn read(&mut self, context: &mut RunContext<'_>, emit: &mut EventSink<'_>) -> Result<(), Halt> {
        let missed = self.corrector.as_mut().map(|corrector| &mut corrector.missed);
        let (circuit, keepers, waker) = (&mut self.circuit, context.keepers, context.waker);
        let mut consumer = Consumer { circuit, missed, span: self.span, keepers, waker };
        let (mut notices, mut outcome) = (Vec::new(), Ok(()));
        for feed in &mut self.feeds {
            let Some(work) = context.works.get_mut(feed.intake.subscription) else { continue };
            if feed.has_news(work) && outcome.is_ok() {
                notices.extend(feed.follow(work).into_iter().filter(|_| feed.leads));
                context.wants_review |= feed.returned.is_some();
                outcome = feed.read(work, &mut consumer);
                context.wants_review |= feed.is_member && feed.failure.is_some();
            }
        }
        // Within a stream's lateness, the first row to arrive need not be the earliest.
        self.earliest_row = self.circuit.earliest_row();
        self.tell(notices, emit);
        outcome
    }

    /// Evaluates on this thread. Returns whether it got through to `limit`, or as far as its workers have.
    fn evaluate(
        &mut self,
        limit: Time,
        (began, cpu): (Instant, Duration),
        context: &RunContext<'_>,
        emit: &mut EventSink<'_>,
    ) -> bool {
        let can_replay = |feed: &Feed| {
            matches!(feed.pace, Pace::Recorded | Pace::Played)
                || context
                    .works
                    .get(feed.intake.subscription)
                    .is_some_and(|work| work.batches.has_journal())
        };
        let may_abort = (context.has_neighbours || self.saver.is_stored)
            && !self.class.is_heavy
            && self.feeds.iter().all(can_replay);
        let cpu = Cell::new(cpu);
        let ask = || match eywa_clock::since(began) {
            spent if spent < YIELD_AFTER => Urgency::None,
            // On a busy machine, time passes that the circuit has not had.
            spent if spent < ABORT_AFTER || eywa_clock::cpu_time() < cpu.get() + ABORT_AFTER => {
                Urgency::Yield
            }
            _ => {
                cpu.set(eywa_clock::cpu_time());
                Urgency::Abort
            }
        };
        let interrupt = may_abort.then(|| Interrupt::new(&ask));
        let is_through = self.circuit.advance_under(
            interrupt.as_ref(),
            limit,
            &mut |id, outcome| match outcome {
                Outcome::Report(report) => emit(id, Event::Report(report)),
                Outcome::Stopped(setback, parting) => self.stopped.push((id, setback, parting)),
            },
        );
        (self.frontier, self.limit) = (self.circuit.frontier(), limit);
        is_through
    }

    /// Has a thread of its own evaluate up to `limit`.
    fn lend(&mut self, limit: Time, waker: &Waker) -> Result<(), Diagnostic> {
        self.memory = self.circuit.total_memory();
        let mut circuit = std::mem::replace(&mut self.circuit, Circuit::new([]));
        self.evaluation = Some(Background::start(waker, move |interrupt, _| {
            let (mut reports, mut stopped) = (Vec::new(), Vec::new());
            let is_through =
                circuit.advance_under(Some(interrupt), limit, &mut |id, outcome| match outcome {
                    Outcome::Report(report) => reports.push((id, report.clone())),
                    Outcome::Stopped(setback, parting) => stopped.push((id, setback, parting)),
                });
            Evaluation { circuit, reports, stopped, through: is_through.then_some(limit) }
        })?);
        self.alarm = None;
        Ok(())
    }

    /// Takes its circuit back if that is lent, after telling it to `abort` or else when it is done.
    pub fn recall(&mut self, abort: bool, emit: &mut EventSink<'_>) -> Result<(), Diagnostic> {
        let Some(evaluation) = self.evaluation.take() else { return Ok(()) };
        if abort {
            evaluation.abort();
        }
        let (Evaluation { circuit, reports, stopped, through }, cpu) = evaluation.wait()?;
        self.charge(cpu);
        (self.frontier, self.through) = (circuit.frontier(), through.unwrap_or(self.through));
        let has_strangers = circuit.queries().count() != self.queries.len();
        self.circuit = circuit;
        for (id, report) in
            reports.iter().filter(|(id, _)| !has_strangers || self.queries.contains(id))
        {
            emit(*id, Event::Report(report));
        }
        self.stopped.extend(stopped.into_iter().filter(|(id, ..)| self.queries.contains(id)));
        if has_strangers {
            self.tidy();
        }
        self.has_work = true;
        Ok(())
    }

    pub fn charge(&mut self, cpu: Duration) {
        self.cpu += cpu / self.queries.len().max(1) as u32;
    }

    /// Tells the feeds how far the circuit has come. Returns the time that it waits to pass.
    fn prompt(&mut self) -> Option<Time> {
        let frontier = self.frontier;
        // The first beat is for any progress at all.
        let next_beat = |beat| if frontier > Time::START { frontier + beat } else { frontier };
        let beat = self.class.heartbeat.map(next_beat);
        let backlog =
            self.feeds.iter().filter_map(Feed::backlog).filter(|time| *time > frontier).min();
        let late = self.corrector.as_ref().and_then(|corrector| corrector.missed.next_due());
        let end = Some(self.class.until).filter(|until| *until < Time::END);
        let wanted = [self.circuit.next_instant(), beat, backlog, late, end];
        let wanted = wanted.into_iter().flatten().min();
        self.feeds.iter_mut().for_each(|feed| feed.prompt(frontier, wanted));
        wanted
    }
}

pub(super) fn failure(why: Diagnostic) -> RunEnd {
    RunEnd::Failed(WorkFailure { why, is_refusal: false })
}
