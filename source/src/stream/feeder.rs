//! A stream's thread: it takes requests, groups them into passes, and steps each pass in turn.

use super::execution::{Execution, MemberTable};
use super::log::changed;
use super::member::Member;
use super::pass::Pass;
use super::{Assignment, ServedStream};
use crate::mailbox::{Inbox, Message};
use eywa_model::{Pace, Reply};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The processor time that each pass gets in its turn, and the most that it can owe.
const TURN: Duration = Duration::from_millis(2);
const MAX_DEBT: Duration = Duration::from_millis(50);
/// Requests that come within this time of each other share a pass. The wait grows with the number
/// of passes, so that a crowd of requests does not open a reader each.
const GATHER: Duration = Duration::from_millis(2);
/// A file's readers cannot join each other later, so they are gathered for longer.
const GATHER_FILE: Duration = Duration::from_millis(5);

struct Feeder {
    stream: Arc<ServedStream>,
    members: MemberTable,
    passes: Vec<Pass>,
    /// When the members that have no place get one.
    placing: Option<Instant>,
    /// Some execution may have outputs that none of its members wants.
    has_shrunk: bool,
}

pub(super) fn feed(stream: Arc<ServedStream>, inbox: &Inbox<Assignment>) {
    let (members, passes) = Default::default();
    let mut feeder = Feeder { stream, members, passes, placing: None, has_shrunk: false };
    let (mut deadline, mut used) = (None, eywa_clock::cpu_time());
    while let Some(messages) = inbox.wait(deadline) {
        messages.for_each(|message| feeder.take(message));
        deadline = feeder.step();
        let before = std::mem::replace(&mut used, eywa_clock::cpu_time());
        feeder.stream.counters.cpu.add(used.saturating_sub(before).as_nanos() as u64);
    }
}

impl Feeder {
    fn take(&mut self, message: Message<Assignment>) {
        match message {
            Message::Open(id, assignment, replies) => {
                self.members.insert(id, Member::new(assignment, replies));
                self.plan_placing();
            }
            Message::Credit(id, credit) => {
                if let Some(member) = self.members.get_mut(&id) {
                    member.grant(credit);
                }
            }
            Message::WakeAt(id, time) => {
                if let Some(member) = self.members.get_mut(&id) {
                    member.wake_at(time);
                }
            }
            Message::GiveUp(id, outputs) => {
                if let Some(member) = self.members.get_mut(&id) {
                    member.give_up(outputs);
                    self.has_shrunk = true;
                }
            }
            Message::Close(id) => {
                self.has_shrunk = true;
                self.members.remove(&id);
                self.passes.iter_mut().for_each(|pass| pass.retain(|member| *member != id));
            }
            Message::Nudge => {}
        }
    }

    /// Does what can be done now, and says when there will be more.
    fn step(&mut self) -> Option<Instant> {
        self.follow_edits();
        let stream = self.stream.clone();
        let log = &*stream.log;
        if self.placing.take_if(|placing| *placing <= eywa_clock::instant()).is_some() {
            self.place();
            self.has_shrunk = true;
        }
        if std::mem::take(&mut self.has_shrunk) {
            self.passes.iter_mut().for_each(|pass| pass.narrow(&self.members));
        }
        self.merge_passes();
        // A file's pass that has not begun waits for the members that could still join it.
        let gathering = self.placing.is_some() && log.pace() == Pace::Recorded;
        let is_shared = self.passes.len() > 1;
        let passes = self.passes.iter_mut().filter(|pass| !gathering || pass.has_begun());
        let turn = |pass: &mut Pass| match is_shared {
            true => take_turn(pass, &stream, &mut self.members),
            false => pass.step(log, &mut self.members),
        };
        let mut again = passes.filter_map(turn).min();
        for index in 0..self.passes.len() {
            if let Some(heavy) = self.passes[index].split(&stream, &mut self.members) {
                self.passes.push(heavy);
                again = Some(eywa_clock::instant());
            }
        }
        self.passes.retain(|pass| !pass.is_over());

        let mut waiting = false;
        for member in self.members.values_mut().filter(|member| !member.is_running()) {
            member.flush(log, true);
            waiting |= member.needs_place();
        }
        if waiting {
            self.plan_placing();
        }
        again.into_iter().chain(self.placing).min()
    }

    /// Goes on with what an edit of the node file has made of the stream. Its members come back by
    /// their cursors.
    fn follow_edits(&mut self) {
        while let Some(successor) = self.stream.successor.get().cloned() {
            self.stream = successor;
            self.passes.clear();
            self.members.values_mut().for_each(|member| member.placed = false);
        }
    }

    fn plan_placing(&mut self) {
        let gather = if self.stream.log.pace() == Pace::Recorded { GATHER_FILE } else { GATHER };
        let crowd = self.passes.len().min(100) as u32 + 1;
        self.placing.get_or_insert_with(|| eywa_clock::instant() + gather * crowd);
    }

    /// Opens passes for the members that wait for a place. Those that have far to read must not
    /// hold up the others, and history is read for each beginning apart.
    fn place(&mut self) {
        let (stream, mut groups) = (&self.stream, BTreeMap::<_, Vec<_>>::new());
        for (id, member) in self.members.iter_mut().filter(|(_, member)| member.needs_place()) {
            let start = match stream.has_columns_of(&member.stream) {
                true => stream.log.start(&member.work),
                false => Err(changed(&member.work.stream)),
            };
            let Ok(start) = start.map_err(|error| member.stop(Reply::Failed(error))) else {
                continue;
            };
            member.place(&start);
            member.stream = stream.clone();
            let history = start.history.then_some((start.since, start.from));
            let execution =
                Execution::new(*id, &member.work.outputs, start, member.grain, member.allowance);
            groups.entry((history, start.is_at_hand)).or_default().push(execution);
        }
        let open = |executions| Pass::open(executions, stream, &mut self.members);
        self.passes.extend(groups.into_values().filter_map(open));
    }

    fn merge_passes(&mut self) {
        for index in 1..self.passes.len() {
            let (earlier, later) = self.passes.split_at_mut(index);
            let Some(later) = later.first_mut() else { break };
            for pass in earlier {
                pass.absorb(later, &self.members, &*self.stream.log);
            }
        }
        self.passes.retain(|pass| !pass.is_over());
    }
}

/// Steps a pass until it rests or has had its time. What it takes beyond that comes off its next
/// turns. Says when to call again.
fn take_turn(pass: &mut Pass, stream: &ServedStream, members: &mut MemberTable) -> Option<Instant> {
    /// A simulator's processor time stands still, so this bounds a turn too.
    const MAX_STEPS: usize = 64;
    let (began, mut again) = (eywa_clock::cpu_time(), Some(eywa_clock::instant()));
    let mut used = pass.debt;
    for _ in 0..MAX_STEPS {
        if used >= TURN || pass.is_over() {
            break;
        }
        again = pass.step(&*stream.log, members);
        used = pass.debt + eywa_clock::cpu_time().saturating_sub(began);
        if pass.is_resting() {
            break;
        }
    }
    pass.debt = used.saturating_sub(TURN).min(MAX_DEBT);
    again
}
