//! One read of a log, for all the executions that keep pace with each other.

use super::execution::{Execution, MemberTable};
use super::member::Member;
use super::slices::ROWS_FOR_EACH_OUTPUT;
use super::{ReadOutcome, ReadPlan, ServedStream, StreamLog, StreamReader};
use crate::mailbox::Ticket;
use eywa_model::{Pace, Reply, Result};
use foldhash::HashMap;
use std::time::{Duration, Instant};

/// How long, in all, the readers of a file wait for one that is slower before they leave it behind.
const PATIENCE: Duration = Duration::from_millis(200);
/// How often a pass looks for executions that have become equal, in stretches.
const COMPARE_EVERY: u64 = 16;
/// An execution is heavy once it has taken this much time, and so many times as much as the reading
/// and the lightest execution together. To read a file a second time costs more.
const HEAVY: (Duration, u32) = (Duration::from_millis(20), 4);
const HEAVY_FOR_FILE: (Duration, u32) = (Duration::from_millis(500), 8);

pub(super) struct Pass {
    executions: Vec<Execution>,
    reader: Box<dyn StreamReader>,
    plan: ReadPlan,
    incarnation: u64,
    /// Since when it has waited for full members, though others could go on.
    held_up: Option<Instant>,
    stretches: u64,
    /// It has read all that there is for now, or all that its members can take.
    resting: bool,
    /// The processor time of its reading, since it last had nothing to read.
    reading: Duration,
    /// It has left another pass for being slow, and has not caught up.
    is_heavy: bool,
    /// The processor time by which it has overrun its turns.
    pub debt: Duration,
}

impl Pass {
    /// Starts reading where the earliest of `executions` begins. All must want the same history.
    pub fn open(
        executions: Vec<Execution>,
        stream: &ServedStream,
        members: &mut MemberTable,
    ) -> Option<Self> {
        let position = executions.iter().map(|execution| execution.unread).min()?;
        let from = executions.iter().map(|execution| execution.start.from).min()?;
        let first = executions.first()?.start;
        let mut columns = vec![stream.log.pace() != Pace::Recorded; stream.width()];
        for execution in &executions {
            let needed = execution.columns(stream.width());
            columns.iter_mut().zip(needed).for_each(|(column, needed)| *column |= needed);
        }
        let plan =
            ReadPlan { position, from, columns, history: first.history.then_some(first.since) };
        let mut pass = Self::reading(plan, executions, stream, members)?;
        pass.join_equal_executions(members, &*stream.log);
        let outputs = pass.executions.iter().filter_map(|one| members.get(one.members.first()?));
        let outputs: usize = outputs.map(|member| member.work.outputs.len()).sum();
        pass.reader.prefer(outputs * ROWS_FOR_EACH_OUTPUT);
        Some(pass)
    }

    fn reading(
        plan: ReadPlan,
        executions: Vec<Execution>,
        stream: &ServedStream,
        members: &mut MemberTable,
    ) -> Option<Self> {
        let opened = stream.log.clone().read(&plan);
        let reader =
            opened.map_err(|error| stop(&executions, members, &Reply::Failed(error))).ok()?;
        let incarnation = executions.first()?.start.cursor.incarnation;
        let (held_up, stretches, resting, reading, is_heavy, debt) = Default::default();
        Some(Self {
            executions,
            reader,
            plan,
            incarnation,
            held_up,
            stretches,
            resting,
            reading,
            is_heavy,
            debt,
        })
    }

    pub fn is_over(&self) -> bool {
        self.executions.is_empty()
    }

    pub fn has_begun(&self) -> bool {
        self.stretches > 0
    }

    pub fn is_resting(&self) -> bool {
        self.resting
    }

    fn is_busy(&self) -> bool {
        self.executions.iter().any(Execution::is_busy)
    }

    /// Keeps only these members, and the executions that have any.
    pub fn retain(&mut self, mut keep: impl FnMut(&Ticket) -> bool) {
        self.executions.retain_mut(|execution| {
            execution.members.retain(&mut keep);
            !execution.members.is_empty()
        });
    }

