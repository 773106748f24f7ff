//! A stream's thread: it takes requests, groups them into passes, and steps each pass in turn.

use super::member::Member;
use super::pass::Pass;
use super::run::{Members, Run};
use super::{Order, Stream};
use crate::mailbox::{Inbox, Message};
use eywa_model::{Pace, Reply};
use std::time::{Duration, Instant};

/// Requests that come within this time of each other share a pass. The wait grows with the number
/// of passes, so that a crowd of requests does not open a reader each.
const GATHER: Duration = Duration::from_millis(2);
/// A file's readers cannot join each other later, so they are gathered for longer.
const GATHER_FILE: Duration = Duration::from_millis(5);

struct Feeder<'a> {
    stream: &'a Stream,
    memory: usize,
    members: Members,
    passes: Vec<Pass>,
    /// When the members that have no place get one.
    placing: Option<Instant>,
    /// Some run may have outputs that none of its members wants.
    has_shrunk: bool,
}

pub(super) fn feed(stream: &Stream, memory: usize, inbox: &Inbox<Order>) {
    let (members, passes) = Default::default();
    let mut feeder = Feeder { stream, memory, members, passes, placing: None, has_shrunk: false };
    let mut deadline = None;
    while let Some(messages) = inbox.wait(deadline) {
        messages.for_each(|message| feeder.take(message));
        deadline = feeder.step();
    }
}

impl Feeder<'_> {
    fn take(&mut self, message: Message<Order>) {
        match message {
            Message::Open(id, order, replies) => {
                self.members.insert(id, Member::new(order, replies));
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
        let log = &*self.stream.log;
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
        let passes = self.passes.iter_mut().filter(|pass| !gathering || pass.has_begun());
        let again = passes.filter_map(|pass| pass.step(log, &mut self.members)).min();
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

    fn plan_placing(&mut self) {
        let gather = if self.stream.log.pace() == Pace::Recorded { GATHER_FILE } else { GATHER };
        let crowd = self.passes.len().min(100) as u32 + 1;
        self.placing.get_or_insert_with(|| eywa_clock::instant() + gather * crowd);
    }

    /// Opens one pass for all members that wait for a place.
    fn place(&mut self) {
        let mut runs = Vec::new();
        for (id, member) in self.members.iter_mut().filter(|(_, member)| member.needs_place()) {
            match self.stream.log.start(&member.work) {
                Ok(start) => {
                    member.place(&start);
                    runs.push(Run::new(*id, &member.work.outputs, start, self.memory));
                }
                Err(error) => member.stop(Reply::Failed(error)),
            }
        }
        self.passes.extend(Pass::open(runs, self.stream, &mut self.members));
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
