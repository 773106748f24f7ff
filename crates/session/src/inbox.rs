//! One queue for the replies to all requests.

use crate::trunk::{Handle, Trunks};
use eywa_clock::{Receiver, Sender};
use eywa_model::{Reply, Request, Sources, StreamWork, Subscription};
use std::time::Instant;

/// Names one request. A reply to a request that has been dropped finds no taker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ticket(u64);

pub(crate) struct Letter {
    pub ticket: Ticket,
    pub reply: Reply,
    pub arrived: Instant,
}

/// A standing request.
pub(crate) struct Line {
    pub ticket: Ticket,
    pub subscription: Box<dyn Subscription>,
}

pub(crate) struct Inbox {
    mailbox: Mailbox,
    receiver: Receiver<Option<Letter>>,
    trunks: Trunks,
}

/// The inbox's address, as sources get it.
pub(crate) struct Mailbox {
    sender: Sender<Option<Letter>>,
    issued: u64,
}

/// Makes requests whose replies go to an inbox.
pub(crate) struct Post<'a> {
    pub sources: &'a dyn Sources,
    pub inbox: &'a mut Inbox,
}

/// Makes a [`Session::turn`](crate::Session::turn) return, from any thread.
#[derive(Clone)]
pub struct Waker(Sender<Option<Letter>>);

impl Waker {
    pub fn wake(&self) {
        // With the session gone there is nobody to wake.
        _ = self.0.send(None);
    }
}

impl Inbox {
    pub fn new() -> Self {
        let (sender, receiver) = eywa_clock::channel();
        Self { mailbox: Mailbox { sender, issued: 0 }, receiver, trunks: Trunks::new() }
    }

    pub fn waker(&self) -> Waker {
        Waker(self.mailbox.sender.clone())
    }
}

impl Mailbox {
    fn issue(&mut self) -> Ticket {
        self.issued += 1;
        Ticket(self.issued)
    }

    pub fn open(&mut self, sources: &dyn Sources, request: Request) -> Line {
        let (ticket, sender) = (self.issue(), self.sender.clone());
        let deliver = move |reply| {
            _ = sender.send(Some(Letter { ticket, reply, arrived: eywa_clock::instant() }))
        };
        Line { ticket, subscription: sources.open(request, Box::new(deliver)) }
    }
}

impl Post<'_> {
    pub fn open(&mut self, request: Request) -> Line {
        self.inbox.mailbox.open(self.sources, request)
    }

    /// Work on a stream, and what is asked of it, only reaches the source with a `flush`.
    pub fn branch(&mut self, work: StreamWork) -> Handle {
        self.inbox.trunks.branch(self.inbox.mailbox.issue(), work)
    }

    pub fn flush(&mut self) {
        self.inbox.trunks.flush(self.sources, &mut self.inbox.mailbox);
    }

    /// The letters that are there, after waiting for the first until `deadline`, or for good.
    pub fn take(&mut self, deadline: Option<Instant>) -> Vec<Letter> {
        /// Beyond this many, the rest wait for the next turn.
        const MOST: usize = 1024;
        let Inbox { mailbox, receiver, trunks } = self.inbox;
        let first = receiver.recv_until(deadline).ok();
        let mut letters = Vec::new();
        for letter in first.into_iter().chain(receiver.try_iter()).take(MOST).flatten() {
            trunks.sort(letter, self.sources, mailbox, &mut letters);
        }
        letters
    }
}
