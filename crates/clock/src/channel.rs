//! The standard library's unbounded channel, with a receiver that waits on the thread's clock.

use crate::{Signal, current, instant};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvError, RecvTimeoutError, SendError, TryIter, TryRecvError};
use std::time::Instant;

/// The sending end of a [`channel`].
pub struct Sender<T> {
    sender: mpsc::Sender<T>,
    /// Dropped after `sender`, so that the receiver which it wakes finds the channel closed.
    bell: Bell,
}

#[derive(Clone)]
struct Bell(Arc<Signal>);

/// The receiving end of a [`channel`].
pub struct Receiver<T> {
    receiver: mpsc::Receiver<T>,
    signal: Arc<Signal>,
}

/// An unbounded channel with many senders and one receiver.
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let ((sender, receiver), signal) = (mpsc::channel(), Arc::<Signal>::default());
    (Sender { sender, bell: Bell(signal.clone()) }, Receiver { receiver, signal })
}

impl<T> Sender<T> {
    /// Never blocks. Fails if the receiver is gone.
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.sender.send(message).inspect(|()| self.bell.0.notify())
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { sender: self.sender.clone(), bell: self.bell.clone() }
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        self.0.notify();
    }
}

impl<T> Receiver<T> {
    /// Waits for a message. Fails once the channel is empty and all senders are gone.
    pub fn recv(&self) -> Result<T, RecvError> {
        self.recv_until(None).map_err(|_| RecvError)
    }

    /// Waits for a message, at most until `deadline` if there is one.
    pub fn recv_until(&self, deadline: Option<Instant>) -> Result<T, RecvTimeoutError> {
        if current().is_some() {
            let look = || match self.receiver.try_recv() {
                Err(TryRecvError::Empty) => None,
                received => Some(received.map_err(|_| RecvTimeoutError::Disconnected)),
            };
            return self.signal.wait(deadline, look).unwrap_or(Err(RecvTimeoutError::Timeout));
        }
        // The standard channel spins briefly before it blocks, which saves many system calls.
        match deadline {
            Some(at) => self.receiver.recv_timeout(at.saturating_duration_since(instant())),
            None => Ok(self.receiver.recv()?),
        }
    }

    /// The next message, if it is there already.
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.receiver.try_recv()
    }

    /// The messages that are there already.
    pub fn try_iter(&self) -> TryIter<'_, T> {
        self.receiver.try_iter()
    }
}
