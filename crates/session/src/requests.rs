//! One queue for the replies to all requests.

use eywa_clock::{Receiver, Sender};
use eywa_model::{Reply, Request, Sources, Subscription};
use std::time::Instant;

/// Tells one request from the others. A reply with the key of a dropped request is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RequestKey(u64);

/// A reply, with the request that it answers and the time at which it arrived.
pub(crate) struct ArrivedReply {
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
    sender: Sender<Option<ArrivedReply>>,
    receiver: Receiver<Option<ArrivedReply>>,
    issued: u64,
}

/// Makes requests whose replies go to a reply queue.
pub(crate) struct Requester<'a> {
    pub sources: &'a dyn Sources,
    pub queue: &'a mut ReplyQueue,
}

/// Makes a [`Session::turn`](crate::Session::turn) return, from any thread.
#[derive(Clone)]
pub struct Waker(Sender<Option<ArrivedReply>>);

impl Waker {
    pub fn wake(&self) {
        // With the session gone there is nobody to wake.
        _ = self.0.send(None);
    }
}

impl ReplyQueue {
    pub fn new() -> Self {
        let (sender, receiver) = eywa_clock::channel();
        Self { sender, receiver, issued: 0 }
    }

    pub fn waker(&self) -> Waker {
        Waker(self.sender.clone())
    }

    /// The replies that are there, after waiting for the first until `deadline`, or for good.
    pub fn take(&self, deadline: Option<Instant>) -> Vec<ArrivedReply> {
        /// Beyond this many, the rest wait for the next turn.
        const MOST: usize = 1024;
        let first = self.receiver.recv_until(deadline).ok();
        first.into_iter().chain(self.receiver.try_iter()).take(MOST).flatten().collect()
    }
}

impl Requester<'_> {
    pub fn open(&mut self, request: Request) -> OpenRequest {
        self.queue.issued += 1;
        let (key, sender) = (RequestKey(self.queue.issued), self.queue.sender.clone());
        let deliver = move |reply| {
            _ = sender.send(Some(ArrivedReply { key, reply, arrived: eywa_clock::instant() }))
        };
        OpenRequest { key, subscription: self.sources.open(request, Box::new(deliver)) }
    }
}
