//! One read of a log, for all the runs that keep pace with each other.

use super::member::Member;
use super::run::{Members, Run};
use super::{Log, Reader, Step, Stream, Stretch};
use crate::mailbox::RequestId;
use eywa_model::{Pace, Reply, Result, Time};
use foldhash::HashMap;
use std::time::{Duration, Instant};

/// How long, in all, the readers of a file wait for one that is slower before they leave it behind.
const PATIENCE: Duration = Duration::from_millis(200);
/// How often a pass looks for runs that have become equal, in stretches.
const COMPARE_EVERY: u64 = 16;

/// Each output costs something for each stretch, so many outputs get long stretches.
const ROWS_FOR_EACH_OUTPUT: usize = 64;

pub(super) struct Pass {
    runs: Vec<Run>,
    reader: Box<dyn Reader>,
    columns: Vec<bool>,
    incarnation: u64,
    /// Since when it has waited for full members, though others could go on.
    held_up: Option<Instant>,
    stretches: u64,
    /// It has read all that there is for now, or all that its members can take.
    resting: bool,
}

impl Pass {
    /// Starts reading where the earliest of `runs` begins.
    pub fn open(runs: Vec<Run>, stream: &Stream, members: &mut Members) -> Option<Self> {
        let position = runs.iter().map(|run| run.start.cursor.replay).min()?;
        let from = runs.iter().map(|run| run.start.from).min()?;
        let incarnation = runs.first()?.start.cursor.incarnation;
        let mut columns = vec![stream.log.pace() != Pace::Recorded; stream.width()];
        for run in &runs {
            let needed = run.columns(stream.width());
            columns.iter_mut().zip(needed).for_each(|(column, needed)| *column |= needed);
        }
        let opened = stream.log.clone().read(position, from, &columns);
        let reader = opened.map_err(|error| stop(&runs, members, &Reply::Failed(error))).ok()?;
        let (held_up, stretches, resting) = (None, 0, false);
        let mut pass = Self { runs, reader, columns, incarnation, held_up, stretches, resting };
        pass.join_equal_runs(members, &*stream.log);
        let outputs = pass.runs.iter().filter_map(|run| members.get(run.members.first()?));
        let outputs: usize = outputs.map(|member| member.work.outputs.len()).sum();
        pass.reader.prefer(outputs * ROWS_FOR_EACH_OUTPUT);
        Some(pass)
    }

