//! How the code of a live query reads the time, starts threads and waits.
//!
//! By default these are the system's own operations. A simulator [enters](enter) a [`Clock`] on a
//! thread instead, and the threads that are started from there inherit it. That clock then knows
//! when every thread is waiting, and for what, so it can run them one at a time and skip the waits.
//!
//! Code that may run under a simulator keeps two rules. It waits only through this crate, or in a
//! task through Tokio's timers and channels. And it does not wait while it holds a lock that
//! another thread may take.

mod channel;
mod signal;
mod thread;

pub use channel::{Receiver, Sender, channel};
pub use signal::Signal;
pub use thread::{JoinHandle, block_on, sleep, spawn};

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant, SystemTime};

/// What a thread does from its start to its end.
pub type Work = Box<dyn FnOnce() + Send>;

/// Stands in for the system's clocks and its scheduler.
pub trait Clock: Send + Sync {
    /// The time of day, which may be wrong and may step.
    fn wall(&self) -> SystemTime;

    /// The monotonic time.
    fn instant(&self) -> Instant;

    /// Takes charge of a new thread, and returns what that thread is to run in place of `work`.
    fn adopt(&self, name: &str, work: Work) -> Work;

    /// A waker that ends the calling thread's present or next [`park`](Self::park).
    fn waker(&self) -> Waker;

    /// Blocks the calling thread until it is woken or `deadline` has passed. It may return sooner.
    fn park(&self, deadline: Option<Instant>);

    /// The calling thread has just added so many bytes to a file. A crash could have cut them short.
    fn wrote(&self, _path: &Path, _bytes: u64) {}

    /// Whether a task that [carries](carry) this clock may run now.
    fn poll_turn(&self, context: &mut Context<'_>) -> Poll<()>;
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<dyn Clock>>> = const { RefCell::new(None) };
}

/// The clock of this thread. `None` is the system's.
fn current() -> Option<Arc<dyn Clock>> {
    CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
}

/// Puts the previous clock back when it is dropped.
#[must_use]
pub struct Entered(Option<Arc<dyn Clock>>);

/// Makes `clock` the clock of this thread.
pub fn enter(clock: Arc<dyn Clock>) -> Entered {
    Entered(CURRENT.replace(Some(clock)))
}

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

/// Lets a task inherit the clock, as a thread does: `tokio::spawn(carry(task))`.
pub fn carry<F: Future>(task: F) -> impl Future<Output = F::Output> {
    let (clock, mut task) = (current(), Box::pin(task));
    std::future::poll_fn(move |context| {
        let Some(clock) = &clock else { return task.as_mut().poll(context) };
        std::task::ready!(clock.poll_turn(context));
        let _entered = enter(clock.clone());
        task.as_mut().poll(context)
    })
}

/// The time of day.
pub fn wall() -> SystemTime {
    current().map_or_else(SystemTime::now, |clock| clock.wall())
}

/// The monotonic time.
pub fn instant() -> Instant {
    current().map_or_else(Instant::now, |clock| clock.instant())
}

/// See [`Clock::wrote`].
pub fn wrote(path: &Path, bytes: u64) {
    current().inspect(|clock| clock.wrote(path, bytes));
}

/// The time that has passed since `then`. [`Instant::elapsed`] would ask the system.
pub fn since(then: Instant) -> Duration {
    instant().saturating_duration_since(then)
}

/// The processor time that this thread has used. It stands still under a simulator, and on systems
/// that do not tell it.
pub fn cpu_time() -> Duration {
    #[cfg(unix)]
    if current().is_none() {
        let used = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
        return Duration::try_from(used).unwrap_or_default();
    }
    Duration::ZERO
}
