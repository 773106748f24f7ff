//! The frames that wait to leave on one link.

use super::HubContext;
use crate::{HubEvent, LinkId};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tokio::sync::{mpsc, oneshot};

/// The bytes of backlog above which a sender should wait.
pub(crate) const CONGESTED: usize = 256 << 10;

/// The hub's end. Dropping it ends the link.
pub(crate) struct Outbox {
    frames: mpsc::UnboundedSender<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
    _open: oneshot::Sender<()>,
}

/// The task's end.
pub(super) struct Departures {
    frames: mpsc::UnboundedReceiver<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
}

impl Outbox {
    /// The last of the three is ready once the outbox is dropped.
    pub(super) fn new() -> (Self, Departures, oneshot::Receiver<()>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let (_open, closed) = oneshot::channel();
        let backlog = Arc::<AtomicUsize>::default();
        let departures = Departures { frames: receiver, backlog: backlog.clone() };
        (Self { frames: sender, backlog, _open }, departures, closed)
    }

    pub fn push(&self, frame: Vec<u8>) {
        self.backlog.fetch_add(frame.len(), Relaxed);
        drop(self.frames.send(frame));
    }

    pub fn backlog(&self) -> usize {
        self.backlog.load(Relaxed)
    }
}

impl Departures {
    /// Forgets what was meant for an earlier connection.
    pub fn clear(&mut self) {
        while self.frames.try_recv().is_ok() {}
        self.backlog.store(0, Relaxed);
    }

    /// Sends until that fails.
    pub async fn run<Failure, Sent: Future<Output = Result<(), Failure>>>(
        &mut self,
        context: &HubContext,
        link: LinkId,
        send: impl Fn(Vec<u8>) -> Sent,
    ) {
        while let Some(frame) = self.frames.recv().await {
            let size = frame.len();
            if send(frame).await.is_err() {
                return;
            }
            let before = self.backlog.fetch_sub(size, Relaxed);
            if before > CONGESTED && before - size <= CONGESTED {
                context.tell(link, HubEvent::Drained).await;
            }
        }
    }
}
