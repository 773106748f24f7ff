//! What a run works out from its journals: corrections, and its present results.

use super::{EventSink, Run, RunContext};
use crate::background::Background;
use crate::corrections::{JournaledFeed, Replay};
use crate::options::Event;
use eywa_model::{Duration, Op, Report, Time};
use std::time::Instant;

impl Run {
    /// Reports the corrections that are ready, and begins those that are due. Returns when to look
    /// again, if nothing wakes it. A run that `is_over` has had all its rows.
    pub(super) fn correct(
        &mut self,
        is_over: bool,
        now: Instant,
        context: &mut RunContext<'_>,
        emit: &mut EventSink<'_>,
    ) -> Option<Instant> {
        // A replay finds the late rows again that an earlier run had not dealt with.
        let mut corrector = self.corrector.take_if(|_| is_over || self.frontier >= self.resumed)?;
        if let Some(cpu) = corrector.finish(&mut self.circuit, context.correctors, emit) {
            self.charge(cpu);
            self.has_work = true;
        }
        let cut = if is_over { Time::END } else { self.frontier };
        let wait = corrector.wait(cut, now, context.correcting);
        if wait.is_some_and(|until| until <= now) {
            let replay = self.replay(context);
            corrector.begin(cut, &self.circuit, replay, context);
        }
        self.corrector = Some(corrector);
        wait.filter(|until| *until > now)
    }

    /// Answers the queries that were asked for their present results. Returns whether it is still
    /// working on that, and so must make no report.
    pub(super) fn give_present(
        &mut self,
        context: &mut RunContext<'_>,
        emit: &mut EventSink<'_>,
    ) -> bool {
        if let Some((id, presenting)) = self.presenting.take() {
            let (mut report, cpu) = presenting.wait().unwrap_or_default();
            self.charge(cpu);
            report.iter_mut().for_each(|report| self.mark_present(report));
            emit(id, Event::Present(report.as_ref()));
        }
        let has_caught_up = self.frontier >= self.resumed && self.frontier > Time::START;
        let is_stuck = self.out_of_reach().next().is_some() || !self.has_work;
        while (has_caught_up || is_stuck)
            && let Some(id) = self.asked.pop()
        {
            let query = self.circuit.query(id).map(|(program, terms)| (program.clone(), *terms));
            let time = self.frontier - Duration(1);
            let started = query.filter(|_| has_caught_up).zip(self.replay(context)).and_then(
                |(query, replay)| {
                    Background::start(context.waker, move |interrupt, is_aborted| {
                        replay.present(query, time, (interrupt, is_aborted))
                    })
                    .ok()
                },
            );
            match started {
                Some(presenting) => {
                    self.presenting = Some((id, presenting));
                    return true;
                }
                None => emit(id, Event::Present(None)),
            }
        }
        false
    }

    /// Marks present results with what the journals do not show: streams and rows that are lacking.
    fn mark_present(&self, Report { time, marks, .. }: &mut Report) {
        let lost = self.feeds.iter().filter_map(|feed| feed.past.lost_until).max();
        marks.missing = self.missing().cloned().collect();
        marks.dropped = lost.is_some_and(|until| until + self.span > *time).into();
    }

    /// All that it has read so far, if that is in its journals.
    fn replay(&self, context: &mut RunContext<'_>) -> Option<Replay> {
        let mut feeds = Vec::new();
        for feed in &self.feeds {
            let work = context.works.get_mut(feed.intake.subscription)?;
            feeds.push(JournaledFeed {
                intake: feed.intake.clone(),
                journal: work.batches.view()?,
                first: work.batches.first(),
                end: feed.next,
                replaced: work.batches.replaced().clone(),
                past: feed.past.clone(),
            });
        }
        let answers = self.circuit.leaves().filter(|leaf| matches!(leaf.op(), Op::Answer { .. }));
        let answers =
            answers.map(|leaf| Some((leaf.clone(), context.answers.contents(leaf)?.clone())));
        Some(Replay {
            feeds,
            answers: answers.collect::<Option<_>>()?,
            graph_changes: self.graph_changes.clone(),
            checkpoints: self.saver.view(),
            earliest_row: self.earliest_row,
            jump: self.circuit.jump(),
            keepers: context.keepers.cloned(),
        })
    }
}