    /// Stops working out what no member wants any more.
    pub fn narrow(&mut self, members: &MemberTable) {
        self.executions.iter_mut().for_each(|execution| execution.narrow(members));
    }

    /// Takes each execution one slice further, after reading a stretch if need be, and sends what
    /// may leave. Says when to call again.
    pub fn step(&mut self, log: &dyn StreamLog, members: &mut MemberTable) -> Option<Instant> {
        // A full member stops only the reading. Its client may be waiting for another execution.
        let can_work = self.executions.iter().any(|execution| execution.can_work(members));
        let wait = if can_work { Ok(None) } else { self.read(log, members) };
        self.resting = !matches!(wait, Ok(None));
        let again = match wait {
            Ok(None) => {
                self.work(log, members);
                Some(eywa_clock::instant())
            }
            Ok(Some(until)) => until,
            Err(error) => {
                stop(&std::mem::take(&mut self.executions), members, &Reply::Failed(error));
                Some(eywa_clock::instant())
            }
        };
        let mut has_made_room = false;
        for execution in &self.executions {
            // What a slow execution has made does not wait for the rest of its stretch.
            let idle = self.resting || execution.spent > HEAVY.0 && log.pace() != Pace::Recorded;
            for id in &execution.members {
                let Some(member) = members.get_mut(id) else { continue };
                let was_full = member.is_full();
                member.flush(log, idle);
                has_made_room |= was_full && !member.is_full();
            }
        }
        // The wait may have been for that member, whose client need not say anything more.
        if has_made_room { Some(eywa_clock::instant()) } else { again }
    }

    fn members<'a>(&'a self, members: &'a MemberTable) -> impl Iterator<Item = &'a Member> {
        let ids = self.executions.iter().flat_map(|execution| &execution.members);
        ids.filter_map(|id| members.get(id))
    }

    /// Hands out the next stretch, or else says until when to wait.
    fn read(
        &mut self,
        log: &dyn StreamLog,
        members: &mut MemberTable,
    ) -> Result<Option<Option<Instant>>> {
        let rest = self.executions.iter().filter_map(Execution::rests_until).min();
        if let Some(until) = self.wait_for_members(log, members) {
            return Ok(Some(until.into_iter().chain(rest).min()));
        } else if self.is_busy() || self.is_over() {
            return Ok(rest.map(Some));
        }
        let asked = self.members(members).filter_map(|member| member.wake);
        let wake = asked.chain(self.executions.iter().filter_map(Execution::next_instant)).min();
        let began = eywa_clock::cpu_time();
        match self.reader.next(wake)? {
            ReadOutcome::Read(stretch) => {
                self.reading += eywa_clock::cpu_time().saturating_sub(began);
                self.stretches += 1;
                if self.stretches.is_multiple_of(COMPARE_EVERY) && self.resting {
                    self.join_equal_executions(members, log);
                }
                self.executions.iter_mut().for_each(|execution| execution.accept(&stretch));
                Ok(None)
            }
            ReadOutcome::Wait(until) => {
                (self.reading, self.is_heavy) = Default::default();
                self.executions.iter_mut().for_each(|execution| execution.spent = Duration::ZERO);
                Ok(Some(until))
            }
        }
    }

    fn work(&mut self, log: &dyn StreamLog, members: &mut MemberTable) {
        let recent = log.recent();
        self.executions.retain_mut(|execution| {
            if execution.can_work(members)
                && let Err(too_large) = execution.work(recent, members)
            {
                stop(std::slice::from_ref(execution), members, &Reply::Refused(too_large));
                return false;
            }
            !execution.is_over()
        });
    }

