//! Lets a live query that was registered later come to share the run of an earlier one.
//!
//! It cannot do so at once, for it must not see the rows from before its registration. When those
//! have left the windows, both runs stop at one instant, and merge if their windows agree.

use super::Session;
use crate::run::Run;
use eywa_model::Time;
use std::time::{Duration, Instant};

/// How long runs wait for each other. It only passes where a source is slow to tell its progress.
const PATIENCE: Duration = Duration::from_millis(200);
/// The pause between two meetings.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Merging {
    /// The instant at which runs are meeting, and when they give up.
    meeting: Option<(Time, Instant)>,
    next_meeting: Option<Instant>,
}

impl Merging {
    pub fn alarm(&self) -> Option<Instant> {
        self.meeting.map(|(_, until)| until)
    }
}

impl Session {
    pub(super) fn merge(&mut self) {
        if self.runs.len() < 2 && self.merging.meeting.is_none() {
            return;
        }
        let now = eywa_clock::instant();
        match self.merging.meeting {
            None if self.merging.next_meeting.is_none_or(|next| next <= now) => {
                self.merging.meeting = call_meeting(&mut self.runs).map(|at| (at, now + PATIENCE));
                self.merging.next_meeting = Some(now + PAUSE);
            }
            Some((at, until)) => {
                let mut meeting = self.runs.iter().filter(|run| run.hold.is_some());
                if until <= now || meeting.all(|run| run.circuit.frontier() >= at) {
                    self.end_meeting();
                }
            }
            None => {}
        }
    }

    fn end_meeting(&mut self) {
        self.merging.meeting = None;
        let mut meeting = self.runs.iter_mut().filter(|run| run.hold.is_some());
        if let Some(first) = meeting.next() {
            for later in meeting {
                if !first.absorb(later) {
                    // Count windows may never agree, so tries become ever rarer.
                    later.ripe =
                        later.circuit.frontier() + (later.circuit.frontier() - later.began);
                }
                (later.hold, later.has_work) = (None, true);
            }
            (first.hold, first.has_work) = (None, true);
        }
        self.runs.retain(|run| run.circuit.queries().count() > 0);
    }
}

/// Picks runs of one kind, and has them stop at the latest of their frontiers.
fn call_meeting(runs: &mut [Run]) -> Option<Time> {
    let is_ripe = |run: &Run| run.circuit.frontier() > run.ripe && run.can_merge();
    let mut oldest = foldhash::HashMap::default();
    let (first, kind) = runs
        .iter()
        .enumerate()
        .filter(|(_, run)| run.ripe < Time::END && run.can_merge())
        .find_map(|(index, run)| {
            let first = *oldest.entry(&run.kind).or_insert(index);
            (first < index && is_ripe(run)).then(|| (first, run.kind.clone()))
        })?;
    let called = runs
        .iter_mut()
        .enumerate()
        .skip(first)
        .filter(|(index, run)| *index == first || (run.kind == kind && is_ripe(run)));
    let mut called: Vec<_> = called.map(|(_, run)| run).collect();
    let at = called.iter().map(|run| run.circuit.frontier()).max()?;
    called.iter_mut().for_each(|run| (run.hold, run.has_work) = (Some(at), true));
    Some(at)
}
