//! One queue for the replies to all requests.

use eywa_model::{Reply, Request, Sources, Subscription};
use std::sync::mpsc::{self, Receiver, Sender};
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
    sender: Sender<Option<Letter>>,
    receiver: Receiver<Option<Letter>>,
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
        let (sender, receiver) = mpsc::channel();
        Self { sender, receiver, issued: 0 }
    }

    pub fn waker(&self) -> Waker {
        Waker(self.sender.clone())
    }

    /// The letters that are there, after waiting for the first until `deadline`, or for good.
    pub fn take(&self, deadline: Option<Instant>) -> Vec<Letter> {
        /// Beyond this many, the rest wait for the next turn.
        const MOST: usize = 1024;
        let first = match deadline {
            Some(deadline) => {
                self.receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
            }
            None => self.receiver.recv().ok(),
        };
        first.into_iter().chain(self.receiver.try_iter()).take(MOST).flatten().collect()
    }
}

impl Post<'_> {
    pub fn open(&mut self, request: Request) -> Line {
        self.inbox.issued += 1;
        let (ticket, sender) = (Ticket(self.inbox.issued), self.inbox.sender.clone());
        let deliver =
            move |reply| _ = sender.send(Some(Letter { ticket, reply, arrived: Instant::now() }));
        Line { ticket, subscription: self.sources.open(request, Box::new(deliver)) }
    }
}
