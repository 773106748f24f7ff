//! A work function at its source, kept going across breaks in the link.
//!
//! All that is needed to start it again is here: the last cursor that the caller got, the credit
//! that it has not used, the time at which it wants waking, and the outputs that it has given up.

use super::answer::FollowedAnswer;
use crate::wire::{Assembly, Instruction, ReplyPart, RequestId};
use eywa_link::{Hub, LinkId, encode};
use eywa_model::{Diagnostic, Reply, ReplySink, Request, Time};
use std::time::{Duration, Instant};

/// How long new work may be without its source before the caller is told.
const WAIT_FOR_SOURCE: Duration = Duration::from_secs(2);

pub struct RemoteWork {
    id: RequestId,
    pub request: Request,
    sink: ReplySink,
    place: Whereabouts,
    /// The replies that the caller allows, and how many of them the source knows of.
    credit: u32,
    granted: u32,
    wake: Option<Time>,
    given_up: Vec<usize>,
    assembly: Assembly,
    answer: FollowedAnswer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Whereabouts {
    New(Instant),
    At(LinkId),
    Unreachable,
    Ended,
}

impl RemoteWork {
    pub fn new(id: RequestId, request: Request, sink: ReplySink) -> Self {
        let (place, assembly, answer) = (
            Whereabouts::New(eywa_clock::instant()),
            Assembly::default(),
            FollowedAnswer::default(),
        );
        let (credit, granted, wake, given_up) = Default::default();
        Self { id, request, sink, place, credit, granted, wake, given_up, assembly, answer }
    }

    /// Starts at this source, unless it runs already.
    pub fn ask(&mut self, hub: &Hub, link: LinkId) {
        match self.place {
            Whereabouts::At(_) | Whereabouts::Ended => return,
            Whereabouts::Unreachable => (self.sink)(Reply::Reachable),
            Whereabouts::New(_) => {}
        }
        (self.place, self.granted, self.assembly) = (Whereabouts::At(link), 0, Assembly::default());
        self.answer.restart();
        self.order(hub, Instruction::Open(encode(&self.request)));
        if !self.given_up.is_empty() {
            self.order(hub, Instruction::GiveUp(self.given_up.clone()));
        }
        self.wake.into_iter().for_each(|time| self.order(hub, Instruction::WakeAt(time)));
        self.credit(hub, 0);
    }

    pub fn credit(&mut self, hub: &Hub, replies: u32) {
        self.credit = self.credit.saturating_add(replies);
        let more = self.credit - self.granted;
        if more > 0 {
            self.granted = self.credit;
            self.order(hub, Instruction::Credit(more));
        }
    }

    pub fn wake_at(&mut self, hub: &Hub, time: Time) {
        self.wake = Some(time);
        self.order(hub, Instruction::WakeAt(time));
    }

    pub fn give_up(&mut self, hub: &Hub, outputs: Vec<usize>) {
        self.given_up.extend(&outputs);
        self.order(hub, Instruction::GiveUp(outputs));
    }

    /// Takes a part that came in a frame of `bytes`.
    pub fn receive(&mut self, hub: &Hub, link: LinkId, part: ReplyPart, bytes: usize) {
        if self.place != Whereabouts::At(link) {
            return;
        }
        match part {
            ReplyPart::Rows(blocks, end) if self.granted > 0 => {
                match self.assembly.add(&self.request, (blocks, end), bytes) {
                    Ok(Some(reply)) => self.deliver(hub, reply),
                    Ok(None) => {}
                    Err(reason) if self.assembly.is_too_large() => {
                        self.end(hub, Reply::Refused(reason))
                    }
                    Err(reason) => self.end(hub, Reply::Failed(reason)),
                }
            }
            ReplyPart::Unreachable(reason) => (self.sink)(Reply::Unreachable(reason)),
            ReplyPart::Reachable => (self.sink)(Reply::Reachable),
            ReplyPart::Problem(problem) => (self.sink)(Reply::Problem(problem)),
            ReplyPart::Rewound { at, clock } => (self.sink)(Reply::Rewound { at, clock }),
            ReplyPart::Refused(reason) => self.end(hub, Reply::Refused(reason)),
            ReplyPart::Failed(reason) => self.end(hub, Reply::Failed(reason)),
            _ => {
                let reason = Diagnostic::new("the source sent what it was not asked for");
                self.end(hub, Reply::Failed(reason));
            }
        }
    }

    fn deliver(&mut self, hub: &Hub, reply: Reply) {
        self.granted -= 1;
        let reply = match (reply, &mut self.request) {
            (Reply::Batch(batch), _) if batch.cursor.progress == Time::END => {
                return self.end(hub, Reply::Batch(batch));
            }
            (Reply::Batch(batch), Request::Stream(work)) => {
                work.resume = Some(batch.cursor);
                self.wake.take_if(|wake| *wake < batch.cursor.progress);
                Reply::Batch(batch)
            }
            (Reply::Answer { changes, complete }, _) => match self.answer.take(changes, complete) {
                Some(changes) => Reply::Answer { changes, complete },
                // The caller's credit is not used, so the source gets it again.
                None => return self.credit(hub, 0),
            },
            (other, _) => other,
        };
        self.credit -= 1;
        (self.sink)(reply);
    }

    pub fn lose(&mut self, link: LinkId, reason: &str) {
        if self.place == Whereabouts::At(link) {
            self.wait(reason);
        }
    }

    pub fn expire(&mut self) {
        if matches!(self.place, Whereabouts::New(since) if eywa_clock::since(since) >= WAIT_FOR_SOURCE)
        {
            self.wait("it has not connected");
        }
    }

    fn wait(&mut self, reason: &str) {
        let iri = match &self.request {
            Request::Stream(work) => &work.stream,
            Request::Graph(work) => &work.graph,
            Request::Find(_) => return,
        };
        let message = format!("the source of <{iri}> is unreachable: {reason}");
        self.place = Whereabouts::Unreachable;
        (self.sink)(Reply::Unreachable(Diagnostic::new(message)));
    }

    fn end(&mut self, hub: &Hub, last: Reply) {
        self.close(hub);
        (self.place, self.assembly, self.answer) =
            (Whereabouts::Ended, Assembly::default(), FollowedAnswer::default());
        (self.sink)(last);
    }

    pub fn close(&self, hub: &Hub) {
        self.order(hub, Instruction::Close);
    }

    fn order(&self, hub: &Hub, order: Instruction) {
        if let Whereabouts::At(link) = self.place {
            hub.send(link, encode(&(self.id, order)));
        }
    }
}
