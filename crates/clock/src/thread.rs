//! Starting a thread, and blocking it.

use crate::{Signal, Work, current, enter, instant};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};
use std::{io, thread};

/// Waits for a thread's end. Dropping it lets the thread go on.
pub struct JoinHandle {
    thread: thread::JoinHandle<()>,
    end: Arc<End>,
}

#[derive(Default)]
struct End {
    has_come: AtomicBool,
    signal: Signal,
}

/// Tells of the thread's end when it is dropped, which a panic does too.
struct Running(Arc<End>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.has_come.store(true, Ordering::Release);
        self.0.signal.notify();
    }
}

/// Starts a thread that inherits the clock, with a stack of `stack` bytes.
pub fn spawn(
    name: &str,
    stack: usize,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle> {
    let end = Arc::<End>::default();
    let running = Running(end.clone());
    let mut work: Work = Box::new(move || {
        let _running = running;
        work();
    });
    if let Some(clock) = current() {
        let adopted = clock.adopt(name, work);
        work = Box::new(move || {
            let _entered = enter(clock);
            adopted();
        });
    }
    let thread = thread::Builder::new().name(name.into()).stack_size(stack).spawn(work)?;
    Ok(JoinHandle { thread, end })
}

impl JoinHandle {
    /// Waits until the thread has ended. The error is that of its panic.
    pub fn join(self) -> thread::Result<()> {
        self.end.signal.wait(None, || self.end.has_come.load(Ordering::Acquire).then_some(()));
        self.thread.join()
    }

    /// Whether this is the calling thread, which cannot wait for its own end.
    pub fn is_current(&self) -> bool {
        self.thread.thread().id() == thread::current().id()
    }
}

/// Blocks this thread for `duration`.
pub fn sleep(duration: Duration) {
    let deadline = instant().checked_add(duration);
    while park(deadline) {}
}

/// Blocks this thread until `future` is ready. It suits futures that need no runtime, such as those
/// of Tokio's channels and locks.
pub fn block_on<F: Future>(future: F) -> F::Output {
    let (waker, mut future) = (waker(), std::pin::pin!(future));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        park(None);
    }
}

struct Unpark(thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Ends this thread's present or next [`park`].
pub(crate) fn waker() -> Waker {
    thread_local! {
        static UNPARK: Waker = Arc::new(Unpark(thread::current())).into();
    }
    current().map_or_else(|| UNPARK.with(Waker::clone), |clock| clock.waker())
}

/// Blocks for a while, at most until `deadline`. Returns false, at once, if that has passed.
pub(crate) fn park(deadline: Option<Instant>) -> bool {
    let left = deadline.map(|deadline| deadline.saturating_duration_since(instant()));
    match (current(), left) {
        (_, Some(Duration::ZERO)) => return false,
        (Some(clock), _) => clock.park(deadline),
        (None, Some(left)) => thread::park_timeout(left),
        (None, None) => thread::park(),
    }
    true
}
