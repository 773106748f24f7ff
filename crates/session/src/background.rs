//! Work that would hold up other queries, on a thread of its own.

use crate::requests::Waker;
use eywa_clock::Receiver;
use eywa_engine::{Interrupt, Urgency};
use eywa_model::{Diagnostic, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Deep enough for any plan that the compiler makes.
const STACK: usize = 32 << 20;

/// Dropping it aborts the work.
pub(crate) struct Background<T> {
    flags: Arc<Flags>,
    outcome: Receiver<(T, Duration)>,
}

#[derive(Default)]
struct Flags {
    is_aborted: AtomicBool,
    is_done: AtomicBool,
}

/// Wakes the session when the thread ends, also by a panic.
struct WakeAtEnd(Waker, Arc<Flags>);

impl<T: Send + 'static> Background<T> {
    /// The work is given an interrupt for the engine, and a way to ask whether it is aborted.
    pub fn start(
        waker: &Waker,
        work: impl FnOnce(&Interrupt<'_>, &AtomicBool) -> T + Send + 'static,
    ) -> Result<Self> {
        let (flags, (sender, outcome)) = (Arc::<Flags>::default(), eywa_clock::channel());
        let end = WakeAtEnd(waker.clone(), flags.clone());
        let run = move || {
            let (end, sender) = (end, sender);
            let flag = &end.1.is_aborted;
            let ask = || if flag.load(Ordering::Relaxed) { Urgency::Abort } else { Urgency::None };
            let done = work(&Interrupt::new(&ask), flag);
            // Whoever has dropped the work wants no outcome.
            _ = sender.send((done, eywa_clock::cpu_time()));
        };
        eywa_clock::spawn("query", STACK, run)
            .map_err(|error| Diagnostic::new(format!("cannot start a thread: {error}")))?;
        Ok(Self { flags, outcome })
    }

    pub fn is_done(&self) -> bool {
        self.flags.is_done.load(Ordering::Acquire)
    }

    /// Asks the work to end at once. It still has an outcome.
    pub fn abort(&self) {
        self.flags.is_aborted.store(true, Ordering::Relaxed);
    }

    /// Its outcome, and the processor time that it took.
    pub fn wait(&self) -> Result<(T, Duration)> {
        self.outcome
            .recv()
            .map_err(|_| Diagnostic::new("the thread that evaluated the query has died"))
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        self.flags.is_aborted.store(true, Ordering::Relaxed);
    }
}

impl Drop for WakeAtEnd {
    fn drop(&mut self) {
        self.1.is_done.store(true, Ordering::Release);
        self.0.wake();
    }
}
