//! One queue for the replies to all requests.

use crate::trunk::{BranchHandle, Trunks};
use eywa_clock::{Receiver, Sender};
use eywa_model::{Reply, Request, Sources, StreamWork, Subscription};
use std::time::Instant;

/// Tells one request from the others. A reply with the key of a dropped request is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RequestKey(u64);

/// A reply, with the request that it answers and the time at which it arrived.
pub(crate) struct Delivery {
    pub key: RequestKey,
    pub reply: Reply,
    pub arrived: Instant,
}

/// A standing request.
pub(crate) struct OpenRequest {
    pub key: RequestKey,
    pub subscription: Box<dyn Subscription>,
}

pub(crate) struct ReplyQueue {
    reply_sender: ReplySender,
    receiver: Receiver<Option<Delivery>>,
    trunks: Trunks,
}

/// The sending end of the queue, of which each request gets a copy.
pub(crate) struct ReplySender {
    sender: Sender<Option<Delivery>>,
    issued: u64,
}

/// Makes requests whose replies go to a reply queue.
pub(crate) struct Requester<'a> {
    pub sources: &'a dyn Sources,
    pub queue: &'a mut ReplyQueue,
}

/// Makes a [`Session::turn`](crate::Session::turn) return, from any thread.
#[derive(Clone)]
pub struct Waker(Sender<Option<Delivery>>);

impl Waker {
    pub fn wake(&self) {
        // With the session gone there is nobody to wake.
        _ = self.0.send(None);
    }
}

impl ReplyQueue {
    pub fn new() -> Self {
        let (sender, receiver) = eywa_clock::channel();
        Self { reply_sender: ReplySender { sender, issued: 0 }, receiver, trunks: Trunks::new() }
    }

    pub fn waker(&self) -> Waker {
        Waker(self.reply_sender.sender.clone())
    }
}

impl ReplySender {
    fn issue(&mut self) -> RequestKey {
        self.issued += 1;
        RequestKey(self.issued)
    }

    pub fn open(&mut self, sources: &dyn Sources, request: Request) -> OpenRequest {
        let (key, sender) = (self.issue(), self.sender.clone());
        let deliver = move |reply| {
            _ = sender.send(Some(Delivery { key, reply, arrived: eywa_clock::instant() }))
        };
        OpenRequest { key, subscription: sources.open(request, Box::new(deliver)) }
    }
}

impl Requester<'_> {
    pub fn open(&mut self, request: Request) -> OpenRequest {
        self.queue.reply_sender.open(self.sources, request)
    }

    /// Work on a stream, and what is asked of it, only reaches the source with a `flush`.
    pub fn branch(&mut self, work: StreamWork) -> BranchHandle {
        self.queue.trunks.branch(self.queue.reply_sender.issue(), work)
    }

    pub fn flush(&mut self) {
        self.queue.trunks.flush(self.sources, &mut self.queue.reply_sender);
    }

    /// The replies that are there, after waiting for the first until `deadline`, or for good.
    pub fn take(&mut self, deadline: Option<Instant>) -> Vec<Delivery> {
        /// Beyond this many, the rest wait for the next turn.
        const MOST: usize = 1024;
        let ReplyQueue { reply_sender, receiver, trunks } = self.queue;
        let first = receiver.recv_until(deadline).ok();
        let mut deliveries = Vec::new();
        for delivery in first.into_iter().chain(receiver.try_iter()).take(MOST).flatten() {
            trunks.distribute(delivery, self.sources, reply_sender, &mut deliveries);
        }
        deliveries
    }
}