    pub fn is_over(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn has_begun(&self) -> bool {
        self.stretches > 0
    }

    /// Some run is not through with the last stretch.
    fn is_behind(&self) -> bool {
        self.runs.iter().any(Run::is_behind)
    }

    /// Keeps only these members, and the runs that have any.
    pub fn retain(&mut self, mut keep: impl FnMut(&RequestId) -> bool) {
        self.runs.retain_mut(|run| {
            run.members.retain(&mut keep);
            !run.members.is_empty()
        });
    }

    /// Stops working out what no member wants any more.
    pub fn narrow(&mut self, members: &Members) {
        self.runs.iter_mut().for_each(|run| run.narrow(members));
    }

    /// Reads one stretch if it can, and sends what may leave. Says when to call again.
    pub fn step(&mut self, log: &dyn Log, members: &mut Members) -> Option<Instant> {
        // A full member stops only the reading. Its client may be waiting for a run that is behind.
        let wait =
            if self.can_catch_up(members) { None } else { self.wait_for_members(log, members) };
        let outcome = match wait {
            Some(wait) => Ok(wait),
            None if self.is_behind() => Ok(self.catch_up(members)),
            None => self.read(log, members),
        };
        self.resting = !matches!(outcome, Ok(Step::Read(_)));
        let again = match outcome {
            Ok(Step::Read(_)) => Some(eywa_clock::instant()),
            Ok(Step::Wait(until)) => until,
            Err(error) => {
                stop(&std::mem::take(&mut self.runs), members, &Reply::Failed(error));
                Some(eywa_clock::instant())
            }
        };
        for id in self.runs.iter().flat_map(|run| &run.members) {
            if let Some(member) = members.get_mut(id) {
                member.flush(log, self.resting);
            }
        }
        again
    }

    fn members<'a>(&'a self, members: &'a Members) -> impl Iterator<Item = &'a Member> {
        self.runs.iter().flat_map(|run| &run.members).filter_map(|id| members.get(id))
    }

    /// `None` if the pass may read on. Full members that have held up the others for too long
    /// leave it.
    fn wait_for_members(&mut self, log: &dyn Log, members: &mut Members) -> Option<Step> {
        let recorded = log.pace() == Pace::Recorded;
        let wants = |member: &Member| if recorded { member.is_hungry() } else { !member.is_full() };
        let waited = self.held_up.take().map_or(Duration::ZERO, eywa_clock::since);
        if !self.members(members).any(wants) {
            return Some(Step::Wait(None));
        }
        let patience = if recorded { PATIENCE } else { Duration::ZERO };
        let (full, mut longest) = (self.members(members).any(Member::is_full), Duration::ZERO);
        if full && log.waits_for_readers() {
            return Some(Step::Wait(None));
        }
        if full || !waited.is_zero() {
            for id in self.runs.iter().flat_map(|run| &run.members) {
                let Some(member) = members.get_mut(id) else { continue };
                if std::mem::replace(&mut member.holds_up, false) {
                    member.delay += waited;
                }
                if member.is_full() {
                    member.holds_up = true;
                    longest = longest.max(member.delay);
                }
            }
        }
        if !full {
            return None;
        }
        if longest < patience {
            let now = *self.held_up.insert(eywa_clock::instant());
            return Some(Step::Wait(Some(now + (patience - longest))));
        }
        self.retain(|id| {
            members.get_mut(id).is_some_and(|member| {
                member.placed = !member.is_full();
                member.placed
            })
        });
        None
    }

    fn can_catch_up(&self, members: &Members) -> bool {
        self.runs.iter().any(|run| run.can_catch_up(members))
    }

    /// Takes the runs that are behind a batch further.
    fn catch_up(&mut self, members: &mut Members) -> Step {
        let nothing = Stretch::of_progress(self.columns.len(), Time::START);
        self.runs.retain_mut(|run| !run.can_catch_up(members) || feed(run, &nothing, members));
        Step::Read(nothing)
    }

    fn read(&mut self, log: &dyn Log, members: &mut Members) -> Result<Step> {
        let asked = self.members(members).filter_map(|member| member.wake);
        let wake = asked.chain(self.runs.iter().filter_map(Run::next_instant)).min();
        let step = self.reader.next(wake)?;
        if let Step::Read(stretch) = &step {
            self.runs.retain_mut(|run| feed(run, stretch, members));
            self.stretches += 1;
            if self.stretches.is_multiple_of(COMPARE_EVERY) && self.resting {
                self.join_equal_runs(members, log);
            }
        }
        Ok(step)
    }

    /// Takes over the runs of `other`, if it has come to the same place.
    pub fn absorb(&mut self, other: &mut Self, members: &Members, log: &dyn Log) {
        let level = self.incarnation == other.incarnation
            && self.reader.position() == other.reader.position()
            && (log.pace() == Pace::Recorded || (self.resting && other.resting))
            && self.columns.iter().zip(&other.columns).all(|(own, needed)| *own || !needed);
        if level
            && !self.is_over()
            && !other.is_over()
            && !self.is_behind()
            && !other.is_behind()
            && !self.members(members).chain(other.members(members)).any(Member::is_full)
        {
            self.runs.append(&mut other.runs);
            self.join_equal_runs(members, log);
        }
    }

    fn join_equal_runs(&mut self, members: &Members, log: &dyn Log) {
        let in_order = matches!(log.pace(), Pace::Recorded | Pace::Played);
        let outputs = |run: &Run| Some(&members.get(run.members.first()?)?.work.outputs);
        let (mut first, mut runs) = (HashMap::default(), Vec::<Run>::new());
        for mut run in std::mem::take(&mut self.runs) {
            let index = *first.entry(run.state(in_order)).or_insert(runs.len());
            match runs.get_mut(index) {
                Some(equal) if outputs(equal) == outputs(&run) => {
                    equal.members.append(&mut run.members);
                }
                _ => runs.push(run),
            }
        }
        self.runs = runs;
    }
}

/// Returns whether the run goes on.
fn feed(run: &mut Run, stretch: &Stretch, members: &mut Members) -> bool {
    match run.feed(stretch, members) {
        Ok(()) => !run.is_over(),
        Err(too_large) => {
            stop(std::slice::from_ref(run), members, &Reply::Refused(too_large));
            false
        }
    }
}

fn stop(runs: &[Run], members: &mut Members, reply: &Reply) {
    for id in runs.iter().flat_map(|run| &run.members) {
        if let Some(member) = members.get_mut(id) {
            member.stop(reply.clone());
        }
    }
}