    /// Until when to wait, or `None` if the pass may read on. Full members that have held up the
    /// others for too long leave it.
    fn wait_for_members(
        &mut self,
        log: &dyn StreamLog,
        members: &mut MemberTable,
    ) -> Option<Option<Instant>> {
        let recorded = log.pace() == Pace::Recorded;
        let wants = |member: &Member| if recorded { member.is_hungry() } else { !member.is_full() };
        let waited = self.held_up.take().map_or(Duration::ZERO, eywa_clock::since);
        if !self.members(members).any(wants) {
            return Some(None);
        }
        let patience = if recorded { PATIENCE } else { Duration::ZERO };
        let (full, mut longest) = (self.members(members).any(Member::is_full), Duration::ZERO);
        if full && log.waits_for_readers() {
            return Some(None);
        }
        if full || !waited.is_zero() {
            for id in self.executions.iter().flat_map(|execution| &execution.members) {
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
            return Some(Some(now + (patience - longest)));
        }
        self.retain(|id| {
            members.get_mut(id).is_some_and(|member| {
                member.placed = !member.is_full();
                member.placed
            })
        });
        None
    }

    /// Gives the executions that hold up the others a reader of their own.
    pub fn split(&mut self, stream: &ServedStream, members: &mut MemberTable) -> Option<Self> {
        let is_file = matches!(stream.log.pace(), Pace::Recorded | Pace::Played);
        let (least, factor) = if is_file { HEAVY_FOR_FILE } else { HEAVY };
        let lightest = self.executions.iter().map(|execution| execution.spent).min()?;
        let bar = least.max((lightest + self.reading) * factor);
        let is_heavy = |one: &Execution| one.spent > bar || one.rests_until().is_some();
        let heavy = self.executions.iter().filter(|one| is_heavy(one)).count();
        if heavy == 0 || heavy == self.executions.len() {
            return None;
        }
        let heavy = self.executions.extract_if(.., |one| is_heavy(one)).collect();
        let position = self.reader.position().max(self.plan.position);
        let history = self.plan.history.filter(|_| self.reader.is_in_history());
        let plan = ReadPlan { position, history, ..self.plan.clone() };
        self.resting = false;
        Some(Self { is_heavy: true, stretches: 1, ..Self::reading(plan, heavy, stream, members)? })
    }

    /// Takes over the executions of `other`, if it has come to the same place.
    pub fn absorb(&mut self, other: &mut Self, members: &MemberTable, log: &dyn StreamLog) {
        let is_free = |pass: &Self| {
            (log.pace() == Pace::Recorded || pass.resting)
                && !(pass.is_heavy || pass.is_over() || pass.reader.is_in_history())
        };
        if self.reader.position() == other.reader.position()
            && self.incarnation == other.incarnation
            && is_free(self)
            && is_free(other)
            && self
                .plan
                .columns
                .iter()
                .zip(&other.plan.columns)
                .all(|(own, needed)| *own || !needed)
            && !self.is_busy()
            && !other.is_busy()
            && !self.members(members).chain(other.members(members)).any(Member::is_full)
        {
            self.executions.append(&mut other.executions);
            self.plan.from = self.plan.from.min(other.plan.from);
            self.join_equal_executions(members, log);
        }
    }

    /// None of them is busy.
    fn join_equal_executions(&mut self, members: &MemberTable, log: &dyn StreamLog) {
        let in_order = matches!(log.pace(), Pace::Recorded | Pace::Played);
        let outputs = |one: &Execution| Some(&members.get(one.members.first()?)?.work.outputs);
        let (mut first, mut joined) = (HashMap::default(), Vec::<Execution>::new());
        for execution in std::mem::take(&mut self.executions) {
            let index = *first.entry(execution.likeness(in_order)).or_insert(joined.len());
            match joined.get_mut(index) {
                Some(equal) if outputs(equal) == outputs(&execution) => equal.absorb(execution),
                _ => joined.push(execution),
            }
        }
        self.executions = joined;
    }
}

fn stop(executions: &[Execution], members: &mut MemberTable, reply: &Reply) {
    for id in executions.iter().flat_map(|execution| &execution.members) {
        if let Some(member) = members.get_mut(id) {
            member.stop(reply.clone());
        }
    }
}
