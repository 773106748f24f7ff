//! A thread with a runtime of its own, so that callers stay synchronous.

use crate::socket::transport;
use crate::{LinkError, Result};
use eywa_clock::JoinHandle;
use std::time::Duration;
use tokio::sync::oneshot;
use tokio::time::{Interval, MissedTickBehavior};

/// Holds a plan that is nested to its limit. Only the pages in use are resident.
const STACK: usize = 32 << 20;

/// Dropping it ends the work, and closes its sockets.
pub struct LinkThread {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle>,
}

impl LinkThread {
    /// Waits for `prepare`, which gives a result for the caller and the work that goes on.
    pub fn start<T: Send + 'static, Work: Future<Output = ()>>(
        name: &str,
        prepare: impl AsyncFnOnce() -> Result<(T, Work)> + Send + 'static,
    ) -> Result<(Self, T)> {
        let failed = |error| LinkError::new(format!("cannot start a thread: {error}"));
        let (stop, stopped) = oneshot::channel();
        let (ready, prepared) = eywa_clock::channel();
        let transport = transport::current();
        let run = move || {
            let work = async {
                match prepare().await {
                    Ok((result, work)) => {
                        drop(ready.send(Ok(result)));
                        tokio::select! { biased; _ = stopped => {}, () = work => {} }
                    }
                    Err(error) => drop(ready.send(Err(error))),
                }
            };
            if let Some(transport) = transport {
                transport::use_transport(transport);
                return eywa_clock::block_on(work);
            }
            let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime,
                Err(error) => return drop(ready.send(Err(failed(error)))),
            };
            runtime.block_on(work);
            // A name that is being looked up must not hold up the end.
            runtime.shutdown_background();
        };
        let thread = eywa_clock::spawn(name, STACK, run).map_err(failed)?;
        let thread = Self { stop: Some(stop), thread: Some(thread) };
        let result =
            prepared.recv().map_err(|_| LinkError::new(format!("{name} did not start")))?;
        Ok((thread, result?))
    }
}

impl Drop for LinkThread {
    fn drop(&mut self) {
        self.stop = None;
        drop(self.thread.take().filter(|thread| !thread.is_current()).map(JoinHandle::join));
    }
}

/// A timer for chores, which does not catch up after a stall.
pub fn ticks(period: Duration) -> Interval {
    let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + period, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

/// Calls `handler` at the first SIGINT or SIGTERM. A second one ends the process at once.
pub fn on_signal(handler: impl FnOnce() + Send + 'static) -> Result<()> {
    let (thread, ()) = LinkThread::start("eywa-signals", async || {
        let mut next =
            signals().map_err(|error| LinkError::new(format!("cannot handle signals: {error}")))?;
        Ok(((), async move {
            next().await;
            tokio::task::spawn_blocking(handler);
            next().await;
            std::process::exit(130);
        }))
    })?;
    // Signals are handled for as long as the process lives.
    std::mem::forget(thread);
    Ok(())
}

/// Calls `handler` at each SIGHUP, where there is such a signal.
pub fn on_hangup(handler: impl Fn() + Send + 'static) -> Result<()> {
    #[cfg(unix)]
    std::mem::forget(LinkThread::start("eywa-signals", async || {
        let mut hangups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())
            .map_err(|error| LinkError::new(format!("cannot handle signals: {error}")))?;
        Ok(((), async move {
            while hangups.recv().await.is_some() {
                handler();
            }
        }))
    })?);
    #[cfg(not(unix))]
    std::mem::forget(handler);
    Ok(())
}

#[cfg(unix)]
fn signals() -> std::io::Result<impl AsyncFnMut()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} })
}

#[cfg(windows)]
fn signals() -> std::io::Result<impl AsyncFnMut()> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move || interrupt.recv().await.unwrap_or_default())
}
