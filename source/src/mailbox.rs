//! How requests reach the thread that works on them. The thread starts with the first request and
//! ends with the last, so an idle node runs none.

use crate::limits::Permit;
use eywa_clock::{Receiver, Sender, channel};
use eywa_model::{Diagnostic, Reply, ReplySink, Result, Subscription, Time};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Weak};
use std::time::Instant;

/// The engine recurses over plans and expressions. Pages that are never touched cost nothing.
const STACK: usize = 8 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Ticket(u64);

pub(crate) enum Message<W> {
    Open(Ticket, W, ReplySink),
    Credit(Ticket, u32),
    WakeAt(Ticket, Time),
    GiveUp(Ticket, Vec<usize>),
    Close(Ticket),
    /// The input has something new.
    Nudge,
}

pub(crate) struct Mailbox<W> {
    sender: Mutex<Weak<Sender<Message<W>>>>,
    next_id: AtomicU64,
}

/// The working thread's end of a mailbox.
pub(crate) struct Inbox<W>(Receiver<Message<W>>);

struct MailboxHandle<W> {
    id: Ticket,
    sender: Arc<Sender<Message<W>>>,
    _permit: Permit,
}

/// A request that has had its last reply.
struct Finished;

/// Gives a request its only reply.
pub(crate) fn finish(mut replies: ReplySink, reply: Reply) -> Box<dyn Subscription> {
    replies(reply);
    Box::new(Finished)
}

pub(crate) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<()> {
    match eywa_clock::spawn(name, STACK, run) {
        Ok(_) => Ok(()),
        Err(error) => Err(Diagnostic::new(format!("the source cannot start a thread: {error}"))),
    }
}

impl<W: Send + 'static> Mailbox<W> {
    pub fn new() -> Self {
        Self { sender: Mutex::default(), next_id: AtomicU64::new(0) }
    }

    /// Hands `work` to the thread, which `run` becomes if there is none.
    pub fn open(
        &self,
        work: W,
        replies: ReplySink,
        permit: Permit,
        run: impl FnOnce(Inbox<W>) + Send + 'static,
    ) -> Box<dyn Subscription> {
        let sender = match self.connect(run) {
            Ok(sender) => sender,
            Err(error) => return finish(replies, Reply::Failed(error)),
        };
        let id = Ticket(self.next_id.fetch_add(1, Ordering::Relaxed));
        let handle = MailboxHandle { id, sender, _permit: permit };
        handle.send(Message::Open(id, work, replies));
        Box::new(handle)
    }

    fn connect(
        &self,
        run: impl FnOnce(Inbox<W>) + Send + 'static,
    ) -> Result<Arc<Sender<Message<W>>>> {
        let mut current = self.sender.lock();
        if let Some(sender) = current.upgrade() {
            return Ok(sender);
        }
        let (sender, receiver) = channel();
        spawn("eywa-work", move || run(Inbox(receiver)))?;
        let sender = Arc::new(sender);
        *current = Arc::downgrade(&sender);
        Ok(sender)
    }

    pub fn nudge(&self) {
        if let Some(sender) = self.sender.lock().upgrade() {
            sender.send(Message::Nudge).ok();
        }
    }

    /// How many requests stand.
    pub fn requests(&self) -> usize {
        self.sender.lock().strong_count()
    }
}

impl<W> Inbox<W> {
    /// Waits for a message, at most until `deadline`, and takes those behind it too. `None` once
    /// no request is left.
    pub fn wait(&self, deadline: Option<Instant>) -> Option<impl Iterator<Item = Message<W>>> {
        /// A flood of messages must leave time for the work.
        const AT_ONCE: usize = 4096;
        let first = match self.0.recv_until(deadline) {
            Err(RecvTimeoutError::Disconnected) => return None,
            received => received.ok(),
        };
        Some(first.into_iter().chain(self.0.try_iter().take(AT_ONCE)))
    }
}

impl<W> MailboxHandle<W> {
    /// The thread outlives every handle, so a message always arrives.
    fn send(&self, message: Message<W>) {
        self.sender.send(message).ok();
    }
}

impl<W: Send> Subscription for MailboxHandle<W> {
    fn credit(&self, replies: u32) {
        self.send(Message::Credit(self.id, replies));
    }

    fn wake_at(&self, time: Time) {
        self.send(Message::WakeAt(self.id, time));
    }

    fn give_up(&self, outputs: Vec<usize>) {
        self.send(Message::GiveUp(self.id, outputs));
    }
}

impl<W> Drop for MailboxHandle<W> {
    fn drop(&mut self) {
        self.send(Message::Close(self.id));
    }
}

impl Subscription for Finished {
    fn credit(&self, _: u32) {}

    fn wake_at(&self, _: Time) {}

    fn give_up(&self, _: Vec<usize>) {}
}
